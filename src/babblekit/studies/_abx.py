"""`babblekit abx`: ABX phone discrimination (Schatz et al. 2013) of representations, within and across speakers."""

from collections.abc import Collection, Mapping
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from babblekit.corpus.abx_items import find_triphones, read_items
from babblekit.corpus.corpus import Corpus
from babblekit.corpus.records import Recording
from babblekit.errors import BabblekitError, FileError
from babblekit.features.dsp import SAMPLE_RATE
from babblekit.features.extraction import extract
from babblekit.features.filterbank import Cochlea
from babblekit.features.mfcc import Mfcc
from babblekit.features.normalization import AdaptedMfcc
from babblekit.frames import Representation
from babblekit.metrics import abx
from babblekit.metrics.intervals import compute_bootstrap_interval
from babblekit.report.pages.abx import build_report
from babblekit.report.result import Result
from babblekit.report.text import format_count
from babblekit.runtime import hashing, parallel, seeds
from babblekit.runtime.context import RunContext
from babblekit.settings import AbxSettings
from babblekit.studies import inputs
from babblekit.studies.representations import REPRESENTATIONS, create_representation

if TYPE_CHECKING:
    from babblekit.ear.ear import Ear

_MAX_ADAPTATION_SECONDS = 240
_DEFAULT_NAMES = ("mfcc", "warped")
_EAR_BASELINES = ("warped", "context", "untrained")
_ERROR_COLUMNS = ["features", "test", "error", "low", "high", "contexts", "trials", "speakers", "resampled"]
_DIFFERENCE_COLUMNS = ["features", "against", "test", "difference", "low", "high"]


class _SpeechSpan(NamedTuple):
    """Continuous speech of one speaker, with its times in seconds."""

    recording: Recording
    start: float
    end: float


class _AbxDataset:
    """The items to score, and the speech on which representations adapt to each of their speakers.

    Args:
        corpus: The recordings.
        settings: The study's settings.
        excluded_names: Recordings that are not scored. They may still serve for adaptation.
    """

    def __init__(self, corpus: Corpus, settings: AbxSettings, excluded_names: Collection[str]) -> None:
        all_items = read_items(str(settings.items), corpus) if settings.items else find_triphones(corpus)
        if all_items.empty:
            cause = "the corpus has no three labelled phones in a row"
            raise FileError(corpus.directory, cause, "Add phone labels, or give --items")
        eligible_items = all_items[~all_items["recording"].isin(excluded_names)]
        self.items = abx.subsample_items(eligible_items, settings.seed, settings.tokens)
        self.recordings = {recording.name: recording for recording in corpus}
        self._scored_names = set(self.items["recording"])
        self.adaptation_spans = {
            speaker: self._select_adaptation_spans(all_items[all_items["speaker"] == speaker], settings.seed)
            for speaker in self.items["speaker"].unique()
        }

    def read_adaptation_audio(self, speaker: str) -> list[np.ndarray]:
        """Return the waveform of each of the speaker's adaptation spans."""
        return [span.recording.read(SAMPLE_RATE, span.start, span.end) for span in self.adaptation_spans[speaker]]

    def _select_adaptation_spans(self, speaker_items: pd.DataFrame, seed: int) -> list[_SpeechSpan]:
        """Select up to `_MAX_ADAPTATION_SECONDS` of one speaker, preferring recordings that are not scored."""
        times_by_name = dict(list(speaker_items.groupby("recording")[["start", "end"]]))
        names = sorted(
            times_by_name, key=lambda name: (name in self._scored_names, seeds.derive_seed(seed, "adapt", name))
        )
        spans = []
        total_seconds = 0.0
        for name in names:
            # Consecutive triphones overlap, so each run of overlapping items is merged into one span.
            times = times_by_name[name].sort_values("start")
            runs = times.groupby((times["start"] > times["end"].cummax().shift()).cumsum())
            for start, end in zip(runs["start"].min(), runs["end"].max(), strict=True):
                spans.append(_SpeechSpan(self.recordings[name], start, end))
                total_seconds = total_seconds + end - start
                if total_seconds >= _MAX_ADAPTATION_SECONDS:
                    return spans
        return spans


def run_abx(
    settings: AbxSettings, context: RunContext, *, representations: Mapping[str, Representation] | None = None
) -> Result:
    """Score the built-in representations of `settings`, and the user's fitted `representations`, on the same trials."""
    ear = inputs.load_ear(settings.ear, settings.features)
    built_in = {name: create_representation(name, seed=settings.seed, ear=ear) for name in _select_names(settings, ear)}
    custom = dict(representations or {})
    if duplicate_names := sorted(custom.keys() & built_in.keys()):
        raise BabblekitError(f"representations has the name {duplicate_names[0]!r} of a built-in one. Rename yours.")

    corpus = inputs.open_corpus(settings, context)
    training_recordings = inputs.find_training_recordings([ear, *custom.values()], corpus.recordings)
    training_names = {recording.name for recording in training_recordings}
    excluded_names = training_names if settings.scored == "unheard" else set()
    dataset = _AbxDataset(corpus, settings, excluded_names)
    if dataset.items.empty:
        raise _create_no_trials_error(corpus, len(excluded_names))

    items_digest = settings.items and hashing.hash_file(settings.items)
    context = context.with_namespace(
        settings, corpus.hash_content(), items_digest, ear and ear.serialise(), sorted(excluded_names)
    )
    with parallel.limit_to_one_thread():
        cell_tables = [
            context.checkpoints.load_or_compute(
                name, partial(_fit_and_score, name, representation, dataset, settings, context)
            )
            for name, representation in built_in.items()
        ]
        # No checkpoint key can identify the state of a user's object, so its scores are always computed.
        for name, representation in custom.items():
            cell_tables.append(_score_representation(name, representation, dataset, settings, context))
    if cell_tables[0].empty:
        raise _create_no_trials_error(corpus, len(excluded_names))

    cells = pd.concat(cell_tables, ignore_index=True)
    errors, differences = _summarise_cells(cells, settings.seed)
    items = dataset.items.drop(columns="sentence")
    tables = {"abx": errors, "cells": cells, "items": items, "differences": differences}
    descriptions = {name: REPRESENTATIONS[name].description for name in built_in}
    notes = _describe_training_overlap(settings, len(corpus), len(training_names))
    return inputs.add_corpus_record(build_report(settings, tables, descriptions, notes), corpus)


def _select_names(settings: AbxSettings, ear: "Ear | None") -> list[str]:
    """Return the built-in representations to score. A trained ear is preceded by the baselines that it must beat."""
    names: list[str] = list(settings.features or _DEFAULT_NAMES)
    if ear and "ear" not in names and "untrained" not in names:
        names.append("ear")
    if "ear" not in names:
        return names
    ear_index = names.index("ear")
    missing_baselines = [name for name in _EAR_BASELINES if name not in names]
    return names[:ear_index] + missing_baselines + names[ear_index:]


def _fit_and_score(
    name: str, representation: Representation, dataset: _AbxDataset, settings: AbxSettings, context: RunContext
) -> pd.DataFrame:
    """Score a built-in representation. The reference speaker of VTLN is the one with the most items."""
    if isinstance(representation, AdaptedMfcc) and representation.warp:
        reference_speaker = dataset.items["speaker"].mode()[0]
        representation.fit_waveforms([dataset.read_adaptation_audio(reference_speaker)])
    return _score_representation(name, representation, dataset, settings, context)


def _score_representation(
    name: str, representation: Representation, dataset: _AbxDataset, settings: AbxSettings, context: RunContext
) -> pd.DataFrame:
    """Return the representation's rows of the table `cells`."""
    cells = abx.score_cells(
        dataset.items,
        _extract_item_features(name, representation, dataset, context),
        max_x_speakers=settings.x_speakers,
        seed=settings.seed,
        jobs=context.jobs,
        progress=context.progress,
    )
    return cells.assign(features=name, test=np.where(cells["speaker"] == cells["x_speaker"], "within", "across"))


def _extract_item_features(
    name: str, representation: Representation, dataset: _AbxDataset, context: RunContext
) -> list[np.ndarray]:
    """Adapt to each speaker, and return an array of shape (n_frames, n_features) for each item."""

    def adapt_to_speaker(speaker: str) -> Any:
        if type(representation) in (Mfcc, Cochlea):  # these ignore the audio, but a subclass may adapt
            return None
        return representation.adapt(dataset.read_adaptation_audio(speaker), SAMPLE_RATE)

    stage = f"Extracting {name}"
    speakers = list(dataset.adaptation_spans)
    states = dict(zip(speakers, context.map_items(adapt_to_speaker, speakers, stage), strict=True))
    recordings = dataset.recordings
    row_indices = dataset.items.groupby(["recording", "speaker"]).indices
    starts = dataset.items["start"].to_numpy()
    ends = dataset.items["end"].to_numpy()

    def extract_group(group: tuple[str, str]) -> dict[int, np.ndarray]:
        recording_name, speaker = group
        frames = extract(recordings[recording_name], representation, states[speaker])
        if not np.isfinite(frames.values).all():
            raise BabblekitError(
                f"The representation {name!r} returned NaN or infinity for {recording_name}. Make its features finite."
            )
        rows = row_indices[group]
        return dict(zip(rows, abx.slice_items(frames, starts[rows], ends[rows]), strict=True))

    features_by_row: dict[int, np.ndarray] = {}
    for group_features in context.map_items(extract_group, list(row_indices), stage, distributable=True):
        features_by_row |= group_features
    return [features_by_row[row] for row in range(len(dataset.items))]


def _summarise_cells(cells: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables `abx` and `differences`: error rates and their paired differences, with bootstrap 95% CIs."""
    error_rows = []
    difference_rows = []
    for test in ("across", "within"):
        cells_by_name = dict(list(cells[cells["test"] == test].groupby("features", sort=False)))
        if not cells_by_name:
            continue
        draws = {name: abx.bootstrap_error(rows, seed) for name, rows in cells_by_name.items()}
        design = next(iter(cells_by_name.values()))  # every representation has the same cells
        context_count = design.groupby(["previous", "next"]).ngroups
        sizes = (context_count, design["trials"].sum(), design["speaker"].nunique(), abx.get_resampled_units(design))
        for name in draws:
            error_rows.append((name, test, *compute_bootstrap_interval(draws[name]), *sizes))
        for baseline, name in combinations(draws, 2):
            difference_rows.append((name, baseline, test, *compute_bootstrap_interval(draws[name] - draws[baseline])))
    return pd.DataFrame(error_rows, columns=_ERROR_COLUMNS), pd.DataFrame(difference_rows, columns=_DIFFERENCE_COLUMNS)


def _describe_training_overlap(settings: AbxSettings, recording_count: int, training_count: int) -> list[str]:
    """Return a note on the treatment of recordings that an ear was trained on, if the corpus has any."""
    if not training_count:
        return []
    if settings.scored == "unheard":
        held_out = format_count(recording_count - training_count, "recording")
        return [f"Every representation was scored only on the {held_out} held out from the ear's training."]
    overlap = format_count(training_count, "recording")
    return [f"The scored data include {overlap} that the ear was trained on, so its error is optimistic."]


def _create_no_trials_error(corpus: Corpus, excluded_count: int) -> FileError:
    cause = "no two sentences share a triphone that also has a minimal pair"
    if not excluded_count:
        return FileError(corpus.directory, cause, "Give more speech")
    return FileError(
        corpus.directory,
        f"{cause} among the {len(corpus) - excluded_count} recordings held out from the ear's training",
        "Give another corpus, listen with a larger --unheard, or add --scored all",
    )
