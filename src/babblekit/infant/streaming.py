"""Segmentation into utterances of audio that arrives in chunks, as from a microphone."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import soxr

from babblekit.config.infant import ExposureConfig
from babblekit.corpus.polarity import PolarityEstimator
from babblekit.corpus.scaling import infer_array_scale
from babblekit.ear.vad import Span
from babblekit.errors import validate_range
from babblekit.features.dsp import SAMPLE_RATE, require_finite, to_mono

SpeechFinder = Callable[[np.ndarray], list[Span]]
"""Returns the spans of speech in a waveform at 16 kHz, as `Ear.find_speech` does."""

_MIN_RATE_HZ = 1000
_MAX_RATE_HZ = 1_000_000
_BLOCK_SAMPLES = SAMPLE_RATE  # a long chunk is buffered block by block, which bounds the buffer


class StreamedUtterance(NamedTuple):
    """An utterance's span in seconds from the start of the stream, and its waveform at 16 kHz."""

    span: Span
    waveform: np.ndarray


class UtteranceStream:
    """Buffers audio until its utterances are complete.

    Args:
        config: The timing of detection and the size of the buffer, or None for the defaults.
    """

    def __init__(self, config: ExposureConfig | None = None) -> None:
        self._config = config or ExposureConfig()
        self._buffer = np.zeros(0, np.float32)
        self._discarded_sample_count = 0
        self._unsearched_sample_count = 0
        self._input_rate = SAMPLE_RATE
        self._resampler: soxr.ResampleStream | None = None
        self._full_scale_by_dtype: dict[np.dtype, float] = {}
        self._polarity_by_channel_count: dict[int, PolarityEstimator] = {}

    def normalise_chunk(self, chunk: np.ndarray, rate: int) -> np.ndarray:
        """Return `chunk` as mono float32 with full scale at 1, still at `rate`.

        The full scale can't be inferred from a quiet chunk, so the largest that was inferred for its dtype applies.
        Likewise, the polarity of the channels is estimated from all chunks so far.
        """
        full_scale = infer_array_scale(chunk)
        if chunk.dtype.kind != "f" or np.abs(chunk).max() >= 1:
            full_scale = max(full_scale, self._full_scale_by_dtype.get(chunk.dtype, 1))
            self._full_scale_by_dtype[chunk.dtype] = full_scale
        polarity = None
        if chunk.ndim == 2 and chunk.shape[1] <= len(chunk):  # `to_mono` refuses other shapes
            channel_count = chunk.shape[1]
            polarity = self._polarity_by_channel_count.setdefault(channel_count, PolarityEstimator(channel_count, rate))
        return to_mono(require_finite(chunk), rate, rate, full_scale=full_scale, polarity=polarity)

    def add_chunk(self, chunk: np.ndarray, rate: int, find_speech: SpeechFinder) -> list[StreamedUtterance]:
        """Append a normalised `chunk` with the sampling rate `rate`, and return the utterances that it completes."""
        waveform = self._resample_chunk(chunk, rate)
        utterances = []
        for start in range(0, len(waveform), _BLOCK_SAMPLES):
            block = waveform[start : start + _BLOCK_SAMPLES]
            self._buffer = np.concatenate([self._buffer, block])
            self._unsearched_sample_count += len(block)
            if self._unsearched_sample_count >= self._config.stream_interval_seconds * SAMPLE_RATE:
                utterances += self._pop_complete_utterances(find_speech)
        return utterances

    def _resample_chunk(self, chunk: np.ndarray, rate: int) -> np.ndarray:
        validate_range("rate", rate, _MIN_RATE_HZ, _MAX_RATE_HZ)
        if rate != self._input_rate:
            self._input_rate = rate
            self._resampler = None if rate == SAMPLE_RATE else soxr.ResampleStream(rate, SAMPLE_RATE, 1)
        return self._resampler.resample_chunk(chunk) if self._resampler else chunk

    def _pop_complete_utterances(self, find_speech: SpeechFinder) -> list[StreamedUtterance]:
        """Return the utterances that a pause or a full buffer has ended, and discard the audio that no other needs."""
        config = self._config
        buffer = self._buffer
        buffer_seconds = len(buffer) / SAMPLE_RATE
        pause_start = buffer_seconds - config.stream_pause_seconds
        is_full = buffer_seconds >= config.stream_buffer_seconds
        spans = find_speech(buffer)
        complete_spans = [span for span in spans if span.end <= pause_start or is_full]
        open_spans = spans[len(complete_spans) :]

        offset_seconds = self._discarded_sample_count / SAMPLE_RATE
        utterances = [
            StreamedUtterance(
                Span(offset_seconds + span.start, offset_seconds + span.end),
                buffer[round(span.start * SAMPLE_RATE) : round(span.end * SAMPLE_RATE)],
            )
            for span in complete_spans
        ]

        needed_start = min([pause_start, *(span.start - config.stream_lead_seconds for span in open_spans)])
        discard_seconds = max([0, needed_start, *(span.end for span in complete_spans)])
        discard_count = min(len(buffer), round(SAMPLE_RATE * discard_seconds))
        self._buffer = buffer[discard_count:]
        self._discarded_sample_count += discard_count
        self._unsearched_sample_count = 0
        return utterances
