"""`babblekit search`: the genetic search of Strange (2019) for an articulation that matches a clip of speech."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import soxr

from babblekit.config.tract import TractConfig
from babblekit.ear import clips
from babblekit.ear.clips import ClipSampler, Excerpt
from babblekit.errors import BabblekitError
from babblekit.features.dsp import SAMPLE_RATE
from babblekit.features.filterbank import compute_cochleagram
from babblekit.inversion import fitness
from babblekit.inversion.fitness import Fitness
from babblekit.inversion.search import (
    Evaluator,
    MotorSpace,
    SearchResult,
    annealed_search,
    evaluate_generation,
    genetic_search,
)
from babblekit.report.charts.audio import encode_wav
from babblekit.report.pages.search import BEST_WAV_PATH, TARGET_WAV_PATH, SearchAudio, build_report
from babblekit.report.result import Result
from babblekit.runtime import parallel, seeds
from babblekit.runtime.context import RunContext
from babblekit.settings import SearchSettings
from babblekit.studies import inputs
from babblekit.synthesis.controls import Synthesiser
from babblekit.synthesis.praat_voice import PraatVoice
from babblekit.synthesis.voice import Voice

if TYPE_CHECKING:
    from babblekit.ear.ear import Ear

# The targets and the autoencoder don't depend on the run's seed, so that seeds are replicates of one search.
_FIXED_SEED = 0
_DEFAULT_TIMEPOINTS_SECONDS = {"short": (0, 0.1, 0.25), "long": (0, 0.2, 0.4)}
_TARGET_CANDIDATE_COUNT = 8
_ANNEALING_STAGE_COUNT = 5  # after cooing: jaw, velum, tongue support, tongue and lips
_DYNAMIC_RANGE_LOG_POWER = 11.5  # 50 dB
_FITNESS_BATCH_SIZE = 8
_MIN_EMBEDDING_DISTANCE = 1e-12


class _Target(NamedTuple):
    """The clip to match: its waveform at `SAMPLE_RATE`, and its position in the corpus."""

    waveform: np.ndarray
    recording_name: str
    start_seconds: float


def run_search(settings: SearchSettings, context: RunContext) -> Result:
    """Evolve an utterance toward a clip of the corpus, and measure the best waveform of each generation."""
    voice = _create_voice(settings, context)
    duration = clips.SPECTROGRAM_CONFIGS[settings.spectrogram].seconds
    space = MotorSpace(voice, duration, settings.timepoints or _DEFAULT_TIMEPOINTS_SECONDS[settings.spectrogram])
    corpus = inputs.open_corpus(settings, context)
    training_excerpts, test_excerpts = clips.split_train_test(corpus, _FIXED_SEED)
    target = _select_target(settings, test_excerpts)

    ear = inputs.load_ear(settings.ear) if settings.fitness == "embedding" else None
    context = context.with_namespace(settings, corpus.hash_content(), ear and ear.serialise())
    evaluator = _CheckpointedEvaluator(settings, target.waveform, context)
    if settings.fitness == "embedding":
        embedding_fitness = _create_embedding_fitness(settings, target.waveform, training_excerpts, ear, context)
        fitness_function = _memoize_fitness(embedding_fitness, context)
    elif settings.fitness == "random":
        seed = seeds.derive_seed(settings.seed, "chance")
        fitness_function = _create_random_fitness(seed, lambda: len(evaluator.rows))
    elif settings.fitness == "loudness":
        fitness_function = fitness.loudness
    else:
        fitness_function = fitness.cross_correlation(target.waveform, SAMPLE_RATE)
    with parallel.limit_to_one_thread():
        best = _run_genetic_search(settings, space, fitness_function, evaluator)

    audio = _collect_audio(target, best, voice) if settings.include_audio else None
    result = build_report(settings, pd.DataFrame(evaluator.rows), target.recording_name, target.start_seconds, audio)
    return inputs.add_corpus_record(result, corpus)


def _create_voice(settings: SearchSettings, context: RunContext) -> Voice | PraatVoice:
    if settings.voice == "tube":
        return Voice(settings.age, config=settings.tract)
    if settings.tract != TractConfig():
        raise BabblekitError(
            f"tract configures only voice='tube'; got voice={settings.voice!r}. Leave out tract, or use --voice tube."
        )
    return PraatVoice(settings.age, jobs=context.jobs)


def _select_target(settings: SearchSettings, test_excerpts: Sequence[Excerpt]) -> _Target:
    """Return the loudest of several random clips of one excerpt, so that the target is not mostly a pause."""
    excerpt = test_excerpts[(settings.target - 1) % len(test_excerpts)]
    sampler = ClipSampler([excerpt], clips.SPECTROGRAM_CONFIGS[settings.spectrogram]._replace(rate=SAMPLE_RATE))
    starts = sampler.draw_starts(_TARGET_CANDIDATE_COUNT, seeds.create_rng(_FIXED_SEED, "target", settings.target))
    candidates = sampler.read_clips(starts)
    loudest_index = int(np.square(candidates).sum(axis=1).argmax())
    _, sample_index = starts[loudest_index]
    return _Target(candidates[loudest_index], excerpt.recording.name, excerpt.start + sample_index / SAMPLE_RATE)


def _collect_audio(target: _Target, best: SearchResult, voice: Synthesiser) -> SearchAudio:
    wav_files = {
        TARGET_WAV_PATH: encode_wav(target.waveform, SAMPLE_RATE),
        BEST_WAV_PATH: encode_wav(best.sound, voice.sample_rate),
    }
    return SearchAudio(target.waveform, best.sound, best.controls, voice, wav_files)


def _run_genetic_search(
    settings: SearchSettings, space: MotorSpace, fitness_function: Fitness, evaluate: Evaluator
) -> SearchResult:
    """Run the cooing generations, which maximise loudness, and then those that maximise `fitness_function`."""
    seed = seeds.derive_seed(settings.seed, "search")
    if settings.anneal:
        stage_results = annealed_search(
            space,
            fitness_function,
            cooing=settings.cooing,
            generations=settings.generations,
            seed=seed,
            population=settings.population,
            crossover=settings.crossover,
            evaluate=evaluate,
        )
        return stage_results["lips"]  # the last stage
    search = partial(genetic_search, population=settings.population, crossover=settings.crossover, evaluate=evaluate)
    initial_pool = None
    if cooing_count := _count_cooing_generations(settings):
        initial_pool = search(space, fitness.loudness, generations=cooing_count, seed=seed).pool
    return search(space, fitness_function, generations=settings.generations, start=initial_pool, seed=seed + 1)


def _count_cooing_generations(settings: SearchSettings) -> int:
    """Return `settings.cooing`, or 0 for a one-stage search whose fitness is already loudness."""
    return settings.cooing if settings.anneal or settings.fitness != "loudness" else 0


class _CheckpointedEvaluator:
    """An `Evaluator` that checkpoints each generation's scores, and measures its best waveform.

    A resumed search repeats only selection and mutation, which are cheap, up to the first missing checkpoint.

    Attributes:
        rows: The table `generations`: a row for each generation after cooing.
    """

    def __init__(self, settings: SearchSettings, target_waveform: np.ndarray, context: RunContext) -> None:
        stage_count = _ANNEALING_STAGE_COUNT if settings.anneal else 1
        self._context = context
        self._cooing_count = _count_cooing_generations(settings)
        self._total_count = self._cooing_count + stage_count * settings.generations
        self._evaluated_count = 0
        self._target_waveform = target_waveform
        self._correlate_with_target = fitness.cross_correlation(target_waveform, SAMPLE_RATE)
        self.rows: list[dict[str, float]] = []

    def __call__(
        self, voice: Synthesiser, tracks: np.ndarray, fitness_function: Fitness, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        self._evaluated_count += 1
        scores, best_waveform = self._context.checkpoints.load_or_compute(
            f"generation {self._evaluated_count}", partial(evaluate_generation, voice, tracks, fitness_function, seed)
        )
        if self._evaluated_count > self._cooing_count:
            self.rows.append(self._measure_generation(scores, best_waveform, voice.sample_rate))
        self._context.progress("Searching", self._evaluated_count, self._total_count)
        return scores, best_waveform

    @cached_property
    def _target_spectrogram_db(self) -> np.ndarray:
        return _compute_spectrogram_db(self._target_waveform, SAMPLE_RATE)

    def _measure_generation(self, scores: np.ndarray, best_waveform: np.ndarray, rate: int) -> dict[str, float]:
        residuals_db = _compute_spectrogram_db(best_waveform, rate) - self._target_spectrogram_db
        return {
            "generation": len(self.rows) + 1,
            "best": scores.max(),
            "mean": scores.mean(),
            "worst": scores.min(),
            "cross_correlation": float(self._correlate_with_target(best_waveform[None], rate)[0]),
            "spectral_distance_db": float(np.sqrt(np.mean(residuals_db**2))),
            "loudness": float(fitness.loudness(best_waveform[None], rate)[0]),
        }


def _compute_spectrogram_db(waveform: np.ndarray, rate: int) -> np.ndarray:
    """Compute a mel spectrogram in dB, floored 50 dB below its peak and with its mean level subtracted."""
    log_power = compute_cochleagram(waveform, rate).values
    log_power = np.maximum(log_power, log_power.max() - _DYNAMIC_RANGE_LOG_POWER)
    return (log_power - log_power.mean()) * 10 / np.log(10)


def _create_random_fitness(seed: int, get_generation_index: Callable[[], int]) -> Fitness:
    """Return a `fitness.chance(seed)` that skips the draws of the generations restored from checkpoints."""
    draw_scores = fitness.chance(seed)
    drawn_count = 0

    def score_waveforms(waveforms: np.ndarray, rate: int) -> np.ndarray:
        nonlocal drawn_count
        for _ in range(drawn_count, get_generation_index()):
            draw_scores(waveforms, rate)
        drawn_count = get_generation_index() + 1
        return draw_scores(waveforms, rate)

    return score_waveforms


def _create_embedding_fitness(
    settings: SearchSettings,
    target_waveform: np.ndarray,
    training_excerpts: Sequence[Excerpt],
    ear: "Ear | None",
    context: RunContext,
) -> Fitness:
    """Return the inverse Euclidean distance from the target's embedding (Strange 2019, equation 5.1).

    The embedding is that of `ear` or, without one, of an autoencoder trained on `training_excerpts`.
    """
    from babblekit.ear import autoencoder_training  # imports PyTorch, which no other fitness needs

    config = clips.SPECTROGRAM_CONFIGS[settings.spectrogram]

    def embed_waveforms(waveforms: np.ndarray, rate: int) -> np.ndarray:
        resampled = soxr.resample(waveforms.T, rate, config.rate).T[:, : config.n_samples]
        return autoencoder_training.encode_spectrograms(network, config.compute_spectrograms(resampled))

    def score_waveforms(waveforms: np.ndarray, rate: int) -> np.ndarray:
        distances = np.linalg.norm(embed_waveforms(waveforms, rate) - target_embedding, axis=1)
        return 1 / np.maximum(distances, _MIN_EMBEDDING_DISTANCE)

    with parallel.limit_to_one_thread():
        if ear:
            return fitness.nearness(target_waveform, SAMPLE_RATE, ear)
        network = autoencoder_training.load_or_train_autoencoder(
            training_excerpts,
            config,
            settings.dimensions,
            settings.clips,
            settings.passes,
            _FIXED_SEED,
            context.checkpoints,
        )
        target_embedding = embed_waveforms(target_waveform[None], SAMPLE_RATE)
    return score_waveforms


def _memoize_fitness(fitness_function: Fitness, context: RunContext) -> Fitness:
    """Wrap a slow fitness so that it scores only new waveforms, in parallel batches.

    Most individuals are copies from the previous generation, whose scores are the only ones that are cached.
    """
    cached_scores: dict[bytes, float] = {}

    def score_waveforms(waveforms: np.ndarray, rate: int) -> np.ndarray:
        nonlocal cached_scores
        keys = [waveform.tobytes() for waveform in waveforms]
        new_indices = list({key: index for index, key in enumerate(keys) if key not in cached_scores}.values())
        batches = [
            new_indices[start : start + _FITNESS_BATCH_SIZE]
            for start in range(0, len(new_indices), _FITNESS_BATCH_SIZE)
        ]
        batch_scores = context.map_items(lambda batch: fitness_function(waveforms[batch], rate), batches)
        for batch, scores in zip(batches, batch_scores, strict=True):
            cached_scores.update(zip((keys[index] for index in batch), scores, strict=True))
        cached_scores = {key: cached_scores[key] for key in keys}
        return np.array([cached_scores[key] for key in keys])

    return score_waveforms
