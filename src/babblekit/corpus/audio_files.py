"""Open and validate many audio files at once, and collect the problems in place of raising them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from babblekit.corpus.annotations import report_unused
from babblekit.corpus.audio import Audio, inspect_audio
from babblekit.corpus.audio_suffixes import UNSUPPORTED_AUDIO_SUFFIXES
from babblekit.corpus.discovery import CorpusFile, discover_files
from babblekit.corpus.records import Problem
from babblekit.errors import FileError
from babblekit.runtime import parallel


def open_audio_files(
    files: Sequence[CorpusFile], problems: list[Problem], jobs: int | None, progress: parallel.ProgressCallback
) -> list[Audio | None]:
    """Return the validated audio of each file, or None for a broken file, whose cause is added to `problems`."""

    def try_inspect(file: CorpusFile) -> Audio | None:
        try:
            return inspect_audio(file.path)
        except FileError as error:
            problems.append(Problem.from_error(error))
            return None

    def try_verify(audio: Audio) -> Audio | None:
        try:
            return audio.verify_samples()
        except FileError as error:
            problems.append(Problem.from_error(error))
            return None

    # Header parsing holds the GIL, so it is fastest on one thread. Decoding releases the GIL.
    audio_by_file = parallel.map_items(try_inspect, files, jobs=1, stage="Reading audio headers", progress=progress)
    unverified = {index: audio for index, audio in enumerate(audio_by_file) if audio and audio.needs_decoding}
    verified = parallel.map_items(
        try_verify, list(unverified.values()), jobs=jobs, stage="Checking audio", progress=progress
    )
    for index, audio in zip(unverified, verified, strict=True):
        audio_by_file[index] = audio
        if audio:
            problems += [Problem("note", audio.path, note) for note in audio.notes]
    return audio_by_file


def open_audio_paths(
    paths: Sequence[str], problems: list[Problem], jobs: int | None, progress: parallel.ProgressCallback
) -> dict[str, Audio]:
    """Open the audio files among `paths`, and those under the directories among them.

    Returns:
        The usable audio by stem or, if stems repeat, by its path below the common directory.
    """
    files_by_path: dict[str, CorpusFile] = {}
    for path in paths:
        if os.path.isdir(path):
            layout = discover_files(path, problems)
            files_by_path |= {os.path.abspath(file.path): file for file in layout.audio_files}
            problems += [
                report_unused(file, "") for file in layout.other_files if file.suffix in UNSUPPORTED_AUDIO_SUFFIXES
            ]
        elif os.path.isfile(path):
            stem, suffix = os.path.splitext(os.path.basename(path))
            files_by_path[os.path.abspath(path)] = CorpusFile(path, (), stem, suffix)
        else:
            problems.append(Problem("broken", path, "there is no such file", "Check its name"))
    names = _choose_unique_names(files_by_path)
    audio_by_file = open_audio_files(list(files_by_path.values()), problems, jobs, progress)
    return {name: audio for name, audio in zip(names, audio_by_file, strict=True) if audio}


def _choose_unique_names(files_by_path: Mapping[str, CorpusFile]) -> list[str]:
    """Return the shortest unique names: stems, else relative paths without extensions, else with them."""
    stems = [file.stem for file in files_by_path.values()]
    if _are_unique_ignoring_case(stems):
        return stems
    # Treat a Windows drive as a directory, since two drives have no common path.
    paths = [Path(path.drive.strip(":\\"), *path.parts[1:]) for path in map(Path, files_by_path)]
    common_directory = os.path.commonpath(paths)
    relative_paths = [path.relative_to(common_directory) for path in paths]
    names = [path.with_suffix("").as_posix() for path in relative_paths]
    return names if _are_unique_ignoring_case(names) else [path.as_posix() for path in relative_paths]


def _are_unique_ignoring_case(names: Sequence[str]) -> bool:
    return len({name.casefold() for name in names}) == len(names)
