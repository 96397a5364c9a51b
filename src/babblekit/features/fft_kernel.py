"""The frame grid of all short-time features, and a SIMD kernel for the filterbank energies of those frames.

The FFT is most of the cost of an MFCC. The kernel transforms `LANES` consecutive frames at once, one in each lane of a
vector, and applies the filters while the spectra are still in cache. That takes less time than a library's FFT alone.
"""

import math

import numpy as np

from babblekit.features.dsp import SAMPLE_RATE
from babblekit.runtime import simd
from babblekit.runtime.simd import LANES, broadcast, kernel, load, multiply_add, splat, store

WINDOW_LENGTH = 400
"""Samples in one frame: 25 ms."""
HOP_LENGTH = 160
"""Samples between the starts of two frames: 10 ms."""
FRAME_START_SECONDS = WINDOW_LENGTH / 2 / SAMPLE_RATE
"""The centre of the first frame."""
FRAME_STEP_SECONDS = HOP_LENGTH / SAMPLE_RATE
N_FFT = 512
N_BINS = N_FFT // 2 + 1

# The real FFT is computed as a complex FFT of half the length.
_COMPLEX_LENGTH = N_FFT // 2
# The twiddle factors exp(-2 pi i k / N_FFT).
_TWIDDLES_REAL = np.cos(2 * np.pi * np.arange(N_BINS) / N_FFT).astype(np.float32)
_TWIDDLES_IMAG = -np.sin(2 * np.pi * np.arange(N_BINS) / N_FFT).astype(np.float32)
# Samples 2m and 2m + 1 are the real and imaginary parts of complex point m. The points are stored in bit-reversed
# order (8 bits for 256 points), two buffer rows each.
_SAMPLE_ROWS = np.array([2 * int(f"{n // 2:08b}"[::-1], 2) + n % 2 for n in range(N_FFT)], np.uint64)
# Offsets in elements into the flattened FFT buffer.
_POINT_STRIDE = 2 * LANES
_POWER_OFFSET = N_FFT * LANES


def count_frames(n_samples: int) -> int:
    """Return the number of frames that cover `n_samples`, when the last frame is padded with zeros."""
    return 1 + max(0, math.ceil((n_samples - WINDOW_LENGTH) / HOP_LENGTH))


class Filterbank:
    """Filters that are applied to the periodogram, `abs(fft) ** 2 / N_FFT`, of each frame.

    Args:
        weights: Non-negative, shape (n_filters, N_BINS). Each filter is nonzero over one contiguous range of bins.
    """

    def __init__(self, weights: np.ndarray) -> None:
        self._weights = (weights / N_FFT).astype(np.float32)
        self._start_bins = (weights > 0).argmax(axis=1)
        self._end_bins = N_BINS - (weights[:, ::-1] > 0).argmax(axis=1)

    def compute_energies(self, samples: np.ndarray, pre_emphasis: float) -> np.ndarray:
        """Compute each filter's energy in each frame, with a rectangular window.

        Args:
            samples: Mono float32 samples.
            pre_emphasis: The coefficient `a` of the filter `y[n] = x[n] - a * x[n - 1]`, which is applied first.

        Returns:
            Shape (n_blocks, n_filters, LANES). Frame `i` is lane `i % LANES` of block `i // LANES`.
        """
        block_count = math.ceil(count_frames(len(samples)) / LANES)
        energies = np.empty((block_count, len(self._weights), LANES), np.float32)
        _compute_filterbank_energies(
            samples,
            np.float32(pre_emphasis),
            self._weights,
            self._start_bins,
            self._end_bins,
            _SAMPLE_ROWS,
            _TWIDDLES_REAL,
            _TWIDDLES_IMAG,
            emphasised=np.empty(LANES * HOP_LENGTH + WINDOW_LENGTH, np.float32),
            fft_buffer=simd.allocate_aligned_zeros((2 * N_FFT, LANES), np.float32),
            energies=energies,
        )
        return energies


@kernel
def _compute_filterbank_energies(
    samples: np.ndarray,
    pre_emphasis: np.float32,
    weights: np.ndarray,
    start_bins: np.ndarray,
    end_bins: np.ndarray,
    sample_rows: np.ndarray,
    twiddles_real: np.ndarray,
    twiddles_imag: np.ndarray,
    emphasised: np.ndarray,
    fft_buffer: np.ndarray,
    energies: np.ndarray,
) -> None:
    """Fill `energies`, one block of `LANES` frames at a time.

    The FFT is an in-place radix-2 decimation-in-time transform (Cooley & Tukey 1965). Each real frame is packed into a
    complex signal of half its length, and the real spectrum is recovered from that signal's spectrum.

    Args:
        samples: Mono samples, shape (n_samples,).
        pre_emphasis: The pre-emphasis coefficient.
        weights: The filters, shape (n_filters, N_BINS).
        start_bins: Each filter's first nonzero bin, shape (n_filters,).
        end_bins: One past each filter's last nonzero bin, shape (n_filters,).
        sample_rows: The row of `fft_buffer` for each sample of a frame, shape (N_FFT,).
        twiddles_real: Real parts of the twiddle factors, shape (N_BINS,).
        twiddles_imag: Their imaginary parts.
        emphasised: Scratch space for the pre-emphasised samples of one block.
        fft_buffer: Scratch space, shape (2 * N_FFT, LANES), with one frame in each lane. Rows `2m` and `2m + 1` hold
            the real and imaginary parts of complex point `m`, and row `N_FFT + k` holds the power in bin `k`.
        energies: The output, shape (n_blocks, n_filters, LANES).
    """
    zero = splat(np.float32(0))
    half = splat(np.float32(0.5))
    for block in range(len(energies)):
        # 1. Pre-emphasis, with zeros past the end of the audio.
        block_start = block * LANES * HOP_LENGTH
        block_samples = samples[block_start:][: len(emphasised)]
        emphasised[0] = block_samples[0] - (pre_emphasis * samples[block_start - 1] if block else np.float32(0))
        for n in range(len(block_samples) - 1):
            emphasised[n + 1] = block_samples[n + 1] - pre_emphasis * block_samples[n]
        for n in range(len(block_samples), len(emphasised)):
            emphasised[n] = 0

        # 2. Framing: copy each frame into its lane in bit-reversed order, and pad it with zeros to N_FFT samples.
        for n in range(WINDOW_LENGTH):
            for lane in range(LANES):
                fft_buffer[sample_rows[n], lane] = emphasised[lane * HOP_LENGTH + n]
        for n in range(WINDOW_LENGTH, N_FFT):
            store(fft_buffer, sample_rows[n] * LANES, zero)

        # 3. The complex FFT. Each stage applies the butterfly (a, b) -> (a + w * b, a - w * b) to points `span` apart.
        span = 1
        while span < _COMPLEX_LENGTH:
            for k in range(span):
                twiddle_real = broadcast(twiddles_real, k * _COMPLEX_LENGTH // span)
                twiddle_imag = broadcast(twiddles_imag, k * _COMPLEX_LENGTH // span)
                for group in range(_COMPLEX_LENGTH // (2 * span)):
                    a_offset = (2 * span * group + k) * _POINT_STRIDE
                    b_offset = a_offset + span * _POINT_STRIDE
                    b_real = load(fft_buffer, b_offset)
                    b_imag = load(fft_buffer, b_offset + LANES)
                    product_real = b_real * twiddle_real - b_imag * twiddle_imag
                    product_imag = multiply_add(b_real, twiddle_imag, b_imag * twiddle_real)
                    a_real = load(fft_buffer, a_offset)
                    a_imag = load(fft_buffer, a_offset + LANES)
                    store(fft_buffer, a_offset, a_real + product_real)
                    store(fft_buffer, a_offset + LANES, a_imag + product_imag)
                    store(fft_buffer, b_offset, a_real - product_real)
                    store(fft_buffer, b_offset + LANES, a_imag - product_imag)
            span *= 2

        # 4. The power spectrum. Conjugate symmetry separates the spectra of the even and the odd samples, and one more
        # butterfly combines them into bins k and _COMPLEX_LENGTH - k.
        for k in range(_COMPLEX_LENGTH // 2 + 1):
            a_offset = k * _POINT_STRIDE
            b_offset = (_COMPLEX_LENGTH - k) % _COMPLEX_LENGTH * _POINT_STRIDE
            even_real = (load(fft_buffer, a_offset) + load(fft_buffer, b_offset)) * half
            even_imag = (load(fft_buffer, a_offset + LANES) - load(fft_buffer, b_offset + LANES)) * half
            odd_real = (load(fft_buffer, a_offset + LANES) + load(fft_buffer, b_offset + LANES)) * half
            odd_imag = (load(fft_buffer, b_offset) - load(fft_buffer, a_offset)) * half
            twiddle_real = broadcast(twiddles_real, k)
            twiddle_imag = broadcast(twiddles_imag, k)
            product_real = odd_real * twiddle_real - odd_imag * twiddle_imag
            product_imag = multiply_add(odd_real, twiddle_imag, odd_imag * twiddle_real)
            bin_real = even_real + product_real
            bin_imag = even_imag + product_imag
            store(fft_buffer, _POWER_OFFSET + k * LANES, multiply_add(bin_real, bin_real, bin_imag * bin_imag))
            mirror_real = even_real - product_real
            mirror_imag = even_imag - product_imag
            mirror_power = multiply_add(mirror_real, mirror_real, mirror_imag * mirror_imag)
            store(fft_buffer, _POWER_OFFSET + (_COMPLEX_LENGTH - k) * LANES, mirror_power)

        # 5. The filters, each over its nonzero bins only.
        for filter_index in range(len(weights)):
            energy = zero
            for k in range(start_bins[filter_index], end_bins[filter_index]):
                weight = broadcast(weights, filter_index * N_BINS + k)
                energy = multiply_add(weight, load(fft_buffer, _POWER_OFFSET + k * LANES), energy)
            store(energies, (block * len(weights) + filter_index) * LANES, energy)
