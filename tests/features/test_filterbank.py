import numpy as np
import pytest
from ear.signals import RATE, read_speech
from scipy import signal

from babblekit.features import filterbank


@pytest.mark.parametrize("filters", ["mel", "gammatone"])
def test_compute_cochleagram_peaks_in_the_band_of_a_tone(filters):
    for band in (8, 20, 35):
        frequency_hz = filterbank.compute_centre_frequencies(filters)[band + 1]
        tone = 0.1 * np.sin(2 * np.pi * frequency_hz * np.arange(4000) / RATE)
        assert filterbank.compute_cochleagram(tone, RATE, filters).values[5].argmax() == band


@pytest.mark.parametrize(
    ("config", "shape"), [(filterbank.SHORT_SPECTROGRAM, (81, 18)), (filterbank.LONG_SPECTROGRAM, (241, 20))]
)
def test_compute_spectrograms_matches_scipy(config, shape):
    clip = read_speech("man", 1)[4000:][: config.n_samples]
    window_length = round(config.window_seconds * config.rate)
    _, _, expected = signal.spectrogram(
        clip, window=("tukey", 0.5), nperseg=window_length, noverlap=window_length // 5, mode="magnitude"
    )
    assert expected.shape == shape
    np.testing.assert_allclose(
        config.compute_spectrograms(clip[None])[0], (expected - expected.min()) / np.ptp(expected), atol=1e-4
    )
