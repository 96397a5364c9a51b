"""Charts of an ear: detected speech, module routing, training losses, reconstructions and embedding projections."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from babblekit.corpus.phonetics import Phone
from babblekit.report.charts.style import (
    BLACK,
    BLUE,
    CLASS_COLOURS,
    FIGURE_WIDTH_INCHES,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    SKY,
    VERMILION,
    escape_label,
)

_SERIES_COLOURS = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, BLACK)
_SERIES_MARKERS = "os^Dv<>P"
_BACKGROUND_COLOUR = "#DDE1E5"
_CLASS_POINT_COLOURS = CLASS_COLOURS | {"other": "#A9B1B9"}  # black points would hide the phone symbols

_MAX_SECONDS_AXIS = 300  # longer recordings get a time axis in minutes
_MAX_VECTOR_BARS = 500  # more are rasterised, to keep the SVG small
_MAX_RECORDING_CHARACTERS = 40
_MAX_LEGEND_CHARACTERS = 20
_MAX_SYMBOL_CHARACTERS = 6
_EXPOSURE_BIN_COUNT = 40
_MAX_LOSS_POINTS = 100
_MIN_POINTS_FOR_SYMBOL = 8
_SYMBOL_SPACING_FRACTIONS = (0.06, 0.05)  # of the ranges of x and y
_PROJECTION_NAMES = {"pca": "PCA", "tsne": "t-SNE"}


class _Grouping(NamedTuple):
    """How one column of `draw_projections` colours its points.

    Attributes:
        title: What the groups are.
        point_groups: Each point's group.
        colours: The colour of each group that is highlighted.
        legend_labels: A label for each of `colours`.
        show_symbols: Whether phone symbols are written over the points.
    """

    title: str
    point_groups: pd.Series
    colours: dict[str, str]
    legend_labels: list[str]
    show_symbols: bool = False


def draw_timeline(figure: Any, recordings: pd.DataFrame, utterances: pd.DataFrame) -> None:
    """Draw a bar for each recording, with its selected utterances coloured by module.

    Args:
        figure: The figure to fill.
        recordings: The columns recording and seconds.
        utterances: The columns recording, start, seconds and module.
    """
    figure.set_size_inches(FIGURE_WIDTH_INCHES, 1.1 + 0.24 * len(recordings))
    axis = figure.add_subplot()
    in_minutes = recordings["seconds"].max() > _MAX_SECONDS_AXIS
    unit_seconds = 60 if in_minutes else 1
    handles = {}
    for index, (recording, seconds) in enumerate(zip(recordings["recording"], recordings["seconds"], strict=True)):
        y_range = (index - 0.35, 0.7)
        handles["Not selected"] = axis.broken_barh([(0, seconds / unit_seconds)], y_range, color=_BACKGROUND_COLOUR)
        for module, rows in utterances[utterances["recording"] == recording].groupby("module"):
            handles[f"Module {module}"] = axis.broken_barh(
                rows[["start", "seconds"]].to_numpy() / unit_seconds,
                y_range,
                facecolor=_SERIES_COLOURS[module],
                linewidth=0,
                rasterized=len(rows) > _MAX_VECTOR_BARS,
            )
    tick_labels = [escape_label(name[-_MAX_RECORDING_CHARACTERS:]) for name in recordings["recording"]]
    axis.set_yticks(range(len(recordings)), tick_labels, fontsize=8)
    xlabel = "Time (minutes)" if in_minutes else "Time (s)"
    axis.set(xlabel=xlabel, ylabel="Recording", ylim=(len(recordings) - 0.5, -0.5), xlim=(0, None))
    labels = sorted(handles)
    figure.legend([handles[label] for label in labels], labels, loc="outside upper center", ncols=4)


def draw_module_proportions(figure: Any, utterances: pd.DataFrame, module_count: int) -> None:
    """Draw the percentage of speech that was routed to each module, in equal bins of cumulative speech input.

    `utterances` has the columns seconds and module, in the order of presentation.
    """
    figure.set_size_inches(FIGURE_WIDTH_INCHES, 2.8)
    axis = figure.add_subplot()
    total_seconds = np.append(0, utterances["seconds"].cumsum())
    bin_edges, bin_seconds = np.linspace(0, total_seconds[-1], _EXPOSURE_BIN_COUNT + 1, retstep=True)
    layers = []
    for module in range(module_count):
        module_seconds = np.append(0, utterances["seconds"].where(utterances["module"] == module, 0).cumsum())
        percentages = 100 * np.diff(np.interp(bin_edges, total_seconds, module_seconds)) / bin_seconds
        layers.append(np.append(percentages, percentages[-1]))  # a step plot needs a value at the last edge
    labels = [f"Module {module}" for module in range(module_count)]
    axis.stackplot(bin_edges / 60, layers, colors=_SERIES_COLOURS, labels=labels, step="post")
    axis.set(
        xlabel="Cumulative speech input (minutes)",
        ylabel="Proportion of speech (%)",
        xlim=(0, bin_edges[-1] / 60),
        ylim=(0, 100),
    )
    figure.legend(loc="outside upper center", ncols=module_count)


def draw_losses(figure: Any, table: pd.DataFrame, titles: Sequence[str]) -> None:
    """Draw each module's training loss, averaged in bins of steps, with a panel for each time scale.

    `table` has the columns scale, module, step and loss, and its scales index `titles`.
    """
    figure.set_size_inches(FIGURE_WIDTH_INCHES, 3)
    for scale, (axis, title) in enumerate(zip(figure.subplots(1, len(titles)), titles, strict=True)):
        for module, rows in table[table["scale"] == scale].groupby("module"):
            steps_per_bin = 1 + len(rows) // _MAX_LOSS_POINTS
            means = rows.groupby(rows["step"] // steps_per_bin)[["step", "loss"]].mean()
            label = f"Module {module}" if scale == 0 else None
            axis.plot(means["step"], means["loss"], ".-", markersize=2, color=_SERIES_COLOURS[module], label=label)
        axis.set(title=title, xlabel="Training step", ylabel="Loss", ylim=(0, None))
    figure.legend(loc="outside upper center", ncols=3)


def draw_reconstructions(figure: Any, spectrograms: Sequence[np.ndarray], titles: Sequence[str], ylabel: str) -> None:
    """Draw inputs beside their reconstructions, each pair on one grey scale.

    Args:
        figure: The figure to fill.
        spectrograms: Spectrograms of shape (n_bands, n_frames): alternately an input and its reconstruction.
        titles: A title for each pair.
        ylabel: The label of the frequency axis.
    """
    figure.set_size_inches(FIGURE_WIDTH_INCHES, 0.3 + 1.7 * len(titles))
    for index, (axes, title) in enumerate(zip(figure.subplots(len(titles), 2), titles, strict=True)):
        pair = {"input": spectrograms[2 * index], "reconstruction": spectrograms[2 * index + 1]}
        low, high = np.quantile(pair["input"], [0.02, 0.995])
        for axis, (role, spectrogram) in zip(axes, pair.items(), strict=True):
            axis.imshow(spectrogram, "Greys", aspect="auto", origin="lower", vmin=low, vmax=high, interpolation="none")
            axis.set(title=f"{title}: {role}", xlabel="Frame", ylabel=ylabel)


def draw_projections(figure: Any, points: pd.DataFrame, phones: Mapping[str, Phone]) -> None:
    """Draw PCA and t-SNE projections of an embedding, coloured by phone class, by vowel and by speaker.

    Args:
        figure: The figure to fill.
        points: The columns pca_1, pca_2, tsne_1, tsne_2, phone and speaker.
        phones: The known phones by label. Without any, only the speakers are drawn.
    """
    groupings = _list_groupings(points, phones)
    figure.set_size_inches(FIGURE_WIDTH_INCHES, 7.4)
    grid = figure.subplots(len(_PROJECTION_NAMES), len(groupings), squeeze=False)
    for axes, (method, name) in zip(grid, _PROJECTION_NAMES.items(), strict=True):
        coordinates = points[[f"{method}_1", f"{method}_2"]]
        for axis, grouping in zip(axes, groupings, strict=True):
            handles = _scatter_groups(axis, coordinates, grouping)
            if grouping.show_symbols:
                _draw_phone_symbols(axis, coordinates, points["phone"], phones)
            axis.set(title=f"{grouping.title}, {name}", xlabel=f"{name} 1", ylabel=f"{name} 2", xticks=[], yticks=[])
            if method == "tsne":  # the bottom row
                axis.legend(
                    handles,
                    [escape_label(label) for label in grouping.legend_labels],
                    loc="upper center",
                    bbox_to_anchor=(0.5, -0.07),
                    ncols=3,
                    fontsize=7,
                    markerscale=2,
                    columnspacing=0.5,
                    handletextpad=0,
                )


def _list_groupings(points: pd.DataFrame, phones: Mapping[str, Phone]) -> list[_Grouping]:
    """Return the groupings by phone class and by vowel, where `points` has any, and the grouping by speaker."""
    groupings = []
    classes = points["phone"].map(lambda label: phones[label].kind if label in phones else "")
    if (classes != "").any():
        class_names = list(classes.value_counts().index[: len(CLASS_COLOURS)])
        colours = {name: _CLASS_POINT_COLOURS.get(name, GREY) for name in class_names}
        groupings.append(_Grouping("Phones", classes, colours, class_names, show_symbols=True))
    if (classes == "vowel").any():
        vowels = points["phone"].where(classes == "vowel")
        colours = _assign_colours(vowels)
        groupings.append(_Grouping("Vowels", vowels, colours, [str(phones[label]) for label in colours]))
    colours = _assign_colours(points["speaker"])
    speaker_labels = [speaker[:_MAX_LEGEND_CHARACTERS] for speaker in colours]
    return [*groupings, _Grouping("Speakers", points["speaker"], colours, speaker_labels)]


def _assign_colours(point_groups: pd.Series) -> dict[str, str]:
    """Assign the series colours to the most frequent groups."""
    return dict(zip(point_groups.value_counts().index, _SERIES_COLOURS, strict=False))


def _scatter_groups(axis: Any, coordinates: pd.DataFrame, grouping: _Grouping) -> list[Any]:
    """Draw the highlighted groups over the other points, and return their legend handles."""
    is_highlighted = grouping.point_groups.isin(list(grouping.colours))
    axis.scatter(*coordinates[~is_highlighted].to_numpy().T, s=5, color=_BACKGROUND_COLOUR, linewidth=0)
    return [
        axis.scatter(*coordinates[grouping.point_groups == group].to_numpy().T, s=7, color=colour, linewidth=0)
        for group, colour in grouping.colours.items()
    ]


def _draw_phone_symbols(axis: Any, coordinates: pd.DataFrame, labels: pd.Series, phones: Mapping[str, Phone]) -> None:
    """Write each phone's symbol at the median of its points, unless it would overlap a more frequent phone's."""
    min_offsets = (coordinates.max() - coordinates.min()).to_numpy() * _SYMBOL_SPACING_FRACTIONS
    symbol_positions: list[np.ndarray] = []
    for label, point_count in labels.value_counts().items():
        if label not in phones or point_count < _MIN_POINTS_FOR_SYMBOL:
            continue
        position = coordinates[labels == label].median().to_numpy()
        if all((np.abs(position - other) > min_offsets).any() for other in symbol_positions):
            symbol_positions.append(position)
            symbol = escape_label(phones[label].ipa or label[:_MAX_SYMBOL_CHARACTERS])
            axis.text(*position, symbol, ha="center", va="center", weight="bold", in_layout=False)


def draw_probe_projections(
    figure: Any, projections: Mapping[str, np.ndarray], class_masks: Mapping[str, np.ndarray]
) -> None:
    """Draw several projections of the same points, with some classes of points highlighted.

    Args:
        figure: The figure to fill.
        projections: By title, coordinates of shape (n_points, 2).
        class_masks: By legend label, which points belong to the class.
    """
    figure.set_size_inches(FIGURE_WIDTH_INCHES, 3.2)
    (axes,) = figure.subplots(1, len(projections), squeeze=False)
    for axis, (title, coordinates) in zip(axes, projections.items(), strict=True):
        axis.scatter(*coordinates.T, s=5, color=_BACKGROUND_COLOUR, linewidth=0)
        for (name, mask), colour, marker in zip(class_masks.items(), _SERIES_COLOURS, _SERIES_MARKERS, strict=False):
            label = escape_label(name) if axis is axes[0] else None
            axis.scatter(*coordinates[mask].T, s=14, color=colour, marker=marker, label=label)
        axis.set(title=title, xticks=[], yticks=[])
    if class_masks:
        figure.legend(loc="outside upper center", ncols=4)
