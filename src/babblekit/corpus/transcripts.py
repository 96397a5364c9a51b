"""Find the orthographic transcript of each recording: in its own file, in a table or list, or in timed utterances."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from babblekit.corpus.annotations import MAX_LISTED_RECORDINGS, report_broken, report_unused
from babblekit.corpus.discovery import CorpusFile, CorpusLayout
from babblekit.corpus.formats.chat import read_chat, read_chat_header
from babblekit.corpus.formats.lab import read_lab
from babblekit.corpus.formats.tables import RECORDING_ALIASES
from babblekit.corpus.formats.transcript_lists import (
    KALDI_COMPANION_NAMES,
    KALDI_TEXT_NAME,
    TranscriptRow,
    read_transcript_list,
    read_transcript_table,
)
from babblekit.corpus.formats.utterance_tiers import read_eaf_utterances, read_textgrid_utterances
from babblekit.corpus.records import Problem
from babblekit.corpus.text_io import MAX_QUOTED_CHARACTERS, SPREADSHEET_SUFFIXES, read_text
from babblekit.corpus.transcript_text import extract_spoken_text, has_name_prefixes
from babblekit.errors import FileError

_SIDECAR_SUFFIXES = (".txt", ".lab")
_TIMED_SUFFIXES = (".cha", ".eaf", ".textgrid")  # in order of preference; exports run in this direction
_LIST_SUFFIXES = ("", ".txt", ".data", ".transcription", *SPREADSHEET_SUFFIXES)
# A list has no header, so only its name distinguishes it from a list of speakers or durations.
_LIST_NAME = re.compile(r"trans(?!l)|prompt|sentence|^text\b|\.data$|^line_index", re.IGNORECASE)
_LJSPEECH_NAME = "metadata.csv"
_COMMON_VOICE_REJECTS_NAME = "invalidated.tsv"
_HEADER_NAMES = frozenset({"recording", *RECORDING_ALIASES})
_UNUSED_CAUSE = "it is neither audio nor the transcript of any"


class TranscriptUtterance(NamedTuple):
    """What one speaker says in one interval of a recording.

    Attributes:
        text: The spoken words in their original spelling, with punctuation, and without remarks or speaker prefixes.
        start: Seconds from the start of the recording, or None if the transcript has no times.
        end: The same for the utterance's end. It may exceed the recording's duration.
        speaker: The speaker that the transcript names, or None.
    """

    text: str
    start: float | None = None
    end: float | None = None
    speaker: str | None = None


Transcript = list[TranscriptUtterance]
"""Either one utterance without times, which spans the recording, or timed utterances in order of their start."""


class _Sidecar(NamedTuple):
    file: CorpusFile
    recording_name: str
    text: str


def find_transcripts(
    layout: CorpusLayout, files: Iterable[CorpusFile], table_path: str | None = None
) -> dict[str, Transcript]:
    """Return the transcripts by recording name, and add any problems to `layout.problems`.

    Args:
        layout: The files of the corpus.
        files: Those that may contain transcripts. A recording's own `.txt` or `.lab` file takes precedence over a
            table or list, and that over a CHAT, ELAN or TextGrid file.
        table_path: A table or list of transcripts, which takes precedence over `files`.

    Raises:
        FileError: The file at `table_path` is broken, or has no transcript of any recording.
    """
    files = list(files)
    kaldi_directories = {file.directory for file in files if os.path.basename(file.path) == KALDI_TEXT_NAME}
    sidecars: list[_Sidecar] = []
    table_transcripts: dict[str, Transcript] = {}
    for file in files:
        is_kaldi_companion = file.directory in kaldi_directories and file.stem + file.suffix in KALDI_COMPANION_NAMES
        if file.suffix in _TIMED_SUFFIXES or is_kaldi_companion:
            continue
        try:
            if file.suffix in _SIDECAR_SUFFIXES and (audio_file := layout.find_audio_for(file)):
                if file.suffix == ".lab" and read_lab(file.path):
                    layout.problems.append(Problem("left out", file.path, "it holds timed labels, not a transcript"))
                else:
                    sidecars.append(_Sidecar(file, audio_file.name, read_text(file.path)))
            elif file.stem + file.suffix == _COMMON_VOICE_REJECTS_NAME:
                layout.problems.append(Problem("left out", file.path, "Common Voice's reviewers rejected its clips"))
            elif (table := _read_table_or_list(layout, file)) is not None:
                _merge_transcripts(table_transcripts, table, file.path)
            else:
                layout.problems.append(report_unused(file, _UNUSED_CAUSE))
        except FileError as error:
            layout.problems.append(report_broken(file, error))

    sidecar_transcripts = _convert_sidecars(layout, sidecars)
    transcripts = table_transcripts | sidecar_transcripts
    for name in table_transcripts.keys() & sidecar_transcripts.keys():
        if table_transcripts[name][0].start is None:
            transcripts[name] = [transcripts[name][0]._replace(speaker=table_transcripts[name][0].speaker)]
    if table_path:
        transcripts |= _read_requested_table(layout, table_path)
    for suffix in _TIMED_SUFFIXES:
        for file in (file for file in files if file.suffix == suffix):
            try:
                _add_timed_transcript(layout, file, transcripts)
            except FileError as error:
                layout.problems.append(report_broken(file, error))
    return transcripts


def _convert_sidecars(layout: CorpusLayout, sidecars: Sequence[_Sidecar]) -> dict[str, Transcript]:
    """Return the transcripts of the recordings' own files, which together show whether names are speaker prefixes."""
    corpus_has_names = has_name_prefixes([sidecar.text for sidecar in sidecars])
    transcripts: dict[str, Transcript] = {}
    for file, recording_name, text in sidecars:
        is_dialogue = len(extract_spoken_text(text).speakers) > 1
        rows_by_name = {recording_name: [TranscriptRow((), text)]}
        try:
            new_transcripts = _build_transcripts(layout, file, rows_by_name, corpus_has_names or is_dialogue)
            _merge_transcripts(transcripts, new_transcripts, file.path)
        except FileError as error:
            layout.problems.append(report_broken(file, error))
    return transcripts


def _read_requested_table(layout: CorpusLayout, path: str) -> dict[str, Transcript]:
    file = CorpusFile(path, directory=(), stem="", suffix="")
    rows = read_transcript_table(path)
    transcripts = _pair_rows(layout, file, read_transcript_list(path) if rows is None else rows)
    if rows is None and not transcripts:
        cause = "the table lacks the columns `recording` and `text`, and no line starts with a recording's name"
        raise FileError(path, cause, "Add a header line with them")
    return transcripts


def _read_table_or_list(layout: CorpusLayout, file: CorpusFile) -> dict[str, Transcript] | None:
    """Return the transcripts in `file` by recording name, or None if it is neither a table nor a list of them."""
    file_name = file.stem + file.suffix
    has_list_name = file.suffix in _LIST_SUFFIXES and bool(_LIST_NAME.search(file_name))
    if (has_list_name or file.suffix in SPREADSHEET_SUFFIXES) and (
        rows := read_transcript_table(file.path)
    ) is not None:
        return _pair_rows(layout, file, rows)
    if not has_list_name and file_name != _LJSPEECH_NAME:
        return None
    rows = read_transcript_list(file.path)
    if not has_list_name and not all(row.is_prompt for row in rows):  # other metadata has this name too
        return None
    if file.suffix in SPREADSHEET_SUFFIXES and rows and rows[0].recording_names[0].casefold() in _HEADER_NAMES:
        return None  # the first line is a header that lacks the column `text`
    return _pair_rows(layout, file, rows) if any(_find_row_audio(layout, file, row) for row in rows) else None


def _find_row_audio(layout: CorpusLayout, file: CorpusFile, row: TranscriptRow) -> list[CorpusFile]:
    """Return a row's recordings. There may be several, since speakers who read the same prompts share file names."""
    return next(filter(None, (layout.find_all_named(name, file) for name in row.recording_names)), [])


def _pair_rows(layout: CorpusLayout, file: CorpusFile, rows: Sequence[TranscriptRow]) -> dict[str, Transcript]:
    """Return the transcripts in the rows of `file` by recording name, and report the rows without audio."""
    rows_by_name = defaultdict(list)
    missing_names = []
    for row in rows:
        audio_files = _find_row_audio(layout, file, row)
        if not audio_files:
            missing_names.append(row.recording_names[-1].replace("\\", "/").rpartition("/")[2])
        elif len(audio_files) > 1 and (row.speaker or row.start is not None):
            audio_files = [_select_speaker_audio(file, row, audio_files)]
        for audio_file in audio_files:
            rows_by_name[audio_file.name].append(row)
    if missing_names:
        cause = f"no audio is found for {len(missing_names)} of its rows: {_list_examples(missing_names)}"
        layout.problems.append(Problem("note", file.path, cause))
    return _build_transcripts(layout, file, rows_by_name)


def _select_speaker_audio(file: CorpusFile, row: TranscriptRow, audio_files: Sequence[CorpusFile]) -> CorpusFile:
    """Return the one of several recordings with the same stem that is in the directory of the row's speaker."""
    matches = [audio_file for audio_file in audio_files if row.speaker in audio_file.directory]
    if len(matches) != 1:
        cause = f"{audio_files[0].stem!r} could mean {_list_examples([audio.name for audio in audio_files])}"
        raise FileError(file.path, cause, "Name the recording by its whole path")
    return matches[0]


def _add_timed_transcript(layout: CorpusLayout, file: CorpusFile, transcripts: dict[str, Transcript]) -> None:
    """Add the utterances of a CHAT, ELAN or TextGrid file to `transcripts`, unless its recording already has some."""
    audio_file = layout.find_audio_for(file)
    if not audio_file and file.suffix == ".cha" and (media_name := read_chat_header(file.path).media_name):
        audio_file = layout.find_named_audio(media_name, file)
    if not audio_file:
        layout.problems.append(report_unused(file, _UNUSED_CAUSE))
    elif audio_file.name in transcripts:
        layout.problems.append(Problem("left out", file.path, "another file has its recording's transcript"))
    elif rows := _read_chat_rows(layout, file) if file.suffix == ".cha" else _read_tier_rows(layout, file):
        transcripts |= _build_transcripts(layout, file, {audio_file.name: rows})
    else:
        layout.problems.append(Problem("left out", file.path, "it has no transcribed utterances"))


def _read_chat_rows(layout: CorpusLayout, file: CorpusFile) -> list[TranscriptRow]:
    """Return the utterances with media bullets or, in a file without any, all words as one untimed utterance."""
    utterances = [utterance for utterance in read_chat(file.path) if utterance.text]
    rows = [
        TranscriptRow((), text, start, end, speaker)
        for start, end, speaker, text in utterances
        if start is not None and start != end
    ]
    if utterances and not rows:
        return [TranscriptRow((), " ".join(utterance.text for utterance in utterances))]
    if untimed_count := len(utterances) - len(rows):
        cause = f"{untimed_count} of its {len(utterances)} utterances have no times, and are not aligned"
        layout.problems.append(Problem("note", file.path, cause))
    return rows


def _read_tier_rows(layout: CorpusLayout, file: CorpusFile) -> list[TranscriptRow]:
    tiers, unused_names = (read_eaf_utterances if file.suffix == ".eaf" else read_textgrid_utterances)(file.path)
    if unused_names:
        cause = f"these tiers are not read as the transcript: {_list_examples(unused_names)}"
        layout.problems.append(Problem("note", file.path, cause))
    rows = []
    for speaker, intervals in tiers:
        for start, end, text in intervals:
            if not start < end:
                cause = f"the utterance {text[:MAX_QUOTED_CHARACTERS]!r} starts at {start:g} s and ends at {end:g} s"
                raise FileError(file.path, cause, "Correct its times")
            rows.append(TranscriptRow((), unicodedata.normalize("NFC", text), max(start, 0.0), end, speaker or None))
    return rows


def _build_transcripts(
    layout: CorpusLayout, file: CorpusFile, rows_by_name: dict[str, list[TranscriptRow]], has_names: bool | None = None
) -> dict[str, Transcript]:
    """Convert the rows of `file` to transcripts, and report the text that is removed from them.

    `has_names` is whether a name before a colon is a speaker prefix. By default it is inferred from these rows.
    """
    transcripts = {}
    removed = []
    if has_names is None:
        has_names = has_name_prefixes([row.text for rows in rows_by_name.values() for row in rows])
    for name, rows in rows_by_name.items():
        utterances = []
        for row in dict.fromkeys(rows):
            spoken = extract_spoken_text(row.text, is_prompt=row.is_prompt, has_names=has_names)
            removed += spoken.removed
            # In an untimed transcript, a prefix such as `Mother:` is a role that many recordings' speakers share.
            prefix_speaker = spoken.speakers[0] if row.start is not None and len(spoken.speakers) == 1 else None
            utterances.append(TranscriptUtterance(spoken.text, row.start, row.end, row.speaker or prefix_speaker))
        if all(utterance.start is not None for utterance in utterances):
            utterances = [utterance for utterance in utterances if any(map(str.isalnum, utterance.text))]
            utterances.sort(key=lambda utterance: (utterance.start, utterance.end))
        elif len(utterances := list(dict.fromkeys(utterances))) > 1:
            remedy = "Keep one of the two, or add the columns `start` and `end` in seconds"
            raise FileError(file.path, f"it gives {name!r} a second, different transcript", remedy)
        if utterances:
            transcripts[name] = utterances
    if removed:
        cause = f"remarks and speaker prefixes are not aligned: {_list_examples(removed)}"
        layout.problems.append(Problem("note", file.path, cause))
    return transcripts


def _merge_transcripts(transcripts: dict[str, Transcript], additions: dict[str, Transcript], path: str) -> None:
    """Add the transcripts of the file `path`, or raise a `FileError` if a recording already has other words."""
    for name, addition in additions.items():
        existing = transcripts.setdefault(name, addition)
        if existing[0].start is not None and addition[0].start is not None:  # as in Kaldi's train and test directories
            utterances = dict.fromkeys(existing + addition)
            transcripts[name] = sorted(utterances, key=lambda utterance: (utterance.start, utterance.end))
        elif _list_words(existing) != _list_words(addition):
            raise FileError(path, f"it gives {name!r} a second, different transcript", "Keep one of the two")
        elif existing[0].speaker is None:
            transcripts[name] = addition


def _list_words(transcript: Transcript) -> list[str]:
    return [word for utterance in transcript for word in re.findall(r"\w+", utterance.text.casefold())]


def _list_examples(texts: Iterable[str]) -> str:
    distinct_texts = list(dict.fromkeys(texts))
    listing = ", ".join(text[:MAX_QUOTED_CHARACTERS] for text in distinct_texts[:MAX_LISTED_RECORDINGS])
    return listing + (", …" if len(distinct_texts) > MAX_LISTED_RECORDINGS else "")
