"""Signal processing that several packages share: sample conversion, frequency scales, pitch and frame context."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import soxr

from babblekit.corpus.polarity import PolarityEstimator
from babblekit.corpus.scaling import infer_array_scale
from babblekit.errors import BabblekitError

SAMPLE_RATE = 16_000
"""The sampling rate in Hz at which all analysis and synthesis runs."""
MEL_CORNER_HZ = 700


def to_mono(
    samples: np.ndarray,
    rate: int,
    target_rate: int = SAMPLE_RATE,
    *,
    full_scale: float | None = None,
    polarity: PolarityEstimator | None = None,
) -> np.ndarray:
    """Convert samples to one channel of float32 with full scale at 1.

    Channels are averaged, after any of opposite polarity are inverted.

    Args:
        samples: Shape (n_samples,) or (n_samples, n_channels), of any real type.
        rate: Their sampling rate in Hz.
        target_rate: The sampling rate of the result in Hz.
        full_scale: The sample value that maps to 1. By default it is inferred from the type and the values.
        polarity: The estimator of the stream that `samples` continue. By default only `samples` are used.
    """
    samples = np.asarray(samples)
    if samples.ndim not in (1, 2) or not samples.size or samples.shape[-1] > len(samples):
        raise BabblekitError(f"samples must have shape (n,) or (n, channels) and not be empty; got {samples.shape}.")
    if not rate > 0:
        raise BabblekitError(f"rate must be positive; got {rate!r}.")
    full_scale = full_scale or infer_array_scale(samples)
    if full_scale != 1:
        offset = 1 if samples.dtype.kind == "u" else 0  # unsigned samples are centred on `full_scale`
        samples = samples / float(full_scale) - offset
    if samples.ndim == 2:
        samples = average_channels(samples, polarity or PolarityEstimator(samples.shape[1], rate))
    samples = np.require(samples, np.float32, ["C", "W"])
    if rate != target_rate:
        samples = soxr.resample(samples, rate, target_rate)
    return samples if len(samples) else np.zeros(1, np.float32)


def average_channels(samples: np.ndarray, polarity: PolarityEstimator) -> np.ndarray:
    """Average (n_samples, n_channels) in one polarity. `polarity` is updated, so one can serve a whole stream."""
    polarity.add_block(samples)
    signs = polarity.estimate_signs()
    return (samples * np.array(signs, np.int8) if -1 in signs else samples).mean(axis=1)


def require_finite(samples: np.ndarray) -> np.ndarray:
    """Return `samples`, or raise BabblekitError if any is NaN or infinite."""
    if not np.isfinite(samples).all():
        raise BabblekitError("samples must be finite; got NaN or infinity.")
    return samples


def space_on_mel_scale(low_hz: float, high_hz: float, count: int, corner_hz: float = MEL_CORNER_HZ) -> np.ndarray:
    """Return `count` frequencies in Hz that are evenly spaced on the mel scale, both ends included.

    The scale is logarithmic above `corner_hz`. A corner of 228.8 Hz gives the ERB scale.
    """
    return np.geomspace(corner_hz + low_hz, corner_hz + high_hz, count) - corner_hz


def warp_frequencies(frequencies: np.ndarray, warp: float, max_frequency: float, knee: float = 0.8) -> np.ndarray:
    """Apply the piecewise linear warp of vocal tract length normalisation (VTLN).

    Frequencies are multiplied by `warp` up to the fraction `knee` of `max_frequency`, and then bend so that
    `max_frequency` maps to itself.
    """
    knee_frequency = knee * max_frequency / max(warp, 1)
    return np.interp(frequencies, [0, knee_frequency, max_frequency], [0, knee_frequency * warp, max_frequency])


def sample_pitch(pitch: Any, times: np.ndarray) -> np.ndarray:
    """Return the f0 in Hz of a `parselmouth.Pitch` at the frame nearest to each of `times`, and 0 where unvoiced."""
    indices = np.rint((times - pitch.x1) / pitch.dx).astype(int)
    return pitch.selected_array["frequency"][np.clip(indices, 0, pitch.n_frames - 1)]


def get_context_indices(centres: np.ndarray, offsets: Sequence[int] | np.ndarray, frame_count: int) -> np.ndarray:
    """Return the frame indices at `offsets` from each of `centres`, shape (n_centres, n_offsets).

    The first and last frames are repeated past the ends.
    """
    return np.clip(centres[:, None] + np.asarray(offsets), 0, frame_count - 1)
