"""Ways to run the command line in a test."""

import re
import signal
import subprocess
import sys

from typer.testing import CliRunner

from babblekit.commands.app import app

COMMAND = [sys.executable, "-m", "babblekit"]
PROGRESS_LINE = re.compile(r"\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\] (.+)")


def invoke_command(*arguments):
    """Run a command in this process, which saves the time of the imports."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def start_command(*arguments, **options):
    """Start a command in a new process, with its output captured."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes, **options)


def list_messages(stderr):
    """Return the lines of `stderr` that are not progress."""
    return [line for line in stderr.splitlines() if not PROGRESS_LINE.fullmatch(line)]


def reset_sigint():
    """Restore SIGINT in a child process. A test run that a shell started in the background ignores it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
