import numpy as np
from ear.signals import RATE, compute_si_sdr, read_speech

import babblekit as bk
from babblekit.config.ear import SeparationConfig
from babblekit.ear.separation import separate_sources


def test_separate_sources_removes_white_noise():
    speech = read_speech("woman", 1)
    mixture = speech + np.random.default_rng(0).normal(0, speech.std(), len(speech)).astype(np.float32)
    (source,) = separate_sources(mixture[None], SeparationConfig())
    assert compute_si_sdr(source.samples, speech) > 7


def test_separate_sources_leaves_clean_speech_unchanged():
    speech = read_speech("woman", 1)
    (source,) = separate_sources(speech[None], SeparationConfig())
    np.testing.assert_array_equal(source.samples, speech)


def test_separate_sources_removes_clicks_from_a_vowel_as_transients():
    voice = bk.Voice()
    vowel = np.pad(voice.synthesize(voice.hold(1, lungs=0.7))[0], RATE)
    impulses = np.zeros_like(vowel)
    impulses[18_000:32_000:4000] = 1
    impulse_response = np.sin(2 * np.pi * 4930 * np.arange(400) / RATE) * np.exp(-np.arange(400) / 100)
    mixture = (vowel + 0.5 * np.convolve(impulses, impulse_response)[: len(vowel)]).astype(np.float32)

    (with_transient_removal,) = separate_sources(mixture[None], SeparationConfig())
    (without_transient_removal,) = separate_sources(mixture[None], SeparationConfig(transient_gain=0))

    baseline_db = compute_si_sdr(without_transient_removal.samples, vowel)
    assert compute_si_sdr(with_transient_removal.samples, vowel) > baseline_db + 3
