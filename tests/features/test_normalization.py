import numpy as np
import pytest
import soxr
from synthetic_data import SAMPLE_RATE, write_audio

import babblekit as bk
from babblekit.corpus.audio import Audio


@pytest.fixture(scope="module")
def recordings(demo_corpus):
    return bk.Corpus(demo_corpus / "man").recordings


@pytest.fixture(scope="module")
def fitted_mfcc(recordings):
    return bk.AdaptedMfcc().fit(recordings[:35])


@pytest.fixture(scope="module")
def held_out_waveforms(recordings):
    return [recording.read(SAMPLE_RATE) for recording in recordings[35:50]]


@pytest.mark.parametrize("factor", [0.87, 1.0, 1.2])
def test_adapt_recovers_a_known_frequency_scaling(fitted_mfcc, held_out_waveforms, factor):
    scaled_waveforms = [soxr.resample(waveform, SAMPLE_RATE * factor, SAMPLE_RATE) for waveform in held_out_waveforms]
    assert fitted_mfcc.adapt(scaled_waveforms, SAMPLE_RATE).warp == pytest.approx(factor, rel=0.04)


def test_adapt_removes_the_effect_of_gain_and_long_pauses(fitted_mfcc, held_out_waveforms):
    def embed_first_waveform(waveforms):
        return fitted_mfcc.embed(waveforms[0], SAMPLE_RATE, fitted_mfcc.adapt(waveforms, SAMPLE_RATE)).values

    expected = embed_first_waveform(held_out_waveforms)
    actual = embed_first_waveform([np.pad(waveform / 8, (0, SAMPLE_RATE // 2)) for waveform in held_out_waveforms])

    frame_count = len(expected) - 15  # the context of the last frames includes the added pause
    assert expected.shape[1] == 130
    assert np.abs(expected[:frame_count] - actual[:frame_count]).mean() < 0.05


def test_embed_without_a_state_gives_plain_mfccs(held_out_waveforms):
    waveform = held_out_waveforms[0]
    actual = bk.AdaptedMfcc(context=False).embed(waveform, SAMPLE_RATE)
    np.testing.assert_array_equal(actual.values, bk.mfcc(waveform, SAMPLE_RATE).values)


def test_adapt_refuses_to_warp_before_fit(held_out_waveforms):
    with pytest.raises(bk.BabblekitError, match="fit"):
        bk.AdaptedMfcc().adapt(held_out_waveforms, SAMPLE_RATE)


@pytest.mark.parametrize(("waveforms", "message"), [([], r"got \[\]"), (np.zeros(999), r"shape \(999,\)")])
def test_adapt_refuses_an_empty_list_and_a_bare_array(waveforms, message):
    with pytest.raises(bk.BabblekitError, match=message):
        bk.AdaptedMfcc(warp=False).adapt(waveforms, SAMPLE_RATE)


def test_mixture_restores_a_fitted_model_when_assigned(fitted_mfcc, held_out_waveforms):
    restored = bk.AdaptedMfcc()
    assert restored.mixture is None

    restored.mixture = fitted_mfcc.mixture

    _, variances, weights = restored.mixture
    assert (variances > 0).all()
    np.testing.assert_allclose(weights.sum(axis=0), np.ones(39))
    np.testing.assert_array_equal(restored.mixture, fitted_mfcc.mixture)
    assert (
        restored.adapt(held_out_waveforms, SAMPLE_RATE).warp == fitted_mfcc.adapt(held_out_waveforms, SAMPLE_RATE).warp
    )


@pytest.mark.slow
def test_fit_decodes_only_the_minutes_that_it_uses(tmp_path, monkeypatch):
    file_rate = 8000
    write_audio(tmp_path / "a.wav", 900, file_rate)
    corpus = bk.Corpus(tmp_path)
    expected = bk.AdaptedMfcc().fit_waveforms([[corpus[0].read(SAMPLE_RATE)[: 240 * SAMPLE_RATE]]]).mixture
    decoded_sample_counts = []
    decode = Audio._decode_blocks

    def record_and_decode(audio, start_sample, end_sample):
        decoded_sample_counts.append(end_sample - start_sample)
        return decode(audio, start_sample, end_sample)

    monkeypatch.setattr(Audio, "_decode_blocks", record_and_decode)
    np.testing.assert_allclose(bk.AdaptedMfcc().fit(corpus).mixture, expected, atol=1e-3)
    assert sum(decoded_sample_counts) < 250 * file_rate
