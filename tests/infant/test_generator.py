import numpy as np

from babblekit.config.infant import GeneratorConfig
from babblekit.infant.generator import PatternGenerator, build_goal_vector, build_training_batch
from babblekit.infant.motor import FULL_RANGE
from babblekit.infant.somatosensory import SOMATOSENSORY_SIZE
from babblekit.runtime import parallel, torch_training
from babblekit.synthesis.articulation import CONTROL_INDEX, CONTROL_REST

CLOSED = 1
OPEN = 2


def test_pattern_generator_sustains_or_cycles_as_its_training_gestures_did():
    config = GeneratorConfig()
    primitives = np.tile(CONTROL_REST, (3, 1))
    primitives[CLOSED, CONTROL_INDEX["lip_closure"]] = 1
    primitives[OPEN, CONTROL_INDEX["jaw"]] = 1
    goals = build_goal_vector(3 * np.eye(2, dtype=np.float32), np.zeros((2, SOMATOSENSORY_SIZE)), 1, 0, config)
    gestures = primitives[[[OPEN, OPEN, OPEN, OPEN], [CLOSED, CLOSED, OPEN, OPEN]]]
    examples = build_training_batch(  # each gesture once after itself, and once after a pause
        goal_vectors=np.repeat(np.tile(goals, (2, 1))[:, None], 4, axis=1),
        gestures=np.concatenate([gestures, gestures]),
        preceding_gestures=np.concatenate([gestures, np.full_like(gestures, np.nan)]),
        weight=1,
        history_length=config.history_length,
    )
    rng = np.random.default_rng(0)

    with torch_training.seed_weight_init(0), parallel.set_torch_threads(1):
        generator = PatternGenerator(2, config)
        generator.fit(examples, primitives, 150, rng)
    generated = generator.generate_gestures(np.repeat(goals[:, None], 12, axis=1), primitives, FULL_RANGE, 0, rng)

    is_closed = generated[..., CONTROL_INDEX["lip_closure"]] > 0.5
    assert is_closed.astype(int).tolist() == [[0] * 12, [1, 1, 0, 0] * 3]


def test_build_training_batch_pads_a_history_that_is_longer_than_the_preceding_gesture():
    preceding_gestures = np.array([[[1.0], [2.0]]])
    gestures = np.array([[[3.0], [4.0]]])

    batch = build_training_batch(np.zeros((1, 2, 5)), gestures, preceding_gestures, weight=2, history_length=3)

    np.testing.assert_array_equal(batch.histories[..., 0], [[2, 1, np.nan], [3, 2, 1]])
    assert batch.poses.tolist() == [[3], [4]]
    assert batch.weights.tolist() == [2, 2]
