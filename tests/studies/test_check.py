import subprocess
import sys

import pytest
from synthetic_data import write_audio, write_textgrid

import babblekit as bk
from babblekit.studies._check import write_segments


@pytest.fixture
def corpus_directory(tmp_path):
    for stem in "abc":
        write_audio(tmp_path / "anna" / f"{stem}.wav")
    write_textgrid(tmp_path / "anna/a.TextGrid")
    return tmp_path


def test_check_tabulates_the_corpus_and_reports_a_broken_file_without_raising(corpus_directory):
    (corpus_directory / "anna/b.wav").write_bytes(b"")
    result = bk.studies.check(corpus_directory)
    assert result.headline == {"ok": False, "recordings": 2, "hours": 2 / 3600}
    assert result.tables["speakers"][["speaker", "recordings"]].to_numpy().tolist() == [["anna", 2]]
    assert sorted(result.tables["phones"]["phone"]) == ["AH", "HH", "L", "OW"]
    assert result.tables["problems"].query("kind == 'broken'")["file"].tolist() == ["anna/b.wav"]
    assert result.findings[-1] == "1 broken file can't be used."


def test_check_command_imports_neither_pandas_nor_numba(corpus_directory):
    command = [sys.executable, "-X", "importtime", "-m", "babblekit", "check", str(corpus_directory)]
    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported_modules = {line.split("|")[-1].strip() for line in import_log.splitlines()}
    assert "soundfile" in imported_modules
    assert not imported_modules & {"pandas", "numba"}


def test_write_segments_never_changes_an_existing_table(corpus_directory):
    table_path = corpus_directory / "phones.csv"
    corpus = bk.Corpus(corpus_directory)
    for _ in range(2):
        write_segments(corpus, table_path)
    expected = table_path.read_bytes()
    (corpus_directory / "anna/a.TextGrid").unlink()
    (corpus_directory / "anna/a.wav").rename(corpus_directory / "anna/renamed.wav")
    with pytest.raises(bk.BabblekitError, match="would be lost"):
        write_segments(bk.Corpus(corpus_directory), table_path)
    assert table_path.read_bytes() == expected
