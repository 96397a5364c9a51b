"""Charts of an infant: vocalisation types by age, f0, the vowel space and motor primitives."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from babblekit.report.charts.style import BLACK, BLUE, FIGURE_WIDTH_INCHES, GREEN, GREY, ORANGE, VERMILION

_COLOURS_AND_MARKERS = ((GREY, "o"), (ORANGE, "s"), (BLUE, "D"), (VERMILION, "P"))
_MILESTONE_Y = -3  # just under the curves
_EARLY_VOWEL_MONTH = 2
_AREA_FUNCTION_COLUMNS = 4


def draw_stages(
    figure: Any,
    proportions: pd.DataFrame,
    milestones: Mapping[str, float],
    events: Mapping[float, str],
    onset_criterion: float,
) -> None:
    """Draw the proportion of each stage's vocalisations by age.

    Args:
        figure: The figure to fill.
        proportions: Proportions from 0 to 1, indexed by month, with a column for each stage and the column closure.
        milestones: The published onset in months of each of the four stages, drawn as a triangle.
        events: Labels for the top axis, by month.
        onset_criterion: The proportion that is the criterion for a stage's onset.
    """
    figure.set_size_inches(FIGURE_WIDTH_INCHES, 4.8)
    axis = figure.subplots()
    months = proportions.index
    last_month = months.max()
    for (stage, milestone_month), (colour, marker) in zip(milestones.items(), _COLOURS_AND_MARKERS, strict=True):
        axis.plot(
            months, 100 * proportions[stage], color=colour, marker=marker, label=stage.capitalize(), clip_on=False
        )
        if milestone_month <= last_month:
            axis.plot(milestone_month, _MILESTONE_Y, "^", color=colour, markersize=9)
    axis.plot(months, 100 * proportions["closure"], ":", color=GREEN, label="Closure between syllables")
    axis.axhline(
        100 * onset_criterion,
        color=BLACK,
        linestyle="--",
        linewidth=0.8,
        label=f"Onset criterion ({onset_criterion:.0%})",
    )
    visible_events = {month: name for month, name in events.items() if month <= last_month}
    axis.secondary_xaxis("top").set_ticks(
        list(visible_events), list(visible_events.values()), rotation=40, ha="left", rotation_mode="anchor", fontsize=8
    )
    axis.set(
        xlabel="Age (months)",
        ylabel="Proportion of vocalisations (%)",
        xlim=(0, last_month + 0.3),
        ylim=(-6, 102),
        xticks=months,
    )
    axis.grid(axis="y")
    figure.legend(loc="outside lower center", ncols=6)


def draw_pitch_and_vowels(figure: Any, vocalisations: pd.DataFrame, anatomy: pd.DataFrame) -> None:
    """Draw f0 by age, and the F1-F2 vowel space in an early, a middle and the last month.

    Args:
        figure: The figure to fill.
        vocalisations: A row for each vocalisation, with the columns month, pitch_hz, f1_hz and f2_hz.
        anatomy: The same columns for the voice at rest, with a row for each month.
    """
    pitch_axis, vowel_axis = figure.subplots(1, 2)
    _draw_pitch(pitch_axis, vocalisations, anatomy)
    _draw_vowel_space(vowel_axis, vocalisations, anatomy)


def _draw_pitch(axis: Any, vocalisations: pd.DataFrame, anatomy: pd.DataFrame) -> None:
    """Draw the median and the interquartile range of f0 in each month, with the resting f0."""
    pitch_by_month = vocalisations["pitch_hz"].astype(float).groupby(vocalisations["month"])
    quartiles = pitch_by_month.quantile([0.25, 0.5, 0.75]).unstack()
    months = quartiles.index
    axis.fill_between(months, quartiles[0.25], quartiles[0.75], color=BLUE, alpha=0.2, linewidth=0)
    axis.plot(months, quartiles[0.5], "o-", color=BLUE, label="Vocalisations")
    axis.plot(anatomy["month"], anatomy["pitch_hz"], "--", color=BLACK, label="Resting f0, set by anatomy")
    axis.set(title="Fundamental frequency", xlabel="Age (months)", ylabel="f0 (Hz)", xticks=months)
    axis.legend()


def _draw_vowel_space(axis: Any, vocalisations: pd.DataFrame, anatomy: pd.DataFrame) -> None:
    """Draw the formants of three months' vocalisations, with a cross for each month's tract at rest."""
    last_month = vocalisations["month"].max()
    months = dict.fromkeys([min(_EARLY_VOWEL_MONTH, last_month), math.ceil(last_month / 2), last_month])
    for month, (colour, marker) in zip(months, _COLOURS_AND_MARKERS, strict=False):
        vowels = vocalisations[vocalisations["month"] == month]
        rest = anatomy[anatomy["month"] == month]
        label = f"Month {month}"
        axis.scatter(vowels["f2_hz"], vowels["f1_hz"], s=9, color=colour, marker=marker, alpha=0.6, lw=0, label=label)
        axis.scatter(rest["f2_hz"], rest["f1_hz"], s=130, color=colour, marker="X", edgecolor=BLACK, zorder=3)
    axis.set(title="Vowel space", xlabel="F2 (Hz)", ylabel="F1 (Hz)")
    axis.invert_xaxis()
    axis.invert_yaxis()
    axis.legend(markerscale=2)


def draw_area_functions(figure: Any, widths: Mapping[str, np.ndarray], positions: np.ndarray) -> None:
    """Draw the width of the tract along its length, with a panel for each articulatory configuration.

    Args:
        figure: The figure to fill.
        widths: By title, the width of each section relative to rest, shape (n_sections,).
        positions: The position of each section, from 0 at the glottis to 1 at the lips.
    """
    row_count = math.ceil(len(widths) / _AREA_FUNCTION_COLUMNS)
    axes = figure.subplots(row_count, _AREA_FUNCTION_COLUMNS, sharex=True, sharey=True, squeeze=False)
    for axis, (title, section_widths) in zip(axes.flat, widths.items(), strict=False):
        axis.fill_between(positions, section_widths, color=BLUE, alpha=0.5, linewidth=0)
        axis.axhline(1, color=BLACK, linestyle="--", linewidth=0.8)
        axis.set(title=title, ylim=(0, 2.6))
        axis.set_xticks([0.05, 0.5, 0.95], ["glottis", "velum", "lips"])
    figure.supylabel("Tract width relative to rest", fontsize=9)
