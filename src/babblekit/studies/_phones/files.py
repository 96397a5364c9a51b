"""The run's files besides its tables: weight matrices as CSV and phone trees in Newick format."""

import re
from collections.abc import Sequence

from babblekit.features.mfcc import FEATURE_NAMES
from babblekit.report.pages.phones.conditions import Tables
from babblekit.report.pages.phones.records import PhoneTree
from babblekit.report.result import Content
from babblekit.runtime.csv_io import format_csv

_MAX_STEM_LENGTH = 40


def build_files(speaker_names: Sequence[str], tables: Tables, trees: Sequence[PhoneTree]) -> dict[str, Content]:
    """Return the contents of `trees/` and `weights/` for the training speakers `speaker_names`, by relative path.

    A weight matrix has a row for each feature and a column for each phone, as in Milin et al. (2020).
    """
    stems = _create_file_stems(speaker_names)
    files: dict[str, Content] = {
        f"trees/{stems[tree.train_speaker]}-{tree.learner}.nwk": tree.newick + "\n" for tree in trees
    }
    if "weights" in tables:
        for key, rows in tables["weights"].groupby(["train_speaker", "learner", "input"]):
            speaker_name, learner_name, input_type = key
            matrix = rows["weight"].to_numpy().reshape(-1, len(FEATURE_NAMES)).T.tolist()
            header = ["feature", *rows["phone"].unique()]
            lines = ((feature_name, *weights) for feature_name, weights in zip(FEATURE_NAMES, matrix, strict=True))
            files[f"weights/{stems[speaker_name]}-{learner_name}-{input_type}.csv"] = format_csv(header, lines)
    return files


def _create_file_stems(speaker_names: Sequence[str]) -> dict[str, str]:
    """Return a portable file stem for each speaker. All stems are numbered if any two collide, ignoring case."""
    stems = [re.sub(r"\W+", "_", name)[:_MAX_STEM_LENGTH] for name in speaker_names]
    if len({stem.casefold() for stem in stems}) < len(stems):
        stems = [f"{stem}_{suffix}" for suffix, stem in enumerate(stems, 1)]
    return dict(zip(speaker_names, stems, strict=True))
