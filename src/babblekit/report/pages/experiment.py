"""The report of an experiment: contrasts, each measure by condition, and the status of each cell."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

import pandas as pd

from babblekit.errors import find_closest_name
from babblekit.report.charts import plots
from babblekit.report.result import Figure, Result, Section, Table
from babblekit.report.text import format_count, format_list, format_number

_DEFAULT_MEASURE_COUNT = 8
_MAX_RANGE_FINDINGS = 4
_MAX_CONDITIONS = 40
_MAX_LISTED_LEVELS = 12
_MAX_UNFOLDED_CELLS = 20
_MAX_NOTES = 10
_NUMERIC_COLUMNS = ("mean", "difference", "low", "high")


def build_report(
    experiment: Any,
    tables: dict[str, pd.DataFrame],
    *,
    title: str,
    description: str,
    factors: list[str],
    contrast: str,
    measure_patterns: Sequence[str],
    cell_notes: Sequence[Sequence[str]],
) -> Result:
    """Build the report of an experiment.

    Args:
        experiment: The `Experiment`, which becomes the result's settings.
        tables: `results`, `means`, `cells` and, if there is a contrast, `contrasts`.
        title: The report's title.
        description: A paragraph on the experiment, or "".
        factors: The settings that vary, except the seed.
        contrast: The factor of the table `contrasts`.
        measure_patterns: Glob patterns of the measures to show. With none, the first few are shown.
        cell_notes: The notes of each finished cell.
    """
    cells = tables["cells"]
    means = tables["means"]
    failed_count = cells["error"].count()
    measures, measure_notes = _select_measures(list(tables["results"]["measure"].unique()), measure_patterns)
    findings = [f"{len(cells) - failed_count:,} of {format_count(len(cells), 'cell')} finished."]
    sections = [Section("The experiment", [description])] if description else []
    if "contrasts" in tables:
        contrasts = tables["contrasts"][tables["contrasts"]["measure"].isin(measures)]
        findings += _describe_contrasts(contrasts, contrast)
        caption = "Paired differences between cells that agree in all other settings, with 95% CIs over seeds"
        sections.append(Section("Contrasts", [Table(caption, _format_table(contrasts), "contrasts")]))
    elif factors:
        findings += [_describe_range(means, measure, factors) for measure in measures[:_MAX_RANGE_FINDINGS]]

    figures = [_build_figure(means, measure, factors, f"measure_{index}") for index, measure in enumerate(measures, 1)]
    mean_rows = _format_table(means[means["measure"].isin(measures)])
    mean_table = Table("Each condition", mean_rows, "means", len(means) > _MAX_CONDITIONS)
    cell_rows = cells.astype(str).where(cells.notna())
    cell_table = Table("Each cell", cell_rows, "cells", not failed_count and len(cells) > _MAX_UNFOLDED_CELLS)
    return Result(
        title=title,
        subtitle=f"{format_count(len(cells), 'cell')} of the study {experiment.study}",
        settings=experiment,
        findings=findings,
        notes=[*_describe_failures(cells), *_merge_cell_notes(cell_notes), *measure_notes],
        sections=[*sections, Section("Results", [*figures, mean_table]), Section("Cells", [cell_table])],
        tables=tables,
    )


def is_determined(table: pd.DataFrame, column: str, by_column: str) -> bool:
    """Return whether `column` has one value at each level of `by_column`, as a case's settings do for its name."""
    return bool(table.groupby(by_column, dropna=False)[column].nunique(dropna=False).max() == 1)


def _select_measures(all_measures: list[str], patterns: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the measures to show, and notes on what is omitted."""
    if not patterns:
        measures = all_measures[:_DEFAULT_MEASURE_COUNT]
        note = f"This page shows {len(measures)} of {len(all_measures):,} measures. Choose them with `measures`."
        return measures, [note] if len(all_measures) > len(measures) else []
    measures = []
    notes = []
    for pattern in patterns:
        matches = [measure for measure in all_measures if fnmatchcase(measure, pattern)]
        measures += matches
        if not matches:
            closest_name = find_closest_name(pattern, all_measures)
            notes.append(f"No cell has the measure {pattern!r}; the nearest is {closest_name!r}.")
    return list(dict.fromkeys(measures)), notes


def _build_figure(means: pd.DataFrame, measure: str, factors: list[str], name: str) -> Figure:
    rows = means[means["measure"] == measure]
    points = rows.assign(label=_label_conditions(rows, factors), x=rows["mean"]).head(_MAX_CONDITIONS)
    statistic = "means over seeds, with 95% CIs" if rows["n"].max() > 1 else "one run of each condition"
    caption = f"{measure}: {statistic}."
    if len(rows) > _MAX_CONDITIONS:
        caption += f" The first {_MAX_CONDITIONS} of {len(rows):,} conditions are shown."
    return Figure(name, caption, functools.partial(plots.draw_forest_plot, panels={measure: points}))


def _describe_contrasts(contrasts: pd.DataFrame, contrast: str) -> Iterator[str]:
    for (measure, reference_level), rows in contrasts.groupby(["measure", "against"], sort=False, dropna=False):
        clauses = []
        for level, difference, low, high in rows[[contrast, "difference", "low", "high"]].itertuples(index=False):
            if pd.isna(low):
                verdict = f"differs by {format_number(difference)} (no interval)"
            elif low <= 0 <= high:
                verdict = "does not differ significantly"
            else:
                verdict = f"is {'higher' if difference > 0 else 'lower'} by {format_number(abs(difference))}"
            clauses.append(f"{_format_value(level)} {verdict}")
        reference = f"{contrast} = {_format_value(reference_level)}"
        caveat = " An interval needs several seeds whose results differ." if rows["low"].isna().any() else ""
        yield f"In {measure}, against {reference}: {format_list(clauses, _MAX_LISTED_LEVELS)}.{caveat}"


def _describe_range(means: pd.DataFrame, measure: str, factors: list[str]) -> str:
    rows = means[means["measure"] == measure]
    extremes = rows.assign(label=_label_conditions(rows, factors)).sort_values("mean", kind="stable").iloc[[0, -1]]
    minimum, maximum = (f"{format_number(row.mean)} ({row.label})" for row in extremes.itertuples())
    return f"{measure} ranges from {minimum} to {maximum}."


def _label_conditions(rows: pd.DataFrame, factors: list[str]) -> list[str]:
    """Return a label for each row. A case's name replaces the settings that it determines."""
    if not factors:
        return ["all"] * len(rows)
    if "case" in factors:
        factors = [name for name in factors if name == "case" or not is_determined(rows, name, "case")]
    return [", ".join(map(_label_level, row, row.values())) for row in rows[factors].to_dict("records")]


def _label_level(factor: str, level: Any) -> str:
    is_word = isinstance(level, str) and level[:1].isalpha()
    return level if is_word else f"{factor} {_format_value(level)}"


def _format_value(value: Any) -> str:
    if value == "" or pd.isna(value):
        return "none"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _format_table(table: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {name: table[name].map(format_number if name in _NUMERIC_COLUMNS else _format_value) for name in table}
    )


def _describe_failures(cells: pd.DataFrame) -> Iterator[str]:
    for error, rows in list(cells.groupby("error", sort=False))[:_MAX_NOTES]:
        cell_count = format_count(len(rows), "cell")
        yield f"{cell_count} failed ({format_list(rows['cell'])}), and will be tried again by the next run: {error}"


def _merge_cell_notes(cell_notes: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yield the most frequent notes, each with its number of cells unless all cells have it."""
    note_counts = Counter(note for notes in cell_notes for note in notes)
    for note, count in note_counts.most_common(_MAX_NOTES):
        yield f"In {format_count(count, 'cell')}: {note}" if count < len(cell_notes) else note
    if len(note_counts) > _MAX_NOTES:
        yield f"The cells have {len(note_counts) - _MAX_NOTES:,} more notes, each in its summary.json."
