"""The pattern generator: an autoregressive policy from a goal vector and its previous poses to the next pose.

It chooses a motor primitive, and then adds a residual that fits the primitive to its context. It has no clock or
counter, so whether a constant goal gives a sustained pose or a cycle depends only on what it has learned.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, one_hot

from babblekit.config.infant import GeneratorConfig
from babblekit.ear.router import MODULE_COUNT
from babblekit.infant.schedule import SCALE_COUNT
from babblekit.infant.somatosensory import SOMATOSENSORY_SIZE
from babblekit.runtime import torch_training
from babblekit.synthesis.articulation import CONTROL_REST


class PoseBounds(NamedTuple):
    """The lowest and the highest value of each control, each of shape (n_controls,)."""

    low: np.ndarray
    high: np.ndarray

    def clip_poses(self, poses: np.ndarray) -> np.ndarray:
        """Return `poses` (..., n_controls) clipped to these bounds."""
        return np.clip(poses, self.low, self.high)


class TrainingBatch(NamedTuple):
    """Training examples of the pattern generator, one for each step of some gestures.

    Attributes:
        goal_vectors: Shape (n, n_inputs).
        histories: The previous poses, latest first, shape (n, history_length, n_controls); NaN before a gesture began.
        poses: The poses to predict, shape (n, n_controls).
        weights: The relative probability of sampling each example, shape (n,).
    """

    goal_vectors: np.ndarray
    histories: np.ndarray
    poses: np.ndarray
    weights: np.ndarray


def build_goal_vector(
    embeddings: np.ndarray, somatosensory: np.ndarray, scale: int, module: int, config: GeneratorConfig
) -> np.ndarray:
    """Concatenate an auditory goal, a somatosensory goal, and the one-hot scale and module along the last axis."""
    context = np.concatenate([np.eye(SCALE_COUNT)[scale], np.eye(MODULE_COUNT)[module]])
    contexts = np.broadcast_to(context, (*embeddings.shape[:-1], len(context)))
    parts = [embeddings, config.somatosensory_gain * somatosensory, config.context_gain * contexts]
    return np.concatenate(parts, axis=-1, dtype=np.float32)


def build_training_batch(
    goal_vectors: np.ndarray, gestures: np.ndarray, preceding_gestures: np.ndarray, weight: float, history_length: int
) -> TrainingBatch:
    """Turn each step of `gestures` into a training example.

    Args:
        goal_vectors: Shape (n, n_steps, n_inputs).
        gestures: Shape (n, n_steps, n_controls).
        preceding_gestures: The gesture that each one directly followed, of the same shape; NaN after a pause.
        weight: The sampling weight of every example.
        history_length: The number of previous poses in each example.
    """
    gesture_count, step_count, control_count = gestures.shape
    pause = np.full((gesture_count, history_length, control_count), np.nan, gestures.dtype)
    sequences = np.concatenate([pause, preceding_gestures, gestures], axis=1)
    histories = np.stack([sequences[:, -step_count - lag : -lag] for lag in range(1, history_length + 1)], axis=2)
    example_count = gesture_count * step_count
    return TrainingBatch(
        goal_vectors=goal_vectors.reshape(example_count, -1),
        histories=histories.reshape(example_count, history_length, control_count),
        poses=gestures.reshape(example_count, control_count),
        weights=np.full(example_count, float(weight)),
    )


def concatenate_batches(batches: Sequence[TrainingBatch]) -> TrainingBatch:
    """Return all examples of `batches` as one batch."""
    return TrainingBatch(*map(np.concatenate, zip(*batches, strict=True)))


class PatternGenerator(nn.Module):
    """The policy network. It scores primitives by their poses, so they can be re-clustered without retraining it.

    Args:
        embedding_size: The number of features of the ear's embeddings.
        config: The hyperparameters.

    Attributes:
        core: Maps a goal vector and a history to the hidden state.
        key: Maps a primitive to its key.
        choose: Maps the hidden state to a logit for repeating the primitive, followed by a query for the keys.
        fill: Maps the hidden state and the chosen primitive to the residual.
    """

    def __init__(self, embedding_size: int, config: GeneratorConfig) -> None:
        super().__init__()
        self.config = config
        control_count = len(CONTROL_REST)
        hidden_size = config.hidden_size
        goal_size = embedding_size + SOMATOSENSORY_SIZE + SCALE_COUNT + MODULE_COUNT
        history_size = config.history_length * (control_count + 1)  # each pose has a flag for whether it exists
        self.core = torch_training.build_mlp(goal_size + history_size, hidden_size, hidden_size).append(nn.GELU())
        self.key = torch_training.build_mlp(control_count, config.key_hidden_size, config.key_size)
        self.choose = nn.Linear(hidden_size, 1 + config.key_size)
        self.fill = torch_training.build_mlp(hidden_size + control_count, config.residual_hidden_size, control_count)
        # Untrained, the generator prefers no primitive and adds no residual.
        for parameter in (*self.choose.parameters(), *self.fill[-1].parameters()):
            nn.init.zeros_(parameter)

    @torch.no_grad()
    def generate_gestures(
        self,
        goal_vectors: np.ndarray,
        primitives: np.ndarray,
        bounds: PoseBounds,
        temperature: float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Generate one pose for each goal vector, feeding each back as history.

        Args:
            goal_vectors: Shape (n, n_steps, n_inputs).
            primitives: Their poses, shape (n_primitives, n_controls).
            bounds: The range to which each pose is clipped.
            temperature: Of the softmax over primitives, which is sampled by the Gumbel-max trick. 0 takes the argmax.
            rng: Draws the Gumbel noise.

        Returns:
            Gestures of shape (n, n_steps, n_controls).
        """
        gesture_count, step_count, _ = goal_vectors.shape
        primitive_tensor = torch.as_tensor(primitives)
        histories = torch.full((gesture_count, self.config.history_length, len(CONTROL_REST)), torch.nan)
        step_poses = []
        for step in range(step_count):
            hidden, logits = self._compute_logits(torch.tensor(goal_vectors[:, step]), histories, primitive_tensor)
            choices = (logits.numpy() + temperature * rng.gumbel(size=logits.shape)).argmax(axis=1)
            poses = bounds.clip_poses(self._add_residual(hidden, primitive_tensor[choices]).numpy())
            step_poses.append(poses)
            histories = torch.cat([torch.as_tensor(poses)[:, None], histories[:, :-1]], dim=1)
        return np.stack(step_poses, axis=1)

    def fit(self, examples: TrainingBatch, primitives: np.ndarray, step_count: int, rng: np.random.Generator) -> None:
        """Train by teacher forcing for `step_count` updates, to predict each pose and the primitive nearest to it."""
        config = self.config
        primitive_tensor = torch.as_tensor(primitives)
        probabilities = examples.weights / examples.weights.sum()
        batch_rows = rng.choice(len(examples.poses), (step_count, config.batch_size), p=probabilities)

        def compute_loss(step: int) -> torch.Tensor:
            rows = batch_rows[step]
            poses = torch.as_tensor(examples.poses[rows])
            histories = examples.histories[rows]
            # The noise counters exposure bias: in generation, the history is the generator's imperfect output.
            histories += config.history_noise_std * rng.standard_normal(histories.shape, np.float32)
            hidden, logits = self._compute_logits(
                torch.as_tensor(examples.goal_vectors[rows]), torch.as_tensor(histories), primitive_tensor
            )
            nearest = torch.cdist(poses, primitive_tensor).argmin(dim=1)
            pose_loss = ((self._add_residual(hidden, primitive_tensor[nearest]) - poses) ** 2).sum(dim=1).mean()
            return cross_entropy(logits, nearest) + config.pose_loss_weight * pose_loss

        torch_training.train_with_adamw(
            [self],
            compute_loss,
            step_count,
            learning_rate=config.learning_rate,
            warmup_steps=config.warmup_steps,
            weight_decay=config.weight_decay,
        )

    def _compute_logits(
        self, goal_vectors: torch.Tensor, histories: torch.Tensor, primitives: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the hidden state (n, hidden_size), and the logit of each primitive (n, n_primitives)."""
        gain = self.config.pose_gain
        rest = torch.as_tensor(CONTROL_REST)
        has_pose = ~histories[..., :1].isnan()
        history_offsets = (histories - rest).nan_to_num()
        primitive_offsets = primitives - rest
        hidden = self.core(torch.cat([goal_vectors, gain * history_offsets.flatten(1), has_pose.flatten(1)], dim=1))
        outputs = self.choose(hidden)
        previous_primitives = torch.cdist(history_offsets[:, 0], primitive_offsets).argmin(dim=1)
        is_repetition = one_hot(previous_primitives, len(primitives)) * has_pose[:, 0]
        key_logits = outputs[:, 1:] @ self.key(gain * primitive_offsets).T
        repetition_logits = outputs[:, :1] + self.config.self_transition_logit
        return hidden, key_logits + repetition_logits * is_repetition

    def _add_residual(self, hidden: torch.Tensor, chosen_primitives: torch.Tensor) -> torch.Tensor:
        gain = self.config.pose_gain
        offsets = chosen_primitives - torch.as_tensor(CONTROL_REST)
        return chosen_primitives + self.fill(torch.cat([hidden, gain * offsets], dim=1)) / gain
