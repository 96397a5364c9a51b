"""The ABX test compared with fastabx, end to end: from an item file with 24 speakers to the error rates.

fastabx needs Python 3.12 or later. If it is installed for another interpreter, set FASTABX_PYTHON to its path.

babblekit starts from the audio, and fastabx from babblekit's MFCCs on disk. Without subsampling the errors must agree.
With ZeroSpeech's subsampling each draws its own tokens and speakers, so they agree only within sampling error.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import SHARED_DIRECTORY

import babblekit as bk
from babblekit.corpus.abx_items import find_triphones

# The maximum numbers of tokens and of X speakers.
SUBSAMPLING_LIMITS = {"all trials": (10**6, 10**6), "10 tokens, 5 X speakers": (10, 5)}
FASTABX_SCRIPT = """
import json, sys, time, numpy, torch, fastabx
directory = sys.argv[1]
max_tokens, max_x_speakers = map(int, sys.argv[2:])
start = time.perf_counter()
load = lambda path: torch.from_numpy(numpy.load(path))
data = fastabx.Dataset.from_item(f"{directory}/corpus.item", directory, 100, feature_maker=load, extension=".npy")
subsampler = fastabx.Subsampler(max_tokens, max_x_speakers)
result = {}
for test, by, across in (("within", ["speaker"], None), ("across", [], ["speaker"])):
    task = fastabx.Task(data, on="#phone", by=["prev-phone", "next-phone", *by], across=across, subsampler=subsampler)
    result[test] = fastabx.Score(task, "angular").collapse(levels=[("prev-phone", "next-phone"), "speaker"])
print(json.dumps(result | {"cells": len(task), "seconds": time.perf_counter() - start}))
"""


def write_inputs(corpus, directory):
    """Write the item file, and the MFCCs for fastabx. Return the number of items."""
    durations = {}
    for recording in corpus:
        values = bk.extract(recording).values
        np.save(directory / Path(recording.name).name, values)
        durations[recording.name] = len(values) / 100
    items = find_triphones(corpus)
    items = items[items["end"] <= items["recording"].map(durations)]  # fastabx refuses an item past the last frame
    lines = (
        f"{Path(item.recording).name} {item.start:.2f} {item.end:.2f} "
        f"{item.phone} {item.previous} {item.next} {item.speaker}\n"
        for item in items.itertuples()
    )
    (directory / "corpus.item").write_text("#file onset offset #phone prev-phone next-phone speaker\n" + "".join(lines))
    return len(items)


def run_babblekit(corpus, directory, max_tokens, max_x_speakers):
    start = time.perf_counter()
    options = {"items": directory / "corpus.item", "tokens": max_tokens, "x_speakers": max_x_speakers}
    tables = bk.studies.abx(corpus, features="mfcc", **options).tables
    errors = tables["abx"].set_index("test")["error"].to_dict()
    return errors | {"cells": (tables["cells"]["test"] == "across").sum(), "seconds": time.perf_counter() - start}


def run_fastabx(directory, max_tokens, max_x_speakers):
    python = os.environ.get("FASTABX_PYTHON", sys.executable)
    command = [python, "-c", FASTABX_SCRIPT, directory, str(max_tokens), str(max_x_speakers)]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(process.stderr[-2000:])
    return json.loads(process.stdout)


def main():
    corpus = bk.Corpus(SHARED_DIRECTORY / "speech" / "librispeech")
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        print(f"{write_inputs(corpus, directory):,} items")
        run_babblekit(corpus, directory, max_tokens=2, max_x_speakers=1)  # compiles the kernels
        for title, limits in SUBSAMPLING_LIMITS.items():
            results = {
                "babblekit": run_babblekit(corpus, directory, *limits),
                "fastabx": run_fastabx(directory, *limits),
            }
            for tool, result in results.items():
                print(
                    f"{title}, {tool}: within {result['within']:.5f}, across {result['across']:.5f} in "
                    f"{result['cells']:,} cells, {result['seconds']:.1f} s"
                )


if __name__ == "__main__":
    main()
