"""The report of `babblekit grow`: findings, figures and audio examples of an infant's development."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from babblekit.config.infant import WEEKS_PER_MONTH
from babblekit.features.dsp import SAMPLE_RATE
from babblekit.report.charts import audio, infant_charts, plots
from babblekit.report.charts.style import BLUE, GREEN, GREY, ORANGE, PURPLE, VERMILION
from babblekit.report.pages.caveats import UNVALIDATED_CLASSIFIER
from babblekit.report.result import Figure, Player, Result, Section, Table
from babblekit.report.text import format_count, format_duration, format_list, format_percent
from babblekit.settings import GrowSettings

Tables = dict[str, pd.DataFrame]
SectionParts = list[str | Figure | Table | Player]

MILESTONE_MONTHS = {"coo": 1.5, "marginal": 6, "reduplicated": 8, "variegated": 11}
"""The stages of vocal development in order, with their ages in Strange (2019, Table 2.1)."""
COMMON_FRACTION = 0.15
"""A stage is common from the first of two consecutive months in which this fraction of vocalisations belongs to it."""
SUMMARY_MONTHS = (2, 11)
"""The ages at which the findings and the headline describe the vocalisations."""

_MONTHS_PER_YEAR = 12
_SIGNIFICANCE_LEVEL = 0.05
_NEARLY_ALL_FRACTION = 0.99  # of the speech heard; less training speech than this gets a note
_EXAMPLE_GAP_SAMPLES = SAMPLE_RATE // 4
_CALIBRATION_NOTE = (
    "Ages are calibrated, not predicted: the weeks in which articulators are unlocked, and the plateau criterion by "
    "which goals lengthen, were chosen with the published milestones in view. The findings are the order of the stages "
    "and the contrasts with control conditions (the experiment infant-controls). This is one simulated infant, and "
    "another seed or another type of processor gives a different one, so report several."
)
_RUN_ON_NOTE = (
    "Reduplication depends on an assumption that Strange (2019) does not make: one trial follows another without a "
    "pause, so the pattern generator learns the transition from the end of a gesture to its start. --run-on 0 removes "
    "this assumption."
)
_ABX_TEST_LABELS = {"within": "within speakers", "across": "across speakers"}
_STIMULUS_LABELS = {"word": "word", "stretch": "half-second segment"}
_PERCEPTION_STYLES = {
    "ear": plots.SeriesStyle("Auditory embeddings", GREY, "o", False),
    "links": plots.SeriesStyle("Activations of motor primitives", BLUE, "s"),
}
_CORPUS_COLOURS = (BLUE, ORANGE, GREEN, VERMILION, PURPLE)
_CORPUS_MARKERS = "os^Dv"


class BoundaryTest(NamedTuple):
    """The test for categorical perception. Each advantage is ABX accuracy across the boundary minus that away from it.

    Attributes:
        ear: The advantage in the ear's embeddings.
        links: The advantage in the activations of the motor primitives, through the learned Hebbian weights.
        random_links: The mean advantage through random weights.
        random_links_low: The lower end of the central 95% of those advantages.
        random_links_high: The upper end.
        p: The one-sided Monte Carlo p-value of `links` against the random weights.
    """

    ear: float
    links: float
    random_links: float
    random_links_low: float
    random_links_high: float
    p: float


class StageSummary(NamedTuple):
    """The stages of vocal development.

    Attributes:
        fractions: The fraction of vocalisations with each type or property (columns) in each month (index).
        onsets: The month from which each stage is common, or None if it never is.
    """

    fractions: pd.DataFrame
    onsets: dict[str, int | None]

    @property
    def is_in_order(self) -> bool:
        """Whether every stage became common, each later than the one before it."""
        months = [month for month in self.onsets.values() if month is not None]
        return len(months) == len(self.onsets) and all(first < second for first, second in itertools.pairwise(months))


class PrimitiveExample(NamedTuple):
    """One motor primitive.

    Attributes:
        number: Its value in the column `unit` of the table `units`.
        usage_fraction: The fraction of the last month's steps that used it.
        widths: The width of each section of the tract, relative to rest.
        waveform: A gesture from a neutral vowel to the primitive and back, at 16 kHz.
        animation: The tract during that gesture, from `audio.build_tract_animation`.
    """

    number: int
    usage_fraction: float
    widths: np.ndarray
    waveform: np.ndarray
    animation: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Illustrations:
    """What the report shows or plays that is not in a table.

    Attributes:
        unlock_weeks: The week in which each group of articulators is unlocked.
        goal_seconds: The duration of a goal at each scale.
        monthly_waveforms: For each month, its first vocalisations at 16 kHz, shape (n, n_samples).
        resting_voice: The columns `month`, `pitch_hz`, `f1_hz` and `f2_hz` of the voice at rest.
        primitives: The most used motor primitives of the last month.
        tract_positions: The position of each section of the tract, from 0 at the glottis to 1 at the lips.
    """

    unlock_weeks: Mapping[str, int]
    goal_seconds: Sequence[float]
    monthly_waveforms: Sequence[np.ndarray]
    resting_voice: pd.DataFrame
    primitives: Sequence[PrimitiveExample]
    tract_positions: np.ndarray


def build_report(
    settings: GrowSettings,
    tables: Tables,
    *,
    stages: StageSummary,
    boundary_test: BoundaryTest,
    illustrations: Illustrations,
    headline: dict[str, Any],
    notes: Sequence[str],
) -> Result:
    """Build the result of `babblekit grow`. `notes` say what the study skipped or held out."""
    exposure_seconds, training_seconds = tables["hearing"][["seconds", "training_seconds"]].sum()
    exposure = f"{format_duration(exposure_seconds)} of speech, {format_duration(training_seconds)} used for training"
    period = "year" if settings.months == _MONTHS_PER_YEAR else format_count(settings.months, "month")
    sections = [
        _build_stage_section(tables["practice"], stages, illustrations),
        _build_phonetic_section(tables, illustrations.resting_voice),
        _build_primitive_section(illustrations),
    ]
    if "drift" in tables:
        sections.append(_build_evaluation_section(tables))
    sections.append(_build_perception_section(tables["perception"]))
    return Result(
        title=f"An infant's first {period}",
        subtitle=f"{settings.subject}: {'deaf' if settings.deaf else exposure}, {settings.tries:,} trials a month",
        settings=settings,
        findings=[
            _describe_stages(stages),
            *_describe_vocalisations(stages.fractions, settings.vocalisations),
            *_describe_imitation(tables),
            *_describe_abx(tables),
            _describe_perception(boundary_test),
        ],
        notes=[*_list_caveats(settings, exposure_seconds, training_seconds), *notes],
        sections=sections,
        tables=tables,
        headline=headline,
    )


def _list_caveats(settings: GrowSettings, exposure_seconds: float, training_seconds: float) -> list[str]:
    caveats = [_CALIBRATION_NOTE]
    if settings.run_on > 0:
        caveats.append(_RUN_ON_NOTE)
    caveats.append(UNVALIDATED_CLASSIFIER)
    if 0 < training_seconds < _NEARLY_ALL_FRACTION * exposure_seconds:
        caveats.append(
            f"The ear was trained on {format_duration(training_seconds)} of the {format_duration(exposure_seconds)} of "
            f"speech: a sample of at most about {settings.minutes:g} minutes for each month and module (--minutes)."
        )
    return caveats


def _describe_stages(stages: StageSummary) -> str:
    common_stages = [f"{stage} from month {month}" for stage, month in stages.onsets.items() if month is not None]
    absent_stages = [stage for stage, month in stages.onsets.items() if month is None]
    if absent_stages:
        verdict = f"Never common: {format_list(absent_stages)}."
    elif stages.is_in_order:
        verdict = "This is the order that Strange (2019) predicts."
    else:
        verdict = "The four stages did not emerge one after another in the predicted order."
    return (
        f"Stages that became common (at least {COMMON_FRACTION:.0%} of vocalisations in two consecutive months): "
        f"{format_list(common_stages) or 'none'}. {verdict}"
    )


def _describe_vocalisations(fractions: pd.DataFrame, vocalisation_count: int) -> list[str]:
    """Return a sentence for each of `SUMMARY_MONTHS`, or for the last month where the run is shorter."""
    sentences = []
    for month in sorted({min(month, len(fractions)) for month in SUMMARY_MONTHS}):
        percentages = fractions.loc[month].map(format_percent)
        closure_count = round(fractions.loc[month, "closure"] * vocalisation_count)
        low, high = stats.binomtest(closure_count, vocalisation_count).proportion_ci(method="wilson")
        sentences.append(
            f"At {format_count(month, 'month')}, {percentages['voiced']} of vocalisations were voiced, "
            f"{percentages['two_syllables']} had two or more syllables, and {percentages['closure']} (95% CI "
            f"{100 * low:.0f} to {100 * high:.0f}, n = {vocalisation_count:,}) had syllables separated by a consonant "
            "closure."
        )
    return sentences


def _describe_imitation(tables: Tables) -> list[str]:
    if "imitation" not in tables:
        return []
    sentences = []
    for corpus, rows in tables["imitation"].groupby("corpus"):
        first = rows.iloc[0]
        last = rows.iloc[-1]
        stimulus = _STIMULUS_LABELS[last["stimulus"]]
        sentences.append(
            f"The correlation between the MFCCs of {last['words']} held-out {stimulus}s of {corpus} and those of the "
            f"infant's imitations went from {first['likeness']:z.2f} to {last['likeness']:.2f}. In the last month, "
            f"{format_percent(last['named'])} of imitations were closer to their target than to any other {stimulus} "
            f"(chance: {format_percent(1 / last['words'])})."
        )
    return sentences


def _describe_abx(tables: Tables) -> list[str]:
    if "abx" not in tables:
        return []
    baseline_errors = tables["abx_baseline"].set_index(["corpus", "test"])["error"]
    sentences = []
    for (corpus, test), rows in tables["abx"].groupby(["corpus", "test"]):
        untrained_error, final_error = rows["error"].iloc[[0, -1]].map(format_percent)
        low, high = rows[["low", "high"]].iloc[-1]
        interval = (
            "too few triphones for an interval" if pd.isna(low) else f"95% CI {100 * low:.1f} to {100 * high:.1f}"
        )
        sentences.append(
            f"The ear's ABX error on {corpus}, {_ABX_TEST_LABELS[test]}, went from {untrained_error} before training "
            f"to {final_error} ({interval}). MFCCs with vocal tract length normalisation (VTLN) and context, which "
            f"need no training, have {format_percent(baseline_errors[corpus, test])}."
        )
    return sentences


def _describe_perception(test: BoundaryTest) -> str:
    verdict = "more than" if test.p < _SIGNIFICANCE_LEVEL else "not reliably more than"
    return (
        "Categorical perception predicts better discrimination across the /ba/–/da/ boundary than away from it. The "
        f"advantage was {100 * test.ear:+z.0f} percentage points in the auditory embeddings, and "
        f"{100 * test.links:+z.0f} through their Hebbian links to the motor primitives. That is {verdict} random links "
        f"give ({100 * test.random_links_low:+z.0f} to {100 * test.random_links_high:+z.0f} in 95% of draws; "
        f"p = {test.p:.3f})."
    )


def _build_stage_section(practice: pd.DataFrame, stages: StageSummary, illustrations: Illustrations) -> Section:
    events = _label_events(practice, illustrations)
    parts: SectionParts = [
        Figure(
            "year",
            "The percentage of each month's vocalisations in each stage; a coo is a vocant (a voiced, non-canonical "
            "vocalisation without a consonant). Triangles mark the milestones in Strange (2019). The top axis shows "
            "when articulators were unlocked, and when longer goals were first practised.",
            partial(
                infant_charts.draw_stages,
                proportions=stages.fractions,
                milestones=MILESTONE_MONTHS,
                events=events,
                onset_criterion=COMMON_FRACTION,
            ),
        ),
        "These are the first vocalisations of each month, without selection. The directory audio has all of them.",
    ]
    for month, waveforms in enumerate(illustrations.monthly_waveforms, 1):
        waveform = np.pad(waveforms, ((0, 0), (0, _EXAMPLE_GAP_SAMPLES))).ravel()
        parts.append(Player(f"Month {month}", audio.encode_wav(waveform, SAMPLE_RATE)))
    percentages = (100 * stages.fractions).rename(columns=lambda name: name.replace("_", " ").capitalize())
    parts.append(Table("Vocalisations by type (%)", percentages.reset_index(names="Month"), "shares", collapsed=True))
    return Section("Stages of vocal development", parts)


def _label_events(practice: pd.DataFrame, illustrations: Illustrations) -> dict[float, str]:
    """Return a label for each age in months at which articulators were unlocked or longer goals began."""
    labels_by_week: dict[int, list[str]] = {}
    for group, week in illustrations.unlock_weeks.items():
        if week > 0:
            labels_by_week.setdefault(week, []).append(group)
    for scale, week_number in practice.query("scale > 0").groupby("scale")["week"].min().items():
        labels_by_week.setdefault(week_number - 1, []).append(f"{illustrations.goal_seconds[scale]:g} s goals")
    return {week / WEEKS_PER_MONTH: ", ".join(labels) for week, labels in labels_by_week.items()}


def _build_phonetic_section(tables: Tables, resting_voice: pd.DataFrame) -> Section:
    figure = Figure(
        "vowels",
        "Fundamental frequency (median and interquartile range), and the formants of the most open vowel of each "
        "vocalisation. The dashed line and the crosses show the voice at rest, which anatomy determines; only the "
        "variation around them is learned.",
        partial(infant_charts.draw_pitch_and_vowels, vocalisations=tables["vocalisations"], anatomy=resting_voice),
    )
    consonants = _build_consonant_table(tables["consonants"]) if "consonants" in tables else "No consonant was found."
    return Section("Pitch, vowels and consonants", [figure, consonants])


def _build_consonant_table(consonants: pd.DataFrame) -> Table:
    """Return the counts with a column for each month, the most frequent consonant first."""
    counts = consonants.pivot_table("count", ["place", "manner"], "month", "sum", fill_value=0)
    counts = counts.loc[counts.sum(axis=1).sort_values(ascending=False, kind="stable").index]
    rows = counts.rename(columns=lambda month: f"M{month}").reset_index().rename(columns=str.capitalize)
    caption = "Consonants by month: constrictions that are released into a vowel, measured in the vocal tract"
    return Table(caption, rows, "consonants")


def _build_primitive_section(illustrations: Illustrations) -> Section:
    primitives = illustrations.primitives
    widths = {
        f"No. {example.number} ({format_percent(example.usage_fraction)})": example.widths for example in primitives
    }
    parts: SectionParts = [
        "Every 50 ms, the pattern generator chooses a motor primitive (a prototype articulatory configuration) and "
        "adjusts it to its context. These are the most used primitives of the last month. Each example moves from a "
        "neutral vowel to the primitive and back, since a closure alone is silent.",
        Figure(
            "units",
            "The width of the vocal tract in each primitive, with its percentage of use. The dashed line is the tract "
            "at rest.",
            partial(infant_charts.draw_area_functions, widths=widths, positions=illustrations.tract_positions),
        ),
    ]
    for example in primitives:
        wav = audio.encode_wav(example.waveform, SAMPLE_RATE)
        parts.append(Player(f"Primitive {example.number}", wav, example.animation))
    return Section("Motor primitives", parts)


def _build_evaluation_section(tables: Tables) -> Section:
    corpora = tables["drift"]["corpus"].unique()
    styles = {
        corpus: plots.SeriesStyle(corpus, colour, marker)
        for corpus, colour, marker in zip(corpora, itertools.cycle(_CORPUS_COLOURS), itertools.cycle(_CORPUS_MARKERS))
    }
    caption = "Each measure by month."
    panels = []
    if "imitation" in tables:
        panels.append(
            _build_monthly_panel(
                "Imitation of held-out speech", tables["imitation"], "likeness", "Correlation of MFCCs"
            )
        )
    panels.append(_build_monthly_panel("Babble to the nearest speech", tables["drift"], "distance", "Distance (SD)"))
    if "abx" in tables:
        for test, rows in tables["abx"].groupby("test"):
            title = f"Phone discrimination, {_ABX_TEST_LABELS[test]}"
            panels.append(_build_monthly_panel(title, rows, "error", "ABX error (%)", factor=100))
        if tables["abx"]["low"].notna().any():
            caption += " Bars on the ABX errors are bootstrap 95% CIs."
    introduction = (
        "All measures use held-out recordings. Imitation and distance are measured in MFCCs, which the infant does not "
        "use. Month 0 is the untrained ear. Corpora that differ in language also differ in speaker, and this report "
        "cannot separate the two effects."
    )
    figure = Figure("tests", caption, partial(plots.draw_panels, panels=panels, styles=styles))
    return Section("Imitation and attunement", [introduction, figure])


def _build_monthly_panel(title: str, rows: pd.DataFrame, column: str, y_label: str, factor: float = 1) -> plots.Panel:
    """Return a line of `factor` times `column` for each corpus, with intervals where `rows` has them."""
    interval = {end: factor * rows[end] for end in ("low", "high") if end in rows}
    points = pd.DataFrame({"series": rows["corpus"], "x": rows["month"], "y": factor * rows[column], **interval})
    return plots.Panel(title, points, "Month", y_label, connect_points=True)


def _build_perception_section(perception: pd.DataFrame) -> Section:
    def build_panel(title: str, column: str, y_label: str, baselines: dict[str, float]) -> plots.Panel:
        points = pd.DataFrame({"series": perception["hearing"], "x": perception["step"], "y": 100 * perception[column]})
        return plots.Panel(title, points.dropna(), "Step from /ba/ to /da/", y_label, baselines, connect_points=True)

    panels = [
        build_panel("Identification", "da", "/da/ responses (%)", {}),
        build_panel("Two-step ABX discrimination", "told_apart", "Correct (%)", {"Chance": 50}),
    ]
    introduction = (
        "The stimuli are a nine-step continuum from /ba/ to /da/ in a synthetic male voice. Categorical perception "
        "shows as a steep identification curve with a peak of discrimination at its boundary. A stimulus is identified "
        "as the nearer endpoint of the continuum, so a boundary always appears, and the peak is the test. Random links "
        "also give peaks, so they supply the null distribution."
    )
    caption = "Identification and discrimination in the last month. Discrimination is of the steps to either side."
    figure = Figure("perception", caption, partial(plots.draw_panels, panels=panels, styles=_PERCEPTION_STYLES))
    return Section("Categorical perception", [introduction, figure])
