import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from command_line import COMMAND, PROGRESS_LINE, invoke_command, list_messages, start_command
from scipy import stats
from synthetic_data import write_audio, write_corpus, write_textgrid

import babblekit as bk
from babblekit.commands import console
from babblekit.studies.registry import STUDIES

FAST_PHONES_OPTIONS = ["--only", "same_speaker", "--features", "mfcc", "--train-speaker", "anna"]


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def demo_run(tmp_path_factory):
    """The run directory, stdout and stderr of `babblekit demo`."""
    directory = tmp_path_factory.mktemp("demo")
    process = start_command("demo", cwd=directory)
    stdout, stderr = process.communicate(timeout=900)
    assert process.returncode == 0, stderr
    return directory / "babblekit-runs/demo-all", stdout, stderr


@pytest.mark.slow
def test_demo_writes_its_report_and_logs_each_month(demo_run):
    run_directory, stdout, stderr = demo_run
    assert stdout.splitlines()[-1] == f"Report: {run_directory / 'report.html'}"
    assert list_messages(stderr) == []
    assert all(f"] Month {month} of 12\n" in stderr for month in range(1, 13))
    assert "The voices are synthetic" in (run_directory / "report.html").read_text(encoding="utf-8")
    assert (run_directory / "tables/confusions.csv").exists()
    assert len(list(run_directory.glob("audio/*.wav"))) == 2


@pytest.mark.slow
def test_demo_infant_develops_closures_and_imitates_better_with_age(demo_run):
    # The month of each milestone depends on the seed and the processor, so only trends over the year are tested.
    tables_directory = demo_run[0] / "tables"
    proportions = pd.read_csv(tables_directory / "shares.csv").pivot(index="month", columns="measure", values="share")
    assert proportions.loc[1:, "voiced"].mean() > 0.7
    assert proportions.loc[8:, "closure"].max() > proportions.loc[:3, "closure"].max() + 0.2
    imitation = pd.read_csv(tables_directory / "imitation.csv")
    assert stats.spearmanr(imitation["month"], imitation["likeness"], alternative="greater").pvalue < 0.05


@pytest.mark.slow
def test_run_repeats_a_saved_run_that_skipped_a_broken_file(synthetic_corpus, working_directory):
    corpus = shutil.copytree(synthetic_corpus, working_directory / "corpus")
    (corpus / "anna/s03.wav").write_bytes(b"")
    arguments = ["phones", "corpus", *FAST_PHONES_OPTIONS, "--out", "first"]

    refusal = invoke_command(*arguments)
    assert refusal.exit_code == 2
    assert "s03.wav" in refusal.stderr and "--skip-bad" in refusal.stderr
    assert [path.name for path in working_directory.iterdir()] == ["corpus"]

    assert invoke_command(*arguments, "--skip-bad", "--seed", 5).exit_code == 0
    assert "anna/s03.wav" in (working_directory / "first/report.html").read_text(encoding="utf-8")
    assert start_command("run", "first/settings.toml", "--out", "second", "--jobs", 1).wait() == 0
    expected, actual = ((working_directory / name / "summary.json").read_bytes() for name in ("first", "second"))
    assert actual == expected


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["phones", "missing"], "missing: there is no such"),
        (["phones", "unlabelled"], "babblekit align"),
        (["phones", "unlabelled/a.wav"], "not a "),
        (["phones", "short"], "too little labelled speech"),
        (["phones", "short", "--discount", "7"], "'discount' is 7.0"),
        (["phones", "short", "--out", "unlabelled"], "not a babblekit run"),
        (["phones", "short", "--out", "unlabelled/a.wav/x"], "a.wav"),
        (["check", "short", "--map", "absent.csv"], "absent.csv"),
        (["check", "short", "--segments", "short/a.TextGrid"], "Give another name"),
        (["run", "short/a.TextGrid"], "not valid TOML"),
        (["search", ".", "--out", "loop/x"], "loop of symbolic links"),
        (["check", "loop"], "loop of symbolic links"),
        (["run", "arrays.toml"], "nested more than"),
        (["run", "tables.toml"], "nested more than"),
        (["run", "e.toml", "--set", "seed=" + "[" * 5000], "nested more than"),
        (["run", "e.toml", "--set", "grid=3", "--set", "grid.seed=[1]"], "both as a value and as a table"),
        (["run", "e.toml", "--set", "grid.seed=[1]", "--set", "grid=3"], "both as a value and as a table"),
        (["run", "e.toml", "--set", "corpus=loop"], "loop of symbolic links"),
    ],
)
def test_command_reports_bad_input_in_one_line_with_status_2(arguments, expected_message, working_directory):
    write_audio(working_directory / "unlabelled/a.wav")
    write_audio(working_directory / "short/a.wav")
    write_textgrid(working_directory / "short/a.TextGrid")
    (working_directory / "loop").symlink_to("loop")
    header = 'study = "search"\ncorpus = "short"\n'
    (working_directory / "e.toml").write_text(header)
    (working_directory / "arrays.toml").write_text(f"{header}seed = {'[' * 5000}{']' * 5000}")
    (working_directory / "tables.toml").write_text(f"{header}seed{'.a' * 2000} = 1")

    result = invoke_command(*arguments)

    (message,) = list_messages(result.stderr)
    assert result.exit_code == 2
    assert expected_message in message


def test_check_writes_segments_that_read_back_as_the_same_labels(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", {"a": 1, "-b": 1}, 2, rename={"S": "=S", "IY": "@U", "AA": "NA"})
    expected = [recording.segments for recording in bk.Corpus(corpus)]
    summary = json.loads(invoke_command("check", corpus, "--json", "--segments", corpus / "all.csv").stdout)
    assert (summary["ok"], summary["recordings"], len(summary["speakers"])) == (True, 4, 2)
    assert list(pd.read_csv(corpus / "all.csv")) == ["recording", "speaker", "start", "end", "phone"]
    for path in corpus.glob("*/*.TextGrid"):
        path.unlink()
    assert [recording.segments for recording in bk.Corpus(corpus)] == expected
    assert invoke_command("check", corpus, "--segments", corpus / "all.csv").exit_code == 2


def test_check_accepts_a_corpus_without_labels_and_lists_every_broken_file(tmp_path):
    write_audio(tmp_path / "a.wav")
    assert invoke_command("check", tmp_path).exit_code == 0
    for index in range(15):
        (tmp_path / f"{index}.wav").touch()
    result = invoke_command("check", tmp_path)
    assert result.exit_code == 2
    assert result.stderr.count("is empty") == 15


def test_help_imports_no_numerical_library():
    process = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "grow", "--help"], capture_output=True)
    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.decode().splitlines()}
    assert process.returncode == 0 and "pydantic" in imported_modules
    assert not imported_modules & {"numpy", "numba", "pandas", "matplotlib", "torch", "rich"}


@pytest.mark.parametrize("study", STUDIES)
def test_help_lists_each_setting_once_in_its_section(study):
    settings_class = STUDIES[study].settings_class
    basic_text, _, advanced_text = invoke_command(study, "--help").stdout.partition("Advanced options:")
    assert "Basic options:" in basic_text and "<" not in basic_text + advanced_text
    for name, field in settings_class.model_fields.items():
        counts = [text.count(f"\n  --{name.replace('_', '-')} ") for text in (basic_text, advanced_text)]
        if field.is_required() or name in settings_class.get_groups():
            assert counts == [0, 0], name
        else:
            assert counts == ([1, 0] if name in settings_class.basic_names else [0, 1]), name


def test_cache_clear_removes_every_entry(synthetic_corpus):
    bk.extract(bk.Corpus(synthetic_corpus)[0])
    assert not invoke_command("cache", "clear").stdout.startswith("Removed 0 ")
    assert invoke_command("cache", "clear").stdout.startswith("Removed 0 ")


def test_progress_log_prints_each_stage_and_then_one_line_a_minute(monkeypatch, capsys):
    log = console.ProgressLog()
    for seconds, stage, done in [(0, "Reading", 0), (1, "Reading", 1), (2, "Training", 0), (61, "Training", 1),
                                 (62, "Training", 2), (63, "Training", 3)]:  # fmt: skip
        monkeypatch.setattr(console.time, "monotonic", lambda seconds=seconds: seconds)
        log(stage, done, 4)
    lines = [PROGRESS_LINE.fullmatch(line)[1] for line in capsys.readouterr().err.splitlines()]
    assert lines == ["Reading", "Training", "Training: 2 of 4"]


def test_show_progress_draws_the_stage_and_the_time_left_on_a_terminal():
    pty = pytest.importorskip("pty", reason="needs a POSIX terminal")
    script = (
        "import time\nfrom babblekit.commands.console import show_progress\n"
        "with show_progress() as progress:\n"
        "    for month in range(4):\n"
        "        progress(f'Month {month + 1} of 1200', month, 1200)\n"
        "        time.sleep(0.2)\n"
    )
    reader, terminal = pty.openpty()
    subprocess.run([sys.executable, "-c", script], stderr=terminal, env=os.environ | {"TERM": "xterm", "NO_COLOR": "1"})
    last_frame = os.read(reader, 100_000).decode().rpartition("Month ")[2]
    assert last_frame.startswith("4 of 1200")
    assert " left" in last_frame and "-:--:--" not in last_frame
