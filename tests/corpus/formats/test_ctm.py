import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic_data import list_speech_segments, write_audio

import babblekit as bk

SYMBOLS = "<eps> 0\nSIL 1\nHH_B 2\nAH0_E 3\n"


def write_kaldi_files(directory, texts_by_name):
    write_audio(directory / "wav/talk.wav", 10, 1000)
    for name, text in texts_by_name.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory


@settings(max_examples=10, derandomize=True)
@given(first_start=st.integers(0, 400), second_start=st.integers(0, 900))
def test_read_ctm_resolves_numbers_segments_speakers_and_audio_paths_across_jobs(first_start, second_start):
    texts = {
        "data/lang/phones.txt": SYMBOLS,
        "data/train/segments": f"u1 r1 {first_start / 100} 9\nu2 r1 {second_start / 100} 10\n",
        "data/train/utt2spk": "u1 anna\nu2 ben\n",
        "data/train/wav.scp": "r1 sox /old/talk.wav -t wav - |\n",
        "exp/ali.1.ctm": "u1 1 0 0.1 1\nu1 1 0.1 0.2 2\n",
        "exp/ali.2.ctm": "u2 1 0 0.1 3\n",
    }
    with tempfile.TemporaryDirectory() as directory:
        corpus = bk.Corpus(write_kaldi_files(Path(directory), texts))
    actual = {(round(100 * start), round(100 * end), *names) for start, end, *names in corpus[0].segments}
    assert actual == {
        (first_start, first_start + 10, "sil", "anna"),
        (first_start + 10, first_start + 30, "HH", "anna"),
        (second_start, second_start + 10, "AH", "ben"),
    }
    assert not corpus.problems


def test_read_ctm_prefers_the_nearest_symbol_table(tmp_path):
    texts = {"other/phones.txt": "S 2\n", "exp/phones.txt": SYMBOLS, "exp/ali.ctm": "talk 1 0 0.1 2\n"}
    assert list_speech_segments(bk.Corpus(write_kaldi_files(tmp_path, texts))[0]) == [(0, 0.1, "HH")]


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ({}, "phones are numbers"),
        ({"phones.txt": "SIL 1\n"}, "number 2, which is not in phones.txt"),
        ({"a/phones.txt": SYMBOLS, "b/phones.txt": "S 2\n"}, "contradicts"),
    ],
)
def test_read_ctm_refuses_numbers_without_one_symbol_for_each(tmp_path, texts, cause):
    with pytest.raises(bk.BabblekitError, match=cause):
        bk.Corpus(write_kaldi_files(tmp_path, texts | {"ali.ctm": "talk 1 0 0.1 2\n"}))
