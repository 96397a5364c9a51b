"""Rhythm metrics measured without labels, and the router that assigns speech to language modules by them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from babblekit.config.ear import RoutingConfig
from babblekit.ear.binaural import FREQUENCIES_HZ, HOP_LENGTH
from babblekit.features.dsp import SAMPLE_RATE

RHYTHM_METRICS = ("vocalic_share", "consonantal_spread", "vocalic_contrast")
"""%V (a fraction) and ΔC (seconds) of Ramus et al. (1999), and the vocalic nPVI (a fraction) of Grabe & Low (2002)."""
MODULE_COUNT = 3

_MIN_CONSONANT_COUNT = 2  # for a sample standard deviation


class Rhythm(NamedTuple):
    """The values of `RHYTHM_METRICS`, and the seconds of speech on which they were measured."""

    metrics: np.ndarray
    seconds: float


def measure_rhythm(power: np.ndarray, is_voiced: np.ndarray, config: RoutingConfig) -> Rhythm:
    """Measure the rhythm of an utterance. With too few intervals, the metrics and their seconds are 0.

    A vocalic interval is a run of voiced frames whose sonority is near the local maximum.

    Args:
        power: The power of `binaural.compute_stft`, shape (n_frames, n_bins).
        is_voiced: A flag for each frame.
        config: The hyperparameters.
    """
    low_hz, high_hz = config.sonority_band_hz
    sonority = power[:, (low_hz < FREQUENCIES_HZ) & (high_hz > FREQUENCIES_HZ)].sum(axis=1)
    local_maximum = ndimage.maximum_filter1d(sonority, config.sonority_window_frames)
    is_vocalic = is_voiced & (sonority > config.min_sonority_ratio * local_maximum)
    boundaries = np.flatnonzero(np.diff(is_vocalic, prepend=False, append=False))
    durations = np.diff(boundaries) * HOP_LENGTH / SAMPLE_RATE
    vowel_durations = durations[::2]
    gap_durations = durations[1::2]
    is_consonantal = gap_durations < config.max_consonant_seconds
    consonant_durations = gap_durations[is_consonantal]
    if len(consonant_durations) < _MIN_CONSONANT_COUNT:
        return Rhythm(np.zeros(len(RHYTHM_METRICS)), 0.0)

    seconds = float(vowel_durations.sum() + consonant_durations.sum())
    vocalic_fraction = vowel_durations.sum() / seconds
    delta_c = consonant_durations.std(ddof=1)
    pairwise_variability = 2 * np.abs(np.diff(vowel_durations)) / (vowel_durations[1:] + vowel_durations[:-1])
    npvi = pairwise_variability[is_consonantal].mean()
    return Rhythm(np.array([vocalic_fraction, delta_c, npvi]), seconds)


def pool_rhythms(rhythms: Sequence[Rhythm]) -> Rhythm:
    """Return the mean of `rhythms`, weighted by their seconds."""
    seconds = np.array([rhythm.seconds for rhythm in rhythms])
    metrics = np.reshape([rhythm.metrics for rhythm in rhythms], (-1, len(RHYTHM_METRICS)))
    total_seconds = float(seconds.sum())
    return Rhythm(seconds @ metrics / (total_seconds or 1), total_seconds)


class Router:
    """An online Gaussian classifier from rhythm metrics to modules.

    Speech goes to the module with the highest posterior probability, with strength as the prior. A rhythm that is far
    from every active module for `novelty_seconds` recruits the weakest module, if that one is idle.

    Attributes:
        rhythms: The mean metrics of each module, shape (MODULE_COUNT, n_metrics).
        strengths: The seconds of speech that each module has received, with exponential decay.
    """

    def __init__(
        self, config: RoutingConfig, rhythms: ArrayLike | None = None, strengths: ArrayLike | None = None
    ) -> None:
        self.rhythms = np.zeros((MODULE_COUNT, len(RHYTHM_METRICS))) if rhythms is None else np.array(rhythms)
        self.strengths = np.zeros(MODULE_COUNT) if strengths is None else np.array(strengths)
        self._config = config
        self._pending_rhythms: list[Rhythm] = []
        self._pending_module = 0

    def route(self, metrics: np.ndarray, seconds: float) -> int:
        """Return the module for `metrics` that were measured on `seconds` of speech. With 0 it is the strongest."""
        log_priors = np.log(self.strengths + 1e-300)
        return int((log_priors - self._compute_squared_distances(Rhythm(metrics, seconds)) / 2).argmax())

    def route_and_update(self, metrics: np.ndarray, seconds: float) -> int:
        """Return the module for some speech, and update the modules with it.

        The latest `novelty_seconds` are buffered, and join their module only once they prove not to be a new rhythm.
        """
        rhythm = Rhythm(metrics, seconds)
        module = self.route(metrics, seconds)
        weakest_module = int(self.strengths.argmin())
        self.strengths *= np.exp(-seconds / self._config.decay_seconds)
        if not self.strengths[module]:
            self._update_module(module, rhythm)
            return module

        self._buffer_rhythm(module, rhythm)
        pending = pool_rhythms(self._pending_rhythms)
        has_enough_speech = min(pending.seconds, self.strengths.max()) >= self._config.novelty_seconds
        is_weakest_idle = self.strengths[weakest_module] < self._config.min_active_seconds
        if has_enough_speech and is_weakest_idle and self._is_pending_rhythm_novel():
            self.rhythms[weakest_module] = pending.metrics
            self.strengths[weakest_module] = pending.seconds
            self._pending_rhythms = []
            return weakest_module
        return module

    def _buffer_rhythm(self, module: int, rhythm: Rhythm) -> None:
        """Append `rhythm` to the buffer, after moving what is too old, or belongs to another module, to its module."""
        while self._pending_rhythms:
            newer_seconds = sum(pending.seconds for pending in self._pending_rhythms[1:]) + rhythm.seconds
            if module == self._pending_module and newer_seconds < self._config.novelty_seconds:
                break
            self._update_module(self._pending_module, self._pending_rhythms.pop(0))
        self._pending_module = module
        if rhythm.seconds > 0:
            self._pending_rhythms.append(rhythm)

    def _is_pending_rhythm_novel(self) -> bool:
        # The first half must be novel too, or a change of language would start a module on a blend of the two.
        first_half = self._pending_rhythms[: len(self._pending_rhythms) // 2]
        novelty = min(
            self._compute_novelty(self._pending_rhythms),
            self._config.first_half_gain * self._compute_novelty(first_half),
        )
        return novelty > self._config.novelty_threshold**2

    def _compute_novelty(self, rhythms: Sequence[Rhythm]) -> float:
        """Return the squared distance of the pooled `rhythms` from the nearest active module."""
        is_active = self.strengths >= self._config.min_active_seconds
        return self._compute_squared_distances(pool_rhythms(rhythms))[is_active].min(initial=np.inf)

    def _update_module(self, module: int, rhythm: Rhythm) -> None:
        self.strengths[module] += rhythm.seconds
        self.rhythms[module] += (rhythm.metrics - self.rhythms[module]) * rhythm.seconds / (self.strengths[module] or 1)

    def _compute_squared_distances(self, rhythm: Rhythm) -> np.ndarray:
        """Return the squared Mahalanobis distance to each module, allowing for sampling error on both sides."""
        between_speaker_variance = np.array(self._config.between_speaker_stds) ** 2
        within_speaker_variance = np.array(self._config.within_speaker_stds) ** 2
        inverse_seconds = 1 / (rhythm.seconds + 1e-9) + 1 / np.maximum(self.strengths[:, None], 1)
        variance = between_speaker_variance + within_speaker_variance * inverse_seconds
        return ((rhythm.metrics - self.rhythms) ** 2 / variance).sum(axis=1)
