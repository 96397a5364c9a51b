"""A corpus as a data set of fixed-length clips, for the autoencoder experiments of Strange (2019)."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from babblekit.config.ear import VadConfig
from babblekit.corpus.records import Recording
from babblekit.errors import BabblekitError, FileError
from babblekit.features.filterbank import LONG_SPECTROGRAM, SHORT_SPECTROGRAM, SpectrogramConfig
from babblekit.runtime import parallel, seeds
from babblekit.runtime.sampling import take_until_total

SPECTROGRAM_CONFIGS = {"short": SHORT_SPECTROGRAM, "long": LONG_SPECTROGRAM}

_MAX_EXCERPT_SECONDS = 20
_MAX_SPLIT_SECONDS = 3600
_SENTENCES_PER_HELD_OUT = 10
_STARTS_PER_SECOND = 100
_SPECTROGRAM_CHUNK_SIZE = 64
_DEFAULT_VAD_CONFIG = VadConfig()


class Excerpt(NamedTuple):
    """An interval of a recording, in seconds."""

    recording: Recording
    start: float
    end: float


def split_train_test(recordings: Iterable[Recording], seed: int) -> tuple[list[Excerpt], list[Excerpt]]:
    """Return training excerpts and held-out excerpts, each up to about an hour in total.

    A tenth of the sentences is held out, from every speaker. A recording of over 20 s counts as several sentences.
    """
    excerpts_by_sentence: dict[tuple[str, int], list[Excerpt]] = defaultdict(list)
    for recording in recordings:
        sentence_id = recording.get_sentence_id(recording.speaker)
        excerpt_count = math.ceil(recording.duration / _MAX_EXCERPT_SECONDS)
        boundaries = np.linspace(0, recording.duration, excerpt_count + 1).tolist()
        for index, (start, end) in enumerate(pairwise(boundaries)):
            excerpts_by_sentence[sentence_id, index].append(Excerpt(recording, start, end))
    if len(excerpts_by_sentence) < 2:
        raise BabblekitError(
            "There is too little audio to hold any out. Give recordings of two or more sentences, or one of over "
            f"{_MAX_EXCERPT_SECONDS} seconds."
        )

    def collect_excerpts(sentences: Sequence[tuple[str, int]]) -> list[Excerpt]:
        excerpts = [excerpt for sentence in sentences for excerpt in excerpts_by_sentence[sentence]]
        return take_until_total(_MAX_SPLIT_SECONDS, excerpts, lambda excerpt: excerpt.end - excerpt.start)

    shuffled = sorted(excerpts_by_sentence, key=lambda sentence: seeds.derive_seed(seed, "clips", *sentence))
    held_out_count = math.ceil(len(shuffled) / _SENTENCES_PER_HELD_OUT)
    return collect_excerpts(shuffled[held_out_count:]), collect_excerpts(shuffled[:held_out_count])


class ClipSampler:
    """The audio of some excerpts, in memory, from which a clip can start every 10 ms.

    Attributes:
        excerpts: The excerpts.
        spectrogram_config: The sampling rate, the duration and the analysis of a clip.
        starts: The index of the excerpt and the first sample of every clip whose peak exceeds
            `vad_config.amplitude_threshold`, shape (n_clips, 2).
    """

    def __init__(
        self,
        excerpts: Sequence[Excerpt],
        spectrogram_config: SpectrogramConfig,
        jobs: int | None = 1,
        vad_config: VadConfig = _DEFAULT_VAD_CONFIG,
    ) -> None:
        self.excerpts = excerpts
        self.spectrogram_config = spectrogram_config
        self._waveforms = parallel.map_items(
            lambda excerpt: excerpt.recording.read(spectrogram_config.rate, excerpt.start, excerpt.end),
            excerpts,
            jobs=jobs,
        )
        threshold = vad_config.amplitude_threshold
        starts = []
        for excerpt_index, waveform in enumerate(self._waveforms):
            first_samples = _find_audible_clips(waveform, spectrogram_config, threshold)
            starts.append(np.column_stack([np.full(len(first_samples), excerpt_index), first_samples]))
        self.starts = np.concatenate(starts)
        if not len(self.starts):
            cause = f"all the sampled audio, from this recording and others, peaks below {threshold:g} of full scale"
            raise FileError(excerpts[0].recording.audio.path, cause, "Give louder recordings")

    @property
    def seconds(self) -> float:
        """The total duration of the excerpts."""
        return sum(map(len, self._waveforms)) / self.spectrogram_config.rate

    def draw_starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return `count` random rows of `starts`. None repeats until all have been drawn."""
        return self.starts[np.resize(rng.permutation(len(self.starts)), count)]

    def read_clips(self, starts: np.ndarray) -> np.ndarray:
        """Return the waveforms of clips, shape (n_clips, n_samples), zero-padded past the end of an excerpt."""
        clips = np.zeros((len(starts), self.spectrogram_config.n_samples), np.float32)
        for clip, (excerpt_index, first_sample) in zip(clips, starts, strict=True):
            samples = self._waveforms[excerpt_index][first_sample : first_sample + len(clip)]
            clip[: len(samples)] = samples
        return clips

    def compute_spectrograms(self, starts: np.ndarray) -> np.ndarray:
        """Return the spectrograms of clips, shape (n_clips, n_frequencies, n_frames)."""
        chunks = np.split(starts, range(_SPECTROGRAM_CHUNK_SIZE, len(starts), _SPECTROGRAM_CHUNK_SIZE))
        return np.concatenate([self.spectrogram_config.compute_spectrograms(self.read_clips(rows)) for rows in chunks])


def _find_audible_clips(waveform: np.ndarray, spectrogram_config: SpectrogramConfig, threshold: float) -> np.ndarray:
    """Return the first sample of each clip whose peak exceeds `threshold`: the silence filter of Strange (2019)."""
    hop_length = spectrogram_config.rate // _STARTS_PER_SECOND
    hops_per_clip = round(_STARTS_PER_SECOND * spectrogram_config.seconds)
    hops = np.pad(waveform, (0, hop_length - len(waveform) % hop_length)).reshape(-1, hop_length)
    hop_peaks = np.abs(hops).max(axis=1)
    # This origin makes the window start at each hop, where by default it is centred there.
    clip_peaks = ndimage.maximum_filter1d(hop_peaks, hops_per_clip, origin=-(hops_per_clip // 2), mode="constant")
    start_count = max(1, len(hops) - hops_per_clip)
    return np.flatnonzero(clip_peaks[:start_count] > threshold) * hop_length
