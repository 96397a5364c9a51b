"""Intrinsically motivated goal sampling: regions of goal space are practised in proportion to learning progress."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from babblekit.config.infant import CurriculumConfig
from babblekit.infant.schedule import SCALE_COUNT

_MIN_PROGRESS = 1e-9  # makes sampling uniform where no region has progressed
_MIN_TOTAL = 1e-300  # avoids 0 / 0 for a modality without goals


class Modality(IntEnum):
    """The sense in which a goal is defined."""

    AUDITORY = 0
    SOMATOSENSORY = 1


class Region(NamedTuple):
    """A region of goal space, and an index into the curriculum's arrays.

    Attributes:
        modality: The sense of its goals.
        scale: Their time scale, from 0 for the shortest.
        cell: The cell of `GoalPool.assign_cells` that they lie in.
    """

    modality: Modality
    scale: int
    cell: int


class Curriculum:
    """The learning progress in each region, and the longest scale that is unlocked.

    Attributes:
        errors: The latest first-trial error, indexed by `Region`; NaN until the region has been practised.
        progress: The moving average of that error's decrease, indexed by `Region`; NaN until there is a decrease.
        scale: The longest unlocked scale.
        error_history: The first-trial error at `scale` in each week since it or an articulator was unlocked.
    """

    def __init__(self, config: CurriculumConfig) -> None:
        self._config = config
        shape = (len(Modality), SCALE_COUNT, 2**config.hyperplane_count)
        self.errors = np.full(shape, np.nan)
        self.progress = np.full(shape, np.nan)
        self.scale = 0
        self.error_history: list[float] = []

    def compute_region_probabilities(self, has_goals: np.ndarray, forced_scale: int | None = None) -> np.ndarray:
        """Return the probability of sampling each region. One without a record of progress counts as the best.

        Args:
            has_goals: Whether each region has any goal, indexed by `Region`.
            forced_scale: The only scale to sample, unlocked or not. By default all unlocked scales are sampled.
        """
        config = self._config
        scales = np.arange(SCALE_COUNT)[:, None]
        if forced_scale is None:
            weights = (
                has_goals * (scales <= self.scale) * np.where(scales == self.scale, 1, config.shorter_scale_weight)
            )
        else:
            weights = has_goals * (scales == forced_scale)
        progress = np.maximum(self.progress, 0)
        progress = np.nan_to_num(progress, nan=np.nanmax(progress, initial=0))
        # Errors are not comparable between modalities, so progress only distributes probability within each.
        by_progress = _normalise_within_modality(weights * (progress + _MIN_PROGRESS))
        uniform = _normalise_within_modality(weights)
        mixture = (
            1 - config.uniform_sampling_probability
        ) * by_progress + config.uniform_sampling_probability * uniform
        mixture[Modality.SOMATOSENSORY] *= config.somatosensory_weight
        return mixture / mixture.sum()

    def update_progress(self, errors: Mapping[Region, float], has_new_articulator: bool) -> None:
        """Record a week's mean first-trial error in each region, and unlock the next scale at a plateau.

        Args:
            errors: The error in each region that was practised.
            has_new_articulator: Whether one was unlocked this week, which restarts the test for a plateau.
        """
        decay = self._config.progress_ema_decay
        for region, error in errors.items():
            decrease = self.errors[region] - error
            average = self.progress[region]
            self.progress[region] = decrease if np.isnan(average) else decay * average + (1 - decay) * decrease
            self.errors[region] = error

        if has_new_articulator:
            self.error_history = []
        has_auditory_goals = np.isfinite(self.errors[Modality.AUDITORY]).any()
        cell_errors = self.errors[Modality.AUDITORY if has_auditory_goals else Modality.SOMATOSENSORY, self.scale]
        if np.isfinite(cell_errors).any():
            self.error_history.append(float(np.nanmean(cell_errors)))
        if self.scale < SCALE_COUNT - 1 and self._has_plateaued():
            self.scale += 1
            self.error_history = []

    def _has_plateaued(self) -> bool:
        """Return whether the error fell too little between the two halves of the latest window."""
        window = self._config.plateau_window_weeks
        if len(self.error_history) < window:
            return False
        first_half, second_half = np.array_split(self.error_history[-window:], 2)
        return bool(first_half.mean() - second_half.mean() < self._config.min_error_decrease)


def _normalise_within_modality(weights: np.ndarray) -> np.ndarray:
    return weights / np.maximum(weights.sum(axis=(1, 2), keepdims=True), _MIN_TOTAL)
