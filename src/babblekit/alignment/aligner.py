"""Align the words and phones of one speaker's utterances."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from babblekit.alignment import front_end
from babblekit.alignment.acoustic_model import STATE_COUNT, load_model
from babblekit.alignment.fit import Fit, create_decoys, sum_fits
from babblekit.alignment.graph import PAUSE, Unit, Word, build_graph
from babblekit.alignment.refinement import refine_boundaries
from babblekit.alignment.viterbi import StateScorer, find_best_path, score_phone_loop
from babblekit.corpus.phonetics import ARPABET
from babblekit.corpus.records import Interval
from babblekit.features.dsp import SAMPLE_RATE

# A search costs frames times states, so a long utterance is aligned in overlapping windows.
_WINDOW_FRAMES = 2000
_LOOKAHEAD_FRAMES = 300
_WINDOW_PHONES = 360


class Alignment(NamedTuple):
    """The words and phones of an utterance, in seconds from its start and without its pauses."""

    words: list[Interval]
    phones: list[Interval]
    fit: Fit


class _Window(NamedTuple):
    """The alignment of the first `frame_count` frames and the first `fit.word_count` words."""

    onsets: list[tuple[int, Unit]]
    frame_count: int
    fit: Fit


def align_utterances(
    utterance_samples: Sequence[np.ndarray], transcripts: Sequence[Sequence[Word]]
) -> list[Alignment | None]:
    """Align utterances of one speaker, which share their cepstral mean.

    Args:
        utterance_samples: The float32 samples of each utterance at `SAMPLE_RATE`.
        transcripts: The words of each.

    Returns:
        The alignment of each, or None if it has too many phones for its duration.
    """
    waveforms = [front_end.prepare_waveform(samples) for samples in utterance_samples]
    features = front_end.compute_features([front_end.compute_cepstra(waveform) for waveform in waveforms])
    return list(map(_align_utterance, waveforms, features, transcripts))


def _align_utterance(waveform: np.ndarray, features: np.ndarray, words: Sequence[Word]) -> Alignment | None:
    frames = []
    units = []
    fits = []
    start_frame = 0
    start_word = 0
    while start_frame < len(features):
        window = _align_window(features[start_frame:], words[start_word:])
        if window is None:
            return None
        for frame, unit in window.onsets:
            frames.append(start_frame + frame)
            units.append(unit if unit.word_index == PAUSE else unit._replace(word_index=start_word + unit.word_index))
        fits.append(window.fit)
        start_frame += window.frame_count
        start_word += window.fit.word_count

    boundaries = np.array([*frames, len(features)])
    if any(unit.label and unit.label not in ARPABET for unit in units):  # English keeps the model's own conventions
        boundaries = refine_boundaries(waveform, boundaries)
    times = [*(boundaries[:-1] * front_end.HOP_SECONDS).tolist(), len(waveform) / SAMPLE_RATE]
    segments = [(*span, unit) for span, unit in zip(pairwise(times), units, strict=True) if unit.word_index != PAUSE]
    word_intervals = []
    for word_index, group in groupby(segments, lambda segment: segment[2].word_index):
        word_segments = list(group)
        word_intervals.append((word_segments[0][0], word_segments[-1][1], words[word_index].text))
    return Alignment(word_intervals, [(start, end, unit.label) for start, end, unit in segments], sum_fits(fits))


def _align_window(features: np.ndarray, words: Sequence[Word]) -> _Window | None:
    """Align all of `features` if they fit in one window, and otherwise as many words as precede its lookahead."""
    is_complete = len(features) <= _WINDOW_FRAMES
    features = features[:_WINDOW_FRAMES]
    phone_totals = np.cumsum([min(map(len, word.variants)) for word in words[:_WINDOW_FRAMES]])
    if not is_complete:
        words = words[: int(np.searchsorted(phone_totals, _WINDOW_PHONES)) + 1]
    elif words and STATE_COUNT * phone_totals[-1] > len(features):
        return None
    decoys = create_decoys(words)[: None if is_complete else 1]  # a long utterance averages over its windows instead
    graph, *decoy_graphs = graphs = [build_graph(transcript) for transcript in (words, *decoys)]
    scorer = StateScorer(graphs)
    scores = scorer.score_frames(features)
    path = find_best_path(graph, scorer.rows[0], scores, is_complete=is_complete)
    if path is None:
        return None
    decoy_paths = [
        find_best_path(decoy, rows, scores, is_complete=is_complete)
        for decoy, rows in zip(decoy_graphs, scorer.rows[1:], strict=True)
    ]
    decoy_likelihood = float(np.mean([(decoy_path or path).log_likelihood for decoy_path in decoy_paths]))
    loop_likelihood = score_phone_loop(scores, len(load_model().phone_indices))

    frame_units = graph.state_units[path.states]
    frame_words = np.array([unit.word_index for unit in graph.units])[frame_units]
    frame_count = len(features) if is_complete else _find_last_word_boundary(frame_words[:-_LOOKAHEAD_FRAMES])
    if not frame_count:
        return None
    onset_frames = np.flatnonzero(np.diff(frame_units[:frame_count], prepend=-1)).tolist()
    onsets = [(frame, graph.units[frame_units[frame]]) for frame in onset_frames]
    fit = Fit(
        deficit=loop_likelihood - path.log_likelihood,
        decoy_deficit=loop_likelihood - decoy_likelihood,
        word_count=int(frame_words[:frame_count].max()) + 1,
        phone_count=sum(unit.word_index != PAUSE for _, unit in onsets),
    )
    return _Window(onsets, frame_count, fit)


def _find_last_word_boundary(frame_words: np.ndarray) -> int:
    """Return the last frame that starts a word or a pause, or that follows at least three frames of a pause."""
    if (frame_words[-STATE_COUNT:] == PAUSE).all():
        return len(frame_words)
    return int(np.flatnonzero(np.diff(frame_words, prepend=PAUSE - 1))[-1])
