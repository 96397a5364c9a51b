"""Assemble the findings, notes and sections of the phone study into its `Result`."""

from collections.abc import Sequence

import pandas as pd

from babblekit.metrics.intervals import MIN_RESAMPLED_UNITS
from babblekit.report.pages.phones import analysis_sections, recognition_sections
from babblekit.report.pages.phones.conditions import MAX_RHAT, Tables
from babblekit.report.pages.phones.findings import build_headline, list_findings
from babblekit.report.pages.phones.labels import MODEL_LABELS, RATE_LABELS
from babblekit.report.pages.phones.records import CorpusSummary, PhoneTree
from babblekit.report.pages.problems import add_problems
from babblekit.report.result import Content, Result, Section, Table
from babblekit.report.text import format_count, format_duration, format_list
from babblekit.settings import PhonesSettings


def build_report(
    settings: PhonesSettings,
    tables: Tables,
    corpus: CorpusSummary,
    *,
    trees: Sequence[PhoneTree],
    notes: Sequence[str],
    files: dict[str, Content],
) -> Result:
    """Build the report of `babblekit phones`.

    Args:
        settings: The settings of the run.
        tables: The tidy tables. A section whose tables are absent is omitted.
        corpus: The size, phone set and problems of the corpus.
        trees: The clusterings to draw as dendrograms.
        notes: The study's notes on what it skipped or scaled down.
        files: Further files of the run, by relative path.
    """
    phones = corpus.phones
    sections = [
        recognition_sections.build_same_speaker_section(settings, tables, phones),
        recognition_sections.build_new_speaker_section(tables, phones),
        recognition_sections.build_adaptation_section(settings, tables),
        analysis_sections.build_curves_section(tables, phones),
        analysis_sections.build_consistency_section(settings, tables, phones),
        analysis_sections.build_clusters_section(settings, tables, phones, trees),
        analysis_sections.build_quantile_models_section(tables, phones),
        _build_corpus_section(tables, corpus),
    ]
    subtitle = (
        f"{settings.corpus.name}: {format_count(corpus.recording_count, 'recording')}, "
        f"{format_duration(corpus.duration_seconds)}, {format_count(corpus.speaker_count, 'speaker')}, "
        f"{format_count(len(phones) - 1, 'phone')} and silence"
    )
    user_notes = [settings.note] if settings.note else []
    result = Result(
        title="Phone learning by error correction and by an exemplar model",
        subtitle=subtitle,
        settings=settings,
        findings=list_findings(settings, tables),
        notes=[*user_notes, *notes, *_list_caveats(tables, corpus)],
        sections=[section for section in sections if section is not None],
        tables=tables,
        headline=build_headline(tables),
        input_digest=corpus.digest,
        files=files,
    )
    return add_problems(result, corpus.problems)


def _list_caveats(tables: Tables, corpus: CorpusSummary) -> list[str]:
    """Return notes on small test sets, excluded frames and quantile models that did not converge."""
    caveats = []
    small_test_speakers = [
        speaker.name
        for speaker in corpus.labelled_speakers
        if speaker.test_cut_count is not None and speaker.test_cut_count < MIN_RESAMPLED_UNITS
    ]
    if small_test_speakers:
        caveats.append(
            f"The scores for {format_list(small_test_speakers)} are based on fewer than {MIN_RESAMPLED_UNITS} test "
            "recordings, so they are imprecise and have no confidence intervals."
        )
    if exclusions := [f"{row.frames:,} {row.reason}" for row in tables["left_out_frames"].itertuples() if row.frames]:
        caveats.append(f"Frames excluded from training and testing: {format_list(exclusions)}.")
    if unconverged_fits := _list_unconverged_fits(tables):
        caveats.append(
            f"These quantile models did not converge (R-hat above {MAX_RHAT}), so their intervals are unreliable: "
            f"{format_list(unconverged_fits)}."
        )
    return caveats


def _list_unconverged_fits(tables: Tables) -> list[str]:
    if "model_parameters" not in tables:
        return []
    parameters = tables["model_parameters"]
    has_converged = parameters["rhat"] <= MAX_RHAT  # False where R-hat is NaN
    fits = parameters.loc[~has_converged, ["model", "train_speaker", "rate"]].drop_duplicates()
    return [
        f"{MODEL_LABELS[fit.model].lower()} ({fit.train_speaker}, {RATE_LABELS[fit.rate]} rate)"
        for fit in fits.itertuples()
    ]


def _build_corpus_section(tables: Tables, corpus: CorpusSummary) -> Section:
    speaker_table = pd.DataFrame(
        [
            (speaker.name, speaker.cut_count, speaker.minutes, speaker.train_frame_count, speaker.test_frame_count)
            for speaker in corpus.labelled_speakers
        ],
        columns=["Speaker", "Recordings or excerpts", "Minutes", "Training frames", "Held-out frames"],
        dtype=object,  # keeps the counts as integers beside None
    )
    phone_table = tables["phones"].set_axis(["Phone", "IPA", "Class", "Segments"], axis=1)
    return Section(
        "The corpus",
        [Table("Speakers", speaker_table, "split"), Table("Phones", phone_table, "phones", collapsed=True)],
    )
