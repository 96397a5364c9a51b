import pytest
from synthetic_data import HELLO_INTERVALS, write_audio, write_textgrid

import babblekit as bk


def open_corpus(directory, metadata_text):
    """Return a corpus of the recordings anna/a, anna/b and anna/c, with `metadata_text` as its recordings.csv."""
    for stem in "abc":
        write_audio(directory / "anna" / f"{stem}.wav")
    (directory / "recordings.csv").write_text(metadata_text, encoding="utf-8")
    return bk.Corpus(directory)


@pytest.mark.parametrize(
    ("column", "text", "expected_months"),
    [
        ("age_months", "6.5", 6.5),
        ("Age (months)", "6.5", 6.5),
        ("age_in_months", "6.5", 6.5),
        ("child.age.mo", "0", 0),
        ("age_days", "487", 16),
        ("age_weeks", "26", 5.98),
        ("age_years", "1.5", 18),
        ("age_months", "0;06.15", 6.49),
        ("age", "0;06.15", 6.49),
        ("age", "1;02.", 14),
        ("age", "2;", 24),
        ("age", "NA", None),
        ("age_months", "#N/A", None),
    ],
)
def test_read_metadata_converts_an_age_in_any_stated_unit(column, text, expected_months, tmp_path):
    corpus = open_corpus(tmp_path, f"recording,{column}\na,{text}\n")
    assert corpus[0].age_months == pytest.approx(expected_months, abs=0.01)
    assert not corpus.problems


@pytest.mark.parametrize(
    ("column", "text", "message"),
    [
        ("age", "6", "unit is not known"),
        ("age_months", "-2", "outside 0 to"),
        ("age_months", "-99", "outside 0 to"),
        ("age_months", "9999", "outside 0 to"),
        ("age_months", "0;13.00", "years;months.days"),
    ],
)
def test_read_metadata_refuses_an_ambiguous_or_impossible_age(column, text, message, tmp_path):
    with pytest.raises(bk.BabblekitError, match=message):
        open_corpus(tmp_path, f"recording,{column}\na,{text}\n")


def test_read_metadata_recognises_missing_values_from_r_and_reports_unused_columns(tmp_path):
    table = '"","recording","speaker_name","language","room"\n"1","a",NA,NA,"x"\n"2","b","Na","es","y"\n'
    corpus = open_corpus(tmp_path, table)
    actual = [(recording.speaker, recording.language) for recording in corpus]
    assert actual == [("anna", None), ("Na", "es"), ("anna", None)]
    assert [problem.cause for problem in corpus.problems] == ["these columns are not used: room"]


def test_corpus_prefers_the_speaker_in_the_metadata_to_that_in_the_tier_name(tmp_path):
    for name in ("x/a.wav", "x/b.wav"):
        write_audio(tmp_path / name)
    write_textgrid(tmp_path / "x/a.TextGrid", {"anna - phones": HELLO_INTERVALS})
    write_textgrid(tmp_path / "x/b.TextGrid")
    table = "My notes\n\nrecording;speaker;age_months\nx/a.wav;007;6,5\nb;NA;\nc;z;1\n"
    (tmp_path / "recordings.csv").write_text(table)
    corpus = bk.Corpus(tmp_path)
    assert [(recording.speaker, recording.age_months) for recording in corpus] == [("007", 6.5), ("x", None)]
    assert "'c'" in corpus.problems[0].cause


@pytest.mark.parametrize("column", ["speaker", "language", "age_months"])
def test_corpus_hash_content_covers_every_metadata_column(column, tmp_path):
    digests = {open_corpus(tmp_path, f"recording,{column}\na,{value}\n").hash_content() for value in (1, 2)}
    assert len(digests) == 2
