"""Decode text files and delimited tables, in the encodings and layouts that editors and spreadsheets write."""

import contextlib
import csv
import io
import math
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice
from typing import Any

import webencodings

from babblekit.corpus import limits
from babblekit.errors import FileError
from babblekit.runtime.csv_io import unescape_formula

SPREADSHEET_SUFFIXES = (".csv", ".tsv")
MISSING_VALUES = frozenset({"", "NA", "N/A", "n/a", "NaN", "nan", "<NA>", "#N/A", "NULL"})
"""How R, pandas and spreadsheets write an empty cell. Case matters, since Na and Nan are names."""
MAX_QUOTED_CHARACTERS = 40
"""How much of a file's text an error message quotes."""
CORRECT_LINE_REMEDY = "Correct that line"

_DELIMITERS = ",\t;|"
_MAX_HEADER_ROW = 20  # title rows may precede the header
_FREE_FORM_CELL = re.compile(r'"((?:[^"]|"")*)"|([^\s,;]+)')

Row = tuple[int, dict[str, str]]
"""A line number, and that line's cells by column name."""
Line = tuple[int, list[str]]
"""A line number, and that line's fields. A plain tuple is the fastest to create."""


class UnreadableFileError(FileError):
    """A file can't be read as text, so nothing is known about its content."""


@contextlib.contextmanager
def convert_read_errors(path: str) -> Iterator[None]:
    """Convert an `OSError` in the block to an `UnreadableFileError` that names `path`."""
    try:
        yield
    except OSError as error:
        cause = f"the file can't be read ({error.strerror})"
        raise UnreadableFileError(path, cause, "Check its name and permissions") from None


def read_bytes(path: str) -> bytes:
    """Return the content of a label file or table, unless it exceeds `limits.MAX_TEXT_BYTES`."""
    with convert_read_errors(path), open(path, "rb", buffering=0) as file:
        if os.fstat(file.fileno()).st_size > limits.MAX_TEXT_BYTES:
            cause = f"the file is over the limit of {limits.MAX_TEXT_BYTES:,} bytes"
            raise UnreadableFileError(path, cause, "Split it")
        return file.readall()


def decode_unicode(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, or UTF-16 if `data` starts with its byte-order mark."""
    text, _ = webencodings.decode(data, "utf-8", errors=errors)
    return text


def read_verbatim(path: str) -> str:
    """Return the text of a UTF-8 or UTF-16 file. Legacy code pages can't be distinguished, so they are refused."""
    try:
        text = decode_unicode(read_bytes(path))
    except UnicodeDecodeError:
        raise UnreadableFileError(path, "the text is not UTF-8", "Save it again as UTF-8") from None
    if "\0" in text:
        raise UnreadableFileError(path, "the file is not UTF-8 text", "Save it again as UTF-8")
    return text


def read_text(path: str) -> str:
    """Return the text of a file in Unicode NFC. A name pasted from a macOS file name has decomposed accents."""
    return unicodedata.normalize("NFC", read_verbatim(path))


def read_fields(path: str, comment_prefixes: str | tuple[str, ...] = ()) -> list[Line]:
    """Return the lines that are neither blank nor comments, split at whitespace."""
    return [
        (line_number, fields)
        for line_number, text in enumerate(read_text(path).splitlines(), 1)
        if (fields := text.split()) and not fields[0].startswith(comment_prefixes)
    ]


def split_cells(line: str) -> list[str]:
    """Split a line at any mix of whitespace, commas and semicolons outside double quotes, and drop empty cells.

    This is for hand-written lists, whose delimiter may differ from line to line. `read_table` needs a single one.
    """
    cells = [(quoted.replace('""', '"') or bare).strip() for quoted, bare in _FREE_FORM_CELL.findall(line)]
    return [cell for cell in cells if cell]


def parse_number(text: str, path: str, line_number: int) -> float:
    """Parse a finite number with a decimal point or comma. Thousands separators are not supported."""
    try:
        value = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        cause = f"line {line_number} has {text[:MAX_QUOTED_CHARACTERS]!r} where a number should be"
        raise FileError(path, cause, CORRECT_LINE_REMEDY)
    return value


def read_table(
    path: str,
    column_aliases: Mapping[str, Collection[str]],
    is_header: Callable[[set[str]], bool],
    *,
    keep_unknown_columns: bool = False,
    unquoted_tsv: bool = False,
) -> Iterator[Row] | None:
    """Detect the delimiter and the header of a table, and iterate over the rows below the header.

    Args:
        path: A table delimited by commas, tabs, semicolons or bars.
        column_aliases: The alternative names of each known column, in lower case with underscores.
        is_header: Whether a row with these column names, after aliases are resolved, is the header.
        keep_unknown_columns: Also return the columns that are not in `column_aliases`.
        unquoted_tsv: Treat quotation marks in a tab-separated table as ordinary characters.

    Returns:
        The non-blank rows, or None if no delimiter gives a header.

    Raises:
        FileError: Two columns resolve to one name or, during iteration, a row is malformed.
    """
    text = read_text(path)
    for delimiter in _DELIMITERS:
        reader = csv.reader(
            io.StringIO(text, newline=None),
            delimiter=delimiter,
            quoting=csv.QUOTE_NONE if unquoted_tsv and delimiter == "\t" else csv.QUOTE_MINIMAL,
            skipinitialspace=True,
            strict=True,
        )
        try:
            for cells in islice(reader, _MAX_HEADER_ROW):
                names = _resolve_column_names(cells, column_aliases)
                columns = [name if keep_unknown_columns or name in column_aliases else "" for name in names]
                if len(cells) > 1 and is_header(set(columns)):
                    if duplicates := [name for name in columns if name and columns.count(name) > 1]:
                        raise FileError(path, f"two columns could be {min(duplicates)!r}", "Rename or remove one")
                    return _iterate_rows(path, reader, columns, cells)
        except csv.Error:
            continue
    return None


def _resolve_column_names(cells: list[str], column_aliases: Mapping[str, Collection[str]]) -> list[str]:
    """Convert header cells to snake case, and replace each alias unless its canonical name is also present."""
    canonical_names = {alias: name for name, aliases in column_aliases.items() for alias in aliases}
    canonical_names |= {name: name for name in column_aliases}
    keys = [re.sub(r"[\W_]+", "_", cell.casefold()).strip("_") for cell in cells]
    return [key if canonical_names.get(key) in keys else canonical_names.get(key, key) for key in keys]


def _iterate_rows(path: str, reader: Any, columns: list[str], header_cells: list[str]) -> Iterator[Row]:
    """Yield the rows of a `csv.reader`, except blank rows and repeated headers. A column named "" is dropped."""
    try:
        for cells in reader:
            if cells == header_cells or not any(cell.strip() for cell in cells):
                continue
            has_extra_cells = any(cell.strip() for cell in cells[len(columns) :])
            has_missing_cells = any(columns[len(cells) :])
            if has_extra_cells or has_missing_cells:
                cause = f"line {reader.line_num} has {len(cells)} cells under {len(columns)} column names"
                remedy = "Give every line all its cells, with quotes around any that hold the separator"
                raise FileError(path, cause, remedy)
            row = {name: unescape_formula(cell.strip()) for name, cell in zip(columns, cells, strict=False) if name}
            yield reader.line_num, row
    except csv.Error as error:
        cause = f"line {reader.line_num} can't be read ({error})"
        raise FileError(path, cause, 'Check its quotes: write " as "" inside them') from None
