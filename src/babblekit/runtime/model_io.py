"""Stored models: a directory of JSON and safetensors files, with a format version."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import safetensors

from babblekit.errors import FileError
from babblekit.runtime.paths import resolve_path

Model = TypeVar("Model")
FileReader = Callable[[str], bytes]
"""Returns the content of one of a model's files, given its relative name."""


class _NewerFormatError(Exception):
    """A later release wrote the model."""


def parse_metadata(content: bytes, max_format: int) -> dict[str, Any]:
    """Parse a model's JSON, whose format version must not exceed `max_format`."""
    metadata = json.loads(content)
    if metadata["format"] > max_format:
        raise _NewerFormatError(f"has format {metadata['format']}, and this release reads up to {max_format}")
    return metadata


def compute_checksums(files: Mapping[str, bytes]) -> dict[str, str]:
    """Return the SHA-256 of each file, for the key `checksums` of a model's JSON."""
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def read_verified(read_file: FileReader, name: str, metadata: Mapping[str, Any]) -> bytes:
    """Return the file `name`. Raise ValueError if it does not match its checksum, which format 1 does not have."""
    content = read_file(name)
    if metadata["format"] > 1 and compute_checksums({name: content})[name] != metadata["checksums"][name]:
        raise ValueError(f"{name} does not match its checksum.")
    return content


def load_model(directory: Path, model_name: str, build_model: Callable[[FileReader], Model]) -> Model:
    """Build a model from the files in `directory`.

    Args:
        directory: The model's directory.
        model_name: What error messages call the model, such as "ear".
        build_model: Reads the files through the reader that it receives.

    Raises:
        FileError: A file is missing, damaged or of a newer format. The error names the file that was read last.
    """
    last_path = directory

    def read_file(name: str) -> bytes:
        nonlocal last_path
        last_path = directory / name
        return last_path.read_bytes()

    try:
        return build_model(read_file)
    except _NewerFormatError as error:
        raise FileError(last_path, f"the {model_name} {error}", "Update babblekit") from None
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError, safetensors.SafetensorError):
        cause = f"the {model_name}'s file is missing, damaged or cut short"
        raise FileError(last_path, cause, "Copy it again, or repeat the run that made it") from None


def save_model(directory: str | os.PathLike[str], files: Mapping[str, bytes]) -> None:
    """Write `files` atomically into `directory`, which must be absent or empty."""
    directory = resolve_path(directory)
    if directory.exists() and (directory.is_file() or any(directory.iterdir())):
        raise FileError(directory, "the path already exists and is not empty", "Give a new directory")
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_directory:
        staging_directory = Path(temporary_directory, "model")
        for name, content in files.items():
            (staging_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (staging_directory / name).write_bytes(content)
        if directory.exists():
            directory.rmdir()
        shutil.move(staging_directory, directory)
