"""However a run ends, earlier results stay intact and the next run resumes."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from command_line import list_messages, reset_sigint, start_command
from run_files import read_files, write_experiment

import babblekit as bk

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals and sets a POSIX limit")

SEARCH = 'study = "search"\npopulation = 100\ngenerations = 5\ncooing = 1\n'
INTERRUPTED_IMPORT_SCRIPT = """
import signal, sys
from babblekit import cli

class InterruptingFinder:
    def find_spec(self, name, *arguments):
        if name == "{module}":
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:  # as an extension module does
                raise ImportError("initialization failed") from None

sys.meta_path.insert(0, InterruptingFinder())
cli.main()
"""


def assert_stopped_cleanly(exit_status, stderr):
    assert (exit_status, [message[:8] for message in list_messages(stderr)]) == (130, ["Stopped."]), stderr


@pytest.mark.slow
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_run_experiment_leaves_no_worker_after_a_signal_and_resumes(signal_name, synthetic_corpus, tmp_path):
    def write_grid(seed_count):
        grid = f"[grid]\nseed = {list(range(seed_count))}"
        return write_experiment(tmp_path, synthetic_corpus / "anna", grid, SEARCH)

    output_directory = tmp_path / "out"
    bk.runs.run_experiment(write_grid(1), output_directory)
    expected_files = read_files(output_directory)
    process = start_command(
        "run", write_grid(500), "--out", output_directory, start_new_session=True, preexec_fn=reset_sigint
    )
    while not (finished_cells := list(tmp_path.glob("out.partial/cells/*"))):
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)
    workers = psutil.Process(process.pid).children(recursive=True)

    send_signal = os.killpg if signal_name == "SIGINT" else os.kill  # a terminal signals the whole process group
    send_signal(process.pid, getattr(signal, signal_name))

    _, stderr = process.communicate(timeout=30)
    if signal_name != "SIGKILL":
        assert_stopped_cleanly(process.returncode, stderr)
    _, surviving_workers = psutil.wait_procs(workers, timeout=2)
    assert workers and all(worker.status() == psutil.STATUS_ZOMBIE for worker in surviving_workers)
    assert read_files(output_directory) == expected_files
    bk.runs.run_experiment(write_grid(1), output_directory)
    assert (output_directory / "cells" / finished_cells[0].name).is_dir()


@pytest.mark.slow
def test_main_reports_a_full_disk_and_keeps_the_earlier_run(demo_corpus, tmp_path):
    import resource

    arguments = ["classify", demo_corpus / "man/word_baby.flac", "--out", tmp_path / "out"]
    assert start_command(*arguments).wait() == 0
    expected_files = read_files(tmp_path / "out")
    process = start_command(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)))
    (message,) = list_messages(process.communicate()[1])
    assert process.returncode == 2
    assert "free space" in message
    assert read_files(tmp_path / "out") == expected_files
    assert start_command(*arguments).wait() == 0
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize("module", ["pydantic", "numpy", pytest.param("numba", marks=pytest.mark.slow)])
def test_main_reports_an_interrupt_during_an_import_in_one_line(module, demo_corpus, tmp_path):
    command = [sys.executable, "-c", INTERRUPTED_IMPORT_SCRIPT.format(module=module), "phones", demo_corpus]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, preexec_fn=reset_sigint, timeout=60)
    assert_stopped_cleanly(process.returncode, process.stderr)
