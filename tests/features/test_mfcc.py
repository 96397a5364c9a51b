import numpy as np
import pytest
import python_speech_features
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from synthetic_data import SAMPLE_RATE, generate_noise

import babblekit as bk


def assert_mfcc_equals_python_speech_features(samples, tolerance):
    cepstra = python_speech_features.mfcc(np.asarray(samples, float) * 32768)
    deltas = python_speech_features.delta(cepstra, 2)
    expected = np.hstack([cepstra, deltas, python_speech_features.delta(deltas, 2)])
    np.testing.assert_allclose(bk.mfcc(samples, SAMPLE_RATE).values, expected, atol=tolerance)


def test_mfcc_equals_python_speech_features_on_speech(shared_directory):
    paths = sorted(shared_directory.glob("speech/[arw]*/*/*.flac"))[::40]
    assert paths
    for path in paths:
        samples, _ = soundfile.read(path)
        assert_mfcc_equals_python_speech_features(samples, tolerance=0.01)


@given(sample_count=st.integers(1, 6000), gain=st.sampled_from([0, 1e-3, 1, 10]))
def test_mfcc_equals_python_speech_features_at_any_length_and_gain(sample_count, gain):
    assert_mfcc_equals_python_speech_features(gain * generate_noise()[:sample_count], tolerance=0.01)


@pytest.mark.parametrize("frequency_hz", [0, 100, 1000, 7900])
def test_mfcc_equals_python_speech_features_on_pure_tones(frequency_hz):
    samples = np.round(30_000 * np.cos(2 * np.pi * frequency_hz * np.arange(8000) / SAMPLE_RATE)) / 32768
    assert_mfcc_equals_python_speech_features(samples, tolerance=0.05)


def test_mfcc_resamples_and_gives_the_centre_time_of_each_frame():
    frames = bk.mfcc(generate_noise(1, 44_100), 44_100)
    assert frames.values.shape == (99, 39)
    assert frames.values.dtype == np.float32
    np.testing.assert_allclose(frames.times[[0, -1]], [0.0125, 0.9925])


def test_mfcc_gives_the_same_values_for_integer_and_stereo_samples():
    pcm = (generate_noise() * 32768).astype(np.int16)
    expected = bk.mfcc(pcm / 32768, SAMPLE_RATE).values
    for samples in (pcm, pcm.tolist(), pcm.astype(np.int32) << 16, np.column_stack([pcm, pcm])):
        np.testing.assert_allclose(bk.mfcc(samples, SAMPLE_RATE).values, expected, atol=1e-4)


@pytest.mark.parametrize("samples", [[], [0.0, np.nan], [np.inf], np.zeros((2, 999))])
def test_mfcc_refuses_empty_non_finite_or_transposed_samples(samples):
    with pytest.raises(bk.BabblekitError):
        bk.mfcc(samples, SAMPLE_RATE)


def test_mfcc_refuses_a_warp_out_of_range():
    with pytest.raises(bk.BabblekitError, match=r"warp must be from 0\.5 to 2; got 3"):
        bk.mfcc(generate_noise(), SAMPLE_RATE, warp=3)
