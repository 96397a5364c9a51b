import numpy as np
import pytest
import soundfile
from corpus.media_files import generate_bursts, write_media
from hypothesis import given
from hypothesis import strategies as st

import babblekit as bk
from babblekit.corpus.polarity import PolarityEstimator
from babblekit.features.dsp import average_channels, to_mono

RATE = 16_000


@given(signs=st.lists(st.sampled_from([1, -1]), min_size=1, max_size=5), seed=st.integers(0, 99))
def test_polarity_estimator_recovers_the_signs_despite_gains_noise_and_offsets(signs, seed):
    rng = np.random.default_rng(seed)
    signs = [1, *signs]
    gains = signs * rng.uniform(0.3, 1, len(signs))
    samples = rng.normal(size=(500, 1)) * gains + rng.normal(0, 0.03, (500, len(signs))) + 5
    estimator = PolarityEstimator(len(signs), 1000)
    estimator.add_block(samples)
    assert estimator.estimate_signs() == tuple(signs)


@pytest.mark.parametrize("delay_samples", [0, 4, 8, 16])
def test_to_mono_averages_ordinary_stereo_without_inversion(demo_corpus, delay_samples):
    waveform, _ = soundfile.read(demo_corpus / "man/word_baby.flac", dtype="float32")
    samples = np.column_stack([waveform, np.roll(waveform, delay_samples)])
    np.testing.assert_array_equal(to_mono(samples, RATE), samples.mean(axis=1))


def test_to_mono_restores_an_inverted_channel():
    values = np.rint(generate_bursts(0.1, RATE) * 32768).astype(np.int16)
    np.testing.assert_array_equal(to_mono(np.column_stack([values, -values]), RATE), values / 32768)


def test_average_channels_applies_the_polarity_of_earlier_chunks_to_a_short_one():
    waveform = generate_bursts(1, RATE)
    estimator = PolarityEstimator(2, RATE)
    average_channels(np.column_stack([waveform, -waveform]), estimator)
    assert average_channels(np.array([[0.5, -0.25]]), estimator) == [0.375]


@pytest.mark.parametrize(("name", "seconds"), [("a.wav", 3), ("a.wav", 70), ("a.flac", 3), ("a.m4a", 3)])
def test_audio_read_gives_every_excerpt_the_polarity_of_the_whole_file(tmp_path, name, seconds):
    left = np.rint(generate_bursts(seconds, RATE) * 2**15).astype(np.float32) / 2**15
    right = -left
    right[:800] = left[:800]  # an excerpt that alone would not be inverted
    samples = np.column_stack([left, right])
    if name == "a.m4a":
        write_media(tmp_path / name, samples, RATE, "alac")
    else:
        soundfile.write(tmp_path / name, samples, RATE)
    recording = bk.Corpus(tmp_path)[0]

    np.testing.assert_array_equal(recording.read(RATE), (left - right) / 2)
    np.testing.assert_array_equal(recording.read(RATE, 0, 0.05), 0)
    stereo = np.concatenate(list(recording.audio.iterate_blocks(RATE, stereo=True)))
    np.testing.assert_array_equal(stereo, np.column_stack([left, -right]))


def test_audio_read_finds_the_polarity_of_a_brief_sound_in_digital_silence(tmp_path):
    left = np.zeros(200 * RATE)
    left[5000:7000] = np.tile([0.25, -0.25], 1000)  # between the first two excerpts that are probed
    soundfile.write(tmp_path / "a.wav", np.column_stack([left, -left]), RATE)
    np.testing.assert_array_equal(bk.Corpus(tmp_path)[0].read(RATE, 0, 1), left[:RATE])
