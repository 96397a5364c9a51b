"""Mel-frequency cepstral coefficients (MFCCs) that match the defaults of python_speech_features."""

import functools

import numpy as np

from babblekit.errors import BabblekitError
from babblekit.features.base import StatelessRepresentation
from babblekit.features.dsp import SAMPLE_RATE, space_on_mel_scale, to_mono, warp_frequencies
from babblekit.features.fft_kernel import (
    FRAME_START_SECONDS,
    FRAME_STEP_SECONDS,
    N_BINS,
    N_FFT,
    Filterbank,
    count_frames,
)
from babblekit.frames import Frames
from babblekit.runtime.simd import LANES, broadcast, kernel, load, multiply_add, splat, store

N_CEPSTRA = 13
N_FILTERS = 26
FEATURE_NAMES = tuple(f"{prefix}c{index}" for prefix in ("", "d", "dd") for index in range(N_CEPSTRA))
"""The column names: cepstra, deltas and delta-deltas. c0 is the log energy of the frame."""

_PRE_EMPHASIS = 0.97
_LIFTER_LENGTH = 22
_INT16_FULL_SCALE = 32768.0  # python_speech_features is given 16-bit values
_ZERO_ENERGY_SUBSTITUTE = np.float32(np.finfo(float).eps)  # keeps the logarithm finite
_MIN_WARP = 0.5
_MAX_WARP = 2


def mfcc(samples: np.ndarray, rate: int, *, warp: float = 1.0) -> Frames:
    """Compute 13 MFCCs with their deltas and delta-deltas, from 25 ms of audio every 10 ms.

    The values match the defaults of python_speech_features on 16-bit samples at 16 kHz: pre-emphasis of 0.97, a
    rectangular window, 26 mel filters from 0 to 8 kHz, a lifter of 22, and the log energy in place of c0.

    Args:
        samples: Shape (n_samples,) or (n_samples, n_channels): floats with full scale at 1, or 16-, 24- or 32-bit
            values of any type. Channels are averaged.
        rate: The sampling rate in Hz. Other rates are resampled to 16 kHz.
        warp: The factor of vocal tract length normalisation (VTLN), from 0.5 to 2, which multiplies the filters'
            frequencies. A factor above 1 suits a shorter vocal tract.

    Returns:
        Frames with values of shape (n_frames, 39): the cepstra, then their deltas, then their delta-deltas.

    Raises:
        BabblekitError: If `samples` is empty, has another shape or is not finite, or `rate` or `warp` is out of range.

    Examples:
        >>> mfcc(np.sin(np.arange(16_000) / 5), 16_000).values.shape
        (99, 39)
    """
    samples = to_mono(samples, rate)
    energies = _build_mel_filterbank(warp).compute_energies(samples, _PRE_EMPHASIS)
    total_energies = energies[:, 0]
    if not np.isfinite(total_energies.max()):
        raise BabblekitError(
            f"samples must be finite, with full scale at 1; got a peak magnitude of {np.abs(samples).max():g}. "
            "Remove any NaN or infinity, and rescale the rest."
        )
    energies[energies == 0] = _ZERO_ENERGY_SUBSTITUTE
    log_energies = np.log(energies, out=energies)
    features = np.empty((count_frames(len(samples)), len(FEATURE_NAMES)), np.float32)
    block_cepstra = np.empty((N_CEPSTRA, LANES), np.float32)
    _compute_cepstra_and_deltas(log_energies, _build_cepstral_transform(), block_cepstra, features)
    return Frames(features, FRAME_START_SECONDS, FRAME_STEP_SECONDS)


class Mfcc(StatelessRepresentation):
    """The function `mfcc` as a representation: 39 features every 10 ms, with no training and no speaker adaptation.

    Examples:
        >>> Mfcc().embed(np.sin(np.arange(16_000) / 5), 16_000).values.shape
        (99, 39)
    """

    cache_key = "mfcc"
    is_local = True

    def embed(self, samples: np.ndarray, rate: int, state: None = None) -> Frames:
        """Compute the MFCCs of one waveform.

        Args:
            samples: Shape (n_samples,) or (n_samples, n_channels), as for `mfcc`.
            rate: The sampling rate in Hz.
            state: Ignored.

        Returns:
            Frames with values of shape (n_frames, 39).
        """
        return mfcc(samples, rate)


@functools.lru_cache(maxsize=64)
def _build_mel_filterbank(warp: float) -> Filterbank:
    """Build an all-pass filter, which gives the frame's total energy, followed by the triangular mel filters."""
    if not _MIN_WARP <= warp <= _MAX_WARP:
        raise BabblekitError(f"warp must be from {_MIN_WARP} to {_MAX_WARP}; got {warp:g}.")
    edges_hz = space_on_mel_scale(0, SAMPLE_RATE / 2, N_FILTERS + 2)
    edge_bins = np.floor((N_FFT + 1) * edges_hz / SAMPLE_RATE)
    edge_bins = warp_frequencies(edge_bins, warp, edge_bins[-1])
    triangles = [np.interp(np.arange(N_BINS), edge_bins[index : index + 3], [0, 1, 0]) for index in range(N_FILTERS)]
    return Filterbank(np.array([np.ones(N_BINS), *triangles]) * _INT16_FULL_SCALE**2)


@functools.cache
def _build_cepstral_transform() -> np.ndarray:
    """Build the matrix from log energies to cepstra, shape (N_CEPSTRA, 1 + N_FILTERS).

    Row 0 copies the log total energy. The other rows apply the orthonormal DCT-II and the sinusoidal lifter to the log
    mel energies.
    """
    quefrencies = np.arange(N_CEPSTRA)[:, None]
    dct = np.sqrt(2 / N_FILTERS) * np.cos(np.pi * quefrencies * (np.arange(N_FILTERS) + 0.5) / N_FILTERS)
    liftered_dct = dct * (1 + _LIFTER_LENGTH / 2 * np.sin(np.pi * quefrencies / _LIFTER_LENGTH))
    transform = np.zeros((N_CEPSTRA, 1 + N_FILTERS), np.float32)
    transform[0, 0] = 1
    transform[1:, 1:] = liftered_dct[1:]
    return transform


@kernel
def _compute_cepstra_and_deltas(
    log_energies: np.ndarray, transform: np.ndarray, block_cepstra: np.ndarray, features: np.ndarray
) -> None:
    """Fill `features` with the cepstra of each frame, their deltas and their delta-deltas.

    Args:
        log_energies: Shape (n_blocks, 1 + N_FILTERS, LANES), laid out as by `Filterbank.compute_energies`.
        transform: The matrix from log energies to cepstra, shape (N_CEPSTRA, 1 + N_FILTERS).
        block_cepstra: Scratch space for the cepstra of one block, shape (N_CEPSTRA, LANES).
        features: The output, shape (n_frames, 3 * N_CEPSTRA).
    """
    band_count = N_FILTERS + 1
    last_frame = len(features) - 1

    # Multiply by the transform with one frame in each lane, then transpose the block into rows of `features`.
    for block in range(len(log_energies)):
        for column in range(N_CEPSTRA):
            total = splat(np.float32(0))
            for band in range(band_count):
                weight = broadcast(transform, column * band_count + band)
                total = multiply_add(weight, load(log_energies, (block * band_count + band) * LANES), total)
            store(block_cepstra, column * LANES, total)
        for lane in range(min(LANES, len(features) - block * LANES)):
            for column in range(N_CEPSTRA):
                features[block * LANES + lane, column] = block_cepstra[column, lane]

    # Deltas of the cepstra, then deltas of those. A delta is the regression slope over two frames on each side,
    # (x[t + 1] - x[t - 1] + 2 * (x[t + 2] - x[t - 2])) / 10, with the first and last frames repeated past the ends.
    for source_column in (0, N_CEPSTRA):
        for frame in range(len(features)):
            one_before = features[max(frame - 1, 0), source_column:]
            one_after = features[min(frame + 1, last_frame), source_column:]
            two_before = features[max(frame - 2, 0), source_column:]
            two_after = features[min(frame + 2, last_frame), source_column:]
            deltas = features[frame, source_column + N_CEPSTRA :]
            for column in range(N_CEPSTRA):
                inner_difference = one_after[column] - one_before[column]
                outer_difference = two_after[column] - two_before[column]
                deltas[column] = np.float32(0.1) * inner_difference + np.float32(0.2) * outer_difference
