import numpy as np
import torch

from babblekit.infant.bottleneck import Bottleneck
from babblekit.runtime import parallel, torch_training


def test_bottleneck_preserves_the_inputs_that_have_a_sensory_effect():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(4000, 12)).astype(np.float32)

    with torch_training.seed_weight_init(0), parallel.set_torch_threads(1):
        bottleneck = Bottleneck(12, 4, 8)
        bottleneck.fit(inputs, 2 * inputs[:, :4], 300, rng)

    errors = ((bottleneck.decode(bottleneck.encode(inputs)) - inputs) ** 2).mean(axis=0)
    assert errors[:4].max() < 0.25
    assert errors[4:].mean() > 0.6
    assert len(torch.unique(bottleneck.units, dim=0)) == 8
