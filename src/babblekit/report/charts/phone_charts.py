"""Charts with phones along an axis: confusion matrices, heat maps and dendrograms."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from babblekit.corpus.phonetics import CLASSES, Phone
from babblekit.report.charts.style import BLUE, CLASS_COLOURS, FIGURE_WIDTH_INCHES, GREY, VERMILION, escape_label

_POINTS_PER_INCH = 72
_MAX_PHONE_FONT_POINTS = 8.0
_FONT_TO_SPACING_RATIO = 0.72
_CLASS_BOUNDARY_COLOUR = "#B8BEC4"
_MAX_CONFUSION_COLUMNS = 2
_MIN_LEGEND_CLASSES = 3
_MIN_SIGNIFICANT_AU = 0.95

# Approximate sizes for placing support values, which happens before the figure is laid out.
_DENDROGRAM_WIDTH_POINTS = 66 * FIGURE_WIDTH_INCHES
_DENDROGRAM_HEIGHT_POINTS = 210
_SUPPORT_WIDTH_POINTS = 18
_SUPPORT_HEIGHT_POINTS = 5
_SUPPORT_GAP_POINTS = 1.5
_LABEL_OVERLAP_COST = 3  # relative to overlapping a line


class _DendrogramLayout(NamedTuple):
    """The coordinates of a dendrogram. Its nodes are numbered as in SciPy: the leaves, and then the merges.

    Attributes:
        leaf_order: The leaf indices from left to right.
        children: The two nodes of each merge, shape (n_merges, 2).
        x: Each node's horizontal position.
        y: Each node's height. All leaves have the same height, a little below the first merge.
    """

    leaf_order: Sequence[int]
    children: np.ndarray
    x: np.ndarray
    y: np.ndarray

    @property
    def merge_nodes(self) -> range:
        return range(len(self.leaf_order), len(self.x))


def label_phones(
    axis: Any,
    phones: Sequence[Phone],
    direction: Literal["x", "y"],
    length_inches: float,
    *,
    separate_classes: bool = True,
    pad_points: int = 3,
) -> None:
    """Write phone labels at the positions 0, 1, ... of an axis.

    Args:
        axis: The matplotlib axes.
        phones: In order of position.
        direction: Which axis to label.
        length_inches: Its approximate length, which limits the font size.
        separate_classes: Whether to draw a line between adjacent phones of different classes.
        pad_points: The gap between the axis and the labels.
    """
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    is_horizontal = direction == "x"
    labels = [escape_label(str(phone)) for phone in phones]
    font_size = min(_MAX_PHONE_FONT_POINTS, _FONT_TO_SPACING_RATIO * _POINTS_PER_INCH * length_inches / len(phones))
    text_style = {"rotation": 90 if is_horizontal else 0, "fontsize": font_size}

    # Ticks are slow to lay out. Only the widest label is a tick, which reserves the margin; the others are plain text.
    extents = [text_to_path.get_text_width_height_descent(label, FontProperties(), False) for label in labels]
    widest_index = int(np.argmax([width for width, _, _ in extents]))
    set_ticks = axis.set_xticks if is_horizontal else axis.set_yticks
    set_ticks([widest_index], [labels[widest_index]], **text_style)
    axis.tick_params(axis=direction, length=0, pad=pad_points)
    get_transform = axis.get_xaxis_text1_transform if is_horizontal else axis.get_yaxis_text1_transform
    transform, vertical_alignment, horizontal_alignment = get_transform(pad_points)
    placement = {"transform": transform, "va": vertical_alignment, "ha": horizontal_alignment, "in_layout": False}
    for index, label in enumerate(labels):
        if index != widest_index:
            position = (index, 0) if is_horizontal else (0, index)
            axis.text(*position, label, **placement, **text_style)

    if separate_classes:
        draw_line = axis.axvline if is_horizontal else axis.axhline
        for index, (phone, next_phone) in enumerate(pairwise(phones)):
            if phone.kind != next_phone.kind:
                draw_line(index + 0.5, color=_CLASS_BOUNDARY_COLOUR, linewidth=0.5)


def draw_confusions(figure: Any, matrices: Mapping[str, np.ndarray], phones: Sequence[Phone]) -> None:
    """Draw confusion matrices, with each row normalised to 100%.

    Args:
        figure: The figure to fill.
        matrices: By title, frame counts with a row for each true phone and a column for each predicted phone.
        phones: The phones of the rows and columns.
    """
    column_count = min(_MAX_CONFUSION_COLUMNS, len(matrices))
    row_count = math.ceil(len(matrices) / column_count)
    figure.set_size_inches(FIGURE_WIDTH_INCHES, 0.7 + 5.0 * row_count)
    for index, (title, counts) in enumerate(matrices.items()):
        axis = figure.add_subplot(row_count, column_count, index + 1)
        percentages = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        image = axis.imshow(percentages, cmap="Blues", vmin=0, vmax=100, interpolation="none")
        label_phones(axis, phones, "x", FIGURE_WIDTH_INCHES / 2)
        label_phones(axis, phones, "y", FIGURE_WIDTH_INCHES / 2)
        axis.set(title=title, xlabel="Predicted phone", ylabel="True phone")
    label = "Proportion of the true phone's frames (%)"
    figure.colorbar(
        image, ax=figure.axes, location="bottom", shrink=0.4, aspect=30, pad=0.01, fraction=0.03, label=label
    )


def draw_heat_map(
    figure: Any, table: pd.DataFrame, phones: Sequence[Phone], ylabel: str, colour_bar_label: str
) -> None:
    """Draw a heat map of percentages by phone.

    Args:
        figure: The figure to fill.
        table: A column for each phone label. Its index labels the rows, from the bottom up.
        phones: The phones to draw, in order.
        ylabel: The label of the y axis.
        colour_bar_label: The label of the colour bar.
    """
    figure.set_size_inches(FIGURE_WIDTH_INCHES, 1.5 + 0.28 * max(len(table), 4))
    axis = figure.add_subplot()
    values = table[[phone.label for phone in phones]].to_numpy(float)
    image = axis.imshow(values, cmap="Blues", vmin=0, vmax=100, aspect="auto", origin="lower", interpolation="none")
    label_phones(axis, phones, "x", FIGURE_WIDTH_INCHES)
    axis.set_yticks(range(len(table)), list(table.index))
    axis.set(xlabel="Phone", ylabel=ylabel)
    figure.colorbar(image, ax=axis, pad=0.01, label=colour_bar_label)


def draw_dendrograms(figure: Any, trees: Mapping[str, tuple[np.ndarray, pd.DataFrame, Sequence[Phone]]]) -> None:
    """Draw dendrograms one above another, with bootstrap support at the merges and leaves coloured by phone class.

    Args:
        figure: The figure to fill.
        trees: By title, a SciPy linkage matrix, a table with `au` and `bp` for each merge, and the phone of each leaf.
    """
    figure.set_size_inches(FIGURE_WIDTH_INCHES, 0.5 + 3.9 * len(trees))
    handles: dict[str, Any] = {}
    for index, (title, (linkage, edges, phones)) in enumerate(trees.items()):
        axis = figure.add_subplot(len(trees), 1, index + 1)
        layout = _compute_layout(linkage)
        leaf_height = layout.y[0]
        _draw_support_values(axis, layout, edges)
        _draw_branches(axis, layout)
        handles |= _draw_leaves(axis, [phones[leaf] for leaf in layout.leaf_order], leaf_height)
        axis.set_yscale("function", functions=(lambda y: np.sqrt(np.abs(y)), np.square))  # separates the low merges
        axis.spines["bottom"].set_visible(False)
        axis.set(
            title=title,
            xlabel="Phone",
            ylabel="Ward distance (square-root scale)",
            xlim=(-1, len(phones)),
            ylim=(leaf_height, 1.03 * layout.y.max() or 1),
        )
    classes = [phone_class for phone_class in CLASSES if phone_class in handles]
    if len(classes) >= _MIN_LEGEND_CLASSES:
        figure.legend([handles[name] for name in classes], classes, loc="outside upper center", ncols=len(classes))


def _compute_layout(linkage: np.ndarray) -> _DendrogramLayout:
    from scipy.cluster import hierarchy

    children = linkage[:, :2].astype(int)
    merge_heights = linkage[:, 2]
    leaf_order = hierarchy.leaves_list(linkage).tolist()
    x = np.argsort(leaf_order).astype(float).tolist()
    for left, right in children:
        x.append((x[left] + x[right]) / 2)
    leaf_heights = np.full(len(leaf_order), 0.7 * merge_heights.min())
    return _DendrogramLayout(leaf_order, children, np.array(x), np.concatenate([leaf_heights, merge_heights]))


def _draw_branches(axis: Any, layout: _DendrogramLayout) -> None:
    """Draw all branches as one line, in which NaN separates the merges."""
    x = layout.x
    y = layout.y
    line_x = []
    line_y = []
    for node, (left, right) in zip(layout.merge_nodes, layout.children, strict=True):
        line_x += [x[left], x[left], x[right], x[right], np.nan]
        line_y += [y[left], y[node], y[node], y[right], np.nan]
    axis.plot(line_x, line_y, color=GREY, linewidth=0.8)


def _draw_leaves(axis: Any, phones: Sequence[Phone], height: float) -> dict[str, Any]:
    """Label the leaves and mark their phone classes, and return a legend handle for each class."""
    handles = {}
    for phone_class in CLASSES:
        if x := [position for position, phone in enumerate(phones) if phone.kind == phone_class]:
            (markers,) = axis.plot(x, [height] * len(x), "s", color=CLASS_COLOURS[phone_class], clip_on=False)
            handles[phone_class] = markers
    label_phones(axis, phones, "x", FIGURE_WIDTH_INCHES, separate_classes=False, pad_points=6)
    return handles


def _draw_support_values(axis: Any, layout: _DendrogramLayout, edges: pd.DataFrame) -> None:
    """Write AU and BP in percent at every merge but the root, which is in all trees."""
    from matplotlib.transforms import offset_copy

    merges = zip(layout.merge_nodes, _choose_label_sides(layout), edges["au"], edges["bp"], strict=False)
    for node, is_below, au, bp in merges:
        au_style = {"ha": "right", "color": VERMILION, "weight": "bold" if au >= _MIN_SIGNIFICANT_AU else "normal"}
        bp_style = {"ha": "left", "color": BLUE}
        y_offset = -1.2 if is_below else 1.8
        for value, x_offset, style in ((au, -1, au_style), (bp, 1, bp_style)):
            axis.text(
                layout.x[node],
                layout.y[node],
                f"{100 * value:.0f}",
                transform=offset_copy(axis.transData, axis.figure, x_offset, y_offset, "points"),
                va="top" if is_below else "baseline",
                fontsize=5.5,
                bbox={"facecolor": "white", "edgecolor": "none", "pad": 0},  # hides the branch behind the text
                in_layout=False,
                **style,
            )


def _choose_label_sides(layout: _DendrogramLayout) -> list[bool]:
    """Return for every merge but the root whether its support values overlap less below it than above it."""
    from matplotlib.transforms import Bbox

    x_points = layout.x * _DENDROGRAM_WIDTH_POINTS / (len(layout.leaf_order) + 1)
    y_points = np.sqrt(layout.y) * _DENDROGRAM_HEIGHT_POINTS / (np.ptp(np.sqrt(layout.y)) or 1)
    line_boxes = [
        Bbox.from_extents(left, y_points[node], right, y_points[node])
        for node, (left, right) in zip(layout.merge_nodes, np.sort(x_points[layout.children]), strict=True)
    ]
    label_boxes: list[Bbox] = []

    def compute_overlap_cost(box: Bbox) -> int:
        return box.count_overlaps(line_boxes) + _LABEL_OVERLAP_COST * box.count_overlaps(label_boxes)

    sides = []
    for node in layout.merge_nodes[:-1]:
        left = x_points[node] - _SUPPORT_WIDTH_POINTS / 2
        size = (_SUPPORT_WIDTH_POINTS, _SUPPORT_HEIGHT_POINTS)
        box_above = Bbox.from_bounds(left, y_points[node] + _SUPPORT_GAP_POINTS, *size)
        box_below = Bbox.from_bounds(left, y_points[node] - _SUPPORT_GAP_POINTS - _SUPPORT_HEIGHT_POINTS, *size)
        is_below = compute_overlap_cost(box_below) < compute_overlap_cost(box_above)
        label_boxes.append(box_below if is_below else box_above)
        sides.append(is_below)
    return sides
