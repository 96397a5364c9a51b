"""The base class of encoders. An encoder is the learned part of one language module."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from babblekit.features.normalization import SpeakerNormalisation
from babblekit.frames import Frames


class TrainingUtterance(NamedTuple):
    """A waveform at 16 kHz, with the integer id and the speaker normalisation of its voice."""

    samples: np.ndarray
    voice: int
    state: SpeakerNormalisation


class Encoder(nn.Module, ABC):
    """A network that embeds waveforms at 16 kHz on several time scales.

    Attributes:
        seconds: The receptive field of each scale, from the shortest.
    """

    seconds: tuple[float, ...]

    @abstractmethod
    def train_round(
        self, examples: Sequence[TrainingUtterance], step_count: int, is_warm_start: bool, rng: np.random.Generator
    ) -> list[list[float]]:
        """Train every scale on `examples` with a new optimiser, and return each scale's loss at each step.

        `is_warm_start` says whether the encoder has been trained before.
        """

    @abstractmethod
    def embed_waveform(self, samples: np.ndarray, state: SpeakerNormalisation, scale: int) -> Frames:
        """Return the embeddings of one scale."""

    @abstractmethod
    def reconstruct_features(
        self, samples: np.ndarray, state: SpeakerNormalisation, scale: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the input features and their reconstruction from one scale, each (n_frequencies, n_frames)."""

    def to_tensor(self, values: np.ndarray) -> torch.Tensor:
        """Return `values` as a tensor on this encoder's device."""
        return torch.as_tensor(values, device=next(self.parameters()).device)
