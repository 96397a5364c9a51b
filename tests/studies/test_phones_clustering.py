import pytest
from scipy.spatial.distance import cityblock

from babblekit.errors import FileError
from babblekit.studies._phones.clustering import read_phone_features


def write_feature_table(directory, text):
    path = directory / "features.csv"
    path.write_text(text, encoding="utf-8")
    return str(path)


@pytest.mark.parametrize(
    ("cells", "expected_distances"),
    [
        (("+", "-", "0"), (1, 0.5)),
        (("100", "500", "200"), (1, 0.25)),
        (("labial", "velar", "Labial"), (1, 0)),
    ],
)
def test_read_phone_features_scales_each_column_type_to_a_distance_of_at_most_one(tmp_path, cells, expected_distances):
    path = write_feature_table(tmp_path, "phone,feature\na,{}\nb,{}\nc,{}\n".format(*cells))

    features = read_phone_features(path)

    assert (cityblock(features["a"], features["b"]), cityblock(features["a"], features["c"])) == expected_distances


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("sound,voiced\na,+\n", "no rows under a column `phone`"),
        ("phone,voiced\na,+\na,-\n", "'a' has more than one row"),
        ("phone,\na,\nb,\n", "no feature columns"),
    ],
)
def test_read_phone_features_refuses_a_malformed_table(tmp_path, text, expected_message):
    with pytest.raises(FileError, match=expected_message):
        read_phone_features(write_feature_table(tmp_path, text))
