import json
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

import babblekit as bk
from babblekit.config.infant import InfantConfig
from babblekit.ear.vad import Span

RATE = 16_000
FAST_OPTIONS = {
    "tries": 200,
    "ear_steps": 4,
    "units": 8,
    "schedule": {"unlock_weeks": (0, 1, 1, 2, 2, 2)},
    "generator": {"training_steps": 10},
    "bottleneck": {"training_steps": 10},
}
CHANGED_GROUPS = {
    "schedule": {"trial_steps": (3, 6, 8), "initial_noise_std": 0.2},
    "curriculum": {"hyperplane_count": 3},
    "feedback": {"level_floor": -1, "vowel_levels": (0, 0, 0, 0)},
    "generator": {"history_length": 6, "hidden_size": 32},
    "bottleneck": {"latent_size": 2},
    "practice": {"round_count": 2, "trials_per_round": 5},
    "exposure": {"live_step_fraction": 1},
}
SMALLEST_GROUPS = {
    "schedule": {"unlock_weeks": (0, 1, 1, 1, 1, 1), "trial_steps": (2, 2, 2), "breath_steps": 3},
    "curriculum": {"hyperplane_count": 0, "plateau_window_weeks": 2, "min_error_decrease": 10, "peak_window_frames": 1},
    "feedback": {"calibration_gesture_count": 1, "caregiver_candidate_count": 1, "tilt_polynomial_degree": 0},
    "generator": {"history_length": 1, "hidden_size": 1, "batch_size": 1, "training_steps": 1, "babble_goal_count": 1},
    "bottleneck": {"latent_size": 1, "hidden_size": 1, "batch_size": 1, "training_steps": 4},
    "practice": {
        "round_count": 1,
        "trials_per_round": 3,
        "play_gesture_count": 1,
        "play_selection_fraction": 0.01,
        "selection_fraction": 0.01,
        "cooing_selection_fraction": 0.01,
    },
    "exposure": {"live_round_seconds": 1, "live_round_count": 1},
}


@pytest.fixture(scope="module")
def sentences(demo_corpus):
    return [soundfile.read(path)[0] for path in sorted((demo_corpus / "man").glob("sentence_[01]*.flac"))[:14]]


@pytest.fixture(scope="module")
def baseline_controls(sentences):
    return train_infant(sentences).babble(2)


def train_infant(sentences, **groups):
    """Return a one-month-old with `FAST_OPTIONS`, to which the fields in `groups` are added."""
    options = FAST_OPTIONS | {name: FAST_OPTIONS.get(name, {}) | fields for name, fields in groups.items()}
    infant = bk.Infant(**options)
    infant.hear(np.pad(np.concatenate(sentences[:2]), (0, 4 * RATE)), RATE)
    infant.live_month()
    return infant


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"caregivers": False}, "nearest is 'caregiver'"),
        ({"generator": {"history": 2}}, "nearest is 'generator.history_length'"),
        ({"generator": {"history_length": 0}}, "generator.history_length"),
        ({"feedback": {"salience_range_db": (-40, -60)}}, "feedback.salience_range_db.*greater than"),
        ({"schedule": {"breath_steps": 11}}, "breath_steps must exceed.*got 11"),
        ({"tries": 200, "practice": {"round_count": 20}}, "tries must be at least 320.*got 200"),
    ],
)
def test_infant_refuses_an_invalid_option_by_name(options, message):
    with pytest.raises(bk.BabblekitError, match=message):
        bk.Infant(**options)


@pytest.mark.parametrize("group", CHANGED_GROUPS)
def test_infant_config_has_no_field_that_the_code_ignores(group):
    source = "".join(path.read_text(encoding="utf-8") for path in Path(bk.__file__).parent.glob("infant/*.py"))

    field_names = InfantConfig.get_groups()[group].model_fields

    assert [name for name in field_names if not re.search(rf"\.{name}\b", source)] == []


@pytest.mark.slow
@pytest.mark.parametrize("group", CHANGED_GROUPS)
def test_hyperparameters_change_the_infant_and_survive_save_and_load(group, sentences, baseline_controls, tmp_path):
    infant = train_infant(sentences, **{group: CHANGED_GROUPS[group]})
    infant.save(tmp_path)
    loaded = bk.Infant.load(tmp_path)

    assert not np.array_equal(infant.babble(2), baseline_controls)
    assert loaded.config == infant.config
    assert dict(getattr(loaded.config, group)).items() >= CHANGED_GROUPS[group].items()
    np.testing.assert_array_equal(loaded.vocalise(seed=0), infant.vocalise(seed=0))


@pytest.mark.slow
def test_live_month_runs_with_the_smallest_hyperparameters(sentences):
    infant = train_infant(sentences, **SMALLEST_GROUPS)

    rows = infant.live_month()

    assert max(row["scale"] for row in rows) == 2
    assert np.isfinite([row["best_error"] for row in rows]).all()
    assert np.isfinite(infant.vocalise()).all()


def test_from_files_gives_defaults_to_a_model_without_hyperparameters():
    files = bk.Infant(seed=3).serialise()
    metadata = json.loads(files["infant.json"])
    for group in InfantConfig.get_groups():
        del metadata["nature"][group]
    files["infant.json"] = json.dumps(metadata).encode()

    assert bk.Infant.from_files(files.__getitem__).config == InfantConfig(seed=3)


def test_hear_detects_and_routes_speech_through_the_ear(monkeypatch):
    infant = bk.Infant()
    routed_lengths = []

    def route_and_update(waveform):
        routed_lengths.append(len(waveform))
        return 0

    monkeypatch.setattr(infant.ear, "find_speech", lambda waveform: [Span(0.25, 0.75)])
    monkeypatch.setattr(infant.ear, "route_and_update", route_and_update)

    assert infant.hear(np.zeros(2 * RATE), RATE) == [Span(0.25, 0.75)]
    assert routed_lengths == [RATE // 2]


@pytest.mark.slow
@pytest.mark.parametrize("chunk_length", [4801, 10**7])
def test_hear_finds_and_trains_on_the_utterances_at_any_chunk_length(chunk_length, sentences):
    padded_sentences = [np.pad(sentence, (0, 2 * RATE)) for sentence in sentences]
    stream = soxr.resample(np.concatenate(padded_sentences), RATE, 48_000)
    expected_starts = np.cumsum([0, *map(len, padded_sentences)]) / RATE
    infant = bk.Infant(tries=200, ear_steps=8)

    spans = []
    for start in range(0, len(stream), chunk_length):
        spans += infant.hear(stream[start : start + chunk_length], 48_000)
    infant.live_month()

    assert len(spans) >= 13
    assert np.abs([span.start for span in spans] - expected_starts[: len(spans)]).max() < 0.5
    assert infant.months == 1
    assert infant.ear.serialise() != bk.Ear().serialise()
    assert sum(infant.ear.module_seconds) > 30
