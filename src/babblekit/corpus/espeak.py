"""Grapheme-to-phoneme conversion with espeak-ng, and the conversion of its output to plain IPA."""

import functools
import re
import threading
import unicodedata
from typing import Any, NamedTuple

from babblekit.corpus import ipa

# espeakng-loader lists these voices, but ships no pronunciation rules for them.
_VOICES_WITHOUT_RULES = frozenset({"fo", "kaa", "xex"})
_LANGUAGE_SWITCH = re.compile(r"\(([a-z]{2,}[\w-]*)\)")
_STRESS_AND_TONE = re.compile(r"[ˈˌ\d]")
_TONAL_LANGUAGES = frozenset({"cmn", "hak", "my", "shn", "th", "vi", "yue"})
_THIRD_TONE = re.compile(r"(?<=[^ˈˌ])ɜ$")  # espeak-ng converts the tone digit 3 to IPA as if it were a vowel
_ASCII_ASPIRATION = re.compile(r"(?<=[ptkcsɕʂʃ])h")
_SEPARATE_ASPIRATION = re.compile(r"(?<=[ptkʃ])_h")
# Where a phoneme has no IPA name, espeak-ng prints parts of its ASCII name, which follows Kirshenbaum's notation.
_ASCII_REPLACEMENTS = {
    "ts.": "ʈʂ", "s.": "ʂ", "r.": "ɽ", "n^": "ɲ", "k^": "c", 'u"': "ʉ", "ər": "ɚ", "nɡ": "ŋ", "g": "ɡ", "ε": "ɛ",
    "`": "ʼ", "[": "\u032a", "#": "\u0325", "?": "ʔ", ":": "ː", "S": "ʃ", "Z": "ʒ", "X": "χ", "N": "ŋ", "A": "ɑ",
}  # fmt: skip
_CHINESE_REPLACEMENTS = {"i.": "ɨ", "i\u032a": "ɨ", "o-": "ɤ", "χ": "x", "ŋ-": "ŋ\u030d"}
_REPLACEMENTS_BY_LANGUAGE = {
    "cmn": _CHINESE_REPLACEMENTS,
    "es": {"pː": "p"},
    "ko": {"q": "k"},
    "ru": {"ɭ": "l"},
    "hak": _CHINESE_REPLACEMENTS,
    "yue": {"oe": "œ", "eo": "ɵ"},
}
_LOCK = threading.Lock()  # the current voice is global state of the library


class GeneratedPhones(NamedTuple):
    """espeak-ng's reading of a text.

    Attributes:
        words: The IPA phones of each spoken word, without stress and tone.
        switched_language: The code of another language whose rules were applied to some of the text, or "".
    """

    words: list[tuple[str, ...]]
    switched_language: str


@functools.cache
def list_voices() -> dict[str, str]:
    """Return the English name of each language that espeak-ng has rules for, by its code."""
    voices = reversed(_load_library().available_voices())  # the first voice of a code is its default
    return {voice.language: voice.name.strip() for voice in voices if voice.language not in _VOICES_WITHOUT_RULES}


def generate_phones(text: str, language: str) -> GeneratedPhones:
    """Convert `text` to phones.

    Args:
        text: A word, a numeral or a phrase.
        language: A key of `list_voices()`.
    """
    with _LOCK:
        library = _load_library()
        if library.voice is None or library.voice.language != language:
            library.set_voice(language)
        output = library.text_to_phonemes(text)
    switch = _LANGUAGE_SWITCH.search(output)
    output = _LANGUAGE_SWITCH.sub("_", output)
    base_language = language.partition("-")[0]
    if base_language == "ko":
        output = _SEPARATE_ASPIRATION.sub("h", output)
    words = [
        tuple(phone for phoneme in word.split("_") for phone in _convert_phoneme(phoneme, base_language))
        for word in output.split()
    ]
    return GeneratedPhones([phones for phones in words if phones], switch[1] if switch else "")


@functools.cache
def _load_library() -> Any:
    import espeakng_loader
    from phonemizer.backend.espeak.wrapper import EspeakWrapper

    EspeakWrapper.set_library(espeakng_loader.get_library_path())
    EspeakWrapper.set_data_path(espeakng_loader.get_data_path())
    return EspeakWrapper()


@functools.cache
def _convert_phoneme(phoneme: str, base_language: str) -> tuple[str, ...]:
    """Convert one of espeak-ng's phonemes to IPA phones. Diphthongs and affricates stay whole, and rimes are split."""
    if base_language in _TONAL_LANGUAGES:
        phoneme = _THIRD_TONE.sub("", phoneme)
    phoneme = _STRESS_AND_TONE.sub("", phoneme)
    for name, symbol in (_REPLACEMENTS_BY_LANGUAGE.get(base_language, {}) | _ASCII_REPLACEMENTS).items():
        phoneme = phoneme.replace(name, symbol)
    phoneme = _ASCII_ASPIRATION.sub("ʰ", phoneme)
    symbols = "".join(character for character in phoneme if ipa.is_ipa(character) or _is_ipa_diacritic(character))
    phones: list[str] = []
    for phone in filter(ipa.is_ipa, ipa.split_phones(symbols)):
        previous = phones[-1] if phones else ""
        if phone == previous:
            phones[-1] += "ː"
        elif previous and (ipa.is_vowel(previous + phone) or ipa.get_letters(previous + phone) in ipa.AFFRICATES):
            phones[-1] += phone
        else:
            phones.append(phone)
    return tuple(unicodedata.normalize("NFC", phone) for phone in phones)


def _is_ipa_diacritic(character: str) -> bool:
    return ipa.is_diacritic(character) and not character.isascii()
