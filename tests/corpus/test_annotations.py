from pathlib import Path

import pytest
from synthetic_data import write_audio, write_textgrid

import babblekit as bk


def format_rttm_line(recording, start):
    return f"SPEAKER {recording} 1 {start} 0.5 <NA> <NA> CHI <NA> <NA>\n"


def test_corpus_reports_every_unused_file(tmp_path):
    for name in ("a.wav", "a.flac"):
        write_audio(tmp_path / name)
    for name in ("a.TextGrid", "unpaired.TextGrid"):
        write_textgrid(tmp_path / name)
    for name in ("a.lab", "notes.txt", "b.wv1", ".hidden", "other.csv"):
        (tmp_path / name).write_text("hello there")
    unused_names = {Path(problem.file).name for problem in bk.Corpus(tmp_path).problems if problem.kind == "left out"}
    assert unused_names == {"a.flac", "unpaired.TextGrid", "a.lab", "notes.txt", "b.wv1", ".hidden", "other.csv"}


def test_corpus_skip_bad_names_the_one_recording_whose_rows_in_a_table_are_invalid(tmp_path):
    for name in ("a.wav", "b.wav"):
        write_audio(tmp_path / name)
    (tmp_path / "phones.ctm").write_text("a 1 0.1 0.2 x\nb 1 0.1 9 x\n")
    corpus = bk.Corpus(tmp_path, skip_bad=True)
    assert [recording.name for recording in corpus] == ["a"]
    assert "'b'" in corpus.broken[0].cause


@pytest.mark.parametrize(
    ("name", "content", "expected_stems"),
    [
        ("anna/a.rttm", format_rttm_line("a", "x"), "bc"),
        ("anna/a.rttm", b"\xff\x00", "bc"),
        ("turns.rttm", format_rttm_line("a", 0) + format_rttm_line("b", "x"), "c"),
        ("turns.rttm", format_rttm_line("a", 0) + "SPEAKER b 1 0.", ""),
        ("turns.rttm", "unknown", ""),
        ("anna/a.its", "<ITS>", "bc"),
        ("recordings.csv", "recording,age_months\na,3\nb,-99\n", "ac"),
        ("recordings.csv", "recording,age\na,3\n", ""),
        ("budget.csv", b"caf\xe9", "abc"),
    ],
)
def test_corpus_skip_bad_leaves_out_recordings_that_depend_on_a_broken_file(name, content, expected_stems, tmp_path):
    for stem in "abc":
        write_audio(tmp_path / "anna" / f"{stem}.wav")
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    corpus = bk.Corpus(tmp_path, skip_bad=True)
    assert [recording.name for recording in corpus] == [f"anna/{stem}" for stem in expected_stems]
    assert corpus.broken


def test_corpus_prefers_the_corrected_labels_of_l2_arctic_to_its_alignments(tmp_path):
    write_audio(tmp_path / "ABA/wav/a.wav")
    write_textgrid(tmp_path / "ABA/textgrid/a.TextGrid")
    write_textgrid(tmp_path / "ABA/annotation/a.TextGrid", {"phones": [(0, 1, "AH0,AA,s")]})
    assert bk.Corpus(tmp_path)[0].segments == [(0, 1, "AA", "ABA")]
