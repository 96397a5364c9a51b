import numpy as np
import pytest
import soundfile
from ear.signals import RATE, list_recordings

import babblekit as bk
from babblekit.ear import vad
from babblekit.ear.frontend import describe_utterance


def mark_frames(spans):
    """Return a flag for each 10 ms of a 30 s recording."""
    is_speech = np.zeros(3001, bool)
    for span in spans:
        is_speech[round(100 * span.start) : round(100 * span.end)] = True
    return is_speech


def test_overhear_finds_a_sentence_across_a_block_boundary_and_ignores_noise(tmp_path):
    sentence = list_recordings("man")[1].read(RATE)
    waveform = np.random.default_rng(0).normal(0, 0.003, 50 * RATE)
    waveform[32 * RATE :][: len(sentence)] += sentence
    waveform[5 * RATE : 9 * RATE] *= 30
    soundfile.write(tmp_path / "day.mp3", waveform, RATE)
    recording = bk.Corpus(tmp_path)[0]

    (utterance,) = bk.Chain().overhear(recording)
    all_audio = bk.Chain(detector=vad.detect_all_frames).overhear(recording)

    assert (utterance.start, utterance.end) == pytest.approx((32, 32 + len(sentence) / RATE), abs=0.35)
    assert sum(chunk.seconds for chunk in all_audio) == pytest.approx(50, abs=0.1)


@pytest.mark.slow
def test_overhear_reaches_a_frame_f1_of_90_percent_on_meetings(shared_directory):
    true_positive_count = 0
    marked_count = 0
    for recording in bk.Corpus(shared_directory / "speech/meetings"):
        expected = mark_frames(recording.turns)
        recording.turns = []
        actual = mark_frames(bk.Chain().overhear(recording))
        true_positive_count += (expected & actual).sum()
        marked_count += expected.sum() + actual.sum()
    assert 2 * true_positive_count / marked_count > 0.9


@pytest.mark.slow
def test_overhear_selects_under_5_percent_of_non_speech(shared_directory):
    corpus = bk.Corpus(shared_directory / "speech/non_speech")
    recordings = [recording for recording in corpus if "cry" not in recording.name]
    seconds = sum(utterance.seconds for recording in recordings for utterance in bk.Chain().overhear(recording))
    assert seconds < 0.05 * sum(recording.duration for recording in recordings)


def test_describe_utterance_measures_rhythm_from_vowel_durations():
    voice = bk.Voice()

    def measure_rhythm(vowel_durations):
        controls = []
        for seconds in vowel_durations:
            controls += [voice.hold(seconds, lungs=0.7), voice.hold(0.12, lungs=0)]
        return describe_utterance(voice.synthesize(np.concatenate(controls, axis=1))[0], vad.Span(0, 0)).rhythm

    even_vocalic_fraction, _, even_npvi = measure_rhythm([0.2] * 10)
    _, _, alternating_npvi = measure_rhythm([0.3, 0.1] * 5)

    assert even_vocalic_fraction == pytest.approx(0.2 / 0.32, abs=0.08)
    assert even_npvi < 0.1
    assert alternating_npvi == pytest.approx(1, abs=0.15)
