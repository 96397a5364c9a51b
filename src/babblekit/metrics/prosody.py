"""Similarity of the f0 and intensity contours of two utterances, independent of their speakers."""

import numpy as np
import pandas as pd

from babblekit.inversion.target import compute_power_spectra, track_pitch

_DYNAMIC_RANGE_DB = 50
_MIN_CORRELATION_FRAMES = 10


def compute_prosodic_similarity(original: np.ndarray, imitation: np.ndarray) -> dict[str, float]:
    """Compare two waveforms at 16 kHz over the duration of the shorter.

    Returns:
        The median f0 of each, as `original_pitch_hz` and `imitation_pitch_hz`; `melody_correlation`, Spearman's
        correlation of f0 over the frames where both are voiced; and `loudness_correlation`, Pearson's correlation of
        log power. A value is NaN if there are too few frames for it.
    """
    sample_count = min(len(original), len(imitation))
    waveforms = [original[:sample_count], imitation[:sample_count]]
    pitch_hz = np.array([track_pitch(waveform) for waveform in waveforms])
    original_median_hz, imitation_median_hz = map(_compute_median_pitch, pitch_hz)
    # Ranks limit the effect of the pitch tracker's octave errors.
    pitch_ranks = pd.DataFrame(pitch_hz[:, pitch_hz.all(axis=0)]).rank(axis=1).to_numpy()
    power = np.array([compute_power_spectra(waveform).sum(axis=1) for waveform in waveforms]) + 1e-30
    power_floors = power.max(axis=1, keepdims=True) * 10 ** (-_DYNAMIC_RANGE_DB / 10)
    return {
        "original_pitch_hz": original_median_hz,
        "imitation_pitch_hz": imitation_median_hz,
        "melody_correlation": _correlate_contours(pitch_ranks),
        "loudness_correlation": _correlate_contours(np.log(power + power_floors)),
    }


def _compute_median_pitch(pitch_hz: np.ndarray) -> float:
    return float(np.median(pitch_hz[pitch_hz > 0])) if pitch_hz.any() else np.nan


def _correlate_contours(contours: np.ndarray) -> float:
    """Compute Pearson's correlation of the two rows of `contours`, or NaN if they are too short or one is constant."""
    if contours.shape[1] < _MIN_CORRELATION_FRAMES or not np.ptp(contours, axis=1).all():
        return np.nan
    return float(np.corrcoef(contours)[0, 1])
