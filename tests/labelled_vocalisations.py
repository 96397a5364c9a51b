"""Waveforms of known vocalisation type for evaluating the classifier: words, cries, and sustained or gated vowels.

Split 0 is for choosing the classifier's thresholds. Split 1 is held out, and gives the accuracies in the manual.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import parselmouth
import soxr
from parselmouth.praat import call
from scipy import ndimage, signal

import babblekit as bk
from babblekit.corpus.phonetics import ARPABET_VOWELS
from babblekit.features.dsp import SAMPLE_RATE

HELD_OUT_SPLIT = 1
CONSONANT_CONTROLS = [{"lip_closure": 1}, {"tongue_tip": 1}, {"tongue_dorsum": 1}, {"lip_closure": 1, "velum": 0.7}]
VOWEL_CONTROLS = [{"jaw": 0.8, "tongue_root": 0.5}, {"tongue_front": 0.9}, {"lip_rounding": 0.8, "tongue_back": 0.5}]

_CLOSURE_PHONES = {"P", "B", "T", "D", "K", "G", "M", "N", "NG", "CH", "JH"}
_MONOPHTHONGS = {"AA", "AE", "IY", "UW", "AO", "EH", "ER"}
_PITCH_RANGE_HZ = (75, 600)


class LabelledSet(NamedTuple):
    is_canonical: bool
    waveforms: list[np.ndarray]


def build_labelled_sets(speech_directory, split):
    """Return each `LabelledSet` by name, band-limited to 4 kHz."""
    rng = np.random.default_rng(split)
    adult_vowels = [*_synthesise_formant_vowels(rng, 50), *_read_lengthened_vowels(speech_directory, split)]
    adult_words = list(_read_words(speech_directory, split))
    labelled_sets = {
        "cries": LabelledSet(False, list(_read_cries(speech_directory, split))),
        "one-second cry excerpts": LabelledSet(False, list(_read_cries(speech_directory, split, excerpt_seconds=1))),
    }
    for is_shifted in (False, True):
        suffix = ", shifted to an infant's voice" if is_shifted else ""
        vowels = [_shift_to_infant_voice(vowel, rng) if is_shifted else vowel for vowel in adult_vowels]
        words = [_shift_to_infant_voice(word, rng) if is_shifted else word for word in adult_words]
        sustained = [_add_noise(vowel * _build_fade(len(vowel), rng.uniform(0.01, 0.08)), rng) for vowel in vowels]
        gated = [_add_noise(_apply_gate(vowel * _build_fade(len(vowel), 0.01), rng), rng) for vowel in vowels]
        labelled_sets[f"words{suffix}"] = LabelledSet(True, words)
        labelled_sets[f"sustained vowels{suffix}"] = LabelledSet(False, sustained)
        labelled_sets[f"gated vowels{suffix}"] = LabelledSet(False, gated)
    return {
        name: LabelledSet(is_canonical, [_limit_bandwidth(waveform) for waveform in waveforms])
        for name, (is_canonical, waveforms) in labelled_sets.items()
    }


def synthesise_syllables(voice, syllables, rng):
    """Synthesise pairs of (consonant controls, vowel controls), with random jitter in the vowels and durations."""
    segments = []
    for consonant, vowel in syllables:
        controls = {name: np.clip(value + rng.normal(0, 0.05), -1, 1) for name, value in vowel.items()}
        controls |= {"lungs": 0.7, "fold_tension": rng.normal(0, 0.08)}
        segments.append(voice.hold(rng.uniform(0.08, 0.12), **controls | consonant))
        segments.append(voice.hold(rng.uniform(0.15, 0.22), **controls))
    trajectory = np.concatenate([*segments, voice.hold(0.1)], axis=1).astype(float)
    return voice.synthesize(ndimage.uniform_filter1d(trajectory, 6, axis=1).round(5))[0]


def synthesise_babble(split, count=40):
    """Return three-syllable babble by kind. In variegated babble, the middle syllable's vowel and consonant differ."""
    rng = np.random.default_rng(split)
    waveforms = {"reduplicated": [], "variegated": []}
    for _ in range(count):
        voice = bk.Voice(rng.uniform(6, 14))
        outer, middle = zip(rng.permutation(CONSONANT_CONTROLS)[:2], rng.permutation(VOWEL_CONTROLS)[:2], strict=True)
        waveforms["reduplicated"].append(synthesise_syllables(voice, [outer] * 3, rng))
        waveforms["variegated"].append(synthesise_syllables(voice, [outer, middle, outer], rng))
    return waveforms


def synthesise_interrupted_vowels(split, count=40):
    """Return vowels that are interrupted by the lungs or the vocal folds, with no supraglottal movement."""
    rng = np.random.default_rng(split)
    interruptions = [{"lungs": 0}, {"fold_closure": 1}]
    waveforms = []
    for index in range(count):
        syllable = (interruptions[index % 2], rng.choice(VOWEL_CONTROLS))
        waveforms.append(synthesise_syllables(bk.Voice(rng.uniform(0, 14)), [syllable] * 3, rng))
    return waveforms


def _list_recordings(directory, split):
    return list(bk.Corpus(directory))[split::2]


def _read_words(speech_directory, split):
    """Yield the words that have a stop, an affricate or a nasal next to a vowel."""
    for recording in _list_recordings(speech_directory / "words", split):
        phones = [segment.phone for segment in recording.segments]
        adjacent_pairs = [*pairwise(phones), *pairwise(phones[::-1])]
        if any(first in _CLOSURE_PHONES and second in ARPABET_VOWELS for first, second in adjacent_pairs):
            yield recording.read(SAMPLE_RATE)


def _read_cries(speech_directory, split, excerpt_seconds=None):
    """Yield whole cries, or the louder half of each cry's consecutive excerpts."""
    for recording in _list_recordings(speech_directory / "infant_cries", split):
        samples = recording.read(SAMPLE_RATE)
        length = round(excerpt_seconds * SAMPLE_RATE) if excerpt_seconds else len(samples)
        excerpts = samples[: len(samples) // length * length].reshape(-1, length)
        levels = excerpts.std(axis=1)
        yield from excerpts[levels >= np.median(levels)]


def _read_lengthened_vowels(speech_directory, split):
    """Yield the middle 80 ms of each long monophthong, lengthened nine times by Praat."""
    for recording in _list_recordings(speech_directory / "words", split):
        for segment in recording.segments:
            if segment.phone in _MONOPHTHONGS and segment.end - segment.start > 0.2:
                midpoint = (segment.start + segment.end) / 2
                samples = recording.read(SAMPLE_RATE, midpoint - 0.06, midpoint + 0.06)
                vowel = parselmouth.Sound(samples.astype(float), SAMPLE_RATE)
                for factor in (3, 3):  # Praat's maximum factor is 3
                    vowel = call(vowel, "Lengthen (overlap-add)", *_PITCH_RANGE_HZ, factor)
                yield vowel.values[0, vowel.n_samples // 6 : -vowel.n_samples // 6]


def _synthesise_formant_vowels(rng, count):
    """Yield steady vowels with random formants, whose f0 has a glide and vibrato."""
    for _ in range(count):
        times = np.arange(round(rng.uniform(0.5, 1.2) * SAMPLE_RATE)) / SAMPLE_RATE
        log_pitch_change = rng.uniform(-0.2, 0.2) * times + 0.02 * np.sin(2 * np.pi * 5.5 * times)
        formants_hz = rng.uniform((300, 950, 2500, 3600), (850, 2300, 3100, 4200))
        yield _synthesise_source_filter(rng.uniform(100, 240) * np.exp(log_pitch_change), formants_hz, rng)


def _synthesise_source_filter(pitch_hz, formants_hz, rng):
    """Filter a noisy sawtooth, whose f0 at each sample is `pitch_hz`, with a cascade of fixed resonators."""
    phase = np.cumsum(pitch_hz) / SAMPLE_RATE
    waveform = sum(
        np.where(harmonic * pitch_hz < 7500, np.sin(2 * np.pi * harmonic * phase) / harmonic, 0)
        for harmonic in range(1, 60)
    )
    waveform = waveform + 0.02 * rng.normal(size=len(pitch_hz))
    for formant_hz in formants_hz:
        bandwidth_hz = 60 + formant_hz / 25
        pole = np.exp((-np.pi * bandwidth_hz + 2j * np.pi * formant_hz) / SAMPLE_RATE)
        waveform = signal.lfilter([abs(1 - pole) ** 2], np.poly([pole, pole.conjugate()]).real, waveform)
    return 0.3 * waveform / np.abs(waveform).max()


def _shift_to_infant_voice(samples, rng):
    """Raise the formants by 40% to 80% and the median f0 to about 400 Hz, keeping the duration."""
    formant_ratio, pitch_hz = rng.uniform((1.4, 340), (1.8, 450))
    original = parselmouth.Sound(samples.astype(float), SAMPLE_RATE)
    return call(original, "Change gender", *_PITCH_RANGE_HZ, formant_ratio, pitch_hz, 1, 1).values[0]


def _build_fade(sample_count, fade_seconds):
    """Return an envelope with a raised-cosine fade at each end."""
    distances_to_end = np.minimum(np.arange(sample_count), np.arange(sample_count)[::-1])
    return np.sin(np.pi / 2 * np.clip(distances_to_end / (fade_seconds * SAMPLE_RATE), 0, 1)) ** 2


def _apply_gate(vowel, rng):
    """Switch a vowel on and off at a syllabic rate, without changing its spectrum."""
    on_samples = round(rng.uniform(0.14, 0.3) * SAMPLE_RATE)
    off_samples = round(rng.uniform(0.05, 0.14) * SAMPLE_RATE)
    cycle = np.pad(_build_fade(on_samples, rng.choice([0.002, 0.01, 0.02, 0.04])), (0, off_samples))
    return vowel * np.resize(cycle, len(vowel))


def _add_noise(waveform, rng):
    """Pad with silence, and add white noise at 46 to 80 dB below the peak."""
    waveform = np.pad(waveform, SAMPLE_RATE // 8)
    return waveform + rng.normal(size=len(waveform)) * np.abs(waveform).max() * 10 ** -rng.uniform(2.3, 4)


def _limit_bandwidth(samples):
    return soxr.resample(soxr.resample(np.asarray(samples, np.float32), SAMPLE_RATE, 8000), 8000, SAMPLE_RATE)
