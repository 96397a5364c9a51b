"""What earlier releases stored must still open. Never edit the files under tests/stored: add a directory."""

import json
import shutil

import numpy as np
import pytest
import soundfile

import babblekit as bk
from babblekit.ear.ear import FORMAT
from babblekit.runs.settings_file import read_settings_file


def compute_outputs(directory, demo_corpus):
    waveform, rate = soundfile.read(demo_corpus / "man/word_baby.flac")
    ear = bk.Ear.load(directory / "listen")
    infant = bk.Infant.load(directory / "grow")
    return {
        "ear": [ear.embed(waveform, rate, scale=scale).values[2].tolist() for scale in range(3)],
        "heard": [len(ear.training_digests), len(infant.ear.training_digests), infant.months],
        "imitation": infant.compute_imitation_controls(waveform, rate)[20].tolist(),
        "babble": infant.babble(1, seed=0)[0, 20].tolist(),
        "links": infant.motor.links[0, 0].tolist(),
    }


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_load_gives_the_recorded_outputs_of_a_stored_ear_and_infant(version, stored_directory, demo_corpus):
    directory = stored_directory / f"format-{version}"
    expected = json.loads((directory / "outputs.json").read_text(encoding="utf-8"))
    for name, values in compute_outputs(directory, demo_corpus).items():
        np.testing.assert_allclose(values, expected[name], atol=1e-3, err_msg=name)


def test_ear_of_format_2_recognises_a_converted_copy_of_its_training_audio(stored_directory, demo_corpus, tmp_path):
    for speaker in ("man", "woman"):
        soundfile.write(tmp_path / f"{speaker}.wav", *soundfile.read(demo_corpus / speaker / "sentence_01.flac"))
    training_audio = bk.Ear.load(stored_directory / "format-2/listen").training_audio
    corpus = bk.Corpus(tmp_path)
    assert training_audio.find_matches(recording.audio for recording in corpus) == {corpus[1].audio}


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
@pytest.mark.parametrize("name", ["motor.safetensors", "ear/weights.safetensors"])
def test_infant_load_refuses_half_zeroed_weights_once_saved_with_checksums(version, name, stored_directory, tmp_path):
    bk.Infant.load(stored_directory / f"format-{version}/grow").save(tmp_path)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(bk.BabblekitError, match="damaged") as raised:
        bk.Infant.load(tmp_path)
    assert raised.value.file == str(tmp_path / name)


def test_ear_untrained_shares_no_state_with_its_source(stored_directory, demo_corpus):
    ear = bk.Ear.load(stored_directory / "format-2/listen")
    expected = ear.serialise()
    infant = bk.Infant(ear.copy_untrained(), tries=200, ear_steps=1)
    infant.hear(np.concatenate([recording.read(16_000) for recording in bk.Corpus(demo_corpus / "man")[:16]]), 16_000)
    infant.ear.fit_reference_speaker([bk.Corpus(demo_corpus / "man")[0].read(16_000)])
    assert sum(infant.ear.module_seconds) > sum(ear.module_seconds) and ear.serialise() == expected


def test_live_month_continues_a_stored_infant(stored_directory):
    infant = bk.Infant.load(stored_directory / "format-1/grow")
    assert len(infant.live_month()) >= 4 and infant.months == 6


def test_read_settings_file_reads_every_stored_file(stored_directory):
    paths = list(stored_directory.glob("format-*/*/settings.toml"))
    assert len(paths) >= 3
    for path in paths:
        settings_class, values = read_settings_file(str(path))
        assert settings_class.from_user_values(values).study == path.parent.name


def test_save_recognises_and_replaces_a_stored_run(stored_directory, demo_corpus, tmp_path):
    run_directory = shutil.copytree(stored_directory / "format-1/classify", tmp_path / "run")
    assert bk.runs.save(bk.studies.classify(demo_corpus / "man/word_baby.flac"), run_directory).exists()


@pytest.mark.parametrize(
    ("model_class", "name"),
    [
        (bk.Ear, "listen/ear/ear.json"),
        (bk.Ear, "listen/ear/weights.safetensors"),
        (bk.Infant, "grow/infant/infant.json"),
        (bk.Infant, "grow/infant/motor.safetensors"),
        (bk.Infant, "grow/infant/ear/weights.safetensors"),
    ],
)
def test_load_names_a_file_that_is_truncated_or_of_a_newer_format(model_class, name, stored_directory, tmp_path):
    study = name.split("/")[0]
    run_directory = shutil.copytree(stored_directory / "format-1" / study, tmp_path / study)
    content = (tmp_path / name).read_bytes()
    invalid_contents = {"cut short": content[:-9]}
    if name.endswith(".json"):
        invalid_contents["Update"] = content.replace(b'"format": 1', b'"format": 99')
    for expected_message, invalid_content in invalid_contents.items():
        (tmp_path / name).write_bytes(invalid_content)
        with pytest.raises(bk.BabblekitError, match=expected_message) as raised:
            model_class.load(run_directory)
        assert raised.value.file == str(tmp_path / name)
