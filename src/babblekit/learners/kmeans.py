"""k-means that also accepts data with few distinct points, such as one-hot labels or an untrained infant's controls."""

import warnings
from typing import Any

import numpy as np
from sklearn.cluster import KMeans


def fit_kmeans(points: np.ndarray, cluster_count: int, seed: int, *, n_init: int = 1, **options: Any) -> KMeans:
    """Fit scikit-learn's `KMeans`. Some clusters are empty if there are too few distinct points.

    Args:
        points: Shape (n_points, n_features).
        cluster_count: The number of clusters, which is reduced to `n_points` if it is larger.
        seed: The seed for the initialisation.
        n_init: The number of initialisations, of which the best is kept.
        **options: Further keywords for `KMeans`.
    """
    warnings.filterwarnings("ignore", "Number of distinct clusters")  # `catch_warnings` is not thread-safe
    return KMeans(min(cluster_count, len(points)), n_init=n_init, random_state=seed, **options).fit(points)
