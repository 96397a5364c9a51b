"""The four Bayesian median regressions of Milin et al. (2020), each at the fixed and at the tuned learning rates."""

import pandas as pd

from babblekit.errors import BabblekitError, InsufficientDataError
from babblekit.metrics.quantile import quantile_regression
from babblekit.report.pages.phones.conditions import (
    MAX_RHAT,
    MODEL_FORMULAS,
    PUBLISHED_INPUTS,
    PUBLISHED_LEARNERS,
    REPLICATION_LEARNERS,
    Tables,
    select_rows,
)
from babblekit.studies._phones import training
from babblekit.studies._phones.dataset import StudySetup
from babblekit.studies._phones.tables import compute_session_success_rates, compute_success_rates
from babblekit.studies._phones.training import RowsByTable

LEARNERS_BY_RATE = {"fixed": PUBLISHED_LEARNERS, "chosen": training.TUNED_LEARNERS}

_DRAW_COUNTS = (2000, 10_000)  # the second is a retry: many success rates tied at zero make the chains mix slowly
_DRAWS_PER_WARMUP_DRAW = 5
_MIN_EFFECTIVE_SAMPLE_SIZE = 400

# A contrast is the mean of the design cells that its first element selects, minus that of its second.
_LEARNER_CONTRASTS: dict[str, tuple[dict, dict]] = {
    "memory - error correction": ({"learner": "mbl"}, {"learner": ["wh", "td"]}),
    "TD - WH": ({"learner": "td"}, {"learner": "wh"}),
}
_GAUSSIAN_CONTRASTS: dict[str, tuple[dict, dict]] = {
    "memory - WH, Gaussian": ({"learner": "mbl", "input": "gaussian"}, {"learner": "wh", "input": "gaussian"}),
    "memory - TD, Gaussian": ({"learner": "mbl", "input": "gaussian"}, {"learner": "td", "input": "gaussian"}),
}
_INTERACTION_CONTRAST = (
    pd.DataFrame({"learner": ["wh", "td"], "input": ["gaussian", "raw"]}),
    pd.DataFrame({"learner": ["wh", "td"], "input": ["raw", "gaussian"]}),
)


def prepare_model_data(tables: Tables) -> Tables:
    """Return the observations of each model whose source tables exist, for all training speakers and learners."""
    data_by_model = {}
    if "phone_scores" in tables:
        scores = select_rows(tables["phone_scores"], features="mfcc", learner=REPLICATION_LEARNERS)
        for test, input_types in (("same_speaker", PUBLISHED_INPUTS), ("new_speaker", ("raw",))):
            test_scores = select_rows(scores, test=test, input=input_types)
            data_by_model[test] = compute_success_rates(test_scores, ["train_speaker", "learner", "input"])
    if "consistency" in tables:
        data_by_model["consistency"] = compute_session_success_rates(tables["consistency"])
        data_by_model["mad"] = tables["consistency_mad"]
    return data_by_model


def fit_model(setup: StudySetup, model_name: str, data: pd.DataFrame, speaker_name: str, rate_type: str) -> RowsByTable:
    """Fit one model to one training speaker's results, and sample again for longer if it has not converged.

    Args:
        setup: The source of the seed.
        model_name: A key of `MODEL_FORMULAS`.
        data: The model's table from `prepare_model_data`.
        speaker_name: The training speaker.
        rate_type: A key of `LEARNERS_BY_RATE`.

    Returns:
        Rows of `model_parameters`, `model_contrasts` and `model_effects`.

    Raises:
        InsufficientDataError: If the observations are too few or constant.
    """
    has_input_factor = model_name == "same_speaker"
    data = select_rows(data, train_speaker=speaker_name, learner=LEARNERS_BY_RATE[rate_type])
    data = data.assign(learner=pd.Categorical(data["learner"].str.removesuffix("_tuned"), PUBLISHED_LEARNERS))
    if has_input_factor:
        data = data.assign(input=pd.Categorical(data["input"], PUBLISHED_INPUTS))
    seed = setup.derive_seed("model", model_name, speaker_name, rate_type)
    for draw_count in _DRAW_COUNTS:
        warmup_count = draw_count // _DRAWS_PER_WARMUP_DRAW
        try:
            model = quantile_regression(
                MODEL_FORMULAS[model_name], data, seed=seed, draws=draw_count, warmup=warmup_count
            )
        except BabblekitError:
            raise InsufficientDataError("its success rates are too few, or all equal") from None
        parameters = model.summary(levels=False)
        if parameters["rhat"].max() <= MAX_RHAT and parameters["ess_bulk"].min() >= _MIN_EFFECTIVE_SAMPLE_SIZE:
            break

    contrasts = {name: model.contrast(*cells) for name, cells in _LEARNER_CONTRASTS.items()}
    if has_input_factor:
        contrasts |= {name: model.contrast(*cells) for name, cells in _GAUSSIAN_CONTRASTS.items()}
        interaction = model.contrast(*_INTERACTION_CONTRAST)
        # Each side is a mean of two cells, so the difference between the two gains is twice the contrast.
        interaction[["estimate", "low", "high"]] *= 2
        contrasts["WH's gain from Gaussian input - TD's"] = interaction
    effects = model.conditional_effects().reindex(columns=["learner", "input", "estimate", "low", "high"])
    tables = {
        "model_parameters": parameters.reset_index(),
        "model_contrasts": pd.DataFrame(contrasts).T.rename_axis("contrast").reset_index(),
        "model_effects": effects.astype({"input": object}).fillna({"input": "raw"}),
    }
    key = {"model": model_name, "train_speaker": speaker_name, "rate": rate_type}
    return {name: [key | row for row in table.to_dict("records")] for name, table in tables.items()}
