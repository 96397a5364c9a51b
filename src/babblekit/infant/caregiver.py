"""A caregiver who responds to a speech-like vocalisation with the most similar segment of adult speech."""

from typing import NamedTuple

import numpy as np

from babblekit.config.infant import FeedbackConfig
from babblekit.infant.goal_pool import GoalPool


class Responses(NamedTuple):
    """The indices of the vocalisations that get a response, and of each one's response in the goal pool."""

    vocalisation_indices: np.ndarray
    goal_indices: np.ndarray


def choose_responses(
    pool: GoalPool,
    embeddings: np.ndarray,
    phonation: np.ndarray,
    is_present: np.ndarray,
    config: FeedbackConfig,
    rng: np.random.Generator,
) -> Responses:
    """Respond to the voiced vocalisations that are among the most similar to adult speech.

    Args:
        pool: The segments of adult speech, with as many steps as the vocalisations.
        embeddings: The vocalisations under VTLN, shape (n, n_steps, n_features).
        phonation: The mean phonation of each, shape (n,).
        is_present: Whether the caregiver hears each, shape (n,).
        config: The thresholds of voicing and similarity.
        rng: Draws the candidate responses from `pool`.
    """
    candidates = rng.permutation(pool.goal_count)[: config.caregiver_candidate_count]
    candidate_embeddings = pool.get_steps(candidates).reshape(len(candidates), -1)
    similarities = embeddings.reshape(len(embeddings), -1) @ candidate_embeddings.T
    best_similarities = similarities.max(axis=1)
    is_speech_like = best_similarities >= np.quantile(best_similarities, config.caregiver_similarity_quantile)
    is_voiced = phonation >= config.caregiver_min_phonation
    vocalisation_indices = np.flatnonzero(is_present & is_voiced & is_speech_like)
    return Responses(vocalisation_indices, candidates[similarities[vocalisation_indices].argmax(axis=1)])
