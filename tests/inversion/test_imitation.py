from importlib import resources

import numpy as np
import parselmouth
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import babblekit as bk
from babblekit.inversion.imitation import split_into_chunks
from babblekit.metrics.prosody import compute_prosodic_similarity
from babblekit.synthesis.articulation import CONTROL_HIGH, CONTROL_INDEX, CONTROL_LOW

SAMPLE_RATE = 16_000
HOP_LENGTH = 160
SENTENCE, _ = soundfile.read(resources.files("babblekit") / "data/demo/man/sentence_02.flac", dtype="float32")


def measure_formants(waveform, tract_cm):
    """Return the median F1 and F2 in Hz."""
    formant_spacing_hz = 17_500 / tract_cm
    ceiling_hz = min(5 * formant_spacing_hz, 8000)
    formant_count = round(2 * ceiling_hz / formant_spacing_hz) / 2
    formants = parselmouth.Sound(waveform.astype(float), SAMPLE_RATE).to_formant_burg(0.01, formant_count, ceiling_hz)
    values = [[formants.get_value_at_time(formant, time) for formant in (1, 2)] for time in formants.ts()]
    return np.median(values, axis=0)


def extract_phone_midpoints(recordings, waveforms):
    """Return the features of `waveforms` at the midpoint of each phone of `recordings`, and the phone labels."""
    representation = bk.AdaptedMfcc(warp=False)
    state = representation.adapt(waveforms, SAMPLE_RATE)
    features = []
    labels = []
    for recording, waveform in zip(recordings, waveforms, strict=True):
        frames = representation.embed(waveform, SAMPLE_RATE, state)
        segments = [segment for segment in recording.segments if segment.phone != "sil"]
        features.append(frames.values[frames.index([(segment.start + segment.end) / 2 for segment in segments])])
        labels += [segment.phone for segment in segments]
    return np.concatenate(features), labels


@pytest.mark.slow
def test_imitate_preserves_phones_for_a_classifier_trained_on_real_speech(shared_directory):
    recordings = bk.Corpus(shared_directory / "speech/arctic/bdl").recordings
    train_recordings = recordings[:200]
    test_recordings = recordings[-6:]
    train_waveforms = [recording.read(SAMPLE_RATE) for recording in train_recordings]
    classifier = bk.MemoryBased().fit(*extract_phone_midpoints(train_recordings, train_waveforms))
    originals = [recording.read(SAMPLE_RATE) for recording in test_recordings]

    imitations = [bk.imitate(original, SAMPLE_RATE, bk.Voice(sex="male")).sound for original in originals]

    imitation_accuracy = classifier.score(*extract_phone_midpoints(test_recordings, imitations))
    original_accuracy = classifier.score(*extract_phone_midpoints(test_recordings, originals))
    assert imitation_accuracy > 0.8 * original_accuracy > 0.5


def test_imitate_scales_pitch_and_formants_to_a_child_anatomy():
    man = bk.Voice(sex="male")
    child = bk.Voice(60)
    (vowel,) = man.synthesize(man.hold(0.6, lungs=0.7, tongue_root=0.4, jaw=0.5))

    imitation = bk.imitate(vowel, SAMPLE_RATE, child).sound

    pitch_hz = compute_prosodic_similarity(vowel, imitation)["imitation_pitch_hz"]
    assert pitch_hz == pytest.approx(child.pitch_hz, rel=0.03)
    ratios = measure_formants(imitation, child.tract_cm) / measure_formants(vowel, man.tract_cm)
    assert ratios == pytest.approx(man.tract_cm / child.tract_cm, rel=0.12)


def test_imitate_compensates_for_the_source_gain_in_the_config():
    default_voice = bk.Voice()
    louder_voice = bk.Voice(config={"voicing_gain": 8 * default_voice.config.voicing_gain})
    (vowel,) = default_voice.synthesize(default_voice.hold(0.3, lungs=0.7, jaw=0.5))

    default_imitation = bk.imitate(vowel, SAMPLE_RATE, default_voice)
    louder_imitation = bk.imitate(vowel, SAMPLE_RATE, louder_voice)

    default_lungs = np.median(default_imitation.controls[:, CONTROL_INDEX["lungs"]])
    louder_lungs = np.median(louder_imitation.controls[:, CONTROL_INDEX["lungs"]])
    assert louder_lungs < 0.7 * default_lungs
    assert louder_imitation.sound.std() == pytest.approx(default_imitation.sound.std(), rel=0.2)


@pytest.mark.slow
def test_imitate_joins_the_chunks_of_long_input_identically_for_any_job_count():
    pause = np.zeros(8 * SAMPLE_RATE, np.float32)
    samples = np.concatenate([SENTENCE, pause, SENTENCE, SENTENCE[:12_345]])
    chunks = split_into_chunks(samples, bk.Voice())
    assert len(chunks) > 2
    assert max(len(chunk.samples) for chunk in chunks) < 6 * SAMPLE_RATE

    controls, waveform = bk.imitate(samples, SAMPLE_RATE)

    assert 0 <= len(waveform) - len(samples) < HOP_LENGTH
    pause_interior = waveform[len(SENTENCE) + SAMPLE_RATE // 2 :][: 7 * SAMPLE_RATE]
    assert np.abs(pause_interior).max() < 1e-3
    similarity = compute_prosodic_similarity(samples, waveform)
    assert similarity["loudness_correlation"] > 0.95
    assert similarity["melody_correlation"] > 0.9
    assert np.array_equal(bk.imitate(samples, SAMPLE_RATE, jobs=2).controls, controls)


@pytest.mark.parametrize("samples", [np.zeros(1), np.zeros(8000), np.full(8000, 0.3), 1e-4 * np.sin(np.arange(8000))])
def test_imitate_returns_silence_for_silent_input(samples):
    assert not bk.imitate(samples, SAMPLE_RATE).sound.any()


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.integers(1, 6000), st.sampled_from(["noise", "click", "tone", "square"]), st.floats(-60, 20), st.floats(0, 300)
)
def test_imitate_returns_valid_controls_for_any_signal(sample_count, signal_type, level_db, age_months):
    rng = np.random.default_rng(sample_count)
    indices = np.arange(sample_count)
    tone = np.sin(indices * rng.uniform(0.01, 3))
    signals = {
        "noise": rng.normal(size=sample_count),
        "click": indices == sample_count // 2,
        "tone": tone,
        "square": tone > 0,
    }
    voice = bk.Voice(age_months // 100 * 100)  # few distinct ages, because each needs its own codebook

    controls, waveform = bk.imitate(10 ** (level_db / 20) * signals[signal_type], SAMPLE_RATE, voice)

    assert ((controls >= CONTROL_LOW) & (controls <= CONTROL_HIGH)).all()
    assert np.abs(waveform).max() < 4
