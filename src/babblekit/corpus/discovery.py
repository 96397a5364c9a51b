"""List the files of a corpus, pair label files with audio, and infer speakers from directories."""

import functools
import json
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import pairwise
from typing import NamedTuple

from babblekit.corpus import limits
from babblekit.corpus.audio_suffixes import AUDIO_SUFFIXES
from babblekit.corpus.project_layout import find_projects, select_project_files
from babblekit.corpus.records import Problem
from babblekit.errors import FileError

WORK_MARKER_NAME = "babblekit.lock"
"""The file that marks a `.partial` directory as the workspace of an unfinished run."""

_AUDIO_DIRECTORY_NAMES = frozenset({"wav", "wavs", "audio", "flac", "mp3", "ogg", "sph", "sound", "sounds"})
_GROUP_DIRECTORY = re.compile(
    r"train(?:ing)?|test(?:ing)?|valid(?:ation)?|eval(?:uation)?|data|corpus|speakers|wav\d+\w*"
    r"|(?:train|dev|test)[-_](?:clean|other|set|data)[-_\d]*",
    re.IGNORECASE,
)
_AMBIGUOUS_GROUP_NAMES = frozenset({"dev", "val"})  # also given names
_TIMIT_DIALECT_DIRECTORY = re.compile(r"dr[1-8]", re.IGNORECASE)
_HIDDEN_FILE_PREFIXES = (".", "~$", "__MACOSX")
_MAX_LISTED_SUFFIXES = 5
_MAX_LISTED_CANDIDATES = 3

DirectoryParts = tuple[str, ...]
"""The components of a directory's path, relative to the root of the corpus."""


class CorpusFile(NamedTuple):
    """A file in a corpus. `suffix` is in lower case and includes the dot."""

    path: str
    directory: DirectoryParts
    stem: str
    suffix: str

    @property
    def name(self) -> str:
        """The path relative to the corpus, without the extension."""
        return "/".join((*self.directory, self.stem))


class CorpusLayout:
    """The files under a directory, indexed so that label files can be paired with audio.

    Attributes:
        root: The directory of the corpus.
        problems: The caller's list, to which the layout and the readers that use it add problems.
        audio_files: One audio file for each recording, sorted by name.
        other_files: The files that are not audio in a supported format.
        projects: The ChildProject datasets in the corpus, by their directory.
    """

    def __init__(self, root: str, problems: list[Problem]) -> None:
        if not os.path.isdir(root):
            cause = "this is a file, not a directory" if os.path.exists(root) else "there is no such directory"
            raise FileError(root, cause, "Give the directory that holds the recordings")
        self.root = root
        self.problems = problems
        run_outputs = _list_run_outputs(root)
        files = [file for file in _list_files(root, problems) if file.name + file.suffix not in run_outputs]
        self.projects = find_projects(files)
        if self.projects:
            files = select_project_files(files, self.projects, problems)
        self.other_files = [file for file in files if file.suffix not in AUDIO_SUFFIXES]
        self._audio_by_name = _select_best_formats([file for file in files if file.suffix in AUDIO_SUFFIXES], problems)
        self.audio_files = [self._audio_by_name[name] for name in sorted(self._audio_by_name)]

        self._audio_by_stem: dict[str, dict[DirectoryParts, list[CorpusFile]]] = defaultdict(dict)
        for file in self.audio_files:
            self._audio_by_stem[file.stem.casefold()].setdefault(file.directory, []).append(file)
        self._audio_subdirectories = _index_subdirectories({file.directory for file in self.audio_files})
        # Audio directories that mirror a label directory, as takes/ mirrors aligned/. They don't name a speaker.
        self._mirror_directories: set[DirectoryParts] = set()
        self._speakers_by_directory: dict[DirectoryParts, str] = {}

    def find_audio_for(self, file: CorpusFile) -> CorpusFile | None:
        """Return the audio file that a label file or transcript belongs to, or None.

        Raises:
            FileError: It could belong to several.
        """
        candidates = self.find_audio_candidates(file)
        return _get_unique_match(candidates, file.stem, file.path) if candidates else None

    def find_audio_candidates(self, file: CorpusFile) -> list[CorpusFile]:
        """Return the audio files with the stem of `file` in its directory or, if there are none, in related ones."""
        audio_by_directory = self._audio_by_stem.get(file.stem.casefold())
        if not audio_by_directory:
            return []
        if file.directory in audio_by_directory:
            return audio_by_directory[file.directory]
        directories = self._find_related_directories(file)
        return [audio for directory in directories for audio in audio_by_directory.get(directory, [])]

    def has_audio_beside(self, file: CorpusFile) -> bool:
        """Return whether the directory of `file` has audio with the same stem."""
        return file.directory in self._audio_by_stem.get(file.stem.casefold(), {})

    def find_named_audio(self, name: str, table: CorpusFile) -> CorpusFile | None:
        """Return the audio file that `name` in a row of `table` refers to, or None.

        Raises:
            FileError: It could refer to several.
        """
        candidates = self.find_all_named(name, table)
        return _get_unique_match(candidates, name, table.path) if candidates else None

    def find_all_named(self, name: str, table: CorpusFile) -> list[CorpusFile]:
        """Return the audio files that `name` in a row of `table` could refer to.

        `name` is a path relative to the table or the corpus, the end of such a path, or an absolute path from any
        machine. Its extension is optional.
        """
        *parts, stem = name.replace("\\", "/").removeprefix("./").split("/")
        base, extension = os.path.splitext(stem)
        if stem.casefold() not in self._audio_by_stem and extension.lower() in AUDIO_SUFFIXES:
            stem = base
        for parent in (table.directory, ()):
            if exact_match := self._audio_by_name.get("/".join((*parent, *parts, stem))):
                return [exact_match]

        key = stem.casefold()
        tail = tuple(parts)
        scope = self._get_scope(table)
        audio_by_directory = self._audio_by_stem.get(key, {})
        # A match ends with `tail` and starts with `scope`. Filter whichever index has fewer entries.
        candidates = min(
            self._directories_by_suffix.get((key, tail), []), self._directories_by_prefix.get((key, scope), []), key=len
        )
        directories = [directory for directory in candidates if directory[len(directory) - len(tail) :] == tail]
        # `name` may also start above the corpus, as an absolute path does.
        directories += [tail[start:] for start in range(1, len(tail) + 1) if tail[start:] in audio_by_directory]
        matches = [
            audio
            for directory in directories
            if _is_within(directory, scope)
            for audio in audio_by_directory[directory]
        ]
        return [audio for audio in matches if audio.stem == stem] or matches

    def find_audio_in_scope(self, table: CorpusFile) -> list[CorpusFile]:
        """Return every audio file that `table` could refer to."""
        scope = self._get_scope(table)
        return [audio for audio in self.audio_files if _is_within(audio.directory, scope)]

    def infer_speaker(self, audio_file: CorpusFile) -> str:
        """Return the outermost directory of `audio_file` that can name a speaker, or else the corpus's name.

        Call this after the label files are paired, since pairing identifies the directories that mirror them.
        """
        directory = audio_file.directory
        if len(directory) > 1 and audio_file.stem.startswith(f"{directory[-2]}-{directory[-1]}-"):
            return directory[-2]  # LibriSpeech: SPEAKER/CHAPTER/SPEAKER-CHAPTER-UTTERANCE
        if directory not in self._speakers_by_directory:
            self._speakers_by_directory[directory] = self._infer_directory_speaker(directory)
        return self._speakers_by_directory[directory]

    def _infer_directory_speaker(self, directory: DirectoryParts) -> str:
        for parent, name in pairwise(directory):
            if _TIMIT_DIALECT_DIRECTORY.fullmatch(parent) and name.casefold() not in _AUDIO_DIRECTORY_NAMES:
                return name
        candidates = [
            directory[:depth]
            for depth, name in enumerate(directory, 1)
            if name.casefold() not in _AUDIO_DIRECTORY_NAMES and directory[:depth] not in self._mirror_directories
        ]
        if not candidates:
            return _normalise_file_name(os.path.basename(os.path.abspath(self.root))) or "speaker"
        return next((parts for parts in candidates if not self._is_speaker_group(parts)), candidates[-1])[-1]

    def _is_speaker_group(self, directory: DirectoryParts) -> bool:
        """Return whether `directory` is named as a split or a container, such as train/ or wav48/."""
        name = directory[-1]
        if name.casefold() in _AMBIGUOUS_GROUP_NAMES:
            return any(map(_GROUP_DIRECTORY.fullmatch, self._audio_subdirectories[directory[:-1]]))
        return _GROUP_DIRECTORY.fullmatch(name) is not None

    def _find_related_directories(self, file: CorpusFile) -> list[DirectoryParts]:
        """Return the other directories that may have the audio of a label file, and record any that mirrors its own."""
        parts = file.directory
        # Only a directory without audio is a label directory. Any other is a speaker's, whose audio file is missing.
        depths = (depth for depth in range(len(parts)) if parts[: depth + 1] not in self._audio_subdirectories)
        label_depth = next(depths, None)
        if label_depth is None:
            subdirectories = self._audio_subdirectories[parts]
            return [(*parts, name) for name in subdirectories if name.casefold() in _AUDIO_DIRECTORY_NAMES]
        prefix = parts[:label_depth]
        suffix = parts[label_depth + 1 :]
        siblings = self._directories_by_wildcard.get((file.stem.casefold(), prefix, suffix), [])
        if siblings and len(self._audio_subdirectories[prefix]) == 1:
            self._mirror_directories.add(siblings[0][: label_depth + 1])
        return [prefix + suffix, *siblings]

    def _get_scope(self, table: CorpusFile) -> DirectoryParts:
        """Return the nearest ancestor of `table` with audio. A table in one speaker's directory is theirs alone."""
        scope = table.directory
        while scope not in self._audio_subdirectories:
            scope = scope[:-1]
        return scope

    @functools.cached_property
    def _directories_by_prefix(self) -> dict[tuple, list[DirectoryParts]]:
        """Audio directories by (stem, leading components)."""
        return self._index_directories(lambda parts: [(parts[:end],) for end in range(len(parts) + 1)])

    @functools.cached_property
    def _directories_by_suffix(self) -> dict[tuple, list[DirectoryParts]]:
        """Audio directories by (stem, trailing components)."""
        return self._index_directories(lambda parts: [(parts[start:],) for start in range(len(parts) + 1)])

    @functools.cached_property
    def _directories_by_wildcard(self) -> dict[tuple, list[DirectoryParts]]:
        """Audio directories by (stem, prefix, suffix), where they match the pattern prefix/*/suffix."""
        return self._index_directories(
            lambda parts: [(parts[:depth], parts[depth + 1 :]) for depth in range(len(parts))]
        )

    def _index_directories(
        self, get_keys: Callable[[DirectoryParts], list[tuple]]
    ) -> dict[tuple, list[DirectoryParts]]:
        """Index the directories of each stem's audio, so that a lookup does not scan all speakers with that stem."""
        index = defaultdict(list)
        for stem, audio_by_directory in self._audio_by_stem.items():
            for directory in audio_by_directory:
                for key in get_keys(directory):
                    index[stem, *key].append(directory)
        return index


def discover_files(directory: str, problems: list[Problem]) -> CorpusLayout:
    """Return the layout of a corpus.

    Raises:
        FileError: `directory` does not exist, or has no audio in a supported format.
    """
    layout = CorpusLayout(directory, problems)
    if not layout.audio_files:
        cause = "the directory holds no audio that can be read"
        if suffix_counts := Counter(file.suffix for file in layout.other_files if file.suffix):
            suffixes = [suffix for suffix, _ in suffix_counts.most_common(_MAX_LISTED_SUFFIXES)]
            cause += f" (it has {', '.join(suffixes)} files)"
        remedy = "Give a directory with WAV, FLAC, MP3, OGG or SPHERE files; convert other formats first"
        raise FileError(directory, cause, remedy)
    return layout


def _list_files(root: str, problems: list[Problem]) -> list[CorpusFile]:
    """List the files under `root` breadth first, and report the hidden files, link cycles and runs that are skipped."""
    files: list[CorpusFile] = []
    queue: list[tuple[str, DirectoryParts]] = [(root, ())]
    visited_paths = set()
    for directory, parts in queue:
        real_path = os.path.realpath(directory)
        if real_path in visited_paths:
            problems.append(_report_unrelated(directory, "it links to a directory that is already read"))
            continue
        visited_paths.add(real_path)
        try:
            entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
        except OSError as error:
            cause = f"the directory can't be read ({error.strerror})"
            problems.append(Problem("broken", directory, cause, "Check its permissions", is_unrelated=True))
            continue
        if parts and _is_run_directory(directory, {entry.name for entry in entries}):
            problems.append(_report_unrelated(directory, "it is the output of a babblekit run"))
            continue
        for entry in entries:
            name = _normalise_file_name(entry.name)
            if name.startswith(_HIDDEN_FILE_PREFIXES):
                problems.append(_report_unrelated(entry.path, "it is a hidden or system file"))
            elif entry.is_dir():
                queue.append((entry.path, (*parts, name)))
            elif entry.is_file() or not os.path.exists(entry.path):  # a dangling link is reported when it is read
                stem, dot, extension = name.rpartition(".")
                suffix = f".{extension.lower()}" if dot else ""
                files.append(CorpusFile(entry.path, parts, stem or name, suffix))
            else:
                problems.append(_report_unrelated(entry.path, "it is not an ordinary file"))
        if len(files) + len(queue) > limits.MAX_FILES:
            raise FileError(
                root, f"the directory is over the limit of {limits.MAX_FILES:,} files", "Give a smaller directory"
            )
    return files


def _select_best_formats(audio_files: Iterable[CorpusFile], problems: list[Problem]) -> dict[str, CorpusFile]:
    """Return the file in the preferred format for each recording name, and report the others as left out."""
    audio_by_name: dict[str, CorpusFile] = {}
    for file in audio_files:
        previous = audio_by_name.setdefault(file.name, file)
        if previous is not file:
            preferred, redundant = sorted((previous, file), key=lambda audio: AUDIO_SUFFIXES.index(audio.suffix))
            audio_by_name[file.name] = preferred
            problems.append(Problem("left out", redundant.path, f"{preferred.suffix} audio of the same name is used"))
    return audio_by_name


def _index_subdirectories(directories: Iterable[DirectoryParts]) -> dict[DirectoryParts, set[str]]:
    """Return the tree of `directories` and their ancestors, as the names of each node's children."""
    subdirectories: dict[DirectoryParts, set[str]] = {(): set()}
    for parts in directories:
        subdirectories.setdefault(parts, set())
        for depth, name in enumerate(parts):
            subdirectories.setdefault(parts[:depth], set()).add(name)
    return subdirectories


def _is_within(directory: DirectoryParts, ancestor: DirectoryParts) -> bool:
    return directory[: len(ancestor)] == ancestor


def _get_unique_match(candidates: Collection[CorpusFile], name: str, label_path: str) -> CorpusFile:
    """Return the only candidate for `name`, with preference for an exact match of case, or raise a `FileError`."""
    matches = [audio for audio in candidates if audio.stem == name] or candidates
    if len(matches) > 1:
        alternatives = " or ".join(sorted(audio.name for audio in matches)[:_MAX_LISTED_CANDIDATES])
        remedy = "Put the labels in that speaker's directory, or name the recording by its whole path"
        raise FileError(label_path, f"{name!r} could mean {alternatives}", remedy)
    return next(iter(matches))


def _report_unrelated(path: str, cause: str) -> Problem:
    return Problem("left out", path, cause, is_unrelated=True)


def _is_run_directory(directory: str, entry_names: set[str]) -> bool:
    is_finished_run = {"settings.toml", "summary.json"} <= entry_names
    return is_finished_run or (directory.endswith(".partial") and WORK_MARKER_NAME in entry_names)


def _list_run_outputs(root: str) -> set[str]:
    """Return the report and tables of the run in `root`, if any. A run of `babblekit align` is also a corpus."""
    try:
        with open(os.path.join(root, "summary.json"), "rb") as file:
            table_names = {name for name in json.load(file)["files"] if name.startswith("tables/")}
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return set()
    return table_names | {"summary.json", "settings.toml", "report.html"} if table_names else set()


def _normalise_file_name(name: str) -> str:
    """Return `name` in Unicode NFC, since macOS decomposes accents, with undecodable bytes as backslash escapes."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))
