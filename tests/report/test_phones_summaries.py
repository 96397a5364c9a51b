import numpy as np
import pandas as pd
import pytest
from scipy import stats

from babblekit.report.pages.phones.summaries import summarise_accuracy

RECORDING_HALF_WIDTH = 0.001


def summarise_new_speakers(speaker_accuracies):
    """Return the one summary row of an accuracy table that has a new speaker for each of `speaker_accuracies`."""
    accuracy = np.array(speaker_accuracies)
    table = pd.DataFrame(
        {
            "test": "new_speaker",
            "train_speaker": "anna",
            "test_speaker": [f"speaker_{index}" for index in range(len(accuracy))],
            "features": "mfcc",
            "learner": "mbl",
            "input": "raw",
            "accuracy": accuracy,
            "low": accuracy - RECORDING_HALF_WIDTH,
            "high": accuracy + RECORDING_HALF_WIDTH,
        }
    )
    table[["mean_precision", "mean_recall", "flat", "by_frequency", "commonest", "learning_rate"]] = 0.1
    (row,) = summarise_accuracy({"accuracy": table}, "new_speaker").itertuples()
    return row


@pytest.mark.parametrize("accuracies", [[0.3, 0.4, 0.5, 0.6, 0.75], [0.3, 0.4, 0.5, 0.6, 0.75, 0.45]])
def test_summarise_accuracy_gives_five_or_more_new_speakers_an_interval_over_speakers(accuracies):
    expected_interval = stats.t.interval(0.95, len(accuracies) - 1, np.mean(accuracies), stats.sem(accuracies))

    row = summarise_new_speakers(accuracies)

    assert row.accuracy == pytest.approx(np.mean(accuracies))
    assert (row.low, row.high) == pytest.approx(expected_interval)
    assert row.tested_on == f"{len(accuracies)} new speakers"


@pytest.mark.parametrize("accuracies", [[0.3, 0.4], [0.3, 0.4, 0.5, 0.6]])
def test_summarise_accuracy_gives_two_to_four_new_speakers_no_interval(accuracies):
    row = summarise_new_speakers(accuracies)

    assert row.accuracy == pytest.approx(np.mean(accuracies))
    assert np.isnan([row.low, row.high]).all()


def test_summarise_accuracy_keeps_the_interval_over_recordings_of_one_new_speaker():
    row = summarise_new_speakers([0.3])

    assert (row.low, row.high) == pytest.approx((0.3 - RECORDING_HALF_WIDTH, 0.3 + RECORDING_HALF_WIDTH))
    assert row.tested_on == "speaker_0"
