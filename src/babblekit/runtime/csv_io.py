"""CSV output in which a spreadsheet does not evaluate users' text as a formula."""

import csv
import io
from collections.abc import Iterable, Sequence
from os import PathLike
from typing import TextIO

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_MAX_SAMPA_LABEL_LENGTH = 3
_PHONE_COLUMNS = frozenset({"phone", "predicted"})


def escape_formula(text: str, *, is_phone: bool = False) -> str:
    """Prefix an apostrophe to text that would be a formula. SAMPA phones such as `@U` are harmless, and unchanged."""
    is_sampa_label = is_phone and text.startswith("@") and len(text) <= _MAX_SAMPA_LABEL_LENGTH
    if text.startswith(_FORMULA_PREFIXES) and not is_sampa_label:
        return "'" + text
    return text


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `escape_formula` added."""
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA_PREFIXES) else cell


def write_csv(path: str | PathLike[str], columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table in UTF-8 with R's conventions: `NA`, `TRUE` and `FALSE`. Floats have 12 significant digits."""
    with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        _write_rows(file, columns, rows)


def format_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return the text that `write_csv` would write."""
    buffer = io.StringIO(newline="")
    _write_rows(buffer, columns, rows)
    return buffer.getvalue()


def _write_rows(file: TextIO, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    is_phone_column = [column in _PHONE_COLUMNS for column in columns]
    writer = csv.writer(file)
    writer.writerow(escape_formula(column, is_phone=True) for column in columns)  # users' headers are all phones
    writer.writerows(map(_format_cell, row, is_phone_column) for row in rows)


def _format_cell(value: object, is_phone: bool) -> object:
    if isinstance(value, str):
        return escape_formula(value, is_phone=is_phone)
    if value is None or value != value:
        return "NA"
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    return f"{value:.12g}" if isinstance(value, float) else value
