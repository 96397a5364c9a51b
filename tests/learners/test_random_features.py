import numpy as np

import babblekit as bk


def test_expanded_widrow_hoff_learns_xor_where_the_linear_rule_cannot():
    features = np.random.default_rng(0).normal(size=(4000, 2))
    labels = features[:, 0] * features[:, 1] > 0
    train_features, test_features = np.split(features, [3000])
    train_labels, test_labels = np.split(labels, [3000])

    linear = bk.WidrowHoff().fit(train_features, train_labels)
    expanded = bk.ExpandedWidrowHoff(n_units=256).fit(train_features, train_labels)

    assert linear.score(test_features, test_labels) < 0.6
    assert expanded.score(test_features, test_labels) > 0.93
