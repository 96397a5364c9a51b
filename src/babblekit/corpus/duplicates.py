"""Recordings of one corpus that have identical samples, whatever their names and file formats."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from babblekit.corpus.audio import Audio
from babblekit.corpus.records import Recording

_EXCERPT_SECONDS = 0.1


def link_duplicates(recordings: Iterable[Recording]) -> list[Recording]:
    """Set `original` on each recording that repeats an earlier one, and return those recordings.

    They then count as the same sentence, which keeps a copy of the training data out of a held-out set. Only
    recordings that agree in length and in a short excerpt are decoded in full.
    """
    groups = [list(recordings)]
    for get_key in (_get_rate_and_length, _hash_excerpt, _hash_samples):
        groups = [subgroup for group in groups for subgroup in _group_by(group, get_key) if len(subgroup) > 1]
    duplicates = []
    for original, *copies in groups:
        for recording in copies:
            recording.original = original
        duplicates += copies
    return duplicates


def _group_by(recordings: list[Recording], get_key: Callable[[Audio], Hashable]) -> Iterable[list[Recording]]:
    groups = defaultdict(list)
    for recording in recordings:
        groups[get_key(recording.audio)].append(recording)
    return groups.values()


def _get_rate_and_length(audio: Audio) -> tuple[int, int]:
    return audio.rate, audio.frames


def _hash_excerpt(audio: Audio) -> bytes:
    return _hash_samples(audio, audio.duration / 2, audio.duration / 2 + _EXCERPT_SECONDS)


def _hash_samples(audio: Audio, start: float = 0, end: float | None = None) -> bytes:
    digest = hashlib.sha256()
    for block in audio.iterate_blocks(audio.rate, start, end):
        digest.update(block.tobytes())
    return digest.digest()
