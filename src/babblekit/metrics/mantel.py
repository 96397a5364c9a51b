"""The Mantel (1967) test of agreement between two distance matrices over the same phones."""

import numpy as np
from scipy.spatial.distance import squareform
from scipy.stats import rankdata

_TIE_TOLERANCE = 1e-12


def run_mantel_test(
    first: np.ndarray, second: np.ndarray, rng: np.random.Generator, permutation_count: int = 1999
) -> tuple[float, float]:
    """Correlate two condensed distance matrices, and test the correlation by permuting the phones of the second.

    Returns:
        Spearman's correlation and its one-sided p-value. Both are NaN if either matrix is constant.
    """
    first_ranks = _compute_centred_ranks(first)
    second_ranks = _compute_centred_ranks(second)
    if not (first_ranks.any() and second_ranks.any()):
        return np.nan, np.nan
    first_vector = first_ranks / np.linalg.norm(first_ranks)
    second_matrix = squareform(second_ranks / np.linalg.norm(second_ranks))
    rows, columns = np.triu_indices(len(second_matrix), 1)
    correlation = float(first_vector @ second_matrix[rows, columns])
    orders = (rng.permutation(len(second_matrix)) for _ in range(permutation_count))
    null_correlations = np.array([first_vector @ second_matrix[order[rows], order[columns]] for order in orders])
    extreme_count = (null_correlations >= correlation - _TIE_TOLERANCE).sum()
    return correlation, float((1 + extreme_count) / (1 + permutation_count))


def compute_confusion_distances(confusions: np.ndarray) -> np.ndarray:
    """Compute condensed distances between phones: 1 minus the mean of their confusion rates in both directions."""
    rates = confusions / np.maximum(confusions.sum(axis=1, keepdims=True), 1)
    return squareform(1 - (rates + rates.T) / 2, checks=False)


def _compute_centred_ranks(distances: np.ndarray) -> np.ndarray:
    ranks = rankdata(distances)
    return ranks - ranks.mean()
