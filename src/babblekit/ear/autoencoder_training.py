"""Training of one autoencoder on a fixed set of clips, in epochs, as in the experiments of Strange (2019)."""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from babblekit.config.ear import TrainingConfig
from babblekit.ear.autoencoder import Autoencoder
from babblekit.ear.clips import ClipSampler, Excerpt
from babblekit.features.filterbank import SpectrogramConfig
from babblekit.runtime import cache, parallel, seeds, torch_training
from babblekit.runtime.checkpoint import CheckpointStore

_MAX_CHECKPOINT_COUNT = 10
_MIN_STEPS_PER_CHECKPOINT = 20
_EVALUATION_CLIP_COUNT = 96
_DEFAULT_CONFIG = TrainingConfig()


def draw_training_clips(clips: ClipSampler, clip_count: int, seed: int) -> np.ndarray:
    """Return the starts of the clips that `train_autoencoder` uses, in random order."""
    return clips.draw_starts(clip_count, seeds.create_rng(seed, "training"))


def train_autoencoder(
    network: Autoencoder,
    clips: ClipSampler,
    held_out: np.ndarray | None,
    clip_count: int,
    presentation_count: int,
    *,
    seed: int,
    weight: float = 0,
    progress: parallel.ProgressCallback,
    checkpoints: CheckpointStore,
    config: TrainingConfig = _DEFAULT_CONFIG,
) -> list[dict[str, Any]]:
    """Train `network` in place, and leave it in evaluation mode.

    Args:
        network: The autoencoder, on the device to train on.
        clips: The source of the training clips.
        held_out: Spectrograms on which to measure the error, or None to measure none.
        clip_count: The number of clips in an epoch.
        presentation_count: The number of clips presented over all epochs.
        seed: The seed of the choice of clips, their order and the VAE's noise.
        weight: The VAE's weight on its penalty.
        progress: Called before each step.
        checkpoints: Stores the weights and the optimiser's state, up to ten times.
        config: The batch size and the optimiser's settings.

    Returns:
        Two rows for each checkpoint, with the keys `epoch`, `clips` ("training" or "held_out") and `error`, the mean
        squared error.
    """
    starts = draw_training_clips(clips, clip_count, seed)
    optimiser = network.create_optimiser(config)
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]  # about 20% faster
    steps_per_epoch = math.ceil(clip_count / config.autoencoder_batch_size)
    step_count = math.ceil(presentation_count * steps_per_epoch / clip_count)

    @functools.lru_cache(maxsize=1)
    def draw_batches(epoch: int) -> list[np.ndarray]:
        # Batches have nearly equal sizes, since batch normalisation fails on a remainder of one clip.
        return np.array_split(seeds.create_rng(seed, "epoch", epoch).permutation(starts), steps_per_epoch)

    def compute_loss(step: int) -> torch.Tensor:
        progress("Training the autoencoder", step, step_count)
        epoch, batch_index = divmod(step, steps_per_epoch)
        spectrograms = clips.compute_spectrograms(draw_batches(epoch)[batch_index])
        noise = seeds.create_rng(seed, "noise", step).standard_normal((len(spectrograms), network.dimensions))
        return network.compute_loss(network.to_tensor(spectrograms), weight, network.to_tensor(noise))

    def train_checkpoint_interval(start_step: int, end_step: int) -> dict[str, Any]:
        network.train()
        torch_training.run_optimisation(optimiser, compute_loss, range(start_step, end_step))
        network.eval()
        errors = {}
        if held_out is not None:
            presented_starts = np.concatenate(draw_batches(0)[:end_step])[:_EVALUATION_CLIP_COUNT]
            errors["training"] = _compute_mean_squared_error(network, clips.compute_spectrograms(presented_starts))
            errors["held_out"] = _compute_mean_squared_error(network, held_out[:_EVALUATION_CLIP_COUNT])
        return {
            "errors": errors,
            "weights": torch_training.serialise_tensors(network.state_dict()),
            "optimiser_state": _serialise_optimiser_state(optimiser),
        }

    checkpoints = checkpoints.with_namespace(config)
    checkpoint_count = int(np.clip(step_count // _MIN_STEPS_PER_CHECKPOINT, 1, _MAX_CHECKPOINT_COUNT))
    rows = []
    for start_step, end_step in pairwise(np.linspace(0, step_count, checkpoint_count + 1).astype(int).tolist()):
        checkpoint = checkpoints.load_or_compute(
            str(end_step), functools.partial(train_checkpoint_interval, start_step, end_step)
        )
        network.load_state_dict(torch_training.deserialise_tensors(checkpoint["weights"]))
        _restore_optimiser_state(optimiser, checkpoint["optimiser_state"])
        for split, error in checkpoint["errors"].items():
            rows.append({"epoch": end_step / steps_per_epoch, "clips": split, "error": error})
    network.eval()
    return rows


def load_or_train_autoencoder(
    excerpts: Sequence[Excerpt],
    spectrogram_config: SpectrogramConfig,
    dimensions: int,
    clip_count: int,
    presentation_count: int,
    seed: int,
    checkpoints: CheckpointStore,
    config: TrainingConfig = _DEFAULT_CONFIG,
) -> Autoencoder:
    """Return a plain autoencoder from `train_autoencoder`, or from the cache if it was trained on the same inputs."""
    with torch_training.seed_weight_init(seeds.derive_seed(seed, "autoencoder")):
        network = Autoencoder(spectrogram_config, dimensions, "none")
    audio_key = [(excerpt.recording.audio.hash_content(), excerpt.start, excerpt.end) for excerpt in excerpts]
    thread_count = torch.get_num_threads()  # it changes the order of sums, and so the last bits
    cache_key = (audio_key, spectrogram_config, dimensions, clip_count, presentation_count, seed, config, thread_count)

    def compute_weights() -> list[np.ndarray]:
        train_autoencoder(
            network,
            ClipSampler(excerpts, spectrogram_config),
            None,
            clip_count,
            presentation_count,
            seed=seed,
            progress=parallel.ignore_progress,
            checkpoints=checkpoints.with_namespace("autoencoder", cache_key),
            config=config,
        )
        return [tensor.reshape(-1, 1).numpy() for tensor in _get_float_state(network).values()]

    flat_weights = torch.tensor(cache.load_or_compute(f"autoencoder {cache_key}", compute_weights)).ravel()
    state = _get_float_state(network)
    chunks = flat_weights.split([tensor.numel() for tensor in state.values()])
    weights = {name: chunk.reshape(state[name].shape) for name, chunk in zip(state, chunks, strict=True)}
    network.load_state_dict(network.state_dict() | weights)
    return network.to(memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


@torch.no_grad()
def encode_spectrograms(network: Autoencoder, spectrograms: np.ndarray) -> np.ndarray:
    """Map (n_clips, n_frequencies, n_frames) to the latent means, shape (n_clips, dimensions)."""
    return network.encode(network.to_tensor(spectrograms)).cpu().numpy()


@torch.no_grad()
def reconstruct_spectrograms(network: Autoencoder, spectrograms: np.ndarray) -> np.ndarray:
    """Encode and decode spectrograms of shape (n_clips, n_frequencies, n_frames)."""
    return network.decode(network.encode(network.to_tensor(spectrograms))).cpu().numpy()


def _compute_mean_squared_error(network: Autoencoder, spectrograms: np.ndarray) -> float:
    return float(np.mean((reconstruct_spectrograms(network, spectrograms) - spectrograms) ** 2))


def _get_float_state(network: Autoencoder) -> dict[str, torch.Tensor]:
    """Return the parameters and the batch statistics, without the integer batch counters."""
    return {name: tensor for name, tensor in network.state_dict().items() if tensor.is_floating_point()}


def _serialise_optimiser_state(optimiser: torch.optim.Optimizer) -> bytes:
    tensors = {
        f"{parameter_index} {name}": tensor
        for parameter_index, parameter_state in optimiser.state_dict()["state"].items()
        for name, tensor in parameter_state.items()
    }
    return torch_training.serialise_tensors(tensors)


def _restore_optimiser_state(optimiser: torch.optim.Optimizer, content: bytes) -> None:
    state: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
    for key, tensor in torch_training.deserialise_tensors(content).items():
        parameter_index, name = key.split()
        state[int(parameter_index)][name] = tensor
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
