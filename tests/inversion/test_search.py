import functools

import numpy as np
import pandas as pd
import parselmouth
import pytest

import babblekit as bk
from babblekit.inversion.search import apply_crossover
from babblekit.synthesis.controls import GROUPS

SAMPLE_RATE = 16_000
VOICE = bk.Voice()
SPACE = bk.MotorSpace(VOICE, 0.2, (0, 0.15))


@pytest.fixture(scope="module")
def vowel_fitness():
    (target,) = VOICE.synthesize(VOICE.hold(0.2, lungs=0.7, tongue_front=0.7, jaw=-0.2))
    return bk.fitness.nearness(target, SAMPLE_RATE)


@pytest.mark.parametrize(
    ("search", "options"), [(bk.genetic_search, {}), (bk.genetic_search, {"crossover": False}), (bk.cma_search, {})]
)
@pytest.mark.slow
def test_search_outperforms_a_random_fitness_and_is_reproducible(search, options, vowel_fitness):
    run_search = functools.partial(search, SPACE, population=48, generations=20, **options)

    result = run_search(vowel_fitness)

    assert result.fitness == result.history.max() > 1.1 * result.history[0]
    random_result = run_search(bk.fitness.chance())
    assert result.fitness > 1.3 * vowel_fitness(random_result.sound[None], SAMPLE_RATE)[0]
    assert ((result.pool >= SPACE.low) & (result.pool <= SPACE.high)).all()
    np.testing.assert_allclose(VOICE.synthesize(result.controls[None])[0], result.sound, atol=1e-5)
    assert np.array_equal(run_search(vowel_fitness).gesture, result.gesture)


def test_apply_crossover_exchanges_complementary_segments():
    pair_count = 100
    parents = np.concatenate([np.zeros((pair_count, 3, 4)), np.ones((pair_count, 3, 4))])

    children = apply_crossover(parents, np.random.default_rng(0))

    genomes = children.transpose(0, 2, 1).reshape(2 * pair_count, -1)
    np.testing.assert_array_equal(genomes[:pair_count] + genomes[pair_count:], 1)
    cut_counts = np.count_nonzero(np.diff(genomes, axis=1), axis=1)
    assert cut_counts.max() == 2  # two-point crossover; 0 if no genes were exchanged
    # The first child keeps its own zeros in one central segment, and receives both ends.
    zero_run_counts = (np.diff(genomes[:pair_count], axis=1, prepend=1) == -1).sum(axis=1)
    assert zero_run_counts.max() == 1


def test_annealed_search_unlocks_one_group_per_stage_and_then_restricts_it(vowel_fitness):
    results = bk.annealed_search(SPACE, vowel_fitness, population=24, cooing=4, generations=4)

    assert tuple(results) == GROUPS[1:]
    control_groups = np.array([control.group for control in VOICE.controls])
    rest_values = np.array([control.rest for control in VOICE.controls])
    for group, result in results.items():
        is_locked = np.isin(control_groups, GROUPS[GROUPS.index(group) + 1 :])
        is_in_group = control_groups == group
        assert (result.pool[..., is_locked] == rest_values[is_locked]).all()
        assert np.ptp(result.pool[..., is_in_group], axis=0).max() > 0
        margin = 0.05 if group == "larynx" else 0.1
        assert np.abs(results["lips"].gesture - result.gesture)[:, is_in_group].max() <= margin + 1e-9
    assert results["lips"].fitness > results["jaw"].fitness


@pytest.mark.slow
def test_genetic_search_drives_the_praat_voice():
    space = bk.MotorSpace(bk.PraatVoice(), 0.2)
    result = bk.genetic_search(space, bk.fitness.loudness, population=2, generations=1)
    assert result.fitness > 0
    first_frame = dict(zip((control.name for control in space.voice.controls), result.controls[0], strict=True))
    assert first_frame["Lungs"] == pytest.approx(0.2)
    assert first_frame["Interarytenoid"] == pytest.approx(0.5)


@pytest.mark.parametrize(("scores", "message"), [([1], r"got shape \(1,\)"), ([1, np.nan], "NaN")])
def test_genetic_search_refuses_invalid_scores(scores, message):
    with pytest.raises(bk.BabblekitError, match=message):
        bk.genetic_search(SPACE, lambda waveforms, rate: scores, population=2)


@pytest.mark.parametrize("options", [{"times": (0, 200)}, {"ranges": {"jaws": (0, 1)}}, {"ranges": {"jaw": (0, 2)}}])
def test_motor_space_refuses_invalid_times_and_ranges(options):
    with pytest.raises(bk.BabblekitError):
        bk.MotorSpace(VOICE, **options)


def score_formants(waveforms, rate, *, target_hz, ceiling_hz):
    """Return minus the larger relative error of F1 and F2 in each waveform."""
    tracks = [parselmouth.Sound(waveform, rate).to_formant_burg(0.01, 5, ceiling_hz) for waveform in waveforms]
    formants_hz = np.array([[track.get_value_at_time(formant, 0.04) for formant in (1, 2)] for track in tracks])
    return -np.nan_to_num(np.abs(formants_hz / target_hz - 1).max(axis=1), nan=9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("group", "voice_arguments"),
    [("man", {"sex": "male"}), ("woman", {"sex": "female"}), ("child", {"age_months": 132})],
)
def test_cma_search_reaches_the_corner_vowels_of_hillenbrand(shared_directory, group, voice_arguments):
    table = pd.read_csv(shared_directory / "speech/vowel_formants/hillenbrand_1995.csv")
    mean_formants = table[table["group"] == group].groupby("arpabet")[["f1_hz", "f2_hz"]].mean()
    voice = bk.Voice(**voice_arguments)
    modal_oral_ranges = {"fold_closure": (0.65, 0.65), "fold_tension": (0, 0), "fold_firmness": (0, 0), "velum": (0, 0)}
    space = bk.MotorSpace(voice, 0.07, ranges=modal_oral_ranges)
    for target_hz in mean_formants.loc[["IY", "AA", "UW"]].to_numpy():
        fitness = functools.partial(score_formants, target_hz=target_hz, ceiling_hz=85_000 / voice.tract_cm)
        assert bk.cma_search(space, fitness, generations=10).fitness > -0.1
