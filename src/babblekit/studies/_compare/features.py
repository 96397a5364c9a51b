"""Extraction of any representation's features at the frame times of the dataset."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from babblekit.corpus.corpus import Corpus
from babblekit.corpus.formats.npy import read_arrays
from babblekit.corpus.frame_labels import LabelledCut
from babblekit.corpus.records import Recording
from babblekit.ear.ear import Ear
from babblekit.errors import BabblekitError
from babblekit.features.dsp import SAMPLE_RATE
from babblekit.features.fft_kernel import WINDOW_LENGTH
from babblekit.features.normalization import AdaptedMfcc, truncate_to_seconds
from babblekit.features.pretrained import Pretrained
from babblekit.frames import Frames, Representation
from babblekit.runtime import cache, seeds
from babblekit.runtime.context import RunContext
from babblekit.settings import CompareSettings
from babblekit.studies._compare.dataset import CompareDataset

MAX_ADAPTATION_SECONDS = 120
FIRST_FRAME_SECONDS = WINDOW_LENGTH / 2 / SAMPLE_RATE
"""The centre of a cut's first frame, from the start of the cut's waveform."""
_MIN_FITTING_SECONDS = 30


class FeatureExtractor:
    """Extracts features of shape (n_frames, n_features), float32, with a row for each frame of the dataset.

    A representation with other frame times contributes its nearest frame.

    Attributes:
        notes: Caveats about the features extracted so far, for the report.
    """

    def __init__(
        self, dataset: CompareDataset, corpus: Corpus, settings: CompareSettings, ear: Ear | None, context: RunContext
    ) -> None:
        self.dataset = dataset
        self.notes: list[str] = []
        self._corpus = corpus
        self._settings = settings
        self._ear = ear
        self._context = context
        self._waveforms = context.map_items(lambda cut: cut.read(SAMPLE_RATE), dataset.cuts)
        unscored_seconds = sum(recording.duration for recording in dataset.unscored_recordings)
        self._fits_to_scored_speech = unscored_seconds < _MIN_FITTING_SECONDS

    @property
    def ear(self) -> Ear:
        """The trained ear. Representations that require one are skipped if there is none."""
        assert self._ear is not None
        return self._ear

    @cached_property
    def ear_states(self) -> dict[str, Any]:
        """The ear's adaptation state for each speaker."""
        return self._adapt_to_speakers(self.ear)

    @cached_property
    def ear_embeddings(self) -> np.ndarray:
        """The features of the ear's shortest time scale, from which several representations are derived."""
        return self.extract_ear_scale(0)

    def select_fitting_recordings(self) -> list[Recording]:
        """Return the unscored recordings in a seeded order. If they are too short, return all, and add a note."""
        recordings = self.dataset.unscored_recordings
        if self._fits_to_scored_speech:
            recordings = list(self._corpus)
            self.notes.append(
                "The corpus has too little other speech, so the representations that need fitting were fitted to the "
                "scored recordings, without their labels."
            )
        seed = self._settings.seed
        return sorted(recordings, key=lambda recording: seeds.derive_seed(seed, "spare", recording.name))

    def extract_built_in(self, representation: Representation) -> np.ndarray:
        """Extract a built-in representation. The reference speaker of VTLN is the one with the most speech."""
        if representation is self._ear:
            return self.ear_embeddings
        if isinstance(representation, AdaptedMfcc) and representation.warp:
            speaker_audio = self._select_adaptation_audio().values()
            representation.fit_waveforms([max(speaker_audio, key=lambda waveforms: sum(map(len, waveforms)))])
        return self._adapt_and_embed(representation)

    def extract_ear_scale(self, scale: int) -> np.ndarray:
        """Extract the ear's embeddings at the time scale with the index `scale`."""
        states = self.ear_states
        return self.embed_cuts(
            lambda cut, waveform: self.ear.embed(waveform, SAMPLE_RATE, states[cut.speaker], scale=scale)
        )

    def extract_custom(self, representation: Representation) -> np.ndarray:
        """Fit a user's representation to unlabelled recordings, unless it is a trained ear, and extract it."""
        is_trained_ear = isinstance(representation, Ear) and representation.is_fitted
        if not is_trained_ear:
            if isinstance(representation, Ear) and self._fits_to_scored_speech:
                raise BabblekitError(
                    f"An unfitted ear needs {_MIN_FITTING_SECONDS} seconds of speech besides what is scored. Give a "
                    "smaller `minutes`, or fit it to another corpus first."
                )
            representation.fit([recording.strip_labels() for recording in self.select_fitting_recordings()])
        return self._adapt_and_embed(representation, jobs=1)  # a user's object may not be thread-safe

    def extract_pretrained(self, model: Pretrained) -> np.ndarray:
        """Extract a layer of a pretrained model, through the cache."""
        timing = model.embed(np.zeros(SAMPLE_RATE, np.float32), SAMPLE_RATE)
        return self.embed_cuts_cached(
            model.cache_key, partial(model.embed, rate=SAMPLE_RATE), timing.start, timing.step
        )

    def read_npy_directory(self, directory: Path) -> np.ndarray:
        """Read a user's features from a directory with one `.npy` file for each whole recording."""
        recordings = list(dict.fromkeys(cut.recording for cut in self.dataset.cuts))
        frames_by_name = read_arrays(
            directory, recordings, list(self._corpus), self._settings.frame_step, self._settings.frame_start
        )
        timing = frames_by_name[recordings[0].name]
        self.notes.append(
            f"The frames of {directory.name} were taken to be {1000 * timing.step:g} ms apart, with the first centred "
            f"at {1000 * timing.start:g} ms (--frame-step, --frame-start). babblekit cannot tell whether these "
            "features were trained on labels or on these recordings."
        )
        cut_features = [frames_by_name[cut.recording.name].at(cut.frames.times) for cut in self.dataset.cuts]
        return np.concatenate(cut_features, dtype=np.float32)

    def embed_cuts(self, embed: Callable[[LabelledCut, np.ndarray], Frames], jobs: int | None = None) -> np.ndarray:
        """Call `embed` with each cut and its waveform, on `jobs` threads or by default on all of the run's."""
        context = self._context.with_jobs(jobs or self._context.jobs)
        pairs = list(zip(self.dataset.cuts, self._waveforms, strict=True))
        return self._align_frames(context.map_items(lambda pair: embed(*pair), pairs))

    def embed_cuts_cached(
        self, cache_key: str, embed: Callable[[np.ndarray], Frames], start: float, step: float, processes: bool = False
    ) -> np.ndarray:
        """Call `embed` with each cut's waveform, unless its values are in the cache.

        Args:
            cache_key: Identifies everything but the waveform on which the values depend.
            embed: Computes the frames of one waveform.
            start: The centre of its first frame in seconds. The cache holds values without their times.
            step: The seconds between its frames.
            processes: Whether to use processes or the cluster, for an `embed` that holds the GIL.
        """
        load_or_embed = partial(_load_or_embed, cache_key, embed)
        arrays = self._context.map_items(load_or_embed, self._waveforms, processes=processes, distributable=processes)
        return self._align_frames([Frames(values, start, step) for values in arrays])

    def _adapt_and_embed(self, representation: Representation, jobs: int | None = None) -> np.ndarray:
        states = self._adapt_to_speakers(representation)
        return self.embed_cuts(
            lambda cut, waveform: representation.embed(waveform, SAMPLE_RATE, states[cut.speaker]), jobs
        )

    def _adapt_to_speakers(self, representation: Representation) -> dict[str, Any]:
        return {
            speaker: representation.adapt(waveforms, SAMPLE_RATE)
            for speaker, waveforms in self._select_adaptation_audio().items()
        }

    def _select_adaptation_audio(self) -> dict[str, list[np.ndarray]]:
        """Return the first `MAX_ADAPTATION_SECONDS` of each speaker's cuts."""
        return {
            speaker: truncate_to_seconds((self._waveforms[index] for index in cut_indices), MAX_ADAPTATION_SECONDS)
            for speaker, cut_indices in self.dataset.group_cuts_by_speaker().items()
        }

    def _align_frames(self, cut_frames: Sequence[Frames]) -> np.ndarray:
        """Validate the frames of each cut, sample them at the dataset's frame times, and concatenate them."""
        cut_features = []
        for cut, frames in zip(self.dataset.cuts, cut_frames, strict=True):
            if not _is_valid_frames(frames):
                raise BabblekitError(
                    "A representation's `embed` must return bk.Frames with finite values of shape (n_frames, "
                    f"n_features); it did not for {cut.recording.name}."
                )
            cut_features.append(frames.at(FIRST_FRAME_SECONDS + cut.frames.step * np.arange(len(cut.frames))))
        return np.concatenate(cut_features, dtype=np.float32)


def _is_valid_frames(frames: object) -> bool:
    if not isinstance(frames, Frames) or np.ndim(frames.values) != 2:
        return False
    return len(frames) > 0 and bool(np.isfinite(frames.values).all())


def _load_or_embed(cache_key: str, embed: Callable[[np.ndarray], Frames], waveform: np.ndarray) -> np.ndarray:
    digest = hashlib.sha256(waveform.tobytes()).hexdigest()
    return cache.load_or_compute(f"{cache_key} {digest}", lambda: [embed(waveform).values])
