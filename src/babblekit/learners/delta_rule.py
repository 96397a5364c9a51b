"""The delta rule of Widrow & Hoff (1960) and its temporal-difference form, as used by Milin et al. (2020)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from babblekit.errors import DivergenceError, validate_range
from babblekit.learners.base import Learner
from babblekit.learners.delta_rule_kernel import NO_SUCCESSOR, run_online_updates

# Targets are 0 or 1, so a mean squared error this large means divergence and not a transient.
_DIVERGENCE_MSE = 1e6
_MAX_CHUNK_ELEMENTS = 1 << 21  # limits the temporary arrays of prediction
_TINY = 1e-300  # keeps a divisor and the argument of a logarithm positive


class ErrorCorrection(Learner):
    """A linear classifier that is trained online on one-hot targets.

    It predicts the class with the highest activation. Its confidence is that activation divided by the diversity, the
    1-norm of all classes' activations (Milin et al. 2020).

    Attributes:
        coef_: The weights, shape (n_classes, n_inputs). Set by fitting.
    """

    coef_: np.ndarray

    def compute_activations(self, X: Any) -> np.ndarray:
        """Compute the activation of each class: the weighted sum of the inputs.

        Args:
            X: Features, shape (n_frames, n_features).

        Returns:
            Shape (n_frames, n_classes), with columns in the order of `classes_`.
        """
        return np.concatenate(list(self._iterate_activations(self._validate_features(X))))

    def compute_diversity(self, X: Any) -> np.ndarray:
        """Compute the 1-norm of each frame's activations, which measures the competition among classes.

        Args:
            X: Features, shape (n_frames, n_features).

        Returns:
            Shape (n_frames,).
        """
        return np.abs(self.compute_activations(X)).sum(axis=1)

    def _iterate_activations(self, features: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the activations of consecutive chunks of rows."""
        chunk_size = max(1, _MAX_CHUNK_ELEMENTS // max(self.coef_.shape))
        for start in range(0, len(features), chunk_size):
            yield self._transform_features(features[start : start + chunk_size]) @ self.coef_.T

    def _transform_features(self, features: np.ndarray) -> np.ndarray:
        """Return the inputs that the weights apply to: by default, the features themselves."""
        return features

    def _predict_indices(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        class_indices = []
        confidences = []
        for activations in self._iterate_activations(features):
            diversity = np.maximum(np.abs(activations).sum(axis=1), np.finfo(activations.dtype).tiny)
            class_indices.append(activations.argmax(axis=1))
            confidences.append(activations.max(axis=1) / diversity)
        return np.concatenate(class_indices), np.concatenate(confidences)


class WidrowHoff(ErrorCorrection):
    """A linear classifier trained with the delta rule, or least mean squares (Widrow & Hoff 1960).

    For each frame `x`, each class's weights get the update `w += learning_rate * (target - w @ x) * x`, where the
    target is 1 for the frame's class and 0 for the others. The weights start at zero, and there is no bias. `fit` makes
    one pass over the rows in their order, and `partial_fit` on consecutive chunks gives the same weights.

    The confidence of a prediction is the highest activation divided by the 1-norm of all activations.

    Args:
        learning_rate: The step size. If the weights diverge, fitting raises an error that names a safe rate.

    Attributes:
        classes_: The sorted class labels, shape (n_classes,).
        coef_: The weights, shape (n_classes, n_features).

    Examples:
        >>> WidrowHoff(learning_rate=0.5).fit([[1, 0], [0, 1]], ["a", "i"]).predict([[0, 2]]).tolist()
        ['i']
    """

    def __init__(self, learning_rate: float = 1e-4) -> None:
        self.learning_rate = learning_rate

    def _init_state(self, n_classes: int, features: np.ndarray) -> None:
        self.coef_ = np.zeros((n_classes, features.shape[1]))

    def _update_state(self, features: np.ndarray, labels: np.ndarray) -> None:
        self.coef_ = apply_delta_rule(self.coef_, features, labels, np.arange(len(features)), self.learning_rate)


class TemporalDifference(ErrorCorrection):
    """A linear classifier trained with the temporal-difference rule, as in Milin et al. (2020).

    It is `WidrowHoff` with the update `w += learning_rate * (target + discount * w @ x_next - w @ x) * x`, where
    `x_next` is the next row, so the rows must be in time order. The last row's successor is zero. `partial_fit` redoes
    that last update when more rows arrive, so training on consecutive chunks gives the same weights as `fit`.

    Args:
        learning_rate: The step size. If the weights diverge, fitting raises an error that names a safe rate.
        discount: The weight of the next frame's activation, from 0 to 1. At 0 the rule is Widrow-Hoff.

    Attributes:
        classes_: The sorted class labels, shape (n_classes,).
        coef_: The weights, shape (n_classes, n_features).

    Examples:
        >>> TemporalDifference(learning_rate=0.5).fit([[1, 0], [0, 1]], ["a", "i"]).predict([[0, 2]]).tolist()
        ['i']
    """

    def __init__(self, learning_rate: float = 1e-4, discount: float = 0.5) -> None:
        self.learning_rate = learning_rate
        self.discount = discount

    def _init_state(self, n_classes: int, features: np.ndarray) -> None:
        self.coef_ = np.zeros((n_classes, features.shape[1]))
        # The last row so far is pending: its update is provisional until its successor is known.
        self._coef_before_pending = self.coef_
        self._pending_features = np.empty((0, features.shape[1]), features.dtype)
        self._pending_labels = np.empty(0, np.int64)

    def _update_state(self, features: np.ndarray, labels: np.ndarray) -> None:
        validate_range("discount", self.discount, 0, 1)
        if len(self._pending_labels):
            features = np.concatenate([self._pending_features, features])
            labels = np.concatenate([self._pending_labels, labels])
        rows = np.arange(len(features))
        coef_before_pending = apply_delta_rule(
            self._coef_before_pending,
            features,
            labels,
            rows[:-1],
            self.learning_rate,
            self.discount,
            final_successor=len(features) - 1,
        )
        self.coef_ = apply_delta_rule(
            coef_before_pending, features, labels, rows[-1:], self.learning_rate, self.discount
        )
        self._coef_before_pending = coef_before_pending
        self._pending_features = features[-1:].copy()
        self._pending_labels = labels[-1:].copy()


def apply_delta_rule(
    weights: np.ndarray,
    features: np.ndarray,
    labels: np.ndarray,
    row_order: np.ndarray,
    learning_rate: float,
    discount: float = 0.0,
    final_successor: int = NO_SUCCESSOR,
) -> np.ndarray:
    """Return new weights after one online update for each row in `row_order`.

    Args:
        weights: The initial weights, shape (n_classes, n_features). Their dtype sets the precision of the arithmetic.
        features: Shape (n_rows, n_features).
        labels: The class index of each row, shape (n_rows,).
        row_order: The rows to train on, in order. A row may be repeated or omitted.
        learning_rate: The step size.
        discount: 0 for the Widrow-Hoff rule, and above 0 for the temporal-difference rule.
        final_successor: The row that follows the last of `row_order`. By default a zero vector follows it.

    Raises:
        DivergenceError: If `learning_rate` is too large for `features`.
    """
    validate_range("learning_rate", learning_rate, 0)
    successor_rows = np.append(row_order[1:], final_successor)
    weights, peak_mse = run_online_updates(
        weights, features, labels, row_order, successor_rows, learning_rate, discount
    )
    if not (peak_mse < _DIVERGENCE_MSE and np.isfinite(weights).all()):
        raise DivergenceError(learning_rate, compute_safe_rate(features, discount))
    return weights


def compute_safe_rate(features: np.ndarray, discount: float = 0.0) -> float:
    """Return a learning rate at which no single update overshoots its target.

    It is `1 / ((1 + discount) * max(norm(x) ** 2))` over the rows `x`, rounded down to one significant digit.
    """
    max_squared_norm = float(np.einsum("ij,ij->i", features, features, dtype=float).max())
    max_rate = 1 / max((1 + discount) * max_squared_norm, _TINY)
    power_of_ten = 10.0 ** np.floor(np.log10(max(max_rate, _TINY)))
    return float(f"{max_rate // power_of_ten * power_of_ten:.0e}")
