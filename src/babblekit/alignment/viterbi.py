"""Viterbi search through the HMM of a transcript, and through a loop of all phones."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from babblekit.alignment.acoustic_model import STATE_COUNT, load_model
from babblekit.alignment.graph import Graph, get_pause_senones
from babblekit.runtime.simd import kernel

_UNTRANSCRIBED_PENALTY = 8.0  # for each frame of a pause that is scored as the best phone instead


class Path(NamedTuple):
    """The state at each frame, and the sum of their log likelihoods."""

    states: np.ndarray
    log_likelihood: float


class StateScorer:
    """Computes the log likelihoods of the states of several graphs, and of the context-independent senones.

    Args:
        graphs: The graphs.

    Attributes:
        rows: For each graph, the row of each state in the scores. The context-independent senones come first.
    """

    def __init__(self, graphs: Sequence[Graph]) -> None:
        self._model = load_model()
        self._pause_row = STATE_COUNT * len(self._model.phone_indices)
        pools = {get_pause_senones(): self._pause_row}
        pools = {(senone,): senone for senone in range(self._pause_row)} | pools
        self.rows = [
            np.array([pools.setdefault(senones, len(pools)) for senones in graph.state_senones]) for graph in graphs
        ]
        self._senones, self._members = np.unique(list(chain.from_iterable(pools)), return_inverse=True)
        self._offsets = np.cumsum([0, *map(len, pools)])

    def score_frames(self, features: np.ndarray) -> np.ndarray:
        """Return log likelihoods of shape (n_frames, n_rows)."""
        scores = self._model.score_senones(features, self._senones)
        pooled = _pool_rows(scores, self._members, self._offsets)
        untranscribed = pooled[: self._pause_row].max(axis=0) - _UNTRANSCRIBED_PENALTY
        pooled[self._pause_row] = np.maximum(pooled[self._pause_row], untranscribed)
        return np.ascontiguousarray(pooled.T)


def find_best_path(graph: Graph, rows: np.ndarray, scores: np.ndarray, *, is_complete: bool = True) -> Path | None:
    """Return the most likely path, or None if there are too few frames for any.

    Args:
        graph: The HMM.
        rows: The index of each state on the last axis of `scores`.
        scores: Log likelihoods of shape (n_frames, n_rows).
        is_complete: The path must reach the end of `graph`. Otherwise it may end in any state.
    """
    totals, choices = _advance_frames(graph.arc_offsets, graph.arc_sources, graph.arc_weights, rows, scores)
    final_states = graph.arc_sources[graph.arc_offsets[-2] :] if is_complete else np.arange(len(rows))
    final_state = final_states[totals[final_states].argmax()]
    if totals[final_state] == -np.inf:
        return None
    states = _trace_back(graph.arc_offsets, graph.arc_sources, choices, final_state)
    return Path(states, float(scores[np.arange(len(states)), rows[states]].sum(dtype=float)))


@kernel
def score_phone_loop(scores: np.ndarray, phone_count: int) -> float:
    """Return the log likelihood of the best sequence of any context-independent phones, given `StateScorer` scores."""
    totals = np.full((phone_count, STATE_COUNT), -np.inf)
    entry = 0.0
    for frame in range(len(scores)):
        for phone in range(phone_count):
            for state in range(STATE_COUNT - 1, -1, -1):
                previous = totals[phone, state - 1] if state else entry
                totals[phone, state] = max(totals[phone, state], previous) + scores[frame, STATE_COUNT * phone + state]
        entry = totals[:, -1].max()
    return totals.max()


@kernel
def _pool_rows(scores: np.ndarray, members: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the maximum of each group of rows. Group i is `members[offsets[i] : offsets[i + 1]]`."""
    pooled = np.full((len(offsets) - 1, scores.shape[1]), -np.inf, np.float32)
    for group in range(len(pooled)):
        for member in members[offsets[group] : offsets[group + 1]]:
            for frame in range(scores.shape[1]):
                pooled[group, frame] = max(pooled[group, frame], scores[member, frame])
    return pooled


@kernel
def _advance_frames(
    arc_offsets: np.ndarray, arc_sources: np.ndarray, arc_weights: np.ndarray, rows: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each state's best total at the last frame, and its best arc at every frame: from 1, or 0 to stay."""
    totals = np.full(len(rows) + 1, -np.inf)  # the last element is the start of the utterance
    totals[-1] = 0
    choices = np.zeros((len(scores), len(rows)), np.uint16)
    for frame in range(len(scores)):
        for state in range(len(rows) - 1, -1, -1):  # descending, to update in place
            total = totals[state]
            for arc in range(arc_offsets[state], arc_offsets[state + 1]):
                candidate = totals[arc_sources[arc]] + arc_weights[arc]
                if candidate > total:
                    total = candidate
                    choices[frame, state] = arc - arc_offsets[state] + 1
            totals[state] = total + scores[frame, rows[state]]
        totals[-1] = -np.inf
    return totals, choices


@kernel
def _trace_back(arc_offsets: np.ndarray, arc_sources: np.ndarray, choices: np.ndarray, state: int) -> np.ndarray:
    """Return the state at each frame of the path that ends in `state`."""
    states = np.empty(len(choices), np.intp)
    for frame in range(len(choices) - 1, -1, -1):
        states[frame] = state
        if choices[frame, state]:
            state = arc_sources[arc_offsets[state] + choices[frame, state] - 1]
    return states
