"""Create, tune, train and score the study's classifiers, by their names in its tables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from babblekit.errors import DivergenceError
from babblekit.learners.base import Learner
from babblekit.learners.delta_rule import TemporalDifference, WidrowHoff, apply_delta_rule, compute_safe_rate
from babblekit.learners.knn import MemoryBased
from babblekit.learners.random_features import ExpandedWidrowHoff
from babblekit.metrics import classification
from babblekit.report.pages.phones.conditions import Condition
from babblekit.studies._phones.dataset import LabelledFrames, StudySetup

TUNED_LEARNERS = ("mbl", "wh_tuned", "td_tuned")
"""The exemplar model, and the two error-correction learners at tuned learning rates."""
ERROR_CORRECTION_RULES = ("wh", "td")
"""The error-correction rules: Widrow-Hoff and temporal difference."""

_RATE_STEPS_PER_DECADE = 2
_CANDIDATE_RATE_COUNT = 12
_MAX_SAFE_RATE_MULTIPLE = 4

Row = dict[str, Any]
"""A row of a table. Its values are JSON data, so that it can be stored in a checkpoint."""
RowsByTable = dict[str, list[Row]]
LearningRates = Mapping[str, float]
"""Tuned learning rates by learner name. A learner without an entry uses `settings.learning_rate`."""


class RateSearch(NamedTuple):
    """The outcome of a grid search: the best learning rate, and the validation accuracy at each stable one."""

    best_rate: float
    accuracy_by_rate: dict[float, float]


def create_classifier(setup: StudySetup, learner_name: str, rates: LearningRates) -> Learner:
    """Return an untrained `mbl`, `wh`, `wh_tuned`, `td`, `td_tuned` or `wh_expanded`."""
    settings = setup.settings
    if learner_name == "mbl":
        return MemoryBased(settings.neighbours)
    if learner_name == "wh_expanded":
        return ExpandedWidrowHoff(settings.units, random_state=setup.derive_seed("units"))
    learning_rate = rates.get(learner_name, settings.learning_rate)
    if learner_name.startswith("wh"):
        return WidrowHoff(learning_rate)
    return TemporalDifference(learning_rate, settings.discount)


def fit_classifier(setup: StudySetup, learner_name: str, rates: LearningRates, train_frames: LabelledFrames) -> Learner:
    """Create a classifier and train it on `train_frames`, in their order."""
    return create_classifier(setup, learner_name, rates).fit(train_frames.features, train_frames.phones)


def choose_rate(setup: StudySetup, rule: str, train_frames: LabelledFrames, tune_frames: LabelledFrames) -> RateSearch:
    """Search half-decade steps for the learning rate at which an error-correction rule does best on `tune_frames`."""
    discount = setup.settings.discount if rule == "td" else 0.0
    classes, class_indices = np.unique(train_frames.phones, return_inverse=True)
    initial_weights = np.zeros((len(classes), train_frames.features.shape[1]))
    row_order = np.arange(len(class_indices))
    # The final model is also trained on `tune_frames`, so the rate must not diverge on them.
    safe_rate = compute_safe_rate(tune_frames.features)
    max_rate = _MAX_SAFE_RATE_MULTIPLE * safe_rate
    candidate_rates = _list_candidate_rates(train_frames.features)
    if min(candidate_rates) > max_rate:
        candidate_rates.append(safe_rate)
    accuracy_by_rate = {}
    for rate in candidate_rates:
        try:
            weights = apply_delta_rule(initial_weights, train_frames.features, class_indices, row_order, rate, discount)
        except DivergenceError:
            continue
        predictions = classes[(tune_frames.features @ weights.T).argmax(axis=1)]
        accuracy_by_rate[rate] = float(np.mean(predictions == tune_frames.phones))
    stable_rates = [rate for rate in accuracy_by_rate if rate <= max_rate]
    return RateSearch(max(stable_rates, key=accuracy_by_rate.__getitem__, default=safe_rate), accuracy_by_rate)


def _list_candidate_rates(features: np.ndarray) -> list[float]:
    """Return descending rates of the series 1, 0.3, 0.1, 0.03..., starting above the safe rate for `features`."""
    first_step = int(np.ceil(_RATE_STEPS_PER_DECADE * np.log10(compute_safe_rate(features)))) + 1
    steps = range(first_step, first_step - _CANDIDATE_RATE_COUNT, -1)
    return [float(f"{10 ** (step / _RATE_STEPS_PER_DECADE):.0e}") for step in steps]


def shuffle_frames(frames: LabelledFrames, rng: np.random.Generator) -> LabelledFrames:
    """Return `frames` in random order."""
    return frames.select_frames(rng.permutation(len(frames.phones)))


def compute_responses(learner: Any, features: np.ndarray) -> np.ndarray:
    """Return the vote fractions of k-NN or the activations of a delta-rule learner, shape (n_frames, n_classes)."""
    return (
        learner.predict_proba(features) if isinstance(learner, MemoryBased) else learner.compute_activations(features)
    )


def compute_mean_precision(confusion_counts: np.ndarray) -> float:
    """Return the mean precision over the phones with test frames, counting 0 for a phone that is never predicted."""
    return float(np.nanmean(classification.compute_success_rate(confusion_counts)))


def score_classifier(
    setup: StudySetup, learner: Learner, test_frames: LabelledFrames, condition: Condition
) -> RowsByTable:
    """Test a trained classifier, and return its rows of the tables `confusions` and `accuracy`."""
    labels = setup.labels
    predictions, confidence = learner.predict_with_confidence(test_frames.features)
    counts = classification.count_confusions(test_frames.phones, predictions, len(labels))
    is_correct = predictions == test_frames.phones
    low, high = classification.bootstrap_accuracy_interval(
        np.bincount(test_frames.cut_indices, is_correct),
        np.bincount(test_frames.cut_indices),
        setup.create_rng("interval", condition.test_speaker),
    )
    key = condition._asdict()
    accuracy_row = key | {
        "frames": len(is_correct),
        "accuracy": classification.compute_accuracy(counts),
        "low": low,
        "high": high,
        "mean_precision": compute_mean_precision(counts),
        "mean_recall": float(np.nanmean(classification.compute_recall(counts))),
        "confidence_right": _compute_mean_or_nan(confidence[is_correct]),
        "confidence_wrong": _compute_mean_or_nan(confidence[~is_correct]),
        "learning_rate": getattr(learner, "learning_rate", np.nan),
    }
    confusion_rows = [
        key | {"phone": labels[phone], "predicted": labels[prediction], "count": int(counts[phone, prediction])}
        for phone, prediction in np.argwhere(counts)
    ]
    return {"confusions": confusion_rows, "accuracy": [accuracy_row]}


def _compute_mean_or_nan(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan


def concatenate_rows(parts: Iterable[RowsByTable]) -> RowsByTable:
    """Concatenate the rows of each table over `parts`, in order."""
    rows_by_table: RowsByTable = defaultdict(list)
    for part in parts:
        for table_name, rows in part.items():
            rows_by_table[table_name] += rows
    return dict(rows_by_table)
