import random

import pytest

from babblekit.corpus.dictionary import read_dictionary
from babblekit.errors import FileError


def read_text_as_dictionary(tmp_path, text):
    path = tmp_path / "words.dict"
    path.write_text(text, encoding="utf-8")
    return {word: [" ".join(phones) for phones in variants] for word, variants in read_dictionary(str(path)).items()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (";;; comment\nBINKY  B IH1 NG K IY0\nBINKY(1)  B IY1 # rare\n", {"BINKY": ["B IH NG K IY", "B IY"]}),
        ("Title\nPhones,Word,Note\nb ih ng k iy,binky,rare\nsh,sh,\n", {"binky": ["B IH NG K IY"], "sh": ["SH"]}),
        ("<unk>\tspn\nque\t0.99\t0.1\t1.0\t1e-3\tk e\ncow\t1\tk aw\n", {"que": ["k e"], "cow": ["k aw"]}),
        ("chica t͡ʃ i k a\ntan tʰ ãː n\nma m a ˥˩\n", {"chica": ["t͡ʃ i k a"], "tan": ["tʰ ãː n"], "ma": ["m a˥˩"]}),
        ("a\t/ˈt͡sʰaː.tʃa/, /ⁿda/\n", {"a": ["t͡sʰ aː t ʃ a", "ⁿd a"]}),
        ("chats ʃats\nmucho ˈmutʃo\n", {"chats": ["ʃ a t s"], "mucho": ["m u tʃ o"]}),
        ("I aɪ\nmy m aɪ\nbe b iː\nque ke\n", {"I": ["aɪ"], "my": ["m aɪ"], "be": ["b iː"], "que": ["k e"]}),
        ("binky B IH NG K IY\nsi s i\n", {"binky": ["B IH NG K IY"], "si": ["s i"]}),
        ("ice cream\taɪ s k ɹ i m\nI\taɪ\n", {"ice cream": ["aɪ s k ɹ i m"], "I": ["aɪ"]}),
    ],
    ids=["cmudict", "csv", "mfa", "diacritics", "tie_bars", "untied", "mixed_spacing", "mixed_alphabets", "phrase"],
)
def test_read_dictionary_parses_each_layout(tmp_path, text, expected):
    assert read_text_as_dictionary(tmp_path, text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ok OW K EY\nbinky\n", "line 2 gives 'binky' no phones"),
        ("binky B IH NGG K IY\n", "'NGG', which is neither"),
        ("about @ b aU t\n", "'@', which is neither"),
        ("binky B ɪ NG\n", "a mix of ARPAbet and IPA"),
        ("k e\tque\n", "phones seem to precede"),
        ("Spanish words\nque\tk e\n", "seems to be a title"),
        ("# nothing\n", "no entries"),
    ],
)
def test_read_dictionary_refuses_an_invalid_entry(tmp_path, text, message):
    with pytest.raises(FileError, match=message):
        read_text_as_dictionary(tmp_path, text)


@pytest.mark.parametrize("separator", ["", " "])
def test_read_dictionary_recovers_random_phone_sequences(tmp_path, separator):
    rng = random.Random(0)
    inventory = ["t͡ʃʰ", "d͡z", "t", "ʃ", "ɛ̃ː", "a", "kʼ", "n̩", "ŋ", "pʲ"]
    entries = {f"w{index}": rng.choices(inventory, k=rng.randint(1, 8)) for index in range(100)}
    text = "".join(f"{word}\t{separator.join(phones)}\n" for word, phones in entries.items())
    assert read_text_as_dictionary(tmp_path, text) == {word: [" ".join(phones)] for word, phones in entries.items()}


def test_read_dictionary_accepts_cyrillic_lookalikes_of_ipa_vowels(tmp_path):
    assert read_text_as_dictionary(tmp_path, "käsi\tk \u04d5 s \u04d9\n") == {"käsi": ["k \u04d5 s \u04d9"]}
