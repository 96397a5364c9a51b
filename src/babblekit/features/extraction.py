"""Feature extraction for whole recordings of any length, in blocks and with a disk cache."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from babblekit.corpus.records import Recording
from babblekit.features.dsp import SAMPLE_RATE
from babblekit.features.mfcc import Mfcc
from babblekit.frames import Frames, Representation
from babblekit.runtime import cache

_BLOCK_SECONDS = 30
_MARGIN_SECONDS = 0.5


def extract(recording: Recording, representation: Representation | None = None, state: Any = None) -> Frames:
    """Compute the frames of a whole recording, as `representation.embed` would.

    Two optional attributes of the representation's class save work. Neither is inherited, since a subclass may compute
    something else.

    - `is_local = True` declares that a frame depends on at most half a second of audio on each side. The recording is
      then decoded and processed in blocks, so the audio is never in memory all at once.
    - `cache_key` is a string that identifies all of the representation's settings. Its frames are then cached on disk,
      unless a `state` is given.

    Args:
        recording: A recording of a `Corpus`.
        representation: Any object with an `embed` method. The default is `Mfcc()`.
        state: The result of `representation.adapt` for the recording's speaker. Without it nothing is adapted.

    Returns:
        The frames, with times in seconds from the start of the recording.
    """
    representation = Mfcc() if representation is None else representation
    cache_key = get_cache_key(representation) if state is None else None
    is_local = _get_declared_attribute(representation, "is_local")
    if not (cache_key or is_local):
        return representation.embed(recording.read(SAMPLE_RATE), SAMPLE_RATE, state)
    # Blocks and cache entries hold only values, so the frame times come from embedding 0.1 s of silence.
    timing = representation.embed(np.zeros(SAMPLE_RATE // 10, np.float32), SAMPLE_RATE, state)

    def embed_samples(samples: np.ndarray) -> np.ndarray:
        return representation.embed(samples, SAMPLE_RATE, state).values

    def compute_blocks() -> Iterable[np.ndarray]:
        if not is_local:
            return [embed_samples(recording.read(SAMPLE_RATE))]
        chunks = recording.iterate_blocks(SAMPLE_RATE)
        hop_length = round(timing.step * SAMPLE_RATE)
        return embed_in_blocks(embed_samples, chunks, hop_length, _BLOCK_SECONDS, _MARGIN_SECONDS)

    if cache_key:
        values = cache.load_or_compute(f"{cache_key} {recording.audio.hash_content()}", compute_blocks)
    else:
        values = np.concatenate(list(compute_blocks()))
    return Frames(values, timing.start, timing.step)


def get_cache_key(representation: Representation) -> str | None:
    """Return a key for the frames of `representation`, or None if its own class does not define one."""
    key = _get_declared_attribute(representation, "cache_key")
    return key and f"{type(representation).__module__}.{type(representation).__qualname__} {key}"


def embed_in_blocks(
    embed: Callable[[np.ndarray], np.ndarray],
    chunks: Iterable[np.ndarray],
    hop_length: int,
    block_seconds: float,
    margin_seconds: float,
) -> Iterator[np.ndarray]:
    """Yield the frames of a stream at 16 kHz, a block at a time. They don't depend on the sizes of the `chunks`.

    Args:
        embed: Maps samples to values of shape (n_frames, n_features).
        chunks: Consecutive mono samples.
        hop_length: Samples between two frames.
        block_seconds: The length of audio whose frames one call of `embed` contributes.
        margin_seconds: Context on each side of a block, whose frames are discarded.
    """
    margin_frames = int(margin_seconds * SAMPLE_RATE) // hop_length
    block_frames = int(block_seconds * SAMPLE_RATE) // hop_length
    buffer = np.zeros(0, np.float32)
    context_frames = 0  # the left margin in `buffer`; the first block has none
    for chunk in chunks:
        buffer = np.concatenate([buffer, chunk])
        while len(buffer) >= (sample_count := (context_frames + block_frames + margin_frames) * hop_length):
            yield embed(buffer[:sample_count])[context_frames : context_frames + block_frames]
            buffer = buffer[(context_frames + block_frames - margin_frames) * hop_length :]
            context_frames = margin_frames
    yield embed(buffer)[context_frames:]


def _get_declared_attribute(representation: Representation, name: str) -> Any:
    """Return the attribute if the object's own class defines it and `embed` is that class's; otherwise None."""
    is_declared = name in vars(type(representation)) and "embed" not in getattr(representation, "__dict__", ())
    return getattr(representation, name) if is_declared else None
