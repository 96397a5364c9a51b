"""An infant's listening preferences, for the familiar voice and for infant-directed pitch, as sampling weights."""

from collections.abc import Sequence

import numpy as np

from babblekit.config.ear import PreferenceConfig
from babblekit.ear.frontend import Utterance


def find_dominant_speaker(utterances: Sequence[Utterance], config: PreferenceConfig) -> np.ndarray:
    """Return the voiceprint of the speaker with the most speech: the mode of a kernel density weighted by duration."""
    subsample = utterances[:: 1 + len(utterances) // config.max_utterance_count]
    voiceprints = _compute_voiceprints(subsample, config)
    seconds = np.array([utterance.seconds for utterance in subsample])
    weights_by_centre = (_compute_similarities(voiceprints, centre, config) * seconds for centre in voiceprints)
    return np.average(voiceprints, axis=0, weights=max(weights_by_centre, key=np.sum))


def compute_sampling_weights(
    utterances: Sequence[Utterance], familiar_voiceprint: np.ndarray, config: PreferenceConfig
) -> np.ndarray:
    """Return a weight for each utterance: 1, plus terms for similarity to the familiar voice and for a high f0."""
    familiarity = _compute_similarities(_compute_voiceprints(utterances, config), familiar_voiceprint, config)
    pitches_hz = [utterance.pitch_hz for utterance in utterances]
    infant_directedness = np.interp(pitches_hz, config.infant_directed_range_hz, [0, 1])
    return 1 + config.familiarity_weight * familiarity + config.infant_directed_weight * infant_directedness


def assign_voice_names(utterances: Sequence[Utterance], config: PreferenceConfig) -> list[str]:
    """Return the name of each utterance's voice, which is normally its speaker.

    One speaker label may cover a man and a woman, as in a home recording. A speaker with a wide range of f0 is
    therefore split into "NAME (low)" and "NAME (high)".
    """
    names = np.array([utterance.speaker for utterance in utterances], object)
    octaves = np.log2([utterance.pitch_hz or np.nan for utterance in utterances])
    for speaker in set(names):
        is_speaker = names == speaker
        voiced_octaves = octaves[is_speaker & np.isfinite(octaves)]
        if len(voiced_octaves) < config.min_split_count:
            continue
        low, high = np.quantile(voiced_octaves, config.split_quantiles)
        if high - low > config.split_range_octaves:
            is_high = octaves[is_speaker] > (low + high) / 2
            names[is_speaker] = np.where(is_high, f"{speaker} (high)", f"{speaker} (low)")
    return [str(name) for name in names]


def _compute_voiceprints(utterances: Sequence[Utterance], config: PreferenceConfig) -> np.ndarray:
    """Return a row for each utterance: its log f0 and its mean MFCCs, in within-speaker standard deviations."""
    rows = []
    for utterance in utterances:
        octaves = np.log2(utterance.pitch_hz or config.unvoiced_pitch_hz)
        rows.append([octaves / config.pitch_std_octaves, *np.divide(utterance.timbre, config.timbre_std)])
    return np.array(rows)


def _compute_similarities(voiceprints: np.ndarray, centre: np.ndarray, config: PreferenceConfig) -> np.ndarray:
    """Return the Cauchy kernel, from 0 to 1, between each voiceprint and `centre`."""
    return 1 / (1 + ((voiceprints - centre) ** 2).sum(axis=1) / config.similarity_radius**2)
