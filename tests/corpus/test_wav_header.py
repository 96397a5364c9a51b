import struct

import numpy as np
import pytest

import babblekit as bk

RATE = 8000
VALUES = np.random.default_rng(0).integers(-100, 100, 4001)


def build_chunk(chunk_id, content, pad=b"\0"):
    return chunk_id + struct.pack("<I", len(content)) + content + pad * (len(content) % 2)


def build_wav(
    *, channels=1, bits=16, block_align=None, byte_rate=None, riff_size=None, size_error=0, before=b"", after=b""
):
    """Return a file whose every channel has `VALUES` in the most significant byte."""
    data = b"".join(bytes(bits // 8 - 1) + struct.pack("b", value) for value in np.repeat(VALUES, channels))
    frame_bytes = channels * bits // 8
    block_align = frame_bytes if block_align is None else block_align
    format_content = struct.pack("<HHIIHH", 1, channels, RATE, byte_rate or RATE * frame_bytes, block_align, bits)
    data_chunk = b"data" + struct.pack("<I", len(data) + size_error) + data
    body = b"WAVE" + build_chunk(b"fmt ", format_content) + before + data_chunk + after
    return b"RIFF" + struct.pack("<I", len(body) if riff_size is None else riff_size) + body


HARMLESS_ERRORS = {
    "block alignment of 0": {"block_align": 0},
    "block alignment of 1": {"block_align": 1},
    "block alignment in bits": {"block_align": 16},
    "block alignment of one channel": {"channels": 2, "block_align": 2, "byte_rate": 2 * RATE},
    "block alignment of two channels": {"block_align": 4, "byte_rate": 4 * RATE},
    "wrong byte rate": {"byte_rate": 1},
    "RIFF size of 0": {"riff_size": 0},
    "data size of the file": {"size_error": 44},
    "data size of the RIFF chunk": {"size_error": 36},
    "data size of a file with metadata": {"size_error": 62, "before": build_chunk(b"LIST", bytes(10))},
    "no pad before the data": {"before": build_chunk(b"LIST", b"INFOa", pad=b"")},
    "no pad before a chunk": {"before": build_chunk(b"LIST", b"INFOa", pad=b"") + build_chunk(b"bext", bytes(70))},
    "non-zero pad before the data": {"before": build_chunk(b"LIST", b"INFOa", pad=b"Q")},
    "non-zero pad after the data": {"bits": 24, "after": b"\xfe" + build_chunk(b"regn", b"\1" * 3000)},
    "no pad after the data": {"bits": 24, "after": build_chunk(b"regn", b"\1" * 3000)},
}


@pytest.mark.parametrize("error", HARMLESS_ERRORS)
def test_read_wav_layout_finds_the_samples_despite_a_harmless_error(tmp_path, error):
    (tmp_path / "a.wav").write_bytes(build_wav(**HARMLESS_ERRORS[error]))
    recording = bk.Corpus(tmp_path)[0]
    np.testing.assert_array_equal(recording.read(RATE), VALUES / 128)
    np.testing.assert_array_equal(recording.read(RATE, 0.25, 0.5), VALUES[2000:4000] / 128)


@pytest.mark.parametrize("missing_bytes", [2, 40, 46, 1000])
def test_read_wav_layout_refuses_a_shortfall_that_is_not_the_size_of_the_header(tmp_path, missing_bytes):
    (tmp_path / "a.wav").write_bytes(build_wav()[:-missing_bytes])
    with pytest.raises(bk.BabblekitError, match="cut short"):
        bk.Corpus(tmp_path)
