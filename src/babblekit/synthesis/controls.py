"""The specification of a control, and the interface that every synthesiser implements."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from babblekit.errors import BabblekitError

GROUPS = ("lungs", "larynx", "jaw", "velum", "tongue support", "tongue", "lips")
"""The lungs, then the articulator groups of Strange (2019, Table 5.3) in the order in which they are unlocked."""


class Control(NamedTuple):
    """One input of a synthesiser.

    Attributes:
        name: Its name in keyword arguments and in tables.
        low: The minimum valid value.
        high: The maximum valid value.
        rest: The value at rest.
        group: Its articulator group, one of `GROUPS`.
        search: The minimum and maximum that a motor search explores by default.
    """

    name: str
    low: float
    high: float
    rest: float
    group: str
    search: tuple[float, float]


class SomatosensoryState(NamedTuple):
    """Somatosensory feedback. Each field has shape (n, n_frames) and values from 0 to 1.

    Attributes:
        contact: The degree of closure at the lips or the tongue.
        phonation: The strength of vocal fold vibration.
        effort: The mean squared distance of the controls from rest.
    """

    contact: np.ndarray
    phonation: np.ndarray
    effort: np.ndarray


class Synthesiser(Protocol):
    """An articulatory synthesiser.

    Attributes:
        controls: The specification of each control, in the order of the last axis of a control array.
        frame_rate: Control frames per second.
        sample_rate: The sampling rate of the output in Hz.
    """

    controls: tuple[Control, ...]
    frame_rate: int
    sample_rate: int

    def synthesize(self, controls: ArrayLike, seed: int = 0) -> np.ndarray:
        """Convert controls (n, n_frames, n_controls) to waveforms (n, n_samples)."""

    def feel(self, controls: ArrayLike) -> SomatosensoryState:
        """Compute the somatosensory feedback for controls (n, n_frames, n_controls)."""

    def build_lung_track(self, n_frames: int) -> np.ndarray:
        """Return the values of the lung control for one exhalation, shape (n_frames,)."""


def stack_control_ranges(specs: Sequence[Control], dtype: type = np.float32) -> np.ndarray:
    """Return the rows `low`, `high` and `rest` of `specs`, shape (3, n_controls)."""
    return np.array([(spec.low, spec.high, spec.rest) for spec in specs], dtype).T


def validate_control_name(name: str, specs: Sequence[Control]) -> None:
    """Raise BabblekitError unless one of `specs` is called `name`."""
    valid_names = [spec.name for spec in specs]
    if name not in valid_names:
        raise BabblekitError(f"There is no control {name!r}. The controls are {', '.join(valid_names)}.")


def validate_controls(controls: ArrayLike, specs: Sequence[Control]) -> np.ndarray:
    """Return `controls` as a float32 array of shape (n, n_frames, n_controls).

    Raises:
        BabblekitError: If the shape is wrong, or a value is not finite or is outside the range in `specs`.
    """
    try:
        controls = np.asarray(controls, np.float32)
    except (TypeError, ValueError):
        raise BabblekitError("controls must be numbers, with the same number of frames in every utterance.") from None
    if controls.ndim != 3 or controls.shape[2] != len(specs):
        is_single_utterance = controls.shape[1:] == (len(specs),)
        hint = " For one utterance, pass controls[None]." if is_single_utterance else ""
        raise BabblekitError(f"controls must have shape (n, n_frames, {len(specs)}); got {controls.shape}.{hint}")
    low, high, _ = stack_control_ranges(specs)
    is_in_range = (controls >= low) & (controls <= high)
    if not is_in_range.all():
        utterance, frame, column = np.unravel_index(is_in_range.argmin(), is_in_range.shape)
        spec = specs[column]
        raise BabblekitError(
            f"The control {spec.name!r} is {controls[utterance, frame, column]:g} in frame {frame} of utterance "
            f"{utterance}. It must be finite and from {spec.low:g} to {spec.high:g}."
        )
    return controls


def compute_effort(controls: np.ndarray, specs: Sequence[Control]) -> np.ndarray:
    """Compute the mean squared distance from rest, each control relative to its largest possible distance.

    Args:
        controls: Shape (n, n_frames, n_controls).
        specs: The specification of each control.

    Returns:
        Values from 0 to 1, shape (n, n_frames).
    """
    low, high, rest = stack_control_ranges(specs)
    return (((controls - rest) / np.maximum(high - rest, rest - low)) ** 2).mean(axis=-1)
