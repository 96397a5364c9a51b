import pytest
from synthetic_data import write_audio, write_textgrid

import babblekit as bk
from babblekit.corpus.formats.label_content import detect_content


@pytest.mark.parametrize(
    ("labels", "seconds", "expected"),
    [
        ("sil HH_B AH0_I L_I OW1_E", 0.2, "phones"),
        ("tʃʰ aɪə ɑ̃ː ts.h iou5 t̠ʃʼ", 0.2, "phones"),
        ("zh uang1 x iong2", 0.2, "phones"),
        ("a i u", 2, "phones"),
        ("S T", 0.1, "phones"),
        ("sil the cat is on a mat", 0.2, "words"),
        ("hello little baby", 0.4, "words"),
        ("sil baby sil", 0.4, "words"),
        ("mother baby mother", 0.4, "speakers"),
        ("你 好", 0.2, "words"),
        ("FEM MAL FEM XYZ", 0.1, "speakers"),
        ("SPEAKER_00 SPEAKER_01", 0.5, "speakers"),
        ("A B A", 2, "speakers"),
    ],
)
def test_detect_content_distinguishes_phones_words_and_speakers(labels, seconds, expected):
    intervals = [(index * seconds, (index + 1) * seconds, label) for index, label in enumerate(labels.split())]
    assert detect_content(intervals) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.lab", "0.1 0.5 {}\n"),
        ("a.ctm", "a 1 0.1 0.4 {}\n"),
        ("a.csv", "uid,start_time_s,duration_s,label\na,0.1,0.4,{}\n"),
    ],
)
def test_corpus_reads_speakers_as_turns_and_words_as_words(tmp_path, name, text):
    write_audio(tmp_path / "a.wav")
    (tmp_path / name).write_text(text.format("FEM"))
    (recording,) = bk.Corpus(tmp_path)
    assert (recording.segments, recording.turns) == ([], [(0.1, 0.5, "FEM")])
    (tmp_path / name).write_text(text.format("hello"))
    (recording,) = bk.Corpus(tmp_path)
    assert (recording.segments, [word[:3] for word in recording.words]) == ([], [(0.1, 0.5, "hello")])


def test_select_tiers_reads_a_tier_of_speaker_codes_as_turns(tmp_path):
    write_audio(tmp_path / "a.wav")
    write_textgrid(tmp_path / "a.TextGrid", {"who": [(0, 0.2, "CHN"), (0.2, 0.4, "FAN"), (0.4, 1, "")]})
    (recording,) = bk.Corpus(tmp_path)
    assert (recording.segments, recording.turns) == ([], [(0, 0.2, "CHN"), (0.2, 0.4, "FAN")])


@pytest.mark.parametrize(("speaker", "expected"), [("MOT", [(0.1, 0.5, "MOT")]), ("w07", [])])
def test_read_segments_reads_a_table_without_labels_only_if_it_has_speaker_codes(tmp_path, speaker, expected):
    write_audio(tmp_path / "a.wav")
    (tmp_path / "a.csv").write_text(f"speaker,start,end\n{speaker},0.1,0.5\n")
    assert bk.Corpus(tmp_path)[0].turns == expected
