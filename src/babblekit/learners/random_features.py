"""The delta rule on random Fourier features, which lets it learn nonlinear class boundaries."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from babblekit.errors import validate_range
from babblekit.learners.delta_rule import ErrorCorrection, apply_delta_rule

_CALIBRATION_ROWS = 2048  # of the first batch, from which the expansion's centre and scale are estimated
_PHASE_STD_RADIANS = 1.0  # of a typical unit over those rows: the inverse of the kernel's bandwidth
_MIN_UNIT_VARIANCE = 0.3  # limits the gain when those rows barely vary
_BIAS_INPUT = 0.2
# The learning rate falls in steps, one for each chunk of rows.
_MIN_DECAY_STEPS = 16
_MAX_CHUNK_ROWS = 512


class ExpandedWidrowHoff(ErrorCorrection):
    """The Widrow-Hoff rule on random Fourier features of the input (Rahimi & Recht 2007).

    Each unit is the cosine of a fixed random projection of the features; only the output weights are trained. The
    units are centred and scaled on the first batch so that their squares sum to about 1, and a `learning_rate` of 1
    then corrects a frame's whole error. Each call of `fit` or `partial_fit` makes `passes` shuffled passes over its
    rows while the rate falls linearly to zero, so training in chunks does not give the same weights as `fit`.

    The confidence of a prediction is the highest activation divided by the 1-norm of all activations.

    Args:
        n_units: The number of units, at least 2. One of them is a constant that acts as a bias.
        learning_rate: The step size at the start of each call.
        passes: The number of passes over the rows in each call.
        random_state: The seed for the projections and the shuffling, in any form that scikit-learn accepts.

    Attributes:
        classes_: The sorted class labels, shape (n_classes,).
        coef_: The output weights, shape (n_classes, n_units).

    Examples:
        >>> corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
        >>> ExpandedWidrowHoff(n_units=256, passes=50).fit(corners, [0, 1, 1, 0]).predict(corners).tolist()
        [0, 1, 1, 0]
    """

    def __init__(self, n_units: int = 4096, learning_rate: float = 1.0, passes: int = 2, random_state: Any = 0) -> None:
        self.n_units = n_units
        self.learning_rate = learning_rate
        self.passes = passes
        self.random_state = random_state

    def _init_state(self, n_classes: int, features: np.ndarray) -> None:
        validate_range("n_units", self.n_units, 2, integer=True)
        validate_range("passes", self.passes, 1, integer=True)
        self._rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        calibration = features[self._rng.permutation(len(features))[:_CALIBRATION_ROWS]].astype(float)
        self._feature_means = calibration.mean(axis=0).astype(features.dtype)
        total_std = np.sqrt(calibration.var(axis=0).sum()) or 1.0
        directions = self._rng.standard_normal((features.shape[1], self.n_units))
        self._projection = (directions * _PHASE_STD_RADIANS / total_std).astype(np.float32)
        self._phases = self._rng.uniform(0, 2 * np.pi, self.n_units).astype(np.float32)
        # Centred units are nearly uncorrelated, which makes the delta rule converge fastest.
        cosines = self._compute_cosines(calibration)
        self._unit_means = cosines.mean(axis=0)
        self._gain = np.float32(1 / np.sqrt(max(cosines.var(axis=0).sum(), _MIN_UNIT_VARIANCE * self.n_units)))
        self.coef_ = np.zeros((n_classes, self.n_units), np.float32)

    def _update_state(self, features: np.ndarray, labels: np.ndarray) -> None:
        row_order = np.concatenate([self._rng.permutation(len(features)) for _ in range(self.passes)])
        chunk_size = int(np.clip(len(row_order) // _MIN_DECAY_STEPS, 1, _MAX_CHUNK_ROWS))
        for start in range(0, len(row_order), chunk_size):
            rows = row_order[start : start + chunk_size]
            learning_rate = self.learning_rate * (1 - start / len(row_order))
            self.coef_ = apply_delta_rule(
                self.coef_, self._transform_features(features[rows]), labels[rows], np.arange(len(rows)), learning_rate
            )

    def _transform_features(self, features: np.ndarray) -> np.ndarray:
        """Return the centred and scaled units, shape (n_rows, n_units)."""
        units = self._compute_cosines(features)
        units -= self._unit_means
        units *= self._gain
        units[:, 0] = _BIAS_INPUT  # centred units can't represent the class priors
        return units

    def _compute_cosines(self, features: np.ndarray) -> np.ndarray:
        angles = (features - self._feature_means).astype(np.float32, copy=False) @ self._projection
        angles += self._phases
        return np.cos(angles, out=angles)
