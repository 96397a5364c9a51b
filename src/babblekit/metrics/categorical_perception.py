"""Categorical perception along a stimulus continuum: identification and discrimination.

`tokens` are the embeddings of several tokens of each step of the continuum, shape (n_steps, n_tokens, n_features).
"""

import numpy as np
from scipy.spatial.distance import cdist

PAIR_DISTANCE_STEPS = 2
"""The number of continuum steps between the two stimuli of a discrimination pair."""


def compute_identification(tokens: np.ndarray) -> np.ndarray:
    """Compute for each step the fraction of its tokens that are identified as the last endpoint, shape (n_steps,).

    The first half of the tokens gives the centroids of the two endpoints. Each token of the second half is assigned to
    the nearer centroid, and a tie counts as half.
    """
    reference_tokens, test_tokens = np.array_split(tokens, 2, axis=1)
    distances_to_first = np.linalg.norm(test_tokens - reference_tokens[0].mean(axis=0), axis=-1)
    distances_to_last = np.linalg.norm(test_tokens - reference_tokens[-1].mean(axis=0), axis=-1)
    return (0.5 + 0.5 * np.sign(distances_to_first - distances_to_last)).mean(axis=1)


def compute_discrimination(tokens: np.ndarray) -> np.ndarray:
    """Compute the ABX accuracy for each pair of steps that are `PAIR_DISTANCE_STEPS` apart.

    Accuracy is averaged over both assignments of the pair to A and B. A, B and X have three different token indices.
    """
    is_distinct = ~np.eye(tokens.shape[1], dtype=bool)
    is_trial = is_distinct[:, :, None] & is_distinct[:, None, :] & is_distinct[None, :, :]

    def compute_accuracy(a_tokens: np.ndarray, b_tokens: np.ndarray) -> float:
        margins = cdist(b_tokens, a_tokens)[None, :, :] - cdist(a_tokens, a_tokens)[:, None, :]
        return float(0.5 + 0.5 * np.sign(margins[is_trial]).mean())

    pairs = zip(tokens, tokens[PAIR_DISTANCE_STEPS:], strict=False)
    return np.array([(compute_accuracy(lower, upper) + compute_accuracy(upper, lower)) / 2 for lower, upper in pairs])


def compute_boundary_advantage(identification: np.ndarray, discrimination: np.ndarray) -> float:
    """Compute between-category minus within-category discrimination accuracy.

    The between-category pair is the one whose identification rates differ most. The within-category accuracy is the
    mean of the two pairs whose rates differ least.
    """
    differences = np.abs(identification[PAIR_DISTANCE_STEPS:] - identification[:-PAIR_DISTANCE_STEPS])
    order = np.argsort(differences, kind="stable")
    return float(discrimination[order[-1]] - discrimination[order[:2]].mean())
