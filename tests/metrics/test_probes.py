import numpy as np
import pytest

from babblekit.metrics.probes import compute_neighbour_purity, score_pca


def test_compute_neighbour_purity_finds_a_cluster_and_none_in_noise_or_a_collapsed_space():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(300, 3))
    is_member = np.arange(300) < 16

    clustered = compute_neighbour_purity(noise + 9 * is_member[:, None], is_member, rng)
    scattered = compute_neighbour_purity(noise, is_member, rng)
    collapsed = compute_neighbour_purity(np.zeros_like(noise), is_member, rng)

    assert clustered == {"share": 1, "p": 0.001, "chance": pytest.approx(15 / 299)}
    assert scattered["p"] > 0.05
    assert collapsed["p"] > 0.05


def test_compute_neighbour_purity_finds_no_cluster_that_the_strata_explain():
    rng = np.random.default_rng(0)
    durations = np.sort(rng.random(400))
    is_member = np.isin(np.arange(400), rng.choice(np.arange(360, 400), 16, replace=False))
    duration_deciles = np.arange(400) // 40
    assert compute_neighbour_purity(durations[:, None], is_member, rng)["p"] == 0.001
    assert compute_neighbour_purity(durations[:, None], is_member, rng, duration_deciles)["p"] > 0.05


def test_score_pca_explains_held_out_white_noise_in_proportion_to_its_components():
    training, held_out = np.random.default_rng(0).normal(size=(2, 100, 400))
    assert score_pca(training, held_out, 64)[-1] == pytest.approx(64 / 400, abs=0.03)
    assert score_pca(held_out, held_out, 64)[-1] > 0.75
