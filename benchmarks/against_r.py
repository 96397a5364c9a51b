"""`bootstrap_clusters` compared with pvclust, and `quantile_regression` with brms. Needs R with both packages."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import SHARED_DIRECTORY, measure_cpu_seconds, print_comparison

import babblekit as bk

PVCLUST_SCRIPT = """
weights <- read.csv(commandArgs(TRUE)[1])
library(pvclust)
time <- system.time(
  pvclust(weights, method.hclust = "ward.D2", method.dist = "euclidean", nboot = 1000, quiet = TRUE)
)
cat("\\n", time["user.self"] + time["sys.self"])
"""
# Compiling the model is not timed.
BRMS_SCRIPT = """
suppressMessages(library(brms))
if (!dir.exists(rstan::rstan_options("boost_lib"))) rstan::rstan_options(boost_lib = "/usr/include")  # Debian
rates <- read.csv(commandArgs(TRUE)[1])
rates$model <- factor(rates$model, c("mbl", "wh", "td"))
rates$input <- factor(rates$input, c("raw", "gaussian"))
compiled <- brm(bf(success ~ model * input + (1 | phone), quantile = 0.5), rates, asym_laplace(), chains = 0)
time <- system.time(fit <- update(compiled, chains = 4, iter = 2000, cores = 1, refresh = 0, seed = 1))
draws <- posterior::as_draws_array(fit, variable = c("^b_", "^sd_", "^sigma"), regex = TRUE)
cat("\\n", time["user.self"] + time["sys.self"], min(posterior::summarise_draws(draws)$ess_bulk))
"""


def run_r_script(script, table):
    """Run `script` with the path of `table` as its argument, and return the numbers on its last line of output."""
    with tempfile.TemporaryDirectory() as directory:
        table.to_csv(Path(directory, "table.csv"), index=False)
        Path(directory, "script.R").write_text(script)
        process = subprocess.run(["Rscript", "script.R", "table.csv"], cwd=directory, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(process.stderr)
    return [float(field) for field in process.stdout.splitlines()[-1].split()]


def read_success_rates():
    """Read Table 1 of Milin et al. (2020) in long form."""
    table = pd.read_csv(SHARED_DIRECTORY / "oracles/table1.csv").drop(columns="sampling_probability")
    table = table.melt("phone", value_name="success")
    table[["input", "model"]] = table["variable"].str.split("_", expand=True)
    return table.astype(
        {"input": pd.CategoricalDtype(["raw", "gaussian"]), "model": pd.CategoricalDtype(["mbl", "wh", "td"])}
    )


def benchmark_bootstrap_clusters():
    weights = pd.DataFrame(np.random.default_rng(0).normal(size=(39, 40))).add_prefix("p")
    babblekit_seconds = measure_cpu_seconds(lambda: bk.bootstrap_clusters(weights))
    (pvclust_seconds,) = run_r_script(PVCLUST_SCRIPT, weights)
    print_comparison("39 x 40, 10 x 1,000 resamples", babblekit_seconds, {"pvclust": pvclust_seconds})


def benchmark_quantile_regression():
    table = read_success_rates()

    def fit_model():
        return bk.quantile_regression("success ~ model*input + (1|phone)", table)

    babblekit_rate = fit_model().summary(levels=False)["ess_bulk"].min() / measure_cpu_seconds(fit_model)
    brms_seconds, brms_ess = run_r_script(BRMS_SCRIPT, table)
    brms_rate = brms_ess / brms_seconds
    print(
        f"Table 1, minimum bulk ESS per second: babblekit {babblekit_rate:.0f}; brms {brms_rate:.1f} "
        f"({babblekit_rate / brms_rate:.0f}x)"
    )


if __name__ == "__main__":
    benchmark_bootstrap_clusters()
    benchmark_quantile_regression()
