"""The report of `babblekit check`. The command prints its findings, so this module does not import pandas."""

from typing import TYPE_CHECKING, Any, TypedDict

from babblekit.report.pages.problems import build_problem_table
from babblekit.report.result import Result, Section, Table
from babblekit.report.text import format_count, format_duration, format_list
from babblekit.settings import CheckSettings

if TYPE_CHECKING:
    import pandas as pd


class CorpusSummary(TypedDict):
    """The description of a corpus, as `babblekit check --json` prints it.

    Attributes:
        ok: Whether no file is broken.
        recordings: The number of usable recordings.
        seconds: Their total duration.
        hours: The same duration in hours.
        turns: The number of speaker turns.
        speakers: A row for each speaker.
        phones: A row for each phone.
        problems: A row for each problem, with every file named.
    """

    ok: bool
    recordings: int
    seconds: float
    hours: float
    turns: int
    speakers: list[dict[str, Any]]
    phones: list[dict[str, Any]]
    problems: list[dict[str, str]]


def build_report(
    settings: CheckSettings,
    summary: CorpusSummary,
    tables: dict[str, "pd.DataFrame"],
    problem_rows: list[dict[str, str]],
) -> Result:
    """Build the report of a corpus check.

    Args:
        settings: The settings of the run.
        summary: The description of the corpus.
        tables: The tables `speakers` and `phones`.
        problem_rows: The problems, without the names of files that are neither audio nor labels.
    """
    problem_table = build_problem_table(problem_rows)
    inventory_tables = [Table(name.capitalize(), rows, name) for name, rows in tables.items()]
    return Result(
        title="Corpus check",
        subtitle=settings.corpus.name,
        settings=settings,
        findings=describe_corpus(summary),
        sections=[Section("Corpus contents", [*inventory_tables, problem_table])],
        tables=tables | {"problems": problem_table.rows},
        headline={"ok": summary["ok"], "recordings": summary["recordings"], "hours": summary["hours"]},
    )


def describe_corpus(summary: CorpusSummary) -> list[str]:
    """Return findings on the audio, the phone labels, the speaker turns and the broken files."""
    speakers = [row["speaker"] for row in summary["speakers"]]
    speaker_names = f" ({format_list(speakers)})" if speakers else ""
    findings = [
        f"The corpus has {format_count(summary['recordings'], 'usable recording')}: "
        f"{format_duration(summary['seconds'])} of audio from {format_count(len(speakers), 'speaker')}{speaker_names}."
    ]
    broken_files = {row["file"] for row in summary["problems"] if row["kind"] == "broken"}
    if phones := summary["phones"]:
        segment_count = sum(row["segments"] for row in phones)
        findings.append(
            f"The labels contain {format_count(len(phones), 'phone type')} in "
            f"{format_count(segment_count, 'segment')}, excluding silence."
        )
    elif not broken_files:
        findings.append("There are no phone labels. `babblekit align` creates them from transcripts.")
    if summary["turns"]:
        findings.append(f"The annotations contain {format_count(summary['turns'], 'speaker turn')}.")
    if broken_files:
        findings.append(f"{format_count(len(broken_files), 'broken file')} can't be used.")
    else:
        findings.append("No file is broken.")
    return findings
