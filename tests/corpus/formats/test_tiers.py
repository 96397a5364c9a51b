import pytest
from parselmouth.praat import call
from synthetic_data import HELLO_INTERVALS, HELLO_SEGMENTS, list_speech_segments, write_audio, write_textgrid

import babblekit as bk


@pytest.mark.parametrize(
    ("names", "tier", "expected_speaker"),
    [
        (["words", "PHONES"], None, "c"),
        (["x", "Anna B - Phone"], None, "Anna B"),
        (["phones", "custom"], "Custom", "c"),
        (["", ""], "2", "c"),
    ],
)
def test_select_tiers_finds_the_phone_tier_and_its_speaker(tmp_path, names, tier, expected_speaker):
    write_audio(tmp_path / "c/a.wav")
    path = write_textgrid(tmp_path / "c/a.TextGrid", {"first": [(0, 1, "hello")], "second": HELLO_INTERVALS})
    path.write_text(path.read_text().replace("first", names[0]).replace("second", names[1]))
    recording = bk.Corpus(tmp_path, tier=tier)[0]
    assert (recording.speaker, list_speech_segments(recording)) == (expected_speaker, HELLO_SEGMENTS)


@pytest.mark.parametrize("names", [["phones", "phonemes"], ["words"], ["a", "b"]])
def test_select_tiers_lists_the_tiers_if_none_or_several_could_be_phones(tmp_path, names):
    write_audio(tmp_path / "a.wav")
    write_textgrid(tmp_path / "a.TextGrid", dict.fromkeys(names, HELLO_INTERVALS))
    with pytest.raises(bk.BabblekitError, match=f"'{names[-1]}'.*--tier"):
        bk.Corpus(tmp_path)


def test_select_tiers_numbers_tiers_as_praat_does(tmp_path):
    write_audio(tmp_path / "a.wav")
    grid = call("Create TextGrid", 0, 1, "tones broad narrow", "tones")
    for tier_number, label in ((2, "t"), (3, "tʰ")):
        call(grid, "Set interval text", tier_number, 1, label)
    grid.save(str(tmp_path / "a.TextGrid"))
    assert list_speech_segments(bk.Corpus(tmp_path, tier="2")[0]) == [(0, 1, "t")]
    with pytest.raises(bk.BabblekitError, match="2 'broad', 3 'narrow'; point tiers"):
        bk.Corpus(tmp_path, tier="1")
