import pandas as pd
import pytest

import babblekit as bk

ITEM_FILE_COLUMNS = ["#file", "onset", "offset", "#phone", "prev-phone", "next-phone", "speaker"]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def abx_result(demo_corpus):
    return bk.studies.abx(demo_corpus, features="mfcc", representations={"custom": bk.Cochlea("gammatone")})


def test_abx_scores_a_custom_representation_beside_mfccs(abx_result):
    assert abx_result.headline["within"]["mfcc"] < abx_result.headline["across"]["mfcc"] < 0.5
    assert abx_result.headline["across"]["custom"] < 0.5


def test_abx_reads_an_item_file_with_bare_file_names_and_reordered_columns(abx_result, demo_corpus, tmp_path):
    items = abx_result.tables["items"].set_axis(ITEM_FILE_COLUMNS, axis=1)
    items["#file"] = items["#file"].str.split("/").str[1]
    items.iloc[:, ::-1].to_csv(tmp_path / "a.item", sep=" ", index=False)

    actual = bk.studies.abx(demo_corpus, features="mfcc", items=tmp_path / "a.item").tables["items"]

    pd.testing.assert_frame_equal(actual, abx_result.tables["items"].reset_index(drop=True))


def test_abx_rejects_an_item_file_in_milliseconds(demo_corpus, tmp_path):
    (tmp_path / "a.item").write_text("man/word_ball 100 500 a b c man\n")
    with pytest.raises(bk.BabblekitError, match=r"line 1 .* seconds"):
        bk.studies.abx(demo_corpus, items=tmp_path / "a.item")
