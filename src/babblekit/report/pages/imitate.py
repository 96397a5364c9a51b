"""The report of `babblekit imitate`."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from babblekit.corpus.records import Problem
from babblekit.features.dsp import SAMPLE_RATE
from babblekit.report.charts.audio import build_tract_animation, draw_spectrograms_and_tracks, encode_wav
from babblekit.report.pages.problems import add_problems
from babblekit.report.result import Figure, Player, Result, Section, Table
from babblekit.report.text import format_count, format_duration, format_list
from babblekit.settings import ImitateSettings
from babblekit.synthesis.praat_voice import PraatVoice
from babblekit.synthesis.voice import Voice

MEASURED_SECONDS = 60
"""Prosodic similarity is measured over this many seconds from the start of each recording."""

_MAX_DISPLAYED_RECORDINGS = 6
_MAX_DISPLAYED_SECONDS = 15
_MAX_UNFOLDED_ROWS = 20
_CONTOUR_BY_COLUMN = {"melody_correlation": "f0", "loudness_correlation": "intensity"}
_PRIVACY_NOTE = (
    "This report and its run directory contain intelligible speech. Share them only as you would share the recordings."
)


class ImitatedRecording(NamedTuple):
    """A recording and its imitation.

    Attributes:
        name: The recording's name in tables and file names.
        original: Its waveform at 16 kHz.
        controls: The fitted controls, shape (n_frames, n_controls).
        imitation: The waveform that they produce, at the voice's sampling rate.
    """

    name: str
    original: np.ndarray
    controls: np.ndarray
    imitation: np.ndarray


def build_report(
    settings: ImitateSettings,
    voice: Voice | PraatVoice,
    recordings: Sequence[ImitatedRecording],
    table: pd.DataFrame,
    problems: Sequence[Problem],
) -> Result:
    """Build the report from the table `imitations`, which has one row for each of `recordings`."""
    imitator = _describe_imitator(voice.age_months, is_infant=bool(settings.infant))
    medians = table.drop(columns=["recording", "seconds", "silent"]).median()
    sections = [
        _build_recording_section(voice, recording, f"imitation_{index}", settings.include_audio)
        for index, recording in enumerate(recordings[:_MAX_DISPLAYED_RECORDINGS], 1)
    ]
    result = Result(
        title="Imitation",
        subtitle=f"{settings.subject}, imitated by {imitator}",
        settings=settings,
        findings=_list_findings(imitator, voice, table, medians),
        notes=_list_notes(settings, voice, table),
        sections=[*sections, Section("Recordings", [_build_summary_table(table)])],
        tables={"imitations": table},
        headline={"recordings": len(table)} | medians.dropna().round(3).to_dict(),
    )
    return add_problems(result, problems)


def _describe_imitator(age_months: float | None, *, is_infant: bool) -> str:
    if age_months is None:
        return "an adult"
    speaker = "a grown infant" if is_infant else "a voice"
    unit = "month" if age_months == 1 else "months"
    return f"{speaker} of {age_months:g} {unit}"


def _list_findings(imitator: str, voice: Voice | PraatVoice, table: pd.DataFrame, medians: pd.Series) -> list[str]:
    if isinstance(voice, Voice):
        anatomy = f"with a vocal tract of {voice.tract_cm:.1f} cm and a habitual f0 of {voice.pitch_hz:.0f} Hz"
    else:
        anatomy = f"Praat's {voice.speaker.lower()} speaker"
    amount = f"{format_count(len(table), 'recording')} ({format_duration(table['seconds'].sum())})"
    findings = [f"{imitator.capitalize()}, {anatomy}, imitated {amount}.", *_describe_similarity(medians, len(table))]
    if table["silent"].any():
        silent_names = format_list(table["recording"][table["silent"]])
        findings.append(f"Silent input gave a silent imitation for {silent_names}.")
    return findings


def _describe_similarity(medians: pd.Series, recording_count: int) -> list[str]:
    """Return the findings on f0, tract length and prosodic similarity, omitting any that could not be measured."""
    findings = []
    if medians[["original_pitch_hz", "imitation_pitch_hz"]].notna().all():
        findings.append(
            f"The original has a median f0 of {medians['original_pitch_hz']:.0f} Hz, and its formants indicate a vocal "
            f"tract of about {medians['original_tract_cm']:.0f} cm. The imitation has a median f0 of "
            f"{medians['imitation_pitch_hz']:.0f} Hz."
        )
    correlations = [
        f"{contour} contour (r = {medians[column]:.2f})"
        for column, contour in _CONTOUR_BY_COLUMN.items()
        if pd.notna(medians[column])
    ]
    if correlations:
        findings.append(
            f"The imitation correlates with the original in its {format_list(correlations)}. "
            "Intelligibility is not measured; judge it by listening."
        )
    if findings and recording_count > 1:
        findings[-1] += " These values are medians over the recordings."
    return findings


def _list_notes(settings: ImitateSettings, voice: Voice | PraatVoice, table: pd.DataFrame) -> list[str]:
    notes = [_PRIVACY_NOTE]
    if not settings.include_audio:
        notes.append("The originals and their spectrograms are left out. Add --include-audio to compare with them.")
    if changed_fields := settings.tract.model_dump(mode="json", exclude_defaults=True):
        changes = format_list(f"{name} = {value}" for name, value in changed_fields.items())
        notes.append(f"The vocal tract differs from the default: {changes}.")
    if isinstance(voice, PraatVoice):
        notes.append(
            f"The search with Praat's synthesiser evaluated {settings.population * settings.generations} candidates "
            "for each stretch of up to one second, which is too few to produce words."
        )
    if len(table) > _MAX_DISPLAYED_RECORDINGS or table["seconds"].max() > _MAX_DISPLAYED_SECONDS:
        notes.append(
            f"This page shows the first {_MAX_DISPLAYED_SECONDS} seconds of up to {_MAX_DISPLAYED_RECORDINGS} "
            f"recordings, and the measurements use the first {MEASURED_SECONDS} seconds of each. The directories audio "
            "and controls contain every imitation in full."
        )
    return notes


def _build_summary_table(table: pd.DataFrame) -> Table:
    headings = {
        "recording": "Recording",
        "seconds": "Duration (s)",
        "original_pitch_hz": "Original f0 (Hz)",
        "imitation_pitch_hz": "Imitation f0 (Hz)",
    }
    display_table = table[list(headings)].rename(columns=headings)
    for column, contour in _CONTOUR_BY_COLUMN.items():
        display_table[f"Correlation of {contour}"] = table[column].map("{:.2f}".format, na_action="ignore")
    caption = "The median f0 of each original and its imitation, and the correlations between their contours"
    return Table(caption, display_table, "imitations", collapsed=len(display_table) > _MAX_UNFOLDED_ROWS)


def _build_recording_section(
    voice: Voice | PraatVoice, recording: ImitatedRecording, figure_name: str, include_original: bool
) -> Section:
    """Build the audio players and the figure for the start of one recording."""
    controls = recording.controls[: _MAX_DISPLAYED_SECONDS * voice.frame_rate]
    waveforms = {}
    players = []
    if include_original:
        waveforms["Original"] = (recording.original[: _MAX_DISPLAYED_SECONDS * SAMPLE_RATE], SAMPLE_RATE)
        players.append(Player("Original", encode_wav(*waveforms["Original"])))
    waveforms["Imitation"] = (recording.imitation[: _MAX_DISPLAYED_SECONDS * voice.sample_rate], voice.sample_rate)
    animation = build_tract_animation(voice, controls) if isinstance(voice, Voice) else None
    players.append(Player("Imitation", encode_wav(*waveforms["Imitation"]), animation))

    draw = functools.partial(
        draw_spectrograms_and_tracks,
        waveforms=waveforms,
        tracks=controls,
        controls=voice.controls,
        frame_rate=voice.frame_rate,
    )
    caption = (
        "Spectrograms, and the control trajectories from which alone the imitation is synthesised. "
        "Controls that stay at rest are not drawn."
    )
    return Section(Path(recording.name).as_posix(), [*players, Figure(figure_name, caption, draw)])
