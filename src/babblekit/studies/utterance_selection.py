"""The first step of `listen` and `grow`: find the utterances in a corpus, and hold some recordings out."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from babblekit.config.ear import EarHyperparameters
from babblekit.corpus.audio_files import open_audio_paths
from babblekit.corpus.corpus import Corpus, raise_on_broken_files
from babblekit.corpus.records import Problem, Recording
from babblekit.ear import vad
from babblekit.ear.frontend import Chain
from babblekit.ear.selection import SelectedUtterance, select_utterances, sum_seconds
from babblekit.errors import FileError
from babblekit.runtime import parallel, seeds
from babblekit.runtime.context import RunContext
from babblekit.settings import UtteranceSelectionSettings

_MAX_STRATUM_SHORTFALL_FACTOR = 3


class UtteranceSplit(NamedTuple):
    """The utterances of a corpus, and which of its recordings are held out.

    Attributes:
        chain: The front end that found the utterances, and reads their waveforms.
        recordings: All recordings, in order of the child's age.
        utterances: The selected utterances of all recordings, held-out ones included.
        rejected_count: The number of voices that were dropped for another at the same time.
        held_out: The recordings that must not be trained on.
    """

    chain: Chain
    recordings: list[Recording]
    utterances: list[SelectedUtterance]
    rejected_count: int
    held_out: set[Recording]


def select_and_split(
    settings: UtteranceSelectionSettings,
    corpus: Corpus,
    context: RunContext,
    get_stratum: Callable[[Recording], int | None] = lambda recording: None,
) -> UtteranceSplit:
    """Find the utterances of `corpus`, and choose the held-out recordings.

    `get_stratum` gives the stratum of a recording, such as its month, or None. Each stratum keeps some training speech.
    """
    if not len(corpus):
        raise FileError(corpus.directory, "every recording is broken", "`babblekit check` lists the causes")
    recordings = sorted(corpus, key=lambda recording: recording.age_months or 0)
    chain = Chain(
        two_ears=settings.ears == "both",
        scene_analysis=settings.scene == "split",
        detector=vad.DETECTORS[settings.attention],
        own_voice=settings.own_voice,
        include_faint_turns=settings.faint_turns,
        config=EarHyperparameters(**{name: getattr(settings, name) for name in EarHyperparameters.model_fields}),
    )
    familiar_recordings = _open_familiar_recordings(settings, corpus, context.jobs)
    utterances, rejected_count = select_utterances(
        chain,
        recordings,
        familiar_recordings,
        jobs=context.jobs,
        progress=context.progress,
        checkpoints=context.checkpoints,
    )
    held_out = _choose_held_out(recordings, utterances, settings, get_stratum)
    return UtteranceSplit(chain, recordings, utterances, rejected_count, held_out)


def _open_familiar_recordings(
    settings: UtteranceSelectionSettings, corpus: Corpus, jobs: int | None
) -> list[Recording]:
    """Open the audio of the setting `familiar`, and add its problems to those of `corpus`."""
    problems: list[Problem] = []
    paths = [str(settings.familiar)] if settings.familiar else []
    audio_by_name = open_audio_paths(paths, problems, jobs, parallel.ignore_progress)
    raise_on_broken_files(problems, settings.skip_bad and bool(audio_by_name))
    corpus.problems += problems
    return [Recording(name, audio, "familiar") for name, audio in audio_by_name.items()]


def _choose_held_out(
    recordings: Sequence[Recording],
    utterances: Sequence[SelectedUtterance],
    settings: UtteranceSelectionSettings,
    get_stratum: Callable[[Recording], int | None],
) -> set[Recording]:
    """Return all recordings of a seeded fraction of the sentences, or none if too little training speech would remain.

    A sentence is skipped if one of its strata would keep less than a third of its expected training speech.
    """
    sentence_ids = {recording: recording.get_sentence_id(recording.speaker) for recording in recordings}
    # The seconds of speech of each sentence in each stratum, and the most that each stratum may lose.
    sentence_seconds: dict[str, dict[int, float]] = {sentence: defaultdict(float) for sentence in sentence_ids.values()}
    available_seconds: dict[int, float] = defaultdict(float)
    max_held_out_fraction = 1 - (1 - settings.unheard) / _MAX_STRATUM_SHORTFALL_FACTOR
    for item in utterances:
        if (stratum := get_stratum(item.recording)) is not None:
            sentence_seconds[sentence_ids[item.recording]][stratum] += item.utterance.seconds
            available_seconds[stratum] += item.utterance.seconds * max_held_out_fraction

    target_count = round(settings.unheard * len(sentence_seconds))
    held_out_sentences: set[str] = set()
    for sentence in sorted(sentence_seconds, key=lambda name: seeds.derive_seed(settings.seed, "unheard", name)):
        if len(held_out_sentences) == target_count:
            break
        if all(seconds <= available_seconds[stratum] for stratum, seconds in sentence_seconds[sentence].items()):
            held_out_sentences.add(sentence)
            for stratum, seconds in sentence_seconds[sentence].items():
                available_seconds[stratum] -= seconds

    held_out = {recording for recording in recordings if sentence_ids[recording] in held_out_sentences}
    training_seconds = sum_seconds([item for item in utterances if item.recording not in held_out])
    return held_out if training_seconds >= settings.training.min_speech_seconds else set()
