"""Recognise training audio by its decoded samples, in any file format, chunking, excerpt or concatenation.

A fingerprint is a 64-bit hash of 32 consecutive samples at 16-bit precision. One is stored for each second of training
audio, and a query computes the rolling hash (Karp & Rabin 1987) at every offset. No audio can be recovered from them.
"""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from babblekit.corpus.audio import Audio
from babblekit.corpus.scaling import INT16_FULL_SCALE
from babblekit.runtime import hashing, parallel
from babblekit.runtime.simd import kernel

WINDOW_LENGTH = 32
HASH_BASE = 0x9E3779B97F4A7C15
_POWERS = np.array([pow(HASH_BASE, power, 2**64) for power in range(WINDOW_LENGTH, 0, -1)], np.uint64)
_MIN_DISTINCT_SAMPLES = 12  # silence, dither and clipping can be identical in unrelated recordings
_MAX_REQUIRED_MATCHES = 3  # a single match in a long recording may be a shared calibration tone
_MIN_CHUNK_SECONDS = 0.25
_FILTER_BITS = 24  # a table of the fingerprints' leading bits rejects most windows before the binary search
_TENSOR_PREFIX = "fingerprints."


class AudioIndex:
    """The audio that a model was trained on.

    Args:
        file_digests: SHA-256 of each training file. A model of format 1 has nothing else.
        tensors: A stored model's tensors, among them those of `get_tensors`.
    """

    def __init__(self, file_digests: Iterable[str] = (), tensors: Mapping[str, ArrayLike] | None = None) -> None:
        self.file_digests = set(file_digests)
        self._fingerprints = {
            int(name.removeprefix(_TENSOR_PREFIX)): [np.asarray(values).view(np.uint64)]
            for name, values in (tensors or {}).items()
            if name.startswith(_TENSOR_PREFIX)
        }
        self._pending_samples: dict[int, np.ndarray] = {}

    def add_files(self, files: Iterable[Audio], jobs: int | None = 1) -> None:
        """Record whole audio files, which are decoded on `jobs` cores."""
        new_files = [audio for audio in set(files) if audio.hash_content() not in self.file_digests]
        fingerprints_by_file = parallel.map_items(_fingerprint_file, new_files, jobs=jobs)
        for audio, fingerprints in zip(new_files, fingerprints_by_file, strict=True):
            self._add_fingerprints(audio.rate, fingerprints)
            self.file_digests.add(audio.hash_content())

    def add_chunk(self, samples: np.ndarray, rate: int) -> None:
        """Record the next mono samples of a stream, with full scale at 1."""
        samples = np.concatenate([self._pending_samples.pop(rate, samples[:0]), samples])
        if len(samples) < _MIN_CHUNK_SECONDS * rate:
            self._pending_samples[rate] = samples
        else:
            self._add_fingerprints(rate, _select_fingerprints(samples, rate))

    def get_tensors(self) -> dict[str, np.ndarray]:
        """Return the fingerprints at each sampling rate as named int64 arrays, for storage."""
        return {f"{_TENSOR_PREFIX}{rate}": self._get_sorted(rate).view(np.int64) for rate in sorted(self._fingerprints)}

    def find_matches(self, candidates: Iterable[Audio]) -> set[Audio]:
        """Return the candidates that are a training file, or share samples with the training audio."""
        candidates = set(candidates)
        matches = {audio for audio in candidates if self.file_digests and audio.hash_content() in self.file_digests}
        for rate in self._fingerprints:
            fingerprints = self._get_sorted(rate)
            prefix_filter = np.zeros(1 << _FILTER_BITS, bool)
            prefix_filter[fingerprints >> (64 - _FILTER_BITS)] = True
            matches |= {audio for audio in candidates - matches if _is_match(audio, rate, fingerprints, prefix_filter)}
        return matches

    def _add_fingerprints(self, rate: int, fingerprints: np.ndarray) -> None:
        if len(fingerprints):
            self._fingerprints.setdefault(int(rate), []).append(fingerprints)

    def _get_sorted(self, rate: int) -> np.ndarray:
        return np.unique(np.concatenate(self._fingerprints[rate]))


def _fingerprint_file(audio: Audio) -> np.ndarray:
    """Return the fingerprints of a file at its own rate. They are memoised until the file changes."""
    return hashing.memoise_by_file_stat(audio.path, _compute_file_fingerprints, audio)


def _compute_file_fingerprints(audio: Audio) -> np.ndarray:
    return np.concatenate([_select_fingerprints(block, audio.rate) for block in audio.iterate_blocks(audio.rate)])


def _select_fingerprints(samples: np.ndarray, rate: int) -> np.ndarray:
    """Hash the window at the steepest slope of each second, where the samples carry most information."""
    fingerprints = []
    for start in range(0, len(samples) - WINDOW_LENGTH, int(rate)):
        chunk = samples[start : start + int(rate)]
        offset = min(int(np.abs(np.diff(chunk)).argmax()), len(chunk) - WINDOW_LENGTH)
        window = _quantise_samples(chunk[offset : offset + WINDOW_LENGTH])
        if len(set(window.tolist())) >= _MIN_DISTINCT_SAMPLES:
            fingerprints.append(window @ _POWERS)
    return np.array(fingerprints, np.uint64)


def _is_match(audio: Audio, rate: int, fingerprints: np.ndarray, prefix_filter: np.ndarray) -> bool:
    """Return whether enough windows of `audio` have a hash among the sorted `fingerprints`.

    `_MAX_REQUIRED_MATCHES` distinct matches suffice. Short audio needs half as many as it has fingerprints, at least 1.
    """
    matches: set[int] = set()
    query_fingerprint_count = 0
    for block in _iterate_overlapping_blocks(audio, rate):
        samples = _quantise_samples(block)
        hashes = np.empty(len(samples), np.uint64)
        hashes = hashes[: _scan_hashes(samples, _POWERS, prefix_filter, hashes)]
        nearest = fingerprints[np.minimum(np.searchsorted(fingerprints, hashes), len(fingerprints) - 1)]
        matches.update(hashes[nearest == hashes].tolist())
        if len(matches) >= _MAX_REQUIRED_MATCHES:
            return True
        if query_fingerprint_count < 2 * _MAX_REQUIRED_MATCHES:
            query_fingerprint_count += len(_select_fingerprints(block, rate))
    return len(matches) >= max(1, query_fingerprint_count // 2)


def _iterate_overlapping_blocks(audio: Audio, rate: int) -> Iterator[np.ndarray]:
    """Yield blocks that overlap by `WINDOW_LENGTH - 1` samples, so that every window lies within one block."""
    block = np.zeros(0, np.float32)
    for samples in audio.iterate_blocks(rate):
        block = np.concatenate([block[1 - WINDOW_LENGTH :], samples])
        yield block


def _quantise_samples(samples: np.ndarray) -> np.ndarray:
    """Round to 16-bit values, as uint64 so that arithmetic on them is modulo 2**64."""
    return np.rint(samples * INT16_FULL_SCALE).astype(np.int64).view(np.uint64)


@kernel
def _scan_hashes(samples: np.ndarray, powers: np.ndarray, prefix_filter: np.ndarray, hashes: np.ndarray) -> int:
    """Write the hash of each window whose leading bits pass `prefix_filter`, and return how many were written."""
    count = 0
    value = np.uint64(0)
    for index in range(len(samples)):
        if index >= WINDOW_LENGTH:
            value -= samples[index - WINDOW_LENGTH] * powers[0]
        value = (value + samples[index]) * powers[-1]
        if index >= WINDOW_LENGTH - 1 and prefix_filter[value >> np.uint64(64 - _FILTER_BITS)]:
            hashes[count] = value
            count += 1
    return count
