"""The entry point of `compare`: sample the corpus, extract each representation, score it and tabulate the scores."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from babblekit.errors import BabblekitError
from babblekit.frames import Representation
from babblekit.infant.infant import Infant
from babblekit.metrics.intervals import compute_bootstrap_interval
from babblekit.report.pages.compare import build_report
from babblekit.report.result import Result
from babblekit.runtime import parallel
from babblekit.runtime.context import RunContext
from babblekit.settings import CompareSettings
from babblekit.studies import inputs
from babblekit.studies._compare.dataset import CompareDataset
from babblekit.studies._compare.derived_features import DerivedFeatures
from babblekit.studies._compare.features import FeatureExtractor
from babblekit.studies._compare.scoring import BUILT_IN_LEARNERS, EvaluationSuite, Score
from babblekit.studies._compare.sources import FeatureSource, resolve_sources
from babblekit.studies._phones.clustering import read_phone_features, select_phone_features

_BATCH_SIZE = 4  # representations that are in memory together, and that share a checkpoint


class _Evaluation(NamedTuple):
    """The outcome for one representation: its number of features, its scores and its notes for the report."""

    dimension_count: int
    scores: list[Score]
    notes: list[str]


def run_compare(
    settings: CompareSettings,
    context: RunContext,
    *,
    representations: Mapping[str, Representation] | None = None,
    learners: Mapping[str, Any] | None = None,
) -> Result:
    """Evaluate representations on the same tests of phone structure.

    Args:
        settings: The study's settings.
        context: The run's workers, progress callback and checkpoints.
        representations: The user's representations by name. They are fitted here to recordings that are not scored.
        learners: The user's scikit-learn classifiers by name.
    """
    representations = representations or {}
    learners = learners or {}
    if settings.infant and settings.ear:
        raise BabblekitError("infant and ear can't both be set, since an infant has an ear. Give --infant or --ear.")
    if reserved_names := sorted(learners.keys() & BUILT_IN_LEARNERS):
        raise BabblekitError(f"learners has the name {reserved_names[0]!r} of a built-in learner. Rename yours.")
    infant = Infant.load(settings.infant) if settings.infant else None
    ear = infant.ear if infant else inputs.load_ear(settings.ear)
    sources, source_notes = resolve_sources(settings, ear, infant, representations)
    custom_phone_features = read_phone_features(str(settings.phone_features)) if settings.phone_features else None
    corpus = inputs.open_corpus(settings, context)
    training_recordings = inputs.find_training_recordings([ear, *representations.values()], corpus.recordings)
    model = infant or ear
    model_files = model.serialise() if model else None
    context = context.with_namespace(settings, corpus.hash_content(), custom_phone_features, model_files)

    with parallel.limit_to_one_thread():
        dataset = CompareDataset(corpus, settings, training_recordings)
        features = DerivedFeatures(FeatureExtractor(dataset, corpus, settings, ear, context), settings, infant, context)
        phone_features = select_phone_features(dataset.phones, custom_phone_features)
        suite = EvaluationSuite(dataset, settings, phone_features, learners)
        evaluations = _evaluate_sources(
            sources, features, suite, context, has_custom_objects=bool(learners or representations)
        )

    scores = {source.name: evaluations[source.name].scores for source in sources}
    tables = {
        "scores": _tabulate_scores(scores),
        "differences": _tabulate_differences(scores),
        "representations": _tabulate_representations(sources, evaluations),
        "split": _tabulate_split(dataset),
    }
    extraction_notes = dict.fromkeys(note for evaluation in evaluations.values() for note in evaluation.notes)
    notes = [*source_notes, *dataset.notes, *extraction_notes]
    return inputs.add_corpus_record(build_report(settings, tables, notes, dataset.resampled_unit), corpus)


def _evaluate_sources(
    sources: Sequence[FeatureSource],
    features: DerivedFeatures,
    suite: EvaluationSuite,
    context: RunContext,
    *,
    has_custom_objects: bool,
) -> dict[str, _Evaluation]:
    """Extract and score the sources in batches, and return their evaluations by name.

    The user's sources come first, so that an error in one is raised early. No checkpoint key can identify the user's
    files or objects, so only batches that depend on none of them are checkpointed.
    """
    queue = sorted(sources, key=lambda source: source.is_built_in)

    def evaluate_batch(batch: Sequence[FeatureSource]) -> list[_Evaluation]:
        arrays = []
        notes = []
        for source in batch:
            context.progress(f"Extracting {source.name}", queue.index(source), len(queue))
            note_count = len(features.extractor.notes)
            arrays.append(source.extract(features))
            notes.append(features.extractor.notes[note_count:])
        scores = context.map_items(suite.score_features, arrays, "Scoring", distributable=True)
        return [_Evaluation(array.shape[1], scores[index], notes[index]) for index, array in enumerate(arrays)]

    evaluations = {}
    for start in range(0, len(queue), _BATCH_SIZE):
        batch = queue[start : start + _BATCH_SIZE]
        names = [source.name for source in batch]
        if has_custom_objects or not all(source.is_built_in for source in batch):
            rows = evaluate_batch(batch)
        else:
            rows = context.checkpoints.load_or_compute(" ".join(names), partial(evaluate_batch, batch))
        for name, (dimension_count, scores, notes) in zip(names, rows, strict=True):
            # A checkpoint returns named tuples as lists.
            evaluations[name] = _Evaluation(dimension_count, [Score(*fields) for fields in scores], notes)
    return evaluations


def _tabulate_scores(scores: Mapping[str, list[Score]]) -> pd.DataFrame:
    rows = [
        (name, score.measure, score.learner, score.test, *_summarise_draws(score.draws), score.sample_size)
        for name in scores
        for score in scores[name]
    ]
    return pd.DataFrame(rows, columns=["representation", "measure", "learner", "test", "value", "low", "high", "n"])


def _tabulate_differences(scores: Mapping[str, list[Score]]) -> pd.DataFrame:
    """Tabulate each pair's differences. They are paired, since all representations share the bootstrap weights."""
    rows = []
    for baseline_name, name in combinations(scores, 2):
        for baseline, score in zip(scores[baseline_name], scores[name], strict=True):
            summary = _summarise_draws(score.draws - baseline.draws)
            rows.append((name, baseline_name, score.measure, score.learner, score.test, *summary))
    return pd.DataFrame(
        rows, columns=["representation", "against", "measure", "learner", "test", "difference", "low", "high"]
    )


def _tabulate_representations(sources: Sequence[FeatureSource], evaluations: Mapping[str, _Evaluation]) -> pd.DataFrame:
    rows = [
        (source.name, source.family, source.description, evaluations[source.name].dimension_count) for source in sources
    ]
    return pd.DataFrame(rows, columns=["representation", "family", "about", "dimensions"])


def _tabulate_split(dataset: CompareDataset) -> pd.DataFrame:
    rows = [
        (cut.recording.name, cut.speaker, cut.start, cut.end, fold + 1)
        for cut, fold in zip(dataset.cuts, dataset.cut_folds, strict=True)
    ]
    return pd.DataFrame(rows, columns=["recording", "speaker", "start", "end", "fold"])


def _summarise_draws(draws: np.ndarray) -> tuple[float, float, float]:
    """Return the estimate and the bounds of its 95% CI, all NaN if the estimate is not finite."""
    return compute_bootstrap_interval(draws) if np.isfinite(draws[0]) else (np.nan, np.nan, np.nan)
