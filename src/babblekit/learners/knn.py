"""The exemplar model: a k-nearest-neighbour (k-NN) classifier that stores every training frame."""

from typing import Any

import numpy as np

from babblekit.errors import BabblekitError, validate_range
from babblekit.learners.base import Learner
from babblekit.learners.knn_index import NeighbourIndex


class MemoryBased(Learner):
    """An exemplar model: the majority vote of the nearest training frames (k-NN), as in Milin et al. (2020).

    The search is exact and uses Euclidean distance. Of two equally near frames, the earlier counts as nearer, and a
    tied vote goes to the class with the nearest neighbour. `partial_fit` adds frames to those already stored.

    The confidence of a prediction is the fraction of the votes that the predicted class received.

    Args:
        n_neighbors: The number of neighbours that vote. If fewer frames are stored, all of them vote.

    Attributes:
        classes_: The sorted class labels, shape (n_classes,).

    Examples:
        >>> MemoryBased(n_neighbors=1).fit([[0.0], [1.0]], ["a", "i"]).predict([[0.8]]).tolist()
        ['i']
    """

    def __init__(self, n_neighbors: int = 7) -> None:
        self.n_neighbors = n_neighbors

    def kneighbors(self, X: Any, n_neighbors: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Find the nearest stored frames.

        Args:
            X: The queries, shape (n_frames, n_features).
            n_neighbors: The number of neighbours to find. The default is the learner's `n_neighbors`.

        Returns:
            The distances and the row indices in the training data, each of shape (n_frames, n_neighbors), nearest
            first.

        Raises:
            BabblekitError: If `n_neighbors` is not from 1 to the number of stored frames.
        """
        queries = self._validate_features(X)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        validate_range("n_neighbors", k, 1, integer=True)
        stored_count = len(self._exemplars.labels)
        if k > stored_count:
            raise BabblekitError(f"n_neighbors must be at most the number of stored frames, {stored_count}; got {k}.")
        return self._exemplars.get_index(k).find_nearest(queries)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the fraction of the votes that each class receives.

        Args:
            X: Features, shape (n_frames, n_features).

        Returns:
            Shape (n_frames, n_classes), with columns in the order of `classes_`. Its argmax agrees with `predict`.
        """
        votes = self._find_neighbour_labels(self._validate_features(X))
        rows = np.arange(len(votes))
        fractions = np.zeros((len(votes), len(self.classes_)))
        for labels in votes.T:
            fractions[rows, labels] += 1
        fractions /= votes.shape[1]
        # Break ties as `predict` does, by raising the winner's fraction to the next floating-point value.
        winners, _ = find_majority_vote(votes)
        winner_fractions = fractions[rows, winners]
        is_tied = (fractions == winner_fractions[:, None]).sum(axis=1) > 1
        fractions[rows, winners] = np.where(is_tied, np.nextafter(winner_fractions, 1), winner_fractions)
        return fractions

    def _init_state(self, n_classes: int, features: np.ndarray) -> None:
        validate_range("n_neighbors", self.n_neighbors, 1, integer=True)
        self._exemplars = _ExemplarStore()

    def _update_state(self, features: np.ndarray, labels: np.ndarray) -> None:
        self._exemplars.add_batch(features, labels)

    def _predict_indices(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return find_majority_vote(self._find_neighbour_labels(features))

    def _find_neighbour_labels(self, queries: np.ndarray) -> np.ndarray:
        """Return the class indices of each query's neighbours, shape (n_queries, k), nearest first."""
        labels = self._exemplars.labels
        _, rows = self._exemplars.get_index(min(self.n_neighbors, len(labels))).find_nearest(queries)
        return labels[rows]


def find_majority_vote(votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the most frequent label in each row of `votes`, and the fraction of the row that has it.

    `votes` has shape (n_queries, k), nearest neighbour first. A tie goes to the label that occurs first.
    """
    vote_counts = np.column_stack([(votes == labels[:, None]).sum(axis=1) for labels in votes.T])
    winners = votes[np.arange(len(votes)), vote_counts.argmax(axis=1)]
    return winners, vote_counts.max(axis=1) / votes.shape[1]


class _ExemplarStore:
    """The training frames. They are concatenated and indexed at the first search, so adding a batch is cheap."""

    def __init__(self) -> None:
        self._feature_batches: list[np.ndarray] = []
        self._label_batches: list[np.ndarray] = []
        self._index: NeighbourIndex | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_index": None}  # the index is rebuilt after unpickling

    @property
    def labels(self) -> np.ndarray:
        """The class index of each stored frame."""
        if len(self._label_batches) > 1:
            self._label_batches = [np.concatenate(self._label_batches)]
        return self._label_batches[0]

    def add_batch(self, features: np.ndarray, labels: np.ndarray) -> None:
        """Store more frames, and discard the index."""
        self._feature_batches.append(features.copy())  # the caller may reuse its array
        self._label_batches.append(labels)
        self._index = None

    def get_index(self, k: int) -> NeighbourIndex:
        """Return an index for the `k` nearest stored frames, building it if necessary."""
        if self._index is None or self._index.k != k:
            if len(self._feature_batches) > 1:
                self._feature_batches = [np.concatenate(self._feature_batches)]
            self._index = NeighbourIndex(np.require(self._feature_batches[0], None, "W"), k)
        return self._index
