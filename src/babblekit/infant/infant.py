"""`Infant`: an ear, a vocal tract that grows, and a motor system that learns to control it."""

import json
import math
import os
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from babblekit.config.infant import WEEKS_PER_MONTH, InfantConfig
from babblekit.ear.ear import Ear
from babblekit.ear.encoder import TrainingUtterance
from babblekit.ear.vad import Span
from babblekit.errors import BabblekitError, FileError
from babblekit.features.dsp import SAMPLE_RATE, require_finite, to_mono
from babblekit.features.fft_kernel import HOP_LENGTH
from babblekit.features.filterbank import compute_log_bands
from babblekit.features.normalization import SpeakerNormalisation, truncate_to_seconds
from babblekit.infant import auditory
from babblekit.infant.goals import GoalBatch
from babblekit.infant.motor import MotorSystem
from babblekit.infant.schedule import FRAMES_PER_STEP
from babblekit.infant.somatosensory import apply_breath_envelope, interpolate_poses
from babblekit.infant.streaming import UtteranceStream
from babblekit.infant.training import PracticeRow, practise_month
from babblekit.runtime import model_io, parallel, seeds, torch_training
from babblekit.synthesis.articulation import CONTROL_INDEX
from babblekit.synthesis.voice import Voice

FORMAT = 2
"""The version of the files that `Infant.save` writes."""

_SAMPLES_PER_STEP = FRAMES_PER_STEP * HOP_LENGTH
_IMITATION_CHUNK_SAMPLES = 10 * SAMPLE_RATE
_IMITATION_BATCH_CHUNKS = 8


class _LiveRound(NamedTuple):
    """The live speech of one training round, and the module that it was routed to."""

    module: int
    utterances: list[TrainingUtterance]


class Infant:
    """The infant of Strange (2019), which learns to coo, babble and imitate from speech without labels.

    Give it speech with `hear` and let it practise with `live_month`, or load one that `babblekit grow` trained.

    Args:
        ear: The ear at birth, which `hear` trains in place. It must have the contrastive encoder (`embedding="echo"`).
            The default is an untrained ear with the infant's seed.
        **options: The fields of `InfantConfig`: the options of `babblekit grow` that describe an infant, such as
            `seed`, `deaf` and `tries`, and groups of hyperparameters, such as `generator={"history_length": 4}`.

    Attributes:
        config: All options and hyperparameters, as an `InfantConfig`.
        ear: The `Ear`.
        months: The age, which is the number of months that it has practised.
        motor: The motor system: the pattern generator, the motor primitives and their Hebbian weights.
        sample_rate: The sampling rate in Hz of every waveform that it returns.

    Raises:
        BabblekitError: An option is unknown or out of range, or the ear has another encoder.

    Examples:
        >>> Infant(seed=1).vocalise().shape
        (14400,)
    """

    sample_rate = SAMPLE_RATE

    def __init__(self, ear: Ear | None = None, **options: Any) -> None:
        self.config = InfantConfig.from_user_values(options)
        self.ear = ear or Ear(seed=self.config.seed)
        if self.ear.config.embedding != "echo":
            raise BabblekitError(
                f"An infant needs an ear of three scales, with embedding='echo'; got {self.ear.config.embedding!r}. "
                "Train one with `babblekit listen --embedding echo`."
            )
        self.months = 0
        self.motor = MotorSystem(self.config, self.ear.config.dimensions)
        self._stream = UtteranceStream(self.config.exposure)
        self._pending_waveforms: dict[int, list[np.ndarray]] = {}  # live speech not yet trained on, by module
        self._live_rounds: deque[_LiveRound] = deque(maxlen=self.config.exposure.live_round_count)
        self._unseeded_vocalisation_count = 0

    def __repr__(self) -> str:
        return f"<Infant: {self.months} months, {sum(self.ear.module_seconds) / 60:.1f} minutes heard>"

    @property
    def voice(self) -> Voice:
        """The vocal tract at the current age."""
        return Voice(self.months, config=self.config.tract)

    @property
    def module(self) -> int:
        """The index of the ear's module that has received the most speech. Imitation uses it."""
        return int(np.argmax(self.ear.module_seconds))

    def hear(self, chunk: np.ndarray, rate: int) -> list[Span]:
        """Process the next chunk of a live audio stream.

        Each complete utterance is routed to a module of the ear. A module is trained whenever it has received another
        `exposure.live_round_seconds` of speech (30 by default), and `live_month` draws its goals from that speech.

        Args:
            chunk: Any number of samples, shape (n_samples,) or (n_samples, n_channels).
            rate: Their sampling rate in Hz.

        Returns:
            The utterances that this chunk completes, with `start` and `end` in seconds from the start of the stream.
        """
        if not np.size(chunk):
            return []
        waveform = auditory.apply_hearing_loss(self._stream.normalise_chunk(np.asarray(chunk), rate), self.config)
        utterances = self._stream.add_chunk(waveform, rate, self.ear.find_speech)
        self.ear.training_audio.add_chunk(waveform, rate)
        for utterance in utterances:
            module = self.ear.route_and_update(utterance.waveform)
            pending_waveforms = self._pending_waveforms.setdefault(module, [])
            pending_waveforms.append(utterance.waveform)
            if sum(map(len, pending_waveforms)) >= self.config.exposure.live_round_seconds * SAMPLE_RATE:
                self._train_on_buffered_audio(module)
        return [utterance.span for utterance in utterances]

    def live_month(
        self, utterances_by_module: Mapping[int, Sequence[TrainingUtterance]] | None = None
    ) -> list[PracticeRow]:
        """Practise for four weeks, and become one month older.

        Args:
            utterances_by_module: The speech that supplies auditory goals, by the index of the ear's module. The default
                is the recent speech from `hear`. Without any speech, all goals are somatosensory.

        Returns:
            A dict for each week, modality and scale, with the keys `week`, `aim`, `scale`, `tries`, `first_error` and
            `best_error`, as in the table `practice` of `babblekit grow`.
        """
        if utterances_by_module is None:
            for module in list(self._pending_waveforms):
                self._train_on_buffered_audio(module)
            utterances_by_module = self._get_recent_utterances()
        with parallel.limit_to_one_thread():
            speech_by_module = {
                module: auditory.encode_speech(self.ear, module, utterances)
                for module, utterances in utterances_by_module.items()
            }
            rows = practise_month(self.motor, self.ear, speech_by_module, self.months)
        self.months += 1
        return rows

    def vocalise(self, seed: int | None = None) -> np.ndarray:
        """Synthesise one spontaneous vocalisation.

        Args:
            seed: Determines the vocalisation. Without a seed, each call gives a different one.

        Returns:
            One breath (0.9 s by default) at 16 kHz, shape (n_samples,).
        """
        if seed is None:
            self._unseeded_vocalisation_count += 1
            seed = seeds.derive_seed(self.config.seed, "vocalise", self._unseeded_vocalisation_count)
        return self.voice.synthesize(self.babble(1, seed), seed)[0]

    def babble(self, count: int, seed: int = 0) -> np.ndarray:
        """Generate the articulation of spontaneous vocalisations, without any selection.

        Args:
            count: The number of vocalisations.
            seed: Determines them, together with the age.

        Returns:
            Controls for `voice.synthesize` at 100 frames a second, shape (count, n_frames, n_controls).
        """
        rng = seeds.create_rng(seed, "babble", self.months)
        with parallel.limit_to_one_thread():
            gestures = self.motor.generate_spontaneous(count, self.config.schedule.breath_steps, self._last_week, rng)
            return apply_breath_envelope(interpolate_poses(self.voice, gestures), self.config.schedule)

    def imitate(self, samples: np.ndarray, rate: int, state: SpeakerNormalisation | None = None) -> np.ndarray:
        """Imitate a waveform in a single trial, without search or learning.

        Args:
            samples: Shape (n_samples,) or (n_samples, n_channels).
            rate: Their sampling rate in Hz.
            state: The speaker's normalisation, from `ear.adapt`. By default it is estimated from `samples`.

        Returns:
            The imitation at 16 kHz, shape (n_samples,). Its duration is that of `samples`, rounded up to 10 ms.
        """
        return self.voice.synthesize(self.compute_imitation_controls(samples, rate, state)[None])[0]

    def compute_imitation_controls(
        self, samples: np.ndarray, rate: int, state: SpeakerNormalisation | None = None
    ) -> np.ndarray:
        """Compute the articulation of `imitate`, which takes the same arguments.

        Returns:
            Controls at 100 frames a second, shape (n_frames, n_controls). Lung pressure is 0 in the pauses of
            `samples`, and constant elsewhere.
        """
        waveform = auditory.apply_hearing_loss(require_finite(to_mono(samples, rate)), self.config)
        with parallel.limit_to_one_thread():  # the generator amplifies last-bit differences in the state
            state = state or self._estimate_speaker_state(waveform)
        chunk_length = min(_IMITATION_CHUNK_SAMPLES, _SAMPLES_PER_STEP * math.ceil(len(waveform) / _SAMPLES_PER_STEP))
        chunks = np.pad(waveform, (0, -len(waveform) % chunk_length)).reshape(-1, chunk_length)
        batches = np.split(chunks, range(_IMITATION_BATCH_CHUNKS, len(chunks), _IMITATION_BATCH_CHUNKS))
        controls = np.concatenate([self.track_waveforms(batch, state) for batch in batches])
        controls = controls.reshape(-1, controls.shape[-1])
        controls[self._detect_pauses(chunks.ravel()), CONTROL_INDEX["lungs"]] = 0
        return controls[: math.ceil(len(waveform) / HOP_LENGTH)]

    def track_waveforms(self, waveforms: np.ndarray, state: SpeakerNormalisation) -> np.ndarray:
        """Compute the articulation that follows each of a batch of waveforms, with constant lung pressure.

        Args:
            waveforms: One speaker's waveforms at 16 kHz, shape (n, n_samples).
            state: That speaker's normalisation, from `ear.adapt`.

        Returns:
            Controls at 100 frames a second, shape (n, n_frames, n_controls).
        """
        config = self.config
        with parallel.limit_to_one_thread():
            waveforms = auditory.apply_hearing_loss(waveforms, config)
            embeddings = auditory.encode_trials(self.ear, self.module, waveforms, state, 0, config.feedback)
            goals = GoalBatch.from_embeddings(embeddings.steps, self.module)
            goal_vectors = goals.build_stepwise_vectors(config.generator)
            rng = np.random.default_rng(0)  # has no effect at temperature 0
            gestures = self.motor.generate_gestures(goal_vectors, self._last_week, temperature=0, rng=rng)
            return interpolate_poses(self.voice, gestures)

    def serialise(self) -> dict[str, bytes]:
        """Return the contents of the files that `save` writes, by relative path. They hold no audio."""
        curriculum = self.motor.curriculum
        files = {"motor.safetensors": torch_training.serialise_tensors(self.motor.export_tensors())}
        metadata = {
            "format": FORMAT,
            "months": self.months,
            "nature": self.config.model_dump(),
            "mastery": {"scale": curriculum.scale, "record": curriculum.error_history},
            "checksums": model_io.compute_checksums(files),
        }
        files["infant.json"] = json.dumps(metadata, indent=1).encode()
        return files | {f"ear/{name}": content for name, content in self.ear.serialise(lean=True).items()}

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Write the config, the motor system and the ear as JSON and safetensors. Speech from `hear` is not saved.

        Args:
            directory: A new or empty directory.

        Raises:
            BabblekitError: `directory` is a file or is not empty.
        """
        model_io.save_model(directory, self.serialise())

    @classmethod
    def load(cls, directory: str | os.PathLike[str], month: float | None = None) -> "Infant":
        """Load a saved infant, which can go on with `hear` and `live_month`.

        Args:
            directory: A run of `babblekit grow`, its subdirectory `infant`, or a directory that `save` wrote.
            month: The age to load, of those that the run saved. The default is the oldest.

        Raises:
            BabblekitError: There is no infant of that age, a file is damaged, or its format is too new.
        """
        directory = Path(directory)
        if (directory / "infant").is_dir():
            directory /= "infant"
        if not (directory / "infant.json").is_file():
            raise FileError(directory, "there is no infant here", "Give the run directory of `babblekit grow`")
        infant = model_io.load_model(directory, "infant", cls.from_files)
        if month is None or month == infant.months:
            return infant
        month_directory = directory / "months" / f"{month:02g}"
        if not month_directory.is_dir():
            earlier_months = [path.name.lstrip("0") for path in sorted(directory.glob("months/*/"))]
            remedy = f"Choose from {', '.join([*earlier_months, str(infant.months)])}"
            raise FileError(directory, f"the infant was not saved at {month:g} months", remedy)
        return model_io.load_model(month_directory, "infant", cls.from_files)

    @classmethod
    def from_files(cls, read_file: model_io.FileReader) -> "Infant":
        """Rebuild an infant from the result of `serialise`. Hyperparameters that it lacks take their defaults.

        Args:
            read_file: Returns the content of a file, given its relative path.
        """
        # `model_io.load_model` attributes an error to the file read last, so the JSON is parsed in full first.
        metadata = model_io.parse_metadata(read_file("infant.json"), FORMAT)
        config = InfantConfig.model_validate(metadata["nature"])
        months = int(metadata["months"])
        scale = int(metadata["mastery"]["scale"])
        error_history = list(metadata["mastery"]["record"])

        infant = cls(Ear.from_files(lambda name: read_file(f"ear/{name}")), **dict(config))
        infant.months = months
        infant.motor.curriculum.scale = scale
        infant.motor.curriculum.error_history = error_history
        motor_content = model_io.read_verified(read_file, "motor.safetensors", metadata)
        infant.motor.load_tensors(torch_training.deserialise_tensors(motor_content))
        return infant

    @property
    def _last_week(self) -> int:
        """The index of the last week that was practised; 0 at birth."""
        return max(0, WEEKS_PER_MONTH * self.months - 1)

    def _estimate_speaker_state(self, waveform: np.ndarray) -> SpeakerNormalisation:
        """Adapt to the speaker of `waveform`; or only to its level, if it is too short to represent a voice."""
        config = self.config.exposure
        if len(waveform) >= config.min_adaptation_seconds * SAMPLE_RATE and waveform.any():
            return self.ear.adapt(truncate_to_seconds([waveform], config.max_adaptation_seconds), SAMPLE_RATE)
        reference = self.ear.reference_state
        levels = compute_log_bands(waveform[None], self.ear.config.cochlea, 1.0)[0].mean(axis=1)
        level_offset = np.float32(np.quantile(levels, config.adaptation_level_quantile) - reference.mean.mean())
        return reference._replace(mean=reference.mean + level_offset)

    def _detect_pauses(self, waveform: np.ndarray) -> np.ndarray:
        """Return whether each frame lies in a pause. The length of `waveform` is a whole number of frames."""
        config = self.config.generator
        power = np.square(waveform).reshape(-1, HOP_LENGTH).mean(axis=1)
        is_quiet = power <= power.max() * 10 ** (-config.imitation_pause_db / 10)
        return ndimage.binary_opening(is_quiet, np.ones(config.imitation_pause_frames))

    def _get_recent_utterances(self) -> dict[int, list[TrainingUtterance]]:
        """Return the speech of the recent live rounds, by module."""
        utterances_by_module: dict[int, list[TrainingUtterance]] = {}
        for live_round in self._live_rounds:
            utterances_by_module.setdefault(live_round.module, []).extend(live_round.utterances)
        return utterances_by_module

    def _train_on_buffered_audio(self, module: int) -> None:
        """Train a module for one round, on its pending speech and that of its recent rounds."""
        ear = self.ear
        waveforms = self._pending_waveforms.pop(module)
        with parallel.limit_to_one_thread():
            if not ear.is_fitted:
                ear.fit_reference_speaker(waveforms)
            state = ear.adapt(waveforms, SAMPLE_RATE)
            # A live stream has no speaker labels, so all of it counts as voice 0.
            utterances = [TrainingUtterance(waveform, 0, state) for waveform in waveforms]
            self._live_rounds.append(_LiveRound(module, utterances))
            if self.config.ear_steps:
                step_count = math.ceil(self.config.exposure.live_step_fraction * self.config.ear_steps)
                rng = seeds.create_rng(self.config.seed, "live", sum(ear.module_seconds))
                examples = self._get_recent_utterances()[module]
                ear.train_encoder(module, examples, step_count, rng, is_warm_start=ear.module_seconds[module] > 0)
        ear.module_seconds[module] += sum(map(len, waveforms)) / SAMPLE_RATE
