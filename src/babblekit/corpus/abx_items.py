"""The items that the ABX task compares: a corpus's triphones, or those of a ZeroSpeech `.item` file."""

import csv
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pandas as pd

from babblekit.corpus import limits
from babblekit.corpus.audio_suffixes import AUDIO_SUFFIXES
from babblekit.corpus.corpus import Corpus
from babblekit.corpus.phonetics import SILENCE
from babblekit.corpus.records import Recording
from babblekit.corpus.text_io import CORRECT_LINE_REMEDY, Row, parse_number, read_table, read_text
from babblekit.errors import FileError

_MAX_TRIPHONE_GAP_SECONDS = 0.011
_MIN_SENTENCE_PAUSE_SECONDS = 0.3
_ITEM_HEADER = "#file onset offset #phone prev-phone next-phone speaker"
# In ZeroSpeech's order. R reads `#file` as `X.file`, and `abx` writes `recording`, `start` and `end` in items.csv.
_COLUMN_ALIASES = {
    "file": ("x_file", "recording", "filename", "file_name", "file_id"),
    "onset": ("start", "begin", "start_time"),
    "offset": ("end", "stop", "end_time"),
    "phone": ("x_phone", "phoneme"),
    "prev_phone": ("previous", "prev", "previous_phone"),
    "next_phone": ("next",),
    "speaker": ("x_speaker", "speaker_id", "talker"),
}
_COLUMNS_BY_ALIAS = {alias: name for name, aliases in _COLUMN_ALIASES.items() for alias in aliases}
_DELIMITERS = "\t;,|"
_SPACED_FIELD = re.compile(r'"([^"]*)"(?!\S)|(\S+)')  # an unpaired quotation mark is SAMPA's primary stress


class _Item(NamedTuple):
    """One row of an item table. `start` and `end` are in seconds and span the whole triphone."""

    recording: str
    start: float
    end: float
    phone: str
    previous: str
    next: str
    speaker: str
    sentence: str
    """A and X of an ABX triple never have the same value."""


def find_triphones(recordings: Iterable[Recording]) -> pd.DataFrame:
    """Return an item for each phone that one speaker produces between two other phones without a pause.

    Returns:
        A table with the columns recording, start, end, phone, previous, next, speaker and sentence.
    """
    items = [
        item
        for recording in recordings
        for speaker in recording.speakers
        for item in _iterate_triphones(recording, speaker)
    ]
    return pd.DataFrame(items, columns=list(_Item._fields))


def _iterate_triphones(recording: Recording, speaker: str) -> Iterator[_Item]:
    """Yield one speaker's triphones. In a long recording, each pause starts a new sentence."""
    segments = [segment for segment in recording.segments if segment.speaker == speaker and segment.phone != SILENCE]
    sentence_id = recording.get_sentence_id(speaker)
    pause_count = 0
    for left, centre, right in zip(segments, segments[1:], segments[2:], strict=False):
        left_gap = centre.start - left.end
        right_gap = right.start - centre.end
        if left_gap > _MIN_SENTENCE_PAUSE_SECONDS and not recording.is_short:
            pause_count += 1
        if max(left_gap, right_gap) < _MAX_TRIPHONE_GAP_SECONDS:
            sentence = f"{sentence_id} {pause_count}"
            yield _Item(recording.name, left.start, right.end, centre.phone, left.phone, right.phone, speaker, sentence)


def read_items(path: str, corpus: Corpus) -> pd.DataFrame:
    """Read a ZeroSpeech `.item` file as a table like that of `find_triphones`.

    Fields are separated by whitespace, or as in CSV or TSV. Columns are identified by the header or, without one, by
    ZeroSpeech's order. A recording is named by its path in the corpus, or by its stem if that and the speaker identify
    it. Its extension is optional.

    Raises:
        FileError: The file has no items, or a line is malformed, names no single recording or lies outside its audio.
    """
    rows = read_table(path, _COLUMN_ALIASES, _is_item_header) or _iterate_plain_rows(path)
    recordings_by_name, recordings_by_name_and_speaker = _index_recordings(corpus)
    items = []
    for line_number, row in rows:
        if empty_columns := [column for column in _COLUMN_ALIASES if not row[column]]:
            raise FileError(path, f"line {line_number} has no {empty_columns[0]}", "Fill in that cell")
        name, onset, offset, phone, previous_phone, next_phone, speaker = [row[column] for column in _COLUMN_ALIASES]
        stem, suffix = os.path.splitext(name)
        if name not in recordings_by_name and suffix.lower() in AUDIO_SUFFIXES:
            name = stem
        matches = recordings_by_name_and_speaker.get((name, speaker)) or recordings_by_name.get(name, [])
        if len(matches) != 1:
            reason = "could mean several recordings" if matches else "is not in the corpus"
            cause = f"line {line_number} is about {name!r}, which {reason}"
            raise FileError(path, cause, "Give its path in the corpus")
        (recording,) = matches
        start = parse_number(onset, path, line_number)
        end = parse_number(offset, path, line_number)
        if not 0 <= start < end <= recording.duration + limits.MAX_OVERRUN_SECONDS:
            cause = f"line {line_number} runs from {start:g} to {end:g} s, and its audio lasts {recording.duration:g} s"
            raise FileError(path, cause, "Give times in seconds")
        # The file defines the task, so each item is a sentence of its own: any other item may be its X.
        items.append(_Item(recording.name, start, end, phone, previous_phone, next_phone, speaker, str(line_number)))
    if not items:
        raise FileError(path, "it holds no items", f"Write a line of `{_ITEM_HEADER}` for each")
    return pd.DataFrame(items, columns=list(_Item._fields))


def _is_item_header(columns: set[str]) -> bool:
    return columns.issuperset(_COLUMN_ALIASES)


def _iterate_plain_rows(path: str) -> Iterator[Row]:
    """Yield the rows of a file that is separated by whitespace or has no header."""
    columns = list(_COLUMN_ALIASES)
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip(_DELIMITERS + " "):
            continue
        fields = _split_fields(line, len(columns))
        keys = [re.sub(r"[\W_]+", "_", field.casefold()).strip("_") for field in fields]
        names = [_COLUMNS_BY_ALIAS.get(key, key) for key in keys]
        if _is_item_header(set(keys)):
            columns = keys
        elif _is_item_header(set(names)):
            columns = names
        elif len(fields) == len(columns):
            yield line_number, dict(zip(columns, fields, strict=True))
        else:
            raise FileError(path, f"line {line_number} is not `{_ITEM_HEADER}`", CORRECT_LINE_REMEDY)


def _split_fields(line: str, field_count: int) -> list[str]:
    """Split a line at the delimiter that gives `field_count` fields, or else at whitespace."""
    for delimiter in _DELIMITERS:
        if field_count - 1 <= line.count(delimiter) and len(line) <= csv.field_size_limit():
            fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if len(fields) == field_count:
                return [field.strip() for field in fields]
    return [quoted or bare for quoted, bare in _SPACED_FIELD.findall(line)]


def _index_recordings(corpus: Corpus) -> tuple[dict[str, list[Recording]], dict[tuple[str, str], list[Recording]]]:
    """Index the recordings by stem and by full name, and again by each of those with the speaker."""
    recordings_by_name = defaultdict(list)
    for recording in corpus:
        _, _, stem = recording.name.rpartition("/")
        recordings_by_name[stem].append(recording)
    recordings_by_name.update({recording.name: [recording] for recording in corpus})
    recordings_by_name_and_speaker = defaultdict(list)
    for name, recordings in recordings_by_name.items():
        for recording in recordings:
            recordings_by_name_and_speaker[name, recording.speaker].append(recording)
    return recordings_by_name, recordings_by_name_and_speaker
