import shutil

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

import babblekit as bk
from babblekit.corpus import phonetics
from babblekit.settings import CompareSettings
from babblekit.studies.representations import list_representation_names

pytestmark = pytest.mark.slow

PRETRAINED_MODEL = "facebook/wav2vec2-base-960h"


class LogEnergy:
    """A user's representation, which records what it is fitted to."""

    def fit(self, recordings):
        self.training_recordings = list(recordings)
        return self

    def adapt(self, waveforms, rate):
        return None

    def embed(self, samples, rate, state=None):
        frames = bk.mfcc(samples, rate)
        return bk.Frames(frames.values[:, :1], frames.start, frames.step)


class WhiteNoise(LogEnergy):
    def embed(self, samples, rate, state=None):
        rng = np.random.default_rng(len(samples) + int(samples.std() * 1e9))
        return bk.Frames(rng.normal(size=(len(samples) // 160, 8)), 0, 0.01)


@pytest.fixture(scope="module")
def array_directories(demo_corpus, tmp_path_factory):
    """Three directories of .npy files: one-hot phone labels, the phones' phonetic features, and noise."""
    root = tmp_path_factory.mktemp("arrays")
    corpus = bk.Corpus(demo_corpus)
    rng = np.random.default_rng(0)
    phones = phonetics.describe_phones([*corpus.phones, "sil"])
    labels = [phone.label for phone in phones]
    feature_count = max(len(phone.features) for phone in phones)
    phonetic_features = np.array([phone.features or [-1] * feature_count for phone in phones])
    for recording in corpus:
        frames = bk.extract(recording)
        phone_ids = np.full(len(frames), labels.index("sil"))
        for segment in recording.segments:
            phone_ids[frames.index(segment.start) : frames.index(segment.end)] = labels.index(segment.phone)
        arrays = {
            "labels": np.eye(len(labels))[phone_ids],
            "features": phonetic_features[phone_ids],
            "noise": rng.normal(size=(len(phone_ids), 9)),
        }
        for name, values in arrays.items():
            path = root / name / f"{recording.name}.npy"
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, values)
    return sorted(root.iterdir())


@pytest.fixture(scope="module")
def compare_result(demo_corpus, array_directories):
    return bk.studies.compare(
        demo_corpus,
        features=["mfcc", "motor_links", *array_directories],
        minutes=2,
        consistency=True,
        repeats=2,
        representations={"log_energy": LogEnergy()},
        learners={"majority": DummyClassifier()},
    )


def pivot_scores(result):
    return result.tables["scores"].pivot(index=["measure", "learner", "test"], columns="representation", values="value")


def test_compare_scores_labels_near_the_maximum(compare_result):
    scores = pivot_scores(compare_result)
    bounded_scores = scores.loc[["ami", "purity", "abx_accuracy", "accuracy"]].drop("majority", level="learner")
    assert len(bounded_scores) == 15
    assert (bounded_scores["labels"] > 0.9).all()
    assert (bounded_scores["labels"] > bounded_scores["mfcc"]).all()
    assert scores.loc["context_bound", "labels"].abs().max() < 0.03
    assert scores.loc["unit_ms", "labels"].min() > 60
    # One-hot vectors are equidistant, so the phonetic features are the upper bound for the dendrogram.
    tree_agreement = scores.loc["tree_agreement"].iloc[0]
    assert tree_agreement["features"] == tree_agreement.max() > 0.6


def test_compare_scores_noise_at_chance(compare_result):
    scores = pivot_scores(compare_result)["noise"]
    assert scores["ami"].abs().max() < 0.005
    assert scores["accuracy"].max() < scores["accuracy", "majority", "same_speaker"] + 0.03
    assert scores["context_bound"].abs().max() < 0.03
    assert scores["unit_ms"].max() < 12
    assert abs(scores["tree_agreement"].iloc[0]) < 0.25


def test_compare_abx_interval_includes_chance_for_noise_and_not_for_mfcc(shared_directory):
    corpus = shared_directory / "speech/arctic"
    result = bk.studies.compare(corpus, features="mfcc", representations={"noise": WhiteNoise()})
    scores = result.tables["scores"].query("measure == 'abx_accuracy'").set_index("representation")
    assert scores.loc["noise"].eval("0.38 < low < 0.5 < high < 0.62").all()
    assert (scores.loc["mfcc", "low"] > 0.6).all()


def test_compare_intervals_contain_their_estimates(compare_result):
    scores = compare_result.tables["scores"].query("test != 'new_words'")
    assert list(scores.columns) == ["representation", "measure", "learner", "test", "value", "low", "high", "n"]
    assert scores.eval("low <= value + 1e-9 and value - 1e-9 <= high").all()
    assert scores.groupby(["measure", "learner", "test"])["n"].nunique().max() == 1


def test_compare_differences_are_paired(compare_result):
    """The majority classifier ignores its features, so its accuracy varies between resamples and not within one."""
    scores = compare_result.tables["scores"].query("learner == 'majority'")
    differences = compare_result.tables["differences"].query("learner == 'majority'")
    assert scores.eval("high > low").all()
    assert not differences[["difference", "low", "high"]].any(axis=None)


def test_compare_keeps_to_its_minutes_and_puts_each_sentence_in_one_fold(compare_result):
    split = compare_result.tables["split"]
    sentences = split["recording"].str.split("/").str[1]
    assert (split["end"] - split["start"]).sum() <= 120
    assert split.groupby(sentences)["fold"].nunique().max() == 1


def test_compare_report_has_figures_and_names_a_skipped_representation(compare_result):
    assert "Skipped without an infant (--infant): motor_links." in compare_result.notes
    assert "<img" in compare_result.html()


def test_compare_fits_a_custom_representation_to_unscored_recordings_without_labels(demo_corpus):
    representation = LogEnergy()
    result = bk.studies.compare(demo_corpus, features="mfcc", minutes=0.5, representations={"custom": representation})
    assert len(representation.training_recordings) + len(result.tables["split"]) == len(bk.Corpus(demo_corpus))
    assert not hasattr(representation.training_recordings[0], "segments")


def test_compare_with_an_infant_scores_every_representation_on_held_out_speech(demo_corpus, stored_directory, tmp_path):
    infant_directory = stored_directory / "format-1/grow"
    result = bk.studies.compare(demo_corpus, infant=infant_directory, minutes=0.3, clips=32)
    assert list(result.tables["representations"]["representation"]) == list_representation_names(CompareSettings)
    assert "Strange (2019) predicts" in result.findings[1]
    assert any("English ABX" in note for note in result.notes)

    training_digests = bk.Infant.load(infant_directory).ear.training_digests
    training_recordings = [
        recording for recording in bk.Corpus(demo_corpus) if recording.audio.hash_content() in training_digests
    ]
    assert training_recordings
    assert {recording.name for recording in training_recordings}.isdisjoint(result.tables["split"]["recording"])

    for recording in training_recordings:
        shutil.copy(recording.audio.path, tmp_path)
        shutil.copy(recording.label_file, tmp_path)
    with pytest.raises(bk.BabblekitError, match="trained on every labelled recording"):
        bk.studies.compare(tmp_path, infant=infant_directory)


def test_compare_scores_a_pretrained_layer_and_notes_its_use_of_labels(demo_corpus):
    transformers = pytest.importorskip("transformers")
    try:
        transformers.AutoModel.from_pretrained(PRETRAINED_MODEL)  # not babblekit's loader, whose errors are failures
    except OSError as error:
        pytest.skip(f"needs the model {PRETRAINED_MODEL}: {error}")
    result = bk.studies.compare(demo_corpus, features=["mfcc", f"hf:{PRETRAINED_MODEL}:4"], minutes=0.5)
    accuracies = pivot_scores(result).loc[("accuracy", "mbl", "new_speaker")]
    assert accuracies[f"{PRETRAINED_MODEL}:4"] > accuracies["mfcc"] + 0.1
    assert "trained with labels" in result.notes[0]


def test_compare_keeps_a_custom_learner_whose_name_ends_in_tuned(demo_corpus):
    result = bk.studies.compare(demo_corpus, features="mfcc", minutes=0.5, learners={"wh_tuned": DummyClassifier()})
    accuracies = result.tables["scores"].query("test == 'same_speaker'").set_index("learner")["value"]
    assert set(accuracies.index) == {"mbl", "wh", "td", "wh_tuned"}
    assert accuracies["wh"] > accuracies["wh_tuned"]
