import pytest
from synthetic_data import write_audio

import babblekit as bk
from babblekit.corpus.abx_items import read_items


@pytest.mark.parametrize(
    "text",
    ["a 0.1 0.4 AH HH L ben\n", "speaker #file onset offset #phone prev-phone next-phone\nben a 0.1 0.4 AH HH L\n"],
    ids=["default_order", "header"],
)
def test_read_items_identifies_a_recording_by_its_stem_and_speaker(tmp_path, text):
    for speaker in ("anna", "ben"):
        write_audio(tmp_path / "corpus" / speaker / "a.wav")
    (tmp_path / "a.item").write_text(text)
    items = read_items(str(tmp_path / "a.item"), bk.Corpus(tmp_path / "corpus"))
    assert items.drop(columns="sentence").to_numpy().tolist() == [["ben/a", 0.1, 0.4, "AH", "HH", "L", "ben"]]


HEADER = "#file onset offset #phone prev-phone next-phone speaker"
ITEM_FORMS = {
    "csv": HEADER.replace(" ", ",") + "\ntake,0.1,0.4,AH,HH,L,ben\n",
    "tsv without header": "take\t0.1\t0.4\tAH\tHH\tL\tben\r\n",
    "csv without header": "take, 0.1, 0.4, AH, HH, L, ben\n",
    "semicolons and decimal commas": "Items;;\n" + HEADER.replace(" ", ";") + "\ntake;0,1;0,4;AH;HH;L;ben\n;;\n",
    "spaces and decimal commas": "take 0,1 0,4 AH HH L ben\n",
    "R's write.csv": '"","X.file","onset","offset","X.phone","prev.phone","next.phone","speaker"\n'
    '"1","take",0.1,0.4,"AH","HH","L","ben"\n',
    "R's write.table": '"X.file" "onset" "offset" "X.phone" "prev.phone" "next.phone" "speaker"\n'
    '"take" 0.1 0.4 "AH" "HH" "L" "ben"\n',
    "items.csv": "recording,start,end,phone,previous,next,speaker,sentence\nben/take,0.1,0.4,AH,HH,L,ben,1\n",
    "extension": HEADER + "\ntake.wav 0.1 0.4 AH HH L ben\n",
}


@pytest.mark.parametrize("form", ITEM_FORMS)
def test_read_items_gives_the_same_item_for_each_form_of_the_file(tmp_path, form):
    write_audio(tmp_path / "corpus/ben/take.wav")
    (tmp_path / "a.item").write_text(ITEM_FORMS[form])
    items = read_items(str(tmp_path / "a.item"), bk.Corpus(tmp_path / "corpus"))
    assert items.drop(columns="sentence").to_numpy().tolist() == [["ben/take", 0.1, 0.4, "AH", "HH", "L", "ben"]]


def test_read_items_keeps_the_stress_marks_of_sampa(tmp_path):
    write_audio(tmp_path / "corpus/a.wav")
    (tmp_path / "a.item").write_text('a 0.1 0.4 "a h "e ben\n')
    items = read_items(str(tmp_path / "a.item"), bk.Corpus(tmp_path / "corpus"))
    assert items[["phone", "previous", "next"]].to_numpy().tolist() == [['"a', "h", '"e']]


@pytest.mark.parametrize(
    ("text", "message"), [("a,0.1,0.4,,HH,L,ben\n", "line 1 has no phone"), ("a 0.1 0.4 AH HH L\n", "line 1 is not")]
)
def test_read_items_refuses_an_incomplete_line(tmp_path, text, message):
    write_audio(tmp_path / "corpus/a.wav")
    (tmp_path / "a.item").write_text(text)
    with pytest.raises(bk.BabblekitError, match=message):
        read_items(str(tmp_path / "a.item"), bk.Corpus(tmp_path / "corpus"))
