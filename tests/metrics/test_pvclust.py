import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import babblekit as bk
from babblekit.metrics.pvclust import fit_scales

ORACLE_RESAMPLE_COUNT = 10_000


def test_bootstrap_clusters_matches_the_tree_and_p_values_of_pvclust(shared_directory):
    table = pd.read_csv(shared_directory / "oracles/pvclust_input.csv", index_col=0)
    expected = pd.read_csv(shared_directory / "oracles/pvclust_edges.csv")

    edges = bk.bootstrap_clusters(table, ORACLE_RESAMPLE_COUNT).edges

    assert list(edges["members"].map(" ".join)) == list(expected["members"])
    np.testing.assert_allclose(edges["height"], expected["height"], atol=1e-9)
    for name in ("au", "bp"):
        standard_errors = np.hypot(edges[f"se_{name}"], expected[f"se_{name}"])  # both have Monte Carlo error
        assert (np.abs(edges[name] - expected[name]) <= 3.5 * standard_errors).all()


def test_fit_scales_matches_pvclust_on_the_same_counts(shared_directory):
    counts = pd.read_csv(shared_directory / "oracles/pvclust_counts.csv")
    expected = pd.read_csv(shared_directory / "oracles/pvclust_edges.csv")

    fits = pd.DataFrame(
        fit_scales(rows["count"].to_numpy(), rows["r"].to_numpy(), ORACLE_RESAMPLE_COUNT)
        for _, rows in counts.groupby("edge")
    )

    np.testing.assert_allclose(fits, expected[fits.columns], atol=1e-9)


@given(st.integers(2, 25), st.integers(0, 99))
def test_tree_support_counts_the_clusters_that_scipy_finds(item_count, seed):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(6, item_count))
    noisy_tables = table + rng.normal(scale=0.3, size=(12, 6, item_count))
    noisy_trees = [reference.find_ward_clusters(noisy_table) for noisy_table in noisy_tables]
    expected = [np.mean([cluster in tree for tree in noisy_trees]) for cluster in reference.find_ward_clusters(table)]

    support = bk.bootstrap_clusters(pd.DataFrame(table), 1).compute_support(noisy_tables)

    np.testing.assert_allclose(support, expected)


def test_tree_newick_quotes_names_with_special_characters():
    table = pd.DataFrame({"a": [0] * 4, "b'(": [0.5] * 4, "e:": [9] * 4})
    assert bk.bootstrap_clusters(table, 20).newick() == "('e:':20.207259,(a:1,'b''(':1)100/100:19.207259)100/100;"


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": [1, 2, 3]}, r"got shape \(3, 1\)"),
        ({"a": [1, 2, 3], "b": [1, None, 3]}, "column 'b'"),
        ({"a": list("xyz"), "b": [1, 2, 3]}, "column 'a'"),
    ],
)
def test_bootstrap_clusters_rejects_an_invalid_table(columns, message):
    with pytest.raises(bk.BabblekitError, match=message):
        bk.bootstrap_clusters(pd.DataFrame(columns))
