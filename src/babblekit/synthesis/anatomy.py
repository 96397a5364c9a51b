"""Growth of the vocal tract and the vocal folds. docs/voice.md gives the source of each figure."""

from typing import NamedTuple

import numpy as np

from babblekit.errors import BabblekitError

SPEED_OF_SOUND_CM_PER_SECOND = 35_000
"""In warm, moist air."""
MIN_TRACT_CM = 5
MAX_TRACT_CM = 22
PITCH_RANGE_OCTAVES = 1.25
"""The largest distance of f0 from the habitual f0, in either direction."""

_ADULT_AGE_MONTHS = 240
_MAX_AGE_MONTHS = 1500


class VocalAnatomy(NamedTuple):
    """The dimensions of one speaker.

    Attributes:
        tract_cm: The acoustic length of the vocal tract, which includes the end correction at the lips.
        pharynx_fraction: The fraction of the tract that lies between the glottis and the velum.
        pitch_hz: The habitual f0.
    """

    tract_cm: float
    pharynx_fraction: float
    pitch_hz: float


_CHILD_ANATOMY_BY_AGE_MONTHS = {
    0: VocalAnatomy(tract_cm=7.0, pharynx_fraction=0.36, pitch_hz=440),
    18: VocalAnatomy(tract_cm=9.5, pharynx_fraction=0.40, pitch_hz=330),
    132: VocalAnatomy(tract_cm=13.6, pharynx_fraction=0.45, pitch_hz=237),
}
_ADULT_ANATOMY_BY_SEX = {
    "female": VocalAnatomy(tract_cm=14.9, pharynx_fraction=0.47, pitch_hz=220),
    "male": VocalAnatomy(tract_cm=16.9, pharynx_fraction=0.52, pitch_hz=131),
    None: VocalAnatomy(tract_cm=15.9, pharynx_fraction=0.495, pitch_hz=170),
}


def validate_age_and_sex(age_months: float | None, sex: str | None) -> None:
    """Raise BabblekitError unless the growth curves cover `age_months` and `sex`. Either may be None."""
    if sex not in _ADULT_ANATOMY_BY_SEX:
        raise BabblekitError(f"sex must be 'female' or 'male', or omitted for a speaker midway between; got {sex!r}.")
    if age_months is not None and not 0 <= age_months <= _MAX_AGE_MONTHS:
        raise BabblekitError(
            f"The age must be from 0 to {_MAX_AGE_MONTHS:,} months, or omitted for an adult; got {age_months:g}."
        )


def interpolate_anatomy(
    age_months: float | None = None, sex: str | None = None, tract_cm: float | None = None
) -> VocalAnatomy:
    """Interpolate the growth table with a monotone cubic (PCHIP), so that nothing shrinks with age.

    Args:
        age_months: The age, or None for an adult.
        sex: "female", "male", or None for a speaker midway between the two.
        tract_cm: A tract length that replaces the interpolated one.
    """
    validate_age_and_sex(age_months, sex)
    if tract_cm is not None and not MIN_TRACT_CM <= tract_cm <= MAX_TRACT_CM:
        raise BabblekitError(f"tract_cm must be from {MIN_TRACT_CM} to {MAX_TRACT_CM} cm; got {tract_cm:g}.")

    adult = _ADULT_ANATOMY_BY_SEX[sex]
    if age_months is None or age_months >= _ADULT_AGE_MONTHS:
        dimensions = np.array(adult)
    else:
        from scipy.interpolate import PchipInterpolator

        # The second adult row makes the curves level off at the first.
        table = {**_CHILD_ANATOMY_BY_AGE_MONTHS, _ADULT_AGE_MONTHS: adult, 2 * _ADULT_AGE_MONTHS: adult}
        dimensions = PchipInterpolator(list(table), np.array(list(table.values())))(age_months)
    anatomy = VocalAnatomy(*dimensions.tolist())
    return anatomy if tract_cm is None else anatomy._replace(tract_cm=tract_cm)
