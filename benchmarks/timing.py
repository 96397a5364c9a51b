"""Shared by the benchmarks: the location of the speech corpora, and CPU time on one thread."""

import time
from pathlib import Path

from threadpoolctl import threadpool_limits

SHARED_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"
ARCTIC_DIRECTORY = SHARED_DIRECTORY / "speech" / "arctic"


def measure_cpu_seconds(function, repeats=5):
    """Return the lowest CPU time of `repeats` calls, which excludes compilation and interference by other programs."""
    durations = []
    for _ in range(repeats):
        with threadpool_limits(1):
            start = time.process_time()
            function()
            durations.append(time.process_time() - start)
    return min(durations)


def time_call(function):
    """Call `function` once, and return its CPU seconds and its result."""
    results = []
    seconds = measure_cpu_seconds(lambda: results.append(function()), repeats=1)
    return seconds, results[0]


def print_comparison(task, babblekit_seconds, peer_seconds):
    """Print babblekit's time for `task` beside each peer's. `peer_seconds` maps the peers' names to their times."""
    peer_text = ", ".join(
        f"{name} {seconds:.3g} s ({seconds / babblekit_seconds:.1f}x)" for name, seconds in peer_seconds.items()
    )
    print(f"{task}: babblekit {babblekit_seconds:.3g} s; {peer_text}", flush=True)
