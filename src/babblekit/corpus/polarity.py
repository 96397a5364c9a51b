"""Detect channels of opposite polarity, which would cancel when averaged. Files and arrays follow the same rule."""

import numpy as np

# A delay between two microphones also makes the correlation negative, most of all within a single vowel.
_MAX_CORRELATION_BY_MIN_SECONDS = {0: -0.999, 0.25: -0.95, 2: -0.9}
_MIN_FRAME_COUNT = 16
_BLOCK_FRAMES = 1 << 16


class PolarityEstimator:
    """Accumulates the covariance of the channels over blocks of one recording.

    Args:
        channel_count: The number of channels.
        rate: The sampling rate in Hz.
    """

    def __init__(self, channel_count: int, rate: int) -> None:
        self._rate = rate
        self._frame_count = 0
        self._scatter = np.zeros((channel_count, channel_count))

    @property
    def has_signal(self) -> bool:
        """Whether any channel has varied within a block."""
        return bool(self._scatter.any())

    def add_block(self, block: np.ndarray) -> None:
        """Add samples of shape (n_frames, n_channels). Their mean is removed, since a DC offset has no polarity."""
        if len(self._scatter) == 1:
            return
        for start in range(0, len(block), _BLOCK_FRAMES):
            channels = np.array(block[start : start + _BLOCK_FRAMES].T, float, order="C")
            with np.errstate(invalid="ignore"):  # callers report non-finite samples
                channels -= channels.mean(axis=1, keepdims=True)
                self._scatter += channels @ channels.T
        self._frame_count += len(block)

    def estimate_signs(self) -> tuple[int, ...]:
        """Return the factor, 1 or -1, that gives each channel the polarity of the earlier ones."""
        signs = np.ones(len(self._scatter), int)
        if self._frame_count >= _MIN_FRAME_COUNT:
            seconds = self._frame_count / self._rate
            threshold = max(value for limit, value in _MAX_CORRELATION_BY_MIN_SECONDS.items() if seconds >= limit)
            norms = np.sqrt(self._scatter.diagonal())
            for channel in range(1, len(signs)):
                covariances = signs[:channel] * self._scatter[channel, :channel]
                if (covariances < threshold * norms[channel] * norms[:channel]).any():
                    signs[channel] = -1
        return tuple(signs.tolist())
