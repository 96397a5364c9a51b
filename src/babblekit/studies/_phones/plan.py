"""Decide which of the study's tests the settings request and the corpus supports, as a list of independent jobs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, get_args

from babblekit.errors import InsufficientDataError
from babblekit.report.pages.phones.conditions import FEATURE_STEPS, SAMPLED_MFCC
from babblekit.report.text import format_list
from babblekit.settings import Test
from babblekit.studies._phones import adaptation, clustering, consistency, curves, replication
from babblekit.studies._phones.dataset import NewSpeakerSplit, PhoneDataset, SpeakerSplit
from babblekit.studies._phones.training import LearningRates, Row, RowsByTable

_SAME_SPEAKER_TEST = "the same-speaker test"
_NEW_SPEAKER_TEST = "the new-speaker test"
_CONSISTENCY_TEST = "the consistency test"


class Job(NamedTuple):
    """A unit of parallel work and of checkpointing. The first three fields identify it.

    Attributes:
        analysis: The name of the analysis, as a note gives it if the job is skipped.
        speaker_name: The speaker that the job is for.
        variant: What distinguishes the job from others of the same analysis and speaker.
        compute: Returns the job's rows, or raises `InsufficientDataError`.
    """

    analysis: str
    speaker_name: str
    variant: str
    compute: Callable[[], RowsByTable]


class SkippedAnalysis(NamedTuple):
    """An analysis that the corpus cannot support. `speaker_name` is empty if that holds for every speaker."""

    analysis: str
    reason: str
    speaker_name: str = ""


class StudyPlan:
    """The study's training and testing jobs.

    Args:
        dataset: The study's data.
        rate_rows_by_speaker: Each training speaker's rows of `learning_rates`, by name.
        phone_features: The phonetic features for the Mantel tests.

    Attributes:
        tests: The names of the requested tests.
        jobs: The jobs, in the order of their rows in the tables.
        skipped: The analyses that are known in advance to be unsupported.
        notes: Sentences for the report on what is scaled down or omitted. They may repeat.
    """

    def __init__(
        self,
        dataset: PhoneDataset,
        rate_rows_by_speaker: dict[str, list[Row]],
        phone_features: clustering.PhoneFeatures,
    ) -> None:
        settings = dataset.settings
        self._dataset = dataset
        self._phone_features = phone_features
        requested_steps = settings.features or FEATURE_STEPS
        self._steps = [step for step in FEATURE_STEPS if step in requested_steps and step != "ear"]
        if dataset.ear is not None:
            self._steps.append("ear")
        self._has_adaptation = self._steps != ["mfcc"]
        self.tests = settings.only or [test for test in get_args(Test) if self._has_adaptation or test != "curves"]
        self.jobs: list[Job] = []
        self.skipped: list[SkippedAnalysis] = []
        self.notes: list[str] = []

        for speaker in dataset.train_speakers:
            self._add_train_speaker(speaker, rate_rows_by_speaker[speaker.name])
        if "curves" in self.tests:
            self._add_speaker_curves()
            if len(dataset.speakers) == 1 or not self._has_adaptation:
                reason = "it needs a second speaker and features that adapt to the speaker"
                self.skipped.append(SkippedAnalysis("the learning curve over seconds of adaptation speech", reason))

    def _add_train_speaker(self, speaker: SpeakerSplit, rate_rows: Sequence[Row]) -> None:
        dataset = self._dataset
        raw_rates = replication.get_tuned_rates(rate_rows, "raw")
        if "same_speaker" in self.tests:
            compute = partial(replication.evaluate_same_speaker, dataset, speaker, rate_rows)
            self.jobs.append(Job(_SAME_SPEAKER_TEST, speaker.name, "replication", compute))
        new_speakers = self._add_new_speaker_test(speaker, rate_rows) if "new_speaker" in self.tests else []
        if self._has_adaptation and (new_speakers or "same_speaker" in self.tests):
            self._add_adaptation_steps(speaker, new_speakers)
        if "curves" in self.tests:
            curve_speakers = dataset.split_new_speakers(speaker)
            compute = partial(curves.compute_exposure_curves, dataset, speaker, curve_speakers, self._steps[-1])
            self.jobs.append(Job("the learning curves", speaker.name, "", compute))
        if "clusters" in self.tests:
            self._add_clustering(speaker, raw_rates)
        if "consistency" in self.tests:
            self._add_consistency_test(speaker, raw_rates)

    def _add_new_speaker_test(self, speaker: SpeakerSplit, rate_rows: Sequence[Row]) -> list[NewSpeakerSplit]:
        """Add the test if any other speaker can be scored, and return those speakers."""
        dataset = self._dataset
        new_speakers = dataset.split_new_speakers(speaker)
        if not new_speakers:
            if len(dataset.speakers) == 1:
                reason = "the corpus has one speaker"
            else:
                reason = "no other speaker has a recording whose name differs from those of the training recordings"
            self.skipped.append(SkippedAnalysis(_NEW_SPEAKER_TEST, reason, speaker.name))
            return []
        compute = partial(replication.evaluate_new_speakers, dataset, speaker, rate_rows, new_speakers)
        self.jobs.append(Job(_NEW_SPEAKER_TEST, speaker.name, "replication", compute))
        requested_names = set(dataset.settings.test_speaker or dataset.speakers) - {speaker.name}
        if omitted_names := sorted(requested_names - {new_speaker.name for new_speaker in new_speakers}):
            self.notes.append(
                f"The learners trained on {speaker.name} were not tested on {format_list(omitted_names)}, who had no "
                "sentence outside the training set."
            )
        return new_speakers

    def _add_adaptation_steps(self, speaker: SpeakerSplit, new_speakers: Sequence[NewSpeakerSplit]) -> None:
        """Add a job for each requested step and for the MFCC baseline, the slowest first."""
        dataset = self._dataset
        for step in reversed(dict.fromkeys(["mfcc", *self._steps])):
            compute = partial(
                adaptation.evaluate_step,
                dataset,
                speaker,
                new_speakers,
                step,
                test_same_speaker="same_speaker" in self.tests,
                is_last_step=step == self._steps[-1],
            )
            self.jobs.append(Job("the speaker adaptation steps", speaker.name, step, compute))
        if unadapted_names := [new_speaker.name for new_speaker in new_speakers if not new_speaker.adapt]:
            self.notes.append(f"No recording of {format_list(unadapted_names)} was left for speaker adaptation.")
        if adaptation.is_sampled(dataset):
            self.notes.append(
                f"The speaker adaptation steps train and test on a random sample of at most "
                f"{dataset.settings.sample_minutes:g} minutes of each speaker (--sample-minutes). The features "
                f"`{SAMPLED_MFCC}` are plain MFCCs on that sample."
            )

    def _add_clustering(self, speaker: SpeakerSplit, rates: LearningRates) -> None:
        compute = partial(clustering.cluster_phones, self._dataset, speaker, rates, self._phone_features)
        self.jobs.append(Job("the cluster analysis", speaker.name, "", compute))
        featureless_labels = [
            phone.label
            for phone in self._dataset.phones
            if phone.label not in self._phone_features and phone.kind != "silence"
        ]
        if len(self._phone_features) < clustering.MIN_PHONES:
            reason = (
                f"fewer than {clustering.MIN_PHONES} phones have known phonetic features. Features are built in for "
                "ARPAbet, TIMIT and IPA; for another phone set, give a table with --phone-features"
            )
            self.skipped.append(SkippedAnalysis("the Mantel test", reason))
        elif featureless_labels:
            self.notes.append(
                f"The Mantel test excludes {format_list(featureless_labels)}, whose phonetic features are not known."
            )

    def _add_consistency_test(self, speaker: SpeakerSplit, rates: LearningRates) -> None:
        settings = self._dataset.settings
        try:
            vocabulary = consistency.build_vocabulary(self._dataset, speaker)
        except InsufficientDataError as error:
            self.skipped.append(SkippedAnalysis(_CONSISTENCY_TEST, str(error), speaker.name))
            return
        for session_id in range(1, settings.sessions + 1):
            compute = partial(consistency.run_session, self._dataset, speaker, vocabulary, rates, session_id)
            self.jobs.append(Job(_CONSISTENCY_TEST, speaker.name, str(session_id), compute))
        if not vocabulary.has_word_tier:
            self.notes.append(
                f"There is no word tier for {speaker.name}, so the consistency test treats each recording as a word."
            )
        if vocabulary.train_word_count < settings.words:
            self.notes.append(
                f"The consistency test on {speaker.name} is scaled down: of {len(vocabulary.tokens_by_word)} words, "
                f"each session trains on {vocabulary.train_word_count} instead of {settings.words}, and tests on "
                f"{vocabulary.test_word_count} training words and {vocabulary.test_word_count} new words."
            )

    def _add_speaker_curves(self) -> None:
        analysis = "the learning curve over the number of training speakers"
        try:
            test_speakers = curves.select_held_out_speakers(self._dataset)
        except InsufficientDataError as error:
            self.skipped.append(SkippedAnalysis(analysis, str(error)))
            return
        for speaker in test_speakers:
            compute = partial(curves.compute_speaker_curve, self._dataset, speaker, self._steps[-1])
            self.jobs.append(Job(analysis, speaker.name, "", compute))


def describe_skipped_analyses(skipped: Iterable[SkippedAnalysis]) -> list[str]:
    """Return one note for each analysis and reason, which names all the speakers that it applies to."""
    names_by_cause: dict[tuple[str, str], set[str]] = defaultdict(set)
    for analysis, reason, speaker_name in skipped:
        names_by_cause[analysis, reason].add(speaker_name)
    notes = []
    for (analysis, reason), names in names_by_cause.items():
        scope = f" for {format_list(sorted(names))}" if any(names) else ""
        notes.append(f"Not run: {analysis}{scope}, because {reason}.")
    return notes
