"""The parallel map that all work goes through, its thread limits, and the progress callback that it calls."""

import contextlib
import functools
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextvars import ContextVar
from typing import Any, TypeVar

from babblekit.errors import WorkerLostError
from babblekit.runtime import process

Item = TypeVar("Item")
Output = TypeVar("Output")

ProgressCallback = Callable[[str, int, int], None]
"""Called with the name of a stage, its finished steps and its total steps."""

_FEEDER_TIMEOUT_SECONDS = 1
_WATCHDOG_INTERVAL_SECONDS = 0.5

active_cluster: ContextVar[Any] = ContextVar("active_cluster", default=None)
"""The `DaskBackend` that receives distributable work, or None."""
is_cluster_worker: ContextVar[bool] = ContextVar("is_cluster_worker", default=False)
"""True inside a cluster's task, which has one core."""


def ignore_progress(stage: str, done: int, total: int) -> None:
    """Discard a progress update."""


def count_workers(jobs: int | None) -> int:
    """Return the number of workers for `jobs`, where None means every core."""
    import joblib

    if is_cluster_worker.get():
        return 1
    return jobs or joblib.cpu_count()


@contextlib.contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Limit BLAS, OpenMP and PyTorch to one thread, so that floating-point sums don't depend on the core count.

    OpenMP and PyTorch store the limit per thread, so `map_items` sets it again in each worker.
    """
    with set_torch_threads(1), _get_threadpool_controller(len(sys.modules)).limit(limits=1):
        yield


@contextlib.contextmanager
def set_torch_threads(thread_count: int) -> Iterator[None]:
    """Set PyTorch's thread count, if it is imported. Above 1, floating-point sums depend on `thread_count`."""
    with contextlib.ExitStack() as stack:
        torch: Any = sys.modules.get("torch")
        if hasattr(torch, "set_num_threads"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(thread_count)
        yield


@functools.lru_cache(maxsize=1)
def _get_threadpool_controller(module_count: int) -> Any:
    """Find the loaded thread pools. That takes 10 ms, so it is repeated only when `module_count` changes."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def map_stream(function: Callable[[Item], Output], items: Iterable[Item], *, jobs: int | None = None) -> list[Output]:
    """Apply `function` on threads to `items` that don't fit in memory together. Only a few are read ahead."""
    worker_count = count_workers(jobs)
    with limit_to_one_thread():
        if worker_count == 1:
            return [function(item) for item in items]
        with _open_pool(function, items, worker_count) as results:
            return list(results)


def map_items(
    function: Callable[[Item], Output],
    items: Sequence[Item],
    *,
    jobs: int | None = None,
    stage: str = "",
    progress: ProgressCallback = ignore_progress,
    processes: bool = False,
    distributable: bool = False,
    isolate_process: bool = False,
) -> list[Output]:
    """Apply `function` to each of `items` in parallel, and return the outputs in order.

    Args:
        function: Called with one item, with numerical libraries limited to one thread.
        items: The inputs.
        jobs: The number of cores to use, or None for all.
        stage: The name that `progress` receives.
        progress: Called before the first item and after each one.
        processes: Use processes, for a function that holds the GIL. Threads are the default, and share memory.
        distributable: The function has no side effect on the caller's memory, so it may run on the active cluster.
        isolate_process: Never run in the caller's process, so that a crash can't terminate it.

    Raises:
        WorkerLostError: A worker process died.
    """
    if not items:
        return []
    if distributable and (cluster := active_cluster.get()):
        return cluster.map_items(function, items, isolate_process, lambda done: progress(stage, done, len(items)))
    progress(stage, 0, len(items))
    is_serial = jobs == 1 or len(items) == 1  # spares the import of joblib
    worker_count = 1 if is_serial else min(count_workers(jobs), len(items))
    pool: contextlib.AbstractContextManager[Iterator[Output]]
    if worker_count == 1 and not isolate_process:
        pool = contextlib.nullcontext(function(item) for item in items)
    else:
        pool = _open_pool(function, items, worker_count, processes, isolate_process)
    outputs = []
    try:
        # BLAS has one limit for all threads, which the first worker to finish must not lift.
        with limit_to_one_thread(), pool as results:
            for output in results:
                outputs.append(output)
                progress(stage, len(outputs), len(items))
    except BrokenExecutor:
        raise WorkerLostError from None
    return outputs


def _call_on_one_thread(function: Callable[[Item], Output], item: Item) -> Output:
    with limit_to_one_thread():
        return function(item)


@contextlib.contextmanager
def _open_pool(
    function: Callable, items: Iterable, worker_count: int, processes: bool = False, isolate_process: bool = False
) -> Iterator[Generator]:
    """Yield a generator of the outputs in order. An exception in the caller's block shuts the pool down."""
    import joblib

    use_processes = processes or isolate_process
    options: dict[str, Any] = {"n_jobs": worker_count, "prefer": "threads"}
    if use_processes:
        options.update(prefer="processes", initializer=_initialise_worker, initargs=(os.getpid(),))
    if isolate_process and worker_count == 1:
        options.update(n_jobs=2, pre_dispatch=1, batch_size=1)  # with n_jobs=1, joblib starts no process
    # loky restarts a worker whose memory has grown, as it does on importing PyTorch, and warns about that.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    pool = joblib.Parallel(return_as="generator", **options)
    results = None
    try:
        with _block_sigint() if use_processes else contextlib.nullcontext():
            results = pool(joblib.delayed(_call_on_one_thread)(function, item) for item in items)
        yield results
    except BaseException as error:
        if results is not None:
            with contextlib.suppress(type(error)):
                results.throw(error)  # joblib kills the workers; closing the generator would also print a warning
        if use_processes:
            _join_queue_feeders()
        raise


@contextlib.contextmanager
def _block_sigint() -> Iterator[None]:
    """Block SIGINT while workers are spawned. They inherit the mask, so Ctrl-C can't interrupt their imports."""
    if sys.platform == "win32":
        yield
        return
    from multiprocessing import resource_tracker

    from joblib.externals.loky.backend import resource_tracker as loky_resource_tracker

    resource_tracker.ensure_running()  # starting a tracker later would unblock the signal
    loky_resource_tracker.ensure_running()
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _join_queue_feeders() -> None:
    """Wait for the daemon thread that feeds a terminated pool's queue, which loky does not join.

    That thread holds the last references to the queue's semaphores. If the interpreter exits while it runs their
    finalizers, the resource tracker reports them as leaked.
    """
    for thread in threading.enumerate():
        if thread.name == "QueueFeederThread":
            thread.join(_FEEDER_TIMEOUT_SECONDS)


def _initialise_worker(parent_pid: int) -> None:
    """Leave SIGINT to the parent, and start a watchdog that ends this worker when the parent ends."""
    process.tune_memory_management()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    import psutil

    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_WATCHDOG_INTERVAL_SECONDS)
    os._exit(1)
