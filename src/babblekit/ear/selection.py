"""Selection of the utterances that an ear trains on. Only their descriptions are held in memory, not their audio."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from babblekit.config.ear import PreferenceConfig, RoutingConfig
from babblekit.corpus.records import Recording
from babblekit.ear import preference, router
from babblekit.ear.frontend import Chain, Utterance
from babblekit.errors import BabblekitError
from babblekit.runtime import parallel
from babblekit.runtime.checkpoint import NO_CHECKPOINTS, CheckpointStore

_LONG_RECORDING_SECONDS = 300


@dataclass
class SelectedUtterance:
    """An utterance that an ear may train on.

    Attributes:
        recording: The recording that contains it.
        utterance: Its span and measurements.
        voice: Its name from `preference.assign_voice_names`. Speaker normalisation is estimated for each voice.
        sampling_weight: Its weight from `preference.compute_sampling_weights`.
        module: The module that it was routed to.
    """

    recording: Recording
    utterance: Utterance
    voice: str
    sampling_weight: float
    module: int = 0


class UtteranceSelection(NamedTuple):
    """The selected utterances, and the number that were dropped in favour of a simultaneous one."""

    utterances: list[SelectedUtterance]
    rejected_count: int


class Passage(NamedTuple):
    """Consecutive utterances of one recording that are routed together, and their pooled rhythm."""

    utterances: list[SelectedUtterance]
    rhythm: router.Rhythm


def select_utterances(
    chain: Chain,
    recordings: Sequence[Recording],
    familiar_recordings: Sequence[Recording] = (),
    *,
    jobs: int | None = None,
    progress: parallel.ProgressCallback = parallel.ignore_progress,
    checkpoints: CheckpointStore = NO_CHECKPOINTS,
) -> UtteranceSelection:
    """Find the utterances of `recordings`. Of simultaneous ones, select that with the highest sampling weight.

    The familiar voice is the dominant speaker of `familiar_recordings`, or without them of `recordings`.
    """
    # Long recordings are processed one at a time on all cores, and short ones on one core each.
    are_long = sum(recording.duration for recording in recordings) > _LONG_RECORDING_SECONDS * len(recordings)
    checkpoints = checkpoints.with_namespace(chain.config)

    def find_utterances(recording: Recording) -> list[Utterance]:
        key = f"{recording.audio.hash_content()} {recording.speaker} {recording.turns} {recording.key_child_turns}"
        rows = checkpoints.load_or_compute(key, lambda: chain.overhear(recording, jobs if are_long else 1))
        return [Utterance(*row) for row in rows]

    with parallel.limit_to_one_thread():
        familiar_utterances = [
            utterance for recording in familiar_recordings for utterance in find_utterances(recording)
        ]
        if familiar_recordings and not familiar_utterances:
            raise BabblekitError(
                f"{familiar_recordings[0].audio.path}: no speech was found in the audio of the familiar voice. "
                "Give a few seconds of its speech."
            )
        utterances_by_recording = parallel.map_items(
            find_utterances,
            recordings,
            jobs=1 if are_long else jobs,
            stage="Detecting speech",
            progress=progress,
            distributable=True,
        )
    return _select_by_preference(recordings, utterances_by_recording, familiar_utterances, chain.config.preference)


def iterate_passages(utterances: Sequence[SelectedUtterance], config: RoutingConfig) -> Iterator[Passage]:
    """Divide each recording's utterances into passages of similar length, about `passage_seconds` at most."""
    for _, group in groupby(utterances, lambda item: item.recording.name):
        items = list(group)
        cumulative_seconds = np.cumsum([item.utterance.seconds for item in items])
        total_seconds = cumulative_seconds[-1]
        passage_count = np.ceil(total_seconds / config.passage_seconds)
        passage_ids = np.ceil(cumulative_seconds / total_seconds * passage_count)
        for _, indices in groupby(range(len(items)), passage_ids.__getitem__):
            members = [items[index] for index in indices]
            yield Passage(members, router.pool_rhythms([item.utterance.get_rhythm() for item in members]))


def sum_seconds(utterances: Sequence[SelectedUtterance]) -> float:
    """Return the total duration of `utterances`."""
    return sum(item.utterance.seconds for item in utterances)


def _select_by_preference(
    recordings: Sequence[Recording],
    utterances_by_recording: Sequence[Sequence[Utterance]],
    familiar_utterances: Sequence[Utterance],
    config: PreferenceConfig,
) -> UtteranceSelection:
    """Weight all utterances, select one for each span, and name the voices of those selected."""
    utterances: list[Utterance] = []
    utterance_recordings: list[Recording] = []
    for recording, recording_utterances in zip(recordings, utterances_by_recording, strict=True):
        utterances += recording_utterances
        utterance_recordings += [recording] * len(recording_utterances)
    if not utterances:
        return UtteranceSelection([], 0)

    familiar_voiceprint = preference.find_dominant_speaker(familiar_utterances or utterances, config)
    weights = preference.compute_sampling_weights(utterances, familiar_voiceprint, config)
    spans = groupby(range(len(utterances)), lambda index: (utterance_recordings[index].name, utterances[index].start))
    selected_indices = [max(indices, key=weights.__getitem__) for _, indices in spans]
    voices = preference.assign_voice_names([utterances[index] for index in selected_indices], config)
    selected = [
        SelectedUtterance(utterance_recordings[index], utterances[index], voice, float(weights[index]))
        for index, voice in zip(selected_indices, voices, strict=True)
    ]
    return UtteranceSelection(selected, rejected_count=len(utterances) - len(selected))
