"""Read a phone map: a two-column file that folds labels into a smaller phone set."""

import os
from collections.abc import Iterator
from importlib import resources

from babblekit.corpus.phone_set import UNLABELLED, classify_non_speech
from babblekit.corpus.phonetics import SILENCE
from babblekit.corpus.text_io import MAX_QUOTED_CHARACTERS, Line, read_table, read_text, split_cells
from babblekit.errors import FileError
from babblekit.runtime.csv_io import unescape_formula

SHIPPED_MAPS = ("timit39",)

_COLUMN_ALIASES = {
    "from": ("old", "source", "original"),
    "to": ("new", "target", "mapped", "folded", "replacement"),
}
_HEADER_WORDS = frozenset(
    {"phone", "phones", "label", "labels", "class", *_COLUMN_ALIASES}.union(*_COLUMN_ALIASES.values())
)


def read_phone_map(source: str | os.PathLike[str]) -> dict[str, str]:
    """Return the phone for each label in a map. `source` is a file, or a name in `SHIPPED_MAPS`.

    Raises:
        FileError: The map is empty, a line does not have two cells, or a label is mapped to two phones.
    """
    path = os.fspath(source)
    if path in SHIPPED_MAPS:
        path = str(resources.files("babblekit") / "data" / f"{path}.csv")
    phone_map: dict[str, str] = {}
    for line_number, cells in _iterate_entries(path):
        if len(cells) != 2:
            cause = f"line {line_number} ({' '.join(cells)[:MAX_QUOTED_CHARACTERS]!r}) is not a label and a phone"
            remedy = f"Write two columns, as in `AX,AH`; map to {SILENCE} for silence and {UNLABELLED} to leave out"
            raise FileError(path, cause, remedy)
        label, target = cells
        phone = classify_non_speech(target) or target
        if phone_map.setdefault(label, phone) != phone:
            raise FileError(path, f"line {line_number} maps {label!r} a second time", "Keep one of the two lines")
    if not phone_map:
        raise FileError(path, "the mapping is empty", "Write two columns, as in `AX,AH`")
    return phone_map


def _iterate_entries(path: str) -> Iterator[Line]:
    """Yield the non-empty cells of each entry: by column name if a header has `from` and `to`, and else in order."""
    if rows := read_table(path, _COLUMN_ALIASES, lambda columns: set(_COLUMN_ALIASES) <= columns):
        for line_number, row in rows:
            yield line_number, [cell for cell in (row["from"], row["to"]) if cell]
        return
    for line_number, text in enumerate(read_text(path).splitlines(), 1):
        cells = [unescape_formula(cell) for cell in split_cells(text) if cell != "->"]
        if not cells or text.startswith("sep="):  # Excel's declaration of the delimiter
            continue
        is_header = {cell.casefold() for cell in cells} <= _HEADER_WORDS
        is_comment = cells[0].startswith("#") and len(cells) != 2  # `#` is also a label of silence
        if not is_header and not is_comment:
            yield line_number, cells
