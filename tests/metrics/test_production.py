import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import babblekit as bk
from babblekit.inversion.codebook import compute_static_spectra
from babblekit.inversion.target import FREQUENCY_GRID
from babblekit.metrics import production
from babblekit.synthesis.articulation import CONTROL_HIGH, CONTROL_INDEX, CONTROL_LOW, CONTROL_REST

SPEED_OF_SOUND_CM_PER_SECOND = 35_000
SLICES_PER_SECTION = 10
END_CORRECTION_SLICES = 13.14  # at the lips' resting width


def draw_poses(count, std, **fixed_controls):
    """Return Gaussian poses around rest, shape (count, n_controls), with `fixed_controls` set in all of them."""
    poses = CONTROL_REST + np.random.default_rng(0).normal(0, std, (count, len(CONTROL_REST)))
    poses = np.clip(poses, CONTROL_LOW, CONTROL_HIGH).astype(np.float32)
    for name, value in fixed_controls.items():
        poses[:, CONTROL_INDEX[name]] = value
    return poses


def compute_reference_formants(widths, tract_cm):
    """Return F1 and F2 of a tube with these section widths, lengthened by the end correction at the lips."""
    slice_counts = np.full(len(widths), SLICES_PER_SECTION)
    slice_counts[-1] += round(END_CORRECTION_SLICES * widths[-1])
    areas = np.repeat(widths**2, slice_counts)
    resting_slice_count = SLICES_PER_SECTION * len(widths) + END_CORRECTION_SLICES
    return reference.compute_tube_resonances(areas, len(areas) * tract_cm / resting_slice_count)[:2]


@pytest.mark.parametrize(
    ("constriction", "expected_consonant"),
    [
        ({"lip_closure": 1}, ("labial", "stop")),
        ({"lip_closure": 1, "velum": 1}, ("labial", "nasal")),
        ({"tongue_tip": 1}, ("alveolar", "stop")),
        ({"tongue_tip": 0.56}, ("alveolar", "fricative")),
        ({"tongue_dorsum": 1}, ("velar", "stop")),
    ],
)
def test_count_consonants_finds_place_and_manner(constriction, expected_consonant):
    voice = bk.Voice(9)
    syllable = [voice.hold(0.12, lungs=0.7, **constriction), voice.hold(0.2, lungs=0.7)]

    assert production.count_consonants(voice, np.concatenate(syllable * 2, axis=1)) == {expected_consonant: 2}


def test_count_consonants_calls_no_closure_below_the_velum_nasal():
    voice = bk.Voice(9)
    closure = voice.hold(0.15, lungs=0.7, velum=1, pharynx=1, tongue_root=1, jaw=1, epilarynx=1)

    counts = production.count_consonants(voice, np.concatenate([closure, voice.hold(0.2, lungs=0.7)], axis=1))

    assert {manner for place, manner in counts if place == "pharyngeal"} in ({"stop"}, {"fricative"})


@given(age_months=st.integers(0, 12), tension=st.floats(-1, 1), firmness=st.floats(-1, 1))
def test_measure_formants_gives_a_uniform_tube_at_rest_with_any_larynx(age_months, tension, firmness):
    voice = bk.Voice(age_months)
    controls = voice.hold(0.2, lungs=0.7, fold_tension=tension, fold_firmness=firmness)

    expected = np.array([1, 3]) * SPEED_OF_SOUND_CM_PER_SECOND / (4 * voice.tract_cm)
    np.testing.assert_allclose(production.measure_formants(voice, controls)[0], expected, rtol=0.07)


def test_measure_formants_never_reports_f2_as_f1():
    poses = draw_poses(400, 0.4, lungs=0.7, fold_closure=0.65)

    f1_hz = production.measure_formants(bk.Voice(6), poses[:, None])[:, 0]

    assert np.isfinite(f1_hz).sum() > 100
    assert np.nanmax(f1_hz) < 2000


@pytest.mark.slow
def test_measure_formants_matches_the_synthesiser_spectrum_and_skips_no_resonance():
    voice = bk.Voice(6)
    poses = draw_poses(200, 0.35, lungs=0.7, fold_closure=0.65, velum=0, fold_tension=-1)

    formants = production.measure_formants(voice, poses[:, None])

    is_vowel = np.isfinite(formants[:, 1])
    vowel_widths = voice.widths(poses[is_vowel, None])[:, 0]
    spectra = compute_static_spectra(voice.tube, poses[is_vowel])[0]
    peak_errors = []
    for (f1_hz, f2_hz), widths, spectrum in zip(formants[is_vowel], vowel_widths, spectra, strict=True):
        np.testing.assert_allclose([f1_hz, f2_hz], compute_reference_formants(widths, voice.tract_cm), rtol=0.06)
        peak_frequencies = FREQUENCY_GRID[signal.find_peaks(spectrum)[0]]
        peak_errors.append(np.abs(peak_frequencies / f2_hz - 1).min())
    assert is_vowel.sum() > 100
    assert np.median(peak_errors) < 0.02
