import numpy as np
import pytest

from babblekit.corpus.phonetics import ARPABET, describe_phones

IPA_LABELS = ["p", "pʰ", "b", "t͡ʃ", "ç", "aj", "ɑ̃ː", "ɫ", "g", "i"]


def describe_by_label(labels):
    return {phone.label: phone for phone in describe_phones(labels)}


def test_describe_phones_gives_every_arpabet_phone_features_and_sorts_by_class():
    phones = describe_by_label([*map(str.lower, ARPABET), "sil"])
    expected = [
        ("er", "vowel"),
        ("oy", "vowel"),
        ("w", "approximant"),
        ("ng", "nasal"),
        ("hh", "fricative"),
        ("jh", "affricate"),
        ("kcl", "stop"),
        ("sil", "silence"),
    ]
    assert all(phone.features for label, phone in phones.items() if label != "sil")
    assert [(label, phone.kind) for label, phone in phones.items() if label in dict(expected)] == expected


def test_describe_phones_classifies_ipa_with_diacritics():
    phones = describe_by_label(IPA_LABELS)
    expected = {"t͡ʃ": "affricate", "ç": "fricative", "aj": "vowel", "ɑ̃ː": "vowel", "ɫ": "approximant", "g": "stop"}
    assert {label: phones[label].kind for label in expected} == expected


def test_describe_phones_gives_similar_phones_close_features():
    phones = describe_by_label(IPA_LABELS)
    distances = {
        label: np.abs(np.subtract(phone.features, phones["p"].features)).sum() for label, phone in phones.items()
    }
    assert distances["pʰ"] == distances["b"] == 1 < distances["g"] < distances["i"]


@pytest.mark.parametrize("labels", ["a aa ae ay b bb ch d dd sch ur zz", "s S t T @ @U i: 6 { N"])
def test_describe_phones_does_not_classify_other_transcription_systems(labels):
    assert {phone.kind for phone in describe_phones(labels.split())} == {"other"}
