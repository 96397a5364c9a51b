"""Check that the sizes in a media container agree with its file. FFmpeg and libsndfile skip what is missing."""

import re
import struct
import uuid
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from babblekit.corpus.audio_errors import COPY_AGAIN_REMEDY, create_concatenation_error, raise_if_truncated
from babblekit.errors import FileError

_MIN_PLACEHOLDER_SIZE = 2**62  # a writer that can't seek back leaves the largest signed or unsigned 64-bit size
_RIFF_HEADER = struct.Struct("<4sI")
_RIFF_PLACEHOLDER_SIZE = 0xFFFFFFFF
_W64_HEADER = struct.Struct("<16sQ")
_CAF_FILE_HEADER_BYTES = 8
_CAF_CHUNK_HEADER = struct.Struct(">4sq")

# ISO/IEC 14496-12, which MP4, M4A, MOV and 3GP share.
_BOX_HEADER = struct.Struct(">I4s")
_BOX_LARGE_SIZE = struct.Struct(">Q")
_BOX_LARGE_SIZE_MARKER = 1
_MEDIA_BOX_TYPES = (b"moov", b"moof", b"mdat")

_ASF_PROBE_BYTES = 1 << 16
_ASF_FILE_PROPERTIES_GUID = uuid.UUID("8CABDCA1-A947-11CF-8EE4-00C00C205365").bytes_le
_ASF_SIZE_AND_FLAGS = struct.Struct("<40xQ40xI")
_ASF_BROADCAST_FLAG = 1  # the size is then invalid

_TS_SYNC_BYTE = b"G"
_TS_PACKET_BYTES = 188
_M2TS_PACKET_BYTES = 192  # camcorders prefix a timestamp

# Matroska and WebM (RFC 9559).
_EBML_ID = 0x1A45DFA3
_SEGMENT_ID = 0x18538067
_CLUSTER_ID = 0x1F43B675
_LEAF_IDS = frozenset({
    0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1941A469, 0x1043A770, 0x1254C367,  # children of the segment
    0xE7, 0x5854, 0xA7, 0xAB, 0xA3, 0xA0, 0xAF,  # children of a cluster
    0xEC, 0xBF, _EBML_ID,  # padding, checksums and the file's header
})  # fmt: skip
_MAX_ELEMENT_HEADER_BYTES = 12


class Container(NamedTuple):
    """A container format.

    Attributes:
        signature: Matches the start of its files.
        validate: Takes the path, the file at position 0 and its size, and raises `FileError` or `struct.error`.
        needs_ffmpeg: Whether libsndfile lacks the format.
    """

    signature: re.Pattern[bytes]
    validate: Callable[[str, BinaryIO, int], None]
    needs_ffmpeg: bool


def identify_container(header: bytes) -> Container | None:
    """Return the container of a file that starts with the 12 bytes of `header`, or None if it is none of these."""
    return next((container for container in _CONTAINERS if container.signature.match(header)), None)


def _validate_w64(path: str, file: BinaryIO, file_size: int) -> None:
    _, declared_size = _W64_HEADER.unpack(file.read(_W64_HEADER.size))
    if declared_size < _MIN_PLACEHOLDER_SIZE:
        raise_if_truncated(path, declared_size, file_size)


def _validate_avi(path: str, file: BinaryIO, file_size: int) -> None:
    while (header := file.read(_RIFF_HEADER.size)).startswith(b"RIFF"):  # a large file has several RIFF chunks
        _, size = _RIFF_HEADER.unpack(header)
        if size == _RIFF_PLACEHOLDER_SIZE:
            return
        raise_if_truncated(path, file.seek(file.tell() + size), file_size)


def _validate_caf(path: str, file: BinaryIO, file_size: int) -> None:
    position = _CAF_FILE_HEADER_BYTES
    while position + _CAF_CHUNK_HEADER.size <= file_size:
        file.seek(position)
        _, size = _CAF_CHUNK_HEADER.unpack(file.read(_CAF_CHUNK_HEADER.size))
        if size < 0:  # the data runs to the end of the file
            return
        position = file.tell() + size
        raise_if_truncated(path, position, file_size)


def _validate_mp4(path: str, file: BinaryIO, file_size: int) -> None:
    position = 0
    box_types = set()
    while position + _BOX_HEADER.size <= file_size:
        file.seek(position)
        size, box_type = _BOX_HEADER.unpack(file.read(_BOX_HEADER.size))
        if size == _BOX_LARGE_SIZE_MARKER:
            (size,) = _BOX_LARGE_SIZE.unpack(file.read(_BOX_LARGE_SIZE.size))
        if box_type == b"moov" and box_type in box_types:
            raise create_concatenation_error(path)
        box_types.add(box_type)
        if size < _BOX_HEADER.size:  # the box runs to the end of the file
            break
        position += size
        if box_type in _MEDIA_BOX_TYPES:  # some phones append data that is not a box
            raise_if_truncated(path, position, file_size)
    if b"moov" not in box_types:
        cause = "the file is cut short: it lacks its index (the moov box), as when a recording is interrupted"
        raise FileError(path, cause, COPY_AGAIN_REMEDY)


def _validate_asf(path: str, file: BinaryIO, file_size: int) -> None:
    header = file.read(_ASF_PROBE_BYTES)
    if (offset := header.find(_ASF_FILE_PROPERTIES_GUID)) >= 0:
        declared_size, flags = _ASF_SIZE_AND_FLAGS.unpack_from(header, offset)
        if not flags & _ASF_BROADCAST_FLAG:
            raise_if_truncated(path, declared_size, file_size)


def _validate_matroska(path: str, file: BinaryIO, file_size: int) -> None:
    """Visit every block, since a browser leaves the sizes of the segment and of its clusters unknown."""
    position = 0
    segment_end = file_size
    while position < segment_end:
        file.seek(position)
        header = file.read(_MAX_ELEMENT_HEADER_BYTES).ljust(_MAX_ELEMENT_HEADER_BYTES, b"\0")
        element_id, size, header_bytes = _parse_element_header(header)
        if element_id == _EBML_ID and position:
            raise create_concatenation_error(path)
        element_end = position + header_bytes + (size or 0)
        if element_id in (_SEGMENT_ID, _CLUSTER_ID):
            position += header_bytes
        elif element_id in _LEAF_IDS and size is not None:
            position = element_end
        else:
            raise FileError(path, f"the file is damaged or cut short at byte {position:,}", COPY_AGAIN_REMEDY)
        raise_if_truncated(path, element_end, file_size)
        if element_id == _SEGMENT_ID and size is not None:
            segment_end = element_end
    file.seek(position)
    if file.read(4) == _EBML_ID.to_bytes(4):
        raise create_concatenation_error(path)


def _parse_element_header(header: bytes) -> tuple[int, int | None, int]:
    """Return an EBML element's ID, its size or None if that is unknown, and the length of the two fields.

    Each field has as many further bytes as it has leading zero bits (RFC 8794).
    """
    id_bytes = 9 - header[0].bit_length()
    size_bytes = 9 - header[id_bytes].bit_length()
    size_mask = (1 << 7 * size_bytes) - 1
    size = int.from_bytes(header[id_bytes : id_bytes + size_bytes]) & size_mask
    return int.from_bytes(header[:id_bytes]), None if size == size_mask else size, id_bytes + size_bytes


def _validate_transport_stream(path: str, file: BinaryIO, file_size: int) -> None:
    packet_bytes = _TS_PACKET_BYTES if file.read(1) == _TS_SYNC_BYTE else _M2TS_PACKET_BYTES
    if file_size % packet_bytes:
        raise FileError(path, "the file is cut short: it ends inside a transport packet", COPY_AGAIN_REMEDY)


def _skip_validation(path: str, file: BinaryIO, file_size: int) -> None:
    """Accept a stream whose header has no size. Decoding detects an incomplete last packet."""


_CONTAINERS = (
    Container(re.compile(rb"riff\x2e\x91"), _validate_w64, needs_ffmpeg=False),
    Container(re.compile(rb"caff"), _validate_caf, needs_ffmpeg=False),
    Container(re.compile(rb"RIFF....AVI ", re.DOTALL), _validate_avi, needs_ffmpeg=True),
    Container(re.compile(rb"....(?:ftyp|moov|mdat|wide)", re.DOTALL), _validate_mp4, needs_ffmpeg=True),
    Container(re.compile(rb"\x30\x26\xb2\x75"), _validate_asf, needs_ffmpeg=True),
    Container(re.compile(rb"\x1a\x45\xdf\xa3"), _validate_matroska, needs_ffmpeg=True),
    Container(re.compile(rb"(?:....)?G\x40[\0\x11]", re.DOTALL), _validate_transport_stream, needs_ffmpeg=True),
    Container(re.compile(rb"#!AMR|\0\0\x01\xba"), _skip_validation, needs_ffmpeg=True),  # AMR, MPEG program stream
)
