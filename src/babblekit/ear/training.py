"""The training schedule of an ear: route the utterances to modules, then train each module in rounds.

Each round reads its own sample of utterances from disk, so memory does not grow with the corpus.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from babblekit.config.ear import DEFAULT_ROUND_COUNT, EarConfig, TrainingConfig
from babblekit.corpus.records import Recording
from babblekit.ear.encoder import TrainingUtterance
from babblekit.ear.frontend import Chain
from babblekit.ear.router import MODULE_COUNT
from babblekit.ear.selection import Passage, SelectedUtterance, iterate_passages, sum_seconds
from babblekit.errors import BabblekitError
from babblekit.features.dsp import SAMPLE_RATE
from babblekit.features.normalization import SpeakerNormalisation
from babblekit.runtime import parallel, seeds
from babblekit.runtime.checkpoint import NO_CHECKPOINTS, CheckpointStore
from babblekit.runtime.sampling import take_until_total

DEFAULT_STEP_COUNTS = {"echo": 500, "autoencoder": 10, "vae": 10}
"""The optimisation steps in a round, for each value of `EarConfig.embedding`."""


class TrainableEar(Protocol):
    """The members of `Ear` that training uses."""

    config: EarConfig

    @property
    def is_fitted(self) -> bool:
        """Whether any speech has been assigned to a module."""

    def assign_passage(self, passage: Passage, *, use_router: bool) -> int:
        """Assign a passage to a module, and return the module."""

    def add_training_recordings(self, recordings: Iterable[Recording], jobs: int | None) -> None:
        """Record the audio of `recordings` as training data."""

    def fit_reference_speaker(self, waveforms: Sequence[np.ndarray]) -> None:
        """Set the speaker to whom all others are normalised."""

    def adapt(self, sounds: Sequence[np.ndarray], rate: int) -> SpeakerNormalisation:
        """Estimate the normalisation of one speaker."""

    def train_encoder(
        self,
        module: int,
        examples: Sequence[TrainingUtterance],
        step_count: int,
        rng: np.random.Generator,
        *,
        is_warm_start: bool,
        device: str = ...,
    ) -> list[list[float]]:
        """Train one module's encoder for one round, and return its losses."""

    def serialise_encoder(self, module: int) -> bytes:
        """Return the weights of one module's encoder."""

    def restore_encoder(self, module: int, content: bytes) -> None:
        """Set the weights of one module's encoder."""


class LossRecord(NamedTuple):
    """A row of the table `losses`. Steps count from 1, across all rounds."""

    module: int
    scale: int
    step: int
    loss: float


class _Voice(NamedTuple):
    """A voice's integer id, and its utterances in the first call of `route_utterances` that had any."""

    voice_id: int
    utterances: list[SelectedUtterance]


class UtteranceSampler:
    """Routes utterances for one ear, samples them, and loads them with the normalisation of their voices."""

    def __init__(self, ear: TrainableEar, chain: Chain, jobs: int | None) -> None:
        self._ear = ear
        self._chain = chain
        self._jobs = jobs
        self._voices: dict[str, _Voice] = {}
        self._normalisations: dict[str, SpeakerNormalisation] = {}

    def route_utterances(self, utterances: Sequence[SelectedUtterance], use_router: bool = True) -> None:
        """Set the `module` of each utterance, in order, and record the utterances as the ear's training data.

        If the ear is not yet fitted, the voice with the most speech becomes its reference speaker.
        """
        config = self._ear.config
        needs_reference_speaker = not self._ear.is_fitted
        utterances_by_voice: dict[str, list[SelectedUtterance]] = defaultdict(list)
        for passage in iterate_passages(utterances, config.routing):
            module = self._ear.assign_passage(passage, use_router=use_router)
            for item in passage.utterances:
                item.module = module
                utterances_by_voice[item.voice].append(item)
        self._ear.add_training_recordings((item.recording for item in utterances), self._jobs)
        for name, voice_utterances in utterances_by_voice.items():
            self._voices.setdefault(name, _Voice(len(self._voices), voice_utterances))
        if needs_reference_speaker and utterances:
            dominant_utterances = max(utterances_by_voice.values(), key=sum_seconds)
            sample = self.sample_utterances(dominant_utterances, config.training.reference_speaker_seconds, "familiar")
            self._ear.fit_reference_speaker(self._read_waveforms(sample))

    def sample_utterances(
        self, utterances: Sequence[SelectedUtterance], target_seconds: float, *stream_keys: object
    ) -> list[SelectedUtterance]:
        """Draw utterances by sampling weight, without replacement, until they reach `target_seconds`.

        The result is in the order of `utterances`. `stream_keys` and the ear's seed determine the draw.
        """
        rng = seeds.create_rng(self._ear.config.seed, *stream_keys)
        sort_keys = rng.exponential(size=len(utterances)) / [item.sampling_weight for item in utterances]
        order = np.argsort(sort_keys, kind="stable")
        indices = take_until_total(target_seconds, order, lambda index: utterances[index].utterance.seconds)
        return [utterances[index] for index in sorted(indices)]

    def load_examples(self, utterances: Sequence[SelectedUtterance]) -> list[TrainingUtterance]:
        """Read the waveforms of routed utterances. A voice's normalisation is estimated on its first use."""
        adaptation_seconds = self._ear.config.training.adaptation_seconds
        for name in {item.voice for item in utterances} - self._normalisations.keys():
            sample = self.sample_utterances(self._voices[name].utterances, adaptation_seconds, "voice", name)
            self._normalisations[name] = self._ear.adapt(self._read_waveforms(sample), SAMPLE_RATE)
        return [
            TrainingUtterance(waveform, self._voices[item.voice].voice_id, self._normalisations[item.voice])
            for item, waveform in zip(utterances, self._read_waveforms(utterances), strict=True)
        ]

    def _read_waveforms(self, utterances: Sequence[SelectedUtterance]) -> list[np.ndarray]:
        return parallel.map_items(
            lambda item: self._chain.read_utterance(item.recording, item.utterance), utterances, jobs=self._jobs
        )


def train_ear(
    ear: TrainableEar,
    chain: Chain,
    utterances: Sequence[SelectedUtterance],
    *,
    use_router: bool = True,
    round_count: int = DEFAULT_ROUND_COUNT,
    step_count: int | None = None,
    device: str = "cpu",
    jobs: int | None = None,
    progress: parallel.ProgressCallback = parallel.ignore_progress,
    checkpoints: CheckpointStore = NO_CHECKPOINTS,
) -> list[LossRecord]:
    """Route `utterances` in order, train each module that receives enough speech, and return the losses.

    Each round has `step_count` steps, by default from `DEFAULT_STEP_COUNTS`, and ends with a checkpoint.

    Raises:
        BabblekitError: There is too little speech.
    """
    config = ear.config
    require_enough_speech(utterances, config.training)
    steps_per_round = step_count or DEFAULT_STEP_COUNTS[config.embedding]
    # The contrastive encoder uses one thread, so that its weights don't depend on `jobs`.
    thread_count = 1 if config.embedding == "echo" else parallel.count_workers(jobs)
    sampler = UtteranceSampler(ear, chain, jobs)
    with parallel.limit_to_one_thread():
        sampler.route_utterances(utterances, use_router)
    utterances_by_module = _group_by_trainable_module(utterances, config.training)
    audio_digests = sorted(audio.hash_content() for audio in {item.recording.audio for item in utterances})
    utterance_keys = [(item.utterance, item.sampling_weight) for item in utterances]
    checkpoints = checkpoints.with_namespace(config, audio_digests, utterance_keys)

    def train_round(module: int, round_index: int) -> dict[str, Any]:
        sample = sampler.sample_utterances(
            utterances_by_module[module], config.training.round_seconds, "round", module, round_index
        )
        examples = sampler.load_examples(sample)
        rng = seeds.create_rng(config.seed, "lesson", module, round_index)
        with parallel.set_torch_threads(thread_count):
            losses = ear.train_encoder(
                module, examples, steps_per_round, rng, is_warm_start=round_index > 0, device=device
            )
        return {"losses": losses, "weights": ear.serialise_encoder(module)}

    schedule = list(itertools.product(utterances_by_module, range(round_count)))
    loss_curves: dict[tuple[int, int], list[float]] = defaultdict(list)
    with parallel.limit_to_one_thread():
        for finished_count, (module, round_index) in enumerate(schedule):
            progress("Training the encoders", finished_count, len(schedule))
            checkpoint = checkpoints.load_or_compute(
                f"{module} {round_index}", functools.partial(train_round, module, round_index)
            )
            ear.restore_encoder(module, checkpoint["weights"])
            for scale, losses in enumerate(checkpoint["losses"]):
                loss_curves[module, scale] += losses
    return [
        LossRecord(module, scale, step, loss)
        for (module, scale), losses in loss_curves.items()
        for step, loss in enumerate(losses, 1)
    ]


def require_enough_speech(utterances: Sequence[SelectedUtterance], config: TrainingConfig) -> None:
    """Raise BabblekitError if `utterances` total less than `min_speech_seconds`."""
    if (seconds := sum_seconds(utterances)) < config.min_speech_seconds:
        raise BabblekitError(
            f"There is too little speech to train on: {seconds:.1f} seconds were found, and "
            f"{config.min_speech_seconds:g} are needed (training.min_speech_seconds). Add recordings, or use "
            "--attention off to train on all audio."
        )


def _group_by_trainable_module(
    utterances: Sequence[SelectedUtterance], config: TrainingConfig
) -> dict[int, list[SelectedUtterance]]:
    """Return the utterances of each module that has `min_speech_seconds`, or else of the one that has the most."""
    groups = [[item for item in utterances if item.module == module] for module in range(MODULE_COUNT)]
    min_seconds = min(config.min_speech_seconds, max(map(sum_seconds, groups)))
    return {module: group for module, group in enumerate(groups) if sum_seconds(group) >= min_seconds}
