import numpy as np
import pytest
import reference

import babblekit as bk
from babblekit.config.tract import TractConfig
from babblekit.synthesis.articulation import (
    CONTROL_HIGH,
    CONTROL_INDEX,
    CONTROL_LOW,
    CONTROLS,
    apply_articulator_lag,
    compute_lag_coefficients,
    invert_articulator_lag,
)

LAG_COEFFICIENTS = compute_lag_coefficients(TractConfig())


def draw_controls(utterance_count, frame_count):
    shape = (utterance_count, frame_count, len(CONTROLS))
    return np.random.default_rng(0).uniform(CONTROL_LOW, CONTROL_HIGH, shape).astype(np.float32)


def test_apply_articulator_lag_matches_the_reference_loop():
    controls = draw_controls(3, 40)
    expected = [reference.apply_two_lags(utterance, LAG_COEFFICIENTS) for utterance in controls]
    np.testing.assert_allclose(apply_articulator_lag(controls, LAG_COEFFICIENTS).T, expected, atol=1e-6)


def test_invert_articulator_lag_recovers_the_controls():
    controls = draw_controls(1, 50)
    (trajectory,) = apply_articulator_lag(controls, LAG_COEFFICIENTS).T
    np.testing.assert_allclose(invert_articulator_lag(trajectory, LAG_COEFFICIENTS), controls[0], atol=1e-4)


def test_compute_poses_uses_the_time_constants_of_the_config():
    controls = draw_controls(2, 30)
    lag_coefficients = LAG_COEFFICIENTS.copy()
    lag_coefficients[CONTROL_INDEX["velum"]] = np.exp(-10 / 50)  # a frame lasts 10 ms
    expected = [reference.apply_two_lags(utterance, lag_coefficients) for utterance in controls]
    poses = bk.Voice(config={"velum_time_constant_ms": 50}).compute_poses(controls)
    np.testing.assert_allclose(poses.T, expected, atol=1e-6)


def test_widths_of_an_open_tract_do_not_depend_on_closure_softness():
    voice = bk.Voice()
    controls = voice.hold(0.1, jaw=1, lip_closure=-1)
    assert bk.Voice(config={"closure_softness": 0.01}).widths(controls) == pytest.approx(
        voice.widths(controls), abs=1e-4
    )
