"""Split a transcript into words, and look up or generate the phones of each."""

import functools
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from babblekit.corpus import g2p
from babblekit.corpus.dictionary import VARIANT_SUFFIX, PronunciationDictionary, read_dictionary
from babblekit.corpus.languages import DEFAULT_LANGUAGE, is_english, resolve_language

__all__ = [
    "DEFAULT_LANGUAGE",
    "Pronouncer",
    "Pronunciation",
    "PronunciationDictionary",
    "is_english",
    "read_dictionary",
    "resolve_language",
]

# Han, kana, Thai, Lao, Myanmar and Khmer are written without spaces between words.
_UNSPACED_RUN = re.compile(f"([{g2p.HAN_RANGES}\u3041-\u30ff\u0e01-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3]+)")
_DOTLESS_I_LANGUAGES = ("tr", "az")

_CURRENCY_SIGNS = "$£€¥"
_SPOKEN_SIGNS = "&%+=@" + _CURRENCY_SIGNS
_PREFIXED_CURRENCY = re.compile(rf"([{_CURRENCY_SIGNS}])(\d+(?:[.,]\d+)*)")
_NUMBER_LIST = re.compile(r"(?<![\d,])\d+(?:,\d{1,2}){2,}(?![\d,]*\d{3})")  # as in 1,2,3, but not 3,5 or 1,00,000
_APOSTROPHES = re.compile("[‘’´`]")
_FORMATTING_CHARACTERS = re.compile("[\u00ad\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
# Matches the output of `_classify_character`, since `re` has no class for the combining marks of most scripts.
_TOKEN_CLASSES = re.compile(r"'?[a0](?:[a0]|['.·-](?=[a0])|(?<=0),(?=0))*'?|&")
_WORD_PART_SEPARATOR = re.compile(r"-|(?<!\d)\.|\.(?!\d)")


class Pronunciation(NamedTuple):
    """The pronunciations of one word.

    Attributes:
        variants: The alternative sequences of phone labels. It is empty if the word has no pronunciation.
        source: The user's dictionary, the built-in English dictionary or espeak-ng's rules.
        cause: Why `variants` is empty, as a clause that does not name the word; otherwise "".
    """

    variants: list[tuple[str, ...]]
    source: Literal["dictionary", "built-in", "generated"]
    cause: str = ""


class Pronouncer:
    """The tokeniser and the pronunciations of one language. English has ARPAbet labels, and other languages IPA.

    Args:
        language: Any code or name that `resolve_language` accepts. With a `dictionary`, espeak-ng may lack it.
        dictionary: Entries that replace the built-in and the generated pronunciations of their words.

    Attributes:
        language: The resolved code.

    Raises:
        BabblekitError: espeak-ng lacks `language`, and `dictionary` is empty.
    """

    def __init__(self, language: str = DEFAULT_LANGUAGE, dictionary: PronunciationDictionary | None = None) -> None:
        self.language = resolve_language(language, allow_unknown=bool(dictionary))
        self._dictionary: dict[str, list[tuple[str, ...]]] = {}
        for word, variants in (dictionary or {}).items():
            key = self._normalise_text(word)
            self._dictionary[key] = list(dict.fromkeys([*self._dictionary.get(key, ()), *variants]))
        self._max_word_length = max(map(len, self._dictionary), default=0)
        self._generated: dict[str, Pronunciation] = {}

    def tokenise(self, text: str) -> list[str]:
        """Return the words of `text` in lower case, without punctuation.

        A word that no dictionary has is split at its hyphens and full stops. A script without spaces is segmented by
        the longest dictionary match; unmatched Chinese characters are one word each.
        """
        text = _NUMBER_LIST.sub(lambda match: match[0].replace(",", " "), self._normalise_text(text))
        words = []
        for chunk in _PREFIXED_CURRENCY.sub(r" \2 \1 ", text).split():
            if chunk in self._dictionary:  # an entry may contain any punctuation
                words.append(chunk)
                continue
            for match in _TOKEN_CLASSES.finditer("".join(map(_classify_character, chunk))):
                words += self._split_token(chunk[match.start() : match.end()])
        return words

    def pronounce(self, word: str) -> Pronunciation:
        """Return the pronunciations of `word` from the first source that has any."""
        word = self._normalise_text(word)
        if word in self._dictionary:
            return Pronunciation(list(self._dictionary[word]), "dictionary")
        if built_in := self._look_up_built_in(word):
            return Pronunciation(built_in, "built-in")
        if word not in self._generated:
            try:
                self._generated[word] = Pronunciation(g2p.generate_variants(word, self.language), "generated")
            except g2p.PronunciationError as error:
                self._generated[word] = Pronunciation([], "generated", str(error))
        return self._generated[word]

    def _normalise_text(self, text: str) -> str:
        """Return `text` in lower case and NFC, with straight apostrophes and without invisible formatting."""
        text = unicodedata.normalize("NFC", _FORMATTING_CHARACTERS.sub("", _APOSTROPHES.sub("'", text)))
        if self.language in _DOTLESS_I_LANGUAGES:
            text = text.replace("I", "ı").replace("İ", "i")
        return "".join(map(_fold_compatibility_form, text.lower()))

    def _look_up_built_in(self, word: str) -> list[tuple[str, ...]]:
        if not is_english(self.language):
            return []
        return [tuple(phones.split()) for phones in _load_english_dictionary().get(_remove_accents(word), ())]

    def _split_token(self, token: str) -> Iterator[str]:
        """Yield the words of a token, which may have quotation marks, hyphens or several scripts."""
        unquoted = token.strip("'")
        spellings = (f"{unquoted}.", unquoted) if "." in unquoted else (unquoted, token)  # as in `u.s.` and `'em`
        entries = [word for word in (token, *spellings) if word in self._dictionary]
        if entries := entries or [word for word in spellings if self._look_up_built_in(word)]:
            yield entries[0]
        elif len(parts := _WORD_PART_SEPARATOR.split(unquoted)) > 1:
            for part in parts:
                yield from self._split_token(part)
        else:
            for index, run in enumerate(_UNSPACED_RUN.split(unquoted)):
                if index % 2:
                    yield from self._segment_unspaced(run)
                elif word := run.strip("'·"):
                    yield word

    def _segment_unspaced(self, run: str) -> list[str]:
        """Segment by the longest match. Unmatched kana or letters stay together, since their reading is contextual."""
        words: list[str] = []
        is_extendable = False
        start = 0
        while start < len(run):
            ends = range(min(start + self._max_word_length, len(run)), start, -1)
            word = next((run[start:end] for end in ends if run[start:end] in self._dictionary), run[start])
            is_unmatched_letter = word not in self._dictionary and not g2p.HAN_CHARACTER.match(word)
            if is_extendable and is_unmatched_letter:
                words[-1] += word
            else:
                words.append(word)
            is_extendable = is_unmatched_letter
            start += len(word)
        return words


@functools.cache
def _load_english_dictionary() -> dict[str, list[str]]:
    """Return the space-separated ARPAbet pronunciations of each word in PocketSphinx's copy of CMUdict."""
    from pocketsphinx import get_model_path

    dictionary: dict[str, list[str]] = {}
    for line in Path(get_model_path("en-us/cmudict-en-us.dict")).read_text(encoding="utf-8").splitlines():
        word, _, phones = line.partition(" ")
        dictionary.setdefault(VARIANT_SUFFIX.sub("", word) if word.endswith(")") else word, []).append(phones)
    return dictionary


@functools.cache
def _classify_character(character: str) -> str:
    """Return `0` for a digit, `a` for another part of a word, `&` for a spoken sign, or else `character` or a space."""
    if character.isdecimal():
        return "0"
    if unicodedata.category(character)[0] in "LMN" or character in "\u200c\u200d":  # joiners in Persian and Indic words
        return "a"
    if character in _SPOKEN_SIGNS:
        return "&"
    return character if character in "'.,·-" else " "


@functools.cache
def _fold_compatibility_form(character: str) -> str:
    """Replace a ligature or a full-width or half-width form. NFKC as a whole would turn IPA's `ʰ` into `h`."""
    return unicodedata.normalize("NFKC", character) if "\ufb00" <= character <= "\uffef" else character


def _remove_accents(word: str) -> str:
    return "".join(
        character for character in unicodedata.normalize("NFD", word) if not unicodedata.combining(character)
    )
