"""Recognise ChildProject datasets among the files of a corpus, and choose one copy of each of their recordings.

The layout is that of Gautheron, Rochat and Cristia (2023): `metadata/`, `recordings/raw/`,
`recordings/converted/PROFILE/`, and `annotations/SET/raw/` and `annotations/SET/converted/`.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from babblekit.corpus.audio_suffixes import AUDIO_SUFFIXES
from babblekit.corpus.records import Problem

if TYPE_CHECKING:
    from babblekit.corpus.discovery import CorpusFile, DirectoryParts

_RAW_DIRECTORY = ("recordings", "raw")
_CONVERTED_DIRECTORY = ("recordings", "converted")
_STANDARD_PROFILE = "standard"
_PART_NUMBER = re.compile(r"\.\d{3}$")  # a profile may split a recording into NAME.000, NAME.001 and so on


@dataclass
class ChildProject:
    """One dataset.

    Attributes:
        root: Its directory.
        audio_by_key: The chosen audio file for each `recording_filename` without its extension.
        metadata_files: The tables under `metadata/`.
    """

    root: DirectoryParts
    audio_by_key: dict[str, CorpusFile] = field(default_factory=dict)
    metadata_files: list[CorpusFile] = field(default_factory=list)

    def get_relative_directory(self, file: CorpusFile) -> DirectoryParts:
        """Return the directory of `file` below the dataset's root."""
        return file.directory[len(self.root) :]

    def find_audio(self, recording_filename: str) -> CorpusFile | None:
        """Return the audio for a value of the column `recording_filename`, or None."""
        name = recording_filename.replace("\\", "/")
        return self.audio_by_key.get(os.path.splitext(name)[0]) or self.audio_by_key.get(name)


def find_projects(files: Sequence[CorpusFile]) -> dict[DirectoryParts, ChildProject]:
    """Return the datasets by their root: each has `metadata/recordings.csv`, and raw or converted recordings."""
    roots = {
        file.directory[:-1]
        for file in files
        if file.stem == "recordings" and file.suffix == ".csv" and file.directory[-1:] == ("metadata",)
    }
    if not roots:
        return {}
    directories = {file.directory[:depth] for file in files for depth in range(len(file.directory) + 1)}
    return {
        root: ChildProject(root)
        for root in roots
        if root + _RAW_DIRECTORY in directories or root + _CONVERTED_DIRECTORY in directories
    }


def get_project(projects: dict[DirectoryParts, ChildProject], file: CorpusFile) -> ChildProject | None:
    """Return the innermost dataset that contains `file`, or None."""
    ancestors = (file.directory[:depth] for depth in range(len(file.directory), -1, -1))
    return next((projects[ancestor] for ancestor in ancestors if ancestor in projects), None)


def select_project_files(
    files: Sequence[CorpusFile], projects: dict[DirectoryParts, ChildProject], problems: list[Problem]
) -> list[CorpusFile]:
    """Fill in `projects`, and return the files to read. Copies and auxiliary files are added to `problems`."""
    selected_files = []
    copies: dict[tuple[DirectoryParts, str], list[CorpusFile]] = defaultdict(list)
    for file in files:
        project = get_project(projects, file)
        if project is None:
            selected_files.append(file)
            continue
        directory = project.get_relative_directory(file)
        is_audio = file.suffix in AUDIO_SUFFIXES
        is_recordings_table = file.stem == "recordings"  # docs/ and each profile have a table of this name
        if is_audio and directory[:2] in (_RAW_DIRECTORY, _CONVERTED_DIRECTORY):
            subdirectory = directory[2:] if directory[:2] == _RAW_DIRECTORY else directory[3:]
            copies[project.root, "/".join((*subdirectory, file.stem))].append(file)
        elif directory[:1] == ("metadata",) and file.suffix == ".csv":
            project.metadata_files.append(file)
            if directory == ("metadata",) and is_recordings_table:
                selected_files.append(file)
        elif directory[:1] in (("annotations",), ("recordings",)) and not is_audio and not is_recordings_table:
            selected_files.append(file)
        else:
            cause = "it is none of a ChildProject dataset's recordings, annotations and metadata"
            problems.append(Problem("left out", file.path, cause, is_unrelated=not is_audio))

    for (root, key), candidates in copies.items():
        project = projects[root]
        preferred, *redundant_files = sorted(candidates, key=lambda file: _rank_copy(project, file))
        whole_key = _PART_NUMBER.sub("", key)
        if whole_key != key and (root, whole_key) in copies and not _is_raw(project, preferred):
            redundant_files.append(preferred)
        else:
            project.audio_by_key[key] = preferred
            selected_files.append(preferred)
        cause = "another copy of this recording is used"
        problems += [Problem("left out", file.path, cause) for file in redundant_files]
    return selected_files


def _is_raw(project: ChildProject, file: CorpusFile) -> bool:
    return project.get_relative_directory(file)[:2] == _RAW_DIRECTORY


def _rank_copy(project: ChildProject, file: CorpusFile) -> tuple:
    """Return a sort key that puts the best copy first. DataLad leaves a dangling link for a file not downloaded."""
    is_standard = project.get_relative_directory(file)[2:3] == (_STANDARD_PROFILE,)
    is_missing = not os.path.exists(file.path)
    return is_missing, not _is_raw(project, file), not is_standard, AUDIO_SUFFIXES.index(file.suffix), file.path
