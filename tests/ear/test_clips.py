import numpy as np

import babblekit as bk
from babblekit.ear import clips
from babblekit.features.filterbank import SHORT_SPECTROGRAM


def get_sentence_names(excerpts):
    return {excerpt.recording.name.split("/")[1] for excerpt in excerpts}


def test_split_train_test_puts_no_sentence_in_both_parts(synthetic_corpus):
    training_excerpts, test_excerpts = clips.split_train_test(bk.Corpus(synthetic_corpus), 0)
    training_sentences = get_sentence_names(training_excerpts)
    test_sentences = get_sentence_names(test_excerpts)
    assert len(training_sentences) == 27
    assert len(test_sentences) == 3
    assert training_sentences.isdisjoint(test_sentences)


def test_clip_sampler_offers_no_silent_clip(synthetic_corpus):
    _, test_excerpts = clips.split_train_test(bk.Corpus(synthetic_corpus), 0)
    sampler = clips.ClipSampler(test_excerpts, SHORT_SPECTROGRAM)
    peak_amplitudes = np.abs(sampler.read_clips(sampler.starts)).max(axis=1)
    assert (peak_amplitudes > 0.01).all()
