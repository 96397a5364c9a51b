"""Combine each audio file with its validated labels and its metadata into a `Recording`."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from babblekit.corpus import speaker_turns
from babblekit.corpus.annotations import TABLE_SUFFIXES, AnnotationSources, RecordingLabels, report_dependent
from babblekit.corpus.audio import Audio
from babblekit.corpus.discovery import CorpusFile, CorpusLayout
from babblekit.corpus.metadata import RecordingMetadata
from babblekit.corpus.phone_set import UNLABELLED, find_unmatched_labels, is_word, normalise_phone_labels
from babblekit.corpus.records import Labels, Problem, Recording, Segment, Tier, Turn, Word
from babblekit.corpus.validation import validate_intervals, validate_phones
from babblekit.errors import FileError
from babblekit.runtime import parallel

_FALLBACK_RATE_HZ = 16_000  # converts the sample counts in TIMIT labels whose audio is broken


class _Draft(NamedTuple):
    """A recording without segments, its phone tiers with their labels not yet normalised, and all its turns."""

    recording: Recording
    phone_tiers: list[Tier]
    turn_sources: list[Labels]


def assemble_recordings(
    layout: CorpusLayout,
    audio_by_file: Sequence[Audio | None],
    sources: AnnotationSources,
    phone_map: Mapping[str, str],
    progress: parallel.ProgressCallback,
) -> tuple[list[Recording], list[str]]:
    """Read and validate the labels of every audio file, and add any problems to `layout.problems`.

    Args:
        layout: The files of the corpus.
        audio_by_file: For each file of `layout.audio`, its audio, or None if it is broken.
        sources: The label files of the corpus.
        phone_map: The user's mapping from labels to phones.
        progress: Called after each file.

    Returns:
        The usable recordings, and the keys of `phone_map` that match no label.
    """
    drafts = []
    for finished_count, (file, audio) in enumerate(zip(layout.audio_files, audio_by_file, strict=True), 1):
        try:
            # The labels of broken audio are read too, so that one pass finds every problem.
            labels = sources.read_labels(file.name, audio.rate if audio else _FALLBACK_RATE_HZ)
            if audio and file.name in sources.broken_sources:
                layout.problems.append(report_dependent(file, sources.broken_sources[file.name]))
            elif audio:
                metadata = sources.metadata.get(file.name) or RecordingMetadata()
                drafts.append(_build_draft(file, audio, labels, metadata, layout))
        except FileError as error:
            layout.problems.append(_report_broken_labels(file, error))
        progress("Reading labels", finished_count, len(audio_by_file))

    # Normalisation depends on each speaker's whole label inventory, so it follows the reading of all files.
    label_counts = _count_labels(drafts)
    phones_by_speaker = normalise_phone_labels(label_counts, phone_map)
    is_vtc_corpus = speaker_turns.has_vtc_key_child(source for draft in drafts for source in draft.turn_sources)
    for draft in drafts:
        _add_segments(draft, phones_by_speaker)
        if draft.turn_sources:
            draft.recording.key_child_turns = speaker_turns.find_key_child_turns(draft.turn_sources, is_vtc_corpus)
    return [draft.recording for draft in drafts], find_unmatched_labels(label_counts, phone_map)


def _report_broken_labels(audio_file: CorpusFile, error: FileError) -> Problem:
    """Return the problem for `error`. A table can label many recordings, so its problem names this one."""
    is_table = error.file.lower().endswith(TABLE_SUFFIXES)
    cause = f"for {audio_file.name!r}, {error.cause}" if is_table else error.cause
    return Problem("broken", error.file, cause, error.remedy)


def _build_draft(
    file: CorpusFile, audio: Audio, labels: RecordingLabels, metadata: RecordingMetadata, layout: CorpusLayout
) -> _Draft:
    """Validate the labels against the audio, and give the recording its words, turns and metadata."""
    speaker = metadata.speaker or layout.infer_speaker(file)
    age_months = labels.age_months if metadata.age_months is None else metadata.age_months
    recording = Recording(file.name, audio, speaker, language=metadata.language, age_months=age_months)
    # recordings.csv gives one speaker for a recording, which can replace the speaker of a single tier only.
    overrides_tier_speaker = metadata.speaker and labels.phone_source and len(labels.phone_source.phones) == 1

    def get_speaker(tier: Tier) -> str:
        return speaker if overrides_tier_speaker else tier.speaker or speaker

    notes: list[Problem] = []  # reported only if no label file of the recording turns out to be broken
    phone_tiers = []
    if source := labels.phone_source:
        recording.label_file = source.file
        for tier in source.phones:
            intervals = validate_phones(source.file, tier.intervals, audio.duration, notes)
            phone_tiers.append(Tier(get_speaker(tier), intervals))
        if source.note:
            notes.append(Problem("note", source.file, source.note))
    if source := labels.word_source:
        for tier in source.words:
            intervals = validate_intervals(source.file, tier.intervals, audio.duration, notes, may_overlap=True)
            tier_speaker = get_speaker(tier)
            recording.words += [
                Word(start, end, text.strip(), tier_speaker) for start, end, text in intervals if is_word(text)
            ]
    turn_sources = speaker_turns.validate_turn_sources(labels.turn_sources, audio.duration, notes)
    if turn_sources:
        recording.turns = speaker_turns.select_turns(turn_sources, notes)
    layout.problems += notes
    return _Draft(recording, phone_tiers, turn_sources)


def _count_labels(drafts: Sequence[_Draft]) -> dict[str, Counter[str]]:
    """Return the frequency of each phone-tier label for each speaker."""
    labels_by_speaker: dict[str, list[str]] = defaultdict(list)
    for draft in drafts:
        for speaker, intervals in draft.phone_tiers:
            labels_by_speaker[speaker] += [label for _, _, label in intervals]
    return {speaker: Counter(labels) for speaker, labels in labels_by_speaker.items()}


def _add_segments(draft: _Draft, phones_by_speaker: Mapping[str, Mapping[str, str]]) -> None:
    """Fill the recording's `segments` and `unlabelled` from its phone tiers, and set its main speaker."""
    recording, tiers, _ = draft
    for speaker, intervals in tiers:
        phones_by_label = phones_by_speaker[speaker]
        for start, end, label in intervals:
            phone = phones_by_label[label]
            if phone == UNLABELLED:
                recording.unlabelled.append(Turn(start, end, speaker))
            else:
                recording.segments.append(Segment(start, end, phone, speaker))
    if len(tiers) > 1:
        recording.segments.sort()
        recording.speaker = next(iter(recording.speakers), tiers[0].speaker)
    elif tiers:
        recording.speaker = tiers[0].speaker
