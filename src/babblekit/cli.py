"""The console entry point. It imports only the standard library until the signal handlers are installed."""

import io
import os
import signal
import sys
import threading
import traceback
from types import FrameType
from typing import Any

_RETRY_SECONDS = 0.05
_INTERRUPTED_STATUS = 130
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)  # a scheduler's time limit sends SIGTERM
# Extension modules turn an interrupt into ImportError or an abort, and a half-spawned worker prints a traceback.
_UNINTERRUPTIBLE_CODE = ("<frozen importlib", os.path.join("joblib", "externals", "loky"))


def main() -> None:
    """Run the command in `sys.argv`. A stop signal at any point gives one line on stderr and status 130."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # IPA on a console that lacks it
    try:
        for signal_number in _STOP_SIGNALS:
            if signal.getsignal(signal_number) != signal.SIG_IGN:
                signal.signal(signal_number, _handle_stop_signal)
        sys.unraisablehook = _handle_unraisable
        from babblekit.commands.app import app
        from babblekit.runtime import process

        process.tune_memory_management()
        app(prog_name="babblekit")
    except (KeyboardInterrupt, SystemExit) as error:
        for signal_number in _STOP_SIGNALS:  # an exception in an exit handler would print a traceback
            signal.signal(signal_number, signal.SIG_DFL)
        if isinstance(error, SystemExit) and error.code != _INTERRUPTED_STATUS:  # Typer's status for an interrupt
            raise
        print(
            "Stopped. Earlier results are intact, and the same command resumes from the last checkpoint.",
            file=sys.stderr,
        )
        sys.exit(_INTERRUPTED_STATUS)


def _handle_stop_signal(signal_number: int, frame: FrameType | None) -> None:
    """Raise KeyboardInterrupt, or defer the signal while the main thread runs code that can't be interrupted."""
    file_names = [caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame)]
    if any(marker in file_name for marker in _UNINTERRUPTIBLE_CODE for file_name in file_names):
        _schedule_signal(signal_number)
    else:
        raise KeyboardInterrupt


def _handle_unraisable(unraisable: Any) -> None:
    """Deliver an interrupt again if it was raised in a finalizer or C callback, where Python discards exceptions."""
    if issubclass(unraisable.exc_type, KeyboardInterrupt):
        _schedule_signal(signal.SIGTERM)
    else:
        sys.__unraisablehook__(unraisable)


def _schedule_signal(signal_number: int) -> None:
    timer = threading.Timer(_RETRY_SECONDS, signal.raise_signal, [signal_number])
    timer.daemon = True
    timer.start()
