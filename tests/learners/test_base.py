"""What every learner must do."""

import numpy as np
import pytest
from classification_problems import MAX_FRAME_COUNT, PROBLEMS
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils.estimator_checks import parametrize_with_checks

import babblekit as bk


@parametrize_with_checks([bk.WidrowHoff(), bk.TemporalDifference(), bk.MemoryBased(), bk.ExpandedWidrowHoff(64)])
def test_learner_passes_the_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("learner_class", [bk.WidrowHoff, bk.TemporalDifference, bk.MemoryBased])
@given(problem=PROBLEMS, boundaries=st.lists(st.integers(1, MAX_FRAME_COUNT - 1)))
def test_partial_fit_in_chunks_predicts_as_fit_does(learner_class, problem, boundaries):
    features, labels = problem
    boundaries = sorted({boundary for boundary in boundaries if boundary < len(features)})
    queries = features + 0.1
    expected = learner_class().fit(features, labels).predict_with_confidence(queries)

    learner = learner_class()
    for rows in np.split(np.arange(len(features)), boundaries):
        learner.partial_fit(features[rows], labels[rows], np.unique(labels))

    np.testing.assert_array_equal(learner.predict_with_confidence(queries), expected)


def test_partial_fit_refuses_an_undeclared_class():
    learner = bk.WidrowHoff().partial_fit([[1], [2]], [0, 1])
    with pytest.raises(bk.BabblekitError, match=r"undeclared classes \[2\]"):
        learner.partial_fit([[1]], [2])
