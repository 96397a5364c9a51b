"""Train classifiers on one speaker, in a representation that can adapt to other speakers."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from babblekit.corpus.frame_labels import LabelledCut
from babblekit.features.dsp import SAMPLE_RATE
from babblekit.features.normalization import AdaptedMfcc
from babblekit.learners.base import Learner
from babblekit.learners.knn import MemoryBased
from babblekit.report.pages.phones.conditions import ADAPTATION_LEARNERS, get_adaptation_input
from babblekit.studies._phones import training
from babblekit.studies._phones.dataset import LabelledFrames, PhoneDataset, SpeakerSplit, gather_frames
from babblekit.studies._phones.training import LearningRates
from babblekit.studies.representations import create_representation

_SMOOTHING_STD_FRAMES = 2.5
_CONFIDENT_FRACTION = 0.9
_PSEUDO_LABELS_PER_REPLAYED_FRAME = 2


class FeaturePipeline:
    """A representation fitted to a reference speaker, towards whom other speakers are normalised.

    Args:
        dataset: The study's data.
        feature_name: One of `FEATURE_STEPS`.
        reference_cuts: The reference speaker's training cuts.

    Attributes:
        reference_state: The speaker state of the reference speaker, or None for plain MFCCs, which do not adapt.
    """

    def __init__(self, dataset: PhoneDataset, feature_name: str, reference_cuts: Sequence[LabelledCut]) -> None:
        self._dataset = dataset
        self._representation = create_representation(feature_name, seed=dataset.settings.seed, ear=dataset.ear)
        self.reference_state: Any = None
        if feature_name == "ear":
            self.reference_state = self.adapt_to_sample(reference_cuts)
        elif feature_name != "mfcc":
            self._representation.fit(dataset.shuffle_cuts(reference_cuts, "mixture"))
            # The reference speaker's warp factor is 1 by definition, so only CMVN is estimated.
            self.reference_state = AdaptedMfcc(warp=False).adapt(read_waveforms(reference_cuts), SAMPLE_RATE)

    def adapt(self, waveforms: Sequence[np.ndarray]) -> Any:
        """Return the speaker state estimated from one speaker's `waveforms` at `SAMPLE_RATE`."""
        return self._representation.adapt(waveforms, SAMPLE_RATE)

    def adapt_to_sample(self, cuts: Sequence[LabelledCut]) -> Any:
        """Return the speaker state estimated from a sample of `settings.adapt_minutes` of one speaker's `cuts`."""
        return self.adapt(read_waveforms(self._dataset.sample_cuts(cuts, self._dataset.settings.adapt_minutes)))

    def gather_frames(self, cuts: Sequence[LabelledCut], speaker_state: Any) -> LabelledFrames:
        """Return the labelled frames of `cuts` in this representation. Without a state, they are the stored MFCCs."""
        if speaker_state is None:
            return gather_frames(cuts)
        return gather_frames(cuts, self._representation, speaker_state)

    def choose_rates(
        self, speaker: SpeakerSplit, train_cuts: Sequence[LabelledCut], train_frames: LabelledFrames
    ) -> LearningRates:
        """Tune the learning rate of `wh_tuned` on the reference speaker's validation set.

        Args:
            speaker: The reference speaker.
            train_cuts: Training cuts of `speaker`. Those in the validation set are omitted, unless all are.
            train_frames: The frames of `train_cuts`.
        """
        tune_cuts = set(speaker.tune)
        is_outside_validation = np.array([cut not in tune_cuts for cut in train_cuts])[train_frames.cut_indices]
        if is_outside_validation.any():
            train_frames = train_frames.select_frames(is_outside_validation)
        train_frames = training.shuffle_frames(
            train_frames, self._dataset.create_rng("input", speaker.name, "shuffled")
        )
        tune_frames = self.gather_frames(self._dataset.sample_cuts(speaker.tune), self.reference_state)
        return {"wh_tuned": training.choose_rate(self._dataset, "wh", train_frames, tune_frames).best_rate}

    def fit_classifiers(
        self, train_frames: LabelledFrames, rates: LearningRates, learner_names: Sequence[str] = ADAPTATION_LEARNERS
    ) -> dict[str, Learner]:
        """Train each named learner: the exemplar model on `train_frames` in order, and the others on a shuffle."""
        frames_by_input = {
            "raw": train_frames,
            "shuffled": training.shuffle_frames(train_frames, self._dataset.create_rng("order")),
        }
        return {
            name: training.fit_classifier(self._dataset, name, rates, frames_by_input[get_adaptation_input(name)])
            for name in learner_names
        }

    def self_train(
        self, learner: Learner, waveforms: Sequence[np.ndarray], speaker_state: Any, train_frames: LabelledFrames
    ) -> Learner:
        """Return a copy of `learner` that is trained further on its confident pseudo-labels for a new speaker.

        Args:
            learner: A trained classifier.
            waveforms: The new speaker's unlabelled speech at `SAMPLE_RATE`.
            speaker_state: The result of `adapt` for the new speaker.
            train_frames: The frames that `learner` was trained on. A delta-rule learner replays a sample of them
                among the new frames, to limit forgetting.
        """
        features = np.concatenate(
            [self._representation.embed(waveform, SAMPLE_RATE, speaker_state).values for waveform in waveforms]
        )
        class_indices, is_confident = _assign_pseudo_labels(training.compute_responses(learner, features))
        features = features[is_confident]
        phones = learner.classes_[class_indices[is_confident]]
        if not isinstance(learner, MemoryBased):
            rng = self._dataset.create_rng("guesses")
            replay_count = len(phones) // _PSEUDO_LABELS_PER_REPLAYED_FRAME
            replay_frames = train_frames.select_frames(rng.integers(len(train_frames.phones), size=replay_count))
            row_order = rng.permutation(len(phones) + replay_count)
            features = np.concatenate([features, replay_frames.features])[row_order]
            phones = np.concatenate([phones, replay_frames.phones])[row_order]
        return copy.deepcopy(learner).partial_fit(features, phones)


def _assign_pseudo_labels(responses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's winning class, and a mask of the frames whose margin over the runner-up is large enough.

    Args:
        responses: A classifier's responses to consecutive frames, shape (n_frames, n_classes).
    """
    # A phone lasts several frames, so smoothing over time gives a better estimate than any single frame.
    responses = gaussian_filter1d(responses, _SMOOTHING_STD_FRAMES, axis=0)
    class_indices = responses.argmax(axis=1)
    margins = np.ptp(np.sort(responses, axis=1)[:, -2:], axis=1)
    is_confident = np.zeros(len(responses), bool)
    # Each class has a threshold of its own, since a global one would select mainly the easy phones.
    for class_index in np.unique(class_indices):
        in_class = class_indices == class_index
        is_confident[in_class] = margins[in_class] >= np.quantile(margins[in_class], 1 - _CONFIDENT_FRACTION)
    return class_indices, is_confident


def read_waveforms(cuts: Sequence[LabelledCut]) -> list[np.ndarray]:
    """Decode the audio of each cut at `SAMPLE_RATE`."""
    return [cut.read(SAMPLE_RATE) for cut in cuts]
