import numpy as np
import pytest
import torch
from ear.signals import RATE, read_speech

import babblekit as bk
from babblekit.ear.autoencoder import Autoencoder
from babblekit.ear.encoder import TrainingUtterance
from babblekit.features.filterbank import LONG_SPECTROGRAM, SHORT_SPECTROGRAM

# The output of each convolution in Tables 5.5 to 5.8 of Strange (2019), as rows, columns and filters.
PUBLISHED_SHAPES = {
    LONG_SPECTROGRAM: [
        (117, 19, 128), (55, 18, 64), (24, 17, 32), (8, 8, 32), (6, 6, 16), (4, 4, 8),
        (8, 4, 8), (16, 8, 32), (32, 8, 64), (64, 8, 128), (121, 5, 64), (121, 10, 32), (241, 20, 1),
    ],
    SHORT_SPECTROGRAM: [
        (37, 16, 128), (16, 14, 64), (11, 12, 64), (8, 9, 32), (5, 6, 32), (3, 4, 16),
        (8, 4, 8), (11, 6, 32), (9, 10, 32), (7, 18, 64), (14, 18, 64), (28, 18, 64), (49, 18, 64), (91, 18, 64),
        (84, 18, 32), (82, 18, 16), (81, 18, 1),
    ],
}  # fmt: skip


@pytest.mark.parametrize("spectrogram_config", [SHORT_SPECTROGRAM, LONG_SPECTROGRAM])
def test_autoencoder_convolutions_have_the_published_output_shapes(spectrogram_config):
    network = Autoencoder(spectrogram_config, 3, "none")
    shapes = []

    def record_shape(layer, inputs, output):
        _, filter_count, row_count, column_count = output.shape
        shapes.append((row_count, column_count, filter_count))

    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.register_forward_hook(record_shape)
    row_count, column_count, _ = PUBLISHED_SHAPES[spectrogram_config][-1]

    network.compute_loss(torch.rand(2, row_count, column_count), 0.5, torch.zeros(2, 3))

    assert shapes == PUBLISHED_SHAPES[spectrogram_config]


@pytest.mark.parametrize("base_config", [SHORT_SPECTROGRAM, LONG_SPECTROGRAM])
@pytest.mark.parametrize("seconds", [0.3, 0.35, 0.37, 0.5, 0.81, 1.0])
def test_autoencoder_reconstruction_has_the_input_shape_at_any_duration(base_config, seconds):
    config = base_config._replace(seconds=max(seconds, base_config.seconds))
    clips = torch.tensor(config.compute_spectrograms(torch.rand(2, config.n_samples).numpy()))
    network = Autoencoder(config, 3, "none")
    assert network.decode(network.encode(clips)).shape == clips.shape == (2, *config.shape)


def test_compute_loss_penalises_kl_divergence_or_standard_deviations():
    network = Autoencoder(SHORT_SPECTROGRAM, 4, "kl").eval()
    clips = torch.rand(3, 81, 18)
    noise = torch.randn(3, 4)
    hidden = network.encoder(clips[:, None])
    posterior = torch.distributions.Normal(network.mean(hidden), (network.log_variance(hidden) / 2).exp())
    squared_error = ((network.decode(posterior.mean + posterior.stddev * noise) - clips) ** 2).mean() * 81 * 18
    divergence = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0, 1)).sum(1).mean()

    torch.testing.assert_close(network.compute_loss(clips, 0.1, noise), 0.9 * squared_error + 0.1 * divergence)
    network.penalty = "std"
    expected = (squared_error + posterior.stddev.sum(1).mean()) / 2
    torch.testing.assert_close(network.compute_loss(clips, 0.5, noise), expected)


@pytest.mark.slow
def test_autoencoder_encoder_uses_its_hyperparameters():
    waveform = read_speech("man", 1)

    def train_and_embed(**training):
        ear = bk.Ear(
            embedding="autoencoder",
            dimensions=2,
            encoder={"autoencoder_hops_ms": (250, 500)},
            training={"autoencoder_batch_size": 3} | training,
        )
        examples = [TrainingUtterance(waveform, 0, ear.reference_state)]
        ear.train_encoder(0, examples, 1, np.random.default_rng(0), is_warm_start=False)
        return ear.embed(waveform, RATE)

    baseline = train_and_embed()
    assert baseline.step == 0.25
    np.testing.assert_array_equal(train_and_embed().values, baseline.values)
    changes = {"autoencoder_batch_size": 4, "adadelta_learning_rate": 2, "adadelta_rho": 0.5, "adadelta_epsilon": 1e-4}
    for name, value in changes.items():
        assert not np.array_equal(train_and_embed(**{name: value}).values, baseline.values), name
