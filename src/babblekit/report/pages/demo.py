"""The report of `babblekit demo`, which combines the reports of other studies."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from babblekit.report.result import Content, Figure, Result, Section
from babblekit.settings import DemoSettings

_MAX_FINDINGS_PER_STUDY = 3
_SYNTHETIC_CORPUS_NOTE = (
    "The voices are synthetic (Piper's en_US-john-medium and en_US-ljspeech-medium) and the labels come from forced "
    "alignment. This small run shows what babblekit does; it is not evidence about human speech."
)


def build_report(settings: DemoSettings, results: Sequence[Result]) -> Result:
    """Merge `results` in order. The last supplies the subtitle and the input digest, and wins any clash of names."""
    report = Result(
        title="What babblekit does",
        subtitle=results[-1].subtitle,
        settings=settings,
        findings=[],
        notes=[_SYNTHETIC_CORPUS_NOTE],
        input_digest=results[-1].input_digest,
    )
    for result in results:
        report.findings += result.findings if settings.only else result.findings[:_MAX_FINDINGS_PER_STUDY]
        report.notes += [note for note in result.notes if note not in report.notes]
        report.sections += result.sections
        report.tables |= result.tables
        report.files |= result.files
        report.headline |= result.headline
    return report


def build_imitation_report(
    results: Mapping[str, Result], imitations: pd.DataFrame, files: dict[str, Content]
) -> Result:
    """Combine several imitations of one recording, with a finding and a section for each.

    Args:
        results: The result of `imitate`, by the name of its imitator.
        imitations: Their tables `imitations`, concatenated.
        files: Their files, by distinct paths.
    """
    report = Result(
        title="",
        subtitle="Imitations of one sentence",
        settings=None,
        findings=[],
        tables={"imitations": imitations},
        files=files,
    )
    for imitator, result in results.items():
        summary, *details = result.findings
        parts = [
            replace(part, name=f"imitation_{imitator}") if isinstance(part, Figure) else part
            for part in result.sections[0].parts
        ]
        report.findings.append(summary)
        report.sections.append(Section(f"Imitation by the {imitator}", [" ".join(details), *parts]))
        report.input_digest = result.input_digest
    return report
