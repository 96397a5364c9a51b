"""Derive a phone's IPA symbol, class and phonetic features from its label.

These order and colour figures and evaluate clusters. They are never input to a learner.
"""

import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

SILENCE = "sil"
CLASSES = ("vowel", "approximant", "nasal", "fricative", "affricate", "stop", "other", "silence")
FEATURES = (
    "syllabic", "sonorant", "continuant", "nasal", "lateral", "rhotic", "friction", "sibilant", "voiced",
    "labial", "coronal", "dorsal", "place", "high", "back", "round", "diphthong", "long", "aspirated",
)  # fmt: skip

_MIN_RECOGNISED_FRACTION = 0.8
_MAX_DISPLAY_CHARACTERS = 16
_FRONT_VOWEL_PLACE = 0.6  # the feature "place" runs from 0 (bilabial) to 1 (glottal), and 0.6 is palatal
_EMPTY_CELL = "."


def _parse_pairs(text: str) -> dict[str, str]:
    """Parse alternating keys and values that are separated by whitespace."""
    words = text.split()
    return dict(zip(words[::2], words[1::2], strict=True))


ARPABET_VOWELS = _parse_pairs(
    "IY i  IH ɪ  EY eɪ  EH ɛ  AE æ  AA ɑ  AO ɔ  OW oʊ  UH ʊ  UW u  AH ʌ  ER ɝ  AY aɪ  AW aʊ  OY ɔɪ "
    "AX ə  AXR ɚ  IX ɨ  UX ʉ  AX-H ə̥"
)
ARPABET = ARPABET_VOWELS | _parse_pairs(
    "P p  B b  T t  D d  K k  G ɡ  CH tʃ  JH dʒ  F f  V v  TH θ  DH ð  S s  Z z  SH ʃ  ZH ʒ  HH h "
    "M m  N n  NG ŋ  L l  R ɹ  W w  Y j  WH ʍ  DX ɾ  NX ɾ̃  Q ʔ  HV ɦ  EL l̩  EM m̩  EN n̩  ENG ŋ̍ "
    "PCL p̚  BCL b̚  TCL t̚  DCL d̚  KCL k̚  GCL ɡ̚"
)
"""ARPAbet with TIMIT's additions, and the IPA of each."""

# The IPA chart, with "." for an empty cell. Vowel rows run from close to open. Their columns are front, central and
# back, each unrounded and then rounded.
_VOWEL_ROWS = ("iyɨʉɯu", "ɪʏᵻᵿ.ʊ", "eøɘɵɤo", "..ə...", "ɛœɜɞʌɔ", "æ.ɐ...", "aɶ..ɑɒ")
# Consonant columns run from the lips to the glottis, each place of articulation voiceless and then voiced.
_PLACES_OF_ARTICULATION = (
    "bilabial", "labiodental", "dental", "alveolar", "postalveolar", "retroflex", "palatal", "velar",
    "uvular", "pharyngeal", "glottal",
)  # fmt: skip
_CONSONANT_ROWS = (
    ("stop", "pb....td..ʈɖcɟkɡqɢ..ʔ."),
    ("stop", ".ɓ.....ɗ.....ʄ.ɠ.ʛ...."),
    ("nasal", ".m.ɱ...n...ɳ.ɲ.ŋ.ɴ...."),
    ("fricative", "ɸβfvθðszʃʒʂʐçʝxɣχʁħʕhɦ"),
    ("fricative", "......ɬɮ....ɕʑɧ......."),
    ("approximant", "...ʋ...ɹ...ɻ.j.ɰ......"),
    ("approximant", ".......l...ɭ.ʎ.ʟ......"),
    ("approximant", ".ʙ.....r.........ʀ...."),
    ("approximant", "...ⱱ...ɾ...ɽ.........."),
)
# Ligatures, look-alikes and doubly articulated symbols, as chart letters with diacritics.
_CANONICAL_SYMBOLS = str.maketrans(
    {"g": "ɡ", ":": "ː", "ɝ": "ɜ˞", "ɚ": "ə˞", "ɫ": "lˠ", "w": "ɰʷ", "ʍ": "ɰʷ̥", "ɥ": "jʷ"}
    | {"ʧ": "tʃ", "ʤ": "dʒ", "ʦ": "ts", "ʣ": "dz", "ʨ": "tɕ", "ʥ": "dʑ"}
)
_DIACRITIC_FEATURES: dict[str, dict[str, float]] = {
    "ː": {"long": 1},
    "ʰ": {"aspirated": 1},
    "ʱ": {"aspirated": 1},
    "ʲ": {"high": 1, "back": 0},
    "ˠ": {"high": 1, "back": 1},
    "ʷ": {"round": 1, "labial": 1},
    "˞": {"rhotic": 1},
    "\u0303": {"nasal": 1},  # nasalised
    "\u0325": {"voiced": 0},  # ring below
    "\u030a": {"voiced": 0},  # ring above
    "\u0329": {"syllabic": 1},  # vertical line below
    "\u030d": {"syllabic": 1},  # vertical line above
    "\u032f": {"syllabic": 0},  # inverted breve below
    "\u032a": {"place": 0.2},  # dental
}
_DIACRITIC_CATEGORIES = ("Mn", "Lm", "Sk")  # Unicode's combining marks, modifier letters and modifier symbols


@dataclass(frozen=True)
class Phone:
    """The phonetic description of one label.

    Attributes:
        label: The label in the corpus.
        ipa: Its IPA transcription, or "" if the label is not recognised.
        kind: One of `CLASSES`.
        features: A value from 0 to 1 for each of `FEATURES`, or () if the label is not recognised.
    """

    label: str
    ipa: str = ""
    kind: str = "other"
    features: tuple[float, ...] = ()

    def __str__(self) -> str:
        label = self.label
        if len(label) > _MAX_DISPLAY_CHARACTERS:
            label = label[: _MAX_DISPLAY_CHARACTERS - 1] + "…"
        return f"{label} {self.ipa}" if self.ipa and self.ipa != self.label else label


class _Articulation(NamedTuple):
    """The class and the features of an IPA letter or phone. A feature that is absent is 0."""

    kind: str
    features: dict[str, float]


def describe_phones(labels: Iterable[str]) -> list[Phone]:
    """Describe the phones of one inventory, sorted by class and then as in the IPA chart.

    The inventory as a whole is recognised as ARPAbet or IPA. If it is neither, all its phones have the class "other".
    """
    labels = set(labels)
    speech_labels = labels - {SILENCE}
    ipa_by_label = _transcribe_inventory(speech_labels)
    phones = [Phone(SILENCE, kind="silence")] if SILENCE in labels else []
    for label in speech_labels:
        if articulation := _parse_ipa(ipa_by_label.get(label, "")):
            features = tuple(float(articulation.features.get(name, 0)) for name in FEATURES)
            phones.append(Phone(label, ipa_by_label[label], articulation.kind, features))
        else:
            phones.append(Phone(label))
    return sorted(phones, key=_get_chart_position)


def _transcribe_inventory(labels: Collection[str]) -> dict[str, str]:
    """Return the IPA of each recognised label, or {} if too few labels are ARPAbet and too few are IPA."""
    min_count = _MIN_RECOGNISED_FRACTION * len(labels)
    arpabet_labels = [label for label in labels if label.upper() in ARPABET]
    if len(arpabet_labels) >= min_count and any(label.upper() in ARPABET_VOWELS for label in arpabet_labels):
        return {label: ARPABET[label.upper()] for label in arpabet_labels}
    ipa_labels = [label for label in labels if _parse_ipa(label)]
    # ASCII labels from any system can parse as IPA, so require non-ASCII letters or only one-letter labels.
    has_ipa_evidence = any(not label.isascii() for label in ipa_labels) or all(len(label) == 1 for label in labels)
    if has_ipa_evidence and len(ipa_labels) >= min_count:
        return {label: label for label in ipa_labels}
    return {}


def _get_chart_position(phone: Phone) -> tuple[object, ...]:
    """Return a sort key: class, vowel quality, place of articulation, voicing and label."""
    features = dict(zip(FEATURES, phone.features, strict=False))
    quality = (features["diphthong"], features["back"], -features["high"]) if phone.kind == "vowel" else ()
    return CLASSES.index(phone.kind), quality, features.get("place", 0), features.get("voiced", 0), phone.label


def _parse_ipa(symbol: str) -> _Articulation | None:
    """Parse one IPA phone with its diacritics. Return None if `symbol` is anything else."""
    characters = unicodedata.normalize("NFD", symbol).replace("c\u0327", "ç").translate(_CANONICAL_SYMBOLS)
    letters = []
    for character in characters:
        if unicodedata.category(character) not in _DIACRITIC_CATEGORIES:
            letter = _look_up_letter(character)
            if letter is None:
                return None
            letters.append(letter)
    articulation = _combine_letters(letters) if letters else None
    if articulation is None:
        return None
    for character in characters:
        articulation.features.update(_DIACRITIC_FEATURES.get(character, {}))
    if articulation.features.get("diphthong"):  # a non-syllabic mark applies to the glide only
        articulation.features["syllabic"] = 1
    return articulation


def _combine_letters(letters: list[_Articulation]) -> _Articulation | None:
    """Combine letters into a simple phone, an affricate, a geminate, or a diphthong or triphthong; else return None."""
    first = letters[0]
    last = letters[-1]
    kinds = [letter.kind for letter in letters]
    if len(letters) == 1:
        return first
    if kinds == ["stop", "fricative"]:
        return _Articulation("affricate", last.features | {"continuant": 0})
    if len(letters) == 2 and first == last:
        return _Articulation(first.kind, first.features | {"long": 1})
    if first.kind == "vowel" and len(letters) <= 3 and set(kinds) <= {"vowel", "approximant"}:
        features = first.features | {"diphthong": 1}
        for name in ("high", "back", "round"):  # the quality is taken a third of the way from onset to offset
            features[name] += (last.features.get(name, 0) - features[name]) / 3
        return _Articulation("vowel", features)
    return None


def _look_up_letter(letter: str) -> _Articulation | None:
    """Return the articulation that a letter's position in the IPA chart implies, or None if it is not there."""
    if letter == _EMPTY_CELL:
        return None
    for row_index, row in enumerate(_VOWEL_ROWS):
        if letter in row:
            backness, is_rounded = divmod(row.index(letter), 2)
            return _Articulation("vowel", _compute_vowel_features(row_index, backness, is_rounded))
    for kind, row in _CONSONANT_ROWS:
        if letter in row:
            place_index, is_voiced = divmod(row.index(letter), 2)
            return _Articulation(kind, _compute_consonant_features(letter, kind, place_index, is_voiced))
    return None


def _compute_vowel_features(row_index: int, backness: int, is_rounded: int) -> dict[str, float]:
    """Return the features of a vowel. `backness` is 0 for front, 1 for central and 2 for back."""
    features = dict.fromkeys(("syllabic", "sonorant", "continuant", "voiced", "dorsal"), 1.0)
    return features | {
        "high": 1 - row_index / (len(_VOWEL_ROWS) - 1),
        "back": backness / 2,
        "round": is_rounded,
        "place": _FRONT_VOWEL_PLACE + backness / 20,  # from palatal to velar
    }


def _compute_consonant_features(letter: str, kind: str, place_index: int, is_voiced: int) -> dict[str, float]:
    place_of_articulation = _PLACES_OF_ARTICULATION[place_index]
    return {
        "sonorant": kind in ("nasal", "approximant"),
        "continuant": kind in ("fricative", "approximant"),
        "nasal": kind == "nasal",
        "lateral": letter in "lɭʎʟɬɮ",
        "rhotic": letter in "ɹɻrʀɾɽʁ",
        "friction": kind == "fricative",
        "sibilant": letter in "szʃʒʂʐɕʑ",
        "voiced": is_voiced,
        "labial": place_of_articulation in ("bilabial", "labiodental"),
        "coronal": place_of_articulation in ("dental", "alveolar", "postalveolar", "retroflex"),
        "dorsal": place_of_articulation in ("palatal", "velar", "uvular"),
        "place": place_index / (len(_PLACES_OF_ARTICULATION) - 1),
        "high": place_of_articulation in ("palatal", "velar"),
        "back": place_of_articulation in ("velar", "uvular", "pharyngeal"),
    }
