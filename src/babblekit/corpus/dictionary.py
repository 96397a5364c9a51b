"""Read pronunciation dictionaries in ARPAbet or IPA."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from babblekit.corpus import ipa
from babblekit.corpus.phone_set import is_word
from babblekit.corpus.phonetics import ARPABET, ARPABET_VOWELS
from babblekit.corpus.text_io import MAX_QUOTED_CHARACTERS, read_table, read_text
from babblekit.errors import FileError

VARIANT_SUFFIX = re.compile(r"(?<=.)\(\d+\)$")
"""Marks an alternative pronunciation, as in `the(2)`."""

_COMMENT = re.compile(r"^\s*(?:;;;|#).*|\s#.*")
_FIELD_SEPARATOR = re.compile(r'[\s,;"]+')
_PHRASE_ENTRY = re.compile(r"([^\s,;]+(?: [^\s,;]+)+) *\t(.+)")  # a tab ends a headword with spaces
_ALTERNATIVE_SEPARATOR = re.compile(r"(?<=[/\]])[\s,;]+(?=[/\[])")  # as in `/ˈiðɚ/, /ˈaɪðɚ/`
_PROBABILITY = re.compile(r"\d*\.?\d+(?:e-?\d+)?")
_NON_SEGMENTAL_MARKS = re.compile(r"[ˈˌ'./\[\]|‖‿-]")  # stress, boundaries and the brackets around a transcription
_COLUMN_ALIASES = {
    "word": ("words", "orthography", "spelling", "grapheme", "graphemes"),
    "phones": ("phonemes", "pronunciation", "transcription", "ipa", "arpabet"),
}
_TITLE = re.compile(r"\S+ [^\t]*[a-z]{3}[^\t]*")  # any lower-case text is also valid IPA without spaces
_HEADER_PHONES = re.compile(r"pron|phon|ipa|arpa|transcri", re.IGNORECASE)
_UNTIED_AFFRICATES = frozenset({"tʃ", "dʒ", "tɕ", "dʑ", "ʈʂ", "ɖʐ"})  # `ts` is as often a cluster
_REMEDY = "Write a word and then its phones in ARPAbet or IPA, as in `binky B IH NG K IY` or `que k e`"

PronunciationDictionary = Mapping[str, Sequence[tuple[str, ...]]]
"""The pronunciations of each word, as phone labels."""


class _Entry(NamedTuple):
    line_number: int
    word: str
    symbols: list[str]


def read_dictionary(path: str) -> dict[str, list[tuple[str, ...]]]:
    """Read lines of a word and its phones, as in CMUdict, WikiPron or a Montreal Forced Aligner dictionary.

    ARPAbet is returned in upper case without stress digits. IPA is returned as written, without stress and syllable
    marks. Pronunciation probabilities, a header and entries for silence or noise are ignored.

    Raises:
        FileError: The file has no entries, or an entry has no phones or a symbol that is neither ARPAbet nor IPA.
    """
    entries = _read_entries(path)
    if not entries:
        raise FileError(path, "the dictionary has no entries", _REMEDY)
    # In lower case, `k aw` is valid in both alphabets, so the whole file decides.
    lower_case_entries = [entry for entry in entries if not "".join(entry.symbols).isupper()]
    is_all_arpabet = all(_parse_arpabet(entry.symbols) for entry in lower_case_entries) and any(
        _get_arpabet_code(symbol) in ARPABET_VOWELS for entry in lower_case_entries for symbol in entry.symbols
    )
    spaced_entries = [entry for entry in lower_case_entries if len(entry.symbols) > 1]
    is_spaced = 2 * len(spaced_entries) >= len(lower_case_entries)
    spaced_phones = {symbol for entry in spaced_entries for symbol in entry.symbols}
    has_tie_bars = any(bar in symbol for entry in entries for symbol in entry.symbols for bar in ipa.TIE_BARS)

    dictionary: dict[str, list[tuple[str, ...]]] = {}
    for entry in entries:
        phones = _parse_arpabet(entry.symbols) if is_all_arpabet or "".join(entry.symbols).isupper() else None
        if phones is None:
            symbols = _parse_ipa_symbols(entry, path)
            if is_spaced and all(symbol in spaced_phones or ipa.is_vowel(symbol) for symbol in entry.symbols):
                phones = tuple(symbols)
            else:
                phones = tuple(phone for symbol in symbols for phone in _split_unspaced(symbol, has_tie_bars))
        variants = dictionary.setdefault(entry.word, [])
        if phones not in variants:
            variants.append(phones)
    return dictionary


def _read_entries(path: str) -> list[_Entry]:
    """Return one entry for each pronunciation, without probabilities and non-speech entries."""
    table = read_table(path, _COLUMN_ALIASES, lambda columns: set(_COLUMN_ALIASES) <= columns)
    lines = _read_lines(path) if table is None else [(number, row["word"], row["phones"]) for number, row in table]
    if 2 * sum(" " in word for _, word, _ in lines) > len(lines):
        raise FileError(path, "most headwords contain spaces, so the phones seem to precede the words", _REMEDY)
    entries = []
    for line_number, word, transcription in lines:
        for alternative in _ALTERNATIVE_SEPARATOR.split(transcription):
            symbols = [symbol for symbol in _FIELD_SEPARATOR.split(alternative) if symbol]
            while symbols and _PROBABILITY.fullmatch(symbols[0]):
                del symbols[0]
            if len(symbols) != 1 or is_word(symbols[0]):  # excludes entries such as `<unk> spn`
                entries.append(_Entry(line_number, VARIANT_SUFFIX.sub("", word), symbols))
    return entries


def _read_lines(path: str) -> list[tuple[int, str, str]]:
    """Return the line number, the word and the rest of each line that is neither a comment nor a header."""
    contents = [_COMMENT.sub("", line).strip(',;" \t') for line in read_text(path).splitlines()]
    numbered_contents = [(line_number, content) for line_number, content in enumerate(contents, 1) if content]
    lines: list[tuple[int, str, str]] = []
    for line_number, content in numbered_contents:
        phrase_entry = _PHRASE_ENTRY.fullmatch(content)
        fields = phrase_entry.groups() if phrase_entry else _FIELD_SEPARATOR.split(content, maxsplit=1)
        word, transcription, *_ = [*fields, ""]
        if not lines and word.casefold() in ("word", "words") and _HEADER_PHONES.search(transcription):
            continue
        is_first_of_several = line_number == numbered_contents[0][0] and len(numbered_contents) > 1
        if is_first_of_several and _TITLE.fullmatch(content) and all("\t" in text for _, text in numbered_contents[1:]):
            cause = f"line {line_number} has no tab, unlike the others, and seems to be a title"
            raise FileError(path, cause, "Start it with #, or put a tab after its word")
        lines.append((line_number, word, transcription))
    return lines


def _get_arpabet_code(symbol: str) -> str:
    return symbol.upper().rstrip("012")


def _parse_arpabet(symbols: Sequence[str]) -> tuple[str, ...] | None:
    """Return the upper-case codes of `symbols` without stress digits, or None unless all are ARPAbet."""
    codes = tuple(_get_arpabet_code(symbol) for symbol in symbols)
    return codes if codes and all(code in ARPABET for code in codes) else None


def _parse_ipa_symbols(entry: _Entry, path: str) -> list[str]:
    """Return the entry's symbols without non-segmental marks. A separate tone or length mark joins its phone."""
    symbols: list[str] = []
    for written in entry.symbols:
        symbol = _NON_SEGMENTAL_MARKS.sub("", written)
        if ipa.is_ipa(symbol):
            symbols.append(symbol)
        elif symbols and not ipa.get_letters(symbol):
            symbols[-1] += symbol
        elif symbol:
            invalid = [text for text in entry.symbols if not _parse_arpabet([text]) and not ipa.is_ipa(text)]
            fault = f"{invalid[0][:MAX_QUOTED_CHARACTERS]!r}, which is neither ARPAbet nor IPA" if invalid else ""
            cause = f"line {entry.line_number} gives {entry.word[:MAX_QUOTED_CHARACTERS]!r} "
            raise FileError(path, cause + (fault or "a mix of ARPAbet and IPA"), _REMEDY)
    if not symbols:
        cause = f"line {entry.line_number} gives {entry.word[:MAX_QUOTED_CHARACTERS]!r} no phones"
        raise FileError(path, cause, _REMEDY)
    return symbols


def _split_unspaced(symbols: str, has_tie_bars: bool) -> list[str]:
    """Split IPA that has no spaces. In a dictionary without tie bars, `_UNTIED_AFFRICATES` are single phones."""
    phones: list[str] = []
    for phone in ipa.split_phones(symbols):
        if phones and not has_tie_bars and phones[-1] + phone[0] in _UNTIED_AFFRICATES:
            phones[-1] += phone
        else:
            phones.append(phone)
    return phones
