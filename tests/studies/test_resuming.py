"""A study that resumes from checkpoints repeats no finished step, and ends as an uninterrupted run does."""

import pandas as pd
import pytest
from synthetic_data import list_checkpoints, run_with_checkpoints

import babblekit as bk
from babblekit.runtime.checkpoint import CheckpointStore
from babblekit.runtime.context import RunContext
from babblekit.studies.registry import run_study


def record_calls(monkeypatch, cls, method_name):
    """Return a list to which each later call of the method appends its positional arguments."""
    calls = []
    method = getattr(cls, method_name)

    def record_call(*arguments, **keywords):
        calls.append(arguments)
        return method(*arguments, **keywords)

    monkeypatch.setattr(cls, method_name, record_call)
    return calls


def run_and_record_stages(study, values, checkpoint_directory):
    """Return the study's result and the names of its progress stages."""
    stages = set()
    context = RunContext(
        progress=lambda stage, *_: stages.add(stage), checkpoints=CheckpointStore(checkpoint_directory)
    )
    return run_study(study, values, context), stages


@pytest.mark.parametrize("options", [{}, {"fitness": "random"}, {"fitness": "loudness"}, {"anneal": True}])
def test_search_synthesises_only_the_generations_without_a_checkpoint(options, synthetic_corpus, tmp_path, monkeypatch):
    values = {"corpus": synthetic_corpus, "population": 6, "generations": 4, "cooing": 2, "include_audio": True}
    expected = run_with_checkpoints("search", tmp_path, **values, **options)
    for path in list_checkpoints(tmp_path)[-2:]:
        path.unlink()
    synthesis_calls = record_calls(monkeypatch, bk.Voice, "synthesize")

    resumed = run_with_checkpoints("search", tmp_path, **values, **options)

    pd.testing.assert_frame_equal(resumed.tables["generations"], expected.tables["generations"])
    assert resumed.files == expected.files
    assert len(synthesis_calls) == 2


def test_classify_reads_only_the_clips_without_a_checkpoint(synthetic_corpus, tmp_path, monkeypatch):
    audio_directory = synthetic_corpus / "anna"
    expected = run_with_checkpoints("classify", tmp_path, audio=audio_directory)
    list_checkpoints(tmp_path)[-1].unlink()
    read_calls = record_calls(monkeypatch, type(bk.Corpus(audio_directory)[0].audio), "read")

    resumed = run_with_checkpoints("classify", tmp_path, audio=audio_directory)

    pd.testing.assert_frame_equal(resumed.tables["vocalisations"], expected.tables["vocalisations"])
    assert 0 < len(read_calls) < len(expected.tables["vocalisations"]) / 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("study", "options"),
    [("abx", {"features": ["mfcc", "normalised"]}), ("compare", {"features": ["mfcc", "cochleagram"], "minutes": 0.5})],
)
def test_abx_and_compare_extract_no_features_that_have_a_checkpoint(study, options, demo_corpus, tmp_path):
    values = {"corpus": demo_corpus, **options}
    expected, stages = run_and_record_stages(study, values, checkpoint_directory=None)
    assert "Extracting mfcc" in stages
    run_with_checkpoints(study, tmp_path, **values)

    resumed, stages = run_and_record_stages(study, values, tmp_path)

    assert "Extracting mfcc" not in stages
    assert resumed.findings == expected.findings
    assert resumed.notes == expected.notes
    for name, table in expected.tables.items():
        pd.testing.assert_frame_equal(resumed.tables[name], table)
