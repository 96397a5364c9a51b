"""Decode with FFmpeg the audio that libsndfile can't, with exact random access.

The output of AAC, AC-3, Opus, AMR and WMA decoders depends on all earlier packets, through noise generators and
filters. A track is therefore divided into segments, and each is always decoded by a new decoder that starts a fixed
number of packets earlier. An excerpt then has exactly the samples that a read of the whole file has.
"""

from __future__ import annotations

import bisect
import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from babblekit.corpus.audio_errors import COPY_AGAIN_REMEDY, raise_if_truncated
from babblekit.corpus.decoder import EXPORT_REMEDY, MAX_BLOCK_SAMPLES, UNKNOWN_FRAME_COUNT, StreamInfo
from babblekit.corpus.demuxer import Demuxer, open_demuxer
from babblekit.errors import FileError

if TYPE_CHECKING:
    import av

_SEGMENT_SECONDS = 16
_PREROLL_SECONDS = 2  # covers MP3's bit reservoir, and the interval between the headers of HE-AAC
_MIN_KEEP_OPEN_SECONDS = 600
_MICROSECONDS_PER_SECOND = 1_000_000

# By FFmpeg's name of a format. Its demuxers skip damaged bytes, which only timestamps or the duration reveal.
_DEFAULT_MAX_JITTER_SECONDS = 0.1  # timestamps may be rounded, or taken from a clock
_MAX_JITTER_SECONDS = {"mpeg": 0.015, "mpegts": 0.015}
_MAX_MISSING_SECONDS = {"mov": 0.25, "ogg": 0.25, "caf": 0.25, "flac": 0.01, "avi": 0.05}  # priming may be counted
_VALIDATED_FORMATS = ("mov", "matroska")  # their structure is known to be intact, so a gap is not damage


@dataclass(slots=True)
class _Segment:
    """A part of a track that is decoded independently of the others.

    Attributes:
        start_frame: The index of its first frame in the recording.
        byte_position: The position of the first packet to decode, or None for the start of the track.
        timestamp: That packet's presentation time.
        preroll_packet_count: The number of packets whose output precedes `start_frame`.
        gap_frames: The length of the silence before a packet, by the packet's index after the pre-roll.
    """

    start_frame: int = 0
    byte_position: int | None = None
    timestamp: int = 0
    preroll_packet_count: int = 0
    gap_frames: dict[int, int] = field(default_factory=dict)


class SeekIndex(NamedTuple):
    """The format and true length of a track, its segments in order, and irregularities to report."""

    info: StreamInfo
    segments: list[_Segment]
    notes: list[str]


def read_stream_info(path: str) -> StreamInfo:
    """Return the rate and channel count of the first decoded samples, with `UNKNOWN_FRAME_COUNT`.

    Raises:
        FileError: FFmpeg can't open the file, or it has no audio.
    """
    with open_demuxer(path) as demuxer:
        for packet in demuxer.iterate_packets():
            for frame in demuxer.stream.decode(packet):
                return StreamInfo(frame.sample_rate, frame.layout.nb_channels, UNKNOWN_FRAME_COUNT)
    raise FileError(path, "the audio file holds no samples", COPY_AGAIN_REMEDY)


class Scanner:
    """Decodes a whole track once, to validate it and to build its `SeekIndex`.

    Args:
        path: The file.
        info: The result of `read_stream_info`.
        leading_frames: The frames of silence to insert at the start.
    """

    def __init__(self, path: str, info: StreamInfo, leading_frames: int) -> None:
        self._path = path
        self._info = info
        self._leading_frames = leading_frames
        self._frame_count = 0
        self._gap_frame_count = 0
        self._expected_seconds: float | None = None  # the timestamp of the next packet, unless there is a gap
        self._segments = [_Segment()]
        self._next_segment: _Segment | None = None
        self._packet_index = 0  # within the last segment
        self._previous_position: int | None = None
        self._notes: list[str] = []

    def iterate_blocks(self) -> Iterator[np.ndarray]:
        """Yield float32 arrays of shape (n_frames, n_channels).

        Raises:
            FileError: The track is damaged or truncated, or its format changes.
        """
        with open_demuxer(self._path) as demuxer:
            if (track_count := len(demuxer.container.streams.audio)) > 1:
                track_number = [stream.index for stream in demuxer.container.streams.audio].index(demuxer.stream.index)
                self._notes.append(f"it has {track_count} audio tracks, of which number {track_number + 1} is used")
            yield from _join_blocks(self._scan_packets(demuxer))
            declared_seconds = _to_seconds(demuxer.stream.duration, demuxer)
            if declared_seconds - self._seconds > _MAX_MISSING_SECONDS.get(demuxer.format_name, math.inf):
                declared_frames = round(declared_seconds * self._info.rate)
                raise_if_truncated(self._path, declared_frames, self._frame_count, self._info.rate)

    def get_index(self) -> SeekIndex:
        """Return the index, once `iterate_blocks` is exhausted."""
        notes = list(self._notes)
        if gap_seconds := self._gap_frame_count / self._info.rate:
            notes.append(f"its audio starts late or has gaps, so {gap_seconds:.3f} s of silence keep it in time")
        return SeekIndex(self._info._replace(frames=self._frame_count), self._segments, notes)

    @property
    def _seconds(self) -> float:
        return self._frame_count / self._info.rate

    def _scan_packets(self, demuxer: Demuxer) -> Iterator[np.ndarray]:
        for packet, frames in self._decode_packets(demuxer):
            self._register_packet(packet)
            gap_frames = round(self._measure_gap(demuxer, packet, frames) * self._info.rate)
            self._gap_frame_count += gap_frames
            if not self._frame_count:
                gap_frames += self._leading_frames
            if gap_frames:
                self._segments[-1].gap_frames[self._packet_index] = gap_frames
                self._frame_count += gap_frames
                yield from _iterate_silence(gap_frames, self._info.channels)
            for frame in frames:
                if (frame.sample_rate, frame.layout.nb_channels) != (self._info.rate, self._info.channels):
                    cause = f"the sampling rate or the number of channels changes at {self._seconds:.3f} s"
                    raise FileError(self._path, cause, EXPORT_REMEDY)
                self._frame_count += frame.samples
                yield _to_samples(frame)
            self._packet_index += 1

    def _decode_packets(self, demuxer: Demuxer) -> Iterator[tuple[av.Packet, list[av.AudioFrame]]]:
        """Yield each packet with its output, or raise a `FileError` at the first that is invalid."""
        decoder = _create_decoder(demuxer)
        is_pcm = decoder.name.startswith("pcm_")  # the last packet of a stream of unknown length is flagged if short
        is_adts = demuxer.format_name == "aac"  # it has no timestamps, but its packets are adjacent
        expected_position = None
        packets = demuxer.iterate_packets()
        for packet in packets:
            has_skipped_bytes = is_adts and packet.size and expected_position not in (None, packet.pos)
            expected_position = (packet.pos or 0) + packet.size
            frames = None if has_skipped_bytes or (packet.is_corrupt and not is_pcm) else _try_decode(decoder, packet)
            if frames is not None:
                yield packet, frames
            elif demuxer.format_name != "mp3" or any(later.size for later in packets):  # MP3 may end with a tag
                cause = f"the audio is damaged or cut short at {self._seconds:.3f} s"
                raise FileError(self._path, cause, COPY_AGAIN_REMEDY)

    def _measure_gap(self, demuxer: Demuxer, packet: av.Packet, frames: list[av.AudioFrame]) -> float:
        """Return the seconds of silence that must precede the output of `packet` to keep it at its timestamp."""
        expected_seconds = self._expected_seconds
        gap_seconds = 0 if self._frame_count else _measure_start_delay(demuxer)
        if not frames:
            return gap_seconds
        start_seconds = expected_seconds if packet.pts is None else _to_seconds(packet.pts, demuxer)
        if start_seconds is None:
            return gap_seconds
        duration = sum(frame.samples for frame in frames) / self._info.rate
        if expected_seconds is None:  # the first output lacks the priming samples
            self._expected_seconds = start_seconds + max(duration, _to_seconds(packet.duration, demuxer))
            return gap_seconds
        self._expected_seconds = start_seconds + duration
        gap_seconds = start_seconds - expected_seconds
        if gap_seconds <= _MAX_JITTER_SECONDS.get(demuxer.format_name, _DEFAULT_MAX_JITTER_SECONDS):
            return 0
        if demuxer.format_name not in _VALIDATED_FORMATS:
            cause = f"the audio is damaged: its timestamps skip {gap_seconds:.3f} s at {self._seconds:.3f} s"
            remedy = f"{COPY_AGAIN_REMEDY}, or fill the gap with `ffmpeg -i IN -af aresample=async=1 OUT.flac`"
            raise FileError(self._path, cause, remedy)
        return gap_seconds

    def _register_packet(self, packet: av.Packet) -> None:
        """Start the pre-roll of the next segment, or the segment itself, at `packet` if it is due."""
        if segment := self._next_segment:
            segment.preroll_packet_count += 1
            # Until the segment starts, `start_frame` is that of its pre-roll.
            if self._frame_count - segment.start_frame >= _PREROLL_SECONDS * self._info.rate and packet.size:
                segment.start_frame = self._frame_count
                self._segments.append(segment)
                self._next_segment = None
                self._packet_index = 0
        elif self._frame_count - self._segments[-1].start_frame >= _SEGMENT_SECONDS * self._info.rate:
            # Packets may share a position, and then it identifies only the first.
            is_identifiable = packet.pos not in (None, self._previous_position)
            if is_identifiable and packet.pts is not None:
                self._next_segment = _Segment(self._frame_count, packet.pos, packet.pts)
        self._previous_position = packet.pos or self._previous_position


def decode_blocks(path: str, index: SeekIndex, start_frame: int, end_frame: int) -> Iterator[np.ndarray]:
    """Yield the frames `start_frame:end_frame` as float32 arrays of shape (n_frames, n_channels).

    Raises:
        FileError: The file has changed or has been removed since `index` was built.
    """
    is_long = index.info.frames > _MIN_KEEP_OPEN_SECONDS * index.info.rate
    with open_demuxer(path, keep_open=is_long) as demuxer:
        yield from _join_blocks(_decode_range(path, demuxer, index, start_frame, end_frame))


def _decode_range(
    path: str, demuxer: Demuxer, index: SeekIndex, start_frame: int, end_frame: int
) -> Iterator[np.ndarray]:
    segments = index.segments
    while start_frame < end_frame:
        next_index = bisect.bisect_right(segments, start_frame, key=lambda segment: segment.start_frame)
        segment = segments[next_index - 1]
        stop_frame = min(end_frame, segments[next_index].start_frame) if next_index < len(segments) else end_frame
        position = segment.start_frame
        for samples in _decode_segment(demuxer, segment, index.info.channels):
            if position + len(samples) > start_frame:
                yield samples[max(0, start_frame - position) : stop_frame - position]
            position += len(samples)
            if position >= stop_frame:
                break
        else:
            raise FileError(path, f"the audio can't be decoded at {position / index.info.rate:.3f} s", EXPORT_REMEDY)
        start_frame = stop_frame


def _decode_segment(demuxer: Demuxer, segment: _Segment, channel_count: int) -> Iterator[np.ndarray]:
    """Yield the samples from the start of `segment` to the end of the track."""
    if segment.byte_position is None:
        packets = demuxer.iterate_packets()
    else:
        packets = demuxer.iterate_packets_from(segment.byte_position, segment.timestamp)
    decoder = _create_decoder(demuxer)
    for packet in itertools.islice(packets, segment.preroll_packet_count):
        _try_decode(decoder, packet)  # the first packets may refer to earlier ones
    for packet_index, packet in enumerate(packets):
        if packet_index in segment.gap_frames:
            yield from _iterate_silence(segment.gap_frames[packet_index], channel_count)
        yield from map(_to_samples, decoder.decode(packet))


def _create_decoder(demuxer: Demuxer) -> av.AudioCodecContext:
    decoder = demuxer.create_decoder()
    if demuxer.format_name == "mp3":  # libsndfile keeps the priming samples of MP3 without a Xing header
        decoder.options = {**decoder.options, "flags2": "+skip_manual"}
    return decoder


def _measure_start_delay(demuxer: Demuxer) -> float:
    """Return the seconds by which the audio starts after the video."""
    container = demuxer.container
    if not container.streams.video or container.start_time is None or demuxer.stream.start_time is None:
        return 0
    return max(0, _to_seconds(demuxer.stream.start_time, demuxer) - container.start_time / _MICROSECONDS_PER_SECOND)


def _try_decode(decoder: av.AudioCodecContext, packet: av.Packet) -> list[av.AudioFrame] | None:
    """Return the output for `packet`, or None if it is invalid."""
    import av

    with contextlib.suppress(av.FFmpegError):
        return decoder.decode(packet)
    return None


def _to_seconds(timestamp: int | None, demuxer: Demuxer) -> float:
    return (timestamp or 0) * float(demuxer.stream.time_base or 0)


def _to_samples(frame: av.AudioFrame) -> np.ndarray:
    """Return float32 samples of shape (n_frames, n_channels), with full scale at 1."""
    samples = frame.to_ndarray()
    samples = samples.T if frame.format.is_planar else samples.reshape(frame.samples, -1)
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    offset = 1 if samples.dtype.kind == "u" else 0
    return samples.astype(np.float32) / np.float32(2 ** (8 * samples.itemsize - 1)) - offset


def _iterate_silence(frame_count: int, channel_count: int) -> Iterator[np.ndarray]:
    max_block_frames = MAX_BLOCK_SAMPLES // channel_count
    for start in range(0, frame_count, max_block_frames):
        yield np.zeros((min(frame_count - start, max_block_frames), channel_count), np.float32)


def _join_blocks(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Concatenate the output of single packets into C-contiguous blocks of about `MAX_BLOCK_SAMPLES`."""
    pending = []
    sample_count = 0
    for block in blocks:
        pending.append(block)
        sample_count += block.size
        if sample_count >= MAX_BLOCK_SAMPLES:
            yield np.ascontiguousarray(np.concatenate(pending))
            pending = []
            sample_count = 0
    if sample_count:
        yield np.ascontiguousarray(np.concatenate(pending))
