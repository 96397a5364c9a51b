"""Read and write settings.toml, which holds a run's settings and repeats the run."""

import tomllib
from typing import Any

import tomli_w

from babblekit.corpus.text_io import read_verbatim
from babblekit.errors import FileError, find_closest_name
from babblekit.settings import Settings
from babblekit.studies.registry import STUDIES

_MAX_DEPTH = 8


def parse_toml(text: str) -> dict[str, Any]:
    """Parse TOML. Raise ValueError if it is invalid, or nested more deeply than any setting is."""
    depth_error = ValueError(f"its values are nested more than {_MAX_DEPTH} levels deep")
    try:
        values = tomllib.loads(text)
    except RecursionError:
        raise depth_error from None
    level: list[Any] = [values]
    for _ in range(_MAX_DEPTH):
        containers = [value.values() if isinstance(value, dict) else value for value in level]
        level = [child for container in containers for child in container if isinstance(child, dict | list)]
    if level:
        raise depth_error
    return values


def format_settings(settings: Any) -> str:
    """Return a study's settings or an experiment as TOML."""
    return tomli_w.dumps({"study": settings.study, **settings.model_dump(mode="json", exclude_none=True)})


def read_settings_file(path: str) -> tuple[type[Settings], dict[str, Any]]:
    """Return the settings class of the study that a file names, and the file's other values."""
    text = read_verbatim(path)
    try:
        values = parse_toml(text)
    except ValueError as error:
        remedy = "Write one `name = value` a line, with text in straight quotes and Windows paths in single ones"
        raise FileError(path, f"the file is not valid TOML: {error}", remedy) from None
    study = values.pop("study", None)
    if not isinstance(study, str) or study not in STUDIES:
        closest_name = find_closest_name(str(study), STUDIES) if study else "phones"
        remedy = f'Start it with `study = "{closest_name}"`; the studies are {", ".join(STUDIES)}'
        raise FileError(path, "it names no known study", remedy)
    return STUDIES[study].settings_class, values
