"""Command-line options that are generated from a settings class, and their layout in `--help`."""

import inspect
from collections import defaultdict
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo
from typer.core import TyperCommand

from babblekit.settings import Settings

ADVANCED_SECTION = "Advanced options"
_BASIC_SECTION = "Basic options"
_METAVARS = {int: "INTEGER", float: "NUMBER", str: "TEXT", Path: "PATH"}


class SectionedCommand(TyperCommand):
    """A command whose `--help` lists basic and advanced options separately, without importing Rich."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the arguments, then the basic options, then the advanced ones."""
        records = defaultdict(list)
        for parameter in self.get_params(ctx):
            if not (record := parameter.get_help_record(ctx)):
                continue
            if parameter.param_type_name == "argument":
                records["Arguments"].append((str(parameter.name).upper(), record[1]))
            else:
                records[getattr(parameter, "rich_help_panel", None) or _BASIC_SECTION].append(record)
        for title in ("Arguments", _BASIC_SECTION, ADVANCED_SECTION):
            if records[title]:
                with formatter.section(title):
                    formatter.write_dl(records[title])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Return the parts of the usage line, with arguments in capitals."""
        return [part.strip("{}").replace("}", "").upper() for part in super().collect_usage_pieces(ctx)]


def create_parameters(settings_class: type[Settings]) -> list[inspect.Parameter]:
    """Return a Typer parameter for each setting except hyperparameter groups. The study's basic ones come first."""
    basic_names = settings_class.basic_names
    excluded_names = {*basic_names, *settings_class.get_groups()}
    names = [*basic_names, *(name for name in settings_class.model_fields if name not in excluded_names)]
    return [_create_parameter(name, settings_class.model_fields[name], name in basic_names) for name in names]


def parse_settings(settings_class: type[Settings], arguments: Mapping[str, Any]) -> Settings:
    """Validate the arguments that Typer parsed. An argument that is None takes its default."""
    return settings_class.from_user_values(
        {name: _unwrap_enums(value) for name, value in arguments.items() if value is not None}
    )


def _create_parameter(name: str, field: FieldInfo, is_basic: bool) -> inspect.Parameter:
    item_type: Any = field.annotation
    is_list = get_origin(item_type) is list
    is_optional = get_args(item_type)[1:] == (type(None),)
    if is_list or is_optional:
        item_type = get_args(item_type)[0]

    metavar = None
    if get_origin(item_type) is Literal:
        create_enum: Any = Enum
        metavar = "|".join(get_args(item_type))
        item_type = create_enum(name, {choice: choice for choice in get_args(item_type)})
    elif item_type is not bool:
        metavar = _METAVARS.get(item_type, "NAME|PATH")
        item_type = item_type if item_type in (int, float) else str

    if field.is_required():
        declaration = typer.Argument(help=field.description, show_default=False)
        default: Any = inspect.Parameter.empty
    else:
        option_name = name.replace("_", "-")
        flags = f"--{option_name}/--no-{option_name}" if field.default is True else f"--{option_name}"
        section = None if is_basic else ADVANCED_SECTION
        declaration = typer.Option(flags, help=field.description, metavar=metavar, rich_help_panel=section)
        default = None if field.default == [] else field.default
    annotation = Annotated[list[item_type] if is_list else item_type, declaration]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _unwrap_enums(value: Any) -> Any:
    if isinstance(value, list):
        return [_unwrap_enums(item) for item in value]
    return value.value if isinstance(value, Enum) else value
