import pympi
import pytest
from synthetic_data import HELLO_SEGMENTS, list_speech_segments, write_audio

import babblekit as bk


def test_read_eaf_takes_times_from_the_parent_tier_and_the_speaker_from_the_participant(tmp_path):
    write_audio(tmp_path / "a.wav")
    eaf = pympi.Elan.Eaf()
    eaf.add_linguistic_type("same span", "Symbolic_Association", timealignable=False)
    eaf.add_tier("parent")
    eaf.add_tier("phones", ling="same span", parent="parent", part="anna")
    for start, end, _ in HELLO_SEGMENTS:
        eaf.add_annotation("parent", round(1000 * start), round(1000 * end), "x")
    for start, _, phone in HELLO_SEGMENTS:
        eaf.add_ref_annotation("phones", "parent", round(1000 * start) + 10, phone)
    eaf.to_file(str(tmp_path / "a.eaf"))
    recording = bk.Corpus(tmp_path)[0]
    assert (recording.speaker, list_speech_segments(recording)) == ("anna", HELLO_SEGMENTS)


@pytest.mark.parametrize(
    ("origins_ms_by_url", "expected_start"),
    [
        ({"file:///C:/old/renamed.wav": 150}, 0.15),
        ({"file:///a.mpg": 9000, "file:///a.wav": 150}, 0.15),
        ({"file:///room.wav": 9000, "file:///%61.wav": None}, 0),
        ({"file:///room.wav": 9000, "file:///vest.wav": 150}, None),
    ],
)
def test_read_eaf_adds_the_time_origin_of_the_recording_unless_it_is_ambiguous(
    tmp_path, origins_ms_by_url, expected_start
):
    write_audio(tmp_path / "a.wav")
    eaf = pympi.Elan.Eaf()
    eaf.add_tier("phones")
    eaf.add_annotation("phones", 0, 200, "a")
    for url, origin_ms in origins_ms_by_url.items():
        eaf.add_linked_file(url, time_origin=origin_ms)
    eaf.to_file(str(tmp_path / "a.eaf"))
    if expected_start is None:
        with pytest.raises(bk.BabblekitError, match="different offsets"):
            bk.Corpus(tmp_path)
    else:
        assert list_speech_segments(bk.Corpus(tmp_path)[0]) == [(expected_start, expected_start + 0.2, "a")]


def test_read_eaf_requires_times_but_no_optional_element(tmp_path):
    write_audio(tmp_path / "a.wav")
    text = """<ANNOTATION_DOCUMENT><LICENSE>Ours</LICENSE><TIME_ORDER><TIME_SLOT TIME_SLOT_ID="on" TIME_VALUE="0"/>
    <TIME_SLOT TIME_SLOT_ID="off" TIME_VALUE="300"/></TIME_ORDER><TIER TIER_ID="phones"><ANNOTATION>
    <ALIGNABLE_ANNOTATION ANNOTATION_ID="x" TIME_SLOT_REF1="on" TIME_SLOT_REF2="off">
    <ANNOTATION_VALUE>a</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION></TIER></ANNOTATION_DOCUMENT>"""
    (tmp_path / "a.eaf").write_text(text)
    assert list_speech_segments(bk.Corpus(tmp_path)[0]) == [(0, 0.3, "a")]
    (tmp_path / "a.eaf").write_text(text.replace('TIME_VALUE="300"', ""))
    with pytest.raises(bk.BabblekitError, match="without times of their own"):
        bk.Corpus(tmp_path)
