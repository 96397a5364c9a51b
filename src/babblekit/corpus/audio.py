"""`Audio`: a file that is validated once, and then read in blocks at any sampling rate."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import soxr

from babblekit.corpus import decoder, ffmpeg_decoder, limits, scaling
from babblekit.corpus.audio_errors import COPY_AGAIN_REMEDY, raise_if_truncated
from babblekit.corpus.audio_headers import AudioHeader, read_header
from babblekit.corpus.decoder import UNKNOWN_FRAME_COUNT
from babblekit.corpus.polarity import PolarityEstimator
from babblekit.corpus.text_io import convert_read_errors
from babblekit.errors import FileError
from babblekit.runtime import hashing

_POLARITY_EXCERPT_COUNT = 256
_POLARITY_EXCERPT_SECONDS = 0.25


@dataclass(frozen=True, slots=True)
class Audio:
    """An audio file. No samples are held in memory.

    Attributes:
        path: The path of the file.
        rate: Its sampling rate in Hz.
        channels: The number of channels.
        frames: The number of samples in each channel.
        header: What its header says about how to decode it.
        full_scale: The sample value that maps to 1. It exceeds 1 for a float file of 16-, 24- or 32-bit PCM values.
        channel_signs: -1 for each channel of inverted polarity and 1 for the others, once `verify_samples` has run.
        seek_index: The index for random access, if FFmpeg decodes the file.
    """

    path: str
    rate: int
    channels: int
    frames: int
    header: AudioHeader = field(default_factory=AudioHeader)
    full_scale: float = 1
    channel_signs: tuple[int, ...] | None = None
    seek_index: ffmpeg_decoder.SeekIndex | None = field(default=None, compare=False, repr=False)

    @property
    def duration(self) -> float:
        """The duration in seconds."""
        return self.frames / self.rate

    @property
    def needs_decoding(self) -> bool:
        """Whether the samples can be invalid although the header is valid. Those of integer WAV can't."""
        return self.header.layout is None or self.header.layout.subtype in ("FLOAT", "DOUBLE")

    @property
    def notes(self) -> list[str]:
        """The irregularities of the file, and the assumptions made in decoding it."""
        notes = [*self.header.notes, *(self.seek_index.notes if self.seek_index else ())]
        if self.full_scale != 1:
            notes.append(f"its samples lie far beyond 1, so {self.full_scale:,} was taken as full scale")
        return notes

    def hash_content(self) -> str:
        """Return the SHA-256 of the file's current content."""
        return hashing.hash_file(self.path)

    def read(self, rate: int, start: float = 0, end: float | None = None) -> np.ndarray:
        """Return mono float32 samples at `rate` Hz from `start` to `end` seconds, with full scale at 1."""
        return np.concatenate([np.zeros(0, np.float32), *self.iterate_blocks(rate, start, end)])

    def iterate_blocks(
        self, rate: int, start: float = 0, end: float | None = None, *, stereo: bool = False
    ) -> Iterator[np.ndarray]:
        """Yield consecutive blocks of float32 samples, with full scale at 1 and all channels in the same polarity.

        Args:
            rate: The sampling rate of the output in Hz.
            start: The time of the first sample in seconds.
            end: The time at which to stop in seconds, or None for the end of the file.
            stereo: Keep the channels of a two-channel file. Otherwise channels are averaged.

        Yields:
            Arrays of shape (n_samples,), or (n_samples, 2) if two channels are kept.
        """
        stereo = stereo and self.channels == 2
        resampler = None if rate == self.rate else soxr.ResampleStream(self.rate, rate, 2 if stereo else 1)
        start_frame = max(0, round(start * self.rate))
        end_frame = self.frames if end is None else min(self.frames, round(end * self.rate))
        channel_signs = np.array(self._get_channel_signs(), np.float32)
        channel_weights = channel_signs / self.channels
        for block in self._decode_blocks(start_frame, end_frame):
            if self.full_scale != 1:
                block /= self.full_scale
            if self.channels == 1:
                block = block[:, 0]
            elif stereo:
                block *= channel_signs
            else:
                block = block @ channel_weights
            yield resampler.resample_chunk(block) if resampler else block
        if resampler:
            yield resampler.resample_chunk(np.zeros((0, 2) if stereo else 0, np.float32), last=True)

    def verify_samples(self) -> "Audio":
        """Decode the whole file, and return it with its true length, full scale and polarity.

        The result is memoised until the file changes.

        Raises:
            FileError: The file is damaged, truncated, empty or too long, or has non-finite samples.
        """
        return hashing.memoise_by_file_stat(self.path, Audio._scan_file, self)

    def _scan_file(self) -> "Audio":
        """Scan the file with libsndfile if that decodes all of it, and otherwise with FFmpeg."""
        if not self.header.needs_ffmpeg:
            try:
                audio = self._scan_samples(self._decode_blocks(0, self.frames))
                if not self.header.lacks_length and self.frames < UNKNOWN_FRAME_COUNT:
                    raise_if_truncated(self.path, self.frames, audio.frames, self.rate)
            except FileError:
                if not self.header.is_ogg_opus:  # libsndfile rejects the rounded timestamps of Opus copied from WebM
                    raise
            else:
                # libsndfile stops at its estimate of a missing length, which is too low for some variable bit rates.
                if not self.header.lacks_length or audio.frames < self.frames:
                    return audio
        info = ffmpeg_decoder.read_stream_info(self.path)
        scanner = ffmpeg_decoder.Scanner(self.path, info, self.header.leading_frames)
        audio = replace(self, rate=info.rate, channels=info.channels)._scan_samples(scanner.iterate_blocks())
        return replace(audio, seek_index=scanner.get_index())

    def _scan_samples(self, blocks: Iterable[np.ndarray]) -> "Audio":
        frame_count = 0
        peak = 0.0
        is_integral = True
        polarity = PolarityEstimator(self.channels, self.rate)
        for block in blocks:
            if not np.isfinite(block).all():
                seconds = (frame_count + np.isfinite(block).all(axis=1).argmin()) / self.rate
                cause = f"the audio holds NaN or infinite samples at {seconds:.3f} s"
                raise FileError(self.path, cause, COPY_AGAIN_REMEDY)
            peak = max(peak, float(np.abs(block).max()))
            if peak > scaling.MAX_PEAK:
                raise FileError(self.path, "the samples lie far beyond full scale", COPY_AGAIN_REMEDY)
            is_integral = is_integral and scaling.is_integral(block)
            polarity.add_block(block)
            frame_count += len(block)
            _validate_length(self.path, frame_count, self.rate)
        _validate_length(self.path, frame_count, self.rate)
        full_scale = scaling.infer_float_scale(peak, is_integral)
        return replace(self, frames=frame_count, full_scale=full_scale, channel_signs=polarity.estimate_signs())

    def _get_channel_signs(self) -> tuple[int, ...]:
        """Return `channel_signs`. For integer WAV, which validation does not decode, they are estimated on demand."""
        if self.channel_signs or self.channels == 1:
            return self.channel_signs or (1,)
        with convert_read_errors(self.path):
            return hashing.memoise_by_file_stat(self.path, Audio._estimate_channel_signs, self)

    def _estimate_channel_signs(self) -> tuple[int, ...]:
        """Estimate the polarity from evenly spaced excerpts, or from all samples if the file is short or they are 0."""
        polarity = PolarityEstimator(self.channels, self.rate)
        excerpt_frames = round(_POLARITY_EXCERPT_SECONDS * self.rate)
        stride = self.frames // _POLARITY_EXCERPT_COUNT
        if stride > excerpt_frames:
            for start_frame in range(0, self.frames - excerpt_frames, stride):
                for block in self._decode_blocks(start_frame, start_frame + excerpt_frames):
                    polarity.add_block(block)
        if not polarity.has_signal:
            for block in self._decode_blocks(0, self.frames):
                polarity.add_block(block)
        return polarity.estimate_signs()

    def _decode_blocks(self, start_frame: int, end_frame: int) -> Iterator[np.ndarray]:
        if self.seek_index:
            return ffmpeg_decoder.decode_blocks(self.path, self.seek_index, start_frame, end_frame)
        return decoder.decode_blocks(self.path, self.header.layout, start_frame, end_frame, frame_count=self.frames)


def inspect_audio(path: str) -> Audio:
    """Return an audio file as its header describes it. If it `needs_decoding`, call `verify_samples` before use.

    Raises:
        FileError: The file is unreadable or truncated, or its rate or length is outside the limits.
    """
    with convert_read_errors(path):
        header = read_header(path)
    if layout := header.layout:
        audio = Audio(path, layout.rate, layout.channels, layout.frames, header)
    else:
        audio = _inspect_stream(path, header)
    if not limits.MIN_RATE_HZ <= audio.rate <= limits.MAX_RATE_HZ:
        remedy = f"Resample it to within {limits.MIN_RATE_HZ:,} to {limits.MAX_RATE_HZ:,} Hz"
        raise FileError(path, f"the sampling rate is {audio.rate:,} Hz", remedy)
    if audio.frames < UNKNOWN_FRAME_COUNT and not header.lacks_length:
        _validate_length(path, audio.frames, audio.rate)
    return audio


def _inspect_stream(path: str, header: AudioHeader) -> Audio:
    """Open a file with libsndfile or, failing that, with FFmpeg."""
    if not header.needs_ffmpeg:
        with contextlib.suppress(FileError):
            return Audio(path, *decoder.read_stream_info(path), header)
    return Audio(path, *ffmpeg_decoder.read_stream_info(path), header._replace(needs_ffmpeg=True))


def _validate_length(path: str, frame_count: int, rate: int) -> None:
    if not frame_count:
        raise FileError(path, "the audio file holds no samples", COPY_AGAIN_REMEDY)
    if frame_count > limits.MAX_HOURS * 3600 * rate:
        raise FileError(path, f"the recording is over the limit of {limits.MAX_HOURS} hours", "Split it")
