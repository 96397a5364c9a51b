"""Decode audio with libsndfile. `ffmpeg_decoder` decodes the files that it can't."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import soundfile

from babblekit.corpus.text_io import convert_read_errors
from babblekit.corpus.wav_header import WavLayout
from babblekit.errors import FileError

UNKNOWN_FRAME_COUNT = 2**62
"""A frame count of at least this means that the header gives no length. libsndfile's own sentinel is higher."""
MAX_BLOCK_SAMPLES = 1 << 19
"""The size of a decoded block, over all channels."""
EXPORT_REMEDY = "Export it again as WAV or FLAC"

_MP3_PREROLL_SECONDS = 2  # a frame's data may lie in earlier frames (the bit reservoir), far back at low bit rates
_MAX_VORBIS_BLOCK_FRAMES = 8192
_MAX_VORBIS_PAGE_FRAMES = 255 * 4096


class StreamInfo(NamedTuple):
    """The sampling rate in Hz, the channel count and the frame count of an audio file."""

    rate: int
    channels: int
    frames: int


def read_stream_info(path: str) -> StreamInfo:
    """Return what libsndfile reads from the header.

    Raises:
        FileError: libsndfile can't open the file.
    """
    with _open_sound_file(path) as file:
        return StreamInfo(file.samplerate, file.channels, file.frames)


def decode_blocks(
    path: str, layout: WavLayout | None, start_frame: int, end_frame: int, *, frame_count: int
) -> Iterator[np.ndarray]:
    """Yield the frames `start_frame:end_frame`, with the values that decoding the whole file would give.

    Args:
        path: The audio file.
        layout: Its layout, if it is uncompressed WAV.
        start_frame: The index of the first frame.
        end_frame: The index after the last frame. Decoding stops earlier at the end of the file.
        frame_count: The number of frames in the whole file.

    Yields:
        float32 arrays of shape (n_frames, n_channels).
    """
    if layout and layout.has_header_errors:
        yield from _decode_raw_blocks(path, layout, start_frame, end_frame)
        return
    with _open_sound_file(path) as file:
        if start_frame >= end_frame:
            return
        position = _get_seek_frame(file, start_frame, frame_count)
        if position > 0:
            file.seek(position)
        # soundfile seeks after each read, which corrupts MP3 output and fails at the end of a file of unknown length.
        file.seekable = lambda: False
        max_block_frames = MAX_BLOCK_SAMPLES // file.channels
        while position < end_frame:
            is_preroll = position < start_frame
            stop_frame = start_frame if is_preroll else end_frame
            block = file.read(min(stop_frame - position, max_block_frames), dtype="float32", always_2d=True)
            if not len(block):
                return
            if not is_preroll:
                yield block
            position += len(block)


def _decode_raw_blocks(path: str, layout: WavLayout, start_frame: int, end_frame: int) -> Iterator[np.ndarray]:
    """Decode the samples of a WAV file without its header, which libsndfile may reject or misread."""
    max_block_frames = MAX_BLOCK_SAMPLES // layout.channels
    with convert_read_errors(path), open(path, "rb") as file:
        file.seek(layout.data_offset + start_frame * layout.frame_bytes)
        for position in range(start_frame, end_frame, max_block_frames):
            block, _ = soundfile.read(
                io.BytesIO(file.read(min(end_frame - position, max_block_frames) * layout.frame_bytes)),
                dtype="float32",
                always_2d=True,
                samplerate=layout.rate,
                channels=layout.channels,
                subtype=layout.subtype,
                endian=layout.endian,
                format="RAW",
            )
            yield block


def _get_seek_frame(file: soundfile.SoundFile, start_frame: int, frame_count: int) -> int:
    """Return the frame at which decoding must begin for the samples from `start_frame` to be correct."""
    if not file.seekable():
        return 0
    if file.format == "MP3":
        return max(0, start_frame - _MP3_PREROLL_SECONDS * file.samplerate)
    if file.subtype == "VORBIS":  # libsndfile corrupts the block after a seek, and seeks wrongly in the last page
        return max(0, min(start_frame - _MAX_VORBIS_BLOCK_FRAMES, frame_count - _MAX_VORBIS_PAGE_FRAMES))
    return start_frame


@contextlib.contextmanager
def _open_sound_file(path: str) -> Iterator[soundfile.SoundFile]:
    """Open a file for decoding, and convert errors in opening or reading it to `FileError`."""
    try:
        with soundfile.SoundFile(path if os.name == "nt" else os.fsencode(path)) as file:
            yield file
    except soundfile.LibsndfileError as error:
        with convert_read_errors(path):
            open(path, "rb").close()  # libsndfile does not say which system error occurred
        reason = error.error_string.removeprefix("Error : ").rstrip(". ")
        raise FileError(path, f"the file is damaged, cut short or not audio ({reason})", EXPORT_REMEDY) from None
