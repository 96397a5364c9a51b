"""The report of `babblekit align`."""

from collections.abc import Mapping, Sequence

import pandas as pd

from babblekit.corpus.records import Problem
from babblekit.report.pages.problems import build_problem_table, describe_problems, list_problems
from babblekit.report.result import Result, Section, Table
from babblekit.report.text import format_count, format_duration, format_list
from babblekit.settings import AlignSettings

ALIGNMENT_FAILED_CAUSE = "its transcript could not be fitted to the sound"
UNKNOWN_WORDS_REMEDY = (
    "Check --language, or add each word to a pronunciation dictionary, as in `binky B IH NG K IY` or `que k e`, and "
    "give that file with --dictionary"
)

_UNKNOWN_WORDS_CAUSE = "the dictionary lacks"
_MAX_LISTED_WORDS = 20
_MAX_UNFOLDED_ROWS = 20
_NOTES = (
    "The labels are dictionary or rule-based pronunciations timed by forced alignment, not a phonetic transcription "
    "of what the speakers produced. The acoustic model is US English in every language.",
    "A fit score is 0 if the transcript fits the audio no better than its phones in random order, and 1 if it fits as "
    "well as the best sequence of any phones. One wrong word in a sentence lowers it only a little.",
    "This run is a corpus: it contains a copy of each aligned recording. Share it only where you would share those "
    "recordings.",
)


def describe_unknown_words(causes: Mapping[str, str]) -> str:
    """Return a clause that lists the words without a pronunciation, given the cause for each."""
    reasons = "; ".join(dict.fromkeys(causes.values()))
    return f"{_UNKNOWN_WORDS_CAUSE} {format_list(list(causes), _MAX_LISTED_WORDS)} ({reasons})"


def build_report(
    settings: AlignSettings,
    tables: dict[str, pd.DataFrame],
    problems: Sequence[Problem],
    *,
    recording_count: int,
) -> Result:
    """Build the report of a forced alignment.

    Args:
        settings: The settings of the run.
        tables: The tables `aligned`, `fit`, `utterances`, `unknown_words` and `generated_pronunciations`.
        problems: The problems with the input files, including every recording that was not aligned.
        recording_count: The number of recordings that were selected for alignment.
    """
    aligned = tables["aligned"]
    unknown_words = tables["unknown_words"]["word"].tolist()
    problem_rows = list_problems(problems, settings)
    problem_table = build_problem_table(problem_rows)

    findings = [
        f"Forced alignment succeeded for {len(aligned):,} of {format_count(recording_count, 'recording')}: "
        f"{format_duration(aligned['seconds'].sum())} of audio, with {format_count(aligned['words'].sum(), 'word')} "
        f"and {format_count(aligned['phones'].sum(), 'phone')}."
    ]
    findings += _describe_failures(tables)
    parts = [problem_table] if problems else []
    parts.append(_build_table("Aligned recordings", tables, "aligned"))
    parts.append(_build_table("Fit scores, lowest first", {"fit": tables["fit"].sort_values("fit_score")}, "fit"))
    sections = [Section("Recordings", parts)]

    word_parts = [_build_table("Words missing from the dictionary", tables, "unknown_words")] if unknown_words else []
    generated = tables["generated_pronunciations"]
    if len(generated):
        words = generated.sort_values("recordings", ascending=False, kind="stable")["word"].unique().tolist()
        findings.append(
            f"espeak-ng generated the pronunciation of {format_count(len(words), 'word')}: {format_list(words)}. "
            "Check them in the table of generated pronunciations, and replace wrong ones with --dictionary."
        )
        word_parts.append(_build_table("Generated pronunciations", tables, "generated_pronunciations"))
    if word_parts:
        sections.append(Section("Pronunciations", word_parts))

    return Result(
        title="Forced alignment",
        subtitle=settings.corpus.name,
        settings=settings,
        findings=findings,
        notes=[*_NOTES, *describe_problems(problems, settings)],
        sections=sections,
        tables=tables | {"problems": problem_table.rows},
        headline={"aligned": len(aligned), "recordings": recording_count, "unknown_words": unknown_words},
    )


def _build_table(title: str, tables: Mapping[str, pd.DataFrame], name: str) -> Table:
    rows = tables[name].rename(columns=lambda column: column.replace("_", " ").capitalize())
    return Table(title, rows, name, collapsed=len(rows) > _MAX_UNFOLDED_ROWS)


def _describe_failures(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    """Return the findings on unknown words, rejected transcripts, and transcripts too short to test."""
    findings = []
    utterances = tables["utterances"]
    unit = "recording" if utterances["recording"].is_unique else "utterance"
    if len(unknown_words := tables["unknown_words"]):
        count = utterances["cause"].str.startswith(_UNKNOWN_WORDS_CAUSE).sum()
        description = describe_unknown_words(dict(zip(unknown_words["word"], unknown_words["cause"], strict=True)))
        findings.append(
            f"Words without a pronunciation excluded {format_count(count, unit)}: {description}. "
            f"{UNKNOWN_WORDS_REMEDY}."
        )
    if len(rejected := utterances[utterances["cause"].str.startswith(ALIGNMENT_FAILED_CAUSE)]):
        findings.append(
            f"The transcript did not fit the audio of {format_count(len(rejected), unit)}, in "
            f"{format_list(rejected['recording'].unique().tolist())}. Check that the words are those spoken, and "
            f"that the language is {format_list(tables['fit']['language'].unique().tolist())}."
        )
    fit = tables["fit"]
    if untested_count := (fit["aligned"] & ~fit["tested"]).sum():
        findings.append(
            f"The transcript of {format_count(untested_count, 'recording')} is too short to test against the audio, "
            "and was aligned whatever its fit score."
        )
    return findings
