import json
import shutil
import tomllib

import pandas as pd
import pytest
from run_files import create_result, read_files, write_experiment
from scipy import stats

import babblekit as bk
from babblekit.runs import directory, grid, workspace
from babblekit.runs.experiment_file import parse_overrides
from babblekit.runtime import parallel


@pytest.fixture
def computed_settings(monkeypatch):
    """Run cells in this process, and record the settings of each one that is computed."""
    calls = []
    compute_result = directory.compute_result
    map_items = parallel.map_items

    def record_and_compute(settings, *arguments):
        calls.append(settings)
        return compute_result(settings, *arguments)

    def map_in_process(function, items, **options):
        return map_items(function, items, **options | {"isolate_process": False, "jobs": 1})

    monkeypatch.setattr(directory, "compute_result", record_and_compute)
    monkeypatch.setattr(parallel, "map_items", map_in_process)
    return calls


def run_grid(tmp_path, corpus, text):
    result, _ = bk.runs.run_experiment(write_experiment(tmp_path, corpus, text), tmp_path / "out")
    return result


@pytest.mark.usefixtures("computed_settings")
def test_run_experiment_collects_each_cell_and_pairs_contrasts_by_seed(synthetic_corpus, tmp_path):
    options = "[experiment]\ncontrast = 'fitness'\ntables = ['generations']\nmeasures = ['loudness']\n"
    run_grid(tmp_path, synthetic_corpus, f"{options}[grid]\nfitness = ['random', 'loudness']\nseed = [0, 1, 2]")
    last_cell = bk.studies.search(synthetic_corpus, population=4, generations=2, cooing=1, fitness="loudness", seed=2)

    results = pd.read_csv(tmp_path / "out/tables/results.csv").query("measure == 'loudness'")
    assert results["value"].iloc[-1] == pytest.approx(last_cell.headline["loudness"])
    values = results.pivot(index="seed", columns="fitness", values="value")
    expected_interval = stats.ttest_rel(values["loudness"], values["random"]).confidence_interval()
    contrast = pd.read_csv(tmp_path / "out/tables/contrasts.csv").query("measure == 'loudness'").iloc[0]
    assert [contrast["low"], contrast["high"]] == pytest.approx(expected_interval)
    generations = pd.read_csv(tmp_path / "out/tables/all_generations.csv").query("cell == 6")
    assert generations["best"].tolist() == pytest.approx(last_cell.tables["generations"]["best"].tolist())
    assert tomllib.loads((tmp_path / "out/settings.toml").read_text(encoding="utf-8"))["cooing"] == 1


@pytest.mark.usefixtures("computed_settings")
@pytest.mark.parametrize("cases", [["", "age = 6"], ["age = 6", ""]])
def test_run_experiment_contrasts_a_level_that_is_unset(cases, synthetic_corpus, tmp_path):
    text = "[experiment]\ncontrast = 'age'\nmeasures = ['loudness']\n[grid]\nseed = [0, 1]\n"
    result = run_grid(tmp_path, synthetic_corpus, text + "".join(f"[[case]]\n{case}\n" for case in cases))
    values = result.tables["results"].query("measure == 'loudness'")["value"].to_numpy()
    contrast = result.tables["contrasts"].query("measure == 'loudness'").iloc[0]
    assert contrast["difference"] == pytest.approx(values[2:].mean() - values[:2].mean())
    assert pd.isna(contrast["against"]) == (cases[0] == "")
    assert "against age" in result.findings[1]


@pytest.mark.usefixtures("computed_settings")
def test_run_experiment_gives_no_verdict_from_one_seed(synthetic_corpus, tmp_path):
    text = "[experiment]\ncontrast = 'target'\nmeasures = ['loudness']\n[grid]\ntarget = [1, 2]"
    _, finding = run_grid(tmp_path, synthetic_corpus, text).findings
    assert "no interval" in finding and "higher" not in finding


@pytest.mark.slow
def test_run_experiment_computes_only_missing_or_changed_cells(synthetic_corpus, tmp_path, computed_settings):
    corpus = shutil.copytree(synthetic_corpus / "anna", tmp_path / "corpus")

    def list_computed_seeds(seeds):
        computed_settings.clear()
        run_grid(corpus, corpus, f"[grid]\nseed = {seeds}")
        return [settings.seed for settings in computed_settings]

    assert list_computed_seeds([0, 1]) == [0, 1]
    assert list_computed_seeds([0, 1, 2]) == [2]
    assert list_computed_seeds([2]) == list_computed_seeds([1, 0]) == []
    shutil.copyfile(corpus / "s01.wav", corpus / "s00.wav")
    assert list_computed_seeds([0]) == [0]
    assert len(list(corpus.glob("out/cells/*"))) == 4


@pytest.mark.slow
@pytest.mark.usefixtures("computed_settings")
def test_run_experiment_keeps_cells_when_the_grid_is_set_to_one_value(synthetic_corpus, tmp_path):
    path = write_experiment(tmp_path, synthetic_corpus, "[grid]\nseed = [0, 1]")
    _, output_directory = bk.runs.run_experiment(path, tmp_path / "out")
    expected = read_files(output_directory / "cells")
    bk.runs.run_experiment(bk.runs.read_experiment(path, overrides=parse_overrides(["seed=3"])), output_directory)
    assert expected.items() < read_files(output_directory / "cells").items()
    assert len(workspace.find_cells(output_directory)) == 3
    with pytest.raises(bk.BabblekitError, match="an experiment with cells"):
        bk.runs.save(create_result("search", synthetic_corpus), output_directory)


@pytest.mark.slow
def test_run_experiment_reports_and_retries_a_failed_cell(synthetic_corpus, tmp_path, computed_settings):
    for expected_call_count in (3, 4):
        result = run_grid(tmp_path, synthetic_corpus, "[grid]\ntimepoints = [[0], [9], [0.1]]")
        assert len(computed_settings) == expected_call_count
        assert result.tables["cells"]["status"].tolist() == ["done", "failed", "done"]
    assert "Give rising times" in result.notes[0]
    assert set(result.tables["results"]["cell"]) == {1, 3}
    assert json.loads((tmp_path / "out/summary.json").read_bytes())["headline"] == {"cells": 3, "failed": 1}


@pytest.mark.slow
def test_run_experiment_isolates_a_cell_that_kills_its_process(synthetic_corpus, tmp_path, monkeypatch):
    def run_or_crash(work_directory, include_report, context, task):
        import os

        from babblekit.runs.grid import _run_cell  # the worker's copy is not patched

        return os._exit(9) if task.settings.seed == 1 else _run_cell(work_directory, include_report, context, task)

    monkeypatch.setattr(grid, "_run_cell", run_or_crash)
    for _ in range(2):  # the second time, it is the only cell left
        result = run_grid(tmp_path, synthetic_corpus, "[grid]\nseed = [0, 1]")
        assert result.tables["cells"]["status"].tolist() == ["done", "failed"]
        assert "process died" in result.notes[0]


def test_run_experiment_repeats_a_saved_check(synthetic_corpus, tmp_path):
    bk.runs.save(bk.studies.check(synthetic_corpus), tmp_path / "first")
    bk.runs.run_experiment(tmp_path / "first/settings.toml", tmp_path / "second")
    assert (tmp_path / "first/summary.json").read_bytes() == (tmp_path / "second/summary.json").read_bytes()
