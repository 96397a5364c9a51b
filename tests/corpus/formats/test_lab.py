import pytest
from synthetic_data import list_speech_segments, write_audio

import babblekit as bk


@pytest.mark.parametrize(
    ("text", "expected_phones"),
    [
        ("0 1000000 s2 -3.1 a -9.5 at\n1000000 2000000 s3 -6.4\n2000000 5000000 s2 -2.0 t -2.0\n", ["a", "t"]),
        ("0 2000000 \\312\\203\n2000000 5000000 r\\\\\n", ["ʃ", "r\\"]),
        ("0 2000000 '6'\n2000000 5000000 \\'a\n", ["6", "'a"]),
        ("separator ;\nnfields 2\n#\n0.2 121 a;stressed\n0.5 121 t; *\n", ["a", "t"]),
    ],
)
def test_read_lab_handles_states_escapes_quotes_and_extra_fields(tmp_path, text, expected_phones):
    write_audio(tmp_path / "a.wav")
    (tmp_path / "a.lab").write_text(text)
    assert list_speech_segments(bk.Corpus(tmp_path)[0]) == [
        (0, 0.2, expected_phones[0]),
        (0.2, 0.5, expected_phones[1]),
    ]


def test_read_buckeye_phones_and_words_drop_marks_and_annotations(tmp_path):
    write_audio(tmp_path / "a.wav")
    header = "signal a.sd\nseparator ;\n#\n0.1 122 {B_TRANS}\n"
    (tmp_path / "a.phones").write_text(header + "0.2 122 l; *\n0.3 122 ae+1\n0.4 122\n0.5 122 LAUGH\n1 122 IVER\n")
    (tmp_path / "a.words").write_text(header + "0.4 122 laugh; l ae f; l ae; VB\n0.35 122 a; ah\n1 122 <IVER you>\n")
    (recording,) = bk.Corpus(tmp_path)
    assert list_speech_segments(recording) == [(0.1, 0.2, "l"), (0.2, 0.3, "ae")]
    assert [word[:3] for word in recording.words] == [(0.1, 0.4, "laugh")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.lab", "0 9600 sil\n9600 24000 AH\n24000 48000 sil\n"),  # samples
        ("a.phn", "0 200 h#\n200 1000 aa\n"),  # milliseconds
        ("a.phn", "0 3200 h#\n3200 8000 aa\n8000 16000 h#\n"),  # samples at 16 kHz
    ],
)
def test_validate_phones_refuses_labels_in_another_unit(tmp_path, name, text):
    write_audio(tmp_path / "a.wav", rate=48_000)
    (tmp_path / name).write_text(text)
    with pytest.raises(bk.BabblekitError, match="unit"):
        bk.Corpus(tmp_path)
