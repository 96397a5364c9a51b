import numpy as np
import pytest

import babblekit as bk
from babblekit.config.infant import InfantConfig
from babblekit.infant.curriculum import Modality
from babblekit.infant.feedback import FeedbackChannel
from babblekit.infant.goals import GoalBatch
from babblekit.infant.motor import MotorSystem
from babblekit.infant.trials import improve_trials, recombine_best_steps

EMBEDDING_SIZE = 16
GOAL_COUNT = 8
STEP_COUNT = 4
WEEK = 16  # all articulators are unlocked


def run_search(modality, *, has_practised_goals=False, **options):
    """Search for goals that the voice can reach. Return the goals, the best trials and the feedback channel."""
    config = InfantConfig(**options)
    motor = MotorSystem(config, EMBEDDING_SIZE)
    rng = np.random.default_rng(0)
    target_gestures = motor.generate_spontaneous(GOAL_COUNT, STEP_COUNT, WEEK, rng, is_play=True)
    channel = FeedbackChannel(config, bk.Voice(4), bk.Ear(dimensions=EMBEDDING_SIZE), 0, target_gestures, [])
    feedback = channel.run_trials(target_gestures, 0, rng)
    if not has_practised_goals:
        channel.replay_buffer.clear()
    goals = GoalBatch.from_embeddings(feedback.step_embeddings, 0)._replace(modality=modality)
    goals = goals.relabel_with_outcomes(feedback)
    return goals, improve_trials(motor, channel, goals, WEEK, rng), channel


@pytest.mark.parametrize("modality", Modality)
def test_improve_trials_returns_the_best_trial_with_its_feedback(modality):
    goals, trials, channel = run_search(modality)

    assert (trials.errors <= trials.first_errors).all()
    assert trials.errors.mean() < 0.9 * trials.first_errors.mean()
    errors = goals.compute_errors(trials.feedback.group_by_goal(GOAL_COUNT), InfantConfig().practice)
    np.testing.assert_allclose(errors.trials[:, 0], trials.errors, atol=1e-6)
    np.testing.assert_allclose(channel.compute_somatosensory(trials.gestures), trials.feedback.somatosensory, atol=1e-4)


def test_improve_trials_runs_the_configured_rounds_and_gains_from_later_ones():
    _, short_trials, _ = run_search(Modality.SOMATOSENSORY, practice={"round_count": 1, "trials_per_round": 3})
    _, long_trials, channel = run_search(Modality.SOMATOSENSORY, practice={"round_count": 6, "trials_per_round": 3})

    assert [len(entry.poses) for entry in channel.replay_buffer] == [GOAL_COUNT * 3 * STEP_COUNT] * 6
    assert long_trials.errors.mean() < short_trials.errors.mean()


def test_improve_trials_recalls_an_auditory_goal_from_the_replay_buffer():
    _, trials, _ = run_search(Modality.AUDITORY, has_practised_goals=True, practice={"effort_weight": 0})

    assert trials.errors.mean() < 0.05 * trials.first_errors.mean()


@pytest.mark.parametrize("run_on", [0, 1])
def test_improve_trials_gives_a_preceding_gesture_only_to_a_trial_that_runs_on(run_on):
    _, trials, _ = run_search(Modality.SOMATOSENSORY, run_on=run_on)

    has_preceding_gesture = np.isfinite(trials.preceding_gestures).all(axis=(1, 2))
    is_later_trial = trials.errors < trials.first_errors
    np.testing.assert_array_equal(has_preceding_gesture, is_later_trial & bool(run_on))


@pytest.mark.parametrize(("neighbour_weight", "expected_trials"), [(0, [0, 1, 0, 1, 1]), (0.25, [0, 0, 0, 1, 1])])
def test_recombine_best_steps_takes_each_step_from_the_lowest_smoothed_error(neighbour_weight, expected_trials):
    gestures = np.broadcast_to(np.arange(2)[None, :, None, None], (1, 2, 5, 1))  # each pose is its trial's index
    step_errors = np.array([[[0, 1.2, 0, 2, 2], [1, 1, 1, 1, 1]]])

    assert recombine_best_steps(gestures, step_errors, neighbour_weight).ravel().tolist() == expected_trials
