"""Synthesise demo_script.tsv with two Piper voices and align it, to create the corpus of `babblekit demo`.

    pip install -e ".[voices]" && python tools/make_demo_corpus.py

Piper's sampling noise can't be seeded, so each run gives slightly different audio.
"""

import csv
import shutil
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

import babblekit as bk
from babblekit.features.dsp import SAMPLE_RATE

VOICE_NAMES = {"man": "john", "woman": "ljspeech"}
LENGTH_SCALE = 1.15  # a slower speaking rate, as in child-directed speech
GAIN = 0.5
PADDING_SAMPLES = SAMPLE_RATE // 10
NOISE_FLOOR_STD = 1e-4  # frames of digital silence would be outliers in feature space
SCRIPT_PATH = Path(__file__).parent / "demo_script.tsv"
OUTPUT_DIRECTORY = Path(__file__).parent.parent / "src" / "babblekit" / "data" / "demo"


def load_voice(name):
    model_name = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    model_path = hf_hub_download("rhasspy/piper-voices", model_name)
    config_path = hf_hub_download("rhasspy/piper-voices", f"{model_name}.json")
    return PiperVoice.load(model_path, config_path)


def synthesise_text(voice, text, rng):
    """Return `text` as a waveform at `SAMPLE_RATE`, with silence at both ends and a noise floor."""
    chunks = list(voice.synthesize(text, SynthesisConfig(length_scale=LENGTH_SCALE)))
    waveform = np.concatenate([chunk.audio_float_array for chunk in chunks])
    waveform = soxr.resample(waveform, chunks[0].sample_rate, SAMPLE_RATE)
    waveform = np.pad(GAIN * waveform, PADDING_SAMPLES)
    return waveform + rng.normal(scale=NOISE_FLOOR_STD, size=len(waveform))


def write_recordings(voice, script_rows, directory, rng):
    """Write a FLAC file and its transcript for each row of the script."""
    directory.mkdir(parents=True)
    for row_number, row in enumerate(script_rows, 1):
        if row["kind"] == "word":
            stem = f"word_{row['text']}"
            text = f"{row['text'].capitalize()}."
        else:
            stem = f"sentence_{row_number:02}"
            text = row["text"]
        soundfile.write(directory / f"{stem}.flac", synthesise_text(voice, text, rng), SAMPLE_RATE)
        (directory / f"{stem}.txt").write_text(text, encoding="utf-8")


def main():
    with open(SCRIPT_PATH, encoding="utf-8", newline="") as file:
        script_rows = list(csv.DictReader(file, delimiter="\t"))
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as temporary_directory:
        unaligned_directory = Path(temporary_directory, "unaligned")
        aligned_directory = Path(temporary_directory, "aligned")
        for speaker, voice_name in VOICE_NAMES.items():
            write_recordings(load_voice(voice_name), script_rows, unaligned_directory / speaker, rng)
        result = bk.studies.align(unaligned_directory)
        bk.runs.save(result, aligned_directory)
        print(result)
        for speaker in VOICE_NAMES:
            shutil.rmtree(OUTPUT_DIRECTORY / speaker, ignore_errors=True)
            shutil.copytree(aligned_directory / speaker, OUTPUT_DIRECTORY / speaker)


if __name__ == "__main__":
    main()
