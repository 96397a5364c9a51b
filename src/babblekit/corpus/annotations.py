"""Assign each label file to its recording and its reader, and report the files that are not used."""

import os
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from babblekit.corpus.audio_suffixes import UNSUPPORTED_AUDIO_SUFFIXES
from babblekit.corpus.discovery import CorpusFile, CorpusLayout
from babblekit.corpus.formats import ctm, elan, lab, tables, textgrid, turns
from babblekit.corpus.formats.tiers import MissingPhonesError
from babblekit.corpus.metadata import is_metadata_file, read_metadata
from babblekit.corpus.project_annotations import read_project_annotations
from babblekit.corpus.records import Interval, Labels, Problem, Tier
from babblekit.corpus.text_io import SPREADSHEET_SUFFIXES, UnreadableFileError
from babblekit.errors import FileError

SIDECAR_SUFFIXES = (".textgrid", ".eaf", ".phn", ".phones", ".lab", ".wrd", ".words", ".its", ".cha")
"""Formats with one file for each recording, in order of preference for a recording with phones in several."""
TABLE_SUFFIXES = (*SPREADSHEET_SUFFIXES, ".ctm", ".rttm")
"""Formats in which one file may label many recordings."""
MAX_LISTED_RECORDINGS = 20

_ALIGN_REMEDY = "`babblekit align` turns it into labels"
_NON_PHONE_SUFFIXES = frozenset({".wrd", ".words", ".its", ".cha"})
_L2_ARCTIC_DIRECTORIES = (("annotation",), ("textgrid",))  # corrected by hand, and force-aligned


class RecordingLabels(NamedTuple):
    """The files, already parsed, that supply one recording's phones, words and speaker turns, and the child's age."""

    phone_source: Labels | None
    word_source: Labels | None
    turn_sources: list[Labels]
    age_months: float | None


class AnnotationSources:
    """The label files of a corpus, indexed by recording name.

    Tables are parsed at construction, and sidecar files by `read_labels`. Problems are added to `layout.problems`.

    Args:
        layout: The files of the corpus.
        tier_name: The name or number of the phone tier, or None to detect it.
        require_phones: Whether a recording's only label file is broken if no phones can be found in it.

    Attributes:
        metadata: The row of recordings.csv for each recording that has one.
        broken_sources: The path of a broken file for each recording that depends on one. Such a recording must be
            left out: without its turns, for example, the child's own vocalisations would become training data.
    """

    def __init__(self, layout: CorpusLayout, tier_name: str | None, require_phones: bool = True) -> None:
        self._layout = layout
        self._tier_name = tier_name
        self._sidecar_files: dict[str, list[CorpusFile]] = defaultdict(list)
        self._table_labels: dict[str, list[Labels]] = defaultdict(list)
        self.metadata, self.broken_sources = read_metadata(layout)
        self._require_phones = require_phones
        self._kaldi_tables = ctm.KaldiTables(layout.other_files)
        files = [file for file in layout.other_files if not is_metadata_file(file)]
        for project in layout.projects.values():
            files = read_project_annotations(project, layout, files, tier_name, self._table_labels, self.broken_sources)
        for file in sorted(files, key=ctm.is_kaldi_table):  # last, when it is known whether a CTM file needs them
            try:
                self._register_file(file)
            except FileError as error:
                layout.problems.append(report_broken(file, error))
                self.broken_sources |= {audio.name: file.path for audio in self._find_dependents(file)}

    def read_labels(self, recording_name: str, rate: int) -> RecordingLabels:
        """Return a recording's labels. Sidecar files take precedence over tables.

        Args:
            recording_name: The recording's path relative to the corpus, without the extension.
            rate: Its sampling rate in Hz, which converts the sample counts of TIMIT labels.

        Raises:
            FileError: A sidecar file is broken, or two tables give the recording's phones.
        """
        sidecar_labels, missing_phones = self._read_sidecar_files(recording_name, rate)
        table_labels = self._table_labels.get(recording_name, [])
        sources = sidecar_labels + table_labels
        phone_source = next((labels for labels in sidecar_labels if labels.phones), None)
        table_phones = [labels for labels in table_labels if labels.phones]
        if phone_source:
            cause = "some or all of its recordings have label files of their own, which are used"
            for labels in table_phones:
                self._report_left_out(labels.file, cause)
        elif table_phones:
            phone_source = _merge_phone_tables(table_phones)
        turn_sources = [labels for labels in sources if labels.turns]
        for error in missing_phones:
            if self._require_phones and not phone_source and not turn_sources:
                raise error
            self._report_left_out(error.file, error.cause, error.remedy)

        word_source = phone_source if phone_source and phone_source.words else None
        age_months = None
        for labels in sources:
            if not labels.phones:
                word_source = word_source or (labels if labels.words else None)
                age_months = labels.age_months if age_months is None else age_months
                if labels.note:
                    self._layout.problems.append(Problem("note", labels.file, labels.note))
        return RecordingLabels(phone_source, word_source, turn_sources, age_months)

    def _read_sidecar_files(self, recording_name: str, rate: int) -> tuple[list[Labels], list[MissingPhonesError]]:
        """Return the labels of a recording's own files, with phones from at most one, and the files without phones."""
        sources = []
        missing_phones = []
        has_phones = False
        files = self._sidecar_files.get(recording_name, ())
        for file in sorted(files, key=lambda file: SIDECAR_SUFFIXES.index(file.suffix)):
            if has_phones and file.suffix not in _NON_PHONE_SUFFIXES:
                if turn_labels := self._try_read_turns(file):
                    sources.append(turn_labels)
                else:
                    self._report_left_out(file.path, "its recording has phones from a file of another format")
                continue
            try:
                labels = self._read_sidecar_file(file, rate)
            except MissingPhonesError as error:
                missing_phones.append(error)
                continue
            if labels is None:
                self._report_left_out(file.path, "it has no times, so it is a transcript", _ALIGN_REMEDY)
                continue
            if not (labels.phones or labels.words or labels.turns or labels.note):
                self._report_left_out(file.path, "it holds no segments")
            has_phones = has_phones or bool(labels.phones)
            sources.append(labels)
        return sources, missing_phones

    def _try_read_turns(self, file: CorpusFile) -> Labels | None:
        """Return the turns of an ELAN file whose recording has phones in a TextGrid, or None if it has no turns."""
        if file.suffix != ".eaf":
            return None
        try:
            labels = elan.read_eaf(file.path, self._tier_name)
        except MissingPhonesError:
            return None
        return labels if labels.turns else None

    def _read_sidecar_file(self, file: CorpusFile, rate: int) -> Labels | None:
        match file.suffix:
            case ".textgrid":
                return textgrid.read_textgrid(file.path, self._tier_name)
            case ".eaf":
                return elan.read_eaf(file.path, self._tier_name)
            case ".phn":
                return Labels(file.path, phones=[Tier("", lab.read_timit(file.path, rate))])
            case ".wrd":
                return Labels(file.path, words=[Tier("", lab.read_timit(file.path, rate))])
            case ".phones":
                return lab.read_buckeye_phones(file.path)
            case ".words":
                return lab.read_buckeye_words(file.path)
            case ".its":
                return turns.read_its(file.path)
            case ".cha":
                return turns.read_chat_turns(file.path)
        return lab.read_lab(file.path)

    def _register_file(self, file: CorpusFile) -> None:
        """Index a file under the recordings that it labels, or report why it is not used."""
        if file.suffix in SIDECAR_SUFFIXES:
            self._register_sidecar_file(file)
        elif file.suffix in TABLE_SUFFIXES:
            try:
                self._register_table(file)
            except MissingPhonesError as error:
                if self._require_phones:
                    raise
                self._report_left_out(error.file, error.cause, error.remedy)
        elif file.path in self._kaldi_tables.used_paths:
            return
        elif file.suffix == ".txt" and self._layout.has_audio_beside(file):
            self._report_left_out(file.path, "it seems to be a transcript", _ALIGN_REMEDY)
        else:
            self._layout.problems.append(report_unused(file, "it is neither audio nor labels"))

    def _register_sidecar_file(self, file: CorpusFile) -> None:
        audio_file = self._layout.find_audio_for(file)
        if audio_file is None:
            self._report_left_out(file.path, "no audio of the same name is beside it or in a sibling directory")
            return
        registered_files = self._sidecar_files[audio_file.name]
        for other in registered_files:
            if other.suffix != file.suffix:
                continue
            if (other.directory[-1:], file.directory[-1:]) != _L2_ARCTIC_DIRECTORIES:  # files are in sorted order
                raise FileError(file.path, f"it labels {audio_file.name!r}, and so does {other.path}", "Keep one")
            self._report_left_out(file.path, "its recording has corrected labels in annotation/, which are used")
            return
        registered_files.append(file)

    def _register_table(self, file: CorpusFile) -> None:
        labels_by_name = self._read_table(file)
        if labels_by_name is None:
            cause = "it is no table of segments, which has the columns start, end (in seconds) and phone"
            self._layout.problems.append(report_unused(file, cause))
            return
        if not labels_by_name:
            self._report_left_out(file.path, "it holds no segments")
        missing_names = []
        for name, labels in labels_by_name.items():
            audio_file = self._layout.find_named_audio(name, file) if name else None
            if audio_file is None and len(labels_by_name) == 1:  # a table of one recording may pair by its file name
                audio_file = self._layout.find_audio_for(file)
            if audio_file:
                self._table_labels[audio_file.name].append(labels)
            else:
                missing_names.append(name or file.stem)
        if missing_names:
            listing = ", ".join(missing_names[:MAX_LISTED_RECORDINGS])
            self._report_left_out(file.path, f"no audio is found for {len(missing_names)} of its recordings: {listing}")

    def _read_table(self, file: CorpusFile) -> dict[str, Labels] | None:
        if file.suffix == ".ctm":
            return ctm.read_ctm(file, self._kaldi_tables, lambda name: bool(self._layout.find_all_named(name, file)))
        if file.suffix == ".rttm":
            return turns.read_rttm(file.path)
        return tables.read_segments(file.path, self._tier_name)

    def _find_dependents(self, file: CorpusFile) -> list[CorpusFile]:
        """Return the audio that a broken label file pairs with, and for RTTM all audio that it may refer to."""
        dependents = self._layout.find_audio_candidates(file)
        if file.suffix != ".rttm":
            return dependents
        names = turns.list_rttm_recordings(file.path)
        named_audio = [audio for name in names for audio in self._layout.find_all_named(name, file)]
        return dependents + named_audio or self._layout.find_audio_in_scope(file)

    def _report_left_out(self, path: str, cause: str, remedy: str = "") -> None:
        self._layout.problems.append(Problem("left out", path, cause, remedy))


def _merge_phone_tables(sources: list[Labels]) -> Labels:
    """Join the tiers of tables that each label a part of one recording, as Kaldi's parallel jobs write them."""
    first, *others = sources
    for other in others:
        if not (first.is_partial and other.is_partial and first.set_name == other.set_name):
            cause = f"it gives phones, and so does {first.file}"
            raise FileError(other.file, cause, 'Keep one; a CTM of words needs "word" in its file name')
    if not others:
        return first
    phones = _join_tiers([tier for labels in sources for tier in labels.phones])
    return replace(first, phones=phones, words=_join_tiers([tier for labels in sources for tier in labels.words]))


def _join_tiers(tiers: list[Tier]) -> list[Tier]:
    intervals_by_speaker: dict[str, list[Interval]] = defaultdict(list)
    for speaker, intervals in tiers:
        intervals_by_speaker[speaker] += intervals
    return [Tier(speaker, intervals) for speaker, intervals in intervals_by_speaker.items()]


def report_unused(file: CorpusFile, cause: str) -> Problem:
    """Return the problem for an unused file: `cause`, unless it is audio in an unsupported format."""
    if file.suffix in UNSUPPORTED_AUDIO_SUFFIXES:
        remedy = "Convert it to WAV or FLAC, as with `ffmpeg -i IN OUT.flac`"
        return Problem("left out", file.path, f"{file.suffix} audio can't be read", remedy)
    return Problem("left out", file.path, cause, is_unrelated=True)


def report_broken(file: CorpusFile, error: FileError) -> Problem:
    """Return the problem for a broken file. A spreadsheet that can't be decoded is not known to contain labels."""
    is_unrelated = isinstance(error, UnreadableFileError) and file.suffix in SPREADSHEET_SUFFIXES
    return Problem.from_error(error, is_unrelated=is_unrelated)


def report_dependent(audio_file: CorpusFile, broken_path: str) -> Problem:
    """Return the problem for a recording that is left out because its labels or metadata are broken."""
    return Problem("left out", audio_file.path, f"it depends on {os.path.basename(broken_path)}, which is broken")
