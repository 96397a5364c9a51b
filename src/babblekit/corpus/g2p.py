"""Generate the pronunciations of a word from its spelling, with corrections for particular languages."""

import functools
import re
import unicodedata

from babblekit.corpus import espeak, ipa
from babblekit.corpus.languages import DEFAULT_LANGUAGE, is_english
from babblekit.corpus.phonetics import ARPABET

HAN_RANGES = "\u3005\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
HAN_CHARACTER = re.compile(f"[{HAN_RANGES}]")

_THAI_CHARACTER = re.compile("[\u0e01-\u0e4e]")
_CHINESE_LANGUAGES = ("cmn", "yue", "hak")
_MAX_GENERATED_CHARACTERS = 100  # espeak-ng truncates longer words
_YEAR = re.compile(r"(1[1-9]|20)(\d\d)(s?)")

_PHONES_ABSENT_FROM_CMUDICT = {
    "ə": "AH", "ɐ": "AH", "ᵻ": "IH", "ɚ": "ER", "ɜ": "ER", "ɾ": "T", "ʔ": "T", "r": "R", "x": "K", "ɬ": "L",
    "a": "AA", "e": "EY", "o": "AO", "ɒ": "AA", "ʍ": "W", "ɲ": "N", "c": "K",
}  # fmt: skip
_ARPABET_BY_IPA = {symbol: code for code, symbol in ARPABET.items()} | _PHONES_ABSENT_FROM_CMUDICT
_ENGLISH_PHONE = re.compile("[aeɔ]ɪ|[ao]ʊ|tʃ|dʒ|.")
_SYLLABIC_MARK = "\u0329"

# The readings, in pinyin, of frequent characters that have several. espeak-ng gives one, and tone is not labelled.
_MANDARIN_HETERONYMS = {
    "的": "de di", "得": "de dei", "地": "de di", "了": "le liao", "着": "zhe zhao zhuo", "著": "zhu zhe zhao zhuo",
    "行": "xing hang", "长": "chang zhang", "長": "chang zhang", "重": "zhong chong", "还": "hai huan",
    "還": "hai huan", "都": "dou du", "乐": "le yue", "樂": "le yue", "调": "diao tiao", "調": "diao tiao",
    "传": "chuan zhuan", "傳": "chuan zhuan", "觉": "jue jiao", "覺": "jue jiao", "朝": "chao zhao", "曾": "ceng zeng",
    "藏": "cang zang", "率": "lv shuai", "便": "bian pian", "差": "cha chai", "弹": "dan tan", "什": "shen shi",
    "角": "jiao jue", "系": "xi ji", "似": "si shi", "谁": "shei shui", "誰": "shei shui", "兒": "er",
}  # fmt: skip
# espeak-ng has no rule for the syllables jiong, qiong and xiong.
_MANDARIN_IONG_INITIALS = (
    dict.fromkeys("窘炯迥囧炅", "tɕ") | dict.fromkeys("穷窮琼瓊穹邛", "tɕʰ") | dict.fromkeys("兄凶兇匈胸汹洶雄熊", "ɕ")
)
_FRENCH_LIAISON_CONTEXT = "ami"
# The French phones that replace the English ones in a loanword.
_FRENCH_LOANWORD_PHONES = {
    "ɪ": "i", "ʊ": "u", "ɒ": "ɔ", "ɑ": "a", "ɐ": "a", "ʌ": "œ", "ɜ": "œ", "əʊ": "o", "eɪ": "e", "aɪ": "a j",
    "aʊ": "a w", "ɔɪ": "ɔ j", "iə": "j a", "eə": "ɛ ʁ", "ʊə": "u ʁ", "aɪə": "a j œ", "ɹ": "ʁ", "θ": "t", "ð": "z",
    "h": "", "tʃ": "t ʃ", "dʒ": "d ʒ",
}  # fmt: skip
_LATIN_PROBE_WORD = "bada"  # a language in another script switches to English for it


class PronunciationError(Exception):
    """No pronunciation can be generated. The message is a clause that gives the cause and does not name the word."""


def generate_variants(word: str, language: str) -> list[tuple[str, ...]]:
    """Return at least one pronunciation of `word`: in ARPAbet for English, and otherwise in IPA.

    Args:
        word: A word or a numeral in lower case.
        language: A code from `resolve_language`.

    Raises:
        PronunciationError: espeak-ng lacks `language`, or can't read `word` in it.
    """
    _validate_script(word, language)
    if is_english(language):  # the built-in dictionary is American, whatever the variety
        readings = _list_english_readings(word)
        variants = [_convert_to_arpabet(_generate_phrase(reading, DEFAULT_LANGUAGE)) for reading in readings]
    elif language.startswith("cmn"):
        variants = _generate_mandarin_variants(word, language)
    elif language.startswith("fr-"):
        variants = _generate_french_variants(word, language)
    else:
        variants = [_generate_phrase(word, language)]
    if not any(variants):
        raise PronunciationError("espeak-ng generates no phones")
    return [phones for phones in dict.fromkeys(variants) if phones]


def _validate_script(word: str, language: str) -> None:
    """Refuse a word for which espeak-ng's output would be wrong, as when it says the names of unknown letters."""
    if language not in espeak.list_voices():
        raise PronunciationError(f"espeak-ng lacks the language {language!r}, so every word needs a dictionary entry")
    if HAN_CHARACTER.search(word) and language == "ja":
        raise PronunciationError("espeak-ng can't read kanji, so Japanese needs a dictionary or a transcript in kana")
    if HAN_CHARACTER.search(word) and not language.startswith(_CHINESE_LANGUAGES):
        raise PronunciationError(f"Chinese characters need a dictionary in the language {language!r}")
    if _THAI_CHARACTER.search(word):
        raise PronunciationError("espeak-ng misreads Thai script, so it needs a dictionary")
    if is_english(language) and not _is_latin(word):
        raise PronunciationError("the script is not Latin, but the language is English")
    if len(word) > _MAX_GENERATED_CHARACTERS:
        raise PronunciationError(f"espeak-ng can't read a word of over {_MAX_GENERATED_CHARACTERS} characters")


def _generate_phrase(text: str, language: str) -> tuple[str, ...]:
    """Return the phones of `text`. Another language's rules are accepted only for a loanword in the same script."""
    words, switched_language = espeak.generate_phones(text, language)
    phones = tuple(phone for word in words for phone in word)
    if not switched_language:
        return phones
    if not (_is_latin(text) and _uses_latin_script(language)):
        cause = f"espeak-ng switches from {language!r} to the language {switched_language!r}"
        raise PronunciationError(f"{cause}, so a dictionary entry is needed")
    if language.startswith("fr-"):
        short_phones = [phone.removesuffix("ː") for phone in phones]
        return tuple(" ".join(_FRENCH_LOANWORD_PHONES.get(phone, phone) for phone in short_phones).split())
    return phones


def _generate_mandarin_variants(word: str, language: str) -> list[tuple[str, ...]]:
    if word in _MANDARIN_IONG_INITIALS:
        return [(_MANDARIN_IONG_INITIALS[word], "j", "o", "ŋ")]
    readings = [f"{syllable}1" for syllable in _MANDARIN_HETERONYMS.get(word, "").split()] or [word]
    return [_generate_phrase(reading, language) for reading in readings]


def _generate_french_variants(word: str, language: str) -> list[tuple[str, ...]]:
    """Return the citation form, and the form with a liaison consonant if there is one."""
    citation_form = _generate_phrase(word, language)
    words, _ = espeak.generate_phones(f"{word} {_FRENCH_LIAISON_CONTEXT}", language)
    liaison_form = tuple(phone for phones in words[:-1] for phone in phones)
    return [citation_form, liaison_form] if liaison_form[:-1] == citation_form else [citation_form]


def _list_english_readings(word: str) -> list[str]:
    """Return `word`, and the other ways to say it: a year in pairs of digits, or a currency in the plural."""
    if year := _YEAR.fullmatch(word):
        century, remainder, plural = year.groups()
        spoken_remainder = "hundred" if remainder == "00" else re.sub("^0", "oh ", remainder)
        return [word, f"{century} {spoken_remainder}{plural}"]
    return [word, *{"$": ["dollars"], "£": ["pounds"], "€": ["euros"]}.get(word, [])]


def _convert_to_arpabet(phones: tuple[str, ...]) -> tuple[str, ...]:
    """Convert espeak-ng's American English phones to CMUdict's 39."""
    codes: list[str] = []
    for phone in phones:
        letters = ("ə" if _SYLLABIC_MARK in phone else "") + ipa.get_letters(phone)
        for symbol in _ENGLISH_PHONE.findall(letters):
            code = _ARPABET_BY_IPA.get(symbol)
            if code and not (code == "R" and codes[-1:] in (["ER"], ["R"])):  # espeak-ng repeats a linking r
                codes.append(code)
    return tuple(codes)


@functools.cache
def _uses_latin_script(language: str) -> bool:
    is_switched = espeak.generate_phones(_LATIN_PROBE_WORD, language).switched_language
    return not is_switched and not language.startswith((*_CHINESE_LANGUAGES, "ja"))


def _is_latin(word: str) -> bool:
    return all(unicodedata.name(letter, "").startswith(("LATIN", "MODIFIER")) for letter in filter(str.isalpha, word))
