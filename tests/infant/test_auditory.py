import numpy as np
import pytest

import babblekit as bk
from babblekit.config.infant import FeedbackConfig
from babblekit.infant import auditory


@pytest.mark.parametrize("scale", range(3))
def test_encode_trials_equals_ear_embed(scale):
    ear = bk.Ear()
    # The middle of 13 steps is frame 32, at which `Ear.embed` has an output at every scale.
    waveforms = np.random.default_rng(0).normal(0, 0.1, (3, 13 * 800)).astype(np.float32)

    embeddings = auditory.encode_trials(ear, 0, waveforms, ear.reference_state, scale, FeedbackConfig())

    for waveform, steps, segment in zip(waveforms, embeddings.steps, embeddings.segments, strict=True):
        frames = ear.embed(waveform, 16_000)
        np.testing.assert_allclose(steps, frames.values[2::5], atol=1e-3)
        np.testing.assert_allclose(segment, ear.embed(waveform, 16_000, scale=scale).at(frames.times[32]), atol=1e-3)
