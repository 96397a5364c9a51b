import numpy as np
import pytest
from scipy.spatial.distance import pdist

from babblekit.metrics.mantel import run_mantel_test


def test_run_mantel_test_gives_the_minimum_p_value_for_a_monotone_transform():
    rng = np.random.default_rng(0)
    distances = pdist(rng.normal(size=(15, 3)))
    assert run_mantel_test(distances, distances**2, rng) == pytest.approx((1, 1 / 2000))


def test_run_mantel_test_gives_a_mean_p_value_of_one_half_for_independent_distances():
    rng = np.random.default_rng(0)
    distances = pdist(rng.normal(size=(15, 3)))

    results = [run_mantel_test(distances, pdist(rng.normal(size=(15, 3))), rng, 99) for _ in range(100)]

    assert 0.4 < np.mean([p_value for _, p_value in results]) < 0.6
