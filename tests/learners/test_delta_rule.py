import numpy as np
import pytest
import reference
from classification_problems import PROBLEMS, create_problem
from hypothesis import given
from hypothesis import strategies as st

import babblekit as bk
from babblekit.errors import DivergenceError

LEARNING_RATE = 0.005


@given(problem=PROBLEMS)
def test_widrow_hoff_weights_equal_the_reference(problem):
    features, labels = problem
    expected = reference.fit_delta_rule(features, labels, labels.max() + 1, LEARNING_RATE)
    np.testing.assert_allclose(bk.WidrowHoff(LEARNING_RATE).fit(features, labels).coef_, expected, atol=1e-12)


@given(problem=PROBLEMS, discount=st.floats(0, 1))
def test_temporal_difference_weights_equal_the_reference(problem, discount):
    features, labels = problem
    expected = reference.fit_delta_rule(features, labels, labels.max() + 1, LEARNING_RATE, discount)
    learner = bk.TemporalDifference(LEARNING_RATE, discount).fit(features, labels)
    np.testing.assert_allclose(learner.coef_, expected, atol=1e-12)


def test_predict_with_confidence_divides_the_highest_activation_by_the_diversity():
    features, labels = create_problem(seed=0, frame_count=200, feature_count=5, max_class_count=4)
    learner = bk.WidrowHoff(0.01).fit(features, labels)
    activations = features @ learner.coef_.T

    diversity = learner.compute_diversity(features)
    confidence = learner.predict_with_confidence(features).confidence

    np.testing.assert_allclose(diversity, np.abs(activations).sum(axis=1))
    np.testing.assert_allclose(confidence, activations.max(axis=1) / diversity)


@pytest.mark.parametrize("learner_class", [bk.WidrowHoff, bk.TemporalDifference])
@pytest.mark.parametrize("learning_rate", [0.15, 1e9])
def test_fit_names_a_stable_learning_rate_when_it_diverges(learner_class, learning_rate):
    features, labels = create_problem(seed=0, frame_count=500, feature_count=39, max_class_count=5)
    with pytest.raises(DivergenceError) as error:
        learner_class(learning_rate).fit(features, labels)
    safe_rate = error.value.safe_rate
    assert f"{safe_rate:g}" in str(error.value)
    assert np.abs(learner_class(safe_rate).fit(features, labels).coef_).max() < 1
