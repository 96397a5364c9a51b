"""`Frames`, a feature matrix with its frame times, and the protocol that every representation implements."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

_POSITION_DECIMALS = 6


@dataclass(frozen=True, eq=False)
class Frames:
    """Feature vectors at regular times.

    Frame `i` is centred `start + i * step` seconds into the audio. `len(frames)` is the number of frames.

    Attributes:
        values: The features, float32 of shape (n_frames, n_features).
        start: The centre of the first frame, in seconds.
        step: The time between two frames, in seconds.

    Examples:
        >>> frames = Frames(np.arange(5, dtype=np.float32)[:, None], start=0.005, step=0.01)
        >>> frames.values[frames.index(0.01) : frames.index(0.03)].tolist()
        [[1.0], [2.0]]
        >>> frames.at(0.034).tolist()
        [3.0]
    """

    values: np.ndarray
    start: float
    step: float

    def __len__(self) -> int:
        return len(self.values)

    @property
    def times(self) -> np.ndarray:
        """The centre of each frame in seconds, shape (n_frames,)."""
        return self.start + self.step * np.arange(len(self))

    def index(self, seconds: Any) -> np.ndarray:
        """Return the index of the first frame that is centred at or after each time.

        The frames of a segment are `values[index(start) : index(end)]`, so adjacent segments share no frame.

        Args:
            seconds: One time or an array of times.

        Returns:
            Integers from 0 to `len(self)` inclusive, in the shape of `seconds`.
        """
        # Rounding keeps floating-point error from moving a time that lies on a frame centre to the next frame.
        position = np.round((np.asarray(seconds, dtype=float) - self.start) / self.step, _POSITION_DECIMALS)
        return np.clip(np.ceil(position), 0, len(self)).astype(np.int64)

    def at(self, seconds: Any) -> np.ndarray:
        """Return the features of the frame whose centre is nearest to each time.

        Args:
            seconds: One time or an array of times. Times outside the audio give the first or the last frame.

        Returns:
            Shape (n_features,) for one time, and (n_times, n_features) for a list of times.
        """
        indices = self.index(np.subtract(seconds, self.step / 2))
        return np.asarray(self.values)[np.minimum(indices, len(self) - 1)]


class AudioSource(Protocol):
    """The part of a recording that a representation may use: its audio, without labels."""

    def read(self, rate: int, start: float = 0, end: float | None = None) -> np.ndarray:
        """Return the mono samples from `start` to `end` seconds, resampled to `rate` Hz."""


class Representation(Protocol):
    """A mapping from audio to feature frames. None of its methods sees a phone label."""

    def fit(self, recordings: Iterable[AudioSource]) -> Self:
        """Learn the representation's parameters, if it has any, from unlabelled audio."""

    def adapt(self, sounds: Sequence[np.ndarray], rate: int) -> Any:
        """Estimate one speaker's adaptation state from a list of their waveforms, sampled at `rate` Hz."""

    def embed(self, samples: np.ndarray, rate: int, state: Any = None) -> Frames:
        """Compute the frames of one waveform, sampled at `rate` Hz. Without a `state` nothing is adapted."""
