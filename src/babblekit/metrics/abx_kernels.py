"""Compiled loops of the ABX test: dynamic time warping (DTW) and the counting of trials."""

import numpy as np

from babblekit.runtime.simd import kernel


@kernel
def compute_dtw_distances(
    angles: np.ndarray, row_boundaries: np.ndarray, column_boundaries: np.ndarray, is_symmetric: bool
) -> np.ndarray:
    """Compute for each pair of items the cost of the best DTW path, divided by its length.

    Args:
        angles: Distances between the concatenated frames of two sets of items. Overwritten with cumulative costs.
        row_boundaries: The first row of each item of the first set, followed by the number of rows.
        column_boundaries: The same for the second set and the columns.
        is_symmetric: Whether the two sets are the same, so that each pair is aligned only once.

    Returns:
        Distances of shape (n_row_items, n_column_items).
    """
    distances = np.zeros((len(row_boundaries) - 1, len(column_boundaries) - 1), np.float32)
    for a in range(len(row_boundaries) - 1):
        for x in range(a + 1 if is_symmetric else 0, len(column_boundaries) - 1):
            cost = angles[row_boundaries[a] : row_boundaries[a + 1], column_boundaries[x] : column_boundaries[x + 1]]

            # Accumulate costs in place.
            for j in range(1, cost.shape[1]):
                cost[0, j] += cost[0, j - 1]
            for i in range(1, len(cost)):
                left = cost[i, 0] + cost[i - 1, 0]
                cost[i, 0] = left
                for j in range(1, cost.shape[1]):
                    left = cost[i, j] + min(left, min(cost[i - 1, j - 1], cost[i - 1, j]))
                    cost[i, j] = left

            # Backtrack to the first row or column, from where the path is a straight line of i + j steps.
            i = len(cost) - 1
            j = cost.shape[1] - 1
            path_length = 1
            while i and j:
                diagonal = cost[i - 1, j - 1]
                left = cost[i, j - 1]
                up = cost[i - 1, j]
                if diagonal <= min(left, up):
                    i -= 1
                    j -= 1
                elif left <= up:
                    j -= 1
                else:
                    i -= 1
                path_length += 1
            distances[a, x] = cost[-1, -1] / (path_length + i + j)
            if is_symmetric:
                distances[x, a] = distances[a, x]
    return distances


@kernel
def count_trials_and_errors(
    distances: np.ndarray,
    ab_phones: np.ndarray,
    x_phones: np.ndarray,
    ab_sentences: np.ndarray,
    x_sentences: np.ndarray,
    phone_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Count ABX trials and errors from distances of shape (n_ab_items, n_x_items). A tie is half an error.

    Returns:
        Trial counts and error counts, each indexed by the phone id of A and the phone id of B.
    """
    trial_counts = np.zeros((phone_count, phone_count), np.int64)
    error_counts = np.zeros((phone_count, phone_count))
    for x in range(len(x_phones)):
        for a in range(len(ab_phones)):
            if ab_phones[a] == x_phones[x] and ab_sentences[a] != x_sentences[x]:
                for b in range(len(ab_phones)):
                    if ab_phones[b] != ab_phones[a]:
                        error = 0.5 + 0.5 * np.sign(distances[a, x] - distances[b, x])
                        trial_counts[ab_phones[a], ab_phones[b]] += 1
                        error_counts[ab_phones[a], ab_phones[b]] += error
    return trial_counts, error_counts
