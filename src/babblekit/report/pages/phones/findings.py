"""The findings and the headline numbers of the phone study, computed from its tables."""

import math
from collections.abc import Iterator

import pandas as pd

from babblekit.corpus.phonetics import SILENCE
from babblekit.report.pages.phones.conditions import LEARNED_RECALL, Tables, select_rows
from babblekit.report.pages.phones.labels import STEP_PHRASES
from babblekit.report.pages.phones.summaries import (
    group_by_train_speaker,
    pool_phone_scores,
    select_adaptation_rows,
    select_replication_rows,
    summarise_accuracy,
)
from babblekit.report.text import format_count, format_list, format_percent
from babblekit.settings import PhonesSettings

_MIN_TEST_FRAMES = 20  # a phone with fewer is reported neither as learned nor as unlearned
_MAX_BEST_PHONES = 5
_MAX_CURVE_PHONES = 6
_MIN_CLUSTER_SUPPORT = 0.8
_SIGNIFICANCE_LEVEL = 0.05
_PLATEAU_TOLERANCE = 0.02
_HEADLINE_DECIMALS = 4

_LEARNER_PHRASES = {
    "mbl": "the exemplar model",
    "wh": "Widrow-Hoff at the fixed rate",
    "wh_tuned": "Widrow-Hoff at the tuned rate",
}
_COMPARABLE_DISTANCES = {
    "responses": "Distances between the mean responses to each phone's test frames",
    "confusions": "Distances derived from the confusion matrix",
}
"""The distances that are the same quantity for every learner. The `clustered` ones are not: k-NN has no weights."""


def list_findings(settings: PhonesSettings, tables: Tables) -> list[str]:
    """Return the findings that `tables` support, each prefixed with its topic."""
    same_speaker_accuracy = summarise_accuracy(tables, "same_speaker")
    new_speaker_accuracy = summarise_accuracy(tables, "new_speaker")
    findings_by_topic = {
        "Same speaker": _describe_same_speaker(same_speaker_accuracy),
        "Individual phones": _describe_learned_phones(tables, same_speaker_accuracy),
        "Training input": _describe_inputs(tables, same_speaker_accuracy),
        "New speaker": _describe_new_speaker(new_speaker_accuracy),
        "Speaker adaptation": _describe_adaptation(same_speaker_accuracy, new_speaker_accuracy),
        "Consistency": _describe_consistency(settings, tables),
        "Phone clusters": _describe_clusters(settings, tables),
        "Learning curves": _describe_curves(tables),
    }
    return [f"{topic}: {finding}" for topic, findings in findings_by_topic.items() for finding in findings]


def build_headline(tables: Tables) -> dict[str, dict[str, dict[str, float]]]:
    """Return frame accuracy by test, training speaker and `features/learner/input`, beside the majority baseline."""
    headline: dict[str, dict[str, dict[str, float]]] = {}
    for test in ("same_speaker", "new_speaker"):
        for row in summarise_accuracy(tables, test).itertuples():
            baseline = {"commonest_phone": round(row.commonest, _HEADLINE_DECIMALS)}
            scores = headline.setdefault(test, {}).setdefault(row.train_speaker, baseline)
            scores[f"{row.features}/{row.learner}/{row.input}"] = round(row.accuracy, _HEADLINE_DECIMALS)
    return headline


def _describe_same_speaker(accuracy: pd.DataFrame) -> Iterator[str]:
    for speaker, rows in group_by_train_speaker(accuracy).items():
        raw_rows = select_rows(select_replication_rows(rows), input="raw").set_index("learner")
        scores = raw_rows["accuracy"].map(format_percent)
        baselines = raw_rows.loc["mbl"]
        yield (
            f"On held-out recordings of {speaker}, the exemplar model (k-NN) classified {scores['mbl']} of frames "
            f"correctly. Widrow-Hoff scored {scores['wh']} and temporal difference {scores['td']} at the fixed "
            f"learning rate, and {scores['wh_tuned']} and {scores['td_tuned']} at rates tuned on training recordings. "
            f"{_compare_learners(raw_rows)} Always predicting the most frequent phone scores "
            f"{format_percent(baselines['commonest'])}, and chance is {format_percent(baselines['flat'])}."
        )


def _compare_learners(rows_by_learner: pd.DataFrame) -> str:
    """Rank the exemplar model and the best error-correction learner, if they have intervals that do not overlap."""
    exemplar = rows_by_learner.loc["mbl"]
    error_correction = rows_by_learner.loc[rows_by_learner["accuracy"].drop("mbl").idxmax()]
    if exemplar["low"] > error_correction["high"]:
        return "The exemplar model is more accurate than error correction at either rate (the 95% CIs do not overlap)."
    if error_correction["low"] > exemplar["high"]:
        return (
            "Error correction at its better rate is more accurate than the exemplar model (the 95% CIs do not overlap)."
        )
    return (
        "These recordings do not establish a difference between the exemplar model and error correction at its "
        "better rate."
    )


def _describe_learned_phones(tables: Tables, accuracy: pd.DataFrame) -> Iterator[str]:
    if accuracy.empty:
        return
    scores = pool_phone_scores(tables, ["learner"], test="same_speaker", features="mfcc", input="raw")
    scores = scores[scores["frames"] >= _MIN_TEST_FRAMES].sort_values("recall", ascending=False, kind="stable")
    if scores.empty:
        return
    clauses = []
    for learner_name in ("mbl", "wh_tuned"):
        learner_scores = select_rows(scores, learner=learner_name)
        learned_phones = learner_scores.loc[learner_scores["recall"] >= 100 * LEARNED_RECALL, "phone"]
        best_phones = learned_phones[learned_phones != SILENCE].head(_MAX_BEST_PHONES)
        examples = f" (highest recall: {format_list(best_phones)})" if len(best_phones) else ""
        clauses.append(f"{_LEARNER_PHRASES[learner_name]} learned {len(learned_phones)}{examples}")
    yield (
        f"Of the {format_count(scores['phone'].nunique(), 'phone')} with at least {_MIN_TEST_FRAMES} test frames, "
        f"silence included, {', and '.join(clauses)}. A phone counts as learned when its recall is at least "
        f"{LEARNED_RECALL:.0%}."
    )


def _describe_inputs(tables: Tables, accuracy: pd.DataFrame) -> Iterator[str]:
    if accuracy.empty:
        return
    groups = select_replication_rows(accuracy).groupby(["learner", "input"])
    precision = groups["mean_precision"].mean().map(format_percent)
    changes = format_list(
        f"from {precision[learner_name, 'raw']} to {precision[learner_name, 'gaussian']} for {phrase}"
        for learner_name, phrase in _LEARNER_PHRASES.items()
    )
    stopping_accuracy = select_rows(tables["stopping_points"], learner="wh")["accuracy"]
    yield (
        "With Gaussian input in place of raw frames, mean precision (the success rate of Milin et al., 2020) changed "
        f"{changes}. At the fixed rate, the accuracy of Widrow-Hoff on raw input ranges from "
        f"{format_percent(stopping_accuracy.min())} to {format_percent(stopping_accuracy.max())}, depending on where "
        "training stops."
    )


def _describe_new_speaker(accuracy: pd.DataFrame) -> Iterator[str]:
    for speaker, rows in group_by_train_speaker(accuracy).items():
        raw_rows = select_rows(select_replication_rows(rows), input="raw").set_index("learner")
        scores = raw_rows["accuracy"].map(format_percent)
        finding = (
            f"Trained on {speaker} and tested on {raw_rows['tested_on'].iloc[0]}, the exemplar model scored "
            f"{scores['mbl']}, Widrow-Hoff {scores['wh']} and temporal difference {scores['td']} "
            f"({scores['wh_tuned']} and {scores['td_tuned']} at tuned rates). Always predicting the most frequent "
            f"phone scores {format_percent(raw_rows['commonest'].iloc[0])}."
        )
        if len(step_rows := select_adaptation_rows(rows)):
            adapted_scores = _format_learner_accuracy(_select_last_step(step_rows))
            finding += (
                " After unsupervised speaker adaptation, expanded Widrow-Hoff scored "
                f"{adapted_scores['wh_expanded']}, the exemplar model {adapted_scores['mbl']} and linear Widrow-Hoff "
                f"{adapted_scores['wh_tuned']}."
            )
        yield finding


def _describe_adaptation(same_speaker_accuracy: pd.DataFrame, new_speaker_accuracy: pd.DataFrame) -> Iterator[str]:
    if len(step_rows := select_adaptation_rows(new_speaker_accuracy)):
        step_accuracy = select_rows(step_rows, learner="wh_expanded").groupby("step", sort=False)["accuracy"].mean()
        changes = []
        for step, gain in (100 * step_accuracy.diff().dropna()).items():
            qualifier = " in place of the earlier steps" if step == "ear" else ""
            changes.append(f"{gain:+.1f} for {STEP_PHRASES[step]}{qualifier}")
        yield (
            "On a new speaker, the successive steps changed the accuracy of expanded Widrow-Hoff, in percentage "
            f"points, by {format_list(changes)}."
        )
    if len(step_rows := select_adaptation_rows(same_speaker_accuracy)):
        last_rows = _select_last_step(step_rows)
        clauses = []
        for speaker, rows in group_by_train_speaker(last_rows).items():
            scores = _format_learner_accuracy(rows)
            clauses.append(f"{scores['wh_expanded']} for {speaker} (exemplar model: {scores['mbl']})")
        yield (
            f"On held-out recordings of the training speaker, after the last step, "
            f"{STEP_PHRASES[last_rows['step'].iloc[0]]}, expanded Widrow-Hoff scored {format_list(clauses)}."
        )


def _select_last_step(step_rows: pd.DataFrame) -> pd.DataFrame:
    return select_rows(step_rows, step=step_rows["step"].iloc[-1])


def _format_learner_accuracy(rows: pd.DataFrame) -> pd.Series:
    return rows.set_index("learner")["accuracy"].map(format_percent)


def _describe_consistency(settings: PhonesSettings, tables: Tables) -> Iterator[str]:
    if "consistency_sessions" not in tables:
        return
    accuracy = select_rows(tables["consistency_sessions"], words="new_word").groupby("learner")["accuracy"]
    ranges = accuracy.min().map(format_percent) + " to " + accuracy.max().map(format_percent)
    clauses = format_list(f"from {ranges[name]} for {phrase}" for name, phrase in _LEARNER_PHRASES.items())
    finding = (
        f"Across {format_count(accuracy.size()['mbl'], 'session')}, each with a different sample of training words "
        f"presented {format_count(settings.repeats, 'time')}, accuracy on new words ranged {clauses}."
    )
    mean_mad = tables["consistency_mad"].groupby("learner")["mad"].mean()
    if len(mean_mad):
        finding += (
            " The median absolute deviation of a phone's precision between sessions averaged "
            f"{format_list(f'{mean_mad[name]:.1f}' for name in _LEARNER_PHRASES)} percentage points, respectively. "
            "A phone that is never predicted has a deviation of zero."
        )
    yield finding


def _describe_clusters(settings: PhonesSettings, tables: Tables) -> Iterator[str]:
    if "clusters" not in tables:
        return
    if "mantel" in tables and (sentences := list(_describe_mantel_tests(tables["mantel"]))):
        yield " ".join(sentences)

    edges = tables["clusters"]
    root_edges = edges.groupby(["train_speaker", "learner"])["edge"].transform("max")
    inner_edges = edges[edges["edge"] < root_edges]
    is_stable = (inner_edges["recordings"] >= _MIN_CLUSTER_SUPPORT).groupby(inner_edges["learner"])
    counts = format_list(
        f"{is_stable.sum()[name]} of {is_stable.size()[name]} for {phrase}" for name, phrase in _LEARNER_PHRASES.items()
    )
    finding = (
        f"The number of clusters that recurred in at least {_MIN_CLUSTER_SUPPORT:.0%} of bootstrap resamples of the "
        f"recordings was {counts}."
    )
    if settings.cluster_by == "weights":
        finding += (
            " Widrow-Hoff is clustered by its weights and the exemplar model by its votes, so these counts do not "
            "rank the two."
        )
    yield finding


def _describe_mantel_tests(mantel: pd.DataFrame) -> Iterator[str]:
    """Yield a sentence for each comparable distance, with the mean r and the largest p over training speakers."""
    for distance_name, subject in _COMPARABLE_DISTANCES.items():
        tests = select_rows(mantel, distances=distance_name).dropna()
        if tests.empty:
            continue
        scores = tests.groupby("learner").agg(r=("r", "mean"), p=("p", "max"))
        clauses = []
        for name, phrase in _LEARNER_PHRASES.items():
            if name in scores.index:
                is_significant = scores.loc[name, "p"] < _SIGNIFICANCE_LEVEL
                qualifier = "" if is_significant else f" (not significant, p ≥ {_SIGNIFICANCE_LEVEL})"
                clauses.append(f"r = {scores.loc[name, 'r']:.2f} for {phrase}{qualifier}")
        yield f"{subject} correlate with phonetic feature distances (Mantel test) at {format_list(clauses)}."


def _describe_curves(tables: Tables) -> Iterator[str]:
    if "phone_onsets" not in tables:
        return
    sentences = list(_describe_phone_onsets(tables["phone_onsets"]))
    if "curve_seconds" in tables:
        sentences.append(_describe_adaptation_curve(tables["curve_seconds"]))
    if "curve_speakers" in tables:
        sentences.append(_describe_speaker_curve(tables["curve_speakers"]))
    if sentences:
        yield " ".join(sentences)


def _describe_phone_onsets(onsets: pd.DataFrame) -> Iterator[str]:
    """Name the phones that are learned first and those that are never learned, by the latest onset over speakers."""
    onsets = select_rows(onsets, learner="wh_expanded")
    onsets = onsets[(onsets["frames"] >= _MIN_TEST_FRAMES) & (onsets["phone"] != SILENCE)]
    onsets = onsets.fillna({"minutes": math.inf})
    phones = onsets.groupby("phone").agg(minutes=("minutes", "max"), recall=("final_recall", "mean"))
    phones = phones.sort_values(["minutes", "recall"], ascending=[True, False])
    is_learned = phones["minutes"] < math.inf
    if len(first_phones := phones[is_learned].head(_MAX_CURVE_PHONES)):
        yield (
            f"Expanded Widrow-Hoff reached {LEARNED_RECALL:.0%} recall first for {format_list(first_phones.index)}, "
            f"within {first_phones['minutes'].max():.2g} minutes of training speech."
        )
    if len(unlearned_phones := phones[~is_learned]):
        yield (
            f"The final recall of expanded Widrow-Hoff was below {LEARNED_RECALL:.0%} for "
            f"{format_list(unlearned_phones.index[::-1], _MAX_CURVE_PHONES)}."
        )


def _describe_adaptation_curve(curve_seconds: pd.DataFrame) -> str:
    """State the amount of adaptation speech at which accuracy levels off, for the slowest pair of speakers."""
    curves = select_rows(curve_seconds, learner="wh_expanded").groupby(["train_speaker", "test_speaker"])
    plateau_seconds = max(
        curve.loc[curve["accuracy"] >= curve["accuracy"].iloc[-1] - _PLATEAU_TOLERANCE, "seconds"].min()
        for _, curve in curves
    )
    return (
        f"After adapting to {plateau_seconds:.0f} s of a new speaker, expanded Widrow-Hoff was within "
        f"{100 * _PLATEAU_TOLERANCE:g} percentage points of its accuracy with all of the adaptation speech."
    )


def _describe_speaker_curve(curve_speakers: pd.DataFrame) -> str:
    curves = select_rows(curve_speakers, learner="wh_expanded").groupby("test_speaker")
    first_points = curves.first()
    last_points = curves.last()
    return (
        f"Training on the same amount of speech from up to {last_points['speakers'].max()} speakers instead of one "
        "changed the accuracy of expanded Widrow-Hoff on a new speaker from "
        f"{format_percent(first_points['accuracy'].mean())} to {format_percent(last_points['accuracy'].mean())}."
    )
