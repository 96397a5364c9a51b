import av
import numpy as np
import pytest
from corpus.media_files import decode_sequentially, generate_bursts, write_media
from scipy import signal
from synthetic_data import write_audio

import babblekit as bk
from babblekit.corpus import demuxer, ffmpeg_decoder

RATE = 16_000
VIDEO = {"video_codec": "mpeg4"}
# The file name, codec and muxer settings, and the priming samples that the container has no field for.
FORMATS = {
    "m4a": ("a.m4a", "aac", {}, 0),
    "fast-start m4a": ("a.m4a", "aac", {"options": {"movflags": "faststart"}}, 0),
    "fragmented mp4": ("a.mp4", "aac", {"options": {"movflags": "empty_moov", "frag_duration": "500000"}}, 1024),
    "mp4 video": ("a.mp4", "aac", VIDEO, 0),
    "3gp": ("a.3gp", "aac", {}, 0),
    "mov video": ("a.mov", "alac", VIDEO, 0),
    "adts": ("a.aac", "aac", {}, 1024),
    "mkv video": ("a.mkv", "aac", VIDEO, 0),
    "webm": ("a.webm", "libopus", {}, 0),
    "browser webm": ("a.webm", "libopus", {"options": {"live": "1"}, "bit_rate": 12_000}, 0),
    "webm named wav": ("a.wav", "libopus", {"container_format": "webm"}, 0),
    "m4a named mp3": ("a.mp3", "aac", {"container_format": "mp4"}, 0),
    "wma": ("a.wma", "wmav2", {}, -512),
    "avi video": ("a.avi", "libmp3lame", VIDEO, 1105),
    "mts video": ("a.mts", "aac", {"video_codec": "mpeg2video"}, 1024),
}


@pytest.fixture(autouse=True)
def short_segments(monkeypatch):
    monkeypatch.setattr(ffmpeg_decoder, "_SEGMENT_SECONDS", 0.7)
    monkeypatch.setattr(ffmpeg_decoder, "_PREROLL_SECONDS", 0.3)


@pytest.fixture(scope="module", params=FORMATS)
def media_file(request, tmp_path_factory):
    name, codec, settings, lag = FORMATS[request.param]
    return write_media(tmp_path_factory.mktemp("media") / name, generate_bursts(4, RATE), RATE, codec, **settings), lag


def measure_lag(actual, expected):
    return signal.correlate(actual, expected).argmax() - len(expected) + 1


def assert_excerpts_equal_whole(recording):
    rate = recording.audio.rate
    whole = recording.read(rate)
    assert len(whole) == recording.audio.frames
    for start, end in np.sort(np.random.default_rng(0).integers(len(whole), size=(6, 2))):
        np.testing.assert_array_equal(recording.read(rate, start / rate, end / rate), whole[start:end])


def test_decode_blocks_keeps_the_timing_of_the_source(media_file):
    path, expected_lag = media_file
    recording = bk.Corpus(path.parent)[0]
    assert recording.duration == pytest.approx(4, abs=0.15)
    for start in (0, 3):
        expected = generate_bursts(4, RATE)[start * RATE : (start + 1) * RATE]
        assert measure_lag(recording.read(RATE, start, start + 1), expected) == pytest.approx(expected_lag, abs=1)


def test_decode_blocks_gives_an_excerpt_exactly_the_samples_of_the_whole_file(media_file):
    path, _ = media_file
    assert_excerpts_equal_whole(bk.Corpus(path.parent)[0])


@pytest.mark.parametrize("damage", ["truncated", "zeroed"])
def test_scanner_refuses_a_file_that_has_lost_data(tmp_path, media_file, damage):
    path, _ = media_file
    content = path.read_bytes()
    offset = len(content) // 3 + 1
    remainder = bytes(offset // 2) + content[offset + offset // 2 :] if damage == "zeroed" else b""
    (tmp_path / path.name).write_bytes(content[:offset] + remainder)
    with pytest.raises(bk.BabblekitError, match=f"{path.name}.*(damaged|cut short)"):
        bk.Corpus(tmp_path)


def test_decode_blocks_equals_a_sequential_decoder_across_segments(tmp_path):
    path = write_media(tmp_path / "a.aac", generate_bursts(4, RATE), RATE, "aac", bit_rate=96_000)
    np.testing.assert_allclose(bk.Corpus(tmp_path)[0].read(RATE), decode_sequentially(path), atol=1e-6)


@pytest.mark.parametrize("codec", ["alac", "pcm_s16le", "pcm_s24be", "pcm_u8", "pcm_f32le"])
def test_decode_blocks_scales_and_deinterleaves_lossless_samples(tmp_path, codec):
    samples = np.random.default_rng(0).integers(-128, 128, (RATE, 2)) / 128
    write_media(tmp_path / "a.mov", samples, RATE, codec)
    blocks = bk.Corpus(tmp_path)[0].audio.iterate_blocks(RATE, stereo=True)
    np.testing.assert_array_equal(np.concatenate(list(blocks)), samples)


def test_decode_blocks_reads_amr_in_frames_of_20_ms(tmp_path):
    rng = np.random.default_rng(0)
    frame_type_12_kbps = b"\x3c"
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + b"".join(frame_type_12_kbps + rng.bytes(31) for _ in range(200)))
    recording = bk.Corpus(tmp_path)[0]
    assert (recording.audio.rate, recording.duration) == (8000, 4)
    assert_excerpts_equal_whole(recording)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("gap_start", [-1, 2], ids=["late_start", "gap"])
def test_scanner_inserts_silence_to_keep_audio_in_time_with_video(tmp_path, name, gap_start):
    waveform = generate_bursts(4, RATE)
    write_media(tmp_path / name, waveform, RATE, "aac", delay=lambda time: 0.5 * (time > gap_start), **VIDEO)
    corpus = bk.Corpus(tmp_path)
    assert measure_lag(corpus[0].read(RATE, 3.5, 4.5), waveform[3 * RATE :]) == 0
    assert any("s of silence" in problem.cause for problem in corpus.problems)
    assert_excerpts_equal_whole(corpus[0])


def test_scanner_reads_ogg_opus_with_timestamps_that_libsndfile_rejects(tmp_path):
    waveform = generate_bursts(4, 48_000)
    write_media(tmp_path / "a.opus", waveform, 48_000, "libopus", delay=lambda time: -0.004 * (time > 0.5))
    recording = bk.Corpus(tmp_path)[0]
    assert recording.audio.seek_index
    assert measure_lag(recording.read(48_000), waveform) == 0
    assert_excerpts_equal_whole(recording)


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.webm", "libopus")])
def test_inspect_audio_refuses_concatenated_containers(tmp_path, name, codec):
    path = write_media(tmp_path / name, generate_bursts(1, RATE), RATE, codec)
    path.write_bytes(2 * path.read_bytes())
    with pytest.raises(bk.BabblekitError, match="joined end to end"):
        bk.Corpus(tmp_path)


def test_scanner_refuses_a_change_of_sampling_rate(tmp_path):
    path = tmp_path / "a.aac"
    path.write_bytes(
        b"".join(write_media(path, generate_bursts(1, rate), rate, "aac").read_bytes() for rate in (RATE, 8000))
    )
    with pytest.raises(bk.BabblekitError, match=r"sampling rate .* changes at 1\.0"):
        bk.Corpus(tmp_path)


def test_demuxer_refuses_a_video_without_audio(tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        video = container.add_stream("mpeg4", rate=25, width=16, height=16)
        picture = av.VideoFrame.from_ndarray(np.zeros((24, 16), np.uint8), format="yuv420p")
        container.mux(video.encode(picture) + video.encode(None))
    with pytest.raises(bk.BabblekitError, match=r"a\.mp4.*no audio track"):
        bk.Corpus(tmp_path)


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile other.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.wav\n#EXT-X-ENDLIST\n",
    ],
    ids=["concat", "hls"],
)
def test_demuxer_does_not_follow_a_playlist_to_another_file(tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "other.wav")
    (tmp_path / "a.mp4").write_text(playlist)
    with pytest.raises(bk.BabblekitError, match=r"a\.mp4.*not audio"):
        bk.Corpus(tmp_path)


def test_open_demuxer_opens_a_long_file_once_for_many_excerpts(tmp_path, monkeypatch):
    write_media(tmp_path / "a.m4a", generate_bursts(4, RATE), RATE, "aac")
    recording = bk.Corpus(tmp_path)[0]
    expected = recording.read(RATE)
    monkeypatch.setattr(ffmpeg_decoder, "_MIN_KEEP_OPEN_SECONDS", 1)
    monkeypatch.setattr(demuxer, "_idle_demuxers", [])
    containers = []
    for start in (3, 2, 3):
        np.testing.assert_array_equal(recording.read(RATE, start), expected[start * RATE :])
        containers += [idle.container for idle in demuxer._idle_demuxers]
    np.testing.assert_array_equal(recording.read(RATE), expected)
    demuxer._idle_demuxers.pop().close()
    assert len(containers) == 3
    assert all(container is containers[0] for container in containers)
