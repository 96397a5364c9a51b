"""The result of a study, and the parts of which its report is made."""

from __future__ import annotations

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from babblekit.report.charts.style import render_figure
from babblekit.report.html_renderer import render_html
from babblekit.runtime import parallel

if TYPE_CHECKING:
    import pandas as pd

_MIN_PARALLEL_FIGURES = 8  # for fewer, starting processes costs more than it saves

Content = str | bytes | Path
"""The content of an output file: text, bytes, or the path of a file to copy."""


class Image(NamedTuple):
    """One rendered figure in both formats."""

    svg: bytes
    png: bytes


@dataclass
class Figure:
    """A figure that is drawn when it is first needed.

    Attributes:
        name: The stem of its files under `figures/`, unique within a result.
        caption: The text under the figure.
        draw: Fills the matplotlib figure that it is given. It may be called in another process.
    """

    name: str
    caption: str
    draw: Callable[[Any], None]


@dataclass
class Table:
    """A table formatted for the report.

    Attributes:
        caption: The text above the table.
        rows: The values, with the column headings to display.
        source: The key in `Result.tables` of the tidy table from which it was made, if any.
        collapsed: Whether it is collapsed when the report opens.
    """

    caption: str
    rows: pd.DataFrame
    source: str = ""
    collapsed: bool = False


@dataclass
class Player:
    """An audio player.

    Attributes:
        label: The text beside the player.
        wav: The content of a WAV file.
        tract: From `charts.audio.build_tract_animation`, to show a midsagittal view that moves with the audio.
    """

    label: str
    wav: bytes
    tract: dict[str, Any] | None = None


@dataclass
class Section:
    """A titled section of the report. Each string among its `parts` is a paragraph."""

    title: str
    parts: Sequence[str | Figure | Table | Player]


@dataclass(repr=False, kw_only=True)
class Result:
    """What a study or an experiment returns: its findings, tidy tables, figures and other files.

    Printing it shows the findings and notes, and a notebook shows the whole report. Nothing is written to disk until
    it is passed to `babblekit.runs.save`.

    Attributes:
        title: The title of the report.
        subtitle: One line that describes the input.
        settings: The study's settings, or the experiment.
        findings: The main results, as sentences.
        notes: Caveats, and whatever was skipped, scaled down or excluded.
        sections: The body of the report.
        tables: Tidy tables by name, each saved as `tables/NAME.csv`.
        headline: Summary values by name, which are saved in `summary.json` and compared across an experiment's cells.
        input_digest: A hash of the input data.
        files: Other output files, by their path within the run directory.
    """

    title: str
    subtitle: str
    settings: Any
    findings: list[str]
    notes: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    headline: dict[str, Any] = field(default_factory=dict)
    input_digest: str = ""
    files: dict[str, Content] = field(default_factory=dict)
    _images: dict[str, Image] | None = None

    @property
    def figures(self) -> list[Figure]:
        """The figures of all sections, in order."""
        return [part for section in self.sections for part in section.parts if isinstance(part, Figure)]

    def render_images(
        self, jobs: int | None = 1, progress: parallel.ProgressCallback = parallel.ignore_progress
    ) -> dict[str, Image]:
        """Render the figures. Later calls return the same images.

        Args:
            jobs: The number of processes, or None for all cores.
            progress: Called with the name of the stage, the finished figures and the total.

        Returns:
            The SVG and PNG of each figure, by its name.
        """
        if self._images is None:
            figures = self.figures
            encoded_images = parallel.map_items(
                render_figure,
                [figure.draw for figure in figures],
                jobs=jobs if len(figures) >= _MIN_PARALLEL_FIGURES else 1,
                stage="Drawing figures",
                progress=progress,
                processes=True,
            )
            self._images = {figure.name: Image(*image) for figure, image in zip(figures, encoded_images, strict=True)}
        return self._images

    def html(self) -> str:
        """Return the report as one self-contained HTML page, with its figures and audio embedded."""
        parts = [part for section in self.sections for part in section.parts]
        return render_html(
            title=self.title,
            subtitle=self.subtitle,
            findings=self.findings,
            notes=self.notes,
            sections=self.sections,
            settings=self.settings,
            svg_images={name: image.svg for name, image in self.render_images().items()},
            has_animation=any(isinstance(part, Player) and part.tract for part in parts),
        )

    def __repr__(self) -> str:
        return "\n".join([self.title, *(f"- {line}" for line in self.findings), *(f"! {line}" for line in self.notes)])

    def _repr_html_(self) -> str:
        attributes = 'style="width:100%;height:80vh;border:0" title="babblekit report" sandbox="allow-scripts"'
        return f'<iframe {attributes} srcdoc="{html.escape(self.html())}"></iframe>'
