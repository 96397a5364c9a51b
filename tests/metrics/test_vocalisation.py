import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from labelled_vocalisations import (
    CONSONANT_CONTROLS,
    HELD_OUT_SPLIT,
    VOWEL_CONTROLS,
    build_labelled_sets,
    synthesise_syllables,
)

import babblekit as bk
from babblekit.features.dsp import SAMPLE_RATE

VOWEL_A, _, VOWEL_U = VOWEL_CONTROLS
LABIAL_STOP, ALVEOLAR_STOP, *_ = CONSONANT_CONTROLS


def synthesise_with_fixed_seed(voice, syllables):
    return synthesise_syllables(voice, syllables, np.random.default_rng(0))


@pytest.fixture(scope="module")
def voice():
    return bk.Voice(9)


@pytest.fixture(scope="module")
def reduplicated_babble(voice):
    return synthesise_with_fixed_seed(voice, [(LABIAL_STOP, VOWEL_A)] * 3)


@pytest.mark.slow
def test_classify_reaches_its_documented_accuracy_on_each_held_out_set(shared_directory):
    for name, (is_canonical, waveforms) in build_labelled_sets(shared_directory / "speech", HELD_OUT_SPLIT).items():
        predictions = np.array([bk.classify(waveform, SAMPLE_RATE).type == "canonical" for waveform in waveforms])
        min_accuracy = 0.85 if name == "one-second cry excerpts" else 0.9  # the manual reports this exception
        assert np.mean(predictions == is_canonical) >= min_accuracy, name


def test_classify_labels_a_voiceless_vowel_silent(voice):
    (waveform,) = voice.synthesize(voice.hold(0.8, lungs=0.7, fold_closure=0))
    assert bk.classify(waveform, SAMPLE_RATE).type == "silent"


def test_classify_labels_a_sustained_vowel_coo_and_measures_its_pitch(voice):
    (waveform,) = voice.synthesize(voice.hold(0.8, lungs=0.7, **VOWEL_A))

    vocalisation = bk.classify(waveform, SAMPLE_RATE)

    assert (vocalisation.type, vocalisation.kind) == ("coo", None)
    assert vocalisation.pitch_hz == pytest.approx(voice.pitch_hz, rel=0.02)


def test_classify_labels_a_vowel_interrupted_by_the_lungs_coo(voice):
    assert bk.classify(synthesise_with_fixed_seed(voice, [({"lungs": 0}, VOWEL_A)] * 3), SAMPLE_RATE).type == "coo"


def test_classify_labels_a_glide_marginal(voice):
    start_controls = voice.hold(0.01, lungs=0.7, **VOWEL_A)[0, 0]
    end_controls = voice.hold(0.01, lungs=0.7, **VOWEL_U)[0, 0]
    trajectory = np.pad(np.linspace(start_controls, end_controls, 20), ((30, 30), (0, 0)), "edge")
    (waveform,) = voice.synthesize(trajectory[None])
    assert bk.classify(waveform, SAMPLE_RATE).type == "marginal"


def test_classify_labels_repeated_syllables_reduplicated_and_counts_them(reduplicated_babble):
    vocalisation = bk.classify(reduplicated_babble, SAMPLE_RATE)
    assert (vocalisation.kind, vocalisation.syllables, vocalisation.closures) == ("reduplicated", 3, 2)


def test_classify_labels_different_syllables_variegated(voice):
    waveform = synthesise_with_fixed_seed(voice, [(LABIAL_STOP, VOWEL_A), (ALVEOLAR_STOP, VOWEL_U)])
    assert bk.classify(waveform, SAMPLE_RATE).kind == "variegated"


@given(gain=st.floats(0.05, 5), rate=st.sampled_from([8000, 16_000, 44_100]), padding=st.integers(0, 8000))
def test_classify_is_invariant_to_gain_sampling_rate_and_padding(reduplicated_babble, gain, rate, padding):
    waveform = soxr.resample(gain * np.pad(reduplicated_babble, padding), SAMPLE_RATE, rate)

    vocalisation = bk.classify(waveform, rate)

    assert (vocalisation.type, vocalisation.kind) == ("canonical", "reduplicated")


@given(st.integers(1, 3000), st.floats(0, 1))
def test_classify_labels_noise_of_any_length_silent(sample_count, noise_std):
    noise = np.random.default_rng(sample_count).normal(size=sample_count) * noise_std
    assert bk.classify(noise, SAMPLE_RATE).type == "silent"


def test_classify_study_reports_the_canonical_proportion_and_overlong_clips(reduplicated_babble, tmp_path):
    waveforms = {"a": reduplicated_babble, "b": np.zeros(99), "long": np.zeros(61 * SAMPLE_RATE)}
    for name, waveform in waveforms.items():
        soundfile.write(tmp_path / f"{name}.wav", waveform, SAMPLE_RATE)

    with pytest.raises(bk.BabblekitError, match=r"long\.wav.*one file for each"):
        bk.studies.classify(tmp_path)
    result = bk.studies.classify(tmp_path, skip_bad=True)

    assert result.tables["vocalisations"]["type"].tolist() == ["canonical", "silent"]
    assert result.headline["canonical_share"] == 0.5
    page = result.html()
    assert "not been validated" in page
    assert "long.wav" in page
