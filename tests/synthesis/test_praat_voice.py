import numpy as np
import parselmouth
import pytest

import babblekit as bk

SAMPLE_RATE = 22_050


def build_controls(frame_count, times, values_by_muscle):
    """Interpolate the named muscles between `times`, and leave the others at 0."""
    names = [control.name for control in bk.PraatVoice.controls]
    controls = np.zeros((1, frame_count, len(names)))
    for name, values in values_by_muscle.items():
        controls[0, :, names.index(name)] = np.interp(np.arange(frame_count) / 100, times, values)
    return controls


def measure_level_db(waveform, start_seconds):
    """Return the level of 30 ms of the pre-emphasised waveform."""
    excerpt = np.diff(waveform)[int(SAMPLE_RATE * start_seconds) :][:660]
    return 20 * np.log10(excerpt.std() + 1e-12)


@pytest.mark.slow
def test_praat_voice_produces_the_vowel_closure_vowel_of_strange_table_5_1():
    voice = bk.PraatVoice()
    values_by_muscle = {
        "Lungs": (0.2, 0, 0, 0),
        "Interarytenoid": (0.5, 0.5, 0.5, 0.5),
        "LevatorPalatini": (1, 1, 1, 1),
        "OrbicularisOris": (0, 0, 0.2, 0),
        "Masseter": (0, 0, 0.7, 0),
    }
    controls = build_controls(50, (0, 0.1, 0.25, 0.5), values_by_muscle)

    (waveform,) = voice.synthesize(controls)

    assert len(voice.controls) == 28
    assert len(waveform) == 11_025
    pitch_hz = parselmouth.Sound(waveform.astype(float), SAMPLE_RATE).to_pitch().selected_array["frequency"]
    assert np.mean(pitch_hz > 0) > 0.5
    assert 150 < np.median(pitch_hz[pitch_hz > 0]) < 300
    vowel_db = min(measure_level_db(waveform, 0.15), measure_level_db(waveform, 0.42))
    assert measure_level_db(waveform, 0.27) < vowel_db - 3
    feedback = voice.feel(controls)
    assert feedback.phonation[0, 15:22].min() > 0.3
    assert 22 < feedback.contact.argmax() < 33


@pytest.mark.slow
def test_praat_voice_output_is_determined_by_the_seed():
    voice = bk.PraatVoice()
    controls = build_controls(15, (0, 0.1), {"Lungs": (0.2, 0), "Interarytenoid": (0.3, 0.3)})
    waveforms = voice.synthesize(controls, seed=1)
    assert np.array_equal(voice.synthesize(controls, seed=1), waveforms)
    assert not np.array_equal(voice.synthesize(controls, seed=2), waveforms)


@pytest.mark.slow
def test_praat_voice_of_a_child_is_stable():
    space = bk.MotorSpace(bk.PraatVoice(12), 0.2)
    waveforms = space.voice.synthesize(space.interpolate_controls((space.low + space.high)[None] / 2))
    assert np.isfinite(waveforms).all()
    assert waveforms.any()
