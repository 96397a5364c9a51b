import numpy as np
import pytest
from scipy import stats

from babblekit.metrics import prosody


def compute_melody_correlation(monkeypatch, original_hz, imitation_hz):
    contours = iter([original_hz, imitation_hz])
    monkeypatch.setattr(prosody, "track_pitch", lambda waveform: next(contours))
    waveform = np.random.default_rng(0).normal(scale=0.1, size=8000)
    return prosody.compute_prosodic_similarity(waveform, waveform)["melody_correlation"]


def test_compute_prosodic_similarity_equals_spearmanr_when_pitch_values_tie(monkeypatch):
    original_hz, imitation_hz = np.random.default_rng(0).choice([100.0, 110.0, 120.0], (2, 50))
    expected = stats.spearmanr(original_hz, imitation_hz).statistic
    assert compute_melody_correlation(monkeypatch, original_hz, imitation_hz) == pytest.approx(expected)


def test_compute_prosodic_similarity_gives_no_melody_correlation_for_a_monotone(monkeypatch):
    assert np.isnan(compute_melody_correlation(monkeypatch, np.linspace(100, 200, 50), np.full(50, 100.0)))
