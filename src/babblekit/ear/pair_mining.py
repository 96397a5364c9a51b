"""Unsupervised mining of positive pairs: similar segments, mostly the same syllables in another utterance or voice."""

import math

import numpy as np

from babblekit.config.ear import EncoderConfig
from babblekit.features.dsp import get_context_indices

_QUERY_CHUNK_SIZE = 128
_TAPER_TRIM = 2  # points cut from each end of the Hann window, so that the outermost frames still count


def mine_positive_pairs(
    features: np.ndarray,
    is_audible: np.ndarray,
    utterance_ids: np.ndarray,
    voice_ids: np.ndarray,
    rng: np.random.Generator,
    config: EncoderConfig,
) -> np.ndarray:
    """Pair random frames with their nearest neighbours in other utterances, by cosine similarity in context.

    The voices, and then the utterances, are split at random into halves, and each half is searched for the other's
    queries. With only one voice, both splits are by utterance.

    Args:
        features: Shape (n_frames, n_features).
        is_audible: Whether each frame may be a query.
        utterance_ids: The utterance of each frame.
        voice_ids: The voice of each frame.
        rng: The source of the splits and the queries.
        config: The hyperparameters.

    Returns:
        The frame indices of each query and its match, shape (n_pairs, 2). There may be none.
    """
    features = _normalise_rows(features)
    has_several_voices = np.ptp(voice_ids) > 0
    splits = [
        (voice_ids if has_several_voices else utterance_ids, config.mining_cross_voice_fraction),
        (utterance_ids, 1 - config.mining_cross_voice_fraction),
    ]
    pairs = [np.zeros((0, 2), np.int64)]
    for group_ids, query_fraction in splits:
        groups, group_indices = np.unique(group_ids, return_inverse=True)
        is_in_first_half = (rng.permutation(len(groups)) % 2 == 0)[group_indices]
        queries_per_half = round(query_fraction * config.mining_query_count / 2)
        for is_query_half in (is_in_first_half, ~is_in_first_half):
            query_indices = rng.permutation(np.flatnonzero(is_query_half & is_audible))[:queries_per_half]
            key_indices = np.flatnonzero(~is_query_half)[:: config.mining_key_stride]
            if len(query_indices) and len(key_indices):
                pairs.append(_match_queries(features, query_indices, key_indices, config))
    return np.concatenate(pairs)


def _match_queries(
    features: np.ndarray, query_indices: np.ndarray, key_indices: np.ndarray, config: EncoderConfig
) -> np.ndarray:
    """Pair each query with its nearest key, and return the `mining_top_fraction` of pairs that are most similar."""
    keys = _stack_segments(features, key_indices, config)
    nearest_keys = []
    similarities = []
    for start in range(0, len(query_indices), _QUERY_CHUNK_SIZE):
        cosines = _stack_segments(features, query_indices[start : start + _QUERY_CHUNK_SIZE], config) @ keys.T
        nearest = cosines.argmax(axis=1)
        nearest_keys.append(nearest)
        similarities.append(cosines[np.arange(len(cosines)), nearest])
    pairs = np.column_stack([query_indices, key_indices[np.concatenate(nearest_keys)]])
    order = np.argsort(-np.concatenate(similarities), kind="stable")
    return pairs[order[: math.ceil(config.mining_top_fraction * len(pairs))]]


def _stack_segments(features: np.ndarray, centres: np.ndarray, config: EncoderConfig) -> np.ndarray:
    """Return the tapered context of each of `centres` as one unit vector."""
    radius = config.mining_context_radius
    offsets = config.mining_context_dilation * np.arange(-radius, radius + 1)
    window = np.hanning(len(offsets) + 2 * _TAPER_TRIM)[_TAPER_TRIM:-_TAPER_TRIM]
    taper = np.sqrt(window[:, None]).astype(np.float32)
    segments = features[get_context_indices(centres, offsets, len(features))] * taper
    return _normalise_rows(segments.reshape(len(centres), -1))


def _normalise_rows(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + np.float32(1e-12))
