import numpy as np
import pytest

import babblekit as bk
from babblekit.corpus.formats.npy import read_arrays


@pytest.fixture(scope="module")
def demo_recordings(demo_corpus):
    return list(bk.Corpus(demo_corpus))


def count_samples(recording):
    return round(recording.duration * 16_000)


@pytest.mark.parametrize(
    ("count_frames", "expected_start", "expected_step"),
    [
        (lambda sample_count: 1 + (sample_count - 400) // 160, 0.0125, 0.01),  # Kaldi
        (lambda sample_count: 1 + sample_count // 160, 0, 0.01),  # librosa
        (lambda sample_count: sample_count // 160, 0.005, 0.01),
        (lambda sample_count: 1 + (sample_count - 400) // 320, 0.0125, 0.02),  # wav2vec 2.0
        (lambda sample_count: 1 + sample_count // 256, 0, 0.016),
    ],
)
def test_read_arrays_infers_the_frame_times(count_frames, expected_start, expected_step, demo_corpus, tmp_path):
    recordings = list(bk.Corpus(demo_corpus / "man"))[:40]
    for recording in recordings:
        np.save(tmp_path / recording.name, np.zeros(count_frames(count_samples(recording))))
    frames = read_arrays(tmp_path, recordings, recordings, None, None)[recordings[0].name]
    assert (frames.start, frames.step) == pytest.approx((expected_start, expected_step))


@pytest.mark.parametrize(
    ("corrupt_file", "message"),
    [
        (lambda path: path.unlink(), "no file is for"),
        (lambda path: path.write_bytes(path.read_bytes()[:200]), "damaged"),
        (lambda path: np.save(path, np.array([{}])), "damaged"),
        (lambda path: np.save(path, np.load(path).T), "columns"),
        (lambda path: np.save(path, np.load(path)[:50]), "don't span"),
        (lambda path: np.save(path, np.nan * np.load(path)), "not finite"),
        (lambda path: path.rename(path.parents[1] / path.name), "no file is for"),  # two speakers have that name
    ],
)
def test_read_arrays_names_an_invalid_file(corrupt_file, message, demo_recordings, tmp_path):
    rng = np.random.default_rng(0)
    for recording in demo_recordings:
        path = tmp_path / f"{recording.name}.npy"
        path.parent.mkdir(exist_ok=True)
        np.save(path, rng.normal(size=(1 + (count_samples(recording) - 400) // 160, 9)))
    corrupt_file(tmp_path / "man/sentence_02.npy")
    with pytest.raises(bk.BabblekitError, match=message) as raised:
        read_arrays(tmp_path, demo_recordings[:20], demo_recordings, None, None)
    assert "sentence_02" in str(raised.value)
