import random
import re
import string

import pytest

from babblekit.corpus import espeak
from babblekit.corpus.phonetics import describe_phones
from babblekit.corpus.pronunciation import Pronouncer
from babblekit.errors import BabblekitError

CMUDICT_PHONES = {
    "AA", "AE", "AH", "AO", "AW", "AY", "B", "CH", "D", "DH", "EH", "ER", "EY", "F", "G", "HH", "IH", "IY", "JH",
    "K", "L", "M", "N", "NG", "OW", "OY", "P", "R", "S", "SH", "T", "TH", "UH", "UW", "V", "W", "Y", "Z", "ZH",
}  # fmt: skip


def list_variants(language, word):
    return [" ".join(phones) for phones in Pronouncer(language).pronounce(word).variants]


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "“Look,” it’s the 'BIG' red-ball!", "look it's the big red ball"),
        ("en", "$5, 1,000 or 3.5% of the U.S. 1,2,3", "5 $ 1,000 or 3.5 % of the u.s. 1 2 3"),
        ("es", "¿Qué an\u0303o? 3,5", "qué año 3,5"),
        ("de", "Die Straße", "die straße"),
        ("tr", "IŞIK İyi", "ışık iyi"),
        ("hi", "नमस्ते, दुनिया।", "नमस्ते दुनिया"),
        ("zh", "我有２５本书。", "我 有 25 本 书"),
        ("ja", "きょうは雨", "きょうは 雨"),
    ],
)
def test_tokenise_returns_lower_case_words_without_punctuation(language, text, expected):
    assert Pronouncer(language).tokenise(text) == expected.split()


def test_tokenise_segments_by_the_longest_dictionary_match():
    dictionary = {word: [("a",)] for word in ("中国", "中国人", "银行")}
    assert Pronouncer("zh", dictionary).tokenise("中国人去中国银行") == ["中国人", "去", "中国", "银行"]


def test_tokenise_keeps_the_punctuation_and_modifier_letters_of_a_dictionary_word():
    assert Pronouncer("hau", {"kʰa:'": [("kʰ", "aː")]}).tokenise("kʰa:'") == ["kʰa:'"]


@pytest.mark.parametrize(
    ("language", "word", "expected"),
    [
        ("en", "café", "K AE F EY"),
        ("en", "25", "T W EH N T IY F AY V"),
        ("en", "1984", "N AY N T IY N EY T IY F AO R"),
        ("en", "blicket", "B L IH K IH T"),
        ("es", "cena", "θ e n a"),
        ("es_MX", "cena", "s e n a"),
        ("fr", "les", "l e"),
        ("fr", "les", "l e z"),
        ("fr", "box", "b ɔ k s"),
        ("de", "zeit", "ts aɪ t"),
        ("zh", "吃", "ʈʂʰ ɨ"),
        ("zh", "中", "ʈʂ o ŋ"),
        ("zh", "国", "k uo"),
        ("zh", "长", "ʈʂ ɑ ŋ"),
        ("zh", "长", "ʈʂʰ ɑ ŋ"),
        ("zh", "熊", "ɕ j o ŋ"),
        ("ko", "차", "tʃʰ ɐ"),
    ],
)
def test_pronounce_gives_the_expected_phones(language, word, expected):
    assert expected in list_variants(language, word)


def test_pronounce_prefers_the_dictionary_to_the_built_in_entry_and_the_rules():
    pronouncer = Pronouncer("en", {"QUE": [("k", "e")], "que": [("k", "ɛ")]})
    assert pronouncer.pronounce("que")[:2] == ([("k", "e"), ("k", "ɛ")], "dictionary")
    assert pronouncer.pronounce("dog")[:2] == ([("D", "AO", "G")], "built-in")
    assert pronouncer.pronounce("blicket").source == "generated"


@pytest.mark.parametrize(
    ("language", "word", "cause"),
    [
        ("ja", "雨", "kanji, so Japanese needs a dictionary"),
        ("zh", "hello", "switches from 'cmn' to the language 'en'"),
        ("ru", "hello", "switches from 'ru'"),
        ("en", "привет", "not Latin"),
        ("es", "雨", "Chinese characters"),
        ("th", "สวัสดี", "Thai"),
    ],
)
def test_pronounce_gives_the_cause_if_a_word_needs_a_dictionary(language, word, cause):
    pronunciation = Pronouncer(language).pronounce(word)
    assert pronunciation.variants == []
    assert cause in pronunciation.cause


def test_pronouncer_accepts_a_language_without_rules_only_with_a_dictionary():
    pronouncer = Pronouncer("Hausa", {"ruwa": [("r", "u", "w", "a")]})
    assert pronouncer.pronounce("ruwa").variants == [("r", "u", "w", "a")]
    assert "lacks the language 'hausa'" in pronouncer.pronounce("gida").cause
    with pytest.raises(BabblekitError, match="--dictionary"):
        Pronouncer("Hausa")


def test_pronounce_gives_random_english_words_only_cmudict_phones():
    rng = random.Random(0)
    pronouncer = Pronouncer("en")
    words = ["".join(rng.choices(string.ascii_lowercase + "aeiou" * 2, k=7)) for _ in range(500)]
    assert {phone for word in words for phone in pronouncer.pronounce(word).variants[0]} <= CMUDICT_PHONES


def test_generate_phones_gives_single_ipa_phones_in_every_language():
    words = ["1234567890", "17", "chaque", "shingo", "дружба", "ጤና", "飯"]
    labels = {
        phone
        for language in espeak.list_voices()
        for word in words
        for phones in espeak.generate_phones(word, language).words
        for phone in phones
    }
    assert not [label for label in labels if re.search(r"[!-`{-~ˈˌ˥-˩]", label)]
    assert not [phone.label for phone in describe_phones(labels) if phone.kind == "other"]
