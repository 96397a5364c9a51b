"""Named random streams, so that no draw depends on which other steps ran, or on their order."""

import hashlib

import numpy as np


def derive_seed(seed: int, *stream_keys: object) -> int:
    """Return a 32-bit seed for the stream that `stream_keys` name. Changing a key's text changes every draw."""
    name = "\0".join(str(key) for key in (seed, *stream_keys))
    return int.from_bytes(hashlib.sha256(name.encode(errors="surrogatepass")).digest()[:4], "big")


def create_rng(seed: int, *stream_keys: object) -> np.random.Generator:
    """Return a generator for the stream that `stream_keys` name."""
    return np.random.default_rng(derive_seed(seed, *stream_keys))
