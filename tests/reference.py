"""Slow and obvious reference implementations of the kernels. They import nothing from the package."""

import itertools

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

SOUND_SPEED_CM_PER_SECOND = 35_000


def fit_delta_rule(features, labels, n_classes, learning_rate, discount=0.0):
    """Return the weights, shape (n_classes, n_features), after one pass of the temporal-difference delta rule."""
    features = np.asarray(features, float)
    weights = np.zeros((n_classes, features.shape[1]))
    for index, (current, label) in enumerate(zip(features, labels, strict=True)):
        successor = features[index + 1] if index + 1 < len(features) else np.zeros_like(current)
        error = np.eye(n_classes)[label] - (weights @ current - discount * weights @ successor)
        weights += learning_rate * np.outer(error, current)
    return weights


def find_nearest_neighbours(points, queries, k):
    """Return the distances and rows of each query's `k` nearest points by brute force. Ties go to the earlier row."""
    points = np.asarray(points, float)
    distances = []
    rows = []
    for query in np.asarray(queries, float):
        # cumsum adds in column order, as the kernel does, so that both see the same ties.
        squared_distances = np.cumsum((points - query) ** 2, axis=1)[:, -1]
        nearest_rows = np.argsort(squared_distances, kind="stable")[:k]
        rows.append(nearest_rows)
        distances.append(np.sqrt(squared_distances[nearest_rows]))
    return np.array(distances), np.array(rows)


def find_ward_clusters(table):
    """Return the set of column indices that each merge of Ward's method forms, in order."""
    column_count = table.shape[1]
    groups = [frozenset([column]) for column in range(column_count)]
    for left, right, _height, _size in hierarchy.linkage(pdist(table.T), "ward"):
        groups.append(groups[int(left)] | groups[int(right)])
    return groups[column_count:]


def integrate_quantile_posterior(y, quantile, prior_location, prior_scale):
    """Return the posterior means of the intercept and sigma of an intercept-only quantile regression, on a grid.

    The likelihood is asymmetric Laplace, and both priors are Student's t with 3 degrees of freedom.
    """
    intercept = np.linspace(y.min() - 3 * y.std(), y.max() + 3 * y.std(), 1200)[:, None]
    sigma = np.linspace(0.01, 4, 1200)[None, :] * y.std()
    pinball_loss = ((y - intercept) * (quantile - (y < intercept))).sum(axis=1, keepdims=True)
    intercept_prior = (1 + ((intercept - prior_location) / prior_scale) ** 2 / 3) ** -2
    sigma_prior = (1 + (sigma / prior_scale) ** 2 / 3) ** -2
    density = intercept_prior * sigma_prior * sigma ** -len(y) * np.exp(-pinball_loss / sigma)
    return (density * intercept).sum() / density.sum(), (density * sigma).sum() / density.sum()


def apply_two_lags(commands, lag):
    """Filter `commands`, shape (n_frames, n_controls), through two first-order lags that start at the first command."""
    positions = commands.astype(float)
    for _ in range(2):
        for frame in range(1, len(positions)):
            positions[frame] = lag * positions[frame - 1] + (1 - lag) * positions[frame]
    return positions


def compute_tube_resonances(areas, length_cm):
    """Return the resonances in Hz of a lossless tube, closed at the glottis and open at the lips, by chain matrices."""
    frequencies_hz = np.arange(20.0, 8000)
    section_phase = 2 * np.pi * frequencies_hz / SOUND_SPEED_CM_PER_SECOND * length_cm / len(areas)
    pressure = np.ones(len(frequencies_hz))
    flow = np.zeros(len(frequencies_hz))
    for area in areas:
        next_pressure = pressure * np.cos(section_phase) - flow * np.sin(section_phase) / area
        flow = flow * np.cos(section_phase) + pressure * np.sin(section_phase) * area
        pressure = next_pressure
    return frequencies_hz[np.flatnonzero(np.diff(np.sign(pressure)))]  # where the pressure at the lips is zero


def compute_dtw_distance(first, second):
    """Return the mean angle between frames along the cheapest dynamic time warping (DTW) path of two tokens."""
    best_paths = {}  # (i, j) -> (total cost, step count)
    for i, j in np.ndindex(len(first), len(second)):
        cosine = first[i] @ second[j] / np.linalg.norm(first[i]) / np.linalg.norm(second[j])
        predecessors = [best_paths[cell] for cell in ((i - 1, j - 1), (i, j - 1), (i - 1, j)) if cell in best_paths]
        cost, step_count = min(predecessors, default=(0, 0))
        best_paths[i, j] = (cost + np.arccos(np.clip(cosine, -1, 1)), step_count + 1)
    cost, step_count = best_paths[len(first) - 1, len(second) - 1]
    return cost / step_count


def compute_abx_error(tokens, across_speakers):
    """Return the ABX error rate, averaged over contexts, then speakers, then phone pairs.

    Each token has the attributes `phone`, `previous`, `next`, `speaker`, `sentence` and `frames`.
    """
    errors = {}
    for a, b, x in itertools.product(tokens, repeat=3):
        is_valid_triplet = (
            (a.previous, a.next) == (b.previous, b.next) == (x.previous, x.next)
            and a.speaker == b.speaker
            and x.phone == a.phone != b.phone
            and a.sentence != x.sentence
            and across_speakers == (x.speaker != a.speaker)
        )
        if is_valid_triplet:
            is_error = compute_dtw_distance(a.frames, x.frames) > compute_dtw_distance(b.frames, x.frames)
            speaker_errors = errors.setdefault((a.phone, b.phone), {}).setdefault(a.speaker, {})
            speaker_errors.setdefault((a.previous, a.next, x.speaker), []).append(is_error)
    return _compute_nested_mean(errors)


def _compute_nested_mean(node):
    if isinstance(node, dict):
        return np.mean([_compute_nested_mean(child) for child in node.values()])
    return np.mean(node)
