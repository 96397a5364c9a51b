"""Pools of candidate goals: segments of adult speech, and segments of somatosensory feedback from vocal play."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from babblekit.config.infant import InfantConfig
from babblekit.infant.auditory import EncodedSpeech
from babblekit.infant.schedule import FRAMES_PER_STEP

_HYPERPLANE_SEED = 0  # fixed, so that the cells correspond from week to week


class GoalPool(NamedTuple):
    """The goals of one modality at one scale. Each is a window of one long track.

    Attributes:
        track: Embeddings or somatosensory vectors, shape (n_rows, n_features).
        step_offsets: The row of each step of a goal, relative to the goal's centre, shape (n_steps,).
        centres: The centre row of each goal, shape (n_goals,).
        segments: Each whole goal as one vector, shape (n_goals, n_features).
    """

    track: np.ndarray
    step_offsets: np.ndarray
    centres: np.ndarray
    segments: np.ndarray

    @property
    def goal_count(self) -> int:
        """The number of goals."""
        return len(self.centres)

    def get_steps(self, goal_indices: np.ndarray) -> np.ndarray:
        """Return the steps of the given goals, shape (len(goal_indices), n_steps, n_features)."""
        return self.track[self.centres[goal_indices, None] + self.step_offsets]

    def assign_cells(self, hyperplane_count: int) -> np.ndarray:
        """Return each goal's cell, 0 to 2**hyperplane_count - 1, from its sides of random planes through the mean."""
        normals = np.random.default_rng(_HYPERPLANE_SEED).normal(size=(self.segments.shape[1], hyperplane_count))
        sides = (self.segments - self.segments.mean(axis=0)) @ normals > 0
        return sides @ 2 ** np.arange(hyperplane_count)


def build_auditory_pool(speech: EncodedSpeech, scale: int, config: InfantConfig) -> GoalPool:
    """Return the mostly audible segments that lie within an utterance. Longer ones are centred on a loudness peak."""
    curriculum = config.curriculum
    offsets = FRAMES_PER_STEP * _compute_step_offsets(scale, config)
    centres = np.flatnonzero(speech.edge_distances >= np.abs(offsets).max())
    is_audible = speech.levels[centres[:, None] + offsets] > curriculum.audible_level
    centres = centres[is_audible.mean(axis=1) >= curriculum.min_audible_fraction]
    if scale > 0:
        peak_levels = ndimage.maximum_filter1d(speech.levels, curriculum.peak_window_frames)
        centres = centres[speech.levels[centres] >= peak_levels[centres] - curriculum.peak_tolerance]
    return GoalPool(speech.embeddings[0], offsets, centres, speech.embeddings[scale][centres])


def build_somatosensory_pool(somatosensory: np.ndarray, scale: int, config: InfantConfig) -> GoalPool:
    """Return every segment that lies within one gesture of `somatosensory` (n, n_steps, SOMATOSENSORY_SIZE)."""
    gesture_count, step_count, _ = somatosensory.shape
    offsets = _compute_step_offsets(scale, config)
    margin = np.abs(offsets).max()
    centres = (step_count * np.arange(gesture_count)[:, None] + np.arange(margin, step_count - margin)).ravel()
    track = somatosensory.reshape(gesture_count * step_count, -1)
    return GoalPool(track, offsets, centres, track[centres[:, None] + offsets].mean(axis=1))


def _compute_step_offsets(scale: int, config: InfantConfig) -> np.ndarray:
    """Return each step's offset from a goal's centre. A goal at the shortest scale is one instant, sustained."""
    step_count = config.schedule.trial_steps[scale]
    if scale == 0:
        return np.zeros(step_count, int)
    return np.arange(step_count) - step_count // 2
