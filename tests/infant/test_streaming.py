import numpy as np

from babblekit.infant.streaming import UtteranceStream


def test_normalise_chunk_does_not_cancel_opposite_channels_in_short_chunks():
    waveform = np.random.default_rng(0).normal(scale=0.1, size=32_000).astype("f4")
    chunks = np.split(np.column_stack([waveform, -waveform]), 4000)
    stream = UtteranceStream()

    mono = np.concatenate([stream.normalise_chunk(chunk, 16_000) for chunk in chunks])

    np.testing.assert_allclose(mono[1600:], waveform[1600:])
