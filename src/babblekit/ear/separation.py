"""Source separation by computational auditory scene analysis, from ITDs, harmonicity and onsets.

Nothing here is learned. Sources are first separated by ITD. A soft time-frequency mask then removes each one's
background: stationary noise, inharmonic energy and transients. Power spectra have shape (n_frames, n_bins).
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from babblekit.config.ear import SeparationConfig
from babblekit.ear import binaural
from babblekit.ear.binaural import EPSILON, FFT_SIZE, FREQUENCIES_HZ
from babblekit.features.dsp import SAMPLE_RATE

_VALLEY_DENSITY_EPSILON = 1e-3


class Source(NamedTuple):
    """A separated waveform at 16 kHz, and its ITD in seconds."""

    samples: np.ndarray
    itd: float


class _HarmonicTemplates(NamedTuple):
    """Spectral templates of each candidate f0.

    Attributes:
        pitches_hz: The candidates in increasing order, shape (n_pitches,).
        passband: The weight of each bin in pitch estimation, shape (n_bins,).
        combs: Positive at the harmonics and negative between them, shape (n_bins, n_pitches).
        valleys: 1 between the harmonics and otherwise 0, shape (n_pitches, n_bins).
        valley_window_bins: The width of the moving average over valleys.
        valley_densities: That moving average of `valleys`.
    """

    pitches_hz: np.ndarray
    passband: np.ndarray
    combs: np.ndarray
    valleys: np.ndarray
    valley_window_bins: int
    valley_densities: np.ndarray


def separate_sources(channels: np.ndarray, config: SeparationConfig) -> list[Source]:
    """Separate up to two sources, and remove the background of each.

    Args:
        channels: Audio at 16 kHz, shape (n_channels, n_samples). The noise estimate is best with a few seconds that
            include a pause.
        config: The hyperparameters.
    """
    spectra = binaural.compute_stft(channels)
    channel_count, sample_count = channels.shape
    spectrum_by_itd = _separate_by_itd(spectra, config) if channel_count == 2 else {0.0: spectra[0]}
    sources = []
    for itd, spectrum in spectrum_by_itd.items():
        power = spectrum.real**2 + spectrum.imag**2
        mask = _compute_speech_mask(power, config)
        background_energy = ((1 - mask) ** 2 * power).sum()
        # Masking distorts speech, so a weak background is left in.
        if background_energy > config.min_background_fraction * power.sum():
            samples = binaural.compute_istft(mask * spectrum, sample_count)
        elif channel_count == 1:
            samples = channels[0]
        else:
            samples = binaural.compute_istft(spectrum, sample_count)
        sources.append(Source(samples, itd))
    return sources


def estimate_periodicity(power: np.ndarray, config: SeparationConfig) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's f0 in Hz and its harmonicity, from 0 to about 1, by harmonic comb matching."""
    templates = _build_harmonic_templates(config)
    compressed = power ** np.float32(config.compression_exponent)
    scores = (compressed @ templates.combs) / (compressed @ templates.passband + EPSILON)[:, None]
    summed_scores = ndimage.uniform_filter1d(scores, config.smoothing_size, axis=0) + scores
    return templates.pitches_hz[summed_scores.argmax(axis=1)], summed_scores.max(axis=1) / 2


@functools.lru_cache(maxsize=4)
def _build_harmonic_templates(config: SeparationConfig) -> _HarmonicTemplates:
    pitches_hz = np.geomspace(*config.pitch_range_hz, config.pitch_candidate_count)
    passband = np.interp(FREQUENCIES_HZ, config.comb_band_hz, [0, 1, 1, 0])
    harmonic_numbers = FREQUENCIES_HZ[:, None] / pitches_hz
    # The comb of f0 / 2 also matches every harmonic of f0. Weighting high harmonics less prevents that octave error.
    decay = np.maximum(harmonic_numbers, 1) ** -config.comb_decay_exponent
    ripple = np.cos(2 * np.pi * harmonic_numbers) * (harmonic_numbers > config.comb_start_ratio) * decay
    phases = 2 * np.pi * FREQUENCIES_HZ / pitches_hz[:, None].astype(np.float32)
    valleys = (np.cos(phases) < config.valley_threshold).astype(np.float32)
    valley_window_bins = int(config.valley_smoothing_hz * FFT_SIZE / SAMPLE_RATE)
    return _HarmonicTemplates(
        pitches_hz=pitches_hz,
        passband=passband.astype(np.float32),
        combs=(config.comb_gain * passband[:, None] * ripple).astype(np.float32),
        valleys=valleys,
        valley_window_bins=valley_window_bins,
        valley_densities=ndimage.uniform_filter1d(valleys, valley_window_bins) + _VALLEY_DENSITY_EPSILON,
    )


def _separate_by_itd(spectra: np.ndarray, config: SeparationConfig) -> dict[float, np.ndarray]:
    """Return the spectrum of each source in stereo `spectra`, by its ITD.

    Subtracting the channels after aligning them to one source cancels that source, so the residual measures the other.
    """
    aligned_by_itd = {itd: binaural.align_channels(spectra, itd) for itd in binaural.estimate_itds(spectra, config)}
    if len(aligned_by_itd) == 1:
        return {itd: binaural.average_channels(aligned) for itd, aligned in aligned_by_itd.items()}
    residuals = [np.abs(left - right) ** 2 + EPSILON for left, right in aligned_by_itd.values()]
    total_residual = residuals[0] + residuals[1]
    return {
        itd: (1 - residual / total_residual) * binaural.average_channels(aligned)
        for (itd, aligned), residual in zip(aligned_by_itd.items(), residuals, strict=True)
    }


def _compute_speech_mask(power: np.ndarray, config: SeparationConfig) -> np.ndarray:
    """Return the Wiener gain of each cell, where noise is the largest of three estimates."""
    smoothed_power = ndimage.uniform_filter(power, config.smoothing_size)
    sorted_power = np.sort(smoothed_power.T.copy())  # a vectorised sort, which makes the quantile faster
    stationary = config.noise_floor_gain * np.quantile(sorted_power, config.noise_floor_quantile, axis=1)
    inharmonic = _estimate_inharmonic_noise(power, smoothed_power, stationary, config)
    noise = np.maximum(np.maximum(stationary, inharmonic), _estimate_transient_noise(power, config))
    speech = np.maximum(ndimage.uniform_filter1d(power, config.smoothing_size, axis=0) - noise, 0)
    return np.maximum(speech / (speech + noise + EPSILON), config.mask_floor).astype(np.float32)


def _estimate_inharmonic_noise(
    power: np.ndarray, smoothed_power: np.ndarray, stationary_noise: np.ndarray, config: SeparationConfig
) -> np.ndarray:
    """Return the power between the harmonics of a voiced frame, and all the power of an unvoiced one."""
    templates = _build_harmonic_templates(config)
    denoised_power = np.maximum(power - stationary_noise, config.spectral_floor * power)
    pitches_hz, harmonicity = estimate_periodicity(denoised_power, config)
    pitch_indices = np.searchsorted(templates.pitches_hz, pitches_hz)
    valley_power = ndimage.uniform_filter1d(power * templates.valleys[pitch_indices], templates.valley_window_bins)
    valley_power = valley_power / templates.valley_densities[pitch_indices]
    relative_harmonicity = ndimage.maximum_filter1d(harmonicity, config.smoothing_size) / config.voicing_threshold
    voicing = np.clip(relative_harmonicity - config.soft_voicing_offset, 0, 1)[:, None]
    return voicing * config.inharmonic_gain * valley_power + (1 - voicing) * smoothed_power


def _estimate_transient_noise(power: np.ndarray, config: SeparationConfig) -> np.ndarray:
    """Return the power of brief broadband peaks, at frequencies above those where syllables start as abruptly."""
    broadband_power = ndimage.uniform_filter1d(power, config.transient_smoothing_bins)
    # A morphological opening along time removes the peaks that are shorter than its window.
    eroded_power = _filter_over_time(np.min, broadband_power, config.transient_radius_frames)
    baseline = _filter_over_time(np.max, eroded_power, config.transient_radius_frames)
    excess = np.maximum(broadband_power - config.transient_threshold * baseline, 0)
    return config.transient_gain * excess * (config.transient_min_hz < FREQUENCIES_HZ)


def _filter_over_time(reduce: Callable[..., np.ndarray], power: np.ndarray, radius: int) -> np.ndarray:
    """Apply `np.min` or `np.max` over `radius` frames to each side, ten times as fast as SciPy's filters."""
    padded = np.pad(power, [(radius, radius), (0, 0)], "edge")
    return reduce(np.lib.stride_tricks.sliding_window_view(padded, len(power), axis=0), axis=0).T
