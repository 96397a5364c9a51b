"""Log mel and gammatone filterbank energies (cochleagrams), and the two linear spectrograms of Strange (2019)."""

import functools
from typing import Literal, NamedTuple

import numpy as np
from scipy import fft

from babblekit.features.base import StatelessRepresentation
from babblekit.features.dsp import MEL_CORNER_HZ, SAMPLE_RATE, space_on_mel_scale, to_mono, warp_frequencies
from babblekit.features.fft_kernel import (
    FRAME_START_SECONDS,
    FRAME_STEP_SECONDS,
    HOP_LENGTH,
    N_FFT,
    WINDOW_LENGTH,
    count_frames,
)
from babblekit.frames import Frames

N_BANDS = 40
_MIN_FREQUENCY_HZ = 60
_MAX_FREQUENCY_HZ = 7600
_POWER_FLOOR = 1e-7  # added to each band before the logarithm: about the quantisation noise of 16-bit audio

# The equivalent rectangular bandwidth (ERB) at frequency f is 24.7 + f / 9.265 Hz (Glasberg & Moore 1990).
_MIN_ERB_HZ = 24.7
_ERB_QUALITY_FACTOR = 9.265
_ERB_CORNER_HZ = 228.8
_GAMMATONE_ORDER = 4.0
_GAMMATONE_BANDWIDTH_ERBS = 1.019  # makes a fourth-order filter one ERB wide

_TUKEY_TAPER_FRACTION = 0.5
_MIN_MAGNITUDE_RANGE = 1e-12  # avoids division by zero for a silent clip

FilterType = Literal["mel", "gammatone"]


class Cochlea(StatelessRepresentation):
    """A cochleagram as a representation: the log power in 40 bands from 60 to 7,600 Hz.

    Frames are 25 ms long with a Hamming window, at the same times as those of `mfcc`. There is no training and no
    speaker adaptation.

    Args:
        filters: "mel" for triangular filters on the mel scale, or "gammatone" for the power responses of fourth-order
            gammatone filters on the ERB scale.

    Examples:
        >>> Cochlea("gammatone").embed(np.sin(np.arange(16_000) / 5), 16_000).values.shape
        (99, 40)
    """

    is_local = True

    def __init__(self, filters: FilterType = "mel") -> None:
        self.filters = filters

    def embed(self, samples: np.ndarray, rate: int, state: None = None) -> Frames:
        """Compute the cochleagram of one waveform.

        Args:
            samples: Shape (n_samples,) or (n_samples, n_channels), as for `mfcc`.
            rate: The sampling rate in Hz.
            state: Ignored.

        Returns:
            Frames with values of shape (n_frames, 40): the natural logarithm of each band's power, lowest band first.
        """
        return compute_cochleagram(samples, rate, self.filters)


def compute_cochleagram(samples: np.ndarray, rate: int, filters: FilterType = "mel", warp: float = 1.0) -> Frames:
    """Compute the frames that `Cochlea` describes, with the bands' frequencies multiplied by the VTLN factor `warp`."""
    log_power = compute_log_bands(to_mono(samples, rate)[None], filters, warp)[0]
    return Frames(log_power, FRAME_START_SECONDS, FRAME_STEP_SECONDS)


def compute_log_bands(waveforms: np.ndarray, filters: FilterType, warp: float) -> np.ndarray:
    """Compute the cochleagrams of a batch of waveforms.

    Args:
        waveforms: Shape (n_waveforms, n_samples), at 16 kHz.
        filters: The type of filterbank.
        warp: The VTLN factor that multiplies the bands' frequencies.

    Returns:
        Log power of shape (n_waveforms, n_frames, N_BANDS).
    """
    sample_count = waveforms.shape[1]
    padded_count = (count_frames(sample_count) - 1) * HOP_LENGTH + WINDOW_LENGTH
    padded = np.pad(waveforms, ((0, 0), (0, padded_count - sample_count)))
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW_LENGTH, axis=1)[:, ::HOP_LENGTH]
    spectra = fft.rfft(frames * np.hamming(WINDOW_LENGTH).astype(np.float32), N_FFT)
    band_power = (spectra.real**2 + spectra.imag**2) @ _build_band_weights(filters, warp)
    return np.log(band_power + _POWER_FLOOR)


def compute_centre_frequencies(filters: FilterType) -> np.ndarray:
    """Return the bands' centre frequencies in Hz with the outer edge added at each end, shape (N_BANDS + 2,)."""
    corner_hz = MEL_CORNER_HZ if filters == "mel" else _ERB_CORNER_HZ
    return space_on_mel_scale(_MIN_FREQUENCY_HZ, _MAX_FREQUENCY_HZ, N_BANDS + 2, corner_hz)


@functools.lru_cache(maxsize=128)
def _build_band_weights(filters: FilterType, warp: float) -> np.ndarray:
    """Build the weight of each FFT bin in each band, shape (n_bins, N_BANDS). Each band's weights sum to 1."""
    bins_hz = fft.rfftfreq(N_FFT, 1 / SAMPLE_RATE)[:, None]
    points_hz = warp_frequencies(compute_centre_frequencies(filters), warp, SAMPLE_RATE / 2)
    centres_hz = points_hz[1:-1]
    if filters == "mel":
        lower_edges_hz = points_hz[:-2]
        upper_edges_hz = points_hz[2:]
        rising = (bins_hz - lower_edges_hz) / (centres_hz - lower_edges_hz)
        falling = (upper_edges_hz - bins_hz) / (upper_edges_hz - centres_hz)
        weights = np.clip(np.minimum(rising, falling), 0, 1)
    else:
        bandwidths_hz = _GAMMATONE_BANDWIDTH_ERBS * (_MIN_ERB_HZ + centres_hz / _ERB_QUALITY_FACTOR)
        weights = (1 + ((bins_hz - centres_hz) / bandwidths_hz) ** 2) ** -_GAMMATONE_ORDER
    return (weights / weights.sum(axis=0)).astype(np.float32)


class SpectrogramConfig(NamedTuple):
    """The format of the fixed-length clips and spectrograms that the autoencoders of Strange (2019) take.

    Attributes:
        rate: The sampling rate of a clip in Hz.
        seconds: The duration of a clip.
        window_seconds: The duration of one analysis window.
    """

    rate: int
    seconds: float
    window_seconds: float

    @property
    def n_samples(self) -> int:
        """The number of samples in a clip."""
        return round(self.seconds * self.rate)

    @property
    def window_length(self) -> int:
        """The number of samples in a window."""
        return round(self.window_seconds * self.rate)

    @property
    def hop_length(self) -> int:
        """The number of samples between the starts of two windows, which overlap by a fifth."""
        return self.window_length - self.window_length // 5

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of one spectrogram, (n_frequencies, n_frames)."""
        frequency_count = self.window_length // 2 + 1
        frame_count = (self.n_samples - self.window_length) // self.hop_length + 1
        return frequency_count, frame_count

    def compute_spectrograms(self, clips: np.ndarray) -> np.ndarray:
        """Compute linear magnitude spectrograms, with each frame's mean removed and a Tukey window.

        Args:
            clips: Shape (n_clips, n_samples), sampled at `rate`.

        Returns:
            Shape (n_clips, n_frequencies, n_frames), with each clip scaled to the range 0 to 1.
        """
        from scipy.signal import get_window  # slow to import

        frames = np.lib.stride_tricks.sliding_window_view(clips, self.window_length, axis=1)[:, :: self.hop_length]
        window = get_window(("tukey", _TUKEY_TAPER_FRACTION), self.window_length).astype(np.float32)
        magnitudes = np.abs(fft.rfft((frames - frames.mean(axis=2, keepdims=True)) * window)).transpose(0, 2, 1)
        magnitudes -= magnitudes.min(axis=(1, 2), keepdims=True)
        return magnitudes / np.maximum(magnitudes.max(axis=(1, 2), keepdims=True), _MIN_MAGNITUDE_RANGE)


SHORT_SPECTROGRAM = SpectrogramConfig(rate=8000, seconds=0.3, window_seconds=0.02)
"""81 frequencies by 18 frames."""
LONG_SPECTROGRAM = SpectrogramConfig(rate=16_000, seconds=0.5, window_seconds=0.03)
"""241 frequencies by 20 frames."""
