"""The style of all figures, and their rendering as SVG and PNG. Matplotlib is imported on first use.

The colours are Okabe and Ito's palette, which is safe for colour-blind readers.
"""

import io
import threading
import warnings
from collections.abc import Callable
from typing import Any

FIGURE_WIDTH_INCHES = 10.0

BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
VERMILION = "#D55E00"
SKY = "#56B4E9"
PURPLE = "#CC79A7"
GREY = "#777777"
BLACK = "#000000"
CLASS_COLOURS = {
    "vowel": VERMILION,
    "approximant": ORANGE,
    "nasal": GREEN,
    "fricative": BLUE,
    "affricate": SKY,
    "stop": PURPLE,
    "other": BLACK,
    "silence": GREY,
}

_STYLE_LOCK = threading.Lock()  # matplotlib's style is global to the process
_RC_PARAMS: dict[Any, Any] = {
    "text.parse_math": False,  # phone labels may contain dollar signs
    "svg.fonttype": "none",
    "svg.hashsalt": "babblekit",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#E4E7EA",
    "legend.frameon": False,
    "lines.markersize": 5,
}


def escape_label(text: str) -> str:
    """Replace each unprintable character with "?", because control characters are invalid in SVG."""
    return "".join(character if character.isprintable() else "?" for character in text)


def render_figure(draw: Callable[[Any], None]) -> tuple[bytes, bytes]:
    """Call `draw` on a new figure, and return its SVG and PNG. The user's matplotlib settings have no effect."""
    import matplotlib.style
    from matplotlib.figure import Figure

    svg = io.BytesIO()
    png = io.BytesIO()
    with _STYLE_LOCK, matplotlib.style.context(["default", _RC_PARAMS]), warnings.catch_warnings():
        # The SVG stores text as text, so the browser can supply glyphs that matplotlib's fonts lack.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(layout="constrained", figsize=(FIGURE_WIDTH_INCHES, 4), dpi=150)
        draw(figure)
        figure.savefig(png, format="png", pil_kwargs={"compress_level": 3})
        figure.set_layout_engine(None)  # a second layout pass would double the time
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue(), png.getvalue()
