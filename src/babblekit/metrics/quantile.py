"""Bayesian quantile regression with random intercepts, with brms's `asym_laplace` family and default priors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import stats

from babblekit.errors import BabblekitError
from babblekit.metrics import convergence
from babblekit.metrics.formula import ModelFrame, build_model_frame
from babblekit.metrics.gibbs_sampler import QuantileModel, sample_posterior
from babblekit.runtime import seeds

_MAX_DESIGN_COLUMNS = 1000
_MIN_DRAWS = 8
_MIN_PRIOR_SCALE = 2.5

PredictorValues: TypeAlias = Mapping[str, Any] | pd.DataFrame


@dataclass(frozen=True, eq=False)
class QuantileFit:
    """The posterior of a quantile regression, as `quantile_regression` returns it.

    Attributes:
        formula: The model formula.
        quantile: The quantile of the response that was modelled.
        chains: The number of chains.
        draws: A row for each draw, chain after chain, and a column for each parameter. Columns are named as in brms:
            `b_TERM` for fixed effects, `sd_GROUP__Intercept`, `sigma`, and `r_GROUP[LEVEL,Intercept]`.
    """

    formula: str
    quantile: float
    chains: int
    draws: pd.DataFrame = field(repr=False)
    _frame: ModelFrame = field(repr=False)

    def summary(self, levels: bool = True) -> pd.DataFrame:
        """Summarise the posterior of each parameter.

        Args:
            levels: Whether to include the random intercept of each level of each group.

        Returns:
            A row for each parameter, with `mean`, `sd`, the 95% credible limits `q2.5` and `q97.5`, and the diagnostics
            `ess_bulk`, `ess_tail` and `rhat` (Vehtari et al. 2021).
        """
        draws = self.draws if levels else self.draws.loc[:, ~self.draws.columns.str.startswith("r_")]
        draws_by_chain = draws.to_numpy().reshape(self.chains, -1, draws.shape[1])
        columns = {
            "mean": draws.mean(),
            "sd": draws.std(),
            "q2.5": draws.quantile(0.025),
            "q97.5": draws.quantile(0.975),
            "ess_bulk": convergence.compute_bulk_ess(draws_by_chain),
            "ess_tail": convergence.compute_tail_ess(draws_by_chain),
            "rhat": convergence.compute_rhat(draws_by_chain),
        }
        return pd.DataFrame(columns).rename_axis("parameter")

    def predict(self, new_data: PredictorValues) -> np.ndarray:
        """Compute posterior draws of the quantile for new rows, without group effects.

        Args:
            new_data: A data frame, or a dict of columns, with a value of every fixed predictor in every row.

        Returns:
            Draws of shape (n_draws, n_rows).

        Raises:
            BabblekitError: If a value is missing, or a factor has a level that was not in the fitted data.
        """
        new_data = pd.DataFrame(new_data).copy()
        for name, column in self._get_predictors().items():
            if name not in new_data or new_data[name].isna().any():
                raise BabblekitError(f"new_data must have a value of {name!r} in every row.")
            if isinstance(column.dtype, pd.CategoricalDtype):
                values = new_data[name].astype(str)
                levels = list(column.cat.categories)
                if unknown_levels := sorted(set(values) - set(levels)):
                    raise BabblekitError(f"{name!r} has no level {unknown_levels[0]!r}; its levels are {levels}.")
                new_data[name] = values.astype(column.dtype)
        design = np.asarray(self._frame.fixed_effects.evaluate_new_data(new_data).design_matrix, float)
        fixed_draws = self.draws.to_numpy()[:, : design.shape[1]]
        return fixed_draws @ design.T

    def contrast(self, first: PredictorValues, second: PredictorValues, level: float = 0.9) -> pd.Series:
        """Estimate the mean quantile over the cells `first` minus that over the cells `second`.

        Args:
            first: A data frame with a row for each cell, or a dict such as `{"learner": ["wh", "td"]}`. A dict is
                crossed with all levels of the factors that it omits; omitted numeric predictors are at their means.
            second: The cells to compare with, in either form.
            level: The probability mass of the credible interval.

        Returns:
            The difference's posterior mean `estimate`, its credible limits `low` and `high`, the `probability` that it
            is positive, and the `evidence_ratio`, P(difference > 0) / P(difference <= 0).
        """
        first_draws = self.predict(self._expand_cells(first)).mean(axis=1)
        second_draws = self.predict(self._expand_cells(second)).mean(axis=1)
        probability = float(np.mean(first_draws > second_draws))
        evidence_ratio = probability / (1 - probability) if probability < 1 else np.inf
        interval = _summarise_draws(first_draws - second_draws, level)
        return pd.Series(interval | {"probability": probability, "evidence_ratio": evidence_ratio})

    def conditional_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Estimate the quantile for every combination of factor levels, with numeric predictors at their means.

        Args:
            level: The probability mass of the credible intervals.

        Returns:
            A row for each combination, with its predictors, `estimate`, `low` and `high`.
        """
        cells = self._expand_cells({})
        return cells.join(pd.DataFrame([_summarise_draws(draws, level) for draws in self.predict(cells).T]))

    def _get_predictors(self) -> dict[str, pd.Series]:
        names = set().union(*(term.var_names for term in self._frame.fixed_effects.terms.values()))
        return {name: column for name, column in self._frame.data.items() if name in names}

    def _expand_cells(self, selection: PredictorValues) -> pd.DataFrame:
        """Return a row for each cell that `selection` stands for; see `contrast`."""
        if isinstance(selection, pd.DataFrame):
            return selection
        predictors = self._get_predictors()
        if unknown_names := sorted(set(selection) - set(predictors)):
            raise BabblekitError(f"{unknown_names[0]!r} is not a predictor; the predictors are {list(predictors)}.")
        if not predictors:
            return pd.DataFrame(index=[0])
        values = []
        for name, column in predictors.items():
            if name in selection:
                values.append(np.atleast_1d(selection[name]))
            elif isinstance(column.dtype, pd.CategoricalDtype):
                values.append(column.cat.categories)
            else:
                values.append(np.array([column.mean()]))
        return pd.MultiIndex.from_product(values, names=list(predictors)).to_frame(index=False)


def quantile_regression(
    formula: str,
    data: pd.DataFrame,
    quantile: float = 0.5,
    seed: int = 0,
    *,
    chains: int = 4,
    draws: int = 2000,
    warmup: int = 300,
) -> QuantileFit:
    """Fit a Bayesian quantile regression with random intercepts, by Gibbs sampling (Kozumi & Kobayashi 2011).

    The model is that of brms with the `asym_laplace` family and default priors. Slopes have flat priors. The
    intercept, sigma and each group's standard deviation have Student t priors with 3 degrees of freedom, scaled by the
    median absolute deviation of the response, or by 2.5 if that is larger.

    Args:
        formula: A formula such as `y ~ a*b + (1|phone) + (1|session)`. It may have any number of random intercepts,
            and no random slopes.
        data: The columns that `formula` names, without missing values. A factor's reference level is its first
            category if it is a pandas Categorical, and otherwise the first in alphabetical order.
        quantile: The quantile of the response to model, strictly between 0 and 1. The default is the median.
        seed: Seed of the chains.
        chains: The number of chains.
        draws: The number of draws to keep from each chain, at least 8.
        warmup: The number of iterations to discard at the start of each chain.

    Returns:
        The posterior draws, with methods for summaries, predictions and contrasts.

    Raises:
        BabblekitError: If an argument is out of range, the formula doesn't match the data, the fixed effects are not
            identifiable, or the model fits the response exactly.
    """
    if not 0 < quantile < 1:
        raise BabblekitError(f"quantile must be in the open interval (0, 1); got {quantile!r}.")
    for name, value, minimum in (("chains", chains, 1), ("draws", draws, _MIN_DRAWS), ("warmup", warmup, 0)):
        if value < minimum:
            raise BabblekitError(f"{name} must be at least {minimum}; got {value!r}.")
    frame = build_model_frame(formula, pd.DataFrame(data))
    groups_by_size = sorted(frame.groups, key=lambda name: len(frame.groups[name].categories))
    model, column_means = _build_model(formula, frame, [frame.groups[name] for name in groups_by_size], quantile)

    fixed_names = [f"b_{name}" for name in frame.get_fixed_names()]
    sampler_columns = [
        *fixed_names,
        *_list_level_names(frame, groups_by_size),
        *_list_sd_names(groups_by_size),
        "sigma",
    ]
    samples = np.empty((chains, draws, len(sampler_columns)))
    for chain in range(chains):
        sample_posterior(model, int(warmup), seeds.derive_seed(seed, "chain", chain), samples[chain])
    if not np.isfinite(samples).all() or not np.ptp(frame.response):
        raise BabblekitError(f"formula {formula!r} fits the response exactly, so there is no residual variation.")
    samples[..., 0] -= samples[..., : len(column_means)] @ column_means  # undo the centring in the intercept

    groups = list(frame.groups)
    brms_columns = [*fixed_names, *_list_sd_names(groups), "sigma", *_list_level_names(frame, groups)]
    table = pd.DataFrame(samples.reshape(-1, len(sampler_columns)), columns=sampler_columns)[brms_columns]
    return QuantileFit(formula, quantile, chains, table, frame)


def _build_model(
    formula: str, frame: ModelFrame, groups: Sequence[pd.Categorical], quantile: float
) -> tuple[QuantileModel, np.ndarray]:
    """Return the sampler's input, and the means that were subtracted from its fixed columns.

    `groups` must be in ascending order of their number of levels.
    """
    response = frame.response
    fixed_design = np.array(frame.fixed_effects.design_matrix, float)
    row_count, fixed_count = fixed_design.shape
    if row_count <= max(fixed_count, 2) or np.linalg.matrix_rank(fixed_design) < fixed_count:
        raise BabblekitError(
            f"The terms of formula {formula!r} are not identifiable from the {row_count} rows of data: there are too "
            "few rows, a combination of levels is empty, or predictors are collinear. Drop a term."
        )
    column_count = fixed_count + sum(len(group.categories) for group in groups[:-1])
    if column_count > _MAX_DESIGN_COLUMNS:
        raise BabblekitError(
            f"formula {formula!r} may have at most {_MAX_DESIGN_COLUMNS} coefficients outside its largest group; "
            f"it has {column_count}."
        )

    # brms puts its prior on the intercept of the centred predictors.
    has_intercept = "Intercept" in frame.fixed_effects.terms
    column_means = np.zeros(fixed_count)
    if has_intercept:
        column_means[1:] = fixed_design.mean(axis=0)[1:]
    indicators = [np.eye(len(group.categories))[group.codes] for group in groups[:-1]]
    model = QuantileModel(
        response=response,
        design=np.ascontiguousarray(np.hstack([fixed_design - column_means, *indicators])),
        fixed_count=fixed_count,
        has_intercept=has_intercept,
        group_count=len(groups),
        intercept_groups=np.array([index for index, group in enumerate(groups) for _ in group.categories], np.int64),
        last_group_levels=groups[-1].codes.astype(np.int64) if groups else np.zeros(row_count, np.int64),
        quantile=float(quantile),
        prior_location=round(float(np.median(response)), 1),
        prior_scale=max(_MIN_PRIOR_SCALE, round(float(stats.median_abs_deviation(response, scale="normal")), 1)),
    )
    return model, column_means


def _list_level_names(frame: ModelFrame, group_names: Sequence[str]) -> list[str]:
    return [f"r_{name}[{level},Intercept]" for name in group_names for level in frame.groups[name].categories]


def _list_sd_names(group_names: Sequence[str]) -> list[str]:
    return [f"sd_{name}__Intercept" for name in group_names]


def _summarise_draws(draws: np.ndarray, level: float) -> dict[str, float]:
    """Return the posterior mean and the limits of the equal-tailed credible interval with mass `level`."""
    low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2])
    return {"estimate": float(draws.mean()), "low": float(low), "high": float(high)}
