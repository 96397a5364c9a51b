"""Select the utterances of every recording, train an ear on those that are not held out, and tabulate the result."""

import re
from collections.abc import Sequence

import pandas as pd

from babblekit.config.ear import EarConfig
from babblekit.corpus import phonetics
from babblekit.ear.ear import Ear
from babblekit.ear.router import RHYTHM_METRICS
from babblekit.ear.selection import SelectedUtterance, iterate_passages
from babblekit.ear.training import train_ear
from babblekit.report.pages.listen import ListenSummary, build_report
from babblekit.report.result import Result
from babblekit.runtime import torch_training
from babblekit.runtime.context import RunContext
from babblekit.settings import ListenSettings
from babblekit.studies import inputs
from babblekit.studies._listen.projections import compute_embedding_projections
from babblekit.studies.utterance_selection import UtteranceSplit, select_and_split


def run_listen(settings: ListenSettings, context: RunContext) -> Result:
    """Train an ear on recordings, without labels. The saved result contains the ear."""
    torch_training.check_device(settings.device)
    corpus = inputs.open_corpus(settings, context)
    context = context.with_namespace(settings)
    split = select_and_split(settings, corpus, context)
    training_utterances = [item for item in split.utterances if item.recording not in split.held_out]
    held_out_utterances = [item for item in split.utterances if item.recording in split.held_out]

    ear = Ear(**{name: getattr(settings, name) for name in EarConfig.model_fields})
    losses = train_ear(
        ear,
        split.chain,
        training_utterances,
        use_router=settings.router == "rhythm",
        round_count=settings.rounds,
        step_count=settings.steps,
        device=settings.device,
        jobs=context.jobs,
        progress=context.progress,
        checkpoints=context.checkpoints,
    )
    _route_held_out(ear, held_out_utterances)
    projections = compute_embedding_projections(
        ear, split.chain, held_out_utterances or training_utterances, settings.seed, context
    )

    utterance_table = _build_utterance_table(split)
    tables = {
        "utterances": utterance_table,
        "losses": pd.DataFrame(losses),
        "recordings": _build_recording_table(split, utterance_table),
        "map": projections.points,
        "routing": _build_routing_table(utterance_table),
    }
    summary = ListenSummary(
        scale_seconds=ear.scales,
        module_seconds=ear.module_seconds,
        rejected_count=split.rejected_count,
        phones=phonetics.describe_phones(corpus.phones),
        spectrograms=projections.spectrograms,
    )
    result = build_report(settings, tables, summary)
    result.files |= {f"ear/{name}": content for name, content in ear.serialise().items()}
    result.files["attended.rttm"] = "".join(map(_format_rttm_line, split.utterances))
    return inputs.add_corpus_record(result, corpus)


def _route_held_out(ear: Ear, utterances: Sequence[SelectedUtterance]) -> None:
    """Set the `module` of each utterance, without updating the router."""
    for passage in iterate_passages(utterances, ear.config.routing):
        module = ear.router.route(*passage.rhythm)
        for item in passage.utterances:
            item.module = module


def _build_utterance_table(split: UtteranceSplit) -> pd.DataFrame:
    rows = []
    for item in split.utterances:
        utterance = item.utterance
        rhythm = utterance.rhythm if utterance.rhythm_seconds else [None] * len(RHYTHM_METRICS)
        rows.append(
            {
                "recording": item.recording.name,
                "start": utterance.start,
                "end": utterance.end,
                "seconds": utterance.seconds,
                "speaker": item.recording.speaker,
                "language": item.recording.language,
                "voice": item.voice,
                "pitch_hz": utterance.pitch_hz or None,
                "delay_ms": 1000 * utterance.delay,
                "appeal": item.sampling_weight,
                **dict(zip(RHYTHM_METRICS, rhythm, strict=True)),
                "module": item.module,
                "learned_from": item.recording not in split.held_out,
            }
        )
    return pd.DataFrame(rows)


def _build_recording_table(split: UtteranceSplit, utterance_table: pd.DataFrame) -> pd.DataFrame:
    speech_seconds = utterance_table.groupby("recording")["seconds"].sum()
    return pd.DataFrame(
        {
            "recording": recording.name,
            "speaker": recording.speaker,
            "seconds": recording.duration,
            "attended_seconds": speech_seconds.get(recording.name, 0.0),
            "learned_from": recording not in split.held_out,
        }
        for recording in split.recordings
    )


def _build_routing_table(utterance_table: pd.DataFrame) -> pd.DataFrame:
    """Return the seconds that went to each module, by language, or by speaker where the language is unknown."""
    table = utterance_table.assign(group=utterance_table["language"].fillna(utterance_table["speaker"]))
    return table.groupby(["group", "learned_from", "module"])["seconds"].sum().reset_index()


def _format_rttm_line(item: SelectedUtterance) -> str:
    recording = re.sub(r"\s+", "_", item.recording.name)
    voice = re.sub(r"\s+", "_", item.voice)
    utterance = item.utterance
    return f"SPEAKER {recording} 1 {utterance.start:.3f} {utterance.seconds:.3f} <NA> <NA> {voice} <NA> <NA>\n"
