"""The experimental conditions of the phone study, by their names in its tables, and row selection by those names.

The study and its report both import this module.
"""

from typing import NamedTuple

import pandas as pd

Tables = dict[str, pd.DataFrame]

PUBLISHED_LEARNERS = ("mbl", "wh", "td")
"""The learners of Milin et al. (2020): the exemplar model (k-NN), Widrow-Hoff and temporal difference."""
DELTA_RULE_LEARNERS = ("wh", "wh_tuned", "td", "td_tuned")
"""Widrow-Hoff and temporal difference, each at the fixed learning rate and at a tuned one."""
REPLICATION_LEARNERS = ("mbl", *DELTA_RULE_LEARNERS)
ADAPTATION_LEARNERS = ("mbl", "wh_tuned", "wh_expanded")

PUBLISHED_INPUTS = ("raw", "gaussian")
"""The training inputs of Milin et al. (2020)."""
SELF_TRAINING = "guesses"
"""The `input` of a learner that was trained further on its pseudo-labels for a new speaker."""

FEATURE_STEPS = ("mfcc", "normalised", "warped", "context", "ear")
"""MFCCs, to which CMVN, VTLN and context stacking are added in turn; and a trained ear, which replaces them all."""
SAMPLED_MFCC = "mfcc_sample"
"""The `features` of the MFCC baseline when the adaptation steps use only a sample of the frames."""

MODEL_FORMULAS = {
    "same_speaker": "success ~ learner*input + (1|phone)",
    "new_speaker": "success ~ learner + (1|phone)",
    "consistency": "success ~ learner + (1|phone) + (1|session)",
    "mad": "mad ~ learner + (1|phone)",
}
"""The four Bayesian median regressions of Milin et al. (2020)."""
MAX_RHAT = 1.01
"""The largest R-hat at which a model counts as converged."""

FRAMES_PER_MINUTE = 6000
CURVE_TEST_MINUTES = 3
"""The amount of test speech for each point of a learning curve."""
LEARNED_RECALL = 0.5
"""The recall from which a phone counts as learned."""


class Condition(NamedTuple):
    """The key columns of the tables `accuracy`, `confusions` and `phone_scores`."""

    test: str
    train_speaker: str
    test_speaker: str
    features: str
    learner: str
    input: str


def get_adaptation_input(learner_name: str) -> str:
    """Return the `input` on which a learner is trained in the adaptation steps. Frame order does not affect k-NN."""
    return "raw" if learner_name == "mbl" else "shuffled"


def select_rows(table: pd.DataFrame, **column_values: object) -> pd.DataFrame:
    """Return the rows in which each named column has the value, or one of the values of a list or tuple."""
    for column, value in column_values.items():
        table = table[table[column].isin(value if isinstance(value, list | tuple) else [value])]
    return table
