"""Base classes of all configs and settings: frozen, validated, and with errors that name the setting."""

import functools
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from babblekit.errors import BabblekitError, find_closest_name


class Config(BaseModel):
    """Immutable, validated values. An unknown name is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @classmethod
    def from_user_values(cls, values: Mapping[str, Any]) -> Self:
        """Validate values from a user.

        Raises:
            BabblekitError: With one sentence for each invalid value.
        """
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise _convert_validation_error(cls, error) from None

    @classmethod
    @functools.cache
    def get_groups(cls) -> dict[str, type["HyperparameterGroup"]]:
        """Return the class of each field that is a group of hyperparameters, by field name."""
        annotations = {name: field.annotation for name, field in cls.model_fields.items()}
        return {
            name: annotation
            for name, annotation in annotations.items()
            if isinstance(annotation, type) and issubclass(annotation, HyperparameterGroup)
        }

    @classmethod
    def list_names(cls) -> list[str]:
        """Return the name of every value. That of a hyperparameter is `GROUP.NAME`."""
        groups = cls.get_groups()
        names = [name for name in cls.model_fields if name not in groups]
        return names + [f"{group}.{name}" for group, model in groups.items() for name in model.model_fields]

    @classmethod
    def flatten_groups(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return `values` with each group's table replaced by keys of the form `GROUP.NAME`."""
        groups = cls.get_groups()
        flat_values: dict[str, Any] = {}
        for name, value in values.items():
            if name in groups and isinstance(value, Mapping):
                flat_values |= {f"{name}.{key}": item for key, item in value.items()}
            else:
                flat_values[name] = value
        return flat_values

    @classmethod
    def nest_groups(cls, flat_values: Mapping[str, Any]) -> dict[str, Any]:
        """Invert `flatten_groups`."""
        values: dict[str, Any] = {}
        for name, value in flat_values.items():
            group, separator, key = name.partition(".")
            if separator:
                values.setdefault(group, {})[key] = value
            else:
                values[name] = value
        return values


class HyperparameterGroup(Config):
    """The hyperparameters of one component. They are a table in a settings file, and not command-line options."""


class SeededConfig(Config):
    """A config with a random seed."""

    seed: int = Field(0, description="The seed of every random draw.")


def _convert_validation_error(model: type[Config], error: ValidationError) -> BabblekitError:
    sentences = []
    for detail in error.errors():
        cause = detail.get("ctx", {}).get("error")
        if isinstance(cause, BabblekitError):
            return cause
        location = detail["loc"]
        depth = 2 if location and location[0] in model.get_groups() else 1
        name = ".".join(map(str, location[:depth]))
        if detail["type"] == "extra_forbidden":
            closest_name = find_closest_name(name, model.list_names())
            sentences.append(f"There is no setting {name!r}; the nearest is {closest_name!r}.")
        elif detail["type"] == "missing":
            sentences.append(f"The setting {name!r} is missing.")
        else:
            sentences.append(f"The setting {name!r} is {detail['input']!r}: {detail['msg'].lower()}.")
    return BabblekitError(" ".join(sentences))
