"""`babblekit classify`: the type of each vocalisation, and the proportion of each type."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from scipy.stats import binomtest

from babblekit.corpus.audio import Audio
from babblekit.corpus.audio_files import open_audio_paths
from babblekit.corpus.corpus import raise_on_broken_files
from babblekit.corpus.records import Problem
from babblekit.features.dsp import SAMPLE_RATE
from babblekit.metrics.vocalisation import CANONICAL_KINDS, VOCALISATION_TYPES, classify
from babblekit.report.pages.classify import build_report
from babblekit.report.result import Result
from babblekit.report.text import format_duration
from babblekit.runtime import hashing
from babblekit.runtime.checkpoint import CheckpointStore
from babblekit.runtime.context import RunContext
from babblekit.settings import ClassifySettings

_MAX_CLIP_SECONDS = 60
_MAX_SERIAL_AUDIO_SECONDS = 600  # for less audio than this, starting processes costs more than it saves
_CLIPS_PER_CHECKPOINT = 16


def run_classify(settings: ClassifySettings, context: RunContext) -> Result:
    """Classify audio files, or all those in a directory. Each file is one vocalisation."""
    clips, problems = _open_clips(settings, context)
    vocalisations = _classify_clips(clips, context)
    counts = _count_types(vocalisations)
    clip_count = len(vocalisations)
    return build_report(
        settings,
        tables={"vocalisations": vocalisations, "shares": _compute_proportions(counts, clip_count)},
        headline={"clips": clip_count} | {f"{name}_share": count / clip_count for name, count in counts.items()},
        problems=problems,
        input_digest=hashing.hash_repr({name: clip.hash_content() for name, clip in clips.items()}),
    )


def _open_clips(settings: ClassifySettings, context: RunContext) -> tuple[dict[str, Audio], list[Problem]]:
    """Return the usable clips by name, and the problems with the input files. A clip that is too long is broken."""
    problems: list[Problem] = []
    audio_files = open_audio_paths([str(path) for path in settings.audio], problems, context.jobs, context.progress)
    clips = {}
    for name, audio in audio_files.items():
        if audio.duration > _MAX_CLIP_SECONDS:
            cause = f"it lasts {format_duration(audio.duration)}, over the limit of {_MAX_CLIP_SECONDS} seconds"
            problems.append(Problem("broken", audio.path, cause, "Cut it into one file for each vocalisation"))
        else:
            clips[name] = audio
    raise_on_broken_files(problems, settings.skip_bad and bool(clips))
    return clips, problems


def _classify_clips(clips: Mapping[str, Audio], context: RunContext) -> pd.DataFrame:
    """Return a row for each clip, with `recording`, `seconds` and the fields of `Vocalisation`."""
    audio_files = list(clips.values())
    if sum(audio.duration for audio in audio_files) <= _MAX_SERIAL_AUDIO_SECONDS:
        context = context.with_jobs(1)
    starts = range(0, len(audio_files), _CLIPS_PER_CHECKPOINT)
    batches = [audio_files[start : start + _CLIPS_PER_CHECKPOINT] for start in starts]
    classify_batch = functools.partial(_classify_batch, context.checkpoints)
    batch_rows = context.map_items(classify_batch, batches, "Classifying", processes=True, distributable=True)
    rows = [row for batch in batch_rows for row in batch]
    return pd.DataFrame(rows, index=pd.Index(clips, name="recording")).reset_index()


def _classify_batch(checkpoints: CheckpointStore, clips: Sequence[Audio]) -> list[dict[str, Any]]:
    key = " ".join(clip.hash_content() for clip in clips)
    return checkpoints.load_or_compute(key, lambda: [_classify_clip(clip) for clip in clips])


def _classify_clip(clip: Audio) -> dict[str, Any]:
    return {"seconds": clip.duration} | classify(clip.read(SAMPLE_RATE), SAMPLE_RATE)._asdict()


def _count_types(vocalisations: pd.DataFrame) -> dict[str, int]:
    """Count the clips of each type, and then those of each canonical kind."""
    type_counts = {name: int((vocalisations["type"] == name).sum()) for name in VOCALISATION_TYPES}
    kind_counts = {name: int((vocalisations["kind"] == name).sum()) for name in CANONICAL_KINDS}
    return type_counts | kind_counts


def _compute_proportions(counts: Mapping[str, int], clip_count: int) -> pd.DataFrame:
    """Return each count as a proportion of all clips, with its 95% Wilson score interval."""
    rows = []
    for name, count in counts.items():
        low, high = binomtest(count, clip_count).proportion_ci(method="wilson")
        rows.append({"type": name, "clips": count, "share": count / clip_count, "low": low, "high": high})
    return pd.DataFrame(rows)
