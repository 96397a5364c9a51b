"""`babblekit demo`: small runs of `grow`, `imitate` and `phones` on the corpus inside the package."""

from importlib import resources

import pandas as pd

from babblekit.report.pages.demo import build_imitation_report, build_report
from babblekit.report.result import Result
from babblekit.runtime.context import RunContext
from babblekit.settings import DemoSettings
from babblekit.studies.registry import run_study

_GROW_SETTINGS = {"tries": 1600, "ear_steps": 40, "vocalisations": 40}
_PHONES_SETTINGS = {"repeats": 30, "bootstraps": 200, "resamples": 30, "units": 1024, "train_speaker": ["woman"]}
_IMITATED_RECORDING = "woman/sentence_01.flac"
_IMITATOR_AGES_MONTHS = {"adult": None, "one-year-old": 12}


def run_demo(settings: DemoSettings, context: RunContext) -> Result:
    """Simulate an infant's first year, imitate one sentence and run the phone study, or do `settings.only` of these."""
    corpus_directory = resources.files("babblekit") / "data" / "demo"
    common_settings = {"corpus": str(corpus_directory), "seed": settings.seed}
    results = []
    if settings.only in (None, "grow"):
        results.append(run_study("grow", common_settings | _GROW_SETTINGS, context))
    if settings.only in (None, "imitate"):
        results.append(_run_imitations(str(corpus_directory / _IMITATED_RECORDING), settings.seed, context))
    if settings.only in (None, "phones"):
        results.append(run_study("phones", common_settings | _PHONES_SETTINGS, context))
    return build_report(settings, results)


def _run_imitations(audio_path: str, seed: int, context: RunContext) -> Result:
    """Imitate one recording with each imitator, and combine the results. File names get the imitator as a suffix."""
    results = {
        imitator: run_study("imitate", {"audio": audio_path, "age": age, "include_audio": True, "seed": seed}, context)
        for imitator, age in _IMITATOR_AGES_MONTHS.items()
    }
    tables = [result.tables["imitations"].assign(imitator=imitator) for imitator, result in results.items()]
    files = {
        path.replace(".", f"-{imitator}."): content
        for imitator, result in results.items()
        for path, content in result.files.items()
    }
    return build_imitation_report(results, pd.concat(tables, ignore_index=True), files)
