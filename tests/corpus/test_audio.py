import numpy as np
import pytest
import soundfile
import soxr
from synthetic_data import generate_noise, write_audio

import babblekit as bk

LOSSLESS_FORMATS = [
    *(("a.wav", {"subtype": subtype}) for subtype in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
    ("a.wav", {"format": "WAVEX"}),
    ("a.wav", {"format": "RF64"}),
    ("a.wav", {"endian": "BIG"}),
    ("a.flac", {}),
    ("a.aiff", {}),
    ("a.w64", {}),
    ("a.caf", {}),
    ("a.caf", {"subtype": "ALAC_16"}),
    ("a.sph", {"format": "NIST"}),
]
LOSSY_FORMATS = [("a.mp3", {}), ("a.ogg", {}), ("a.wav", {"subtype": "ULAW"}), ("a.wav", {"subtype": "PCM_U8"})]


@pytest.mark.parametrize(("name", "options"), LOSSLESS_FORMATS)
def test_audio_read_returns_the_samples_of_lossless_formats(tmp_path, name, options):
    write_audio(tmp_path / name, **options)
    np.testing.assert_allclose(bk.Corpus(tmp_path)[0].read(16_000), generate_noise(), atol=4e-5)


@pytest.mark.parametrize(
    ("peak", "scale"), [(1e-3, 1), (20, 1), (0.02, 2**15), (1.1, 2**15), (0.5, 2**23), (0.1, 2**31), (1, 2**31)]
)
def test_audio_read_rescales_a_float_file_of_pcm_values(tmp_path, peak, scale):
    waveform = peak * np.sin(np.arange(8000) / 5)
    soundfile.write(tmp_path / "a.wav", scale * waveform, 16_000, "FLOAT")
    corpus = bk.Corpus(tmp_path)
    np.testing.assert_allclose(corpus[0].read(16_000, 0.25), waveform[4000:], atol=1e-6 * peak)
    assert any("full scale" in problem.cause for problem in corpus.problems) == (scale > 1)


def test_audio_read_averages_channels_and_resamples_blocks_like_the_whole_signal(tmp_path):
    channels = np.column_stack([generate_noise(20, 44_100, seed) for seed in range(3)])
    soundfile.write(tmp_path / "a.wav", channels, 44_100, "FLOAT")
    expected = soxr.resample(channels.mean(axis=1), 44_100, 16_000)
    np.testing.assert_allclose(bk.Corpus(tmp_path)[0].read(16_000), expected, atol=1e-6)


def test_audio_read_names_a_file_that_was_deleted_after_validation(tmp_path):
    path = write_audio(tmp_path / "a.flac")
    recording = bk.Corpus(tmp_path)[0]
    path.unlink()
    with pytest.raises(bk.BabblekitError, match=r"a\.flac.*can't be read"):
        recording.read(16_000)


@pytest.mark.parametrize(("name", "options"), LOSSLESS_FORMATS + LOSSY_FORMATS)
@pytest.mark.parametrize("remaining_fraction", [0.6, 0.95])
def test_corpus_refuses_truncated_audio(tmp_path, name, options, remaining_fraction):
    path = write_audio(tmp_path / name, 5, **options)
    assert bk.Corpus(tmp_path).duration == 5
    path.write_bytes(path.read_bytes()[: int(remaining_fraction * path.stat().st_size)])
    with pytest.raises(bk.BabblekitError, match=f"{name}.*cut short"):
        bk.Corpus(tmp_path)


@pytest.mark.parametrize("content", [b"RIFF", b"RIFF\0\0\0\0WAVE", b"RIFF\0\0\0\0WAVE" + bytes(99), b"words"])
def test_inspect_audio_names_a_file_that_is_not_audio(tmp_path, content):
    (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(bk.BabblekitError, match=r"a\.wav"):
        bk.Corpus(tmp_path)


def test_inspect_audio_refuses_a_rate_below_the_limit(tmp_path):
    write_audio(tmp_path / "a.wav", rate=500)
    with pytest.raises(bk.BabblekitError, match="500 Hz"):
        bk.Corpus(tmp_path)


def test_inspect_audio_refuses_a_duration_over_the_limit(tmp_path, monkeypatch):
    write_audio(tmp_path / "a.wav", 4)
    monkeypatch.setattr("babblekit.corpus.limits.MAX_HOURS", 0.001)
    with pytest.raises(bk.BabblekitError, match="over the limit"):
        bk.Corpus(tmp_path)
