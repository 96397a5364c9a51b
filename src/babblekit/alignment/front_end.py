"""The features that the acoustic model was trained on, as its `feat.params` defines them."""

import functools
from collections.abc import Sequence

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from babblekit.features.dsp import SAMPLE_RATE
from babblekit.runtime.simd import kernel

HOP_SAMPLES = 160
HOP_SECONDS = HOP_SAMPLES / SAMPLE_RATE

_WINDOW_SAMPLES = 410
_FFT_SIZE = 512
_PRE_EMPHASIS = 0.97
_FILTER_COUNT = 25
_FREQUENCY_RANGE_HZ = (130, 6800)
_CEPSTRUM_COUNT = 13
_LIFTER_LENGTH = 22
_BLOCK_FRAMES = 2000
_PEAK_AMPLITUDE = 16_384
_DITHER_AMPLITUDE = 1.0  # the model has no state for digital silence
_CMN_PRIOR_FRAMES = 200

_POWER_SMOOTHING = 0.7
_ENVELOPE_RISE_SMOOTHING = 0.995
_ENVELOPE_FALL_SMOOTHING = 0.5
_MASK_DECAY = 0.85
_MASKED_GAIN = 0.2
_MAX_GAIN = 20.0
_GAIN_SMOOTHING_FILTERS = 4


def prepare_waveform(samples: np.ndarray) -> np.ndarray:
    """Return `samples` with a fixed peak level, pre-emphasis and a reproducible dither."""
    samples = np.pad(samples, (0, max(0, HOP_SAMPLES - len(samples))))  # at least one frame
    waveform = samples * np.float32(_PEAK_AMPLITUDE / (np.abs(samples).max(initial=0) or 1))
    waveform += _DITHER_AMPLITUDE * np.random.default_rng(0).standard_normal(len(waveform), np.float32)
    waveform[1:] -= _PRE_EMPHASIS * waveform[:-1]
    return waveform


def compute_mel_power(waveform: np.ndarray, window_samples: int, hop_samples: int) -> np.ndarray:
    """Return the power in each mel filter, shape (n_frames, n_filters). Frame i is centred on the middle of hop i."""
    padding = (window_samples - hop_samples) // 2
    padded = np.pad(waveform, (padding, window_samples), mode="reflect")
    frames = sliding_window_view(padded, window_samples)[::hop_samples][: len(waveform) // hop_samples]
    window = np.hamming(window_samples).astype(np.float32)
    blocks = []
    for start in range(0, len(frames), _BLOCK_FRAMES):
        spectra = scipy.fft.rfft(frames[start : start + _BLOCK_FRAMES] * window, _FFT_SIZE)
        blocks.append((spectra.real**2 + spectra.imag**2) @ _create_filterbank())
    return np.concatenate(blocks)


def compute_cepstra(waveform: np.ndarray) -> np.ndarray:
    """Return the liftered MFCCs of a prepared waveform after noise suppression, shape (n_frames, 13)."""
    power = _suppress_noise(compute_mel_power(waveform, _WINDOW_SAMPLES, HOP_SAMPLES))
    cepstra = scipy.fft.dct(np.log(power + 1e-4), norm="ortho")[:, :_CEPSTRUM_COUNT]
    return cepstra * (1 + _LIFTER_LENGTH / 2 * np.sin(np.pi * np.arange(_CEPSTRUM_COUNT) / _LIFTER_LENGTH))


def compute_features(cepstra_by_utterance: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Apply cepstral mean normalisation (CMN) to one speaker's utterances, and append two orders of differences.

    An utterance's mean is shrunk towards the speaker's, since that of a single word depends on its phones.

    Returns:
        For each utterance, features of shape (n_frames, 3, 13).
    """
    speaker_mean = np.concatenate(cepstra_by_utterance).mean(axis=0)
    features = []
    for cepstra in cepstra_by_utterance:
        mean = (cepstra.sum(axis=0) + _CMN_PRIOR_FRAMES * speaker_mean) / (len(cepstra) + _CMN_PRIOR_FRAMES)
        padded = np.pad(cepstra - mean, ((3, 3), (0, 0)), mode="edge")
        deltas = padded[4:] - padded[:-4]
        features.append(np.stack([padded[3:-3], deltas[1:-1], deltas[2:] - deltas[:-2]], axis=1).astype(np.float32))
    return features


@functools.cache
def _create_filterbank() -> np.ndarray:
    """Return triangular filters of unit area whose corners lie on FFT bins, shape (n_bins, n_filters)."""
    low, high = np.log1p(np.array(_FREQUENCY_RANGE_HZ) / 700)
    corners = np.rint(700 * np.expm1(np.linspace(low, high, _FILTER_COUNT + 2)) * _FFT_SIZE / SAMPLE_RATE)
    bins = np.arange(_FFT_SIZE // 2 + 1)
    filters = np.array([np.interp(bins, corners[index : index + 3], (0, 1, 0)) for index in range(_FILTER_COUNT)])
    return (filters.T / (filters.sum(axis=1) * SAMPLE_RATE / _FFT_SIZE)).astype(np.float32)


@kernel
def _follow_lower_envelope(envelope: float, value: float) -> float:
    smoothing = _ENVELOPE_RISE_SMOOTHING if value >= envelope else _ENVELOPE_FALL_SMOOTHING
    return smoothing * envelope + (1 - smoothing) * value


@kernel
def _suppress_noise(power: np.ndarray) -> np.ndarray:
    """Apply asymmetric noise suppression with temporal masking (Kim & Stern 2016) to mel power spectra."""
    frame_count, filter_count = power.shape
    gains = np.empty((frame_count, filter_count))
    for band in range(filter_count):
        smoothed = float(power[0, band])
        noise = smoothed / _MAX_GAIN
        floor = noise
        peak = 0.0
        for frame in range(frame_count):
            smoothed = _POWER_SMOOTHING * smoothed + (1 - _POWER_SMOOTHING) * power[frame, band]
            noise = _follow_lower_envelope(noise, smoothed)
            signal = max(smoothed - noise, 1.0)
            floor = _follow_lower_envelope(floor, signal)
            peak *= _MASK_DECAY
            masked = _MASKED_GAIN * peak if signal < _MASK_DECAY * peak else signal
            peak = max(peak, signal)
            gains[frame, band] = min(max(max(masked, floor) / (smoothed + 1e-10), 1 / _MAX_GAIN), _MAX_GAIN)
    output = np.empty((frame_count, filter_count))
    for frame in range(frame_count):
        for band in range(filter_count):
            first = max(0, band - _GAIN_SMOOTHING_FILTERS)
            output[frame, band] = power[frame, band] * gains[frame, first : band + _GAIN_SMOOTHING_FILTERS + 1].mean()
    return output
