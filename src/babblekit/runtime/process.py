"""Process-wide settings of the garbage collector and the memory allocator."""

import atexit
import contextlib
import ctypes
import gc
import sys
from collections.abc import Iterator

_M_TRIM_THRESHOLD = -1  # parameters of glibc's mallopt
_M_MMAP_THRESHOLD = -3


def tune_memory_management() -> None:
    """Tune a process that runs only babblekit: the command line or a worker. Never call this in a user's process."""
    # Collecting among the libraries' objects slows their import, and takes a second at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if sys.platform == "linux":
        # Memory that is returned to the system causes page faults on reuse: a fifth of a search's time.
        with contextlib.suppress(AttributeError):  # not glibc
            ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)
            ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 256 << 20)


@contextlib.contextmanager
def disable_gc() -> Iterator[None]:
    """Disable the cycle collector, which adds a third to the time that reading many small label records takes."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
