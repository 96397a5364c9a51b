import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_mutual_info_score

from babblekit.metrics import clustering

TOKEN_COUNT = 60
RECORDING_COUNT = 5
UNIT_WEIGHTS = np.ones((2, RECORDING_COUNT))


def create_tokens(seed):
    """Return random tokens of one speaker, whose clusters (`unit`) depend on their phones."""
    rng = np.random.default_rng(seed)
    tokens = pd.DataFrame(
        {
            "speaker": "a",
            "phone": rng.integers(3, size=TOKEN_COUNT),
            "next": rng.integers(2, size=TOKEN_COUNT),
            "recording": rng.integers(RECORDING_COUNT, size=TOKEN_COUNT),
        }
    )
    return tokens.assign(unit=(tokens["phone"] + rng.integers(2, size=TOKEN_COUNT)) % 4)


@given(st.integers(0, 999))
def test_compute_cluster_agreement_equals_the_ami_of_scikit_learn(seed):
    phones, cluster_ids, recording_ids = create_tokens(seed)[["phone", "unit", "recording"]].to_numpy().T
    draws = clustering.compute_cluster_agreement(phones, cluster_ids, recording_ids, UNIT_WEIGHTS)
    assert draws["ami"][0] == pytest.approx(adjusted_mutual_info_score(phones, cluster_ids))


@given(st.integers(0, 999))
def test_compute_context_dependence_equals_a_count_of_token_pairs(seed):
    tokens = create_tokens(seed)
    pairs = tokens.merge(tokens, on="phone").query("recording_x != recording_y")
    is_same_cluster = pairs["unit_x"] == pairs["unit_y"]
    is_same_context = pairs["next_x"] == pairs["next_y"]
    expected = is_same_cluster[is_same_context].mean() - is_same_cluster[~is_same_context].mean()
    assert clustering.compute_context_dependence(tokens, UNIT_WEIGHTS)[0] == pytest.approx(expected)
