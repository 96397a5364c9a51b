"""95% confidence intervals for means and for bootstrapped statistics."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

MIN_RESAMPLED_UNITS = 5
"""The minimum number of contexts, speakers or recordings from which a bootstrap interval is computed."""


def compute_mean_intervals(table: pd.DataFrame, group_columns: list[str], value_column: str) -> pd.DataFrame:
    """Compute each group's mean with Student's 95% interval.

    Returns:
        A row for each group, with `group_columns`, `mean`, `low`, `high` and `n`. The limits are NaN for a group
        whose values are all equal.
    """
    values = table.groupby(group_columns, sort=False, dropna=False)[value_column]
    groups = values.agg(["mean", "sem", "count", "nunique"])
    half_width = groups["sem"].where(groups["nunique"] > 1) * stdtrit(groups["count"] - 1, 0.975)
    means = groups[["mean"]]
    return means.assign(
        low=means["mean"] - half_width, high=means["mean"] + half_width, n=groups["count"]
    ).reset_index()


def compute_bootstrap_interval(draws: np.ndarray) -> tuple[float, float, float]:
    """Return the point estimate, `draws[0]`, and the 95% percentile limits of the resamples, `draws[1:]`.

    Non-finite resamples are ignored. If none remains, both limits are NaN.
    """
    estimate = float(draws[0])
    resamples = draws[1:][np.isfinite(draws[1:])]
    if not len(resamples):
        return estimate, np.nan, np.nan
    low, high = np.quantile(resamples, [0.025, 0.975]).tolist()
    return estimate, low, high
