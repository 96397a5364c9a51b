"""Exposure to recorded speech: the month in which each utterance is heard, and the ear's training in each month."""

import copy
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from babblekit.config.infant import InfantConfig
from babblekit.corpus.records import Recording
from babblekit.ear.ear import Ear
from babblekit.ear.encoder import TrainingUtterance
from babblekit.ear.frontend import Chain
from babblekit.ear.selection import SelectedUtterance, sum_seconds
from babblekit.ear.training import UtteranceSampler
from babblekit.runtime import cache, seeds, torch_training


class MonthlyExposure(NamedTuple):
    """The ear after a month's training, and by module the sample of new and earlier speech that supplies goals."""

    ear: Ear
    utterances_by_module: dict[int, list[TrainingUtterance]]


def get_month_index(recording: Recording, month_count: int) -> int | None:
    """Return the month, from 0, in which a recording is heard; None if it has no age or one beyond the last month."""
    if recording.age_months is None or recording.age_months > month_count:
        return None
    return min(int(recording.age_months), month_count - 1)


def group_by_month(utterances: Sequence[SelectedUtterance], month_count: int) -> list[list[SelectedUtterance]]:
    """Return the utterances of each month.

    A recording with an age is heard at that age. Each speaker's other utterances are divided among the months evenly
    by duration, in their order.
    """
    months: list[list[SelectedUtterance]] = [[] for _ in range(month_count)]
    undated_by_speaker: dict[str, list[SelectedUtterance]] = {}
    for item in utterances:
        if item.recording.age_months is None:
            undated_by_speaker.setdefault(item.recording.speaker, []).append(item)
        elif (month_index := get_month_index(item.recording, month_count)) is not None:
            months[month_index].append(item)
    for speaker_index, speaker in enumerate(sorted(undated_by_speaker)):
        items = undated_by_speaker[speaker]
        elapsed_seconds = np.cumsum([0, *(item.utterance.seconds for item in items)])
        start_months = month_count * elapsed_seconds[:-1] / elapsed_seconds[-1]
        # Without a shift, all speakers with few utterances would be heard in the first month.
        shift = speaker_index if len(items) < month_count else 0
        for item, start_month in zip(items, start_months, strict=True):
            months[(int(start_month) + shift) % month_count].append(item)
    return months


class MonthlyEarTrainer:
    """Trains a copy of an ear month by month.

    Args:
        ear: The ear at birth.
        chain: The front end that found the utterances, and reads their waveforms.
        months: The utterances of each month.
        config: The infant's config.
        max_minutes: The limit on a month's new training speech in each module.

    Attributes:
        training_seconds: For each month so far, the duration of its new speech that the ear was trained on.
    """

    def __init__(
        self,
        ear: Ear,
        chain: Chain,
        months: Sequence[Sequence[SelectedUtterance]],
        config: InfantConfig,
        max_minutes: float,
    ) -> None:
        self._ear = copy.deepcopy(ear)
        self._months = months
        self._config = config
        self._sampler = UtteranceSampler(self._ear, chain, 1)
        self._max_new_seconds = 60 * max_minutes
        self.training_seconds: list[float] = []

    def train_month(self, month_index: int) -> MonthlyExposure:
        """Route a month's utterances, and train each module that gets new speech. Months must be trained in order."""
        config = self._config.exposure
        new_items = self._months[month_index]
        earlier_items = [item for items in self._months[:month_index] for item in items]
        previous_module_seconds = list(self._ear.module_seconds)
        self._sampler.route_utterances(new_items)
        self.training_seconds.append(0.0)
        utterances_by_module = {}
        for module in range(len(self._ear.modules)):
            sample = self._sample_module(new_items, module, self._max_new_seconds, "new", month_index)
            new_seconds = sum_seconds(sample)
            remaining_seconds = config.total_speech_ratio * self._max_new_seconds - new_seconds
            sample += self._sample_module(earlier_items, module, remaining_seconds, "earlier", month_index)
            if sum_seconds(sample) < config.min_module_seconds:
                continue
            utterances_by_module[module] = self._sampler.load_examples(sample)
            if new_seconds and self._config.ear_steps:
                self.training_seconds[-1] += new_seconds
                is_warm_start = previous_module_seconds[module] >= config.min_module_seconds
                self._train_module(module, month_index, utterances_by_module[module], is_warm_start)
        return MonthlyExposure(copy.deepcopy(self._ear), utterances_by_module)

    def _sample_module(
        self, items: Sequence[SelectedUtterance], module: int, max_seconds: float, *stream_keys: object
    ) -> list[SelectedUtterance]:
        """Return a seeded sample of those `items` that were routed to `module`."""
        module_items = [item for item in items if item.module == module]
        return self._sampler.sample_utterances(module_items, max_seconds, *stream_keys)

    def _train_module(
        self, module: int, month_index: int, examples: Sequence[TrainingUtterance], is_warm_start: bool
    ) -> None:
        """Train one module, or load the weights from the cache: the conditions of an experiment share their ear."""
        encoder = self._ear.modules[module]
        step_count = self._config.ear_steps
        seed = seeds.derive_seed(self._ear.config.seed, "month", module, month_index)

        def compute_weights() -> list[np.ndarray]:
            rng = np.random.default_rng(seed)
            self._ear.train_encoder(module, examples, step_count, rng, is_warm_start=is_warm_start)
            return [torch.nn.utils.parameters_to_vector(encoder.parameters()).detach().numpy()[:, None]]

        # The key has every input of the training; `ExposureConfig` acts only through `examples` and `is_warm_start`.
        parameters = (self._ear.config, torch_training.hash_weights(encoder), step_count, is_warm_start, seed)
        weights = cache.load_or_compute(f"ear {_hash_training_inputs(parameters, examples)}", compute_weights)
        torch.nn.utils.vector_to_parameters(torch.tensor(weights[:, 0]), encoder.parameters())


def _hash_training_inputs(parameters: object, examples: Sequence[TrainingUtterance]) -> str:
    """Return the SHA-256 of the `repr` of `parameters`, and of the contents of `examples`."""
    digest = hashlib.sha256(repr(parameters).encode())
    for samples, voice_index, state in examples:
        digest.update(repr((len(samples), voice_index, state.warp)).encode())
        for values in (samples, state.mean, state.std):
            digest.update(values.tobytes())
    return digest.hexdigest()
