"""Aggregates of the phone study's tables that its findings and its figures share."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from babblekit.metrics.intervals import MIN_RESAMPLED_UNITS, compute_mean_intervals
from babblekit.report.pages.phones.conditions import (
    ADAPTATION_LEARNERS,
    FEATURE_STEPS,
    REPLICATION_LEARNERS,
    SAMPLED_MFCC,
    SELF_TRAINING,
    Tables,
    get_adaptation_input,
    select_rows,
)

_INTERVAL_COLUMNS = ["low", "high"]
_BASELINE_COLUMNS = ["flat", "by_frequency", "commonest"]
_AVERAGED_COLUMNS = [
    "accuracy",
    *_INTERVAL_COLUMNS,
    "mean_precision",
    "mean_recall",
    *_BASELINE_COLUMNS,
    "learning_rate",
]
_STEP_ORDER = (SAMPLED_MFCC, *FEATURE_STEPS, SELF_TRAINING)


def summarise_accuracy(tables: Tables, test: str) -> pd.DataFrame:
    """Average the table `accuracy` over the test speakers of one test.

    Returns:
        A row for each training speaker, features, learner and input; no rows if `test` was not run. The column
        `tested_on` describes the test speakers. With one test speaker, `low` and `high` are the bootstrap interval
        over recordings. With `MIN_RESAMPLED_UNITS` or more, they are Student's 95% interval over speakers. With any
        number in between, they are NaN.
    """
    if "accuracy" not in tables:
        return pd.DataFrame()
    key_columns = ["train_speaker", "features", "learner", "input"]
    test_rows = select_rows(tables["accuracy"], test=test)
    groups = test_rows.groupby(key_columns, sort=False)
    speaker_counts = groups.size()
    is_averaged = speaker_counts > 1
    intervals = compute_mean_intervals(test_rows, key_columns, "accuracy").set_index(key_columns)[_INTERVAL_COLUMNS]

    summary = groups[_AVERAGED_COLUMNS].mean()
    summary.loc[is_averaged, _INTERVAL_COLUMNS] = intervals.clip(0, 1)[speaker_counts >= MIN_RESAMPLED_UNITS]
    summary["tested_on"] = (
        groups["test_speaker"].first().mask(is_averaged, speaker_counts.astype(str) + " new speakers")
    )
    return summary.reset_index()


def select_replication_rows(accuracy: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `summarise_accuracy` that replicate Milin et al. (2020), at fixed and tuned rates."""
    return select_rows(accuracy, features="mfcc", learner=REPLICATION_LEARNERS)


def select_adaptation_rows(accuracy: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `summarise_accuracy` for the adaptation steps, sorted by a new column `step`.

    The result is empty if the steps were not run.
    """
    if accuracy.empty or not (accuracy["learner"] == "wh_expanded").any():
        return pd.DataFrame()
    rows = select_rows(accuracy, learner=ADAPTATION_LEARNERS)
    rows = rows[(rows["input"] == rows["learner"].map(get_adaptation_input)) | (rows["input"] == SELF_TRAINING)]
    if (rows["features"] == SAMPLED_MFCC).any():
        rows = rows[rows["features"] != "mfcc"]
    rows = rows.assign(step=rows["features"].mask(rows["input"] == SELF_TRAINING, SELF_TRAINING))
    return rows.sort_values("step", key=lambda steps: steps.map(_STEP_ORDER.index), kind="stable")


def pool_phone_scores(tables: Tables, group_columns: Sequence[str], **column_values: object) -> pd.DataFrame:
    """Pool over speakers the rows of the table `phone_scores` that match `column_values`.

    Returns:
        A row for each group and phone, with its test `frames`, and `precision`, `recall` and `train_share` in percent.
    """
    groups = select_rows(tables["phone_scores"], **column_values).groupby([*group_columns, "phone"], sort=False)
    totals = groups[["frames", "guesses", "hits"]].sum()
    scores = {
        "precision": 100 * totals["hits"] / totals["guesses"],
        "recall": 100 * totals["hits"] / totals["frames"],
        "frames": totals["frames"],
        "train_share": 100 * groups["train_share"].mean(),
    }
    return pd.DataFrame(scores).reset_index()


def build_confusion_matrix(confusions: pd.DataFrame, labels: Sequence[str]) -> np.ndarray:
    """Sum rows of the table `confusions` into a matrix of true by predicted phones, in the order of `labels`."""
    label_index = pd.Index(labels)
    true_indices = label_index.get_indexer(confusions["phone"])
    predicted_indices = label_index.get_indexer(confusions["predicted"])
    counts = np.zeros((len(labels), len(labels)), np.int64)
    np.add.at(counts, (true_indices, predicted_indices), confusions["count"].to_numpy())
    return counts


def group_by_train_speaker(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the rows of each training speaker, in order of appearance. `rows` may be empty and have no columns."""
    if rows.empty:
        return {}
    return dict(iter(rows.groupby("train_speaker", sort=False)))
