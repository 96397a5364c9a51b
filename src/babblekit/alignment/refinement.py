"""Move phone boundaries to the nearby spectral change, which the model's wide context windows blur."""

import numpy as np

from babblekit.alignment.front_end import HOP_SAMPLES, compute_mel_power

_STEPS_PER_FRAME = 2
_WINDOW_SAMPLES = 160
_MAX_SHIFT_STEPS = 4
_CONTEXT_STEPS = 12


def refine_boundaries(waveform: np.ndarray, boundaries: np.ndarray) -> np.ndarray:
    """Return each inner boundary at the step that best divides the spectra between the means of its two sides.

    Args:
        waveform: The output of `prepare_waveform`.
        boundaries: Increasing frame indices, from 0 to the number of frames.

    Returns:
        Increasing, fractional frame indices.
    """
    spectra = np.log1p(compute_mel_power(waveform, _WINDOW_SAMPLES, HOP_SAMPLES // _STEPS_PER_FRAME))
    steps = (boundaries * _STEPS_PER_FRAME).tolist()
    refined = np.array(steps)
    for index, (previous, step, following) in enumerate(zip(steps, steps[1:], steps[2:], strict=False), 1):
        earliest = max(step - _MAX_SHIFT_STEPS, (previous + step) // 2 + 1)
        latest = min(step + _MAX_SHIFT_STEPS, (step + following) // 2 - 1)
        left_mean = spectra[max(previous, step - _CONTEXT_STEPS) : step].mean(axis=0)
        right_mean = spectra[step : min(following, step + _CONTEXT_STEPS)].mean(axis=0)
        candidates = spectra[earliest:latest]
        costs = np.linalg.norm(candidates - left_mean, axis=1) - np.linalg.norm(candidates - right_mean, axis=1)
        refined[index] = earliest + np.append(0, np.cumsum(costs)).argmin()
    return refined / _STEPS_PER_FRAME
