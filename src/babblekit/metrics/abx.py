"""The ABX discrimination test (Schatz et al. 2013), as the ZeroSpeech challenges score it.

A and X are tokens of one phone and B is a token of another, all in the same context (previous and next phone). A trial
is an error when X is nearer to B than to A. The distance is the mean angle between frames along the best dynamic time
warping (DTW) path.

An item is a row with the columns phone, previous, next, speaker and sentence. A cell is the set of trials that share
the values of `CELL_COLUMNS`.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from babblekit.frames import Frames
from babblekit.metrics.abx_kernels import compute_dtw_distances, count_trials_and_errors
from babblekit.metrics.intervals import MIN_RESAMPLED_UNITS
from babblekit.runtime import parallel, seeds

CELL_COLUMNS = ["previous", "next", "speaker", "x_speaker", "phone", "other"]
"""`speaker` produced A and B, and `x_speaker` produced X. `phone` is the phone of A and X, and `other` that of B."""

_CONTEXT_COLUMNS = ["previous", "next"]
_MAX_BATCH_COUNT = 32
_RESAMPLE_COUNT = 1000
_DRAWS_PER_CHUNK = 64


class ItemCounts(NamedTuple):
    """The indices of one cell's A, B and X items, with the trials and errors in which each takes part."""

    item_indices: np.ndarray
    trial_counts: np.ndarray
    error_counts: np.ndarray


class _SpeakerItems(NamedTuple):
    """One speaker's items in one context. `frames[boundaries[i] : boundaries[i + 1]]` belong to item i."""

    name: str
    indices: np.ndarray
    phone_ids: np.ndarray
    sentence_ids: np.ndarray
    frames: np.ndarray
    boundaries: np.ndarray


def subsample_items(items: pd.DataFrame, seed: int, max_tokens: int | None = 10) -> pd.DataFrame:
    """Subsample the items, and drop the contexts that have too few for a trial.

    Args:
        items: A row for each item.
        seed: Seed of the subsampling.
        max_tokens: The maximum number of items for each speaker, phone and context, or None for no limit.
    """
    if max_tokens:
        shuffled = items.iloc[seeds.create_rng(seed, "items").permutation(len(items))]
        items = shuffled.groupby([*_CONTEXT_COLUMNS, "speaker", "phone"], sort=False).head(max_tokens).sort_index()
    context_phones = items.groupby(_CONTEXT_COLUMNS, sort=False)["phone"]
    return items[(context_phones.transform("nunique") > 1) & (context_phones.transform("size") > 2)]


def get_frame_ranges(frames: Frames, starts: ArrayLike, ends: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return each item's first frame index and the index after its last, as ZeroSpeech and fastabx define them.

    They take frame i to be centred at (i + 0.5) * step, whatever its window, so `frames.start` shifts the indices by
    whole steps only. An item that contains no frame centre gets one frame. `starts` and `ends` are in seconds.
    """
    shift = int(round(frames.start / frames.step - 0.5, 6))
    onsets = np.round(np.asarray(starts, float) / frames.step - 0.5, 6) - shift
    offsets = np.round(np.asarray(ends, float) / frames.step - 0.5, 6) - shift
    first_indices = np.clip(np.ceil(onsets), 0, len(frames) - 1).astype(np.int64)
    stop_indices = np.clip(np.floor(offsets) + 1, first_indices + 1, len(frames)).astype(np.int64)
    return first_indices, stop_indices


def slice_items(frames: Frames, starts: np.ndarray, ends: np.ndarray) -> list[np.ndarray]:
    """Return a copy of each item's frames. `starts` and `ends` are in seconds."""
    ranges = zip(*get_frame_ranges(frames, starts, ends), strict=True)
    return [np.array(frames.values[first_index:stop_index]) for first_index, stop_index in ranges]


def score_cells(
    items: pd.DataFrame,
    features: Sequence[np.ndarray],
    *,
    max_x_speakers: int | None = 5,
    seed: int = 0,
    include_item_counts: bool = False,
    jobs: int | None = 1,
    progress: parallel.ProgressCallback = parallel.ignore_progress,
) -> pd.DataFrame:
    """Compute the ABX error rate of every cell. A and X never come from the same sentence.

    Args:
        items: A row for each item.
        features: Each item's frames, shape (n_frames, n_features).
        max_x_speakers: The maximum number of speakers who supply X for one speaker, phone and context, or None for
            all. Within-speaker cells are always scored.
        seed: Seed of the choice of those speakers.
        include_item_counts: Whether to add the column `tokens`, with each cell's `ItemCounts`.
        jobs: The number of threads, or None for all cores.
        progress: Called after each batch of contexts.

    Returns:
        A row for each cell, with `CELL_COLUMNS`, `trials` and `error` (from 0 to 1).
    """
    scorer = _CellScorer(items, features, max_x_speakers, seed, include_item_counts=include_item_counts)
    contexts = list(scorer.context_indices)
    batches = [contexts[offset::_MAX_BATCH_COUNT] for offset in range(min(_MAX_BATCH_COUNT, len(contexts)))]
    batch_rows = parallel.map_items(
        scorer.score_contexts, batches, jobs=jobs, stage="Scoring ABX trials", progress=progress
    )
    columns = [*CELL_COLUMNS, "trials", "error"]
    if include_item_counts:
        columns.append("tokens")
    return pd.DataFrame([row for rows in batch_rows for row in rows], columns=columns)


class _CellScorer:
    """Computes the rows of `score_cells`. Scoring changes no attribute, so threads can share one scorer."""

    def __init__(
        self,
        items: pd.DataFrame,
        features: Sequence[np.ndarray],
        max_x_speakers: int | None,
        seed: int,
        include_item_counts: bool,
    ) -> None:
        self.context_indices = items.groupby(_CONTEXT_COLUMNS).indices
        self._phone_ids, phone_names = pd.factorize(items["phone"])
        self._speaker_ids, speaker_names = pd.factorize(items["speaker"])
        self._sentence_ids, _ = pd.factorize(items["sentence"])
        self._phone_names = list(phone_names)
        self._speaker_names = list(speaker_names)
        self._features = features
        self._max_x_speakers = max_x_speakers
        self._seed = seed
        self._include_item_counts = include_item_counts

    def score_contexts(self, contexts: Sequence[tuple[str, str]]) -> list[tuple]:
        """Return a row for each cell of `contexts`."""
        return [row for context in contexts for row in self._score_context(context)]

    def _score_context(self, context: tuple[str, str]) -> Iterator[tuple]:
        """Yield a row for each cell of one context, computing one distance matrix for each pair of speakers."""
        speakers = self._group_by_speaker(self.context_indices[context])
        rng = seeds.create_rng(self._seed, "speakers", *context)
        selected_phones = _choose_x_speakers(speakers, self._max_x_speakers, rng)
        for first, second in sorted({(min(pair), max(pair)) for pair in selected_phones}):
            distances = _compute_item_distances(speakers[first], speakers[second])
            if phone_ids := selected_phones.get((first, second)):
                yield from self._score_speaker_pair(context, speakers[first], speakers[second], distances, phone_ids)
            if first != second and (phone_ids := selected_phones.get((second, first))):
                yield from self._score_speaker_pair(context, speakers[second], speakers[first], distances.T, phone_ids)

    def _group_by_speaker(self, item_indices: np.ndarray) -> dict[int, _SpeakerItems]:
        """Group one context's items by speaker id, and scale their frames to unit length."""
        speakers = {}
        speaker_ids = self._speaker_ids[item_indices]
        for speaker_id in np.unique(speaker_ids).tolist():
            indices = item_indices[speaker_ids == speaker_id]
            item_frames = [self._features[index] for index in indices]
            frames = np.concatenate(item_frames, dtype=np.float32)
            # An all-zero frame stays zero, and so is orthogonal to every frame.
            frames /= np.maximum(np.linalg.norm(frames, axis=1, keepdims=True), 1e-30)
            speakers[speaker_id] = _SpeakerItems(
                name=self._speaker_names[speaker_id],
                indices=indices,
                phone_ids=self._phone_ids[indices],
                sentence_ids=self._sentence_ids[indices],
                frames=frames,
                boundaries=np.cumsum([0, *map(len, item_frames)]),
            )
        return speakers

    def _score_speaker_pair(
        self,
        context: tuple[str, str],
        ab_items: _SpeakerItems,
        x_items: _SpeakerItems,
        distances: np.ndarray,
        a_phone_ids: set[int],
    ) -> Iterator[tuple]:
        """Yield the cells whose A has one of `a_phone_ids`. `distances` has shape (n_ab_items, n_x_items)."""
        trial_counts, error_counts = count_trials_and_errors(
            np.ascontiguousarray(distances),
            ab_items.phone_ids,
            x_items.phone_ids,
            ab_items.sentence_ids,
            x_items.sentence_ids,
            len(self._phone_names),
        )
        for a_phone, b_phone in zip(*np.nonzero(trial_counts), strict=True):
            if a_phone not in a_phone_ids:
                continue
            cell = (*context, ab_items.name, x_items.name, self._phone_names[a_phone], self._phone_names[b_phone])
            trial_count = trial_counts[a_phone, b_phone]
            row: tuple = (*cell, trial_count, error_counts[a_phone, b_phone] / trial_count)
            if self._include_item_counts:
                row = (*row, _count_by_item(distances, ab_items, x_items, a_phone, b_phone))
            yield row


def _choose_x_speakers(
    speakers: dict[int, _SpeakerItems], max_count: int | None, rng: np.random.Generator
) -> dict[tuple[int, int], set[int]]:
    """Return for each (speaker of A and B, speaker of X) in one context the phones of A that are to be scored.

    For each phone, up to `max_count` other speakers are drawn from those who can supply an X.
    """
    phone_sentences: dict[int, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for speaker, items in speakers.items():
        for phone, sentence in zip(items.phone_ids.tolist(), items.sentence_ids.tolist(), strict=True):
            phone_sentences[phone][speaker].add(sentence)
    selected_phones = defaultdict(set)
    for speaker, items in speakers.items():
        speaker_phones = set(items.phone_ids.tolist())
        if len(speaker_phones) < 2:
            continue
        # One order for all of a speaker's phones lets them reuse the same distance matrices.
        candidates = [other for other in rng.permutation(list(speakers)).tolist() if other != speaker]
        for phone in speaker_phones:
            sentences = phone_sentences[phone]
            eligible = (x for x in candidates if x in sentences and len(sentences[x] | sentences[speaker]) > 1)
            for x_speaker in (speaker, *itertools.islice(eligible, max_count)):
                selected_phones[speaker, x_speaker].add(phone)
    return selected_phones


def _compute_item_distances(first: _SpeakerItems, second: _SpeakerItems) -> np.ndarray:
    """Compute the DTW distances between two speakers' items, shape (n_first_items, n_second_items)."""
    cosines = first.frames @ second.frames.T
    angles = np.arccos(np.clip(cosines, -1, 1, out=cosines), out=cosines)
    return compute_dtw_distances(angles, first.boundaries, second.boundaries, first is second)


def _count_by_item(
    distances: np.ndarray, ab_items: _SpeakerItems, x_items: _SpeakerItems, a_phone: int, b_phone: int
) -> ItemCounts:
    """Count the trials and errors of one cell in which each of its items takes part."""
    a = np.flatnonzero(ab_items.phone_ids == a_phone)
    b = np.flatnonzero(ab_items.phone_ids == b_phone)
    x = np.flatnonzero(x_items.phone_ids == a_phone)
    sentences_differ = ab_items.sentence_ids[a, None] != x_items.sentence_ids[x]
    is_trial = np.repeat(sentences_differ[:, None], len(b), axis=1)  # (n_a, n_b, n_x)
    errors = is_trial * (0.5 + 0.5 * np.sign(distances[a][:, None, x] - distances[b][:, x]))

    def sum_by_item(values: np.ndarray) -> np.ndarray:
        return np.concatenate([values.sum(axis=(1, 2)), values.sum(axis=(0, 2)), values.sum(axis=(0, 1))])

    item_indices = np.concatenate([ab_items.indices[a], ab_items.indices[b], x_items.indices[x]])
    return ItemCounts(item_indices, sum_by_item(is_trial), sum_by_item(errors))


def get_resampled_units(cells: pd.DataFrame) -> str:
    """Return what `bootstrap_error` resamples: "contexts and speakers", "contexts" if speakers are few, or "none"."""
    if cells.groupby(_CONTEXT_COLUMNS).ngroups < MIN_RESAMPLED_UNITS:
        return "none"
    return "contexts and speakers" if cells["speaker"].nunique() >= MIN_RESAMPLED_UNITS else "contexts"


def bootstrap_error(cells: pd.DataFrame, seed: int = 0) -> np.ndarray:
    """Compute the overall error rate and its Bayesian bootstrap distribution.

    Cells are averaged for each speaker and pair of phones, then over speakers, then over pairs. Contexts and speakers
    are crossed, so a cell's weight in a resample is the product of their random weights. Tables with the same cells
    and seed get the same weights, which allows paired comparisons.

    Returns:
        The error rate, followed by that of each resample. Resamples are NaN if `get_resampled_units` is "none".
    """
    cell_weights = _compute_cell_weights(cells).to_numpy()
    resampled_units = get_resampled_units(cells)
    context_ids = cells.groupby(_CONTEXT_COLUMNS).ngroup().to_numpy()
    speaker_ids, _ = pd.factorize(pd.concat([cells["speaker"], cells["x_speaker"]]), sort=True)
    (ab_speakers, x_speakers), pair_ids = np.unique(speaker_ids.reshape(2, -1), axis=1, return_inverse=True)

    draw_count = 1 + _RESAMPLE_COUNT
    context_weights = seeds.create_rng(seed, "contexts").exponential(size=(draw_count, context_ids.max() + 1))
    speaker_weights = seeds.create_rng(seed, "speakers").exponential(size=(draw_count, speaker_ids.max() + 1))
    if resampled_units != "contexts and speakers":
        speaker_weights[:] = 1
    context_weights[0] = 1
    speaker_weights[0] = 1

    # Both have shape (n_contexts, n_speaker_pairs).
    error_sums = sparse.csr_array((cell_weights * cells["error"].to_numpy(), (context_ids, pair_ids.ravel())))
    weight_sums = sparse.csr_array((cell_weights, (context_ids, pair_ids.ravel())))
    draws = np.empty(draw_count)
    for start in range(0, draw_count, _DRAWS_PER_CHUNK):
        chunk = slice(start, start + _DRAWS_PER_CHUNK)
        x_weights = np.where(ab_speakers == x_speakers, 1, speaker_weights[chunk][:, x_speakers])
        pair_weights = speaker_weights[chunk][:, ab_speakers] * x_weights
        errors = (context_weights[chunk] @ error_sums * pair_weights).sum(axis=1)
        totals = (context_weights[chunk] @ weight_sums * pair_weights).sum(axis=1)
        draws[chunk] = errors / totals
    if resampled_units == "none":
        draws[1:] = np.nan
    return draws


def bootstrap_error_by_recording(cells: pd.DataFrame, recording_ids: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Approximate the error rate under each weighting of the recordings, to first order.

    A trial counts for each of its three recordings, so the variance is conservative.

    Args:
        cells: From `score_cells`, with the column `tokens`.
        recording_ids: Each item's recording, as a column index of `weights`.
        weights: Bootstrap weights, shape (n_draws, n_recordings).

    Returns:
        Error rates, shape (n_draws,).
    """
    cell_weights = _compute_cell_weights(cells)
    cell_fractions = (cell_weights / cell_weights.sum()).to_numpy()
    error_rate = cell_fractions @ cells["error"].to_numpy()
    influences = np.zeros(weights.shape[1])
    for trial_weight, counts in zip(cell_fractions / cells["trials"], cells["tokens"], strict=True):
        excess_errors = counts.error_counts - error_rate * counts.trial_counts
        np.add.at(influences, recording_ids[counts.item_indices], trial_weight * excess_errors)
    return np.clip(error_rate + (weights - 1) @ influences, 0, 1)


def _compute_cell_weights(cells: pd.DataFrame) -> pd.Series:
    """Compute weights under which each pair of phones counts equally, and so does each speaker within a pair."""
    speaker_counts = cells.groupby(["phone", "other"])["speaker"].transform("nunique")
    cell_counts = cells.groupby(["phone", "other", "speaker"])["error"].transform("size")
    return 1 / (cell_counts * speaker_counts)
