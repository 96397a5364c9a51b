"""The tables across an experiment's cells: every measure, its mean over seeds, and paired contrasts."""

import csv
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from babblekit.metrics.intervals import compute_mean_intervals
from babblekit.report.pages import experiment as experiment_page
from babblekit.report.result import Result
from babblekit.runs.experiment import Experiment
from babblekit.runtime import hashing
from babblekit.runtime.csv_io import format_csv


def summarise_experiment(
    experiment: Experiment, names: Sequence[str], cell_directories: Mapping[str, Path], errors: Mapping[str, str]
) -> Result:
    """Collect the cells' results.

    Args:
        experiment: The experiment.
        names: The name of each of its cells, in order.
        cell_directories: The run directory of each finished cell, by name.
        errors: The error message of each failed cell, by name.
    """
    summaries = {}
    cell_rows = []
    result_rows = []
    finished_cells = []
    for cell_id, (name, cell) in enumerate(zip(names, experiment.cells, strict=True), 1):
        labels = {"cell": cell_id, **cell.labels}
        if name not in cell_directories:
            cell_rows.append(labels | {"status": "failed", "folder": None, "error": errors[name]})
            continue
        summaries[name] = json.loads((cell_directories[name] / "summary.json").read_bytes())
        cell_rows.append(labels | {"status": "done", "folder": f"cells/{name}", "error": None})
        finished_cells.append((labels, cell_directories[name]))
        for measure, value in _flatten_headline(summaries[name]["headline"]):
            result_rows.append(labels | {"measure": measure, "value": value})

    options = experiment.options
    label_names = list(experiment.cells[0].labels)
    factors = [name for name in label_names if name != "seed"]
    results = pd.DataFrame(result_rows, columns=["cell", *label_names, "measure", "value"])
    means = compute_mean_intervals(results, [*factors, "measure"], "value")
    tables = {"results": results, "means": means, "cells": pd.DataFrame(cell_rows)}
    if options.contrast in factors and results[options.contrast].nunique(dropna=False) > 1:
        tables["contrasts"] = _compute_contrasts(results, options.contrast, label_names)

    result = experiment_page.build_report(
        experiment,
        tables,
        title=options.title or experiment.name,
        description=options.about,
        factors=factors,
        contrast=options.contrast,
        measure_patterns=options.measures,
        cell_notes=[summary["notes"] for summary in summaries.values()],
    )
    result.headline = {"cells": len(cell_rows), "failed": len(cell_rows) - len(finished_cells)}
    result.input_digest = hashing.hash_repr([summary["input_digest"] for summary in summaries.values()])
    for table_name in options.tables:
        if text := _concatenate_tables(table_name, finished_cells):
            result.files[f"tables/all_{table_name}.csv"] = text
        else:
            result.notes.append(f"No cell has a table {table_name!r}.")
    return result


def _flatten_headline(headline: Any, path: str = "") -> Iterator[tuple[str, float]]:
    """Yield each number in nested dicts and lists, with its keys joined by slashes."""
    if isinstance(headline, list):
        headline = dict(enumerate(headline))
    if isinstance(headline, dict):
        for key, value in headline.items():
            yield from _flatten_headline(value, f"{path}/{key}" if path else str(key))
    elif isinstance(headline, int | float):
        yield path, float(headline)


def _compute_contrasts(results: pd.DataFrame, contrast: str, label_names: list[str]) -> pd.DataFrame:
    """Compute the paired difference between each level of `contrast` and its first level, with a 95% CI.

    Seeds are the replicates. Differences are first averaged over the other factors.
    """
    pairing_keys = [
        name for name in label_names if name != contrast and not experiment_page.is_determined(results, name, contrast)
    ]
    is_reference = pd.factorize(results[contrast], use_na_sentinel=False)[0] == 0  # `==` is false for an unset level
    reference = results[is_reference][[*pairing_keys, "measure", "value"]]
    pairs = results[~is_reference].merge(reference, on=[*pairing_keys, "measure"], suffixes=("", "_reference"))
    pairs["difference"] = pairs["value"] - pairs["value_reference"]
    group_keys = [contrast, "measure"]
    replicate_keys = [*group_keys, "seed"] if "seed" in label_names else group_keys
    replicates = pairs.groupby(replicate_keys, sort=False, dropna=False)["difference"].mean().reset_index()
    contrasts = compute_mean_intervals(replicates, group_keys, "difference").rename(columns={"mean": "difference"})
    contrasts.insert(1, "against", results[contrast].iloc[0])
    return contrasts


def _concatenate_tables(table_name: str, cells: Sequence[tuple[dict[str, Any], Path]]) -> str:
    """Return the table `table_name` of every cell as one CSV text, with the cell's labels first, or "" if none has it.

    The text of each row is copied, so no value is rounded or escaped twice.
    """
    rows: list[dict[str, str]] = []
    for labels, cell_directory in cells:
        path = cell_directory / "tables" / f"{table_name}.csv"
        if not path.is_file():
            continue
        with open(path, encoding="utf-8", newline="") as file:
            reader = csv.DictReader(file)
            label_columns = [f"cell_{name}" if name in (reader.fieldnames or ()) else name for name in labels]
            (label_row,) = csv.DictReader(io.StringIO(format_csv(label_columns, [list(labels.values())]), newline=""))
            rows += [label_row | row for row in reader]
    if not rows:
        return ""
    buffer = io.StringIO(newline="")
    writer = csv.DictWriter(buffer, list(dict.fromkeys(column for row in rows for column in row)), restval="NA")
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue()
