import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from run_files import write_experiment

import babblekit as bk
from babblekit.runs.experiment_file import parse_overrides
from babblekit.runs.settings_file import format_settings
from babblekit.settings import GrowSettings

GROW = 'study = "grow"\n'
SHIPPED_CELL_COUNTS = {
    "infant-attunement": (3, 1),
    "infant-controls": (27, 9),
    "paper": (3, 1),
    "thesis-dimensions": (16, 16),
    "thesis-fitness": (240, 24),
    "thesis-losses": (8, 8),
    "thesis-overfitting": (8, 8),
    "thesis-pca": (2, 2),
    "thesis-probes": (4, 4),
    "thesis-search-embedding": (30, 16),
    "thesis-search-long": (90, 24),
    "thesis-search-short": (100, 24),
    "thesis-underfitting": (12, 12),
    "thesis-windows": (4, 4),
}
"""The full and the quick size of each, from its cases and grid."""


def test_read_experiment_expands_each_case_at_each_grid_point(synthetic_corpus, tmp_path):
    text = "[grid]\ntarget = [2, 1]\nseed = { from = 3, to = 4 }\n[[case]]\nname = 'a'\n[[case]]\nname = 'b'\nage = 6\n"
    cells = bk.runs.read_experiment(write_experiment(tmp_path, synthetic_corpus, text)).cells
    cases = [("a", None), ("b", 6)]
    expected = [(name, age, target, seed) for name, age in cases for target in (2, 1) for seed in (3, 4)]
    assert [tuple(cell.labels.values()) for cell in cells] == expected
    actual = [(cell.settings.age, cell.settings.target, cell.settings.seed) for cell in cells]
    assert actual == [row[1:] for row in expected]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("populaton = 3", "nearest is 'population'"),
        ("[grid]\nseeds = [1]", "nearest is 'seed'"),
        ("[grids]\nseed = [1]", "nearest is 'grid'"),
        ("[[case]]\nfitnes = 'random'", "nearest is 'fitness'"),
        ("[quick]\ngeneration = 1", "nearest is 'generations'"),
        ("[experiment]\ncontrasts = 'age'", "nearest is 'contrast'"),
        ("[experiment]\ncontrast = 'fitnes'", "nearest is 'fitness'"),
        ("[experiment]\nreports = 3", "reports is 3"),
        ("[grid]\nseed = 3", "Give a list"),
        ("[grid]\nseed = [1, 1]", "twice"),
        ("[grid]\ntarget = [1, 0]", "'target' is 0"),
        ("[case]\nseed = 3", "two pairs"),
        ("[grid]\nseed = [1]\n[[case]]\nseed = 2", "both in the grid"),
        ("[grid]\nseed = { from = 0, to = 99999999999 }", "over the limit"),
        ("[grid]\near = ['nowhere']", "no such file"),
        ("[tract]\nmissing = 1", "no setting 'tract.missing'"),
        ("tract = 1", "no setting 'tract'"),
    ],
)
def test_run_experiment_refuses_an_invalid_file_before_any_work(text, expected_message, synthetic_corpus, tmp_path):
    with pytest.raises(bk.BabblekitError, match=expected_message):
        bk.runs.run_experiment(write_experiment(tmp_path, synthetic_corpus, text), tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["experiment.toml"]


def test_read_experiment_applies_quick_then_overrides_with_their_own_base_paths(
    synthetic_corpus, tmp_path, monkeypatch
):
    (tmp_path / "a/sibling").mkdir(parents=True)
    path = write_experiment(tmp_path / "a", "sibling", "[grid]\nseed = [1, 2]\ntarget = [1, 2]\n[quick]\ntarget = 3")
    corpora = [cell.settings.corpus for cell in bk.runs.read_experiment(path, quick=True).cells]
    assert corpora == [tmp_path / "a/sibling"] * 2
    monkeypatch.chdir(synthetic_corpus)
    overrides = parse_overrides(["grid.seed=[7]", "corpus=anna", "fitness = random"])
    (cell,) = bk.runs.read_experiment(path, quick=True, overrides=overrides).cells
    assert (cell.labels, cell.settings.target, cell.settings.corpus) == ({"seed": 7}, 3, synthetic_corpus / "anna")


def test_read_experiment_merges_hyperparameters_from_every_source(synthetic_corpus, tmp_path):
    text = (
        "[vad]\nonset_threshold = 0.7\noffset_threshold = 0.1\n"
        "[grid]\npractice.effort_weight = [0.0, 0.5]\n"
        "[[case]]\nname = 'default'\n[[case]]\nname = 'lax'\nvad.offset_threshold = 0.05\n"
    )
    path = write_experiment(tmp_path, synthetic_corpus, text, GROW)
    experiment = bk.runs.read_experiment(path, overrides=parse_overrides(["vad.onset_threshold=0.9"]))

    expected = [(offset, effort) for offset in (0.1, 0.05) for effort in (0.0, 0.5)]
    cell_settings = [cell.settings for cell in experiment.cells]
    assert [(item.vad.offset_threshold, item.practice.effort_weight) for item in cell_settings] == expected
    assert {item.vad.onset_threshold for item in cell_settings} == {0.9}
    assert experiment.cells[-1].labels == {"case": "lax", "vad.offset_threshold": 0.05, "practice.effort_weight": 0.5}
    (tmp_path / "settings.toml").write_text(format_settings(experiment), encoding="utf-8")
    assert bk.runs.read_experiment(tmp_path).cells == experiment.cells


def test_read_experiment_accepts_every_hyperparameter_as_a_grid_axis(synthetic_corpus, tmp_path):
    defaults = GrowSettings.from_user_values({"corpus": synthetic_corpus})
    values = defaults.flatten_groups(defaults.model_dump(mode="json"))
    grid = {name: [value] for name, value in values.items() if "." in name}
    path = write_experiment(tmp_path, synthetic_corpus, "", GROW)
    (cell,) = bk.runs.read_experiment(path, overrides={"grid": grid}).cells
    assert len(cell.labels) > 100
    assert cell.settings == defaults


@settings(max_examples=15)
@given(st.lists(st.integers(0, 99), min_size=1, max_size=4, unique=True), st.lists(st.floats(0, 99), max_size=3))
def test_format_settings_round_trips_an_experiment(synthetic_corpus, tmp_path_factory, seeds, ages):
    directory = tmp_path_factory.mktemp("saved")
    text = f"[grid]\nseed = {seeds}\n" + "".join(f"[[case]]\nage = {age}\n" for age in ages)
    experiment = bk.runs.read_experiment(write_experiment(directory, synthetic_corpus, text))
    (directory / "settings.toml").write_text(format_settings(experiment), encoding="utf-8")
    assert bk.runs.read_experiment(directory / "settings.toml").cells == experiment.cells


@pytest.mark.parametrize("name", bk.runs.list_shipped_experiments())
def test_read_experiment_reads_a_shipped_experiment_at_both_sizes(name, synthetic_corpus):
    full = bk.runs.read_experiment(name, overrides={"corpus": synthetic_corpus})
    quick = bk.runs.read_experiment(name, quick=True, overrides={"corpus": synthetic_corpus})
    assert full.options.title and full.options.about
    assert full.cells != quick.cells
    assert (len(full.cells), len(quick.cells)) == SHIPPED_CELL_COUNTS[name]
    with pytest.raises(bk.BabblekitError, match="--corpus"):
        bk.runs.read_experiment(name)


def test_read_experiment_does_not_normalise_unicode_in_a_path(tmp_path):
    corpus = tmp_path / "Zoe\u0308"
    corpus.mkdir()
    (cell,) = bk.runs.read_experiment(write_experiment(tmp_path, corpus, "")).cells
    assert cell.settings.corpus == corpus.resolve()
