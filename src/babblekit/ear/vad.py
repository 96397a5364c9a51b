"""Voice activity detection (VAD): speech probabilities for each frame, and the spans of speech that they imply."""

import functools
import itertools
import math
import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from babblekit.config.ear import VadConfig
from babblekit.corpus.records import Turn
from babblekit.features.dsp import SAMPLE_RATE

FRAME_LENGTH = 512
"""The samples in a VAD frame, which Silero VAD fixes."""

_FRAME_RATE_HZ = SAMPLE_RATE / FRAME_LENGTH
_EXCLUDED_LENA_LABELS = frozenset({"TVN", "TVF", "OLN", "OLF"})  # television, and overlap that may include the child
_NO_SPEAKER = 0
_DEFAULT_CONFIG = VadConfig()
_MODEL_LOCK = threading.Lock()

Detector = Callable[[np.ndarray], np.ndarray]
"""Maps a waveform at 16 kHz to the probability of speech in each frame of `FRAME_LENGTH` samples."""


class Span(NamedTuple):
    """An interval of speech in seconds, with its speaker if that is known."""

    start: float
    end: float
    speaker: str = ""


def detect_speech(samples: np.ndarray) -> np.ndarray:
    """Return the speech probabilities of Silero VAD, a supervised model that the simulation treats as innate."""
    with _MODEL_LOCK:
        model = _load_silero_model()
    return model.audio_forward(samples)


def detect_by_amplitude(samples: np.ndarray, config: VadConfig = _DEFAULT_CONFIG) -> np.ndarray:
    """Return 1 for each frame whose peak exceeds a threshold, and otherwise 0: the silence filter of Strange (2019)."""
    frames = np.pad(samples, (0, -len(samples) % FRAME_LENGTH)).reshape(-1, FRAME_LENGTH)
    return (np.abs(frames).max(axis=1) > config.amplitude_threshold).astype(np.float32)


def detect_all_frames(samples: np.ndarray) -> np.ndarray:
    """Return 1 for every frame."""
    return np.ones(math.ceil(len(samples) / FRAME_LENGTH), np.float32)


DETECTORS: dict[str, Detector] = {"speech": detect_speech, "loud": detect_by_amplitude, "off": detect_all_frames}
"""The detector for each value of the setting `attention`."""


def find_spans(speech_probabilities: np.ndarray, config: VadConfig = _DEFAULT_CONFIG) -> list[Span]:
    """Segment a detector's output into utterances by hysteresis thresholding.

    A run of frames above `offset_threshold` is speech if one of them exceeds `onset_threshold`. Runs are joined across
    short pauses, and padded.
    """
    run_ids, _ = ndimage.label(speech_probabilities > config.offset_threshold)
    is_speech = np.isin(run_ids, run_ids[speech_probabilities > config.onset_threshold])
    border = config.pause_frames  # without one, closing would erode speech at the ends
    is_speech = ndimage.binary_closing(np.pad(is_speech, border), np.ones(config.pause_frames))
    if config.padding_frames:  # SciPy takes 0 iterations to mean no limit
        is_speech = ndimage.binary_dilation(is_speech, iterations=config.padding_frames)
    return _split_into_spans(is_speech[border:-border].astype(np.int32), speech_probabilities, [""], config)


def convert_turns_to_spans(
    turns: Sequence[Turn], key_child_labels: Collection[str], config: VadConfig = _DEFAULT_CONFIG
) -> list[Span]:
    """Convert diarised turns to utterances, without any frame of the key child, television or LENA's overlap.

    Where the turns of two other speakers overlap, the shorter turn takes precedence.
    """
    speakers = sorted({turn.speaker for turn in turns})
    excluded_labels = _EXCLUDED_LENA_LABELS | {label.upper() for label in key_child_labels}
    if "KCHI" in excluded_labels.intersection(speakers):  # the Voice Type Classifier, whose CHI is another child
        excluded_labels -= {"CHI"}

    def is_excluded(turn: Turn) -> bool:
        return turn.speaker.upper() in excluded_labels

    speaker_ids = np.full(math.ceil(max(turn.end for turn in turns) * _FRAME_RATE_HZ), _NO_SPEAKER, np.int32)
    # Later turns overwrite earlier ones: the longest come first, and the excluded ones last.
    for turn in sorted(turns, key=lambda turn: (is_excluded(turn), turn.start - turn.end)):
        start_frame = turn.start * _FRAME_RATE_HZ
        end_frame = turn.end * _FRAME_RATE_HZ
        if is_excluded(turn):
            speaker_ids[int(start_frame) : math.ceil(end_frame)] = _NO_SPEAKER
        else:
            speaker_ids[round(start_frame) : round(end_frame)] = 1 + speakers.index(turn.speaker)
    return _split_into_spans(speaker_ids, np.zeros(len(speaker_ids)), speakers, config)


def _split_into_spans(
    speaker_ids: np.ndarray, speech_probabilities: np.ndarray, speakers: Sequence[str], config: VadConfig
) -> list[Span]:
    """Return a span for each run of one speaker. A long run is split where speech is least probable.

    `speaker_ids` has, for each frame, 1 plus an index into `speakers`, or `_NO_SPEAKER`.
    """
    boundaries = np.flatnonzero(np.diff(speaker_ids, prepend=_NO_SPEAKER, append=_NO_SPEAKER)).tolist()
    spans = []
    for start, run_end in itertools.pairwise(boundaries):
        speaker_id = speaker_ids[start]
        if speaker_id == _NO_SPEAKER:
            continue
        while run_end - start >= config.min_utterance_frames:
            end = run_end
            if run_end - start > config.max_utterance_frames:
                earliest_end = start + config.max_utterance_frames // 2
                latest_end = min(start + config.max_utterance_frames, run_end - config.pause_frames)
                end = earliest_end + int(speech_probabilities[earliest_end:latest_end].argmin())
            spans.append(Span(start / _FRAME_RATE_HZ, end / _FRAME_RATE_HZ, speakers[speaker_id - 1]))
            start = end
    return spans


@functools.cache
def _load_silero_model() -> Any:
    import torch

    thread_count = torch.get_num_threads()
    from silero_vad import load_silero_vad

    torch.set_num_threads(thread_count)  # importing silero_vad sets it to 1
    return load_silero_vad(sequence=True)
