"""Whisper's word error rate on imitations of 40 ARCTIC sentences, and the run time of `babblekit imitate`.

The inversion was tuned on sentences 1 to 40, which are not used here. Arguments such as `--age 12` go to the command.
"""

import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jiwer
import pandas as pd
import soundfile
from timing import ARCTIC_DIRECTORY
from transformers import WhisperForConditionalGeneration, WhisperProcessor

ASR_MODEL = "openai/whisper-base"
SPEAKERS = ("bdl", "slt")
SENTENCE_COUNT = 40


def compute_word_error_rate(audio_paths, reference_texts):
    processor = WhisperProcessor.from_pretrained(ASR_MODEL)
    model = WhisperForConditionalGeneration.from_pretrained(ASR_MODEL)
    hypotheses = []
    for path in audio_paths:
        waveform, _ = soundfile.read(path)
        features = processor(waveform, sampling_rate=16_000, return_tensors="pt").input_features
        hypotheses += processor.batch_decode(model.generate(features, language="en"), skip_special_tokens=True)
    normalise = processor.tokenizer.basic_normalize
    return jiwer.wer([normalise(text) for text in reference_texts], [normalise(text) for text in hypotheses])


def main():
    all_prompts = pd.read_csv(ARCTIC_DIRECTORY / "prompts.tsv", sep="\t", index_col=0, quoting=3).iloc[:, -1]
    prompts = all_prompts.iloc[100::6][:SENTENCE_COUNT]
    with tempfile.TemporaryDirectory() as work_directory:
        original_paths = [
            shutil.copy(ARCTIC_DIRECTORY / speaker / f"{name}.flac", work_directory)
            for name, speaker in zip(prompts.index, itertools.cycle(SPEAKERS))
        ]
        run_directory = Path(work_directory, "run")
        command = [sys.executable, "-m", "babblekit", "imitate", *original_paths, "--out", run_directory, *sys.argv[1:]]
        start_time = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        elapsed_seconds = time.perf_counter() - start_time
        speech_seconds = sum(soundfile.info(path).duration for path in original_paths)
        print(f"{speech_seconds:.0f} s of speech in {elapsed_seconds:.0f} s")

        imitation_paths = [run_directory / "audio" / f"{name}.wav" for name in prompts.index]
        original_rate = compute_word_error_rate(original_paths, prompts)
        imitation_rate = compute_word_error_rate(imitation_paths, prompts)
        print(f"Word error rate: originals {original_rate:.1%}, imitations {imitation_rate:.1%}")


if __name__ == "__main__":
    main()
