"""Hebbian weights from auditory embeddings to the motor primitives (units) that were active with them."""

import numpy as np
from scipy.special import softmax

INVERSE_TEMPERATURE = 12
"""The multiplier of the cosine similarities before the softmax."""
_NORM_EPSILON = 1e-12


def fit_hebbian_weights(
    embeddings: np.ndarray, unit_indices: np.ndarray, sample_weights: np.ndarray, n_units: int
) -> np.ndarray:
    """Sum the embeddings that occur while each unit is active, and normalise the sums to unit length.

    The mean embedding is subtracted first (the covariance rule), so what all embeddings share activates no unit.

    Args:
        embeddings: Shape (n_frames, n_features).
        unit_indices: The active unit in each frame, shape (n_frames,).
        sample_weights: The weight of each frame, shape (n_frames,).
        n_units: The number of units.

    Returns:
        Weights of shape (n_units, n_features). The row of a unit that was never active is zero.
    """
    centred = embeddings - np.average(embeddings, axis=0, weights=sample_weights)
    weights = np.zeros((n_units, embeddings.shape[1]), np.float32)
    np.add.at(weights, unit_indices, sample_weights[:, None] * centred)
    return weights / (np.linalg.norm(weights, axis=1, keepdims=True) + _NORM_EPSILON)


def draw_random_weights(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Draw unit-norm rows in random directions, shape (n_units, n_features): the null for `fit_hebbian_weights`."""
    weights = rng.normal(size=shape)
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


def compute_unit_activations(weights: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
    """Compute a softmax over units from the cosine similarity of their weights to each embedding.

    Args:
        weights: Hebbian weights with unit-norm rows, shape (n_units, n_features).
        embeddings: Shape (..., n_features).

    Returns:
        Activations of shape (..., n_units) that sum to 1 over the last axis.
    """
    norms = np.linalg.norm(embeddings, axis=-1, keepdims=True)
    logits = INVERSE_TEMPERATURE * embeddings @ weights.T / (norms + _NORM_EPSILON)
    return softmax(logits, axis=-1)
