"""The search for a gesture that meets a goal: rounds of trials, with recombination of their best steps."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from babblekit.infant.curriculum import Modality
from babblekit.infant.feedback import FeedbackChannel, SensoryFeedback, concatenate_feedback
from babblekit.infant.goals import GoalBatch
from babblekit.infant.motor import MotorSystem

# Trials of a round that have a special role. The first trial is never perturbed.
_CONSTANT_GOAL_TRIAL = -2
_RECALL_TRIAL = -1


class BestTrials(NamedTuple):
    """The best trial for each of a batch of goals.

    Attributes:
        gestures: Shape (n, n_steps, n_controls).
        preceding_gestures: The trial that each directly followed, of the same shape; NaN if it followed a pause.
        feedback: The feedback from `gestures`.
        first_errors: The error of each goal's first trial, which measures what the generator has learned, shape (n,).
        errors: The error of `gestures`, shape (n,).
    """

    gestures: np.ndarray
    preceding_gestures: np.ndarray
    feedback: SensoryFeedback
    first_errors: np.ndarray
    errors: np.ndarray

    def select_rows(self, index: np.ndarray) -> "BestTrials":
        """Return the trials at `index`, which holds integers or is a mask."""
        return BestTrials(
            self.gestures[index],
            self.preceding_gestures[index],
            self.feedback.select_rows(index),
            self.first_errors[index],
            self.errors[index],
        )


def improve_trials(
    motor: MotorSystem, channel: FeedbackChannel, goals: GoalBatch, week: int, rng: np.random.Generator
) -> BestTrials:
    """Run rounds of trials for each goal, and return the best.

    The first round starts from the pattern generator's output, and each later round from a recombination of the best
    steps so far. All trials of a round but the first are perturbed. For an auditory goal, the last trial of every round
    but the final one is instead recalled from the replay buffer.
    """
    config = motor.config.practice
    goal_count = len(goals.steps)
    round_gestures: list[np.ndarray] = []
    round_feedback = []
    gestures = _generate_first_round(motor, goals, week, rng)
    for round_index in range(config.round_count):
        is_final_round = round_index == config.round_count - 1
        gestures[:, 1:] = motor.perturb_gestures(gestures[:, 1:], week, config.constant_noise_fraction, rng)
        if goals.modality == Modality.AUDITORY and channel.replay_buffer and not is_final_round:
            gestures[:, _RECALL_TRIAL] = channel.recall_poses(goals.steps, rng)
        feedback = channel.run_trials(gestures.reshape(-1, *gestures.shape[2:]), goals.scale, rng)
        round_gestures.append(gestures)
        round_feedback.append(feedback.group_by_goal(goal_count))

        all_gestures = np.concatenate(round_gestures, axis=1)
        all_feedback = concatenate_feedback(round_feedback, axis=1)
        errors = goals.compute_errors(all_feedback, config)
        recombined = recombine_best_steps(all_gestures, errors.steps, config.neighbour_error_weight)
        gestures = np.repeat(recombined[:, None], config.trials_per_round, axis=1)

    goal_indices = np.arange(goal_count)
    best_indices = errors.trials.argmin(axis=1)
    runs_on = (best_indices > 0) & (rng.random(goal_count) < motor.config.run_on)
    previous_gestures = all_gestures[goal_indices, best_indices - 1]
    return BestTrials(
        gestures=all_gestures[goal_indices, best_indices],
        preceding_gestures=np.where(runs_on[:, None, None], previous_gestures, np.float32(np.nan)),
        feedback=all_feedback.select_rows((goal_indices, best_indices)),
        first_errors=errors.trials[:, 0],
        errors=errors.trials[goal_indices, best_indices],
    )


def recombine_best_steps(gestures: np.ndarray, step_errors: np.ndarray, neighbour_weight: float) -> np.ndarray:
    """Assemble one gesture for each goal, taking each step from the trial with the lowest error there.

    Args:
        gestures: Shape (n_goals, n_trials, n_steps, n_controls).
        step_errors: Shape (n_goals, n_trials, n_steps).
        neighbour_weight: The weight of each adjacent step's error, since a pose also affects the adjacent steps.

    Returns:
        Gestures of shape (n_goals, n_steps, n_controls).
    """
    kernel = [neighbour_weight, 1 - 2 * neighbour_weight, neighbour_weight]
    best_trials = ndimage.convolve1d(step_errors, kernel, axis=2, mode="nearest").argmin(axis=1)
    return np.take_along_axis(gestures, best_trials[:, None, :, None], axis=1)[:, 0]


def _generate_first_round(motor: MotorSystem, goals: GoalBatch, week: int, rng: np.random.Generator) -> np.ndarray:
    """Return gestures (n_goals, n_trials, n_steps, n_controls): one for the constant goal, the others stepwise."""
    config = motor.config
    stepwise_vectors = goals.build_stepwise_vectors(config.generator)
    goal_vectors = np.repeat(stepwise_vectors[:, None], config.practice.trials_per_round, axis=1)
    goal_vectors[:, _CONSTANT_GOAL_TRIAL] = goals.build_constant_vectors(config.generator)
    flat_vectors = goal_vectors.reshape(-1, *goal_vectors.shape[2:])
    gestures = motor.generate_gestures(flat_vectors, week, config.practice.temperature, rng)
    return gestures.reshape(*goal_vectors.shape[:-1], -1)
