import numpy as np
import pytest

from babblekit.config.infant import GeneratorConfig, PracticeConfig
from babblekit.infant.curriculum import Modality
from babblekit.infant.feedback import SensoryFeedback
from babblekit.infant.goals import GoalBatch
from babblekit.infant.somatosensory import SOMATOSENSORY_SIZE, TactileChannel

EMBEDDING = np.array([1, 1, 1, 1], np.float32)
ORTHOGONAL_EMBEDDING = np.array([1, -1, 1, -1], np.float32)
STEP_COUNT = 2


def create_feedback(step_embedding, segment_embedding, effort=0.0):
    """Return the feedback of one trial that is the same at every step."""
    somatosensory = np.zeros((1, STEP_COUNT, SOMATOSENSORY_SIZE), np.float32)
    somatosensory[..., TactileChannel.EFFORT] = effort
    step_embeddings = np.tile(step_embedding, (1, STEP_COUNT, 1))
    return SensoryFeedback(step_embeddings, segment_embedding[None], somatosensory, salience=np.ones(1))


def create_goals(modality, scale):
    target = EMBEDDING if modality == Modality.AUDITORY else np.ones(SOMATOSENSORY_SIZE, np.float32)
    return GoalBatch(0, modality, scale, np.tile(target, (1, STEP_COUNT, 1)), target[None], len(EMBEDDING))


@pytest.mark.parametrize(("scale", "expected_error"), [(0, 1.15), (1, (1.15 + 2) / 2)])
def test_compute_errors_adds_effort_to_cosine_distance_and_the_segment_above_scale_0(scale, expected_error):
    feedback = create_feedback(ORTHOGONAL_EMBEDDING, -EMBEDDING, effort=0.5)

    errors = create_goals(Modality.AUDITORY, scale).compute_errors(feedback.group_by_goal(1), PracticeConfig())

    np.testing.assert_allclose(errors.steps, [[[1.15, 1.15]]], rtol=1e-6)
    np.testing.assert_allclose(errors.trials, [[expected_error]], rtol=1e-6)


def test_compute_errors_uses_squared_distance_for_somatosensory_goals():
    feedback = create_feedback(EMBEDDING, EMBEDDING, effort=1)

    errors = create_goals(Modality.SOMATOSENSORY, 1).compute_errors(feedback.group_by_goal(1), PracticeConfig())

    np.testing.assert_allclose(errors.trials, [[SOMATOSENSORY_SIZE - 1 + 0.3]], rtol=1e-6)


@pytest.mark.parametrize("modality", Modality)
def test_relabel_with_outcomes_gives_goals_that_the_trials_meet_exactly(modality):
    feedback = create_feedback(ORTHOGONAL_EMBEDDING, -EMBEDDING)

    goals = create_goals(modality, 1).relabel_with_outcomes(feedback)

    assert not goals.compute_errors(feedback.group_by_goal(1), PracticeConfig()).trials.any()


@pytest.mark.parametrize("modality", Modality)
def test_goal_vectors_fill_one_modality_and_only_constant_ones_have_the_scale(modality):
    goals = create_goals(modality, 2)
    boundaries = np.cumsum([len(EMBEDDING), SOMATOSENSORY_SIZE, 3])

    for build_vectors, expected_scale in ((goals.build_stepwise_vectors, 0), (goals.build_constant_vectors, 2)):
        auditory, somatosensory, scales, _ = np.split(build_vectors(GeneratorConfig()), boundaries, axis=-1)

        assert auditory.any() == (modality == Modality.AUDITORY)
        assert somatosensory.any() == (modality == Modality.SOMATOSENSORY)
        assert scales.argmax(axis=-1).tolist() == [[expected_scale] * STEP_COUNT]
