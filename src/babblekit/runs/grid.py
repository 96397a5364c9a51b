"""Run an experiment's cells. Each is a run directory, named by a digest of its settings, its input and the software."""

from __future__ import annotations

import functools
import hashlib
import os
import shutil
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from babblekit.corpus.corpus import BrokenCorpusError
from babblekit.corpus.discovery import CorpusLayout
from babblekit.errors import BabblekitError, WorkerLostError
from babblekit.runs import directory, workspace
from babblekit.runs.experiment import Experiment
from babblekit.runs.experiment_file import read_experiment
from babblekit.runtime import dask_backend, hashing, parallel, versions
from babblekit.runtime.context import RunContext
from babblekit.runtime.paths import PathShortener
from babblekit.settings import Settings

if TYPE_CHECKING:
    from babblekit.report.result import Result

_UNREAD_SUFFIXES = (".toml", ".log", ".out")  # an experiment's own file and logs may lie in its corpus


class _CellTask(NamedTuple):
    name: str
    settings: Settings


def run_experiment(
    experiment: Experiment | directory.PathLike,
    out: directory.PathLike | None = None,
    *,
    jobs: int | None = None,
    scheduler: Any = None,
    progress: parallel.ProgressCallback = parallel.ignore_progress,
) -> tuple[Result, Path]:
    """Run the cells that `out` lacks. A failed cell raises no error, and is listed in the result's table `cells`.

    Args:
        experiment: A TOML file, a run directory, the name of a shipped experiment, or an `Experiment`.
        out: The run directory. The default is under `babblekit-runs`, and is the same for each run of an experiment.
        jobs: The number of cores to use, or None for all.
        scheduler: The address of a Dask scheduler, or a cluster object.
        progress: Called with the name of a stage, its finished steps and its total steps.

    Returns:
        The result and the run directory.

    Raises:
        BabblekitError: A setting is invalid, or every cell failed.
    """
    from babblekit.runs.summary import summarise_experiment  # imports pandas

    if not isinstance(experiment, Experiment):
        experiment = read_experiment(experiment)
    # An experiment whose grid is overridden by one value adds a cell to a run that has the others.
    if experiment.is_single_run and (out is None or not workspace.find_cells(_get_output_directory(experiment, out))):
        settings = experiment.cells[0].settings
        return directory.run_to_directory(settings, out, jobs=jobs, scheduler=scheduler, progress=progress)
    context = RunContext(jobs, progress)
    output_directory = _get_output_directory(experiment, out)
    with workspace.open_workspace(output_directory, directory.get_identity(experiment)) as work_directory:
        with dask_backend.connect_cluster(scheduler, [*experiment.inputs, work_directory]):
            names = _compute_cell_names(experiment, context)
            cells = dict(zip(names, experiment.cells, strict=True))
            cell_directories = workspace.find_cells(output_directory)
            tasks = [_CellTask(name, cell.settings) for name, cell in cells.items() if name not in cell_directories]
            errors = _run_cells(experiment, tasks, work_directory, context)
        cell_directories = workspace.find_cells(output_directory)
        if not any(name in cell_directories for name in names):
            raise BabblekitError(f"No cell finished. The first one failed with: {errors[names[0]]}")
        shortener = PathShortener([*experiment.inputs, work_directory])
        errors = {name: shortener.shorten(message) for name, message in errors.items()}
        result = summarise_experiment(experiment, names, cell_directories, errors)
        result.files |= _list_cell_files(cell_directories)  # including the cells of an earlier grid
        directory.publish_run(result, work_directory, output_directory, context)
    return result, output_directory


def _get_output_directory(experiment: Experiment, out: directory.PathLike | None) -> Path:
    if out is None:
        subjects = {cell.settings.subject for cell in experiment.cells}
        name = f"{experiment.name}-{subjects.pop()}" if len(subjects) == 1 else experiment.name
        out = Path(workspace.DEFAULT_PARENT, name)
    return directory.resolve_output_directory(out, experiment.inputs)


def _list_cell_files(cell_directories: Mapping[str, Path]) -> dict[str, Path]:
    return {
        f"cells/{cell_name}/{file_name}": path
        for cell_name, cell_directory in cell_directories.items()
        for file_name, path in workspace.list_files(cell_directory)
    }


def _compute_cell_names(experiment: Experiment, context: RunContext) -> list[str]:
    input_digests = {path: _hash_input(path, context) for path in experiment.inputs}
    names = []
    for _, settings in experiment.cells:
        digests = [input_digests.get(path) for path in settings.inputs]
        key = f"{versions.hash_versions()} {settings.study} {settings.model_dump_json()} {digests}"
        names.append(hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:16])
    return names


def _hash_input(path: Path, context: RunContext) -> str:
    """Return a digest of a file, or of the files in a directory that a study can read."""
    if path.is_file():
        return hashing.hash_file(path)
    layout = CorpusLayout(str(path), [])
    paths = sorted(
        file.path for file in (*layout.audio_files, *layout.other_files) if file.suffix not in _UNREAD_SUFFIXES
    )
    readable_paths = [file_path for file_path in paths if os.access(file_path, os.R_OK)]  # the study reports the rest
    digests = context.map_items(hashing.hash_file, readable_paths, "Hashing the input", distributable=True)
    return hashing.hash_repr([*zip(readable_paths, digests, strict=True)])


def _run_cells(
    experiment: Experiment, tasks: Sequence[_CellTask], work_directory: Path, context: RunContext
) -> dict[str, str]:
    """Run `tasks`, and return the error message of each cell that failed."""
    run_cell = functools.partial(_run_cell, work_directory, experiment.options.reports)
    if experiment.options.spread == "steps" or len(experiment.cells) == 1:
        return {task.name: error for task in tasks if (error := run_cell(context, task))}
    jobs_per_cell = 1
    if tasks and not parallel.active_cluster.get():
        jobs_per_cell = max(1, parallel.count_workers(context.jobs) // len(tasks))
    run_in_worker = functools.partial(run_cell, RunContext(jobs_per_cell))

    def run_batch(batch: Sequence[_CellTask]) -> dict[str, str]:
        batch = [task for task in batch if not (work_directory / "cells" / task.name).exists()]
        try:
            errors = context.map_items(run_in_worker, batch, "Running cells", distributable=True, isolate_process=True)
        except WorkerLostError as error:  # bisection finds the cell that kills its process
            middle = len(batch) // 2
            return run_batch(batch[:middle]) | run_batch(batch[middle:]) if middle else {batch[0].name: str(error)}
        return {task.name: error for task, error in zip(batch, errors, strict=True) if error}

    return run_batch(tasks)


def _run_cell(work_directory: Path, include_report: bool, context: RunContext, task: _CellTask) -> str:
    """Write one cell's run directory atomically. Return an error message, or "" on success."""
    staging_directory = work_directory / "drafts" / uuid.uuid4().hex
    checkpoint_directory = work_directory / "steps" / task.name
    cell_directory = work_directory / "cells" / task.name
    try:
        if not cell_directory.exists():
            result = directory.compute_result(task.settings, checkpoint_directory, context)
            directory.write_run(result, staging_directory, context, include_report=include_report)
            cell_directory.parent.mkdir(exist_ok=True)
            staging_directory.rename(cell_directory)
            shutil.rmtree(checkpoint_directory, ignore_errors=True)
    except Exception as error:
        shutil.rmtree(staging_directory, ignore_errors=True)
        if not cell_directory.exists():  # a surviving worker of a killed run may have written it
            if isinstance(error, BrokenCorpusError):
                return str(error.redact_file_names())
            return str(error) if isinstance(error, BabblekitError) else f"{type(error).__name__}: {error}"
    return ""
