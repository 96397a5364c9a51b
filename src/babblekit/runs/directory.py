"""The run directory. A run is computed in `OUT.partial`, resumes from there, and replaces `OUT` only when complete."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import llvmlite.binding

from babblekit.errors import FileError
from babblekit.runs import workspace
from babblekit.runs.experiment import Experiment
from babblekit.runs.settings_file import format_settings
from babblekit.runs.workspace import RunIdentity
from babblekit.runtime import dask_backend, hashing, parallel, versions
from babblekit.runtime.checkpoint import CheckpointStore
from babblekit.runtime.context import RunContext
from babblekit.runtime.csv_io import write_csv
from babblekit.runtime.paths import resolve_path
from babblekit.settings import Settings
from babblekit.studies.registry import STUDIES

if TYPE_CHECKING:
    from babblekit.report.result import Result

FORMAT = 1

PathLike = str | os.PathLike[str]


def run_to_directory(
    settings: Settings,
    out: PathLike | None = None,
    *,
    jobs: int | None = None,
    scheduler: Any = None,
    progress: parallel.ProgressCallback = parallel.ignore_progress,
) -> tuple[Result, Path]:
    """Run a study with checkpoints, and write its run directory.

    Args:
        settings: The study's settings.
        out: The run directory. With None, a new one is made under `babblekit-runs`.
        jobs: The number of cores to use, or None for all.
        scheduler: The address of a Dask scheduler, or a cluster object.
        progress: Called with the name of a stage, its finished steps and its total steps.

    Returns:
        The result and the run directory.
    """
    context = RunContext(jobs, progress)
    with _open_output(settings, out) as (output_directory, work_directory):
        with dask_backend.connect_cluster(scheduler, [*settings.inputs, work_directory]):
            result = compute_result(settings, work_directory / "steps", context)
        publish_run(result, work_directory, output_directory, context)
    return result, output_directory


def save(result: Result, out: PathLike) -> Path:
    """Write `result` as the run directory `out`, and return the path of its report."""
    with _open_output(result.settings, out) as (output_directory, work_directory):
        publish_run(result, work_directory, output_directory, RunContext(jobs=1))
    return output_directory / "report.html"


def compute_result(settings: Settings, checkpoint_directory: Path, context: RunContext) -> Result:
    """Run a study, with checkpoints that only the same software versions reuse."""
    checkpoints = CheckpointStore(checkpoint_directory).with_namespace(versions.hash_versions())
    return STUDIES[settings.study].compute_result(settings, replace(context, checkpoints=checkpoints))


def get_identity(settings: Settings | Experiment) -> RunIdentity:
    """Return the identity of the run that `settings` describe."""
    return RunIdentity(settings.study, isinstance(settings, Experiment), hashing.hash_repr(format_settings(settings)))


@contextlib.contextmanager
def _open_output(settings: Settings, out: PathLike | None) -> Iterator[tuple[Path, Path]]:
    """Yield the output directory and its locked work directory. Without `out`, choose a name that is not in use."""
    identity = get_identity(settings)
    with contextlib.ExitStack() as stack:
        if out is not None:
            output_directory = resolve_output_directory(out, settings.inputs)
            work_directory = stack.enter_context(workspace.open_workspace(output_directory, identity))
        else:
            for candidate in workspace.iterate_default_directories(f"{settings.study}-{settings.subject}", identity):
                with contextlib.suppress(workspace.DirectoryInUseError):
                    output_directory = resolve_output_directory(candidate, settings.inputs)
                    new_workspace = workspace.open_workspace(output_directory, identity, replace=False)
                    work_directory = stack.enter_context(new_workspace)
                    break
        yield output_directory, work_directory


def resolve_output_directory(out: PathLike, inputs: Mapping[Path, str]) -> Path:
    """Return `out` as an absolute path. Raise FileError if it contains one of `inputs`."""
    output_directory = resolve_path(out)
    for input_path, setting_name in inputs.items():
        if input_path.is_relative_to(output_directory):
            cause = f"the run would replace its own input ({setting_name})"
            raise FileError(output_directory, cause, workspace.USE_ANOTHER_OUT)
    return output_directory


def publish_run(result: Result, work_directory: Path, output_directory: Path, context: RunContext) -> None:
    """Write `result` inside `work_directory`, and then rename it to `output_directory`."""
    staging_directory = work_directory / "run"
    backup_directory = work_directory / "earlier"
    shutil.rmtree(staging_directory, ignore_errors=True)
    write_run(result, staging_directory, context)
    identity = get_identity(result.settings)
    workspace.check_replaceable(output_directory, identity)
    cells = workspace.find_cells(output_directory) if identity.has_cells else {}
    if dropped_cells := [name for name in cells if not (staging_directory / "cells" / name).is_dir()]:
        shutil.rmtree(staging_directory)
        cause = f"it holds finished cells that the new run lacks ({len(dropped_cells):,}), which would be lost"
        raise FileError(output_directory, cause, workspace.USE_ANOTHER_OUT)
    shutil.rmtree(backup_directory, ignore_errors=True)
    if output_directory.exists():
        output_directory.rename(backup_directory)
    staging_directory.rename(output_directory)


def write_run(result: Result, directory: Path, context: RunContext, *, include_report: bool = True) -> None:
    """Write the tables, files, settings and summary of `result`, and optionally its report and figures."""

    def prepare_path(name: str) -> Path:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        return directory / name

    contents = {**result.files, "settings.toml": format_settings(result.settings)}
    if include_report:
        for name, image in result.render_images(context.jobs, context.progress).items():
            prepare_path(f"figures/{name}.svg").write_bytes(image.svg)
            prepare_path(f"figures/{name}.png").write_bytes(image.png)
        contents["report.html"] = result.html()
    for name, table in result.tables.items():
        write_csv(prepare_path(f"tables/{name}.csv"), list(table.columns), table.itertuples(index=False, name=None))
    for done_count, (name, content) in enumerate(contents.items(), 1):
        if isinstance(content, Path):
            shutil.copyfile(content, prepare_path(name))
        elif isinstance(content, str):
            prepare_path(name).write_bytes(content.encode(errors="backslashreplace"))
        else:
            prepare_path(name).write_bytes(content)
        context.progress("Writing the run", done_count, len(contents))
    summary = {
        "format": FORMAT,
        "study": result.settings.study,
        "versions": versions.get_versions(),
        "processor": llvmlite.binding.get_host_cpu_name(),
        "input_digest": result.input_digest,
        "headline": result.headline,
        "findings": result.findings,
        "notes": result.notes,
        "files": {name: hashing.hash_file(path) for name, path in workspace.list_files(directory)},
    }
    prepare_path("summary.json").write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n", encoding="utf-8")
