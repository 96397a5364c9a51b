import pytest
from synthetic_data import HELLO_SEGMENTS, list_speech_segments, write_audio, write_textgrid

import babblekit as bk
from babblekit.corpus.discovery import CorpusFile, CorpusLayout


def write_files(directory, *names):
    for name in names:
        if name.endswith(".TextGrid"):
            write_textgrid(directory / name)
        else:
            write_audio(directory / name)
    return directory


@pytest.mark.parametrize(
    ("audio_name", "label_name", "expected_speaker"),
    [
        ("a.wav", "a.TextGrid", "corpus"),
        ("A.WAV", "a.TextGrid", "corpus"),
        ("wav/a.wav", "lab/a.TextGrid", "corpus"),
        ("takes/anna/a.wav", "aligned/anna/a.TextGrid", "anna"),
        ("anna/wav/a.wav", "anna/grids/a.TextGrid", "anna"),
        ("anna/day1/a.wav", "anna/day1/a.TextGrid", "anna"),
        ("anna/a.wav", "anna/TextGrids/a.TextGrid", "anna"),
        ("audio/a.wav", "a.TextGrid", "corpus"),
        ("b\xe9b\xe9.wav", "be\u0301be\u0301.TextGrid", "corpus"),
    ],
)
def test_corpus_layout_pairs_labels_with_audio_and_infers_the_speaker(
    tmp_path, audio_name, label_name, expected_speaker
):
    recording = bk.Corpus(write_files(tmp_path / "corpus", audio_name, label_name))[0]
    expected_name, _ = audio_name.split(".")
    assert (recording.name, recording.speaker, list_speech_segments(recording)) == (
        expected_name,
        expected_speaker,
        HELLO_SEGMENTS,
    )


def test_find_audio_for_never_pairs_labels_with_audio_of_another_speaker(tmp_path):
    corpus = bk.Corpus(write_files(tmp_path, "anna/a.wav", "ben/a.TextGrid", "ben/b.wav"))
    assert not corpus.labelled
    assert "no audio of the same name" in corpus.problems[0].cause


def test_find_audio_for_refuses_labels_that_match_two_recordings(tmp_path):
    with pytest.raises(bk.BabblekitError, match="anna/a or ben/a"):
        bk.Corpus(write_files(tmp_path, "anna/a.wav", "ben/a.wav", "labels/a.TextGrid"))


@pytest.mark.parametrize(
    ("table_directory", "name", "expected"),
    [
        ((), "s2/a.wav", ["wav/s2/a"]),
        ((), "C:\\data\\wav\\s2\\a.wav", ["wav/s2/a"]),
        ((), "a", ["wav/s1/a", "wav/s2/a"]),
        ((), "other/s2/a", []),
        (("wav", "s1", "meta"), "a", ["wav/s1/a"]),
        (("wav", "s1"), "s2/a", []),
    ],
)
def test_find_all_named_matches_path_suffixes_within_the_table_scope(table_directory, name, expected, tmp_path):
    layout = CorpusLayout(str(write_files(tmp_path, "wav/s1/a.wav", "wav/s2/a.wav")), [])
    matches = layout.find_all_named(name, CorpusFile("t.csv", table_directory, "t", ".csv"))
    assert [file.name for file in matches] == expected


def test_corpus_layout_terminates_on_a_symlink_cycle(tmp_path):
    write_files(tmp_path, "anna/a.wav")
    (tmp_path / "anna/again").symlink_to(tmp_path)
    assert len(bk.Corpus(tmp_path)) == 1


def test_corpus_layout_ignores_the_outputs_of_a_run_and_reports_other_files(tmp_path):
    write_files(tmp_path, "a.wav")
    (tmp_path / "tables").mkdir()
    for name in ("a.txt", "report.html", "settings.toml", "tables/aligned.csv", "tables/user_notes.txt"):
        (tmp_path / name).write_text("hello", encoding="utf-8")
    (tmp_path / "summary.json").write_text('{"files": {"tables/aligned.csv": ""}}', encoding="utf-8")
    causes = sorted(problem.cause for problem in bk.Corpus(tmp_path).problems)
    assert causes == ["it is neither audio nor labels", "it seems to be a transcript"]


@pytest.mark.parametrize(
    ("names", "expected_speakers"),
    [
        (["LibriSpeech/dev-clean/11/100/11-100-0.wav", "LibriSpeech/dev-clean/22/200/22-200-0.wav"], ["11", "22"]),
        (["timit/TEST/DR1/FAKS0/SA1.wav", "timit/TRAIN/DR1/MCPM0/SA1.wav"], ["FAKS0", "MCPM0"]),
        (["dev/anna/a.wav", "train/ben/a.wav"], ["anna", "ben"]),
        (["anna/day1/a.wav", "dev/day1/a.wav", "test_subject/day1/a.wav"], ["anna", "dev", "test_subject"]),
    ],
)
def test_infer_speaker_skips_the_directories_that_group_speakers(tmp_path, names, expected_speakers):
    assert bk.Corpus(write_files(tmp_path, *names)).speakers == expected_speakers
