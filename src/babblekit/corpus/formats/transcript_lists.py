"""Read files with the transcripts of many recordings: tables, and lists as in LibriSpeech, Kaldi and Festival."""

import math
import os
import re
from collections import Counter
from typing import NamedTuple

from babblekit.corpus.formats.tables import RECORDING_ALIASES, SPEAKER_ALIASES
from babblekit.corpus.text_io import (
    CORRECT_LINE_REMEDY,
    MAX_QUOTED_CHARACTERS,
    MISSING_VALUES,
    parse_number,
    read_fields,
    read_table,
    read_text,
)
from babblekit.errors import FileError

KALDI_TEXT_NAME = "text"
KALDI_COMPANION_NAMES = frozenset({"segments", "utt2spk", "wav.scp"})
"""The files beside Kaldi's `text` that are read with it."""

_COLUMN_ALIASES = {
    "recording": RECORDING_ALIASES,
    "text": ("transcript", "transcription", "sentence", "prompt", "words", "word"),
    "speaker": SPEAKER_ALIASES,
    "client_id": (),  # Common Voice's speaker
    "start": ("begin", "onset", "start_s", "start_time", "tmin"),
    "end": ("stop", "offset", "end_s", "end_time", "tmax"),
}
_FESTIVAL_LINE = re.compile(r'\(\s*(\S+)\s+"(.*)"\s*\)')
_SPHINX_LINE = re.compile(r"<s>(.*)</s>\s*\((\S+)\)")
_NAME_AND_TEXT = re.compile(r'(?:"([^"]+)"|([^\s,;:]+))[\s,;:]*(.*)')
_KALDI_END_OF_RECORDING = -1


class TranscriptRow(NamedTuple):
    """One utterance in a table or a list.

    Attributes:
        recording_names: The names by which the file refers to the recording, in order of preference.
        text: The transcript as written.
        start: Seconds from the start of the recording, or None.
        end: The same for the utterance's end. It is infinite for an utterance that lasts until the recording ends.
        speaker: The speaker's name, or None.
        is_prompt: Whether the speaker read `text` aloud, so that its parentheses are not remarks.
    """

    recording_names: tuple[str, ...]
    text: str
    start: float | None = None
    end: float | None = None
    speaker: str | None = None
    is_prompt: bool = False


def read_transcript_table(path: str) -> list[TranscriptRow] | None:
    """Read a table with the columns `recording` and `text`, or return None if it lacks them.

    The columns `start` and `end` are used if any recording has several rows. In a table of clips, they usually refer
    to the recording that the clips were cut from.
    """
    # Sentences contain quotation marks, which neither a hand-written TSV file nor Common Voice escapes.
    table = read_table(path, _COLUMN_ALIASES, lambda columns: {"recording", "text"} <= columns, unquoted_tsv=True)
    if table is None:
        return None
    numbered_rows = list(table)
    spans = {(row["recording"], row["start"], row["end"]) for _, row in numbered_rows if {"start", "end"} <= set(row)}
    is_timed = max(Counter(name for name, _, _ in spans).values(), default=0) > 1
    rows = []
    for line_number, row in numbered_rows:
        start, end = _parse_span(row["start"], row["end"], path, line_number) if is_timed else (None, None)
        speaker = row.get("speaker", row.get("client_id", "")).strip('"')
        rows.append(
            TranscriptRow(
                recording_names=(row["recording"].strip('"'),),
                text=row["text"],
                start=start,
                end=end,
                speaker=None if speaker in MISSING_VALUES else speaker,
                is_prompt="client_id" in row,
            )
        )
    return rows


def read_transcript_list(path: str) -> list[TranscriptRow]:
    """Read lines of a recording's name and its text, without a header. Kaldi's `text` is read with its companions."""
    rows = [_parse_list_line(line.strip()) for line in read_text(path).splitlines() if line.strip(" \t,;|")]
    if os.path.basename(path) != KALDI_TEXT_NAME:
        return rows
    directory = os.path.dirname(path)
    segments_path = os.path.join(directory, "segments")
    segments = _read_kaldi_table(segments_path, "UTTERANCE RECORDING START END")
    speakers = _read_kaldi_table(os.path.join(directory, "utt2spk"), "UTTERANCE SPEAKER")
    audio_sources = _read_kaldi_table(os.path.join(directory, "wav.scp"), "RECORDING FILE")
    kaldi_rows = []
    for row in rows:
        (utterance_id,) = row.recording_names
        recording_id = utterance_id
        if segments:
            if utterance_id not in segments:
                cause = f"it lacks the utterance {utterance_id[:MAX_QUOTED_CHARACTERS]!r}, which `text` has"
                raise FileError(segments_path, cause, "Add its line, or remove it from `text`")
            line_number, (recording_id, start_text, end_text, *_) = segments[utterance_id]
            start, end = _parse_span(start_text, end_text, segments_path, line_number)
            if (start, end) != (0, math.inf):
                row = row._replace(start=start, end=end)
        # Kaldi's convention for unknown speakers is to make each utterance its own speaker.
        if utterance_id in speakers and (speaker := speakers[utterance_id][1][0]) != utterance_id:
            row = row._replace(speaker=speaker)
        # An entry of wav.scp is a path, or a command that has the path among its arguments and is never run.
        _, source_fields = audio_sources.get(recording_id, (0, []))
        paths = [field.strip("'\"") for field in (" ".join(source_fields), *source_fields) if "." in field]
        kaldi_rows.append(row._replace(recording_names=(*paths, recording_id)))
    return kaldi_rows


def _parse_list_line(line: str) -> TranscriptRow:
    if match := _FESTIVAL_LINE.fullmatch(line):
        return TranscriptRow((match[1],), match[2], is_prompt=True)
    if match := _SPHINX_LINE.fullmatch(line):
        return TranscriptRow((match[2],), match[1])
    delimiter = "|" if "|" in line else "\t"
    name, *fields = line.split(delimiter)
    if fields and (" " not in name.strip() or delimiter == "|" or "." in name):
        # LJSpeech and LibriTTS give the text and then its form with numerals spelt out; others add a speaker.
        text = max(reversed(fields), key=len)
        return TranscriptRow((name.strip('" '),), text, is_prompt=len(fields) > 1)
    match = _NAME_AND_TEXT.fullmatch(line)
    return TranscriptRow((match[1] or match[2],), match[3].strip('",; ')) if match else TranscriptRow((line,), "")


def _read_kaldi_table(path: str, layout: str) -> dict[str, tuple[int, list[str]]]:
    """Return the line number and the other fields for each first field, or {} if the file does not exist."""
    table: dict[str, tuple[int, list[str]]] = {}
    for line_number, (key, *fields) in read_fields(path) if os.path.isfile(path) else ():
        if 1 + len(fields) < len(layout.split()):
            raise FileError(path, f"line {line_number} is not `{layout}`", CORRECT_LINE_REMEDY)
        if table.setdefault(key, (line_number, fields))[1] != fields:
            raise FileError(path, f"line {line_number} repeats {key[:MAX_QUOTED_CHARACTERS]!r}", CORRECT_LINE_REMEDY)
    return table


def _parse_span(start_text: str, end_text: str, path: str, line_number: int) -> tuple[float, float]:
    start = parse_number(start_text, path, line_number)
    end = parse_number(end_text, path, line_number)
    if end == _KALDI_END_OF_RECORDING:
        end = math.inf
    if not 0 <= start < end:
        cause = f"line {line_number} starts at {start:g} s and ends at {end:g} s"
        raise FileError(path, cause, "Give a start of at least 0 and a later end")
    return start, end
