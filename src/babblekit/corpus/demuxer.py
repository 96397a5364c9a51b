"""Read the packets of a file's audio track with FFmpeg, which is given access to nothing but that file."""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from babblekit.corpus.decoder import EXPORT_REMEDY
from babblekit.corpus.text_io import convert_read_errors
from babblekit.errors import FileError

if TYPE_CHECKING:
    import av

# Playlists and concatenation scripts are not among these formats, and no protocol is called "none".
_OPEN_OPTIONS = {
    "format_whitelist": "mov,matroska,ogg,aac,mp3,amr,asf,caf,wav,w64,aiff,flac,avi,mpeg,mpegts",
    "protocol_whitelist": "none",
}
_SEEK_MARGINS_SECONDS = (1, 30)  # a seek can be imprecise, so it aims before the packet
_MAX_IDLE_DEMUXERS = 4

_idle_demuxers: list[Demuxer] = []
_idle_demuxers_lock = threading.Lock()


@contextlib.contextmanager
def convert_ffmpeg_errors(path: str) -> Iterator[None]:
    """Convert FFmpeg's and the operating system's errors in the block to a `FileError` that names `path`."""
    import av

    with convert_read_errors(path):
        try:
            yield
        except av.FFmpegError as error:
            cause = f"the file is damaged, cut short or not audio ({error.strerror})"
            raise FileError(path, cause, EXPORT_REMEDY) from None


class Demuxer:
    """An open file and its main audio track. One thread may use it at a time.

    Attributes:
        file_state: Identifies the version of the file that was opened.
        container: The open file.
        format_name: The first of FFmpeg's names for its format, such as "mov" for MP4.
        stream: Its main audio track.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self.file_state = _get_file_state(path)
        self._open_container()

    def _open_container(self) -> None:
        import av

        with contextlib.ExitStack() as stack:
            # A file that is opened by descriptor has no name, so that FFmpeg identifies it by content alone.
            named_file = stack.enter_context(open(self._path, "rb", buffering=0))
            file = stack.enter_context(open(named_file.fileno(), "rb", closefd=False))
            self.container = stack.enter_context(av.open(file, "r", container_options=_OPEN_OPTIONS))
            self.format_name, *_ = self.container.format.name.split(",")
            if not self.container.streams.audio:
                raise FileError(self._path, "the file has no audio track", "Move it out of the corpus")
            self.stream = cast("av.AudioStream", self.container.streams.best("audio"))
            if self.stream is None or self.stream.codec_context is None:
                raise FileError(self._path, "there is no decoder for its audio track", EXPORT_REMEDY)
            for stream in self.container.streams:
                if stream.index != self.stream.index:
                    stream.discard = av.stream.Discard.all
            self._resources = stack.pop_all()
        self._is_at_start = True

    def close(self) -> None:
        """Close the file."""
        self._resources.close()

    def create_decoder(self) -> av.AudioCodecContext:
        """Return a decoder in its initial state. Flushing a used one would not reset its noise generator."""
        import av

        source = self.stream.codec_context
        decoder = cast("av.AudioCodecContext", av.CodecContext.create(source.codec))
        decoder.extradata = source.extradata
        decoder.sample_rate = source.sample_rate
        if source.channels:
            decoder.layout = source.layout
        decoder.options = {"block_align": str(source.block_align), "b": str(source.bit_rate or 0)}
        return decoder

    def iterate_packets(self) -> Iterator[av.Packet]:
        """Return the packets from the start of the track. The last is empty, and flushes a decoder."""
        if not self._is_at_start:  # a seek would lose the number of priming samples
            self.close()
            self._open_container()
        self._is_at_start = False
        return self.container.demux(self.stream)

    def iterate_packets_from(self, byte_position: int, timestamp: int) -> Iterator[av.Packet]:
        """Return the packets from the first at `byte_position`, whose `timestamp` is in the track's time base."""
        import av

        self._is_at_start = False
        for margin_seconds in _SEEK_MARGINS_SECONDS:
            with contextlib.suppress(av.FFmpegError):
                margin = round(margin_seconds / float(self.stream.time_base or 1))
                self.container.seek(timestamp - margin, stream=self.stream, any_frame=True)
                packets = self.container.demux(self.stream)
                packet = next((packet for packet in packets if (packet.pos or 0) >= byte_position), None)
                if packet is not None and packet.pos == byte_position:
                    return itertools.chain([packet], packets)
        return itertools.dropwhile(lambda packet: packet.pos != byte_position, self.iterate_packets())


@contextlib.contextmanager
def open_demuxer(path: str, *, keep_open: bool = False) -> Iterator[Demuxer]:
    """Open a file, and convert errors in opening or reading it to `FileError`.

    Args:
        path: The file.
        keep_open: Keep the demuxer for a later call. Opening a file, or the first seek, takes time in proportion to
            its length, so reopening a long file for each excerpt would take quadratic time.
    """
    with convert_ffmpeg_errors(path), contextlib.ExitStack() as stack:
        demuxer = _pop_idle_demuxer(path) or Demuxer(path)
        stack.callback(demuxer.close)
        yield demuxer
        if keep_open:
            stack.pop_all()
            with _idle_demuxers_lock:
                _idle_demuxers.append(demuxer)
                if len(_idle_demuxers) > _MAX_IDLE_DEMUXERS:
                    _idle_demuxers.pop(0).close()


def _pop_idle_demuxer(path: str) -> Demuxer | None:
    file_state = _get_file_state(path)
    with _idle_demuxers_lock:
        for index, demuxer in enumerate(_idle_demuxers):
            if demuxer.file_state == file_state:
                return _idle_demuxers.pop(index)
    return None


def _get_file_state(path: str) -> tuple[int | str, ...]:
    stat = os.stat(path)
    # A forked process must not use its parent's demuxers, whose file positions it shares.
    return os.path.abspath(path), stat.st_size, stat.st_mtime_ns, os.getpid()
