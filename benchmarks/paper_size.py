"""Time the conditions of Milin et al. (2020) from audio, at their corpus size, against faiss on the first test alone.

One speaker has about 2.07 million frames and the other 1.7 million. They share no sentence, and the held-out tenth
shares none with the training data. Intervals of 0.8 s, the duration of that study's words, stand in for words.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from neighbours import time_faiss
from russian import load_recordings, read_at_speed

import babblekit as bk
from babblekit.corpus.formats import textgrid
from babblekit.features.dsp import SAMPLE_RATE

WORD_SECONDS = 0.8
FIRST_SPEAKER_SENTENCE_COUNT = 400
FIRST_SPEAKER_SPEEDS = (1, 0.95, 0.91, 0.87, 0.83)
SECOND_SPEAKER_SPEEDS = np.linspace(1.1, 1.28, 10).tolist()
TRAINING_FILE_COUNT = 1800  # nine tenths of the first speaker's files


def write_speaker(directory, recordings, speeds):
    """Write a WAV file and a TextGrid for each recording at each of `speeds`."""
    directory.mkdir(parents=True)
    for recording in recordings:
        for copy_index, speed in enumerate(speeds):
            waveform = read_at_speed(recording, speed)
            duration = len(waveform) / SAMPLE_RATE
            stem = directory / f"{Path(recording.name).name}_{copy_index}"
            soundfile.write(stem.with_suffix(".wav"), waveform, SAMPLE_RATE)
            phones = [(segment.start / speed, segment.end / speed, segment.phone) for segment in recording.segments]
            tiers = {"phones": phones}
            if copy_index == 0:  # only one copy has words, so that no test word is a copy of a training word
                starts = np.arange(0, duration - WORD_SECONDS, WORD_SECONDS).tolist()
                tiers["words"] = [
                    (start, start + WORD_SECONDS, f"{stem.name}_{index}") for index, start in enumerate(starts)
                ]
            stem.with_suffix(".TextGrid").write_text(textgrid.format_textgrid(duration, tiers))


def time_phones_command(corpus_directory, output_directory):
    """Run `babblekit phones`, print its resource use and test sizes, and return its CPU seconds."""
    options = ["--train-speaker", "first", "--features", "mfcc", "--split", "last", "--out", output_directory]
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "babblekit", "phones", corpus_directory, *options])
    _, status, usage = os.wait4(process.pid, 0)
    wall_seconds = time.perf_counter() - start
    assert status == 0
    seconds = usage.ru_utime + usage.ru_stime
    print(f"babblekit: {seconds:.0f} CPU s, {wall_seconds:.0f} s wall time, {usage.ru_maxrss / 1e6:.2f} GB")
    print(pd.read_csv(output_directory / "tables/accuracy.csv").groupby("test")["frames"].first(), flush=True)
    return seconds


def main():
    recordings = load_recordings()
    with tempfile.TemporaryDirectory() as work_directory:
        corpus_directory = Path(work_directory, "corpus")
        os.environ["BABBLEKIT_CACHE"] = str(Path(work_directory, "cache"))
        write_speaker(corpus_directory / "first", recordings[:FIRST_SPEAKER_SENTENCE_COUNT], FIRST_SPEAKER_SPEEDS)
        write_speaker(corpus_directory / "second", recordings[FIRST_SPEAKER_SENTENCE_COUNT:], SECOND_SPEAKER_SPEEDS)
        babblekit_seconds = time_phones_command(corpus_directory, Path(work_directory, "run"))

        features = [bk.extract(recording).values for recording in bk.Corpus(corpus_directory / "first")]
        points = np.concatenate(features[:TRAINING_FILE_COUNT])
        queries = np.concatenate(features[TRAINING_FILE_COUNT:])
        faiss_seconds = time_faiss(points, queries).seconds
        print(
            f"faiss, {len(points):,} stored, {len(queries):,} queries: {faiss_seconds:.0f} CPU s; "
            f"ratio {babblekit_seconds / faiss_seconds:.2f}"
        )


if __name__ == "__main__":
    main()
