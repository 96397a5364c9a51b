"""The same-speaker and new-speaker tests of Milin et al. (2020, sections 3.1 and 3.2), on plain MFCCs."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from babblekit.features.mfcc import FEATURE_NAMES
from babblekit.learners import augmentation
from babblekit.learners.base import Learner
from babblekit.learners.delta_rule import ErrorCorrection
from babblekit.metrics import classification
from babblekit.report.pages.phones.conditions import DELTA_RULE_LEARNERS, REPLICATION_LEARNERS, Condition
from babblekit.studies._phones import training
from babblekit.studies._phones.dataset import LabelledFrames, NewSpeakerSplit, PhoneDataset, SpeakerSplit, gather_frames
from babblekit.studies._phones.training import LearningRates, Row, RowsByTable

_INPUT_TYPES = ("raw", "shuffled", "gaussian")
_STOPPING_POINT_COUNT = 20
_GAUSSIAN_POINT_COUNTS = (100, 1000, 10_000)


def tune_learning_rates(dataset: PhoneDataset, speaker: SpeakerSplit) -> RowsByTable:
    """Tune a rate for each rule and input type on the validation set, and return the rows of `learning_rates`."""
    tune_cuts = set(speaker.tune)
    train_frames = gather_frames([cut for cut in speaker.train if cut not in tune_cuts])
    tune_frames = gather_frames(speaker.tune)
    rows = []
    for input_type in _INPUT_TYPES:
        input_frames = _prepare_input(dataset, speaker, train_frames, input_type)
        for rule in training.ERROR_CORRECTION_RULES:
            search = training.choose_rate(dataset, rule, input_frames, tune_frames)
            key = {"train_speaker": speaker.name, "features": "mfcc", "learner": f"{rule}_tuned", "input": input_type}
            rows += [
                key | {"rate": rate, "accuracy": accuracy, "chosen": rate == search.best_rate}
                for rate, accuracy in search.accuracy_by_rate.items()
            ]
    return {"learning_rates": rows}


def get_tuned_rates(rate_rows: Sequence[Row], input_type: str) -> LearningRates:
    """Return the tuned rates for `input_type` from one speaker's rows of `learning_rates`."""
    return {row["learner"]: row["rate"] for row in rate_rows if row["chosen"] and row["input"] == input_type}


def evaluate_same_speaker(dataset: PhoneDataset, speaker: SpeakerSplit, rate_rows: Sequence[Row]) -> RowsByTable:
    """Score every learner and input type on the speaker's held-out cuts.

    Returns:
        Rows of `stopping_points`, `gaussian_sizes`, `confusions`, `accuracy` and `weights`.
    """
    train_frames = gather_frames(speaker.train)
    test_frames = gather_frames(speaker.test)
    raw_rates = get_tuned_rates(rate_rows, "raw")
    parts = [
        {"stopping_points": _evaluate_stopping_points(dataset, speaker, raw_rates, train_frames, test_frames)},
        {"gaussian_sizes": _evaluate_gaussian_sizes(dataset, speaker, train_frames, test_frames)},
    ]
    for learner_name, input_type, learner in _iterate_trained_learners(dataset, speaker, train_frames, rate_rows):
        condition = Condition("same_speaker", speaker.name, speaker.name, "mfcc", learner_name, input_type)
        parts.append(training.score_classifier(dataset, learner, test_frames, condition))
        if isinstance(learner, ErrorCorrection):
            parts.append({"weights": _list_weights(learner, condition, dataset.labels)})
    return training.concatenate_rows(parts)


def evaluate_new_speakers(
    dataset: PhoneDataset, speaker: SpeakerSplit, rate_rows: Sequence[Row], new_speakers: Sequence[NewSpeakerSplit]
) -> RowsByTable:
    """Score every learner and input type on other speakers, and return rows of `confusions` and `accuracy`."""
    train_frames = gather_frames(speaker.train)
    frames_by_speaker = {new_speaker.name: gather_frames(new_speaker.test) for new_speaker in new_speakers}
    parts = []
    for learner_name, input_type, learner in _iterate_trained_learners(dataset, speaker, train_frames, rate_rows):
        for test_speaker, test_frames in frames_by_speaker.items():
            condition = Condition("new_speaker", speaker.name, test_speaker, "mfcc", learner_name, input_type)
            parts.append(training.score_classifier(dataset, learner, test_frames, condition))
    return training.concatenate_rows(parts)


def _prepare_input(
    dataset: PhoneDataset, speaker: SpeakerSplit, train_frames: LabelledFrames, input_type: str
) -> LabelledFrames:
    """Return `train_frames` unchanged (`raw`), `shuffled`, or as a `gaussian` sample around each phone's mean."""
    if input_type == "raw":
        return train_frames
    rng = dataset.create_rng("input", speaker.name, input_type)
    if input_type == "shuffled":
        return training.shuffle_frames(train_frames, rng)
    settings = dataset.settings
    features, phones = augmentation.sample_gaussian(
        train_frames.features,
        train_frames.phones,
        settings.gaussian_points,
        rng,
        standard_error=settings.gaussian_spread == "se",
    )
    return LabelledFrames(features, phones, np.zeros(len(phones), np.int32))


def _iterate_trained_learners(
    dataset: PhoneDataset, speaker: SpeakerSplit, train_frames: LabelledFrames, rate_rows: Sequence[Row]
) -> Iterator[tuple[str, str, Learner]]:
    """Yield the learner's name, the input type and the trained learner for each condition."""
    for input_type in _INPUT_TYPES:
        input_frames = _prepare_input(dataset, speaker, train_frames, input_type)
        rates = get_tuned_rates(rate_rows, input_type)
        # Frame order does not affect the exemplar model.
        learner_names = DELTA_RULE_LEARNERS if input_type == "shuffled" else REPLICATION_LEARNERS
        for learner_name in learner_names:
            yield learner_name, input_type, training.fit_classifier(dataset, learner_name, rates, input_frames)


def _list_weights(learner: ErrorCorrection, condition: Condition, labels: Sequence[str]) -> list[Row]:
    key = {"train_speaker": condition.train_speaker, "learner": condition.learner, "input": condition.input}
    return [
        key | {"phone": labels[phone], "feature": feature_name, "weight": weight}
        for phone, phone_weights in zip(learner.classes_, learner.coef_.tolist(), strict=True)
        for feature_name, weight in zip(FEATURE_NAMES, phone_weights, strict=True)
    ]


def _evaluate_stopping_points(
    dataset: PhoneDataset,
    speaker: SpeakerSplit,
    rates: LearningRates,
    train_frames: LabelledFrames,
    test_frames: LabelledFrames,
) -> list[Row]:
    """Measure test accuracy after evenly spaced cuts in the second half of training."""
    cut_count = len(speaker.train)
    stop_cut_indices = np.unique(np.linspace((cut_count + 1) // 2, cut_count, _STOPPING_POINT_COUNT).astype(int))
    stop_frame_indices = np.searchsorted(train_frames.cut_indices, stop_cut_indices)
    classes = np.unique(train_frames.phones)
    rows = []
    for learner_name in DELTA_RULE_LEARNERS:
        learner = training.create_classifier(dataset, learner_name, rates)
        for start, stop in pairwise([0, *stop_frame_indices]):
            learner.partial_fit(train_frames.features[start:stop], train_frames.phones[start:stop], classes)
            accuracy = float(np.mean(learner.predict(test_frames.features) == test_frames.phones))
            rows.append(
                {"train_speaker": speaker.name, "learner": learner_name, "frames": int(stop), "accuracy": accuracy}
            )
    return rows


def _evaluate_gaussian_sizes(
    dataset: PhoneDataset, speaker: SpeakerSplit, train_frames: LabelledFrames, test_frames: LabelledFrames
) -> list[Row]:
    """Score each rule at the published numbers of Gaussian points per phone, and at the size of the raw input."""
    classes = np.unique(train_frames.phones)
    matched_point_count = max(1, len(train_frames.phones) // len(classes))
    use_standard_error = dataset.settings.gaussian_spread == "se"
    rows = []
    for point_count in sorted({*_GAUSSIAN_POINT_COUNTS, matched_point_count}):
        learners = {rule: training.create_classifier(dataset, rule, {}) for rule in training.ERROR_CORRECTION_RULES}
        rng = dataset.create_rng("input", speaker.name, "gaussian")
        for features, phones in augmentation.iterate_gaussian_chunks(
            train_frames.features, train_frames.phones, point_count, rng, use_standard_error
        ):
            for learner in learners.values():
                learner.partial_fit(features, phones, classes)
        for rule, learner in learners.items():
            predictions = learner.predict(test_frames.features)
            counts = classification.count_confusions(test_frames.phones, predictions, len(dataset.labels))
            rows.append(
                {
                    "train_speaker": speaker.name,
                    "learner": rule,
                    "points": point_count,
                    "accuracy": classification.compute_accuracy(counts),
                    "mean_precision": training.compute_mean_precision(counts),
                }
            )
    return rows
