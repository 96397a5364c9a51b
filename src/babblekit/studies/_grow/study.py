"""The steps of `babblekit grow`: select speech, simulate development, and collect the tables and files."""

import copy
import functools
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from babblekit.config.ear import EarHyperparameters
from babblekit.config.infant import InfantConfig
from babblekit.corpus.corpus import Corpus
from babblekit.corpus.fingerprints import AudioIndex
from babblekit.corpus.records import Recording
from babblekit.ear.ear import Ear
from babblekit.ear.selection import SelectedUtterance, sum_seconds
from babblekit.ear.training import require_enough_speech
from babblekit.errors import BabblekitError, InsufficientDataError
from babblekit.infant.exposure import MonthlyEarTrainer, get_month_index, group_by_month
from babblekit.infant.infant import Infant
from babblekit.report.charts import audio
from babblekit.report.pages import grow as page
from babblekit.report.result import Result
from babblekit.report.text import format_count, format_duration, format_list
from babblekit.runtime import parallel
from babblekit.runtime.context import RunContext
from babblekit.runtime.paths import get_short_names
from babblekit.settings import GrowSettings
from babblekit.studies import inputs
from babblekit.studies._grow import measurements, summary
from babblekit.studies._grow.development import Development, simulate_development
from babblekit.studies._grow.evaluation import EvaluationSet
from babblekit.studies._grow.illustrations import build_illustrations
from babblekit.studies.utterance_selection import UtteranceSplit, select_and_split


def run_grow(settings: GrowSettings, context: RunContext) -> Result:
    """Train and evaluate an infant. The result's files hold the infant and its vocalisations of every month."""
    ear = create_ear(settings)
    infant = Infant(ear, **{name: getattr(settings, name) for name in InfantConfig.model_fields})
    corpus = inputs.open_corpus(settings, context)
    test_corpora = [
        inputs.open_corpus(settings.model_copy(update={"corpus": path, "recording": []}), context)
        for path in settings.test
    ]

    split = _select_utterances(settings, ear, corpus, context)
    months = group_by_month(
        [item for item in split.utterances if item.recording not in split.held_out], settings.months
    )
    training_utterances = [item for items in months for item in items]
    require_enough_speech(training_utterances, ear.config.training)
    training_audio = copy.deepcopy(ear.training_audio)
    training_audio.add_files((item.recording.audio for item in training_utterances), context.jobs)
    test_recordings = _name_test_recordings(settings, corpus, test_corpora, split.held_out)
    evaluation_sets, evaluation_notes = _build_evaluation_sets(test_recordings, training_audio, settings.seed)
    notes = _describe_exposure(settings, split, months) + evaluation_notes

    audible_months = [[] for _ in months] if settings.deaf else months
    ear_trainer = MonthlyEarTrainer(ear, split.chain, audible_months, infant.config, settings.minutes)
    development_context = context.with_namespace(
        settings,
        [source.hash_content() for source in (corpus, *test_corpora)],
        ear.serialise(),
        [item.sampling_weight for item in training_utterances],
    )
    with parallel.limit_to_one_thread():
        development = simulate_development(infant, ear_trainer, evaluation_sets, settings, development_context)
        hearing = pd.DataFrame(
            {
                "month": range(1, settings.months + 1),
                "seconds": [sum_seconds(items) for items in months],
                "training_seconds": ear_trainer.training_seconds,
            }
        )
        result = _build_result(settings, development, hearing, notes, context)
    corpus.problems += [problem for test_corpus in test_corpora for problem in test_corpus.problems]
    return inputs.add_corpus_record(result, corpus)


def create_ear(settings: GrowSettings) -> Ear:
    """Return the ear at birth: the one in `settings.ear`, or an untrained one with the settings' hyperparameters.

    Raises:
        BabblekitError: With `settings.ear`, one of the ear's hyperparameters is neither the default nor that ear's.
    """
    ear = inputs.load_ear(settings.ear)
    if ear is None:
        return Ear(seed=settings.seed, **{name: getattr(settings, name) for name in EarHyperparameters.get_groups()})
    conflicts = []
    for group_name, group_class in EarHyperparameters.get_groups().items():
        default_values = dict(group_class())
        ear_values = dict(getattr(ear.config, group_name))
        for name, value in getattr(settings, group_name):
            if value not in (default_values[name], ear_values[name]):
                conflicts.append(f"{group_name}.{name} is {value!r}, but the ear has {ear_values[name]!r}")
    if conflicts:
        raise BabblekitError(
            f"The ear of --ear keeps the hyperparameters that it was trained with: {'; '.join(conflicts)}. "
            "Remove these settings, or leave out --ear to train a new ear with them."
        )
    return ear


def _select_utterances(settings: GrowSettings, ear: Ear, corpus: Corpus, context: RunContext) -> UtteranceSplit:
    """Find the utterances with the ear's hyperparameters, and hold out recordings that their month can do without."""
    ear_groups = {name: getattr(ear.config, name) for name in EarHyperparameters.get_groups()}
    front_end_settings = settings.model_copy(update=ear_groups)
    get_month = functools.partial(get_month_index, month_count=settings.months)
    return select_and_split(front_end_settings, corpus, context.with_namespace(front_end_settings), get_month)


def _name_test_recordings(
    settings: GrowSettings, corpus: Corpus, test_corpora: Sequence[Corpus], held_out: set[Recording]
) -> dict[str, list[Recording]]:
    """Return the recordings of each corpus of `--test` by its name, or without any the held-out recordings."""
    if not test_corpora:
        return {settings.subject: [recording for recording in corpus if recording in held_out]}
    names = get_short_names(settings.test)
    return {names[path]: list(test_corpus) for path, test_corpus in zip(settings.test, test_corpora, strict=True)}


def _build_evaluation_sets(
    test_recordings: Mapping[str, Sequence[Recording]], training_audio: AudioIndex, seed: int
) -> tuple[list[EvaluationSet], list[str]]:
    """Return an evaluation set for each corpus, without any training audio, and notes on what was left out."""
    evaluation_sets = []
    notes = []
    for name, recordings in test_recordings.items():
        matches = training_audio.find_matches(recording.audio for recording in recordings)
        if matches:
            notes.append(
                f"Left out of the tests on {name}: {format_count(len(matches), 'recording')} of the training data."
            )
        held_out = [recording for recording in recordings if recording.audio not in matches]
        try:
            evaluation_set = EvaluationSet(name, held_out, seed)
        except InsufficientDataError:
            notes.append(
                f"Not run: the tests of imitation and discrimination on {name}, which has no held-out speech. Give "
                "another corpus with --test."
            )
            continue
        evaluation_sets.append(evaluation_set)
        if not evaluation_set.has_enough_stimuli:
            notes.append(f"Not run: the test of imitation on {name}, which has too little held-out speech.")
    return evaluation_sets, notes


def _describe_exposure(
    settings: GrowSettings, split: UtteranceSplit, months: Sequence[Sequence[SelectedUtterance]]
) -> list[str]:
    """Return notes on the recordings that the infant does not hear, and on the months without speech."""
    notes = []
    too_old_count = sum((recording.age_months or 0) > settings.months for recording in split.recordings)
    if too_old_count:
        notes.append(
            f"Not used for training: {format_count(too_old_count, 'recording')} of an age beyond "
            f"{format_count(settings.months, 'month')}."
        )
    if empty_months := [month for month, items in enumerate(months, 1) if not sum_seconds(items)]:
        notes.append(
            f"There was no new speech in month {format_list(empty_months, len(months))}, so practice drew on earlier "
            "speech, if any."
        )
    if split.held_out:
        duration = format_duration(sum(recording.duration for recording in split.held_out))
        notes.append(f"Held out for the tests: {format_count(len(split.held_out), 'recording')} ({duration}).")
    elif settings.unheard and any(recording.age_months is not None for recording in split.recordings):
        notes.append("No recording was held out for the tests, since its month would have had too little speech.")
    return notes


def _build_result(
    settings: GrowSettings, development: Development, hearing: pd.DataFrame, notes: list[str], context: RunContext
) -> Result:
    """Measure the infant of the last month, synthesise every month's vocalisations, and build the report."""
    infant = development.infants[-1]
    tables = {name: pd.DataFrame(rows) for name, rows in development.rows.items() if rows}
    tables["hearing"] = hearing
    tables |= measurements.measure_perception(infant)
    tables["units"] = measurements.measure_primitives(infant, settings.vocalisations)
    stages = summary.summarise_stages(tables["vocalisations"])
    tables["shares"] = summary.build_shares_table(stages)
    boundary_test = summary.compute_boundary_test(tables["perception"], tables["perception_null"])
    monthly_waveforms = context.map_items(
        lambda snapshot: measurements.synthesize_vocalisations(snapshot, settings.vocalisations).waveforms,
        development.infants,
        "Synthesising vocalisations",
    )
    result = page.build_report(
        settings,
        tables,
        stages=stages,
        boundary_test=boundary_test,
        illustrations=build_illustrations(infant, tables["units"], monthly_waveforms),
        headline=summary.build_headline(tables, stages, boundary_test),
        notes=notes,
    )
    result.files |= _collect_files(development.infants, monthly_waveforms)
    return result


def _collect_files(infants: Sequence[Infant], monthly_waveforms: Sequence[np.ndarray]) -> dict[str, bytes]:
    """Return each month's saved infant and vocalisations, by their path in the run."""
    files = {}
    for infant, waveforms in zip(infants, monthly_waveforms, strict=True):
        directory = "infant" if infant is infants[-1] else f"infant/months/{infant.months:02}"
        for name, content in infant.serialise().items():
            files[f"{directory}/{name}"] = content
        for index, waveform in enumerate(waveforms):
            files[f"audio/month-{infant.months:02}/{index + 1:03}.wav"] = audio.encode_wav(waveform, infant.sample_rate)
    return files
