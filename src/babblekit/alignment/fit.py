"""Score how well a transcript fits its audio, on a scale that depends little on the language or the recording."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from babblekit.alignment.graph import Word
from babblekit.alignment.phone_mapping import is_vowel

MIN_FIT_SCORE = 0.25
MIN_TESTED_PHONES = 10
"""The score of fewer phones, or of a single word, varies too much to reject a transcript."""

_DECOY_COUNT = 3
_FILLER_PHONES = ("IY", "EH", "AA", "OW", "UW", "P", "T", "K", "B", "M", "N", "S", "SH", "F", "L", "R")
_MIN_DECOY_DEFICIT = 1.0


class Fit(NamedTuple):
    """The evidence for a transcript. Each field adds up over utterances.

    Attributes:
        deficit: The log likelihood of a free phone loop minus that of the transcript.
        decoy_deficit: The same for the transcript's phones in random order.
        word_count: The number of words.
        phone_count: The number of phones.
    """

    deficit: float
    decoy_deficit: float
    word_count: int
    phone_count: int

    @property
    def score(self) -> float:
        """0 if the transcript fits as badly as its shuffled phones, and 1 if it fits as well as a free phone loop."""
        return (self.decoy_deficit - self.deficit) / max(self.decoy_deficit, _MIN_DECOY_DEFICIT)

    @property
    def is_tested(self) -> bool:
        """Whether the transcript is long enough for its score to reject it."""
        return self.word_count > 1 and self.phone_count >= MIN_TESTED_PHONES

    @property
    def is_rejected(self) -> bool:
        """Whether the transcript is long enough to test, and fails."""
        return self.is_tested and self.score < MIN_FIT_SCORE


def sum_fits(fits: Iterable[Fit]) -> Fit:
    """Return the pooled evidence of several utterances."""
    return Fit(*map(sum, zip(Fit(0, 0, 0, 0), *fits, strict=True)))


def create_decoys(words: Sequence[Word]) -> list[list[Word]]:
    """Return transcripts like `words`, with the vowels permuted among themselves and the consonants likewise."""
    rng = np.random.default_rng(0)
    variants = [min(word.variants, key=len) for word in words]  # so that a decoy fits wherever the transcript does
    phones = [phone for variant in variants for phone in variant]
    if len(phones) < MIN_TESTED_PHONES:  # a permutation of so few would resemble the original
        phones += _FILLER_PHONES
    phones_by_class = [[phone for phone in phones if is_vowel(phone) == value] for value in (False, True)]
    decoys = []
    for _ in range(_DECOY_COUNT):
        pools = [iter(rng.permutation(class_phones).tolist()) for class_phones in phones_by_class]
        decoys.append([Word("", (tuple(next(pools[is_vowel(phone)]) for phone in variant),)) for variant in variants])
    return decoys
