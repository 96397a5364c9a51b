"""The labelled frames of a corpus, split by speaker into training, validation, adaptation and test sets.

The unit of every split is a cut (`LabelledCut`): one speaker's frames in a recording, or in a part of one.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from babblekit.corpus import phonetics
from babblekit.corpus.corpus import Corpus
from babblekit.corpus.frame_labels import EXCLUSION_REASONS, IGNORE_INDEX, LabelledCut, label_frames
from babblekit.corpus.phonetics import SILENCE
from babblekit.corpus.records import Recording
from babblekit.errors import BabblekitError, FileError
from babblekit.features.dsp import SAMPLE_RATE
from babblekit.features.extraction import extract
from babblekit.features.fft_kernel import WINDOW_LENGTH
from babblekit.frames import Representation
from babblekit.report.pages.phones.conditions import FRAMES_PER_MINUTE
from babblekit.report.text import format_count, format_list
from babblekit.runtime import seeds
from babblekit.runtime.context import RunContext
from babblekit.runtime.sampling import take_until_total
from babblekit.settings import PhonesSettings
from babblekit.studies.inputs import load_ear

MAX_PHONES = 300
MAX_TRAINING_SPEAKERS = 4

_HOLD_OUT_DIVISOR = 10  # the test set is a tenth of the recordings, and the validation set a tenth of the rest
_MIN_RECORDINGS = 10  # the recordings of a speaker with fewer are cut at silences
_MIN_PAUSE_SECONDS = 0.1
_MAX_LISTED_SPEAKERS = 40
_FIRST_FRAME_CENTRE_SECONDS = WINDOW_LENGTH / 2 / SAMPLE_RATE
_TRAINING_REQUIREMENT = (
    "at least three recordings, or three stretches of speech separated by silence, for training, validation and testing"
)


class LabelledFrames(NamedTuple):
    """Frames in the order of presentation.

    Attributes:
        features: Shape (n_frames, n_features).
        phones: Each frame's phone, as an index into `StudySetup.labels`.
        cut_indices: The index of each frame's cut.
    """

    features: np.ndarray
    phones: np.ndarray
    cut_indices: np.ndarray

    def select_frames(self, rows: np.ndarray | slice) -> "LabelledFrames":
        """Return the frames that `rows` selects: a slice, an index array or a boolean mask."""
        return LabelledFrames(self.features[rows], self.phones[rows], self.cut_indices[rows])

    def find_cut_boundaries(self) -> np.ndarray:
        """Return the index of the first frame of every cut but the first."""
        return np.flatnonzero(np.diff(self.cut_indices)) + 1


@dataclass(frozen=True)
class SpeakerSplit:
    """One speaker's cuts and their roles.

    Attributes:
        name: The speaker's name.
        cuts: All of the speaker's cuts, in corpus order.
        train: The training set, which includes `tune`.
        tune: The validation set for learning rates. It is trained on once a rate has been chosen.
        test: The held-out test set.
        is_split_at_silences: Whether the speaker had so few recordings that they were split at silences.
    """

    name: str
    cuts: list[LabelledCut]
    train: list[LabelledCut]
    tune: list[LabelledCut]
    test: list[LabelledCut]
    is_split_at_silences: bool

    @property
    def is_trainable(self) -> bool:
        """Whether any training cut remains beside the validation set."""
        return len(self.train) > len(self.tune)


class NewSpeakerSplit(NamedTuple):
    """A test speaker's cuts for unsupervised adaptation, and the disjoint cuts that are scored."""

    name: str
    adapt: list[LabelledCut]
    test: list[LabelledCut]


@dataclass(eq=False)
class StudySetup:
    """The settings and phone labels that classifiers need. A phone is an index into `labels`."""

    settings: PhonesSettings
    labels: list[str]

    def create_rng(self, *stream_keys: object) -> np.random.Generator:
        """Return the random generator that the run's seed and `stream_keys` determine."""
        return seeds.create_rng(self.settings.seed, *stream_keys)

    def derive_seed(self, *stream_keys: object) -> int:
        """Return the seed that the run's seed and `stream_keys` determine."""
        return seeds.derive_seed(self.settings.seed, *stream_keys)


class PhoneDataset(StudySetup):
    """The MFCC frames, labels and splits that all of the study's tests share.

    Attributes:
        ear: The trained ear of `settings.ear`, if any.
        phones: The phone set, silence included, in the order of `labels`.
        excluded_frame_counts: The number of frames that are neither trained on nor scored, by reason.
        speakers: The split of every labelled speaker, by name.
        train_speakers: The speakers who are each trained on in turn.
        notes: Sentences for the report on speakers who were omitted or split at silences.
    """

    def __init__(self, corpus: Corpus, settings: PhonesSettings, context: RunContext) -> None:
        self.ear = load_ear(settings.ear, settings.features)
        phone_counts = corpus.phones
        check_labels(corpus, len(phone_counts))
        self.phones = phonetics.describe_phones([*phone_counts, SILENCE])
        super().__init__(settings, [phone.label for phone in self.phones])
        self._silence_index = self.labels.index(SILENCE)
        self.notes: list[str] = []

        recordings = _select_recordings(corpus, settings)
        cuts_by_speaker, self.excluded_frame_counts = _extract_cuts(recordings, self.labels, context)
        speaker_names = {name for recording in recordings for name in recording.speakers}
        if excluded_names := sorted(speaker_names - cuts_by_speaker.keys()):
            self.notes.append(f"Every frame of {format_list(excluded_names)} had to be excluded.")
        self.speakers = {name: self._split_speaker(name, cuts_by_speaker[name]) for name in sorted(cuts_by_speaker)}
        self.train_speakers = self._select_train_speakers(corpus.directory)

    def split_new_speakers(self, train_speaker: SpeakerSplit) -> list[NewSpeakerSplit]:
        """Return a split of each other test speaker who has a sentence that `train_speaker` was not trained on."""
        test_names = self.settings.test_speaker or list(self.speakers)
        train_sentences = {self.get_sentence_key(cut) for cut in train_speaker.train}
        splits = [
            self._split_new_speaker(speaker, train_sentences)
            for name, speaker in self.speakers.items()
            if name in test_names and name != train_speaker.name
        ]
        return [split for split in splits if split is not None]

    def get_sentence_key(self, cut: LabelledCut) -> object:
        """Return a value that is equal for cuts of the same sentence.

        It is the recording's sentence id or, where a speaker's recordings were split at silences, the phone sequence.
        """
        if not self.speakers[cut.speaker].is_split_at_silences:
            return cut.sentence
        speech_phones = cut.phones[(cut.phones != IGNORE_INDEX) & (cut.phones != self._silence_index)]
        is_phone_onset = np.diff(speech_phones, prepend=-1) != 0
        return speech_phones[is_phone_onset].tobytes()

    def shuffle_cuts(self, cuts: Sequence[LabelledCut], stream_key: str) -> list[LabelledCut]:
        """Return `cuts` in a seeded order that is the same for all speakers who read the same sentences."""
        return sorted(cuts, key=lambda cut: self.derive_seed(stream_key, cut.sentence, cut.start))

    def sample_cuts(self, cuts: Sequence[LabelledCut], minutes: float | None = None) -> list[LabelledCut]:
        """Return a seeded subset of `cuts`, in order, that just reaches `minutes` (default: `sample_minutes`)."""
        sample = set(_take_minutes(self.shuffle_cuts(cuts, "sample"), minutes or self.settings.sample_minutes))
        return [cut for cut in cuts if cut in sample]

    def _split_new_speaker(self, speaker: SpeakerSplit, train_sentences: set[object]) -> NewSpeakerSplit | None:
        """Split a speaker's cuts into adaptation and test sets, or return None if all are training sentences."""
        cuts = self.shuffle_cuts(speaker.cuts, "adapt")
        unscorable_cuts = [cut for cut in cuts if self.get_sentence_key(cut) in train_sentences]
        scorable_cuts = [cut for cut in cuts if self.get_sentence_key(cut) not in train_sentences]
        if not scorable_cuts:
            return None
        # Adaptation takes the training sentences first, and then others until it has half of the speaker's cuts.
        extra_count = max(0, len(cuts) // 2 - len(unscorable_cuts))
        adaptation_cuts = _take_minutes(unscorable_cuts + scorable_cuts[:extra_count], self.settings.adapt_minutes)
        test_cuts = set(scorable_cuts) - set(adaptation_cuts)
        return NewSpeakerSplit(speaker.name, adaptation_cuts, [cut for cut in speaker.cuts if cut in test_cuts])

    def _split_speaker(self, name: str, recording_cuts: list[LabelledCut]) -> SpeakerSplit:
        """Assign a speaker's cuts, one for each recording, to the training, validation and test sets.

        The cuts of one group always get the same role. A group is a whole recording or, if the speaker has few
        recordings, one stretch between silences.
        """
        has_few_recordings = len(recording_cuts) < _MIN_RECORDINGS
        if has_few_recordings:
            groups = [[cut] for cut in self._split_at_silences(recording_cuts, _MIN_PAUSE_SECONDS)]
            if len(groups) < _MIN_RECORDINGS:
                groups = [[cut] for cut in self._split_at_silences(recording_cuts, 0)]
        else:
            groups = [
                [cut] if is_single_utterance(cut) else self._split_at_silences([cut], _MIN_PAUSE_SECONDS)
                for cut in recording_cuts
            ]
        cuts = [cut for group in groups for cut in group]
        groups = _merge_duplicate_groups(groups)
        if self.settings.split == "seeded":
            groups_by_first_cut = {group[0]: group for group in groups}
            groups = [groups_by_first_cut[cut] for cut in self.shuffle_cuts(list(groups_by_first_cut), "split")]

        test_count = max(1, round(len(groups) / _HOLD_OUT_DIVISOR))
        tune_count = max(1, round((len(groups) - test_count) / _HOLD_OUT_DIVISOR))
        test_cuts = {cut for group in groups[-test_count:] for cut in group}
        tune_cuts = {cut for group in groups[-test_count - tune_count : -test_count] for cut in group}
        train_set = [cut for cut in cuts if cut not in test_cuts]
        tune_set = [cut for cut in cuts if cut in tune_cuts]
        test_set = [cut for cut in cuts if cut in test_cuts]
        is_split_at_silences = has_few_recordings and len(cuts) > len(recording_cuts)
        return SpeakerSplit(name, cuts, train_set, tune_set, test_set, is_split_at_silences)

    def _split_at_silences(self, cuts: Sequence[LabelledCut], min_pause_seconds: float) -> list[LabelledCut]:
        return [part for cut in cuts for part in cut.split_at_silences(self._silence_index, min_pause_seconds)]

    def _select_train_speakers(self, corpus_directory: str) -> list[SpeakerSplit]:
        """Return the speakers to train on, and add a note on those who are omitted or split at silences."""
        settings = self.settings
        other_names = [name for name in self.speakers if name not in settings.test_speaker]
        candidate_names = settings.train_speaker or other_names or list(self.speakers)
        candidates = [speaker for name, speaker in self.speakers.items() if name in candidate_names]
        speakers = [speaker for speaker in candidates if speaker.is_trainable]
        if not speakers:
            cause = "there is too little labelled speech to learn from"
            raise FileError(corpus_directory, cause, f"A speaker needs {_TRAINING_REQUIREMENT}")
        if omitted_names := [speaker.name for speaker in candidates if not speaker.is_trainable]:
            self.notes.append(f"Not trained on {format_list(omitted_names)}: a speaker needs {_TRAINING_REQUIREMENT}.")
        if not settings.train_speaker and len(speakers) > MAX_TRAINING_SPEAKERS:
            speaker_count = len(speakers)
            indices = self.create_rng("speakers").permutation(speaker_count)[:MAX_TRAINING_SPEAKERS]
            speakers = [speakers[index] for index in sorted(indices)]
            self.notes.append(
                f"Of {format_count(speaker_count, 'speaker')}, a random sample of {MAX_TRAINING_SPEAKERS} was used for "
                f"training: {format_list(speaker.name for speaker in speakers)}. Choose others with --train-speaker."
            )
        if split_names := [speaker.name for speaker in speakers if speaker.is_split_at_silences]:
            self.notes.append(
                f"There are fewer than {_MIN_RECORDINGS} recordings of {format_list(split_names)}, so they were split "
                "at silences."
            )
        return speakers


def gather_frames(
    cuts: Sequence[LabelledCut], representation: Representation | None = None, speaker_state: Any = None
) -> LabelledFrames:
    """Concatenate the labelled frames of `cuts`.

    Args:
        cuts: The cuts, in the order of presentation.
        representation: If given, each MFCC frame is replaced by this representation's nearest frame in time.
        speaker_state: The result of `representation.adapt` for the speaker of `cuts`.
    """
    features = []
    phones = []
    for cut in cuts:
        frame_indices = np.flatnonzero(cut.phones != IGNORE_INDEX)
        if representation is None:
            features.append(cut.frames.values[frame_indices])
        else:
            embedded_frames = representation.embed(cut.read(SAMPLE_RATE), SAMPLE_RATE, speaker_state)
            features.append(embedded_frames.at(_FIRST_FRAME_CENTRE_SECONDS + cut.frames.step * frame_indices))
        phones.append(cut.phones[frame_indices])
    cut_indices = np.repeat(np.arange(len(cuts), dtype=np.int32), [len(cut_phones) for cut_phones in phones])
    return LabelledFrames(np.concatenate(features), np.concatenate(phones), cut_indices)


def count_minutes(cuts: Sequence[LabelledCut]) -> float:
    """Return the total duration of `cuts` in minutes, excluded frames included."""
    return sum(len(cut.frames) for cut in cuts) / FRAMES_PER_MINUTE


def is_single_utterance(cut: LabelledCut) -> bool:
    """Return whether the cut's recording can be used whole: it is short and has only one speaker."""
    recording = cut.recording
    has_other_speakers = len(recording.speakers) > 1 or len({turn.speaker for turn in recording.turns}) > 1
    return recording.is_short and not has_other_speakers


def check_labels(corpus: Corpus, phone_count: int) -> None:
    """Raise a `FileError` unless `corpus` has recordings and `phone_count` is from 1 to `MAX_PHONES`."""
    if not len(corpus):
        raise FileError(corpus.directory, "every recording is broken", "`babblekit check` lists the causes")
    if not phone_count:
        raise FileError(
            corpus.directory,
            "the corpus has no phone labels",
            "Put a TextGrid or other label file beside each recording, or make them from transcripts "
            "with `babblekit align`; `babblekit check` shows which files are not used",
        )
    if phone_count > MAX_PHONES:
        raise FileError(
            corpus.directory,
            f"the labels have {phone_count:,} different phones, over the limit of {MAX_PHONES}",
            "If they are words, choose another --tier; otherwise merge them with --map",
        )


def _select_recordings(corpus: Corpus, settings: PhonesSettings) -> list[Recording]:
    """Return the labelled recordings that the study needs, after checking the speaker names in `settings`."""
    recordings = [recording for recording in corpus if recording.speakers]
    valid_names = sorted({name for recording in recordings for name in recording.speakers})
    for setting, names in (("train_speaker", settings.train_speaker), ("test_speaker", settings.test_speaker)):
        if unknown_names := [name for name in names if name not in valid_names]:
            raise BabblekitError(
                f"{setting} must be a speaker with phone labels; got {unknown_names[0]!r}. "
                f"Choose from {format_list(valid_names, _MAX_LISTED_SPEAKERS)}."
            )
    if settings.train_speaker and settings.test_speaker:
        requested_names = {*settings.train_speaker, *settings.test_speaker}
        return [recording for recording in recordings if not requested_names.isdisjoint(recording.speakers)]
    return recordings


def _extract_cuts(
    recordings: Sequence[Recording], labels: Sequence[str], context: RunContext
) -> tuple[dict[str, list[LabelledCut]], dict[str, int]]:
    """Extract and label MFCC frames. Return each speaker's cuts, and the number of excluded frames by reason."""
    phone_indices = {label: index for index, label in enumerate(labels)}
    results = context.map_items(
        lambda recording: label_frames(recording, extract(recording), phone_indices),
        recordings,
        "Extracting MFCCs",
        distributable=True,
    )
    cuts_by_speaker: dict[str, list[LabelledCut]] = defaultdict(list)
    excluded_totals = np.zeros(len(EXCLUSION_REASONS), int)
    for cuts, excluded_counts in results:
        excluded_totals += excluded_counts
        for cut in cuts:
            cuts_by_speaker[cut.speaker].append(cut)
    return cuts_by_speaker, dict(zip(EXCLUSION_REASONS, excluded_totals.tolist(), strict=True))


def _merge_duplicate_groups(groups: list[list[LabelledCut]]) -> list[list[LabelledCut]]:
    """Merge the groups that are copies of the same audio, so that it cannot be in both training and test sets."""
    groups_by_audio: dict[tuple[Recording, float], list[LabelledCut]] = defaultdict(list)
    for group in groups:
        recording = group[0].recording
        groups_by_audio[recording.original or recording, group[0].start] += group
    return list(groups_by_audio.values())


def _take_minutes(cuts: Sequence[LabelledCut], minutes: float) -> list[LabelledCut]:
    """Return the shortest prefix of `cuts` that reaches `minutes`, or all of them."""
    return take_until_total(minutes * FRAMES_PER_MINUTE, cuts, lambda cut: len(cut.frames))
