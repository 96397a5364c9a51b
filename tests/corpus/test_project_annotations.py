from pathlib import Path

import pytest
from synthetic_data import write_audio, write_textgrid

import babblekit as bk

RECORDINGS = "experiment,child_id,date_iso,recording_filename\nstudy,c1,2020-03-02,home/day.wav\n"
CHILDREN = "experiment,child_id,child_dob\nstudy,c1,2019-09-01\n"
INDEX_HEADER = "set,recording_filename,time_seek,range_onset,range_offset,raw_filename,filter,annotation_filename\n"
RTTM = "SPEAKER day 1 0.1 0.3 <NA> <NA> FEM <NA> <NA>\nSPEAKER day 1 0.5 0.3 <NA> <NA> KCHI <NA> <NA>\n"
CONVERTED = "segment_onset,segment_offset,speaker_type\n100,400,FEM\n500,800,CHI\n0,900,NA\n"


def write_project(root, texts_by_name=None, audio_names=("recordings/raw/home/day.wav",)):
    for name in audio_names:
        write_audio(root / name, 3, 1000)
    texts = {"metadata/recordings.csv": RECORDINGS, "metadata/children.csv": CHILDREN} | (texts_by_name or {})
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_read_recording_rows_gives_the_child_and_its_age_in_each_of_two_datasets(tmp_path):
    write_project(tmp_path / "first")
    write_project(tmp_path / "second", {"metadata/children/0_confidential.csv": "child_id,child_dob\nc1,2020-02-01\n"})
    ages_in_days = [(recording.speaker, round(recording.age_months * 30.4375)) for recording in bk.Corpus(tmp_path)]
    assert ages_in_days == [("c1", 183), ("c1", 30)]


def test_read_recording_rows_refuses_an_ambiguous_date_without_quoting_it(tmp_path):
    write_project(tmp_path, {"metadata/children.csv": CHILDREN.replace("2019-09-01", "01/09/2019")})
    with pytest.raises(bk.BabblekitError, match=r"children.csv: line 2 has a child_dob") as error:
        bk.Corpus(tmp_path)
    assert "01/09" not in str(error.value)


def test_read_metadata_leaves_out_a_discarded_recording(tmp_path):
    table = "child_id,date_iso,recording_filename,discard\nc1,NA,a.wav,1\nc1,NA,b.wav,0\n"
    write_project(tmp_path, {"metadata/recordings.csv": table}, ["recordings/raw/a.wav", "recordings/raw/b.wav"])
    assert [(recording.name, recording.age_months) for recording in bk.Corpus(tmp_path)] == [("recordings/raw/b", None)]


@pytest.mark.parametrize("has_raw", [True, False])
def test_select_project_files_uses_one_copy_of_each_recording(tmp_path, has_raw):
    copies = [f"recordings/converted/{name}.wav" for name in ("16k/home/day", "standard/home/day", "x/home/day.000")]
    texts = {"recordings/converted/standard/recordings.csv": "a,b\n", "annotations/vtc/raw/day.rttm": RTTM}
    write_project(tmp_path, texts, [*copies, "extra/clip.wav", *["recordings/raw/home/day.wav"] * has_raw])
    (recording,) = bk.Corpus(tmp_path)
    assert recording.name == ("recordings/raw/home/day" if has_raw else "recordings/converted/standard/home/day")
    assert (recording.speaker, len(recording.turns)) == ("c1", 2)


@pytest.mark.parametrize(("has_raw", "key_child"), [(True, "KCHI"), (False, "CHI")])
def test_read_project_annotations_reads_a_converted_file_only_without_its_raw_file(tmp_path, has_raw, key_child):
    texts = {"annotations/vtc/converted/home/day_0_3000.csv": CONVERTED}
    write_project(tmp_path, texts | ({"annotations/vtc/raw/all.rttm": RTTM} if has_raw else {}))
    (recording,) = bk.Corpus(tmp_path)
    assert recording.turns == [(0.1, 0.4, "FEM"), (0.5, 0.8, key_child)]
    assert recording.key_child_turns == [(0.5, 0.8, key_child)]


def test_read_project_annotations_shifts_and_clips_excerpts_as_the_index_says(tmp_path):
    index = INDEX_HEADER + "an1,home/day.wav,1000,1000,1700,a.TextGrid,,\nan1,home/day.wav,2000,2000,3000,b.TextGrid,,"
    write_project(tmp_path, {"metadata/annotations.csv": index})
    write_textgrid(tmp_path / "annotations/an1/raw/a.TextGrid", {"FA1": [(0, 0.5, ""), (0.5, 1, "1")]})
    write_textgrid(tmp_path / "annotations/an1/raw/b.TextGrid", {"CHI": [(0, 0.5, "0"), (0.5, 1, "")]})
    assert bk.Corpus(tmp_path)[0].turns == [(1.5, 1.7, "FA1"), (2, 2.5, "CHI")]


def test_read_project_annotations_selects_the_rows_of_an_rttm_file_with_the_index_filter(tmp_path):
    texts = {
        "metadata/annotations.csv": INDEX_HEADER + "vtc,home/day.wav,0,0,9000,all.rttm,old,\n",
        "annotations/vtc/raw/all.rttm": RTTM + "SPEAKER old 1 2 0.5 <NA> <NA> MAL <NA> <NA>\n",
    }
    assert bk.Corpus(write_project(tmp_path, texts))[0].turns == [(2, 2.5, "MAL")]


def test_select_turns_uses_one_set_and_takes_the_key_child_from_all(tmp_path):
    write_project(tmp_path, {"annotations/vtc/raw/day.rttm": RTTM})
    write_textgrid(tmp_path / "annotations/an1/raw/day.TextGrid", {"CHI": [(0, 0.2, "0"), (0.2, 1, "")]})
    corpus = bk.Corpus(tmp_path)
    assert corpus[0].turns == [(0.1, 0.4, "FEM"), (0.5, 0.8, "KCHI")]
    assert corpus[0].key_child_turns == [(0, 0.2, "CHI"), (0.5, 0.8, "KCHI")]
    assert [Path(problem.file).name for problem in corpus.problems] == ["day.TextGrid"]


def test_read_project_annotations_leaves_out_the_recording_of_a_broken_file(tmp_path):
    corpus = bk.Corpus(write_project(tmp_path, {"annotations/its/raw/day.its": "<ITS>"}), skip_bad=True)
    assert (len(corpus), len(corpus.broken)) == (0, 1)


def test_read_converted_turns_refuses_an_unknown_speaker_type(tmp_path):
    write_project(tmp_path, {"annotations/vtc/converted/home/day_0_3000.csv": CONVERTED.replace("CHI", "CHI.")})
    with pytest.raises(bk.BabblekitError, match="line 3 has the speaker_type"):
        bk.Corpus(tmp_path)


def test_read_recording_rows_notes_a_recording_that_the_metadata_omits(tmp_path):
    write_project(tmp_path, audio_names=["recordings/raw/home/day.wav", "recordings/raw/new.wav"])
    assert [Path(problem.file).name for problem in bk.Corpus(tmp_path).problems] == ["new.wav"]
