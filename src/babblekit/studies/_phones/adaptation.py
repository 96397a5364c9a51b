"""Measure what each step of unsupervised speaker adaptation adds. This extends Milin et al. (2020)."""

from collections.abc import Sequence

from babblekit.learners.base import Learner
from babblekit.report.pages.phones.conditions import (
    ADAPTATION_LEARNERS,
    SAMPLED_MFCC,
    SELF_TRAINING,
    Condition,
    get_adaptation_input,
)
from babblekit.studies._phones import training
from babblekit.studies._phones.dataset import NewSpeakerSplit, PhoneDataset, SpeakerSplit
from babblekit.studies._phones.feature_pipeline import FeaturePipeline, read_waveforms
from babblekit.studies._phones.training import RowsByTable


def evaluate_step(
    dataset: PhoneDataset,
    speaker: SpeakerSplit,
    new_speakers: Sequence[NewSpeakerSplit],
    feature_name: str,
    *,
    test_same_speaker: bool,
    is_last_step: bool,
) -> RowsByTable:
    """Train the adaptation learners on one kind of features and score them.

    Args:
        dataset: The study's data.
        speaker: The training speaker.
        new_speakers: The speakers to adapt to and test on. Those without adaptation cuts are skipped.
        feature_name: One of `FEATURE_STEPS`.
        test_same_speaker: Whether to test also on the held-out cuts of `speaker`.
        is_last_step: Whether to score self-training too, and to record each new speaker's warp factor.

    Returns:
        Rows of `confusions` and `accuracy` and, for the last step, of `voices`.
    """
    step = _AdaptationStep(dataset, speaker, feature_name)
    parts = [step.score_same_speaker()] if test_same_speaker else []
    parts += [step.score_new_speaker(new_speaker, is_last_step) for new_speaker in new_speakers if new_speaker.adapt]
    return training.concatenate_rows(parts)


def is_sampled(dataset: PhoneDataset) -> bool:
    """Return whether `settings.sample_minutes` omits cuts from any training or test set."""
    cut_sets = []
    for speaker in dataset.train_speakers:
        cut_sets += [speaker.train, speaker.test]
        cut_sets += [new_speaker.test for new_speaker in dataset.split_new_speakers(speaker)]
    return any(len(dataset.sample_cuts(cuts)) < len(cuts) for cuts in cut_sets)


class _AdaptationStep:
    """The adaptation learners, trained on one speaker in one kind of features."""

    def __init__(self, dataset: PhoneDataset, speaker: SpeakerSplit, feature_name: str) -> None:
        self._dataset = dataset
        self._speaker = speaker
        train_cuts = dataset.sample_cuts(speaker.train)
        self._pipeline = FeaturePipeline(dataset, feature_name, train_cuts)
        self._train_frames = self._pipeline.gather_frames(train_cuts, self._pipeline.reference_state)
        self._learners: dict[str, Learner]
        if feature_name == "mfcc" and not is_sampled(dataset):
            # The replication already scores the other learners on these same frames.
            self._feature_column = feature_name
            self._learners = self._pipeline.fit_classifiers(self._train_frames, {}, ["wh_expanded"])
        else:
            self._feature_column = SAMPLED_MFCC if feature_name == "mfcc" else feature_name
            rates = self._pipeline.choose_rates(speaker, train_cuts, self._train_frames)
            self._learners = self._pipeline.fit_classifiers(self._train_frames, rates, ADAPTATION_LEARNERS)

    def score_same_speaker(self) -> RowsByTable:
        """Score each learner on the training speaker's held-out cuts."""
        test_cuts = self._dataset.sample_cuts(self._speaker.test)
        test_frames = self._pipeline.gather_frames(test_cuts, self._pipeline.reference_state)
        parts = []
        for learner_name, learner in self._learners.items():
            condition = self._create_condition("same_speaker", self._speaker.name, learner_name)
            parts.append(training.score_classifier(self._dataset, learner, test_frames, condition))
        return training.concatenate_rows(parts)

    def score_new_speaker(self, new_speaker: NewSpeakerSplit, is_last_step: bool) -> RowsByTable:
        """Adapt to a new speaker and score each learner; in the last step, also after self-training."""
        waveforms = read_waveforms(new_speaker.adapt)
        speaker_state = self._pipeline.adapt(waveforms)
        test_frames = self._pipeline.gather_frames(self._dataset.sample_cuts(new_speaker.test), speaker_state)
        parts = []
        for learner_name, learner in self._learners.items():
            condition = self._create_condition("new_speaker", new_speaker.name, learner_name)
            parts.append(training.score_classifier(self._dataset, learner, test_frames, condition))
            if is_last_step:
                self_trained = self._pipeline.self_train(learner, waveforms, speaker_state, self._train_frames)
                condition = condition._replace(input=SELF_TRAINING)
                parts.append(training.score_classifier(self._dataset, self_trained, test_frames, condition))
        if is_last_step:
            speaker_row = {
                "train_speaker": self._speaker.name,
                "test_speaker": new_speaker.name,
                "seconds": sum(cut.end - cut.start for cut in new_speaker.adapt),
                "warp": speaker_state.warp,
            }
            parts.append({"voices": [speaker_row]})
        return training.concatenate_rows(parts)

    def _create_condition(self, test: str, test_speaker: str, learner_name: str) -> Condition:
        input_type = get_adaptation_input(learner_name)
        return Condition(test, self._speaker.name, test_speaker, self._feature_column, learner_name, input_type)
