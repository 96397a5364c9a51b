"""The accuracy, the rejection of wrong transcripts and the speed of `babblekit align`, as in docs/alignment.md.

Run it with any of the names in `BENCHMARKS`, or with none for all.
"""

import csv
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import ARCTIC_DIRECTORY, SHARED_DIRECTORY

import babblekit as bk

SPEECH_DIRECTORY = SHARED_DIRECTORY / "speech"
TOLERANCE_SECONDS = 0.025
VOXANGELES_LANGUAGES = {
    "development": ("ces", "ell", "eus", "fin", "hau"),
    "held-out": ("heb", "hin", "hun", "nld", "yue"),
}


def read_rows(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def align_texts(corpus_directory, texts, work_directory, **options):
    """Align links to the audio files named in `texts`, so that no reference label is within reach."""
    audio_directory = work_directory / corpus_directory.name
    for path in corpus_directory.rglob("*"):
        if path.suffix in (".flac", ".mp3") and path.stem in texts:
            link = audio_directory / path.relative_to(corpus_directory)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
            link.with_suffix(".txt").write_text(texts[path.stem], encoding="utf-8")
    return bk.studies.align(audio_directory, **options)


def list_phones(recording):
    return [segment for segment in recording.segments if segment.phone != "sil"]


def measure_boundary_errors(result, reference_directory, work_directory):
    """Return the error of each reference boundary, counted once, or infinity if the two differ in phone count."""
    bk.runs.save(result, work_directory / "aligned")
    aligned = {recording.name: list_phones(recording) for recording in bk.Corpus(work_directory / "aligned")}
    errors = []
    for recording in bk.Corpus(reference_directory):
        expected = list_phones(recording)
        actual = aligned.get(recording.name, [])
        is_comparable = len(actual) == len(expected)
        for index, phone in enumerate(expected):
            errors.append(actual[index].start - phone.start if is_comparable else np.inf)
            if index + 1 == len(expected) or expected[index + 1].start > phone.end:
                errors.append(actual[index].end - phone.end if is_comparable else np.inf)
    return np.abs(errors)


def print_accuracy(name, errors):
    within = np.mean(errors <= TOLERANCE_SECONDS + 1e-9)
    print(f"{name}: {within:.1%} of {len(errors):,} boundaries within 25 ms; median {1000 * np.median(errors):.0f} ms")


def benchmark_voxangeles(work_directory):
    rows = read_rows(SPEECH_DIRECTORY / "voxangeles/transcripts.tsv")
    for split, languages in VOXANGELES_LANGUAGES.items():
        split_errors = []
        for language in languages:
            directory = work_directory / language
            directory.mkdir()
            language_rows = [row for row in rows if row["language"] == language]
            dictionary_path = directory / "dictionary"
            dictionary_path.write_text("".join(f"{row['word']}\t{row['phones']}\n" for row in language_rows), "utf-8")
            texts = {row["id"]: row["word"] for row in language_rows}
            corpus_directory = SPEECH_DIRECTORY / "voxangeles" / language
            result = align_texts(corpus_directory, texts, directory, language=language, dictionary=dictionary_path)
            split_errors.append(measure_boundary_errors(result, corpus_directory, directory))
            print_accuracy(f"{language}, {result.headline['aligned']} of {len(texts)} words", split_errors[-1])
        print_accuracy(split, np.concatenate(split_errors))


def benchmark_arctic(work_directory):
    """Compare with PocketSphinx's own decoder, which made the labels, and measure the speed."""
    texts = {row["id"]: row["text"] for row in read_rows(ARCTIC_DIRECTORY / "prompts.tsv")}
    start = time.process_time()
    result = align_texts(ARCTIC_DIRECTORY, texts, work_directory)
    print_yield("ARCTIC", result, time.process_time() - start)
    errors = measure_boundary_errors(result, ARCTIC_DIRECTORY, work_directory)
    print_accuracy("ARCTIC", errors)
    print_accuracy("ARCTIC, where the pronunciations have equal lengths", errors[np.isfinite(errors)])


def print_yield(name, result, cpu_seconds):
    fit = result.tables["fit"]
    utterances = result.tables["utterances"]
    speed = (utterances["end"] - utterances["start"]).sum() / cpu_seconds
    print(
        f"{name}: {result.headline['aligned']} of {result.headline['recordings']} aligned; "
        f"median fit score {fit['fit_score'].median():.2f}; {speed:.0f} s of audio for each CPU second"
    )


def benchmark_rejection(corpus_directory, work_directory, language, *, shuffle):
    """Align each recording with its own transcript and, if `shuffle`, with that of the next row."""
    rows = read_rows(corpus_directory / "transcripts.tsv")
    for name, shift in {"right": 0, "shuffled": 1}.items():
        if shift and not shuffle:
            continue
        texts = {row["id"]: rows[(index + shift) % len(rows)]["text"] for index, row in enumerate(rows)}
        if shift:  # one right transcript ensures a result, since a run that aligns nothing is an error
            texts[rows[0]["id"]] = rows[0]["text"]
            name += ", except for one"
        start = time.process_time()
        result = align_texts(corpus_directory, texts, work_directory / f"{language}-{shift}", language=language)
        print_yield(f"{corpus_directory.name}, {name}", result, time.process_time() - start)


def benchmark_librispeech(work_directory):
    benchmark_rejection(SPEECH_DIRECTORY / "librispeech", work_directory, "en", shuffle=True)


def benchmark_common_voice(work_directory):
    for language in ("es", "fr", "zh"):
        corpus_directory = SPEECH_DIRECTORY / "common_voice" / language
        benchmark_rejection(corpus_directory, work_directory, language, shuffle=language == "es")


BENCHMARKS = {
    "voxangeles": benchmark_voxangeles,
    "arctic": benchmark_arctic,
    "librispeech": benchmark_librispeech,
    "common_voice": benchmark_common_voice,
}

if __name__ == "__main__":
    for benchmark_name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as temporary_directory:
            BENCHMARKS[benchmark_name](Path(temporary_directory))
