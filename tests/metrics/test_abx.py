import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st

import babblekit as bk
from babblekit.corpus.abx_items import find_triphones
from babblekit.metrics import abx
from babblekit.metrics.intervals import compute_bootstrap_interval


def create_items(rng, item_count, speakers="xyz", contexts="pt"):
    choices = {"phone": "aiu", "previous": contexts, "next": "k", "speaker": speakers, "sentence": "123456"}
    return pd.DataFrame({name: rng.choice(list(values), item_count) for name, values in choices.items()})


def create_cells(rng, speaker_count, context_count, speaker_std=0.0):
    """Return within-speaker cells whose population mean error is 0.3."""
    index = pd.MultiIndex.from_product([range(context_count), range(speaker_count)], names=["previous", "speaker"])
    cells = index.to_frame(index=False).assign(next="k", phone="a", other="i", x_speaker=lambda rows: rows["speaker"])
    speaker_effects = rng.normal(0, speaker_std, speaker_count)[cells["speaker"]]
    return cells.assign(error=0.3 + speaker_effects + rng.normal(0, 0.05, len(cells)))


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_score_cells_matches_the_reference_implementation(seed):
    rng = np.random.default_rng(seed)
    items = create_items(rng, 36)
    items["frames"] = [rng.normal(size=(rng.integers(1, 5), 4)) + (phone == "a") for phone in items["phone"]]
    usable_items = abx.subsample_items(items, 0, None)

    cells = abx.score_cells(usable_items, list(usable_items["frames"]), jobs=2)

    for across_speakers in (False, True):
        error = abx.bootstrap_error(cells[(cells["speaker"] != cells["x_speaker"]) == across_speakers])[0]
        assert error == pytest.approx(reference.compute_abx_error(list(items.itertuples()), across_speakers))


def test_score_cells_is_perfect_for_one_hot_features_and_at_chance_for_zeros_and_noise():
    rng = np.random.default_rng(0)
    items = create_items(rng, 1500, contexts=map(str, range(60)))

    def compute_error_draws(create_frames):
        return abx.bootstrap_error(abx.score_cells(items, [create_frames(phone) for phone in items["phone"]]))

    assert not compute_error_draws(lambda phone: np.eye(3)[["aiu".index(phone)] * 2]).any()
    assert compute_error_draws(lambda phone: np.zeros((2, 3))) == pytest.approx(0.5)
    low, high = np.quantile(compute_error_draws(lambda phone: rng.normal(size=(3, 5))), [0.005, 0.995])
    assert 0.45 < low < 0.5 < high < 0.55


def test_subsample_items_and_score_cells_limit_the_tokens_and_x_speakers():
    items = abx.subsample_items(create_items(np.random.default_rng(0), 2000, speakers="abcdefgh"), 0, 3)
    cells = abx.score_cells(items, [np.ones((1, 1))] * len(items), max_x_speakers=2)

    assert items.groupby(["previous", "speaker", "phone"]).size().max() == 3
    assert set(cells.groupby(["previous", "speaker"])["x_speaker"].nunique()) == {3}  # the same speaker and two others


def test_score_cells_draws_x_speakers_from_those_who_have_the_phone():
    rows = [(speaker, "u") for speaker in range(40)] + [(speaker, "a") for speaker in range(4)]
    items = pd.DataFrame(rows, columns=["speaker", "phone"]).assign(previous="p", next="k", sentence=range(len(rows)))

    cells = abx.score_cells(items, [np.ones((1, 1))] * len(items), max_x_speakers=5)

    x_speaker_counts = cells.groupby(["phone", "speaker"])["x_speaker"].nunique()
    assert x_speaker_counts["a"].tolist() == [3] * 4
    assert x_speaker_counts["u"].tolist() == [5] * 4


def test_score_cells_counts_each_trial_for_its_three_items():
    rng = np.random.default_rng(0)
    items = create_items(rng, 60)

    cells = abx.score_cells(items, list(rng.normal(size=(60, 2, 3))), include_item_counts=True)

    trial_sums = [counts.trial_counts.sum() for counts in cells["tokens"]]
    error_sums = [counts.error_counts.sum() for counts in cells["tokens"]]
    assert len(cells) > 0
    np.testing.assert_array_equal(trial_sums, 3 * cells["trials"])
    np.testing.assert_allclose(error_sums, 3 * cells["trials"] * cells["error"])


@pytest.mark.parametrize(
    ("start", "step", "expected"),
    [(0.0125, 0.01, (10, 25)), (0, 0.01, (10, 25)), (0.0125, 0.02, (5, 13)), (0.055, 0.01, (5, 20))],
)
def test_get_frame_ranges_follows_zerospeech_and_compensates_for_a_late_first_frame(start, step, expected):
    frames = bk.Frames(np.zeros((99, 1)), start, step)
    assert tuple(abx.get_frame_ranges(frames, 0.1, 0.25)) == expected


def test_bootstrap_error_intervals_cover_the_population_mean_when_speakers_differ():
    rng = np.random.default_rng(0)
    samples = [create_cells(rng, speaker_count=20, context_count=20, speaker_std=0.1) for _ in range(60)]

    intervals = [compute_bootstrap_interval(abx.bootstrap_error(cells)) for cells in samples]

    assert np.mean([low < 0.3 < high for _, low, high in intervals]) > 0.85


def test_bootstrap_error_gives_no_interval_from_one_context():
    cells = create_cells(np.random.default_rng(0), speaker_count=8, context_count=1)

    _, low, high = compute_bootstrap_interval(abx.bootstrap_error(cells))

    assert np.isnan([low, high]).all()


@pytest.mark.slow
def test_abx_matches_fastabx_on_an_item_file_with_24_speakers(shared_directory, tmp_path):
    """The expected errors and cell count are those of fastabx 0.10.0 in benchmarks/abx.py."""
    corpus = bk.Corpus(shared_directory / "speech/librispeech")
    durations = {recording.name: len(bk.extract(recording)) / 100 for recording in corpus}
    items = find_triphones(corpus).drop(columns="sentence")
    items = items[items["end"] <= items["recording"].map(durations)]
    item_path = tmp_path / "corpus.item"
    items.to_csv(item_path, sep=" ", header=False, index=False, float_format="%.2f")

    exhaustive = bk.studies.abx(corpus, items=item_path, features="mfcc", tokens=999, x_speakers=999)
    subsampled = bk.studies.abx(corpus, items=item_path, features="mfcc")

    errors = exhaustive.tables["abx"].set_index("test")["error"]
    assert errors.to_dict() == pytest.approx({"within": 0.11813, "across": 0.23843}, abs=5e-5)
    assert len(subsampled.tables["cells"].query("test == 'across'")) == 33_387
