"""Unsupervised speaker normalisation of MFCCs.

The methods are cepstral mean and variance normalisation (CMVN), and vocal tract length normalisation (VTLN) with a
warp factor chosen by maximum likelihood (Lee & Rose 1998).
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp

from babblekit.errors import BabblekitError
from babblekit.features.dsp import SAMPLE_RATE, get_context_indices, to_mono
from babblekit.features.mfcc import N_CEPSTRA, mfcc
from babblekit.frames import AudioSource, Frames

WARP_FACTORS = np.exp(0.02 * np.arange(-18, 19))
"""The candidate VTLN factors in steps of 2%, from 0.70 (a man, with a child as reference) to 1.43 (the reverse)."""
CONTEXT_OFFSETS = (-6, -3, 0, 3, 6)
"""The offsets of the frames that are stacked: up to 60 ms on each side."""

# Stacked features are weighted so that distances depend more on the central frame, on cepstra than on deltas, and on
# the coarse spectral shape than on the fine one.
_OFFSET_WEIGHTS = (0.7, 0.9, 1.3, 0.9, 0.7)
_CEPSTRA_AND_DELTA_WEIGHTS = (1.0, 0.7)
_QUEFRENCY_WEIGHTS = np.linspace(1.4, 0.6, N_CEPSTRA)
_CONTEXT_WEIGHTS = (
    np.einsum("i,j,k->ijk", _OFFSET_WEIGHTS, _CEPSTRA_AND_DELTA_WEIGHTS, _QUEFRENCY_WEIGHTS).ravel().astype(np.float32)
)

# A frame counts as speech if its log energy is at most _SPEECH_LOG_ENERGY_RANGE below this quantile.
_PEAK_ENERGY_QUANTILE = 0.95
_SPEECH_LOG_ENERGY_RANGE = 6.0  # 26 dB
_MIN_STD = 1e-3

_FIT_SECONDS_PER_SPEAKER = 240
_RESAMPLER_MARGIN_SECONDS = 1
_MAX_GMM_FRAMES = 12_000
_MAX_GMM_COMPONENTS = 32
_MIN_FRAMES_PER_COMPONENT = 100
_GMM_VARIANCE_REGULARISER = 1e-3
_GMM_TOLERANCE = 0.02  # loose, since a partly converged mixture ranks warp factors as a converged one does

_WARP_SEARCH_SECONDS = 60
_COARSE_SEARCH_STRIDE = 3


class SpeakerNormalisation(NamedTuple):
    """The adaptation state of one speaker.

    Attributes:
        warp: The VTLN factor.
        mean: The mean of each feature after warping, shape (n_features,).
        std: The standard deviation of each feature after warping, shape (n_features,).
    """

    warp: float
    mean: np.ndarray
    std: np.ndarray


class _DiagonalGmm(NamedTuple):
    """A Gaussian mixture model with diagonal covariances.

    Attributes:
        means: Shape (n_components, n_features).
        variances: Shape (n_components, n_features).
        weights: Shape (n_components,).
    """

    means: np.ndarray
    variances: np.ndarray
    weights: np.ndarray

    def compute_mean_log_likelihood(self, features: np.ndarray) -> float:
        """Return the mean log likelihood of `features`, shape (n_frames, n_features), up to a constant."""
        # Expanding (x - mean) ** 2 / variance turns the sums over features into two matrix products.
        constant_terms = (
            np.log(self.weights) - (self.means**2 / self.variances + np.log(self.variances)).sum(axis=1) / 2
        )
        linear_terms = features @ (self.means / self.variances).T
        quadratic_terms = features**2 @ (0.5 / self.variances).T
        return float(logsumexp(constant_terms + linear_terms - quadratic_terms, axis=1).mean())


class AdaptedMfcc:
    """MFCCs that are normalised for each speaker without any labels, as a representation.

    `fit` trains a Gaussian mixture model on reference speech. `adapt` then chooses the factor of vocal tract length
    normalisation (VTLN) under which a new speaker is most likely, and estimates that speaker's mean and variance
    (CMVN). `embed` applies both. All statistics come from frames within 26 dB of the speaker's loud frames, so that
    they don't depend on how much silence the recordings contain.

    Args:
        warp: Whether to apply VTLN, with factors from 0.70 to 1.43. Without it, `fit` is not needed.
        context: Whether to stack the cepstra and deltas of five frames, up to 60 ms on each side, which gives 130
            weighted features in place of 39.
        seed: The seed for the initialisation of the mixture model.

    Examples:
        >>> waveform = np.random.default_rng(0).normal(scale=0.1, size=16_000)
        >>> representation = AdaptedMfcc(warp=False)
        >>> state = representation.adapt([waveform], 16_000)
        >>> representation.embed(waveform, 16_000, state).values.shape
        (99, 130)
    """

    is_local = True

    def __init__(self, *, warp: bool = True, context: bool = True, seed: int = 0) -> None:
        self.warp = warp
        self.context = context
        self.seed = seed
        self._gmm: _DiagonalGmm | None = None

    @property
    def mixture(self) -> np.ndarray | None:
        """The fitted mixture model as one array, for storage, or None before `fit`. It can be assigned.

        Its shape is (3, n_components, 39): the means, the variances, and the weights repeated in every column.
        """
        if self._gmm is None:
            return None
        return np.array(np.broadcast_arrays(self._gmm.means, self._gmm.variances, self._gmm.weights[:, None]))

    @mixture.setter
    def mixture(self, array: np.ndarray | None) -> None:
        if array is None:
            self._gmm = None
        else:
            means, variances, repeated_weights = array
            self._gmm = _DiagonalGmm(means, variances, repeated_weights[:, 0].copy())

    def fit(self, recordings: Iterable[AudioSource]) -> Self:
        """Fit the reference model for VTLN to the first four minutes of each speaker. Do nothing if `warp` is off.

        Args:
            recordings: A corpus, or any objects with `read`. They are grouped by their `speaker`, if they have one.

        Returns:
            This representation.

        Raises:
            BabblekitError: If `recordings` is empty.
        """
        if not self.warp:
            return self
        waveforms_by_speaker: dict[str, list[np.ndarray]] = defaultdict(list)
        sample_counts: dict[str, int] = defaultdict(int)
        for recording in recordings:
            speaker = getattr(recording, "speaker", "")
            remaining_samples = _FIT_SECONDS_PER_SPEAKER * SAMPLE_RATE - sample_counts[speaker]
            if remaining_samples > 0:
                end_seconds = remaining_samples / SAMPLE_RATE + _RESAMPLER_MARGIN_SECONDS
                waveform = recording.read(SAMPLE_RATE, 0, end_seconds)[:remaining_samples]
                waveforms_by_speaker[speaker].append(waveform)
                sample_counts[speaker] += len(waveform)
        if not waveforms_by_speaker:
            raise BabblekitError("recordings must contain at least one recording to fit to; got none.")
        return self.fit_waveforms(waveforms_by_speaker.values())

    def fit_waveforms(self, speaker_waveforms: Iterable[Sequence[np.ndarray]]) -> Self:
        """Fit the reference model for VTLN to audio in memory.

        Args:
            speaker_waveforms: For each speaker, a list of waveforms at 16 kHz.

        Returns:
            This representation.
        """
        from sklearn.mixture import GaussianMixture  # slow to import

        features = np.concatenate([_apply_cmvn(_extract_speech_mfccs(waveforms)) for waveforms in speaker_waveforms])
        stride = 1 + len(features) // _MAX_GMM_FRAMES
        features = features[::stride].astype(float)
        model = GaussianMixture(
            n_components=int(np.clip(len(features) // _MIN_FRAMES_PER_COMPONENT, 1, _MAX_GMM_COMPONENTS)),
            covariance_type="diag",
            reg_covar=_GMM_VARIANCE_REGULARISER,
            tol=_GMM_TOLERANCE,
            init_params="k-means++",
            random_state=self.seed,
        ).fit(features)
        self._gmm = _DiagonalGmm(model.means_, model.covariances_, model.weights_)
        return self

    def adapt(self, sounds: Sequence[np.ndarray], rate: int) -> SpeakerNormalisation:
        """Estimate one speaker's VTLN factor, mean and standard deviation.

        Args:
            sounds: A list of the speaker's waveforms. Some tens of seconds are enough, and the VTLN factor is chosen
                on the first minute.
            rate: Their sampling rate in Hz.

        Returns:
            The state to pass to `embed`, with the fields `warp`, `mean` and `std`.

        Raises:
            BabblekitError: If `sounds` is empty or is an array, or if `warp` is on and `fit` has not been called.
        """
        if isinstance(sounds, np.ndarray):
            raise BabblekitError(
                f"sounds must be a list of waveforms; got an array of shape {sounds.shape}. Put it in a list."
            )
        if not len(sounds):
            raise BabblekitError(f"sounds must contain at least one waveform of the speaker; got {sounds!r}.")
        waveforms = [to_mono(samples, rate) for samples in sounds]
        warp = self._estimate_warp(truncate_to_seconds(waveforms, _WARP_SEARCH_SECONDS)) if self.warp else 1.0
        return SpeakerNormalisation(warp, *compute_moments(_extract_speech_mfccs(waveforms, warp)))

    def embed(self, samples: np.ndarray, rate: int, state: SpeakerNormalisation | None = None) -> Frames:
        """Compute the normalised MFCCs of one waveform.

        Args:
            samples: Shape (n_samples,) or (n_samples, n_channels), as for `mfcc`.
            rate: The sampling rate in Hz.
            state: The result of `adapt` for the speaker. Without it, the MFCCs are neither warped nor normalised.

        Returns:
            Frames with values of shape (n_frames, 130), or (n_frames, 39) if `context` is off.
        """
        frames = mfcc(samples, rate, warp=state.warp if state else 1.0)
        features = (frames.values - state.mean) / state.std if state else frames.values
        if self.context:
            features = _stack_context(features)
        return Frames(features, frames.start, frames.step)

    def _estimate_warp(self, waveforms: Sequence[np.ndarray]) -> float:
        """Return the most likely VTLN factor: search a coarse grid, then the neighbours of its best point."""
        gmm = self._gmm
        if gmm is None:
            raise BabblekitError(
                "warp=True needs a model of reference speech. Call fit(recordings) before adapt, or use warp=False."
            )

        def score_warp(index: int) -> float:
            return gmm.compute_mean_log_likelihood(_apply_cmvn(_extract_speech_mfccs(waveforms, WARP_FACTORS[index])))

        coarse_index = max(range(0, len(WARP_FACTORS), _COARSE_SEARCH_STRIDE), key=score_warp)
        fine_indices = range(max(coarse_index - 1, 0), min(coarse_index + 2, len(WARP_FACTORS)))
        return float(WARP_FACTORS[max(fine_indices, key=score_warp)])


def truncate_to_seconds(waveforms: Iterable[np.ndarray], seconds: float) -> list[np.ndarray]:
    """Return the leading `waveforms` (16 kHz), with the last one cut so that they total at most `seconds`."""
    truncated = []
    remaining_samples = round(seconds * SAMPLE_RATE)
    for waveform in waveforms:
        truncated.append(waveform[:remaining_samples])
        remaining_samples -= len(waveform)
        if remaining_samples <= 0:
            break
    return truncated


def compute_moments(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the float32 mean and standard deviation of each column of `features`.

    A nearly constant column gets a standard deviation of 1, so that dividing by it is safe.
    """
    mean = features.mean(axis=0, dtype=float)
    std = features.std(axis=0, dtype=float)
    return mean.astype(np.float32), np.where(std > _MIN_STD, std, 1).astype(np.float32)


def _extract_speech_mfccs(waveforms: Sequence[np.ndarray], warp: float = 1.0) -> np.ndarray:
    """Return the MFCCs of the frames that are loud enough to be speech, shape (n_speech_frames, 39)."""
    features = np.concatenate([mfcc(waveform, SAMPLE_RATE, warp=warp).values for waveform in waveforms])
    log_energies = features[:, 0]
    return features[log_energies >= np.quantile(log_energies, _PEAK_ENERGY_QUANTILE) - _SPEECH_LOG_ENERGY_RANGE]


def _apply_cmvn(features: np.ndarray) -> np.ndarray:
    mean, std = compute_moments(features)
    return (features - mean) / std


def _stack_context(features: np.ndarray) -> np.ndarray:
    """Concatenate and weight the cepstra and deltas at `CONTEXT_OFFSETS` around each frame."""
    frame_count = len(features)
    indices = get_context_indices(np.arange(frame_count), CONTEXT_OFFSETS, frame_count)
    cepstra_and_deltas = features[:, : 2 * N_CEPSTRA]
    return cepstra_and_deltas[indices].reshape(frame_count, -1) * _CONTEXT_WEIGHTS
