"""Decide whether labels are phones, words or speakers, for the formats that don't declare it."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Literal

from babblekit.corpus.phone_set import is_word, remove_position_suffix
from babblekit.corpus.phonetics import ARPABET_VOWELS
from babblekit.corpus.records import Interval, Labels, Tier, Turn
from babblekit.corpus.speaker_codes import ROLE_NOUNS, is_speaker_code

Content = Literal["phones", "words", "speakers"]
_LabelKind = Literal["non-speech", "phone", "word", "speaker", "phone or speaker"]

_MIN_MEDIAN_WORD_SECONDS = 0.15
_MIN_MEDIAN_TURN_SECONDS = 0.8
_MAX_PHONE_LETTERS = 3
_MIN_WORD_FRACTION = 0.25  # about half of English word tokens have four letters or more
_LETTER_CATEGORIES = frozenset({"Ll", "Lu", "Lo", "Mc"})  # IPA's diacritics and modifier letters are Mn and Lm
_PINYIN_FINAL = re.compile(r"[iuv][aeo]ng\d?", re.IGNORECASE)
_SHORT_WORD = re.compile(r"[b-df-hj-np-tvxz](?:[aeiou][a-z]|[a-z][aeiou])", re.IGNORECASE)  # as in "cat" and "the"
_HAN_OR_HANGUL = re.compile("[\u4e00-\u9fff\uac00-\ud7a3]")
_ANONYMOUS_SPEAKER = re.compile(r"[A-Z]|[A-Z]?\d+")


def detect_content(intervals: Sequence[Interval]) -> Content:
    """Return what the labels are, from their spelling and their durations. Marks of silence and noise are ignored."""
    label_kinds = {label: _classify_label(label) for label in {label for _, _, label in intervals}}
    kinds = set(label_kinds.values()) - {"non-speech"}
    if not kinds or ("phone" in kinds and kinds.isdisjoint({"word", "speaker"})):
        return "phones"
    speech_intervals = [interval for interval in intervals if label_kinds[interval[2]] != "non-speech"]
    if len(speech_intervals) == 1 and speech_intervals[0][2].strip().upper() in ROLE_NOUNS:
        return "words"  # a recording of one word
    counts = Counter(label_kinds[label] for _, _, label in speech_intervals)
    median_seconds = median(end - start for start, end, _ in speech_intervals)
    if counts["speaker"] > counts.total() / 2:
        return "speakers"
    if median_seconds > _MIN_MEDIAN_TURN_SECONDS and kinds <= {"speaker", "phone or speaker"}:
        return "speakers"
    has_words = counts["word"] + counts["speaker"] >= _MIN_WORD_FRACTION * counts.total()
    return "words" if has_words and median_seconds >= _MIN_MEDIAN_WORD_SECONDS else "phones"


def build_labels(path: str, tiers: list[Tier], content: Content) -> Labels:
    """Return `tiers` as phones, words or turns. The last two get a note, since phones are the usual content."""
    if content == "words":
        return Labels(path, words=tiers, note="its labels are words, so they are not used as phones")
    if content == "speakers":
        turns = _convert_to_turns(interval for tier in tiers for interval in tier.intervals)
        return Labels(path, turns=turns, note="its labels name speakers, so they are used as turns")
    return Labels(path, phones=tiers)


def _convert_to_turns(intervals: Iterable[Interval]) -> list[Turn]:
    return [Turn(start, end, label.strip()) for start, end, label in intervals if is_word(label)]


@functools.lru_cache(maxsize=4096)
def _classify_label(label: str) -> _LabelKind:
    if not is_word(label):
        return "non-speech"
    label = remove_position_suffix(label.strip())
    if is_speaker_code(label) and (not label.islower() or len(label) > _MAX_PHONE_LETTERS):  # ma1 and fan are Pinyin
        return "speaker"
    if _ANONYMOUS_SPEAKER.fullmatch(label) and label not in ARPABET_VOWELS:
        return "phone or speaker"
    letter_count = sum(unicodedata.category(character) in _LETTER_CATEGORIES for character in label)
    is_long = letter_count > _MAX_PHONE_LETTERS and "\\" not in label and not _PINYIN_FINAL.fullmatch(label)
    return "word" if is_long or _SHORT_WORD.fullmatch(label) or _HAN_OR_HANGUL.search(label) else "phone"
