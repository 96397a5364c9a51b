"""Batches of goals: their form as inputs of the pattern generator, and the error of trials against them."""

from typing import NamedTuple

import numpy as np

from babblekit.config.infant import GeneratorConfig, PracticeConfig
from babblekit.infant.curriculum import Modality
from babblekit.infant.feedback import SensoryFeedback
from babblekit.infant.generator import build_goal_vector
from babblekit.infant.somatosensory import SOMATOSENSORY_SIZE


class TrialErrors(NamedTuple):
    """The error of each step (n_goals, n_trials, n_steps), and of each whole trial (n_goals, n_trials)."""

    steps: np.ndarray
    trials: np.ndarray


class GoalBatch(NamedTuple):
    """Goals of one modality and scale.

    Attributes:
        module: The index of the ear's module.
        modality: Whether the values are embeddings or somatosensory vectors.
        scale: The time scale, from 0 for the shortest.
        steps: The target at each step, shape (n, n_steps, n_features).
        segments: Each whole goal as one vector, shape (n, n_features).
        embedding_size: The number of features of the ear's embeddings, in either modality.
    """

    module: int
    modality: Modality
    scale: int
    steps: np.ndarray
    segments: np.ndarray
    embedding_size: int

    @classmethod
    def from_embeddings(cls, embeddings: np.ndarray, module: int) -> "GoalBatch":
        """Return the goals of following `embeddings` (n, n_steps, n_features) of the shortest scale."""
        return cls(module, Modality.AUDITORY, 0, embeddings, embeddings[:, 0], embeddings.shape[-1])

    def select_rows(self, index: np.ndarray) -> "GoalBatch":
        """Return the goals at `index`, which holds integers or is a mask."""
        return self._replace(steps=self.steps[index], segments=self.segments[index])

    def relabel_with_outcomes(self, feedback: SensoryFeedback) -> "GoalBatch":
        """Return the goals that trials with this `feedback` would have met exactly (hindsight relabelling)."""
        if self.modality == Modality.SOMATOSENSORY:
            return self._replace(steps=feedback.somatosensory, segments=feedback.somatosensory.mean(axis=1))
        return self._replace(steps=feedback.step_embeddings, segments=feedback.segment_embeddings)

    def build_stepwise_vectors(self, config: GeneratorConfig) -> np.ndarray:
        """Return goal vectors (n, n_steps, n_inputs) that follow each goal step by step, at the shortest scale."""
        return self._build_vectors(self.steps, 0, config)

    def build_constant_vectors(self, config: GeneratorConfig) -> np.ndarray:
        """Return goal vectors (n, n_steps, n_inputs) that repeat each goal's segment vector at every step."""
        return np.repeat(self._build_vectors(self.segments, self.scale, config)[:, None], self.steps.shape[1], axis=1)

    def compute_errors(self, feedback: SensoryFeedback, config: PracticeConfig) -> TrialErrors:
        """Compare `feedback`, grouped as (n_goals, n_trials), with the goals.

        A step's error is a penalty for effort plus a distance: squared Euclidean for somatosensory goals, and cosine
        for auditory ones. Above the shortest scale, an auditory trial's error includes that of its segment embedding.
        """
        effort_penalty = config.effort_weight * feedback.effort
        if self.modality == Modality.SOMATOSENSORY:
            step_errors = ((feedback.somatosensory - self.steps[:, None]) ** 2).sum(axis=-1) + effort_penalty
            return TrialErrors(step_errors, step_errors.mean(axis=-1))
        step_errors = _compute_cosine_distance(feedback.step_embeddings, self.steps[:, None]) + effort_penalty
        trial_errors = step_errors.mean(axis=-1)
        if self.scale > 0:
            segment_errors = _compute_cosine_distance(feedback.segment_embeddings, self.segments[:, None])
            weight = config.segment_error_weight
            trial_errors = (1 - weight) * trial_errors + weight * segment_errors
        return TrialErrors(step_errors, trial_errors)

    def _build_vectors(self, values: np.ndarray, scale: int, config: GeneratorConfig) -> np.ndarray:
        """Return goal vectors with `values` in this batch's modality, and zeros in the other."""
        if self.modality == Modality.SOMATOSENSORY:
            embeddings = np.zeros((*values.shape[:-1], self.embedding_size), np.float32)
            return build_goal_vector(embeddings, values, scale, self.module, config)
        somatosensory = np.zeros((*values.shape[:-1], SOMATOSENSORY_SIZE), np.float32)
        return build_goal_vector(values, somatosensory, scale, self.module, config)


def _compute_cosine_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the cosine distance along the last axis of embeddings, whose root mean square is 1."""
    return 1 - (first * second).mean(axis=-1)
