"""The least-squares objective of inversion: the residuals of a trajectory against a target, and their Jacobian.

Each frame has these residuals, in this order:

1. `BAND_COUNT` spectral residuals: differences of band power on a compressive loudness scale.
2. `VOICING_GROUP_COUNT` voicing residuals: noise where the target is voiced, and voicing where it is not.
3. For each fitted control, four penalties: velocity, distance from rest, acceleration, and a command out of range.

Below, `source_bands` is the band power of the voiced source and of the noise, shape (2, n_frames, ..., BAND_COUNT).
"""

import numpy as np

from babblekit.features.dsp import get_context_indices
from babblekit.inversion.target import BAND_COUNT, Target
from babblekit.synthesis.articulation import CONTROL_HIGH, CONTROL_LOW, CONTROL_REST, CONTROLS
from babblekit.synthesis.transfer_function import compute_static_spectra
from babblekit.synthesis.tube import Tube


def _build_control_weights(default: float, **overrides: float) -> np.ndarray:
    return np.array([overrides.get(control.name, default) for control in CONTROLS], np.float32)


FITTED_INDICES = np.array([index for index, control in enumerate(CONTROLS) if control.name != "fold_tension"])
"""The controls that are optimised. `fold_tension` is computed directly from the target's f0."""
NEIGHBOUR_OFFSETS = (-1, 0, 1)
"""A frame's residuals depend on the poses at these offsets from it."""
VOICING_GROUP_COUNT = 6
"""Adjacent bands are pooled into this many voicing residuals."""

# Penalties.
VELOCITY_WEIGHTS = _build_control_weights(8, lungs=3, fold_closure=2)
DISPLACEMENT_WEIGHTS = _build_control_weights(0.7, lungs=0.02, fold_closure=0.02, velum=1)
_ACCELERATION_WEIGHTS = _build_control_weights(30, lungs=10, fold_closure=10)
_BOUND_PENALTY_WEIGHT = 10
_PENALTY_COUNT = 4
_SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32)

# Indices into NEIGHBOUR_OFFSETS.
_PREVIOUS = 0
_CURRENT = 1
_NEXT = 2

# The spectral residuals.
_WINDOW_OVERLAP_WEIGHTS = np.array([0.13, 0.74, 0.13], np.float32)  # an analysis window overlaps the adjacent frames
_LOUDNESS_POWER = np.float32(0.1)
_POWER_FLOOR = np.float32(10 ** (-45 / 10))
_EPSILON = 1e-20
_WHITENING_STRENGTH = 0.7
_WHITENING_STD_BANDS = 5
_WHITENING_RELATIVE_FLOOR = 1e-5
_WHITENING_MIN_PEAK = 1e-7
_BACKGROUND_QUANTILE = 0.05
_MAX_BACKGROUND_FRACTION = 0.01  # of a band's mean power
_MISSING_BAND_THRESHOLD = 2e-7  # relative to the strongest band
_MISSING_BAND_WEIGHT = 0.1
_SPECTRAL_WEIGHT_BY_HZ = {3500: 1, 7000: 0.5}

# The voicing residuals.
_VOICING_WEIGHT = 1.5
_NOISE_PENALTY_BY_HZ = {1000: 1, 4500: 0.1}  # in voiced frames

# Codebook scoring.
_CODEBOOK_RELATIVE_FLOOR = 1e-5
_INAUDIBLE_BAND_WEIGHT = 0.05

# Corrections of the forward model.
_CORRECTION_RATE = 0.7  # the fraction of a measured log ratio that is applied
_CHANNEL_MIN_SNR = 10  # a band at this power ratio over the floor has half weight
_CHANNEL_SHRINKAGE = 10
_CHANNEL_STD_BANDS = 1.5
_WAVEFORM_CORRECTION_RANGE = (0.1, 10)

_FINITE_DIFFERENCE_STEP = np.float32(0.004)


def stack_neighbours(values: np.ndarray) -> np.ndarray:
    """Stack each frame's predecessor, itself and its successor: (n_frames, ...) to (3, n_frames, ...).

    The first and last frames are repeated past the ends.
    """
    indices = get_context_indices(np.arange(len(values)), NEIGHBOUR_OFFSETS, len(values))
    return np.take(values, indices.T, axis=0)


class InversionObjective:
    """The residuals whose sum of squares measures how far a trajectory (n_frames, n_controls) is from a target.

    The forward model is the static spectrum of each pose, times a gain for each frame and band. `compensate_channel`
    and `compensate_dynamics` update that gain during the fit.
    """

    def __init__(self, tube: Tube, target: Target) -> None:
        self._tube = tube
        self._target = target
        # The weights of three consecutive poses that give the command for the last, shape (3, n_controls).
        poles = tube.tract.lag_coefficients
        self._inverse_lag_filter = np.array([poles**2, -2 * poles, np.ones_like(poles)]) / (1 - poles) ** 2

        mean_power = target.band_power.mean(axis=0) + _EPSILON
        self._whitening_scale = _compute_whitening_scale(mean_power)
        power = target.band_power / self._whitening_scale
        # Stationary background noise raises the floor, and is not imitated.
        quiet_power = np.quantile(power, _BACKGROUND_QUANTILE, axis=0)
        background = np.minimum(quiet_power, _MAX_BACKGROUND_FRACTION * power.mean(axis=0)).astype(np.float32)
        self._target_power = np.maximum(power - background, 0)
        self._floor = _POWER_FLOOR + background
        self._target_loudness = self._compute_loudness(self._target_power)

        # A band-limited recording, such as a telephone call, lacks bands that no vocal tract can remove.
        band_weights = np.where(mean_power < _MISSING_BAND_THRESHOLD * mean_power.max(), _MISSING_BAND_WEIGHT, 1)
        frequency_weights = _interpolate_weights(target.centres_hz, _SPECTRAL_WEIGHT_BY_HZ)
        self._spectral_weights = (band_weights * frequency_weights).astype(np.float32)
        self._source_penalties = _build_source_penalties(target, band_weights)

        self._channel_gain = 1 / self._whitening_scale
        self._frame_gains = np.tile(self._channel_gain, (len(power), 1))

    def score_codebook(self, spectra: np.ndarray, max_log_gain: float) -> tuple[np.ndarray, np.ndarray]:
        """Approximate the acoustic cost of every codebook entry in every frame, each at its best gain.

        The spectral residuals are linearised in log power. The cost is then a weighted sum of squares, which one
        matrix product gives for all pairs, up to a constant for each frame.

        Args:
            spectra: Static spectra, shape (2, n_entries, n_frequencies).
            max_log_gain: The largest log power gain that the lungs can supply. Any excess is penalised.

        Returns:
            The costs and the best log power gains, each of shape (n_frames, n_entries).
        """
        source_bands = spectra @ self._target.noise_filterbank.mean(axis=0) / self._whitening_scale
        entry_power = source_bands.sum(axis=0) + _EPSILON
        entry_logs = np.log(entry_power + _CODEBOOK_RELATIVE_FLOOR * entry_power.max(axis=1, keepdims=True))

        floored_power = self._target_power + self._floor
        target_logs = np.log(floored_power)
        audibility = self._target_power / floored_power
        loudness_slopes = self._spectral_weights * floored_power**_LOUDNESS_POWER
        weights = loudness_slopes**2 * (audibility + _INAUDIBLE_BAND_WEIGHT)
        total_weights = weights.sum(axis=1, keepdims=True)
        unit_weights = weights / total_weights
        log_gains = (unit_weights * target_logs).sum(axis=1, keepdims=True) - unit_weights @ entry_logs.T

        source_weights = BAND_COUNT / VOICING_GROUP_COUNT * (self._source_penalties * audibility) ** 2
        squared_source_fractions = (source_bands / entry_power) ** 2
        frame_terms = np.hstack([weights, -2 * weights * target_logs, *source_weights])
        entry_terms = np.hstack([entry_logs**2, entry_logs, *squared_source_fractions])
        costs = frame_terms @ entry_terms.T
        costs += total_weights * (np.maximum(log_gains - max_log_gain, 0) ** 2 - log_gains**2)
        return costs, log_gains

    def compensate_channel(self, trajectory: np.ndarray) -> None:
        """Absorb the spectral error that is common to all frames, which is due to the microphone or the speaker."""
        predicted_power = self._predict_power(self._compute_source_bands(trajectory)) + self._floor
        floored_power = self._target_power + self._floor
        audibility = self._target_power / (self._target_power + _CHANNEL_MIN_SNR * self._floor)
        weights = audibility * floored_power ** (2 * _LOUDNESS_POWER)
        log_ratios = np.log(floored_power / predicted_power)
        mean_log_ratio = (weights * log_ratios).sum(axis=0) / (weights.sum(axis=0) + _CHANNEL_SHRINKAGE)
        log_response = _smooth_across_bands(mean_log_ratio - mean_log_ratio.mean(), _CHANNEL_STD_BANDS)
        correction = np.exp(_CORRECTION_RATE * log_response).astype(np.float32)
        self._channel_gain = self._channel_gain * correction
        self._frame_gains = self._frame_gains * correction

    def compensate_dynamics(self, trajectory: np.ndarray, waveform: np.ndarray) -> None:
        """Absorb what static spectra miss, such as bursts and ringing, given the `waveform` of `trajectory`."""
        actual_power = self._target.filter_waveform(waveform) * self._channel_gain
        predicted_power = self._predict_power(self._compute_source_bands(trajectory))
        ratios = (actual_power + _POWER_FLOOR) / (predicted_power + _POWER_FLOOR)
        self._frame_gains *= np.clip(ratios, *_WAVEFORM_CORRECTION_RANGE) ** np.float32(_CORRECTION_RATE)

    def compute_residuals(self, trajectory: np.ndarray) -> np.ndarray:
        """Compute the residuals, shape (n_frames, n_residuals)."""
        return self._assemble_residuals(trajectory, self._compute_source_bands(trajectory))

    def compute_residuals_and_jacobian(self, trajectory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute the residuals and the non-zero blocks of their Jacobian.

        The band power is differentiated by forward differences, and everything else analytically.

        Returns:
            The residuals, shape (n_frames, n_residuals), and the blocks, shape (n_frames, 3, n_fitted, n_residuals).
            `blocks[t, k, c]` is the derivative of frame t's residuals with respect to the fitted control c in the frame
            `t + NEIGHBOUR_OFFSETS[k]`.
        """
        fitted_count = len(FITTED_INDICES)
        # Along axis 1, the unperturbed pose is followed by one perturbed pose for each fitted control.
        perturbed_poses = np.repeat(trajectory[:, None], fitted_count + 1, axis=1)
        perturbed_poses[:, np.arange(fitted_count) + 1, FITTED_INDICES] += _FINITE_DIFFERENCE_STEP
        perturbed_bands = self._target.filter_spectra(compute_static_spectra(self._tube, perturbed_poses))
        source_bands = perturbed_bands[:, :, 0]

        acoustic_count = BAND_COUNT + VOICING_GROUP_COUNT
        residual_count = acoustic_count + _PENALTY_COUNT * fitted_count
        blocks = np.zeros((len(trajectory), len(NEIGHBOUR_OFFSETS), fitted_count, residual_count), np.float32)

        loudness_slopes = (self._predict_power(source_bands) + self._floor) ** (_LOUDNESS_POWER - 1)
        scale = self._spectral_weights * loudness_slopes * self._frame_gains / _FINITE_DIFFERENCE_STEP
        power = perturbed_bands.sum(axis=0)
        for neighbour, power_changes in enumerate(stack_neighbours(power[:, 1:] - power[:, :1])):
            blocks[:, neighbour, :, :BAND_COUNT] = power_changes * (_WINDOW_OVERLAP_WEIGHTS[neighbour] * scale[:, None])

        voicing = self._compute_voicing_residuals(perturbed_bands)
        blocks[:, _CURRENT, :, BAND_COUNT:acoustic_count] = (voicing[:, 1:] - voicing[:, :1]) / _FINITE_DIFFERENCE_STEP

        diagonal = np.arange(fitted_count)
        for index, derivatives in enumerate(self._differentiate_penalties(trajectory)):
            blocks[:, :, diagonal, acoustic_count + index * fitted_count + diagonal] = derivatives[..., FITTED_INDICES]

        # The first and last frames are their own missing neighbours.
        blocks[0, _CURRENT] += blocks[0, _PREVIOUS]
        blocks[-1, _CURRENT] += blocks[-1, _NEXT]
        blocks[0, _PREVIOUS] = 0
        blocks[-1, _NEXT] = 0
        return self._assemble_residuals(trajectory, source_bands), blocks

    def _assemble_residuals(self, trajectory: np.ndarray, source_bands: np.ndarray) -> np.ndarray:
        loudness = self._compute_loudness(self._predict_power(source_bands))
        spectral = self._spectral_weights * (loudness - self._target_loudness)
        voicing = self._compute_voicing_residuals(source_bands[:, :, None])[:, 0]
        penalties = [penalty[:, FITTED_INDICES] for penalty in self._compute_penalties(trajectory)]
        return np.hstack([spectral, voicing, *penalties])

    def _compute_penalties(self, trajectory: np.ndarray) -> list[np.ndarray]:
        """Compute the four penalties, each of shape (n_frames, n_controls)."""
        neighbours = stack_neighbours(trajectory)
        return [
            VELOCITY_WEIGHTS * (trajectory - neighbours[_PREVIOUS]),
            DISPLACEMENT_WEIGHTS * (trajectory - CONTROL_REST),
            _ACCELERATION_WEIGHTS * np.tensordot(_SECOND_DIFFERENCE, neighbours, 1),
            _BOUND_PENALTY_WEIGHT * self._compute_bound_violations(neighbours),
        ]

    def _differentiate_penalties(self, trajectory: np.ndarray) -> list[np.ndarray]:
        """Differentiate `_compute_penalties`. Each result broadcasts to (n_frames, 3, n_controls)."""
        is_violated = self._compute_bound_violations(stack_neighbours(trajectory)) != 0
        return [
            np.outer([-1, 1, 0], VELOCITY_WEIGHTS),
            np.outer([0, 1, 0], DISPLACEMENT_WEIGHTS),
            np.outer(_SECOND_DIFFERENCE, _ACCELERATION_WEIGHTS),
            _BOUND_PENALTY_WEIGHT * self._inverse_lag_filter * is_violated[:, None],
        ]

    def _compute_bound_violations(self, neighbours: np.ndarray) -> np.ndarray:
        """Compute how far out of range the command is that reaches each frame's successor."""
        commands = (self._inverse_lag_filter[:, None] * neighbours).sum(axis=0)
        return commands - np.clip(commands, CONTROL_LOW, CONTROL_HIGH)

    def _compute_source_bands(self, trajectory: np.ndarray) -> np.ndarray:
        return self._target.filter_spectra(compute_static_spectra(self._tube, trajectory[:, None]))[:, :, 0]

    def _predict_power(self, source_bands: np.ndarray) -> np.ndarray:
        """Predict the whitened band power (n_frames, BAND_COUNT) that an analysis of the waveform would measure."""
        return np.tensordot(_WINDOW_OVERLAP_WEIGHTS, stack_neighbours(source_bands.sum(axis=0)), 1) * self._frame_gains

    def _compute_loudness(self, power: np.ndarray) -> np.ndarray:
        return (power + self._floor) ** _LOUDNESS_POWER / _LOUDNESS_POWER

    def _compute_voicing_residuals(self, source_bands: np.ndarray) -> np.ndarray:
        """Pool the fraction of power from the wrong source: (2, n_frames, k, BAND_COUNT) to (n_frames, k, n_groups)."""
        penalised_power = (self._source_penalties[:, :, None] * source_bands).sum(axis=0)
        total_power = source_bands.sum(axis=0) + self._floor / self._frame_gains[:, None]
        pooling = np.repeat(np.eye(VOICING_GROUP_COUNT, dtype=np.float32), BAND_COUNT // VOICING_GROUP_COUNT, axis=0)
        return (penalised_power / total_power) @ pooling


def _compute_whitening_scale(mean_power: np.ndarray) -> np.ndarray:
    """Compute the divisor of each band that partly flattens the long-term spectrum, so that weak bands also count."""
    floor = _WHITENING_RELATIVE_FLOOR * max(mean_power.max(), _WHITENING_MIN_PEAK)
    log_envelope = _smooth_across_bands(np.log(mean_power + floor), _WHITENING_STD_BANDS)
    log_scale = _WHITENING_STRENGTH * log_envelope + (1 - _WHITENING_STRENGTH) * log_envelope.max()
    return np.exp(log_scale).astype(np.float32)


def _build_source_penalties(target: Target, band_weights: np.ndarray) -> np.ndarray:
    """Build the weights (2, n_frames, BAND_COUNT) that penalise voicing in unvoiced frames and noise in voiced ones."""
    is_voiced = target.is_voiced[:, None]
    voicing_penalties = np.where(is_voiced, 0, np.ones(BAND_COUNT))
    noise_penalties = np.where(is_voiced, _interpolate_weights(target.centres_hz, _NOISE_PENALTY_BY_HZ), 0)
    scale = _VOICING_WEIGHT * VOICING_GROUP_COUNT / BAND_COUNT * band_weights
    return (scale * np.array([voicing_penalties, noise_penalties])).astype(np.float32)


def _interpolate_weights(frequencies_hz: np.ndarray, weight_by_hz: dict[int, float]) -> np.ndarray:
    return np.interp(frequencies_hz, list(weight_by_hz), list(weight_by_hz.values()))


def _smooth_across_bands(values: np.ndarray, std_bands: float) -> np.ndarray:
    """Smooth with a Gaussian kernel that is renormalised at the edges."""
    indices = np.arange(len(values))
    weights = np.exp(-0.5 * ((indices[:, None] - indices) / std_bands) ** 2)
    return weights @ values / weights.sum(axis=1)
