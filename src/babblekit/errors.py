"""The errors that a user can correct. The command line prints them without a traceback."""

import difflib
import math
import numbers
from collections.abc import Iterable
from os import PathLike
from typing import Any


class BabblekitError(ValueError):
    """Invalid input or settings. The message gives the cause and the remedy."""


class FileError(BabblekitError):
    """An error in one file or directory, with its cause and its remedy as separate attributes."""

    def __init__(self, file: str | PathLike[str], cause: str, remedy: str) -> None:
        super().__init__(str(file), cause, remedy)
        self.file = str(file)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}. {self.remedy}."


class DivergenceError(BabblekitError):
    """A delta-rule learner's weights diverged at the learning rate `rate`. At `safe_rate` they stay bounded."""

    def __init__(self, rate: float, safe_rate: float) -> None:
        super().__init__(rate, safe_rate)
        self.rate = rate
        self.safe_rate = safe_rate

    def __str__(self) -> str:
        return (
            f"Learning diverged: the learning rate {self.rate:g} is too large for these features. "
            f"Use a learning rate of {self.safe_rate:g} or less, or scale the features down."
        )


class WorkerLostError(BabblekitError):
    """A worker process terminated unexpectedly."""

    def __str__(self) -> str:
        return "A worker process died, most likely out of memory. Use fewer --jobs, or give the workers more memory."


class InsufficientDataError(BabblekitError):
    """The corpus can't support one test of a study. The report names the test and this reason."""


def find_closest_name(name: str, valid_names: Iterable[str]) -> str:
    """Return the valid name that is most similar to the misspelt `name`, or "" if there are none."""
    matches = difflib.get_close_matches(name.lower(), list(valid_names), n=1, cutoff=0)
    return matches[0] if matches else ""


def validate_range(name: str, value: Any, minimum: float, maximum: float = math.inf, *, integer: bool = False) -> None:
    """Raise BabblekitError unless the parameter `name` has a finite value from `minimum` to `maximum`, inclusive."""
    expected_type = numbers.Integral if integer else numbers.Real
    if isinstance(value, expected_type) and math.isfinite(float(value)) and minimum <= float(value) <= maximum:
        return
    noun = "whole number" if integer else "number"
    bounds = f"of at least {minimum:g}" if maximum == math.inf else f"from {minimum:g} to {maximum:g}"
    raise BabblekitError(f"{name} is {value!r}. Give a {noun} {bounds}.")
