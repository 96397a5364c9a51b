"""An array of samples gives the same results as its file, whatever the array's type."""

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from synthetic_data import SAMPLE_RATE

import babblekit as bk
from babblekit.features.dsp import to_mono
from babblekit.infant.streaming import UtteranceStream

CONVERSIONS = {
    "float32 of 16-bit values": lambda values: values.astype(np.float32),
    "float64 of 16-bit values": lambda values: values.astype(float),
    "int32 of 16-bit values": lambda values: values.astype(np.int32),
    "left-justified int32": lambda values: values.astype(np.int32) << 16,
    "list": lambda values: values.tolist(),
    "int16": lambda values: values,
}


@pytest.mark.parametrize("conversion", CONVERSIONS)
@given(peak=st.integers(2, 32767))
def test_to_mono_scales_16_bit_values_of_any_type_alike(conversion, peak):
    values = np.rint(peak * np.sin(np.arange(999) * np.pi / 10)).astype(np.int16)
    np.testing.assert_array_equal(to_mono(CONVERSIONS[conversion](values), SAMPLE_RATE), values / 32768)


def test_to_mono_scales_24_bit_values_and_keeps_floats_that_overshoot():
    values = np.array([0, 4_000_001, -3])
    np.testing.assert_allclose(to_mono(values, SAMPLE_RATE), values / 2**23)
    np.testing.assert_array_equal(to_mono(np.array([0, 1.5, -3.25]), SAMPLE_RATE), [0, 1.5, -3.25])


@pytest.mark.slow
@pytest.mark.parametrize("conversion", CONVERSIONS)
def test_public_functions_give_the_result_of_the_file_for_an_array(conversion, demo_corpus):
    values = soundfile.read(demo_corpus / "man/word_baby.flac", dtype="int16")[0]
    samples = CONVERSIONS[conversion](values)
    ear = bk.Ear(dimensions=4)
    assert bk.classify(samples, SAMPLE_RATE) == bk.classify(values / 32768, SAMPLE_RATE)
    np.testing.assert_array_equal(ear.embed(samples, SAMPLE_RATE).values, ear.embed(values / 32768, SAMPLE_RATE).values)
    states = [bk.AdaptedMfcc(warp=False).adapt([waveform], 8000) for waveform in (samples, values / 32768)]
    np.testing.assert_array_equal(states[0].mean, states[1].mean)


def test_utterance_stream_gives_a_quiet_chunk_the_scale_of_earlier_chunks():
    stream = UtteranceStream()
    chunks = [np.array([9000.5, -20_000]), np.array([3.5, -1.25]), np.array([0.5, -0.25])]
    assert [stream.normalise_chunk(chunk, SAMPLE_RATE)[0] for chunk in chunks] == [9000.5 / 32768, 3.5 / 32768, 0.5]
