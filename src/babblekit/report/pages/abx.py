"""The report of `babblekit abx`."""

from collections.abc import Mapping, Sequence
from functools import partial

import pandas as pd

from babblekit.metrics.intervals import MIN_RESAMPLED_UNITS
from babblekit.report.charts import plots
from babblekit.report.charts.style import BLUE, ORANGE
from babblekit.report.result import Figure, Result, Section, Table
from babblekit.report.text import format_count, format_list, format_percent
from babblekit.settings import AbxSettings

_MIN_RELIABLE_CONTEXTS = 30
_MIN_INTERVAL_WIDTH = 1e-9
_TEST_LABELS = {"across": "Across speakers", "within": "Within speakers"}
_SERIES_STYLES = {
    "within": plots.SeriesStyle(_TEST_LABELS["within"], BLUE, "o"),
    "across": plots.SeriesStyle(_TEST_LABELS["across"], ORANGE, "s"),
}
_METHOD = (
    "A and X are tokens of the same triphone, and B differs from them in the middle phone. A and B come from one "
    "speaker, and X from the same speaker or another. A trial is an error when X is closer to B than to A, so chance "
    "is 50%. Representations that adapt to a speaker do so without phone labels."
)


def build_report(
    settings: AbxSettings, tables: dict[str, pd.DataFrame], descriptions: Mapping[str, str], notes: Sequence[str]
) -> Result:
    """Build the result of `abx`.

    Args:
        settings: The study's settings.
        tables: `abx`, `cells`, `items` and `differences`.
        descriptions: A sentence for each built-in representation that was scored, by name.
        notes: The study's notes, which precede those about sample sizes.
    """
    errors = tables["abx"]
    findings = []
    all_notes = list(notes)
    for test, label in _TEST_LABELS.items():
        test_errors = errors[errors["test"] == test]
        all_notes += _describe_sample_size(label, test_errors)
        if not test_errors.empty:
            differences = tables["differences"][tables["differences"]["test"] == test]
            findings.append(_describe_test(label, test_errors, differences, list(descriptions)))
    headline = {
        test: dict(zip(rows["features"], rows["error"].round(4), strict=True)) for test, rows in errors.groupby("test")
    }
    triphones = format_count(len(tables["items"]), "triphone")
    speakers = format_count(tables["items"]["speaker"].nunique(), "speaker")
    return Result(
        title="ABX phone discrimination",
        subtitle=f"{settings.subject}: {triphones} from {speakers}",
        settings=settings,
        findings=findings,
        notes=all_notes,
        sections=[_build_section(errors, tables["differences"], descriptions)],
        tables=tables,
        headline=headline,
    )


def describe_learning(errors: pd.DataFrame, differences: pd.DataFrame) -> str:
    """Compare the trained ear with the best of the other representations, none of which needs training.

    Args:
        errors: One test's rows of the table `abx`, for the ear and its baselines.
        differences: The same test's rows of the table `differences`.
    """
    baseline = errors.set_index("features")["error"].drop("ear").idxmin()
    points = 100 * differences.set_index(["features", "against"])[["difference", "low", "high"]]
    if ("ear", baseline) in points.index:
        difference, low, high = points.loc["ear", baseline]
    else:
        difference, high, low = -points.loc[baseline, "ear"]
    direction = "lower" if difference < 0 else "higher"
    comparison = (
        f"the ear's error is {abs(difference):.1f} percentage points {direction} than that of {baseline}, the best "
        "baseline that needs no training"
    )
    if not high - low > _MIN_INTERVAL_WIDTH:  # also true of NaN
        return f"There is no confidence interval, and so no verdict on learning: {comparison}."
    if high < 0:
        verdict = "helped"
    elif low > 0:
        verdict = "fell short"
    else:
        verdict = "shows no reliable gain"
    return f"Learning {verdict}: {comparison} (95% CI of the difference {low:+.1f} to {high:+.1f})."


def _describe_test(label: str, errors: pd.DataFrame, differences: pd.DataFrame, built_in_names: list[str]) -> str:
    """Return the finding of one test, from its rows of the tables `abx` and `differences`."""
    rates = format_list(f"{format_percent(row.error)} for {row.features}" for row in errors.itertuples())
    sentences = [f"{label}, the ABX error rate is {rates}; chance is 50%."]
    if "ear" in built_in_names:
        sentences.append(describe_learning(errors[errors["features"].isin(built_in_names)], differences))
    sizes = errors.iloc[0]
    if sizes["resampled"] == "contexts":
        sentences.append(
            f"The confidence intervals apply only to the {format_count(sizes['speakers'], 'speaker')} tested; "
            f"{MIN_RESAMPLED_UNITS} are needed to generalise to other speakers."
        )
    return " ".join(sentences)


def _describe_sample_size(label: str, errors: pd.DataFrame) -> list[str]:
    """Return a note if one test, whose rows of the table `abx` are `errors`, has no trials or few contexts."""
    if errors.empty:
        return [f"Not run: the test {label.lower()}, because the corpus has no trial for it."]
    sizes = errors.iloc[0]
    shortage = f"The test {label.lower()} has only {format_count(sizes['contexts'], 'phonetic context')}"
    if sizes["resampled"] == "none":
        return [f"{shortage}, too few for confidence intervals."]
    if sizes["contexts"] < _MIN_RELIABLE_CONTEXTS:
        return [f"{shortage}, so its error rates and confidence intervals are imprecise."]
    return []


def _build_section(errors: pd.DataFrame, differences: pd.DataFrame, descriptions: Mapping[str, str]) -> Section:
    errors = _convert_to_percent(errors, "error")
    differences = _convert_to_percent(differences, "difference")
    points = errors.rename(columns={"test": "series", "features": "x", "error": "y"})
    panel = plots.Panel("", points, "Representation", "ABX error (%)")
    caption = "ABX error rate of each representation; lower is better."
    if errors["low"].notna().any():
        caption += " Bars are bootstrap 95% CIs, and the table says which units were resampled."
    parts: list[str | Figure | Table] = [
        _METHOD,
        " ".join(f"`{name}`: {description}" for name, description in descriptions.items()),
        Figure("abx", caption, partial(plots.draw_panels, panels=[panel], styles=_SERIES_STYLES)),
        Table("ABX error (%)", errors.rename(columns=str.capitalize), "abx"),
        Table(
            "Paired differences in error (percentage points)", differences.rename(columns=str.capitalize), "differences"
        ),
    ]
    return Section("The ABX test", parts)


def _convert_to_percent(table: pd.DataFrame, estimate_column: str) -> pd.DataFrame:
    return table.assign(**{column: 100 * table[column] for column in (estimate_column, "low", "high")})
