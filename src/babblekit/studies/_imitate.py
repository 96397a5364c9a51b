"""`babblekit imitate`: fit a voice's controls to recordings, and save the controls with the audio that they produce."""

import functools
import hashlib
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import soxr

from babblekit.corpus.audio import Audio
from babblekit.corpus.audio_files import open_audio_paths
from babblekit.corpus.corpus import raise_on_broken_files
from babblekit.corpus.records import Problem
from babblekit.errors import BabblekitError
from babblekit.features.dsp import SAMPLE_RATE
from babblekit.inversion import imitation
from babblekit.inversion.imitation import ImitationChunk
from babblekit.metrics.prosody import compute_prosodic_similarity
from babblekit.report.charts.audio import encode_wav
from babblekit.report.pages.imitate import MEASURED_SECONDS, ImitatedRecording, build_report
from babblekit.report.result import Content, Result
from babblekit.report.text import format_duration, format_list
from babblekit.runtime import hashing
from babblekit.runtime.checkpoint import CheckpointStore
from babblekit.runtime.context import RunContext
from babblekit.runtime.csv_io import format_csv
from babblekit.settings import ImitateSettings
from babblekit.synthesis.controls import Synthesiser
from babblekit.synthesis.praat_voice import PraatVoice
from babblekit.synthesis.voice import Voice

if TYPE_CHECKING:
    from babblekit.infant.infant import Infant

_MAX_TOTAL_SECONDS_BY_VOICE = {"tube": 2 * 3600, "praat": 10}


def run_imitate(settings: ImitateSettings, context: RunContext) -> Result:
    """Imitate each of the audio files in `settings.audio`, and measure how closely the imitations follow them."""
    _validate_voice_settings(settings)
    infant = _load_infant(settings)
    voice = infant.voice if infant else _create_voice(settings, context.jobs)
    problems: list[Problem] = []
    audio_by_name = open_audio_paths([str(path) for path in settings.audio], problems, context.jobs, context.progress)
    raise_on_broken_files(problems, settings.skip_bad and bool(audio_by_name))
    _validate_total_duration(audio_by_name.values(), settings.voice)

    originals = {name: _read_samples(audio) for name, audio in audio_by_name.items()}
    serial_context = context.with_jobs(1)
    split = functools.partial(imitation.split_into_chunks, voice=voice)
    chunks_by_recording = serial_context.map_items(split, list(originals.values()), "Analysing recordings")

    controls_by_recording: Iterable[list[np.ndarray]]
    if infant:
        controls_by_recording = (
            [imitation.round_controls(infant.compute_imitation_controls(samples, SAMPLE_RATE))]
            for samples in originals.values()
        )
    else:
        controls_by_recording = _fit_recordings(voice, chunks_by_recording, settings, context)
    recordings = _synthesize_recordings(voice, originals, controls_by_recording, settings.seed, context)

    measure = functools.partial(_measure_imitation, sample_rate=voice.sample_rate)
    table = pd.DataFrame(serial_context.map_items(measure, recordings, "Measuring prosody"))
    tract_lengths_cm = pd.Series([chunks[0].speaker.tract_cm for chunks in chunks_by_recording])
    table["original_tract_cm"] = tract_lengths_cm.where(table["original_pitch_hz"].notna())

    result = build_report(settings, voice, recordings, table, problems)
    result.files = _encode_files(voice, recordings)
    result.input_digest = hashing.hash_repr({name: audio.hash_content() for name, audio in audio_by_name.items()})
    return result


def _validate_voice_settings(settings: ImitateSettings) -> None:
    """Refuse the settings that the chosen imitator would ignore."""
    tube_settings = [f"tract.{name}" for name in settings.tract.model_dump(exclude_defaults=True)]
    if settings.tract_cm:
        tube_settings.append("--tract-cm")

    if settings.infant:
        conflicts = list(tube_settings)
        if settings.sex:
            conflicts.append("--sex")
        if settings.voice != "tube":
            conflicts.append("--voice")
        if conflicts:
            raise BabblekitError(
                f"With --infant, the infant uses the voice that it was trained with. Omit {format_list(conflicts)}."
            )
    elif settings.voice == "praat" and tube_settings:
        raise BabblekitError(
            f"With --voice praat, the vocal tract is fixed. Omit {format_list(tube_settings)}, or use --voice tube."
        )


def _load_infant(settings: ImitateSettings) -> "Infant | None":
    if not settings.infant:
        return None
    from babblekit.infant.infant import Infant  # imports PyTorch

    return Infant.load(settings.infant, settings.age)


def _create_voice(settings: ImitateSettings, jobs: int | None) -> Voice | PraatVoice:
    if settings.voice == "praat":
        return PraatVoice(settings.age, sex=settings.sex, jobs=jobs)
    return Voice(settings.age, sex=settings.sex, tract_cm=settings.tract_cm, config=settings.tract)


def _validate_total_duration(audio_files: Iterable[Audio], voice_name: str) -> None:
    total_seconds = sum(audio.duration for audio in audio_files)
    max_seconds = _MAX_TOTAL_SECONDS_BY_VOICE[voice_name]
    if total_seconds > max_seconds:
        alternative = ", or use --voice tube, which is far faster" if voice_name == "praat" else ""
        raise BabblekitError(
            f"The audio lasts {format_duration(total_seconds)}, over the limit of {format_duration(max_seconds)} "
            f"for --voice {voice_name}. Imitate less audio in one run{alternative}."
        )


def _read_samples(audio: Audio) -> np.ndarray:
    """Read `audio` at 16 kHz. One that resamples to nothing gives a single zero."""
    samples = audio.read(SAMPLE_RATE)
    return samples if len(samples) else np.zeros(1, np.float32)


def _fit_recordings(
    voice: Synthesiser, chunks_by_recording: list[list[ImitationChunk]], settings: ImitateSettings, context: RunContext
) -> list[list[np.ndarray]]:
    """Fit the chunks of all recordings in one parallel map, and return their controls grouped by recording."""
    all_chunks = [chunk for chunks in chunks_by_recording for chunk in chunks]
    fit_chunk = functools.partial(_load_or_fit_chunk, voice, settings, context.checkpoints)
    jobs = 1 if isinstance(voice, PraatVoice) else context.jobs  # a PraatVoice parallelises each generation itself
    chunk_controls = iter(imitation.fit_all_chunks(all_chunks, fit_chunk, jobs, context.progress))
    return [[next(chunk_controls) for _ in chunks] for chunks in chunks_by_recording]


def _load_or_fit_chunk(
    voice: Synthesiser, settings: ImitateSettings, checkpoints: CheckpointStore, chunk: ImitationChunk
) -> np.ndarray:
    def fit_chunk() -> np.ndarray:
        return imitation.fit_chunk_controls(
            voice, settings.seed, chunk, population=settings.population, generations=settings.generations
        )

    samples_digest = hashlib.sha256(chunk.samples.tobytes()).hexdigest()
    return checkpoints.load_or_compute(f"{samples_digest} {chunk.frames} {chunk.speaker} {settings!r}", fit_chunk)


def _synthesize_recordings(
    voice: Synthesiser,
    originals: Mapping[str, np.ndarray],
    controls_by_recording: Iterable[list[np.ndarray]],
    seed: int,
    context: RunContext,
) -> list[ImitatedRecording]:
    """Synthesise each recording's imitation from the controls of its chunks."""
    recordings = []
    for (name, original), chunk_controls in zip(originals.items(), controls_by_recording, strict=True):
        controls, waveform = imitation.synthesize_chunks(voice, chunk_controls, seed)
        recordings.append(ImitatedRecording(name, original, controls, waveform))
        context.progress("Synthesising imitations", len(recordings), len(originals))
    return recordings


def _measure_imitation(recording: ImitatedRecording, sample_rate: int) -> dict[str, str | float]:
    """Return one row of the table `imitations`. `sample_rate` is that of the imitation."""
    excerpt = soxr.resample(recording.imitation[: MEASURED_SECONDS * sample_rate], sample_rate, SAMPLE_RATE)
    return {
        "recording": recording.name,
        "seconds": len(recording.original) / SAMPLE_RATE,
        "silent": not excerpt.any(),
        **compute_prosodic_similarity(recording.original, excerpt),
    }


def _encode_files(voice: Synthesiser, recordings: Iterable[ImitatedRecording]) -> dict[str, Content]:
    """Return each imitation's CSV file of controls and its WAV file, by path within the run directory."""
    header = ["time", *(control.name for control in voice.controls)]
    files: dict[str, Content] = {}
    for recording in recordings:
        rows = ((frame / voice.frame_rate, *values.tolist()) for frame, values in enumerate(recording.controls))
        files[f"controls/{recording.name}.csv"] = format_csv(header, rows)
        files[f"audio/{recording.name}.wav"] = encode_wav(recording.imitation, voice.sample_rate)
    return files
