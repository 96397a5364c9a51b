"""Acoustic segmentation into syllables, with measures of the transitions at each vowel's edges.

Only frequencies below 4 kHz are analysed, so the bandwidth of a recording doesn't affect the result.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import parselmouth
import soxr
from scipy import fft, ndimage, signal

from babblekit.features.dsp import SAMPLE_RATE, require_finite, sample_pitch, space_on_mel_scale, to_mono

FRAME_STEP_SECONDS = 0.005

# Spectral analysis
_ANALYSIS_RATE_HZ = 8000
_HOP_SAMPLES = 40
_MIN_WINDOW_SAMPLES = 80
_MAX_WINDOW_SAMPLES = 240
_WINDOW_PITCH_PERIODS = 3.5  # so that a high voice gets a short window, which resolves its fast transitions
_FFT_SIZE = 256
_BAND_CENTRES_HZ = space_on_mel_scale(250, 3600, 16)
_MIN_BAND_HALF_WIDTH_HARMONICS = 1.2
_LEVEL_MEDIAN_FRAMES = 7
_SPECTRAL_RANGE_DB = 36

# Voicing
_PITCH_FLOOR_HZ = 70
_PITCH_CEILING_HZ = 1000
_DEFAULT_PITCH_HZ = 200
_VOICING_THRESHOLD = 0.45
_MIN_VOICED_LEVEL_DBFS = -70
_VOICED_RANGE_DB = 30
_MIN_VOICED_FRAMES = 8

# The spectral floor, under which band power is treated as background noise
_NOISE_QUANTILE = 0.1
_MIN_NOISE_DEPTH_DB = 25
_FLOOR_TO_NOISE_RATIO = 4
_MIN_FLOOR_TO_PEAK_RATIO = 1e-5

# Nuclei
_NUCLEUS_RANGE_DB = 20  # below the highest level
_MIN_NUCLEUS_PROMINENCE_DB = 6
_NUCLEUS_RADIUS_FRAMES = 6
_MIN_NUCLEUS_VOICED_FRAMES = 6  # within that radius
_CORE_RANGE_DB = 6  # a vowel's core is its frames within this range of its peak

# Edges
_EDGE_SEARCH_FRAMES = 32  # outside the core
_EDGE_INNER_FRAMES = 4  # inside the core
_TRANSITION_DROP_DB = 10  # below the level at which the core ends
_MAX_TRANSITION_DROP_FRACTION = 0.75  # of the edge's whole fall in level
_MAX_REFERENCE_OFFSET_FRAMES = 6
_REFERENCE_FRAMES = 20
_MIN_CONTRAST_FRAMES = 3  # a click is shorter
_MIN_CENTROID_DROP_FRAMES = 2

# Spectral movement
_MOVEMENT_EROSION_FRAMES = 5
_MOVEMENT_QUANTILE = 0.9


class VowelEdge(NamedTuple):
    """The transition at the onset or the offset of a vowel, measured outwards from the vowel.

    Attributes:
        depth_db: The fall in level from the vowel's peak.
        transition_seconds: The time that the first 10 dB of the fall beyond the vowel's core take.
        contrast_db: The change in spectral shape. It is zero for a vowel that only fades.
        centroid_drop_octaves: The fall of the spectral centroid. A closure lowers F1, and with it the centroid.
    """

    depth_db: float
    transition_seconds: float
    contrast_db: float
    centroid_drop_octaves: float


class Syllable(NamedTuple):
    """One vowel with its two edges.

    Attributes:
        start: The start in seconds of the vowel's core, the part within 6 dB of its peak.
        end: The end of the core in seconds.
        onset: The edge before the vowel.
        offset: The edge after the vowel.
        spectral_shape_db: The core's band levels relative to their mean, shape (n_bands,).
    """

    start: float
    end: float
    onset: VowelEdge
    offset: VowelEdge
    spectral_shape_db: np.ndarray


class SyllableAnalysis(NamedTuple):
    """The measures of one vocalisation.

    Attributes:
        syllables: In order of time.
        pitch_hz: The f0 of each voiced frame. It is empty if there is no voicing.
        spectral_movement_db: How far the spectral shape departs from its median during voicing.
    """

    syllables: list[Syllable]
    pitch_hz: np.ndarray
    spectral_movement_db: float


class _BandSpectrogram(NamedTuple):
    """Band power (n_frames, n_bands), the smoothed level (n_frames,) and the spectral floor (n_bands,)."""

    power: np.ndarray
    level_db: np.ndarray
    floor: np.ndarray


def analyse_syllables(samples: np.ndarray, rate: int) -> SyllableAnalysis:
    """Find the syllables of one vocalisation as the voiced peaks of its level contour, and measure their edges.

    Args:
        samples: Shape (n_samples,) or (n_samples, n_channels).
        rate: Their sampling rate in Hz.
    """
    waveform = soxr.resample(require_finite(to_mono(samples, rate)), SAMPLE_RATE, _ANALYSIS_RATE_HZ).astype(float)
    if len(waveform) < 2 * _MAX_WINDOW_SAMPLES:
        return SyllableAnalysis([], np.zeros(0), 0.0)
    # The waveform is not padded, because silence after a cut would look like a closure.
    frames = np.lib.stride_tricks.sliding_window_view(waveform, _MAX_WINDOW_SAMPLES)[::_HOP_SAMPLES]
    pitch_hz = _track_pitch(waveform, len(frames))
    median_pitch_hz = float(np.median(pitch_hz[pitch_hz > 0])) if pitch_hz.any() else _DEFAULT_PITCH_HZ
    spectrogram = _compute_band_spectrogram(frames, median_pitch_hz)
    level_db = spectrogram.level_db
    is_audible = level_db > max(_MIN_VOICED_LEVEL_DBFS, level_db.max() - _VOICED_RANGE_DB)
    is_voiced = ndimage.binary_opening((pitch_hz > 0) & is_audible, np.ones(_MIN_VOICED_FRAMES))
    if not is_voiced.any():
        return SyllableAnalysis([], np.zeros(0), 0.0)

    nuclei = _find_nuclei(level_db, is_voiced)
    level_minima = [left + int(level_db[left:right].argmin()) for left, right in pairwise(nuclei)]
    spans = pairwise([0, *level_minima, len(level_db) - 1])
    syllables = [_measure_syllable(spectrogram, nucleus, *span) for nucleus, span in zip(nuclei, spans, strict=False)]
    return SyllableAnalysis(syllables, pitch_hz[is_voiced], _measure_spectral_movement(spectrogram, is_voiced))


def _track_pitch(waveform: np.ndarray, frame_count: int) -> np.ndarray:
    """Return Praat's autocorrelation f0 in Hz at the centre of each frame, and 0 where unvoiced."""
    pitch = parselmouth.Sound(waveform, _ANALYSIS_RATE_HZ).to_pitch_ac(
        2 * FRAME_STEP_SECONDS, _PITCH_FLOOR_HZ, pitch_ceiling=_PITCH_CEILING_HZ, voicing_threshold=_VOICING_THRESHOLD
    )
    centre_times = (np.arange(frame_count) * _HOP_SAMPLES + _MAX_WINDOW_SAMPLES / 2) / _ANALYSIS_RATE_HZ
    return sample_pitch(pitch, centre_times)


def _compute_band_spectrogram(frames: np.ndarray, pitch_hz: float) -> _BandSpectrogram:
    """Analyse `frames`, shape (n_frames, _MAX_WINDOW_SAMPLES), with a window and bands that suit `pitch_hz`."""
    centre = _MAX_WINDOW_SAMPLES // 2
    radius = int(np.clip(_WINDOW_PITCH_PERIODS / 2 * _ANALYSIS_RATE_HZ / pitch_hz, _MIN_WINDOW_SAMPLES // 2, centre))
    frames = frames[:, centre - radius : centre + radius]
    window = np.hanning(2 * radius)
    spectra = fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * window, _FFT_SIZE)
    power_spectra = np.abs(spectra) ** 2 / window.sum() ** 2
    power = power_spectra @ _build_filterbank(pitch_hz) + 1e-14

    level_db = ndimage.median_filter(10 * np.log10(power.sum(axis=1)), _LEVEL_MEDIAN_FRAMES, mode="nearest")
    level_db += np.linspace(0, 1e-6, len(level_db))  # breaks ties, since equal peaks would both be fully prominent
    is_noise = level_db <= min(np.quantile(level_db, _NOISE_QUANTILE), level_db.max() - _MIN_NOISE_DEPTH_DB)
    noise_power = power[is_noise].mean(axis=0) if is_noise.any() else np.zeros(len(_BAND_CENTRES_HZ))
    floor = np.maximum(_FLOOR_TO_NOISE_RATIO * noise_power, power.max() * _MIN_FLOOR_TO_PEAK_RATIO)
    return _BandSpectrogram(power, level_db, floor)


def _build_filterbank(pitch_hz: float) -> np.ndarray:
    """Build triangular filters, shape (n_bins, n_bands).

    Each is wide enough to contain a harmonic, so that a change of f0 doesn't change the spectral shape.
    """
    spacings_hz = np.gradient(_BAND_CENTRES_HZ)
    half_widths_hz = np.maximum(spacings_hz, _MIN_BAND_HALF_WIDTH_HARMONICS * pitch_hz)
    bin_frequencies_hz = fft.rfftfreq(_FFT_SIZE, 1 / _ANALYSIS_RATE_HZ)
    triangles = np.maximum(0, 1 - np.abs(bin_frequencies_hz[:, None] - _BAND_CENTRES_HZ) / half_widths_hz)
    return triangles * spacings_hz / half_widths_hz


def _find_nuclei(level_db: np.ndarray, is_voiced: np.ndarray) -> list[int]:
    """Return the frame indices of the prominent level peaks that have voicing around them."""
    padded_level_db = np.pad(level_db, 1, constant_values=-200)  # lets the first and last frames be peaks
    padded_peaks, _ = signal.find_peaks(
        padded_level_db, height=level_db.max() - _NUCLEUS_RANGE_DB, prominence=_MIN_NUCLEUS_PROMINENCE_DB
    )
    nuclei = []
    for peak in padded_peaks - 1:
        neighbourhood = slice(max(0, peak - _NUCLEUS_RADIUS_FRAMES), peak + _NUCLEUS_RADIUS_FRAMES + 1)
        if is_voiced[neighbourhood].sum() >= _MIN_NUCLEUS_VOICED_FRAMES:
            nuclei.append(peak)
    return nuclei


def _measure_syllable(spectrogram: _BandSpectrogram, nucleus: int, first_frame: int, last_frame: int) -> Syllable:
    """Measure the syllable from `first_frame` to `last_frame` inclusive, whose level peaks at the frame `nucleus`."""
    peak_db = spectrogram.level_db[nucleus]
    core = first_frame + np.flatnonzero(spectrogram.level_db[first_frame : last_frame + 1] >= peak_db - _CORE_RANGE_DB)
    return Syllable(
        start=core[0] * FRAME_STEP_SECONDS,
        end=(core[-1] + 1) * FRAME_STEP_SECONDS,
        onset=_measure_edge(spectrogram, peak_db, np.arange(core[0], first_frame - 1, -1), core),
        offset=_measure_edge(spectrogram, peak_db, np.arange(core[-1], last_frame + 1), core[::-1]),
        spectral_shape_db=_compute_spectral_shape(spectrogram.power[core].mean(axis=0)),
    )


def _measure_edge(spectrogram: _BandSpectrogram, peak_db: float, outward: np.ndarray, inward: np.ndarray) -> VowelEdge:
    """Measure one edge of a vowel.

    Args:
        spectrogram: Of the whole vocalisation.
        peak_db: The vowel's peak level.
        outward: Frame indices from the end of the core away from the vowel, up to the syllable boundary.
        inward: Frame indices from the same frame through the core.
    """
    floor = spectrogram.floor
    drop_db = peak_db - spectrogram.level_db[outward]
    transition_drop_db = min(_CORE_RANGE_DB + _TRANSITION_DROP_DB, _MAX_TRANSITION_DROP_FRACTION * drop_db.max())

    # The vowel's reference spectrum is taken a little inside the core, past the transition.
    reference_start = min(_MAX_REFERENCE_OFFSET_FRAMES, len(inward) // 3)
    vowel_power = spectrogram.power[inward[reference_start : reference_start + _REFERENCE_FRAMES]].mean(axis=0)
    edge_indices = np.concatenate([inward[1 : 1 + _EDGE_INNER_FRAMES][::-1], outward[:_EDGE_SEARCH_FRAMES]])
    edge_power = spectrogram.power[edge_indices]
    contrasts_db = _compute_shape_distances(edge_power, vowel_power, floor)
    # The floor is replaced by the vowel's spectrum at the same power, so that silence has the vowel's centroid.
    denoised_power = np.maximum(edge_power - floor, 0) + vowel_power * floor.sum() / vowel_power.sum()
    centroid_drops = _compute_log_centroid(vowel_power) - _compute_log_centroid(denoised_power)
    return VowelEdge(
        depth_db=float(drop_db[:_EDGE_SEARCH_FRAMES].max()),
        transition_seconds=(drop_db >= transition_drop_db).argmax() * FRAME_STEP_SECONDS,
        contrast_db=_find_sustained_maximum(contrasts_db, _MIN_CONTRAST_FRAMES),
        centroid_drop_octaves=_find_sustained_maximum(centroid_drops, _MIN_CENTROID_DROP_FRAMES),
    )


def _measure_spectral_movement(spectrogram: _BandSpectrogram, is_voiced: np.ndarray) -> float:
    """Return a high quantile of the distances in dB from the loud voiced frames to their median spectral shape."""
    is_loud = spectrogram.level_db >= spectrogram.level_db[is_voiced].max() - _NUCLEUS_RANGE_DB
    power = spectrogram.power[ndimage.binary_erosion(is_voiced, np.ones(_MOVEMENT_EROSION_FRAMES)) & is_loud]
    if not len(power):
        return 0.0
    median_shape = np.median(power / power.sum(axis=1, keepdims=True), axis=0)
    return float(np.quantile(_compute_shape_distances(power, median_shape, spectrogram.floor), _MOVEMENT_QUANTILE))


def _find_sustained_maximum(values: np.ndarray, frame_count: int) -> float:
    """Return the highest value that `frame_count` consecutive frames all reach."""
    return float(ndimage.minimum_filter1d(values, frame_count, mode="constant").max())


def _compute_shape_distances(power: np.ndarray, reference: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Compute the RMS distance in dB from each row of `power` to the spectrum `reference`, regardless of level.

    The reference is scaled to the frame's power above the noise, and the noise is added to it. Both spectra are then
    limited by `floor` and by `_SPECTRAL_RANGE_DB`.
    """
    noise = floor / _FLOOR_TO_NOISE_RATIO
    scaled_reference = reference * np.maximum(power - noise, 0).sum(axis=1, keepdims=True) / reference.sum()
    peak_power = np.maximum(power, scaled_reference).max(axis=1, keepdims=True)
    min_power = floor + peak_power * 10 ** (-_SPECTRAL_RANGE_DB / 10)
    differences_db = 10 * np.log10((power + min_power) / (scaled_reference + noise + min_power))
    return np.sqrt(np.mean(differences_db**2, axis=1))


def _compute_log_centroid(power: np.ndarray) -> np.ndarray:
    """Compute the amplitude-weighted mean of log2 frequency over the last axis of `power`."""
    amplitudes = np.sqrt(power)
    return amplitudes @ np.log2(_BAND_CENTRES_HZ) / amplitudes.sum(axis=-1)


def _compute_spectral_shape(power: np.ndarray) -> np.ndarray:
    """Convert one spectrum's band power to dB relative to its mean level."""
    levels_db = 10 * np.log10(power + power.max() * 10 ** (-_SPECTRAL_RANGE_DB / 10))
    return levels_db - levels_db.mean()
