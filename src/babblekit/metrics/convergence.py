"""MCMC diagnostics: rank-normalised R-hat and effective sample sizes (ESS), after Vehtari et al. (2021).

`draws` has shape (n_chains, n_draws, ...), and each result has the shape of its trailing axes.
"""

import numpy as np
from scipy import fft, special, stats


def compute_rhat(draws: np.ndarray) -> np.ndarray:
    """Compute the larger of rank-normalised split R-hat and its folded version, which detects unequal variances."""
    folded_draws = np.abs(draws - np.median(draws, axis=(0, 1)))
    return np.maximum(_compute_split_rhat(draws), _compute_split_rhat(folded_draws))


def compute_bulk_ess(draws: np.ndarray) -> np.ndarray:
    """Compute the ESS of the rank-normalised split chains."""
    return _compute_ess(_normalise_ranks(_split_chains(draws)))


def compute_tail_ess(draws: np.ndarray) -> np.ndarray:
    """Compute the smaller of the ESS of the 5% quantile and the ESS of the 95% quantile."""
    return np.minimum(_compute_quantile_ess(draws, 0.05), _compute_quantile_ess(draws, 0.95))


def _compute_split_rhat(draws: np.ndarray) -> np.ndarray:
    total_variance, within_variance = _estimate_variances(_normalise_ranks(_split_chains(draws)))
    return np.sqrt(total_variance / within_variance)


def _compute_quantile_ess(draws: np.ndarray, quantile: float) -> np.ndarray:
    is_below = draws <= np.quantile(draws, quantile, axis=(0, 1))
    return _compute_ess(_split_chains(is_below.astype(float)))


def _split_chains(draws: np.ndarray) -> np.ndarray:
    """Treat the two halves of each chain as separate chains."""
    half_length = draws.shape[1] // 2
    return np.concatenate([draws[:, :half_length], draws[:, -half_length:]])


def _normalise_ranks(draws: np.ndarray) -> np.ndarray:
    """Replace draws by the normal scores of their ranks over all chains, with Blom's offset of 3/8."""
    pooled = draws.reshape(-1, *draws.shape[2:])
    return special.ndtri((stats.rankdata(pooled, axis=0) - 3 / 8) / (len(pooled) + 1 / 4)).reshape(draws.shape)


def _estimate_variances(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the estimate of the marginal posterior variance, and the mean within-chain variance."""
    within_variance = draws.var(axis=1, ddof=1).mean(axis=0)
    between_variance = draws.mean(axis=1).var(axis=0, ddof=1)
    return within_variance * (1 - 1 / draws.shape[1]) + between_variance, within_variance


def _compute_ess(draws: np.ndarray) -> np.ndarray:
    """Compute the ESS from the chains' autocorrelation, truncated by Geyer's initial monotone sequence."""
    chain_count, draw_count = draws.shape[:2]
    fft_length = fft.next_fast_len(2 * draw_count)
    power = np.abs(fft.rfft(draws - draws.mean(axis=1, keepdims=True), fft_length, axis=1)) ** 2
    lag_count = draw_count - draw_count % 2
    autocovariance = fft.irfft(power.mean(axis=0), fft_length, axis=0)[:lag_count] / draw_count
    total_variance, within_variance = _estimate_variances(draws)
    autocorrelation = 1 - (within_variance - autocovariance) / total_variance
    autocorrelation[0] = 1
    # Sums of adjacent lags are made non-negative and non-increasing.
    pair_sums = np.minimum.accumulate(np.maximum(autocorrelation[0::2] + autocorrelation[1::2], 0), axis=0)
    total_count = chain_count * draw_count
    return total_count / np.maximum(2 * pair_sums.sum(axis=0) - 1, 1 / np.log10(total_count))
