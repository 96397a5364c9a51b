"""The default encoder (`embedding="echo"`): stacked networks at the time scales of a phone, a syllable and a word.

The shortest scale is trained by contrastive learning on mined segment pairs, and its embeddings are the features for
the next round's mining. Each longer scale is an autoencoder of the embeddings of the scale below.
"""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy import fft
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss, normalize

from babblekit.config.ear import EarConfig
from babblekit.ear.encoder import Encoder, TrainingUtterance
from babblekit.ear.pair_mining import mine_positive_pairs
from babblekit.features.dsp import SAMPLE_RATE, get_context_indices
from babblekit.features.fft_kernel import HOP_LENGTH, WINDOW_LENGTH
from babblekit.features.filterbank import N_BANDS, compute_cochleagram
from babblekit.features.normalization import SpeakerNormalisation
from babblekit.frames import Frames
from babblekit.runtime.torch_training import build_mlp, train_with_adamw

SCALE_COUNT = 3

_CHUNK_FRAMES = 8192
_EPSILON = 1e-6
_MAX_BAND_POSITION = N_BANDS - 1.001  # leaves a band above every position, for interpolation


class ContrastiveEncoder(Encoder):
    """A multilayer perceptron and a decoder for each scale, on frames of 10 ms.

    The input of scale 0 is the normalised cochleagram, and that of each other scale is the output of the one below.

    Attributes:
        filters: The type of the cochleagram's filterbank.
        inhibition: The fraction of a scale's deviation from the prediction of the scale above that is subtracted.
    """

    def __init__(self, config: EarConfig) -> None:
        super().__init__()
        self.filters = config.cochlea
        self.inhibition = config.inhibition
        self._config = config.encoder
        self._training_config = config.training
        self._context_offsets = [
            dilation * np.arange(-radius, radius + 1)
            for radius, dilation in zip(self._config.context_radii, self._config.context_dilations, strict=True)
        ]
        self.seconds = _compute_receptive_fields(self._context_offsets)

        frame_sizes = [N_BANDS] + [config.dimensions] * (SCALE_COUNT - 1)
        input_sizes = [len(offsets) * size for offsets, size in zip(self._context_offsets, frame_sizes, strict=True)]
        self.encoders = nn.ModuleList(
            self._build_network(input_size, layer_count, config.dimensions)
            for input_size, layer_count in zip(input_sizes, self._config.hidden_layer_counts, strict=True)
        )
        self.decoders = nn.ModuleList(
            self._build_network(config.dimensions, self._config.decoder_hidden_layer_count, input_size)
            for input_size in input_sizes
        )

    def train_round(
        self, examples: Sequence[TrainingUtterance], step_count: int, is_warm_start: bool, rng: np.random.Generator
    ) -> list[list[float]]:
        """Mine pairs, train the scales from the shortest up, and return each scale's loss at each step.

        A small sample gets fewer than `step_count` steps, against overfitting. If no pair is found, the shortest scale
        is trained as an autoencoder too.
        """
        bands_by_example = [self.compute_features(example.samples, example.state) for example in examples]
        frame_counts = [len(example_bands) for example_bands in bands_by_example]
        bands = np.concatenate(bands_by_example)
        pairs = mine_positive_pairs(
            self._compute_mining_features(bands, is_warm_start),
            is_audible=bands.mean(axis=1) > self._config.mining_min_level,
            utterance_ids=np.repeat(np.arange(len(examples)), frame_counts),
            voice_ids=np.repeat([example.voice for example in examples], frame_counts),
            rng=rng,
            config=self._config,
        )
        step_count = min(step_count, max(1, len(bands) // self._training_config.min_frames_per_step))
        upper_step_count = math.ceil(step_count * self._training_config.upper_scale_step_fraction)

        inputs = self.to_tensor(bands)
        if len(pairs):
            compute_loss = functools.partial(self._compute_infonce_loss, inputs, pairs, rng)
        else:
            compute_loss = functools.partial(self._compute_reconstruction_loss, 0, inputs, rng)
        losses = [self._train_scale(0, compute_loss, step_count)]
        for scale in range(1, SCALE_COUNT):
            inputs = self.encode(scale - 1, inputs)
            compute_loss = functools.partial(self._compute_reconstruction_loss, scale, inputs, rng)
            losses.append(self._train_scale(scale, compute_loss, upper_step_count))
        return losses

    def embed_waveform(self, samples: np.ndarray, state: SpeakerNormalisation, scale: int) -> Frames:
        """Return the embeddings of one scale, after any top-down inhibition from the longer scales."""
        top_scale = SCALE_COUNT - 1 if self.inhibition else scale
        embeddings = self._encode_scales(self.to_tensor(self.compute_features(samples, state)), top_scale)
        for upper_scale in range(top_scale, scale, -1):
            lower = embeddings[upper_scale - 1]
            prediction_error = lower - self._decode_centre_frames(upper_scale, embeddings[upper_scale])
            embeddings[upper_scale - 1] = _normalise_rms(lower - self.inhibition * prediction_error)
        stride = self._config.output_strides[scale]
        return Frames(
            embeddings[scale][::stride].cpu().numpy(),
            start=WINDOW_LENGTH / 2 / SAMPLE_RATE,
            step=stride * HOP_LENGTH / SAMPLE_RATE,
        )

    def reconstruct_features(
        self, samples: np.ndarray, state: SpeakerNormalisation, scale: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the normalised cochleagram and its reconstruction from one scale, each (N_BANDS, n_frames)."""
        bands = self.compute_features(samples, state)
        reconstruction = self._encode_scales(self.to_tensor(bands), scale)[scale]
        for decoder_scale in range(scale, -1, -1):
            reconstruction = self._decode_centre_frames(decoder_scale, reconstruction)
        return bands.T, reconstruction.cpu().numpy().T

    def compute_features(self, samples: np.ndarray, state: SpeakerNormalisation) -> np.ndarray:
        """Return the cochleagram of a waveform at 16 kHz after VTLN and CMVN, shape (n_frames, N_BANDS)."""
        bands = compute_cochleagram(samples, SAMPLE_RATE, self.filters, state.warp).values
        return (bands - state.mean) / state.std

    @torch.no_grad()
    def encode(self, scale: int, inputs: torch.Tensor) -> torch.Tensor:
        """Map the input of `scale`, shape (n_frames, n_features), to its embeddings at every frame."""
        chunks = np.split(np.arange(len(inputs)), range(_CHUNK_FRAMES, len(inputs), _CHUNK_FRAMES))
        contexts = (self._stack_context(scale, inputs, centres).flatten(1) for centres in chunks)
        return torch.cat([_normalise_rms(self.encoders[scale](context)) for context in contexts])

    def encode_at(self, scale: int, bands: torch.Tensor, frames: np.ndarray) -> torch.Tensor:
        """Embed a batch at selected frames, computing only the frames of lower scales that those depend on.

        Args:
            scale: The index of the scale.
            bands: Normalised cochleagrams, shape (n_waveforms, n_frames, N_BANDS).
            frames: The indices of the frames to embed.

        Returns:
            Shape (n_waveforms, len(frames), dimensions).
        """
        context_indices = get_context_indices(frames, self._context_offsets[scale], bands.shape[1])
        if scale == 0:
            context = bands[:, context_indices]
        else:
            required_frames, inverse = np.unique(context_indices, return_inverse=True)
            context = self.encode_at(scale - 1, bands, required_frames)[:, inverse.reshape(context_indices.shape)]
        return _normalise_rms(self.encoders[scale](context.flatten(2)))

    def _build_network(self, input_size: int, hidden_layer_count: int, output_size: int) -> nn.Sequential:
        hidden_sizes = [self._config.hidden_size] * hidden_layer_count
        return build_mlp(input_size, *hidden_sizes, output_size)

    def _encode_scales(self, bands: torch.Tensor, top_scale: int) -> list[torch.Tensor]:
        """Return the embeddings at every frame, for each scale up to and including `top_scale`."""
        embeddings = [self.encode(0, bands)]
        for scale in range(1, top_scale + 1):
            embeddings.append(self.encode(scale, embeddings[-1]))
        return embeddings

    def _decode_centre_frames(self, scale: int, embeddings: torch.Tensor) -> torch.Tensor:
        """Reconstruct the input frame at the centre of each embedding's context."""
        context_size = len(self._context_offsets[scale])
        return self.decoders[scale](embeddings).unflatten(1, (context_size, -1))[:, context_size // 2]

    def _stack_context(self, scale: int, inputs: torch.Tensor, centres: np.ndarray) -> torch.Tensor:
        """Return the input frames around each of `centres`, shape (n_centres, context_size, n_features)."""
        return inputs[self.to_tensor(get_context_indices(centres, self._context_offsets[scale], len(inputs)))]

    def _compute_mining_features(self, bands: np.ndarray, is_warm_start: bool) -> np.ndarray:
        """Return principal components of the shortest scale's embeddings, or before any training, whitened cepstra."""
        if is_warm_start:
            embeddings = self.encode(0, self.to_tensor(bands)).cpu().numpy()
            embeddings -= embeddings.mean(axis=0)
            _, eigenvectors = np.linalg.eigh(embeddings.T @ embeddings)  # in order of increasing variance
            return embeddings @ eigenvectors[:, -self._config.mining_component_count :]
        cepstra = fft.dct(bands, norm="ortho")[:, : self._config.mining_cepstrum_count]
        cepstra /= (cepstra.std(axis=0) + _EPSILON) ** self._config.mining_whitening_exponent
        return cepstra

    def _train_scale(self, scale: int, compute_loss: Callable[[], torch.Tensor], step_count: int) -> list[float]:
        return train_with_adamw(
            [self.encoders[scale], self.decoders[scale]],
            lambda step: compute_loss(),
            step_count,
            learning_rate=self._training_config.learning_rate,
            warmup_steps=self._training_config.warmup_steps,
            weight_decay=self._training_config.weight_decay,
        )

    def _compute_reconstruction_loss(self, scale: int, inputs: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        """Return the fraction of a random batch's variance that `scale` fails to reconstruct."""
        centres = rng.integers(len(inputs), size=self._training_config.batch_size)
        context = self._stack_context(scale, inputs, centres).flatten(1)
        reconstruction = self.decoders[scale](_normalise_rms(self.encoders[scale](context)))
        return mse_loss(reconstruction, context) / (context.var(0).mean() + _EPSILON)

    def _compute_infonce_loss(self, bands: torch.Tensor, pairs: np.ndarray, rng: np.random.Generator) -> torch.Tensor:
        """Return the symmetric InfoNCE loss (van den Oord et al. 2018) of a random batch of `pairs`.

        The negatives of a pair are the other pairs in the batch.
        """
        batch_size = self._training_config.batch_size
        jitter = self._config.pair_jitter_frames
        batch = pairs[rng.integers(len(pairs), size=batch_size)] + rng.integers(-jitter, jitter + 1, (batch_size, 1))
        context = self._stack_context(0, bands, batch.T.ravel())
        embeddings = normalize(self.encoders[0](self._augment_features(context, rng).flatten(1)))
        anchors = embeddings[:batch_size]
        positives = embeddings[batch_size:]
        logits = anchors @ positives.T / self._config.temperature
        targets = self.to_tensor(np.arange(batch_size))
        loss = (cross_entropy(logits, targets) + cross_entropy(logits.T, targets)) / 2
        # The decoder is trained for inspection only. Its loss changes neither the encoder nor the reported value.
        decoder_loss = mse_loss(self.decoders[0](_normalise_rms(anchors.detach())), context[:batch_size].flatten(1))
        return loss + decoder_loss - decoder_loss.detach()

    def _augment_features(self, context: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        """Simulate another vocal tract, microphone and room, by a frequency shift, a spectral tilt and noise.

        `context` has shape (batch_size, context_size, N_BANDS).
        """
        config = self._config
        batch_size = len(context)
        shifts = config.band_shift_std * rng.standard_normal((batch_size, 1, 1))
        positions = np.clip(np.arange(N_BANDS) + shifts, 0, _MAX_BAND_POSITION)
        lower_bands = self.to_tensor(positions.astype(np.int64)).expand_as(context)
        upper_weights = self.to_tensor((positions % 1).astype(np.float32))
        shifted = torch.lerp(context.gather(2, lower_bands), context.gather(2, lower_bands + 1), upper_weights)

        term_count = config.spectral_tilt_term_count
        cosine_basis = np.cos(np.arange(term_count)[:, None] * np.linspace(0, np.pi, N_BANDS)).astype(np.float32)
        tilt = config.spectral_tilt_std * rng.standard_normal((batch_size, 1, term_count), np.float32) @ cosine_basis
        noise = config.noise_std * rng.standard_normal(tuple(context.shape), np.float32)
        return shifted + self.to_tensor(tilt + noise)


def _normalise_rms(embeddings: torch.Tensor) -> torch.Tensor:
    """Scale each embedding to a root mean square of 1, since only its direction carries information."""
    return normalize(embeddings, dim=-1) * embeddings.shape[-1] ** 0.5


def _compute_receptive_fields(context_offsets: Sequence[np.ndarray]) -> tuple[float, ...]:
    """Return the nominal seconds of audio behind an embedding of each scale: to 0.1 s, or to 1 ms below that."""
    hop_counts = np.cumsum([np.ptp(offsets) for offsets in context_offsets])
    durations = ((WINDOW_LENGTH + hop_counts * HOP_LENGTH) / SAMPLE_RATE).tolist()
    return tuple(round(seconds, 3 if seconds < 0.1 else 1) for seconds in durations)
