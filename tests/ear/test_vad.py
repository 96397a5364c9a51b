import itertools

import numpy as np
import pytest

from babblekit.config.ear import KEY_CHILD_LABELS, VadConfig
from babblekit.corpus.records import Turn
from babblekit.ear import vad

FRAME_SECONDS = 0.032


def test_convert_turns_to_spans_excludes_the_key_child_and_splits_long_turns():
    turns = [Turn(0, 4, "FAN"), Turn(1, 2, "CHN"), Turn(5, 6, "TVN"), Turn(7, 37, "MAN")]

    spans = vad.convert_turns_to_spans(turns, KEY_CHILD_LABELS)

    assert [(round(span.start), round(span.end), span.speaker) for span in spans[:2]] == [(0, 1, "FAN"), (2, 4, "FAN")]
    assert spans[0].end <= 1
    assert spans[1].start >= 2
    assert max(span.end - span.start for span in spans) < 10.3
    assert sum(span.end - span.start for span in spans[2:]) == pytest.approx(30, abs=0.05)


@pytest.mark.parametrize(("turn_count", "expected_speakers"), [(3, ["FEM", "CHI"]), (2, ["FEM"])])
def test_convert_turns_to_spans_treats_chi_as_another_child_only_beside_kchi(turn_count, expected_speakers):
    turns = [Turn(0, 1, "FEM"), Turn(2, 3, "CHI"), Turn(4, 5, "KCHI")][:turn_count]
    assert [span.speaker for span in vad.convert_turns_to_spans(turns, KEY_CHILD_LABELS)] == expected_speakers


@pytest.mark.parametrize("padding_frames", [0, 2])
def test_find_spans_applies_hysteresis_and_padding(padding_frames):
    probabilities = np.zeros(200)
    probabilities[10:30] = 0.5
    probabilities[20] = 0.9
    probabilities[100:120] = 0.5  # never reaches the onset threshold

    (span,) = vad.find_spans(probabilities, VadConfig(padding_frames=padding_frames))

    assert span.start == pytest.approx((10 - padding_frames) * FRAME_SECONDS)
    assert span.end == pytest.approx((30 + padding_frames) * FRAME_SECONDS)


@pytest.mark.parametrize(("pause_frames", "max_frames"), [(1, 2), (3, 6), (3, 7)])
def test_find_spans_splits_without_gaps_at_the_smallest_valid_maximum(pause_frames, max_frames):
    config = VadConfig(pause_frames=pause_frames, min_utterance_frames=1, max_utterance_frames=max_frames)

    spans = vad.find_spans(np.ones(50), config)

    assert all(first.end == second.start for first, second in itertools.pairwise(spans))
    frame_counts = [round((span.end - span.start) / FRAME_SECONDS) for span in spans]
    assert sum(frame_counts) == 50
    assert max(frame_counts) <= max_frames
