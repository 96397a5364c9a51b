"""Infer the full scale of samples whose type does not determine it. Files and arrays follow the same rule."""

import numpy as np

INT16_FULL_SCALE = 2**15
_INT24_FULL_SCALE = 2**23
_INT32_FULL_SCALE = 2**31
# The highest peak that is attributed to each full scale. Float recorders and filters can exceed full scale.
_MAX_FLOAT_PEAKS = {1: 2**7, INT16_FULL_SCALE: 2**17, _INT24_FULL_SCALE: 2**25, _INT32_FULL_SCALE: 2**33}
MAX_PEAK = max(_MAX_FLOAT_PEAKS.values())
_PROBE_STRIDE = 64


def infer_float_scale(peak: float, is_integral: bool) -> int:
    """Return 1, or the full scale of the 16-, 24- or 32-bit PCM values that float samples contain.

    Args:
        peak: The largest absolute sample.
        is_integral: Whether all samples are integers, which identifies a very quiet 16-bit recording.
    """
    scale = next((scale for scale, max_peak in _MAX_FLOAT_PEAKS.items() if peak <= max_peak), 1)
    return INT16_FULL_SCALE if scale == 1 and 1 < peak <= MAX_PEAK and is_integral else scale


def is_integral(samples: np.ndarray) -> bool:
    """Return whether all float `samples` are integers."""
    return bool((samples == np.rint(samples)).all())


def infer_array_scale(samples: np.ndarray) -> float:
    """Return the full scale of a non-empty array. That of unsigned integers is also their zero level."""
    is_signed_integer = samples.dtype.kind == "i"
    if samples.dtype.kind == "u" or (is_signed_integer and samples.itemsize <= 2):
        return 2.0 ** (8 * samples.itemsize - 1)
    if not is_signed_integer and 0 < _compute_peak(samples[::_PROBE_STRIDE]) < 1:
        return 1  # the common case, in which a pass over all samples would slow `mfcc` by a fifth
    peak = _compute_peak(samples)
    if not is_signed_integer:
        return infer_float_scale(peak, 1 < peak <= MAX_PEAK and is_integral(samples))
    if peak <= INT16_FULL_SCALE:
        return INT16_FULL_SCALE
    # libsndfile and SciPy shift 16- and 24-bit samples to the top of an int32, which clears the low byte.
    return _INT24_FULL_SCALE if peak <= _INT24_FULL_SCALE and (samples & 0xFF).any() else _INT32_FULL_SCALE


def _compute_peak(samples: np.ndarray) -> float:
    return max(float(samples.max()), -float(samples.min()))
