import numpy as np

from babblekit.learners import hebbian


def test_compute_unit_activations_favours_the_unit_that_was_paired_with_the_embedding():
    rng = np.random.default_rng(0)
    prototypes = rng.normal(size=(5, 20)) + 3
    unit_indices = rng.integers(5, size=500)
    embeddings = prototypes[unit_indices] + rng.normal(size=(500, 20))

    weights = hebbian.fit_hebbian_weights(embeddings, unit_indices, np.ones(500), 6)
    activations = hebbian.compute_unit_activations(weights, prototypes - 3)

    assert activations.argmax(axis=1).tolist() == [0, 1, 2, 3, 4]
    assert np.allclose(activations.sum(axis=1), 1)
    assert not weights[5].any()  # this unit was never active
