"""An LRU cache of arrays on disk, keyed by the input, the settings and the software versions.

An entry is written under a temporary name and then renamed, so no process reads a partial entry.
"""

import contextlib
import hashlib
import io
import os
import tempfile
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs

from babblekit.errors import BabblekitError
from babblekit.runtime import versions

DEFAULT_LIMIT_GB = 5.0
_ENTRY_SUFFIX = ".frames"
_TEMPORARY_SUFFIX = ".unfinished"
_MIN_MAPPED_BYTES = 1 << 24  # smaller entries are read into memory, since each mapping holds a file descriptor
_STALE_TEMPORARY_SECONDS = 3600
_TRAILER_BYTES = 8  # the column count and the CRC-32 of the values
_EVICTION_TARGET_FRACTION = 0.8  # of the limit; the margin keeps directory scans rare

_size_lock = threading.Lock()
_directory_sizes: dict[Path, int] = {}
"""This process's estimate of the bytes in each cache directory, which avoids a scan for every entry."""


class _Entry(NamedTuple):
    last_use_time: float
    byte_count: int
    path: str


def get_directory() -> Path:
    """Return the cache directory, which `BABBLEKIT_CACHE` overrides."""
    return Path(os.environ.get("BABBLEKIT_CACHE") or platformdirs.user_cache_dir("babblekit")) / "features"


def get_limit_bytes() -> int:
    """Return the maximum size of the cache, which `BABBLEKIT_CACHE_GB` overrides."""
    setting = os.environ.get("BABBLEKIT_CACHE_GB") or DEFAULT_LIMIT_GB
    try:
        return max(0, int(float(setting) * 1e9))
    except (ValueError, OverflowError):
        raise BabblekitError(f"BABBLEKIT_CACHE_GB is {setting!r}. Set it to a number, such as 5.") from None


def load_or_compute(key: str, compute: Callable[[], Iterable[np.ndarray]]) -> np.ndarray:
    """Return the rows of the blocks that `compute` yields as one float32 array, memory-mapped when large.

    `compute` is called at most once. A full or read-only disk costs memory, and does not change the result.
    """
    digest = hashlib.sha256(f"{versions.hash_versions()} {key}".encode()).hexdigest()
    path = get_directory() / (digest[:40] + _ENTRY_SUFFIX)
    with contextlib.suppress(OSError, ValueError):  # absent, evicted or damaged
        os.utime(path)
        with open(path, "rb", buffering=0) as file:
            return _read_entry(file)
    blocks = (np.ascontiguousarray(block, "<f4") for block in compute())
    return _store_entry(path, blocks) if get_limit_bytes() else np.concatenate(list(blocks))


def clear_entries() -> tuple[int, int]:
    """Remove every entry, and return the number of entries and of bytes removed."""
    with _size_lock:
        sizes = [entry.byte_count for entry in _list_entries() if _try_remove(entry.path)]
        _directory_sizes.clear()
    return len(sizes), sum(sizes)


def _read_entry(file: io.FileIO) -> np.ndarray:
    """Return an entry's values. Raise ValueError if they don't match its trailer."""
    byte_count = file.seek(-_TRAILER_BYTES, os.SEEK_END)
    column_count, expected_checksum = np.frombuffer(file.read(), "<u4").tolist()
    file.seek(0)
    checksum = 0
    for offset in range(0, byte_count, _MIN_MAPPED_BYTES):  # a mapping would make every page resident
        content = file.read(min(_MIN_MAPPED_BYTES, byte_count - offset))
        checksum = zlib.crc32(content, checksum)
    if checksum != expected_checksum or not byte_count:
        raise ValueError("The cache entry is damaged.")
    if byte_count > _MIN_MAPPED_BYTES:
        return np.memmap(file, "<f4", mode="c", shape=byte_count // 4).reshape(-1, column_count)
    return np.frombuffer(bytearray(content), "<f4").reshape(-1, column_count)


def _store_entry(path: Path, blocks: Iterator[np.ndarray]) -> np.ndarray:
    """Write `blocks` to `path` if the disk allows it, and return their concatenation in either case."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # features of a home recording are private
        descriptor, temporary_path = tempfile.mkstemp(_TEMPORARY_SUFFIX, dir=path.parent)
    except OSError:
        return np.concatenate(list(blocks))
    try:
        with io.FileIO(descriptor, "r+") as file:
            row_count = column_count = checksum = 0
            unwritten_blocks = []
            for block in blocks:
                column_count = block.shape[1]
                if not _try_write(file, block):
                    unwritten_blocks = [block, *blocks]
                    break
                row_count += len(block)
                checksum = zlib.crc32(block.data, checksum)
            trailer = np.array([column_count, checksum], "<u4")
            is_complete = not unwritten_blocks and _try_write(file, trailer)
            shape = (row_count, column_count)
            can_map = os.name == "posix"  # Windows can't rename a mapped file
            if is_complete and can_map and file.tell() > _MIN_MAPPED_BYTES:
                values: np.ndarray = np.memmap(file, "<f4", mode="c", shape=shape)
            else:
                file.seek(0)
                values = np.fromfile(file, "<f4", row_count * column_count).reshape(shape)
        if not is_complete:
            return np.concatenate([values, *unwritten_blocks])
        with contextlib.suppress(OSError):  # another process cleared the cache, or has this entry open
            os.replace(temporary_path, path)
            _evict_lru_entries(path.parent, values.nbytes + _TRAILER_BYTES)
        return values
    finally:
        _try_remove(temporary_path)


def _try_write(file: io.FileIO, values: np.ndarray) -> bool:
    """Return whether all of `values` was written."""
    try:
        return file.write(values.data) == values.nbytes
    except OSError:
        return False


def _evict_lru_entries(directory: Path, added_byte_count: int) -> None:
    """Account for a new entry. Over the limit, remove the least recently used entries and stale temporary files."""
    limit = get_limit_bytes()
    with _size_lock:
        if directory in _directory_sizes and _directory_sizes[directory] + added_byte_count <= limit:
            _directory_sizes[directory] += added_byte_count
            return
        entries = sorted(_list_entries())
        total_size = sum(entry.byte_count for entry in entries)
        target_size = _EVICTION_TARGET_FRACTION * limit if total_size > limit else total_size
        for entry in entries:
            if entry.path.endswith(_TEMPORARY_SUFFIX):
                should_remove = time.time() - entry.last_use_time > _STALE_TEMPORARY_SECONDS
            else:
                should_remove = total_size > target_size
            if should_remove and _try_remove(entry.path):
                total_size -= entry.byte_count
        _directory_sizes[directory] = total_size


def _list_entries() -> list[_Entry]:
    if not get_directory().is_dir():
        return []
    entries = []
    for file in os.scandir(get_directory()):
        if file.name.endswith((_ENTRY_SUFFIX, _TEMPORARY_SUFFIX)):
            with contextlib.suppress(OSError):  # another process has removed it
                stat = file.stat()
                entries.append(_Entry(stat.st_mtime, stat.st_size, file.path))
    return entries


def _try_remove(path: str) -> bool:
    try:
        os.remove(path)
    except OSError:  # already removed or, on Windows, still open
        return False
    return True
