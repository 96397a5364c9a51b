"""Acoustic analysis of the speech to imitate: f0, voicing and spectral envelope, scaled to the imitator's anatomy.

All waveforms here are mono at 16 kHz. A frame's time is its end, where the synthesiser reaches that frame's pose.
"""

import math
from typing import NamedTuple

import numpy as np
import parselmouth

from babblekit.features.dsp import SAMPLE_RATE, sample_pitch, space_on_mel_scale, warp_frequencies
from babblekit.synthesis.anatomy import MAX_TRACT_CM, PITCH_RANGE_OCTAVES, SPEED_OF_SOUND_CM_PER_SECOND, VocalAnatomy
from babblekit.synthesis.transfer_function import FREQUENCY_GRID
from babblekit.synthesis.waveguide import HOP_LENGTH

BAND_COUNT = 48

_NYQUIST_HZ = SAMPLE_RATE / 2
_HOP_SECONDS = HOP_LENGTH / SAMPLE_RATE
_WINDOW = np.hanning(402)[1:-1].astype(np.float32)  # 25 ms, without the zeros at its ends
_FFT_SIZE = 512
_BIN_FREQUENCIES_HZ = np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE)
_BIN_WIDTH_HZ = _BIN_FREQUENCIES_HZ[1]

# Pitch tracking.
_PITCH_FLOOR_HZ = 60
_PITCH_CEILING_HZ = 800
_SILENCE_THRESHOLD = 0.02
_VOICING_THRESHOLD = 0.4
_PITCH_FLOOR_DIVISOR = 1.8  # these two narrow the search around the speaker's median f0
_PITCH_CEILING_FACTOR = 2.2
_MAX_PITCH_OFFSET_OCTAVES = 0.65  # a speaker's f0 is transposed if it is further from the imitator's habitual f0

# Speaker parameters.
_MAX_ANALYSED_SECONDS = 30
_LEVEL_QUANTILE = 0.9
_MIN_VOICED_FRAMES = 5
_MAX_FORMANT_FRAMES = 300
_TYPICAL_TRACT_CM_BY_PITCH_HZ = {110: 17.2, 220: 14.9, 260: 13, 440: 7.5}
_TRACT_LENGTH_BOUNDS = (0.85, 1.15)  # relative to the typical length for the speaker's f0
_MAX_FORMANT_COUNT = 5
_TRACT_LENGTH_FORMANTS = (3, 4)  # F3 and F4 vary least with the vowel

# The filterbank.
_LOWEST_CENTRE_PITCH_RATIO = 0.7
_HIGHEST_CENTRE_HZ = 7400
_VTLN_KNEE = 0.75


class SpeakerParameters(NamedTuple):
    """Estimates that hold for a whole recording.

    Attributes:
        pitch_hz: The median f0.
        tract_cm: The vocal tract length.
        level: The RMS amplitude of the loud frames.
    """

    pitch_hz: float
    tract_cm: float
    level: float


def count_frames(samples: np.ndarray) -> int:
    """Return the number of control frames that cover `samples`."""
    return math.ceil(len(samples) / HOP_LENGTH)


def track_pitch(
    samples: np.ndarray, floor_hz: float = _PITCH_FLOOR_HZ, ceiling_hz: float = _PITCH_CEILING_HZ
) -> np.ndarray:
    """Return the f0 in Hz of each frame, or 0 where it is unvoiced, by Praat's autocorrelation method."""
    pitch = _create_praat_sound(samples).to_pitch_ac(
        _HOP_SECONDS,
        floor_hz,
        pitch_ceiling=ceiling_hz,
        silence_threshold=_SILENCE_THRESHOLD,
        voicing_threshold=_VOICING_THRESHOLD,
    )
    return sample_pitch(pitch, _get_frame_times(np.arange(count_frames(samples))))


def compute_power_spectra(samples: np.ndarray) -> np.ndarray:
    """Compute the power per Hz in a 25 ms Hann window centred on each frame's time, shape (n_frames, n_bins)."""
    padded = np.pad(samples, (len(_WINDOW) // 2 - HOP_LENGTH, len(_WINDOW)))
    frames = np.lib.stride_tricks.sliding_window_view(padded, len(_WINDOW))[::HOP_LENGTH][: count_frames(samples)]
    spectra = np.fft.rfft(frames * _WINDOW, _FFT_SIZE)
    return (spectra.real**2 + spectra.imag**2) * np.float32(1 / _NYQUIST_HZ / (_WINDOW @ _WINDOW))


def estimate_speaker_parameters(samples: np.ndarray, fallback: VocalAnatomy) -> SpeakerParameters:
    """Estimate a speaker's parameters from the loudest 30 seconds of `samples`.

    If too few frames are voiced, the f0 and the tract length are those of `fallback`.
    """
    excerpt = _select_loudest_seconds(samples)
    frame_power = compute_power_spectra(excerpt).sum(axis=1) * _BIN_WIDTH_HZ
    level = float(np.sqrt(np.quantile(frame_power, _LEVEL_QUANTILE)))
    pitch_hz = track_pitch(excerpt)
    voiced_frames = np.flatnonzero(pitch_hz)
    if len(voiced_frames) < _MIN_VOICED_FRAMES:
        return SpeakerParameters(fallback.pitch_hz, fallback.tract_cm, level)
    median_pitch_hz = float(np.median(pitch_hz[voiced_frames]))
    return SpeakerParameters(median_pitch_hz, _estimate_tract_cm(excerpt, voiced_frames, median_pitch_hz), level)


class Target:
    """A stretch of speech as f0 and filterbank power, at the frequencies where the imitator would produce them.

    The filterbank is triangular and mel-spaced, and changes from frame to frame: no band is narrower than the spacing
    of either speaker's harmonics, so that spectral envelopes are compared and harmonics are not.

    Args:
        samples: The speech.
        speaker: The parameters of its speaker.
        anatomy: The anatomy of the imitator.

    Attributes:
        is_voiced: Shape (n_frames,).
        pitch_hz: The f0 that the imitator should produce, interpolated across unvoiced frames, shape (n_frames,).
        centres_hz: The centre of each band, shape (BAND_COUNT,).
        band_power: The power per Hz after vocal tract length normalisation (VTLN), shape (n_frames, BAND_COUNT).
        noise_filterbank: Maps the tube's noise spectrum at `FREQUENCY_GRID` to bands, shape
            (n_frames, n_frequencies, BAND_COUNT).
    """

    def __init__(self, samples: np.ndarray, speaker: SpeakerParameters, anatomy: VocalAnatomy) -> None:
        floor_hz = max(_PITCH_FLOOR_HZ, speaker.pitch_hz / _PITCH_FLOOR_DIVISOR)
        speaker_pitch_hz = track_pitch(samples, floor_hz, _PITCH_CEILING_FACTOR * speaker.pitch_hz)
        self.is_voiced = speaker_pitch_hz > 0
        speaker_pitch_hz = _interpolate_unvoiced_frames(speaker_pitch_hz, speaker.pitch_hz)
        min_pitch_hz, max_pitch_hz = anatomy.pitch_hz * np.exp2([-PITCH_RANGE_OCTAVES, PITCH_RANGE_OCTAVES])
        self.pitch_hz = np.clip(speaker_pitch_hz * _choose_pitch_ratio(speaker, anatomy), min_pitch_hz, max_pitch_hz)

        warp = speaker.tract_cm / anatomy.tract_cm
        lowest_centre_hz = _LOWEST_CENTRE_PITCH_RATIO * np.median(self.pitch_hz)
        self.centres_hz = space_on_mel_scale(lowest_centre_hz, _HIGHEST_CENTRE_HZ, BAND_COUNT)
        harmonic_spacing_hz = np.maximum(self.pitch_hz, speaker_pitch_hz * warp)
        half_widths_hz = np.maximum(np.gradient(self.centres_hz), harmonic_spacing_hz[:, None])
        self._half_widths_hz = half_widths_hz.astype(np.float32)[:, None, :]

        # The knee compresses the top of the spectrum. A purely linear warp would move a child's frication out of range.
        warped_bins_hz = warp_frequencies(_BIN_FREQUENCIES_HZ, warp, _NYQUIST_HZ, _VTLN_KNEE)
        self.band_power = _compute_band_power(samples, self._build_density_filterbank(warped_bins_hz))
        self._unwarped_filterbank = self._evaluate_triangles(_BIN_FREQUENCIES_HZ) * np.float32(_BIN_WIDTH_HZ)
        self._grid_filterbanks = np.array(
            [self._build_harmonic_filterbank(), self._build_density_filterbank(FREQUENCY_GRID)]
        )
        _, self.noise_filterbank = self._grid_filterbanks

    def filter_spectra(self, spectra: np.ndarray) -> np.ndarray:
        """Convert the tube's spectra (2, n_frames, k, n_frequencies) to band power (2, n_frames, k, BAND_COUNT)."""
        return spectra @ self._grid_filterbanks

    def filter_waveform(self, samples: np.ndarray) -> np.ndarray:
        """Compute the band power (n_frames, BAND_COUNT) of the imitator's own output, which needs no VTLN."""
        return _compute_band_power(samples, self._unwarped_filterbank)

    def _evaluate_triangles(self, frequencies_hz: np.ndarray) -> np.ndarray:
        """Evaluate each band's unit-area triangle at `frequencies_hz`, giving (n_frames, n_frequencies, BAND_COUNT)."""
        distances_hz = np.abs(frequencies_hz[..., None] - self.centres_hz).astype(np.float32)
        return np.maximum(self._half_widths_hz - distances_hz, 0) / self._half_widths_hz**2

    def _build_density_filterbank(self, frequencies_hz: np.ndarray) -> np.ndarray:
        """Build the filterbank that integrates a spectral density sampled at `frequencies_hz`."""
        return self._evaluate_triangles(frequencies_hz) * np.gradient(frequencies_hz).astype(np.float32)[:, None]

    def _build_harmonic_filterbank(self) -> np.ndarray:
        """Build the filterbank that interpolates a spectral density at each harmonic, and sums the harmonics."""
        harmonics_hz = self.pitch_hz[:, None] * np.arange(1, int(_NYQUIST_HZ / self.pitch_hz.min()) + 1)
        grid_indices = np.arange(len(FREQUENCY_GRID), dtype=np.float32)
        harmonic_indices = np.interp(harmonics_hz, FREQUENCY_GRID, grid_indices).astype(np.float32)
        interpolation = np.maximum(1 - np.abs(harmonic_indices[:, None, :] - grid_indices[:, None]), 0)
        return interpolation @ self._evaluate_triangles(harmonics_hz) * self.pitch_hz.astype(np.float32)[:, None, None]


def _get_frame_times(frame_indices: np.ndarray) -> np.ndarray:
    return (frame_indices + 1) * HOP_LENGTH / SAMPLE_RATE


def _create_praat_sound(samples: np.ndarray) -> parselmouth.Sound:
    """Append 0.1 s of silence, because Praat refuses a sound that is shorter than its analysis window."""
    return parselmouth.Sound(np.pad(samples, (0, SAMPLE_RATE // 10)).astype(float), SAMPLE_RATE)


def _select_loudest_seconds(samples: np.ndarray) -> np.ndarray:
    """Concatenate the one-second blocks that have the most energy, in their original order."""
    blocks = [samples[start : start + SAMPLE_RATE] for start in range(0, len(samples), SAMPLE_RATE)]
    loudest_indices = np.argsort([-float(block @ block) for block in blocks])[:_MAX_ANALYSED_SECONDS]
    return np.concatenate([blocks[index] for index in sorted(loudest_indices)])


def _estimate_tract_cm(samples: np.ndarray, voiced_frames: np.ndarray, median_pitch_hz: float) -> float:
    """Estimate the vocal tract length as that of a uniform tube with the speaker's F3 and F4.

    The typical length for the speaker's f0 sets the formant ceiling, and bounds the estimate.
    """
    log_pitches = np.log(list(_TYPICAL_TRACT_CM_BY_PITCH_HZ))
    typical_cm = float(np.interp(np.log(median_pitch_hz), log_pitches, list(_TYPICAL_TRACT_CM_BY_PITCH_HZ.values())))
    ceiling_hz = min(_MAX_FORMANT_COUNT * SPEED_OF_SOUND_CM_PER_SECOND / (2 * typical_cm), _NYQUIST_HZ)
    pole_count = round(4 * ceiling_hz * typical_cm / SPEED_OF_SOUND_CM_PER_SECOND)
    formants = _create_praat_sound(samples).to_formant_burg(_HOP_SECONDS, pole_count / 2, ceiling_hz)

    times = _get_frame_times(voiced_frames[:: 1 + len(voiced_frames) // _MAX_FORMANT_FRAMES])
    # Formant n of a uniform tube of length L is (2n - 1) c / 4L.
    lengths_cm = [
        (2 * formant - 1) * SPEED_OF_SOUND_CM_PER_SECOND / 4 / formants.get_value_at_time(formant, time)
        for formant in _TRACT_LENGTH_FORMANTS
        for time in times
    ]
    median_cm = np.nanmedian([*lengths_cm, typical_cm])
    min_ratio, max_ratio = _TRACT_LENGTH_BOUNDS
    return float(np.clip(median_cm, min_ratio * typical_cm, min(max_ratio * typical_cm, MAX_TRACT_CM)))


def _interpolate_unvoiced_frames(pitch_hz: np.ndarray, default_hz: float) -> np.ndarray:
    """Replace the zeros of `pitch_hz` by linear interpolation, or by `default_hz` if no frame is voiced."""
    voiced_frames = np.flatnonzero(pitch_hz)
    if len(voiced_frames) == 0:
        return np.full(len(pitch_hz), default_hz)
    return np.interp(np.arange(len(pitch_hz)), voiced_frames, pitch_hz[voiced_frames])


def _choose_pitch_ratio(speaker: SpeakerParameters, anatomy: VocalAnatomy) -> float:
    """Return 1 if the speaker's f0 is near the imitator's habitual f0, and otherwise the ratio that moves it there."""
    if abs(np.log2(speaker.pitch_hz / anatomy.pitch_hz)) <= _MAX_PITCH_OFFSET_OCTAVES:
        return 1.0
    return anatomy.pitch_hz / speaker.pitch_hz


def _compute_band_power(samples: np.ndarray, filterbank: np.ndarray) -> np.ndarray:
    """Apply each frame's `filterbank` (n_frames, n_bins, BAND_COUNT) to that frame's power spectrum."""
    return (compute_power_spectra(samples)[:, None, :] @ filterbank)[:, 0]
