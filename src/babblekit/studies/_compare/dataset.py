"""The speech on which every representation is scored: its frames, its folds and its bootstrap weights."""

from collections.abc import Collection, Iterable, Sequence
from itertools import groupby, pairwise

import numpy as np
import pandas as pd

from babblekit.corpus import phonetics
from babblekit.corpus.abx_items import find_triphones
from babblekit.corpus.corpus import Corpus
from babblekit.corpus.frame_labels import IGNORE_INDEX, LabelledCut, label_frames
from babblekit.corpus.phonetics import SILENCE
from babblekit.corpus.records import Recording
from babblekit.errors import FileError
from babblekit.features.dsp import get_context_indices
from babblekit.features.extraction import extract
from babblekit.metrics import abx
from babblekit.metrics.intervals import MIN_RESAMPLED_UNITS
from babblekit.report.text import format_count, format_list
from babblekit.runtime import seeds
from babblekit.settings import CompareSettings
from babblekit.studies._phones.dataset import MAX_TRAINING_SPEAKERS, check_labels, is_single_utterance

FOLD_COUNT = 5
_RESAMPLE_COUNT = 500
_MIN_PAUSE_SECONDS = 0.1
# A recording's quota is an equal part of the time budget, but at least the smaller of a tenth of it and a minute.
_MIN_QUOTA_DIVISOR = 10
_MIN_QUOTA_CAP_SECONDS = 60
_MIN_REMAINING_SECONDS = 1
_TOKEN_INDEX_COLUMNS = ("cut", "start_frame", "centre_frame", "end_frame")


class CompareDataset:
    """A seeded sample of labelled, held-out cuts. A frame index refers to their concatenated frames.

    Args:
        corpus: The recordings to sample from.
        settings: The study's settings.
        training_recordings: Recordings that an ear was trained on, which are not sampled.

    Attributes:
        phones: The corpus's phones and silence.
        labels: Their labels. A phone ID is an index into this list.
        cuts: The sampled cuts, sorted by recording and time.
        cut_folds: The cross-validation fold of each cut. All cuts of one sentence are in the same fold.
        cut_offsets: The index of each cut's first frame, followed by the total frame count.
        frame_cuts: The cut index of each frame.
        frame_phones: The phone ID of each frame, or `IGNORE_INDEX`.
        is_labelled: Whether each frame has a label, silence included.
        is_speech: Whether each frame has a label other than silence.
        resampled_unit: The first of "speakers", "recordings" and "utterances" of which there are enough to resample.
        bootstrap_weights: Bayesian bootstrap weights, shape (1 + n_resamples, n_cuts). The first row is all ones.
        tokens: A row for each triphone within a cut, with the indices of its cut and its frames.
        abx_items: The tokens that take part in the ABX test.
        unscored_recordings: Recordings without a sampled cut, to which representations may be fitted.
        notes: What the sample leaves out, for the report.
    """

    def __init__(self, corpus: Corpus, settings: CompareSettings, training_recordings: Collection[Recording]) -> None:
        check_labels(corpus, len(corpus.phones))
        self.notes: list[str] = []
        self.phones = phonetics.describe_phones([*corpus.phones, SILENCE])
        self.labels = [phone.label for phone in self.phones]
        held_out_recordings = self._select_held_out_recordings(corpus, training_recordings)
        speakers = self._select_speakers(held_out_recordings, settings)
        self.cuts = _sample_cuts(held_out_recordings, speakers, self.labels, settings)
        self.cut_folds = _assign_folds(corpus, self.cuts, settings.seed)

        frame_counts = [len(cut.frames) for cut in self.cuts]
        self.cut_offsets = np.cumsum([0, *frame_counts])
        self.frame_cuts = np.repeat(np.arange(len(self.cuts)), frame_counts)
        self.frame_phones = np.concatenate([cut.phones for cut in self.cuts])
        self.is_labelled = self.frame_phones != IGNORE_INDEX
        self.is_speech = self.is_labelled & (self.frame_phones != self.labels.index(SILENCE))

        self.resampled_unit, self.bootstrap_weights = _draw_bootstrap_weights(self.cuts, settings.seed)
        self.tokens = self._list_tokens()
        self.abx_items = abx.subsample_items(self.tokens, settings.seed)
        scored_originals = {cut.recording.original or cut.recording for cut in self.cuts}
        self.unscored_recordings = [
            recording for recording in corpus if (recording.original or recording) not in scored_originals
        ]

    def group_cuts_by_speaker(self) -> dict[str, list[int]]:
        """Return the cut indices of each speaker, with the speakers in alphabetical order."""
        cut_indices: dict[str, list[int]] = {speaker: [] for speaker in sorted({cut.speaker for cut in self.cuts})}
        for index, cut in enumerate(self.cuts):
            cut_indices[cut.speaker].append(index)
        return cut_indices

    def stack_context(self, features: np.ndarray, offsets: Sequence[int]) -> np.ndarray:
        """Concatenate the frames at `offsets` from each frame, repeating the first and last frames of each cut.

        `features` has shape (n_frames, n_features), and the result (n_frames, n_offsets * n_features).
        """
        indices = [
            start + get_context_indices(np.arange(end - start), offsets, end - start)
            for start, end in pairwise(self.cut_offsets)
        ]
        return features[np.concatenate(indices)].reshape(len(features), -1)

    def _select_held_out_recordings(
        self, corpus: Corpus, training_recordings: Collection[Recording]
    ) -> list[Recording]:
        labelled = [recording for recording in corpus if recording.speakers]
        held_out = [recording for recording in labelled if recording not in training_recordings]
        if not held_out:
            cause = "the ear was trained on every labelled recording, and only held-out recordings are scored"
            raise FileError(corpus.directory, cause, "Give another corpus, or grow or listen again with --unheard 0.1")
        if len(held_out) < len(labelled):
            recordings = format_count(len(held_out), "recording")
            self.notes.append(f"Only the {recordings} held out from the ear's training could be scored.")
        return held_out

    def _select_speakers(self, recordings: Sequence[Recording], settings: CompareSettings) -> set[str]:
        """Return the speakers with the most labelled speech, or all speakers with `settings.full`."""
        rows = [row for recording in recordings for row in recording.speakers.items()]
        seconds = pd.DataFrame(rows, columns=["speaker", "seconds"]).groupby("speaker")["seconds"].sum()
        speakers = set(seconds.index if settings.full else seconds.nlargest(MAX_TRAINING_SPEAKERS).index)
        if len(speakers) < len(seconds):
            self.notes.append(
                f"Of {len(seconds)} speakers, those with the most speech were scored: {format_list(sorted(speakers))}. "
                "--full scores all."
            )
        return speakers

    def _list_tokens(self) -> pd.DataFrame:
        """Return the triphones within the cuts. `centre_frame` is the midpoint of the middle phone."""
        tables = []
        for recording, cut_indices in groupby(range(len(self.cuts)), lambda index: self.cuts[index].recording):
            triphones = find_triphones([recording])
            centre_times = _compute_triphone_centres(recording)
            for cut_index in cut_indices:
                cut = self.cuts[cut_index]
                is_inside = (triphones["start"] >= cut.start) & (triphones["end"] <= cut.end)
                tokens = triphones[is_inside & (triphones["speaker"] == cut.speaker)]
                start_frames, end_frames = abx.get_frame_ranges(cut.frames, tokens["start"], tokens["end"])
                centre_frames = cut.frames.index([centre_times[cut.speaker, start] for start in tokens["start"]])
                offset = self.cut_offsets[cut_index]
                tables.append(
                    tokens.assign(
                        cut=cut_index,
                        start_frame=offset + start_frames,
                        centre_frame=offset + np.minimum(centre_frames, len(cut.frames) - 1),
                        end_frame=offset + end_frames,
                    )
                )
        return pd.concat(tables, ignore_index=True).astype(dict.fromkeys(_TOKEN_INDEX_COLUMNS, int))


def _sample_cuts(
    recordings: Iterable[Recording], speakers: set[str], labels: Sequence[str], settings: CompareSettings
) -> list[LabelledCut]:
    """Sample cuts of `speakers` up to the time budget, in a seeded order that keeps a sentence's readings together."""
    phone_ids = {label: index for index, label in enumerate(labels)}
    candidates = sorted(
        (recording for recording in recordings if not speakers.isdisjoint(recording.speakers)),
        key=lambda recording: seeds.derive_seed(settings.seed, "compare", recording.get_sentence_id(recording.speaker)),
    )
    remaining_seconds = np.inf if settings.full else 60 * settings.minutes
    min_quota_seconds = min(remaining_seconds / _MIN_QUOTA_DIVISOR, _MIN_QUOTA_CAP_SECONDS)
    quota_seconds = max(remaining_seconds / len(candidates), min_quota_seconds)
    sampled_cuts = []
    for recording in candidates:
        cuts = _split_into_cuts(recording, speakers, phone_ids)
        recording_seconds = 0.0
        for index in seeds.create_rng(settings.seed, "cuts", recording.name).permutation(len(cuts)):
            duration = cuts[index].end - cuts[index].start
            if recording_seconds < quota_seconds and duration <= remaining_seconds:
                sampled_cuts.append(cuts[index])
                recording_seconds += duration
                remaining_seconds -= duration
        if remaining_seconds < _MIN_REMAINING_SECONDS:
            break
    return sorted(sampled_cuts, key=lambda cut: (cut.recording.name, cut.start))


def _split_into_cuts(recording: Recording, speakers: set[str], phone_ids: dict[str, int]) -> list[LabelledCut]:
    """Return the recording's cuts of `speakers`. Speech longer than one utterance is split at its pauses."""
    speaker_cuts, _ = label_frames(recording, extract(recording), phone_ids)
    cuts = []
    for cut in speaker_cuts:
        if cut.speaker in speakers:
            cuts += [cut] if is_single_utterance(cut) else cut.split_at_silences(phone_ids[SILENCE], _MIN_PAUSE_SECONDS)
    return cuts


def _assign_folds(corpus: Corpus, cuts: Sequence[LabelledCut], seed: int) -> np.ndarray:
    """Return each cut's fold. Sentences are shuffled, and assigned to the folds in rotation."""
    sentences = [cut.sentence if is_single_utterance(cut) else f"{cut.recording.name} {cut.start}" for cut in cuts]
    shuffled = sorted(set(sentences), key=lambda sentence: seeds.derive_seed(seed, "fold", sentence))
    if len(shuffled) < FOLD_COUNT:
        cause = f"only {format_count(len(shuffled), 'sentence')} can be scored, and {FOLD_COUNT} are needed"
        raise FileError(corpus.directory, cause, "Give more labelled speech that the ear was not trained on")
    folds = {sentence: rank % FOLD_COUNT for rank, sentence in enumerate(shuffled)}
    return np.array([folds[sentence] for sentence in sentences])


def _draw_bootstrap_weights(cuts: Sequence[LabelledCut], seed: int) -> tuple[str, np.ndarray]:
    """Return the resampled unit, and the cuts' weights in the Bayesian bootstrap (Rubin 1981) over those units."""
    speaker_ids, speakers = pd.factorize(pd.Series([cut.speaker for cut in cuts]))
    recording_ids, recordings = pd.factorize(pd.Series([cut.recording.name for cut in cuts]))
    if len(speakers) >= MIN_RESAMPLED_UNITS:
        unit = "speakers"
        unit_ids = speaker_ids
    elif len(recordings) >= MIN_RESAMPLED_UNITS:
        unit = "recordings"
        unit_ids = recording_ids
    else:
        unit = "utterances"
        unit_ids = np.arange(len(cuts))
    rng = seeds.create_rng(seed, "recordings")
    weights = rng.exponential(size=(1 + _RESAMPLE_COUNT, unit_ids.max() + 1))[:, unit_ids]
    weights[0] = 1
    return unit, weights


def _compute_triphone_centres(recording: Recording) -> dict[tuple[str, float], float]:
    """Return the midpoint in seconds of each triphone's middle phone, by the triphone's speaker and start time."""
    centre_times = {}
    for speaker in recording.speakers:
        segments = [
            segment for segment in recording.segments if segment.speaker == speaker and segment.phone != SILENCE
        ]
        for first, middle in pairwise(segments):
            centre_times[speaker, first.start] = (middle.start + middle.end) / 2
    return centre_times
