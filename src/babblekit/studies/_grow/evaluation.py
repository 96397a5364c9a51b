"""Evaluation on held-out speech: ABX discrimination, imitation, and the distance from babble to speech."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from babblekit.corpus.abx_items import find_triphones
from babblekit.corpus.phonetics import SILENCE
from babblekit.corpus.records import Recording
from babblekit.ear.ear import Ear
from babblekit.ear.vad import detect_speech, find_spans
from babblekit.errors import InsufficientDataError
from babblekit.features.dsp import SAMPLE_RATE, get_context_indices
from babblekit.features.mfcc import mfcc
from babblekit.features.normalization import AdaptedMfcc, SpeakerNormalisation, truncate_to_seconds
from babblekit.frames import Representation
from babblekit.infant.auditory import compute_vtln_warp
from babblekit.infant.infant import Infant
from babblekit.metrics import abx
from babblekit.runtime import seeds
from babblekit.runtime.sampling import take_until_total

_MAX_TOTAL_SECONDS = 8 * 60
_MAX_EXCERPT_SECONDS = 120
_MAX_CANDIDATE_EXCERPTS = 12
_ADAPTATION_SECONDS = 60

_STIMULUS_SAMPLES = SAMPLE_RATE // 2
_MIN_WORD_SECONDS = 0.3
_MIN_STIMULUS_COUNT = 10
_MAX_STIMULUS_COUNT = 100

_CEPSTRUM_COUNT = 10
_LEVEL_CEPSTRUM = 0
_MAX_WARP = 2
_DITHER_STD = 2e-4  # without it, the logarithm would exaggerate the synthesiser's silence
_STD_EPSILON = 1e-6
_WINDOW_OFFSETS = np.arange(-10, 11, 5)  # in frames: a window of 200 ms
_MAX_REFERENCE_WINDOWS = 8000
_MAX_BABBLE_WAVEFORMS = 200
_BABBLE_WINDOW_STRIDE = 4


class ImitationScore(NamedTuple):
    """How well an infant imitates the stimuli of an evaluation set.

    Attributes:
        correlation: The mean correlation between the MFCCs of a stimulus and those of its imitation.
        identification_accuracy: The fraction of imitations that correlate more with their stimulus than with any other.
        stimulus_count: The number of stimuli.
        stimulus_type: `word` if every stimulus starts at a labelled word, and otherwise `stretch`.
    """

    correlation: float
    identification_accuracy: float
    stimulus_count: int
    stimulus_type: Literal["word", "stretch"]


class Excerpt(NamedTuple):
    """The part of a recording that is evaluated on.

    Attributes:
        recording: The whole recording.
        start: The start of the part in seconds.
        end: Its end in seconds.
        waveform: Its samples at 16 kHz. If the recording has no labels, only those of the detected speech.
    """

    recording: Recording
    start: float
    end: float
    waveform: np.ndarray


class _Stimulus(NamedTuple):
    speaker: str
    waveform: np.ndarray
    is_word: bool


class EvaluationSet:
    """A seeded sample of a few minutes of one corpus, which is the same in every month. It never trains the infant.

    Attributes:
        name: The corpus's name in the tables.
        excerpts: The sample, by recording name.

    Raises:
        InsufficientDataError: The recordings contain no speech.
    """

    def __init__(self, name: str, recordings: Sequence[Recording], seed: int) -> None:
        self.name = name
        self._seed = seed
        self.excerpts = _sample_excerpts(recordings, seed)
        if not self.excerpts:
            raise InsufficientDataError("no speech was found")
        self._waveforms_by_speaker: dict[str, list[np.ndarray]] = {}
        for excerpt in self.excerpts.values():
            self._waveforms_by_speaker.setdefault(excerpt.recording.speaker, []).append(excerpt.waveform)
        self._abx_items = abx.subsample_items(_find_abx_items(self.excerpts), seed)

        stimuli = [stimulus for excerpt in self.excerpts.values() for stimulus in _cut_stimuli(excerpt)]
        stimulus_indices = seeds.create_rng(seed, "words").permutation(len(stimuli))[:_MAX_STIMULUS_COUNT]
        self._stimuli = [stimuli[index] for index in stimulus_indices]

        windows = np.concatenate(
            [_extract_windows(waveforms, 1.0) for waveforms in self._waveforms_by_speaker.values()]
        )
        self._reference_windows = seeds.create_rng(seed, "known").permutation(windows)[:_MAX_REFERENCE_WINDOWS]
        self._ear_states: dict[tuple[str, bool], SpeakerNormalisation] = {}

    @property
    def has_enough_stimuli(self) -> bool:
        """Whether `score_imitation` is meaningful."""
        return len(self._stimuli) >= _MIN_STIMULUS_COUNT

    def score_abx(self, ear: Ear | None) -> dict[str, np.ndarray]:
        """Score the ear's embeddings; or with None, the baseline of MFCCs with VTLN and context.

        Returns:
            For each of the tests `within` and `across` speakers that the labels allow, the ABX error followed by its
            bootstrap resamples.
        """
        items = self._abx_items
        if items.empty:
            return {}
        speakers = sorted({self.excerpts[name].recording.speaker for name in items["recording"]})
        representation: Representation
        if ear is None:
            speaker_audio = {speaker: self._get_adaptation_audio(speaker) for speaker in speakers}
            reference_audio = max(speaker_audio.values(), key=lambda waveforms: sum(map(len, waveforms)))
            representation = AdaptedMfcc(seed=seeds.derive_seed(self._seed, "mixture")).fit_waveforms([reference_audio])
            states = {speaker: representation.adapt(audio, SAMPLE_RATE) for speaker, audio in speaker_audio.items()}
        else:
            representation = ear
            states = {speaker: self._adapt_ear(ear, speaker) for speaker in speakers}

        item_features: dict[int, np.ndarray] = {}
        for name, rows in items.groupby("recording"):
            excerpt = self.excerpts[name]
            frames = representation.embed(excerpt.waveform, SAMPLE_RATE, states[excerpt.recording.speaker])
            features = abx.slice_items(frames, rows["start"].to_numpy(), rows["end"].to_numpy())
            item_features.update(zip(rows.index, features, strict=True))
        cells = abx.score_cells(items, [item_features[index] for index in items.index], seed=self._seed)
        tests = np.where(cells["speaker"] == cells["x_speaker"], "within", "across")
        return {str(test): abx.bootstrap_error(rows, self._seed) for test, rows in cells.groupby(tests)}

    def score_imitation(self, infant: Infant) -> ImitationScore:
        """Compare the stimuli with the infant's imitations in MFCCs, which play no part in its training."""
        voice = infant.voice
        target_cepstra = []
        imitations: list[np.ndarray] = []
        for speaker in sorted({stimulus.speaker for stimulus in self._stimuli}):
            waveforms = [stimulus.waveform for stimulus in self._stimuli if stimulus.speaker == speaker]
            target_cepstra += _compute_standardised_cepstra(waveforms, 1.0)
            controls = infant.track_waveforms(np.array(waveforms), self._adapt_ear(infant.ear, speaker))
            imitations += list(voice.synthesize(controls))
        count = len(imitations)
        imitation_vectors = np.reshape(_compute_standardised_cepstra(imitations, compute_vtln_warp(voice)), (count, -1))
        target_vectors = np.reshape(target_cepstra, (count, -1))
        correlations = imitation_vectors @ target_vectors.T / imitation_vectors.shape[1]
        return ImitationScore(
            correlation=float(np.diag(correlations).mean()),
            identification_accuracy=float(np.mean(correlations.argmax(axis=1) == np.arange(count))),
            stimulus_count=count,
            stimulus_type="word" if all(stimulus.is_word for stimulus in self._stimuli) else "stretch",
        )

    def compute_babble_distance(self, waveforms: np.ndarray, warp: float) -> float:
        """Return the mean RMS distance, in SDs of MFCCs, from a 200 ms window of babble to the nearest one of speech.

        Args:
            waveforms: The babble at 16 kHz, shape (n, n_samples).
            warp: The VTLN factor of its voice.
        """
        queries = _extract_windows(list(waveforms[:_MAX_BABBLE_WAVEFORMS]), warp)[::_BABBLE_WINDOW_STRIDE]
        keys = self._reference_windows
        squared_distances = (queries**2).sum(axis=1) + ((keys**2).sum(axis=1) - 2 * queries @ keys.T).min(axis=1)
        return float(np.sqrt(np.maximum(squared_distances, 0) / queries.shape[1]).mean())

    def _adapt_ear(self, ear: Ear, speaker: str) -> SpeakerNormalisation:
        """Return the ear's state for `speaker`. It is memoised, since it is fixed once the ear has heard any speech."""
        key = (speaker, ear.is_fitted)
        if key not in self._ear_states:
            self._ear_states[key] = ear.adapt(self._get_adaptation_audio(speaker), SAMPLE_RATE)
        return self._ear_states[key]

    def _get_adaptation_audio(self, speaker: str) -> list[np.ndarray]:
        return truncate_to_seconds(self._waveforms_by_speaker[speaker], _ADAPTATION_SECONDS)


def _sample_excerpts(recordings: Sequence[Recording], seed: int) -> dict[str, Excerpt]:
    """Return the non-empty excerpts of a seeded sample of `recordings`, by recording name."""
    shuffled = sorted(
        recordings, key=lambda recording: seeds.derive_seed(seed, "probe", recording.get_sentence_id(recording.speaker))
    )
    sample = take_until_total(
        _MAX_TOTAL_SECONDS, shuffled, lambda recording: min(recording.duration, _MAX_EXCERPT_SECONDS)
    )
    excerpts = map(_choose_excerpt, sample)
    return {excerpt.recording.name: excerpt for excerpt in excerpts if len(excerpt.waveform)}


def _choose_excerpt(recording: Recording) -> Excerpt:
    """Return a short recording whole. Cut a long one from its first phone, or without phones where most speech is."""
    if recording.duration <= _MAX_EXCERPT_SECONDS:
        return _read_excerpt(recording, 0.0)
    for segment in recording.segments:
        if segment.phone != SILENCE:
            return _read_excerpt(recording, segment.start)
    latest_start = recording.duration - _MAX_EXCERPT_SECONDS
    candidate_count = min(_MAX_CANDIDATE_EXCERPTS, 2 + int(latest_start // _MAX_EXCERPT_SECONDS))
    candidates = (_read_excerpt(recording, start) for start in np.linspace(0, latest_start, candidate_count).tolist())
    return max(candidates, key=lambda excerpt: len(excerpt.waveform))


def _read_excerpt(recording: Recording, start: float) -> Excerpt:
    end = min(recording.duration, start + _MAX_EXCERPT_SECONDS)
    waveform = recording.read(SAMPLE_RATE, start, end)
    if not recording.labelled:
        # The default detector is used whatever the ear's config, so that all infants are evaluated on the same speech.
        spans = find_spans(detect_speech(waveform))
        speech = [waveform[round(span.start * SAMPLE_RATE) : round(span.end * SAMPLE_RATE)] for span in spans]
        waveform = np.concatenate([waveform[:0], *speech])
    return Excerpt(recording, start, end, waveform)


def _find_abx_items(excerpts: dict[str, Excerpt]) -> pd.DataFrame:
    """Return the triphones that end within the excerpts, with times relative to their excerpt's start."""
    items = find_triphones(excerpt.recording for excerpt in excerpts.values())
    starts = items["recording"].map({name: excerpt.start for name, excerpt in excerpts.items()})
    ends = items["recording"].map({name: excerpt.end for name, excerpt in excerpts.items()})
    items = items.assign(start=items["start"] - starts, end=items["end"] - starts)
    return items[items["end"] <= ends - starts]


def _cut_stimuli(excerpt: Excerpt) -> list[_Stimulus]:
    """Return half a second from the start of each long word; without word labels, each half second that is loud."""
    recording = excerpt.recording
    waveform = excerpt.waveform
    if recording.words:
        starts = [
            round((word.start - excerpt.start) * SAMPLE_RATE)
            for word in recording.words
            if word.end - word.start >= _MIN_WORD_SECONDS and word.start >= excerpt.start
        ]
    else:
        overall_std = waveform.std()
        block_starts = range(0, len(waveform), _STIMULUS_SAMPLES)
        starts = [start for start in block_starts if waveform[start : start + _STIMULUS_SAMPLES].std() >= overall_std]
    return [
        _Stimulus(recording.speaker, waveform[start : start + _STIMULUS_SAMPLES], bool(recording.words))
        for start in starts
        if start + _STIMULUS_SAMPLES <= len(waveform)
    ]


def _compute_standardised_cepstra(waveforms: Sequence[np.ndarray], warp: float) -> list[np.ndarray]:
    """Return the MFCCs (n_frames, _CEPSTRUM_COUNT) of each waveform, with VTLN, and CMVN over all of them."""
    rng = np.random.default_rng(0)
    cepstra = []
    for waveform in waveforms:
        dithered = waveform + _DITHER_STD * rng.standard_normal(len(waveform), np.float32)
        cepstra.append(mfcc(dithered, SAMPLE_RATE, warp=min(warp, _MAX_WARP)).values[:, :_CEPSTRUM_COUNT])
    all_frames = np.concatenate(cepstra)
    mean = all_frames.mean(axis=0)
    std = all_frames.std(axis=0) + _STD_EPSILON
    return [(frames - mean) / std for frames in cepstra]


def _extract_windows(waveforms: Sequence[np.ndarray], warp: float) -> np.ndarray:
    """Return a row of stacked MFCC frames around each frame that is at least as loud as the median."""
    frames = np.concatenate(_compute_standardised_cepstra(waveforms, warp))
    levels = frames[:, _LEVEL_CEPSTRUM]
    centres = np.flatnonzero(levels >= np.median(levels))
    return frames[get_context_indices(centres, _WINDOW_OFFSETS, len(frames))].reshape(len(centres), -1)
