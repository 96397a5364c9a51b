"""The report's sections on the learning curves, consistency, phone clusters and the quantile models."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from babblekit.corpus.phonetics import Phone
from babblekit.report.charts import phone_charts
from babblekit.report.charts.plots import Panel
from babblekit.report.pages.phones.conditions import CURVE_TEST_MINUTES, MODEL_FORMULAS, Tables, select_rows
from babblekit.report.pages.phones.labels import (
    ACCURACY_AXIS_LABEL,
    CHANCE_LABEL,
    INPUT_LABELS,
    LEARNER_LABELS,
    MAD_AXIS_LABEL,
    MINUTES_AXIS_LABEL,
    MODEL_LABELS,
    RATE_LABELS,
    STEP_PHRASES,
    TEST_WORD_LABELS,
)
from babblekit.report.pages.phones.panels import build_learner_points, build_panel_figure
from babblekit.report.pages.phones.records import PhoneTree
from babblekit.report.pages.phones.summaries import group_by_train_speaker
from babblekit.report.result import Figure, Section, Table
from babblekit.report.text import format_count, format_list
from babblekit.settings import PhonesSettings

_CLUSTERING_DESCRIPTIONS = {
    "weights": (
        "Phones are clustered by their learned weights or, for the exemplar model, by the mean votes that their test "
        "frames received."
    ),
    "confusions": "Phones are clustered by their rows of the confusion matrix.",
}


def build_curves_section(tables: Tables, phones: Sequence[Phone]) -> Section | None:
    """Build the section on the learning curves, or return None if they were not computed."""
    if "curve_minutes" not in tables:
        return None
    panels = [
        _build_minutes_panel(speaker, rows) for speaker, rows in group_by_train_speaker(tables["curve_minutes"]).items()
    ]
    if "curve_seconds" in tables:
        for speaker, rows in group_by_train_speaker(tables["curve_seconds"]).items():
            panels.append(_build_seconds_panel(speaker, rows))
    if "curve_speakers" in tables:
        for speaker, rows in tables["curve_speakers"].groupby("test_speaker", sort=False):
            panels.append(_build_speakers_panel(speaker, rows))

    features = tables["curve_minutes"]["features"].iloc[0]
    parts: list[str | Figure | Table] = [
        f"The curves use the features of the step `{features}` ({STEP_PHRASES[features]}), without self-training, and "
        f"at most {CURVE_TEST_MINUTES} minutes of test speech. In the curve over minutes, only the amount of labelled "
        "speech varies: the speaker normalisation is always estimated from all of the training speech.",
        build_panel_figure(
            "learning_curves", "Frame accuracy as a function of the amount of training or adaptation data.", panels
        ),
    ]
    recall_by_speaker = group_by_train_speaker(select_rows(tables["curve_phones"], learner="wh_expanded"))
    for figure_number, (speaker, rows) in enumerate(recall_by_speaker.items(), 1):
        parts.append(_build_recall_heat_map(f"first_phones_{figure_number}", speaker, rows, phones))
    return Section("Learning curves", parts)


def _build_minutes_panel(train_speaker: str, rows: pd.DataFrame) -> Panel:
    title = f"Trained and tested on {train_speaker}"
    points = build_learner_points(rows, rows["minutes"])
    return Panel(title, points, MINUTES_AXIS_LABEL, ACCURACY_AXIS_LABEL, connect_points=True, log_x=True)


def _build_seconds_panel(train_speaker: str, rows: pd.DataFrame) -> Panel:
    """Plot the mean accuracy over new speakers, at the amounts of adaptation speech that they all have."""
    # The total amount differs between speakers, so each speaker's last point is pooled under "all".
    is_last_point = rows["seconds"] == rows.groupby("test_speaker")["seconds"].transform("max")
    groups = rows.assign(seconds=rows["seconds"].mask(is_last_point, np.inf)).groupby(["learner", "seconds"])
    means = groups["accuracy"].agg(accuracy="mean", speaker_count="size")
    means = means[means["speaker_count"] == means["speaker_count"].max()].reset_index()
    tick_labels = means["seconds"].map(lambda seconds: f"{seconds:g}" if seconds < np.inf else "all")
    title = f"Trained on {train_speaker}, tested on {format_list(rows['test_speaker'].unique(), 1)}"
    points = build_learner_points(means, tick_labels)
    return Panel(title, points, "Seconds of adaptation speech", ACCURACY_AXIS_LABEL, connect_points=True)


def _build_speakers_panel(test_speaker: str, rows: pd.DataFrame) -> Panel:
    title = f"Trained on {rows['minutes'].iloc[0]:.2g} min of other speakers, tested on {test_speaker}"
    points = build_learner_points(rows, rows["speakers"])
    return Panel(title, points, "Number of training speakers", ACCURACY_AXIS_LABEL, connect_points=True)


def _build_recall_heat_map(name: str, train_speaker: str, rows: pd.DataFrame, phones: Sequence[Phone]) -> Figure:
    recall = 100 * rows.pivot(index="minutes", columns="phone", values="recall").rename(index="{:.2g}".format)
    test_phones = [phone for phone in phones if phone.label in recall]
    return Figure(
        name,
        f"Recall of each phone of {train_speaker} by expanded Widrow-Hoff, as the amount of training speech grows. "
        "The phones that are learned first are those whose columns darken nearest the bottom.",
        partial(
            phone_charts.draw_heat_map,
            table=recall,
            phones=test_phones,
            ylabel="Training minutes",
            colour_bar_label="Recall (%)",
        ),
    )


def build_consistency_section(settings: PhonesSettings, tables: Tables, phones: Sequence[Phone]) -> Section | None:
    """Build the section on consistency between training sessions, or return None if that test was not run."""
    if "consistency" not in tables:
        return None
    accuracy_panels = [
        Panel(
            speaker, build_learner_points(rows, rows["words"].map(TEST_WORD_LABELS)), "Test items", ACCURACY_AXIS_LABEL
        )
        for speaker, rows in group_by_train_speaker(tables["consistency_sessions"]).items()
    ]
    mean_mad = tables["consistency_mad"].groupby(["learner", "phone"], sort=False)["mad"].mean().reset_index()
    mad_points = mean_mad.rename(columns={"learner": "series", "phone": "x", "mad": "y"})
    return Section(
        "Consistency",
        [
            f"In each of {settings.sessions} independent sessions, the learners were trained on a different sample of "
            f"words. The sample was presented {format_count(settings.repeats, 'time')}, in a new random order each "
            f"time and with Gaussian noise of {settings.noise:g} standard deviations added to half of the frames. The "
            "learners were tested on training tokens, which are trivial for the exemplar model; on new tokens of the "
            "training words, where the corpus has any; and on new words.",
            build_panel_figure(
                "consistency", "Frame accuracy on each type of test item. Each point is one session.", accuracy_panels
            ),
            build_panel_figure(
                "consistency_phones",
                "Variation of each phone's precision between sessions, with training tokens and new words pooled.",
                [Panel("", mad_points, "Phone", MAD_AXIS_LABEL, phones=phones)],
            ),
            _build_word_count_table(tables["consistency_words"]),
        ],
    )


def _build_word_count_table(words: pd.DataFrame) -> Table:
    role_titles = {"train": "Training words"}
    role_titles |= {role: label.replace("\n", " ") for role, label in TEST_WORD_LABELS.items()}
    counts = words.groupby(["train_speaker", "session", "role"], sort=False).size().unstack(fill_value=0)
    counts = counts.reindex(columns=list(role_titles), fill_value=0).rename(columns=role_titles)
    counts = counts.rename_axis(["Speaker", "Session"]).reset_index()
    return Table("Number of words in each session", counts, "consistency_words", collapsed=True)


def build_clusters_section(
    settings: PhonesSettings, tables: Tables, phones: Sequence[Phone], trees: Sequence[PhoneTree]
) -> Section | None:
    """Build the section on the hierarchical clustering of phones, or return None if there are no `trees`."""
    if not trees:
        return None
    parts: list[str | Figure | Table] = [
        f"{_CLUSTERING_DESCRIPTIONS[settings.cluster_by]} Each cluster is labelled with its approximately unbiased "
        "p-value (AU, left, bold from 95) and its bootstrap probability (BP, right), in percent. Both come from "
        "resampling the features, so they do not show whether a cluster generalises to other speech. For that, see "
        "its support over resampled recordings in the table."
    ]
    if "mantel" in tables:
        parts.append(_build_mantel_table(tables["mantel"]))
    for figure_number, speaker in enumerate(dict.fromkeys(tree.train_speaker for tree in trees), 1):
        speaker_trees = [tree for tree in trees if tree.train_speaker == speaker]
        edges = select_rows(tables["clusters"], train_speaker=speaker)
        parts.append(_build_dendrogram_figure(f"dendrograms_{figure_number}", speaker, speaker_trees, edges, phones))
    parts.append(_build_support_table(tables["clusters"]))
    return Section("Phone clusters", parts)


def _build_dendrogram_figure(
    name: str, train_speaker: str, trees: Sequence[PhoneTree], edges: pd.DataFrame, phones: Sequence[Phone]
) -> Figure:
    phones_by_label = {phone.label: phone for phone in phones}
    dendrograms = {
        LEARNER_LABELS[tree.learner]: (
            np.array(tree.linkage),
            select_rows(edges, learner=tree.learner),
            [phones_by_label[label] for label in tree.labels],
        )
        for tree in trees
    }
    caption = f"Hierarchical clustering (Ward's method) of the phones learned from {train_speaker}, coloured by class."
    return Figure(name, caption, partial(phone_charts.draw_dendrograms, trees=dendrograms))


def _build_mantel_table(rows: pd.DataFrame) -> Table:
    columns = {
        "Speaker": rows["train_speaker"],
        "Learner": rows["learner"].map(LEARNER_LABELS),
        "Distances": rows["distances"],
        "Phones": rows["phones"],
        "r": rows["r"].map("{:.2f}".format, na_action="ignore"),
        "p": rows["p"].map("{:.4f}".format, na_action="ignore"),
    }
    caption = "Correlation with phonetic feature distances (Mantel test)"
    return Table(caption, pd.DataFrame(columns), "mantel", collapsed=True)


def _build_support_table(edges: pd.DataFrame) -> Table:
    columns = {
        "Speaker": edges["train_speaker"],
        "Learner": edges["learner"].map(LEARNER_LABELS),
        "Phones": edges["members"],
        "AU": 100 * edges["au"],
        "BP": 100 * edges["bp"],
        "Resampled recordings": 100 * edges["recordings"],
    }
    return Table("Support for each cluster (%)", pd.DataFrame(columns), "clusters", collapsed=True)


def build_quantile_models_section(tables: Tables, phones: Sequence[Phone]) -> Section | None:
    """Build the section on the Bayesian median regressions, or return None if none was fitted."""
    if "model_effects" not in tables:
        return None
    effects = tables["model_effects"]
    parameters = tables["model_parameters"]
    formulas = format_list(
        f"`{MODEL_FORMULAS[model]}` ({MODEL_LABELS[model].lower()})" for model in effects["model"].unique()
    )
    return Section(
        "Quantile models",
        [
            "These are the Bayesian mixed-effects median regressions of Milin et al. (2020), with the default priors "
            f"of brms: {formulas}. The largest R-hat is {parameters['rhat'].max():.3f}, and the smallest effective "
            f"sample size is {parameters['ess_bulk'].min():,.0f}. An evidence ratio is the posterior odds that a "
            "contrast is above zero.",
            _build_effects_figure(effects, len(phones)),
            _build_contrast_table(tables["model_contrasts"]),
            _build_parameter_table(parameters),
        ],
    )


def _build_effects_figure(effects: pd.DataFrame, phone_count: int) -> Figure:
    """Plot the conditional effects of each model, with the fits at the fixed and tuned rates in one panel."""
    is_tuned = (effects["rate"] == "chosen") & (effects["learner"] != "mbl")
    series = effects["learner"].mask(is_tuned, effects["learner"] + "_tuned")
    # The exemplar model has no learning rate but appears in both fits, so only its first estimate is drawn.
    points = effects.assign(series=series, x=effects["train_speaker"], y=effects["estimate"])
    points = points.drop_duplicates(["model", "train_speaker", "series", "input"])
    panels = []
    for model, rows in points.groupby("model", sort=False):
        title = MODEL_LABELS[model]
        x_label = "Training speaker"
        if model == "same_speaker":
            rows = rows.assign(x=rows["train_speaker"] + "\n" + rows["input"].map(INPUT_LABELS))
            x_label = "Training speaker and input"
        if model == "mad":
            panels.append(Panel(title, rows, x_label, MAD_AXIS_LABEL))
        else:
            panels.append(Panel(title, rows, x_label, "Median precision (%)", {CHANCE_LABEL: 100 / phone_count}))
    return build_panel_figure("conditional_effects", "Conditional effects, with 95% credible intervals.", panels)


def _build_fit_columns(rows: pd.DataFrame) -> dict[str, pd.Series]:
    return {
        "Model": rows["model"].map(MODEL_LABELS),
        "Speaker": rows["train_speaker"],
        "Learning rate": rows["rate"].map(RATE_LABELS),
    }


def _build_contrast_table(contrasts: pd.DataFrame) -> Table:
    columns = _build_fit_columns(contrasts) | {
        "Contrast": contrasts["contrast"].str.replace("memory", "exemplar model"),
        "Estimate": contrasts["estimate"],
        "5%": contrasts["low"],
        "95%": contrasts["high"],
        "Evidence ratio": contrasts["evidence_ratio"].map(lambda ratio: f"{ratio:,.2f}" if ratio < np.inf else "∞"),
    }
    return Table("Contrasts, in percentage points", pd.DataFrame(columns), "model_contrasts", collapsed=True)


def _build_parameter_table(parameters: pd.DataFrame) -> Table:
    columns = _build_fit_columns(parameters) | {
        "Parameter": parameters["parameter"],
        "Mean": parameters["mean"],
        "SD": parameters["sd"],
        "Effective sample size": parameters["ess_bulk"].fillna(0).astype(int),
        "R-hat": parameters["rhat"].map("{:.3f}".format),
    }
    return Table("Posterior summaries of the parameters", pd.DataFrame(columns), "model_parameters", collapsed=True)
