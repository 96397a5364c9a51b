"""Split IPA transcriptions into phones."""

import re
import unicodedata

TIE_BARS = "\u0361\u035c"
AFFRICATES = frozenset({"pf", "ts", "dz", "tʃ", "dʒ", "tɕ", "dʑ", "tʂ", "dʐ", "ʈʂ", "ɖʐ", "tɬ", "cç", "ɟʝ"})

_VOWEL_LETTERS = frozenset("iyɨʉɯuɪʏᵻᵿʊeøɘɵɤoəɚɛœɜɝɞʌɔæɐaɶɑɒɩɷɿʅ\u04d5\u04d9")
_LETTER = re.compile("[a-zæðøþħŋœƀ-ʯβγεθφχᴀ-ᴫᵫ-ᵷᵹ-ᶚⱱꞎ\u04d5\u04d9]")  # with the Cyrillic lookalikes of æ and ə
_DIACRITIC_CATEGORIES = ("Mn", "Lm", "Sk")  # Unicode's combining marks, modifier letters and modifier symbols
_OTHER_DIACRITICS = ":0123456789⁰¹²³⁴⁵⁶⁷⁸⁹"  # the ASCII length mark, and tone numbers


def is_diacritic(character: str) -> bool:
    """Return whether `character` modifies a letter. Length marks, tone marks and tie bars do."""
    return unicodedata.category(character) in _DIACRITIC_CATEGORIES or character in _OTHER_DIACRITICS


def get_letters(symbols: str) -> str:
    """Return `symbols` without diacritics."""
    return "".join(character for character in unicodedata.normalize("NFD", symbols) if not is_diacritic(character))


def is_ipa(symbols: str) -> bool:
    """Return whether `symbols` has at least one IPA letter, and otherwise only diacritics."""
    letters = get_letters(symbols)
    return bool(letters) and all(_LETTER.fullmatch(letter) and not letter.isupper() for letter in letters)


def is_vowel(phone: str) -> bool:
    """Return whether all letters of `phone` are vowels."""
    return _VOWEL_LETTERS.issuperset(get_letters(phone))


def split_phones(symbols: str) -> list[str]:
    """Split `symbols` before each letter that no tie bar joins to the previous one.

    Diacritics stay with the preceding letter or, at the start of `symbols`, with the following letter.
    """
    phones: list[str] = []
    is_awaiting_letter = False
    for character in symbols:
        is_letter = not is_diacritic(character)
        if not phones or (is_letter and not is_awaiting_letter):
            phones.append(character)
            is_awaiting_letter = not is_letter
        else:
            phones[-1] += character
            is_awaiting_letter = character in TIE_BARS or (is_awaiting_letter and not is_letter)
    return phones
