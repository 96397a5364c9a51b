"""Time `babblekit check` on 26,000 short files against soundfile and praatio, and its scaling with recording length."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

# These scripts run in subprocesses. A child's peak memory starts at its parent's, so this process must stay small.
CREATE_CORPORA_SCRIPT = """
import shutil, sys
import numpy as np, soundfile, soxr
import babblekit as bk
from timing import ARCTIC, SHARED

directory = sys.argv[1]
words = [(recording.read(16_000), recording.label_file) for recording in bk.Corpus(SHARED / "speech/words")]
for index in range(26_000):
    waveform, label_file = words[index % len(words)]
    soundfile.write(f"{directory}/many/{index}.wav", waveform, 16_000)
    shutil.copyfile(label_file, f"{directory}/many/{index}.TextGrid")

speech = np.concatenate([recording.read(16_000) for recording in bk.Corpus(ARCTIC)])
speech = soxr.resample(speech, 16_000, 48_000)[: 29 * 60 * 48_000]
for repeat_count in (1, 10):
    for extension in ("wav", "flac"):
        with soundfile.SoundFile(f"{directory}/{extension}{repeat_count}/day.{extension}", "w", 48_000, 1) as file:
            for _ in range(repeat_count):
                file.write(speech)
"""
BASELINE_SCRIPT = """
import pathlib, sys, soundfile
from praatio import textgrid
for path in pathlib.Path(sys.argv[1]).glob("*.wav"):
    soundfile.read(path)
    textgrid.openTextgrid(str(path.with_suffix(".TextGrid")), includeEmptyIntervals=True)
"""
EXTRACT_SCRIPT = "import sys, babblekit as bk; bk.extract(bk.Corpus(sys.argv[1])[0])"
TRIAL_COUNT = 3


class ProcessCost(NamedTuple):
    seconds: float
    peak_megabytes: float


def measure_python(*arguments):
    """Run Python with `arguments`, and return the wall time and peak memory of the whole process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, cwd=Path(__file__).parent)
    _, exit_status, usage = os.wait4(process.pid, 0)
    assert exit_status == 0
    return ProcessCost(time.perf_counter() - start, usage.ru_maxrss / 1e3)


def measure_check(corpus_directory):
    return measure_python("-m", "babblekit", "check", corpus_directory)


def measure_extract(corpus_directory):
    """Measure MFCC extraction of the first recording, with an empty cache."""
    shutil.rmtree(os.environ["BABBLEKIT_CACHE"], ignore_errors=True)
    return measure_python("-c", EXTRACT_SCRIPT, corpus_directory)


def benchmark_many_files(corpus_directory):
    seconds = min(measure_check(corpus_directory).seconds for _ in range(TRIAL_COUNT))
    baseline_seconds = min(measure_python("-c", BASELINE_SCRIPT, corpus_directory).seconds for _ in range(TRIAL_COUNT))
    print(
        f"26,000 files: babblekit check {seconds:.2f} s; "
        f"soundfile and praatio {baseline_seconds:.2f} s ({baseline_seconds / seconds:.1f}x)"
    )


def benchmark_long_recordings(directory):
    measure_extract(f"{directory}/wav1")  # compiles the numba kernels
    for extension in ("wav", "flac"):
        for task_name, measure_task in (("check", measure_check), ("extract", measure_extract)):
            short = measure_task(f"{directory}/{extension}1")
            long = measure_task(f"{directory}/{extension}10")
            print(
                f"{task_name}, {extension}, 29 and 290 minutes: "
                f"{short.seconds:.2f} and {long.seconds:.2f} s ({long.seconds / short.seconds:.1f}x), "
                f"{short.peak_megabytes:.0f} and {long.peak_megabytes:.0f} MB "
                f"({long.peak_megabytes / short.peak_megabytes:.2f}x)"
            )


def main():
    with tempfile.TemporaryDirectory() as directory:
        os.environ["BABBLEKIT_CACHE"] = f"{directory}/cache"
        for name in ("many", "wav1", "wav10", "flac1", "flac10"):
            os.mkdir(f"{directory}/{name}")
        measure_python("-c", CREATE_CORPORA_SCRIPT, directory)
        benchmark_many_files(f"{directory}/many")
        benchmark_long_recordings(directory)


if __name__ == "__main__":
    main()
