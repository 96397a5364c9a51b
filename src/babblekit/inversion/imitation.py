"""Copy synthesis: fit a voice's controls to a recording, and synthesise the imitation from those controls alone."""

import functools
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from babblekit.features.dsp import SAMPLE_RATE, require_finite, to_mono
from babblekit.inversion import fitness
from babblekit.inversion.gauss_newton import invert_target
from babblekit.inversion.search import MotorSpace, cma_search
from babblekit.inversion.target import SpeakerParameters, Target, count_frames, estimate_speaker_parameters
from babblekit.runtime import parallel
from babblekit.synthesis.anatomy import interpolate_anatomy
from babblekit.synthesis.articulation import CONTROL_INDEX
from babblekit.synthesis.controls import Synthesiser
from babblekit.synthesis.tube import LOUDNESS_EXPONENT
from babblekit.synthesis.voice import Voice
from babblekit.synthesis.waveguide import HOP_LENGTH

_REFERENCE_LEVEL = 0.045  # the RMS of loud frames at a moderate lung pressure; targets are scaled to it
_SILENCE_LEVEL = 10 ** (-72 / 20)
_SILENT_CHUNK_LEVEL_RATIO = 100  # a chunk this many times weaker than its recording is a pause

_MAX_INVERTED_CHUNK_FRAMES = 500
_MAX_SEARCHED_CHUNK_FRAMES = 100
_INVERSION_MARGIN_FRAMES = 12  # of context on each side, so that adjacent chunks' trajectories meet
_BOUNDARY_WINDOW_FRAMES = 6
_MIN_CHUNKS_FOR_PROCESSES = 8

_KEYFRAME_INTERVAL_SECONDS = 0.2
_SEARCH_SIGMA = 0.3
_CONTROL_DECIMALS = 4


class Imitation(NamedTuple):
    """The result of `imitate`.

    Attributes:
        controls: Shape (n_frames, n_controls).
        sound: The waveform that the voice synthesises from `controls` with the same seed, at the voice's sampling rate.
    """

    controls: np.ndarray
    sound: np.ndarray


class ImitationChunk(NamedTuple):
    """A part of a recording that is fitted independently of the rest.

    Attributes:
        samples: Its waveform at 16 kHz, with a margin of context on each side.
        frames: The frames of `samples` that lie between the margins.
        speaker: The parameters estimated from the whole recording.
    """

    samples: np.ndarray
    frames: slice
    speaker: SpeakerParameters


def imitate(
    samples: np.ndarray,
    rate: int,
    voice: Synthesiser | None = None,
    *,
    seed: int = 0,
    jobs: int | None = 1,
    progress: parallel.ProgressCallback = parallel.ignore_progress,
) -> Imitation:
    """Imitate a recording by acoustic-to-articulatory inversion, with no transcript and no recogniser.

    For a `Voice`, the recording's f0 and spectrum are scaled to the voice's anatomy. A codebook search gives an initial
    trajectory, which Gauss-Newton steps refine. The imitation is no louder than the original, and silence gives
    silence. Any other synthesiser is fitted by a short CMA-ES search on MFCC distance, which is far less accurate.

    Args:
        samples: The recording, shape (n_samples,) or (n_samples, n_channels). It may have any length.
        rate: Its sampling rate in Hz.
        voice: The imitator. The default is `Voice()`, an adult.
        seed: Seed of the voice's noise sources and of any search.
        jobs: The number of cores to use, or None for all. It does not change the result.
        progress: Called with the name of a stage, its finished steps and its total steps.

    Returns:
        The named tuple `(controls, sound)`: the controls, shape (n_frames, n_controls), and the waveform that they
        produce at `voice.sample_rate`.

    Raises:
        BabblekitError: If `samples` is empty or not finite.
    """
    voice = voice or Voice()
    chunks = split_into_chunks(to_mono(samples, rate), voice)
    chunk_controls = fit_all_chunks(chunks, functools.partial(fit_chunk_controls, voice, seed), jobs, progress)
    return synthesize_chunks(voice, chunk_controls, seed)


def split_into_chunks(samples: np.ndarray, voice: Synthesiser) -> list[ImitationChunk]:
    """Split a mono recording at 16 kHz, at its quietest points, into chunks that `voice` can be fitted to."""
    if isinstance(voice, Voice):
        anatomy = voice.tube.anatomy
        max_frames = _MAX_INVERTED_CHUNK_FRAMES
        margin_frames = _INVERSION_MARGIN_FRAMES
    else:
        anatomy = interpolate_anatomy()
        max_frames = _MAX_SEARCHED_CHUNK_FRAMES
        margin_frames = 0
    speaker = estimate_speaker_parameters(require_finite(samples), anatomy)

    chunks = []
    for start, end in pairwise(_find_chunk_boundaries(samples, max_frames)):
        padded_start = max(0, start - margin_frames)
        chunk_samples = samples[padded_start * HOP_LENGTH : (end + margin_frames) * HOP_LENGTH]
        chunks.append(ImitationChunk(chunk_samples, slice(start - padded_start, end - padded_start), speaker))
    return chunks


def fit_all_chunks(
    chunks: list[ImitationChunk],
    fit_chunk: Callable[[ImitationChunk], np.ndarray],
    jobs: int | None,
    progress: parallel.ProgressCallback,
) -> list[np.ndarray]:
    """Call `fit_chunk` on each chunk: in processes if there are enough chunks to repay starting them, or in threads."""
    return parallel.map_items(
        fit_chunk,
        chunks,
        jobs=jobs,
        stage="Fitting articulator movements",
        progress=progress,
        processes=len(chunks) >= _MIN_CHUNKS_FOR_PROCESSES,
        distributable=True,
    )


def fit_chunk_controls(
    voice: Synthesiser, seed: int, chunk: ImitationChunk, *, population: int = 12, generations: int = 5
) -> np.ndarray:
    """Fit the controls (n_frames, n_controls) of one chunk, without its margins.

    A `Voice` is inverted through its static spectra. Any other synthesiser is fitted by CMA-ES, with `population`
    candidates in each of `generations` generations.
    """
    level = chunk.speaker.level
    if level < _SILENCE_LEVEL or np.ptp(chunk.samples) < max(_SILENCE_LEVEL, level / _SILENT_CHUNK_LEVEL_RATIO):
        rest_frame = [float(control.rest) for control in voice.controls]
        return np.tile(rest_frame, (count_frames(chunk.samples), 1))[chunk.frames]

    samples = (chunk.samples - chunk.samples.mean()) * np.float32(_REFERENCE_LEVEL / level)
    if isinstance(voice, Voice):
        controls = invert_target(voice.tube, Target(samples, chunk.speaker, voice.tube.anatomy), seed)
        # A quiet recording gets its original level back.
        controls[:, CONTROL_INDEX["lungs"]] *= min(1, level / _REFERENCE_LEVEL) ** (1 / LOUDNESS_EXPONENT)
    else:
        duration = count_frames(samples) * HOP_LENGTH / SAMPLE_RATE
        space = MotorSpace(voice, duration, np.arange(0, duration, _KEYFRAME_INTERVAL_SECONDS).tolist())
        controls = cma_search(
            space,
            fitness.nearness(samples, SAMPLE_RATE),
            population=population,
            generations=generations,
            initial_sigma=_SEARCH_SIGMA,
            seed=seed,
        ).controls
    return round_controls(controls[chunk.frames])


def round_controls(controls: np.ndarray) -> np.ndarray:
    """Round to the precision of a saved table of controls, so that the table reproduces the waveform exactly."""
    return controls.astype(float).round(_CONTROL_DECIMALS)


def synthesize_chunks(voice: Synthesiser, chunk_controls: list[np.ndarray], seed: int) -> Imitation:
    """Concatenate the controls (n_frames, n_controls) of consecutive chunks, and synthesise them as one utterance."""
    controls = np.concatenate(chunk_controls)
    return Imitation(controls, voice.synthesize(controls[None], seed)[0])


def _find_chunk_boundaries(samples: np.ndarray, max_frames: int) -> list[int]:
    """Return the frame indices of the chunk boundaries, including 0 and the frame count.

    Each cut is at the centre of the lowest-energy window that leaves at least half of `max_frames` before it and a
    quarter after it.
    """
    frame_count = count_frames(samples)
    boundaries = [0]
    while frame_count - boundaries[-1] > max_frames:
        earliest = boundaries[-1] + max_frames // 2
        latest = min(boundaries[-1] + max_frames, frame_count - max_frames // 4)
        frames = samples[earliest * HOP_LENGTH : latest * HOP_LENGTH].reshape(-1, HOP_LENGTH)
        window_energy = np.convolve(np.square(frames).sum(axis=1), np.ones(_BOUNDARY_WINDOW_FRAMES), "valid")
        boundaries.append(earliest + _BOUNDARY_WINDOW_FRAMES // 2 + int(window_energy.argmin()))
    return [*boundaries, frame_count]
