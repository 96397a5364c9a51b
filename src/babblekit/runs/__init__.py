"""Run directories for studies' results, and experiments that consist of many runs."""

from babblekit.runs.directory import run_to_directory, save
from babblekit.runs.experiment_file import list_shipped_experiments, read_experiment
from babblekit.runs.grid import run_experiment

__all__ = ["list_shipped_experiments", "read_experiment", "run_experiment", "run_to_directory", "save"]
