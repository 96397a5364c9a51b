"""The display names and plot styles of the values in the phone study's tables."""

from babblekit.report.charts.plots import SeriesStyle
from babblekit.report.charts.style import BLACK, BLUE, GREEN, ORANGE, PURPLE

SERIES_STYLES = {
    "mbl": SeriesStyle("Exemplar model (k-NN)", BLUE, "o"),
    "wh": SeriesStyle("Widrow-Hoff, fixed rate", ORANGE, "s", filled=False),
    "wh_tuned": SeriesStyle("Widrow-Hoff, tuned rate", ORANGE, "s"),
    "td": SeriesStyle("Temporal difference, fixed rate", GREEN, "^", filled=False),
    "td_tuned": SeriesStyle("Temporal difference, tuned rate", GREEN, "^"),
    "wh_expanded": SeriesStyle("Expanded Widrow-Hoff", PURPLE, "D"),
    "frequency": SeriesStyle("Phone frequency in training", BLACK, "_"),
}
LEARNER_LABELS = {name: style.label for name, style in SERIES_STYLES.items()}
LEARNER_ABBREVIATIONS = {"mbl": "k-NN", "wh": "WH", "td": "TD"}
RATE_LABELS = {"fixed": "fixed", "chosen": "tuned"}
INPUT_LABELS = {"raw": "Raw", "shuffled": "Shuffled", "gaussian": "Gaussian", "guesses": "Self-training"}
STEP_LABELS = {
    "mfcc": "MFCC",
    "mfcc_sample": "MFCC",
    "normalised": "+ CMVN",
    "warped": "+ VTLN",
    "context": "+ context",
    "ear": "Trained ear",
    "guesses": "+ self-training",
}
STEP_PHRASES = {
    "mfcc": "MFCCs",
    "mfcc_sample": "MFCCs",
    "normalised": "mean and variance normalisation (CMVN)",
    "warped": "vocal tract length normalisation (VTLN)",
    "context": "temporal context",
    "ear": "the trained ear's features",
    "guesses": "self-training",
}
"""The adaptation steps as they are named within a sentence."""
TEST_WORD_LABELS = {
    "same_token": "Training token",
    "new_token": "New token of\na training word",
    "new_word": "New word",
}
MODEL_LABELS = {
    "same_speaker": "Same speaker",
    "new_speaker": "New speaker",
    "consistency": "Consistency",
    "mad": "Variation between sessions",
}

ACCURACY_AXIS_LABEL = "Frame accuracy (%)"
MINUTES_AXIS_LABEL = "Minutes of training speech"
MAD_AXIS_LABEL = "Median absolute deviation (% points)"
CHANCE_LABEL = "Chance (uniform)"
MAJORITY_LABEL = "Most frequent phone"
