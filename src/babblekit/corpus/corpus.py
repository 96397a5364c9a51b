"""`Corpus`: a directory of recordings, read and validated in one pass."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from babblekit.corpus.annotations import AnnotationSources
from babblekit.corpus.assembly import assemble_recordings
from babblekit.corpus.audio_files import open_audio_files
from babblekit.corpus.discovery import CorpusFile, discover_files
from babblekit.corpus.phone_map import SHIPPED_MAPS, read_phone_map
from babblekit.corpus.phonetics import SILENCE
from babblekit.corpus.records import Problem, Recording
from babblekit.errors import BabblekitError, find_closest_name
from babblekit.runtime import parallel, process

_MAX_LISTED_PROBLEMS = 10

NamedItem = TypeVar("NamedItem", Recording, CorpusFile)


class BrokenCorpusError(BabblekitError):
    """Some input files can't be used. `problems` lists all of them, and the message the first few."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(problems)
        self.problems = problems

    def redact_file_names(self) -> "BrokenCorpusError":
        """Return the error for a report, which names no file that is neither audio nor labels."""
        return BrokenCorpusError(
            [problem._replace(file="(not named)") if problem.is_unrelated else problem for problem in self.problems]
        )

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems[:_MAX_LISTED_PROBLEMS]]
        if unlisted_count := len(self.problems) - len(lines):
            lines.append(f"{unlisted_count} more files are broken; `babblekit check` lists them all.")
        lines.append("To continue without the broken files, add --skip-bad (in Python, skip_bad=True).")
        return "\n".join(lines)


def raise_on_broken_files(problems: Sequence[Problem], skip_bad: bool) -> None:
    """Raise a `BrokenCorpusError` if any problem is a broken file, unless `skip_bad` is set."""
    if not skip_bad and (broken := [problem for problem in problems if problem.kind == "broken"]):
        raise BrokenCorpusError(broken)


class Corpus:
    """The recordings under a directory, with their speakers and labels.

    Args:
        directory: Searched at any depth for audio and label files.
        tier: The name or 1-based number of the phone tier, if it has none of the standard names.
        map: A two-column file that maps labels to phones, or the name of a shipped map such as "timit39".
        skip_bad: Leave out broken files, and the recordings that depend on them, in place of raising.
        require_phones: Whether a label file without a phone tier or turns is broken. Otherwise it is left out.
        jobs: The number of cores that decode audio, or None for all.
        progress: Called with the name of a stage, its finished steps and its total steps.

    Attributes:
        recordings: The usable recordings, sorted by name. Assign a shorter list to run a study on those alone.
        problems: An entry for every file that is broken, left out or clipped, or that drew a note.

    Raises:
        BabblekitError: The directory has no audio, or a file is broken and `skip_bad` is not set.
    """

    @process.disable_gc()
    def __init__(
        self,
        directory: str | os.PathLike[str],
        *,
        tier: str | int | None = None,
        map: str | os.PathLike[str] | None = None,
        skip_bad: bool = False,
        require_phones: bool = True,
        jobs: int | None = None,
        progress: parallel.ProgressCallback = parallel.ignore_progress,
    ) -> None:
        self.directory = os.fspath(directory)
        tier_name = None if tier is None else str(tier)
        self._options = {"tier": tier_name, "map": map, "skip_bad": skip_bad}
        phone_map = read_phone_map(map) if map else {}

        problems: list[Problem] = []
        layout = discover_files(self.directory, problems)
        sources = AnnotationSources(layout, tier_name, require_phones)
        audio_by_file = open_audio_files(layout.audio_files, problems, jobs, progress)
        self.recordings, unmatched_labels = assemble_recordings(layout, audio_by_file, sources, phone_map, progress)
        if unmatched_labels and map not in SHIPPED_MAPS:
            problems.append(Problem("note", str(map), f"no label in the corpus matches {' '.join(unmatched_labels)}"))
        problems += _list_label_notes(self.recordings)

        self.problems = sorted(set(problems))
        raise_on_broken_files(self.problems, skip_bad)
        self._snapshots = {recording.name: _take_snapshot(recording) for recording in self}

    def __len__(self) -> int:
        return len(self.recordings)

    def __iter__(self) -> Iterator[Recording]:
        return iter(self.recordings)

    def __getitem__(self, index: int) -> Recording:
        return self.recordings[index]

    def __repr__(self) -> str:
        return f"<Corpus {self.directory!r}: {len(self)} recordings, {self.duration / 60:.1f} minutes>"

    @property
    def duration(self) -> float:
        """The total duration of the audio in seconds."""
        return sum(recording.duration for recording in self)

    @property
    def speakers(self) -> list[str]:
        """The names of all speakers, sorted."""
        return sorted({speaker for recording in self for speaker in recording.speakers or [recording.speaker]})

    @property
    def labelled(self) -> bool:
        """Whether any recording has phone labels."""
        return any(recording.labelled for recording in self)

    @property
    def phones(self) -> Counter[str]:
        """The number of segments of each phone other than silence."""
        counts = Counter(segment.phone for recording in self for segment in recording.segments)
        del counts[SILENCE]
        return counts

    @property
    def broken(self) -> list[Problem]:
        """The problems of the kind "broken"."""
        return [problem for problem in self.problems if problem.kind == "broken"]

    def hash_content(self) -> str:
        """Return the SHA-256 of all that can affect a study: names, speakers, languages, ages, audio and labels."""
        digest = hashlib.sha256()
        for recording in self:
            digest.update(repr((recording.audio.hash_content(), recording.get_annotations())).encode())
        return digest.hexdigest()

    def get_settings(self) -> dict[str, Any]:
        """Return the study settings that open this corpus again, with only the recordings that it now has.

        Raises:
            BabblekitError: No recording is left, or one was edited in memory, which settings can't express.
        """
        for recording in self:
            if self._snapshots.get(recording.name) != _take_snapshot(recording):
                raise BabblekitError(
                    f"The recording {recording.name!r} was changed or added in memory, and a study reads the files in "
                    f"{self.directory!r}. Make the change in the label files, in recordings.csv or with map=."
                )
        names = [recording.name for recording in self]
        if names == list(self._snapshots):
            return {"corpus": self.directory, **self._options}
        if not names:
            raise BabblekitError(f"Every recording was removed from the corpus {self.directory!r}. Keep at least one.")
        return {"corpus": self.directory, "recording": names, **self._options}


def select_by_name(items: Sequence[NamedItem], names: Sequence[str]) -> list[NamedItem]:
    """Return the recordings or audio files that the setting `recording` names, in its order; without names, all."""
    items_by_name = {item.name: item for item in items}
    if unknown_names := [name for name in names if name not in items_by_name]:
        raise BabblekitError(
            f"The setting 'recording' has {unknown_names[0]!r}, and the corpus has no usable recording of that name. "
            f"The nearest is {find_closest_name(unknown_names[0], items_by_name)!r}."
        )
    if repeated_names := [name for name, count in Counter(names).items() if count > 1]:
        raise BabblekitError(f"The setting 'recording' has {repeated_names[0]!r} twice. Give each recording once.")
    return [items_by_name[name] for name in names or items_by_name]


def _take_snapshot(recording: Recording) -> tuple:
    """Return a value that changes whenever `recording` is edited in memory."""
    return recording.audio, recording.get_annotations()


def _list_label_notes(recordings: Sequence[Recording]) -> list[Problem]:
    """Return notes on the unlabelled recordings of a labelled corpus, and on its first labelled MP3 file."""
    labelled_paths = [recording.audio.path for recording in recordings if recording.labelled]
    if not labelled_paths:
        return []
    cause = "it has no phone labels, so phones are not learned from it"
    notes = [Problem("note", recording.audio.path, cause) for recording in recordings if not recording.labelled]
    if mp3_path := next((path for path in labelled_paths if path.lower().endswith(".mp3")), None):
        cause = "programs start an MP3 up to 70 ms apart, so labels for this and other MP3 files may be shifted"
        notes.append(Problem("note", mp3_path, cause, "If Praat made them, save the sound from Praat as WAV"))
    return notes
