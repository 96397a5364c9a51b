import numpy as np
import pandas as pd
import pytest
import reference
from scipy import stats

import babblekit as bk

SMALL_DATA = pd.DataFrame(
    {"y": [1.0, 2, 4, 3, 7, 5], "factor": list("aabbcc"), "incomplete": [1, 2, None, 4, 5, 6], "constant": 0.0}
)


@pytest.fixture(scope="module")
def table1_fit(shared_directory):
    """The model of the success rates in Table 1 of Milin et al. (2020)."""
    table = pd.read_csv(shared_directory / "oracles/table1.csv").drop(columns="sampling_probability")
    data = table.melt("phone", value_name="Success")
    input_names, model_names = data["variable"].str.split("_", expand=True).T.to_numpy()
    data["Model"] = pd.Categorical([name.upper() for name in model_names], ["MBL", "WH", "TD"])
    data["Input"] = pd.Categorical([name.title() for name in input_names], ["Raw", "Gaussian"])
    return bk.quantile_regression("Success ~ Model * Input + (1 | phone)", data, draws=10_000)


@pytest.mark.slow
def test_quantile_regression_matches_the_posterior_of_brms(shared_directory, table1_fit):
    expected = pd.read_csv(shared_directory / "oracles/brms_table1_posterior.csv", index_col=0)

    summary = table1_fit.summary()

    summary.index = summary.index.str.replace(r"__Intercept|,Intercept\]", "", regex=True).str.replace("[", "_")
    summary = summary.loc[expected.index]
    monte_carlo_errors = np.hypot(expected["mcse_mean"], summary["sd"] / np.sqrt(summary["ess_bulk"]))
    assert (np.abs(summary["mean"] - expected["mean"]) < 4 * monte_carlo_errors).all()
    np.testing.assert_allclose(summary["sd"], expected["sd"], rtol=0.03)
    assert summary["rhat"].max() < 1.005


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("mbl_gt_ecl", {"Model": "MBL"}, {"Model": ["WH", "TD"]}),
        ("mbl_gt_td_gaussian", {"Model": "MBL", "Input": "Gaussian"}, {"Model": "TD", "Input": "Gaussian"}),
    ],
)
def test_contrast_matches_brms(shared_directory, table1_fit, name, first, second):
    oracle = pd.read_csv(shared_directory / "oracles/brms_table1_contrasts.csv").query("form == 'cell_means'")
    expected = oracle.set_index("contrast").loc[name, ["estimate", "q5", "q95"]].astype(float)

    contrast = table1_fit.contrast(first, second)

    np.testing.assert_allclose(contrast[["estimate", "low", "high"]], expected, atol=0.1)


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.8])
def test_quantile_regression_matches_numerical_integration_of_the_posterior(quantile):
    y = np.random.default_rng(0).exponential(8, 12)
    prior_location = round(np.median(y), 1)
    prior_scale = max(2.5, round(stats.median_abs_deviation(y, scale="normal"), 1))
    expected = reference.integrate_quantile_posterior(y, quantile, prior_location, prior_scale)

    fit = bk.quantile_regression("y ~ 1", pd.DataFrame({"y": y}), quantile, draws=20_000)

    np.testing.assert_allclose(fit.draws.mean(), expected, atol=0.06)


def test_quantile_regression_recovers_crossed_intercepts_and_a_slope():
    rng = np.random.default_rng(0)
    row_count = 900
    a_levels = rng.integers(30, size=row_count)
    b_levels = rng.integers(8, size=row_count)
    x = rng.normal(size=row_count)
    a_effects = rng.normal(0, 4, 30)
    b_effects = rng.normal(0, 2, 8)
    y = 3 * x + a_effects[a_levels] + b_effects[b_levels] + rng.laplace(size=row_count)
    data = pd.DataFrame({"a": a_levels, "b": b_levels, "x": x, "unrelated": np.arange(row_count) % 6, "y": y})

    fit = bk.quantile_regression("y ~ x + (1|b) + (1|a) + (1|unrelated)", data, draws=500)

    means = fit.draws.mean()
    assert means["b_x"] == pytest.approx(3, abs=0.15)
    assert means["sd_unrelated__Intercept"] < 0.3
    assert np.corrcoef(means.filter(like="r_a["), a_effects)[0, 1] > 0.99
    assert np.corrcoef(means.filter(like="r_b["), b_effects)[0, 1] > 0.99
    assert fit.summary(levels=False)["rhat"].max() < 1.03
    predictions = fit.predict(pd.DataFrame({"x": [0, 2]}))
    np.testing.assert_allclose(predictions[:, 1], fit.draws["b_Intercept"] + 2 * fit.draws["b_x"])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ z", "no column 'z'"),
        ("y ~ incomplete", "missing"),
        ("y ~ (factor|factor)", "slopes"),
        ("factor ~ y", "numeric"),
        ("y ~ constant", "not identifiable"),
        ("y ~ factor +", "read"),
        ("constant ~ factor", "exactly"),
    ],
)
def test_quantile_regression_rejects_an_invalid_model(formula, message):
    with pytest.raises(bk.BabblekitError, match=message):
        bk.quantile_regression(formula, SMALL_DATA)


@pytest.mark.parametrize(("name", "value"), [("quantile", 1), ("chains", 0), ("draws", 7), ("warmup", -1)])
def test_quantile_regression_names_the_argument_that_is_out_of_range(name, value):
    with pytest.raises(bk.BabblekitError, match=f"^{name} must be .*; got {value}"):
        bk.quantile_regression("y ~ factor", SMALL_DATA, **{name: value})


def test_quantile_regression_draws_are_determined_by_the_seed():
    def sample_draws(seed):
        return bk.quantile_regression("y ~ factor", SMALL_DATA, seed=seed, draws=20).draws

    assert sample_draws(1).equals(sample_draws(1))
    assert not sample_draws(1).equals(sample_draws(2))


def test_predict_rejects_an_unknown_level():
    fit = bk.quantile_regression("y ~ factor", SMALL_DATA, draws=20)
    with pytest.raises(bk.BabblekitError, match="no level 'd'"):
        fit.predict({"factor": ["d"]})
