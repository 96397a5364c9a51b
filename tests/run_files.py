"""Small experiments and results, and snapshots of what a run wrote."""

import pandas as pd

from babblekit.report.result import Result
from babblekit.studies.registry import STUDIES

TINY_SEARCH = 'study = "search"\npopulation = 4\ngenerations = 2\ncooing = 1\n'


def write_experiment(directory, corpus, text, header=TINY_SEARCH):
    path = directory / "experiment.toml"
    path.write_text(f"corpus = '{corpus}'\n{header}{text}", encoding="utf-8")
    return path


def create_result(study, corpus, finding="first", **options):
    settings = STUDIES[study].settings_class.from_user_values({"corpus": corpus, **options})
    tables = {"t": pd.DataFrame({"a": [1]})}
    return Result(title="Title", subtitle="", settings=settings, findings=[finding], tables=tables)


def read_files(directory, pattern="*"):
    """Return the content of each file under `directory` by relative path, except the lock file."""
    paths = (path for path in directory.rglob(pattern) if path.is_file() and path.name != "running")
    return {path.relative_to(directory): path.read_bytes() for path in paths}
