"""The records that every label format is converted to. Times are seconds from the start of the recording."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Literal, NamedTuple

from babblekit.corpus.phonetics import SILENCE
from babblekit.errors import FileError

if TYPE_CHECKING:
    import numpy as np

    from babblekit.corpus.audio import Audio

Interval = tuple[float, float, str]
"""The start, end and text of an annotation as its file has them. A plain tuple is the fastest to create."""

_MAX_SENTENCE_SECONDS = 60
_NON_ANNOTATION_FIELDS = ("audio", "label_file", "original", "key_child_turns")


class Tier(NamedTuple):
    """One speaker's intervals. `speaker` is empty if the file does not name one."""

    speaker: str
    intervals: list[Interval]


@dataclass(slots=True)
class Labels:
    """The annotations of one recording in one file, before validation.

    Attributes:
        file: The path of the label file.
        phones: A phone tier for each speaker.
        words: A word tier for each speaker who has one.
        turns: Speaker turns.
        note: An assumption that the reader made, to be reported as a problem of the kind "note".
        key_child_codes: The speakers that the file, or its format, identifies as the key child.
        age_months: The key child's age, if the file states it.
        set_name: The annotation set of a ChildProject dataset that the file belongs to.
        is_partial: Whether other files may label the rest of the recording.
    """

    file: str
    phones: list[Tier] = field(default_factory=list)
    words: list[Tier] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)
    note: str = ""
    key_child_codes: tuple[str, ...] = ()
    age_months: float | None = None
    set_name: str = ""
    is_partial: bool = False


class Segment(NamedTuple):
    """One token of a phone, or a silence."""

    start: float
    end: float
    phone: str
    speaker: str


class Word(NamedTuple):
    """One token of a word."""

    start: float
    end: float
    word: str
    speaker: str


class Turn(NamedTuple):
    """A time span that is attributed to one speaker."""

    start: float
    end: float
    speaker: str


class Problem(NamedTuple):
    """A diagnostic about one file. Only the kind "broken" stops a command."""

    kind: Literal["broken", "left out", "clipped", "note"]
    file: str
    cause: str
    remedy: str = ""
    is_unrelated: bool = False
    """Whether the file may be neither audio nor labels. If so, only `babblekit check` prints its name."""

    @classmethod
    def from_error(cls, error: FileError, *, is_unrelated: bool = False) -> Problem:
        """Return the problem of the kind "broken" that `error` describes."""
        return cls("broken", error.file, error.cause, error.remedy, is_unrelated)

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}." + (f" {self.remedy}." if self.remedy else "")


@dataclass(slots=True, eq=False)
class Recording:
    """One audio file with its labels.

    Attributes:
        name: Its path relative to the corpus, without the extension.
        audio: The audio file.
        speaker: The speaker or, if the tiers name several, the one with the most speech.
        segments: Phones and silences (`sil`) in time order.
        words: Word tokens, tier by tier.
        turns: Speaker turns, from one annotation set.
        unlabelled: Spans that are marked as speech or noise but have no phone labels.
        label_file: The path of the file that the phones were read from.
        language: The language given in recordings.csv.
        age_months: The child's age, from recordings.csv, ChildProject's metadata or a CHAT header.
        original: An earlier recording of the corpus with identical samples, once `link_duplicates` has run.
        key_child_turns: The turns that any annotation set attributes to the child who wears the recorder, or None
            if no turns were read.
    """

    name: str
    audio: Audio = field(repr=False)
    speaker: str
    segments: list[Segment] = field(default_factory=list, repr=False)
    words: list[Word] = field(default_factory=list, repr=False)
    turns: list[Turn] = field(default_factory=list, repr=False)
    unlabelled: list[Turn] = field(default_factory=list, repr=False)
    label_file: str | None = field(default=None, repr=False)
    language: str | None = None
    age_months: float | None = None
    original: Recording | None = field(default=None, repr=False)
    key_child_turns: list[Turn] | None = field(default=None, repr=False)

    @property
    def duration(self) -> float:
        """The duration of the audio in seconds."""
        return self.audio.duration

    @property
    def labelled(self) -> bool:
        """Whether any segment is a phone other than silence."""
        return any(segment.phone != SILENCE for segment in self.segments)

    @property
    def speakers(self) -> dict[str, float]:
        """The total seconds of each speaker's phones, in descending order. Speakers without phones are omitted."""
        seconds: dict[str, float] = {}
        for start, end, phone, speaker in self.segments:
            if phone != SILENCE:
                seconds[speaker] = seconds.get(speaker, 0) + end - start
        return {speaker: seconds[speaker] for speaker in sorted(seconds, key=seconds.__getitem__, reverse=True)}

    @property
    def is_short(self) -> bool:
        """Whether the recording is short enough to be treated as one sentence."""
        return self.duration <= _MAX_SENTENCE_SECONDS

    def get_sentence_id(self, speaker: str) -> str:
        """Return the file's stem without `speaker`, which is equal for speakers who read the same prompt."""
        if self.original:
            return self.original.get_sentence_id(self.original.speaker)
        stem = self.name.rpartition("/")[2]
        # Match the speaker only as a whole word, with the underscore counted as a separator.
        return re.sub(rf"(?i)(?<![^\W_]){re.escape(speaker)}(?![^\W_])", "", stem)

    def read(self, rate: int, start: float = 0, end: float | None = None) -> np.ndarray:
        """Return mono float32 samples at `rate` Hz from `start` to `end` seconds, with full scale at 1."""
        return self.audio.read(rate, start, end)

    def iterate_blocks(self, rate: int) -> Iterator[np.ndarray]:
        """Yield the samples of `read` in consecutive blocks of bounded size."""
        return self.audio.iterate_blocks(rate)

    def get_annotations(self) -> tuple:
        """Return an immutable copy of every field that can affect a study, other than the audio."""
        values = [getattr(self, name) for name in _ANNOTATION_FIELDS]
        if self.key_child_turns:  # omitted otherwise, which keeps the digests that stored runs have
            values.append(self.key_child_turns)
        return tuple(tuple(value) if isinstance(value, list) else value for value in values)

    def strip_labels(self) -> UnlabelledRecording:
        """Return the recording without its phones and words, for unsupervised training."""
        return UnlabelledRecording(self.name, self.audio, self.speaker, self.turns, self.key_child_turns)


_ANNOTATION_FIELDS = tuple(item.name for item in fields(Recording) if item.name not in _NON_ANNOTATION_FIELDS)


@dataclass(frozen=True, eq=False)
class UnlabelledRecording:
    """A recording without phones or words. Its speaker turns remain."""

    name: str
    audio: Audio = field(repr=False)
    speaker: str
    turns: list[Turn] = field(repr=False)
    key_child_turns: list[Turn] | None = field(default=None, repr=False)

    @property
    def duration(self) -> float:
        """The duration of the audio in seconds."""
        return self.audio.duration

    def read(self, rate: int, start: float = 0, end: float | None = None) -> np.ndarray:
        """Return mono float32 samples at `rate` Hz from `start` to `end` seconds, with full scale at 1."""
        return self.audio.read(rate, start, end)
