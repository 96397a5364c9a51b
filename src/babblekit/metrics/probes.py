"""Probes of an embedding: the nearest-neighbour purity of a class, and a PCA baseline for explained variance."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

_NEIGHBOUR_COUNT = 5
_PERMUTATION_COUNT = 999


def compute_neighbour_purity(
    points: np.ndarray, is_member: np.ndarray, rng: np.random.Generator, strata: np.ndarray | None = None
) -> dict[str, float]:
    """Test whether the members of a class are one another's nearest neighbours.

    Args:
        points: Embeddings, shape (n_points, n_features).
        is_member: Whether each point belongs to the class.
        rng: Source of the permutations.
        strata: A label for each point. The null permutes membership within each stratum, which controls for a
            confound. By default there is one stratum.

    Returns:
        `share`, the fraction of the members' nearest neighbours that are members; `chance`, its expectation under the
        null; and the one-sided `p`.
    """
    order = rng.permutation(len(points))  # breaks ties at random, as in a collapsed embedding
    strata = np.zeros(len(points), int) if strata is None else strata[order]
    points = points[order]
    is_member = is_member[order]
    distances = cdist(points, points)
    np.fill_diagonal(distances, np.inf)
    neighbour_count = min(_NEIGHBOUR_COUNT, is_member.sum() - 1)
    neighbours = np.argsort(distances, axis=1, kind="stable")[:, :neighbour_count]

    masks = np.tile(is_member, (1 + _PERMUTATION_COUNT, 1))  # the first row stays unpermuted
    for stratum in np.unique(strata):
        in_stratum = strata == stratum
        masks[1:, in_stratum] = rng.permuted(masks[1:, in_stratum], axis=1)
    purities = np.array([mask[neighbours[mask]].mean() for mask in masks])
    return {
        "share": float(purities[0]),
        "chance": _compute_expected_purity(neighbours, is_member, strata),
        "p": float(np.mean(purities >= purities[0])),
    }


def _compute_expected_purity(neighbours: np.ndarray, is_member: np.ndarray, strata: np.ndarray) -> float:
    """Compute the mean purity when membership is permuted within strata. `neighbours` has a row for each point."""
    probabilities = np.zeros(len(is_member))  # that a point is a member
    conditional_probabilities = np.zeros(len(is_member))  # the same, if another point of its stratum is one
    for stratum in np.unique(strata):
        in_stratum = strata == stratum
        probabilities[in_stratum] = is_member[in_stratum].mean()
        conditional_probabilities[in_stratum] = (is_member[in_stratum].sum() - 1) / max(1, in_stratum.sum() - 1)
    same_stratum = strata[neighbours] == strata[:, None]
    neighbour_probabilities = np.where(same_stratum, conditional_probabilities[neighbours], probabilities[neighbours])
    return float(np.average(neighbour_probabilities.mean(axis=1), weights=probabilities))


def score_pca(training: np.ndarray, held_out: np.ndarray, max_components: int) -> np.ndarray:
    """Return the fraction of held-out variance that the first 1, 2, ... principal components of `training` explain.

    Both arrays have shape (n_samples, n_features). The fraction is 1 - MSE / variance, as for an autoencoder.
    """
    pca = PCA(min(max_components, len(training) - 1, training.shape[1]), random_state=0).fit(training)
    centred = (held_out - pca.mean_).astype(float)
    squared_errors = np.square(centred).sum() - np.square(centred @ pca.components_.T).sum(axis=0).cumsum()
    return 1 - squared_errors / (len(held_out) * held_out.var(axis=0, dtype=float).sum())
