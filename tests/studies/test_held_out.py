"""Audio that an ear was trained on is never scored as held out."""

import shutil

import numpy as np
import pytest
import soundfile

import babblekit as bk
from babblekit.ear import training

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def ear_directory(stored_directory):
    """An ear that was trained on the FLAC files of the demo woman's first 16 sentences."""
    return stored_directory / "format-2/listen"


@pytest.fixture(scope="module")
def wav_corpus(demo_corpus, tmp_path_factory):
    """The demo corpus, converted from FLAC to WAV."""
    directory = shutil.copytree(demo_corpus, tmp_path_factory.mktemp("wav") / "demo")
    for path in directory.rglob("*.flac"):
        soundfile.write(path.with_suffix(".wav"), *soundfile.read(path))
        path.unlink()
    return directory


def find_training_names(ear, corpus_directory):
    """Return the names of the recordings whose file digest the ear has stored."""
    return {
        recording.name
        for recording in bk.Corpus(corpus_directory)
        if recording.audio.hash_content() in ear.training_digests
    }


def test_abx_and_compare_exclude_converted_copies_of_training_audio(ear_directory, wav_corpus, demo_corpus):
    ear = bk.Ear.load(ear_directory)
    training_names = find_training_names(ear, demo_corpus)
    abx_items = bk.studies.abx(wav_corpus, features="mfcc", representations={"custom": ear}).tables["items"]
    compare_split = bk.studies.compare(wav_corpus, features="mfcc", ear=ear_directory).tables["split"]
    assert len(training_names) == 16
    for table in (abx_items, compare_split):
        assert table["recording"].str.startswith("woman/sentence").any()
        assert training_names.isdisjoint(table["recording"])


def test_infant_hear_records_its_audio_across_chunks_and_a_save(demo_corpus, tmp_path):
    chunk_length = 1600
    recordings = bk.Corpus(demo_corpus / "man")[:6]
    streamed_recordings = recordings[:3]
    stream = np.concatenate([recording.read(16_000) for recording in streamed_recordings])
    infant = bk.Infant()
    for start in range(0, len(stream), chunk_length):
        infant.hear(stream[start : start + chunk_length], 16_000)
    infant.save(tmp_path)
    matches = bk.Infant.load(tmp_path).ear.training_audio.find_matches(recording.audio for recording in recordings)
    assert matches == {recording.audio for recording in streamed_recordings}


def test_compare_fits_a_new_ear_to_recordings_that_it_does_not_score(demo_corpus, monkeypatch):
    monkeypatch.setitem(training.DEFAULT_STEP_COUNTS, "echo", 2)
    ear = bk.Ear(dimensions=4)
    result = bk.studies.compare(demo_corpus / "man", features="mfcc", minutes=0.5, representations={"new": ear})
    training_names = find_training_names(ear, demo_corpus / "man")
    assert len(training_names) > 50
    assert training_names.isdisjoint(result.tables["split"]["recording"])


def test_compare_refuses_a_new_ear_if_all_speech_is_scored(demo_corpus):
    with pytest.raises(bk.BabblekitError, match="besides what is scored"):
        bk.studies.compare(demo_corpus / "man", features="mfcc", full=True, representations={"new": bk.Ear()})
