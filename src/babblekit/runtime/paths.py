"""Paths from users: resolved for reading and writing, and shortened for reports."""

import errno
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from babblekit.errors import FileError


def resolve_path(path: str | os.PathLike[str], base_directory: str = "") -> Path:
    """Return `path` as an absolute path without symbolic links. A relative one starts at `base_directory`.

    Raises:
        FileError: The path contains a null character or a loop of symbolic links.
    """
    if "\0" in os.fspath(path):
        raise FileError(path, "the path contains a null character", "Correct the path")
    resolved = os.path.realpath(os.path.join(base_directory, os.path.expanduser(path)))
    try:
        os.stat(resolved)
    except OSError as error:  # other errors are for the reader or writer to report
        if error.errno == errno.ELOOP:
            raise FileError(path, "the path is a loop of symbolic links", "Remove the link, or give another") from None
    return Path(resolved)


def get_short_names(paths: Iterable[Path]) -> dict[Path, str]:
    """Return for each absolute path its last components, as many as distinguish it from the other `paths`."""
    components = {path: path.parts[1:] for path in paths}
    suffix_counts = Counter(parts[start:] for parts in components.values() for start in range(len(parts)))
    names = {}
    for path, parts in components.items():
        suffixes = (parts[start:] for start in reversed(range(len(parts))))
        names[path] = "/".join(next((suffix for suffix in suffixes if suffix_counts[suffix] == 1), parts))
    return names


class PathShortener:
    """Replace absolute paths in text, so that a shared run does not reveal the user's directories.

    Args:
        roots: Absolute paths of a run's inputs. Each is replaced by its short name.
        corpus: An input whose files are named relative to it.
    """

    def __init__(self, roots: Iterable[Path], corpus: Path | None = None) -> None:
        self._names = {str(root): name for root, name in get_short_names(roots).items() if name}
        if corpus and corpus.name:
            self._names[os.path.join(corpus, "")] = ""
        self._lengths = sorted(set(map(len, self._names)), reverse=True)

    def shorten(self, text: str) -> str:
        """Return `text` with each root replaced wherever a path starts with it."""
        # One lookup for each root length keeps the cost independent of the number of roots.
        for match in reversed(list(re.finditer(r"(?<![\w./\\])(?:/|[A-Za-z]:\\|\\\\)", text))):
            start = match.start()
            for length in self._lengths:
                if (name := self._names.get(text[start : start + length])) is not None:
                    text = text[:start] + name + text[start + length :]
                    break
        return text
