"""Fitness functions for motor search, from Strange (2019, section 5.1.1).

A fitness function takes waveforms of shape (n, n_samples) and their sampling rate in Hz, and returns n scores, of which
higher is better. `loudness` is one, and the other functions here each build one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import soxr
from scipy import fft

from babblekit.errors import BabblekitError
from babblekit.features.dsp import to_mono
from babblekit.features.mfcc import Mfcc
from babblekit.frames import Representation

Fitness = Callable[[np.ndarray, int], Any]
"""Maps waveforms (n, n_samples) and their sampling rate in Hz to n scores. Higher is better."""

_MIN_DISTANCE = 1e-12
_MIN_NORM = 1e-20
_MAX_RANDOM_SCORE = 100


def loudness(waveforms: np.ndarray, rate: int) -> np.ndarray:
    """Score each waveform by its RMS amplitude. The model of Strange (2019) learns to phonate with this fitness.

    Args:
        waveforms: Shape (n, n_samples).
        rate: Their sampling rate in Hz, which does not affect the score.

    Returns:
        Scores of shape (n,).
    """
    return np.sqrt(np.mean(np.square(waveforms), axis=1))


def cross_correlation(target: np.ndarray, target_rate: int) -> Fitness:
    """Build a fitness that is the peak of the normalised cross-correlation with a target waveform, over all lags.

    Both waveforms are centred and scaled to unit norm. Strange (2019) scales them to the range 0 to 1 instead, under
    which a click scores higher than the target itself.

    Args:
        target: Shape (n_samples,) or (n_samples, n_channels).
        target_rate: Its sampling rate in Hz. The target is resampled to the rate of the waveforms that are scored.

    Returns:
        A fitness function whose maximum, for the target itself, is 1.

    Raises:
        BabblekitError: If `target` is silent or not finite.
    """
    target = to_mono(target, target_rate, target_rate)
    if not np.ptp(target) > 0:
        raise BabblekitError("target is silent or not finite, so its correlation with a waveform is undefined.")

    def score_waveforms(waveforms: np.ndarray, rate: int) -> np.ndarray:
        reference = _normalise_waveforms(soxr.resample(target, target_rate, rate))
        candidates = _normalise_waveforms(waveforms)
        fft_size = fft.next_fast_len(len(reference) + candidates.shape[1], real=True)
        cross_spectra = fft.rfft(candidates, fft_size) * fft.rfft(reference, fft_size).conj()
        return fft.irfft(cross_spectra, fft_size).max(axis=1)

    return score_waveforms


def nearness(
    target: np.ndarray, target_rate: int, representation: Representation | None = None, state: Any = None
) -> Fitness:
    """Build a fitness that is the reciprocal of the Euclidean distance from a target's feature frames.

    This is equation 5.1 of Strange (2019). A waveform of another duration is stretched linearly in time to the target's
    number of frames.

    Args:
        target: Shape (n_samples,) or (n_samples, n_channels).
        target_rate: Its sampling rate in Hz.
        representation: The features to compare, such as an `Ear`. The default is MFCCs.
        state: The result of `representation.adapt` for the target's speaker. It is applied to the target only.

    Returns:
        A fitness function with positive scores.
    """
    representation = representation or Mfcc()
    target_features = representation.embed(target, target_rate, state).values

    def score_waveforms(waveforms: np.ndarray, rate: int) -> np.ndarray:
        distances = []
        for waveform in waveforms:
            features = representation.embed(waveform, rate).values
            frame_indices = np.linspace(0, len(features) - 1, len(target_features)).round().astype(int)
            distances.append(np.linalg.norm(features[frame_indices] - target_features))
        return 1 / np.maximum(distances, _MIN_DISTANCE)

    return score_waveforms


def chance(seed: int = 0) -> Fitness:
    """Build the control condition of Strange (2019): a fitness that ignores the waveforms.

    Args:
        seed: Seed of the scores.

    Returns:
        A fitness function that draws new scores uniformly from 0 to 100 on each call.
    """
    rng = np.random.default_rng(seed)
    return lambda waveforms, rate: rng.uniform(0, _MAX_RANDOM_SCORE, len(waveforms))


def _normalise_waveforms(waveforms: np.ndarray) -> np.ndarray:
    """Give each waveform zero mean and unit norm along the last axis."""
    centred = waveforms - waveforms.mean(axis=-1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=-1, keepdims=True), _MIN_NORM)
