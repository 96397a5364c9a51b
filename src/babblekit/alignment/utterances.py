"""Turn transcripts into utterances with pronunciations, or with the reason why they can't be aligned."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from babblekit.alignment.aligner import Alignment
from babblekit.alignment.graph import Word
from babblekit.alignment.phone_mapping import map_phone
from babblekit.corpus.phonetics import ARPABET
from babblekit.corpus.pronunciation import Pronouncer, Pronunciation, is_english
from babblekit.corpus.transcripts import Transcript

MAX_UTTERANCE_MINUTES = 30


class Span(NamedTuple):
    """The text that one speaker says from `start` to `end` seconds."""

    speaker: str
    start: float
    end: float
    text: str


@dataclass
class Utterance:
    """One span of a recording with its words.

    Attributes:
        span: The speaker, times and text.
        words: The words and their pronunciations.
        alignment: The best path, even if it fits too badly to be used.
        cause: Why the utterance is not aligned, or "".
        remedy: What the user can do about `cause`.
    """

    span: Span
    words: list[Word]
    alignment: Alignment | None = None
    cause: str = ""
    remedy: str = ""


class Lexicon:
    """Pronounces the words of one language, and records where each occurs.

    Args:
        pronouncer: The source of the pronunciations.

    Attributes:
        language: The resolved code.
        pronunciations: The pronunciation of each word so far.
        recordings: For each word, the recordings that contain it, as keys in order of appearance.
    """

    def __init__(self, pronouncer: Pronouncer) -> None:
        self._pronouncer = pronouncer
        self._words: dict[str, Word] = {}
        self.language = pronouncer.language
        self.pronunciations: dict[str, Pronunciation] = {}
        self.recordings: dict[str, dict[str, None]] = defaultdict(dict)

    def pronounce_text(self, text: str, recording_name: str) -> list[Word]:
        """Return the words of `text`. One without a pronunciation has no variants."""
        tokens = self._pronouncer.tokenise(text)
        for token in tokens:
            self.recordings[token][recording_name] = None
            if token not in self._words:
                self.pronunciations[token] = self._pronouncer.pronounce(token)
                self._words[token] = Word(token, tuple(self.pronunciations[token].variants))
        return [self._words[token] for token in tokens]

    def unify_alphabet(self) -> dict[str, Word]:
        """Return every word so far in one alphabet: ARPAbet for English unless most words are in IPA, and else IPA."""
        first_phones = [word.variants[0][0] for word in self._words.values() if word.variants]
        is_mostly_arpabet = 2 * sum(phone in ARPABET for phone in first_phones) >= len(first_phones)
        convert = _convert_to_arpabet if is_english(self.language) and is_mostly_arpabet else _convert_to_ipa
        return {text: Word(text, tuple(map(convert, variants))) for text, variants in self._words.values()}


def _convert_to_ipa(phones: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(ARPABET.get(phone, phone) for phone in phones)


def _convert_to_arpabet(phones: tuple[str, ...]) -> tuple[str, ...]:
    parts = (part for phone in phones for part in (((phone,),) if phone in ARPABET else map_phone(phone)))
    return tuple(candidates[0] for candidates in parts)


def list_spans(transcript: Transcript, duration: float, default_speaker: str) -> list[Span]:
    """Return the spans of a transcript, clipped to `duration` seconds. No two of one speaker overlap.

    An utterance that overlaps the same speaker's previous one starts at its end or, if most of it lies inside, is
    appended to it. A span that starts after `duration` has no length.
    """
    spans: list[Span] = []
    latest_indices: dict[str, int] = {}
    for text, start, end, speaker in transcript:
        span = Span(speaker or default_speaker, max(start or 0.0, 0.0), duration if end is None else end, text)
        span = span._replace(end=max(span.start, min(span.end, duration)))
        if span.speaker in latest_indices:
            previous = spans[latest_indices[span.speaker]]
            if previous.end > (span.start + span.end) / 2:
                merged = previous._replace(end=max(previous.end, span.end), text=f"{previous.text} {text}")
                spans[latest_indices[span.speaker]] = merged
                continue
            span = span._replace(start=max(span.start, previous.end))
        latest_indices[span.speaker] = len(spans)
        spans.append(span)
    return spans
