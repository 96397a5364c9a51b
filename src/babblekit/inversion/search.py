"""Motor search with any synthesiser: the genetic algorithm of Strange (2019, section 5.1.1), and CMA-ES.

A *gesture* is one point of a search space: the value of each control at a few keyframe times, shape
(n_times, n_controls). A *pool* is one generation of gestures, shape (population, n_times, n_controls).
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from babblekit.errors import BabblekitError, validate_range
from babblekit.inversion.fitness import Fitness, loudness
from babblekit.runtime import parallel
from babblekit.synthesis.controls import GROUPS, Synthesiser, stack_control_ranges, validate_control_name

_MAX_DURATION_SECONDS = 60
_MIN_CMA_DIMENSIONS = 2

# After its stage of `annealed_search`, a group's controls stay within this distance of their best values.
_LARYNX_MARGIN = 0.05
_ARTICULATOR_MARGIN = 0.1


class MotorSpace:
    """The space of gestures that a motor search explores.

    A gesture gives each control's value at each of `times`. Controls are interpolated linearly between those times, and
    are constant before the first and after the last.

    Args:
        voice: The synthesiser, such as a `Voice` or a `PraatVoice`.
        duration: The duration of an utterance in seconds, at most 60.
        times: The keyframe times in seconds, increasing, from 0 to `duration`.
        ranges: A (minimum, maximum) by control name, in place of that control's `search` range. The lungs follow the
            voice's standard exhalation unless they are named here.

    Attributes:
        voice: The synthesiser.
        low: The lower bounds of a gesture, shape (n_times, n_controls).
        high: The upper bounds, with the same shape.

    Raises:
        BabblekitError: If `duration` or `times` is invalid, or `ranges` names an unknown control or exceeds its limits.
    """

    def __init__(
        self,
        voice: Synthesiser,
        duration: float = 0.5,
        times: Sequence[float] = (0.0,),
        ranges: Mapping[str, tuple[float, float]] | None = None,
    ) -> None:
        ranges = ranges or {}
        validate_range("duration", duration, 1 / voice.frame_rate, _MAX_DURATION_SECONDS)
        if not (len(times) and times[0] >= 0 and times[-1] <= duration and (np.diff(times) > 0).all()):
            raise BabblekitError(f"times is {list(times)}. Give rising times in seconds, from 0 to {duration:g}.")
        _validate_ranges(ranges, voice)

        self.voice = voice
        bounds = np.array([ranges.get(control.name, control.search) for control in voice.controls], float).T
        self.low, self.high = np.repeat(bounds[:, None], len(times), axis=1)
        self._lung_index = int(self.get_group_mask("lungs").argmax())
        self._is_lung_searched = voice.controls[self._lung_index].name in ranges
        frame_times = np.arange(round(duration * voice.frame_rate)) / voice.frame_rate
        self._interpolation = np.column_stack([np.interp(frame_times, times, row) for row in np.eye(len(times))])

    def interpolate_controls(self, gestures: np.ndarray) -> np.ndarray:
        """Convert gestures (n, n_times, n_controls) to the voice's controls (n, n_frames, n_controls)."""
        controls = self._interpolation @ gestures
        if not self._is_lung_searched:
            controls[..., self._lung_index] = self.voice.build_lung_track(len(self._interpolation))
        low, high, _ = stack_control_ranges(self.voice.controls, float)
        return np.clip(controls, low, high).astype(np.float32)

    def get_group_mask(self, group: str) -> np.ndarray:
        """Return whether each control belongs to the articulator group `group`, shape (n_controls,)."""
        return np.array([control.group == group for control in self.voice.controls])

    def restrict_group(self, group: str, gesture: np.ndarray, margin: float) -> Self:
        """Return a copy of this space in which the controls of `group` stay within `margin` of `gesture`."""
        is_in_group = self.get_group_mask(group)
        centre = np.clip(gesture, self.low, self.high)
        space = copy.copy(self)
        space.low = np.where(is_in_group, np.maximum(self.low, centre - margin), self.low)
        space.high = np.where(is_in_group, np.minimum(self.high, centre + margin), self.high)
        return space


class SearchResult(NamedTuple):
    """The best utterance that a search evaluated.

    Attributes:
        gesture: Its gesture, shape (n_times, n_controls).
        controls: Its controls, shape (n_frames, n_controls).
        sound: Its waveform, at the voice's sampling rate.
        fitness: Its score.
        history: The best score of each generation, shape (n_generations,).
        pool: The last generation, shape (population, n_times, n_controls). Another search can `start` from it.
    """

    gesture: np.ndarray
    controls: np.ndarray
    sound: np.ndarray
    fitness: float
    history: np.ndarray
    pool: np.ndarray


def evaluate_generation(
    voice: Synthesiser, controls: np.ndarray, fitness: Fitness, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Synthesise `controls` (n, n_frames, n_controls), and return their n scores and the waveform of the best."""
    waveforms = voice.synthesize(controls, seed)
    scores = np.asarray(fitness(waveforms, voice.sample_rate), float)
    if scores.shape != (len(controls),):
        raise BabblekitError(
            f"fitness must return one score for each of the {len(controls)} waveforms; got shape {scores.shape}."
        )
    if nan_count := np.isnan(scores).sum():
        raise BabblekitError(f"fitness must not return NaN; got it for {nan_count} of {len(scores)} waveforms.")
    return scores, waveforms[scores.argmax()].copy()


Evaluator = Callable[[Synthesiser, np.ndarray, Fitness, int], tuple[np.ndarray, np.ndarray]]
"""`evaluate_generation`, or a wrapper that logs or checkpoints it."""


class _SearchTracker:
    """Scores the generations of one search, reports progress, and records the best utterance so far."""

    def __init__(
        self,
        space: MotorSpace,
        fitness: Fitness,
        seed: int,
        generation_count: int,
        progress: parallel.ProgressCallback,
        evaluate: Evaluator,
    ) -> None:
        validate_range("generations", generation_count, 1, integer=True)
        self._space = space
        self._fitness = fitness
        self._seed = seed
        self._generation_count = generation_count
        self._progress = progress
        self._evaluate = evaluate
        self._history: list[float] = []

    def score_pool(self, pool: np.ndarray) -> np.ndarray:
        """Return the score of each gesture in `pool`."""
        controls = self._space.interpolate_controls(pool)
        scores, best_waveform = self._evaluate(self._space.voice, controls, self._fitness, self._seed)
        best_index = scores.argmax()
        if not self._history or scores[best_index] > max(self._history):
            self._best_gesture = pool[best_index].copy()
            self._best_controls = controls[best_index].copy()
            self._best_waveform = best_waveform
        self._history.append(scores[best_index])
        self._progress("Searching", len(self._history), self._generation_count)
        return scores

    def build_result(self, last_pool: np.ndarray) -> SearchResult:
        return SearchResult(
            gesture=self._best_gesture,
            controls=self._best_controls,
            sound=self._best_waveform,
            fitness=float(max(self._history)),
            history=np.array(self._history),
            pool=last_pool,
        )


def genetic_search(
    space: MotorSpace,
    fitness: Fitness,
    *,
    population: int = 100,
    generations: int = 12,
    crossover: bool = True,
    selection_fraction: float = 0.5,
    mutation_fraction: float = 0.1,
    mutation_std: float = 0.1,
    start: np.ndarray | None = None,
    seed: int = 0,
    progress: parallel.ProgressCallback = parallel.ignore_progress,
    evaluate: Evaluator = evaluate_generation,
) -> SearchResult:
    """Maximise a fitness with the genetic algorithm of Strange (2019): truncation selection, crossover and mutation.

    Args:
        space: The gestures to search, and the voice that produces them.
        fitness: Maps waveforms (n, n_samples) and their sampling rate to n scores. See `bk.fitness`.
        population: The number of gestures in each generation, at least 2.
        generations: The number of generations to evaluate.
        crossover: Whether offspring come from two-point crossover of random pairs of parents, or are copies.
        selection_fraction: The fraction of each generation, by rank, that become parents.
        mutation_fraction: The fraction of the offspring that get Gaussian noise on every value.
        mutation_std: The standard deviation of that noise, in the units of the controls.
        start: One gesture (n_times, n_controls) or several, repeated to fill the first generation. By default that
            generation is drawn uniformly from `space`.
        seed: Seed of the search and of the voice's noise sources.
        progress: Called with the name of a stage, its finished steps and its total steps.
        evaluate: Synthesises and scores one generation. Replace it to log or checkpoint a search.

    Returns:
        The best utterance of any generation: its `gesture`, `controls`, `sound` and `fitness`, with the `history` of
        each generation's best score and the last generation's `pool` of gestures.

    Raises:
        BabblekitError: If an argument is out of range, or `fitness` returns NaN or the wrong number of scores.
    """
    validate_range("population", population, 2, integer=True)
    validate_range("selection_fraction", selection_fraction, 0, 1)
    validate_range("mutation_fraction", mutation_fraction, 0, 1)
    validate_range("mutation_std", mutation_std, 0, 1)
    tracker = _SearchTracker(space, fitness, seed, generations, progress, evaluate)
    rng = np.random.default_rng(seed)
    parent_count = max(1, round(selection_fraction * population))
    mutant_count = int(np.ceil(mutation_fraction * population))

    pool_shape = (population, *space.low.shape)
    if start is None:
        pool = rng.uniform(space.low, space.high, pool_shape)
    else:
        pool = np.resize(_prepare_start_gestures(start, space), pool_shape)
    scores = tracker.score_pool(pool)
    for _ in range(generations - 1):
        parents = pool[np.argsort(-scores, kind="stable")[:parent_count]]
        pool = np.resize(parents, pool_shape)
        if crossover:
            pool = apply_crossover(pool[rng.permutation(population)], rng)
        mutant_indices = rng.permutation(population)[:mutant_count]
        pool[mutant_indices] = np.clip(rng.normal(pool[mutant_indices], mutation_std), space.low, space.high)
        scores = tracker.score_pool(pool)
    return tracker.build_result(pool)


def cma_search(
    space: MotorSpace,
    fitness: Fitness,
    *,
    population: int = 32,
    generations: int = 40,
    initial_sigma: float = 0.2,
    start: np.ndarray | None = None,
    seed: int = 0,
    progress: parallel.ProgressCallback = parallel.ignore_progress,
    evaluate: Evaluator = evaluate_generation,
) -> SearchResult:
    """Maximise a fitness with the covariance matrix adaptation evolution strategy (CMA-ES; Hansen & Ostermeier 2001).

    Args:
        space: The gestures to search, and the voice that produces them.
        fitness: Maps waveforms (n, n_samples) and their sampling rate to n scores. See `bk.fitness`.
        population: The number of gestures in each generation, at least 4.
        generations: The number of generations to evaluate.
        initial_sigma: The initial step size, as a fraction of each control's range in `space`.
        start: One gesture (n_times, n_controls) or several, whose mean is the initial mean. The default is the centre
            of `space`.
        seed: Seed of the search and of the voice's noise sources.
        progress: Called with the name of a stage, its finished steps and its total steps.
        evaluate: Synthesises and scores one generation. Replace it to log or checkpoint a search.

    Returns:
        The best utterance of any generation, as for `genetic_search`.

    Raises:
        BabblekitError: If an argument is out of range, or `fitness` returns NaN or the wrong number of scores.
    """
    from cmaes import CMA

    validate_range("population", population, 4, integer=True)
    validate_range("initial_sigma", initial_sigma, 1e-6, 1)
    tracker = _SearchTracker(space, fitness, seed, generations, progress, evaluate)

    # The optimiser sees only the values that can vary, each scaled to the range 0 to 1.
    is_free = space.high > space.low
    low = space.low[is_free]
    span = (space.high - space.low)[is_free]
    free_count = len(low)
    mean = np.full(max(free_count, _MIN_CMA_DIMENSIONS), 0.5)
    if start is not None:
        mean[:free_count] = (_prepare_start_gestures(start, space).mean(axis=0)[is_free] - low) / span
    optimiser = CMA(mean, initial_sigma, seed=seed % 2**32, population_size=population)

    pool = np.repeat(space.low[None], population, axis=0)
    for _ in range(generations):
        candidates = np.array([optimiser.ask() for _ in range(population)])
        # Values are reflected at the bounds, because resampling seldom succeeds in many dimensions.
        pool[:, is_free] = low + span * np.abs((candidates[:, :free_count] + 1) % 2 - 1)
        optimiser.tell(list(zip(candidates, -tracker.score_pool(pool), strict=True)))
    return tracker.build_result(pool)


def annealed_search(
    space: MotorSpace,
    fitness: Fitness,
    *,
    search: Callable[..., SearchResult] = genetic_search,
    cooing: int = 16,
    generations: int = 12,
    seed: int = 0,
    **options: Any,
) -> dict[str, SearchResult]:
    """Search in the developmental stages of Strange (2019), which unlock one articulator group at a time.

    First the larynx is optimised for loudness, with every other group at rest, and afterwards it stays within 0.05 of
    its best values. Then the jaw, velum, tongue support, tongue and lips are each optimised for `fitness` in turn, and
    afterwards stay within 0.1 of their best values.

    Args:
        space: The gestures to search, and the voice that produces them.
        fitness: The fitness of every stage but the first. See `bk.fitness`.
        search: The optimiser of each stage: `genetic_search` or `cma_search`.
        cooing: The number of generations in the first stage.
        generations: The number of generations in each later stage.
        seed: Seed of the searches and of the voice's noise sources.
        **options: Further keyword arguments of `search`, such as `population`.

    Returns:
        The result of each stage by group name, in order. The last, "lips", is the final result.
    """
    best_gesture = np.broadcast_to([float(control.rest) for control in space.voice.controls], space.low.shape)
    results: dict[str, SearchResult] = {}
    previous_result = None
    for group_index in range(GROUPS.index("larynx"), len(GROUPS)):
        group = GROUPS[group_index]
        stage_space = space
        for locked_group in GROUPS[group_index + 1 :]:
            stage_space = stage_space.restrict_group(locked_group, best_gesture, margin=0)

        stage_seed = seed + group_index
        if previous_result is None:
            result = search(stage_space, loudness, generations=cooing, start=None, seed=stage_seed, **options)
            margin = _LARYNX_MARGIN
        else:
            start = _build_stage_pool(previous_result, stage_space, group, np.random.default_rng([seed, group_index]))
            result = search(stage_space, fitness, generations=generations, start=start, seed=stage_seed, **options)
            margin = _ARTICULATOR_MARGIN

        results[group] = previous_result = result
        best_gesture = result.gesture
        space = space.restrict_group(group, best_gesture, margin)
    return results


def apply_crossover(pool: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply two-point crossover to each gesture in the first half of `pool` and its counterpart in the second half.

    A genome lists a gesture's values control by control. A pair exchanges the genes outside its two cut points. In a
    pool of odd size, the last gesture is unchanged.
    """
    population, _, control_count = pool.shape
    genomes = pool.transpose(0, 2, 1).reshape(population, -1).copy()
    pair_count = population // 2
    gene_count = genomes.shape[1]
    cut_points = np.sort(rng.integers(gene_count + 1, size=(pair_count, 2)))
    gene_indices = np.arange(gene_count)
    is_exchanged = (gene_indices < cut_points[:, :1]) | (gene_indices >= cut_points[:, 1:])
    first = genomes[:pair_count]
    second = genomes[pair_count : 2 * pair_count]
    first[is_exchanged], second[is_exchanged] = second[is_exchanged], first[is_exchanged]
    return genomes.reshape(population, control_count, -1).transpose(0, 2, 1)


def _validate_ranges(ranges: Mapping[str, tuple[float, float]], voice: Synthesiser) -> None:
    specs = {control.name: control for control in voice.controls}
    for name, (low, high) in ranges.items():
        validate_control_name(name, voice.controls)
        spec = specs[name]
        if not spec.low <= low <= high <= spec.high:
            raise BabblekitError(
                f"ranges[{name!r}] must be a (minimum, maximum) within {spec.low:g} to {spec.high:g}; "
                f"got ({low:g}, {high:g})."
            )


def _prepare_start_gestures(start: np.ndarray, space: MotorSpace) -> np.ndarray:
    """Validate one gesture or several, clip them to `space`, and return them as (n, n_times, n_controls)."""
    if np.shape(start)[-2:] != space.low.shape:
        raise BabblekitError(f"start must be one or more gestures of shape {space.low.shape}; got {np.shape(start)}.")
    return np.clip(start, space.low, space.high).reshape(-1, *space.low.shape)


def _build_stage_pool(
    previous_result: SearchResult, space: MotorSpace, unlocked_group: str, rng: np.random.Generator
) -> np.ndarray:
    """Build a stage's first generation from the previous stage's last, with new random values for `unlocked_group`.

    The first gesture is the previous stage's best, unchanged.
    """
    random_pool = rng.uniform(space.low, space.high, previous_result.pool.shape)
    pool = np.where(space.get_group_mask(unlocked_group), random_pool, previous_result.pool)
    pool[0] = previous_result.gesture
    return pool
