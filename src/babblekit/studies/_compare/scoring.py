"""The tests of phone structure that every representation takes: clustering, ABX, classification and the phone tree."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from babblekit.corpus.frame_labels import LabelledCut
from babblekit.errors import InsufficientDataError
from babblekit.frames import Frames
from babblekit.metrics import abx, clustering
from babblekit.settings import CompareSettings, PhonesSettings
from babblekit.studies._compare.dataset import FOLD_COUNT, CompareDataset
from babblekit.studies._phones import consistency, training
from babblekit.studies._phones.clustering import MIN_PHONES, PhoneFeatures
from babblekit.studies._phones.dataset import MAX_TRAINING_SPEAKERS, LabelledFrames, SpeakerSplit, StudySetup

BUILT_IN_LEARNERS = ("mbl", "wh", "td")
_TUNED_SUFFIX = "_tuned"
_KMEANS_FIT_COUNT = 3
_CLASSIFIER_CONTEXT_FRAMES = (-3, 0, 3)
_MAX_CLASSIFIER_DIMENSIONS = 64
_MIN_SPEAKER_FOLDS = 3  # one each for training, tuning and testing
_MIN_TREE_PHONE_FRAMES = 10
_MIN_FEATURE_STD = 1e-9


class Score(NamedTuple):
    """One representation's result for one row of the table `scores`.

    Attributes:
        measure: What was measured, such as "ami".
        learner: The clustering method or classifier, or "none".
        test: The condition, such as "new_speaker".
        draws: The estimate, followed by its value in each bootstrap resample.
        sample_size: The number of frames, trials, phones or sessions behind the estimate.
    """

    measure: str
    learner: str
    test: str
    draws: np.ndarray
    sample_size: int


class EvaluationSuite:
    """Scores features of shape (n_frames, n_features) on one dataset.

    Args:
        dataset: The frames, their labels and their folds.
        settings: The study's settings.
        phone_features: The phonetic features of each phone label, for the tree test.
        custom_classifiers: The user's unfitted scikit-learn classifiers, by name.
    """

    def __init__(
        self,
        dataset: CompareDataset,
        settings: CompareSettings,
        phone_features: PhoneFeatures,
        custom_classifiers: Mapping[str, Any],
    ) -> None:
        self._dataset = dataset
        self._settings = settings
        self._custom_classifiers = custom_classifiers
        # The classifiers and the consistency test are those of `phones`, with its default settings.
        phones_settings = PhonesSettings(corpus=settings.corpus, seed=settings.seed, repeats=settings.repeats)  # type: ignore[call-arg]
        self._phones_setup = StudySetup(phones_settings, dataset.labels)

        frame_counts = np.bincount(dataset.frame_phones[dataset.is_speech], minlength=len(dataset.labels))
        self._tree_phone_ids = [
            phone_id
            for phone_id, label in enumerate(dataset.labels)
            if label in phone_features and frame_counts[phone_id] >= _MIN_TREE_PHONE_FRAMES
        ]
        self._tree_features = np.array([phone_features[dataset.labels[phone_id]] for phone_id in self._tree_phone_ids])

        eligible_speaker_cuts = [
            cut_indices
            for cut_indices in dataset.group_cuts_by_speaker().values()
            if len(set(dataset.cut_folds[cut_indices])) >= _MIN_SPEAKER_FOLDS
        ]
        self._training_speaker_cuts = sorted(eligible_speaker_cuts, key=len, reverse=True)[:MAX_TRAINING_SPEAKERS]

    def score_features(self, features: np.ndarray) -> list[Score]:
        """Run every test that the dataset supports. The scores come in the same order for every representation."""
        features = _standardise_features(features, self._dataset.is_labelled)
        classifier_frames = self._build_classifier_frames(features)
        scores = [
            *self._score_clustering(features),
            *self._score_abx(features),
            *self._score_classification(classifier_frames),
            *self._score_tree_agreement(features),
        ]
        if self._settings.consistency and self._training_speaker_cuts:
            scores += self._score_consistency(classifier_frames)
        return scores

    def _build_classifier_frames(self, features: np.ndarray) -> LabelledFrames:
        """Reduce wide features by PCA, and stack each frame with its context."""
        if features.shape[1] > _MAX_CLASSIFIER_DIMENSIONS:
            features = clustering.project_pca(features, _MAX_CLASSIFIER_DIMENSIONS)
        stacked = self._dataset.stack_context(features, _CLASSIFIER_CONTEXT_FRAMES)
        return LabelledFrames(stacked, self._dataset.frame_phones, self._dataset.frame_cuts)

    def _score_clustering(self, features: np.ndarray) -> Iterator[Score]:
        """Compare k-means clusters of the speech frames with the phones, averaging over several fits."""
        speech_features = features[self._dataset.is_speech]
        inputs_by_test = {
            "same_dimensions": clustering.project_pca(speech_features, self._settings.dimensions),
            "all_dimensions": speech_features,
        }
        for test, inputs in inputs_by_test.items():
            fits = []
            for fit_index in range(_KMEANS_FIT_COUNT):
                seed = self._phones_setup.derive_seed("clusters", fit_index)
                fits.append(self._measure_clusters(clustering.assign_clusters(inputs, self._settings.clusters, seed)))
            for measure in fits[0]:
                yield Score(measure, "kmeans", test, np.mean([fit[measure] for fit in fits], axis=0), len(inputs))

    def _measure_clusters(self, cluster_ids: np.ndarray) -> dict[str, np.ndarray]:
        """Return the bootstrap draws of each clustering measure, given the cluster of each speech frame."""
        dataset = self._dataset
        weights = dataset.bootstrap_weights
        frame_indices = np.flatnonzero(dataset.is_speech)
        cut_indices = dataset.frame_cuts[frame_indices]
        draws = clustering.compute_cluster_agreement(
            dataset.frame_phones[frame_indices], cluster_ids, cut_indices, weights
        )
        # Adding the cut index leaves a gap between cuts, so that no run continues from one into the next.
        run_frames = clustering.compute_run_length(cluster_ids, frame_indices + cut_indices, cut_indices, weights)
        draws["unit_ms"] = 1000 * dataset.cuts[0].frames.step * run_frames
        tokens = dataset.tokens[dataset.is_speech[dataset.tokens["centre_frame"]]]
        if len(tokens):
            token_clusters = cluster_ids[np.searchsorted(frame_indices, tokens["centre_frame"])]
            tokens = tokens.assign(recording=tokens["cut"], unit=token_clusters)
            draws["context_bound"] = clustering.compute_context_dependence(tokens, weights)
        return draws

    def _score_abx(self, features: np.ndarray) -> Iterator[Score]:
        items = self._dataset.abx_items
        if items.empty:
            return
        frame_ranges = zip(items["start_frame"], items["end_frame"], strict=True)
        item_features = [features[start:end] for start, end in frame_ranges]
        cells = abx.score_cells(items, item_features, seed=self._settings.seed, include_item_counts=True)
        tests = np.where(cells["speaker"] == cells["x_speaker"], "within_speaker", "across_speakers")
        for test, test_cells in cells.groupby(tests):
            errors = abx.bootstrap_error_by_recording(
                test_cells, items["cut"].to_numpy(), self._dataset.bootstrap_weights
            )
            yield Score("abx_accuracy", "none", str(test), 1 - errors, int(test_cells["trials"].sum()))

    def _score_classification(self, frames: LabelledFrames) -> Iterator[Score]:
        """Cross-validate frame classifiers that are trained on one speaker, and tested on that speaker and the rest."""
        dataset = self._dataset
        frame_folds = dataset.cut_folds[dataset.frame_cuts]
        # For each classifier and test, the incorrect (column 0) and correct (column 1) frames in each cut.
        counts: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros((len(dataset.cuts), 2)))
        for cut_indices in self._training_speaker_cuts:
            is_training_speaker = np.isin(dataset.frame_cuts, cut_indices)
            for test_fold in range(FOLD_COUNT):
                is_training = dataset.is_labelled & is_training_speaker & (frame_folds != test_fold)
                is_test = dataset.is_labelled & (frame_folds == test_fold)
                test_cuts = dataset.frame_cuts[is_test]
                masks = {"same_speaker": is_training_speaker[is_test], "new_speaker": ~is_training_speaker[is_test]}
                for name, classifier in self._create_classifiers(frames, is_training, test_fold).items():
                    fitted = classifier.fit(frames.features[is_training], frames.phones[is_training])
                    is_correct = fitted.predict(frames.features[is_test]) == frames.phones[is_test]
                    for test, mask in masks.items():
                        cut_counts = counts[name, test]
                        np.add.at(cut_counts, (test_cuts[mask], is_correct[mask].astype(int)), 1)
        for (name, test), cut_counts in counts.items():
            if cut_counts.any():
                incorrect, correct = (dataset.bootstrap_weights @ cut_counts).T
                yield Score("accuracy", name, test, correct / (incorrect + correct), int(cut_counts.sum()))

    def _create_classifiers(self, frames: LabelledFrames, is_training: np.ndarray, test_fold: int) -> dict[str, Any]:
        """Return unfitted classifiers by name, with learning rates tuned on the training fold after `test_fold`."""
        frame_folds = self._dataset.cut_folds[self._dataset.frame_cuts]
        tuning_fold = min(set(frame_folds[is_training]), key=lambda fold: (fold - test_fold) % FOLD_COUNT)
        rates = self._tune_learning_rates(frames, is_training, frame_folds == tuning_fold)
        built_in = {
            name.removesuffix(_TUNED_SUFFIX): training.create_classifier(self._phones_setup, name, rates)
            for name in training.TUNED_LEARNERS
        }
        return built_in | {name: clone(classifier) for name, classifier in self._custom_classifiers.items()}

    def _tune_learning_rates(
        self, frames: LabelledFrames, is_training: np.ndarray, is_tuning: np.ndarray
    ) -> dict[str, float]:
        """Choose each error-correction rule's rate. The training frames that `is_tuning` marks are for validation."""
        training_frames = frames.select_frames(is_training & ~is_tuning)
        tuning_frames = frames.select_frames(is_training & is_tuning)
        rates = {}
        for rule in training.ERROR_CORRECTION_RULES:
            rate, _ = training.choose_rate(self._phones_setup, rule, training_frames, tuning_frames)
            rates[rule + _TUNED_SUFFIX] = rate
        return rates

    def _score_tree_agreement(self, features: np.ndarray) -> Iterator[Score]:
        """Correlate distances in a Ward dendrogram of the phones' means with those of their phonetic features."""
        if len(self._tree_phone_ids) < MIN_PHONES:
            return
        dataset = self._dataset
        is_selected = np.isin(dataset.frame_phones, self._tree_phone_ids)
        draws = clustering.compute_tree_agreement(
            features[is_selected],
            np.searchsorted(self._tree_phone_ids, dataset.frame_phones[is_selected]),
            self._tree_features,
            dataset.frame_cuts[is_selected],
            dataset.bootstrap_weights,
        )
        yield Score("tree_agreement", "ward", "phonetic_features", draws, len(self._tree_phone_ids))

    def _score_consistency(self, frames: LabelledFrames) -> Iterator[Score]:
        """Run the consistency test of Milin et al. (2020) on the speaker with the most cuts.

        Each session trains classifiers on another sample of words, and the bootstrap is over sessions.
        """
        dataset = self._dataset
        setup = self._phones_setup
        cut_indices = self._training_speaker_cuts[0]
        is_tuning_cut = dataset.cut_folds == dataset.cut_folds[cut_indices[0]]
        is_training = dataset.is_labelled & np.isin(dataset.frame_cuts, cut_indices)
        rates = self._tune_learning_rates(frames, is_training, is_tuning_cut[dataset.frame_cuts])

        cuts = self._replace_cut_features(cut_indices, frames.features)
        tuning_cuts = list(compress(cuts, is_tuning_cut[cut_indices]))
        split = SpeakerSplit(cuts[0].speaker, cuts, cuts, tuning_cuts, [], False)
        try:
            vocabulary = consistency.build_vocabulary(setup, split)
        except InsufficientDataError:
            return
        session_count = setup.settings.sessions
        rows = []
        for session in range(1, session_count + 1):
            rows += consistency.run_session(setup, split, vocabulary, rates, session)["consistency"]
        new_word_rows = pd.DataFrame(rows).query("words == 'new_word'")

        weights = setup.create_rng("sessions").dirichlet(np.ones(session_count), len(dataset.bootstrap_weights))
        weights[0] = 1 / session_count
        for name in training.TUNED_LEARNERS:
            totals = new_word_rows[new_word_rows["learner"] == name].groupby("session")[["hits", "frames"]].sum()
            accuracies = (totals["hits"] / totals["frames"]).to_numpy()
            means = weights @ accuracies
            variances = np.maximum(weights @ accuracies**2 - means**2, 0) * session_count / (session_count - 1)
            learner = name.removesuffix(_TUNED_SUFFIX)
            yield Score("accuracy", learner, "new_words", means, session_count)
            yield Score("learner_spread", learner, "new_words", np.sqrt(variances), session_count)

    def _replace_cut_features(self, cut_indices: Sequence[int], features: np.ndarray) -> list[LabelledCut]:
        """Return copies of the cuts at `cut_indices` whose frames hold their rows of `features`."""
        offsets = self._dataset.cut_offsets
        cuts = []
        for index in cut_indices:
            cut = self._dataset.cuts[index]
            frames = Frames(features[offsets[index] : offsets[index + 1]], cut.frames.start, cut.frames.step)
            cuts.append(replace(cut, frames=frames))
        return cuts


def _standardise_features(features: np.ndarray, is_labelled: np.ndarray) -> np.ndarray:
    """Z-score each feature over the labelled frames of all speakers.

    Standard deviations are floored at half their median, so that a nearly constant feature is not amplified.
    """
    labelled_features = features[is_labelled]
    mean = labelled_features.mean(axis=0, dtype=float)
    std = labelled_features.std(axis=0, dtype=float)
    is_varying = std > _MIN_FEATURE_STD
    std_floor = np.median(std[is_varying]) / 2 if is_varying.any() else 1
    return ((features - mean) / np.maximum(std, std_floor)).astype(np.float32)
