"""Read the tables of a ChildProject dataset: its recordings, its children, and its index of annotations."""

import datetime
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from babblekit.corpus.discovery import CorpusFile
from babblekit.corpus.formats.tables import shift_intervals
from babblekit.corpus.project_layout import ChildProject
from babblekit.corpus.records import Interval, Labels, Problem, Tier, Turn
from babblekit.corpus.speaker_codes import AMBIGUOUS_CHILD_CODE, LENA_NON_VOICE_CODES
from babblekit.corpus.text_io import MAX_QUOTED_CHARACTERS, MISSING_VALUES, Row, parse_number, read_table
from babblekit.errors import FileError

_MILLISECONDS_PER_SECOND = 1000
_INDEX_TIME_COLUMNS = ("time_seek", "range_onset", "range_offset")
_SPEAKER_COLUMNS = ("lena_speaker", "speaker_type", "speaker_id")  # in order of preference
_SPEAKER_TYPES = ("CHI", "OCH", "FEM", "MAL", "SPEECH")
_CONVERTED_STEM = re.compile(r"(?P<recording>.+)_\d+_\d+")
_ISO_DATE = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[T ].*)?")


class IndexEntry(NamedTuple):
    """The part of one recording that an annotation file covers.

    Attributes:
        audio: The recording.
        offset: The seconds to add to the file's times.
        start: The start of the annotated range in the recording, in seconds.
        end: Its end.
        rttm_name: The recording's name in an RTTM file, if the index gives one.
    """

    audio: CorpusFile
    offset: float = 0
    start: float = 0
    end: float = math.inf
    rttm_name: str = ""

    def align_labels(self, labels: Labels) -> Labels:
        """Return `labels` in the recording's time, clipped to the annotated range."""
        return replace(
            labels,
            phones=[Tier(speaker, self._align_intervals(intervals)) for speaker, intervals in labels.phones],
            words=[Tier(speaker, self._align_intervals(intervals)) for speaker, intervals in labels.words],
            turns=[Turn(*interval) for interval in self._align_intervals(labels.turns)],
            is_partial=True,
        )

    def _align_intervals(self, intervals: Iterable[Interval]) -> list[Interval]:
        return [
            (max(start, self.start), min(end, self.end), text)
            for start, end, text in shift_intervals(intervals, self.offset)
            if end > self.start and start < self.end
        ]


def read_recording_rows(project: ChildProject, problems: list[Problem]) -> list[Row]:
    """Return the dataset's recordings as rows of a plain recordings.csv, with the column `discard` added.

    The speaker is the child's ID, and the age is the time from `child_dob` to `date_iso`.

    Raises:
        FileError: A table lacks its key column, or a date is not in ISO format.
    """
    children = _read_merged_tables(project, "children", "child_id")
    rows = []
    undated_count = 0
    for name, (line_number, cells) in _read_merged_tables(project, "recordings", "recording_filename").items():
        _, child = children.get(cells.get("child_id", ""), (0, {}))
        audio = project.find_audio(name)
        row = {
            "recording": audio.name if audio else name,
            "speaker": cells.get("speaker") or cells.get("child_id", ""),
            "language": cells.get("language") or child.get("language", ""),
            "discard": "1" if {cells.get("discard"), child.get("discard")} & {"1", "1.0"} else "",
        }
        if "date_iso" in cells and "child_dob" in child:
            age = datetime.date.fromisoformat(cells["date_iso"]) - datetime.date.fromisoformat(child["child_dob"])
            row["age_days"] = str(age.days)
        else:
            undated_count += 1
        rows.append((line_number, row))
    listed_names = {row["recording"] for _, row in rows}
    for audio in project.audio_by_key.values():
        if audio.name not in listed_names:
            problems.append(Problem("note", audio.path, "metadata/recordings.csv omits it, so it has no child or age"))
    if undated_count:
        cause = (
            f"the age is unknown for {undated_count} of its recordings, which lack date_iso or the child's child_dob"
        )
        problems.append(Problem("note", _list_tables(project, "recordings")[0].path, cause))
    return rows


def read_annotation_index(project: ChildProject) -> dict[str, list[IndexEntry]]:
    """Return the entries of `metadata/annotations.csv`, by the path of each file below `annotations/`.

    A file whose recordings are all absent from the corpus has an empty list.
    """
    index: dict[str, list[IndexEntry]] = defaultdict(list)
    for file in _list_tables(project, "annotations"):
        for line_number, cells in _read_cells(file.path, "set", "recording_filename", *_INDEX_TIME_COLUMNS):
            offset, start, end = (_parse_seconds(cells, name, file.path, line_number) for name in _INDEX_TIME_COLUMNS)
            audio = project.find_audio(cells.get("recording_filename", ""))
            raw_entries = index[f"{cells.get('set')}/raw/{cells.get('raw_filename')}"]
            converted_entries = index[f"{cells.get('set')}/converted/{cells.get('annotation_filename')}"]
            if audio:
                end = end or math.inf  # early versions wrote 0 for the whole recording
                raw_entries.append(IndexEntry(audio, offset, start, end, cells.get("filter", "")))
                converted_entries.append(IndexEntry(audio))
    return dict(index)


def find_unindexed_audio(project: ChildProject, subdirectory: tuple[str, ...], stem: str) -> CorpusFile | None:
    """Return the audio of a converted annotation, which is named RECORDING_ONSET_OFFSET, or None."""
    match = _CONVERTED_STEM.fullmatch(stem)
    return project.audio_by_key.get("/".join((*subdirectory, match["recording"] if match else stem)))


def read_converted_turns(path: str) -> Labels | None:
    """Read a table of segments in ChildProject's standard form, or return None. Rows without a speaker give no turn."""
    rows = _try_read_cells(path, "segment_onset", "segment_offset")
    if rows is None:
        return None
    labels = Labels(path, key_child_codes=(AMBIGUOUS_CHILD_CODE,))
    for line_number, cells in rows:
        if cells.get("speaker_type", AMBIGUOUS_CHILD_CODE).upper() not in _SPEAKER_TYPES:
            cause = f"line {line_number} has the speaker_type {cells['speaker_type'][:MAX_QUOTED_CHARACTERS]!r}"
            raise FileError(path, cause, f"Write {', '.join(_SPEAKER_TYPES)} or NA")
        speaker = next((cells[name] for name in _SPEAKER_COLUMNS if name in cells), None)
        if speaker and speaker not in LENA_NON_VOICE_CODES:
            start = _parse_seconds(cells, "segment_onset", path, line_number)
            labels.turns.append(Turn(start, _parse_seconds(cells, "segment_offset", path, line_number), speaker))
    return labels


def _list_tables(project: ChildProject, name: str) -> list[CorpusFile]:
    """Return `metadata/NAME.csv`, and then the tables in `metadata/NAME/`, which override it in alphabetical order."""
    return [
        file
        for file in project.metadata_files
        if (directory := project.get_relative_directory(file))[1:2] == (name,)
        or (len(directory) == 1 and file.stem == name)
    ]


def _read_merged_tables(project: ChildProject, name: str, key_column: str) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    for table_index, file in enumerate(_list_tables(project, name)):
        if table_index and not os.path.exists(file.path):  # confidential tables are often not downloaded
            continue
        cells_by_key: dict[str, dict[str, str]] = {}
        for line_number, cells in _read_cells(file.path, key_column):
            for column in cells.keys() & {"date_iso", "child_dob"}:
                cells[column] = _normalise_date(cells[column], column, file.path, line_number)
            if key_column not in cells:
                continue
            if cells_by_key.setdefault(cells[key_column], cells) != cells:
                cause = f"line {line_number} has the {key_column} of an earlier line"
                raise FileError(file.path, cause, "Keep one of the lines")
            _, merged_cells = rows.setdefault(cells[key_column], (line_number, {}))
            merged_cells.update(cells)
    return rows


def _read_cells(path: str, *required_columns: str) -> Iterator[Row]:
    rows = _try_read_cells(path, *required_columns)
    if rows is None:
        cause = f"it lacks one of ChildProject's columns {', '.join(required_columns)}"
        raise FileError(path, cause, "Correct its header line")
    return rows


def _try_read_cells(path: str, *required_columns: str) -> Iterator[Row] | None:
    """Iterate over the rows of a table without their missing values, or return None if it lacks a column."""
    rows = read_table(path, {}, lambda columns: columns.issuperset(required_columns), keep_unknown_columns=True)
    if rows is None:
        return None
    return ((number, {name: text for name, text in row.items() if text not in MISSING_VALUES}) for number, row in rows)


def _parse_seconds(cells: dict[str, str], column: str, path: str, line_number: int) -> float:
    text = cells.get(column, "")
    milliseconds = parse_number(text, path, line_number)
    if not milliseconds.is_integer() or re.search(r"\d[.,]\d{3}$", text):  # 1,500 may have a thousands separator
        cause = f"line {line_number} has the {column} {text!r}, which is not a whole number of milliseconds"
        raise FileError(path, cause, "Write it in milliseconds, without separators")
    return milliseconds / _MILLISECONDS_PER_SECOND


def _normalise_date(text: str, column: str, path: str, line_number: int) -> str:
    """Return a date as YYYY-MM-DD. The message omits the value, since a date of birth identifies a child."""
    try:
        if match := _ISO_DATE.fullmatch(text):
            return datetime.date(*map(int, match.groups())).isoformat()
    except ValueError:
        pass
    cause = f"line {line_number} has a {column} that is not a date in the form YYYY-MM-DD"
    raise FileError(path, cause, "Write the year first, or NA for a date that is not known")
