"""Locate the samples of a WAV file, and distinguish harmless header errors from lost audio."""

import re
import struct
from typing import BinaryIO, NamedTuple

from babblekit.corpus.audio_errors import COPY_AGAIN_REMEDY, raise_if_truncated
from babblekit.errors import FileError

_DAMAGED_CAUSE = "the WAV header is damaged"
_CHUNK_HEADER_BYTES = 8
_CANONICAL_HEADER_BYTES = 44
_MAX_FORMAT_CHUNK_BYTES = 40
_REQUIRED_CHUNK_IDS = (b"fmt ", b"data")
_WAVE_FORMAT_EXTENSIBLE = 0xFFFE
_SUBFORMAT_OFFSET = 24
_SUBTYPES = {
    (1, 1): "PCM_U8", (1, 2): "PCM_16", (1, 3): "PCM_24", (1, 4): "PCM_32",
    (3, 4): "FLOAT", (3, 8): "DOUBLE", (6, 1): "ALAW", (7, 1): "ULAW",
}  # fmt: skip
"""libsndfile's name for each pair of a WAV format tag and the bytes in a sample."""
# A writer that can't seek back to fill in the data size leaves 0, or a number near 2 or 4 GiB.
_PLACEHOLDER_SIZES = frozenset({0, 0x7FFF0000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFE, 0xFFFFFFFF})
_SOX_PLACEHOLDER_SIZE = 0x7FFFF000  # SoX rounds this down to whole frames
_MAX_IGNORED_TRAILING_BYTES = 1024
_MAX_PADDING_BYTES = 4096
_METADATA_START = re.compile(rb"\0?(?:ID3|TAG|[\w ]{4}(?P<chunk_size>....))", re.DOTALL)


class WavLayout(NamedTuple):
    """The position and encoding of the samples in an uncompressed WAV file.

    Attributes:
        rate: The sampling rate in Hz.
        channels: The number of channels.
        subtype: libsndfile's name for the sample encoding.
        endian: "BIG" or "LITTLE".
        data_offset: The byte at which the samples start.
        frame_bytes: The size of one sample of every channel.
        frames: The number of samples in each channel.
        has_header_errors: Whether a size or the padding in the header is wrong, so that decoders can't rely on it.
    """

    rate: int
    channels: int
    subtype: str
    endian: str
    data_offset: int
    frame_bytes: int
    frames: int
    has_header_errors: bool


def read_wav_layout(path: str, file: BinaryIO, file_size: int, header: bytes) -> WavLayout | None:
    """Validate a WAV file that is positioned after `header`, its first 12 bytes. Return None if it is compressed.

    Raises:
        FileError: The file is truncated, or its header is damaged.
        struct.error: The file ends inside its header.
    """
    byte_order = ">" if header.startswith(b"RIFX") else "<"
    format_chunk, declared_bytes, lacks_pad_byte = _seek_data(path, file, file_size, byte_order)
    format_tag, channels, rate, byte_rate, block_align, bits = struct.unpack_from(byte_order + "HHIIHH", format_chunk)
    if format_tag == _WAVE_FORMAT_EXTENSIBLE:  # the subformat GUID starts with the actual format tag
        (format_tag,) = struct.unpack_from(byte_order + "H", format_chunk, _SUBFORMAT_OFFSET)
    if not channels:
        raise FileError(path, _DAMAGED_CAUSE, COPY_AGAIN_REMEDY)

    # The bit depth outranks a block alignment that contradicts it, except for 24-bit samples in 32-bit words.
    has_padded_samples = bits == 24 and block_align == 4 * channels and byte_rate == rate * block_align
    sample_bytes = block_align // channels if has_padded_samples or not bits else (bits + 7) // 8
    subtype = _SUBTYPES.get((format_tag, sample_bytes))
    frame_bytes = channels * sample_bytes if subtype else block_align
    data_offset = file.tell()
    bytes_per_second = rate * frame_bytes if subtype else byte_rate
    data_bytes = _measure_data(path, file, file_size, declared_bytes, frame_bytes, bytes_per_second)
    if subtype is None:
        return None

    _, riff_size = struct.unpack_from(byte_order + "4sI", header)
    has_header_errors = (
        lacks_pad_byte
        or not bits
        or (block_align, byte_rate, declared_bytes) != (frame_bytes, bytes_per_second, data_bytes)
        or _CHUNK_HEADER_BYTES + riff_size < data_offset + data_bytes
    )
    endian = "BIG" if byte_order == ">" else "LITTLE"
    frame_count = data_bytes // frame_bytes
    return WavLayout(rate, channels, subtype, endian, data_offset, frame_bytes, frame_count, has_header_errors)


def _seek_data(path: str, file: BinaryIO, file_size: int, byte_order: str) -> tuple[bytes, int, bool]:
    """Seek to the first sample.

    Returns:
        The content of the `fmt ` chunk, the declared size of the data in bytes, and whether a pad byte was missing.
    """
    format_chunk = b""
    rf64_data_size = None
    lacks_pad_byte = False
    while True:
        chunk_id, chunk_size = struct.unpack(byte_order + "4sI", file.read(_CHUNK_HEADER_BYTES))
        if chunk_id == b"data":
            return format_chunk, rf64_data_size or chunk_size, lacks_pad_byte
        chunk_end = file.tell() + chunk_size
        if chunk_id == b"fmt ":
            format_chunk = file.read(min(chunk_size, _MAX_FORMAT_CHUNK_BYTES))
        elif chunk_id == b"ds64":
            _, rf64_data_size = struct.unpack("<QQ", file.read(struct.calcsize("<QQ")))
        elif not any(chunk_id):
            raise FileError(path, _DAMAGED_CAUSE, COPY_AGAIN_REMEDY)
        if chunk_size % 2:  # chunks should be padded to an even size
            if _is_pad_byte_at(file, chunk_end, file_size):
                chunk_end += 1
            else:
                lacks_pad_byte = True
        file.seek(chunk_end)


def _is_pad_byte_at(file: BinaryIO, position: int, file_size: int) -> bool:
    """Return whether the byte at `position` is padding, which need not be zero, or else starts the next chunk."""
    file.seek(position)
    data = file.read(_CHUNK_HEADER_BYTES)
    if data.startswith(_REQUIRED_CHUNK_IDS):
        return False
    if data.startswith(b"\0") or data.startswith(_REQUIRED_CHUNK_IDS, 1):
        return True
    return not _is_metadata_at(file, position, file_size)


def _measure_data(
    path: str, file: BinaryIO, file_size: int, declared_bytes: int, frame_bytes: int, bytes_per_second: int
) -> int:
    """Return the true size in bytes of the samples that start at the file's position."""
    data_offset = file.tell()
    declared_end = data_offset + declared_bytes
    actual_bytes = file_size - data_offset
    extra_bytes = actual_bytes - declared_bytes
    if not extra_bytes:
        return actual_bytes
    is_placeholder = declared_bytes in _PLACEHOLDER_SIZES or 0 <= _SOX_PLACEHOLDER_SIZE - declared_bytes < frame_bytes
    has_overflowed = extra_bytes > 0 and extra_bytes % 2**32 == 0  # the 32-bit size wraps at 4 GiB
    # Some writers give the size of the file, or of the RIFF chunk, as that of the data.
    header_sizes = (data_offset, _CANONICAL_HEADER_BYTES)
    includes_header = any(-extra_bytes in (size, size - _CHUNK_HEADER_BYTES) for size in header_sizes)
    if has_overflowed or includes_header or (is_placeholder and not _is_metadata_at(file, declared_end, file_size)):
        return actual_bytes

    raise_if_truncated(path, declared_bytes, actual_bytes, bytes_per_second)
    has_trailing_data = extra_bytes > max(frame_bytes, _MAX_IGNORED_TRAILING_BYTES)
    next_chunk_offsets = {declared_end, declared_end + declared_bytes % 2}
    if has_trailing_data and not any(_is_metadata_at(file, offset, file_size) for offset in next_chunk_offsets):
        raise FileError(
            path,
            f"the header counts {declared_bytes:,} bytes of sound but the file holds {actual_bytes:,}, "
            "as when a recorder loses power",
            "Repair the header, for instance with `sox --ignore-length IN.wav OUT.wav`",
        )
    return declared_bytes


def _is_metadata_at(file: BinaryIO, position: int, file_size: int) -> bool:
    """Return whether the bytes from `position` are a chunk, an ID3 tag or zero padding, and so not more samples."""
    remaining_bytes = file_size - position
    file.seek(position)
    data = file.read(_MAX_IGNORED_TRAILING_BYTES)
    if remaining_bytes > _MAX_IGNORED_TRAILING_BYTES and not any(data):
        return remaining_bytes <= _MAX_PADDING_BYTES and not any(file.read())
    match = _METADATA_START.match(data)
    if match is None:
        return False
    if (size_field := match["chunk_size"]) is None:  # an ID3 tag
        return True
    return min(int.from_bytes(size_field, "little"), int.from_bytes(size_field, "big")) <= remaining_bytes
