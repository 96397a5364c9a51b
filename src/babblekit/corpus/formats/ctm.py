"""Read CTM files, with the tables of a Kaldi directory that their numbers and utterance IDs refer to."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import PurePath

from babblekit.corpus.audio_suffixes import AUDIO_SUFFIXES
from babblekit.corpus.discovery import CorpusFile
from babblekit.corpus.formats.label_content import Content, build_labels, detect_content
from babblekit.corpus.formats.tables import compute_end_time, shift_intervals
from babblekit.corpus.formats.tiers import MissingPhonesError
from babblekit.corpus.records import Interval, Labels, Tier
from babblekit.corpus.text_io import CORRECT_LINE_REMEDY, parse_number, read_fields
from babblekit.errors import FileError

_CTM_FIELD_COUNT = 5
_KALDI_LINE_FORMATS = {
    "phones.txt": ("PHONE", "NUMBER"),
    "words.txt": ("WORD", "NUMBER"),
    "segments": ("UTTERANCE", "RECORDING", "START", "END"),
    "utt2spk": ("UTTERANCE", "SPEAKER"),
    "wav.scp": ("RECORDING", "PATH"),
}
_NEMO_NON_WORD_DIRECTORIES = (("ctm", "tokens"), ("ctm", "segments"))

_IntervalsByName = dict[str, dict[str, list[Interval]]]
"""Intervals by recording or utterance, and then by channel."""


class KaldiTables:
    """The symbol tables and data files of Kaldi in a corpus. Each is parsed when a CTM file first needs it.

    Attributes:
        used_paths: The files that have been read.
    """

    def __init__(self, files: Iterable[CorpusFile]) -> None:
        self._paths_by_scope: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
        self._tables: dict[tuple[str, tuple[str, ...]], dict[str, list[str]]] = {}
        self.used_paths: set[str] = set()
        for file in filter(is_kaldi_table, files):
            for depth in range(len(file.directory) + 1):
                self._paths_by_scope[file.stem + file.suffix, file.directory[:depth]].append(file.path)

    def read_nearest(self, file_name: str, ctm_file: CorpusFile) -> dict[str, list[str]]:
        """Merge the tables called `file_name` under the nearest ancestor of `ctm_file` that has any.

        Returns:
            The other fields of each line by its first field or, for a symbol table, by its number.

        Raises:
            FileError: A line is malformed, or two tables disagree.
        """
        for depth in range(len(ctm_file.directory), -1, -1):
            key = (file_name, ctm_file.directory[:depth])
            if key in self._paths_by_scope:
                if key not in self._tables:
                    self.used_paths.update(self._paths_by_scope[key])
                    self._tables[key] = _read_kaldi_tables(self._paths_by_scope[key], file_name)
                return self._tables[key]
        return {}


def is_kaldi_table(file: CorpusFile) -> bool:
    """Return whether `file` has the name of a Kaldi table that CTM files may need."""
    return file.stem + file.suffix in _KALDI_LINE_FORMATS


def read_ctm(file: CorpusFile, kaldi_tables: KaldiTables, has_audio: Callable[[str], bool]) -> dict[str, Labels]:
    """Read lines of `RECORDING CHANNEL START DURATION LABEL`, and return the labels by recording name.

    Args:
        file: The CTM file.
        kaldi_tables: Resolves numbers to symbols, and utterances to recordings and speakers.
        has_audio: Whether a name is that of an audio file. Any other is looked up in `segments` and `wav.scp`.

    Raises:
        FileError: A line is malformed, or the labels are numbers that no symbol table explains.
    """
    intervals_by_name = _parse_lines(file.path)
    if file.directory[-2:] in _NEMO_NON_WORD_DIRECTORIES:
        raise MissingPhonesError(file.path, "it holds NeMo's tokens or sentences, not phones", "Remove it")
    content = _get_declared_content(file, intervals_by_name)
    _replace_numbers(file, intervals_by_name, kaldi_tables, "words.txt" if content == "words" else "phones.txt")
    is_declared = content is not None
    content = content or detect_content(list(_iterate_intervals(intervals_by_name)))

    speakers = kaldi_tables.read_nearest("utt2spk", file)
    tiers_by_recording: dict[str, dict[str, list[Interval]]] = defaultdict(lambda: defaultdict(list))
    segmented_recordings = set()
    for name, intervals_by_channel in intervals_by_name.items():
        recording, offset = (name, None) if has_audio(name) else _locate_utterance(name, file, kaldi_tables, has_audio)
        for channel, intervals in intervals_by_channel.items():
            if offset is not None:
                segmented_recordings.add(recording)
                intervals = shift_intervals(intervals, offset)
            is_multichannel = len(intervals_by_channel) > 1  # each channel is then a speaker
            speaker = f"{name} {channel}" if is_multichannel else speakers.get(name, [""])[0]
            tiers_by_recording[recording][speaker] += intervals

    labels = {}
    for recording, intervals_by_speaker in tiers_by_recording.items():
        labels[recording] = build_labels(file.path, [Tier(*item) for item in intervals_by_speaker.items()], content)
        labels[recording].is_partial = recording in segmented_recordings
        if is_declared:
            labels[recording].note = ""
    return labels


def _parse_lines(path: str) -> _IntervalsByName:
    intervals_by_name: _IntervalsByName = defaultdict(lambda: defaultdict(list))
    for line_number, fields in read_fields(path, comment_prefixes=(";;", "#")):
        if len(fields) < _CTM_FIELD_COUNT:
            cause = f"line {line_number} is not `RECORDING CHANNEL START DURATION PHONE`"
            raise FileError(path, cause, CORRECT_LINE_REMEDY)
        name, channel, start_text, duration_text, label, *_ = fields
        start = parse_number(start_text, path, line_number)
        end = compute_end_time(start, parse_number(duration_text, path, line_number))
        intervals_by_name[name][channel].append((start, end, label))
    return intervals_by_name


def _iterate_intervals(intervals_by_name: _IntervalsByName) -> Iterable[Interval]:
    for intervals_by_channel in intervals_by_name.values():
        for intervals in intervals_by_channel.values():
            yield from intervals


def _get_declared_content(file: CorpusFile, names: Mapping[str, object]) -> Content | None:
    """Return the content that the file's name or its directory's name states, apart from a recording's name in it."""
    stem = file.stem.casefold()
    if len(names) == 1:
        stem = stem.replace(next(iter(names)).casefold(), "")
    directory = file.directory[-1].casefold() if file.directory else ""
    if "phone" in stem or ("word" not in stem and directory in ("phone", "phones")):
        return "phones"
    return "words" if "word" in stem or directory in ("word", "words") else None


def _replace_numbers(
    file: CorpusFile, intervals_by_name: _IntervalsByName, kaldi_tables: KaldiTables, table_name: str
) -> None:
    """If every label is an integer, replace each with its symbol from the table `table_name`."""
    if not all(label.isdecimal() for _, _, label in _iterate_intervals(intervals_by_name)):
        return
    numbers = {label for _, _, label in _iterate_intervals(intervals_by_name)}
    symbols = kaldi_tables.read_nearest(table_name, file)
    if not symbols:
        if table_name == "words.txt" or not numbers:
            return
        cause = "its phones are numbers, and the corpus has no symbol table for them"
        raise MissingPhonesError(file.path, cause, "Copy Kaldi's phones.txt beside it")
    if unknown_numbers := numbers - symbols.keys():
        cause = f"it has the number {min(unknown_numbers)}, which is not in {table_name}"
        raise FileError(file.path, cause, f"Use the {table_name} of the model that made the alignment")
    for intervals_by_channel in intervals_by_name.values():
        for intervals in intervals_by_channel.values():
            intervals[:] = [(start, end, symbols[label][0]) for start, end, label in intervals]


def _locate_utterance(
    name: str, file: CorpusFile, kaldi_tables: KaldiTables, has_audio: Callable[[str], bool]
) -> tuple[str, float | None]:
    """Return the audio that a Kaldi ID refers to, and the utterance's start in seconds if `segments` lists it."""
    offset = None
    if segment := kaldi_tables.read_nearest("segments", file).get(name):
        name, start_text, *_ = segment
        offset = float(start_text)
    if not has_audio(name):
        command = kaldi_tables.read_nearest("wav.scp", file).get(name, [])
        name = next((field for field in command if field.lower().endswith(AUDIO_SUFFIXES)), name)
        if not has_audio(name):  # the audio may have been moved since Kaldi ran
            name = PurePath(name).name
    return name, offset


def _read_kaldi_tables(paths: Iterable[str], file_name: str) -> dict[str, list[str]]:
    line_format = _KALDI_LINE_FORMATS[file_name]
    table: dict[str, list[str]] = {}
    for path in paths:
        for line_number, fields in read_fields(path):
            is_symbol = line_format[-1] == "NUMBER"
            if len(fields) < len(line_format) or (is_symbol and not fields[1].isdecimal()):
                raise FileError(path, f"line {line_number} is not `{' '.join(line_format)}`", CORRECT_LINE_REMEDY)
            key, *values = (fields[1], fields[0]) if is_symbol else fields
            if file_name == "segments":
                values[1] = repr(parse_number(values[1], path, line_number))
            if table.setdefault(key, values) != values:
                cause = f"line {line_number} contradicts another line or another {os.path.basename(path)} about {key!r}"
                raise FileError(path, cause, f"Put the right {file_name} beside the CTM file")
    return table
