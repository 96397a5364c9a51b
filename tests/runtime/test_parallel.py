import subprocess
import sys
import threading
import time
import warnings

import pytest

from babblekit.runtime import parallel

THREAD_LIMIT_SCRIPT = """
import {modules}
import threadpoolctl
from babblekit.runtime import parallel

def get_thread_counts(_):
    return {{torch.get_num_threads(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())}}

torch.set_num_threads(3)
threadpoolctl.threadpool_limits(3)
for jobs in (1, 2):
    assert parallel.map_items(get_thread_counts, range(6), jobs=jobs) == [{{1}}] * 6
assert get_thread_counts(0) == {{3}}
"""


@pytest.mark.slow
@pytest.mark.parametrize("modules", ["torch, sklearn.cluster", "sklearn.cluster, torch"])
def test_map_items_limits_every_library_to_one_thread_in_any_import_order(modules):
    subprocess.run([sys.executable, "-c", THREAD_LIMIT_SCRIPT.format(modules=modules)], check=True)


def test_map_items_stops_its_workers_and_queue_threads_when_progress_raises():
    def raise_interrupt(stage, done, total):
        if done:
            raise KeyboardInterrupt

    with warnings.catch_warnings(), pytest.raises(KeyboardInterrupt):
        warnings.simplefilter("error")
        parallel.map_items(time.sleep, [0] + [60] * 9, jobs=2, progress=raise_interrupt, processes=True)
    assert "QueueFeederThread" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.parametrize("jobs", [1, 2])
def test_map_stream_reads_only_a_few_items_ahead(jobs):
    processed_items = []
    backlog_sizes = []

    def generate_items():
        for index in range(200):
            backlog_sizes.append(index - len(processed_items))
            yield index

    def negate_item(item):
        processed_items.append(item)
        return -item

    assert parallel.map_stream(negate_item, generate_items(), jobs=jobs) == [-index for index in range(200)]
    assert max(backlog_sizes) < 12


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("item_count", [0, 100])
def test_map_stream_propagates_an_error_of_its_iterator(jobs, item_count):
    def generate_items():
        yield from range(item_count)
        raise OSError

    with pytest.raises(OSError):
        parallel.map_stream(abs, generate_items(), jobs=jobs)
