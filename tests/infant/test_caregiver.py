import numpy as np

from babblekit.config.infant import FeedbackConfig
from babblekit.infant.caregiver import choose_responses
from babblekit.infant.goal_pool import GoalPool


def test_choose_responses_answers_voiced_speech_like_vocalisations_when_present():
    rng = np.random.default_rng(0)
    track = rng.normal(size=(300, 48))
    pool = GoalPool(track, step_offsets=np.arange(-2, 3), centres=np.arange(2, 298), segments=track[2:298])
    speech_like = pool.get_steps(np.array([10, 20, 30, 40]))
    embeddings = np.concatenate([speech_like, rng.normal(size=(4, 5, 48))])
    phonation = np.where(np.arange(8) == 1, 0, 1)
    is_present = np.arange(8) != 2

    responses = choose_responses(pool, embeddings, phonation, is_present, FeedbackConfig(), rng)

    assert responses.vocalisation_indices.tolist() == [0, 3]
    assert responses.goal_indices.tolist() == [10, 40]
