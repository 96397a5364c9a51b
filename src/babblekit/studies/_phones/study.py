"""Run the phone study: tune learning rates, train and test the learners, and fit the quantile models."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from babblekit.corpus.corpus import Corpus
from babblekit.errors import BabblekitError, InsufficientDataError
from babblekit.report.pages.phones.conditions import Tables, select_rows
from babblekit.report.pages.phones.page import build_report
from babblekit.report.pages.phones.records import CorpusSummary, PhoneTree, SpeakerSummary
from babblekit.report.result import Result
from babblekit.runtime import parallel
from babblekit.runtime.checkpoint import CheckpointStore
from babblekit.runtime.context import RunContext
from babblekit.settings import PhonesSettings
from babblekit.studies import inputs
from babblekit.studies._phones import clustering, quantile_models, replication
from babblekit.studies._phones.dataset import PhoneDataset, count_minutes
from babblekit.studies._phones.files import build_files
from babblekit.studies._phones.plan import Job, SkippedAnalysis, StudyPlan, describe_skipped_analyses
from babblekit.studies._phones.tables import (
    build_consistency_tables,
    build_onset_table,
    build_recognition_tables,
    build_split_table,
)
from babblekit.studies._phones.training import RowsByTable, concatenate_rows


def run_phones(settings: PhonesSettings, context: RunContext) -> Result:
    """Train and test phone classifiers on a labelled corpus, following Milin, Tucker & Divjak (2020).

    Raises:
        BabblekitError: If the corpus supports none of the requested tests.
    """
    custom_features = clustering.read_phone_features(str(settings.phone_features)) if settings.phone_features else None
    corpus = inputs.open_corpus(settings, context)
    with parallel.limit_to_one_thread():
        dataset = PhoneDataset(corpus, settings, context)
        digest = corpus.hash_content()
        context = context.with_namespace(settings, digest, custom_features, dataset.ear and dataset.ear.serialise())
        speaker_names = [speaker.name for speaker in dataset.train_speakers]

        tuning_results = _run_jobs(_list_tuning_jobs(dataset), "Tuning learning rates", context)
        rate_rows = {name: result["learning_rates"] for name, result in zip(speaker_names, tuning_results, strict=True)}
        plan = StudyPlan(dataset, rate_rows, clustering.select_phone_features(dataset.phones, custom_features))

        rows_by_table = concatenate_rows([*tuning_results, *_run_jobs(plan.jobs, "Training and testing", context)])
        trees = [PhoneTree(**fields) for fields in rows_by_table.pop("trees", [])]
        skipped = plan.skipped + _pop_skipped_analyses(rows_by_table)
        tables = _build_test_tables(dataset, rows_by_table)
        if tables.keys() == {"learning_rates"}:
            remedy = "Choose other tests with --only, or add recordings."
            raise BabblekitError(" ".join([*describe_skipped_analyses(skipped), remedy]))

        model_rows = concatenate_rows(_run_jobs(_list_model_jobs(dataset, tables), "Fitting quantile models", context))
    skipped += _pop_skipped_analyses(model_rows)
    tables |= {name: pd.DataFrame(rows) for name, rows in model_rows.items()}
    tables |= {
        "split": build_split_table(dataset, plan.tests),
        "speakers": pd.DataFrame(inputs.list_speakers(corpus)),
        "phones": pd.DataFrame(inputs.list_phones(corpus)),
        "left_out_frames": pd.DataFrame(dataset.excluded_frame_counts.items(), columns=["reason", "frames"]),
    }
    notes = [
        *dataset.notes,
        *describe_skipped_analyses(skipped),
        *dict.fromkeys(plan.notes),
        *_describe_ear_overlap(corpus, dataset, tables["split"]),
    ]
    files = build_files(speaker_names, tables, trees)
    corpus_summary = _summarise_corpus(corpus, dataset, digest)
    return build_report(settings, tables, corpus_summary, trees=trees, notes=notes, files=files)


def _run_jobs(jobs: Sequence[Job], stage: str, context: RunContext) -> list[RowsByTable]:
    return context.map_items(partial(_load_or_run_job, context.checkpoints), jobs, stage, distributable=True)


def _load_or_run_job(checkpoints: CheckpointStore, job: Job) -> RowsByTable:
    return checkpoints.load_or_compute(repr((job.analysis, job.speaker_name, job.variant)), partial(_run_job, job))


def _run_job(job: Job) -> RowsByTable:
    """Return the job's rows or, if the corpus cannot support it, the fields of a `SkippedAnalysis` as `skipped`."""
    try:
        return job.compute()
    except InsufficientDataError as error:
        return {"skipped": [SkippedAnalysis(job.analysis, str(error), job.speaker_name)._asdict()]}


def _pop_skipped_analyses(rows_by_table: RowsByTable) -> list[SkippedAnalysis]:
    return [SkippedAnalysis(**fields) for fields in rows_by_table.pop("skipped", [])]


def _list_tuning_jobs(dataset: PhoneDataset) -> list[Job]:
    return [
        Job("learning rate tuning", speaker.name, "", partial(replication.tune_learning_rates, dataset, speaker))
        for speaker in dataset.train_speakers
    ]


def _list_model_jobs(dataset: PhoneDataset, tables: Tables) -> list[Job]:
    """Return a job for each quantile model, training speaker and type of learning rate."""
    jobs = []
    for model_name, data in quantile_models.prepare_model_data(tables).items():
        analysis = f"the {model_name.replace('_', '-')} quantile model"
        for speaker_name in data["train_speaker"].unique():
            for rate_type in quantile_models.LEARNERS_BY_RATE:
                compute = partial(quantile_models.fit_model, dataset, model_name, data, speaker_name, rate_type)
                jobs.append(Job(analysis, speaker_name, rate_type, compute))
    return jobs


def _build_test_tables(dataset: PhoneDataset, rows_by_table: RowsByTable) -> Tables:
    """Convert the jobs' rows to data frames, omitting empty ones, and add the tables that are derived from them."""
    tables = {name: pd.DataFrame(rows) for name, rows in rows_by_table.items() if rows}
    if "confusions" in tables:
        tables |= build_recognition_tables(dataset, tables["confusions"], tables["accuracy"])
    if "consistency" in tables:
        tables |= build_consistency_tables(tables["consistency"])
    if "curve_phones" in tables:
        tables["phone_onsets"] = build_onset_table(tables["curve_phones"])
    return tables


def _describe_ear_overlap(corpus: Corpus, dataset: PhoneDataset, split_table: pd.DataFrame) -> list[str]:
    """Return a note if the ear's training data include any test recording."""
    if dataset.ear is None:
        return []
    test_names = set(select_rows(split_table, role="test")["recording"])
    test_recordings = [recording for recording in corpus if recording.name in test_names]
    overlap_count = len(inputs.find_training_recordings([dataset.ear], test_recordings))
    if not overlap_count:
        return []
    return [
        f"The ear was trained on {overlap_count:,} of the {len(test_names):,} test recordings, without their labels."
    ]


def _summarise_corpus(corpus: Corpus, dataset: PhoneDataset, digest: str) -> CorpusSummary:
    train_names = {speaker.name for speaker in dataset.train_speakers}
    speaker_summaries = []
    for name, speaker in dataset.speakers.items():
        summary = SpeakerSummary(name=name, cut_count=len(speaker.cuts), minutes=count_minutes(speaker.cuts))
        if name in train_names:
            summary = replace(
                summary,
                train_frame_count=sum(cut.n_frames for cut in speaker.train),
                test_frame_count=sum(cut.n_frames for cut in speaker.test),
                test_cut_count=len(speaker.test),
            )
        speaker_summaries.append(summary)
    return CorpusSummary(
        recording_count=len(corpus),
        duration_seconds=corpus.duration,
        speaker_count=len(corpus.speakers),
        phones=dataset.phones,
        labelled_speakers=speaker_summaries,
        problems=corpus.problems,
        digest=digest,
    )
