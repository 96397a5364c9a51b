from types import SimpleNamespace

import numpy as np
import pytest

from babblekit.studies._compare.dataset import _draw_bootstrap_weights


@pytest.mark.parametrize(
    ("speaker_count", "recording_count", "expected_unit", "expected_unit_count"),
    [(5, 10, "speakers", 5), (2, 10, "recordings", 10), (2, 4, "utterances", 40)],
)
def test_draw_bootstrap_weights_resamples_the_largest_unit_of_which_there_are_five(
    speaker_count, recording_count, expected_unit, expected_unit_count
):
    cuts = [
        SimpleNamespace(speaker=index % speaker_count, recording=SimpleNamespace(name=index % recording_count))
        for index in range(40)
    ]
    unit, weights = _draw_bootstrap_weights(cuts, seed=0)
    assert (unit, len(np.unique(weights[1]))) == (expected_unit, expected_unit_count)
