"""The report of `babblekit classify`."""

import functools
from collections.abc import Mapping, Sequence

import pandas as pd

from babblekit.corpus.records import Problem
from babblekit.metrics.vocalisation import CANONICAL_KINDS, VOCALISATION_TYPES
from babblekit.report.charts import plots
from babblekit.report.pages.caveats import UNVALIDATED_CLASSIFIER
from babblekit.report.pages.problems import add_problems
from babblekit.report.result import Figure, Result, Section, Table
from babblekit.report.text import format_count, format_list, format_percent
from babblekit.settings import ClassifySettings

_MAX_UNFOLDED_ROWS = 40
_TYPE_DEFINITIONS = (
    "A silent clip has no voicing. A coo is a steady vocant, even if its voicing is interrupted. A marginal "
    "vocalisation has articulatory movement that is too slow or too small to be canonical. A canonical vocalisation "
    "has a full vowel, a consonant closure and a fast transition between them. If a closure separates two of its "
    "syllables, it is reduplicated when their vowels are similar, and variegated otherwise."
)
_COLUMN_HEADINGS = {
    "recording": "Recording",
    "seconds": "Duration (s)",
    "type": "Type",
    "kind": "Kind",
    "syllables": "Syllables",
    "closures": "Closures",
    "voiced_seconds": "Voiced duration (s)",
    "pitch_hz": "Median f0 (Hz)",
}


def build_report(
    settings: ClassifySettings,
    *,
    tables: Mapping[str, pd.DataFrame],
    headline: dict[str, float],
    problems: Sequence[Problem],
    input_digest: str,
) -> Result:
    """Build the result of the study.

    Args:
        settings: The study's settings.
        tables: `vocalisations`, with a row for each clip, and `shares`, with a row for each type and canonical kind.
        headline: The run's summary values.
        problems: The problems with the input files.
        input_digest: A hash of the clips.
    """
    vocalisations = tables["vocalisations"]
    proportions = tables["shares"]
    clip_table = Table(
        "Classification of each clip",
        vocalisations.rename(columns=_COLUMN_HEADINGS),
        source="vocalisations",
        collapsed=len(vocalisations) > _MAX_UNFOLDED_ROWS,
    )
    result = Result(
        title="Vocalisation types",
        subtitle=f"{settings.subject}: {format_count(len(vocalisations), 'clip')}",
        settings=settings,
        findings=_describe_proportions(proportions, len(vocalisations)),
        notes=[UNVALIDATED_CLASSIFIER],
        sections=[Section("Types", [_TYPE_DEFINITIONS, _build_proportion_figure(proportions), clip_table])],
        tables=dict(tables),
        headline=headline,
        input_digest=input_digest,
    )
    return add_problems(result, problems)


def _describe_proportions(proportions: pd.DataFrame, clip_count: int) -> list[str]:
    by_type = proportions.set_index("type")
    canonical = by_type.loc["canonical"]

    def format_counts(names: Sequence[str]) -> str:
        return format_list(f"{by_type.loc[name, 'clips']:,} {name}" for name in names)

    return [
        f"Of {format_count(clip_count, 'clip')}, {format_percent(canonical['share'])} are canonical "
        f"(95% CI {format_percent(canonical['low'])} to {format_percent(canonical['high'])}).",
        f"The counts by type are {format_counts(VOCALISATION_TYPES)}. The canonical clips include "
        f"{format_counts(CANONICAL_KINDS)}; any others have no closure between two syllables.",
    ]


def _build_proportion_figure(proportions: pd.DataFrame) -> Figure:
    percentages = 100 * proportions[["share", "low", "high"]].rename(columns={"share": "x"})
    panels = {"Proportion of clips (%)": percentages.assign(label=proportions["type"])}
    caption = "The proportion of clips of each type, with 95% CIs (Wilson score intervals)."
    return Figure("types", caption, functools.partial(plots.draw_forest_plot, panels=panels))
