"""Resolve the codes and names of languages, as users write them, to espeak-ng's codes."""

import functools
import re
import unicodedata

from babblekit.corpus import espeak
from babblekit.errors import BabblekitError, find_closest_name

DEFAULT_LANGUAGE = "en-us"

# Each item is one of espeak-ng's codes, followed by ISO 639 codes, locales and names that its voice list lacks.
_ALIASES = """
    af:afr am:amh an:arg ar:ara:arb as:asm az:aze:azj ba:bak be:bel bg:bul bn:ben:bangla bs:bos ca:cat
    ca-va:valencian chr-US-Qaaa-x-west:chr cmn:zh:zho:chi:chinese:mandarin:mandarin-chinese:putonghua cs:ces:cze
    cv:chv cy:cym:wel da:dan de:deu:ger el:ell:gre:greek en-gb:en-uk:british-english
    en-us:en:eng:english:american-english eo:epo es:spa:spanish:castilian:es-es et:est:ekk eu:eus:baq
    fa:fas:per:pes:persian:farsi fi:fin fr-fr:fr:fra:fre:french ga:gle:irish gd:gla:scottish-gaelic gn:grn:gug
    grc:ancient-greek gu:guj hak:hakka he:heb:iw hi:hin hr:hrv ht:hat hu:hun hy:hye:arm:armenian ia:ina id:ind io:ido
    is:isl:ice it:ita ja:jpn ka:kat:geo kk:kaz kl:kal kn:kan ko:kor ku:kur:kmr ky:kir la:lat lb:ltz lt:lit
    lv:lav:lvs mi:mri:mao mk:mkd:mac ml:mal mr:mar ms:msa:may:zsm:zlm mt:mlt my:mya:bur:burmese
    nb:no:nor:nob:norwegian ne:nep:npi nl:nld:dut:flemish om:orm or:ori:ory:odia pa:pan pl:pol pt:por:portuguese
    pt-br:brazilian-portuguese qu:que ro:ron:rum ru:rus sd:snd si:sin sk:slk:slo sl:slv:slovene sq:sqi:alb sr:srp
    sv:swe sw:swa:swh ta:tam te:tel th:tha ti:tir tk:tuk tn:tsn tr:tur tt:tat ug:uig uk:ukr ur:urd uz:uzb:uzn
    vi:vie:vietnamese yue:cantonese:zh-yue:zh-hk:zh-hant-hk:zh-mo hak:zh-hak
    es-419:es-ar:es-bo:es-cl:es-co:es-cr:es-cu:es-do:es-ec:es-gt:es-hn:es-mx:es-ni:es-pa:es-pe:es-pr:es-py:es-sv
    es-419:es-us:es-uy:es-ve:latin-american-spanish:mexican-spanish:spanish-mexico
"""
_LOCALE = re.compile(r"([a-z]{2,3})(-(?:[a-z]{4}-)?(?:[a-z]{2}|\d{3})|-[a-z]{4})")  # a language, a script and a region
_NAME_WITH_REGION = re.compile(r"([^()]+)\([^(),]+\)")


def resolve_language(code_or_name: str, *, allow_unknown: bool = False) -> str:
    """Return espeak-ng's code for a language.

    Args:
        code_or_name: An espeak-ng code, an ISO 639 code, a locale such as `es_MX` or an English name, in any case.
            A region without a voice of its own gets the language's default voice.
        allow_unknown: Return a language that espeak-ng lacks in lower case, for use with a dictionary.

    Raises:
        BabblekitError: espeak-ng lacks the language. The message gives the nearest valid code.
    """
    key = _normalise_name(code_or_name)
    codes = _index_languages()
    if key in codes:
        return codes[key]
    if (locale := _LOCALE.fullmatch(key)) and locale[1] in codes:
        base_code = codes[locale[1]]
        return codes.get(base_code.partition("-")[0] + locale[2], base_code)
    if (name := _NAME_WITH_REGION.fullmatch(code_or_name.strip())) and _normalise_name(name[1]) in codes:
        return codes[_normalise_name(name[1])]
    if allow_unknown and key:
        return key
    nearest_code = codes[find_closest_name(key, codes)]
    raise BabblekitError(
        f"The language {code_or_name!r} is not one of espeak-ng's; the nearest is {nearest_code!r}, "
        f"{espeak.list_voices()[nearest_code]}. Correct it, or give a --dictionary that has every word."
    )


def is_english(language: str) -> bool:
    """Return whether the resolved code `language` is a variety of English."""
    return language.partition("-")[0] == "en"


@functools.cache
def _index_languages() -> dict[str, str]:
    """Return espeak-ng's code for each normalised code, name and alias."""
    voices = espeak.list_voices()
    codes = {_normalise_name(name): code for code, name in voices.items()}
    for code in sorted(voices, key=len, reverse=True):  # a name without its region means the shortest code
        codes[_normalise_name(voices[code].partition("(")[0])] = code
    for item in _ALIASES.split():
        code, *aliases = item.split(":")
        if code in voices:
            codes |= dict.fromkeys(aliases, code)
    return codes | {code.lower(): code for code in voices}


def _normalise_name(name: str) -> str:
    """Return `name` in lower case, without accents and with hyphens between its words."""
    letters = (character for character in unicodedata.normalize("NFD", name) if not unicodedata.combining(character))
    return "-".join(re.findall(r"[^\W_]+", "".join(letters).lower()))
