"""The SIMD kernel of the delta rule, which all error-correction learners share.

Each update depends on the one before, so the rule can't be vectorised over time. But the classes are independent, so
the kernel puts one class in each lane of a vector. A *tile* is the weights of one vector of classes. A *block* is a run
of consecutive updates whose inputs fit in the L1 cache, and each tile goes through a whole block before the next tile.
"""

import math

import numpy as np

from babblekit.runtime import simd
from babblekit.runtime.simd import broadcast, kernel, load, multiply_add, splat, store

NO_SUCCESSOR = -1
"""The successor row that stands for a zero vector."""

_BLOCK_ELEMENTS = 4096
_MIN_BLOCK_SIZE = 8


def run_online_updates(
    weights: np.ndarray,
    features: np.ndarray,
    labels: np.ndarray,
    row_order: np.ndarray,
    successor_rows: np.ndarray,
    learning_rate: float,
    discount: float = 0.0,
) -> tuple[np.ndarray, float]:
    """Apply `w += learning_rate * (target - w @ (x - discount * x_next)) * x` for each row `x` in `row_order`.

    Args:
        weights: The initial weights, shape (n_classes, n_features). Their dtype sets the precision of the arithmetic.
        features: Shape (n_rows, n_features).
        labels: The class index of each row, shape (n_rows,).
        row_order: The row of `x` for each update, shape (n_updates,).
        successor_rows: The row of `x_next` for each update, or `NO_SUCCESSOR`, shape (n_updates,).
        learning_rate: The step size.
        discount: The temporal-difference discount.

    Returns:
        The new weights, and the highest mean squared error of any class in any block. That error shows divergence long
        before the weights overflow.
    """
    n_classes, n_features = weights.shape
    lane_count = simd.VECTOR_BYTES // weights.itemsize
    tile_count = math.ceil(n_classes / lane_count)
    width = n_features + n_features % 2  # the kernel takes features in pairs
    padded_weights = np.zeros((tile_count * lane_count, width), weights.dtype)
    padded_weights[:n_classes, :n_features] = weights
    weight_tiles = simd.allocate_aligned_zeros((tile_count, width, lane_count), weights.dtype)
    weight_tiles[:] = padded_weights.reshape(tile_count, lane_count, width).transpose(0, 2, 1)

    block_size = max(_MIN_BLOCK_SIZE, _BLOCK_ELEMENTS // width)
    previous_inputs, prediction_inputs = simd.allocate_aligned_zeros((2, block_size + 1, width), weights.dtype)
    peak_mse = _update_weight_tiles(
        weight_tiles,
        np.require(features, None, ["C", "W"]),
        labels,
        row_order,
        successor_rows,
        targets=np.eye(n_classes, tile_count * lane_count, dtype=weights.dtype),
        learning_rate=weights.dtype.type(learning_rate),
        discount=weights.dtype.type(discount),
        previous_inputs=previous_inputs,
        prediction_inputs=prediction_inputs,
        squared_errors=np.zeros(lane_count, weights.dtype),
    )
    padded_weights = weight_tiles.transpose(0, 2, 1).reshape(-1, width)
    return padded_weights[:n_classes, :n_features].copy(), peak_mse


@kernel
def _update_weight_tiles(
    weight_tiles: np.ndarray,
    features: np.ndarray,
    labels: np.ndarray,
    row_order: np.ndarray,
    successor_rows: np.ndarray,
    targets: np.ndarray,
    learning_rate: float,
    discount: float,
    previous_inputs: np.ndarray,
    prediction_inputs: np.ndarray,
    squared_errors: np.ndarray,
) -> float:
    """Update `weight_tiles` in place, and return the peak mean squared error, or infinity at the first NaN.

    One sweep over a tile both applies the previous step's update and computes the current step's prediction, so each
    weight is loaded once a step. A block therefore takes one extra sweep, to apply its last update.

    Args:
        weight_tiles: Shape (n_tiles, width, n_lanes), where `width` is even. Class `c` is lane `c % n_lanes` of tile
            `c // n_lanes`.
        features: Shape (n_rows, n_features).
        labels: The class index of each row, shape (n_rows,).
        row_order: The row of `x` for each update.
        successor_rows: The row of `x_next` for each update, or `NO_SUCCESSOR`.
        targets: The one-hot target of each class, shape (n_classes, n_tiles * n_lanes).
        learning_rate: The step size, in the dtype of the weights.
        discount: The temporal-difference discount, in the dtype of the weights.
        previous_inputs: Zeroed scratch space, shape (block_size + 1, width). Row `step` holds `x` of `step - 1`.
        prediction_inputs: The same, but row `step` holds `x - discount * x_next` of `step`.
        squared_errors: Zeroed scratch space for one tile's sums of squared errors, shape (n_lanes,).
    """
    tile_count, width, lane_count = weight_tiles.shape
    learning_rates = splat(learning_rate)
    zero = splat(squared_errors[0])  # a zero vector in the dtype of the weights
    block_size = len(previous_inputs) - 1
    peak_mse = 0.0
    for block_start in range(0, len(row_order), block_size):
        # Gather the block's inputs into contiguous rows.
        step_count = min(block_size, len(row_order) - block_start)
        for step in range(step_count):
            successor_row = successor_rows[block_start + step]
            current = features[row_order[block_start + step]]
            successor = features[successor_row]
            successor_weight = discount * (successor_row >= 0)  # zero for NO_SUCCESSOR, without a change of dtype
            for column in range(len(current)):
                previous_inputs[step + 1, column] = current[column]
            for column in range(len(current)):
                prediction_inputs[step, column] = current[column] - successor_weight * successor[column]

        for tile in range(tile_count):
            scaled_error = zero  # learning_rate * error of the previous step
            squared_error_sum = zero
            for step in range(step_count + 1):
                # Two accumulators, for the even and the odd features, hide the latency of the multiply-add.
                even_sum = zero
                odd_sum = zero
                for pair in range(width // 2):
                    even_offset = (tile * width + 2 * pair) * lane_count
                    odd_offset = even_offset + lane_count
                    input_offset = step * width + 2 * pair
                    even_weights = multiply_add(
                        scaled_error, broadcast(previous_inputs, input_offset), load(weight_tiles, even_offset)
                    )
                    odd_weights = multiply_add(
                        scaled_error, broadcast(previous_inputs, input_offset + 1), load(weight_tiles, odd_offset)
                    )
                    store(weight_tiles, even_offset, even_weights)
                    store(weight_tiles, odd_offset, odd_weights)
                    even_sum = multiply_add(even_weights, broadcast(prediction_inputs, input_offset), even_sum)
                    odd_sum = multiply_add(odd_weights, broadcast(prediction_inputs, input_offset + 1), odd_sum)
                if step < step_count:
                    label = labels[row_order[block_start + step]]
                    error = load(targets, (label * tile_count + tile) * lane_count) - (even_sum + odd_sum)
                    scaled_error = learning_rates * error
                    squared_error_sum = multiply_add(error, error, squared_error_sum)

            store(squared_errors, 0, squared_error_sum)
            for lane in range(lane_count):
                if math.isnan(squared_errors[lane]):
                    return np.inf
                peak_mse = max(peak_mse, squared_errors[lane] / step_count)
    return peak_mse
