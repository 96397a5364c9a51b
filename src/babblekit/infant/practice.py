"""One week of practice: cooing without goals, or goal babbling. It collects training data and changes no weights."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from babblekit.config.infant import WEEKS_PER_MONTH, GeneratorConfig
from babblekit.infant import caregiver, goal_pool
from babblekit.infant.auditory import EncodedSpeech
from babblekit.infant.curriculum import Modality, Region
from babblekit.infant.feedback import FeedbackChannel, SensoryFeedback
from babblekit.infant.generator import TrainingBatch, build_training_batch
from babblekit.infant.goal_pool import GoalPool
from babblekit.infant.goals import GoalBatch
from babblekit.infant.motor import MotorSystem
from babblekit.infant.schedule import SCALE_COUNT
from babblekit.infant.somatosensory import TactileChannel
from babblekit.infant.trials import BestTrials, improve_trials

_MAX_COOING_REWARD = 2  # salience and phonation each give up to 1
_MIN_SELECTED_COOS = 2
_COOING_REGION = Region(Modality.SOMATOSENSORY, scale=0, cell=0)


class RegionScore(NamedTuple):
    """The number of a week's trials in one region, and the mean errors of the first and of the best trials."""

    trial_count: int
    first_error: float
    best_error: float


class SelectedTrials(NamedTuple):
    """Gestures (n, n_steps, n_controls) that are trained on, and their feedback."""

    gestures: np.ndarray
    feedback: SensoryFeedback


class AnsweredTrials(NamedTuple):
    """Gestures (n, n_steps, n_controls), and the embeddings (n, n_steps, n_features) of the caregiver's responses."""

    gestures: np.ndarray
    response_embeddings: np.ndarray


@dataclass
class WeekRecord:
    """The results of one week of practice.

    Attributes:
        training_batches: The selected gestures, each paired with its goal or response, and with its outcome.
        hindsight_batches: The same gestures, each paired only with its outcome as a constant goal.
        babble_goal_vectors: Those outcomes whose gestures were voiced, in arrays of shape (n, n_inputs).
        selected_trials: The selected gestures with their feedback.
        answered_trials: Those that the caregiver responded to.
        scores: The errors in each region that was practised.
    """

    training_batches: list[TrainingBatch] = field(default_factory=list)
    hindsight_batches: list[TrainingBatch] = field(default_factory=list)
    babble_goal_vectors: list[np.ndarray] = field(default_factory=list)
    selected_trials: list[SelectedTrials] = field(default_factory=list)
    answered_trials: list[AnsweredTrials] = field(default_factory=list)
    scores: dict[Region, RegionScore] = field(default_factory=dict)


def practise_cooing(motor: MotorSystem, channel: FeedbackChannel, week: int, rng: np.random.Generator) -> WeekRecord:
    """Perturb the generator's output for the empty goal, and select the loud, voiced and effortless gestures."""
    config = motor.config.practice
    trial_count = motor.config.tries // WEEKS_PER_MONTH
    step_count = motor.config.schedule.trial_steps[0]
    goal_vectors = np.broadcast_to(motor.empty_goal_vector, (trial_count, step_count, len(motor.empty_goal_vector)))
    gestures = motor.generate_gestures(goal_vectors, week, config.temperature, rng)
    gestures = motor.perturb_gestures(gestures, week, config.cooing_constant_noise_fraction, rng)
    feedback = channel.run_trials(gestures, 0, rng)
    phonation_rewards = _compute_phonation_reward(feedback.somatosensory, config.cooing_effort_weight)
    errors = _MAX_COOING_REWARD - feedback.salience - phonation_rewards

    selected = _find_lowest(errors, max(_MIN_SELECTED_COOS, round(config.cooing_selection_fraction * trial_count)))
    pauses = np.full_like(gestures[selected], np.nan)
    history_length = motor.config.generator.history_length
    return WeekRecord(
        training_batches=[build_training_batch(goal_vectors[selected], gestures[selected], pauses, 1, history_length)],
        babble_goal_vectors=[motor.empty_goal_vector[None]],
        selected_trials=[SelectedTrials(gestures[selected], feedback.select_rows(selected))],
        scores={_COOING_REGION: RegionScore(trial_count, float(errors.mean()), float(errors[selected].mean()))},
    )


def practise_goals(
    motor: MotorSystem, channel: FeedbackChannel, speech: EncodedSpeech | None, week: int, rng: np.random.Generator
) -> WeekRecord:
    """Draw goals by the curriculum, search for a gesture for each, and select the most successful.

    Without `speech`, all goals are somatosensory.
    """
    config = motor.config.practice
    trials_per_goal = config.round_count * config.trials_per_round
    pools = _build_goal_pools(motor, channel, speech, week, rng)
    pool_cells = {key: pool.assign_cells(motor.config.curriculum.hyperplane_count) for key, pool in pools.items()}
    goal_counts = _draw_goal_counts(motor, pool_cells, motor.config.tries // WEEKS_PER_MONTH // trials_per_goal, rng)

    record = WeekRecord()
    for (modality, scale), pool in pools.items():
        cell_counts = goal_counts[modality, scale]
        if not cell_counts.any():
            continue
        cell_members = [np.flatnonzero(pool_cells[modality, scale] == cell) for cell in range(len(cell_counts))]
        goal_cells = np.repeat(np.arange(len(cell_counts)), cell_counts)
        indices = np.array([rng.choice(cell_members[cell]) for cell in goal_cells])
        goals = GoalBatch(
            channel.module, modality, scale, pool.get_steps(indices), pool.segments[indices], motor.embedding_size
        )
        trials = improve_trials(motor, channel, goals, week, rng)
        for cell in np.flatnonzero(cell_counts).tolist():
            record.scores[Region(modality, scale, cell)] = RegionScore(
                trial_count=int(cell_counts[cell]) * trials_per_goal,
                first_error=float(trials.first_errors[goal_cells == cell].mean()),
                best_error=float(trials.errors[goal_cells == cell].mean()),
            )
        selected = _find_lowest(trials.errors, math.ceil(config.selection_fraction * len(indices)))
        speech_pool = pools.get((Modality.AUDITORY, scale))
        _record_trials(
            record, motor, channel, goals.select_rows(selected), trials.select_rows(selected), speech_pool, rng
        )
    return record


def _build_goal_pools(
    motor: MotorSystem, channel: FeedbackChannel, speech: EncodedSpeech | None, week: int, rng: np.random.Generator
) -> dict[tuple[Modality, int], GoalPool]:
    """Return the pools that have goals, by modality and scale. Somatosensory goals come from the best vocal play."""
    config = motor.config
    play_count = config.practice.play_gesture_count
    play_gestures = motor.generate_spontaneous(play_count, config.schedule.breath_steps, week, rng, is_play=True)
    somatosensory = channel.compute_somatosensory(play_gestures)
    rewards = _compute_phonation_reward(somatosensory, config.practice.effort_weight)
    selected = _find_lowest(-rewards, max(1, round(config.practice.play_selection_fraction * play_count)))

    pools = {}
    for scale in range(SCALE_COUNT):
        pools[Modality.SOMATOSENSORY, scale] = goal_pool.build_somatosensory_pool(
            somatosensory[selected], scale, config
        )
        if speech is not None:
            pools[Modality.AUDITORY, scale] = goal_pool.build_auditory_pool(speech, scale, config)
    return {key: pools[key] for key in sorted(pools) if pools[key].goal_count}


def _draw_goal_counts(
    motor: MotorSystem, pool_cells: dict[tuple[Modality, int], np.ndarray], goal_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Distribute `goal_count` goals over the regions that have any, and return the counts indexed by `Region`."""
    has_goals = np.zeros_like(motor.curriculum.errors, bool)
    for (modality, scale), cells in pool_cells.items():
        has_goals[modality, scale, cells] = True
    forced_scale = int(rng.integers(SCALE_COUNT)) if motor.config.scales == "random" else None
    probabilities = motor.curriculum.compute_region_probabilities(has_goals, forced_scale)
    return rng.multinomial(goal_count, probabilities.ravel()).reshape(probabilities.shape)


def _record_trials(
    record: WeekRecord,
    motor: MotorSystem,
    channel: FeedbackChannel,
    goals: GoalBatch,
    trials: BestTrials,
    speech_pool: GoalPool | None,
    rng: np.random.Generator,
) -> None:
    """Add each trial to `record` twice: with its goal or the response that replaces it, and with its outcome."""
    config = motor.config
    trial_count = len(trials.gestures)
    phonation = trials.feedback.phonation
    is_unanswered = np.ones(trial_count, bool)
    if config.caregiver and speech_pool is not None:
        embeddings = channel.embed_as_caregiver(trials.gestures, trials.feedback, rng)
        is_present = rng.random(trial_count) < config.presence
        answered, response_indices = caregiver.choose_responses(
            speech_pool, embeddings, phonation.mean(axis=1), is_present, config.feedback, rng
        )
        is_unanswered[answered] = False
        responses = goals._replace(
            modality=Modality.AUDITORY,
            steps=speech_pool.get_steps(response_indices),
            segments=speech_pool.segments[response_indices],
        )
        record.training_batches += _pair_with_goals(
            trials.select_rows(answered), responses, config.feedback.caregiver_weight, config.generator
        )
        record.answered_trials.append(AnsweredTrials(trials.gestures[answered], responses.steps))
    record.training_batches += _pair_with_goals(
        trials.select_rows(is_unanswered), goals.select_rows(is_unanswered), 1, config.generator
    )

    achieved_goals = goals.relabel_with_outcomes(trials.feedback)
    record.training_batches += _pair_with_goals(trials, achieved_goals, 1, config.generator)
    achieved_vectors = achieved_goals.build_constant_vectors(config.generator)
    record.hindsight_batches.append(_build_batch(trials, achieved_vectors, 1, config.generator))
    # If no trial reaches the threshold, the most strongly voiced one counts.
    is_voiced = phonation.max(axis=1) >= min(config.generator.babble_min_phonation, phonation.max())
    record.babble_goal_vectors.append(achieved_vectors[is_voiced, 0])
    record.selected_trials.append(SelectedTrials(trials.gestures, trials.feedback))


def _pair_with_goals(
    trials: BestTrials, goals: GoalBatch, weight: float, config: GeneratorConfig
) -> list[TrainingBatch]:
    """Return training batches for the constant form of `goals`, and above the shortest scale for the stepwise form."""
    if not len(trials.gestures):
        return []
    batches = [_build_batch(trials, goals.build_constant_vectors(config), weight, config)]
    if goals.scale > 0:
        batches.append(_build_batch(trials, goals.build_stepwise_vectors(config), weight, config))
    return batches


def _build_batch(trials: BestTrials, goal_vectors: np.ndarray, weight: float, config: GeneratorConfig) -> TrainingBatch:
    return build_training_batch(goal_vectors, trials.gestures, trials.preceding_gestures, weight, config.history_length)


def _compute_phonation_reward(somatosensory: np.ndarray, effort_weight: float) -> np.ndarray:
    """Return each gesture's mean phonation minus its weighted effort, from `somatosensory` (n, n_steps, ...)."""
    phonation = somatosensory[..., TactileChannel.PHONATION]
    effort = somatosensory[..., TactileChannel.EFFORT]
    return (phonation - effort_weight * effort).mean(axis=1)


def _find_lowest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` lowest values, the lowest first."""
    return np.argsort(values, kind="stable")[:count]
