"""SHA-256 digests of files and values, and memoisation of results that depend on one file."""

import functools
import hashlib
import os
import time
from collections.abc import Callable
from typing import Any, TypeVar

Output = TypeVar("Output")

_TIMESTAMP_RESOLUTION_SECONDS = 3  # within this time, some file systems give two writes the same timestamp


def hash_file(path: str | os.PathLike[str]) -> str:
    """Return the SHA-256 of a file's content, in hexadecimal."""
    return memoise_by_file_stat(path, _compute_file_digest, path)


def hash_repr(value: object) -> str:
    """Return the SHA-256 of `repr(value)`. Arrays and data frames abbreviate their repr, and must not be passed."""
    return hashlib.sha256(repr(value).encode()).hexdigest()


def memoise_by_file_stat(path: str | os.PathLike[str], function: Callable[[Any], Output], argument: Any) -> Output:
    """Return `function(argument)`, memoised until the identity, size or timestamps of the file `path` change."""
    stat = os.stat(path)
    if time.time() - max(stat.st_mtime, stat.st_ctime) < _TIMESTAMP_RESOLUTION_SECONDS:
        return function(argument)
    file_state = (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return _call_memoised(function, argument, file_state)


@functools.lru_cache(maxsize=1 << 18)
def _call_memoised(function: Callable[[Any], Any], argument: Any, file_state: tuple[int, ...]) -> Any:
    return function(argument)


def _compute_file_digest(path: str | os.PathLike[str]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
