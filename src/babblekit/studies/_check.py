"""`babblekit check`: summarise a corpus and list every problem with it."""

import os
from pathlib import Path

from babblekit.corpus.corpus import Corpus
from babblekit.errors import FileError
from babblekit.report.pages.check import CorpusSummary, build_report
from babblekit.report.pages.problems import list_problems
from babblekit.report.result import Result
from babblekit.runtime.context import RunContext
from babblekit.runtime.csv_io import format_csv
from babblekit.settings import CheckSettings
from babblekit.studies import inputs

_SEGMENT_COLUMNS = ("recording", "speaker", "start", "end", "phone")
_TIME_DECIMALS = 7  # the resolution of HTK labels


def run_check(settings: CheckSettings, context: RunContext) -> Result:
    """Describe a corpus. Broken files are part of the result, in the table `problems`, and raise nothing."""
    import pandas as pd  # the command line calls `survey_corpus` directly, and avoids this import

    corpus, summary = survey_corpus(settings, context)
    tables = {"speakers": pd.DataFrame(summary["speakers"]), "phones": pd.DataFrame(summary["phones"])}
    return build_report(settings, summary, tables, list_problems(corpus.problems, settings))


def survey_corpus(settings: CheckSettings, context: RunContext) -> tuple[Corpus, CorpusSummary]:
    """Return the usable part of a corpus, and its description as JSON data."""
    corpus = inputs.read_corpus(settings.model_copy(update={"skip_bad": True}), context)
    summary = CorpusSummary(
        ok=not corpus.broken,
        recordings=len(corpus),
        seconds=corpus.duration,
        hours=corpus.duration / 3600,
        turns=sum(len(recording.turns) for recording in corpus),
        speakers=inputs.list_speakers(corpus),
        phones=inputs.list_phones(corpus),
        problems=list_problems(corpus.problems, settings, for_report=False),
    )
    return corpus, summary


def write_segments(corpus: Corpus, path: str | os.PathLike[str]) -> None:
    """Write every segment as a CSV table.

    Raises:
        FileError: The file exists with other content, or is a label file of the corpus. An earlier export is not
            overwritten either: the user may have edited it, or its sources may be gone.
    """
    rows = (
        (recording.name, speaker, round(start, _TIME_DECIMALS), round(end, _TIME_DECIMALS), phone)
        for recording in corpus
        for start, end, phone, speaker in recording.segments
    )
    content = format_csv(_SEGMENT_COLUMNS, rows).encode(errors="backslashreplace")
    destination = Path(path)
    if destination.is_file() and (size := destination.stat().st_size):
        label_files = {recording.label_file for recording in corpus if recording.label_file}
        is_unchanged = size == len(content) and destination.read_bytes() == content
        if is_unchanged and not any(map(destination.samefile, label_files)):
            return
        cause = "the file exists, and may hold labels or other data that would be lost"
        raise FileError(path, cause, "Give another name, or delete it first")
    destination.parent.mkdir(parents=True, exist_ok=True)
    try:
        destination.write_bytes(content)
    except BaseException:
        if destination.is_file():
            destination.unlink()  # a truncated table would later be read as complete
        raise
