"""Tidy tables that are derived from the splits and from the raw counts of the study's tests."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from babblekit.corpus.frame_labels import IGNORE_INDEX, LabelledCut
from babblekit.metrics import classification
from babblekit.report.pages.phones.conditions import LEARNED_RECALL, Condition, Tables, select_rows
from babblekit.report.pages.phones.summaries import build_confusion_matrix
from babblekit.studies._phones.dataset import PhoneDataset


def build_split_table(dataset: PhoneDataset, tests: Collection[str]) -> pd.DataFrame:
    """List the role of every cut in each test and for each training speaker.

    The other tests use the same-speaker split, so it is listed unless the new-speaker test runs without it.
    """
    rows = []
    for speaker in dataset.train_speakers:
        tune_cuts = set(speaker.tune)
        train_roles = [(cut, "tune" if cut in tune_cuts else "train") for cut in speaker.train]
        roles_by_test: dict[str, list[tuple[LabelledCut, str]]] = {"same_speaker": [], "new_speaker": []}
        if "same_speaker" in tests or "new_speaker" not in tests:
            roles_by_test["same_speaker"] += [(cut, "test") for cut in speaker.test]
        if "new_speaker" in tests:
            for new_speaker in dataset.split_new_speakers(speaker):
                roles_by_test["new_speaker"] += [(cut, "adapt") for cut in new_speaker.adapt]
                roles_by_test["new_speaker"] += [(cut, "test") for cut in new_speaker.test]
        for test, held_out_roles in roles_by_test.items():
            if held_out_roles:
                rows += [
                    (test, speaker.name, cut.recording.name, cut.speaker, cut.start, cut.end, role)
                    for cut, role in train_roles + held_out_roles
                ]
    return pd.DataFrame(rows, columns=["test", "train_speaker", "recording", "speaker", "start", "end", "role"])


def build_recognition_tables(dataset: PhoneDataset, confusions: pd.DataFrame, accuracy: pd.DataFrame) -> Tables:
    """Return `accuracy` with its baselines, `phone_scores` and, after the same-speaker test, `frequency_tau`."""
    frequencies_by_speaker = {
        speaker.name: _compute_phone_frequencies(speaker.train, len(dataset.labels))
        for speaker in dataset.train_speakers
    }
    key_columns = list(Condition._fields)
    score_tables = []
    baseline_rows = []
    tau_rows = []
    for key_values, rows in confusions.groupby(key_columns, sort=False):
        condition = Condition(*key_values)
        counts = build_confusion_matrix(rows, dataset.labels)
        train_frequencies = frequencies_by_speaker[condition.train_speaker]
        score_tables.append(_build_phone_scores(condition, counts, train_frequencies, dataset.labels))
        baseline_rows.append(condition._asdict() | _compute_baselines(counts, train_frequencies))
        if condition.test == "same_speaker" and condition.features == "mfcc":
            key = {"train_speaker": condition.train_speaker, "learner": condition.learner, "input": condition.input}
            rng = dataset.create_rng("tau", *condition)
            tau_rows += [key | row for row in classification.compute_frequency_tau(counts, rng)]
    tables = {
        "accuracy": accuracy.merge(pd.DataFrame(baseline_rows), on=key_columns),
        "phone_scores": pd.concat(score_tables, ignore_index=True),
    }
    if tau_rows:
        tables["frequency_tau"] = pd.DataFrame(tau_rows)
    return tables


def _compute_phone_frequencies(cuts: Sequence[LabelledCut], phone_count: int) -> np.ndarray:
    """Return each phone's fraction of the labelled frames of `cuts`."""
    phones = np.concatenate([cut.phones for cut in cuts])
    counts = np.bincount(phones[phones != IGNORE_INDEX], minlength=phone_count)
    return counts / counts.sum()


def _build_phone_scores(
    condition: Condition, counts: np.ndarray, train_frequencies: np.ndarray, labels: Sequence[str]
) -> pd.DataFrame:
    """Return one condition's rows of `phone_scores`, for the phones that occur in its training or test set."""
    frame_counts = counts.sum(axis=1)
    columns = condition._asdict() | {
        "phone": labels,
        "train_share": train_frequencies,
        "frames": frame_counts,
        "guesses": counts.sum(axis=0),
        "hits": np.diag(counts),
        "precision": classification.compute_precision(counts),
        "recall": classification.compute_recall(counts),
    }
    return pd.DataFrame(columns)[(train_frequencies > 0) | (frame_counts > 0)]


def _compute_baselines(counts: np.ndarray, train_frequencies: np.ndarray) -> dict[str, float]:
    """Return the accuracy of guessing uniformly, of guessing by training frequency, and of the majority class."""
    frame_counts = counts.sum(axis=1)
    test_frequencies = frame_counts / frame_counts.sum()
    return {
        "flat": 1 / int(np.count_nonzero(train_frequencies)),
        "by_frequency": float(train_frequencies @ test_frequencies),
        "commonest": float(test_frequencies.max()),
    }


def compute_success_rates(scores: pd.DataFrame, group_columns: Sequence[str]) -> pd.DataFrame:
    """Compute the success rate of Milin et al. (2020): precision in percent, and 0 for a phone never predicted.

    Args:
        scores: Counts of `frames`, `guesses` and `hits` for each `phone`.
        group_columns: The columns that are kept. Counts are pooled over all others.

    Returns:
        A row with its `success` for each group and each phone that has test frames.
    """
    totals = scores.groupby([*group_columns, "phone"], sort=False)[["frames", "guesses", "hits"]].sum()
    totals = totals.query("frames > 0")
    return (100 * totals["hits"] / totals["guesses"].clip(lower=1)).rename("success").reset_index()


def compute_session_success_rates(consistency: pd.DataFrame) -> pd.DataFrame:
    """Compute each session's success rates on the test set of Milin et al.: half training tokens, half new words."""
    test_counts = select_rows(consistency, words=("same_token", "new_word"))
    return compute_success_rates(test_counts, ["train_speaker", "learner", "session"])


def build_consistency_tables(counts: pd.DataFrame) -> Tables:
    """Return `consistency` with precision and recall, `consistency_sessions` and `consistency_mad`."""
    sessions = counts.groupby(["train_speaker", "learner", "words", "session"], sort=False)[["frames", "hits"]].sum()
    success_groups = compute_session_success_rates(counts).groupby(["train_speaker", "learner", "phone"], sort=False)
    deviations = success_groups["success"].agg(
        sessions="size", median="median", mad=partial(stats.median_abs_deviation, scale="normal")
    )
    return {
        "consistency": counts.assign(
            precision=counts["hits"] / counts["guesses"], recall=counts["hits"] / counts["frames"]
        ),
        "consistency_sessions": sessions.assign(accuracy=sessions["hits"] / sessions["frames"]).reset_index(),
        "consistency_mad": deviations.query("sessions > 1").reset_index(),
    }


def build_onset_table(curve_phones: pd.DataFrame) -> pd.DataFrame:
    """Find the training minutes from which each phone's recall stays at `LEARNED_RECALL` or above; NaN if never."""
    rows = []
    for (speaker, learner_name), curves in curve_phones.groupby(["train_speaker", "learner"], sort=False):
        for phone, curve in curves.groupby("phone", sort=False):
            stays_learned = (curve["recall"] >= LEARNED_RECALL)[::-1].cummin()[::-1]
            onset_minutes = curve["minutes"][stays_learned].min()
            rows.append(
                (speaker, learner_name, phone, curve["frames"].iloc[-1], onset_minutes, curve["recall"].iloc[-1])
            )
    return pd.DataFrame(rows, columns=["train_speaker", "learner", "phone", "frames", "minutes", "final_recall"])
