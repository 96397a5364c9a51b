import json
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
from synthetic_data import list_checkpoints, run_with_checkpoints

import babblekit as bk
from babblekit.settings import GrowSettings
from babblekit.studies._grow.evaluation import EvaluationSet
from babblekit.studies._grow.study import create_ear
from babblekit.studies._grow.summary import find_onsets

RATE = 16_000
FAST_SETTINGS = {
    "months": 3,
    "tries": 200,
    "ear_steps": 5,
    "vocalisations": 10,
    "unheard": 0.3,
    "bottleneck": {"training_steps": 20},
}
ONE_MONTH_SETTINGS = FAST_SETTINGS | {"months": 1}


@pytest.fixture(scope="module")
def small_corpus(demo_corpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("small_corpus")
    for path in sorted((demo_corpus / "man").glob("sentence_[012]*")):
        shutil.copyfile(path, directory / path.name)
    return directory


@pytest.fixture
def unlabelled_corpus(small_corpus, tmp_path):
    return shutil.copytree(small_corpus, tmp_path / small_corpus.name, ignore=shutil.ignore_patterns("*.TextGrid"))


@pytest.fixture(scope="module")
def checkpoint_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("checkpoints")


@pytest.fixture(scope="module")
def grow_result(small_corpus, checkpoint_directory):
    return run_with_checkpoints("grow", checkpoint_directory, corpus=small_corpus, **FAST_SETTINGS)


@pytest.fixture(scope="module")
def run_directory(grow_result, tmp_path_factory):
    return bk.runs.save(grow_result, tmp_path_factory.mktemp("grow") / "run").parent


def read_waveforms(corpus_directory):
    return [soundfile.read(path)[0] for path in sorted(corpus_directory.glob("*.flac"))]


@pytest.mark.slow
def test_grow_learns_to_coo_and_saves_the_audio_that_it_classified(run_directory):
    first_errors = pd.read_csv(run_directory / "tables/practice.csv")["first_error"]
    vocalisations = pd.read_csv(run_directory / "tables/vocalisations.csv")
    audio_paths = sorted(run_directory.glob("audio/month-03/*.wav"))
    saved_types = [bk.classify(*soundfile.read(path)).type for path in audio_paths]

    assert first_errors.iloc[7] < first_errors.iloc[0] - 0.2
    assert (vocalisations.query("month == 2")["type"] != "silent").all()
    assert saved_types == vocalisations.query("month == 3")["type"].tolist()
    assert len(saved_types) == 10
    assert "calibrated, not predicted" in (run_directory / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_grow_resumes_from_its_last_month(grow_result, small_corpus, checkpoint_directory, tmp_path, monkeypatch):
    directory = shutil.copytree(checkpoint_directory, tmp_path / "checkpoints")
    for path in list_checkpoints(directory)[-2:]:  # the practice of month 3, and the measurements of month 2
        path.unlink()
    practised_ages = []
    live_month = bk.Infant.live_month

    def record_age_and_live_month(infant, *arguments):
        practised_ages.append(infant.months)
        return live_month(infant, *arguments)

    monkeypatch.setattr(bk.Infant, "live_month", record_age_and_live_month)

    resumed_result = run_with_checkpoints("grow", directory, corpus=small_corpus, **FAST_SETTINGS)

    assert practised_ages == [2]
    assert resumed_result.files == grow_result.files
    assert len(list_checkpoints(directory)) == len(list_checkpoints(checkpoint_directory))


@pytest.mark.slow
def test_grow_gives_the_same_files_without_labels_on_one_core_and_with_an_unwritable_cache(
    grow_result, unlabelled_corpus, tmp_path, monkeypatch
):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BABBLEKIT_CACHE", str(tmp_path / "file"))

    assert bk.studies.grow(unlabelled_corpus, jobs=1, **FAST_SETTINGS).files == grow_result.files


@pytest.mark.slow
def test_grow_gives_a_deaf_infant_that_is_independent_of_the_corpus(small_corpus, demo_corpus, tmp_path):
    for path in sorted((demo_corpus / "woman").glob("sentence_[012]*.flac")):
        shutil.copyfile(path, tmp_path / path.name)

    first_result = bk.studies.grow(small_corpus, deaf=True, **FAST_SETTINGS)
    second_result = bk.studies.grow(tmp_path, deaf=True, **FAST_SETTINGS)

    assert first_result.files == second_result.files
    assert set(first_result.tables["practice"]["aim"]) == {"none", "felt"}


@pytest.mark.slow
def test_grow_controls_have_as_many_trials_and_without_learning_change_no_primitive(grow_result, small_corpus):
    controls = {"learning": False, "articulators": "free", "scales": "random", "caregiver": False}

    control_result = bk.studies.grow(small_corpus, **controls, **FAST_SETTINGS)

    control_trial_counts = control_result.tables["practice"].groupby("week")["tries"].sum()
    assert control_trial_counts.tolist() == grow_result.tables["practice"].groupby("week")["tries"].sum().tolist()
    infant = bk.Infant.from_files(lambda name: control_result.files[f"infant/{name}"])
    np.testing.assert_array_equal(infant.motor.primitives, bk.Infant().motor.primitives)


@pytest.mark.slow
def test_grow_applies_and_saves_hyperparameters_and_reuses_no_other_checkpoint(small_corpus, tmp_path):
    settings = ONE_MONTH_SETTINGS | {"corpus": small_corpus}

    default_result = run_with_checkpoints("grow", tmp_path, **settings)
    changed_result = run_with_checkpoints("grow", tmp_path, **settings, generator={"history_noise_std": 0.1})

    assert changed_result.files["infant/motor.safetensors"] != default_result.files["infant/motor.safetensors"]
    assert json.loads(changed_result.files["infant/infant.json"])["nature"]["generator"]["history_noise_std"] == 0.1


@pytest.mark.slow
def test_grow_saves_an_infant_of_each_month(run_directory, small_corpus):
    young_infant = bk.Infant.load(run_directory, month=1)
    infant = bk.Infant.load(run_directory / "infant")
    imitate_result = bk.studies.imitate(small_corpus / "sentence_01.flac", infant=run_directory, age=1)

    assert (young_infant.months, infant.months) == (1, 3)
    assert young_infant.voice.tract_cm < infant.voice.tract_cm
    assert "infant of 1 month," in imitate_result.findings[0]
    assert bk.Ear.load(run_directory).training_digests == infant.ear.training_digests
    with pytest.raises(bk.BabblekitError, match="Choose from 1, 2, 3"):
        bk.Infant.load(run_directory, month=9)


@pytest.mark.slow
def test_grow_saves_an_infant_that_vocalises_imitates_and_saves_again(run_directory, small_corpus, tmp_path):
    waveform, rate = soundfile.read(small_corpus / "sentence_01.flac")
    infant = bk.Infant.load(run_directory)

    assert not np.array_equal(infant.vocalise(), infant.vocalise())
    for samples in (waveform, waveform[:100], np.tile(waveform, 5)):
        assert 0 <= len(infant.imitate(samples, rate)) - len(samples) < 160
    assert not infant.imitate(np.zeros(8000), rate).any()
    infant.save(tmp_path / "copy")
    np.testing.assert_array_equal(
        bk.Infant.load(tmp_path / "copy").imitate(waveform, rate), infant.imitate(waveform, rate)
    )


@pytest.mark.slow
def test_grow_holds_out_no_whole_month_and_reports_the_training_duration(small_corpus, tmp_path):
    waveforms = read_waveforms(small_corpus)
    for month in range(3):
        soundfile.write(tmp_path / f"{month}.wav", np.concatenate(waveforms[month::3]), RATE)
    (tmp_path / "recordings.csv").write_text("recording,age\n0,0;00.15\n1,0;01.15\n2,0;02.15\n")

    result = bk.studies.grow(tmp_path, minutes=0.1, **FAST_SETTINGS)

    hearing = result.tables["hearing"]
    assert (hearing["seconds"] > 20).all()
    assert hearing["training_seconds"].between(6, 16).all()
    assert "used for training" in result.subtitle
    assert any("--minutes" in note for note in result.notes)


@pytest.mark.slow
def test_grow_mentions_words_and_error_bars_only_with_labels(grow_result, unlabelled_corpus):
    unlabelled_result = bk.studies.grow(unlabelled_corpus, **ONE_MONTH_SETTINGS)

    assert "held-out words" in " ".join(grow_result.findings)
    assert "word" not in " ".join(unlabelled_result.findings)
    assert not any("Bars" in figure.caption for figure in unlabelled_result.figures)


@pytest.mark.slow
def test_grow_tests_categorical_perception_against_random_links(grow_result):
    null_advantages = grow_result.tables["perception_null"]["boundary_advantage"]
    test = grow_result.headline["boundary_advantage"]

    assert null_advantages.std() > 0.02
    assert test["p"] == (1 + (null_advantages >= test["links"]).sum()) / (1 + len(null_advantages))
    assert "random links" in grow_result.findings[-1]


def test_create_ear_uses_the_seed_and_the_hyperparameters_of_the_settings(tmp_path):
    ear = create_ear(GrowSettings(corpus=tmp_path, seed=7, vad={"padding_frames": 5}))

    assert ear.config.seed == 7
    assert ear.config.vad.padding_frames == 5


def test_create_ear_refuses_only_hyperparameters_that_contradict_a_stored_ear(tmp_path):
    stored_ear = bk.Ear(dimensions=4, vad={"padding_frames": 5, "onset_threshold": 0.6})
    stored_ear.save(tmp_path)

    for vad in ({}, {"padding_frames": 5}):
        assert create_ear(GrowSettings(corpus=tmp_path, ear=tmp_path, vad=vad)).config == stored_ear.config
    with pytest.raises(bk.BabblekitError, match=r"vad\.padding_frames is 9, but the ear has 5"):
        create_ear(GrowSettings(corpus=tmp_path, ear=tmp_path, vad={"padding_frames": 9}))


@pytest.mark.slow
def test_grow_finds_utterances_with_the_hyperparameters_of_a_stored_ear(small_corpus, tmp_path):
    bk.Ear(vad={"padding_frames": 0}).save(tmp_path)

    stored_ear_result = bk.studies.grow(small_corpus, ear=tmp_path, **ONE_MONTH_SETTINGS)
    new_ear_result = bk.studies.grow(small_corpus, vad={"padding_frames": 0}, **ONE_MONTH_SETTINGS)

    assert stored_ear_result.files == new_ear_result.files


def test_find_onsets_gives_the_first_of_two_consecutive_common_months():
    fractions = pd.DataFrame(
        {"coo": 0.9, "marginal": [0.2, 0, 0.15, 0.2], "reduplicated": [0, 0, 0, 0.9], "variegated": 0},
        index=[1, 2, 3, 4],
    )

    assert find_onsets(fractions) == {"coo": 1, "marginal": 3, "reduplicated": None, "variegated": None}


@pytest.mark.slow
def test_evaluation_set_finds_the_speech_in_a_long_unlabelled_recording(small_corpus, tmp_path):
    speech = np.concatenate(read_waveforms(small_corpus)[:12])
    hum = 0.05 * np.sin(np.arange(RATE * 260) * 2 * np.pi * 50 / RATE)
    soundfile.write(tmp_path / "day.wav", np.concatenate([hum, speech]), RATE)

    evaluation_set = EvaluationSet("day", list(bk.Corpus(tmp_path)), 0)

    assert evaluation_set.has_enough_stimuli
    assert len(evaluation_set.excerpts["day"].waveform) == pytest.approx(len(speech), rel=0.15)
