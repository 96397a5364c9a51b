"""Test signals from the demo corpus, and a measure of separation."""

import functools
from importlib import resources

import numpy as np

import babblekit as bk

RATE = 16_000


@functools.cache
def list_recordings(speaker):
    return bk.Corpus(resources.files("babblekit") / "data/demo" / speaker).recordings


def read_speech(speaker, index):
    """Return up to 31,000 samples of one recording."""
    return list_recordings(speaker)[index].read(RATE)[:31_000]


def spatialise_waveform(waveform, shift):
    """Return two channels, of which the second lags by `2 * shift` samples."""
    return np.array([np.roll(waveform, -shift), np.roll(waveform, shift)])


def mix_two_speakers():
    """Return a stereo mixture of a man and a woman at different positions, and each one's waveform."""
    man = read_speech("man", 1)
    woman = read_speech("woman", 4)
    sources = {"man": man / man.std() / 30, "woman": woman / woman.std() / 30}
    return spatialise_waveform(sources["man"], 2) + spatialise_waveform(sources["woman"], -3), sources


def compute_si_sdr(estimate, source):
    """Return the scale-invariant signal-to-distortion ratio in dB."""
    target = source * (estimate @ source) / (source @ source)
    residual = estimate - target
    return 10 * np.log10((target @ target) / (residual @ residual))
