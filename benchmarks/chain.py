"""Benchmarks of the ear's front end: voice activity detection (VAD), source separation and speed.

The VAD's smoothing was tuned on three of the meetings and every other noise, and separation on sentences 1 to 7.
Usage: chain.py [vad] [separation] [speed]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from timing import ARCTIC_DIRECTORY, SHARED_DIRECTORY

import babblekit as bk
from babblekit.ear.selection import select_utterances
from babblekit.features.dsp import SAMPLE_RATE

CHAIN = bk.Chain()
SPEAKERS = ("bdl", "slt")
FRAME_RATE_HZ = 100
TUNING_MEETING_COUNT = 3
MIXTURE_COUNT = 50
ITD_SECONDS = 3e-4
SPEED_TEST_RATE_HZ = 48_000
SPEED_TEST_SECONDS = 600

# Runs the front end and the router on the corpus in argv[1], and prints the peak resident memory in MB.
FRONT_END_SCRIPT = """
import sys, babblekit as bk
from babblekit.ear.router import Router
from babblekit.ear.selection import iterate_passages, select_utterances
chain = bk.Chain()
router = Router(chain.config.routing)
utterances = select_utterances(chain, bk.Corpus(sys.argv[1]).recordings).utterances
for passage in iterate_passages(utterances, chain.config.routing):
    router.route_and_update(*passage.rhythm)
print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1e3)
"""


class Mixture(NamedTuple):
    """Mono or stereo audio, with channels first, and the source to recover from it."""

    samples: np.ndarray
    target: np.ndarray


def mark_frames(spans, duration):
    is_speech = np.zeros(round(FRAME_RATE_HZ * duration), bool)
    for span in spans:
        is_speech[round(FRAME_RATE_HZ * span.start) : round(FRAME_RATE_HZ * span.end)] = True
    return is_speech


def detect_frames(recording):
    return mark_frames(CHAIN.overhear(recording), recording.duration)


def benchmark_vad():
    frame_labels = []
    for recording in bk.Corpus(SHARED_DIRECTORY / "speech/meetings"):
        expected = mark_frames(recording.turns, recording.duration)
        recording.turns = []
        frame_labels.append((expected, detect_frames(recording)))
    subsets = {"all meetings": frame_labels, "the three not tuned on": frame_labels[TUNING_MEETING_COUNT:]}
    for name, subset in subsets.items():
        expected, actual = np.hstack(subset)
        print(f"Frame F1, {name}: {2 * (expected & actual).sum() / (expected.sum() + actual.sum()):.3f}")
    noises = [
        recording for recording in bk.Corpus(SHARED_DIRECTORY / "speech/non_speech") if "cry" not in recording.name
    ]
    false_alarm_rate = np.concatenate([detect_frames(recording) for recording in noises]).mean()
    print(f"Non-speech detected as speech: {false_alarm_rate:.1%}")


def compute_si_sdr(estimate, source):
    """Return the scale-invariant signal-to-distortion ratio in dB."""
    target = source * (estimate @ source) / (source @ source)
    residual = estimate - target
    return 10 * np.log10((target @ target) / (residual @ residual))


def delay_waveform(waveform, seconds):
    """Apply a circular delay, which may be a fraction of a sample."""
    frequencies_hz = np.fft.rfftfreq(len(waveform), 1 / SAMPLE_RATE)
    return np.fft.irfft(np.fft.rfft(waveform) * np.exp(-2j * np.pi * frequencies_hz * seconds), len(waveform))


def describe_si_sdr_gain(mixtures, familiar_recordings=()):
    """Summarise the gain in SI-SDR of the selected utterances, where all other audio counts as silence."""
    estimates = [np.full(len(mixture.target), 1e-9) for mixture in mixtures]
    with tempfile.TemporaryDirectory() as directory:
        for index, mixture in enumerate(mixtures):
            soundfile.write(Path(directory, f"{index:02}.wav"), mixture.samples.T, SAMPLE_RATE, "FLOAT")
        for item in select_utterances(CHAIN, bk.Corpus(directory).recordings, familiar_recordings).utterances:
            waveform = CHAIN.read_utterance(item.recording, item.utterance)
            start = round(SAMPLE_RATE * item.utterance.start)
            estimates[int(item.recording.name)][start : start + len(waveform)] = waveform
    gains = []
    for estimate, mixture in zip(estimates, mixtures, strict=True):
        unprocessed = np.atleast_2d(mixture.samples).mean(axis=0)
        gains.append(compute_si_sdr(estimate, mixture.target) - compute_si_sdr(unprocessed, mixture.target))
    return f"{np.mean(gains):.1f} dB (median {np.median(gains):.1f}); better in {np.mean(np.array(gains) > 0):.0%}"


def benchmark_separation():
    rng = np.random.default_rng(0)
    recordings = {speaker: bk.Corpus(ARCTIC_DIRECTORY / speaker).recordings for speaker in SPEAKERS}

    def draw_sentence(speaker):
        return recordings[speaker][rng.integers(20, 350)].read(SAMPLE_RATE)

    for noise_recording in bk.Corpus(SHARED_DIRECTORY / "speech/non_speech/household"):
        noise = noise_recording.read(SAMPLE_RATE)
        mixtures = []
        for index in range(MIXTURE_COUNT):
            speech = draw_sentence(SPEAKERS[index % 2])
            excerpt = noise[rng.integers(len(noise) - len(speech)) :][: len(speech)]
            mixtures.append(Mixture(speech + excerpt * speech.std() / excerpt.std(), speech))
        print(f"A voice in {noise_recording.name}: {describe_si_sdr_gain(mixtures)}")

    mixtures_by_target = {speaker: [] for speaker in SPEAKERS}
    for index in range(MIXTURE_COUNT):
        man = draw_sentence("bdl")
        woman = draw_sentence("slt")
        man = man[: len(woman)]
        woman = woman[: len(man)]
        woman = woman * man.std() / woman.std()
        half_itd = (-1) ** index * ITD_SECONDS / 2
        stereo = np.array(
            [delay_waveform(man, delay) + delay_waveform(woman, -delay) for delay in (half_itd, -half_itd)]
        )
        mixtures_by_target["bdl"].append(Mixture(stereo, man))
        mixtures_by_target["slt"].append(Mixture(stereo, woman))
    for speaker, mixtures in mixtures_by_target.items():
        print(f"Two voices, {speaker} familiar: {describe_si_sdr_gain(mixtures, recordings[speaker][:10])}")


def benchmark_speed():
    speech = np.concatenate([recording.read(SAMPLE_RATE) for recording in bk.Corpus(ARCTIC_DIRECTORY / "slt")])
    mono = soxr.resample(speech[: SPEED_TEST_SECONDS * SAMPLE_RATE], SAMPLE_RATE, SPEED_TEST_RATE_HZ)
    stereo = np.column_stack([mono, np.roll(mono, 12)])
    for repeat_count in (1, 10):
        with tempfile.TemporaryDirectory() as directory:
            with soundfile.SoundFile(Path(directory, "day.wav"), "w", SPEED_TEST_RATE_HZ, 2) as file:
                for _ in range(repeat_count):
                    file.write(stereo)
            start = time.perf_counter()
            megabytes = float(subprocess.check_output([sys.executable, "-c", FRONT_END_SCRIPT, directory]))
            elapsed_seconds = time.perf_counter() - start
        audio_seconds = SPEED_TEST_SECONDS * repeat_count
        print(
            f"{audio_seconds // 60} minutes of continuous speech, stereo, 48 kHz: "
            f"{audio_seconds / elapsed_seconds:.0f}x real time, {megabytes:.0f} MB"
        )


BENCHMARKS = {"vad": benchmark_vad, "separation": benchmark_separation, "speed": benchmark_speed}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()
