"""Measurements of an infant, as rows of the study's tables: in each month, and at the end."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from babblekit.ear.ear import Ear
from babblekit.infant import auditory
from babblekit.infant.infant import Infant
from babblekit.infant.schedule import FRAMES_PER_STEP
from babblekit.learners import hebbian
from babblekit.metrics import categorical_perception, production
from babblekit.metrics.intervals import compute_bootstrap_interval
from babblekit.metrics.vocalisation import classify
from babblekit.runtime import seeds
from babblekit.studies._grow.evaluation import EvaluationSet
from babblekit.synthesis import continuum
from babblekit.synthesis.articulation import CONTROL_INDEX
from babblekit.synthesis.voice import Voice

Row = dict[str, Any]
RowsByTable = dict[str, list[Row]]

_TOKENS_PER_STIMULUS = 32
_TRANSITION_STEP_COUNT = 2  # steps after the release, which hold the formant transitions
_NULL_DRAW_COUNT = 199
_POSE_DECIMALS = 3


class Vocalisations(NamedTuple):
    """The controls (n, n_frames, n_controls) and the waveforms (n, n_samples) of spontaneous vocalisations."""

    controls: np.ndarray
    waveforms: np.ndarray


class _PerceptionCurves(NamedTuple):
    """The fraction of /da/ responses to each stimulus, and the ABX accuracy for each pair of stimuli."""

    identification: np.ndarray
    discrimination: np.ndarray


def synthesize_vocalisations(infant: Infant, count: int) -> Vocalisations:
    """Return the vocalisations that the tables describe and the run saves. The seed and the age determine them."""
    seed = infant.config.seed
    controls = infant.babble(count, seed)
    return Vocalisations(controls, infant.voice.synthesize(controls, seeds.derive_seed(seed, "breath", infant.months)))


def measure_month(infant: Infant, vocalisation_count: int, evaluation_sets: Sequence[EvaluationSet]) -> RowsByTable:
    """Return one month's rows of the tables `vocalisations`, `imitation`, `drift`, `consonants` and `abx`."""
    voice = infant.voice
    vocalisations = synthesize_vocalisations(infant, vocalisation_count)
    warp = auditory.compute_vtln_warp(voice)
    consonant_counts = production.count_consonants(voice, vocalisations.controls)
    return {
        "vocalisations": _measure_vocalisations(voice, vocalisations),
        "imitation": [
            _measure_imitation(infant, evaluation_set)
            for evaluation_set in evaluation_sets
            if evaluation_set.has_enough_stimuli
        ],
        "drift": [
            {
                "corpus": evaluation_set.name,
                "distance": evaluation_set.compute_babble_distance(vocalisations.waveforms, warp),
            }
            for evaluation_set in evaluation_sets
        ],
        "consonants": [
            {"place": place, "manner": manner, "count": count}
            for (place, manner), count in sorted(consonant_counts.items())
        ],
        "abx": [] if infant.config.deaf else measure_abx(infant.ear, evaluation_sets),
    }


def measure_abx(ear: Ear | None, evaluation_sets: Sequence[EvaluationSet]) -> list[Row]:
    """Return the ABX error and its 95% CI for each corpus and test; without an ear, those of the MFCC baseline."""
    rows = []
    for evaluation_set in evaluation_sets:
        for test, draws in evaluation_set.score_abx(ear).items():
            error, low, high = compute_bootstrap_interval(draws)
            rows.append({"corpus": evaluation_set.name, "test": test, "error": error, "low": low, "high": high})
    return rows


def measure_perception(infant: Infant) -> dict[str, pd.DataFrame]:
    """Return the tables `perception` and `perception_null`, for the continuum from /ba/ to /da/.

    `perception` has identification and discrimination in the ear's embeddings, and in the activations of the motor
    primitives. Any softmax sharpens some boundary, so `perception_null` has the boundary advantage of those activations
    under each of many random Hebbian weights.
    """
    embeddings = _embed_continuum(infant)
    learned_weights = infant.motor.links[infant.module]
    representations = {"ear": embeddings, "links": hebbian.compute_unit_activations(learned_weights, embeddings)}
    curve_tables = []
    for name, values in representations.items():
        curves = _compute_perception_curves(values)
        # A pair's accuracy goes in the row of the stimulus between its two members.
        margin = categorical_perception.PAIR_DISTANCE_STEPS // 2
        columns = {
            "hearing": name,
            "step": np.arange(continuum.STEP_COUNT) + 1,
            "da": curves.identification,
            "told_apart": np.pad(curves.discrimination, margin, constant_values=np.nan),
        }
        curve_tables.append(pd.DataFrame(columns))

    rng = seeds.create_rng(infant.config.seed, "random links")
    null_advantages = []
    for _ in range(_NULL_DRAW_COUNT):
        random_weights = hebbian.draw_random_weights(learned_weights.shape, rng)
        curves = _compute_perception_curves(hebbian.compute_unit_activations(random_weights, embeddings))
        null_advantages.append(
            categorical_perception.compute_boundary_advantage(curves.identification, curves.discrimination)
        )
    return {
        "perception": pd.concat(curve_tables, ignore_index=True),
        "perception_null": pd.DataFrame(
            {"draw": np.arange(_NULL_DRAW_COUNT) + 1, "boundary_advantage": null_advantages}
        ),
    }


def measure_primitives(infant: Infant, vocalisation_count: int) -> pd.DataFrame:
    """Return the table `units`: each primitive's fraction of the vocalisations' steps and its pose, most used first."""
    motor = infant.motor
    controls = infant.babble(vocalisation_count, infant.config.seed)
    poses = controls[:, FRAMES_PER_STEP // 2 :: FRAMES_PER_STEP].copy()
    poses[..., CONTROL_INDEX["lungs"]] = 0  # lung pressure is not part of a primitive
    use_counts = np.bincount(motor.find_nearest_primitives(poses).ravel(), minlength=len(motor.primitives))
    usage = pd.DataFrame({"unit": np.arange(len(use_counts)) + 1, "share": use_counts / use_counts.sum()})
    primitives = pd.DataFrame(motor.primitives.astype(float).round(_POSE_DECIMALS), columns=list(CONTROL_INDEX))
    table = pd.concat([usage, primitives.drop(columns="lungs")], axis=1)
    return table.sort_values("share", ascending=False, kind="stable")


def _measure_vocalisations(voice: Voice, vocalisations: Vocalisations) -> list[Row]:
    formants = production.measure_formants(voice, vocalisations.controls).tolist()
    rows = []
    for index, (waveform, (f1_hz, f2_hz)) in enumerate(zip(vocalisations.waveforms, formants, strict=True)):
        classification = classify(waveform, voice.sample_rate)
        rows.append({"number": index + 1, **classification._asdict(), "f1_hz": f1_hz, "f2_hz": f2_hz})
    return rows


def _measure_imitation(infant: Infant, evaluation_set: EvaluationSet) -> Row:
    score = evaluation_set.score_imitation(infant)
    return {
        "corpus": evaluation_set.name,
        "likeness": score.correlation,
        "named": score.identification_accuracy,
        "words": score.stimulus_count,
        "stimulus": score.stimulus_type,
    }


def _embed_continuum(infant: Infant) -> np.ndarray:
    """Return the embeddings of each token's formant transitions, shape (n_stimuli * n_tokens, n_steps, n_features)."""
    config = infant.config
    tokens = continuum.synthesize_continuum(_TOKENS_PER_STIMULUS, seeds.create_rng(config.seed, "continuum"))
    waveforms = auditory.apply_hearing_loss(tokens.reshape(-1, tokens.shape[-1]), config)
    state = auditory.compute_self_normalisation(waveforms, infant.ear, 1.0, config.feedback)
    embeddings = auditory.encode_trials(infant.ear, infant.module, waveforms, state, 0, config.feedback)
    release_step = round(Voice.frame_rate * continuum.RELEASE_SECONDS / FRAMES_PER_STEP)
    return embeddings.steps[:, release_step : release_step + _TRANSITION_STEP_COUNT]


def _compute_perception_curves(token_values: np.ndarray) -> _PerceptionCurves:
    """Return the curves for a representation with a row for each token, in the order of `_embed_continuum`."""
    values = token_values.reshape(continuum.STEP_COUNT, _TOKENS_PER_STIMULUS, -1)
    return _PerceptionCurves(
        categorical_perception.compute_identification(values), categorical_perception.compute_discrimination(values)
    )
