"""The HMM of a transcript: its words in order, each with alternative pronunciations, and optional pauses between."""

import functools
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from babblekit.alignment.acoustic_model import SILENCE_PHONE, STATE_COUNT, load_model
from babblekit.alignment.phone_mapping import map_phone

PAUSE = -1
"""The word index of a pause."""

_PAUSE_PHONES = (SILENCE_PHONE, "+NSN+")
_PAUSE_LOG_PROBABILITY = -20.0

Senones = tuple[int, ...]
"""The senones of one state, which takes the best of their likelihoods."""


class Word(NamedTuple):
    """A word's spelling and its pronunciations, each a sequence of ARPAbet or IPA phones."""

    text: str
    variants: tuple[tuple[str, ...], ...]


class Unit(NamedTuple):
    """One phone of one pronunciation, or a pause."""

    word_index: int
    label: str


class Graph(NamedTuple):
    """States in topological order. Every state has a self-loop, which is not listed.

    Attributes:
        units: The phones and pauses.
        state_units: The index in `units` of each state.
        state_senones: The senones of each state.
        arc_offsets: The arcs into state i are those from `arc_offsets[i]` to `arc_offsets[i + 1]`. The last range
            has the arcs that end the utterance.
        arc_sources: The state that each arc leaves, or -1 for the start of the utterance.
        arc_weights: The log probability of each arc.
    """

    units: list[Unit]
    state_units: np.ndarray
    state_senones: list[Senones]
    arc_offsets: np.ndarray
    arc_sources: np.ndarray
    arc_weights: np.ndarray


def build_graph(words: Sequence[Word]) -> Graph:
    """Build the HMM of `words`. A phone at a word's edge pools the triphones for a pause and for the next word."""
    units: list[Unit] = []
    state_units: list[int] = []
    state_senones: list[Senones] = []
    arcs: list[list[tuple[int, float]]] = []

    def append_unit(unit: Unit, states: Sequence[Senones], sources: list[int], weight: float = 0) -> list[int]:
        for senones in states:
            arcs.append([(source, weight) for source in sources])
            sources = [len(state_units)]
            state_units.append(len(units))
            state_senones.append(senones)
            weight = 0
        units.append(unit)
        return sources

    pause = Unit(PAUSE, "")
    pause_states = [get_pause_senones()] * STATE_COUNT
    sources = [-1, *append_unit(pause, pause_states, [-1])]
    for index, word in enumerate(words):
        left_phones = _list_edge_phones(words[max(0, index - 1) : index], -1)
        right_phones = _list_edge_phones(words[index + 1 : index + 2], 0)
        word_ends = []
        for variant in word.variants:
            ends = sources
            for label, states in zip(variant, _list_word_states(variant, left_phones, right_phones), strict=True):
                ends = append_unit(Unit(index, label), states, ends)
            word_ends += ends
        weight = _PAUSE_LOG_PROBABILITY if index + 1 < len(words) else 0
        sources = word_ends + append_unit(pause, pause_states, word_ends, weight)
    arcs.append([(source, 0) for source in sources])
    arc_sources, arc_weights = zip(*chain.from_iterable(arcs), strict=True)
    arc_offsets = np.cumsum([0, *map(len, arcs)])
    return Graph(
        units, np.array(state_units), state_senones, arc_offsets, np.array(arc_sources), np.array(arc_weights, float)
    )


@functools.cache
def get_pause_senones() -> Senones:
    """Return all senones of silence and noise, which a long pause may alternate in any order."""
    phones = [load_model().phone_indices[name] for name in _PAUSE_PHONES]
    return tuple(STATE_COUNT * phone + state for phone in phones for state in range(STATE_COUNT))


def _list_edge_phones(words: Sequence[Word], edge: int) -> tuple[str, ...]:
    """Return silence and the model phones with which `words` can start (`edge` 0) or end (`edge` -1)."""
    phones = {map_phone(variant[edge])[edge][0] for word in words for variant in word.variants}
    return tuple(sorted({SILENCE_PHONE, *phones}))


def _list_word_states(
    labels: Sequence[str], left_phones: tuple[str, ...], right_phones: tuple[str, ...]
) -> list[list[Senones]]:
    """Return the states of each phone of one pronunciation."""
    states = []
    for index, label in enumerate(labels):
        is_first = index == 0
        is_last = index == len(labels) - 1
        left = left_phones if is_first else map_phone(labels[index - 1])[-1][:1]
        right = right_phones if is_last else map_phone(labels[index + 1])[0][:1]
        states.append(_list_phone_states(label, left, right, word_position=is_first + 2 * is_last))
    return states


@functools.lru_cache(maxsize=65_536)
def _list_phone_states(
    label: str, left_phones: tuple[str, ...], right_phones: tuple[str, ...], word_position: int
) -> list[Senones]:
    """Return the states of one phone in context. Its parts are joined without the states of their transitions."""
    model = load_model()
    indices = model.phone_indices
    parts = map_phone(label)
    states = []
    for index, candidates in enumerate(parts):
        is_first = index == 0
        is_last = index == len(parts) - 1
        triphones = [
            model.triphone_senones[word_position, indices[phone], indices[left], indices[right]]
            for phone in candidates
            for left in (left_phones if is_first else parts[index - 1][:1])
            for right in (right_phones if is_last else parts[index + 1][:1])
        ]
        if label not in indices:  # English coarticulation may not apply, so add the context-independent phones
            triphones += [STATE_COUNT * indices[phone] + np.arange(STATE_COUNT) for phone in candidates]
        part_states = [tuple(sorted(set(map(int, senones)))) for senones in zip(*triphones, strict=True)]
        states += part_states[0 if is_first else 1 : None if is_last else -1]
    return states
