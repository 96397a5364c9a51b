import numpy as np
import pytest

import babblekit as bk
from babblekit.inversion.residuals import FITTED_INDICES, NEIGHBOUR_OFFSETS, VOICING_GROUP_COUNT, InversionObjective
from babblekit.inversion.target import BAND_COUNT, Target, estimate_speaker_parameters

FRAME_COUNT = 12
STEP = 1e-3
# The Jacobian uses forward differences, whose truncation error is about 5% on the steep sigmoid of `fold_closure`.
RELATIVE_TOLERANCE = 0.08
RESIDUAL_SLICES = {
    "spectral": slice(0, BAND_COUNT),
    "voicing": slice(BAND_COUNT, BAND_COUNT + VOICING_GROUP_COUNT),
    "penalties": slice(BAND_COUNT + VOICING_GROUP_COUNT, None),
}


def differentiate_numerically(objective, trajectory, frame):
    """Differentiate every frame's residuals by the controls of `frame`: (n_frames, n_fitted, n_residuals)."""
    derivatives = []
    for control_index in FITTED_INDICES:
        offset = np.zeros_like(trajectory)
        offset[frame, control_index] = STEP
        change = objective.compute_residuals(trajectory + offset) - objective.compute_residuals(trajectory - offset)
        derivatives.append(change / (2 * STEP))
    return np.stack(derivatives, axis=1)


@pytest.mark.parametrize("config", [{}, {"jaw_time_constant_ms": 60}])
@pytest.mark.parametrize("frame", [0, 5, FRAME_COUNT - 1])
def test_compute_residuals_and_jacobian_matches_central_differences(config, frame):
    voice = bk.Voice(config=config)
    (samples,) = voice.synthesize(voice.hold(FRAME_COUNT / 100, lungs=0.7, tongue_front=0.5))
    anatomy = voice.tube.anatomy
    objective = InversionObjective(voice.tube, Target(samples, estimate_speaker_parameters(samples, anatomy), anatomy))
    (trajectory,) = voice.hold(FRAME_COUNT / 100, lungs=0.7, fold_closure=0.55, velum=0.3, tongue_blade=0.4)
    trajectory += np.random.default_rng(0).uniform(-0.1, 0.1, trajectory.shape)

    residuals, blocks = objective.compute_residuals_and_jacobian(trajectory)

    np.testing.assert_allclose(residuals, objective.compute_residuals(trajectory), atol=1e-4)
    assert residuals[:, -len(FITTED_INDICES) :].any()  # some commands are out of range, so that penalty is tested too
    expected = differentiate_numerically(objective, trajectory, frame)
    actual = np.zeros_like(expected)
    for neighbour, offset in enumerate(NEIGHBOUR_OFFSETS):
        if 0 <= frame - offset < FRAME_COUNT:
            actual[frame - offset] = blocks[frame - offset, neighbour]
    for name, columns in RESIDUAL_SLICES.items():
        errors = np.linalg.norm(actual[..., columns] - expected[..., columns], axis=(0, 2))
        norms = np.linalg.norm(expected[..., columns], axis=(0, 2))
        assert (errors < RELATIVE_TOLERANCE * norms + 1e-3 * norms.max()).all(), name
