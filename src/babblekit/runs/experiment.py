"""An experiment: one study with a grid of settings or a list of cases, and the cells that they expand to."""

import functools
import itertools
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, model_serializer

from babblekit.runtime.paths import PathShortener
from babblekit.settings import Settings
from babblekit.studies.registry import STUDIES


class ExperimentOptions(BaseModel):
    """The table `[experiment]`: how the cells are run and reported. docs/experiments.md describes each key."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    title: str = ""
    about: str = ""
    measures: list[str] = []
    contrast: str = ""
    tables: list[str] = []
    reports: bool = False
    spread: Literal["cells", "steps"] = "cells"


class Cell(NamedTuple):
    """One run of an experiment.

    Attributes:
        labels: The case's name, and the value of each setting that the experiment varies.
        settings: All of the run's settings.
    """

    labels: dict[str, Any]
    settings: Settings


class Experiment(BaseModel):
    """An experiment whose paths are absolute. Hyperparameters have flat names of the form `GROUP.NAME`.

    Attributes:
        study: The name of the study that every cell runs.
        name: The stem of the experiment's file.
        options: The table `[experiment]`.
        shared: The settings of all cells.
        grid: The values of each setting that is crossed with the others.
        cases: Sets of settings that vary together, each with an optional `name`.
    """

    model_config = ConfigDict(frozen=True)

    study: str
    name: str
    options: ExperimentOptions
    shared: dict[str, Any]
    grid: dict[str, list[Any]]
    cases: list[dict[str, Any]]

    @property
    def varied_names(self) -> list[str]:
        """The keys of the cases and of the grid, without duplicates."""
        return list(dict.fromkeys(name for table in (*self.cases, self.grid) for name in table))

    @functools.cached_property
    def cells(self) -> list[Cell]:
        """Each case at each point of the grid, with the last setting changing fastest."""
        settings_class = STUDIES[self.study].settings_class
        named_settings = []
        for case, *point in itertools.product(self.cases or [{}], *self.grid.values()):
            values = self.shared | case | dict(zip(self.grid, point, strict=True))
            case_name = values.pop("name", "")
            named_settings.append((case_name, settings_class.from_user_values(settings_class.nest_groups(values))))
        shortener = PathShortener({path for _, settings in named_settings for path in settings.inputs})
        varied_names = self.varied_names
        varied_fields = {name.partition(".")[0] for name in varied_names}
        cells = []
        for case_name, settings in named_settings:
            values = settings.flatten_groups(settings.model_dump(mode="json", include=varied_fields))
            values["name"] = case_name
            labels = {
                "case" if name == "name" else name: _format_label(values[name], shortener) for name in varied_names
            }
            cells.append(Cell(labels, settings))
        return cells

    @property
    def is_single_run(self) -> bool:
        """Whether this is a plain settings file, without a grid, cases or options."""
        return not (self.grid or self.cases) and self.options == ExperimentOptions()

    @property
    def inputs(self) -> dict[Path, str]:
        """Each input path and its setting. Missing audio files are omitted: the study refuses or skips them."""
        inputs = {path: name for cell in self.cells for path, name in cell.settings.inputs.items()}
        return {path: name for path, name in inputs.items() if name != "audio" or path.exists()}

    @model_serializer
    def _serialise(self) -> dict[str, Any]:
        """Return the content of an experiment file in which every default is explicit."""
        settings = self.cells[0].settings
        values = settings.flatten_groups(settings.model_dump(mode="json", exclude_none=True))
        varied_names = self.varied_names
        shared = self.shared | {name: value for name, value in values.items() if name not in varied_names}
        options = self.options.model_dump() | {"title": self.options.title or self.name}
        return {**settings.nest_groups(shared), "experiment": options, "grid": self.grid, "case": self.cases}


def _format_label(value: Any, shortener: PathShortener) -> Any:
    """Return `value` as a scalar for a table, without absolute paths."""
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, list):
        value = " ".join(map(str, value))
    return shortener.shorten(value) if isinstance(value, str) else value
