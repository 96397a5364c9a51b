"""Identify MP3 and raw AAC (ADTS) files, and detect MP3 files that are truncated or concatenated."""

import re
from typing import BinaryIO, NamedTuple

from babblekit.corpus.audio_errors import COPY_AGAIN_REMEDY, create_concatenation_error
from babblekit.errors import FileError

_ID3V1_TAG_BYTES = 128
_ID3V2_HEADER_BYTES = 10
_ID3V2_SIZE_FIELD = slice(6, 10)  # big-endian, with seven bits in each byte
_MP3_PROBE_BYTES = 64
_MP3_SYNC = re.compile(rb"\xff[\xe2-\xe7\xf2-\xf7\xfa-\xfd]")
_ADTS_SYNC = re.compile(rb"\xff[\xf0\xf1\xf8\xf9]")  # raw AAC
# The Xing header has flags, the frame count and the byte count.
_XING_HEADER = re.compile(rb"(?:Xing|Info)\0{3}[\x03\x07\x0b\x0f]....(?P<byte_count>....)", re.DOTALL)
_XING_FRAME_COUNT_FLAG = re.compile(rb"(?:Xing|Info)\0{3}[\x01\x03\x05\x07\x09\x0b\x0d\x0f]")
_VBRI_OFFSET = 36  # Fraunhofer's header, which libsndfile decodes as a frame of silence
_MP3_TAIL_BYTES = 8192
_MIN_MP3_CHAIN_FRAMES = 3  # a sync word alone can occur by chance
_MPEG1_VERSION = 3
_LAYER3 = 1
_MPEG1_BIT_RATES_KBPS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG2_BIT_RATES_KBPS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
_MP3_RATES_BY_VERSION = {3: (44_100, 48_000, 32_000), 2: (22_050, 24_000, 16_000), 0: (11_025, 12_000, 8000)}


class Mp3Header(NamedTuple):
    """Whether an MP3 file lacks a Xing header that gives its length, and the samples in its VBRI frame, if any."""

    lacks_length: bool
    vbri_frames: int


def is_adts(file: BinaryIO) -> bool:
    """Return whether a file is raw AAC."""
    return bool(_ADTS_SYNC.match(_skip_id3_tags(file, 0)))


def read_mp3_header(path: str, file: BinaryIO, file_size: int) -> Mp3Header | None:
    """Return None unless a file is MP3.

    Raises:
        FileError: A frame follows the bytes that the Xing header counts, or there is no such header and the last
            frame is incomplete.
    """
    frame = _skip_id3_tags(file, 0)
    if not _MP3_SYNC.match(frame):
        return None
    xing_header = _XING_HEADER.search(frame)
    if xing_header and _MP3_SYNC.match(_skip_id3_tags(file, file.tell() + int.from_bytes(xing_header["byte_count"]))):
        raise create_concatenation_error(path)
    if _XING_FRAME_COUNT_FLAG.search(frame):
        return Mp3Header(lacks_length=False, vbri_frames=0)
    file.seek(max(0, file_size - _MP3_TAIL_BYTES))
    if _ends_inside_frame(file.read(), frame[:2]):
        raise FileError(path, "the file is cut short: it ends inside an MP3 frame", COPY_AGAIN_REMEDY)
    vbri_frames = _count_frame_samples(frame) if frame.startswith(b"VBRI", _VBRI_OFFSET) else 0
    return Mp3Header(lacks_length=True, vbri_frames=vbri_frames)


def _skip_id3_tags(file: BinaryIO, position: int) -> bytes:
    """Seek past any ID3 tags at `position`, and return the first bytes that follow them."""
    while True:
        file.seek(position)
        data = file.read(_MP3_PROBE_BYTES)
        if data.startswith(b"ID3"):
            tag_size = sum(byte << 7 * (3 - index) for index, byte in enumerate(data[_ID3V2_SIZE_FIELD]))
            position += _ID3V2_HEADER_BYTES + tag_size
        elif data.startswith(b"TAG"):
            position += _ID3V1_TAG_BYTES
        else:
            file.seek(position)
            return data


def _ends_inside_frame(tail: bytes, sync_word: bytes) -> bool:
    """Return whether the first chain of consecutive frames in `tail` runs past its end."""
    for match in re.finditer(re.escape(sync_word), tail):
        position = match.start()
        frame_count = 0
        while tail.startswith(sync_word, position) and (size := _measure_frame(tail[position : position + 3])):
            position += size
            frame_count += 1
        if frame_count >= _MIN_MP3_CHAIN_FRAMES:
            return position > len(tail)
    return False


def _count_frame_samples(header: bytes) -> int:
    return 1152 if header[1] >> 3 & 3 == _MPEG1_VERSION else 576


def _measure_frame(header: bytes) -> int:
    """Return the bytes in the Layer III frame that starts with `header`, or 0 if unknown (ISO/IEC 11172-3, 13818-3)."""
    _, format_byte, rate_byte = header.ljust(3, b"\0")
    version = format_byte >> 3 & 3
    rates = _MP3_RATES_BY_VERSION[version]
    rate_index = rate_byte >> 2 & 3
    bit_rate_kbps = (_MPEG1_BIT_RATES_KBPS if version == _MPEG1_VERSION else _MPEG2_BIT_RATES_KBPS)[rate_byte >> 4]
    if format_byte >> 1 & 3 != _LAYER3 or rate_index >= len(rates) or not bit_rate_kbps:
        return 0
    padding_bytes = rate_byte >> 1 & 1
    return _count_frame_samples(header) * bit_rate_kbps * 1000 // (8 * rates[rate_index]) + padding_bytes
