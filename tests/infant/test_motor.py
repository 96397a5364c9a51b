import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from babblekit.config.infant import InfantConfig
from babblekit.infant.motor import IS_LARYNGEAL, MotorSystem
from babblekit.synthesis.articulation import CONTROL_HIGH, CONTROL_LOW, CONTROL_REST, CONTROLS

UNLOCK_WEEKS = {"larynx": 0, "jaw": 8, "velum": 10, "tongue support": 12, "tongue": 14, "lips": 16}


@given(week=st.integers(0, 60), seed=st.integers(0, 99))
def test_motor_system_moves_only_unlocked_articulators(week, seed):
    motor = MotorSystem(InfantConfig(seed=seed % 2), embedding_size=48)
    rng = np.random.default_rng(seed)

    gestures = motor.perturb_gestures(motor.generate_spontaneous(20, 4, week, rng, is_play=True), week, 0.5, rng)

    has_moved = (gestures != CONTROL_REST).any(axis=(0, 1))
    moved_groups = {CONTROLS[index].group for index in np.flatnonzero(has_moved)}
    assert moved_groups == {group for group, unlock_week in UNLOCK_WEEKS.items() if week >= unlock_week}
    assert (gestures >= CONTROL_LOW).all()
    assert (gestures <= CONTROL_HIGH).all()


def test_restrict_larynx_bounds_only_the_larynx_by_the_quartiles():
    motor = MotorSystem(InfantConfig(), embedding_size=4)
    poses = np.tile(np.linspace(0, 1, 5, dtype=np.float32)[:, None], len(CONTROLS))

    motor.restrict_larynx(poses)

    np.testing.assert_array_equal(motor.bounds.low, np.where(IS_LARYNGEAL, 0.25, CONTROL_LOW))
    np.testing.assert_array_equal(motor.bounds.high, np.where(IS_LARYNGEAL, 0.75, CONTROL_HIGH))
