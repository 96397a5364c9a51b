"""Statistics that summarise the study's tables: stages, the test for categorical perception, and the headline."""

from typing import Any, NamedTuple

import pandas as pd

from babblekit.metrics import categorical_perception
from babblekit.metrics.vocalisation import CANONICAL_KINDS, VOCALISATION_TYPES
from babblekit.report.pages.grow import (
    COMMON_FRACTION,
    MILESTONE_MONTHS,
    SUMMARY_MONTHS,
    BoundaryTest,
    StageSummary,
    Tables,
)

_STAGES = list(MILESTONE_MONTHS)


class _MonthlySeries(NamedTuple):
    """A column whose first and last values go into the headline, for each combination of `group_columns`."""

    table: str
    column: str
    group_columns: list[str]


_HEADLINE_SERIES = (
    _MonthlySeries("imitation", "likeness", ["corpus"]),
    _MonthlySeries("drift", "distance", ["corpus"]),
    _MonthlySeries("abx", "error", ["corpus", "test"]),
)


def summarise_stages(vocalisations: pd.DataFrame) -> StageSummary:
    """Return each month's fraction of each type, kind and property of vocalisation, and the onsets of the stages."""
    indicators = {name: vocalisations["type"] == name for name in VOCALISATION_TYPES}
    indicators |= {name: vocalisations["kind"] == name for name in CANONICAL_KINDS}
    indicators["voiced"] = vocalisations["type"] != "silent"
    indicators["two_syllables"] = vocalisations["syllables"] > 1
    indicators["closure"] = vocalisations["closures"] > 0
    fractions = pd.DataFrame(indicators).groupby(vocalisations["month"]).mean()
    return StageSummary(fractions, find_onsets(fractions))


def find_onsets(fractions: pd.DataFrame) -> dict[str, int | None]:
    """Return for each stage the first of two consecutive months in which it is common, or None."""
    is_common = fractions[_STAGES] >= COMMON_FRACTION
    is_sustained = is_common & is_common.shift(-1, fill_value=False)
    return {stage: int(is_sustained[stage].idxmax()) if is_sustained[stage].any() else None for stage in _STAGES}


def build_shares_table(stages: StageSummary) -> pd.DataFrame:
    """Return the table `shares`: the fractions in long form, with the columns `month`, `measure` and `share`."""
    table = stages.fractions.reset_index().melt("month", var_name="measure", value_name="share")
    return table.sort_values("month", kind="stable")


def compute_boundary_test(perception: pd.DataFrame, perception_null: pd.DataFrame) -> BoundaryTest:
    """Return the boundary advantages in `perception`, with a Monte Carlo test of the learned Hebbian weights."""
    advantages = {
        name: categorical_perception.compute_boundary_advantage(
            rows["da"].to_numpy(), rows["told_apart"].dropna().to_numpy()
        )
        for name, rows in perception.groupby("hearing")
    }
    null_advantages = perception_null["boundary_advantage"]
    low, high = null_advantages.quantile([0.025, 0.975])
    return BoundaryTest(
        ear=advantages["ear"],
        links=advantages["links"],
        random_links=null_advantages.mean(),
        random_links_low=low,
        random_links_high=high,
        p=(1 + int((null_advantages >= advantages["links"]).sum())) / (1 + len(null_advantages)),
    )


def build_headline(tables: Tables, stages: StageSummary, boundary_test: BoundaryTest) -> dict[str, Any]:
    """Return the numbers of `summary.json`, which experiments compare between conditions."""
    headline: dict[str, Any] = {"common_from": stages.onsets, "stages_in_order": int(stages.is_in_order)}
    for month in SUMMARY_MONTHS:
        if month in stages.fractions.index:
            headline[f"month_{month}"] = stages.fractions.loc[month].to_dict()
    headline["peak"] = stages.fractions[_STAGES].max().to_dict()
    for series in _HEADLINE_SERIES:
        if series.table not in tables:
            continue
        for group_values, rows in tables[series.table].groupby(series.group_columns):
            values = rows[series.column]
            headline["/".join([series.table, *group_values])] = {"first": values.iloc[0], "last": values.iloc[-1]}
    headline["boundary_advantage"] = boundary_test._asdict()
    return headline
