"""The workarounds for libsndfile. A failure here after an upgrade means that its internals have changed."""

import struct

import numpy as np
import pytest
import soundfile
from corpus.media_files import remove_xing_frame
from synthetic_data import generate_noise, write_audio

import babblekit as bk

WAV_RIFF_SIZE_FIELD = slice(4, 8)
WAV_DATA_SIZE_FIELD = slice(40, 44)
FLAC_SAMPLE_COUNT_FIELD = slice(22, 26)


@pytest.mark.parametrize("placeholder_size", [0, 0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000])
def test_decode_blocks_reads_a_streamed_wav_file(tmp_path, placeholder_size):
    path = write_audio(tmp_path / "a.wav")
    data = bytearray(path.read_bytes())
    for field in (WAV_RIFF_SIZE_FIELD, WAV_DATA_SIZE_FIELD):
        data[field] = struct.pack("<I", placeholder_size)
    path.write_bytes(data)
    recording = bk.Corpus(tmp_path)[0]
    np.testing.assert_allclose(recording.read(16_000), generate_noise(), atol=4e-5)
    np.testing.assert_allclose(recording.read(16_000, 0.5, 0.75), generate_noise()[8000:12_000], atol=4e-5)


def test_decode_blocks_reads_a_streamed_flac_file(tmp_path):
    path = write_audio(tmp_path / "a.flac")
    data = bytearray(path.read_bytes())
    data[FLAC_SAMPLE_COUNT_FIELD] = bytes(4)
    path.write_bytes(data)
    np.testing.assert_allclose(bk.Corpus(tmp_path)[0].read(16_000), generate_noise(), atol=4e-5)


@pytest.mark.parametrize(("name", "id3_tag"), [("a.mp3", b""), ("a.mp3", b"TAG" + b" " * 125), ("a.wav", b"")])
@pytest.mark.parametrize("starts_with_silence", [False, True])
def test_decode_blocks_reads_all_of_a_variable_rate_mp3_without_a_length(
    tmp_path, capfd, starts_with_silence, name, id3_tag
):
    parts = [np.random.default_rng(0).normal(0, 0.1, 80_000), np.zeros(160_000)]
    if starts_with_silence:
        parts.reverse()
    path = tmp_path / "a.mp3"
    soundfile.write(path, np.concatenate(parts), 16_000, bitrate_mode="VARIABLE", compression_level=0.2)
    path.write_bytes(remove_xing_frame(path.read_bytes()) + id3_tag)
    path.rename(tmp_path / name)

    recording = bk.Corpus(tmp_path)[0]
    waveform = recording.read(16_000)

    assert len(waveform) / 16_000 == recording.duration == pytest.approx(15, abs=0.2)
    assert not capfd.readouterr().err
    np.testing.assert_allclose(recording.read(16_000, 12, 13), waveform[192_000:208_000], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp3", {}),
        ("a.mp3", {"bitrate_mode": "CONSTANT", "compression_level": 0.99}),
        ("a.ogg", {}),
        ("a.opus", {"format": "OGG", "subtype": "OPUS"}),
        ("a.wav", {"subtype": "GSM610"}),
    ],
)
def test_decode_blocks_gives_an_excerpt_of_compressed_audio_the_samples_of_the_whole_file(tmp_path, name, options):
    soundfile.write(tmp_path / name, generate_noise(5.01) * np.sin(np.arange(80_160) / 900) ** 8, 16_000, **options)
    recording = bk.Corpus(tmp_path)[0]
    waveform = recording.read(16_000)
    for start in range(1000, len(waveform), 4900):
        excerpt = recording.read(16_000, start / 16_000, (start + 2000) / 16_000)
        np.testing.assert_allclose(excerpt, waveform[start : start + 2000], atol=1e-4)
