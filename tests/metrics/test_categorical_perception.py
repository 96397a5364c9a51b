import numpy as np

from babblekit.metrics import categorical_perception


def compute_advantage(tokens):
    identification = categorical_perception.compute_identification(tokens)
    discrimination = categorical_perception.compute_discrimination(tokens)
    return categorical_perception.compute_boundary_advantage(identification, discrimination)


def test_compute_boundary_advantage_is_large_only_for_a_warped_continuum():
    positions = np.linspace(-1, 1, 9)[:, None, None]
    noise = np.random.default_rng(0).normal(0, 0.25, (9, 40, 1))

    assert abs(compute_advantage(positions + noise)) < 0.12
    assert compute_advantage(np.tanh(9 * positions) + noise) > 0.4
