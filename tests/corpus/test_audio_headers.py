import struct

import numpy as np
import pytest
import soundfile
from corpus.media_files import generate_bursts, remove_xing_frame
from synthetic_data import write_audio

import babblekit as bk

WAV_HEADER_BYTES = 44


def test_read_header_accepts_trailing_metadata_and_refuses_trailing_samples(tmp_path):
    path = write_audio(tmp_path / "a.wav")
    data = path.read_bytes()
    path.write_bytes(data + b"LIST" + struct.pack("<I", 3000) + bytes(3000))
    assert bk.Corpus(tmp_path).duration == 1
    path.write_bytes(data + data[WAV_HEADER_BYTES:])
    with pytest.raises(bk.BabblekitError, match="loses power"):
        bk.Corpus(tmp_path)


@pytest.mark.parametrize(("name", "id3_tag"), [("a.mp3", b""), ("a.mp3", b"TAG" + bytes(125)), ("a.ogg", b"")])
def test_read_header_refuses_concatenated_files(tmp_path, name, id3_tag):
    path = tmp_path / name
    first_content = write_audio(path).read_bytes() + id3_tag
    second_content = write_audio(path).read_bytes() + id3_tag  # each Ogg stream gets a new serial number
    path.write_bytes(first_content)
    assert bk.Corpus(tmp_path).duration == 1
    path.write_bytes(first_content + second_content)
    with pytest.raises(bk.BabblekitError, match=f"{name}.*joined end to end"):
        bk.Corpus(tmp_path)


def test_read_header_notes_an_ogg_stream_that_stops_between_pages(tmp_path):
    path = write_audio(tmp_path / "a.ogg", 5)
    expected = bk.Corpus(tmp_path)[0].read(16_000)
    content = path.read_bytes()
    path.write_bytes(content[: content.rindex(b"OggS")])
    corpus = bk.Corpus(tmp_path)
    samples = corpus[0].read(16_000)
    assert 48_000 < len(samples) < len(expected)
    np.testing.assert_array_equal(samples, expected[: len(samples)])
    assert any(problem.kind == "note" and "no end flag" in problem.cause for problem in corpus.problems)


@pytest.mark.parametrize("rate", [8000, 22_050, 44_100])
@pytest.mark.parametrize("bitrate_mode", ["CONSTANT", "VARIABLE"])
def test_read_header_refuses_an_mp3_without_a_length_that_ends_inside_a_frame(tmp_path, rate, bitrate_mode):
    path = tmp_path / "a.mp3"
    soundfile.write(path, generate_bursts(2, rate), rate, bitrate_mode=bitrate_mode, compression_level=0.5)
    content = path.read_bytes().replace(b"Info", b"None", 1).replace(b"Xing", b"None", 1)
    path.write_bytes(content)
    assert 2 < bk.Corpus(tmp_path).duration < 2.4
    path.write_bytes(content[:-9])
    with pytest.raises(bk.BabblekitError, match="ends inside an MP3 frame"):
        bk.Corpus(tmp_path)


@pytest.mark.parametrize("first_frame", ["audio", "VBRI"])
def test_read_header_starts_an_mp3_that_ffmpeg_decodes_where_libsndfile_does(tmp_path, first_frame):
    path = tmp_path / "a.mp3"
    waveform = np.concatenate([np.random.default_rng(0).normal(0, 0.1, 44_100), np.zeros(200_000)])
    soundfile.write(path, waveform, 44_100, bitrate_mode="VARIABLE", compression_level=0.2)
    content = path.read_bytes()
    audio_frames = remove_xing_frame(content)
    vbri_header = b"VBRI" + struct.pack(">HHHII", 1, 576, 75, len(content), len(waveform) // 1152 + 2)
    vbri_frame = (content[:4] + bytes(32) + vbri_header).ljust(len(content) - len(audio_frames), b"\0")
    path.write_bytes(vbri_frame + audio_frames if first_frame == "VBRI" else audio_frames)
    expected, _ = soundfile.read(path)

    samples = bk.Corpus(tmp_path)[0].read(44_100)

    assert len(samples) > len(waveform) > len(expected)
    np.testing.assert_allclose(samples[: len(expected)], expected, atol=1e-5)
