import json
import shutil

import numpy as np
import pytest
import soundfile
import torch
from ear.signals import RATE, list_recordings, read_speech

import babblekit as bk


@pytest.fixture(scope="module")
def ear_directory(stored_directory):
    return stored_directory / "format-2/listen/ear"


@pytest.fixture(scope="module")
def ear(ear_directory):
    return bk.Ear.load(ear_directory)


@pytest.fixture(scope="module")
def waveform():
    return list_recordings("man")[1].read(RATE)


def test_embed_gives_frames_at_three_time_scales(ear, waveform):
    state = ear.adapt([waveform], RATE)
    assert ear.scales == (0.065, 0.3, 0.6)
    assert [ear.embed(waveform, RATE, state, scale=scale).step for scale in range(3)] == [0.01, 0.04, 0.16]


def test_embed_gives_one_frame_for_three_samples(waveform):
    assert bk.Ear().embed(waveform[:3], 44_100).values.shape == (1, 48)


@pytest.mark.parametrize("arguments", [{"scale": 3}, {"module": -1}])
def test_embed_rejects_a_scale_or_module_out_of_range(ear, waveform, arguments):
    with pytest.raises(bk.BabblekitError):
        ear.embed(waveform, RATE, **arguments)


def test_embed_in_blocks_matches_embed_of_the_whole_recording(ear, waveform, tmp_path):
    state = ear.adapt([waveform], RATE)
    long_waveform = np.tile(waveform, 14)
    soundfile.write(tmp_path / "long.wav", long_waveform, RATE)
    expected = ear.embed(long_waveform, RATE, state).values
    np.testing.assert_allclose(bk.extract(bk.Corpus(tmp_path)[0], ear, state).values, expected, atol=1e-3)


def test_save_and_load_preserve_the_embeddings(ear, waveform, tmp_path):
    ear.save(tmp_path / "copy")
    loaded_ear = bk.Ear.load(tmp_path / "copy")
    np.testing.assert_array_equal(loaded_ear.embed(waveform, RATE).values, ear.embed(waveform, RATE).values)


def test_load_names_a_truncated_file_and_a_newer_format(ear_directory, tmp_path):
    directory = shutil.copytree(ear_directory, tmp_path / "ear")
    weights_path = directory / "weights.safetensors"
    weights_path.write_bytes(weights_path.read_bytes()[:-99])
    with pytest.raises(bk.BabblekitError, match=r"weights\.safetensors: .* cut short"):
        bk.Ear.load(directory)
    (directory / "ear.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(bk.BabblekitError, match=r"ear\.json: .* format 99"):
        bk.Ear.load(directory)


@pytest.mark.slow
def test_fit_trains_the_encoder_and_restores_the_thread_count():
    thread_count = torch.get_num_threads()
    waveform = read_speech("man", 1)

    ear = bk.Ear(dimensions=8).fit(list_recordings("woman")[:16])

    assert not np.allclose(
        ear.embed(waveform, RATE).values, ear.copy_untrained().embed(waveform, RATE).values, atol=0.1
    )
    assert len(ear.training_digests) == 16
    assert torch.get_num_threads() == thread_count
