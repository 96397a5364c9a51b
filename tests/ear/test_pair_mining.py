import numpy as np

from babblekit.config.ear import EncoderConfig
from babblekit.ear.pair_mining import mine_positive_pairs

FRAME_COUNT = 200


def mine_pairs(utterances, voices, is_audible=None, **config):
    """Mine pairs from `utterances` of shape (n_utterances, FRAME_COUNT, n_features), with every frame as a key."""
    features = np.concatenate(utterances).astype(np.float32)
    return mine_positive_pairs(
        features,
        np.ones(len(features), bool) if is_audible is None else is_audible,
        np.repeat(np.arange(len(utterances)), FRAME_COUNT),
        np.repeat(voices, FRAME_COUNT),
        np.random.default_rng(0),
        EncoderConfig(mining_key_stride=1, **config),
    )


def draw_utterances(count):
    return np.random.default_rng(1).normal(size=(count, FRAME_COUNT, 12))


def test_mine_positive_pairs_keeps_the_matches_within_a_repeated_segment():
    utterances = draw_utterances(2)
    utterances[1, 100:180] = 3 * utterances[0, 20:100]  # cosine similarity ignores the gain

    pairs = mine_pairs(utterances, voices=[0, 0], mining_top_fraction=0.25)

    assert len(pairs) == 4 * 50  # two splits, each searched in both directions
    np.testing.assert_array_equal(np.ptp(pairs, axis=1), FRAME_COUNT + 80)
    assert set(pairs.min(axis=1)) <= set(range(20, 100))


def test_mine_positive_pairs_never_matches_within_an_utterance():
    query_utterances, key_utterances = (mine_pairs(draw_utterances(4), voices=[0, 0, 1, 1]) // FRAME_COUNT).T
    assert set(query_utterances) == {0, 1, 2, 3}
    assert (query_utterances != key_utterances).all()


def test_mine_positive_pairs_prefers_another_voice_to_a_closer_match_in_the_same_voice():
    utterances = draw_utterances(2)[[0, 0, 1, 1]]

    pairs = mine_pairs(utterances, voices=[0, 0, 1, 1], mining_cross_voice_fraction=1)

    query_voices, key_voices = (pairs // (2 * FRAME_COUNT)).T
    assert len(pairs) > 0
    assert (query_voices != key_voices).all()


def test_mine_positive_pairs_draws_queries_from_audible_frames_only():
    is_audible = np.arange(2 * FRAME_COUNT) % 10 == 0
    query_indices, _ = mine_pairs(draw_utterances(2), voices=[0, 1], is_audible=is_audible).T
    assert len(query_indices) > 0
    assert is_audible[query_indices].all()


def test_mine_positive_pairs_returns_no_pairs_for_one_utterance():
    assert mine_pairs(draw_utterances(1), voices=[0]).shape == (0, 2)
