"""Inversion of the tube voice: a codebook search, refined by damped Gauss-Newton (Levenberg-Marquardt) steps."""

import numpy as np
from scipy.linalg import solveh_banded

from babblekit.inversion.codebook import LUNG_VALUE, build_codebook, decode_viterbi_path
from babblekit.inversion.residuals import (
    DISPLACEMENT_WEIGHTS,
    FITTED_INDICES,
    VELOCITY_WEIGHTS,
    InversionObjective,
    stack_neighbours,
)
from babblekit.inversion.target import Target
from babblekit.synthesis.anatomy import PITCH_RANGE_OCTAVES
from babblekit.synthesis.articulation import (
    CONTROL_HIGH,
    CONTROL_INDEX,
    CONTROL_LOW,
    CONTROL_REST,
    apply_articulator_lag,
    invert_articulator_lag,
)
from babblekit.synthesis.tube import LOUDNESS_EXPONENT, Tube
from babblekit.synthesis.waveguide import synthesize_poses

_CANDIDATE_COUNT = 24  # codebook entries for each frame
_MIN_INITIAL_LUNG_VALUE = 0.03  # at 0 the gradient with respect to the lungs vanishes

_ITERATION_COUNT = 20
# The iterations before which the forward model is corrected.
_CHANNEL_ITERATIONS = (4, 8)
_DYNAMICS_ITERATIONS = (11, 14, 17)

_INITIAL_DAMPING = 10.0
_DAMPING_RANGE = (0.3, 1e4)
_DAMPING_INCREASE = 4
_DAMPING_DECREASE = 0.5
_RELATIVE_DAMPING = 1e-4  # of the diagonal
_ACTIVE_BOUND_DAMPING = 1e6  # freezes a control that the gradient pushes against its bound
_BACKTRACKING_COUNT = 3
_BACKTRACKING_FACTOR = 0.3


def invert_target(tube: Tube, target: Target, seed: int) -> np.ndarray:
    """Find the controls (n_frames, n_controls) whose output is closest to `target`.

    `seed` is that of the noise in the final synthesis, which the last iterations take into account.
    """
    objective = InversionObjective(tube, target)
    lag_coefficients = tube.tract.lag_coefficients
    trajectory = _search_codebook(tube, objective)
    pitch_octaves = np.log2(target.pitch_hz / tube.anatomy.pitch_hz)
    trajectory[:, CONTROL_INDEX["fold_tension"]] = pitch_octaves / PITCH_RANGE_OCTAVES
    damping = np.full(len(trajectory), _INITIAL_DAMPING)
    for iteration in range(_ITERATION_COUNT):
        if iteration in _CHANNEL_ITERATIONS:
            objective.compensate_channel(trajectory)
        if iteration in _DYNAMICS_ITERATIONS:
            controls = invert_articulator_lag(trajectory, lag_coefficients)
            poses = apply_articulator_lag(controls[None], lag_coefficients)
            (waveform,) = synthesize_poses(tube, poses, seed)
            objective.compensate_dynamics(poses[:, :, 0].T, waveform)
        trajectory, damping = _run_iteration(objective, trajectory, damping)
    return invert_articulator_lag(trajectory, lag_coefficients)


def _search_codebook(tube: Tube, objective: InversionObjective) -> np.ndarray:
    """Return the smoothest trajectory (n_frames, n_controls) through each frame's best codebook entries."""
    codebook = build_codebook(tube.anatomy, tube.config)
    power_exponent = 2 * LOUDNESS_EXPONENT
    max_log_gain = -power_exponent * float(np.log(LUNG_VALUE))
    costs, log_gains = objective.score_codebook(codebook.spectra, max_log_gain)
    costs += (((codebook.poses - CONTROL_REST) * DISPLACEMENT_WEIGHTS) ** 2).sum(axis=1)

    entry_indices = np.argpartition(costs, _CANDIDATE_COUNT, axis=1)[:, :_CANDIDATE_COUNT]
    candidates = codebook.poses[entry_indices]
    lung_values = LUNG_VALUE * np.exp(np.take_along_axis(log_gains, entry_indices, axis=1) / power_exponent)
    candidates[..., CONTROL_INDEX["lungs"]] = np.clip(lung_values, _MIN_INITIAL_LUNG_VALUE, 1)
    path = decode_viterbi_path(np.take_along_axis(costs, entry_indices, axis=1), candidates * VELOCITY_WEIGHTS)
    return candidates[np.arange(len(path)), path]


def _run_iteration(
    objective: InversionObjective, trajectory: np.ndarray, damping: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Take one step for all frames together, and return the new trajectory and the new damping (n_frames,).

    Damping and backtracking are per frame, so that a strongly nonlinear closure does not slow the fit of a vowel.
    """
    residuals, jacobian_blocks = objective.compute_residuals_and_jacobian(trajectory)
    step = _solve_damped_step(trajectory, residuals, jacobian_blocks, damping)
    for attempt in range(_BACKTRACKING_COUNT):
        trial_residuals = objective.compute_residuals(np.clip(trajectory + step, CONTROL_LOW, CONTROL_HIGH))
        cost_changes = (trial_residuals**2 - residuals**2).sum(axis=1)
        is_worse = stack_neighbours(cost_changes).sum(axis=0) > 0
        if attempt == 0:
            damping = np.clip(damping * np.where(is_worse, _DAMPING_INCREASE, _DAMPING_DECREASE), *_DAMPING_RANGE)
        step[is_worse] *= _BACKTRACKING_FACTOR
    return np.clip(trajectory + step, CONTROL_LOW, CONTROL_HIGH), damping


def _solve_damped_step(
    trajectory: np.ndarray, residuals: np.ndarray, jacobian_blocks: np.ndarray, damping: np.ndarray
) -> np.ndarray:
    """Solve the damped normal equations for a step (n_frames, n_controls)."""
    banded_matrix, gradient = _build_normal_equations(residuals, jacobian_blocks)
    is_at_low = (trajectory <= CONTROL_LOW)[:, FITTED_INDICES]
    is_at_high = (trajectory >= CONTROL_HIGH)[:, FITTED_INDICES]
    bound_damping = np.where(np.where(gradient > 0, is_at_low, is_at_high), _ACTIVE_BOUND_DAMPING, 0)
    diagonal = banded_matrix[:, :, 0]
    diagonal += damping[:, None] + _RELATIVE_DAMPING * diagonal + bound_damping

    lower_form = banded_matrix.reshape(gradient.size, -1).T
    solution = solveh_banded(lower_form, -gradient.ravel(), overwrite_ab=True, lower=True)
    step = np.zeros_like(trajectory)
    step[:, FITTED_INDICES] = solution.reshape(gradient.shape)
    return step


def _build_normal_equations(residuals: np.ndarray, jacobian_blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Build JᵀJ and Jᵀr. The matrix is banded, because a frame's residuals depend on only three frames' poses.

    Returns:
        For each unknown, its column of JᵀJ from the diagonal downwards, shape (n_frames, n_fitted, 3 * n_fitted), and
        the gradient Jᵀr, shape (n_frames, n_fitted).
    """
    frame_count, neighbour_count, fitted_count, _ = jacobian_blocks.shape
    bandwidth = neighbour_count * fitted_count
    jacobians = jacobian_blocks.reshape(frame_count, bandwidth, -1)
    frame_gradients = (jacobians @ residuals[:, :, None]).reshape(frame_count, neighbour_count, fitted_count)

    # Each frame's Gram matrix is padded with zeros on the right, so that every row can be read from its diagonal on.
    padded_grams = np.zeros((frame_count, bandwidth, 2 * bandwidth), np.float32)
    padded_grams[:, :, :bandwidth] = jacobians @ jacobians.transpose(0, 2, 1)
    windows = np.lib.stride_tricks.sliding_window_view(padded_grams.reshape(frame_count, -1), bandwidth, axis=1)
    rows_from_diagonal = windows[:, :: 2 * bandwidth + 1]

    # One extra frame at each end receives the zero blocks of the missing neighbours.
    banded_matrix = np.zeros((frame_count + 2, fitted_count, bandwidth))
    gradient = np.zeros((frame_count + 2, fitted_count))
    for neighbour in range(neighbour_count):
        frames = slice(neighbour, neighbour + frame_count)
        banded_matrix[frames] += rows_from_diagonal[:, neighbour * fitted_count : (neighbour + 1) * fitted_count]
        gradient[frames] += frame_gradients[:, neighbour]
    return banded_matrix[1:-1], gradient[1:-1]
