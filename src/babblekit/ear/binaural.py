"""The front end's short-time Fourier transform (STFT), and interaural time differences (ITDs).

Stereo spectra have shape (2, n_frames, n_bins). An ITD is positive when the sound reaches the second channel later.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import fft

from babblekit.config.ear import SeparationConfig
from babblekit.features.dsp import SAMPLE_RATE

FFT_SIZE = 1024
HOP_LENGTH = 256
FREQUENCIES_HZ = fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE).astype(np.float32)
EPSILON = 1e-20
"""Added to powers and magnitudes that may be zero, before a division."""

_HANN_WINDOW = np.sin(np.pi * (np.arange(FFT_SIZE) + 0.5) / FFT_SIZE).astype(np.float32) ** 2
_ITD_DECIMALS = 6


class _ItdGrid(NamedTuple):
    """Candidate ITDs in seconds, and the Fourier basis (n_bins, n_lags) of the non-negative ones."""

    itds: np.ndarray
    cosines: np.ndarray
    sines: np.ndarray


def compute_stft(samples: np.ndarray) -> np.ndarray:
    """Map (..., n_samples) to complex (..., n_frames, n_bins). Frame i is centred on sample `i * HOP_LENGTH`."""
    padding = [(0, 0)] * (samples.ndim - 1) + [(FFT_SIZE // 2, FFT_SIZE // 2 + HOP_LENGTH)]
    padded = np.pad(np.ascontiguousarray(samples), padding)
    frames = np.lib.stride_tricks.sliding_window_view(padded, FFT_SIZE, axis=-1)[..., ::HOP_LENGTH, :]
    return fft.rfft(frames * _HANN_WINDOW)


def compute_istft(spectrum: np.ndarray, sample_count: int) -> np.ndarray:
    """Invert `compute_stft` for one channel, shape (n_frames, n_bins), by weighted overlap-add."""
    frame_count = len(spectrum)
    hops = (fft.irfft(spectrum) * _HANN_WINDOW).reshape(frame_count, -1, HOP_LENGTH)
    samples = np.zeros((frame_count + FFT_SIZE // HOP_LENGTH, HOP_LENGTH), np.float32)
    window_sums = np.zeros_like(samples)
    for offset, squared_window in enumerate((_HANN_WINDOW**2).reshape(-1, HOP_LENGTH)):
        samples[offset : offset + frame_count] += hops[:, offset]
        window_sums[offset : offset + frame_count] += squared_window
    unpadded = slice(FFT_SIZE // 2, FFT_SIZE // 2 + sample_count)
    return samples.ravel()[unpadded] / window_sums.ravel()[unpadded]


def estimate_itds(spectra: np.ndarray, config: SeparationConfig) -> list[float]:
    """Return the ITD in seconds of the main source, followed by that of a second source if there is one.

    Each frame votes for the peak of its generalised cross-correlation with phase transform (GCC-PHAT; Knapp & Carter
    1976). The whitening is partial, since full whitening would weight empty bins as much as speech.
    """
    grid = _build_itd_grid(config.max_itd_seconds, config.itd_step_count)
    cross_spectrum = spectra[0] * spectra[1].conj()
    whitening = 1 / (np.abs(cross_spectrum) ** config.phat_exponent + EPSILON)
    even_part = (cross_spectrum.real * whitening) @ grid.cosines
    odd_part = (cross_spectrum.imag * whitening) @ grid.sines
    correlation = np.hstack([(even_part - odd_part)[:, :0:-1], even_part + odd_part])  # negative lags by symmetry

    votes = np.bincount(correlation.argmax(axis=1), np.maximum(correlation.max(axis=1), 0), len(grid.itds))
    radius = config.itd_smoothing_steps
    triangular_kernel = radius + 1 - np.abs(np.arange(-radius, radius + 1))
    votes = np.convolve(votes, triangular_kernel, "same")
    if not votes.any():
        return [0.0]

    main_peak = votes.argmax()
    peaks = [main_peak]
    is_distinct = np.abs(grid.itds - grid.itds[main_peak]) > config.min_itd_gap_seconds
    distinct_votes = np.where(is_distinct, votes, 0)
    if distinct_votes.max() > config.min_second_peak_ratio * votes[main_peak]:
        peaks.append(distinct_votes.argmax())
    return grid.itds[peaks].round(_ITD_DECIMALS).tolist()


def align_channels(spectra: np.ndarray, itd: float) -> np.ndarray:
    """Shift each channel by half of `itd` (seconds), so that a source with that ITD is in phase in both."""
    phase_shift = np.exp(1j * np.pi * itd * FREQUENCIES_HZ).astype(np.complex64)
    return spectra * np.array([phase_shift.conj(), phase_shift])[:, None]


def average_channels(spectra: np.ndarray) -> np.ndarray:
    """Return the mean of two channels, without the slow complex division of `np.mean`."""
    return (spectra[0] + spectra[1]) * 0.5


def merge_channels(channels: np.ndarray, config: SeparationConfig) -> tuple[np.ndarray, float]:
    """Mix (n_channels, n_samples) to mono by delay-and-sum beamforming. A single channel passes through.

    Returns:
        The waveform, and the ITD of its main source in seconds.
    """
    if len(channels) == 1:
        return channels[0], 0.0
    spectra = compute_stft(channels)
    itd = estimate_itds(spectra, config)[0]
    return compute_istft(average_channels(align_channels(spectra, itd)), channels.shape[1]), itd


@functools.lru_cache(maxsize=4)
def _build_itd_grid(max_itd_seconds: float, step_count: int) -> _ItdGrid:
    itds = np.linspace(-max_itd_seconds, max_itd_seconds, 2 * step_count + 1)
    phases = 2 * np.pi * FREQUENCIES_HZ[:, None] * itds[step_count:]
    return _ItdGrid(itds, np.cos(phases).astype(np.float32), np.sin(phases).astype(np.float32))
