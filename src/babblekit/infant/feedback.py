"""What the infant senses of its gestures. Its voice enters at the cochlea, without detection or routing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from babblekit.config.infant import InfantConfig
from babblekit.ear.ear import Ear
from babblekit.features.normalization import SpeakerNormalisation
from babblekit.infant import auditory
from babblekit.infant.somatosensory import TactileChannel, compute_somatosensory_feedback, interpolate_poses
from babblekit.synthesis.voice import Voice

_CHUNK_GESTURE_COUNT = 64  # the waveforms of so many gestures fit in the CPU cache
_POWER_EPSILON = 1e-12


class ReplayEntry(NamedTuple):
    """Steps of past trials: their embeddings (n, n_features) and their poses (n, n_controls)."""

    embeddings: np.ndarray
    poses: np.ndarray


class SensoryFeedback(NamedTuple):
    """The feedback from a batch of gestures. The leading axes are (n,), or (n_goals, n_trials) once grouped.

    Attributes:
        step_embeddings: At the shortest scale, shape (..., n_steps, n_features).
        segment_embeddings: Of each whole gesture at its goal's scale, shape (..., n_features).
        somatosensory: Shape (..., n_steps, SOMATOSENSORY_SIZE).
        salience: Loudness from 0 (barely audible) to 1 (a normal voice), shape (...).
    """

    step_embeddings: np.ndarray
    segment_embeddings: np.ndarray
    somatosensory: np.ndarray
    salience: np.ndarray

    @property
    def phonation(self) -> np.ndarray:
        """The vibration of the vocal folds, shape (..., n_steps)."""
        return self.somatosensory[..., TactileChannel.PHONATION]

    @property
    def effort(self) -> np.ndarray:
        """The articulatory effort, shape (..., n_steps)."""
        return self.somatosensory[..., TactileChannel.EFFORT]

    def select_rows(self, index: np.ndarray | tuple[np.ndarray, ...]) -> "SensoryFeedback":
        """Apply a NumPy index to the leading axes of every field."""
        return SensoryFeedback(*(values[index] for values in self))

    def group_by_goal(self, goal_count: int) -> "SensoryFeedback":
        """Reshape the leading axis to (goal_count, n_trials)."""
        return SensoryFeedback(*(values.reshape(goal_count, -1, *values.shape[1:]) for values in self))


def concatenate_feedback(batches: Sequence[SensoryFeedback], axis: int = 0) -> SensoryFeedback:
    """Concatenate each field of `batches` along one of the leading axes."""
    return SensoryFeedback(*(np.concatenate(arrays, axis=axis) for arrays in zip(*batches, strict=True)))


class FeedbackChannel:
    """Synthesises gestures with one voice, and embeds them with one module of the ear.

    Args:
        config: The infant's config.
        voice: The vocal tract at the current age.
        ear: The ear of the current month.
        module: The index of the ear's module.
        calibration_gestures: Typical gestures (n, n_steps, n_controls), from which the ear adapts to the voice.
        replay_buffer: The month's earlier trials in this module. `run_trials` appends to it.
    """

    def __init__(
        self,
        config: InfantConfig,
        voice: Voice,
        ear: Ear,
        module: int,
        calibration_gestures: np.ndarray,
        replay_buffer: list[ReplayEntry],
    ) -> None:
        self._config = config
        self._voice = voice
        self._ear = ear
        self.module = module
        self.replay_buffer = replay_buffer
        waveforms = self._synthesize_gestures(calibration_gestures, seed=0)
        warp = auditory.compute_vtln_warp(voice)
        self._caregiver_state = auditory.compute_self_normalisation(waveforms, ear, warp, config.feedback)
        self._infant_state = self._caregiver_state
        if not config.warping:
            self._infant_state = auditory.compute_self_normalisation(waveforms, ear, 1.0, config.feedback)

    def run_trials(self, gestures: np.ndarray, scale: int, rng: np.random.Generator) -> SensoryFeedback:
        """Return the feedback from `gestures` (n, n_steps, n_controls), and add their steps to the replay buffer."""
        feedback = self._compute_feedback(gestures, scale, self._infant_state, rng)
        embeddings = feedback.step_embeddings.reshape(-1, feedback.step_embeddings.shape[-1])
        self.replay_buffer.append(ReplayEntry(embeddings, gestures.reshape(-1, gestures.shape[-1]).copy()))
        return feedback

    def compute_somatosensory(self, gestures: np.ndarray) -> np.ndarray:
        """Return the somatosensory feedback alone, which needs no synthesis."""
        return compute_somatosensory_feedback(self._voice, gestures, self._config.feedback)

    def embed_as_caregiver(
        self, gestures: np.ndarray, feedback: SensoryFeedback, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the step embeddings of `gestures` under VTLN. They are those of `feedback` if the infant uses VTLN."""
        if self._config.warping:
            return feedback.step_embeddings
        return self._compute_feedback(gestures, 0, self._caregiver_state, rng).step_embeddings

    def recall_poses(self, goal_embeddings: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Find the nearest neighbour of each embedding in a random sample of the replay buffer.

        Args:
            goal_embeddings: Shape (n, n_steps, n_features).
            rng: Draws the sample.

        Returns:
            The neighbours' poses, shape (n, n_steps, n_controls).
        """
        embeddings = np.concatenate([entry.embeddings for entry in self.replay_buffer])
        poses = np.concatenate([entry.poses for entry in self.replay_buffer])
        sample_indices = rng.permutation(len(embeddings))[: self._config.practice.recall_sample_count]
        keys = embeddings[sample_indices].T
        nearest = np.array([(queries @ keys).argmax(axis=-1) for queries in goal_embeddings])
        return poses[sample_indices[nearest]]

    def _compute_feedback(
        self, gestures: np.ndarray, scale: int, state: SpeakerNormalisation, rng: np.random.Generator
    ) -> SensoryFeedback:
        config = self._config.feedback
        batches = []
        for start in range(0, len(gestures), _CHUNK_GESTURE_COUNT):
            chunk = gestures[start : start + _CHUNK_GESTURE_COUNT]
            waveforms = self._synthesize_gestures(chunk, seed=int(rng.integers(2**32)))
            embeddings = auditory.encode_trials(self._ear, self.module, waveforms, state, scale, config)
            levels_db = 10 * np.log10(np.mean(waveforms**2, axis=1) + _POWER_EPSILON)
            salience = np.interp(levels_db, config.salience_range_db, [0, 1])
            somatosensory = self.compute_somatosensory(chunk)
            batches.append(SensoryFeedback(embeddings.steps, embeddings.segments, somatosensory, salience))
        return concatenate_feedback(batches)

    def _synthesize_gestures(self, gestures: np.ndarray, seed: int) -> np.ndarray:
        """Return the waveforms as they reach the cochlea."""
        waveforms = self._voice.synthesize(interpolate_poses(self._voice, gestures), seed)
        return auditory.apply_hearing_loss(waveforms, self._config)
