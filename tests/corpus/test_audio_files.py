from synthetic_data import write_audio

from babblekit.corpus.audio_files import open_audio_paths
from babblekit.runtime.parallel import ignore_progress


def test_open_audio_paths_distinguishes_equal_stems_in_relative_and_absolute_paths(tmp_path, monkeypatch):
    absolute_paths = [str(write_audio(tmp_path / speaker / "a.wav")) for speaker in ("anna", "ben")]
    monkeypatch.chdir(tmp_path)
    assert list(open_audio_paths(["anna/a.wav", *absolute_paths], [], 1, ignore_progress)) == ["anna/a", "ben/a"]
