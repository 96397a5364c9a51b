"""Parsing of brms-style model formulas with random intercepts, such as `y ~ a*b + (1|phone)`."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from babblekit.errors import BabblekitError

_RANDOM_INTERCEPT = re.compile(r"\(\s*1\s*\|\s*([^()|]+?)\s*\)")
_REDUNDANT_INTERCEPT = re.compile(r"\+\s*1(?=\s*(\+|$))")


class ModelFrame(NamedTuple):
    """A formula applied to a table.

    Attributes:
        data: The columns that the formula uses. Those that are not numeric are ordered categoricals of strings.
        response: Shape (n_rows,).
        fixed_effects: The `formulae` design of the fixed effects, which can also encode new data.
        groups: For each random intercept, the level of each row.
    """

    data: pd.DataFrame
    response: np.ndarray
    fixed_effects: Any
    groups: dict[str, pd.Categorical]

    def get_fixed_names(self) -> list[str]:
        """Return the names of the fixed columns as brms writes them: `ax:by` for formulae's `a[x]:b[y]`."""
        return [re.sub(r"\[(.*?)\](?=:|$)", r"\1", name) for name in self.fixed_effects.as_dataframe().columns]


def build_model_frame(formula: str, data: pd.DataFrame) -> ModelFrame:
    """Apply `formula` to `data`, or raise BabblekitError if it is unsupported or doesn't match the data."""
    import formulae

    group_columns = {
        name: [column.strip(" `") for column in name.split(":")] for name in _RANDOM_INTERCEPT.findall(formula)
    }
    fixed_formula = _REDUNDANT_INTERCEPT.sub("", _RANDOM_INTERCEPT.sub("1", formula))
    if "|" in fixed_formula or "~" not in fixed_formula:
        raise BabblekitError(
            f"formula must have the form 'y ~ a*b + (1|group)', with no random slopes; got {formula!r}."
        )
    try:
        fixed_columns = formulae.model_description(fixed_formula).var_names
    except Exception as error:  # formulae's exceptions have no common base class
        raise BabblekitError(f"formula {formula!r} can't be read: {error}") from None
    data = _select_columns(data, fixed_columns.union(*group_columns.values()))
    try:
        matrices = formulae.design_matrices(fixed_formula, data)
    except Exception as error:
        raise BabblekitError(f"formula {formula!r} can't be applied to data: {error}") from None
    if matrices.response.kind != "numeric" or matrices.common is None:
        raise BabblekitError(f"formula must have a numeric response and at least an intercept; got {formula!r}.")
    response = np.array(matrices.response.design_matrix, float).ravel()
    groups = {name: _combine_levels(data, columns) for name, columns in group_columns.items()}
    return ModelFrame(data, response, matrices.common, groups)


def _select_columns(data: pd.DataFrame, names: set[str]) -> pd.DataFrame:
    """Return the columns `names` of `data`, checked for missing values and with factors as ordered categoricals."""
    if missing_names := sorted(names - set(data.columns)):
        raise BabblekitError(f"data has no column {missing_names[0]!r}; its columns are {list(data.columns)}.")
    data = data[[name for name in data.columns if name in names]].reset_index(drop=True)
    for name, column in data.items():
        if invalid_count := int((column.isna() | column.isin([np.inf, -np.inf])).sum()):
            raise BabblekitError(
                f"Column {name!r} of data is missing or infinite in {invalid_count} rows. Drop or fill those rows."
            )
        if column.dtype.kind not in "iuf":
            levels = [str(level) for level in pd.Categorical(column).remove_unused_categories().categories]
            data[name] = pd.Categorical(column.astype(str), levels, ordered=True)
    return data


def _combine_levels(data: pd.DataFrame, columns: Sequence[str]) -> pd.Categorical:
    """Return each row's level in a group. The levels of an interaction `a:b` are joined with an underscore."""
    if len(columns) == 1:
        return pd.Categorical(data[columns[0]])
    return pd.Categorical(data[columns].astype(str).agg("_".join, axis=1))
