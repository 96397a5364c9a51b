"""The software that computes a result: package versions, and a digest of babblekit's own source."""

import contextlib
import functools
import hashlib
import platform
import re
from importlib import metadata
from pathlib import Path

from babblekit.runtime import hashing

_OPTIONAL_PACKAGES = ("transformers",)


@functools.cache
def hash_source() -> str:
    """Return a digest of the package's Python source, which covers every hyperparameter that is defined there.

    The version number does not identify the code, since every commit on the main branch is a release.
    """
    root = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for name in sorted(path.relative_to(root).as_posix() for path in root.rglob("*.py")):
        digest.update(name.encode() + (root / name).read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:16]


@functools.cache
def get_versions() -> dict[str, str]:
    """Return the versions of Python, babblekit and its dependencies, and the digest of babblekit's source."""
    requirements = [line for line in metadata.requires("babblekit") or () if "extra ==" not in line]
    names = ["babblekit", *(re.split(r"[^\w.-]", line)[0] for line in requirements)]
    versions = {"python": platform.python_version(), "babblekit_source": hash_source()}
    versions |= {name: metadata.version(name) for name in names}
    for name in _OPTIONAL_PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


@functools.cache
def hash_versions() -> str:
    """Return a digest of `get_versions`, for cache, checkpoint and cell keys."""
    return hashing.hash_repr(get_versions())
