import numpy as np

import babblekit as bk
from babblekit.config.infant import InfantConfig
from babblekit.infant.feedback import FeedbackChannel
from babblekit.infant.somatosensory import SOMATOSENSORY_SIZE
from babblekit.synthesis.articulation import CONTROL_INDEX, CONTROL_REST

STEP_COUNT = 4


def create_gesture(**controls):
    gesture = np.tile(CONTROL_REST, (STEP_COUNT, 1))
    for name, value in controls.items():
        gesture[:, CONTROL_INDEX[name]] = value
    return gesture


def create_channel(**options):
    return FeedbackChannel(InfantConfig(**options), bk.Voice(6), bk.Ear(dimensions=16), 0, create_gesture()[None], [])


def test_run_trials_distinguishes_a_vowel_from_a_voiceless_closure():
    gestures = np.stack([create_gesture(), create_gesture(fold_closure=0, lip_closure=1)])

    feedback = create_channel().run_trials(gestures, 1, np.random.default_rng(0))

    assert feedback.step_embeddings.shape == (2, STEP_COUNT, 16)
    assert feedback.segment_embeddings.shape == (2, 16)
    assert feedback.somatosensory.shape == (2, STEP_COUNT, SOMATOSENSORY_SIZE)
    assert feedback.salience[0] == 1 > feedback.salience[1]
    assert feedback.phonation[0].min() > 0.5 > feedback.phonation[1].max()
    assert feedback.effort[0].max() < feedback.effort[1].min()


def test_run_trials_gives_a_deaf_infant_somatosensory_feedback_only():
    gestures = np.stack([create_gesture(), create_gesture(jaw=1)])

    hearing_feedback = create_channel().run_trials(gestures, 0, np.random.default_rng(0))
    deaf_feedback = create_channel(deaf=True).run_trials(gestures, 0, np.random.default_rng(0))

    assert not deaf_feedback.salience.any()
    np.testing.assert_allclose(*deaf_feedback.step_embeddings, atol=1e-5)
    np.testing.assert_array_equal(deaf_feedback.somatosensory, hearing_feedback.somatosensory)


def test_recall_poses_returns_the_poses_that_produced_the_embeddings():
    channel = create_channel()
    rng = np.random.default_rng(0)
    gestures = np.stack([create_gesture(jaw=1), create_gesture(tongue_front=1), create_gesture(lip_rounding=1)])
    feedback = channel.run_trials(gestures, 0, rng)

    recalled_gestures = channel.recall_poses(feedback.step_embeddings[::-1], rng)

    np.testing.assert_array_equal(recalled_gestures, gestures[::-1])


def test_embed_as_caregiver_applies_vtln_when_the_infant_does_not():
    gestures = create_gesture(jaw=1)[None]
    expected = create_channel().run_trials(gestures, 0, np.random.default_rng(0)).step_embeddings
    channel = create_channel(warping=False)
    feedback = channel.run_trials(gestures, 0, np.random.default_rng(0))

    embeddings = channel.embed_as_caregiver(gestures, feedback, np.random.default_rng(0))

    np.testing.assert_array_equal(embeddings, expected)
    assert not np.allclose(feedback.step_embeddings, expected)
    assert len(channel.replay_buffer) == 1
