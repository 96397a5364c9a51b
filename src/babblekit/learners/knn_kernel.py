"""The kernels of the k-NN search in `knn_index`: an integer SIMD filter, and the exact update of a neighbour list.

For the int16 codes `x` of a point and `q` of a query, the *score* is `|x|^2 - 2 x.q`: their squared distance less
`|q|^2`. A point can be a neighbour only if its score is at most the query's *threshold*, `radius^2 - |q|^2`, where
`radius` is the search radius. That also holds on any subset of the axes, so the leading axes are tested first.
"""

import numpy as np

from babblekit.runtime.simd import (
    LANES,
    broadcast,
    kernel,
    load,
    mask_less_equal,
    minimum,
    multiply_add_pairs,
    splat,
    store,
)

QUERIES_PER_TILE = 6
"""The queries that are scored at once. `scan_cells` is unrolled for six, whose scores fill the registers of AVX2."""
CODE_RADIUS = 16_000
"""The largest norm of a code before rounding. Twice a coordinate then fits in 16 bits, and every score in 32."""
MAX_SEARCH_RADIUS = 2.1 * CODE_RADIUS
"""A search radius that includes every point."""
PADDING_SQUARED_NORM = 1_500_000_000
"""The squared norm of an empty slot. It exceeds `MAX_SEARCH_RADIUS ** 2`, so the slot passes no threshold."""

# The columns of `query_norms` and `thresholds`. They are also the last two rows of `query_tile`, in this order.
_LEADING_AXES = 0
_ALL_AXES = 1


@kernel
def scan_cells(
    blocks: np.ndarray,
    block_starts: np.ndarray,
    slot_rows: np.ndarray,
    points: np.ndarray,
    leading_pair_count: int,
    cell_queries: np.ndarray,
    cell_query_counts: np.ndarray,
    query_codes: np.ndarray,
    queries: np.ndarray,
    query_norms: np.ndarray,
    quantisation_step: float,
    max_distance_error: float,
    thresholds: np.ndarray,
    query_tile: np.ndarray,
    tile_scores: np.ndarray,
    squared_distances: np.ndarray,
    neighbour_rows: np.ndarray,
) -> None:
    """Compare the points of each cell with the queries assigned to it, and update those queries' neighbours.

    The inner loop scores a *tile* of six queries against a *block* of `LANES` points, one point in each lane. Each
    int32 of a code packs a pair of int16 axes.

    Args:
        blocks: The points' codes by cell, int32 of shape (n_blocks, n_pairs + 2, LANES). The first `n_pairs` rows of a
            block hold `-2 * x`; the last two hold `|x|^2` on the leading axes and on the remaining axes.
        block_starts: Cell `c` has the blocks `block_starts[c]:block_starts[c + 1]`.
        slot_rows: The row of `points` in each lane of each block, shape (n_blocks * LANES,).
        points: The original points, shape (n_points, n_features).
        leading_pair_count: The number of leading pairs of axes.
        cell_queries: The indices of the queries that scan each cell, shape (n_cells, n_queries).
        cell_query_counts: The number of valid entries in each row of `cell_queries`.
        query_codes: int32 of shape (n_queries, n_pairs).
        queries: The original queries, float64 of shape (n_queries, n_features).
        query_norms: `|q|^2` on the leading axes and on all axes, shape (n_queries, 2).
        quantisation_step: The length of one code unit in the units of `points`.
        max_distance_error: The most by which rounding can increase a distance, in code units.
        thresholds: The thresholds on the leading axes and on all axes, int32 of shape (n_queries, 2). Updated in place.
        query_tile: Scratch space, int32 of shape (n_pairs + 2, QUERIES_PER_TILE): in each column, a query's code and
            then its two thresholds.
        tile_scores: Scratch space, int32 of shape (QUERIES_PER_TILE, LANES).
        squared_distances: The squared distances to the neighbours so far, shape (n_queries, k). Updated in place.
        neighbour_rows: Their rows in `points`, shape (n_queries, k). Updated in place.
    """
    pair_count = query_codes.shape[1]
    k = neighbour_rows.shape[1]
    for cell in range(len(cell_query_counts)):
        for tile_start in range(0, cell_query_counts[cell], QUERIES_PER_TILE):
            query_indices = cell_queries[cell, tile_start : min(tile_start + QUERIES_PER_TILE, cell_query_counts[cell])]
            # Gather the tile. One with fewer than six queries is padded with its first.
            for column in range(QUERIES_PER_TILE):
                query = query_indices[column if column < len(query_indices) else 0]
                for pair in range(pair_count):
                    query_tile[pair, column] = query_codes[query, pair]
                query_tile[pair_count + _LEADING_AXES, column] = thresholds[query, _LEADING_AXES]
                query_tile[pair_count + _ALL_AXES, column] = thresholds[query, _ALL_AXES]

            for block in range(block_starts[cell], block_starts[cell + 1]):
                # The scores are six separate variables so that they stay in registers.
                block_offset = block * (pair_count + 2) * LANES
                leading_norms = load(blocks, block_offset + pair_count * LANES)
                scores0 = scores1 = scores2 = scores3 = scores4 = scores5 = leading_norms
                start_pair = 0
                end_pair = leading_pair_count
                threshold_offset = (pair_count + _LEADING_AXES) * QUERIES_PER_TILE
                # This loop runs on the leading axes, and once more on the remaining axes if any point passes.
                while True:
                    for pair in range(start_pair, end_pair):
                        point_pairs = load(blocks, block_offset + pair * LANES)
                        pair_offset = pair * QUERIES_PER_TILE
                        scores0 = multiply_add_pairs(point_pairs, broadcast(query_tile, pair_offset), scores0)
                        scores1 = multiply_add_pairs(point_pairs, broadcast(query_tile, pair_offset + 1), scores1)
                        scores2 = multiply_add_pairs(point_pairs, broadcast(query_tile, pair_offset + 2), scores2)
                        scores3 = multiply_add_pairs(point_pairs, broadcast(query_tile, pair_offset + 3), scores3)
                        scores4 = multiply_add_pairs(point_pairs, broadcast(query_tile, pair_offset + 4), scores4)
                        scores5 = multiply_add_pairs(point_pairs, broadcast(query_tile, pair_offset + 5), scores5)
                    min_excess = scores0 - broadcast(query_tile, threshold_offset)
                    min_excess = minimum(scores1 - broadcast(query_tile, threshold_offset + 1), min_excess)
                    min_excess = minimum(scores2 - broadcast(query_tile, threshold_offset + 2), min_excess)
                    min_excess = minimum(scores3 - broadcast(query_tile, threshold_offset + 3), min_excess)
                    min_excess = minimum(scores4 - broadcast(query_tile, threshold_offset + 4), min_excess)
                    min_excess = minimum(scores5 - broadcast(query_tile, threshold_offset + 5), min_excess)
                    candidate_mask = mask_less_equal(min_excess, splat(np.int32(0)))
                    if not candidate_mask or end_pair == pair_count:
                        break
                    start_pair = end_pair
                    end_pair = pair_count
                    threshold_offset += QUERIES_PER_TILE
                    remaining_norms = load(blocks, block_offset + (pair_count + 1) * LANES)
                    scores0 = scores0 + remaining_norms
                    scores1 = scores1 + remaining_norms
                    scores2 = scores2 + remaining_norms
                    scores3 = scores3 + remaining_norms
                    scores4 = scores4 + remaining_norms
                    scores5 = scores5 + remaining_norms
                if not candidate_mask:
                    continue

                # Measure each candidate exactly, and tighten its query's thresholds to the new search radius.
                store(tile_scores, 0 * LANES, scores0)
                store(tile_scores, 1 * LANES, scores1)
                store(tile_scores, 2 * LANES, scores2)
                store(tile_scores, 3 * LANES, scores3)
                store(tile_scores, 4 * LANES, scores4)
                store(tile_scores, 5 * LANES, scores5)
                for column in range(len(query_indices)):
                    query = np.int64(query_indices[column])
                    threshold = broadcast(thresholds, 2 * query + _ALL_AXES)
                    if not mask_less_equal(load(tile_scores, column * LANES), threshold):
                        continue
                    for lane in range(LANES):
                        if tile_scores[column, lane] <= thresholds[query, _ALL_AXES]:
                            row = slot_rows[block * LANES + lane]
                            insert_candidate(points, row, row, queries, query, squared_distances, neighbour_rows)
                            kth_distance = np.sqrt(squared_distances[query, k - 1])
                            radius = min(kth_distance / quantisation_step + max_distance_error, MAX_SEARCH_RADIUS)
                            squared_radius = np.int64(radius * radius) + 1  # rounded up
                            thresholds[query, _LEADING_AXES] = squared_radius - query_norms[query, _LEADING_AXES]
                            thresholds[query, _ALL_AXES] = squared_radius - query_norms[query, _ALL_AXES]
                            query_tile[pair_count + _LEADING_AXES, column] = thresholds[query, _LEADING_AXES]
                            query_tile[pair_count + _ALL_AXES, column] = thresholds[query, _ALL_AXES]


@kernel
def insert_candidate(
    points: np.ndarray,
    row: int,
    candidate_id: int,
    queries: np.ndarray,
    query: int,
    squared_distances: np.ndarray,
    neighbour_ids: np.ndarray,
) -> None:
    """Insert one point into one query's sorted neighbour list, if it is among the `k` nearest so far.

    This is one step of an insertion sort by squared distance, with ties going to the lower id.

    Args:
        points: Shape (n_points, n_features).
        row: The candidate's row in `points`.
        candidate_id: The id that is recorded for the candidate.
        queries: float64 of shape (n_queries, n_features).
        query: The query's row in `queries`.
        squared_distances: Shape (n_queries, k), ascending in each row. Updated in place.
        neighbour_ids: The corresponding ids, shape (n_queries, k). Updated in place.
    """
    squared_distance = 0.0
    for column in range(points.shape[1]):
        squared_distance += (points[row, column] - queries[query, column]) ** 2
    k = neighbour_ids.shape[1]
    rank = k
    while rank and (
        squared_distance < squared_distances[query, rank - 1]
        or (squared_distance == squared_distances[query, rank - 1] and candidate_id < neighbour_ids[query, rank - 1])
    ):
        rank -= 1
        if rank + 1 < k:
            squared_distances[query, rank + 1] = squared_distances[query, rank]
            neighbour_ids[query, rank + 1] = neighbour_ids[query, rank]
    if rank < k:
        squared_distances[query, rank] = squared_distance
        neighbour_ids[query, rank] = candidate_id
