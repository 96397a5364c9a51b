"""The k-NN index equals brute force, including on data that strains its quantisation and its bounds."""

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import babblekit as bk

# Each transforms standard normal points.
DISTRIBUTIONS = {
    "normal": lambda points: points,
    "low rank": lambda points: points * 0.5 ** np.arange(points.shape[1]),
    "many ties": np.round,
    "duplicates": lambda points: points[np.arange(len(points)) % 5],
    "near duplicates": lambda points: points[np.arange(len(points)) % 5] + 1e-7 * points,
    "constant": lambda points: np.full_like(points, 3),
    "large offset": lambda points: points + 1e6,
    "tiny scale": lambda points: points * 1e-25,
    "huge scale": lambda points: points * 1e25,
    "one outlier": lambda points: np.where(np.arange(len(points))[:, None] == 3, 1e12 * points, points),
}


def assert_neighbours_equal_brute_force(points, queries, k):
    distances, rows = bk.MemoryBased(k).fit(points, np.zeros(len(points))).kneighbors(queries)
    expected_distances, expected_rows = reference.find_nearest_neighbours(points, queries, k)
    np.testing.assert_array_equal(rows, expected_rows)
    np.testing.assert_allclose(distances, expected_distances, rtol=1e-12)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@given(
    point_count=st.integers(1, 1500),
    feature_count=st.integers(1, 42),
    k=st.integers(1, 12),
    dtype=st.sampled_from(["float32", "float64"]),
    seed=st.integers(0, 99),
)
def test_kneighbors_equals_brute_force(distribution, point_count, feature_count, k, dtype, seed):
    rng = np.random.default_rng(seed)
    transform = DISTRIBUTIONS[distribution]
    points = transform(rng.normal(size=(point_count, feature_count))).astype(dtype)
    queries = transform(rng.normal(size=(15, feature_count))).astype(dtype)
    assert_neighbours_equal_brute_force(points, np.vstack([queries, points[:4]]), min(k, point_count))


@pytest.mark.parametrize("query_scale", [1e6, 1e18, 1e40])
def test_kneighbors_equals_brute_force_for_queries_far_from_every_point(query_scale):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(500, 6))
    assert_neighbours_equal_brute_force(points, query_scale * rng.normal(size=(9, 6)), k=3)


@pytest.mark.slow
def test_kneighbors_equals_brute_force_on_speech_with_digital_silence(shared_directory):
    corpus = bk.Corpus(shared_directory / "speech/russian_nsh")
    held_out, *training = [bk.extract(recording).values for recording in corpus]
    silence = np.repeat(bk.mfcc(np.zeros(999), 16_000).values[:1], 5000, axis=0)
    assert_neighbours_equal_brute_force(np.vstack([*training, silence]), np.vstack([held_out[::5], silence[:3]]), k=7)
