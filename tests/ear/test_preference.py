import pytest
from ear.signals import read_speech

from babblekit.config.ear import PreferenceConfig
from babblekit.ear import preference
from babblekit.ear.frontend import describe_utterance
from babblekit.ear.vad import Span

CONFIG = PreferenceConfig()


def describe_speaker(speaker):
    return [describe_utterance(read_speech(speaker, index), Span(0, 2, "home")) for index in range(12)]


@pytest.fixture(scope="module")
def male_utterances():
    return describe_speaker("man")


@pytest.fixture(scope="module")
def female_utterances():
    return describe_speaker("woman")


def test_compute_sampling_weights_favours_the_dominant_speaker_and_a_high_pitch(male_utterances, female_utterances):
    voiceprint = preference.find_dominant_speaker(male_utterances + female_utterances[:5], CONFIG)
    utterances = [male_utterances[0], female_utterances[0], female_utterances[0]._replace(pitch_hz=350)]

    dominant, other, infant_directed = preference.compute_sampling_weights(utterances, voiceprint, CONFIG)

    assert dominant > other
    assert infant_directed > other


def test_assign_voice_names_splits_only_a_speaker_with_a_wide_pitch_range(male_utterances, female_utterances):
    names = preference.assign_voice_names(male_utterances[:10] + female_utterances, CONFIG)
    assert names == ["home (low)"] * 10 + ["home (high)"] * 12
    assert set(preference.assign_voice_names(male_utterances[:10], CONFIG)) == {"home"}
