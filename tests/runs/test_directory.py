import json
import shutil
from unittest import mock

import pandas as pd
import pytest
from numba.core.registry import cpu_target
from run_files import create_result, read_files

import babblekit as bk
from babblekit.settings import PhonesSettings
from babblekit.studies._phones import quantile_models, replication


@pytest.mark.slow
def test_save_writes_the_summary_tables_figures_and_settings(phones_run_directory, phones_result):
    summary = json.loads((phones_run_directory / "summary.json").read_text())
    assert (summary["format"], len(summary["input_digest"])) == (1, 64)
    assert "numba" in summary["versions"]
    assert "mfcc/mbl/raw" in summary["headline"]["same_speaker"]["anna"]
    assert summary["processor"] == cpu_target.target_context.codegen().magic_tuple()[1]
    header = (phones_run_directory / "tables/confusions.csv").read_text().splitlines()[0]
    assert header == "test,train_speaker,test_speaker,features,learner,input,phone,predicted,count"
    assert {path.name for path in (phones_run_directory / "figures").iterdir()} == {
        f"{figure.name}.{suffix}" for figure in phones_result.figures for suffix in ("svg", "png")
    }
    assert pd.read_csv(phones_run_directory / "weights/anna-wh-raw.csv", index_col=0).shape == (39, 9)
    assert bk.runs.read_experiment(phones_run_directory).cells[0].settings == phones_result.settings


def test_save_replaces_an_earlier_run_and_leaves_no_work_directory(synthetic_corpus, tmp_path):
    bk.runs.save(create_result("phones", synthetic_corpus), tmp_path / "out")
    report_path = bk.runs.save(create_result("phones", synthetic_corpus, "second"), tmp_path / "out")
    assert "second" in report_path.read_text()
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_save_refuses_to_replace_its_input(synthetic_corpus):
    with pytest.raises(bk.BabblekitError, match="its own input"):
        bk.runs.save(create_result("phones", synthetic_corpus), synthetic_corpus)


@pytest.mark.slow
def test_run_to_directory_keeps_the_earlier_run_and_resumes_unless_the_input_changed(synthetic_corpus, tmp_path):
    corpus = shutil.copytree(synthetic_corpus / "anna", tmp_path / "anna")
    settings = PhonesSettings.from_user_values({"corpus": corpus, "only": "same_speaker", "features": "mfcc"})
    bk.runs.save(create_result("phones", synthetic_corpus), tmp_path / "out")
    expected_files = read_files(tmp_path / "out")

    with mock.patch.object(replication, "evaluate_same_speaker", wraps=replication.evaluate_same_speaker) as evaluate:
        with mock.patch.object(quantile_models, "fit_model", side_effect=KeyboardInterrupt):
            for _ in range(2):
                with pytest.raises(KeyboardInterrupt):
                    bk.runs.run_to_directory(settings, tmp_path / "out", jobs=1)
                (corpus / "s00.wav").unlink(missing_ok=True)
        assert read_files(tmp_path / "out") == expected_files
        assert evaluate.call_count == 2
        resumed_result, _ = bk.runs.run_to_directory(settings, tmp_path / "out", jobs=1)
        assert evaluate.call_count == 2

    assert not (tmp_path / "out.partial").exists()
    expected_accuracy = bk.studies.phones(**dict(settings)).tables["accuracy"]
    pd.testing.assert_frame_equal(resumed_result.tables["accuracy"], expected_accuracy)
