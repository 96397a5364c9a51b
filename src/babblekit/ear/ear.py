"""`Ear`, the learned auditory model: a rhythm router, and a multi-scale encoder for each language module."""

import copy
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from scipy.special import logsumexp

from babblekit.config.ear import EarConfig
from babblekit.corpus.fingerprints import AudioIndex
from babblekit.corpus.records import Recording
from babblekit.ear import vad
from babblekit.ear.autoencoder import AutoencoderEncoder
from babblekit.ear.contrastive import ContrastiveEncoder
from babblekit.ear.encoder import Encoder, TrainingUtterance
from babblekit.ear.frontend import Chain, describe_utterance
from babblekit.ear.router import MODULE_COUNT, Rhythm, Router
from babblekit.ear.selection import Passage, select_utterances, sum_seconds
from babblekit.ear.training import train_ear
from babblekit.ear.vad import Span
from babblekit.errors import FileError, validate_range
from babblekit.features.dsp import SAMPLE_RATE, require_finite, to_mono
from babblekit.features.filterbank import N_BANDS, compute_cochleagram
from babblekit.features.normalization import AdaptedMfcc, SpeakerNormalisation, compute_moments
from babblekit.frames import Frames
from babblekit.runtime import model_io, seeds, torch_training

FORMAT = 2
"""The version of the files that `Ear.save` writes."""

_METADATA_FILE = "ear.json"
_WEIGHTS_FILE = "weights.safetensors"
_REFERENCE_MEAN_KEY = "usual.mean"
_REFERENCE_STD_KEY = "usual.deviation"
_MIXTURE_KEY = "mixture"
_NO_WARP = 1.0


class Ear:
    """A speech representation that is learned from audio without labels.

    Args:
        **config: Fields of `EarConfig`. A group of hyperparameters is a dict: `encoder={"temperature": 0.1}`.

    Attributes:
        config: The validated config, which is saved with the ear.
        router: Assigns speech to modules by its rhythm.
        modules: The encoder of each language module.
        module_seconds: The seconds of speech that each module has received.
        reference_state: The normalisation of the reference speaker, which applies when no other is given.
        training_audio: Fingerprints of the training audio, by which studies keep it out of their tests.
    """

    is_local = True

    def __init__(self, **config: Any) -> None:
        self.config = EarConfig.from_user_values(config)
        self.router = Router(self.config.routing)
        self.modules = self._init_encoders()
        self.module_seconds = [0.0] * MODULE_COUNT
        self.reference_state = SpeakerNormalisation(
            _NO_WARP,
            np.full(N_BANDS, self.config.encoder.initial_band_mean, np.float32),
            np.full(N_BANDS, self.config.encoder.initial_band_std, np.float32),
        )
        self.training_audio = AudioIndex()
        self._vtln = AdaptedMfcc(context=False, seed=seeds.derive_seed(self.config.seed, "mixture"))

    def __repr__(self) -> str:
        return f"<Ear: {self.config.embedding}, {sum(self.module_seconds) / 60:.1f} minutes of training speech>"

    @property
    def training_digests(self) -> list[str]:
        """The SHA-256 of each training file."""
        return sorted(self.training_audio.file_digests)

    @property
    def is_fitted(self) -> bool:
        """Whether any speech has been assigned to a module."""
        return any(self.module_seconds)

    @property
    def scales(self) -> tuple[float, ...]:
        """The receptive field of each time scale in seconds, from the shortest."""
        return self.modules[0].seconds

    def fit(self, recordings: Iterable[Any]) -> Self:
        """Train on all the recordings of a `Corpus`, with the default front end and rounds of `babblekit listen`."""
        chain = Chain(config=self.config)
        train_ear(self, chain, select_utterances(chain, list(recordings)).utterances)
        return self

    def fit_reference_speaker(self, waveforms: Sequence[np.ndarray]) -> None:
        """Make the speaker of `waveforms`, at 16 kHz, the target of vocal tract length normalisation (VTLN)."""
        self._vtln.fit_waveforms([waveforms])
        self.reference_state = self._estimate_normalisation(waveforms, _NO_WARP)

    def adapt(self, sounds: Sequence[np.ndarray], rate: int) -> SpeakerNormalisation:
        """Estimate one speaker's VTLN warp and the mean and standard deviation of each band, as a `state`.

        Args:
            sounds: A list of the speaker's waveforms. Some tens of seconds are enough.
            rate: Their sampling rate in Hz.
        """
        # `AdaptedMfcc.adapt` rejects a bare array with a clear message, so one is passed on unchanged.
        waveforms = sounds if isinstance(sounds, np.ndarray) else [to_mono(samples, rate) for samples in sounds]
        vtln = AdaptedMfcc(warp=False) if self._vtln.mixture is None else self._vtln
        return self._estimate_normalisation(waveforms, vtln.adapt(waveforms, SAMPLE_RATE).warp)

    def embed(
        self,
        samples: np.ndarray,
        rate: int,
        state: SpeakerNormalisation | None = None,
        *,
        scale: int = 0,
        module: int | None = None,
    ) -> Frames:
        """Return the embeddings of a waveform, shape (n_frames, dimensions).

        Args:
            samples: Shape (n_samples,) or (n_samples, n_channels).
            rate: Their sampling rate in Hz.
            state: The speaker's normalisation from `adapt`. The default is that of the reference speaker.
            scale: An index into `scales`.
            module: The index of a module. The default is the one that has received the most speech.
        """
        encoder = self._get_encoder(module, scale)
        with torch.no_grad():
            return encoder.embed_waveform(require_finite(to_mono(samples, rate)), state or self.reference_state, scale)

    def reconstruct(
        self,
        samples: np.ndarray,
        rate: int,
        state: SpeakerNormalisation | None = None,
        *,
        scale: int = 0,
        module: int | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the encoder's input features and their reconstruction, each of shape (n_frequencies, n_frames).

        The arguments are those of `embed`.
        """
        encoder = self._get_encoder(module, scale)
        waveform = require_finite(to_mono(samples, rate))
        with torch.no_grad():
            return encoder.reconstruct_features(waveform, state or self.reference_state, scale)

    def route(self, samples: np.ndarray, rate: int) -> int:
        """Return the module for a waveform by its rhythm, without updating the router."""
        return self.router.route(*self._measure_rhythm(require_finite(to_mono(samples, rate))))

    def find_speech(self, samples: np.ndarray) -> list[Span]:
        """Return the spans of speech in a waveform at 16 kHz, by this ear's voice activity detection."""
        return vad.find_spans(vad.detect_speech(samples), self.config.vad)

    def route_and_update(self, samples: np.ndarray) -> int:
        """Return the module for one utterance at 16 kHz, and update the router with its rhythm."""
        return self.router.route_and_update(*self._measure_rhythm(samples))

    def assign_passage(self, passage: Passage, *, use_router: bool) -> int:
        """Return the module for a passage, and update the router and `module_seconds`. Without the router it is 0."""
        module = self.router.route_and_update(*passage.rhythm) if use_router else 0
        self.module_seconds[module] += sum_seconds(passage.utterances)
        return module

    def add_training_recordings(self, recordings: Iterable[Recording], jobs: int | None) -> None:
        """Add the audio of `recordings` to `training_audio`."""
        self.training_audio.add_files((recording.audio for recording in recordings), jobs)

    def train_encoder(
        self,
        module: int,
        examples: Sequence[TrainingUtterance],
        step_count: int,
        rng: np.random.Generator,
        *,
        is_warm_start: bool,
        device: str = "cpu",
    ) -> list[list[float]]:
        """Train one module's encoder for one round.

        Args:
            module: The index of the module.
            examples: The speech to train on.
            step_count: The largest number of optimisation steps for each scale.
            rng: The source of every random draw.
            is_warm_start: Whether the encoder has been trained before, so that pair mining can use its embeddings.
            device: The PyTorch device to train on. The encoder returns to the CPU afterwards.

        Returns:
            For each scale, the loss at each step.
        """
        encoder = self.modules[module].to(device).train()
        try:
            return encoder.train_round(examples, step_count, is_warm_start, rng)
        finally:
            encoder.cpu().eval()

    def serialise_encoder(self, module: int) -> bytes:
        """Return the weights of one module's encoder in the safetensors format."""
        return torch_training.serialise_tensors(self.modules[module].state_dict())

    def restore_encoder(self, module: int, content: bytes) -> None:
        """Set the weights of one module's encoder to a result of `serialise_encoder`."""
        self.modules[module].load_state_dict(torch_training.deserialise_tensors(content))

    def copy_untrained(self) -> "Ear":
        """Return a copy whose encoders have their initial weights. Its router and speaker normalisation are kept."""
        return copy.deepcopy(self, memo={id(self.modules): self._init_encoders()})

    def serialise(self, lean: bool = False) -> dict[str, bytes]:
        """Return the files that `save` writes, by name.

        With `lean`, modules that have received no speech are omitted, since the seed reproduces their weights.
        """
        arrays = {_REFERENCE_MEAN_KEY: self.reference_state.mean, _REFERENCE_STD_KEY: self.reference_state.std}
        if self._vtln.mixture is not None:
            arrays[_MIXTURE_KEY] = self._vtln.mixture
        arrays |= self.training_audio.get_tensors()
        tensors = {name: torch.tensor(values) for name, values in arrays.items()}
        for module, encoder in enumerate(self.modules):
            if self.module_seconds[module] or not lean:
                tensors |= encoder.state_dict(prefix=f"{module}.")
        files = {_WEIGHTS_FILE: torch_training.serialise_tensors(tensors)}
        metadata = {
            "format": FORMAT,
            "design": self.config.model_dump(),
            "router": {"rhythms": self.router.rhythms.tolist(), "strengths": self.router.strengths.tolist()},
            "use": self.module_seconds,
            "heard": self.training_digests,
            "checksums": model_io.compute_checksums(files),
        }
        return files | {_METADATA_FILE: json.dumps(metadata, indent=1).encode()}

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Write the ear to a new or empty directory."""
        model_io.save_model(directory, self.serialise())

    @classmethod
    def load(cls, directory: str | os.PathLike[str]) -> "Ear":
        """Load an ear from a run of `babblekit listen` or `grow`, or from a directory that `save` wrote."""
        for candidate in (Path(directory, "ear"), Path(directory, "infant", "ear"), Path(directory)):
            if (candidate / _METADATA_FILE).is_file():
                return model_io.load_model(candidate, "ear", cls.from_files)
        raise FileError(directory, "there is no ear here", "Give the run directory of `babblekit listen`")

    @classmethod
    def from_files(cls, read: model_io.FileReader) -> "Ear":
        """Build an ear from the files of `serialise`. Hyperparameters that they don't have take their defaults."""
        metadata = model_io.parse_metadata(read(_METADATA_FILE), FORMAT)
        ear = cls(**metadata["design"])
        ear.router = Router(ear.config.routing, **metadata["router"])
        ear.module_seconds = metadata["use"]
        training_digests = metadata["heard"]  # an error is attributed to the file that was read last

        tensors = torch_training.deserialise_tensors(model_io.read_verified(read, _WEIGHTS_FILE, metadata))
        ear.training_audio = AudioIndex(training_digests, tensors)
        ear.reference_state = SpeakerNormalisation(
            _NO_WARP, tensors[_REFERENCE_MEAN_KEY].numpy(), tensors[_REFERENCE_STD_KEY].numpy()
        )
        if _MIXTURE_KEY in tensors:
            ear._vtln.mixture = tensors[_MIXTURE_KEY].numpy()
        for module, encoder in enumerate(ear.modules):
            prefix = f"{module}."
            state = {name.removeprefix(prefix): values for name, values in tensors.items() if name.startswith(prefix)}
            if state or ear.module_seconds[module]:
                encoder.load_state_dict(state)
        return ear

    def _init_encoders(self) -> list[Encoder]:
        """Return an encoder for each module, with the initial weights that the seed determines."""
        encoder_class = ContrastiveEncoder if self.config.embedding == "echo" else AutoencoderEncoder
        encoders: list[Encoder] = []
        for module in range(MODULE_COUNT):
            with torch_training.seed_weight_init(seeds.derive_seed(self.config.seed, "module", module)):
                encoders.append(encoder_class(self.config).eval())
        return encoders

    def _get_encoder(self, module: int | None, scale: int) -> Encoder:
        """Validate `module` and `scale`, and return the encoder of `module` or of the most used one."""
        if module is None:
            module = int(np.argmax(self.module_seconds))
        validate_range("module", module, 0, len(self.modules) - 1, integer=True)
        validate_range("scale", scale, 0, len(self.scales) - 1, integer=True)
        return self.modules[module]

    def _measure_rhythm(self, samples: np.ndarray) -> Rhythm:
        return describe_utterance(samples, Span(0, len(samples) / SAMPLE_RATE), config=self.config).get_rhythm()

    def _estimate_normalisation(self, waveforms: Sequence[np.ndarray], warp: float) -> SpeakerNormalisation:
        """Return `warp` with the mean and standard deviation of each warped band, excluding pauses."""
        bands = np.concatenate(
            [compute_cochleagram(samples, SAMPLE_RATE, self.config.cochlea, warp).values for samples in waveforms]
        )
        levels = logsumexp(bands, axis=1)
        peak_level = np.quantile(levels, self.config.encoder.speech_level_quantile)
        is_speech = levels >= peak_level - self.config.encoder.speech_level_range
        return SpeakerNormalisation(warp, *compute_moments(bands[is_speech]))
