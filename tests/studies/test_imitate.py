import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr

import babblekit as bk


@pytest.fixture
def short_audio_path(demo_corpus, tmp_path):
    """A WAV file with 0.2 s of speech."""
    word, rate = soundfile.read(demo_corpus / "woman/word_ball.flac")
    path = tmp_path / "short.wav"
    soundfile.write(path, word[3200:6400], rate)
    return path


@pytest.mark.slow
def test_imitate_saves_controls_that_reproduce_the_saved_audio(demo_corpus, tmp_path):
    word, rate = soundfile.read(demo_corpus / "woman/word_ball.flac")
    word = soxr.resample(word, rate, 44_100)
    soundfile.write(tmp_path / "my ball.v2.wav", np.column_stack([word, word]), 44_100)

    result = bk.studies.imitate(tmp_path / "my ball.v2.wav", age=12, seed=4)
    run_directory = bk.runs.save(result, tmp_path / "run").parent

    voice = bk.Voice(age_months=12)
    controls = pd.read_csv(run_directory / "controls/my ball.v2.csv", index_col="time")
    assert list(controls) == [control.name for control in voice.controls]
    assert controls.index[1] == 0.01
    waveform, saved_rate = soundfile.read(run_directory / "audio/my ball.v2.wav")
    np.testing.assert_allclose(voice.synthesize(controls.to_numpy()[None], seed=4)[0], waveform, atol=1 / 32_000)
    assert saved_rate == voice.sample_rate
    assert waveform.std() > 0.01
    assert "intelligible speech" in result.notes[0]
    assert bk.runs.read_experiment(run_directory).cells[0].settings == result.settings


def test_imitate_uses_and_saves_the_tract_setting(short_audio_path, tmp_path):
    tract = {"jaw_amount": -0.8, "jaw_time_constant_ms": 40, "nasal_widths": [1, 1, 1, 1, 1]}

    result = bk.studies.imitate(short_audio_path, tract=tract)
    run_directory = bk.runs.save(result, tmp_path / "run").parent

    controls = pd.read_csv(run_directory / "controls/short.csv", index_col="time").to_numpy()
    waveform, _ = soundfile.read(run_directory / "audio/short.wav")
    np.testing.assert_allclose(bk.Voice(config=tract).synthesize(controls[None])[0], waveform, atol=1 / 32_000)
    assert result.files["controls/short.csv"] != bk.studies.imitate(short_audio_path).files["controls/short.csv"]
    assert "jaw_amount = -0.8" in " ".join(result.notes)
    assert bk.runs.read_experiment(run_directory).cells[0].settings == result.settings


@pytest.mark.parametrize(
    ("options", "expected_name"),
    [({"tract": {"jaw_amount": -0.8}}, "tract.jaw_amount"), ({"tract_cm": 12}, "--tract-cm")],
)
def test_imitate_refuses_tract_settings_for_an_infant_or_praat(
    options, expected_name, short_audio_path, stored_directory
):
    with pytest.raises(bk.BabblekitError, match=f"With --infant.* Omit {expected_name}"):
        bk.studies.imitate(short_audio_path, infant=stored_directory / "format-1/grow", **options)
    with pytest.raises(bk.BabblekitError, match=f"With --voice praat.* Omit {expected_name}"):
        bk.studies.imitate(short_audio_path, voice="praat", **options)


@pytest.mark.slow
def test_imitate_disambiguates_repeated_stems_and_names_a_broken_file(demo_corpus, tmp_path):
    for speaker in ("man", "woman"):
        (tmp_path / speaker).mkdir()
        shutil.copyfile(demo_corpus / speaker / "word_ball.flac", tmp_path / speaker / "ball.flac")
    (tmp_path / "man/empty.wav").write_bytes(b"")
    with pytest.raises(bk.BabblekitError, match=r"empty\.wav"):
        bk.studies.imitate(tmp_path)

    result = bk.studies.imitate([tmp_path / "man", tmp_path / "woman/ball.flac"], skip_bad=True)

    assert {name for name in result.files if name.endswith(".wav")} == {"audio/man/ball.wav", "audio/woman/ball.wav"}
    assert "empty.wav" in " ".join(result.notes)
    with pytest.raises(bk.BabblekitError, match="its own input"):
        bk.runs.save(result, tmp_path / "woman")


def test_imitate_reports_silent_input(tmp_path):
    soundfile.write(tmp_path / "quiet.wav", np.zeros(4000), 8000)
    result = bk.studies.imitate(tmp_path / "quiet.wav")
    assert result.findings[1:] == ["Silent input gave a silent imitation for quiet."]
    waveform, _ = soundfile.read(bk.runs.save(result, tmp_path / "run").parent / "audio/quiet.wav")
    assert not waveform.any()


@pytest.mark.slow
def test_imitate_with_praat_saves_its_muscles_at_its_sample_rate(short_audio_path, tmp_path):
    result = bk.studies.imitate(short_audio_path, voice="praat", population=4, generations=1)
    run_directory = bk.runs.save(result, tmp_path / "run").parent
    assert pd.read_csv(run_directory / "controls/short.csv").shape == (20, 29)
    assert soundfile.info(run_directory / "audio/short.wav").frames == 4410


def test_imitate_with_praat_refuses_more_than_ten_seconds(demo_corpus):
    with pytest.raises(bk.BabblekitError, match="limit of 10"):
        bk.studies.imitate(demo_corpus / "man", voice="praat")
