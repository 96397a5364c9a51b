import numpy as np
import pandas as pd
import pytest

from babblekit.metrics import classification


def test_classification_scores_match_values_computed_by_hand():
    confusions = classification.count_confusions(np.array([0, 0, 0, 1, 2]), np.array([0, 0, 1, 0, 3]), 4)

    np.testing.assert_allclose(classification.compute_precision(confusions), [2 / 3, 0, np.nan, 0])
    np.testing.assert_allclose(classification.compute_recall(confusions), [2 / 3, 0, 0, np.nan])
    np.testing.assert_allclose(classification.compute_success_rate(confusions), [2 / 3, 0, 0, np.nan])
    assert classification.compute_accuracy(confusions) == 0.4


def test_compute_tau_b_reproduces_table_2_of_milin_et_al(shared_directory):
    success_rates = pd.read_csv(shared_directory / "oracles/table1.csv")
    frequencies = success_rates["sampling_probability"].to_numpy()
    for row in pd.read_csv(shared_directory / "oracles/table2.csv").itertuples():
        tau = classification.compute_tau_b(frequencies, success_rates[f"{row.input}_{row.model}"].to_numpy())
        assert tau == pytest.approx(row.tau_b_from_table1, abs=1e-9)


def test_compute_frequency_tau_null_explains_the_high_tau_of_random_predictions():
    rng = np.random.default_rng(0)
    true_ids = np.repeat(np.arange(20), 100 * np.arange(1, 21))
    confusions = classification.count_confusions(true_ids, rng.integers(20, size=len(true_ids)), 20)

    precision, recall = classification.compute_frequency_tau(confusions, rng)

    assert 0.7 < precision["null_low"] <= precision["tau"] <= precision["null_high"]
    assert abs(recall["null"]) < 0.1
