"""Write docs/api.md from the docstrings of the public names, and docs/hyperparameters.md from the configs."""

import inspect
import json
import re
import textwrap
from pathlib import Path

import babblekit as bk
from babblekit.corpus.records import Recording
from babblekit.metrics.pvclust import Tree
from babblekit.metrics.quantile import QuantileFit
from babblekit.report.result import Result
from babblekit.settings import GrowSettings

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
NOTICE = "`make docs` generates this page from the source."
SUBMODULE_NAMES = {
    "fitness": ["chance", "cross_correlation", "loudness", "nearness"],
    "runs": ["run_experiment", "save"],
    "studies": bk.studies.__all__,
}
RETURNED_CLASSES = (Recording, Tree, QuantileFit, Result)
PUBLIC_MEMBERS = {
    "adapt", "at", "babble", "contrast", "duration", "embed", "feel", "fit", "hear", "hold", "html", "imitate", "index",
    "kneighbors", "live_month", "load", "newick", "overhear", "partial_fit", "phones", "predict", "predict_proba",
    "predict_with_confidence", "read", "route", "save", "scales", "speakers", "summary", "synthesize", "times",
    "vocalise",
}  # fmt: skip
"""The methods and properties that users may rely on. All others serve other parts of the package, and may change."""
SECTION_TITLE = re.compile(r"(Args|Attributes|Returns|Raises|Yields):")


def format_docstring(definition):
    """Convert a Google-style docstring to Markdown."""
    blocks = []
    for block in inspect.cleandoc(definition.__doc__).split("\n\n"):
        title, _, body = block.partition("\n")
        if SECTION_TITLE.fullmatch(title):
            body = re.sub(r"^(\*{0,2}\w+): ", r"- `\1`: ", textwrap.dedent(body), flags=re.MULTILINE)
            blocks += [f"*{title}*", body]
        elif title == "Examples:":
            blocks.append(f"```pycon\n{textwrap.dedent(body)}\n```")
        else:
            blocks.append(block)
    return "\n\n".join(blocks)


def format_signature(function):
    """Return the parameter list without annotations, whose text depends on the Python version."""
    parts = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        text = str(parameter.replace(annotation=parameter.empty, default=parameter.empty))
        if isinstance(parameter.default, int | float | str | None):
            text += f"={parameter.default!r}"
        elif parameter.default is not parameter.empty:
            text += "=..."
        if parameter.name != "self":
            parts.append(text)
    return f"({', '.join(parts)})"


def iterate_members(cls):
    """Yield the public methods and properties that babblekit defines for `cls` or its base classes."""
    members = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("babblekit."):
            members |= {name: getattr(cls, name) for name in vars(base) if name in PUBLIC_MEMBERS}
    for name, member in members.items():
        if inspect.isfunction(member) or inspect.ismethod(member) or isinstance(member, property):
            yield name, member


def iterate_blocks(name, definition, has_public_constructor=True):
    yield f"## {name}"
    if has_public_constructor:
        yield f"`{name}{format_signature(definition)}`"
    yield format_docstring(definition)
    if inspect.isclass(definition):
        for member_name, member in iterate_members(definition):
            signature = "" if isinstance(member, property) else format_signature(member)
            yield f"**`{definition.__name__}.{member_name}{signature}`**"
            yield format_docstring(member)


def build_api_page():
    blocks = [
        "# API reference",
        f"The names under `import babblekit as bk`. [Python](python.md) has examples.\n{NOTICE}",
    ]
    for name in sorted(set(bk.__all__) - set(SUBMODULE_NAMES) - {"BabblekitError"}):
        blocks += iterate_blocks(f"bk.{name}", getattr(bk, name))
    for module_name, names in SUBMODULE_NAMES.items():
        for name in names:
            blocks += iterate_blocks(f"bk.{module_name}.{name}", getattr(getattr(bk, module_name), name))
    blocks += iterate_blocks("bk.BabblekitError", bk.BabblekitError, has_public_constructor=False)
    for cls in RETURNED_CLASSES:
        blocks += iterate_blocks(cls.__name__, cls, has_public_constructor=False)
    return "\n\n".join(blocks) + "\n"


def build_hyperparameter_page():
    blocks = [
        "# Hyperparameters",
        "Each group is a table in [an experiment file](experiments.md#hyperparameters). `grow` takes all of them,\n"
        f"`listen` those from `vad` to `training`, and `imitate` and `search` take `tract`.\n{NOTICE}",
    ]
    for group_name, group in GrowSettings.get_groups().items():
        rows = ["| Name | Default | Meaning |", "|---|---|---|"]
        for name, default in group().model_dump(mode="json").items():
            rows.append(f"| `{name}` | {json.dumps(default)} | {group.model_fields[name].description} |")
        blocks += [f"## {group_name}", format_docstring(group), "\n".join(rows)]
    return "\n\n".join(blocks) + "\n"


PAGE_BUILDERS = {"api.md": build_api_page, "hyperparameters.md": build_hyperparameter_page}

if __name__ == "__main__":
    for page_name, build_page in PAGE_BUILDERS.items():
        (DOCS_DIRECTORY / page_name).write_text(build_page(), encoding="utf-8")
