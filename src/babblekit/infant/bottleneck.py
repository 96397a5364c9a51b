"""The motor bottleneck: an autoencoder of poses that preserves their sensory effects (Strange 2019, section 7.2.2)."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import mse_loss

from babblekit.config.infant import BottleneckConfig
from babblekit.learners.kmeans import fit_kmeans
from babblekit.runtime import torch_training


class Bottleneck(nn.Module):
    """An autoencoder that is trained through a learned forward model, with k-means clusters in its latent space.

    Args:
        input_size: The number of features that are encoded, such as the controls of a pose.
        sensory_size: The number of features that the forward model predicts from them.
        cluster_count: The number of clusters.
        config: The hyperparameters, or None for the defaults.

    Attributes:
        units: The cluster centres, shape (cluster_count, latent_size).
    """

    units: torch.Tensor

    def __init__(
        self, input_size: int, sensory_size: int, cluster_count: int, config: BottleneckConfig | None = None
    ) -> None:
        super().__init__()
        self.config = config or BottleneckConfig()
        hidden_size = self.config.hidden_size
        latent_size = self.config.latent_size
        self.forward_model = torch_training.build_mlp(input_size, hidden_size, hidden_size, sensory_size)
        self.encoder = torch_training.build_mlp(input_size, hidden_size, latent_size)
        self.decoder = torch_training.build_mlp(latent_size, hidden_size, input_size)
        self.register_buffer("units", torch.zeros(cluster_count, latent_size))

    @torch.no_grad()
    def encode(self, inputs: np.ndarray) -> np.ndarray:
        """Map `inputs` (..., input_size) to latents (..., latent_size) between -1 and 1."""
        return torch.tanh(self.encoder(torch.as_tensor(inputs))).numpy()

    @torch.no_grad()
    def decode(self, latents: np.ndarray) -> np.ndarray:
        """Map `latents` (..., latent_size) back to inputs (..., input_size)."""
        return self.decoder(torch.as_tensor(latents)).numpy()

    def fit(self, inputs: np.ndarray, targets: np.ndarray, step_count: int, rng: np.random.Generator) -> None:
        """Train the forward model, then the autoencoder with the forward model fixed, and then cluster the latents.

        Args:
            inputs: Shape (n, input_size), with an SD of about 1.
            targets: Their sensory effects, shape (n, sensory_size), with an SD of about 1.
            step_count: The number of updates in each of the two training phases.
            rng: Draws the batches and the noise.
        """
        config = self.config
        input_tensor = torch.as_tensor(inputs)
        target_tensor = torch.as_tensor(targets)

        def compute_forward_loss(step: int) -> torch.Tensor:
            rows = rng.integers(len(inputs), size=config.batch_size)
            return mse_loss(self.forward_model(input_tensor[rows]), target_tensor[rows])

        def compute_autoencoder_loss(step: int) -> torch.Tensor:
            rows = rng.integers(len(inputs), size=config.batch_size)
            # The noise limits the information in each latent dimension.
            noise = config.latent_noise_std * rng.standard_normal((config.batch_size, config.latent_size), np.float32)
            reconstructions = self.decoder(torch.tanh(self.encoder(input_tensor[rows])) + torch.as_tensor(noise))
            sensory_loss = mse_loss(self.forward_model(reconstructions), target_tensor[rows])
            # This term keeps reconstructions near the training inputs, where the forward model is accurate.
            input_loss = mse_loss(reconstructions, input_tensor[rows])
            return sensory_loss + config.pose_reconstruction_weight * input_loss

        for networks, compute_loss in (
            ([self.forward_model], compute_forward_loss),
            ([self.encoder, self.decoder], compute_autoencoder_loss),
        ):
            torch_training.train_with_adamw(
                networks, compute_loss, step_count, learning_rate=config.learning_rate, warmup_steps=config.warmup_steps
            )
        latents = self.encode(inputs[rng.integers(len(inputs), size=config.cluster_sample_count)])
        kmeans = fit_kmeans(latents, len(self.units), int(rng.integers(2**31)), max_iter=config.cluster_iterations)
        self.units = torch.as_tensor(kmeans.cluster_centers_)
