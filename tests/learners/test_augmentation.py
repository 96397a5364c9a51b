import numpy as np
import pytest
import reference

from babblekit.learners.augmentation import NoisyRepeats, RepeatedExemplarModel, sample_gaussian


@pytest.mark.parametrize(("noise", "pass_count"), [(0.05, 40), (0.2, 6), (0, 9), (0.05, 1)])
def test_repeated_exemplar_model_equals_brute_force_over_all_passes(noise, pass_count):
    rng = np.random.default_rng(1)
    words = [rng.normal(size=(length, 5)).astype(np.float32) for length in rng.integers(5, 30, 12)]
    repeats = NoisyRepeats(words, noise, rng)
    frame_count = len(repeats.features)
    queries = np.vstack([repeats.features[:20], rng.normal(size=(60, 5)).astype(np.float32)])
    model = RepeatedExemplarModel(repeats, queries, k=7)

    presented_frames = []
    clean_rows = []
    for _ in range(pass_count):
        noisy_features, row_order = repeats.draw_next_pass()
        model.add_pass(noisy_features, row_order)
        presented_frames.append(noisy_features[row_order])
        clean_rows.append(row_order)
        assert sorted(row_order) == list(range(frame_count))
        noisy_count = np.count_nonzero((noisy_features != repeats.features).any(axis=1))
        assert noisy_count == (frame_count // 2 if noise else 0)

    _, nearest_copies = reference.find_nearest_neighbours(np.vstack(presented_frames), queries, k=7)
    np.testing.assert_array_equal(model.get_neighbour_rows(), np.concatenate(clean_rows)[nearest_copies])


@pytest.mark.parametrize(("standard_error", "expected_std"), [(True, 0.2), (False, 4)])
def test_sample_gaussian_draws_shuffled_points_with_the_mean_and_scale_of_each_class(standard_error, expected_std):
    rng = np.random.default_rng(0)
    features = np.vstack([rng.normal(mean, 4, (400, 3)) for mean in (0, 50)])
    labels = np.repeat([2, 7], 400)

    points, point_labels = sample_gaussian(features, labels, 2000, rng, standard_error=standard_error)

    class_points = points[point_labels == 7]
    assert len(class_points) == 2000
    assert 0 < np.count_nonzero(point_labels[:50] == 7) < 50
    np.testing.assert_allclose(class_points.mean(axis=0), features[labels == 7].mean(axis=0), atol=expected_std / 10)
    np.testing.assert_allclose(class_points.std(axis=0), expected_std, rtol=0.12)
