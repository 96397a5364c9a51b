import json
import shutil

import pytest
import soundfile
from synthetic_data import HELLO_INTERVALS, list_speech_segments, write_audio, write_textgrid

import babblekit as bk


def test_corpus_gives_the_expected_outcome_for_every_reference_case(shared_directory):
    cases_directory = shared_directory / "cases"
    cases = json.loads((cases_directory / "expected.json").read_text(encoding="utf-8"))
    assert set(cases) == {path.name for path in cases_directory.iterdir() if path.is_dir()}
    for name, expected in cases.items():
        if expected["outcome"] == "refuse":
            with pytest.raises(bk.BabblekitError, match=expected["names"]):
                bk.Corpus(cases_directory / name)
            continue
        corpus = bk.Corpus(cases_directory / name)
        segments = [
            [recording.name.split("/")[-1], round(start, 3), round(end, 3), phone]
            for recording in corpus
            for start, end, phone in list_speech_segments(recording)
        ]
        assert sorted(segments) == expected["segments"], name
        assert corpus.duration == pytest.approx(expected["duration_s"], abs=1e-3), name


def test_corpus_reads_phones_from_the_files_of_other_tools(shared_directory, tmp_path):
    paths = [
        *shared_directory.glob("speech/label_formats/*/*.TextGrid"),
        *shared_directory.glob("speech/label_formats/*/*.lab"),
    ]
    assert len(paths) == 11
    for path in paths:
        shutil.copyfile(path, tmp_path / path.name)
        soundfile.write(tmp_path / f"{path.stem}.flac", [0.0] * 400_000, 1000)
    recordings = {recording.name: recording for recording in bk.Corpus(tmp_path)}
    assert all(len(list_speech_segments(recording)) > 3 for recording in recordings.values())
    assert list_speech_segments(recordings["arctic_a0009_state"]) == list_speech_segments(
        recordings["arctic_a0009_phone"]
    )
    start, end, _ = list_speech_segments(recordings["arctic_a0009_phone"])[0]
    assert (start, end) == (0.13, 0.205)
    assert {"Gary Salvi", "Interviewer"} <= set(recordings["fave_test"].speakers)
    assert {"s", "S", "@", "@U"} <= {segment.phone for segment in recordings["WebMAUS_English_story_114"].segments}


def test_corpus_reads_a_real_corpus_with_phone_labels(shared_directory):
    corpus = bk.Corpus(shared_directory / "speech/russian_nsh")
    assert (len(corpus), corpus.speakers, len(corpus.phones)) == (50, ["russian_nsh"], 50)


def test_corpus_reads_a_real_corpus_with_only_turns(shared_directory):
    corpus = bk.Corpus(shared_directory / "speech/meetings")
    assert corpus[0].turns[0] == (1.44, 13.312, "MEE009")
    assert not corpus.labelled


def test_corpus_finds_every_problem_in_one_pass(shared_directory, tmp_path):
    for name in ("truncated-wav", "overlapping-intervals", "nan-audio", "textgrid-long"):
        shutil.copytree(shared_directory / "cases" / name, tmp_path / name, copy_function=shutil.copyfile)
    write_audio(tmp_path / "unlabelled.wav")
    corpus = bk.Corpus(tmp_path, skip_bad=True)
    assert len(corpus.broken) == 3
    assert [recording.name for recording in corpus] == ["textgrid-long/utt1", "unlabelled"]
    assert any("unlabelled.wav" in problem.file for problem in corpus.problems)


def test_corpus_notes_that_the_labels_of_an_mp3_may_be_shifted(tmp_path):
    write_audio(tmp_path / "a.mp3")
    write_textgrid(tmp_path / "a.TextGrid")
    assert "may be shifted" in bk.Corpus(tmp_path).problems[0].cause


def test_corpus_notes_the_keys_of_a_phone_map_that_match_no_label(tmp_path):
    write_audio(tmp_path / "corpus/a.wav")
    write_textgrid(tmp_path / "corpus/a.TextGrid")
    (tmp_path / "map.csv").write_text("ah0,AX\nOW,AO\nZH,SH\n")
    corpus = bk.Corpus(tmp_path / "corpus", map=tmp_path / "map.csv")
    assert set(corpus.phones) == {"HH", "AX", "L", "AO"}
    assert [problem.cause for problem in corpus.problems] == ["no label in the corpus matches ZH"]


def test_corpus_accepts_a_tier_number_as_an_integer(tmp_path):
    write_audio(tmp_path / "a.wav")
    write_textgrid(tmp_path / "a.TextGrid", {"first": [(0, 1, "x")], "second": HELLO_INTERVALS})
    assert bk.Corpus(tmp_path, tier=2).phones == bk.Corpus(tmp_path, tier="second").phones != {}


def test_corpus_get_settings_carries_a_filter_into_a_saved_run_and_refuses_edits(synthetic_corpus, tmp_path):
    corpus = bk.Corpus(synthetic_corpus)
    corpus.recordings = [recording for recording in corpus if recording.speaker == "ben"]
    result = bk.studies.check(corpus)
    repeated, _ = bk.runs.run_experiment(bk.runs.save(result, tmp_path / "first").parent, tmp_path / "second")
    assert result.tables["speakers"]["speaker"].tolist() == repeated.tables["speakers"]["speaker"].tolist() == ["ben"]
    corpus[0].segments.pop()
    with pytest.raises(bk.BabblekitError, match="'ben/s00' was changed"):
        bk.studies.check(corpus)
