"""Scores of frame-level phone classification.

`confusions` is a matrix of frame counts, with a row for each true phone and a column for each predicted phone.
"""

import numpy as np
from scipy import stats

from babblekit.metrics.intervals import MIN_RESAMPLED_UNITS

_MAX_VALUES_PER_CHUNK = 1 << 22


def count_confusions(true_ids: np.ndarray, predicted_ids: np.ndarray, phone_count: int) -> np.ndarray:
    """Return the confusion matrix of the true and predicted phone ids, shape (phone_count, phone_count)."""
    flat_indices = true_ids.astype(np.int64) * phone_count + predicted_ids
    return np.bincount(flat_indices, minlength=phone_count**2).reshape(phone_count, -1)


def compute_accuracy(confusions: np.ndarray) -> float:
    """Compute the fraction of frames that were classified correctly."""
    return float(np.trace(confusions) / confusions.sum())


def compute_precision(confusions: np.ndarray) -> np.ndarray:
    """Compute for each phone the fraction of its predictions that were correct, or NaN if it was never predicted."""
    return _divide_or_nan(np.diag(confusions), confusions.sum(axis=0))


def compute_recall(confusions: np.ndarray) -> np.ndarray:
    """Compute for each phone the fraction of its frames that were classified correctly, or NaN if it has none."""
    return _divide_or_nan(np.diag(confusions), confusions.sum(axis=1))


def compute_success_rate(confusions: np.ndarray) -> np.ndarray:
    """Compute each phone's success rate as in Milin et al. (2020).

    This is precision, except that it is 0 for a phone that was never predicted and NaN for one with no test frames.
    """
    return np.where(confusions.sum(axis=1) > 0, np.nan_to_num(compute_precision(confusions)), np.nan)


def bootstrap_accuracy_interval(
    correct_counts: np.ndarray, frame_counts: np.ndarray, rng: np.random.Generator, resample_count: int = 1000
) -> tuple[float, float]:
    """Compute a 95% percentile interval of accuracy from each recording's correct and total frame counts.

    Recordings are resampled, because the frames within one are not independent. With fewer than
    `MIN_RESAMPLED_UNITS` recordings, both limits are NaN.
    """
    recording_count = len(frame_counts)
    if recording_count < MIN_RESAMPLED_UNITS:
        return np.nan, np.nan
    resamples = (rng.integers(recording_count, size=recording_count) for _ in range(resample_count))
    accuracies = [correct_counts[indices].sum() / frame_counts[indices].sum() for indices in resamples]
    low, high = np.quantile(accuracies, [0.025, 0.975])
    return float(low), float(high)


def compute_tau_b(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Compute Kendall's tau-b between `x`, shape (n,), and each row of `y`, shape (..., n).

    The result is NaN where either is constant.
    """
    first, second = np.triu_indices(len(x), 1)
    x_signs = np.sign(x[first] - x[second])
    y_signs = np.sign(y[..., first] - y[..., second])
    return _divide_or_nan(y_signs @ x_signs, np.sqrt(np.abs(x_signs).sum() * np.abs(y_signs).sum(axis=-1)))


def compute_frequency_tau(
    confusions: np.ndarray, rng: np.random.Generator, permutation_count: int = 1000
) -> list[dict[str, float | str]]:
    """Correlate precision and recall with the phones' test frequencies, and compare each with a permutation null.

    The null assigns the same predictions to the frames at random. A phone's precision then tends to its frequency, so
    tau-b for precision is high even when nothing was learned.

    Returns:
        A row for precision and one for recall, with `measure`, `tau`, the null's median `null`, its central 95% as
        `null_low` and `null_high`, and the one-sided `p`.
    """
    frame_counts = confusions.sum(axis=1)
    prediction_counts = confusions.sum(axis=0)
    is_tested = frame_counts > 0
    chunk_count = min(permutation_count, 1 + permutation_count * confusions.size // _MAX_VALUES_PER_CHUNK)
    hit_counts = _sample_hit_counts(confusions, rng, permutation_count, chunk_count)
    rows: list[dict[str, float | str]] = []
    for measure, denominators in (("precision", prediction_counts), ("recall", frame_counts)):
        scores = (hit_counts / np.maximum(denominators, 1))[:, is_tested]
        chunks = np.array_split(scores, chunk_count)
        taus = np.concatenate([compute_tau_b(frame_counts[is_tested], chunk) for chunk in chunks])
        tau = taus[0]
        null_taus = np.nan_to_num(taus[1:])
        low, median, high = np.quantile(null_taus, [0.025, 0.5, 0.975])
        p_value = np.nan if np.isnan(tau) else (1 + (null_taus >= tau).sum()) / (1 + len(null_taus))
        rows.append({"measure": measure, "tau": tau, "null": median, "null_low": low, "null_high": high, "p": p_value})
    return rows


def _sample_hit_counts(
    confusions: np.ndarray, rng: np.random.Generator, permutation_count: int, chunk_count: int
) -> np.ndarray:
    """Return the diagonal of `confusions`, followed by those of random tables with the same margins.

    The shape is (1 + permutation_count, n_phones). Tables are drawn by Patefield's algorithm.
    """
    frame_counts = confusions.sum(axis=1)
    prediction_counts = confusions.sum(axis=0)
    is_tested = frame_counts > 0
    is_predicted = prediction_counts > 0
    can_hit = is_tested & is_predicted
    hit_counts = np.zeros((1 + permutation_count, len(confusions)))
    hit_counts[0] = np.diag(confusions)
    if min(is_tested.sum(), is_predicted.sum()) <= 1:  # the margins determine the table
        hit_counts[1:] = hit_counts[0]
        return hit_counts

    # The random tables omit empty rows and columns, which shifts the phones' indices.
    distribution = stats.random_table(frame_counts[is_tested], prediction_counts[is_predicted], seed=rng)
    row_indices = np.cumsum(is_tested)[can_hit] - 1
    column_indices = np.cumsum(is_predicted)[can_hit] - 1
    for chunk in np.array_split(hit_counts[1:], chunk_count):
        chunk[:, can_hit] = distribution.rvs(len(chunk), method="patefield")[:, row_indices, column_indices]
    return hit_counts


def _divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.full(np.shape(numerator), np.nan), where=denominator > 0)
