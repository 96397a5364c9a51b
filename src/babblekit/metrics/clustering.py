"""Agreement between phones and units, the clusters that are found without labels.

Every measure takes bootstrap `weights` of shape (n_draws, n_recordings) and returns a value for each row. The first row
is all ones and gives the point estimate. `recording_ids` index the columns of `weights`.
"""

import numpy as np
import pandas as pd
from scipy import sparse, special, stats
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist
from sklearn.metrics.cluster import expected_mutual_information

from babblekit.learners.kmeans import fit_kmeans

_MAX_KMEANS_FRAMES = 50_000


def project_pca(values: np.ndarray, component_count: int) -> np.ndarray:
    """Project `values`, shape (n_frames, n_features), onto their first principal components."""
    centred = values - values.mean(axis=0)
    _, eigenvectors = np.linalg.eigh((centred.T @ centred).astype(float))  # by ascending eigenvalue
    components = eigenvectors[:, ::-1][:, :component_count]
    return centred @ components.astype(values.dtype)


def assign_clusters(values: np.ndarray, cluster_count: int, seed: int) -> np.ndarray:
    """Fit k-means to an evenly spaced subset of the rows of `values`, and return every row's cluster id."""
    stride = 1 + len(values) // _MAX_KMEANS_FRAMES
    return fit_kmeans(values[::stride], cluster_count, seed).predict(values)


def compute_cluster_agreement(
    phones: np.ndarray, units: np.ndarray, recording_ids: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Compare the phone and the unit of each frame.

    Returns:
        `ami`, the adjusted mutual information, and `purity`, the fraction of frames that have their unit's most
        frequent phone.
    """
    phone_labels, phone_ids = np.unique(phones, return_inverse=True)
    unit_labels, unit_ids = np.unique(units, return_inverse=True)
    phone_count = len(phone_labels)
    unit_count = len(unit_labels)
    counts = _count_weighted(phone_ids * unit_count + unit_ids, recording_ids, weights, phone_count * unit_count)
    counts = counts.reshape(-1, phone_count, unit_count)
    joint = counts / counts.sum(axis=(1, 2), keepdims=True)
    phone_entropy = special.entr(joint.sum(axis=2)).sum(axis=1)
    unit_entropy = special.entr(joint.sum(axis=1)).sum(axis=1)
    information = phone_entropy + unit_entropy - special.entr(joint).sum(axis=(1, 2))
    chance_information = expected_mutual_information(counts[0].round().astype(np.int64), len(phones))
    mean_entropy = (phone_entropy + unit_entropy) / 2
    ami = (information - chance_information) / np.maximum(mean_entropy - chance_information, 1e-12)
    purity = joint.max(axis=1).sum(axis=1)
    return {"ami": _centre_resamples(ami), "purity": _centre_resamples(purity)}


def compute_run_length(
    unit_ids: np.ndarray, frame_indices: np.ndarray, recording_ids: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Compute the mean number of consecutive frames with the same unit. A gap in `frame_indices` ends a run."""
    is_run_start = (np.diff(unit_ids, prepend=-1) != 0) | (np.diff(frame_indices, prepend=-2) != 1)
    continuation_counts, run_counts = _count_weighted(is_run_start.astype(int), recording_ids, weights, 2).T
    return (continuation_counts + run_counts) / run_counts


def compute_context_dependence(tokens: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    """Compute how much the following phone affects the unit of a token.

    Over pairs of tokens of one phone and speaker from different recordings, this is
    P(same unit | same next phone) - P(same unit | different next phone). `tokens` has the columns speaker, phone,
    next, unit and recording.
    """

    def count_pairs(*matching_columns: str) -> np.ndarray:
        group_ids = tokens.groupby(["speaker", "phone", *matching_columns]).ngroup().to_numpy()
        group_sizes = _count_weighted(group_ids, tokens["recording"].to_numpy(), weights, group_ids.max() + 1)
        within_recording = tokens.groupby([group_ids, "recording"]).size().pow(2).groupby("recording").sum()
        return (group_sizes**2).sum(axis=1) - weights[:, within_recording.index] ** 2 @ within_recording.to_numpy()

    same_context = count_pairs("next")
    same_context_same_unit = count_pairs("next", "unit")
    other_context = count_pairs() - same_context
    other_context_same_unit = count_pairs("unit") - same_context_same_unit
    with np.errstate(invalid="ignore", divide="ignore"):
        return same_context_same_unit / same_context - other_context_same_unit / other_context


def compute_tree_agreement(
    values: np.ndarray, phone_ids: np.ndarray, features: np.ndarray, recording_ids: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Compare Ward's tree of the phones' mean frames with their phonological features.

    Args:
        values: Frames, shape (n_frames, n_dimensions).
        phone_ids: Each frame's row of `features`. Every row must occur.
        features: Phonological features, shape (n_phones, n_features).
        recording_ids: Each frame's recording.
        weights: Bootstrap weights.

    Returns:
        Spearman's correlation between cophenetic distances and city-block feature distances; 0 if either is constant.
    """
    feature_ranks = stats.rankdata(pdist(features, "cityblock"))
    # A group is the frames of one phone in one recording. An appended column of ones sums to its frame count.
    groups, group_ids = np.unique(np.column_stack([phone_ids, recording_ids]), axis=0, return_inverse=True)
    group_phones, group_recordings = groups.T
    membership = sparse.csr_array((np.ones(len(group_ids)), (group_ids, np.arange(len(group_ids)))))
    group_sums = membership @ np.column_stack([values, np.ones(len(values))])
    correlations = []
    for recording_weights in weights:
        group_weights = sparse.csr_array((recording_weights[group_recordings], (group_phones, np.arange(len(groups)))))
        phone_sums, frame_counts = np.hsplit(group_weights @ group_sums, [-1])
        tree_ranks = stats.rankdata(hierarchy.cophenet(hierarchy.ward(phone_sums / frame_counts)))
        is_defined = np.ptp(tree_ranks) and np.ptp(feature_ranks)
        correlations.append(np.corrcoef(tree_ranks, feature_ranks)[0, 1] if is_defined else 0.0)
    return _centre_resamples(np.array(correlations))


def _count_weighted(bin_ids: np.ndarray, recording_ids: np.ndarray, weights: np.ndarray, bin_count: int) -> np.ndarray:
    """Count the observations in each bin under each row of `weights`, shape (n_draws, bin_count)."""
    counts = sparse.csr_array((np.ones(len(bin_ids)), (recording_ids, bin_ids)), (weights.shape[1], bin_count))
    return weights @ counts


def _centre_resamples(draws: np.ndarray) -> np.ndarray:
    """Shift the resamples, `draws[1:]`, so that their mean is the point estimate, `draws[0]`.

    A resample has a smaller effective number of recordings, which biases these measures. Only its variance is used.
    """
    return np.concatenate([draws[:1], draws[1:] - draws[1:].mean() + draws[0]])
