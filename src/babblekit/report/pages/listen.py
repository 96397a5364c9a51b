"""The report of `babblekit listen`."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from babblekit.corpus.phonetics import Phone
from babblekit.report.charts import ear_charts
from babblekit.report.pages.caveats import SPECTROGRAMS_OMITTED
from babblekit.report.result import Figure, Result, Section, Table
from babblekit.report.text import format_count, format_duration, format_list, format_percent
from babblekit.settings import ListenSettings

_MAX_TIMELINE_COUNT = 24
_MAX_LISTED_GROUPS = 5
_FINAL_LOSS_DIVISOR = 20  # the final loss is the mean over the last twentieth of the steps


class ListenSummary(NamedTuple):
    """What the report shows besides the tables.

    Attributes:
        scale_seconds: The receptive field of each of the ear's time scales.
        module_seconds: The seconds of training speech that each module received.
        rejected_count: The number of utterances that were dropped in favour of a simultaneous one.
        phones: The corpus's phones.
        spectrograms: For each scale in turn, the input features of one excerpt and then their reconstruction.
    """

    scale_seconds: Sequence[float]
    module_seconds: Sequence[float]
    rejected_count: int
    phones: Sequence[Phone]
    spectrograms: Sequence[np.ndarray]

    @property
    def scale_titles(self) -> list[str]:
        """The label of each scale."""
        return [f"{seconds:g} s" for seconds in self.scale_seconds]


def build_report(settings: ListenSettings, tables: dict[str, pd.DataFrame], summary: ListenSummary) -> Result:
    """Build the report from the tables `utterances`, `recordings`, `routing`, `losses` and `map`."""
    utterances = tables["utterances"]
    recordings = tables["recordings"]
    total_seconds = recordings["seconds"].sum()
    return Result(
        title="Training an ear without labels",
        subtitle=f"{settings.subject}: {format_count(len(recordings), 'recording')}, {format_duration(total_seconds)}",
        settings=settings,
        findings=[
            _describe_selection(utterances, total_seconds, summary.rejected_count),
            _describe_training_routing(summary.module_seconds),
            *_describe_held_out_routing(tables["routing"]),
            _describe_losses(tables["losses"], summary),
        ],
        notes=_list_notes(settings, recordings, tables["losses"], summary.module_seconds),
        sections=[
            _build_selection_section(settings, utterances, recordings),
            _build_routing_section(utterances, tables["routing"], len(summary.module_seconds)),
            _build_training_section(settings, tables["losses"], summary),
            _build_projection_section(tables["map"], summary),
        ],
        tables=tables,
        headline={
            "attended_seconds": round(utterances["seconds"].sum(), 3),
            "module_seconds": np.round(summary.module_seconds, 3).tolist(),
        },
    )


def _describe_selection(utterances: pd.DataFrame, total_seconds: float, rejected_count: int) -> str:
    speech_seconds = utterances["seconds"].sum()
    finding = (
        f"The ear selected {format_count(len(utterances), 'utterance')}, totalling {format_duration(speech_seconds)}, "
        f"or {format_percent(speech_seconds / total_seconds)} of the audio. The voice with the most speech was "
        f"{_summarise_voices(utterances).index[0]}."
    )
    if rejected_count:
        finding += f" In {format_count(rejected_count, 'case')} of two simultaneous voices, it selected only one."
    return finding


def _describe_training_routing(module_seconds: Sequence[float]) -> str:
    clauses = [
        f"{format_percent(seconds / sum(module_seconds))} to module {module}"
        for module, seconds in enumerate(module_seconds)
        if seconds
    ]
    return (
        "The router assigns speech to modules by its rhythm, ideally one module for each language. It assigned the "
        f"training speech as follows: {format_list(clauses)}."
    )


def _describe_held_out_routing(routing: pd.DataFrame) -> list[str]:
    """Return a finding if the held-out recordings have several languages or speakers, and otherwise none."""
    held_out = routing[~routing["learned_from"]]
    if held_out["group"].nunique() <= 1:
        return []
    main_modules = held_out.sort_values("seconds").groupby("group")["module"].last()
    clauses = [
        f"{format_list(groups.index, _MAX_LISTED_GROUPS)} to module {module}"
        for module, groups in main_modules.groupby(main_modules)
    ]
    return [f"In the held-out recordings, it assigned most of the speech of {'; '.join(clauses)}."]


def _describe_losses(losses: pd.DataFrame, summary: ListenSummary) -> str:
    main_module_losses = losses[losses["module"] == np.argmax(summary.module_seconds)]
    clauses = []
    for scale, curve in main_module_losses.groupby("scale")["loss"]:
        final_loss = curve.tail(1 + len(curve) // _FINAL_LOSS_DIVISOR).mean()
        clauses.append(f"from {curve.iloc[0]:.3g} to {final_loss:.3g} at {summary.scale_titles[scale]}")
    return (
        "The most used module was trained at several time scales. Its loss, the error that training minimises, went "
        f"{format_list(clauses)}."
    )


def _list_notes(
    settings: ListenSettings, recordings: pd.DataFrame, losses: pd.DataFrame, module_seconds: Sequence[float]
) -> list[str]:
    notes = []
    if held_out_count := int((~recordings["learned_from"]).sum()):
        notes.append(
            f"So that the ear can be tested, its training excluded {format_count(held_out_count, 'recording')} "
            "(--unheard). The projections show this held-out speech."
        )
    else:
        notes.append("The ear was trained on every recording, so test it on another corpus.")
    if max(module_seconds) > settings.training.round_seconds:
        notes.append(
            f"Each of {format_count(settings.rounds, 'round')} (--rounds) trained on a new sample of "
            f"{format_duration(settings.training.round_seconds)}, out of the {format_duration(max(module_seconds))} "
            "that the most used module received."
        )
    trained_modules = set(losses["module"])
    untrained_modules = [
        module for module, seconds in enumerate(module_seconds) if seconds and module not in trained_modules
    ]
    if untrained_modules:
        notes.append(
            f"Module {format_list(untrained_modules)} received under {settings.training.min_speech_seconds:g} seconds "
            "of speech, and was not trained."
        )
    empty_recordings = recordings.loc[recordings["attended_seconds"] == 0, "recording"]
    if len(empty_recordings):
        notes.append(f"No speech was selected in {format_list(empty_recordings)}.")
    return notes


def _build_selection_section(settings: ListenSettings, utterances: pd.DataFrame, recordings: pd.DataFrame) -> Section:
    longest = recordings.nlargest(_MAX_TIMELINE_COUNT, "seconds").sort_index()
    scope = "each recording" if len(longest) == len(recordings) else "the longest recordings"
    timeline = Figure(
        "timeline",
        f"The selected utterances in {scope}, coloured by module. The file attended.rttm lists all of them.",
        partial(
            ear_charts.draw_timeline,
            recordings=longest,
            utterances=utterances[utterances["recording"].isin(longest["recording"])],
        ),
    )
    max_weight = 1 + settings.preference.familiarity_weight + settings.preference.infant_directed_weight
    headers = ["Voice", "Seconds", "Median f0 (Hz)", f"Sampling weight (appeal, 1 to {max_weight:g})"]
    voices = _summarise_voices(utterances).reset_index().set_axis(headers, axis=1)
    return Section("Voice activity detection", [timeline, Table("Voices", voices, "utterances")])


def _build_routing_section(utterances: pd.DataFrame, routing: pd.DataFrame, module_count: int) -> Section:
    introduction = (
        "The router uses only rhythm: the proportion of vocalic time (%V), the standard deviation of consonantal "
        "intervals (ΔC) and the pairwise variability of vocalic intervals (nPVI)."
    )
    training = utterances[utterances["learned_from"]]
    figure = Figure(
        "modules",
        "The modules that the training speech was assigned to, in order of presentation.",
        partial(ear_charts.draw_module_proportions, utterances=training, module_count=1 + training["module"].max()),
    )
    seconds = routing.pivot_table(values="seconds", index=["learned_from", "group"], columns="module", aggfunc="sum")
    seconds = seconds.reindex(columns=range(module_count)).fillna(0)
    totals = seconds.sum(axis=1)
    percentages = (100 * seconds).div(totals, axis=0).add_prefix("Module ").assign(Seconds=totals)
    rows = percentages.rename_axis(["Training data", "Language or speaker"]).reset_index()
    table = Table("Percentage of speech assigned to each module", rows, "routing")
    return Section("Language modules", [introduction, figure, table])


def _build_training_section(settings: ListenSettings, losses: pd.DataFrame, summary: ListenSummary) -> Section:
    if settings.embedding == "echo":
        loss_caption = (
            "Training loss. At the shortest time scale it is the contrastive (InfoNCE) loss on mined segment pairs. At "
            "the others it is the proportion of the input's variance that is not reconstructed."
        )
        frequency_label = "Band"
    else:
        loss_caption = "The training loss of Strange (2019), for each clip duration."
        frequency_label = "Frequency bin"
    titles = summary.scale_titles
    loss_figure = Figure("losses", loss_caption, partial(ear_charts.draw_losses, table=losses, titles=titles))
    if not settings.include_audio:
        return Section("Training", [loss_figure, SPECTROGRAMS_OMITTED])
    reconstruction_figure = Figure(
        "reconstructions",
        "The input features of one excerpt, and their reconstruction from each time scale of the most used module.",
        partial(
            ear_charts.draw_reconstructions, spectrograms=summary.spectrograms, titles=titles, ylabel=frequency_label
        ),
    )
    return Section("Training", [loss_figure, reconstruction_figure])


def _build_projection_section(points: pd.DataFrame, summary: ListenSummary) -> Section:
    introduction = (
        "Each point is one frame of speech in the most used module's embedding, projected by PCA or t-SNE. Labels only "
        "colour and name the points. A projection can show clusters that don't exist; `babblekit abx --ear` measures "
        "what the ear discriminates."
    )
    phones = {phone.label: phone for phone in summary.phones}
    figures = [
        Figure(
            f"map_{scale}",
            f"Embeddings at the time scale of {summary.scale_titles[scale]}.",
            partial(ear_charts.draw_projections, points=scale_points, phones=phones),
        )
        for scale, scale_points in points.groupby("scale")
    ]
    return Section("Projections of the embeddings", [introduction, *figures])


def _summarise_voices(utterances: pd.DataFrame) -> pd.DataFrame:
    """Return each voice's seconds, median f0 and mean sampling weight, indexed by voice, with the most speech first."""
    by_voice = utterances.astype({"pitch_hz": float}).groupby("voice")
    voices = by_voice.agg(seconds=("seconds", "sum"), pitch_hz=("pitch_hz", "median"), weight=("appeal", "mean"))
    return voices.sort_values("seconds", ascending=False)
