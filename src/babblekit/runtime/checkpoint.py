"""Checkpoints of a study's finished steps, from which an interrupted run resumes."""

import contextlib
import copy
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from babblekit.runtime import hashing


class CheckpointStore:
    """Results of finished steps, one JSON file for each key.

    Args:
        directory: Where the files are written. With None, nothing is stored.
    """

    def __init__(self, directory: Path | None = None) -> None:
        self._directory = directory
        self._namespace = ""

    def with_namespace(self, *inputs: object) -> Self:
        """Return a view of this store whose keys also depend on the `repr` of each of `inputs`."""
        store = copy.copy(self)
        store._namespace = hashing.hash_repr((self._namespace, *inputs))
        return store

    def load_or_compute(self, key: str, compute: Callable[[], Any]) -> Any:
        """Return the stored result for `key`, or call `compute` and store what it returns.

        A result is JSON data, which may contain bytes, numeric arrays and data frames. Stored tuples come back as
        lists, whether the result was loaded or just computed.
        """
        if self._directory is None:
            return compute()
        from babblekit.runtime.checkpoint_format import decode_checkpoint, encode_checkpoint  # imports pandas

        path = self._directory / hashlib.sha256(f"{self._namespace} {key}".encode()).hexdigest()
        with contextlib.suppress(OSError, ValueError):  # absent, or truncated by a kill
            return decode_checkpoint(path.read_text(encoding="utf-8"))
        text = encode_checkpoint(compute())
        self._directory.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return decode_checkpoint(text)


NO_CHECKPOINTS = CheckpointStore()
"""The store that computes every step."""
