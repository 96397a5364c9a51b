from synthetic_data import write_audio

import babblekit as bk


def test_read_text_unifies_composed_and_decomposed_accents(tmp_path):
    write_audio(tmp_path / "a.wav")
    table = "recording,speaker,start,end,phone\na,Zo\xeb,0,0.2,a\na,Zoe\u0308,0.2,0.4,b\n"
    (tmp_path / "all.csv").write_text(table, encoding="utf-8")
    assert bk.Corpus(tmp_path).speakers == ["Zo\xeb"]
