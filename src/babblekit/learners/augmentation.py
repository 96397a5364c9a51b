"""The synthetic training input of Milin et al. (2020): Gaussian samples for each phone, and noisy repeats of words."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from babblekit.learners.knn import find_majority_vote
from babblekit.learners.knn_index import NeighbourIndex
from babblekit.learners.knn_kernel import insert_candidate
from babblekit.runtime.simd import kernel

_CHUNK_POINTS = 1 << 16
_QUERY_BATCH_SIZE = 128
_NOISE_NORM_HEADROOM = (
    1.3  # candidate lists cover this multiple of the largest noise so far, so they are seldom rebuilt
)
# Factors that keep a lower bound valid despite rounding.
_FLOAT64_SAFETY_FACTOR = 1 - 1e-12
_FLOAT32_SAFETY_FACTOR = 1 - 1e-6


def sample_gaussian(
    features: np.ndarray,
    labels: np.ndarray,
    n_points: int,
    rng: np.random.Generator,
    *,
    standard_error: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw points for each class from a diagonal Gaussian that is centred on the class's mean.

    Args:
        features: Shape (n_frames, n_features).
        labels: The class of each frame, shape (n_frames,).
        n_points: The number of points for each class.
        rng: The source of the points and of their order.
        standard_error: Whether the Gaussian's scale is the standard error of the class's mean. Otherwise it is the
            class's standard deviation.

    Returns:
        The points in random order, float32 of shape (n_classes * n_points, n_features), and their labels.
    """
    chunks = iterate_gaussian_chunks(features, labels, n_points, rng, standard_error)
    point_chunks, label_chunks = zip(*chunks, strict=True)
    return np.concatenate(point_chunks), np.concatenate(label_chunks)


def iterate_gaussian_chunks(
    features: np.ndarray, labels: np.ndarray, n_points: int, rng: np.random.Generator, standard_error: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the points and labels of `sample_gaussian` in chunks, for samples that are too large for memory."""
    classes = np.unique(labels)
    means = np.empty((len(classes), features.shape[1]), np.float32)
    scales = np.empty_like(means)
    for class_index, label in enumerate(classes):
        class_features = features[labels == label]
        frame_count = len(class_features)
        std = class_features.std(axis=0, dtype=float, ddof=1 if frame_count > 1 else 0)
        means[class_index] = class_features.mean(axis=0, dtype=float)
        scales[class_index] = std / np.sqrt(frame_count) if standard_error else std
    point_classes = rng.permutation(np.repeat(np.arange(len(classes)), n_points))
    for start in range(0, len(point_classes), _CHUNK_POINTS):
        class_indices = point_classes[start : start + _CHUNK_POINTS]
        noise = rng.standard_normal((len(class_indices), features.shape[1]), np.float32)
        yield noise * scales[class_indices] + means[class_indices], classes[class_indices]


class NoisyRepeats:
    """Repeated passes over a set of words, each in a new order and with Gaussian noise on a random half of the frames.

    Args:
        words: The features of each word, shape (n_word_frames, n_features).
        noise: The standard deviation of the noise, as a fraction of each feature's standard deviation.
        rng: The source of the orders and the noise.

    Attributes:
        features: The clean frames of all words, concatenated, shape (n_frames, n_features).
    """

    def __init__(self, words: Sequence[np.ndarray], noise: float, rng: np.random.Generator) -> None:
        self.features = np.concatenate(words)
        self._noise_stds = (noise * self.features.std(axis=0, dtype=float)).astype(np.float32)
        self._word_lengths = np.array([len(word) for word in words])
        self._word_starts = np.cumsum(self._word_lengths) - self._word_lengths
        self._rng = rng

    def draw_next_pass(self) -> tuple[np.ndarray, np.ndarray]:
        """Draw one pass.

        Returns:
            A noisy copy of `features`, and the order in which its rows are presented. The frames of each word stay
            together and in order.
        """
        frame_count, feature_count = self.features.shape
        word_order = self._rng.permutation(len(self._word_lengths))
        lengths = self._word_lengths[word_order]
        shuffled_starts = np.cumsum(lengths) - lengths
        row_order = np.repeat(self._word_starts[word_order] - shuffled_starts, lengths) + np.arange(frame_count)
        noisy_rows = self._rng.permutation(frame_count)[: frame_count // 2]
        noise = self._rng.standard_normal((len(noisy_rows), feature_count), np.float32) * self._noise_stds
        noisy_features = self.features.copy()
        noisy_features[noisy_rows] += noise
        return noisy_features, row_order


class _CandidateLists(NamedTuple):
    """For each query, the clean frames whose noisy copies could become its neighbours, in compressed sparse row form.

    Attributes:
        starts: Query `q` has the entries `starts[q]:starts[q + 1]`.
        rows: Each entry's clean frame.
        min_distances: A lower bound on the distance from the query to that frame, ascending for each query.
    """

    starts: np.ndarray
    rows: np.ndarray
    min_distances: np.ndarray


class RepeatedExemplarModel:
    """The k-NN predictions of a `MemoryBased` trained on every pass of `NoisyRepeats`, without storing the passes.

    The queries are known in advance, so only their neighbours so far are kept. By the triangle inequality, a noisy copy
    is no nearer to a query than its clean frame is, less the norm of its noise. Each pass therefore only needs to
    measure copies of the few frames that are almost as near to a query as its k-th neighbour.

    Args:
        repeats: The source of the passes.
        queries: The frames to classify, shape (n_queries, n_features).
        k: The number of neighbours.
    """

    def __init__(self, repeats: NoisyRepeats, queries: np.ndarray, k: int) -> None:
        self._clean_features = repeats.features.astype(float)
        self._queries = queries.astype(float)
        self._k = k
        self._copy_count = 0
        self._covered_noise_norm = -1.0  # the largest noise for which the candidate lists are complete; none exist yet

    def add_pass(self, noisy_features: np.ndarray, row_order: np.ndarray) -> None:
        """Update each query's neighbours with one pass, as `NoisyRepeats` returns it."""
        # A copy's id is `presentation_index * frame_count + clean_row`, so ties go to the earlier copy.
        frame_count = len(row_order)
        copy_ids = np.empty(frame_count, np.int64)
        copy_ids[row_order] = (self._copy_count + np.arange(frame_count)) * frame_count + row_order
        if not self._copy_count:
            index = NeighbourIndex(noisy_features[row_order], min(self._k, frame_count))
            self._squared_distances, positions = index.find_nearest_squared(self._queries)
            self._neighbour_ids = copy_ids[row_order[positions]]
        else:
            noise = noisy_features - self._clean_features
            noise_norms = np.sqrt(_compute_squared_norms(noise))
            max_noise_norm = noise_norms.max()
            if max_noise_norm > self._covered_noise_norm:
                self._covered_noise_norm = _NOISE_NORM_HEADROOM * max_noise_norm
                self._candidates = self._build_candidate_lists(self._covered_noise_norm)
            _insert_noisy_copies(
                noisy_features,
                copy_ids,
                noise_norms,
                max_noise_norm,
                self._candidates.starts,
                self._candidates.rows,
                self._candidates.min_distances,
                self._queries,
                self._squared_distances,
                self._neighbour_ids,
            )
        self._copy_count += frame_count

    def get_neighbour_rows(self) -> np.ndarray:
        """Return the clean rows of each query's nearest copies, shape (n_queries, k), nearest first."""
        return self._neighbour_ids % len(self._clean_features)

    def predict(self, labels: np.ndarray) -> np.ndarray:
        """Return each query's majority label, given the label of each clean frame."""
        winners, _ = find_majority_vote(labels[self.get_neighbour_rows()])
        return winners

    def _build_candidate_lists(self, max_noise_norm: float) -> _CandidateLists:
        """List the clean frames that are at most `max_noise_norm` farther from each query than its k-th neighbour."""
        frame_norms = _FLOAT64_SAFETY_FACTOR * _compute_squared_norms(self._clean_features)
        counts = []
        rows = []
        min_distances = []
        for start in range(0, len(self._queries), _QUERY_BATCH_SIZE):
            batch = slice(start, start + _QUERY_BATCH_SIZE)
            queries = self._queries[batch]
            squared_distances = (-2 * queries) @ self._clean_features.T
            squared_distances += frame_norms
            squared_distances += _FLOAT64_SAFETY_FACTOR * _compute_squared_norms(queries)[:, None]
            radii = np.sqrt(self._squared_distances[batch, -1:]) + max_noise_norm
            query_indices, frame_rows = np.nonzero(squared_distances <= radii**2)
            distances = np.sqrt(np.maximum(squared_distances[query_indices, frame_rows], 0))
            order = np.lexsort((distances, query_indices))
            counts.append(np.bincount(query_indices, minlength=len(queries)))
            rows.append(frame_rows[order].astype(np.int32))
            min_distances.append((_FLOAT32_SAFETY_FACTOR * distances[order]).astype(np.float32))
        starts = np.append(0, np.cumsum(np.concatenate(counts)))
        return _CandidateLists(starts, np.concatenate(rows), np.concatenate(min_distances))


def _compute_squared_norms(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


@kernel
def _insert_noisy_copies(
    noisy_features: np.ndarray,
    copy_ids: np.ndarray,
    noise_norms: np.ndarray,
    max_noise_norm: float,
    candidate_starts: np.ndarray,
    candidate_rows: np.ndarray,
    min_distances: np.ndarray,
    queries: np.ndarray,
    squared_distances: np.ndarray,
    neighbour_ids: np.ndarray,
) -> None:
    """Insert one pass's copies into each query's neighbour list, skipping those that the triangle inequality excludes.

    Args:
        noisy_features: The copy of each clean frame, shape (n_frames, n_features).
        copy_ids: The id of each copy, shape (n_frames,).
        noise_norms: The distance from each copy to its clean frame, shape (n_frames,).
        max_noise_norm: The largest of `noise_norms`.
        candidate_starts: `_CandidateLists.starts`.
        candidate_rows: `_CandidateLists.rows`.
        min_distances: `_CandidateLists.min_distances`.
        queries: float64 of shape (n_queries, n_features).
        squared_distances: The squared distances to the neighbours so far, shape (n_queries, k). Updated in place.
        neighbour_ids: Their ids, shape (n_queries, k). Updated in place.
    """
    for query in range(len(queries)):
        radius = np.sqrt(squared_distances[query, -1])
        for entry in range(candidate_starts[query], candidate_starts[query + 1]):
            if min_distances[entry] - max_noise_norm > radius:
                break  # the remaining candidates are farther still
            row = np.int64(candidate_rows[entry])
            if min_distances[entry] - noise_norms[row] <= radius:
                insert_candidate(
                    noisy_features, row, copy_ids[row], queries, np.int64(query), squared_distances, neighbour_ids
                )
