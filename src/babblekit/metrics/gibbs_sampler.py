"""A Gibbs sampler for quantile regression with random intercepts.

The asymmetric Laplace distribution is a normal whose variance is exponential (Kozumi & Kobayashi 2011), and Student's t
is a normal whose precision is gamma. Conditional on these latent variables, all coefficients are drawn in one block,
with the intercepts of the largest group integrated out first so that they don't slow the mixing of the others.
"""

from typing import NamedTuple

import numba
import numpy as np

from babblekit.runtime.simd import inlined, kernel

_PRIOR_DF = 3.0  # degrees of freedom of every Student t prior


class QuantileModel(NamedTuple):
    """The data and priors of one regression.

    A group is a factor with random intercepts. Groups are ordered by their number of levels, largest last. The
    coefficients are the fixed effects, followed by the intercepts of each group.

    Attributes:
        response: Shape (n_rows,).
        design: The fixed columns, followed by indicator columns for every group but the last.
        fixed_count: The number of fixed columns.
        has_intercept: Whether the first fixed column is the intercept.
        group_count: The number of groups.
        intercept_groups: The group index of each random intercept.
        last_group_levels: Each row's level index in the last group.
        quantile: The quantile of the response that is modelled.
        prior_location: The location of the prior on the fixed intercept.
        prior_scale: The scale of the priors on the fixed intercept, sigma and the groups' standard deviations.
    """

    response: np.ndarray
    design: np.ndarray
    fixed_count: int
    has_intercept: bool
    group_count: int
    intercept_groups: np.ndarray
    last_group_levels: np.ndarray
    quantile: float
    prior_location: float
    prior_scale: float


class _ChainState(NamedTuple):
    """The arrays that the steps of one chain update in place.

    Conditional on the latent variances, the model is a normal regression of `targets` with row precisions `weights`.
    """

    coefficients: np.ndarray
    group_stds: np.ndarray
    residuals: np.ndarray
    weights: np.ndarray
    targets: np.ndarray


@kernel
def sample_posterior(model: QuantileModel, warmup: int, seed: int, draws: np.ndarray) -> None:
    """Run one chain.

    Args:
        model: The data and priors.
        warmup: The number of initial iterations to discard.
        seed: Seed of the chain.
        draws: Output, with a row for each draw: the coefficients, each group's standard deviation, and sigma.
    """
    np.random.seed(seed)  # noqa: NPY002 (numba's own generator, one for each thread)
    row_count = len(model.response)
    coefficient_count = model.fixed_count + len(model.intercept_groups)
    state = _ChainState(
        np.zeros(coefficient_count),
        np.zeros(model.group_count),
        np.zeros(row_count),
        np.zeros(row_count),
        np.zeros(row_count),
    )
    for group in range(model.group_count):
        state.group_stds[group] = model.prior_scale * np.exp(_draw_normal())
    sigma = model.prior_scale * np.exp(_draw_normal())
    for i in range(row_count):
        state.residuals[i] = model.response[i] - model.prior_location

    for step in range(-warmup, len(draws)):
        sigma = _draw_sigma(model, state.residuals, sigma)
        _update_latent_variances(model, state, sigma)
        _update_coefficients(model, state)
        _update_residuals(model, state)
        for group in range(model.group_count):
            _update_group_std(model, state, group)
        if step >= 0:
            # Explicit loops compile much faster than slice assignments.
            for j in range(coefficient_count):
                draws[step, j] = state.coefficients[j]
            for group in range(model.group_count):
                draws[step, coefficient_count + group] = state.group_stds[group]
            draws[step, coefficient_count + model.group_count] = sigma


@inlined
def _draw_sigma(model: QuantileModel, residuals: np.ndarray, sigma: float) -> float:
    """Take a Metropolis-Hastings step for sigma, with the latent variances integrated out.

    The likelihood is then inverse gamma and serves as the proposal, so the acceptance ratio is that of the priors.
    """
    check_loss = 1e-12 * model.prior_scale
    for i in range(len(residuals)):
        check_loss += residuals[i] * (model.quantile - (residuals[i] < 0))
    proposal = check_loss / _draw_gamma(len(residuals) - 1.0)
    prior_ratio = _compute_prior_density(proposal, model.prior_scale) / _compute_prior_density(sigma, model.prior_scale)
    return proposal if _draw_uniform() < prior_ratio else sigma


@inlined
def _update_latent_variances(model: QuantileModel, state: _ChainState, sigma: float) -> None:
    """Draw the reciprocal of each row's latent variance, and set the row's weight and target from it."""
    quantile = model.quantile
    skew = (1 - 2 * quantile) / (quantile * (1 - quantile))
    variance_factor = 2 / (quantile * (1 - quantile))
    for i in range(len(model.response)):
        mean = np.sqrt(skew * skew + 2 * variance_factor) / max(abs(state.residuals[i]), 1e-9 * sigma)
        reciprocal = _draw_inverse_gaussian(mean, (skew * skew / variance_factor + 2) / sigma)
        state.weights[i] = reciprocal / (variance_factor * sigma)
        state.targets[i] = model.response[i] - skew / reciprocal


@inlined
def _update_coefficients(model: QuantileModel, state: _ChainState) -> None:
    """Draw all coefficients from their joint normal distribution, by Gaussian elimination and noisy back substitution.

    The last group's block of the precision matrix is diagonal, so its intercepts are eliminated first.
    """
    coefficients = state.coefficients
    equations, level_equations, level_precisions = _build_normal_equations(model, state)
    column_count = len(equations)
    right_side = column_count

    for level in range(len(level_precisions)):
        for j in range(column_count):
            factor = level_equations[level, j] / level_precisions[level]
            for k in range(j, column_count + 1):
                equations[j, k] -= factor * level_equations[level, k]
    for j in range(column_count):
        for k in range(j + 1, column_count):
            factor = equations[j, k] / equations[j, j]
            for column in range(k, column_count + 1):
                equations[k, column] -= factor * equations[j, column]

    for j in range(column_count - 1, -1, -1):
        total = equations[j, right_side] + _draw_normal() * np.sqrt(equations[j, j])
        for k in range(j + 1, column_count):
            total -= equations[j, k] * coefficients[k]
        coefficients[j] = total / equations[j, j]
    for level in range(len(level_precisions)):
        total = level_equations[level, right_side] + _draw_normal() * np.sqrt(level_precisions[level])
        for j in range(column_count):
            total -= level_equations[level, j] * coefficients[j]
        coefficients[column_count + level] = total / level_precisions[level]


@inlined
def _build_normal_equations(model: QuantileModel, state: _ChainState) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Build the weighted normal equations with their priors, drawing the latent precision of the intercept's prior.

    Returns:
        Three blocks of the precision matrix. The first two have the right-hand side as an extra last column.
        - The upper triangle among the design's columns, shape (n_columns, n_columns + 1).
        - The last group's levels by the design's columns, shape (n_levels, n_columns + 1).
        - The diagonal among those levels, shape (n_levels,).
    """
    design = model.design
    row_count, column_count = design.shape
    right_side = column_count
    level_count = len(state.coefficients) - column_count
    equations = np.zeros((column_count, column_count + 1))
    level_equations = np.zeros((level_count, column_count + 1))
    level_precisions = np.zeros(level_count)

    for j in range(model.fixed_count, column_count):
        equations[j, j] = 1 / state.group_stds[model.intercept_groups[j - model.fixed_count]] ** 2
    if model.has_intercept:
        deviation = state.coefficients[0] - model.prior_location
        equations[0, 0] = _draw_gamma((_PRIOR_DF + 1) / 2) * 2 / (_PRIOR_DF * model.prior_scale**2 + deviation**2)
        equations[0, right_side] = equations[0, 0] * model.prior_location
    for level in range(level_count):
        level_precisions[level] = 1 / state.group_stds[model.group_count - 1] ** 2

    for i in range(row_count):
        level = model.last_group_levels[i]
        weight = state.weights[i]
        target = state.targets[i]
        for j in range(column_count):
            if design[i, j] != 0:
                weighted_value = weight * design[i, j]
                for k in range(j, column_count):
                    equations[j, k] += weighted_value * design[i, k]
                equations[j, right_side] += weighted_value * target
                if level_count:
                    level_equations[level, j] += weighted_value
        if level_count:
            level_equations[level, right_side] += weight * target
            level_precisions[level] += weight
    return equations, level_equations, level_precisions


@inlined
def _update_residuals(model: QuantileModel, state: _ChainState) -> None:
    row_count, column_count = model.design.shape
    for i in range(row_count):
        residual = model.response[i]
        if model.group_count:
            residual -= state.coefficients[column_count + model.last_group_levels[i]]
        for j in range(column_count):
            residual -= model.design[i, j] * state.coefficients[j]
        state.residuals[i] = residual


@inlined
def _update_group_std(model: QuantileModel, state: _ChainState, group: int) -> None:
    """Draw a group's standard deviation conditional on its intercepts, and then rescale both by one random factor.

    This interweaves the centred and non-centred parameterisations (Yu & Meng 2011). The first alone mixes poorly when
    the standard deviation is near zero, and the second alone when it is large.
    """
    row_count, column_count = model.design.shape
    fixed_count = model.fixed_count
    prior_scale = model.prior_scale
    coefficients = state.coefficients

    square_sum = 0.0
    level_count = 0
    for j in range(len(model.intercept_groups)):
        if model.intercept_groups[j] == group:
            square_sum += coefficients[fixed_count + j] ** 2
            level_count += 1
    auxiliary = (_PRIOR_DF / state.group_stds[group] ** 2 + 1 / prior_scale**2) / _draw_gamma((_PRIOR_DF + 1) / 2)
    std = np.sqrt((_PRIOR_DF / auxiliary + square_sum / 2) / _draw_gamma((_PRIOR_DF + level_count) / 2))

    # The factor is the coefficient in a regression of the partial residuals on the group's effects.
    effects = np.zeros(row_count)
    precision = _draw_gamma((_PRIOR_DF + 1) / 2) * 2 * std**2 / (_PRIOR_DF * prior_scale**2 + std**2)
    weighted_sum = 0.0
    for i in range(row_count):
        if group == model.group_count - 1:
            effects[i] = coefficients[column_count + model.last_group_levels[i]]
        for j in range(fixed_count, column_count):
            if model.intercept_groups[j - fixed_count] == group:
                effects[i] += model.design[i, j] * coefficients[j]
        partial_residual = state.residuals[i] + effects[i] + state.targets[i] - model.response[i]
        precision += state.weights[i] * effects[i] ** 2
        weighted_sum += state.weights[i] * effects[i] * partial_residual
    factor = (weighted_sum + _draw_normal() * np.sqrt(precision)) / precision

    state.group_stds[group] = max(std * abs(factor), 1e-9 * prior_scale)
    for j in range(len(model.intercept_groups)):
        if model.intercept_groups[j] == group:
            coefficients[fixed_count + j] *= factor
    for i in range(row_count):
        state.residuals[i] -= (factor - 1) * effects[i]


@numba.njit(inline="always")
def _compute_prior_density(value: float, scale: float) -> float:
    """Compute the unnormalised density of a Student t prior centred on zero."""
    return (1 + (value / scale) ** 2 / _PRIOR_DF) ** (-(_PRIOR_DF + 1) / 2)


@kernel
def _draw_normal() -> float:
    return np.random.standard_normal()  # noqa: NPY002


@kernel
def _draw_uniform() -> float:
    return np.random.random()  # noqa: NPY002


@kernel
def _draw_gamma(shape: float) -> float:
    return np.random.standard_gamma(shape)  # noqa: NPY002


@kernel
def _draw_inverse_gaussian(mean: float, shape: float) -> float:
    """Draw by the method of Michael, Schucany & Haas (1976), in a form that avoids cancellation at large `mean`."""
    scaled_chi_square = mean * _draw_normal() ** 2 / (2 * shape)
    root_ratio = 1 + scaled_chi_square + np.sqrt(scaled_chi_square * (scaled_chi_square + 2))
    return mean / root_ratio if _draw_uniform() * (1 + root_ratio) <= root_ratio else mean * root_ratio
