"""General charts of tidy tables: panels of points or lines with intervals, and forest plots."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from babblekit.corpus.phonetics import Phone
from babblekit.report.charts.phone_charts import label_phones
from babblekit.report.charts.style import BLACK, BLUE, FIGURE_WIDTH_INCHES, GREY, escape_label

_BASELINE_STYLES = ((BLACK, "--"), (GREY, ":"))
_MAX_LEGEND_COLUMNS = 4
_MAX_MARKERS_PER_LINE = 30
_MAX_LOG_TICKS = 9
_MAX_LABEL_CHARACTERS = 80


class SeriesStyle(NamedTuple):
    """The appearance of one series. Marker and fill distinguish it without colour.

    Attributes:
        label: Its entry in the legend.
        colour: A matplotlib colour.
        marker: A matplotlib marker.
        filled: If False, markers are hollow and lines are dashed.
    """

    label: str
    colour: str
    marker: str
    filled: bool = True


class Panel(NamedTuple):
    """The content of one panel of `draw_panels`.

    Attributes:
        title: The text above the panel.
        rows: The columns series, x and y, and optionally the interval limits low and high. Text in x is categorical.
        xlabel: The label of the x axis.
        ylabel: The label of the y axis.
        baselines: The y values of up to two horizontal reference lines, by legend label.
        connect_points: Whether the points of a series are connected by a line.
        log_x: Whether the x axis is logarithmic.
        phones: If x holds phone labels, the phones in the order of the axis.
    """

    title: str
    rows: pd.DataFrame
    xlabel: str
    ylabel: str
    baselines: Mapping[str, float] = {}
    connect_points: bool = False
    log_x: bool = False
    phones: Sequence[Phone] = ()


def draw_panels(figure: Any, panels: Sequence[Panel], styles: Mapping[str, SeriesStyle], max_columns: int = 2) -> None:
    """Draw a grid of panels under one legend. Panels with the same y label have the same y limits.

    Args:
        figure: The figure to fill.
        panels: The panels, row by row.
        styles: The style for each value of the column `series`, in the order of the legend.
        max_columns: The maximum number of panels in a row.
    """
    column_count = min(max_columns, len(panels))
    row_count = math.ceil(len(panels) / column_count)
    row_height_inches = 2.7 if any(panel.phones for panel in panels) else 3.2
    figure.set_size_inches(FIGURE_WIDTH_INCHES, 0.6 + row_height_inches * row_count)
    axes = [figure.add_subplot(row_count, column_count, index + 1) for index in range(len(panels))]
    handles: dict[str, Any] = {}
    axes_by_ylabel: dict[str, list[Any]] = {}
    for axis, panel in zip(axes, panels, strict=True):
        handles |= _draw_panel(axis, panel, styles)
        axes_by_ylabel.setdefault(panel.ylabel, []).append(axis)
    for linked_axes in axes_by_ylabel.values():
        _set_common_y_limits(linked_axes)
    labels = [style.label for style in styles.values() if style.label in handles]
    labels += [label for label in handles if label not in labels]  # the baselines
    legend_columns = min(_MAX_LEGEND_COLUMNS, len(labels))
    figure.legend([handles[label] for label in labels], labels, loc="outside upper center", ncols=legend_columns)


def draw_forest_plot(figure: Any, panels: Mapping[str, pd.DataFrame], legend: Mapping[str, str] | None = None) -> None:
    """Draw estimates with intervals, with a row for each label and the panels side by side.

    Args:
        figure: The figure to fill.
        panels: By x-axis label, a table with the columns label, x, low and high, and optionally colour.
        legend: The colour of each legend entry.
    """
    labels = list(dict.fromkeys(label for rows in panels.values() for label in rows["label"]))
    legend_height_inches = 0.3 if legend else 0
    figure.set_size_inches(FIGURE_WIDTH_INCHES, 0.8 + legend_height_inches + 0.22 * len(labels))
    (axes,) = figure.subplots(1, len(panels), sharey=True, squeeze=False)
    for axis, (xlabel, rows) in zip(axes, panels.items(), strict=True):
        y = [labels.index(label) for label in rows["label"]]
        colours = rows.get("colour", BLUE)
        axis.hlines(y, rows["low"], rows["high"], colors=colours, linewidth=1.4)
        axis.scatter(rows["x"], y, c=colours, s=22, zorder=3)
        axis.grid()
        axis.locator_params(axis="x", nbins=max(4, 10 // len(panels)), prune="both" if len(panels) > 1 else None)
        axis.set_xlabel(escape_label(xlabel))
    tick_labels = [escape_label(textwrap.shorten(label, _MAX_LABEL_CHARACTERS, placeholder="…")) for label in labels]
    axes[0].set_yticks(range(len(labels)), tick_labels)
    axes[0].set_ylim(len(labels) - 0.4, -0.6)
    if legend:
        handles = [axes[0].scatter([], [], c=colour, s=22) for colour in legend.values()]
        figure.legend(handles, list(legend), loc="outside upper center", ncols=len(legend))


def _draw_panel(axis: Any, panel: Panel, styles: Mapping[str, SeriesStyle]) -> dict[str, Any]:
    """Draw one panel, and return its legend handles by label."""
    categories = _label_categories(axis, panel)
    series_names = [name for name in styles if (panel.rows["series"] == name).any()]
    handles = {}
    for index, name in enumerate(series_names):
        rows = panel.rows[panel.rows["series"] == name]
        x = rows["x"].to_numpy()
        if categories:  # the series are placed side by side within each category
            spacing = 0.06 if panel.connect_points else 0.6 / len(series_names)
            x = np.array([categories.index(value) for value in x]) + (index - (len(series_names) - 1) / 2) * spacing
        handles[styles[name].label] = _draw_series(axis, panel, x, rows, styles[name])
    for (label, value), (colour, line_style) in zip(panel.baselines.items(), _BASELINE_STYLES, strict=False):
        handles[label] = axis.axhline(value, color=colour, linestyle=line_style, linewidth=1)

    if categories:
        axis.set_xlim(-0.5, len(categories) - 0.5)
    elif panel.log_x:
        axis.set_xscale("log")
        axis.minorticks_off()
        ticks = _select_log_ticks(sorted(set(panel.rows["x"])))
        axis.set_xticks(ticks, [f"{tick:,.0f}" if tick >= 10 else f"{tick:.2g}" for tick in ticks])
    elif panel.rows["x"].dtype.kind in "iu":
        axis.xaxis.get_major_locator().set_params(integer=True)
    axis.grid(axis="y")
    axis.set(title=panel.title, xlabel=panel.xlabel, ylabel=panel.ylabel)
    return handles


def _label_categories(axis: Any, panel: Panel) -> list[str]:
    """Label a categorical x axis and return its categories, or return an empty list if x is numeric."""
    if panel.phones:
        label_phones(axis, panel.phones, "x", FIGURE_WIDTH_INCHES, pad_points=5)
        return [phone.label for phone in panel.phones]
    if panel.rows["x"].dtype.kind in "iuf":
        return []
    categories = list(dict.fromkeys(panel.rows["x"]))
    axis.set_xticks(range(len(categories)), categories)
    return categories


def _draw_series(axis: Any, panel: Panel, x: np.ndarray, rows: pd.DataFrame, style: SeriesStyle) -> Any:
    """Draw the `rows` of one series at the coordinates `x`, and return its legend handle."""
    if "low" in rows:
        axis.vlines(x, rows["low"], rows["high"], color=style.colour, linewidth=1.2)
    line_style = "-" if style.filled else "--"
    (line,) = axis.plot(
        x,
        rows["y"],
        color=style.colour,
        marker=style.marker,
        markersize=3.5 if panel.phones else 5,
        markevery=1 + len(rows) // _MAX_MARKERS_PER_LINE if panel.connect_points else None,
        markerfacecolor=style.colour if style.filled else "white",
        linestyle=line_style if panel.connect_points else "",
        linewidth=1.2,
        clip_on=False,
    )
    return line


def _set_common_y_limits(axes: Sequence[Any]) -> None:
    """Give `axes` the same y limits, which include zero and all their data."""
    data_limits = np.array([axis.dataLim.intervaly for axis in axes])
    finite_limits = data_limits[np.isfinite(data_limits)]
    for axis in axes:
        axis.set_ylim(finite_limits.min(initial=0), 1.06 * (finite_limits.max(initial=0) or 1))


def _select_log_ticks(values: list[float]) -> list[float]:
    """Select from the ascending `values`, starting with the last, ticks whose labels don't overlap on a log axis."""
    min_ratio = (values[-1] / values[0]) ** (1 / _MAX_LOG_TICKS)
    ticks = [values[-1]]
    for value in reversed(values[:-1]):
        if ticks[-1] / value > min_ratio:
            ticks.append(value)
    return ticks
