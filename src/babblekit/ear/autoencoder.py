"""The convolutional autoencoder and variational autoencoder (VAE) of Strange (2019, Tables 5.5 to 5.8)."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import soxr
import torch
from torch import nn

from babblekit.config.ear import EarConfig, TrainingConfig
from babblekit.ear.encoder import Encoder, TrainingUtterance
from babblekit.features.dsp import SAMPLE_RATE, to_mono
from babblekit.features.filterbank import LONG_SPECTROGRAM, SHORT_SPECTROGRAM, SpectrogramConfig
from babblekit.features.normalization import SpeakerNormalisation
from babblekit.frames import Frames
from babblekit.runtime.torch_training import run_optimisation

_INFERENCE_BATCH_SIZE = 32
_SPECTROGRAM_CHUNK_SIZE = 64
_DENSE_SIZE = 128
_DECODER_INPUT_CHANNELS = 8
_DECODER_INPUT_ROWS = 4


class _Conv(NamedTuple):
    """A convolution followed by a ReLU. Pairs are (frequency, time), and `pad` keeps the size of the input."""

    filters: int
    kernel: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    pad: bool = False


class _Upsample(NamedTuple):
    frequency_factor: int
    time_factor: int


class _BatchNorm:
    pass


_Layer = _Conv | _Upsample | _BatchNorm
_NORM = _BatchNorm()

_SHORT_ENCODER: list[_Layer] = [
    _Conv(128, (8, 3), stride=(2, 1)), _NORM,
    _Conv(64, (6, 3), stride=(2, 1)), _NORM,
    _Conv(64, (6, 3)), _NORM,
    _Conv(32, (4, 4)), _NORM,
    _Conv(32, (4, 4)), _NORM,
    _Conv(16, (3, 3)),
]  # fmt: skip
_SHORT_DECODER: list[_Layer] = [
    _Upsample(2, 1), _NORM, _Conv(8, (3, 3), pad=True),
    _Upsample(2, 2), _NORM, _Conv(32, (6, 3)),
    _Upsample(2, 2), _NORM, _Conv(32, (6, 3), stride=(2, 1)),
    _Upsample(2, 2), _NORM, _Conv(64, (6, 3), stride=(2, 1)),
    _Upsample(2, 1), _NORM, _Conv(64, (8, 3), pad=True),
    _Upsample(2, 1), _NORM, _Conv(64, (8, 3), pad=True),
    _Upsample(2, 1), _NORM, _Conv(64, (8, 1)),
    _Upsample(2, 1), _NORM, _Conv(64, (8, 1)),
    _NORM, _Conv(32, (8, 1)),
    _NORM, _Conv(16, (3, 1)),
    _NORM, _Conv(1, (2, 1)),
]  # fmt: skip
_LONG_ENCODER: list[_Layer] = [
    _Conv(128, (8, 2), stride=(2, 1)), _NORM,
    _Conv(64, (8, 2), stride=(2, 1)), _NORM,
    _Conv(32, (8, 2), stride=(2, 1)), _NORM,
    _Conv(32, (9, 2), stride=(2, 2)), _NORM,
    _Conv(16, (3, 3)), _NORM,
    _Conv(8, (3, 3)),
]  # fmt: skip
_LONG_DECODER: list[_Layer] = [
    _Upsample(2, 1), _NORM, _Conv(8, (3, 3), pad=True),
    _Upsample(2, 2), _NORM, _Conv(32, (3, 3), pad=True),
    _Upsample(2, 1), _NORM, _Conv(64, (3, 3), pad=True),
    _Upsample(2, 1), _NORM, _Conv(128, (3, 3), pad=True),
    _Upsample(2, 1), _NORM, _Conv(64, (8, 4)),
    _NORM, _Upsample(1, 2), _Conv(32, (8, 2), pad=True),
    _NORM, _Upsample(2, 2), _Conv(1, (2, 1)),
]  # fmt: skip


class _Architecture(NamedTuple):
    """The layers for one spectrogram, and the sizes that depend on its number of frames.

    Attributes:
        encoder_layers: The encoder's convolutional layers.
        decoder_layers: The decoder's convolutional layers.
        flattened_size: The number of outputs of `encoder_layers`.
        normalises_flattened: Whether batch normalisation is applied to those outputs.
        decoder_input_columns: The fewest columns from which `decoder_layers` produce all the frames.
    """

    encoder_layers: list[_Layer]
    decoder_layers: list[_Layer]
    flattened_size: int
    normalises_flattened: bool
    decoder_input_columns: int


class Autoencoder(nn.Module):
    """An autoencoder of spectrogram clips, shape (n_clips, n_frequencies, n_frames).

    Args:
        spectrogram_config: The short or the long spectrogram. With a longer duration than in Strange (2019), only the
            dense layers grow.
        dimensions: The size of the latent vector.
        penalty: "none" for a plain autoencoder, or a VAE's regulariser: "kl" or "std".
    """

    def __init__(self, spectrogram_config: SpectrogramConfig, dimensions: int, penalty: str) -> None:
        super().__init__()
        self.spectrogram_config = spectrogram_config
        self.dimensions = dimensions
        self.penalty = penalty
        architecture = _get_architecture(spectrogram_config)

        # The order in which layers are created determines their seeded weights.
        encoder_head: list[nn.Module] = [nn.Flatten()]
        if architecture.normalises_flattened:
            encoder_head.append(nn.BatchNorm1d(architecture.flattened_size))
        encoder_head += [nn.Linear(architecture.flattened_size, _DENSE_SIZE), nn.ReLU()]
        self.encoder = nn.Sequential(*_build_layers(architecture.encoder_layers, channel_count=1), *encoder_head)
        self.mean = nn.Linear(_DENSE_SIZE, dimensions)
        self.log_variance = None if penalty == "none" else nn.Linear(_DENSE_SIZE, dimensions)

        shape = (_DECODER_INPUT_CHANNELS, _DECODER_INPUT_ROWS, architecture.decoder_input_columns)
        decoder_stem = [nn.Linear(dimensions, int(np.prod(shape))), nn.ReLU(), nn.Unflatten(1, shape)]
        # The tables name no output activation, and a ReLU there can start with zero gradient, so it is dropped.
        *decoder_layers, _ = _build_layers(architecture.decoder_layers, _DECODER_INPUT_CHANNELS)
        self.decoder = nn.Sequential(*decoder_stem, *decoder_layers)

    def encode(self, clips: torch.Tensor) -> torch.Tensor:
        """Return the latent means, shape (n_clips, dimensions)."""
        return torch.cat([self.mean(self.encoder(batch[:, None])) for batch in clips.split(_INFERENCE_BATCH_SIZE)])

    def decode(self, latents: torch.Tensor) -> torch.Tensor:
        """Return the clips for latent vectors of shape (n_clips, dimensions)."""
        return torch.cat([self._decode_batch(batch) for batch in latents.split(_INFERENCE_BATCH_SIZE)])

    def to_tensor(self, values: np.ndarray) -> torch.Tensor:
        """Return `values` as a float32 tensor on this network's device."""
        return torch.as_tensor(values, device=self.mean.weight.device).float()

    @torch.no_grad()
    def embed_waveform(self, samples: np.ndarray, step: float) -> Frames:
        """Embed the clips of a waveform at 16 kHz that are centred on each multiple of `step` seconds."""
        config = self.spectrogram_config
        padded = np.pad(to_mono(samples, SAMPLE_RATE, config.rate), config.n_samples // 2)
        clips = np.lib.stride_tricks.sliding_window_view(padded, config.n_samples)[:: round(step * config.rate)]
        latents = []
        for start in range(0, len(clips), _SPECTROGRAM_CHUNK_SIZE):
            spectrograms = config.compute_spectrograms(clips[start : start + _SPECTROGRAM_CHUNK_SIZE])
            latents.append(self.encode(self.to_tensor(spectrograms)))
        return Frames(torch.cat(latents).cpu().numpy(), start=0.0, step=step)

    def create_optimiser(self, config: TrainingConfig) -> torch.optim.Optimizer:
        """Return Adadelta (Zeiler 2012) for this network's parameters."""
        return torch.optim.Adadelta(
            self.parameters(), lr=config.adadelta_learning_rate, rho=config.adadelta_rho, eps=config.adadelta_epsilon
        )

    def compute_loss(self, clips: torch.Tensor, penalty_weight: float, noise: torch.Tensor) -> torch.Tensor:
        """Return the loss of a batch: equations 5.2, 5.4 and 5.5 of Strange (2019).

        The VAE sums its squared error over pixels, as that work's code does. Averaged, as in equation 5.2, the error is
        so small beside the penalty that the mean clip is the optimum. The penalty "std" is the sum of the standard
        deviations, as in that work's text; its code has the squared log variance.

        Args:
            clips: The batch of spectrograms.
            penalty_weight: The VAE's weight on the penalty. The squared error has the complementary weight.
            noise: Standard normal draws for the VAE's reparameterisation, shape (n_clips, dimensions).
        """
        hidden = self.encoder(clips[:, None])
        mean = self.mean(hidden)
        if self.log_variance is None:
            return nn.functional.mse_loss(self._decode_batch(mean), clips)
        log_variance = self.log_variance(hidden)
        std = torch.exp(log_variance / 2)
        kl_divergence = -0.5 * (1 + log_variance - mean**2 - std**2).sum(dim=1)
        penalty = kl_divergence if self.penalty == "kl" else std.sum(dim=1)
        squared_error = (self._decode_batch(mean + std * noise) - clips).square().sum(dim=(1, 2))
        return ((1 - penalty_weight) * squared_error + penalty_weight * penalty).mean()

    def _decode_batch(self, latents: torch.Tensor) -> torch.Tensor:
        _, frame_count = self.spectrogram_config.shape
        return self.decoder(latents)[:, 0, :, :frame_count].contiguous()


class AutoencoderEncoder(Encoder):
    """Two independent autoencoders, for clips of 0.3 s and 0.5 s. They ignore speaker normalisation."""

    seconds = (SHORT_SPECTROGRAM.seconds, LONG_SPECTROGRAM.seconds)

    def __init__(self, config: EarConfig) -> None:
        super().__init__()
        self._config = config
        penalty = config.penalty if config.embedding == "vae" else "none"
        self.scales = nn.ModuleList(
            Autoencoder(spectrogram_config, config.dimensions, penalty)
            for spectrogram_config in (SHORT_SPECTROGRAM, LONG_SPECTROGRAM)
        )

    def train_round(
        self, examples: Sequence[TrainingUtterance], step_count: int, is_warm_start: bool, rng: np.random.Generator
    ) -> list[list[float]]:
        """Train each autoencoder on random clips of `examples`, and return its loss at each step."""
        losses = []
        for network in self._networks:
            config = network.spectrogram_config
            waveforms = [soxr.resample(example.samples, SAMPLE_RATE, config.rate) for example in examples]
            waveforms = [np.pad(waveform, (0, max(0, config.n_samples - len(waveform)))) for waveform in waveforms]
            compute_loss = functools.partial(self._compute_batch_loss, network, waveforms, rng)
            optimiser = network.create_optimiser(self._config.training)
            losses.append(run_optimisation(optimiser, compute_loss, range(step_count)))
        return losses

    def embed_waveform(self, samples: np.ndarray, state: SpeakerNormalisation, scale: int) -> Frames:
        """Return the latent means of one autoencoder."""
        return self._networks[scale].embed_waveform(samples, self._config.encoder.autoencoder_hops_ms[scale] / 1000)

    def reconstruct_features(
        self, samples: np.ndarray, state: SpeakerNormalisation, scale: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the spectrograms of consecutive clips and their reconstructions, each joined along time."""
        network = self._networks[scale]
        config = network.spectrogram_config
        waveform = to_mono(samples, SAMPLE_RATE, config.rate)
        clips = np.pad(waveform, (0, -len(waveform) % config.n_samples)).reshape(-1, config.n_samples)
        spectrograms = config.compute_spectrograms(clips)
        reconstructions = network.decode(network.encode(network.to_tensor(spectrograms))).cpu().numpy()
        return np.hstack(list(spectrograms)), np.hstack(list(reconstructions))

    @property
    def _networks(self) -> list[Autoencoder]:
        """`scales`, with a precise type."""
        return [network for network in self.scales if isinstance(network, Autoencoder)]

    def _compute_batch_loss(
        self, network: Autoencoder, waveforms: Sequence[np.ndarray], rng: np.random.Generator, step: int
    ) -> torch.Tensor:
        """Return the loss of a batch of clips that are drawn uniformly from all positions in `waveforms`."""
        config = network.spectrogram_config
        batch_size = self._config.training.autoencoder_batch_size
        start_counts = np.array([len(waveform) - config.n_samples + 1 for waveform in waveforms])
        clips = []
        for index in rng.choice(len(waveforms), batch_size, p=start_counts / start_counts.sum()):
            start = rng.integers(start_counts[index])
            clips.append(waveforms[index][start : start + config.n_samples])
        spectrograms = network.to_tensor(config.compute_spectrograms(np.array(clips)))
        noise = network.to_tensor(rng.standard_normal((batch_size, network.dimensions), np.float32))
        return network.compute_loss(spectrograms, self._config.penalty_weight, noise)


def _get_architecture(spectrogram_config: SpectrogramConfig) -> _Architecture:
    _, frame_count = spectrogram_config.shape
    if spectrogram_config.rate == SHORT_SPECTROGRAM.rate:
        return _Architecture(
            _SHORT_ENCODER,
            _SHORT_DECODER,
            flattened_size=16 * 3 * (frame_count - 14),  # filters, rows and columns
            normalises_flattened=True,
            decoder_input_columns=(frame_count + 21) // 8,  # c columns give 8c - 14 frames
        )
    return _Architecture(
        _LONG_ENCODER,
        _LONG_DECODER,
        flattened_size=8 * 4 * ((frame_count - 11) // 2),
        normalises_flattened=False,
        decoder_input_columns=(frame_count + 19) // 8,  # c columns give 8c - 12 frames
    )


def _build_layers(specifications: Sequence[_Layer], channel_count: int) -> list[nn.Module]:
    """Create the modules of a layer table, for an input with `channel_count` channels."""
    layers: list[nn.Module] = []
    for layer in specifications:
        if isinstance(layer, _BatchNorm):
            layers.append(nn.BatchNorm2d(channel_count))
        elif isinstance(layer, _Upsample):
            layers.append(nn.Upsample(scale_factor=(layer.frequency_factor, layer.time_factor)))
        else:
            if layer.pad:  # an even kernel pads more after than before, as in Keras
                rows, columns = layer.kernel
                layers.append(nn.ZeroPad2d(((columns - 1) // 2, columns // 2, (rows - 1) // 2, rows // 2)))
            layers.append(nn.Conv2d(channel_count, layer.filters, layer.kernel, layer.stride))
            layers.append(nn.ReLU(inplace=True))
            channel_count = layer.filters
    return layers
