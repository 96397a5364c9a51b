import shutil

import numpy as np
import pandas as pd
import pytest
from synthetic_data import PHONES, write_corpus, write_textgrid

import babblekit as bk
from babblekit.corpus.formats import textgrid
from babblekit.report.pages.phones.conditions import select_rows

RECOGNITION_TESTS = ["same_speaker", "new_speaker"]
REPLICATION_ONLY = {"only": RECOGNITION_TESTS, "features": "mfcc"}
EXEMPLAR_ON_MFCC = {"features": "mfcc", "learner": "mbl", "input": "raw"}


def get_mean_accuracy(result, **column_values):
    return select_rows(result.tables["accuracy"], **column_values)["accuracy"].mean()


def count_predictions(result, test_speaker):
    confusions = select_rows(result.tables["confusions"], test_speaker=test_speaker)
    return confusions.groupby(["features", "learner", "input", "predicted"])["count"].sum()


@pytest.fixture(scope="module")
def arctic_result(shared_directory):
    corpus_directory = shared_directory / "speech/arctic"
    return bk.studies.phones(corpus_directory, split="last", only=RECOGNITION_TESTS, features="context")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("train_speaker", "test_speaker", "expected_baseline", "expected_accuracy"),
    [
        ("bdl", "bdl", 6.1, {"wh": 11.5, "td": 12.2, "mbl": 55.9}),
        ("bdl", "slt", 9.7, {"wh": 10.0, "td": 10.2, "mbl": 26.9}),
        ("slt", "slt", 9.7, {"wh": 17.1, "td": 20.9, "mbl": 56.9}),
        ("slt", "bdl", 6.1, {"wh": 9.8, "td": 10.8, "mbl": 21.0}),
    ],
)
def test_phones_matches_the_reference_accuracy_on_arctic(
    arctic_result, train_speaker, test_speaker, expected_baseline, expected_accuracy
):
    rows = select_rows(
        arctic_result.tables["accuracy"],
        train_speaker=train_speaker,
        test_speaker=test_speaker,
        features="mfcc",
        input="raw",
    )
    accuracy_percent = 100 * rows.set_index("learner")["accuracy"]

    assert 100 * rows["commonest"].iloc[0] == pytest.approx(expected_baseline, abs=0.1)
    assert accuracy_percent[list(expected_accuracy)].to_dict() == pytest.approx(expected_accuracy, abs=1)


@pytest.mark.slow
@pytest.mark.parametrize("train_speaker", ["bdl", "slt"])
def test_phones_adaptation_doubles_new_speaker_accuracy_on_arctic(arctic_result, train_speaker):
    expanded = {"train_speaker": train_speaker, "learner": "wh_expanded"}
    same_speaker_accuracy = get_mean_accuracy(arctic_result, test="same_speaker", features="context", **expanded)
    adapted_accuracy = get_mean_accuracy(arctic_result, test="new_speaker", input="guesses", **expanded)
    unadapted_accuracy = get_mean_accuracy(
        arctic_result, test="new_speaker", train_speaker=train_speaker, **EXEMPLAR_ON_MFCC
    )

    assert same_speaker_accuracy >= 0.68
    assert adapted_accuracy >= max(0.55, 2 * unadapted_accuracy)


@pytest.mark.slow
def test_phones_skips_the_mantel_test_for_an_unknown_phone_set(shared_directory, fast_settings):
    result = bk.studies.phones(shared_directory / "speech/russian_nsh", words=20, sample_minutes=2, **fast_settings)

    notes = " ".join(result.notes)
    assert "corpus has one speaker" in notes
    assert "--phone-features" in notes
    assert "treats each recording as a word" in notes
    assert {"clusters", "consistency_mad", "curve_minutes"} <= result.tables.keys()
    assert "mantel" not in result.tables
    assert get_mean_accuracy(result, **EXEMPLAR_ON_MFCC) > 0.45


@pytest.mark.slow
def test_phones_runs_every_analysis_by_default(phones_result):
    tables = phones_result.tables

    assert set(tables["model_effects"]["model"]) == {"same_speaker", "new_speaker", "consistency", "mad"}
    assert set(tables["curve_speakers"]["speakers"]) == {1, 2}
    assert set(tables["consistency"]["words"]) == {"same_token", "new_token", "new_word"}


@pytest.mark.slow
def test_phones_vtln_recovers_the_formant_scaling_and_improves_accuracy(phones_result):
    condition = {"test": "new_speaker", "learner": "mbl", "input": "raw"}
    warped_accuracy = get_mean_accuracy(phones_result, features="warped", **condition)
    mfcc_accuracy = get_mean_accuracy(phones_result, features="mfcc", **condition)

    assert warped_accuracy > mfcc_accuracy + 0.05
    assert phones_result.tables["voices"]["warp"].tolist() == pytest.approx([0.87, 1.1], rel=0.05)


@pytest.mark.slow
def test_phones_findings_and_scores_agree_with_the_confusions(phones_result):
    confusions = select_rows(phones_result.tables["confusions"], test="same_speaker", **EXEMPLAR_ON_MFCC)
    scores = select_rows(phones_result.tables["phone_scores"], test="same_speaker", **EXEMPLAR_ON_MFCC)
    accuracy = confusions.query("phone == predicted")["count"].sum() / confusions["count"].sum()
    silence_hit_count = confusions.query("phone == predicted == 'sil'")["count"].sum()
    silence_prediction_count = confusions.query("predicted == 'sil'")["count"].sum()

    assert f"classified {100 * accuracy:.1f}% of frames correctly" in phones_result.findings[0]
    assert scores.set_index("phone").loc["sil", "precision"] == silence_hit_count / silence_prediction_count


@pytest.mark.slow
def test_phones_never_trains_on_or_adapts_to_a_test_sentence(phones_result):
    split = phones_result.tables["split"]
    sentences_by_role = (
        select_rows(split, test="new_speaker")
        .groupby("role")["recording"]
        .agg(lambda names: {name.split("/")[-1] for name in names})
    )

    assert not split.duplicated(["test", "recording"]).any()
    assert len(sentences_by_role["test"]) == 3
    for role in ("train", "tune", "adapt"):
        assert sentences_by_role["test"].isdisjoint(sentences_by_role[role])


@pytest.mark.slow
def test_phones_predictions_do_not_depend_on_the_new_speaker_labels(
    phones_result, synthetic_corpus, tmp_path, fast_settings
):
    corpus_directory = shutil.copytree(synthetic_corpus, tmp_path / "corpus")
    swapped_labels = dict(zip(PHONES, reversed(PHONES), strict=True))
    for path in (corpus_directory / "ben").glob("*.TextGrid"):
        intervals = dict(textgrid.read_tiers(str(path)))["phones"]
        swapped_intervals = [(start, end, swapped_labels.get(label, label)) for start, end, label in intervals]
        _, duration, _ = intervals[-1]
        write_textgrid(path, {"phones": swapped_intervals}, duration)

    swapped_result = bk.studies.phones(
        corpus_directory, train_speaker="anna", test_speaker="ben", only="new_speaker", **fast_settings
    )

    pd.testing.assert_series_equal(count_predictions(phones_result, "ben"), count_predictions(swapped_result, "ben"))


@pytest.mark.slow
def test_phones_tables_do_not_depend_on_the_job_count(phones_result, synthetic_corpus, fast_settings):
    serial_result = bk.studies.phones(synthetic_corpus, train_speaker="anna", jobs=1, **fast_settings)

    for name, table in phones_result.tables.items():
        pd.testing.assert_frame_equal(table, serial_result.tables[name], check_exact=True)


@pytest.mark.slow
def test_phones_split_depends_on_the_seed(phones_result, synthetic_corpus):
    reseeded_result = bk.studies.phones(synthetic_corpus, train_speaker="anna", seed=1, **REPLICATION_ONLY)

    assert not reseeded_result.tables["split"].equals(phones_result.tables["split"])


@pytest.mark.slow
def test_phones_splits_one_long_recording_at_silences(tmp_path, fast_settings):
    corpus_directory = write_corpus(tmp_path, {"a": 1, "b": 1.1}, sentences=1, words=60)

    result = bk.studies.phones(corpus_directory, train_speaker="a", features="context", **fast_settings)

    cuts = select_rows(result.tables["split"], test="same_speaker", speaker="a").sort_values("start")
    assert len(cuts) == 60
    assert (cuts["role"] == "test").sum() == 6
    assert (cuts["start"].to_numpy()[1:] >= cuts["end"].to_numpy()[:-1]).all()
    speech_segments = [segment for segment in bk.Corpus(corpus_directory)[0].segments if segment.phone != "sil"]
    assert not any(segment.start < boundary < segment.end for boundary in cuts["start"] for segment in speech_segments)
    assert get_mean_accuracy(result, test="same_speaker", features="context", learner="mbl") > 0.8
    assert result.html()


@pytest.mark.slow
def test_phones_trains_on_at_most_four_speakers_by_default(tmp_path):
    corpus_directory = write_corpus(tmp_path, dict.fromkeys("abcdef", 1), sentences=4)

    result = bk.studies.phones(corpus_directory, **REPLICATION_ONLY)

    assert result.tables["accuracy"]["train_speaker"].nunique() == 4
    assert "a random sample of 4" in result.notes[0]


@pytest.mark.slow
def test_phones_scores_an_mfcc_baseline_on_the_adaptation_sample(synthetic_corpus, fast_settings):
    result = bk.studies.phones(
        synthetic_corpus, train_speaker="anna", only="same_speaker", sample_minutes=0.2, **fast_settings
    )

    baseline_rows = select_rows(result.tables["accuracy"], features="mfcc_sample")
    assert set(baseline_rows["learner"]) == {"mbl", "wh_tuned", "wh_expanded"}
    assert any("0.2 minutes" in note for note in result.notes)


@pytest.mark.slow
def test_phones_clusters_confusions_and_uses_custom_phone_features(tmp_path, fast_settings):
    new_labels = {phone: f"p{index}" for index, phone in enumerate(PHONES)}
    corpus_directory = write_corpus(tmp_path / "corpus", {"a": 1}, words=9, rename=new_labels)
    lines = [
        f"{new_labels[phone]};{first_peak_hz};{'+' if first_peak_hz > 2000 else '-'}"
        for phone, (first_peak_hz, *_) in PHONES.items()
        if new_labels[phone] != "p0"
    ]
    features_path = tmp_path / "features.csv"
    features_path.write_text("\n".join(["Phone;peak;sibilant", *lines]))

    result = bk.studies.phones(
        corpus_directory, only="clusters", cluster_by="confusions", phone_features=features_path, **fast_settings
    )

    assert set(select_rows(result.tables["mantel"], distances="clustered")["phones"]) == {7}
    assert any("excludes p0" in note for note in result.notes)
    profile_sums = select_rows(result.tables["cluster_profiles"], learner="wh").groupby("phone")["value"].sum()
    np.testing.assert_allclose(profile_sums, 1)


def test_phones_runs_the_mantel_test_on_responses_for_every_learner(tmp_path, fast_settings):
    corpus_directory = write_corpus(tmp_path, {"a": 1}, words=9)

    result = bk.studies.phones(corpus_directory, only="clusters", **fast_settings)

    correlations = result.tables["mantel"].pivot(index="learner", columns="distances", values="r")
    assert set(correlations.index) == {"mbl", "wh", "wh_tuned", "td", "td_tuned"}
    assert set(correlations.columns) == {"clustered", "responses", "confusions"}
    assert correlations["responses"].notna().all()
    # The exemplar model is clustered by its responses, and the other learners by their weights.
    is_clustered_by_responses = correlations["clustered"] == correlations["responses"]
    assert list(correlations.index[is_clustered_by_responses]) == ["mbl"]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"train_speaker": "dora"}, "train_speaker .* 'dora'.* anna, ben and cleo"),
        ({"test_speaker": "dora"}, "test_speaker .* 'dora'.* anna, ben and cleo"),
        ({"learning_rate": 1}, "Use a learning rate of"),
        ({"lerning_rate": 1}, "nearest is 'learning_rate'"),
        ({"train_speaker": "ben", "test_speaker": "ben", "only": "new_speaker"}, "Not run: the new-speaker test"),
    ],
)
def test_phones_refuses_invalid_settings(synthetic_corpus, options, expected_message):
    with pytest.raises(bk.BabblekitError, match=expected_message):
        bk.studies.phones(synthetic_corpus, **REPLICATION_ONLY | options)


@pytest.mark.slow
def test_phones_keeps_the_phone_map_of_a_corpus_object(synthetic_corpus, tmp_path):
    map_path = tmp_path / "map.csv"
    map_path.write_text("IY,UW\n")

    result = bk.studies.phones(bk.Corpus(synthetic_corpus, map=map_path), only="same_speaker", features="mfcc")

    labels = set(result.tables["phones"]["phone"])
    assert "UW" in labels
    assert "IY" not in labels
