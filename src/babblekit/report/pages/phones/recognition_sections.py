"""The report's sections on phone recognition: the same speaker, a new speaker and speaker adaptation."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from babblekit.corpus.phonetics import Phone
from babblekit.report.charts import phone_charts
from babblekit.report.charts.plots import Panel
from babblekit.report.pages.phones.conditions import (
    ADAPTATION_LEARNERS,
    FRAMES_PER_MINUTE,
    PUBLISHED_INPUTS,
    PUBLISHED_LEARNERS,
    REPLICATION_LEARNERS,
    Tables,
    select_rows,
)
from babblekit.report.pages.phones.labels import (
    ACCURACY_AXIS_LABEL,
    CHANCE_LABEL,
    INPUT_LABELS,
    LEARNER_ABBREVIATIONS,
    LEARNER_LABELS,
    MAJORITY_LABEL,
    MINUTES_AXIS_LABEL,
    STEP_LABELS,
)
from babblekit.report.pages.phones.panels import build_learner_points, build_panel_figure
from babblekit.report.pages.phones.summaries import (
    build_confusion_matrix,
    group_by_train_speaker,
    pool_phone_scores,
    select_adaptation_rows,
    select_replication_rows,
    summarise_accuracy,
)
from babblekit.report.result import Figure, Section, Table
from babblekit.settings import PhonesSettings

_INTERVAL_CAPTION = (
    "Error bars, where the data allow them, are 95% CIs over test recordings or, for a mean of several new speakers, "
    "over speakers."
)
_SCORE_TITLES = {
    "accuracy": "Frame accuracy",
    "mean_precision": "Mean precision",
    "mean_recall": "Mean recall",
    "flat": CHANCE_LABEL,
    "by_frequency": "Chance (by frequency)",
    "commonest": MAJORITY_LABEL,
}


def build_same_speaker_section(settings: PhonesSettings, tables: Tables, phones: Sequence[Phone]) -> Section | None:
    """Build the section on held-out recordings of the training speaker, or return None if that test was not run."""
    accuracy = summarise_accuracy(tables, "same_speaker")
    if accuracy.empty:
        return None
    phone_scores = pool_phone_scores(
        tables, ["learner", "input"], test="same_speaker", features="mfcc", learner=REPLICATION_LEARNERS
    )
    confusions = select_rows(tables["confusions"], test="same_speaker", features="mfcc")
    confusions_by_title = {
        f"{LEARNER_LABELS[learner_name]}: {INPUT_LABELS[input_type]} input": select_rows(
            confusions, learner=learner_name, input=input_type
        )
        for learner_name in (*PUBLISHED_LEARNERS, "wh_tuned")
        for input_type in PUBLISHED_INPUTS
    }
    return Section(
        "Same speaker",
        [
            "The exemplar model (k-NN; memory-based learning in Milin et al., 2020) stores every training frame and "
            "classifies a new frame by the majority vote of its nearest neighbours. Widrow-Hoff stores no frames: "
            "after each one, it adjusts the weight from each acoustic feature to each phone in proportion to its "
            "prediction error. Temporal difference does the same, and also takes into account its prediction for the "
            "next frame.",
            "Each learner was trained on nine tenths of one speaker's recordings, as phone-labelled frames every "
            "10 ms, and tested on the held-out tenth. Raw input is the frames in their original order. Shuffled input "
            f"is the same frames in random order. Gaussian input is {settings.gaussian_points} points sampled around "
            f"each phone's mean. The fixed learning rate is {settings.learning_rate:g}. A tuned rate is the one with "
            "the highest accuracy on a validation set taken from the training recordings.",
            _build_accuracy_figure("same_speaker", accuracy),
            _build_accuracy_table(accuracy),
            "Precision is the proportion of a phone's predictions that were correct, and recall is the proportion of "
            "its frames that were recognised. For a learner that guessed phones in proportion to their frequency, "
            "both would be close to the phone's frequency in training.",
            _build_phone_score_figure(phone_scores, phones),
            _build_precision_table(phone_scores, phones),
            _build_confusion_figure("same_speaker", confusions_by_title, phones),
            _build_training_figure(tables, accuracy["train_speaker"].unique()),
            "Kendall's tau-b measures whether frequent phones are recognised better. Its null distribution assigns "
            "the same predictions to the frames at random. Precision then follows frequency although nothing has "
            "been learned, so only a tau-b above the null interval is informative.",
            _build_tau_table(tables["frequency_tau"]),
        ],
    )


def build_new_speaker_section(tables: Tables, phones: Sequence[Phone]) -> Section | None:
    """Build the section on generalisation to other speakers, or return None if that test was not run."""
    accuracy = summarise_accuracy(tables, "new_speaker")
    if accuracy.empty:
        return None
    confusions = select_rows(tables["confusions"], test="new_speaker")
    confusions_by_title = {
        LEARNER_LABELS[learner_name]: select_rows(confusions, features="mfcc", learner=learner_name, input="raw")
        for learner_name in PUBLISHED_LEARNERS
    }
    if len(step_rows := select_adaptation_rows(accuracy)):
        last_step = step_rows.iloc[-1]
        confusions_by_title[f"{LEARNER_LABELS['wh_expanded']}, after all adaptation steps"] = select_rows(
            confusions, features=last_step["features"], learner="wh_expanded", input=last_step["input"]
        )
    return Section(
        "New speaker",
        [
            "The same learners were tested on other speakers. Recordings with the same name as a training recording "
            "were excluded, because they are taken to contain the same sentence.",
            _build_accuracy_figure("new_speaker", accuracy),
            _build_accuracy_table(accuracy),
            _build_confusion_figure("new_speaker", confusions_by_title, phones),
        ],
    )


def build_adaptation_section(settings: PhonesSettings, tables: Tables) -> Section | None:
    """Build the section on the steps of speaker adaptation, or return None if they were not run."""
    rows_by_test = [
        select_adaptation_rows(summarise_accuracy(tables, test)) for test in ("new_speaker", "same_speaker")
    ]
    rows_by_test = [rows for rows in rows_by_test if not rows.empty]
    if not rows_by_test:
        return None
    panels = []
    for test_rows in rows_by_test:
        for rows in group_by_train_speaker(test_rows).values():
            points = build_learner_points(rows, rows["step"].map(STEP_LABELS).str.replace("+ ", "+\n"))
            panels.append(
                Panel(
                    _format_title(rows), points, "Step", ACCURACY_AXIS_LABEL, _get_baselines(rows), connect_points=True
                )
            )
    parts: list[str | Figure | Table] = [
        "Listeners adapt to a speaker without being given phone labels. Each step here adds to the previous ones: "
        "cepstral mean and variance normalisation (CMVN), vocal tract length normalisation (VTLN) towards the "
        "training speaker, 60 ms of context on each side, and self-training on the learner's most confident "
        "predictions. Adaptation uses recordings that are not in the test set, and none of their labels. The training "
        "speaker needs no VTLN. Expanded Widrow-Hoff applies the same delta rule to "
        f"{settings.units:,} fixed random features. Both error-correction learners are trained on shuffled frames.",
        build_panel_figure(
            "adapting",
            f"Frame accuracy of {len(ADAPTATION_LEARNERS)} learners after each adaptation step. {_INTERVAL_CAPTION}",
            panels,
        ),
        _build_step_table(pd.concat(rows_by_test)),
    ]
    if "voices" in tables:
        parts.append(_build_warp_table(tables["voices"]))
    return Section("Speaker adaptation", parts)


def _format_title(rows: pd.DataFrame) -> str:
    return f"Trained on {rows['train_speaker'].iloc[0]}, tested on {rows['tested_on'].iloc[0]}"


def _get_baselines(rows: pd.DataFrame) -> dict[str, float]:
    return {MAJORITY_LABEL: 100 * rows["commonest"].iloc[0], CHANCE_LABEL: 100 * rows["flat"].iloc[0]}


def _build_accuracy_figure(test: str, accuracy: pd.DataFrame) -> Figure:
    panels = []
    for rows in group_by_train_speaker(select_replication_rows(accuracy)).values():
        points = build_learner_points(rows, rows["input"].map(INPUT_LABELS))
        panels.append(Panel(_format_title(rows), points, "Training input", ACCURACY_AXIS_LABEL, _get_baselines(rows)))
    caption = (
        f"Percentage of test frames classified correctly. {_INTERVAL_CAPTION} The exemplar model has no shuffled "
        "condition, because frame order does not affect it."
    )
    return build_panel_figure(f"accuracy_{test}", caption, panels)


def _build_phone_score_figure(phone_scores: pd.DataFrame, phones: Sequence[Phone]) -> Figure:
    """Plot each phone's precision and recall beside its frequency in training."""
    frequencies = select_rows(phone_scores, learner="mbl", input="raw")
    frequency_points = pd.DataFrame({"series": "frequency", "x": frequencies["phone"], "y": frequencies["train_share"]})
    panels = []
    for input_type in PUBLISHED_INPUTS:
        rows = select_rows(phone_scores, input=input_type)
        title = f"{INPUT_LABELS[input_type]} input"
        for measure in ("precision", "recall"):
            learner_points = pd.DataFrame({"series": rows["learner"], "x": rows["phone"], "y": rows[measure]})
            points = pd.concat([learner_points, frequency_points])
            panels.append(Panel(title, points, "Phone", f"{measure.capitalize()} (%)", phones=phones))
    caption = (
        "Precision and recall of each phone, pooled over speakers. Precision is undefined for a phone that was never "
        "predicted."
    )
    return build_panel_figure("phone_scores", caption, panels, column_count=1)


def _build_training_figure(tables: Tables, train_speakers: Sequence[str]) -> Figure:
    """Plot accuracy against the stopping point, and mean precision against the Gaussian sample size."""
    panels = []
    for speaker in train_speakers:
        stops = select_rows(tables["stopping_points"], train_speaker=speaker)
        sizes = select_rows(tables["gaussian_sizes"], train_speaker=speaker)
        panels += [
            Panel(
                f"{speaker}: stopping point",
                build_learner_points(stops, stops["frames"] / FRAMES_PER_MINUTE),
                MINUTES_AXIS_LABEL,
                ACCURACY_AXIS_LABEL,
                connect_points=True,
            ),
            Panel(
                f"{speaker}: Gaussian sample size",
                build_learner_points(sizes, sizes["points"], "mean_precision"),
                "Points per phone",
                "Mean precision (%)",
                connect_points=True,
                log_x=True,
            ),
        ]
    caption = (
        "Sensitivity of the error-correction learners to the most recent training recordings (left) and to the size "
        "of the Gaussian sample (right)."
    )
    return build_panel_figure("training", caption, panels)


def _build_confusion_figure(test: str, confusions_by_title: dict[str, pd.DataFrame], phones: Sequence[Phone]) -> Figure:
    labels = [phone.label for phone in phones]
    matrices = {title: build_confusion_matrix(rows, labels) for title, rows in confusions_by_title.items()}
    return Figure(
        f"confusions_{test}",
        "Confusion matrices, pooled over speakers. Correct classifications lie on the diagonal.",
        partial(phone_charts.draw_confusions, matrices=matrices, phones=phones),
    )


def _build_accuracy_table(accuracy: pd.DataFrame) -> Table:
    rows = select_replication_rows(accuracy)
    columns = {
        "Trained on": rows["train_speaker"],
        "Learner": rows["learner"].map(LEARNER_LABELS),
        "Input": rows["input"].map(INPUT_LABELS),
        "Learning rate": rows["learning_rate"].map("{:g}".format, na_action="ignore"),
    }
    columns |= {title: 100 * rows[column] for column, title in _SCORE_TITLES.items()}
    return Table("Scores and baselines (%)", pd.DataFrame(columns), "accuracy", collapsed=True)


def _build_precision_table(phone_scores: pd.DataFrame, phones: Sequence[Phone]) -> Table:
    """Build the counterpart of Table 1 of Milin et al. (2020), for the phones that have test frames."""
    frequencies = select_rows(phone_scores, learner="mbl", input="raw").set_index("phone").query("frames > 0")
    test_phones = [phone for phone in phones if phone.label in frequencies.index]
    labels = [phone.label for phone in test_phones]
    columns = {
        "Phone": labels,
        "IPA": [phone.ipa for phone in test_phones],
        "Frequency in training": frequencies["train_share"][labels].to_numpy(),
    }
    for input_type in PUBLISHED_INPUTS:
        for learner_name in PUBLISHED_LEARNERS:
            scores = select_rows(phone_scores, learner=learner_name, input=input_type).set_index("phone")
            title = f"{INPUT_LABELS[input_type]}: {LEARNER_ABBREVIATIONS[learner_name]}"
            columns[title] = scores["precision"][labels].fillna(0).to_numpy()
    caption = "Precision (%) at the fixed learning rate, as in Table 1 of Milin et al. (2020); 0 if never predicted"
    return Table(caption, pd.DataFrame(columns), "phone_scores", collapsed=True)


def _build_tau_table(rows: pd.DataFrame) -> Table:
    columns = {
        "Speaker": rows["train_speaker"],
        "Learner": rows["learner"].map(LEARNER_LABELS),
        "Input": rows["input"].map(INPUT_LABELS),
        "Measure": rows["measure"],
        "Tau-b": rows["tau"].map("{:.2f}".format, na_action="ignore"),
        "Null interval (95%)": [f"{row.null_low:.2f} to {row.null_high:.2f}" for row in rows.itertuples()],
    }
    caption = "Kendall's tau-b between a phone's frequency and its precision or recall"
    return Table(caption, pd.DataFrame(columns), "frequency_tau", collapsed=True)


def _build_step_table(step_rows: pd.DataFrame) -> Table:
    """Tabulate accuracy with a column for each adaptation step."""
    key_columns = {
        "Trained on": step_rows["train_speaker"],
        "Tested on": step_rows["tested_on"],
        "Learner": step_rows["learner"].map(LEARNER_LABELS),
    }
    steps = step_rows["step"].map(STEP_LABELS)
    long_table = pd.DataFrame(key_columns).assign(step=steps, accuracy=100 * step_rows["accuracy"])
    wide_table = long_table.pivot_table("accuracy", index=list(key_columns), columns="step", sort=False)
    wide_table = wide_table[list(steps.unique())].reset_index()
    return Table("Frame accuracy (%) after each step", wide_table, "accuracy", collapsed=True)


def _build_warp_table(rows: pd.DataFrame) -> Table:
    columns = {
        "Trained on": rows["train_speaker"],
        "New speaker": rows["test_speaker"],
        "Adaptation speech (s)": rows["seconds"],
        "VTLN warp factor": rows["warp"].map("{:.2f}".format),
    }
    return Table("Adaptation to each new speaker", pd.DataFrame(columns), "voices", collapsed=True)
