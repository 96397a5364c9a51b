from collections import Counter

import pytest

from babblekit.corpus.phone_map import read_phone_map
from babblekit.corpus.phone_set import normalise_phone_labels


def normalise_transcriptions(*transcriptions, phone_map=None):
    """Normalise one string of space-separated labels for each speaker."""
    labels_by_speaker = {f"speaker{index}": text.split() for index, text in enumerate(transcriptions)}
    label_counts = {speaker: Counter(labels) for speaker, labels in labels_by_speaker.items()}
    phones = normalise_phone_labels(label_counts, phone_map or {})
    return [" ".join(phones[speaker][label] for label in labels) for speaker, labels in labels_by_speaker.items()]


@pytest.mark.parametrize(
    ("transcription", "expected"),
    [
        ("SIL sp PAU h# <p:> spn SPN_S", "sil sil sil sil sil spn spn"),
        ("HH_B AH0_I L_I OW1_E", "HH AH L OW"),
        ("br AH0 lg ns {B_TRANS} VOCNOISE", "spn AH spn spn spn spn"),
        ("<<fp>e> [laughter] ++um++ { } {: ns a", "spn spn spn { } {: ns a"),
        ("AH0,AA,s sil,K,a T,sil,d R,R*,s DH,err,s", "AA K sil R spn"),
        ("ɑ5 ts.h aɪə ɐ̃ʊ̃ ᵻ əl s̪ i. tʃʲ ər", "ɑ5 ts.h aɪə ɐ̃ʊ̃ ᵻ əl s̪ i. tʃʲ ər"),
        ("hh ah0 l ow1", "hh ah l ow"),
        ("s S t T 6 2: E 9 @U", "s S t T 6 2: E 9 @U"),
        ("m a1 h ao3 er2 x i4", "m a1 h ao3 er2 x i4"),
        ("e\u0303 \u1ebd", "\u1ebd \u1ebd"),
        (r"t\sh tʃ \ct\:f r\ r\` J\_< p\_h", r"tʃ tʃ ɔː r\ r\` J\_< p\_h"),
    ],
)
def test_normalise_phone_labels_handles_each_transcription_convention(transcription, expected):
    assert normalise_transcriptions(transcription) == [expected]


def test_normalise_phone_labels_unifies_the_case_of_arpabet_but_not_of_sampa():
    actual = normalise_transcriptions("HH AH0 S S S", "hh ah s", "s S @ a:")
    assert actual == ["HH AH S S S", "HH AH S", "s S @ a:"]


def test_normalise_phone_labels_maps_a_label_with_its_stress_digit_and_in_either_case():
    assert normalise_transcriptions("AH0 AH1 AO1", phone_map={"AH0": "AX", "ao": "aa"}) == ["AX AH AA"]


def test_normalise_phone_labels_maps_a_trigraph_by_either_spelling():
    assert normalise_transcriptions(r"\sh \zh", phone_map={r"\sh": "S", "ʒ": "Z"}) == ["S Z"]


def test_normalise_phone_labels_folds_timit_to_39_phones_with_the_shipped_map():
    timit_labels = (
        "iy ih eh ey ae aa aw ay ah ao oy ow uh uw ux er ax ix axr ax-h jh ch b d g p t k dx s sh z zh f th v dh m n "
        "ng em nx en eng l r w y hh hv el bcl dcl gcl pcl tcl kcl q pau epi h#"
    )
    assert len(timit_labels.split()) == 61
    (phones,) = normalise_transcriptions(timit_labels, phone_map=read_phone_map("timit39"))
    assert len(set(phones.split()) - {"spn"}) == 39
