import pytest

import babblekit as bk
from babblekit.corpus.phone_map import read_phone_map


@pytest.mark.parametrize(
    "text", ["AO,AA\nZH,SH", "from\tto\r\nAO\tAA\r\n\r\nZH\tSH\r\n", '# my own folding\n"AO";"AA"\nZH -> SH']
)
def test_read_phone_map_accepts_any_delimiter_with_or_without_a_header(tmp_path, text):
    (tmp_path / "map").write_text(text, encoding="utf-8-sig")
    assert read_phone_map(tmp_path / "map") == {"AO": "AA", "ZH": "SH"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [("AO\n", "not a label and a phone"), ("AO,AA\nAO,OW\n", "'AO' a second time"), ("", "is empty")],
)
def test_read_phone_map_refuses_an_incomplete_ambiguous_or_empty_map(tmp_path, text, cause):
    (tmp_path / "map").write_text(text)
    with pytest.raises(bk.BabblekitError, match=f"map: .*{cause}"):
        read_phone_map(tmp_path / "map")


def test_read_phone_map_identifies_columns_by_the_header(tmp_path):
    (tmp_path / "map.csv").write_text("My folds\n\nTo;Remarks;From\nAH;reduced, so folded;AX\n")
    assert read_phone_map(tmp_path / "map.csv") == {"AX": "AH"}
