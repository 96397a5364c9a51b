"""The report of `babblekit search`."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from babblekit.features.dsp import SAMPLE_RATE
from babblekit.report.charts import plots
from babblekit.report.charts.audio import draw_spectrograms_and_tracks
from babblekit.report.charts.style import BLUE, GREY
from babblekit.report.result import Figure, Player, Result, Section
from babblekit.report.text import format_count, format_number
from babblekit.settings import SearchSettings
from babblekit.synthesis.controls import Synthesiser

TARGET_WAV_PATH = "audio/target.wav"
BEST_WAV_PATH = "audio/best.wav"

_TARGET_LABEL = "Target"
_BEST_LABEL = "Best match"
_SERIES_STYLES = {
    "best": plots.SeriesStyle("Fittest individual", BLUE, "o"),
    "mean": plots.SeriesStyle("Population mean", GREY, "s", filled=False),
}


class SearchAudio(NamedTuple):
    """The target and the best match, which a run contains only with `include_audio`.

    Attributes:
        target_waveform: At `SAMPLE_RATE`.
        best_waveform: At the voice's sampling rate.
        best_controls: The controls that produced it, shape (n_frames, n_controls).
        voice: The synthesiser, whose rates and control names label the figure.
        wav_files: The two waveforms as WAV files, at `TARGET_WAV_PATH` and `BEST_WAV_PATH`.
    """

    target_waveform: np.ndarray
    best_waveform: np.ndarray
    best_controls: np.ndarray
    voice: Synthesiser
    wav_files: dict[str, bytes]


def build_report(
    settings: SearchSettings,
    generations: pd.DataFrame,
    target_recording: str,
    target_start_seconds: float,
    audio: SearchAudio | None,
) -> Result:
    """Build the result of `search` from the table `generations`. With `audio`, it has WAV files and players."""
    first = generations.iloc[0]
    last = generations.iloc[-1]
    findings = [
        f"Over {format_count(len(generations), 'generation')} of {settings.population} individuals, the best fitness "
        f"({settings.fitness.replace('_', '-')}) went from {format_number(first['best'])} to "
        f"{format_number(last['best'])}.",
        f"The fittest utterance's cross-correlation with the target went from {first['cross_correlation']:.2f} to "
        f"{last['cross_correlation']:.2f}. Its log-spectral distance from the target, which no fitness function uses, "
        f"went from {first['spectral_distance_db']:.1f} to {last['spectral_distance_db']:.1f} dB.",
    ]
    headline = {"fitness": last["best"]}
    for measure in ("cross_correlation", "spectral_distance_db", "loudness"):
        headline[measure] = last[measure]
        headline[f"{measure}_change"] = last[measure] - first[measure]

    notes = []
    if settings.fitness == "embedding" and not settings.ear:
        notes.append(f"The autoencoder was trained on {settings.passes:,} clips; Strange (2019) used 500,000.")
    parts: list[Figure | Player] = [_build_generations_figure(generations)]
    if audio is None:
        notes.append("The target and its imitation are left out of this run. Add --include-audio to hear them.")
    else:
        parts += [
            Player(_TARGET_LABEL, audio.wav_files[TARGET_WAV_PATH]),
            Player(_BEST_LABEL, audio.wav_files[BEST_WAV_PATH]),
            _build_audio_figure(audio),
        ]
    return Result(
        title="A genetic search for an articulation",
        subtitle=f"{settings.subject}: the target is {target_recording} at {target_start_seconds:.2f} s",
        settings=settings,
        findings=findings,
        notes=notes,
        sections=[Section("The search", parts)],
        tables={"generations": generations},
        headline=headline,
        files=dict(audio.wav_files) if audio else {},
    )


def _build_generations_figure(generations: pd.DataFrame) -> Figure:
    def build_panel(title: str, ylabel: str, columns_by_series: dict[str, str]) -> plots.Panel:
        lines = [
            pd.DataFrame({"series": series, "x": generations["generation"], "y": generations[column]})
            for series, column in columns_by_series.items()
        ]
        return plots.Panel(title, pd.concat(lines), "Generation", ylabel, connect_points=True)

    panels = [
        build_panel("Search objective", "Fitness", {"best": "best", "mean": "mean"}),
        build_panel("Measure of Strange (2019)", "Cross-correlation", {"best": "cross_correlation"}),
        build_panel("Independent measure", "Spectral distance (dB)", {"best": "spectral_distance_db"}),
    ]
    caption = "Fitness and similarity to the target in each generation after cooing, the initial search for loudness."
    return Figure(
        "generations", caption, partial(plots.draw_panels, panels=panels, styles=_SERIES_STYLES, max_columns=3)
    )


def _build_audio_figure(audio: SearchAudio) -> Figure:
    waveforms = {
        _TARGET_LABEL: (audio.target_waveform, SAMPLE_RATE),
        _BEST_LABEL: (audio.best_waveform, audio.voice.sample_rate),
    }
    draw = partial(
        draw_spectrograms_and_tracks,
        waveforms=waveforms,
        tracks=audio.best_controls,
        controls=audio.voice.controls,
        frame_rate=audio.voice.frame_rate,
    )
    return Figure("best", "Spectrograms of the target and the best match, and the controls of the best match.", draw)
