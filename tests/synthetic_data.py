"""Small corpora in which each phone is noise with resonances of its own."""

import os

import numpy as np
import soundfile

from babblekit.corpus.formats import textgrid
from babblekit.runtime.checkpoint import CheckpointStore
from babblekit.runtime.context import RunContext
from babblekit.studies.registry import run_study

SAMPLE_RATE = 16_000
PHONES = {
    "IY": (300, 2300), "AA": (750, 1100), "UW": (320, 850), "AE": (700, 1750),
    "S": (5200, 6500), "SH": (2800, 3800), "M": (250, 1300), "L": (450, 2900),
}  # fmt: skip
HELLO_INTERVALS = [
    (0.0, 0.2, "sil"),
    (0.2, 0.3, "HH"),
    (0.3, 0.45, "AH0"),
    (0.45, 0.55, "L"),
    (0.55, 0.8, "OW1"),
    (0.8, 1.0, ""),
]
HELLO_SEGMENTS = [(0.2, 0.3, "HH"), (0.3, 0.45, "AH"), (0.45, 0.55, "L"), (0.55, 0.8, "OW")]


def generate_noise(seconds=1.0, rate=SAMPLE_RATE, seed=0):
    return np.random.default_rng(seed).normal(scale=0.05, size=round(seconds * rate)).astype(np.float32)


def write_audio(path, seconds=1.0, rate=SAMPLE_RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path if os.name == "nt" else os.fsencode(path), generate_noise(seconds, rate), rate, **options)
    return path


def write_textgrid(path, tiers=None, duration=1.0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textgrid.format_textgrid(duration, tiers or {"phones": HELLO_INTERVALS}), encoding="utf-8")
    return path


def list_speech_segments(recording):
    return [(round(s.start, 6), round(s.end, 6), s.phone) for s in recording.segments if s.phone != "sil"]


def synthesise_phone(phone, seconds, formant_scale, rng):
    sample_count = round(seconds * SAMPLE_RATE)
    frequencies = np.fft.rfftfreq(sample_count, 1 / SAMPLE_RATE)
    peaks = (1 / (1 + ((frequencies - formant_scale * peak) / (0.05 * peak)) ** 2) for peak in PHONES.get(phone, ()))
    gain = 0.002 + sum(peaks)
    return np.fft.irfft(np.fft.rfft(rng.normal(scale=0.1, size=sample_count)) * gain, sample_count)


def create_sentence(sentence_index, word_count):
    """Return the word and phone intervals of a sentence, which are the same for every speaker."""
    rng = np.random.default_rng(sentence_index)
    time = 0.15
    phones = [(0.0, time, "")]
    words = []
    for _ in range(word_count):
        word = rng.choice(list(PHONES), 2, replace=False).tolist()
        words.append((time, round(time + 0.24, 3), "".join(word).lower()))
        for phone, seconds in zip([*word, ""], (0.12, 0.12, 0.15), strict=True):
            end = round(time + seconds, 3)
            phones.append((time, end, phone))
            time = end
    return words, phones


def write_corpus(directory, speakers, sentences=30, words=3, rename=None):
    """Write a corpus. `speakers` maps a name to a factor on its resonances, and `rename` respells phone labels."""
    for speaker_index, (speaker, formant_scale) in enumerate(speakers.items()):
        (directory / speaker).mkdir(parents=True)
        for sentence_index in range(sentences):
            word_tier, phones = create_sentence(sentence_index, words)
            rng = np.random.default_rng([speaker_index, sentence_index])
            waveforms = [synthesise_phone(phone, end - start, formant_scale, rng) for start, end, phone in phones]
            audio_path = directory / speaker / f"s{sentence_index:02}.wav"
            soundfile.write(audio_path, np.concatenate(waveforms), SAMPLE_RATE)
            phone_tier = [(start, end, (rename or {}).get(phone, phone)) for start, end, phone in phones]
            write_textgrid(
                audio_path.with_suffix(".TextGrid"), {"words": word_tier, "phones": phone_tier}, phones[-1][1]
            )
    return directory


def run_with_checkpoints(study, checkpoint_directory, **values):
    """Run a study as the command line does, with its checkpoints in `checkpoint_directory`."""
    return run_study(
        study, values, RunContext(values.pop("jobs", None), checkpoints=CheckpointStore(checkpoint_directory))
    )


def list_checkpoints(checkpoint_directory):
    """Return the checkpoint files in the order in which they were written."""
    return sorted(checkpoint_directory.iterdir(), key=lambda path: path.stat().st_mtime_ns)
