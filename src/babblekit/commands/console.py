"""Terminal output: messages, errors and progress."""

import contextlib
import re
import sys
import time
from collections.abc import Iterator
from typing import NoReturn

import typer

from babblekit.runtime.parallel import ProgressCallback

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_ERROR_STATUS = 2
_LOG_INTERVAL_SECONDS = 60
_SPEED_WINDOW_SECONDS = 1800  # long enough to span several of an infant's months


def print_text(text: str, *, to_stderr: bool = False) -> None:
    """Print `text` with control characters escaped, so that a user's file can't send commands to the terminal."""
    escaped_text = _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)
    print(escaped_text, file=sys.stderr if to_stderr else sys.stdout)


def exit_with_error(message: str) -> NoReturn:
    """Print `message` to stderr, and exit with status 2."""
    print_text(f"Error: {message}", to_stderr=True)
    raise typer.Exit(_ERROR_STATUS)


class ProgressLog:
    """A progress callback for redirected output: a timestamped line for each stage, and each minute within one."""

    def __init__(self) -> None:
        self._stage = ""
        self._last_line_time = 0.0

    def __call__(self, stage: str, done: int, total: int) -> None:
        """Print a line to stderr if `stage` is new, or if the last line is a minute old."""
        if stage != self._stage:
            line = stage
        elif time.monotonic() - self._last_line_time >= _LOG_INTERVAL_SECONDS:
            line = f"{stage}: {done:,} of {total:,}"
        else:
            return
        self._stage = stage
        self._last_line_time = time.monotonic()
        print_text(f"[{time.strftime('%Y-%m-%d %H:%M:%S')}] {line}", to_stderr=True)


@contextlib.contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a progress callback: a bar with the time left if stderr is a terminal, and a `ProgressLog` otherwise."""
    if not sys.stderr.isatty():
        yield ProgressLog()
        return
    from rich import progress as rich_progress
    from rich.console import Console

    display = rich_progress.Progress(
        rich_progress.SpinnerColumn(),
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(),
        rich_progress.TaskProgressColumn(),
        rich_progress.TimeElapsedColumn(),
        "elapsed,",
        rich_progress.TimeRemainingColumn(),
        "left",
        console=Console(stderr=True),
        speed_estimate_period=_SPEED_WINDOW_SECONDS,
        transient=True,
        redirect_stdout=False,
    )
    task_id = display.add_task("Starting", total=None)
    (task,) = display.tasks

    def update_bar(stage: str, done: int, total: int) -> None:
        # A stage that only changes its name, as from one month to the next, keeps its estimate of the time left.
        if total != task.total or done < task.completed:
            display.reset(task_id, description=stage, completed=done, total=total)
        else:
            display.update(task_id, description=stage, completed=done)

    with display:
        yield update_bar
