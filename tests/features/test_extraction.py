"""`bk.extract` equals `embed`, for any representation."""

import numpy as np
import pytest
from synthetic_data import SAMPLE_RATE, write_audio

import babblekit as bk
from babblekit.features.extraction import get_cache_key


class CentredMfcc(bk.Mfcc):
    def embed(self, samples, rate, state=None):
        frames = super().embed(samples, rate)
        return bk.Frames(frames.values - frames.values.mean(axis=0), frames.start, frames.step)


def test_extract_equals_embed_for_a_subclass_and_does_not_share_its_cache_entry(long_recording):
    for representation in (CentredMfcc(), bk.Mfcc(), CentredMfcc()):
        expected = representation.embed(long_recording.read(SAMPLE_RATE), SAMPLE_RATE).values
        np.testing.assert_allclose(bk.extract(long_recording, representation).values, expected, atol=1e-3)


@pytest.mark.parametrize(("seconds", "rate"), [(95, 48_000), (30.5, 16_000), (60.51, 16_000), (0.01, 8000)])
def test_extract_in_blocks_equals_embed_on_the_whole_file(tmp_path, seconds, rate):
    write_audio(tmp_path / "a.wav", seconds, rate)
    recording = bk.Corpus(tmp_path)[0]
    samples = recording.read(SAMPLE_RATE)
    with_context = bk.AdaptedMfcc(warp=False)
    np.testing.assert_array_equal(bk.extract(recording).values, bk.mfcc(samples, SAMPLE_RATE).values)
    np.testing.assert_array_equal(
        bk.extract(recording, with_context).values, with_context.embed(samples, SAMPLE_RATE).values
    )


def test_get_cache_key_ignores_an_inherited_key():
    assert get_cache_key(bk.Mfcc()) is not None
    assert get_cache_key(CentredMfcc()) is None


@pytest.mark.parametrize("representation_class", [bk.Mfcc, bk.Cochlea, bk.AdaptedMfcc])
def test_extract_does_not_read_a_whole_recording_for_a_local_representation(
    representation_class, long_recording, monkeypatch, tmp_path
):
    monkeypatch.setenv("BABBLEKIT_CACHE", str(tmp_path))
    monkeypatch.setattr(type(long_recording), "read", lambda *args: pytest.fail("read the whole recording"))
    assert len(bk.extract(long_recording, representation_class())) == 6999
