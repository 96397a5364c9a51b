"""The report of `babblekit compare`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

import pandas as pd

from babblekit.report.charts import plots
from babblekit.report.charts.style import BLACK, BLUE, GREEN, GREY, VERMILION
from babblekit.report.result import Figure, Result, Section, Table
from babblekit.report.text import format_count, format_duration, format_list, format_number, format_percent
from babblekit.settings import CompareSettings


class _ScoreKey(NamedTuple):
    """The columns that identify one comparison in the tables `scores` and `differences`."""

    measure: str
    learner: str
    test: str


class _Comparison(NamedTuple):
    """Whether one representation's primary score is reliably higher or lower than another's, and a clause on it."""

    direction: Literal["higher", "lower", "inconclusive"]
    clause: str


FAMILY_COLOURS = {"sound": GREEN, "ear": BLUE, "motor": VERMILION, "control": GREY, "own": BLACK}

_PRIMARY_KEY = _ScoreKey("ami", "kmeans", "same_dimensions")
_MIN_RELIABLE_ABX_TRIALS = 200
_MIN_INTERVAL_WIDTH = 1e-9
_MOTOR_CONTROL_PAIRS = (("motor_bottleneck", "ear_bottleneck"), ("motor_links", "ear_links"))
_LEARNER_LABELS = {"mbl": "Exemplar model (k-NN)", "wh": "Widrow-Hoff", "td": "Temporal difference"}
_CLUSTERING_LABELS = {
    "ami": "Adjusted mutual information",
    "purity": "Purity",
    "unit_ms": "Unit duration (ms)",
    "context_bound": "Context dependence",
}
_ABX_TEST_LABELS = {"within_speaker": "within speakers", "across_speakers": "across speakers"}
_CLASSIFICATION_TEST_LABELS = {
    "same_speaker": "the training speaker",
    "new_speaker": "a new speaker",
    "new_words": "new words, after many repetitions of the training words",
}
_SKIPPED_TEST_REASONS = {
    ("abx_accuracy", "within_speaker"): "ABX within speakers, which needs triphones that two sentences share",
    ("abx_accuracy", "across_speakers"): "ABX across speakers, which needs triphones that two speakers share",
    ("accuracy", "same_speaker"): "the same-speaker test, which needs a speaker with three sentences",
    ("accuracy", "new_speaker"): "the new-speaker test, which needs a second speaker",
    ("tree_agreement", "phonetic_features"): "the dendrogram test, which needs phonetic features (--phone-features)",
    ("accuracy", "new_words"): "the consistency test, which needs more words",
}
_EAR_DESIGN_NOTE = (
    "The default ear was designed with English ABX scores in view, which favours it on that test and in that language."
)


def build_report(
    settings: CompareSettings, tables: dict[str, pd.DataFrame], notes: Sequence[str], resampled_unit: str
) -> Result:
    """Build the result of `compare`.

    Args:
        settings: The study's settings.
        tables: `scores`, `differences`, `representations` and `split`.
        notes: The study's notes, which precede the caveats that follow from the tables.
        resampled_unit: What the bootstrap resampled: "speakers", "recordings" or "utterances".
    """
    representation_table = Table(
        "The representations compared", tables["representations"].rename(columns=str.capitalize), "representations"
    )
    headline = {
        "/".join(key): dict(zip(rows["representation"], rows["value"], strict=True))
        for key, rows in tables["scores"].dropna().groupby(list(_ScoreKey._fields), sort=False)
    }
    split = tables["split"]
    duration = format_duration((split["end"] - split["start"]).sum())
    recordings = format_count(split["recording"].nunique(), "recording")
    speakers = format_count(split["speaker"].nunique(), "speaker")
    return Result(
        title="In which representation do phones form clusters?",
        subtitle=f"{settings.subject}: {duration} in {recordings} of {speakers}",
        settings=settings,
        findings=list_findings(tables["scores"], tables["differences"]),
        notes=[*notes, *_list_caveats(settings, tables, resampled_unit)],
        sections=[
            _build_clustering_section(settings, tables, resampled_unit),
            _build_decoding_section(tables),
            Section("Representations", [representation_table]),
        ],
        tables=tables,
        headline=headline,
    )


def list_findings(scores: pd.DataFrame, differences: pd.DataFrame) -> list[str]:
    """Return the findings that the tables `scores` and `differences` support."""
    ranking = _select_rows(scores, _PRIMARY_KEY).sort_values("value", ascending=False, kind="stable")
    names = set(ranking["representation"])
    findings = [_describe_best_clustering(ranking, differences)]
    if {"motor_bottleneck", "ear_phone"} <= names:
        findings.append(_describe_motor_prediction(differences))
    if pairs := [pair for pair in _MOTOR_CONTROL_PAIRS if set(pair) <= names]:
        findings.append(_describe_articulation_effect(differences, pairs))
    for test in ("new_speaker", "same_speaker"):
        accuracies = scores[(scores["measure"] == "accuracy") & (scores["test"] == test)]
        if not accuracies.empty:
            findings.append(_describe_best_classification(accuracies, test))
            break
    return findings


def _describe_best_clustering(ranking: pd.DataFrame, differences: pd.DataFrame) -> str:
    best_name, *other_names = ranking["representation"]
    finding = (
        f"Without labels, the clusters of {best_name} match the phones best, with an adjusted mutual information of "
        f"{ranking['value'].iloc[0]:.2f}"
    )
    if not other_names:
        return f"{finding}."
    return f"{finding}: {_compare_representations(differences, best_name, other_names[0]).clause}."


def _describe_motor_prediction(differences: pd.DataFrame) -> str:
    comparison = _compare_representations(differences, "motor_bottleneck", "ear_phone")
    verdicts = {"higher": "holds here", "lower": "fails here", "inconclusive": "is not supported here"}
    return (
        "Strange (2019) predicts that phones cluster in compressed motor commands, and not in the auditory embedding. "
        f"That prediction {verdicts[comparison.direction]}: {comparison.clause}."
    )


def _describe_articulation_effect(differences: pd.DataFrame, pairs: Sequence[tuple[str, str]]) -> str:
    """Compare each motor representation with its control, which applies the same steps to the ear's embedding."""
    comparisons = [_compare_representations(differences, motor, control) for motor, control in pairs]
    is_higher = [comparison.direction == "higher" for comparison in comparisons]
    if all(is_higher):
        verdict = "improves the clusters"
    elif any(is_higher):
        verdict = "improves the clusters in one of two comparisons"
    else:
        verdict = "brings no detectable improvement"
    return (
        "The motor commands are computed from the audio, so their control is the ear's embedding passed through the "
        f"same steps. Articulation {verdict}: {format_list(comparison.clause for comparison in comparisons)}."
    )


def _describe_best_classification(accuracies: pd.DataFrame, test: str) -> str:
    """Name the best representation and classifier in one test's rows of `scores`, with MFCCs as the baseline."""
    best = accuracies.loc[accuracies["value"].idxmax()]
    finding = (
        f"With labels, the phones of {_CLASSIFICATION_TEST_LABELS[test]} are classified best from "
        f"{best['representation']}, at {format_percent(best['value'])} of frames"
    )
    baseline = accuracies[(accuracies["representation"] == "mfcc") & (accuracies["learner"] == best["learner"])]
    if not baseline.empty and best["representation"] != "mfcc":
        finding += f", against {format_percent(baseline['value'].iloc[0])} from mfcc"
    return f"{finding}. Classifier: {_LEARNER_LABELS.get(best['learner'], best['learner'])}."


def _compare_representations(differences: pd.DataFrame, name: str, baseline: str) -> _Comparison:
    """Compare `name` with `baseline` on the primary measure, by the 95% CI of their paired difference."""
    rows = _select_rows(differences, _PRIMARY_KEY).set_index(["representation", "against"])
    rows = rows[["difference", "low", "high"]]
    if (name, baseline) in rows.index:
        difference, low, high = rows.loc[name, baseline]
    else:
        difference, high, low = -rows.loc[baseline, name]
    has_interval = high - low > _MIN_INTERVAL_WIDTH
    interval = f"95% CI {low:+.3f} to {high:+.3f}" if has_interval else "no confidence interval"
    statistics = f"(difference {difference:+.3f}, {interval})"
    if has_interval and low > 0:
        return _Comparison("higher", f"{name} scores higher than {baseline} {statistics}")
    if has_interval and high < 0:
        return _Comparison("lower", f"{name} scores lower than {baseline} {statistics}")
    return _Comparison("inconclusive", f"{name} does not differ reliably from {baseline} {statistics}")


def _list_caveats(settings: CompareSettings, tables: Mapping[str, pd.DataFrame], resampled_unit: str) -> list[str]:
    """Return notes on the tests that were not run, and on the limits of those that were."""
    scores = tables["scores"]
    representations = tables["representations"]
    missing_tests = _SKIPPED_TEST_REASONS.keys() - set(zip(scores["measure"], scores["test"], strict=True))
    if not settings.consistency:
        missing_tests.discard(("accuracy", "new_words"))
    notes = [f"Not run: {reason}." for test, reason in _SKIPPED_TEST_REASONS.items() if test in missing_tests]

    narrow_names = representations.loc[representations["dimensions"] < settings.dimensions, "representation"]
    if not narrow_names.empty:
        notes.append(f"{format_list(narrow_names)} had fewer than {settings.dimensions} dimensions to cluster.")
    for test, trial_count in scores[scores["measure"] == "abx_accuracy"].groupby("test")["n"].first().items():
        if trial_count < _MIN_RELIABLE_ABX_TRIALS:
            trials = format_count(trial_count, "trial")
            notes.append(f"ABX {_ABX_TEST_LABELS[test]} has only {trials}, too few for a reliable estimate.")
    if representations["representation"].isin(["ear_phone", "motor_links"]).any():
        notes.append(_EAR_DESIGN_NOTE)
    uncovered = {
        "speakers": "an infant",
        "recordings": "other speakers, or an infant",
        "utterances": "other recordings or speakers, or an infant",
    }[resampled_unit]
    notes.append(
        f"The confidence intervals reflect the sampling of {resampled_unit}. They do not cover {uncovered} trained "
        "with another seed."
    )
    return notes


def _build_clustering_section(
    settings: CompareSettings, tables: Mapping[str, pd.DataFrame], resampled_unit: str
) -> Section:
    method = (
        f"Each representation is standardised in the same way, reduced to {settings.dimensions} principal components, "
        f"and partitioned into {settings.clusters} clusters (units) by k-means, without labels. Adjusted mutual "
        "information is 1 when the clusters are the phones, and 0 at chance. Context dependence is how much more often "
        "two tokens of a phone fall in the same cluster when the following phone is also the same. A phoneme-like unit "
        "would last as long as a phone, and would not depend on context."
    )
    reduced_keys = {label: _PRIMARY_KEY._replace(measure=measure) for measure, label in _CLUSTERING_LABELS.items()}
    full_keys = {label: key._replace(test="all_dimensions") for label, key in reduced_keys.items()}
    reduced_caption = f"Agreement of the k-means clusters with the phones. Bars are 95% CIs over {resampled_unit}."
    full_caption = "The same clustering on all dimensions of each representation."
    parts: list[str | Figure | Table] = [
        method,
        *_build_forest_plot("clusters", reduced_caption, reduced_keys, tables),
        *_build_forest_plot("clusters_uncut", full_caption, full_keys, tables),
        _build_score_table("Clustering scores", tables["scores"], list(_CLUSTERING_LABELS)),
    ]
    return Section("Do phone-like units form without labels?", parts)


def _build_decoding_section(tables: Mapping[str, pd.DataFrame]) -> Section:
    scores = tables["scores"]
    abx_keys = {
        f"ABX accuracy, {label}": _ScoreKey("abx_accuracy", "none", test) for test, label in _ABX_TEST_LABELS.items()
    }
    tree_keys = {"Dendrogram agreement (ρ)": _ScoreKey("tree_agreement", "ward", "phonetic_features")}
    abx_caption = (
        "ABX accuracy, where chance is 0.5, and the agreement of a dendrogram of the phones' means with their phonetic "
        "features (Spearman's ρ)."
    )
    parts: list[str | Figure | Table] = [
        "These tests use labels. They show what can be decoded from a representation, not which units it forms.",
        *_build_forest_plot("abx", abx_caption, abx_keys | tree_keys, tables),
    ]
    learners = scores.loc[scores["measure"] == "accuracy", "learner"].unique()
    for test, label in _CLASSIFICATION_TEST_LABELS.items():
        keys = {_LEARNER_LABELS.get(learner, learner): _ScoreKey("accuracy", learner, test) for learner in learners}
        parts += _build_forest_plot(test, f"The frame accuracy of each classifier, for {label}.", keys, tables)
    measures = ["abx_accuracy", "accuracy", "tree_agreement", "learner_spread"]
    parts.append(_build_score_table("Decoding scores", scores, measures))
    return Section("What can be decoded with labels?", parts)


def _build_forest_plot(
    name: str, caption: str, keys_by_title: Mapping[str, _ScoreKey], tables: Mapping[str, pd.DataFrame]
) -> list[Figure]:
    """Return a figure with a panel for each key that has scores, or no figure if none has."""
    families = tables["representations"].set_index("representation")["family"]
    colours = families.map(FAMILY_COLOURS)
    panels = {}
    for title, key in keys_by_title.items():
        rows = _select_rows(tables["scores"], key)
        if rows["value"].notna().any():
            names = rows["representation"]
            panels[title] = rows.assign(label=names, x=rows["value"], colour=names.map(colours))
    if not panels:
        return []
    legend = {family.capitalize(): FAMILY_COLOURS[family] for family in families}
    return [Figure(name, caption, partial(plots.draw_forest_plot, panels=panels, legend=legend))]


def _build_score_table(caption: str, scores: pd.DataFrame, measures: Sequence[str]) -> Table:
    rows = scores[scores["measure"].isin(measures)]
    formatted_columns = {column: rows[column].map(format_number) for column in ("value", "low", "high")}
    return Table(caption, rows.assign(**formatted_columns), "scores", collapsed=True)


def _select_rows(table: pd.DataFrame, key: _ScoreKey) -> pd.DataFrame:
    return table[(table[list(key._fields)] == list(key)).all(axis=1)]
