"""Time every command on a small input and on one ten times the usual size: cold, warm, and through Python.

Arguments: command names to run only those, `small` or `large` for one size, and `cold` for one timing of each. Cold
means with an empty feature cache. The speech is festvox-ru, on which no setting was tuned, and CMU ARCTIC for `align`.
"""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import russian
import soundfile
from timing import ARCTIC_DIRECTORY

import babblekit as bk
from babblekit.corpus.formats import textgrid

SAMPLE_RATE = 16_000
SPEECH_MINUTES = {"small": 3, "large": 300}
CLIP_COUNTS = {"small": 20, "large": 24_000}
SENTENCE_COUNTS = {"imitate": {"small": 1, "large": 100}, "align": {"small": 10, "large": 700}}
COMMANDS = ("check", "align", "phones", "listen", "abx", "imitate", "classify", "grow", "compare", "embed", "search")
OPTIONS = {"phones": {"only": "same_speaker", "features": "mfcc"}, "embed": {"limit": 640}, "compare": {"minutes": 30}}
API_SCRIPT = """
import time, babblekit as bk
study = bk.studies.{command}
start = time.perf_counter()
study({source!r}, **{options!r})
print(time.perf_counter() - start)
"""


class Measurement(NamedTuple):
    seconds: float
    peak_bytes: int  # of the process and its workers together
    stdout: str


def write_speech(directory, minutes, first_index=0):
    """Write a labelled corpus in which each playback speed is one speaker."""
    remaining_seconds = 60 * minutes
    for speed in (1, 1.1, 0.9, 1.2):
        for recording in russian.load_recordings()[first_index:]:
            waveform = russian.read_at_speed(recording, speed)
            stem = directory / f"at-{speed}" / Path(recording.name).name
            stem.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(stem.with_suffix(".wav"), waveform.clip(-1, 1), SAMPLE_RATE)
            phones = [(segment.start / speed, segment.end / speed, segment.phone) for segment in recording.segments]
            text = textgrid.format_textgrid(recording.segments[-1].end / speed, {"phones": phones})
            stem.with_suffix(".TextGrid").write_text(text, encoding="utf-8")
            remaining_seconds -= len(waveform) / SAMPLE_RATE
            if remaining_seconds <= 0:
                return


def prepare_input(command, size, parent_directory):
    """Return the input directory of `command`, and write it on first use."""
    is_separate = command in (*SENTENCE_COUNTS, "classify") or (command, size) == ("compare", "small")
    directory = parent_directory / f"{command if is_separate else 'speech'}-{size}"
    if directory.exists():
        return directory
    directory.mkdir()
    if command == "align":
        for index, recording in enumerate(list(bk.Corpus(ARCTIC_DIRECTORY))[: SENTENCE_COUNTS[command][size]]):
            shutil.copyfile(recording.audio.path, directory / f"{index}.flac")
            (directory / f"{index}.txt").write_text(" ".join(word.word for word in recording.words), encoding="utf-8")
    elif command == "imitate":
        for recording in russian.load_recordings()[: SENTENCE_COUNTS[command][size]]:
            shutil.copy(recording.audio.path, directory)
    elif command == "classify":
        recordings = russian.load_recordings()
        for index in range(CLIP_COUNTS[size]):
            recording = recordings[index % len(recordings)]
            start = (recording.duration - 1) * (index + 1) / (CLIP_COUNTS[size] + 1)
            soundfile.write(directory / f"{index}.wav", recording.read(SAMPLE_RATE, start, start + 1), SAMPLE_RATE)
    else:  # `compare` gets other sentences, since the held-out tenth of 3 minutes is too little to score
        write_speech(directory, SPEECH_MINUTES[size], first_index=100 if is_separate else 0)
    return directory


def measure_process(arguments, cache_directory=""):
    """Run Python with `arguments`, and sample its memory until it exits."""
    start = time.perf_counter()
    peak_bytes = 0
    environment = os.environ | {"BABBLEKIT_CACHE": cache_directory}
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        process = psutil.Popen([sys.executable, *arguments], stdout=stdout, stderr=stderr, env=environment)
        while process.poll() is None:
            try:
                processes = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in processes))
            except psutil.NoSuchProcess:  # a worker has just exited
                continue
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            raise SystemExit(f"{arguments} failed:\n{stderr.read()}")
        return Measurement(seconds, peak_bytes, stdout.read())


def benchmark_command(command, size, directory, cold_only):
    source = str(prepare_input(command, size, directory))
    options = dict(OPTIONS.get(command, {}))
    if command == "compare" and (directory / f"grow-{size}-run").exists():
        options["infant"] = str(directory / f"grow-{size}-run")
    arguments = ["-m", "babblekit", command, source, *(f"--{name}={value}" for name, value in options.items())]
    if command != "check":
        arguments += ["--out", str(directory / f"{command}-{size}-run")]
    cache_directory = str(directory / f"cache-{command}-{size}")
    cold_run = measure_process(arguments, cache_directory)
    timings = [cold_run.seconds]
    if not cold_only:
        timings.append(measure_process(arguments, cache_directory).seconds)
        script = API_SCRIPT.format(command=command, source=source, options=options)
        timings.append(float(measure_process(["-c", script], cache_directory).stdout))
    columns = [*(f"{seconds:.2f}" for seconds in timings), f"{cold_run.peak_bytes / 1e6:.0f}"]
    print(f"{command}, {size}: {', '.join(columns)}", flush=True)
    shutil.rmtree(cache_directory, ignore_errors=True)


def main(arguments):
    help_seconds = min(measure_process(["-m", "babblekit", "--help"]).seconds for _ in range(5))
    pandas_seconds = min(measure_process(["-c", "import pandas"]).seconds for _ in range(5))
    print(f"babblekit --help: {help_seconds:.2f} s; import pandas: {pandas_seconds:.2f} s")
    print("command, size: cold s, warm s, Python s (no report), peak MB")
    sizes = [size for size in SPEECH_MINUTES if size in arguments] or list(SPEECH_MINUTES)
    commands = [command for command in COMMANDS if command in arguments] or COMMANDS
    with tempfile.TemporaryDirectory() as directory:
        for size in sizes:
            for command in commands:
                benchmark_command(command, size, Path(directory), cold_only="cold" in arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
