"""The table and the notes in which every report lists the problems with its input files."""

from collections import Counter
from collections.abc import Sequence

from babblekit.corpus.records import Problem
from babblekit.report.result import Result, Section, Table
from babblekit.report.text import format_count, format_list
from babblekit.runtime.paths import PathShortener
from babblekit.settings import Settings

_KINDS_BY_SEVERITY = ("broken", "clipped", "left out", "note")
_KIND_PREDICATES = {"clipped": "had labels clipped", "left out": "went unused", "note": "had a note"}
_COLUMNS = ("kind", "file", "cause", "remedy")
_MAX_UNFOLDED_ROWS = 10


def list_problems(problems: Sequence[Problem], settings: Settings, *, for_report: bool = True) -> list[dict[str, str]]:
    """Return a row for each problem, the most severe first, without absolute paths.

    A report may be shared, so with `for_report` the files that are neither audio nor labels are counted and not named.
    """
    shortener = PathShortener(settings.inputs, getattr(settings, "corpus", None))
    rows = []
    unnamed_counts: Counter[tuple[str, str]] = Counter()
    for problem in set(problems):
        if for_report and problem.is_unrelated:
            unnamed_counts[problem.kind, problem.cause] += 1
        else:
            rows.append((str(problem.kind), *map(shortener.shorten, (problem.file, problem.cause)), problem.remedy))
    for (kind, cause), file_count in unnamed_counts.items():
        placeholder = f"({format_count(file_count, 'file')}, not named)"
        rows.append((kind, placeholder, cause, "`babblekit check` lists the names"))
    named_rows = [dict(zip(_COLUMNS, row, strict=True)) for row in sorted(rows)]
    return sorted(named_rows, key=lambda row: _KINDS_BY_SEVERITY.index(row["kind"]))


def build_problem_table(rows: list[dict[str, str]]) -> Table:
    """Return the rows of `list_problems` as a table of the report."""
    import pandas as pd

    caption = "Files that were broken, clipped or left out"
    return Table(caption, pd.DataFrame(rows, columns=_COLUMNS), "problems", collapsed=len(rows) > _MAX_UNFOLDED_ROWS)


def describe_problems(problems: Sequence[Problem], settings: Settings) -> list[str]:
    """Return notes that name the broken files and count the other problems."""
    notes = []
    broken_rows = list_problems([problem for problem in problems if problem.kind == "broken"], settings)
    if broken_files := list(dict.fromkeys(row["file"] for row in broken_rows)):
        notes.append(f"Skipped as broken, with any recording that depends on it: {format_list(broken_files)}.")
    clauses = []
    for kind, predicate in _KIND_PREDICATES.items():
        if files := {problem.file for problem in problems if problem.kind == kind}:
            clauses.append(f"{format_count(len(files), 'file')} {predicate}")
    if clauses:
        notes.append(f"{format_list(clauses)}; the table of files gives each reason.")
    return notes


def add_problems(result: Result, problems: Sequence[Problem]) -> Result:
    """Add the table `problems` to `result`, with its notes and its section, and return `result`."""
    table = build_problem_table(list_problems(problems, result.settings))
    result.tables["problems"] = table.rows
    result.notes += describe_problems(problems, result.settings)
    if problems:
        result.sections.append(Section("Files", [table]))
    return result
