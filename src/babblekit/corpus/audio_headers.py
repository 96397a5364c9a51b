"""Identify audio files by their content, and detect truncated and concatenated ones, which decoders read silently."""

import io
import os
import re
import struct
from typing import BinaryIO, NamedTuple

from babblekit.corpus import container_headers
from babblekit.corpus.audio_errors import COPY_AGAIN_REMEDY, create_concatenation_error, raise_if_truncated
from babblekit.corpus.mpeg_headers import is_adts, read_mp3_header
from babblekit.corpus.wav_header import WavLayout, read_wav_layout
from babblekit.errors import FileError

# RIFF (WAV) and IFF (AIFF) files start with a signature, a size and a form type, of four bytes each.
_FILE_HEADER_BYTES = 12
_CHUNK_HEADER_BYTES = 8

_SPHERE_HEADER_BYTES = 1024

# Fields of an Ogg page header (RFC 3533).
_OGG_FLAGS_OFFSET = 5
_OGG_END_OF_STREAM_FLAG = 4
_OGG_SERIAL_FIELD = slice(14, 18)
_OGG_SEGMENT_COUNT_OFFSET = 26
_OGG_HEADER_BYTES = 27
_OGG_PROBE_BYTES = 64
_MAX_OGG_PAGE_BYTES = 65_536


class AudioHeader(NamedTuple):
    """What a header says about how to decode its file.

    Attributes:
        layout: The position and encoding of the samples, for uncompressed WAV only.
        needs_ffmpeg: Whether the format is known to be one that libsndfile lacks.
        is_ogg_opus: Whether the file is Ogg Opus.
        lacks_length: Whether the file is MP3 without a Xing header, so that libsndfile only estimates its length.
        leading_frames: The frames of silence by which FFmpeg must be delayed to start where libsndfile does.
        notes: Irregularities to report.
    """

    layout: WavLayout | None = None
    needs_ffmpeg: bool = False
    is_ogg_opus: bool = False
    lacks_length: bool = False
    leading_frames: int = 0
    notes: tuple[str, ...] = ()


def read_header(path: str) -> AudioHeader:
    """Identify a file, whatever its extension, and check that it can be read in full.

    Raises:
        FileError: The file is empty, truncated or concatenated, or its header is damaged.
    """
    with open(path, "rb", buffering=io.DEFAULT_BUFFER_SIZE) as file:  # an explicit size saves a system call
        file_size = os.fstat(file.fileno()).st_size
        if not file_size:
            raise FileError(path, "the audio file is empty (0 bytes)", COPY_AGAIN_REMEDY)
        try:
            return _parse_header(path, file, file_size)
        except struct.error:
            cause = "the file is cut short: it ends inside a header"
            raise FileError(path, cause, COPY_AGAIN_REMEDY) from None


def _parse_header(path: str, file: BinaryIO, file_size: int) -> AudioHeader:
    header = file.read(_FILE_HEADER_BYTES)
    if header.startswith((b"RIFF", b"RIFX", b"RF64")) and header.startswith(b"WAVE", _CHUNK_HEADER_BYTES):
        return AudioHeader(read_wav_layout(path, file, file_size, header))
    if header.startswith(b"FORM"):
        _, form_size = struct.unpack_from(">4sI", header)
        raise_if_truncated(path, _CHUNK_HEADER_BYTES + form_size - 1, file_size)  # the final pad byte may be missing
    elif header.startswith(b"NIST_1A"):
        _validate_sphere(path, header + file.read(_SPHERE_HEADER_BYTES - _FILE_HEADER_BYTES), file_size)
    elif header.startswith(b"OggS"):
        return _read_ogg_header(path, file, file_size)
    elif container := container_headers.identify_container(header):
        file.seek(0)
        container.validate(path, file, file_size)
        return AudioHeader(needs_ffmpeg=container.needs_ffmpeg)
    elif mp3_header := read_mp3_header(path, file, file_size):
        return AudioHeader(lacks_length=mp3_header.lacks_length, leading_frames=mp3_header.vbri_frames)
    elif is_adts(file):
        return AudioHeader(needs_ffmpeg=True)
    return AudioHeader()


def _validate_sphere(path: str, header: bytes, file_size: int) -> None:
    """Raise a `FileError` if a NIST SPHERE file is compressed or truncated."""
    if b"shorten" in header:
        raise FileError(path, "this SPHERE file is compressed with shorten", "Convert it with `sph2pipe -f wav`")
    fields = {name: int(value) for name, value in re.findall(rb"(\w+) -(?:i|s\d+) (\d+)", header)}
    frame_bytes = fields.get(b"channel_count", 1) * fields.get(b"sample_n_bytes", 1)
    declared_bytes = fields.get(b"sample_count", 0) * frame_bytes
    bytes_per_second = fields.get(b"sample_rate", 0) * frame_bytes
    raise_if_truncated(path, declared_bytes, file_size - _SPHERE_HEADER_BYTES, bytes_per_second)


def _read_ogg_header(path: str, file: BinaryIO, file_size: int) -> AudioHeader:
    """Raise a `FileError` unless the last page is complete and belongs to the stream that the first page begins."""
    file.seek(0)
    first_page = file.read(_OGG_PROBE_BYTES)
    file.seek(max(0, file_size - _MAX_OGG_PAGE_BYTES))
    tail = file.read()
    last_page = tail[max(0, tail.rfind(b"OggS\0")) :]
    if not _is_complete_ogg_page(last_page):
        raise FileError(path, "the file is cut short: it ends inside an Ogg page", COPY_AGAIN_REMEDY)
    if last_page[_OGG_SERIAL_FIELD] != first_page[_OGG_SERIAL_FIELD]:
        raise create_concatenation_error(path)
    has_end_flag = last_page[_OGG_FLAGS_OFFSET] & _OGG_END_OF_STREAM_FLAG
    notes = () if has_end_flag else ("its Ogg stream has no end flag, so check that the recording is complete",)
    return AudioHeader(is_ogg_opus=b"OpusHead" in first_page, notes=notes)


def _is_complete_ogg_page(page: bytes) -> bool:
    if len(page) <= _OGG_HEADER_BYTES:
        return False
    body_offset = _OGG_HEADER_BYTES + page[_OGG_SEGMENT_COUNT_OFFSET]
    segment_sizes = page[_OGG_HEADER_BYTES:body_offset]
    return len(page) >= body_offset + sum(segment_sizes)
