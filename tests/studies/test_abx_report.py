from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from babblekit.report.pages.abx import describe_learning


def create_tables(errors_by_name, half_width):
    """Return one test's rows of the tables `abx` and `differences`, in the order of `errors_by_name`."""
    errors = pd.DataFrame(errors_by_name.items(), columns=["features", "error"])
    rows = []
    for baseline, name in combinations(errors_by_name, 2):
        difference = errors_by_name[name] - errors_by_name[baseline]
        rows.append((name, baseline, difference, difference - half_width, difference + half_width))
    return errors, pd.DataFrame(rows, columns=["features", "against", "difference", "low", "high"])


@pytest.mark.parametrize("ear_first", [False, True])
@pytest.mark.parametrize(
    ("ear_error", "half_width", "verdict", "detail"),
    [
        (0.1, 0.02, "Learning helped", "-7.0 to -3.0"),
        (0.2, 0.02, "Learning fell short", "+3.0 to +7.0"),
        (0.14, 0.02, "no reliable gain", "-3.0 to +1.0"),
        (0.1, 0, "no verdict", "5.0 percentage points lower"),
        (0.2, np.nan, "no verdict", "5.0 percentage points higher"),
    ],
)
def test_describe_learning_compares_the_ear_with_the_best_baseline(ear_error, half_width, verdict, detail, ear_first):
    baselines = {"mfcc": 0.25, "warped": 0.15, "untrained": 0.3}
    errors_by_name = {"ear": ear_error, **baselines} if ear_first else {**baselines, "ear": ear_error}
    sentence = describe_learning(*create_tables(errors_by_name, half_width))
    assert verdict in sentence
    assert detail in sentence
    assert "that of warped" in sentence
