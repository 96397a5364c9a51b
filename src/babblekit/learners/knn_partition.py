"""The coarse quantiser of `knn_index`: k-means cells, and lower bounds on the distance from a query to each cell.

The *score* of a point `x` for the cell with centre `c` is `|c|^2 - 2 x.c`: their squared distance less `|x|^2`. A
point's *home cell* has its lowest score.

The bounds come from separating hyperplanes. For two cells `j` and `h`, `score_h(x) - score_j(x)` is linear in `x`, with
a gradient of length `2 |c_j - c_h|`. Let `margin(j, h)` be its minimum over the points of cell `j`. Then every point of
cell `j` is at least

    (margin(j, h) + score_j(q) - score_h(q)) / (2 |c_j - c_h|)

from a query `q`. That holds for any `h`, and the cells `h` nearest to the query give the tightest bounds.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from babblekit.runtime.simd import LANES, broadcast, kernel, load, mask_less_equal, minimum, splat, store

HOME_CELL_BOUND = -1.0
"""The bound that marks a query's home cell. All other bounds are at least 0."""

_CELLS_PER_SQRT_POINTS = 1.3
_MAX_CELLS = 4096
_KMEANS_POINTS_PER_CELL = 24
_KMEANS_ITERATIONS = 6
_HYPERPLANE_COUNT = 4  # the number of cells h that are tried for each query
_SCORE_CHUNK_ELEMENTS = 1 << 17  # fits the L2 cache
_FLOAT32_ROUNDOFF = 2.0**-24
_HALF_ROUNDED_DOWN = 0.4999  # keeps a bound valid despite the rounding of its last steps
_MAX_BOUND = np.float32(1e30)  # finite, since infinity marks a cell that has been scanned


class CellPartition:
    """A partition of `points` into about `sqrt(n_points)` k-means cells.

    Args:
        points: Shape (n_points, n_axes).
        max_norm: An upper limit on the norm of every point and query, from which rounding errors are bounded.
        rng: The source of the k-means sample and initialisation.

    Attributes:
        cell_count: The number of cells, a multiple of `LANES`. Some may be empty.
        point_cells: The home cell of each point, shape (n_points,).
    """

    def __init__(self, points: np.ndarray, max_norm: float, rng: np.random.Generator) -> None:
        target_count = int(_CELLS_PER_SQRT_POINTS * len(points) ** 0.5)
        self.cell_count = min(math.ceil(target_count / LANES) * LANES, _MAX_CELLS)
        sample = points[rng.permutation(len(points))[: _KMEANS_POINTS_PER_CELL * self.cell_count]]
        centres = np.rint(_fit_centres(sample, self.cell_count, rng))
        self._score_matrix = _build_score_matrix(centres)
        margins = np.full((self.cell_count, self.cell_count), _MAX_BOUND)
        self.point_cells = _find_home_cells(points, self._score_matrix, margins)
        # A bound combines four scores. Each is a float32 sum whose terms total at most 3 * max_norm ** 2.
        max_rounding_error = 4 * (points.shape[1] + 4) * _FLOAT32_ROUNDOFF * 3 * max_norm**2
        self._transposed_margins = np.ascontiguousarray(margins.T - np.float32(max_rounding_error))
        centre_distances = cdist(centres, centres)
        self._inverse_gradients = np.divide(
            _HALF_ROUNDED_DOWN, centre_distances, out=np.zeros_like(centre_distances), where=centre_distances > 0
        ).astype(np.float32)

    def find_home_cells(self, queries: np.ndarray) -> np.ndarray:
        """Return the cell whose centre is nearest to each of `queries`, which have shape (n_queries, n_axes)."""
        return _find_home_cells(queries, self._score_matrix)

    def compute_lower_bounds(self, queries: np.ndarray) -> np.ndarray:
        """Return a lower bound on the distance from each query to every point of each cell.

        Returns:
            float32 of shape (n_queries, cell_count), with `HOME_CELL_BOUND` for each query's home cell.
        """
        bounds = np.zeros((len(queries), self.cell_count), np.float32)
        for rows, scores in _iterate_scores(queries, self._score_matrix):
            _compute_hyperplane_bounds(
                scores,
                self._transposed_margins,
                self._inverse_gradients,
                lane_minima=np.empty(LANES, np.float32),
                nearest_cells=np.empty(_HYPERPLANE_COUNT, np.int64),
                nearest_scores=np.empty(_HYPERPLANE_COUNT, np.float32),
                bounds=bounds[rows],
            )
        return bounds


def _build_score_matrix(centres: np.ndarray) -> np.ndarray:
    """Return the matrix that maps the row `[1, *x]` to the scores of `x`, shape (1 + n_axes, n_cells)."""
    return np.vstack([(centres**2).sum(axis=1), -2 * centres.T])


def _iterate_scores(points: np.ndarray, score_matrix: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield consecutive slices of `points` with their scores, float32 of shape (n_rows, n_cells)."""
    chunk_size = max(1, _SCORE_CHUNK_ELEMENTS // score_matrix.shape[1])
    augmented = np.ones((chunk_size, len(score_matrix)), np.float32)
    for start in range(0, len(points), chunk_size):
        rows = slice(start, start + chunk_size)
        chunk = points[rows]
        augmented[: len(chunk), 1:] = chunk
        yield rows, augmented[: len(chunk)] @ score_matrix


def _fit_centres(sample: np.ndarray, cell_count: int, rng: np.random.Generator) -> np.ndarray:
    """Run a few iterations of Lloyd's k-means algorithm from random points. An empty cell keeps its centre."""
    centres = sample[np.resize(rng.permutation(len(sample)), cell_count)].astype(np.float32)
    for _ in range(_KMEANS_ITERATIONS):
        cells = _find_home_cells(sample, _build_score_matrix(centres))
        cell_sizes = np.bincount(cells, minlength=cell_count)[:, None]
        sums = np.column_stack([np.bincount(cells, weights=column, minlength=cell_count) for column in sample.T])
        centres = np.where(cell_sizes, sums / np.maximum(cell_sizes, 1), centres).astype(np.float32)
    return centres


def _find_home_cells(points: np.ndarray, score_matrix: np.ndarray, margins: np.ndarray | None = None) -> np.ndarray:
    """Return each point's home cell. If `margins` is given, also lower each `margins[j, h]` to `margin(j, h)`."""
    cells = np.empty(len(points), np.int64)
    margins = np.empty((0, 0), np.float32) if margins is None else margins
    for rows, scores in _iterate_scores(points, score_matrix):
        _assign_cells_and_update_margins(scores, np.empty(LANES, np.float32), margins, cells[rows])
    return cells


@kernel
def _find_row_argmin(scores: np.ndarray, row: int, lane_minima: np.ndarray) -> int:
    """Return a column in which `scores[row]` is lowest.

    A vector pass finds the minimum of each lane. Only the columns of the best lane are then searched for that value.

    Args:
        scores: float32 of shape (n_rows, n_cells), where `n_cells` is a multiple of `LANES`.
        row: The row to search.
        lane_minima: Scratch space, shape (LANES,).
    """
    cell_count = scores.shape[1]
    minima = load(scores, row * cell_count)
    for vector_index in range(1, cell_count // LANES):
        minima = minimum(load(scores, row * cell_count + vector_index * LANES), minima)
    store(lane_minima, 0, minima)
    column = 0
    for lane in range(LANES):
        if lane_minima[lane] < lane_minima[column]:
            column = lane
    min_score = lane_minima[column]
    while column + LANES < cell_count and scores[row, column] != min_score:
        column += LANES
    return column


@kernel
def _assign_cells_and_update_margins(
    scores: np.ndarray, lane_minima: np.ndarray, margins: np.ndarray, cells: np.ndarray
) -> None:
    """Write each point's home cell `j` to `cells`, and lower each `margins[j, h]` to the point's `score_h - score_j`.

    Args:
        scores: Shape (n_points, n_cells).
        lane_minima: Scratch space, shape (LANES,).
        margins: Shape (n_cells, n_cells), updated in place; or (0, 0) to skip the margins.
        cells: The output, shape (n_points,).
    """
    cell_count = scores.shape[1]
    for point in range(len(scores)):
        home_cell = _find_row_argmin(scores, point, lane_minima)
        cells[point] = home_cell
        home_score = broadcast(scores, point * cell_count + home_cell)
        for start_cell in range(0, len(margins), LANES):
            point_margins = load(scores, point * cell_count + start_cell) - home_score
            offset = home_cell * cell_count + start_cell
            store(margins, offset, minimum(point_margins, load(margins, offset)))


@kernel
def _compute_hyperplane_bounds(
    scores: np.ndarray,
    transposed_margins: np.ndarray,
    inverse_gradients: np.ndarray,
    lane_minima: np.ndarray,
    nearest_cells: np.ndarray,
    nearest_scores: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Fill `bounds` with the best of the module's hyperplane bounds, over the cells `h` nearest to each query.

    Args:
        scores: The queries' scores, shape (n_queries, n_cells).
        transposed_margins: `margin(j, h)` at `[h, j]`, less the worst rounding error, shape (n_cells, n_cells).
        inverse_gradients: Just under `1 / (2 |c_j - c_h|)`, or 0 for equal centres, shape (n_cells, n_cells).
        lane_minima: Scratch space, shape (LANES,).
        nearest_cells: Scratch space for one query's cells `h`, shape (n_hyperplanes,).
        nearest_scores: Scratch space for their scores, shape (n_hyperplanes,).
        bounds: The output, shape (n_queries, n_cells), which must start as zeros.
    """
    for query in range(len(scores)):
        # Select the nearest cells by masking each minimum in turn, then restore the scores.
        for rank in range(len(nearest_cells)):
            nearest_cells[rank] = _find_row_argmin(scores, query, lane_minima)
            nearest_scores[rank] = scores[query, nearest_cells[rank]]
            scores[query, nearest_cells[rank]] = np.inf
        for rank in range(len(nearest_cells) - 1, -1, -1):
            scores[query, nearest_cells[rank]] = nearest_scores[rank]

        for rank in range(len(nearest_cells)):
            near_cell = nearest_cells[rank]
            near_score = nearest_scores[rank]
            for cell in range(scores.shape[1]):
                score_gap = transposed_margins[near_cell, cell] + scores[query, cell] - near_score
                bound = min(score_gap * inverse_gradients[near_cell, cell], _MAX_BOUND)
                bounds[query, cell] = max(bounds[query, cell], bound)
        bounds[query, nearest_cells[0]] = HOME_CELL_BOUND


@kernel
def assign_queries_to_cells(
    bounds: np.ndarray, max_bounds: np.ndarray, cell_queries: np.ndarray, cell_query_counts: np.ndarray
) -> None:
    """List, for each cell, the queries that must scan it in this round.

    Args:
        bounds: The result of `CellPartition.compute_lower_bounds`, shape (n_queries, n_cells). Each assigned entry is
            set to infinity, so that no query scans a cell twice.
        max_bounds: A query is assigned to the cells whose bound is at most its entry here, shape (n_queries,).
        cell_queries: The output: each cell's query indices, shape (n_cells, n_queries).
        cell_query_counts: The output: the number of valid entries in each row of `cell_queries`, shape (n_cells,).
    """
    cell_count = len(cell_query_counts)
    for cell in range(cell_count):
        cell_query_counts[cell] = 0
    for query in range(len(bounds)):
        max_bound = np.float32(max_bounds[query])
        max_bound_vector = splat(max_bound)
        for start_cell in range(0, cell_count, LANES):
            # Most cells are out of range, so test a vector of them before testing each.
            if mask_less_equal(load(bounds, query * cell_count + start_cell), max_bound_vector):
                for cell in range(start_cell, start_cell + LANES):
                    if bounds[query, cell] <= max_bound:
                        cell_queries[cell, cell_query_counts[cell]] = query
                        cell_query_counts[cell] += 1
                        bounds[query, cell] = np.inf
