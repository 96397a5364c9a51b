"""A /ba/-/da/ continuum for categorical perception, by formant synthesis that is independent of the tube voice."""

import numpy as np

from babblekit.features.dsp import SAMPLE_RATE

STEP_COUNT = 9
"""The number of stimuli from /ba/ to /da/, both included."""
RELEASE_SECONDS = 0.1
"""The time of the stop's release. Only noise precedes it."""

# F1 to F4.
_BA_ONSET_HZ = np.array([250, 850, 2050, 3400])
_DA_ONSET_HZ = np.array([250, 1750, 2950, 3400])
_VOWEL_FORMANTS_HZ = np.array([720, 1220, 2550, 3400])
_BANDWIDTHS_HZ = np.array([80, 100, 140, 200])

_DURATION_SECONDS = 0.35
_TRANSITION_SECONDS = 0.05
_ONSET_RAMP_SECONDS = 0.005
_FORMANT_HOP_LENGTH = 40  # samples between updates of the formants
_MAX_HARMONIC_HZ = 4500
_PITCH_RANGE_HZ = (105, 150)
_FORMANT_SCALE_RANGE = (0.97, 1.03)
_SIGNAL_RMS = 0.05
_RELATIVE_NOISE_RMS = 0.03


def synthesize_continuum(token_count: int, rng: np.random.Generator) -> np.ndarray:
    """Synthesise `token_count` tokens of each step of the continuum.

    Steps differ only in the onset frequencies of F2 and F3. Tokens differ in f0, formant scale and noise.

    Returns:
        Waveforms at 16 kHz, shape (STEP_COUNT, token_count, n_samples).
    """
    times = np.arange(round(_DURATION_SECONDS * SAMPLE_RATE)) / SAMPLE_RATE - RELEASE_SECONDS
    transition = np.clip(times[::_FORMANT_HOP_LENGTH] / _TRANSITION_SECONDS, 0, 1)[:, None]
    envelope = np.clip(times / _ONSET_RAMP_SECONDS, 0, 1)[:, None]
    waveforms = np.empty((STEP_COUNT, token_count, len(times)), np.float32)
    for token in range(token_count):
        pitch_hz = rng.uniform(*_PITCH_RANGE_HZ)
        formant_scale = rng.uniform(*_FORMANT_SCALE_RANGE)
        harmonics_hz = pitch_hz * np.arange(1, _MAX_HARMONIC_HZ // pitch_hz)
        sinusoids = np.sin(2 * np.pi * harmonics_hz * times[:, None]) * envelope
        for step in range(STEP_COUNT):
            onset_hz = _BA_ONSET_HZ + (_DA_ONSET_HZ - _BA_ONSET_HZ) * step / (STEP_COUNT - 1)
            formants_hz = formant_scale * (onset_hz + transition * (_VOWEL_FORMANTS_HZ - onset_hz))
            # The source falls by 6 dB per octave.
            amplitudes = _compute_cascade_gains(formants_hz, harmonics_hz) * pitch_hz / harmonics_hz
            waveform = (sinusoids * np.repeat(amplitudes, _FORMANT_HOP_LENGTH, axis=0)).sum(axis=1)
            noise = _RELATIVE_NOISE_RMS * rng.standard_normal(len(waveform))
            waveforms[step, token] = _SIGNAL_RMS * (waveform / waveform.std() + noise)
    return waveforms


def _compute_cascade_gains(formants_hz: np.ndarray, harmonics_hz: np.ndarray) -> np.ndarray:
    """Compute the gain (n_times, n_harmonics) of second-order resonators in cascade at `formants_hz` (n_times, 4)."""
    squared_formants = formants_hz[:, None] ** 2
    frequencies = harmonics_hz[:, None]
    gains = squared_formants / np.hypot(squared_formants - frequencies**2, _BANDWIDTHS_HZ * frequencies)
    return gains.prod(axis=-1)
