import copy

import numpy as np
import parselmouth
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import babblekit as bk
from babblekit.synthesis.articulation import CONTROL_HIGH, CONTROL_INDEX, CONTROL_LOW, CONTROLS
from babblekit.synthesis.transfer_function import FREQUENCY_GRID, compute_static_spectra
from babblekit.synthesis.tube import Tube

SAMPLE_RATE = 16_000
HOP_LENGTH = 160
SPEED_OF_SOUND_CM_PER_SECOND = 35_000
WHISPER = {"lungs": 0.7, "fold_closure": 0}


@pytest.fixture(params=[0, None], ids=["infant", "adult"])
def voice(request):
    return bk.Voice(request.param)


def measure_spectrum(voice, **pose):
    """Return the frequencies in Hz and the long-term spectrum in dB of a sustained pose."""
    waveform = voice.synthesize(voice.hold(12, **pose))[0, SAMPLE_RATE // 10 :]
    frequencies, power = signal.welch(waveform, voice.sample_rate, nperseg=512, nfft=8192, detrend=False)
    return frequencies, 10 * np.log10(power)


def measure_resonances(voice, **pose):
    """Return the peaks in Hz of the pre-emphasised spectrum, at an f0 of 20 Hz so that no harmonic biases them."""
    low_pitched_voice = copy.copy(voice)
    low_pitched_voice.tube = Tube(voice.tube.anatomy._replace(pitch_hz=20), voice.config)
    (waveform,) = low_pitched_voice.synthesize(voice.hold(2, lungs=0.7, fold_closure=0.8, fold_firmness=1, **pose))
    frequencies, power = signal.welch(np.diff(waveform), SAMPLE_RATE, nperseg=640, noverlap=600, nfft=SAMPLE_RATE)
    peak_indices, _ = signal.find_peaks(10 * np.log10(power), prominence=6)
    peak_frequencies = frequencies[peak_indices]
    return peak_frequencies[peak_frequencies > 200]


def measure_level_db(waveform):
    return 20 * np.log10(waveform.std() + 1e-12)


def track_pitch(waveform):
    return parselmouth.Sound(waveform.astype(float), SAMPLE_RATE).to_pitch(None, 50, 1200).selected_array["frequency"]


def hold_each(voice, seconds, poses):
    return np.concatenate([voice.hold(seconds, **pose) for pose in poses])


def test_voice_at_rest_resonates_at_odd_quarter_wavelengths(voice):
    assert np.ptp(voice.widths(voice.hold(0.1))) < 1e-6
    expected = np.array([1, 3, 5]) * SPEED_OF_SOUND_CM_PER_SECOND / (4 * voice.tract_cm)
    assert measure_resonances(voice)[:3] == pytest.approx(expected, rel=0.03)


def test_voice_formants_scale_inversely_with_tract_length(voice):
    longer_voice = bk.Voice(voice.age_months, tract_cm=1.25 * voice.tract_cm)
    ratios = measure_resonances(voice, jaw=0.6)[:2] / measure_resonances(longer_voice, jaw=0.6)[:2]
    assert ratios == pytest.approx(1.25, rel=0.02)


@pytest.mark.parametrize("pose", [{"tongue_front": 0.5}, {"tongue_root": 0.5}, {"tongue_back": 0.5}])
def test_voice_resonances_match_the_chain_matrix_reference(voice, pose):
    areas = voice.widths(voice.hold(0.1, **pose))[0, 0] ** 2
    # Each section is split into 10. The end correction, 1.314 sections at rest, extends the area of the lips.
    end_correction = np.full(round(13.14 * areas[-1] ** 0.5), areas[-1])
    fine_areas = np.append(np.repeat(areas, 10), end_correction)
    expected = reference.compute_tube_resonances(fine_areas, voice.tract_cm * len(fine_areas) / 253.14)
    assert measure_resonances(voice, **pose)[:2] == pytest.approx(expected[:2], rel=0.05)


def test_voice_nasal_murmur_has_an_antiresonance(voice):
    """With the lips closed, the oral cavity is a side branch with a zero near its quarter-wavelength frequency."""
    frequencies, oral_db = measure_spectrum(voice, **WHISPER)
    _, nasal_db = measure_spectrum(voice, **WHISPER, velum=1, lip_closure=1)
    oral_cavity_cm = voice.tract_cm * (1 - voice.tube.anatomy.pharynx_fraction)
    expected_hz = SPEED_OF_SOUND_CM_PER_SECOND / (4 * oral_cavity_cm)
    is_near = (frequencies > 0.9 * expected_hz) & (frequencies < 1.7 * expected_hz)
    assert nasal_db[is_near].min() < oral_db[is_near].min() - 10
    assert 0 < nasal_db[is_near].argmin() < is_near.sum() - 1


@pytest.mark.parametrize("articulator", ["lip_closure", "tongue_tip", "tongue_dorsum"])
def test_voice_closure_silences_the_mouth_and_registers_contact(voice, articulator):
    vowel = {"lungs": 0.7}
    stop = {**vowel, articulator: 1}
    nasal = {**stop, "velum": 1}
    controls = hold_each(voice, 0.3, [vowel, stop, nasal])

    vowel_db, stop_db, nasal_db = map(measure_level_db, voice.synthesize(controls))
    assert stop_db < vowel_db - 50
    assert nasal_db > vowel_db - 10
    feedback = voice.feel(controls)
    assert feedback.contact[:, -1].tolist() == [0, 1, 1]
    assert (feedback.phonation[:, -1] > 0.3).tolist() == [True, False, True]
    assert feedback.effort[0, 0] < feedback.effort[1, 0] < feedback.effort[2, 0]


def test_voice_phonates_only_with_lung_pressure_and_adducted_folds(voice):
    poses = [{"lungs": 0.7}, {"lungs": 0}, WHISPER, {"lungs": 0.7, "fold_closure": 1}]
    voiced, unpressurised, whispered, pressed = voice.synthesize(hold_each(voice, 0.5, poses))
    assert np.median(track_pitch(voiced)) == pytest.approx(voice.pitch_hz, rel=0.01)
    assert not unpressurised.any()
    assert np.mean(track_pitch(whispered) > 0) < 0.1
    assert measure_level_db(whispered) < measure_level_db(voiced) - 8
    assert measure_level_db(pressed) < measure_level_db(voiced) - 30


def test_voice_constriction_produces_frication(voice):
    fricative, aspiration = voice.synthesize(hold_each(voice, 0.3, [{**WHISPER, "tongue_blade": 0.7}, WHISPER]))
    assert measure_level_db(fricative) > measure_level_db(aspiration) + 3


def test_voice_stop_release_produces_a_burst(voice):
    closure = voice.hold(0.2, lungs=0.7, fold_closure=0.2, tongue_blade=1)
    release = voice.hold(0.2, lungs=0.7, fold_closure=0.2)
    (waveform,) = voice.synthesize(np.concatenate([closure, release], axis=1))
    levels_db = [measure_level_db(frame) for frame in waveform.reshape(-1, HOP_LENGTH)]
    assert max(levels_db[20:25]) > max(*levels_db[:20], *levels_db[30:]) + 4


def test_widths_attenuate_commands_that_alternate_every_frame(voice):
    def measure_lip_excursion(half_period_frames):
        controls = voice.hold(1)
        controls[0, :, CONTROL_INDEX["jaw"]] = np.where(np.arange(100) // half_period_frames % 2, 1, -1)
        return np.ptp(voice.widths(controls)[0, 50:, -1])

    assert measure_lip_excursion(1) < 0.06 * measure_lip_excursion(12)


@given(st.integers(0, 2**32), st.integers(1, 30), st.booleans(), st.floats(0, 300))
def test_synthesize_is_bounded_for_any_valid_controls(seed, frames_per_value, use_extremes, age_months):
    fractions = np.random.default_rng(seed).random((5, 60 // frames_per_value, len(CONTROLS)))
    fractions = fractions.repeat(frames_per_value, axis=1)
    if use_extremes:
        fractions = fractions.round()
    waveforms = bk.Voice(age_months).synthesize(CONTROL_LOW + (CONTROL_HIGH - CONTROL_LOW) * fractions)
    assert waveforms.shape == (5, fractions.shape[1] * HOP_LENGTH)
    assert np.abs(waveforms).max() < 20


def test_synthesize_depends_on_the_seed_and_not_on_the_batch_or_later_frames(voice):
    controls = np.random.default_rng(1).uniform(CONTROL_LOW, CONTROL_HIGH, (19, 35, len(CONTROLS))).repeat(10, axis=1)
    batch = voice.synthesize(controls, seed=3)
    for index in (0, 17):
        (prefix,) = voice.synthesize(controls[index : index + 1, :230], seed=3)
        np.testing.assert_allclose(prefix, batch[index, : 230 * HOP_LENGTH], atol=1e-4)
    assert np.abs(voice.synthesize(controls, seed=4) - batch).max() > 1e-3


@pytest.mark.parametrize(
    "pose",
    [
        {},
        {"velum": 0.6, "jaw": 1},
        {"velum": 1, "lip_closure": 1},
        {"fold_closure": 0, "tongue_tip": 0.55},
        {"fold_closure": 0.5, "tongue_blade": 0.7, "velum": 0.2},
        {"fold_firmness": -1, "epilarynx": 0.7},
    ],
)
def test_synthesize_matches_the_static_spectrum_of_a_sustained_pose(voice, pose):
    pose = {"lungs": 0.7, "fold_tension": -1, **pose}  # a low f0 samples the spectrum densely
    frequencies, actual_db = measure_spectrum(voice, **pose)
    static_spectrum = compute_static_spectra(voice.tube, voice.hold(0.01, **pose)[0, 0]).sum(axis=0)
    expected_power = np.interp(frequencies, FREQUENCY_GRID, static_spectrum)
    filterbank = np.maximum(1 - np.abs(frequencies - np.arange(1000, 6500, 250)[:, None]) / 500, 0)
    errors_db = 10 * np.log10(filterbank @ 10 ** (actual_db / 10) / (filterbank @ expected_power))
    assert np.abs(errors_db).max() < 2


@pytest.mark.slow
def test_synthesize_adds_no_zipper_noise_while_the_tract_moves():
    voice = bk.Voice()
    pose = {"lungs": 0.7, "fold_firmness": -1, "fold_closure": 0.8}
    controls = voice.hold(12, **pose)
    controls[0, :, CONTROL_INDEX["jaw"]] = 0.4 * np.sin(np.arange(1200) / 3)
    frequencies, moving_power = signal.welch(voice.synthesize(controls)[0], SAMPLE_RATE, nperseg=512, nfft=8192)
    _, static_db = measure_spectrum(voice, **pose)
    is_high = (frequencies > 3000) & (frequencies < 7000)
    assert 10 * np.log10(moving_power[is_high].max()) < static_db[is_high].max() + 3


def test_hold_refuses_an_unknown_control():
    with pytest.raises(bk.BabblekitError, match="no control 'jaws'"):
        bk.Voice().hold(0.1, jaws=1)
