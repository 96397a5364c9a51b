import numpy as np
import pytest

import babblekit as bk

SAMPLE_RATE = 16_000


def test_cross_correlation_matches_numpy_and_ranks_the_target_above_a_click():
    voice = bk.Voice()
    (target,) = voice.synthesize(voice.hold(0.2, lungs=0.7, tongue_front=0.7, jaw=-0.2))
    (other_vowel,) = voice.synthesize(voice.hold(0.2, lungs=0.7, jaw=1))
    silence = np.zeros(len(target))
    click = silence.copy()
    click[100] = 1

    fitness = bk.fitness.cross_correlation(target, SAMPLE_RATE)
    target_score, click_score, silence_score, other_score = fitness(
        np.array([3 * target + 1, click, silence, other_vowel]), SAMPLE_RATE
    )

    centred_target = target - target.mean()
    centred_other = other_vowel - other_vowel.mean()
    peak = np.correlate(centred_other, centred_target, "full").max()
    expected = peak / (np.linalg.norm(centred_target) * np.linalg.norm(centred_other))
    assert [target_score, silence_score, other_score] == pytest.approx([1, 0, expected], abs=1e-4)
    assert click_score < 0.1
