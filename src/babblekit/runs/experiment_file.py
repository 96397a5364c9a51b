"""Read an experiment from its TOML file, its `[quick]` table and the command line's overrides."""

import math
import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pydantic import ValidationError

from babblekit.errors import BabblekitError, FileError, find_closest_name
from babblekit.runs.experiment import Experiment, ExperimentOptions
from babblekit.runs.settings_file import parse_toml, read_settings_file
from babblekit.runtime.paths import resolve_path
from babblekit.settings import Settings

MAX_CELL_COUNT = 100_000
_RESERVED_TABLES = ("experiment", "grid", "case")


class _Layer(NamedTuple):
    """One source of an experiment's values. Later layers override earlier ones."""

    shared: dict[str, Any]
    grid: dict[str, list[Any]]
    cases: list[dict[str, Any]]
    options: dict[str, Any]


def list_shipped_experiments() -> dict[str, Path]:
    """Return the file of each experiment that is installed with babblekit, by name."""
    directory = Path(str(resources.files("babblekit")), "experiments")
    return {path.stem: path for path in sorted(directory.glob("*.toml"))}


def read_experiment(
    file: str | os.PathLike[str], *, quick: bool = False, overrides: Mapping[str, Any] | None = None
) -> Experiment:
    """Read an experiment, and validate the settings of every cell.

    A setting that `[quick]` or `overrides` gives one value no longer varies. Both may also contain the tables `grid`
    and `experiment`.

    Args:
        file: A TOML file, a run directory, or the name of a shipped experiment.
        quick: Apply the file's table `[quick]`.
        overrides: Values that are applied last. Their relative paths start at the working directory.

    Raises:
        FileError: The file is missing, or a setting is invalid.
    """
    path = _find_experiment_file(os.fspath(file))
    settings_class, values = read_settings_file(path)
    try:
        quick_values = _validate_table(values.pop("quick", None), "quick")
        layer = _parse_layer(settings_class, values, os.path.dirname(path))
        quick_layer = _parse_layer(settings_class, quick_values, os.path.dirname(path))
        override_layer = _parse_layer(settings_class, overrides or {}, "")
        name = Path(path).stem
        if quick:
            if not quick_values:
                raise BabblekitError("There is no table [quick], which --quick needs")
            layer = _merge_layers(layer, quick_layer)
            name += "-quick"
        layer = _merge_layers(layer, override_layer)
        experiment = _create_experiment(settings_class.study, name, layer)
        has_corpus = any("corpus" in table for table in (layer.shared, layer.grid, *layer.cases))
        if "corpus" in settings_class.model_fields and not has_corpus:
            raise FileError(file, "the experiment names no corpus", "Add --corpus DIR")
        _validate_experiment(experiment, settings_class)
    except FileError:
        raise
    except BabblekitError as error:
        raise FileError(file, str(error).rstrip("."), "Correct that setting") from None
    return experiment


def parse_overrides(assignments: Sequence[str]) -> dict[str, Any]:
    """Parse the values of `--set`: `NAME=VALUE` or `TABLE.NAME=VALUE`. A value that is not valid TOML is a string."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        name, separator, text = (part.strip() for part in assignment.partition("="))
        if not separator:
            raise BabblekitError(f"--set is {assignment!r}. Give a name and a value, as in --set seed=3.")
        try:
            value = parse_toml(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        except ValueError as error:
            raise BabblekitError(f"The value of --set {name} is invalid: {error}.") from None
        top_name, _, key = name.partition(".")
        if top_name in overrides and isinstance(overrides[top_name], dict) != bool(key):
            raise BabblekitError(f"--set gives {top_name!r} both as a value and as a table. Give one of them.")
        if key:
            overrides.setdefault(top_name, {})[key] = value
        else:
            overrides[top_name] = value
    return overrides


def _find_experiment_file(name: str) -> str:
    for path in (name, os.path.join(name, "settings.toml")):
        if os.path.isfile(path):
            return path
    shipped_files = list_shipped_experiments()
    if name in shipped_files:
        return str(shipped_files[name])
    remedy = f"Check its name. The nearest shipped one is {find_closest_name(name, shipped_files)}; see `run --list`"
    raise FileError(name, "there is no such file or experiment", remedy)


def _parse_layer(settings_class: type[Settings], values: Mapping[str, Any], base_directory: str) -> _Layer:
    """Validate the names in `values`, flatten its hyperparameter groups, and make its paths absolute."""

    def parse_settings(table: Mapping[str, Any], reserved_names: Sequence[str] = ()) -> dict[str, Any]:
        table = settings_class.flatten_groups(table)
        _validate_names(table, [*settings_class.list_names(), *reserved_names])
        return {name: _resolve_paths(settings_class, name, value, base_directory) for name, value in table.items()}

    shared = parse_settings(values, _RESERVED_TABLES)
    axes = settings_class.flatten_groups(_validate_table(shared.pop("grid", None), "grid"))
    grid = parse_settings({name: _parse_axis(name, axis) for name, axis in axes.items()})
    case_tables = shared.pop("case", [])
    if not isinstance(case_tables, list):
        raise BabblekitError("Each case starts with [[case]], in two pairs of brackets")
    cases = [parse_settings(_validate_table(case, "[case]"), ["name"]) for case in case_tables]
    if conflicts := [name for case in cases for name in case if name in grid]:
        raise BabblekitError(f"The setting {conflicts[0]!r} is both in the grid and in a case")
    options = _validate_table(shared.pop("experiment", None), "experiment")
    _validate_names(options, list(ExperimentOptions.model_fields))
    return _Layer(shared, grid, cases, options)


def _merge_layers(base: _Layer, override: _Layer) -> _Layer:
    """Apply `override` to `base`. Cases that become identical are merged."""
    grid = {name: axis for name, axis in (base.grid | override.grid).items() if name not in override.shared}
    overridden_names = {*override.shared, *override.grid}
    cases = [
        {name: value for name, value in case.items() if name not in overridden_names}
        for case in override.cases or base.cases
    ]
    unique_cases = list({repr(case): case for case in cases}.values())
    return _Layer(base.shared | override.shared, grid, unique_cases, base.options | override.options)


def _create_experiment(study: str, name: str, layer: _Layer) -> Experiment:
    cell_count = max(1, len(layer.cases)) * math.prod(map(len, layer.grid.values()))
    if cell_count > MAX_CELL_COUNT:
        raise BabblekitError(f"The experiment has {cell_count:,} cells, over the limit of {MAX_CELL_COUNT:,}")
    try:
        options = ExperimentOptions(**layer.options)
    except ValidationError as error:
        detail = error.errors()[0]
        message = f"In [experiment], {detail['loc'][0]} is {detail['input']!r}: {detail['msg'].lower()}"
        raise BabblekitError(message) from None
    return Experiment(study=study, name=name, options=options, shared=layer.shared, grid=layer.grid, cases=layer.cases)


def _validate_experiment(experiment: Experiment, settings_class: type[Settings]) -> None:
    """Validate every cell's settings, the contrast and the input paths."""
    label_names = list(experiment.cells[0].labels)
    contrast = experiment.options.contrast
    if contrast and contrast != "case":
        _validate_names([contrast], settings_class.list_names())
    if contrast == "seed" or (contrast == "case" and contrast not in label_names):
        raise BabblekitError(
            f"contrast is {contrast!r}. It must be a setting other than the seed, or 'case' if cases have names"
        )
    for path, name in experiment.inputs.items():
        if not path.exists():
            raise FileError(path, f"there is no such file or directory, and the setting {name!r} names it", "Check it")


def _validate_names(names: Iterable[str], valid_names: list[str]) -> None:
    for name in names:
        if name not in valid_names:
            closest_name = find_closest_name(name, valid_names)
            raise BabblekitError(f"There is no setting {name!r}; the nearest is {closest_name!r}")


def _validate_table(value: Any, name: str) -> dict[str, Any]:
    """Return a copy of the TOML table `value`, or an empty one for None."""
    if not isinstance(value, dict | None):
        raise BabblekitError(f"{name} must be a table: write [{name}] on a line of its own, and its settings below")
    return dict(value or {})


def _parse_axis(name: str, axis: Any) -> list[Any]:
    """Return the values of a grid axis, which is a list or an inclusive range `{from, to}` of integers."""
    if isinstance(axis, dict) and axis.keys() == {"from", "to"} and {type(end) for end in axis.values()} == {int}:
        axis = range(axis["from"], axis["to"] + 1)[: MAX_CELL_COUNT + 1]
    if not isinstance(axis, list | tuple | range) or not axis:
        raise BabblekitError(f"In the grid, {name} is {axis!r}. Give a list such as [1, 2], or {{ from = 1, to = 9 }}")
    if len(set(map(repr, axis))) < len(axis):
        raise BabblekitError(f"In the grid, {name} has a value twice, which would count as two results")
    return list(axis)


def _resolve_paths(settings_class: type[Settings], name: str, value: Any, base_directory: str) -> Any:
    """Return `value` with absolute paths, if the setting `name` takes paths. Names of built-in choices are kept."""
    if name not in settings_class.model_fields:
        return value
    leaf_types = _list_leaf_types(settings_class.model_fields[name].annotation)
    if Path not in leaf_types:
        return value
    if isinstance(value, list):
        return [_resolve_paths(settings_class, name, item, base_directory) for item in value]
    is_path = isinstance(value, str | os.PathLike) and value not in leaf_types and not str(value).startswith("hf:")
    return str(resolve_path(value, base_directory)) if is_path else value


def _list_leaf_types(annotation: Any) -> list[Any]:
    """Return the types and literal values inside a nested annotation."""
    return [leaf for argument in get_args(annotation) for leaf in _list_leaf_types(argument)] or [annotation]
