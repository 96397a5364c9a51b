"""The time grid of the motor system, and everything that depends on the infant's age."""

import numpy as np

from babblekit.config.infant import InfantConfig
from babblekit.synthesis.articulation import CONTROLS
from babblekit.synthesis.controls import GROUPS

FRAMES_PER_STEP = 5
"""The number of 10 ms control frames for each pose of the pattern generator."""
SCALE_COUNT = 3
"""The number of the ear's time scales: phone, syllable and word."""
ARTICULATOR_GROUPS = tuple(group for group in GROUPS if group != "lungs")
"""The groups of controls that the infant learns, in the order of `ScheduleConfig.unlock_weeks`."""

_MATURE_WEEK = 10**6  # an age at which every group is unlocked and its noise fully annealed


class DevelopmentSchedule:
    """Which articulators an infant can move in each week, and with how much noise. Weeks count from 0.

    Attributes:
        unlock_weeks: The first week in which each of `ARTICULATOR_GROUPS` can move.
    """

    def __init__(self, config: InfantConfig) -> None:
        self._config = config.schedule
        staged_weeks = dict(zip(ARTICULATOR_GROUPS, self._config.unlock_weeks, strict=True))
        self._cooing_week_count = staged_weeks["jaw"]
        self.unlock_weeks = staged_weeks if config.articulators == "staged" else dict.fromkeys(staged_weeks, 0)

    def is_cooing(self, week: int) -> bool:
        """Return whether practice has no goals yet. Cooing lasts as long with free articulators as with staged ones."""
        return week < self._cooing_week_count

    def get_unlocked_mask(self, week: int) -> np.ndarray:
        """Return whether the infant can move each control, shape (n_controls,). It never controls the lungs."""
        return np.array([control.group != "lungs" and week >= self.unlock_weeks[control.group] for control in CONTROLS])

    def compute_exploration_std(self, week: int) -> np.ndarray:
        """Return the SD of the exploration noise on each control, shape (n_controls,); 0 for a locked control."""
        stds = np.array([self._compute_group_std(control.group, week) for control in CONTROLS])
        return (stds * self.get_unlocked_mask(week)).astype(np.float32)

    def compute_drift_std(self, week: int) -> np.ndarray:
        """Return the SD of each control's drift in spontaneous vocalisations: the noise that is not yet annealed."""
        return np.maximum(self.compute_exploration_std(week) - self.compute_exploration_std(_MATURE_WEEK), 0)

    def _compute_group_std(self, group: str, week: int) -> float:
        """Return the SD of a group's noise, which decays exponentially from the week in which it is unlocked."""
        config = self._config
        if group == "lungs":
            return 0.0
        decay = np.exp(-max(week - self.unlock_weeks[group], 0) / config.noise_decay_weeks)
        annealed_std = config.final_noise_std + (config.initial_noise_std - config.final_noise_std) * decay
        if group != "larynx":
            return annealed_std
        return config.cooing_larynx_noise_fraction * annealed_std if self.is_cooing(week) else config.larynx_noise_std
