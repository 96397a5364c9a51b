"""Open a study's corpus and ear, and list what the corpus holds."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from babblekit.corpus import phonetics
from babblekit.corpus.corpus import Corpus, select_by_name
from babblekit.corpus.duplicates import link_duplicates
from babblekit.corpus.records import Problem, Recording
from babblekit.errors import BabblekitError
from babblekit.report.pages.problems import add_problems
from babblekit.report.result import Result
from babblekit.runtime.context import RunContext
from babblekit.settings import AbxSettings, CheckSettings, ClipSettings, UtteranceSelectionSettings

if TYPE_CHECKING:
    from babblekit.ear.ear import Ear


def read_corpus(settings: CheckSettings, context: RunContext) -> Corpus:
    """Return the corpus of `settings`, with only the recordings that they select."""
    options: dict[str, Any] = {"tier": settings.tier, "map": settings.map, "skip_bad": settings.skip_bad}
    options["require_phones"] = _needs_phones(settings)
    corpus = Corpus(settings.corpus, **options, jobs=context.jobs, progress=context.progress)
    corpus.recordings = select_by_name(corpus.recordings, settings.recording)
    return corpus


def _needs_phones(settings: CheckSettings) -> bool:
    """Return whether a study can't run without phones, or the user has chosen a phone tier for it."""
    if settings.tier is not None:
        return True
    if isinstance(settings, AbxSettings):
        return settings.items is None
    if isinstance(settings, ClipSettings):
        return bool(getattr(settings, "probe", None))
    return not isinstance(settings, UtteranceSelectionSettings)


def open_corpus(settings: CheckSettings, context: RunContext) -> Corpus:
    """Return the corpus for a study that holds data out, with its duplicate recordings linked."""
    corpus = read_corpus(settings, context)
    for duplicate in link_duplicates(corpus):
        cause = f"its samples are those of {(duplicate.original or duplicate).name}, so both count as one sentence"
        corpus.problems.append(Problem("note", duplicate.audio.path, cause))
    return corpus


def find_training_recordings(models: Iterable[Any], recordings: Sequence[Recording]) -> set[Recording]:
    """Return the recordings whose audio an ear among `models` was trained on. Other models keep no record."""
    matches = set()
    for model in models:
        if training_audio := getattr(model, "training_audio", None):
            matches |= training_audio.find_matches(recording.audio for recording in recordings)
    originals = {recording.original or recording for recording in recordings if recording.audio in matches}
    return {recording for recording in recordings if (recording.original or recording) in originals}


def load_ear(directory: os.PathLike[str] | None, features: Sequence[str] = ()) -> "Ear | None":
    """Return the ear in `directory`. Without a directory, return None unless `features` need an ear."""
    if directory is None:
        if dependent_features := [name for name in features if name in ("ear", "untrained")]:
            raise BabblekitError(
                f"The features {dependent_features[0]!r} need an ear. Add --ear RUN, from `babblekit listen`."
            )
        return None
    from babblekit.ear.ear import Ear  # imports PyTorch

    return Ear.load(directory)


def list_speakers(corpus: Corpus) -> list[dict[str, Any]]:
    """Return a row for each speaker, with their recording count, and seconds of audio and of phones."""
    rows: dict[str, dict[str, Any]] = {}
    for recording in corpus:
        for speaker, phone_seconds in (recording.speakers or {recording.speaker: 0.0}).items():
            row = rows.setdefault(speaker, {"speaker": speaker, "recordings": 0, "seconds": 0.0, "phone_seconds": 0.0})
            row["recordings"] += 1
            row["seconds"] += recording.duration
            row["phone_seconds"] += phone_seconds
    return [rows[speaker] for speaker in sorted(rows)]


def list_phones(corpus: Corpus) -> list[dict[str, Any]]:
    """Return a row for each phone, with its IPA symbol, its class and its number of segments."""
    counts = corpus.phones
    return [
        {"phone": phone.label, "ipa": phone.ipa, "class": phone.kind, "segments": counts[phone.label]}
        for phone in phonetics.describe_phones(counts)
    ]


def add_corpus_record(result: Result, corpus: Corpus) -> Result:
    """Add the corpus's problems and its digest to `result`, and return `result`."""
    result.input_digest = corpus.hash_content()
    return add_problems(result, corpus.problems)
