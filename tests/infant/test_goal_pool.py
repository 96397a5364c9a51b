import numpy as np
import pytest

from babblekit.config.infant import InfantConfig
from babblekit.infant.goal_pool import build_somatosensory_pool


@pytest.mark.parametrize("step_count", [4, 5])
def test_build_somatosensory_pool_cuts_each_goal_from_one_gesture(step_count):
    config = InfantConfig(schedule={"trial_steps": (4, step_count, 11)})
    gesture_indices = np.broadcast_to(np.arange(3.0)[:, None, None], (3, 18, 1))

    pool = build_somatosensory_pool(gesture_indices, 1, config)

    steps = pool.get_steps(np.arange(pool.goal_count))
    assert steps.shape == (3 * 14, step_count, 1)
    assert not np.ptp(steps, axis=1).any()
