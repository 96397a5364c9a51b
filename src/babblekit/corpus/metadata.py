"""recordings.csv: the speaker, the language and the child's age for each recording."""

import itertools
import re
from collections.abc import Collection
from typing import NamedTuple

from babblekit.corpus.discovery import CorpusFile, CorpusLayout
from babblekit.corpus.formats import childproject, tables
from babblekit.corpus.records import Problem
from babblekit.corpus.text_io import (
    MAX_QUOTED_CHARACTERS,
    MISSING_VALUES,
    SPREADSHEET_SUFFIXES,
    Row,
    parse_number,
    read_table,
)
from babblekit.errors import FileError

MAX_AGE_MONTHS = 1500
_DAYS_PER_MONTH = 365.25 / 12
_MONTHS_PER_UNIT = {"age_months": 1, "age_weeks": 7 / _DAYS_PER_MONTH, "age_days": 1 / _DAYS_PER_MONTH, "age_years": 12}
_CHAT_AGE = re.compile(r"(\d{1,3});(?:(0?\d|1[01])(?:\.([0-2]?\d|3[01])?)?)?")


def _list_age_aliases(*units: str) -> list[str]:
    combinations = itertools.product(("", "child_", "infant_"), ("age_", "age_in_", "age"), units)
    return ["".join(parts) for parts in combinations]


_COLUMN_ALIASES = {
    "recording": tables.RECORDING_ALIASES,
    "speaker": tables.SPEAKER_ALIASES,
    "language": ("lang", "language_code"),
    "age_months": (*_list_age_aliases("months", "month", "mos", "mo", "mths", "m"), "months", "month_age"),
    "age_weeks": _list_age_aliases("weeks", "wks"),
    "age_days": _list_age_aliases("days"),
    "age_years": _list_age_aliases("years", "yrs"),
    "age": ("child_age", "infant_age"),
}


class RecordingMetadata(NamedTuple):
    """One row of recordings.csv."""

    speaker: str = ""
    language: str | None = None
    age_months: float | None = None


def is_metadata_file(file: CorpusFile) -> bool:
    """Return whether `file` is a recordings.csv or recordings.tsv."""
    return file.stem.casefold() == "recordings" and file.suffix in SPREADSHEET_SUFFIXES


def read_metadata(layout: CorpusLayout) -> tuple[dict[str, RecordingMetadata], dict[str, str]]:
    """Read every recordings.csv of a corpus, and add what is wrong with them to `layout.problems`.

    The recordings that a ChildProject dataset discards are removed from `layout.audio_files`.

    Returns:
        The metadata by recording name; and for each recording whose row is unusable, the path of that table.
    """
    metadata: dict[str, RecordingMetadata] = {}
    broken_sources: dict[str, str] = {}
    discarded_names = set()
    for file in filter(is_metadata_file, layout.other_files):
        project = layout.projects.get(file.directory[:-1]) if file.directory[-1:] == ("metadata",) else None
        try:
            rows = childproject.read_recording_rows(project, layout.problems) if project else _read_rows(layout, file)
        except FileError as error:
            layout.problems.append(Problem.from_error(error))
            broken_sources |= {audio.name: file.path for audio in layout.find_audio_in_scope(file)}
            continue
        for line_number, row in rows:
            try:
                audio = layout.find_named_audio(row["recording"], file)
                if audio is None:
                    cause = f"line {line_number} is about {row['recording']!r}, which is not in the corpus"
                    layout.problems.append(Problem("note", file.path, cause))
                    continue
                if project and row["discard"]:
                    layout.problems.append(Problem("left out", audio.path, "the dataset's metadata discards it"))
                    discarded_names.add(audio.name)
                    continue
                entry = _parse_row(row, file.path, line_number)
                if metadata.setdefault(audio.name, entry) != entry:
                    cause = f"line {line_number} describes {audio.name!r} a second time"
                    raise FileError(file.path, cause, "Keep one of the lines")
            except FileError as error:
                layout.problems.append(Problem.from_error(error))
                broken_sources |= {audio.name: file.path for audio in layout.find_all_named(row["recording"], file)}
    layout.audio_files = [audio for audio in layout.audio_files if audio.name not in discarded_names]
    return metadata, broken_sources


def _read_rows(layout: CorpusLayout, file: CorpusFile) -> list[Row]:
    """Return the rows with their line numbers, and report the columns that are not used."""
    table = read_table(file.path, _COLUMN_ALIASES, _is_header, keep_unknown_columns=True)
    if table is None:
        cause = "it lacks the column `recording` with one of `speaker`, `language` and `age_months`"
        raise FileError(file.path, cause, "Add a header line with those names")
    rows = list(table)
    columns = list(rows[0][1]) if rows else []
    age_column = _get_age_column(columns)
    if unused_columns := [name for name in columns if name not in ("recording", "speaker", "language", age_column)]:
        cause = f"these columns are not used: {', '.join(unused_columns)}"
        remedy = "The columns that are read are recording, speaker, language and age_months"
        layout.problems.append(Problem("note", file.path, cause, remedy))
    if age_column == "age":
        ages = (row["age"] for _, row in rows if row["age"] not in MISSING_VALUES)
        if (age := next((age for age in ages if ";" not in age), None)) is not None:
            remedy = "Rename it to age_months, age_weeks, age_days or age_years, or write ages as in CHAT: 0;06.15"
            cause = f"the column `age` has {age[:MAX_QUOTED_CHARACTERS]!r}, whose unit is not known"
            raise FileError(file.path, cause, remedy)
    return rows


def _is_header(columns: set[str]) -> bool:
    return "recording" in columns and len(columns & _COLUMN_ALIASES.keys()) > 1


def _get_age_column(columns: Collection[str]) -> str | None:
    return next((name for name in (*_MONTHS_PER_UNIT, "age") if name in columns), None)


def _parse_row(row: dict[str, str], path: str, line_number: int) -> RecordingMetadata:
    cells = {name: text for name, text in row.items() if text not in MISSING_VALUES}
    age_column = _get_age_column(row)
    age_months = _parse_age(cells[age_column], age_column, path, line_number) if age_column in cells else None
    return RecordingMetadata(cells.get("speaker", ""), cells.get("language"), age_months)


def _parse_age(text: str, column: str, path: str, line_number: int) -> float | None:
    """Return months from a number in the unit of `column`, or from CHAT's `years;months.days`."""
    if text.upper() in ("NA", "N/A", "NAN"):
        return None
    excerpt = text[:MAX_QUOTED_CHARACTERS]
    if ";" in text:
        if not (match := _CHAT_AGE.fullmatch(text)):
            cause = f"line {line_number} has the age {excerpt!r}, which is not years;months.days"
            raise FileError(path, cause, "Write it as in 0;06.15")
        years, months, days = (int(part or 0) for part in match.groups())
        age_months = 12 * years + months + days / _DAYS_PER_MONTH
    else:
        age_months = parse_number(text, path, line_number) * _MONTHS_PER_UNIT[column]
    if not 0 <= age_months <= MAX_AGE_MONTHS:
        cause = f"line {line_number} has the age {excerpt!r}, outside 0 to {MAX_AGE_MONTHS:,} months"
        raise FileError(path, cause, "Correct it, or write NA for an age that is not known")
    return age_months
