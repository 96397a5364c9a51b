"""The encoding of checkpoints. It is JSON, which unlike a pickle can't contain code."""

import base64
import json
from typing import Any

import numpy as np
import pandas as pd


def encode_checkpoint(value: Any) -> str:
    """Encode JSON data that may also contain bytes, numeric arrays and data frames."""
    return json.dumps(value, default=_encode_object)


def decode_checkpoint(text: str) -> Any:
    """Decode the output of `encode_checkpoint`."""
    return json.loads(text, object_hook=_decode_object)


def _encode_object(value: Any) -> dict[str, Any]:
    match value:
        case bytes():
            return {"<bytes>": base64.b64encode(value).decode()}
        case np.ndarray() if value.dtype != object:
            return {"<array>": [value.tobytes(), value.dtype.str, value.shape]}
        case pd.DataFrame():
            return {"<table>": {name: _encode_column(column.to_numpy()) for name, column in value.items()}}
    raise TypeError(f"A checkpoint can't contain a value of type {type(value).__name__}.")


def _encode_column(values: np.ndarray) -> list | np.ndarray:
    return values.tolist() if values.dtype == object else values


def _decode_object(value: dict[str, Any]) -> Any:
    match value:
        case {"<bytes>": text}:
            return base64.b64decode(text)
        case {"<array>": [content, dtype, shape]}:
            return np.frombuffer(content, dtype).reshape(shape).copy()
        case {"<table>": columns}:
            return pd.DataFrame(columns)
    return value
