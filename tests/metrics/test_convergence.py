import numpy as np
import pytest
from scipy import signal

from babblekit.metrics import convergence

AUTOCORRELATION = 0.8


@pytest.fixture(scope="module")
def autoregressive_chains():
    return signal.lfilter([1], [1, -AUTOCORRELATION], np.random.default_rng(0).normal(size=(4, 20_000)))


def test_compute_bulk_ess_matches_the_theoretical_value(autoregressive_chains):
    expected = autoregressive_chains.size * (1 - AUTOCORRELATION) / (1 + AUTOCORRELATION)
    assert convergence.compute_bulk_ess(autoregressive_chains) == pytest.approx(expected, rel=0.1)


def test_compute_rhat_is_near_one_for_stationary_chains(autoregressive_chains):
    assert convergence.compute_rhat(autoregressive_chains) < 1.005


def test_compute_rhat_detects_unequal_means(autoregressive_chains):
    assert convergence.compute_rhat(autoregressive_chains + np.arange(4)[:, None]) > 1.1


def test_compute_rhat_detects_unequal_variances(autoregressive_chains):
    assert convergence.compute_rhat(autoregressive_chains * np.array([[1], [1], [1], [4]])) > 1.1
