"""The base class of the learners: a scikit-learn classifier that also gives a confidence with each prediction."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from babblekit.errors import BabblekitError

_FLOAT_DTYPES = [np.float64, np.float32]  # any other input is converted to the first


class Prediction(NamedTuple):
    """The result of `Learner.predict_with_confidence`.

    Attributes:
        phone: The predicted class of each frame, shape (n_frames,).
        confidence: The learner's confidence in each prediction, shape (n_frames,).
    """

    phone: np.ndarray
    confidence: np.ndarray


class Learner(ClassifierMixin, BaseEstimator):
    """An incremental classifier of frames.

    This class validates the input and converts labels to indices into `classes_`. Subclasses implement
    `_init_state`, `_update_state` and `_predict_indices`.

    Attributes:
        classes_: The sorted class labels, shape (n_classes,). Set by fitting.
    """

    classes_: np.ndarray

    def fit(self, X: Any, y: Any) -> Self:
        """Train from scratch.

        Args:
            X: Features, shape (n_frames, n_features).
            y: The class of each frame, such as its phone, shape (n_frames,).

        Returns:
            This learner.
        """
        return self._fit_batch(X, y, classes=None, reset=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Continue training on one more batch.

        Args:
            X: Features, shape (n_frames, n_features).
            y: The class of each frame, shape (n_frames,).
            classes: Every class that will occur. The first call needs it if its `y` lacks some; later calls ignore it.

        Returns:
            This learner.

        Raises:
            BabblekitError: If `y` contains a class that the first call did not declare.
        """
        return self._fit_batch(X, y, classes, reset=not hasattr(self, "classes_"))

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted class of each row of `X`, which has shape (n_frames, n_features)."""
        return self.predict_with_confidence(X).phone

    def predict_with_confidence(self, X: Any) -> Prediction:
        """Predict the class of each frame, with the confidence that the learner's class describes.

        Args:
            X: Features, shape (n_frames, n_features).

        Returns:
            The named tuple `(phone, confidence)` of two arrays of shape (n_frames,).
        """
        class_indices, confidence = self._predict_indices(self._validate_features(X))
        return Prediction(self.classes_[class_indices], confidence)

    def _fit_batch(self, X: Any, y: Any, classes: Any, reset: bool) -> Self:
        """Validate one batch and train on it. With `reset`, discard all earlier training first."""
        features, labels = validate_data(self, X, y, reset=reset, dtype=_FLOAT_DTYPES, order="C")
        batch_classes, batch_indices = np.unique(labels, return_inverse=True)
        # Checking the distinct labels is faster. Each is repeated, or scikit-learn warns of a regression target.
        check_classification_targets(np.repeat(batch_classes, 2))
        if not reset:
            all_classes = self.classes_
        elif classes is None:
            all_classes = batch_classes
        else:
            all_classes = np.unique(classes)
        undeclared_classes = np.setdiff1d(batch_classes, all_classes)
        if len(undeclared_classes):
            raise BabblekitError(
                f"y contains the undeclared classes {undeclared_classes.tolist()}. "
                "Pass every class as `classes` to the first call of partial_fit."
            )
        if reset:
            self._init_state(len(all_classes), features)
            self.classes_ = all_classes
        self._update_state(features, np.searchsorted(all_classes, batch_classes)[batch_indices])
        return self

    def _validate_features(self, X: Any) -> np.ndarray:
        """Check that the learner is fitted, and return `X` as a C-contiguous float array of the fitted width."""
        check_is_fitted(self, "classes_")
        return validate_data(self, X, reset=False, dtype=_FLOAT_DTYPES, order="C")

    def _init_state(self, n_classes: int, features: np.ndarray) -> None:
        """Create the untrained state. `features` is the first batch."""
        raise NotImplementedError

    def _update_state(self, features: np.ndarray, labels: np.ndarray) -> None:
        """Train on one batch, whose `labels` are indices into `classes_`."""
        raise NotImplementedError

    def _predict_indices(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's predicted class as an index into `classes_`, and the confidence in it."""
        raise NotImplementedError
