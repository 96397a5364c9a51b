"""Exact k-nearest-neighbour search with an inverted file (IVF) index and 16-bit scalar quantisation.

Points are rotated onto their principal axes, rounded to int16 *codes* and partitioned into k-means cells. A query's
*search radius* is the distance to its k-th nearest neighbour so far. Three filters discard what lies beyond it:

1. a lower bound on the distance to each whole cell (`knn_partition`);
2. the distance between codes on the leading axes (`knn_kernel`);
3. the distance between codes on all axes.

The points that remain are measured in float64 on the original values. Each filter allows for the worst rounding error,
so the result is that of brute force, with ties going to the earlier point.
"""

import math

import numpy as np

from babblekit.learners.knn_kernel import (
    CODE_RADIUS,
    MAX_SEARCH_RADIUS,
    PADDING_SQUARED_NORM,
    QUERIES_PER_TILE,
    scan_cells,
)
from babblekit.learners.knn_partition import HOME_CELL_BOUND, CellPartition, assign_queries_to_cells
from babblekit.runtime import simd
from babblekit.runtime.simd import LANES

_QUERY_BATCH_SIZE = 8192
_CHUNK_ROWS = 1 << 14  # limits temporary arrays
_PCA_SAMPLE_SIZE = 4096
_NORM_QUANTILE = 0.99  # this quantile of the points' norms is scaled to half of CODE_RADIUS
_LEADING_VARIANCE_FRACTION = 0.9  # explained by the leading axes
# After its home cell, a query scans the cells within these fractions of its search radius, in turn. Scanning the
# nearer cells first shrinks the radius, so that the last round has fewer cells to scan.
_RADIUS_FRACTIONS = (0.0, 0.4, 1.0)


class NeighbourIndex:
    """An index for the `k` nearest of `points` by Euclidean distance.

    Args:
        points: C-contiguous float32 or float64, shape (n_points, n_features). They are not copied.
        k: The number of neighbours, from 1 to `n_points`.
    """

    def __init__(self, points: np.ndarray, k: int) -> None:
        self.points = points
        self.k = k
        rows = _select_rows_without_excess_duplicates(points, k)
        rng = np.random.default_rng(0)  # affects the speed of a search, never its result
        sample_rows = rng.choice(rows, min(len(rows), _PCA_SAMPLE_SIZE), replace=False)
        self._quantiser = _Quantiser(points[sample_rows].astype(float))
        codes = self._quantiser.encode(points, rows)
        max_norm = CODE_RADIUS + self._quantiser.max_distance_error
        self._cells = CellPartition(self._quantiser.get_leading_axes(codes), max_norm, rng)
        self._block_starts, slots = _assign_slots(self._cells.point_cells, self._cells.cell_count)
        slot_count = self._block_starts[-1] * LANES
        self._slot_rows = np.full(slot_count, -1)
        self._slot_rows[slots] = rows
        self._blocks = _pack_blocks(codes, self._quantiser.compute_squared_norms(codes), slots, slot_count)

    def find_nearest(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances to each query's neighbours and their rows in `points`, (n_queries, k), nearest first."""
        squared_distances, rows = self.find_nearest_squared(queries)
        return np.sqrt(squared_distances, out=squared_distances), rows

    def find_nearest_squared(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the result of `find_nearest` with squared distances."""
        squared_distances = np.empty((len(queries), self.k))
        rows = np.empty((len(queries), self.k), np.int64)
        codes = self._quantiser.encode(queries, np.arange(len(queries)))
        # Queries with the same home cell scan mostly the same cells, so batching them fills the kernel's tiles.
        order = np.argsort(self._cells.find_home_cells(self._quantiser.get_leading_axes(codes)), kind="stable")
        for start in range(0, len(order), _QUERY_BATCH_SIZE):
            batch = order[start : start + _QUERY_BATCH_SIZE]
            squared_distances[batch], rows[batch] = self._search_batch(queries[batch].astype(float), codes[batch])
        return squared_distances, rows

    def _search_batch(self, queries: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scan each query's home cell, then the other cells in rounds. `scan_cells` describes the arrays."""
        quantiser = self._quantiser
        query_count = len(queries)
        cell_bounds = self._cells.compute_lower_bounds(quantiser.get_leading_axes(codes))
        query_norms = quantiser.compute_squared_norms(codes).cumsum(axis=1)
        thresholds = (MAX_SEARCH_RADIUS**2 - query_norms).astype(np.int32)
        squared_distances = np.full((query_count, self.k), np.inf)
        neighbour_rows = np.full((query_count, self.k), len(self.points))
        cell_queries = np.empty((self._cells.cell_count, query_count), np.int32)
        cell_query_counts = np.zeros(self._cells.cell_count, np.int64)
        query_tile = np.empty((quantiser.pair_count + 2, QUERIES_PER_TILE), np.int32)
        tile_scores = np.empty((QUERIES_PER_TILE, LANES), np.int32)

        def scan_cells_within(max_bounds: np.ndarray) -> None:
            assign_queries_to_cells(cell_bounds, max_bounds, cell_queries, cell_query_counts)
            scan_cells(
                blocks=self._blocks,
                block_starts=self._block_starts,
                slot_rows=self._slot_rows,
                points=self.points,
                leading_pair_count=quantiser.leading_pair_count,
                cell_queries=cell_queries,
                cell_query_counts=cell_query_counts,
                query_codes=codes.view(np.int32),
                queries=queries,
                query_norms=query_norms,
                quantisation_step=quantiser.step,
                max_distance_error=quantiser.max_distance_error,
                thresholds=thresholds,
                query_tile=query_tile,
                tile_scores=tile_scores,
                squared_distances=squared_distances,
                neighbour_rows=neighbour_rows,
            )

        scan_cells_within(np.full(query_count, HOME_CELL_BOUND))
        for fraction in _RADIUS_FRACTIONS:
            search_radii = np.sqrt(squared_distances[:, -1]) / quantiser.step + quantiser.max_distance_error
            scan_cells_within(fraction * np.minimum(search_radii, MAX_SEARCH_RADIUS))
        return squared_distances, neighbour_rows


class _Quantiser:
    """Maps points to int16 codes: centre, scale, clip to `CODE_RADIUS`, rotate onto the principal axes and round.

    The kernel takes axes in pairs, so codes are padded with a zero to an even width.

    Args:
        sample: The float64 points on which the mapping is fitted, shape (n_points, n_features).

    Attributes:
        step: The length of one code unit in the units of the points.
        pair_count: The number of pairs of axes in a code.
        leading_pair_count: The number of leading pairs, which hold most of the variance.
        max_distance_error: The most by which rounding can increase a distance, in code units.
    """

    def __init__(self, sample: np.ndarray) -> None:
        point_count, feature_count = sample.shape
        self._origin = np.median(sample, axis=0)
        centred = sample - self._origin
        typical_norm = float(np.quantile(np.linalg.norm(centred, axis=1), _NORM_QUANTILE, method="lower"))
        self.step = 2 * typical_norm / CODE_RADIUS or 1.0
        self._axes: np.ndarray | None = None
        if feature_count > point_count:  # the rotation would cost more than it saves
            variances = np.ones(feature_count)
        else:
            scaled = _clip_to_code_radius(centred / self.step)
            variances, axes = np.linalg.eigh(scaled.T @ scaled)  # in ascending order
            self._axes = np.ascontiguousarray(axes[:, ::-1])
        self.pair_count = math.ceil(feature_count / 2)
        last_leading_axis = int(np.searchsorted(variances[::-1].cumsum(), _LEADING_VARIANCE_FRACTION * variances.sum()))
        self.leading_pair_count = min(last_leading_axis // 2 + 1, self.pair_count)
        # Rounding moves a point and a query by at most half a unit each on every axis; 0.01 covers float error.
        self.max_distance_error = feature_count**0.5 + 0.01

    def encode(self, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the codes of `points[rows]`, int16 of shape (n_rows, 2 * pair_count)."""
        codes = np.zeros((len(rows), 2 * self.pair_count), np.int16)
        for start in range(0, len(rows), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            scaled = _clip_to_code_radius((points[rows[chunk]] - self._origin) / self.step)
            codes[chunk, : points.shape[1]] = np.rint(scaled if self._axes is None else scaled @ self._axes)
        return codes

    def get_leading_axes(self, codes: np.ndarray) -> np.ndarray:
        """Return the columns of `codes` that belong to the leading pairs."""
        return codes[:, : 2 * self.leading_pair_count]

    def compute_squared_norms(self, codes: np.ndarray) -> np.ndarray:
        """Return each code's squared norm on the leading axes and on the rest, int32 of shape (n_codes, 2)."""
        parts = np.hsplit(codes, [2 * self.leading_pair_count])
        return np.column_stack([np.einsum("ij,ij->i", part, part, dtype=np.int32) for part in parts])


def _clip_to_code_radius(points: np.ndarray) -> np.ndarray:
    """Project `points` onto the ball of radius `CODE_RADIUS`, in place.

    The projection increases no distance, so a lower bound on a projected distance also bounds the true one.
    """
    norms = np.sqrt(np.einsum("ij,ij->i", points, points))
    outliers = np.flatnonzero(norms > CODE_RADIUS)
    points[outliers] *= (CODE_RADIUS / norms[outliers])[:, None]
    return points


def _assign_slots(point_cells: np.ndarray, cell_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Lay the points out by cell in blocks of `LANES` slots, padding the last block of each cell.

    Returns:
        Each cell's first block followed by the number of blocks, shape (cell_count + 1,), and each point's slot.
    """
    cell_sizes = np.bincount(point_cells, minlength=cell_count)
    block_starts = np.append(0, np.cumsum((cell_sizes + LANES - 1) // LANES))
    unpadded_starts = np.cumsum(cell_sizes) - cell_sizes
    padding_before = np.repeat(block_starts[:-1] * LANES - unpadded_starts, cell_sizes)
    points_by_cell = np.argsort(point_cells.astype(np.uint16), kind="stable")  # NumPy radix-sorts 16-bit keys
    slots = np.empty(len(point_cells), np.int64)
    slots[points_by_cell] = np.arange(len(point_cells)) + padding_before
    return block_starts, slots


def _pack_blocks(codes: np.ndarray, squared_norms: np.ndarray, slots: np.ndarray, slot_count: int) -> np.ndarray:
    """Build the `blocks` array of `scan_cells` from each point's code, two squared norms and slot."""
    pair_count = codes.shape[1] // 2
    slot_values = np.zeros((slot_count, pair_count + 2), np.int32)
    slot_values[:, pair_count] = PADDING_SQUARED_NORM
    slot_values[slots] = np.hstack([(-2 * codes).view(np.int32), squared_norms])
    blocks = simd.allocate_aligned_zeros((slot_count // LANES, pair_count + 2, LANES), np.int32)
    blocks[:] = slot_values.reshape(-1, LANES, pair_count + 2).transpose(0, 2, 1)
    return blocks


def _select_rows_without_excess_duplicates(points: np.ndarray, k: int) -> np.ndarray:
    """Return the rows of `points`, leaving out every copy of a point after its first `k`.

    Such copies, which digital silence produces, are never among the `k` nearest, but no filter could discard them.
    """
    # Hash each row with a random linear function of its bits, to find the rows that may occur more than k times.
    words = points.view(np.uint32)
    multipliers = np.random.default_rng(0).integers(2**63, size=words.shape[1], dtype=np.uint64) | np.uint64(1)
    hashes = np.concatenate(
        [words[start : start + _CHUNK_ROWS] @ multipliers for start in range(0, len(words), _CHUNK_ROWS)]
    )
    sorted_hashes = np.sort(hashes)
    frequent_hashes = sorted_hashes[k:][sorted_hashes[k:] == sorted_hashes[:-k]]
    candidates = np.flatnonzero(np.isin(hashes, frequent_hashes))
    candidates = candidates[np.argsort(hashes[candidates], kind="stable")]

    # Hashes can collide, so compare the values. Keep the first k rows of each run of equal points.
    equals_previous = np.zeros(len(candidates), bool)
    equals_previous[1:] = (points[candidates[1:]] == points[candidates[:-1]]).all(axis=1)
    positions = np.arange(len(candidates))
    run_starts = np.maximum.accumulate(np.where(equals_previous, 0, positions))
    is_selected = np.ones(len(points), bool)
    is_selected[candidates] = positions - run_starts < k
    return np.flatnonzero(is_selected)
