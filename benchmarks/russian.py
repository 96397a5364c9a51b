"""Labelled speech from Debian's festvox-ru (620 sentences, 99 minutes), and speed perturbation to make hours of it."""

from pathlib import Path

import soxr

import babblekit as bk
from babblekit.features.dsp import SAMPLE_RATE

CORPUS_DIRECTORY = Path("/usr/share/festival/voices/russian/msu_ru_nsh_clunits")


def load_recordings():
    """Return the recordings that have phone labels."""
    if not CORPUS_DIRECTORY.exists():
        raise SystemExit(f"This benchmark needs Debian's festvox-ru, but {CORPUS_DIRECTORY} does not exist.")
    return [recording for recording in bk.Corpus(CORPUS_DIRECTORY, skip_bad=True) if recording.segments]


def read_at_speed(recording, speed):
    """Return the recording's samples at 16 kHz, with tempo, pitch and formants multiplied by `speed`."""
    return soxr.resample(recording.read(SAMPLE_RATE), SAMPLE_RATE * speed, SAMPLE_RATE)
