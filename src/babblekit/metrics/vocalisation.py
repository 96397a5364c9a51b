"""Rule-based acoustic classification of infant vocalisations, after Oller's definition of the canonical syllable."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from babblekit.metrics.syllables import FRAME_STEP_SECONDS, Syllable, VowelEdge, analyse_syllables

VOCALISATION_TYPES = ("silent", "coo", "marginal", "canonical")
CANONICAL_KINDS = ("reduplicated", "variegated")

# An audible consonant: a moderate fall in level, with a clear change of spectral shape.
_MIN_CONSONANT_DEPTH_DB = 10
_MAX_CONSONANT_TRANSITION_SECONDS = 0.12
_MIN_CONSONANT_CONTRAST_DB = 7

# A silent stop: a deep and abrupt fall, whose spectral change shows only in the vowel's outermost pitch periods.
_MIN_STOP_DEPTH_DB = 30
_MAX_STOP_TRANSITION_SECONDS = 0.03
_MIN_STOP_CONTRAST_DB = 3.5
_MIN_STOP_CENTROID_DROP_OCTAVES = 0.1

_MAX_CANONICAL_VOWEL_SECONDS = 0.35
_MIN_MARGINAL_MOVEMENT_DB = 5.0
_MAX_REDUPLICATED_DISTANCE_DB = 3.2


class Vocalisation(NamedTuple):
    """The class and the measures of one vocalisation, as `classify` returns them.

    Attributes:
        type: "silent", "coo", "marginal" or "canonical".
        kind: "reduplicated" or "variegated" for a canonical vocalisation with a closure between two syllables, and
            otherwise None.
        syllables: The number of syllables.
        closures: The number of consonant closures between two syllables.
        voiced_seconds: The total duration of voicing.
        pitch_hz: The median f0, or None if the type is "silent".
    """

    type: str
    kind: str | None
    syllables: int
    closures: int
    voiced_seconds: float
    pitch_hz: float | None


def classify(samples: np.ndarray, rate: int) -> Vocalisation:
    """Classify one vocalisation from its spectrum below 4 kHz.

    A canonical syllable has a vowel of at most 0.35 s, with a fast transition to or from a consonant closure. The
    types are:

    - "silent": no 40 ms of continuous voicing. A whisper is silent.
    - "canonical": canonical syllables make up at least half of the total vowel duration. The kind is "variegated" if
      two vowels with a closure between them differ by over 3.2 dB in spectral shape, and "reduplicated" if no such
      pair does. Consonants are not compared.
    - "marginal": not canonical, but there is a closure, or the spectral shape moves by at least 5 dB.
    - "coo": any other voiced vocalisation (a vocant), even if the voicing is interrupted.

    The rules have not been validated on real babble, and there is no type for crying or laughing.

    Args:
        samples: The waveform, shape (n_samples,) or (n_samples, n_channels).
        rate: Its sampling rate in Hz.

    Returns:
        The type and kind, with the counts of syllables and closures, the voiced duration and the median f0.

    Raises:
        BabblekitError: If `samples` is empty, has another shape or is not finite, or if `rate` is not positive.

    Examples:
        >>> classify(np.zeros(8000), 16_000).type
        'silent'
    """
    syllables, pitch_hz, spectral_movement_db = analyse_syllables(samples, rate)
    if not len(pitch_hz):
        return Vocalisation("silent", kind=None, syllables=0, closures=0, voiced_seconds=0.0, pitch_hz=None)
    pairs_with_closure = [
        (first, second)
        for first, second in pairwise(syllables)
        if _is_closure(first.offset) or _is_closure(second.onset)
    ]
    kind = None
    if _is_canonical(syllables):
        vocalisation_type = "canonical"
        if pairs_with_closure:
            kind = "variegated" if any(_have_different_vowels(*pair) for pair in pairs_with_closure) else "reduplicated"
    elif spectral_movement_db >= _MIN_MARGINAL_MOVEMENT_DB or any(map(_has_closure, syllables)):
        vocalisation_type = "marginal"
    else:
        vocalisation_type = "coo"
    return Vocalisation(
        type=vocalisation_type,
        kind=kind,
        syllables=len(syllables),
        closures=len(pairs_with_closure),
        voiced_seconds=len(pitch_hz) * FRAME_STEP_SECONDS,
        pitch_hz=float(np.median(pitch_hz)),
    )


def _is_canonical(syllables: Sequence[Syllable]) -> bool:
    """Return whether canonical syllables make up at least half of the total vowel duration."""
    if not syllables:
        return False
    durations = np.array([syllable.end - syllable.start for syllable in syllables])
    has_closure = np.array([_has_closure(syllable) for syllable in syllables])
    is_short = durations <= _MAX_CANONICAL_VOWEL_SECONDS + FRAME_STEP_SECONDS / 2  # tolerates rounding error
    return bool(durations[has_closure & is_short].sum() >= durations.sum() / 2)


def _has_closure(syllable: Syllable) -> bool:
    return _is_closure(syllable.onset) or _is_closure(syllable.offset)


def _is_closure(edge: VowelEdge) -> bool:
    is_audible_consonant = (
        edge.depth_db >= _MIN_CONSONANT_DEPTH_DB
        and edge.transition_seconds <= _MAX_CONSONANT_TRANSITION_SECONDS
        and edge.contrast_db >= _MIN_CONSONANT_CONTRAST_DB
    )
    is_silent_stop = (
        edge.depth_db >= _MIN_STOP_DEPTH_DB
        and edge.transition_seconds <= _MAX_STOP_TRANSITION_SECONDS
        and edge.contrast_db >= _MIN_STOP_CONTRAST_DB
        and edge.centroid_drop_octaves >= _MIN_STOP_CENTROID_DROP_OCTAVES
    )
    return is_audible_consonant or is_silent_stop


def _have_different_vowels(first: Syllable, second: Syllable) -> bool:
    distance_db = np.sqrt(np.mean((first.spectral_shape_db - second.spectral_shape_db) ** 2))
    return bool(distance_db > _MAX_REDUPLICATED_DISTANCE_DB)
