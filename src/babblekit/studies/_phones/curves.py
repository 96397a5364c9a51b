"""Learning curves over minutes of training speech, seconds of adaptation speech and the number of training speakers."""

import math
from collections.abc import Sequence

import numpy as np

from babblekit.corpus.frame_labels import LabelledCut
from babblekit.errors import InsufficientDataError
from babblekit.features.dsp import SAMPLE_RATE
from babblekit.features.normalization import truncate_to_seconds
from babblekit.learners.base import Learner
from babblekit.metrics import classification
from babblekit.report.pages.phones.conditions import CURVE_TEST_MINUTES, FRAMES_PER_MINUTE
from babblekit.studies._phones import training
from babblekit.studies._phones.dataset import (
    MAX_TRAINING_SPEAKERS,
    LabelledFrames,
    NewSpeakerSplit,
    PhoneDataset,
    SpeakerSplit,
    count_minutes,
)
from babblekit.studies._phones.feature_pipeline import FeaturePipeline, read_waveforms
from babblekit.studies._phones.training import Row, RowsByTable

_MAX_HALVINGS = 7
_MIN_TRAIN_FRAMES = 500
_ADAPTATION_SECONDS = (0, 1, 3, 10, 30, 100, 300, 1000)
_MIN_FINAL_STEP_RATIO = 1.5  # between all of the adaptation speech and the amount before it on the curve
_SPEAKER_COUNTS = (1, 2, 3, 4, 8)
_MIN_POOLED_SPEAKERS = 2
_MAX_POOLED_SPEAKERS = 16


def compute_exposure_curves(
    dataset: PhoneDataset, speaker: SpeakerSplit, new_speakers: Sequence[NewSpeakerSplit], feature_name: str
) -> RowsByTable:
    """Compute the curves over training minutes and adaptation seconds, which share the fully trained learners.

    Returns:
        Rows of `curve_minutes`, `curve_phones` and `curve_seconds`.
    """
    train_cuts = dataset.shuffle_cuts(dataset.sample_cuts(speaker.train), "curve")
    pipeline = FeaturePipeline(dataset, feature_name, train_cuts)
    train_frames = pipeline.gather_frames(train_cuts, pipeline.reference_state)
    rates = pipeline.choose_rates(speaker, train_cuts, train_frames)
    test_frames = pipeline.gather_frames(
        dataset.sample_cuts(speaker.test, CURVE_TEST_MINUTES), pipeline.reference_state
    )
    parts = []
    for frame_count in _list_train_sizes(len(train_frames.phones)):
        learners = pipeline.fit_classifiers(train_frames.select_frames(slice(frame_count)), rates)
        for learner_name, learner in learners.items():
            key = {
                "train_speaker": speaker.name,
                "features": feature_name,
                "learner": learner_name,
                "minutes": frame_count / FRAMES_PER_MINUTE,
            }
            parts.append(_score_curve_point(learner, test_frames, dataset.labels, key))

    # The last size is the whole training set, so `learners` are now fully trained.
    if feature_name != "mfcc":
        adaptable_speakers = [new_speaker for new_speaker in new_speakers if new_speaker.adapt]
        for new_speaker in adaptable_speakers[:MAX_TRAINING_SPEAKERS]:
            key = {"train_speaker": speaker.name, "test_speaker": new_speaker.name, "features": feature_name}
            rows = _compute_adaptation_curve(dataset, pipeline, learners, new_speaker)
            parts.append({"curve_seconds": [key | row for row in rows]})
    return training.concatenate_rows(parts)


def _list_train_sizes(total_frame_count: int) -> list[int]:
    """Return ascending frame counts that double up to `total_frame_count`."""
    sizes = [total_frame_count // 2**halvings for halvings in range(_MAX_HALVINGS, 0, -1)]
    return [*(size for size in sizes if size >= _MIN_TRAIN_FRAMES), total_frame_count]


def _score_curve_point(learner: Learner, test_frames: LabelledFrames, labels: Sequence[str], key: Row) -> RowsByTable:
    """Return the learner's accuracy as a row of `curve_minutes`, and each phone's recall as rows of `curve_phones`."""
    counts = classification.count_confusions(test_frames.phones, learner.predict(test_frames.features), len(labels))
    frame_counts = counts.sum(axis=1).tolist()
    hit_counts = np.diag(counts).tolist()
    return {
        "curve_minutes": [key | {"accuracy": classification.compute_accuracy(counts)}],
        "curve_phones": [
            key | {"phone": label, "frames": frame_count, "recall": hit_count / frame_count}
            for label, frame_count, hit_count in zip(labels, frame_counts, hit_counts, strict=True)
            if frame_count
        ],
    }


def _compute_adaptation_curve(
    dataset: PhoneDataset, pipeline: FeaturePipeline, learners: dict[str, Learner], new_speaker: NewSpeakerSplit
) -> list[Row]:
    """Score trained learners on a new speaker after adapting to increasing amounts of that speaker's speech."""
    waveforms = read_waveforms(new_speaker.adapt)
    test_cuts = dataset.sample_cuts(new_speaker.test, CURVE_TEST_MINUTES)
    total_seconds = sum(map(len, waveforms)) / SAMPLE_RATE
    durations = [seconds for seconds in _ADAPTATION_SECONDS if seconds < total_seconds / _MIN_FINAL_STEP_RATIO]
    rows = []
    for seconds in [*durations, total_seconds]:
        # Without adaptation speech, the new speaker is normalised as if they were the training speaker.
        speaker_state = pipeline.adapt(truncate_to_seconds(waveforms, seconds)) if seconds else pipeline.reference_state
        test_frames = pipeline.gather_frames(test_cuts, speaker_state)
        for learner_name, learner in learners.items():
            accuracy = learner.score(test_frames.features, test_frames.phones)
            rows.append({"learner": learner_name, "seconds": seconds, "accuracy": accuracy})
    return rows


def select_held_out_speakers(dataset: PhoneDataset) -> list[SpeakerSplit]:
    """Return the test speakers of the curve over the number of training speakers.

    Raises:
        InsufficientDataError: If the corpus has fewer than three speakers.
    """
    if len(dataset.speakers) <= _MIN_POOLED_SPEAKERS:
        raise InsufficientDataError("it needs three speakers, two for training and one for testing")
    names = dataset.settings.test_speaker or [speaker.name for speaker in dataset.train_speakers]
    return [speaker for name, speaker in dataset.speakers.items() if name in names][:MAX_TRAINING_SPEAKERS]


def compute_speaker_curve(dataset: PhoneDataset, test_speaker: SpeakerSplit, feature_name: str) -> RowsByTable:
    """Train on a constant number of frames from more and more speakers, and return the rows of `curve_speakers`.

    Raises:
        InsufficientDataError: If fewer than two other speakers have sentences outside the test set.
    """
    test_cuts = dataset.sample_cuts(test_speaker.test, CURVE_TEST_MINUTES)
    cuts_by_speaker = _select_pooled_cuts(dataset, test_speaker, test_cuts)
    if len(cuts_by_speaker) < _MIN_POOLED_SPEAKERS or not test_speaker.train:
        raise InsufficientDataError("too few speakers have sentences outside the test set")
    reference_name, *other_names = cuts_by_speaker
    reference_cuts = dataset.shuffle_cuts(cuts_by_speaker[reference_name], "curve")
    pipeline = FeaturePipeline(dataset, feature_name, reference_cuts)
    reference_frames = pipeline.gather_frames(reference_cuts, pipeline.reference_state)
    rates = pipeline.choose_rates(dataset.speakers[reference_name], reference_cuts, reference_frames)
    speaker_frames = [reference_frames]
    for name in other_names:
        cuts = cuts_by_speaker[name]
        speaker_frames.append(pipeline.gather_frames(dataset.shuffle_cuts(cuts, name), pipeline.adapt_to_sample(cuts)))
    test_frames = pipeline.gather_frames(test_cuts, pipeline.adapt_to_sample(test_speaker.train))

    frame_budget = min(len(frames.phones) for frames in speaker_frames)
    speaker_counts = [count for count in _SPEAKER_COUNTS if count < len(speaker_frames)]
    rows = []
    for speaker_count in [*speaker_counts, len(speaker_frames)]:
        train_frames = _pool_frames(speaker_frames[:speaker_count], frame_budget)
        for learner_name, learner in pipeline.fit_classifiers(train_frames, rates).items():
            rows.append(
                {
                    "test_speaker": test_speaker.name,
                    "features": feature_name,
                    "learner": learner_name,
                    "speakers": speaker_count,
                    "minutes": frame_budget / FRAMES_PER_MINUTE,
                    "accuracy": learner.score(test_frames.features, test_frames.phones),
                }
            )
    return {"curve_speakers": rows}


def _select_pooled_cuts(
    dataset: PhoneDataset, test_speaker: SpeakerSplit, test_cuts: Sequence[LabelledCut]
) -> dict[str, list[LabelledCut]]:
    """Return training cuts without the test sentences, for the other speakers who have most, in a seeded order."""
    test_sentences = {dataset.get_sentence_key(cut) for cut in test_cuts}
    cuts_by_speaker = {}
    for name, speaker in dataset.speakers.items():
        if name != test_speaker.name and speaker.is_trainable:
            cuts = [cut for cut in speaker.train if dataset.get_sentence_key(cut) not in test_sentences]
            if cuts:
                cuts_by_speaker[name] = dataset.sample_cuts(cuts)
    names = sorted(cuts_by_speaker, key=lambda name: -count_minutes(cuts_by_speaker[name]))[:_MAX_POOLED_SPEAKERS]
    order = dataset.create_rng("voices", test_speaker.name).permutation(len(names))
    return {names[index]: cuts_by_speaker[names[index]] for index in order}


def _pool_frames(speaker_frames: Sequence[LabelledFrames], frame_budget: int) -> LabelledFrames:
    """Concatenate equal prefixes of the speakers' frames that together just reach `frame_budget`."""
    frames_per_speaker = math.ceil(frame_budget / len(speaker_frames))
    prefixes = [frames.select_frames(slice(frames_per_speaker)) for frames in speaker_frames]
    return LabelledFrames(*(np.concatenate(arrays) for arrays in zip(*prefixes, strict=True)))
