"""One month of motor learning: four weeks of practice, each followed by training on the month's trials so far."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

import numpy as np

from babblekit.config.infant import WEEKS_PER_MONTH
from babblekit.ear.ear import Ear
from babblekit.infant import practice
from babblekit.infant.auditory import EncodedSpeech
from babblekit.infant.curriculum import Modality
from babblekit.infant.feedback import FeedbackChannel, ReplayEntry
from babblekit.infant.motor import MotorSystem
from babblekit.infant.practice import WeekRecord
from babblekit.learners import hebbian
from babblekit.runtime import seeds
from babblekit.synthesis.voice import Voice

GoalLabel = Literal["none", "heard", "felt"]

_GOAL_LABELS: dict[Modality, GoalLabel] = {Modality.AUDITORY: "heard", Modality.SOMATOSENSORY: "felt"}
_CALIBRATION_SCALE = 1  # calibration gestures last as long as a trial at the syllable scale


class PracticeRow(TypedDict):
    """A row of the table `practice`: the trials of one week, modality and scale.

    Attributes:
        week: The week of life, from 1.
        aim: The modality of the goals: `heard` (auditory), `felt` (somatosensory), or `none` in cooing.
        scale: Their time scale, from 0 for the shortest.
        tries: The number of trials.
        first_error: The mean error of each goal's first trial; in cooing, of all trials.
        best_error: The mean error of each goal's best trial; in cooing, of the selected trials.
    """

    week: int
    aim: GoalLabel
    scale: int
    tries: int
    first_error: float
    best_error: float


def practise_month(
    motor: MotorSystem, ear: Ear, speech_by_module: Mapping[int, EncodedSpeech], month_index: int
) -> list[PracticeRow]:
    """Practise for one month, and update `motor` in place.

    Each week uses one module of the ear, drawn in proportion to its amount of speech; module 0 if there is no speech.
    """
    config = motor.config
    frame_counts = {module: len(speech.levels) for module, speech in speech_by_module.items()} or {0: 1}
    module_probabilities = np.divide(list(frame_counts.values()), sum(frame_counts.values()))
    replay_buffers: dict[int, list[ReplayEntry]] = {module: [] for module in frame_counts}
    records: list[WeekRecord] = []
    records_by_module: dict[int, list[WeekRecord]] = {}
    rows = []
    for week in range(WEEKS_PER_MONTH * month_index, WEEKS_PER_MONTH * (month_index + 1)):
        rng = seeds.create_rng(config.seed, "practice", week)
        module = int(rng.choice(list(frame_counts), p=module_probabilities))
        channel = _create_channel(motor, ear, module, replay_buffers[module], week, rng)
        is_cooing = motor.schedule.is_cooing(week)
        if is_cooing:
            record = practice.practise_cooing(motor, channel, week, rng)
        else:
            record = practice.practise_goals(motor, channel, speech_by_module.get(module), week, rng)
            _update_curriculum(motor, record, week)
        records.append(record)
        records_by_module.setdefault(module, []).append(record)
        rows += _summarise_week(record, week, is_cooing)

        if config.learning:
            _train_networks(motor, records, rng)
            if is_cooing and not motor.schedule.is_cooing(week + 1):
                motor.restrict_larynx(_concatenate_steps([trials.gestures for trials in record.selected_trials]))
        goal_vectors = rng.permutation(np.concatenate(record.babble_goal_vectors))
        motor.babble_goal_vectors = goal_vectors[: config.generator.babble_goal_count]
    if config.learning:
        for module, module_records in records_by_module.items():
            motor.links[module] = _fit_hebbian_weights(motor, module_records)
    return rows


def _create_channel(
    motor: MotorSystem, ear: Ear, module: int, replay_buffer: list[ReplayEntry], week: int, rng: np.random.Generator
) -> FeedbackChannel:
    """Return the feedback channel of `week`, with the vocal tract at the week's end."""
    config = motor.config
    step_count = config.schedule.trial_steps[_CALIBRATION_SCALE]
    calibration_gestures = motor.generate_spontaneous(config.feedback.calibration_gesture_count, step_count, week, rng)
    voice = Voice((week + 1) / WEEKS_PER_MONTH, config=config.tract)
    return FeedbackChannel(config, voice, ear, module, calibration_gestures, replay_buffer)


def _update_curriculum(motor: MotorSystem, record: WeekRecord, week: int) -> None:
    schedule = motor.schedule
    has_new_articulator = not np.array_equal(schedule.get_unlocked_mask(week), schedule.get_unlocked_mask(week - 1))
    first_errors = {region: score.first_error for region, score in record.scores.items()}
    motor.curriculum.update_progress(first_errors, has_new_articulator)


def _train_networks(motor: MotorSystem, records: Sequence[WeekRecord], rng: np.random.Generator) -> None:
    """Train the bottleneck and then the pattern generator on `records`, with extra weight on the last of them."""
    config = motor.config
    trial_fraction = config.tries / config.practice.tries_per_full_training
    step_fraction = min(1, config.practice.base_training_fraction + trial_fraction)  # fewer trials need fewer updates
    selected_trials = [trials for record in records for trials in record.selected_trials]
    motor.fit_primitives(
        poses=_concatenate_steps([trials.gestures for trials in selected_trials]),
        embeddings=_concatenate_steps([trials.feedback.step_embeddings for trials in selected_trials]),
        somatosensory=_concatenate_steps([trials.feedback.somatosensory for trials in selected_trials]),
        step_count=round(step_fraction * config.bottleneck.training_steps),
        rng=rng,
    )
    batches = [batch for record in records for batch in record.training_batches]
    recency_weight = config.practice.hindsight_sample_weight * len(records)
    batches += [batch._replace(weights=recency_weight * batch.weights) for batch in records[-1].hindsight_batches]
    motor.fit_generator(batches, round(step_fraction * config.generator.training_steps), rng)


def _fit_hebbian_weights(motor: MotorSystem, records: Sequence[WeekRecord]) -> np.ndarray:
    """Associate each primitive with the auditory feedback and the caregiver's responses at the steps that used it."""
    selected_trials = [trials for record in records for trials in record.selected_trials]
    answered_trials = [trials for record in records for trials in record.answered_trials]
    feedback_embeddings = _concatenate_steps([trials.feedback.step_embeddings for trials in selected_trials])
    embeddings = _concatenate_steps([feedback_embeddings, *(trials.response_embeddings for trials in answered_trials)])
    gestures = [trials.gestures for trials in selected_trials] + [trials.gestures for trials in answered_trials]
    poses = _concatenate_steps(gestures)
    weights = np.full(len(poses), motor.config.feedback.caregiver_weight)
    weights[: len(feedback_embeddings)] = 1
    return hebbian.fit_hebbian_weights(embeddings, motor.find_nearest_primitives(poses), weights, len(motor.primitives))


def _concatenate_steps(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate arrays of shape (..., n_features) into one with a row for each step."""
    return np.concatenate([array.reshape(-1, array.shape[-1]) for array in arrays])


def _summarise_week(record: WeekRecord, week: int, is_cooing: bool) -> list[PracticeRow]:
    """Return a row for each modality and scale, with the errors of its regions weighted by their trials."""
    scores_by_pool: dict[tuple[Modality, int], list[practice.RegionScore]] = {}
    for region, score in sorted(record.scores.items()):
        scores_by_pool.setdefault((region.modality, region.scale), []).append(score)
    rows = []
    for (modality, scale), scores in scores_by_pool.items():
        trial_counts = [score.trial_count for score in scores]
        errors = [(score.first_error, score.best_error) for score in scores]
        first_error, best_error = np.average(errors, axis=0, weights=trial_counts).tolist()
        rows.append(
            PracticeRow(
                week=week + 1,
                aim="none" if is_cooing else _GOAL_LABELS[modality],
                scale=scale,
                tries=sum(trial_counts),
                first_error=first_error,
                best_error=best_error,
            )
        )
    return rows
