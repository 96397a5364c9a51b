"""The studies as Python functions: one for each command, with the command's options as keywords.

Each returns a `Result` and writes nothing; `babblekit.runs.save` writes a result as a run directory.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from babblekit.runtime.context import RunContext
from babblekit.runtime.parallel import ProgressCallback, ignore_progress
from babblekit.studies.registry import run_study

if TYPE_CHECKING:
    from babblekit.corpus.corpus import Corpus
    from babblekit.frames import Representation
    from babblekit.report.result import Result

PathLike = str | os.PathLike[str]


def demo(*, jobs: int | None = None, progress: ProgressCallback = ignore_progress, **options: Any) -> Result:
    """Run `grow`, `imitate` and `phones` at a small size on the bundled corpus of synthetic voices.

    Args:
        jobs: The number of cores to use, or None for all.
        progress: Called with the name of a stage, its finished steps and its total steps.
        **options: The options of `babblekit demo`, with underscores.
    """
    return run_study("demo", options, RunContext(jobs, progress))


def check(
    corpus: PathLike | Corpus, *, jobs: int | None = None, progress: ProgressCallback = ignore_progress, **options: Any
) -> Result:
    """Describe a corpus. Broken files are listed in the table `problems`, and raise no error.

    Args:
        corpus: A directory of recordings, or a `Corpus`.
        jobs: The number of cores to use, or None for all.
        progress: Called with the name of a stage, its finished steps and its total steps.
        **options: The options of `babblekit check`, with underscores.
    """
    return run_study("check", {"corpus": corpus, **options}, RunContext(jobs, progress))


def align(
    corpus: PathLike | Corpus, *, jobs: int | None = None, progress: ProgressCallback = ignore_progress, **options: Any
) -> Result:
    """Force-align transcripts in any language with their recordings. The saved result is a labelled corpus.

    Args:
        corpus: A directory of recordings, or a `Corpus`.
        jobs: The number of cores to use, or None for all.
        progress: Called with the name of a stage, its finished steps and its total steps.
        **options: The options of `babblekit align`, with underscores.
    """
    return run_study("align", {"corpus": corpus, **options}, RunContext(jobs, progress))


def phones(
    corpus: PathLike | Corpus, *, jobs: int | None = None, progress: ProgressCallback = ignore_progress, **options: Any
) -> Result:
    """Train and test phone classifiers on a labelled corpus, as in Milin, Tucker & Divjak (2020).

    Args:
        corpus: A directory of recordings, or a `Corpus`.
        jobs: The number of cores to use, or None for all.
        progress: Called with the name of a stage, its finished steps and its total steps.
        **options: The options of `babblekit phones`, with underscores.
    """
    return run_study("phones", {"corpus": corpus, **options}, RunContext(jobs, progress))


def listen(
    corpus: PathLike | Corpus, *, jobs: int | None = None, progress: ProgressCallback = ignore_progress, **options: Any
) -> Result:
    """Train an ear on recordings, without labels. The saved result holds the ear.

    Args:
        corpus: A directory of recordings, or a `Corpus`.
        jobs: The number of cores to use, or None for all.
        progress: Called with the name of a stage, its finished steps and its total steps.
        **options: The options of `babblekit listen`, with underscores.
    """
    return run_study("listen", {"corpus": corpus, **options}, RunContext(jobs, progress))


def abx(
    corpus: PathLike | Corpus,
    *,
    representations: Mapping[str, Representation] | None = None,
    jobs: int | None = None,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> Result:
    """Score the ABX phone discrimination of representations, within and across speakers.

    Args:
        corpus: A directory of recordings, or a `Corpus`.
        representations: Your own, by name. They must already be fitted.
        jobs: The number of cores to use, or None for all.
        progress: Called with the name of a stage, its finished steps and its total steps.
        **options: The options of `babblekit abx`, with underscores.
    """
    return run_study("abx", {"corpus": corpus, **options}, RunContext(jobs, progress), representations=representations)


def imitate(
    audio: PathLike | Sequence[PathLike],
    *,
    jobs: int | None = None,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> Result:
    """Imitate recordings with an articulatory synthesiser.

    Args:
        audio: Audio files, or directories of them.
        jobs: The number of cores to use, or None for all.
        progress: Called with the name of a stage, its finished steps and its total steps.
        **options: The options of `babblekit imitate`, with underscores.
    """
    return run_study("imitate", {"audio": audio, **options}, RunContext(jobs, progress))


def classify(
    audio: PathLike | Sequence[PathLike],
    *,
    jobs: int | None = None,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> Result:
    """Classify each audio file as one vocalisation: silent, coo, marginal or canonical.

    Args:
        audio: Audio files, or directories of them.
        jobs: The number of cores to use, or None for all.
        progress: Called with the name of a stage, its finished steps and its total steps.
        **options: The options of `babblekit classify`, with underscores.
    """
    return run_study("classify", {"audio": audio, **options}, RunContext(jobs, progress))


def grow(
    corpus: PathLike | Corpus, *, jobs: int | None = None, progress: ProgressCallback = ignore_progress, **options: Any
) -> Result:
    """Train the infant of Strange (2019) on recordings. The saved result holds the infant of every month.

    Args:
        corpus: A directory of recordings, or a `Corpus`.
        jobs: The number of cores to use, or None for all.
        progress: Called with the name of a stage, its finished steps and its total steps.
        **options: The options of `babblekit grow`, with underscores.
    """
    return run_study("grow", {"corpus": corpus, **options}, RunContext(jobs, progress))


def compare(
    corpus: PathLike | Corpus,
    *,
    representations: Mapping[str, Representation] | None = None,
    learners: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> Result:
    """Evaluate acoustic, auditory and motor representations on the same tests of phone structure.

    Args:
        corpus: A directory of recordings, or a `Corpus`.
        representations: Your own, by name. They are fitted here to the recordings that are not scored.
        learners: Your own scikit-learn classifiers, by name.
        jobs: The number of cores to use, or None for all.
        progress: Called with the name of a stage, its finished steps and its total steps.
        **options: The options of `babblekit compare`, with underscores.
    """
    return run_study(
        "compare",
        {"corpus": corpus, **options},
        RunContext(jobs, progress),
        representations=representations,
        learners=learners,
    )


def embed(
    corpus: PathLike | Corpus, *, jobs: int | None = None, progress: ProgressCallback = ignore_progress, **options: Any
) -> Result:
    """Train a spectrogram autoencoder of Strange (2019), and probe it for clusters of phones.

    Args:
        corpus: A directory of recordings, or a `Corpus`.
        jobs: The number of cores to use, or None for all.
        progress: Called with the name of a stage, its finished steps and its total steps.
        **options: The options of `babblekit embed`, with underscores.
    """
    return run_study("embed", {"corpus": corpus, **options}, RunContext(jobs, progress))


def search(
    corpus: PathLike | Corpus, *, jobs: int | None = None, progress: ProgressCallback = ignore_progress, **options: Any
) -> Result:
    """Evolve an utterance toward a clip of the corpus with the genetic algorithm of Strange (2019).

    Args:
        corpus: A directory of recordings, or a `Corpus`.
        jobs: The number of cores to use, or None for all.
        progress: Called with the name of a stage, its finished steps and its total steps.
        **options: The options of `babblekit search`, with underscores.
    """
    return run_study("search", {"corpus": corpus, **options}, RunContext(jobs, progress))
