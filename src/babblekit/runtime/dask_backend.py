"""The Dask backend of `parallel.map_items`. It connects to a scheduler, and listens on no port."""

import contextlib
import functools
import logging
import os
import pickle
import queue
import socket
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

from babblekit.errors import BabblekitError, FileError, WorkerLostError
from babblekit.runtime import parallel, process, versions

_CONNECT_TIMEOUT_SECONDS = 4
_POLL_INTERVAL_SECONDS = 5
_MAX_TASK_COUNT = 2000  # more items than this are sent in batches


class _WorkerRequirements(NamedTuple):
    source_digest: str
    shared_paths: tuple[str, ...]


class DaskBackend:
    """Run work on a Dask cluster.

    Args:
        client: A connected `distributed.Client`.
        shared_paths: Paths that must exist on every worker.
    """

    def __init__(self, client: Any, shared_paths: Iterable[str | os.PathLike[str]]) -> None:
        self._client = client
        self._requirements = _WorkerRequirements(versions.hash_source(), tuple(map(str, shared_paths)))
        self._has_warned = False

    def map_items(
        self, function: Callable, items: Sequence, isolate_process: bool, report_progress: Callable[[int], None]
    ) -> list:
        """Apply `function` to each of `items` on the cluster, and return the outputs in order.

        Args:
            function: Called with one item.
            items: The inputs.
            isolate_process: Send each item as a task of its own, without the other items.
            report_progress: Called with the number of finished items.

        Raises:
            WorkerLostError: An item killed its workers. It is raised after every other item has run.
        """
        import distributed

        outputs = [None] * len(items)
        done_count = 0
        has_lost_worker = False
        try:
            report_progress(0)
            self._warn_if_no_workers()
            batches = self._submit_batches(function, items, isolate_process)
            for future in self._iterate_completed(list(batches)):
                indices = batches.pop(future)
                try:
                    for index, output in zip(indices, pickle.loads(future.result()), strict=True):
                        outputs[index] = output
                except distributed.KilledWorker:
                    has_lost_worker = True
                done_count += len(indices)
                report_progress(done_count)
        except (CancelledError, distributed.comm.CommClosedError, distributed.client.ClosedClientError):
            raise BabblekitError(
                "The connection to the scheduler was lost. Finished steps are saved: restart the cluster and this run."
            ) from None
        if has_lost_worker:
            raise WorkerLostError
        return outputs

    def _submit_batches(self, function: Callable, items: Sequence, isolate_process: bool) -> dict[Any, range]:
        """Submit the tasks, and return the item indices of each task's future."""
        import cloudpickle

        name = f"babblekit-{uuid.uuid4().hex}"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if isolate_process:
                batches = [range(index, index + 1) for index in range(len(items))]
                payloads = [cloudpickle.dumps((function, {index: item})) for index, item in enumerate(items)]
            else:
                task_count = min(len(items), _MAX_TASK_COUNT)
                batches = [range(start, len(items), task_count) for start in range(task_count)]
                # One pickle stores shared objects once. As a task's result it can be recomputed when its worker dies,
                # which scattered data can't.
                payload = self._client.submit(bytes, cloudpickle.dumps((function, items)), key=f"load-{name}")
                payloads = [payload] * task_count
            keys = [(name, index) for index in range(len(batches))]
            requirements = [self._requirements] * len(batches)
            futures = self._client.map(_run_batch, payloads, batches, requirements, key=keys, pure=False)
        return dict(zip(futures, batches, strict=True))

    def _iterate_completed(self, futures: Sequence[Any]) -> Iterator[Any]:
        """Yield futures as they complete, and check for workers whenever none completes for a while."""
        completed: queue.SimpleQueue = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(completed.put)
        remaining_count = len(futures)
        while remaining_count:
            try:
                future = completed.get(timeout=_POLL_INTERVAL_SECONDS)
            except queue.Empty:
                self._warn_if_no_workers()
            else:
                remaining_count -= 1
                yield future

    def _warn_if_no_workers(self) -> None:
        """Log once for each period without workers. There is no timeout, since a batch queue may take hours."""
        has_workers = bool(self._client.nthreads())
        if not has_workers and not self._has_warned:
            logging.getLogger("babblekit").warning(
                "The Dask cluster has no workers. Waiting for one to connect; start one, or stop with Ctrl-C."
            )
        self._has_warned = not has_workers


@contextlib.contextmanager
def connect_cluster(scheduler: Any, shared_paths: Iterable[str | os.PathLike[str]] = ()) -> Iterator[None]:
    """Send distributable work to a Dask cluster for the duration of the block.

    Args:
        scheduler: A scheduler's address or a cluster object. With None, work stays on this computer.
        shared_paths: Paths that must exist on every worker.
    """
    if scheduler is None:
        yield
        return
    import distributed  # noqa: F401  (the import sets the log levels that are overridden here)

    with contextlib.ExitStack() as stack:
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)  # failures are raised as BabblekitError, with a remedy
        client = _create_client(scheduler)
        stack.callback(client.close, timeout=_CONNECT_TIMEOUT_SECONDS)
        stack.callback(parallel.active_cluster.reset, parallel.active_cluster.set(DaskBackend(client, shared_paths)))
        yield


def _create_client(scheduler: Any) -> Any:
    import distributed

    try:
        return distributed.Client(scheduler, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError):
        raise BabblekitError(
            f"No Dask scheduler answers at {scheduler!r}. Give the address that `dask scheduler` prints, such as "
            "tcp://127.0.0.1:8786, or omit --scheduler to use this computer."
        ) from None


def _run_batch(payload: bytes, indices: range, requirements: _WorkerRequirements) -> bytes:
    """Apply the pickled function to the pickled items at `indices`, and return the pickled outputs."""
    import cloudpickle

    _prepare_worker(requirements)
    function, items = _load_payload(payload)
    token = parallel.is_cluster_worker.set(True)
    try:
        with parallel.limit_to_one_thread():
            return cloudpickle.dumps([function(items[index]) for index in indices])
    finally:
        parallel.is_cluster_worker.reset(token)


_load_payload = functools.lru_cache(maxsize=1)(pickle.loads)


@functools.lru_cache(maxsize=8)
def _prepare_worker(requirements: _WorkerRequirements) -> None:
    """Check that this worker has the client's code and paths, and limit it to one thread."""
    import scipy.linalg  # noqa: F401  (only a loaded library can be limited)
    from threadpoolctl import threadpool_limits

    worker = f"the worker on {socket.gethostname()}"
    if versions.hash_source() != requirements.source_digest:
        raise BabblekitError(f"This computer and {worker} have different babblekit code. Install the same on both.")
    for path in requirements.shared_paths:
        if not os.path.exists(path):
            raise FileError(path, f"{worker} can't access this path", "Put the input and --out on a shared disk")
    process.tune_memory_management()
    threadpool_limits(1)  # permanent: the first of several concurrent tasks to finish must not lift the limit
