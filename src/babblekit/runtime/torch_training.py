"""What all networks share: seeded initialisation, the optimisation loop and serialization."""

import contextlib
import hashlib
import itertools
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Protocol

import safetensors.torch
import torch
from torch.optim.adamw import adamw

from babblekit.errors import BabblekitError

_INITIALISATION_LOCK = threading.RLock()  # layers draw their weights from one generator for the whole process


class Optimiser(Protocol):
    """The part of `torch.optim.Optimizer` that `run_optimisation` uses."""

    def zero_grad(self) -> None:
        """Clear the gradients."""

    def step(self) -> object:
        """Update the parameters from their gradients."""


def check_device(device: str) -> None:
    """Raise BabblekitError if PyTorch can't allocate a tensor on `device`."""
    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError, ImportError):
        raise BabblekitError(
            f"PyTorch can't use the device {device!r} here. Use --device cpu, or install its CUDA build."
        ) from None


@contextlib.contextmanager
def seed_weight_init(seed: int) -> Iterator[None]:
    """Initialise the layers created in this block from `seed`, and restore PyTorch's global generator afterwards."""
    with _INITIALISATION_LOCK, torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


def build_mlp(*sizes: int) -> torch.nn.Sequential:
    """Return a multilayer perceptron with these layer sizes, input first, and GELU between its linear layers."""
    layers = [layer for pair in itertools.pairwise(sizes) for layer in (torch.nn.Linear(*pair), torch.nn.GELU())]
    return torch.nn.Sequential(*layers[:-1])


def run_optimisation(
    optimiser: Optimiser, compute_loss: Callable[[int], torch.Tensor], steps: Iterable[int]
) -> list[float]:
    """Minimise `compute_loss(step)` with one update for each of `steps`, and return the loss at each.

    Raises:
        BabblekitError: A loss is NaN or infinite.
    """
    losses = []
    for step in steps:
        loss = compute_loss(step)
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            raise BabblekitError(
                f"Training diverged: the loss is {losses[-1]} at step {step}. Try another --seed, a smaller "
                "--penalty-weight or a smaller learning rate."
            )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return losses


def train_with_adamw(
    modules: Iterable[torch.nn.Module],
    compute_loss: Callable[[int], torch.Tensor],
    step_count: int,
    *,
    learning_rate: float,
    warmup_steps: int,
    weight_decay: float = 0,
) -> list[float]:
    """Train `modules` with AdamW (Loshchilov & Hutter 2019), and return the loss at each step.

    The learning rate rises linearly over `warmup_steps`, and decays linearly to zero over all `step_count` steps.
    """
    parameters = [parameter for module in modules for parameter in module.parameters()]
    rates = [learning_rate * min(1, (step + 1) / warmup_steps) * (1 - step / step_count) for step in range(step_count)]
    return run_optimisation(_ScheduledAdamW(parameters, rates, weight_decay), compute_loss, range(step_count))


class _ScheduledAdamW:
    """PyTorch's fused AdamW update, with a given learning rate for each step.

    Constructing `torch.optim.AdamW` imports the compiler stack, which adds over a second to every command that trains.
    """

    def __init__(self, parameters: list[torch.nn.Parameter], learning_rates: list[float], weight_decay: float) -> None:
        self._parameters = parameters
        self._learning_rates = iter(learning_rates)
        self._weight_decay = weight_decay
        self._first_moments = [torch.zeros_like(parameter) for parameter in parameters]
        self._second_moments = [torch.zeros_like(parameter) for parameter in parameters]
        self._step_counts = [parameter.new_zeros(()) for parameter in parameters]

    def zero_grad(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        gradients = [parameter.grad.contiguous() for parameter in self._parameters if parameter.grad is not None]
        adamw(
            [*self._parameters],
            gradients,
            self._first_moments,
            self._second_moments,
            [],
            self._step_counts,
            lr=next(self._learning_rates),
            weight_decay=self._weight_decay,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            fused=True,
            amsgrad=False,
            maximize=False,
        )
        self.zero_grad()  # trained modules are deep-copied, and need not carry gradients


def serialise_tensors(tensors: Mapping[str, torch.Tensor]) -> bytes:
    """Return named tensors in the safetensors format."""
    return safetensors.torch.save({name: values.cpu().contiguous() for name, values in tensors.items()})


def deserialise_tensors(content: bytes) -> dict[str, torch.Tensor]:
    """Return the named tensors in safetensors `content`."""
    return safetensors.torch.load(content)


def hash_weights(network: torch.nn.Module) -> str:
    """Return the SHA-256 of a network's parameters and buffers."""
    digest = hashlib.sha256()
    for values in network.state_dict().values():
        digest.update(values.cpu().contiguous().numpy().tobytes())
    return digest.hexdigest()
