"""`babblekit align`: turn audio with transcripts into a corpus with TextGrids, by forced alignment."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from babblekit.alignment.aligner import Alignment, align_utterances
from babblekit.alignment.fit import MIN_FIT_SCORE, Fit, sum_fits
from babblekit.alignment.tiers import build_tiers
from babblekit.alignment.utterances import MAX_UTTERANCE_MINUTES, Lexicon, Utterance, list_spans
from babblekit.corpus.annotations import report_dependent
from babblekit.corpus.audio import Audio
from babblekit.corpus.audio_files import open_audio_files
from babblekit.corpus.corpus import raise_on_broken_files, select_by_name
from babblekit.corpus.discovery import CorpusFile, CorpusLayout, discover_files
from babblekit.corpus.formats import textgrid
from babblekit.corpus.metadata import RecordingMetadata, is_metadata_file, read_metadata
from babblekit.corpus.pronunciation import DEFAULT_LANGUAGE, Pronouncer, read_dictionary
from babblekit.corpus.records import Problem
from babblekit.corpus.transcripts import Transcript, find_transcripts
from babblekit.errors import BabblekitError, FileError
from babblekit.features.dsp import SAMPLE_RATE
from babblekit.report.pages.align import (
    ALIGNMENT_FAILED_CAUSE,
    UNKNOWN_WORDS_REMEDY,
    build_report,
    describe_unknown_words,
)
from babblekit.report.result import Content, Result
from babblekit.report.text import format_count
from babblekit.runtime import hashing
from babblekit.runtime.checkpoint import CheckpointStore
from babblekit.runtime.context import RunContext
from babblekit.runtime.csv_io import format_csv
from babblekit.settings import AlignSettings

_BATCH_SECONDS = 60  # of one speaker's audio, for each checkpoint and each cepstral mean
_FIT_REMEDY = "Check that the words are those spoken, and that --language is right"


@dataclass
class _Recording:
    file: CorpusFile
    audio: Audio
    metadata: RecordingMetadata
    language: str
    utterances: list[Utterance]


class _Batch(NamedTuple):
    checkpoint_key: str
    items: list[tuple[Audio, Utterance]]


def run_align(settings: AlignSettings, context: RunContext) -> Result:
    """Align the words and phones of each transcript with its recording. The saved result is a labelled corpus."""
    problems: list[Problem] = []
    lexicons = _Lexicons(settings)
    layout = discover_files(str(settings.corpus), problems)
    metadata, broken_sources = read_metadata(layout)
    selected_files = select_by_name(layout.audio_files, settings.recording)
    audio_files = []
    for file in selected_files:
        if file.name in broken_sources:
            problems.append(report_dependent(file, broken_sources[file.name]))
        else:
            audio_files.append(file)
    text_files = [file for file in layout.other_files if not is_metadata_file(file)]
    transcripts = find_transcripts(layout, text_files, str(settings.transcripts) if settings.transcripts else None)
    audio_by_file = open_audio_files(audio_files, problems, context.jobs, context.progress)
    raise_on_broken_files(problems, settings.skip_bad)

    recordings = []
    for file, audio in zip(audio_files, audio_by_file, strict=True):
        if not audio:
            continue
        file_metadata = metadata.get(file.name) or RecordingMetadata()
        try:
            transcript = transcripts.get(file.name, [])
            recordings.append(_prepare_recording(layout, file, audio, file_metadata, transcript, lexicons))
        except FileError as error:
            problems.append(Problem("left out", file.path, error.cause, error.remedy))
    _unify_alphabets(recordings, lexicons)
    input_digest = hashing.hash_repr([_describe_input(recording) for recording in recordings])
    _align_recordings(recordings, input_digest, context)
    for recording in recordings:
        _reject_poor_fits(recording)
        problems += _report_failures(recording)

    tables = _tabulate_recordings(recordings) | _tabulate_words(list(lexicons.by_language.values()))
    aligned = [recording for recording in recordings if _list_accepted(recording)]
    if not aligned:
        raise _create_failure_error(layout, transcripts, tables["unknown_words"])
    result = build_report(settings, tables, problems, recording_count=len(selected_files))
    result.files = _build_corpus_files(aligned)
    result.input_digest = input_digest
    return result


class _Lexicons:
    """The lexicon of each language in a corpus."""

    def __init__(self, settings: AlignSettings) -> None:
        self._dictionary = read_dictionary(str(settings.dictionary)) if settings.dictionary else {}
        self._by_name: dict[str, Lexicon] = {}
        self.by_language: dict[str, Lexicon] = {}
        self.requested_language = settings.language
        if settings.language:
            self.get_lexicon(settings.language)  # so that a wrong code is reported before any audio is read

    def get_lexicon(self, name: str) -> Lexicon:
        """Return the lexicon for a language's code or name, or raise a `BabblekitError` if there is none."""
        if name not in self._by_name:
            lexicon = Lexicon(Pronouncer(name, self._dictionary))
            self._by_name[name] = self.by_language.setdefault(lexicon.language, lexicon)
        return self._by_name[name]


def _prepare_recording(
    layout: CorpusLayout,
    file: CorpusFile,
    audio: Audio,
    metadata: RecordingMetadata,
    transcript: Transcript,
    lexicons: _Lexicons,
) -> _Recording:
    """Choose the language and the speakers of a recording, and pronounce its transcript.

    Raises:
        FileError: The recording's language is unknown, or its transcript has no words.
    """
    language = lexicons.requested_language or metadata.language
    try:
        lexicon = lexicons.get_lexicon(language or DEFAULT_LANGUAGE)
    except BabblekitError as error:
        cause = f"its language in recordings.csv, {language!r}, is not supported"
        raise FileError(file.path, cause, str(error).removesuffix(".")) from None
    default_speaker = metadata.speaker or layout.infer_speaker(file)
    utterances = []
    for span in list_spans(transcript, audio.duration, default_speaker):
        utterance = Utterance(span, lexicon.pronounce_text(span.text, file.name))
        if unknown_words := {word.text for word in utterance.words if not word.variants}:
            causes = {word: lexicon.pronunciations[word].cause for word in sorted(unknown_words)}
            utterance.cause = describe_unknown_words(causes)
        elif not utterance.words:
            utterance.cause = "its transcript has no words"
        elif span.start >= audio.duration:
            utterance.cause = f"its transcript starts after the end of the audio at {audio.duration:.6g} s"
        elif span.end - span.start > 60 * MAX_UTTERANCE_MINUTES:
            utterance.cause = f"it is over the limit of {MAX_UTTERANCE_MINUTES} minutes for one utterance"
            utterance.remedy = "Split it, or give the transcript times in a TextGrid, ELAN or CHAT file"
        utterances.append(utterance)
    if not any(utterance.words for utterance in utterances):
        raise FileError(file.path, "it has no transcript", "")
    speakers = {utterance.span.speaker for utterance in utterances}
    speaker = metadata.speaker or (speakers.pop() if len(speakers) == 1 else "")
    metadata = metadata._replace(speaker=speaker, language=metadata.language or language or "")
    return _Recording(file, audio, metadata, lexicon.language, utterances)


def _unify_alphabets(recordings: Sequence[_Recording], lexicons: _Lexicons) -> None:
    """Convert the pronunciations of each language to one alphabet, since a dictionary may be in the other."""
    words_by_language = {language: lexicon.unify_alphabet() for language, lexicon in lexicons.by_language.items()}
    for recording in recordings:
        for utterance in recording.utterances:
            utterance.words = [words_by_language[recording.language][word.text] for word in utterance.words]


def _describe_input(recording: _Recording) -> tuple[object, ...]:
    utterances = [(utterance.span, utterance.words) for utterance in recording.utterances]
    return recording.file.name, recording.audio.hash_content(), recording.language, utterances


def _align_recordings(recordings: Sequence[_Recording], input_digest: str, context: RunContext) -> None:
    """Set the alignment of every utterance that can have one, in parallel batches of one speaker and language."""
    batches_by_speaker: dict[tuple[str, str], list[list[tuple[Audio, Utterance]]]] = defaultdict(lambda: [[]])
    for recording in recordings:
        for utterance in recording.utterances:
            if not utterance.cause:
                speaker_batches = batches_by_speaker[utterance.span.speaker, recording.language]
                if sum(item.span.end - item.span.start for _, item in speaker_batches[-1]) >= _BATCH_SECONDS:
                    speaker_batches.append([])
                speaker_batches[-1].append((recording.audio, utterance))
    item_lists = [items for speaker_batches in batches_by_speaker.values() for items in speaker_batches]
    batches = [_Batch(f"{input_digest} {index}", items) for index, items in enumerate(item_lists)]
    align_batch = functools.partial(_align_batch, context.checkpoints)
    batch_results = context.map_items(align_batch, batches, "Aligning transcripts", distributable=True)
    for batch, alignments in zip(batches, batch_results, strict=True):
        for (_, utterance), alignment in zip(batch.items, alignments, strict=True):
            utterance.alignment = alignment


def _align_batch(checkpoints: CheckpointStore, batch: _Batch) -> list[Alignment | None]:
    def compute_alignments() -> list[Alignment | None]:
        waveforms = [
            audio.read(SAMPLE_RATE, utterance.span.start, utterance.span.end) for audio, utterance in batch.items
        ]
        return align_utterances(waveforms, [utterance.words for _, utterance in batch.items])

    stored = checkpoints.load_or_compute(batch.checkpoint_key, compute_alignments)
    return [Alignment(fields[0], fields[1], Fit(*fields[2])) if fields else None for fields in stored]


def _pool_fits(recording: _Recording) -> Fit:
    return sum_fits(utterance.alignment.fit for utterance in recording.utterances if utterance.alignment)


def _reject_poor_fits(recording: _Recording) -> None:
    """Give a cause to each utterance that fits badly. If the recording as a whole does, that includes short ones."""
    recording_fit = _pool_fits(recording)
    for utterance in recording.utterances:
        if utterance.cause:
            continue
        if not utterance.alignment:
            utterance.cause = f"{ALIGNMENT_FAILED_CAUSE}: it has too many phones for the duration"
            utterance.remedy = _FIT_REMEDY
        elif (fit := utterance.alignment.fit if utterance.alignment.fit.is_tested else recording_fit).is_rejected:
            utterance.cause = f"{ALIGNMENT_FAILED_CAUSE}: the fit score is {fit.score:.2f}, under {MIN_FIT_SCORE}"
            utterance.remedy = _FIT_REMEDY


def _list_accepted(recording: _Recording) -> list[Alignment]:
    return [utterance.alignment for utterance in recording.utterances if utterance.alignment and not utterance.cause]


def _report_failures(recording: _Recording) -> list[Problem]:
    """Return one problem if any utterance with words is not aligned. The table `utterances` has every cause."""
    spoken = [utterance for utterance in recording.utterances if utterance.words]
    failed = [utterance for utterance in spoken if utterance.cause]
    if not failed:
        return []
    first = failed[0]
    cause = first.cause
    if len(spoken) > 1:
        counts = f"{len(failed):,} of its {format_count(len(spoken), 'utterance')}"
        cause = f"{counts} could not be aligned; for the first, at {first.span.start:.2f} s, {cause}"
    return [Problem("left out" if len(failed) == len(spoken) else "note", recording.file.path, cause, first.remedy)]


def _create_failure_error(
    layout: CorpusLayout, transcripts: Mapping[str, Transcript], unknown_words: pd.DataFrame
) -> FileError:
    """Return the error that best explains why no recording was aligned."""
    if len(unknown_words):
        causes = dict(zip(unknown_words["word"], unknown_words["cause"], strict=True))
        return FileError(layout.root, f"nothing was aligned: {describe_unknown_words(causes)}", UNKNOWN_WORDS_REMEDY)
    if not transcripts:
        remedy = "Put a .txt of the same name beside each, or a table with the columns `recording` and `text`"
        return FileError(layout.root, "no recording has a transcript", remedy)
    last = next(problem for problem in reversed(layout.problems) if problem.kind != "note" and not problem.is_unrelated)
    return FileError(last.file, f"nothing was aligned; {last.cause}", last.remedy or "Check the transcripts")


def _tabulate_recordings(recordings: Sequence[_Recording]) -> dict[str, pd.DataFrame]:
    """Return the tables `aligned`, `fit` and `utterances`."""
    aligned_rows = []
    fit_rows = []
    utterance_rows = []
    for recording in recordings:
        name = recording.file.name
        fit = _pool_fits(recording)
        score = fit.score if fit.phone_count else float("nan")
        accepted = _list_accepted(recording)
        fit_rows.append((name, recording.language, score, fit.is_tested, bool(accepted)))
        if accepted:
            counts = sum_fits(alignment.fit for alignment in accepted)
            duration = recording.audio.duration
            aligned_rows.append((name, duration, counts.word_count, counts.phone_count, recording.language, score))
        for utterance in recording.utterances:
            speaker, start, end, _ = utterance.span
            score = utterance.alignment.fit.score if utterance.alignment else float("nan")
            utterance_rows.append((name, speaker, start, end, score, not utterance.cause, utterance.cause))
    return {
        "aligned": pd.DataFrame(
            aligned_rows, columns=["recording", "seconds", "words", "phones", "language", "fit_score"]
        ),
        "fit": pd.DataFrame(fit_rows, columns=["recording", "language", "fit_score", "tested", "aligned"]),
        "utterances": pd.DataFrame(
            utterance_rows, columns=["recording", "speaker", "start", "end", "fit_score", "aligned", "cause"]
        ),
    }


def _tabulate_words(lexicons: Sequence[Lexicon]) -> dict[str, pd.DataFrame]:
    """Return the tables `unknown_words` and `generated_pronunciations`."""
    unknown_rows = []
    generated_rows = []
    for lexicon in lexicons:
        for word, (variants, source, cause) in sorted(lexicon.pronunciations.items()):
            names = lexicon.recordings[word]
            row = (word, len(names), next(iter(names)), lexicon.language)
            if not variants:
                unknown_rows.append((*row, cause))
            elif source == "generated":
                generated_rows += [(*row, " ".join(phones)) for phones in variants]
    columns = ["word", "recordings", "first", "language"]
    return {
        "unknown_words": pd.DataFrame(unknown_rows, columns=[*columns, "cause"]),
        "generated_pronunciations": pd.DataFrame(generated_rows, columns=[*columns, "phones"]),
    }


def _build_corpus_files(recordings: Sequence[_Recording]) -> dict[str, Content]:
    """Return the files of the new corpus: a copy of each recording, its TextGrid, and recordings.csv."""
    files: dict[str, Content] = {}
    metadata_rows = []
    for recording in recordings:
        file = recording.file
        duration = recording.audio.duration
        files[file.name + file.suffix] = Path(file.path)
        files[f"{file.name}.TextGrid"] = textgrid.format_textgrid(duration, build_tiers(recording.utterances, duration))
        metadata_rows.append((file.name, *recording.metadata))
    files["recordings.csv"] = format_csv(("recording", *RecordingMetadata._fields), metadata_rows)
    return files
