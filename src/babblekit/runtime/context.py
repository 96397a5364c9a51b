"""How a study runs, as opposed to what it computes: its workers, its progress callback and its checkpoints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from babblekit.runtime import parallel
from babblekit.runtime.checkpoint import NO_CHECKPOINTS, CheckpointStore

Item = TypeVar("Item")
Output = TypeVar("Output")


@dataclass(frozen=True)
class RunContext:
    """The resources of one run. None of them changes its tables.

    Attributes:
        jobs: The number of cores to use, or None for all.
        progress: Called with the name of a stage, its finished steps and its total steps.
        checkpoints: Where finished steps are stored.
    """

    jobs: int | None = None
    progress: parallel.ProgressCallback = parallel.ignore_progress
    checkpoints: CheckpointStore = NO_CHECKPOINTS

    def with_namespace(self, *inputs: object) -> Self:
        """Return this context with checkpoint keys that also depend on `inputs`."""
        return replace(self, checkpoints=self.checkpoints.with_namespace(*inputs))

    def with_jobs(self, jobs: int | None) -> Self:
        """Return this context with another number of cores."""
        return replace(self, jobs=jobs)

    def map_items(
        self,
        function: Callable[[Item], Output],
        items: Sequence[Item],
        stage: str = "",
        *,
        processes: bool = False,
        distributable: bool = False,
        isolate_process: bool = False,
    ) -> list[Output]:
        """Call `parallel.map_items` on this context's cores. Progress is reported if `stage` is given."""
        return parallel.map_items(
            function,
            items,
            jobs=self.jobs,
            stage=stage,
            progress=self.progress if stage else parallel.ignore_progress,
            processes=processes,
            distributable=distributable,
            isolate_process=isolate_process,
        )
