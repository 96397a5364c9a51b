"""The base class of representations that have no parameters to learn and no speaker state."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from babblekit.frames import AudioSource


class StatelessRepresentation:
    """A representation whose frames depend only on the waveform. Subclasses implement `embed`.

    Each subclass declares its own `is_local` and `cache_key`, because `extract` ignores inherited ones.
    """

    def fit(self, recordings: Iterable[AudioSource]) -> Self:
        """Return the representation unchanged, since it has nothing to learn."""
        return self

    def adapt(self, sounds: Sequence[np.ndarray], rate: int) -> None:
        """Return the state None, since the representation does not adapt to a speaker."""
        return None
