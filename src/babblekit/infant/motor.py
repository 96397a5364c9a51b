"""The motor system: everything that the infant has learned about producing speech."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage

from babblekit.config.infant import InfantConfig
from babblekit.ear.router import MODULE_COUNT
from babblekit.infant.bottleneck import Bottleneck
from babblekit.infant.curriculum import Curriculum
from babblekit.infant.generator import (
    PatternGenerator,
    PoseBounds,
    TrainingBatch,
    build_goal_vector,
    concatenate_batches,
)
from babblekit.infant.schedule import DevelopmentSchedule
from babblekit.infant.somatosensory import SOMATOSENSORY_SIZE, TACTILE_SIZE
from babblekit.runtime import seeds, torch_training
from babblekit.synthesis.articulation import CONTROL_HIGH, CONTROL_LOW, CONTROL_REST, CONTROLS

IS_LARYNGEAL = np.array([control.group == "larynx" for control in CONTROLS])
"""Whether each control belongs to the larynx."""
FULL_RANGE = PoseBounds(CONTROL_LOW, CONTROL_HIGH)


class MotorSystem:
    """The pattern generator, the bottleneck, the motor primitives and the curriculum of one infant.

    Args:
        config: The infant's config.
        embedding_size: The number of features of the ear's embeddings.

    Attributes:
        primitives: The pose of each motor primitive, shape (n_primitives, n_controls).
        bounds: The range of each control once it is unlocked.
        links: Hebbian weights from embeddings to primitives, shape (n_modules, n_primitives, embedding_size).
        empty_goal_vector: The goal vector of cooing, which has no target.
        babble_goal_vectors: Recent outcomes, from which spontaneous vocalisations draw a goal, shape (n, n_inputs).
    """

    def __init__(self, config: InfantConfig, embedding_size: int) -> None:
        self.config = config
        self.embedding_size = embedding_size
        self.schedule = DevelopmentSchedule(config)
        self.curriculum = Curriculum(config.curriculum)
        with torch_training.seed_weight_init(seeds.derive_seed(config.seed, "motor")):
            self.generator = PatternGenerator(embedding_size, config.generator)
            self.bottleneck = Bottleneck(len(CONTROLS), embedding_size + TACTILE_SIZE, config.units, config.bottleneck)
        self.primitives = _draw_initial_primitives(config)
        self.bounds = FULL_RANGE
        self.links = np.zeros((MODULE_COUNT, config.units, embedding_size), np.float32)
        self.empty_goal_vector = build_goal_vector(
            np.zeros(embedding_size), np.zeros(SOMATOSENSORY_SIZE), scale=0, module=0, config=config.generator
        )
        self.babble_goal_vectors = self.empty_goal_vector[None]

    def generate_gestures(
        self, goal_vectors: np.ndarray, week: int, temperature: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Run the pattern generator on `goal_vectors` (n, n_steps, n_inputs), with locked controls at rest."""
        return self.generator.generate_gestures(goal_vectors, self.primitives, self._get_bounds(week), temperature, rng)

    def generate_spontaneous(
        self, gesture_count: int, step_count: int, week: int, rng: np.random.Generator, *, is_play: bool = False
    ) -> np.ndarray:
        """Return gestures (gesture_count, step_count, n_controls) that each sustain one of `babble_goal_vectors`.

        Low-pass noise makes the articulators drift: while they are newly unlocked, or at any age if `is_play`.
        """
        config = self.config.generator
        goal_vectors = self.babble_goal_vectors[rng.integers(len(self.babble_goal_vectors), size=gesture_count)]
        goal_vectors = np.repeat(goal_vectors[:, None], step_count, axis=1)
        gestures = self.generate_gestures(goal_vectors, week, config.babble_temperature, rng)
        white_noise = rng.standard_normal(gestures.shape, np.float32)
        drift = ndimage.gaussian_filter1d(white_noise, config.drift_smoothing_steps, axis=1, mode="wrap")
        drift *= (2 * np.pi**0.5 * config.drift_smoothing_steps) ** 0.5  # restores unit variance
        if is_play:
            is_drifting = self.schedule.get_unlocked_mask(week) & ~IS_LARYNGEAL
            drift_std = np.float32(self.config.practice.play_noise_std) * is_drifting
        else:
            drift_std = self.schedule.compute_drift_std(week)
        return self._get_bounds(week).clip_poses(gestures + drift * drift_std)

    def perturb_gestures(
        self, gestures: np.ndarray, week: int, constant_fraction: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Add exploration noise to a random subset of each gesture's unlocked controls.

        Args:
            gestures: Shape (..., n_steps, n_controls).
            week: The age, which sets the SD of the noise.
            constant_fraction: The fraction of its variance that is constant within a gesture; the rest is white.
            rng: Draws the noise and the subset.
        """
        constant_shape = (*gestures.shape[:-2], 1, gestures.shape[-1])
        constant_noise = constant_fraction**0.5 * rng.standard_normal(constant_shape, np.float32)
        white_noise = (1 - constant_fraction) ** 0.5 * rng.standard_normal(gestures.shape, np.float32)
        is_perturbed = rng.random(constant_shape) < self.config.practice.perturbation_probability
        noise = (constant_noise + white_noise) * self.schedule.compute_exploration_std(week) * is_perturbed
        return self._get_bounds(week).clip_poses(gestures + noise)

    def restrict_larynx(self, poses: np.ndarray) -> None:
        """Bound the laryngeal controls by quantiles of `poses` (n, n_controls), the successful coos."""
        low, high = np.quantile(poses, self.config.schedule.larynx_range_quantiles, axis=0).astype(np.float32)
        self.bounds = PoseBounds(np.where(IS_LARYNGEAL, low, CONTROL_LOW), np.where(IS_LARYNGEAL, high, CONTROL_HIGH))

    def fit_primitives(
        self,
        poses: np.ndarray,
        embeddings: np.ndarray,
        somatosensory: np.ndarray,
        step_count: int,
        rng: np.random.Generator,
    ) -> None:
        """Train the bottleneck on poses and their feedback, a row each, and decode its clusters as the primitives."""
        config = self.config.bottleneck
        targets = np.concatenate([embeddings, config.somatosensory_gain * somatosensory[:, :TACTILE_SIZE]], axis=1)
        self.bottleneck.fit(self._scale_poses(poses), targets - targets.mean(axis=0), step_count, rng)
        self.primitives = self.decode_latents(self.bottleneck.units.numpy())

    def fit_generator(self, batches: Sequence[TrainingBatch], step_count: int, rng: np.random.Generator) -> None:
        """Train the pattern generator on `batches`, with the current primitives."""
        self.generator.fit(concatenate_batches(batches), self.primitives, step_count, rng)

    def encode_poses(self, poses: np.ndarray) -> np.ndarray:
        """Map `poses` (..., n_controls) to the bottleneck's latent space."""
        return self.bottleneck.encode(self._scale_poses(poses).astype(np.float32))

    def decode_latents(self, latents: np.ndarray) -> np.ndarray:
        """Map points of the bottleneck's latent space to poses (..., n_controls)."""
        return FULL_RANGE.clip_poses(CONTROL_REST + self.bottleneck.decode(latents) / self.config.bottleneck.pose_gain)

    def find_nearest_primitives(self, poses: np.ndarray) -> np.ndarray:
        """Return the index of the primitive that is nearest to each of `poses` (..., n, n_controls)."""
        return torch.cdist(torch.as_tensor(poses), torch.as_tensor(self.primitives)).argmin(dim=-1).numpy()

    def export_tensors(self) -> dict[str, torch.Tensor]:
        """Return all weights and arrays under their keys in `motor.safetensors`."""
        arrays = {
            "units": self.primitives,
            "limits": np.stack([self.bounds.low, self.bounds.high]),
            "links": self.links,
            "plans": self.babble_goal_vectors,
            "errors": self.curriculum.errors,
            "progress": self.curriculum.progress,
        }
        return self._networks.state_dict() | {name: torch.tensor(values) for name, values in arrays.items()}

    def load_tensors(self, tensors: dict[str, torch.Tensor]) -> None:
        """Restore the state from the result of `export_tensors`."""
        remaining = dict(tensors)
        self.primitives = remaining.pop("units").numpy()
        self.bounds = PoseBounds(*remaining.pop("limits").numpy())
        self.links = remaining.pop("links").numpy()
        self.babble_goal_vectors = remaining.pop("plans").numpy()
        self.curriculum.errors = remaining.pop("errors").numpy()
        self.curriculum.progress = remaining.pop("progress").numpy()
        self._networks.load_state_dict(remaining)

    @property
    def _networks(self) -> torch.nn.Module:
        return torch.nn.ModuleDict({"generator": self.generator, "bottleneck": self.bottleneck})

    def _scale_poses(self, poses: np.ndarray) -> np.ndarray:
        return self.config.bottleneck.pose_gain * (poses - CONTROL_REST)

    def _get_bounds(self, week: int) -> PoseBounds:
        """Return `bounds`, with every control that is locked in `week` fixed at rest."""
        is_unlocked = self.schedule.get_unlocked_mask(week)
        return PoseBounds(*(np.where(is_unlocked, bound, CONTROL_REST) for bound in self.bounds))


def _draw_initial_primitives(config: InfantConfig) -> np.ndarray:
    """Return poses that are uniform over the larynx's search range, and Gaussian around rest in other controls."""
    rng = seeds.create_rng(config.seed, "first poses")
    shape = (config.units, len(CONTROLS))
    gaussian_poses = FULL_RANGE.clip_poses(CONTROL_REST + config.bottleneck.initial_pose_std * rng.normal(size=shape))
    search_low, search_high = np.array([control.search for control in CONTROLS]).T
    uniform_poses = rng.uniform(search_low, search_high, shape)
    return np.where(IS_LARYNGEAL, uniform_poses, gaussian_poses).astype(np.float32)
