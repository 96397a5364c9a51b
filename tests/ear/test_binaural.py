import numpy as np
import pytest
from ear.signals import RATE, compute_si_sdr, read_speech, spatialise_waveform
from hypothesis import given
from hypothesis import strategies as st

from babblekit.config.ear import SeparationConfig
from babblekit.ear import binaural


@given(st.integers(1, 5000))
def test_compute_istft_inverts_compute_stft(sample_count):
    waveform = np.random.default_rng(sample_count).normal(size=sample_count).astype(np.float32)
    np.testing.assert_allclose(
        binaural.compute_istft(binaural.compute_stft(waveform), sample_count), waveform, atol=1e-4
    )


@pytest.mark.parametrize("shift", [-5, 0, 2])
def test_merge_channels_recovers_the_source_and_its_itd(shift):
    waveform = read_speech("man", 1)
    merged, itd = binaural.merge_channels(spatialise_waveform(waveform, shift), SeparationConfig())
    assert itd == pytest.approx(2 * shift / RATE, abs=1e-5)
    assert compute_si_sdr(merged, waveform) > 25


def test_merge_channels_leaves_mono_unchanged():
    waveform = read_speech("man", 1)
    merged, _ = binaural.merge_channels(waveform[None], SeparationConfig())
    np.testing.assert_array_equal(merged, waveform)


@pytest.mark.parametrize(("smoothing_steps", "expected_itds"), [(0, [5e-4, -5e-4]), (2, [-5e-4, 5e-4])])
def test_estimate_itds_pools_the_votes_of_neighbouring_itds(smoothing_steps, expected_itds):
    frame_itds = np.repeat([5e-4, -5.1e-4, -5e-4, -4.9e-4], [4, 2, 3, 2])
    delayed = np.exp(-2j * np.pi * frame_itds[:, None] * binaural.FREQUENCIES_HZ)
    spectra = np.array([np.ones_like(delayed), delayed])
    assert binaural.estimate_itds(spectra, SeparationConfig(itd_smoothing_steps=smoothing_steps)) == expected_itds
