"""Pair the annotation sets of a ChildProject dataset with its recordings, and read each set once."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from babblekit.corpus.discovery import CorpusFile, CorpusLayout
from babblekit.corpus.formats import childproject, elan, tables, textgrid, turns
from babblekit.corpus.formats.childproject import IndexEntry
from babblekit.corpus.formats.tiers import MissingPhonesError
from babblekit.corpus.project_layout import ChildProject, get_project
from babblekit.corpus.records import Labels, Problem
from babblekit.errors import FileError

_SUFFIXES = frozenset({".rttm", ".its", ".eaf", ".textgrid", ".cha", ".csv"})


class _SetFile(NamedTuple):
    """A file at `annotations/SET/raw/SUBDIRECTORY/` or `annotations/SET/converted/SUBDIRECTORY/`."""

    file: CorpusFile
    set_name: str
    is_converted: bool
    subdirectory: tuple[str, ...]

    @property
    def index_key(self) -> str:
        """The path below `annotations/`."""
        file_name = self.file.stem + os.path.splitext(self.file.path)[1]
        return "/".join((self.set_name, "converted" if self.is_converted else "raw", *self.subdirectory, file_name))


def read_project_annotations(
    project: ChildProject,
    layout: CorpusLayout,
    files: Sequence[CorpusFile],
    tier_name: str | None,
    labels_by_recording: dict[str, list[Labels]],
    broken_sources: dict[str, str],
) -> list[CorpusFile]:
    """Read a dataset's annotations, and add any problems to `layout.problems`.

    A converted file is read only if its set has no raw file for that recording.

    Args:
        project: The dataset.
        layout: The files of the corpus.
        files: The files that are not yet read.
        tier_name: The name or number of the phone tier, or None to detect it.
        labels_by_recording: A `defaultdict` that receives the labels, in the time of their recording.
        broken_sources: Receives the path of a broken file for each recording that depends on one.

    Returns:
        The other `files`.
    """
    located_files = [(file, _locate_in_set(project, layout, file)) for file in files]
    other_files = [file for file, set_file in located_files if set_file is None]
    set_files = [set_file for _, set_file in located_files if set_file]
    try:
        index = childproject.read_annotation_index(project)
    except FileError as error:
        layout.problems.append(Problem.from_error(error))
        broken_sources |= {audio.name: error.file for audio in project.audio_by_key.values()}
        return other_files

    raw_recordings: dict[str, set[str]] = defaultdict(set)
    for set_file in sorted(set_files, key=lambda set_file: set_file.is_converted):
        path = set_file.file.path
        entries = index.get(set_file.index_key)
        if entries is None:
            entries = _guess_entries(project, layout, set_file)
        if set_file.is_converted and any(entry.audio.name in raw_recordings[set_file.set_name] for entry in entries):
            layout.problems.append(Problem("left out", path, "it is a converted copy of a raw annotation that is used"))
            continue
        if not os.path.exists(path):
            layout.problems.append(Problem("left out", path, "it is not downloaded", "Fetch it with `datalad get`"))
            continue
        try:
            labels_by_name = _read_file(set_file.file, tier_name)
            pairs = _pair_labels(layout, set_file.file, labels_by_name, entries, set_file.index_key in index)
        except MissingPhonesError as error:
            layout.problems.append(Problem("left out", path, error.cause, error.remedy))
            continue
        except FileError as error:
            layout.problems.append(Problem.from_error(error))
            dependents = [entry.audio for entry in entries] or project.audio_by_key.values()
            broken_sources |= {audio.name: path for audio in dependents}
            continue
        if not pairs:
            cause = "it has no turns or phones for a recording of the corpus"
            layout.problems.append(Problem("left out", path, cause, "Check its line in metadata/annotations.csv"))
        for audio, labels in pairs:
            labels.set_name = set_file.set_name
            labels_by_recording[audio.name].append(labels)
            if not set_file.is_converted:
                raw_recordings[set_file.set_name].add(audio.name)
    return other_files


def _locate_in_set(project: ChildProject, layout: CorpusLayout, file: CorpusFile) -> _SetFile | None:
    """Return the position of `file` among the annotations of `project`, or None if it is not one of them."""
    directory = project.get_relative_directory(file)
    if file.suffix not in _SUFFIXES or directory[:1] != ("annotations",) or len(directory) < 2:
        return None
    if get_project(layout.projects, file) is not project:
        return None
    depth = next((depth for depth, name in enumerate(directory) if name in ("raw", "converted")), len(directory))
    is_converted = directory[depth : depth + 1] == ("converted",)
    return _SetFile(file, "/".join(directory[1:depth]), is_converted, directory[depth + 1 :])


def _guess_entries(project: ChildProject, layout: CorpusLayout, set_file: _SetFile) -> list[IndexEntry]:
    """Pair a file that the index does not list with the recording of the same name, if there is exactly one."""
    file = set_file.file
    if set_file.is_converted:
        audio = childproject.find_unindexed_audio(project, set_file.subdirectory, file.stem)
    else:
        audio = project.audio_by_key.get("/".join((*set_file.subdirectory, file.stem)))
    candidates = [audio] if audio else layout.find_all_named(file.stem, file)
    return [IndexEntry(candidates[0])] if len(candidates) == 1 else []


def _read_file(file: CorpusFile, tier_name: str | None) -> dict[str, Labels]:
    """Return the labels by the recording name in the file, which is "" for a format that has none."""
    match file.suffix:
        case ".rttm":
            return turns.read_rttm(file.path)
        case ".its":
            return {"": turns.read_its(file.path)}
        case ".eaf":
            return {"": elan.read_eaf(file.path, tier_name)}
        case ".textgrid":
            return {"": textgrid.read_textgrid(file.path, tier_name)}
        case ".cha":
            return {"": turns.read_chat_turns(file.path)}
    if labels := childproject.read_converted_turns(file.path):
        return {"": labels}
    return tables.read_segments(file.path, tier_name) or {}


def _pair_labels(
    layout: CorpusLayout,
    file: CorpusFile,
    labels_by_name: Mapping[str, Labels],
    entries: Sequence[IndexEntry],
    is_indexed: bool,
) -> list[tuple[CorpusFile, Labels]]:
    """Return each recording with its non-empty labels. Without an index, the names in the file take precedence."""
    names_by_audio = {}
    if len(labels_by_name) > 1 or not is_indexed:
        names_by_audio = {audio: name for name in labels_by_name if name and (audio := _find_audio(layout, name, file))}
    if not is_indexed and names_by_audio:
        entries = [IndexEntry(audio) for audio in names_by_audio]
    pairs = []
    for entry in entries:
        name = entry.rttm_name if entry.rttm_name in labels_by_name else names_by_audio.get(entry.audio)
        if name is None and len(labels_by_name) == 1 and not (entry.rttm_name and file.suffix == ".rttm"):
            (name,) = labels_by_name
        if name is not None:
            pairs.append((entry.audio, entry.align_labels(labels_by_name[name])))
    return [(audio, labels) for audio, labels in pairs if labels.turns or labels.phones or labels.words]


def _find_audio(layout: CorpusLayout, name: str, file: CorpusFile) -> CorpusFile | None:
    project = get_project(layout.projects, file)
    return (project.find_audio(name) if project else None) or layout.find_named_audio(name, file)
