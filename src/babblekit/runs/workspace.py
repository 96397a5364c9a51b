"""The work directory `OUT.partial`, and the rules for what a run may replace at `OUT`."""

import contextlib
import glob
import itertools
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import filelock

from babblekit.corpus.discovery import WORK_MARKER_NAME
from babblekit.errors import FileError
from babblekit.runtime import hashing

USE_ANOTHER_OUT = "Give another --out"
DEFAULT_PARENT = "babblekit-runs"
_OS_METADATA_FILES = frozenset({".DS_Store", "Thumbs.db", "desktop.ini"})
_RESUMABLE_ENTRIES = ("steps", "cells", "run", "earlier")


class RunIdentity(NamedTuple):
    """What is written to an output directory. Only a run with the same `study` and `has_cells` may replace it."""

    study: str
    has_cells: bool
    settings_digest: str = ""

    def describe(self) -> str:
        """Return the kind of run as a noun phrase."""
        return f"{'an experiment with cells' if self.has_cells else 'a run'} of the study {self.study!r}"


class DirectoryInUseError(FileError):
    """Another process holds the lock of the work directory."""


def get_work_directory(output_directory: Path) -> Path:
    """Return the directory in which the run for `output_directory` is computed."""
    return output_directory.parent / f"{output_directory.name}.partial"


def find_cells(output_directory: Path) -> dict[str, Path]:
    """Return the finished cells of an experiment by name, whether or not the experiment itself has finished."""
    work_directory = get_work_directory(output_directory)
    directories = (work_directory / "earlier", output_directory, work_directory)
    return {cell.name: cell for directory in directories for cell in sorted(directory.glob("cells/*/"))}


def list_files(directory: Path) -> list[tuple[str, Path]]:
    """Return the relative name and the path of each file under `directory`, except operating system metadata."""
    paths = (path for path in directory.rglob("*") if path.is_symlink() or path.is_file())
    paths = (path for path in paths if path.name not in _OS_METADATA_FILES and not path.name.startswith("._"))
    return sorted((path.relative_to(directory).as_posix(), path) for path in paths)


def check_replaceable(output_directory: Path, identity: RunIdentity) -> None:
    """Raise FileError unless `output_directory` is absent, empty, or an unmodified run of the same kind."""
    if not output_directory.exists():
        return
    if not output_directory.is_dir():
        raise FileError(output_directory, "this is a file, and a run needs a directory", USE_ANOTHER_OUT)
    if Path.cwd().resolve().is_relative_to(output_directory):
        raise FileError(output_directory, "this is the working directory, which a run can't replace", USE_ANOTHER_OUT)
    if all(entry.name in _OS_METADATA_FILES for entry in output_directory.iterdir()):
        return
    try:
        summary = json.loads((output_directory / "summary.json").read_bytes())
        file_digests = dict(summary["files"])
        existing = RunIdentity(summary["study"], "tables/cells.csv" in file_digests and "cells" in summary["headline"])
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        cause = "the directory is not empty, and is not a babblekit run"
        raise FileError(output_directory, cause, USE_ANOTHER_OUT) from None
    _check_same_kind(output_directory, existing, identity)
    for name, path in list_files(output_directory):
        if name != "summary.json" and (name not in file_digests or file_digests[name] != hashing.hash_file(path)):
            cause = f"{name} was {'changed' if name in file_digests else 'added'} after the run, and would be lost"
            raise FileError(output_directory, cause, f"{USE_ANOTHER_OUT}, or move that file")


@contextlib.contextmanager
def open_workspace(output_directory: Path, identity: RunIdentity, *, replace: bool = True) -> Iterator[Path]:
    """Lock and yield the work directory. It is removed on success, and on failure if it holds nothing to resume.

    Raises:
        DirectoryInUseError: Another run holds the lock or, unless `replace`, has written `output_directory`.
    """
    work_directory = get_work_directory(output_directory)
    marker = work_directory / WORK_MARKER_NAME
    if replace:
        check_replaceable(output_directory, identity)
    if work_directory.exists() and (work_directory.is_file() or any(work_directory.iterdir())) and not marker.exists():
        raise FileError(work_directory, "the run needs this name to work in, and it is taken", USE_ANOTHER_OUT)
    created_parents = [parent for parent in work_directory.parents if not parent.exists()]
    work_directory.mkdir(parents=True, exist_ok=True)
    marker.touch()
    lock = filelock.FileLock(work_directory / "running", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        remedy = f"Wait for it to end. {USE_ANOTHER_OUT} otherwise"
        raise DirectoryInUseError(output_directory, "another run is writing here", remedy) from None
    has_succeeded = False
    try:
        if (work_directory / "earlier").exists() and not output_directory.exists():  # killed between two renames
            (work_directory / "earlier").rename(output_directory)
            check_replaceable(output_directory, identity)
        if not replace and output_directory.exists():
            raise DirectoryInUseError(output_directory, "another run has just written here", USE_ANOTHER_OUT)
        if _is_resumable(work_directory):
            # A marker of format 1 is empty, and then only the cells show what kind of run it was.
            unfinished = _read_identity(work_directory) or RunIdentity(
                identity.study, identity.has_cells or (work_directory / "cells").exists()
            )
            _check_same_kind(work_directory, unfinished, identity)
        marker.write_text(json.dumps(identity._asdict()), encoding="utf-8")
        yield work_directory
        has_succeeded = True
    finally:
        lock.release()
        if has_succeeded or not _is_resumable(work_directory):
            shutil.rmtree(work_directory, ignore_errors=True)
            for parent in created_parents:
                with contextlib.suppress(OSError):  # it holds the finished run
                    parent.rmdir()


def iterate_default_directories(name: str, identity: RunIdentity) -> Iterator[Path]:
    """Yield output directories for a run without `--out`: those it can resume, and then unused ones."""
    for work_directory in sorted(Path(DEFAULT_PARENT).glob(f"{glob.escape(name)}*.partial")):
        if _read_identity(work_directory) == identity:
            yield work_directory.with_suffix("")
    for index in itertools.count(1):
        candidate = Path(DEFAULT_PARENT, f"{name}-{index}" if index > 1 else name)
        if not candidate.exists() and not get_work_directory(candidate).exists():
            yield candidate


def _check_same_kind(directory: Path, existing: RunIdentity, new: RunIdentity) -> None:
    if (existing.study, existing.has_cells) != (new.study, new.has_cells):
        cause = f"it holds {existing.describe()}, which {new.describe()} may not replace"
        raise FileError(directory, cause, f"{USE_ANOTHER_OUT}, or delete that directory yourself")


def _is_resumable(work_directory: Path) -> bool:
    return any((work_directory / name).exists() for name in _RESUMABLE_ENTRIES)


def _read_identity(work_directory: Path) -> RunIdentity | None:
    try:
        return RunIdentity(**json.loads((work_directory / WORK_MARKER_NAME).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
