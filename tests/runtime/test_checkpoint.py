import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from babblekit.runtime.checkpoint import CheckpointStore
from babblekit.runtime.checkpoint_format import decode_checkpoint, encode_checkpoint


@given(arrays(st.sampled_from(["f4", "f8", "i8", "?"]), array_shapes(min_side=0)), st.binary(), st.text())
def test_decode_checkpoint_restores_arrays_bytes_and_text(array, content, text):
    decoded = decode_checkpoint(encode_checkpoint({"array": array.T, "files": {"name": content}, "text": [text]}))
    np.testing.assert_array_equal(decoded.pop("array"), array.T, strict=True)
    assert decoded == {"files": {"name": content}, "text": [text]}


def test_decode_checkpoint_restores_dtypes_and_labels_that_look_like_numbers():
    table = pd.DataFrame({"phone": ["NA", "1", "ʃ"], "trials": [1, 2, 3], "error": np.float32([0.1, np.nan, 1])})
    pd.testing.assert_frame_equal(decode_checkpoint(encode_checkpoint(table)), table)


def test_encode_checkpoint_refuses_an_object_array():
    with pytest.raises(TypeError, match="can't contain"):
        encode_checkpoint(np.array([object()]))


def test_checkpoint_store_recomputes_a_truncated_checkpoint(tmp_path):
    store = CheckpointStore(tmp_path)
    assert store.load_or_compute("key", lambda: b"first") == b"first"
    assert store.load_or_compute("key", lambda: b"second") == b"first"
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert store.load_or_compute("key", lambda: b"third") == b"third"


def test_checkpoint_store_separates_namespaces(tmp_path):
    store = CheckpointStore(tmp_path)
    assert [store.with_namespace(seed).load_or_compute("key", lambda seed=seed: seed) for seed in (1, 2)] == [1, 2]
    assert store.with_namespace(1).load_or_compute("key", lambda: 3) == 1
