"""Conversion of gestures to the voice's control tracks, and to somatosensory feedback."""

from enum import IntEnum

import numpy as np

from babblekit.config.infant import FeedbackConfig, ScheduleConfig
from babblekit.infant.schedule import FRAMES_PER_STEP
from babblekit.synthesis.articulation import CONTROL_HIGH, CONTROL_INDEX, CONTROL_LOW, CONTROL_REST
from babblekit.synthesis.voice import Voice


class TactileChannel(IntEnum):
    """The first entries of a somatosensory vector. Proprioception follows, with one entry for each control."""

    CONTACT = 0
    PHONATION = 1
    EFFORT = 2


TACTILE_SIZE = len(TactileChannel)
SOMATOSENSORY_SIZE = TACTILE_SIZE + len(CONTROL_REST)


def interpolate_poses(voice: Voice, gestures: np.ndarray) -> np.ndarray:
    """Interpolate gestures linearly to the voice's frame rate, with constant lung pressure.

    Args:
        voice: Supplies the lung pressure.
        gestures: Shape (n, n_steps, n_controls). Each pose is reached in the middle of its step.

    Returns:
        Controls of shape (n, n_frames, n_controls).
    """
    step_count = gestures.shape[1]
    frame_count = step_count * FRAMES_PER_STEP
    positions = np.clip((np.arange(frame_count) + 0.5) / FRAMES_PER_STEP - 0.5, 0, step_count - 1)
    previous_steps = positions.astype(int)
    next_steps = np.minimum(previous_steps + 1, step_count - 1)
    fractions = (positions % 1).astype(np.float32)[:, None]
    controls = gestures[:, previous_steps] * (1 - fractions) + gestures[:, next_steps] * fractions
    controls[..., CONTROL_INDEX["lungs"]] = voice.build_lung_track(frame_count)
    return np.clip(controls, CONTROL_LOW, CONTROL_HIGH)


def apply_breath_envelope(controls: np.ndarray, config: ScheduleConfig) -> np.ndarray:
    """Return a copy of `controls` (n, n_frames, n_controls) whose lung pressure rises from 0 and falls back to it."""
    frames = np.arange(controls.shape[1])
    onset = frames / config.breath_onset_frames
    release = (frames[::-1] - config.breath_release_frames) / config.breath_release_frames
    enveloped = controls.copy()
    enveloped[..., CONTROL_INDEX["lungs"]] *= np.minimum(onset, release).clip(0, 1)
    return enveloped


def compute_somatosensory_feedback(voice: Voice, gestures: np.ndarray, config: FeedbackConfig) -> np.ndarray:
    """Return a somatosensory vector for each step of `gestures`, shape (n, n_steps, SOMATOSENSORY_SIZE).

    The `TactileChannel` entries are means over the step's frames, with phonation relative to the lung pressure.
    Proprioception is each control's distance from rest.
    """
    state = voice.feel(interpolate_poses(voice, gestures))
    tactile_frames = np.stack([state.contact, state.phonation, state.effort], axis=-1)
    tactile = tactile_frames.reshape(len(gestures), -1, FRAMES_PER_STEP, TACTILE_SIZE).mean(axis=2)
    tactile[..., TactileChannel.PHONATION] /= voice.build_lung_track(1)
    proprioception = config.proprioception_gain * (gestures - CONTROL_REST)
    return np.concatenate([tactile, proprioception], axis=-1, dtype=np.float32)
