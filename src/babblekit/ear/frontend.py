"""The front end of the signal chain: from a recording to its utterances, each with its pitch, timbre and rhythm."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from babblekit.config.ear import KEY_CHILD_LABELS, EarHyperparameters
from babblekit.corpus import speaker_codes
from babblekit.corpus.records import Recording, Turn
from babblekit.ear import binaural, router, separation, vad
from babblekit.ear.separation import Source
from babblekit.ear.vad import Detector, Span
from babblekit.features.dsp import SAMPLE_RATE
from babblekit.features.mfcc import N_CEPSTRA, mfcc
from babblekit.runtime import parallel

_VAD_BLOCK_SAMPLES = 1024 * vad.FRAME_LENGTH
_VAD_OVERLAP_FRAMES = 64  # Silero VAD is recurrent, so each block starts with the end of the previous one
_KEY_CHILD_SPEAKER = "(key child)"
_DEFAULT_CONFIG = EarHyperparameters()


class Utterance(NamedTuple):
    """The speech of one source in one span. Two simultaneous sources give two utterances with the same span.

    Attributes:
        start: Seconds from the start of the recording.
        end: Seconds from the start of the recording.
        speaker: The label of its turn, or else the recording's speaker.
        delay: The interaural time difference (ITD) of its source, in seconds.
        pitch_hz: The median f0, or 0 if no frame is voiced.
        timbre: The mean MFCCs of the louder half of its frames, without the energy term.
        rhythm: The values of `router.RHYTHM_METRICS`.
        rhythm_seconds: The seconds of speech on which `rhythm` was measured, or 0 if it could not be.
    """

    start: float
    end: float
    speaker: str
    delay: float
    pitch_hz: float
    timbre: list[float]
    rhythm: list[float]
    rhythm_seconds: float

    @property
    def seconds(self) -> float:
        """The duration."""
        return self.end - self.start

    def get_rhythm(self) -> router.Rhythm:
        """Return `rhythm` and `rhythm_seconds` in the router's form."""
        return router.Rhythm(np.array(self.rhythm), self.rhythm_seconds)


@dataclass(frozen=True)
class Chain:
    """The front end: binaural processing, voice activity detection (VAD) and source separation.

    Attributes:
        two_ears: Whether to use the time difference between two channels. Otherwise they are averaged.
        scene_analysis: Whether to separate sources and remove their background.
        detector: A function from a waveform at 16 kHz to the probability of speech in each frame of 512 samples.
        own_voice: The speaker labels of the key child, whose turns are excluded. With the default, the key child is
            the one that the corpus identifies.
        config: The hyperparameters, such as an ear's `config` or `{"vad": {"onset_threshold": 0.5}}`.
    """

    two_ears: bool = True
    scene_analysis: bool = True
    detector: Detector = vad.detect_speech
    own_voice: Sequence[str] = KEY_CHILD_LABELS
    config: EarHyperparameters = _DEFAULT_CONFIG

    def __post_init__(self) -> None:
        if isinstance(self.config, Mapping):
            object.__setattr__(self, "config", EarHyperparameters.from_user_values(self.config))

    def overhear(self, recording: Recording, jobs: int | None = 1) -> list[Utterance]:
        """Return the utterances of a recording, in order of time.

        The audio is read in blocks, once for VAD and once for source separation. Diarised turns replace VAD.
        """
        spans = self._find_spans(recording, jobs)
        excerpts = _slice_stream(self._iterate_blocks(recording), [self._get_sample_range(span) for span in spans])
        utterances_by_span = parallel.map_stream(
            lambda pair: self._describe_sources(*pair), zip(excerpts, spans, strict=True), jobs=jobs
        )
        return [utterance for utterances in utterances_by_span for utterance in utterances]

    def read_utterance(self, recording: Recording, utterance: Utterance) -> np.ndarray:
        """Return the waveform of an utterance's source, at 16 kHz."""
        span = Span(utterance.start, utterance.end)
        start, end = self._get_sample_range(span)
        blocks = self._iterate_blocks(recording, start / SAMPLE_RATE, end / SAMPLE_RATE)
        sources = self._extract_sources(np.concatenate(list(blocks), axis=1), span)
        return min(sources, key=lambda source: abs(source.itd - utterance.delay)).samples

    def _find_spans(self, recording: Recording, jobs: int | None) -> list[Span]:
        if recording.turns:
            spans = self._convert_turns(recording)
        else:
            spans = vad.find_spans(self._compute_speech_probabilities(recording, jobs), self.config.vad)
        return [
            Span(span.start, min(span.end, recording.duration), span.speaker or recording.speaker) for span in spans
        ]

    def _convert_turns(self, recording: Recording) -> list[Span]:
        """Return the spans of a recording's turns, without the key child, electronic voices and faint speech."""
        turns = recording.turns
        excluded_labels = set(self.own_voice)
        if excluded_labels == set(KEY_CHILD_LABELS) and recording.key_child_turns is not None:
            turns = turns + [Turn(start, end, _KEY_CHILD_SPEAKER) for start, end, _ in recording.key_child_turns]
            excluded_labels = {_KEY_CHILD_SPEAKER}
        unused_labels = speaker_codes.LENA_NON_VOICE_CODES
        if not self.config.vad.include_faint_turns:
            unused_labels |= speaker_codes.LENA_FAINT_CODES
        turns = [turn for turn in turns if turn.speaker not in unused_labels]
        excluded_labels |= speaker_codes.ELECTRONIC_CODES
        return vad.convert_turns_to_spans(turns, excluded_labels, self.config.vad) if turns else []

    def _compute_speech_probabilities(self, recording: Recording, jobs: int | None) -> np.ndarray:
        """Run the detector over a whole recording, in overlapping blocks."""

        def detect_in_block(channels: np.ndarray) -> np.ndarray:
            samples, _ = binaural.merge_channels(channels, self.config.separation)
            return self._run_detector(samples)

        overlap_samples = _VAD_OVERLAP_FRAMES * vad.FRAME_LENGTH
        starts = range(0, max(1, int(recording.duration * SAMPLE_RATE)), _VAD_BLOCK_SAMPLES)
        sample_ranges = [(max(0, start - overlap_samples), start + _VAD_BLOCK_SAMPLES) for start in starts]
        blocks = _slice_stream(self._iterate_blocks(recording), sample_ranges)
        first_output, *later_outputs = parallel.map_stream(detect_in_block, blocks, jobs=jobs)
        return np.concatenate([first_output, *(output[_VAD_OVERLAP_FRAMES:] for output in later_outputs)])

    def _run_detector(self, samples: np.ndarray) -> np.ndarray:
        if self.detector is vad.detect_by_amplitude:  # the only built-in detector with a hyperparameter
            return vad.detect_by_amplitude(samples, self.config.vad)
        return self.detector(samples)

    def _describe_sources(self, channels: np.ndarray, span: Span) -> list[Utterance]:
        """Return an utterance for each source of speech in an excerpt."""
        sources = self._extract_sources(channels, span)
        if len(sources) > 1:  # one of them may be a localised noise
            probabilities = [self._run_detector(source.samples).mean() for source in sources]
            threshold = max(probabilities) * self.config.separation.min_speech_probability_ratio
            sources = [
                source for source, probability in zip(sources, probabilities, strict=True) if probability >= threshold
            ]
        return [describe_utterance(source.samples, span, source.itd, self.config) for source in sources]

    def _extract_sources(self, channels: np.ndarray, span: Span) -> list[Source]:
        """Return the sources in `channels`, which cover `_get_sample_range(span)`, trimmed to `span`."""
        if self.scene_analysis:
            sources = separation.separate_sources(channels, self.config.separation)
        else:
            sources = [Source(*binaural.merge_channels(channels, self.config.separation))]
        excerpt_start, _ = self._get_sample_range(span)
        start = min(round(span.start * SAMPLE_RATE) - excerpt_start, channels.shape[1] - 1)
        end = start + max(1, round((span.end - span.start) * SAMPLE_RATE))
        return [Source(source.samples[start:end], source.itd) for source in sources]

    def _get_sample_range(self, span: Span) -> tuple[int, int]:
        """Return the start and end sample of `span` with its margins, in which the background can be measured."""
        margin = self.config.separation.margin_seconds
        return max(0, round((span.start - margin) * SAMPLE_RATE)), round((span.end + margin) * SAMPLE_RATE)

    def _iterate_blocks(self, recording: Recording, start: float = 0, end: float | None = None) -> Iterator[np.ndarray]:
        """Yield the audio from `start` to `end` seconds at 16 kHz, in blocks of shape (n_channels, n_samples)."""
        for block in recording.audio.iterate_blocks(SAMPLE_RATE, start, end, stereo=self.two_ears):
            yield np.atleast_2d(block.T)


def describe_utterance(
    samples: np.ndarray, span: Span, itd: float = 0.0, config: EarHyperparameters = _DEFAULT_CONFIG
) -> Utterance:
    """Measure the pitch, timbre and rhythm of a waveform at 16 kHz. `span` and `itd` are copied to the result."""
    power = np.abs(binaural.compute_stft(samples)) ** 2
    pitches_hz, harmonicity = separation.estimate_periodicity(power, config.separation)
    frame_power = power.sum(axis=1)
    is_audible = frame_power > config.separation.min_voiced_power_ratio * frame_power.max()
    is_voiced = (harmonicity > config.separation.voicing_threshold) & is_audible
    rhythm = router.measure_rhythm(power, is_voiced, config.routing)
    return Utterance(
        start=span.start,
        end=span.end,
        speaker=span.speaker,
        delay=itd,
        pitch_hz=round(float(np.median(pitches_hz[is_voiced])), 1) if is_voiced.any() else 0.0,
        timbre=_measure_timbre(samples),
        rhythm=rhythm.metrics.tolist(),
        rhythm_seconds=rhythm.seconds,
    )


def _measure_timbre(samples: np.ndarray) -> list[float]:
    cepstra = mfcc(samples, SAMPLE_RATE).values[:, :N_CEPSTRA]
    log_energy = cepstra[:, 0]
    return cepstra[log_energy >= np.median(log_energy), 1:].mean(axis=0, dtype=float).round(2).tolist()


def _slice_stream(blocks: Iterable[np.ndarray], sample_ranges: Sequence[tuple[int, int]]) -> Iterator[np.ndarray]:
    """Yield excerpts of a stream in one pass, which is faster than seeking in a compressed file.

    Args:
        blocks: Consecutive blocks of shape (n_channels, n_samples).
        sample_ranges: The start and end of each excerpt, sorted by start. One past the stream's end gives one zero.
    """
    stream = iter(blocks)
    buffer = next(stream)
    buffer_start = 0
    for start, end in sample_ranges:
        while buffer_start + buffer.shape[1] < end and (block := next(stream, None)) is not None:
            dropped_count = min(start - buffer_start, buffer.shape[1])
            buffer = np.concatenate([buffer[:, dropped_count:], block], axis=1)
            buffer_start += dropped_count
        excerpt = buffer[:, start - buffer_start : end - buffer_start]
        yield excerpt if excerpt.size else np.zeros((len(buffer), 1), np.float32)
