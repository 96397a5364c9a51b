"""Rendering of a report as one self-contained HTML page. Jinja2 is imported on first use."""

import base64
import hashlib
import numbers
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from babblekit.runtime.paths import PathShortener

_MAX_TABLE_ROWS = 500
_MISSING_VALUE = "–"
# An opening backtick must start a word, so that the one in X-SAMPA's t` stays text.
_INLINE_CODE = re.compile(r"(?<!\S)`(\w[^`]*)`")


def render_html(
    *,
    title: str,
    subtitle: str,
    findings: Sequence[str],
    notes: Sequence[str],
    sections: Sequence[object],
    settings: Any,
    svg_images: Mapping[str, bytes],
    has_animation: bool,
) -> str:
    """Fill the template `page.html`.

    Args:
        title: The heading of the page.
        subtitle: The line under the heading.
        findings: The sentences of the first box.
        notes: The sentences of the second box.
        sections: `Section` objects, which only the template reads.
        settings: A study's settings, or an experiment.
        svg_images: Each figure's SVG by name. It is embedded as an image, so that its labels can't act on the page.
        has_animation: Whether a player needs the script that animates the vocal tract.
    """
    from importlib.metadata import version

    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("babblekit.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_cell": _format_cell,
        "encode_base64": _encode_base64,
        "format_inline_code": _format_inline_code,
    }
    script = environment.get_template("tract_animation.js").render() if has_animation else ""
    return environment.get_template("page.html").render(
        title=title,
        subtitle=subtitle,
        findings=findings,
        notes=notes,
        sections=sections,
        settings=_dump_settings(settings),
        svg_images=svg_images,
        script=script,
        # The page's content security policy allows only the script with this hash.
        script_digest=_encode_base64(hashlib.sha256(script.encode()).digest()),
        version=version("babblekit"),
        max_rows=_MAX_TABLE_ROWS,
    )


def _dump_settings(settings: Any) -> dict[str, Any]:
    """Return the settings without absolute paths, with a row `TABLE.NAME` for each value in a table."""
    inputs = settings.inputs
    shortener = PathShortener(inputs)
    path_settings = set(inputs.values())

    def shorten_paths(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: shorten_paths(key, item) for key, item in value.items()}
        if isinstance(value, list):
            return [shorten_paths(name, item) for item in value]
        if not (isinstance(value, str) and name in path_settings):
            return value
        path = shortener.shorten(value)
        # A path that an experiment's grid overrides is not among the inputs, and so is still absolute.
        return os.path.basename(path) if os.path.isabs(path) else path

    rows: dict[str, Any] = {}
    for name, value in shorten_paths("", settings.model_dump(mode="json", exclude_none=True)).items():
        rows |= {f"{name}.{key}": item for key, item in value.items()} if isinstance(value, dict) else {name: value}
    return rows


def _encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _format_inline_code(text: str) -> str:
    """Escape `text` for HTML, and wrap each span between backticks in a `code` element."""
    from markupsafe import Markup

    spans = _INLINE_CODE.split(text)  # alternately plain text and code
    spans[1::2] = [Markup("<code>{}</code>").format(code) for code in spans[1::2]]
    return Markup().join(spans)


def _format_cell(value: object) -> str:
    """Format one value of a table. None, NaN and an empty list become a dash."""
    if value is None or value != value:
        return _MISSING_VALUE
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, numbers.Integral):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.1f}"
    if isinstance(value, list):
        return ", ".join(map(str, value)) or _MISSING_VALUE
    return str(value)
