import numpy as np
import pytest

import babblekit as bk
from babblekit.synthesis.anatomy import VocalAnatomy, interpolate_anatomy


@pytest.mark.parametrize("sex", ["female", "male"])
def test_interpolate_anatomy_is_smooth_and_monotone(sex):
    anatomies = np.array([interpolate_anatomy(age_months, sex) for age_months in range(260)])
    expected_signs = VocalAnatomy(tract_cm=1, pharynx_fraction=1, pitch_hz=-1)
    monthly_changes = np.diff(np.log(anatomies), axis=0) * expected_signs
    assert monthly_changes.min() >= 0
    assert monthly_changes.max() < 0.03


def test_voice_tract_length_differs_by_sex_only_after_puberty():
    assert bk.Voice(96, sex="male").tract_cm == pytest.approx(bk.Voice(96, sex="female").tract_cm, rel=0.02)
    assert bk.Voice(sex="male").tract_cm > 1.1 * bk.Voice(sex="female").tract_cm


def test_voice_of_an_infant_lies_in_the_published_ranges():
    assert 6 <= bk.Voice(0).tract_cm <= 8
    assert 335 <= bk.Voice(6).pitch_hz <= 450


@pytest.mark.parametrize("arguments", [{"age_months": -1}, {"age_months": np.nan}, {"sex": "f"}, {"tract_cm": 0}])
def test_voice_refuses_an_impossible_anatomy(arguments):
    (value,) = arguments.values()
    with pytest.raises(bk.BabblekitError, match=f"got {value!r}"):
        bk.Voice(**arguments)
