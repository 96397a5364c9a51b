"""Random features with random labels, for the tests of the learners."""

import numpy as np
from hypothesis import strategies as st

MAX_FRAME_COUNT = 400


def create_problem(seed, frame_count, feature_count, max_class_count, dtype=float):
    """Return standard normal features, and labels that are consecutive integers from 0."""
    rng = np.random.default_rng(seed)
    _, labels = np.unique(rng.integers(max_class_count, size=frame_count), return_inverse=True)
    return rng.normal(size=(frame_count, feature_count)).astype(dtype), labels


PROBLEMS = st.builds(
    create_problem,
    seed=st.integers(0, 99),
    frame_count=st.integers(1, MAX_FRAME_COUNT),
    feature_count=st.integers(1, 45),
    max_class_count=st.integers(1, 20),
    dtype=st.sampled_from(["float32", "float64"]),
)
