"""What a run may replace at `--out`, and where it writes without one."""

from unittest import mock

import filelock
import pytest
from run_files import create_result, read_files

import babblekit as bk
from babblekit.runs import directory, workspace


def interrupt_run(settings, output_directory):
    def checkpoint_and_interrupt(settings, checkpoint_directory, context):
        checkpoint_directory.mkdir(exist_ok=True)
        (checkpoint_directory / str(settings.seed)).touch()
        raise KeyboardInterrupt

    with mock.patch.object(directory, "compute_result", checkpoint_and_interrupt), pytest.raises(KeyboardInterrupt):
        bk.runs.run_to_directory(settings, output_directory)


@pytest.mark.parametrize("name", ["out/analysis.R", "out/tables/t.csv", "out/summary.json", "out.partial/mine.txt"])
def test_save_refuses_to_replace_a_file_that_the_user_wrote(name, synthetic_corpus, tmp_path):
    bk.runs.save(create_result("phones", synthetic_corpus), tmp_path / "out")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    expected = read_files(tmp_path)
    with pytest.raises(bk.BabblekitError, match="--out"):
        bk.runs.save(create_result("phones", synthetic_corpus, "second"), tmp_path / "out")
    assert read_files(tmp_path) == expected


def test_save_refuses_a_directory_that_another_run_has_locked(synthetic_corpus, tmp_path):
    (tmp_path / "out.partial").mkdir()
    (tmp_path / "out.partial/babblekit.lock").touch()
    with filelock.FileLock(tmp_path / "out.partial/running"), pytest.raises(bk.BabblekitError, match="another run"):
        bk.runs.save(create_result("phones", synthetic_corpus), tmp_path / "out")


def test_save_refuses_to_replace_a_run_of_another_study(synthetic_corpus, tmp_path):
    bk.runs.save(create_result("grow", synthetic_corpus), tmp_path / "year")
    expected = read_files(tmp_path)
    with pytest.raises(bk.BabblekitError, match="a run of the study 'grow'"):
        bk.runs.save(create_result("phones", synthetic_corpus), tmp_path / "year")
    assert read_files(tmp_path) == expected


def test_save_keeps_the_checkpoints_of_another_study(synthetic_corpus, tmp_path):
    interrupt_run(create_result("grow", synthetic_corpus).settings, tmp_path / "year")
    expected = read_files(tmp_path)
    with pytest.raises(bk.BabblekitError, match="a run of the study 'grow'"):
        bk.runs.save(create_result("phones", synthetic_corpus), tmp_path / "year")
    assert read_files(tmp_path) == expected != {}


def test_save_keeps_the_cells_of_an_interrupted_experiment(synthetic_corpus, tmp_path):
    (tmp_path / "out.partial/cells/0123").mkdir(parents=True)
    (tmp_path / "out.partial/babblekit.lock").touch()
    with pytest.raises(bk.BabblekitError, match="an experiment with cells"):
        bk.runs.save(create_result("search", synthetic_corpus), tmp_path / "out")
    assert (tmp_path / "out.partial/cells/0123").is_dir()


def test_run_to_directory_without_out_takes_another_name_while_one_is_locked(synthetic_corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = create_result("check", synthetic_corpus).settings
    locked_directory = tmp_path / "babblekit-runs" / f"check-{synthetic_corpus.name}"
    with workspace.open_workspace(locked_directory, directory.get_identity(settings)):
        _, output_directory = bk.runs.run_to_directory(settings)
    assert output_directory.name == f"{locked_directory.name}-2"


def test_run_to_directory_without_out_resumes_the_run_with_its_settings(synthetic_corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (create_result("check", synthetic_corpus, seed=seed).settings for seed in (1, 2))
    interrupt_run(first, None)
    interrupt_run(second, None)
    _, output_directory = bk.runs.run_to_directory(second)
    assert output_directory.name == f"check-{synthetic_corpus.name}-2"
    assert [path.name for path in tmp_path.glob("babblekit-runs/*.partial/steps/*")] == ["1"]
