import numpy as np
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic_data import SAMPLE_RATE, generate_noise

from babblekit.corpus import fingerprints
from babblekit.corpus.audio import inspect_audio
from babblekit.corpus.fingerprints import AudioIndex


def write_samples(path, samples, rate=SAMPLE_RATE):
    soundfile.write(path, samples, rate)
    return inspect_audio(str(path)).verify_samples()


def create_samples(seconds, seed):
    return np.rint(generate_noise(seconds, seed=seed) * 32768).astype(np.int16)


@given(st.lists(st.integers(-32768, 32767), max_size=80))
def test_scan_hashes_equals_the_polynomial_of_each_window(values):
    length = fingerprints.WINDOW_LENGTH
    windows = [values[start : start + length] for start in range(len(values) - length + 1)]
    expected = [
        sum(sample * fingerprints.HASH_BASE ** (length - index) for index, sample in enumerate(window)) % 2**64
        for window in windows
    ]
    samples = np.array(values, np.int64).view(np.uint64)
    hashes = np.empty(len(values), np.uint64)
    count = fingerprints._scan_hashes(samples, fingerprints._POWERS, np.ones(1 << 24, bool), hashes)
    assert hashes[:count].tolist() == expected


def test_audio_index_matches_copies_excerpts_and_concatenations_only(tmp_path):
    training = create_samples(20, 0)
    other = create_samples(60, 1)
    index = AudioIndex()
    index.add_files([write_samples(tmp_path / "training.flac", training)])
    expected = {
        write_samples(tmp_path / "copy.wav", training),
        write_samples(tmp_path / "stereo.aiff", np.column_stack([training, training])),
        write_samples(tmp_path / "excerpt.wav", training[70_001:110_000]),
        write_samples(tmp_path / "joined.wav", np.concatenate([other[:-7], training])),
    }
    restored = AudioIndex(index.file_digests, index.get_tensors())
    assert restored.find_matches([*expected, write_samples(tmp_path / "other.wav", other)]) == expected


def test_audio_index_ignores_shared_silence_and_a_shared_tone(tmp_path):
    tone = (20_000 * np.sin(np.arange(SAMPLE_RATE) * 2 * np.pi / 32)).astype(np.int16)
    silence = np.zeros_like(tone)
    first = np.concatenate([tone, silence, create_samples(6, 0)])
    second = np.concatenate([tone, silence, create_samples(6, 1)])
    index = AudioIndex()
    index.add_files([write_samples(tmp_path / "first.wav", first)])
    assert not index.find_matches([write_samples(tmp_path / "second.wav", second)])


@settings(max_examples=10)
@given(st.integers(100, 100_000), st.sampled_from([16_000, 44_100]))
def test_audio_index_matches_a_file_that_was_streamed_in_chunks_of_any_size(tmp_path_factory, chunk_size, rate):
    audio = write_samples(tmp_path_factory.mktemp("stream") / "a.wav", create_samples(4, 0))
    stream = np.concatenate([generate_noise(0.37, seed=1), audio.read(rate)])
    index = AudioIndex()
    for start in range(0, len(stream), chunk_size):
        index.add_chunk(stream[start : start + chunk_size], rate)
    assert index.find_matches([audio]) == {audio}
