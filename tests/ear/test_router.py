import numpy as np
import pytest

from babblekit.config.ear import RoutingConfig
from babblekit.ear.router import Router

LANGUAGE_RHYTHMS = np.array([[0.45, 0.06, 0.7], [0.7, 0.03, 0.3], [0.25, 0.1, 0.3], [0.85, 0.1, 1.1]])


def present_language(router, language, passage_count, rng):
    """Return the modules of passages of 20 s, except the first two, in which a new rhythm is not yet detected."""
    passages = LANGUAGE_RHYTHMS[language] + rng.normal(0, [0.02, 0.005, 0.06], (passage_count, 3))
    modules = [router.route_and_update(metrics, 20) for metrics in passages]
    return set(modules[2:])


def test_router_recruits_a_module_for_each_language_and_reuses_a_decayed_one():
    router = Router(RoutingConfig())
    rng = np.random.default_rng(0)

    assert [present_language(router, language, 10, rng) for language in (0, 1, 0, 2)] == [{0}, {1}, {0}, {2}]
    assert router.strengths[0] > router.strengths[1]
    assert router.route(np.zeros(3), 0) == 0

    present_language(router, 0, 600, rng)
    assert router.strengths[1] < 1
    assert present_language(router, 3, 10, rng) == {1}


@pytest.mark.parametrize(
    "change",
    [
        {"novelty_threshold": 100},
        {"novelty_seconds": 1000},
        {"first_half_gain": 1e-3},
        {"within_speaker_stds": (10, 10, 10)},
        {"between_speaker_stds": (10, 10, 10)},
    ],
)
def test_router_recruits_no_module_with_a_stricter_novelty_criterion(change):
    router = Router(RoutingConfig(**change))
    rng = np.random.default_rng(0)
    assert [present_language(router, language, 10, rng) for language in (0, 1)] == [{0}, {0}]
