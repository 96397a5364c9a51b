import pytest

import babblekit as bk
from babblekit.config.tract import TractConfig
from babblekit.studies import _search

TINY_SEARCH = {"population": 4, "generations": 1, "cooing": 1}


class ModifiedTractConfig(TractConfig):
    """Differs from the default config, and synthesises the same audio."""

    unused_value: float = 1.0


@pytest.mark.slow
@pytest.mark.parametrize("fitness", ["loudness", "cross_correlation", "embedding"])
def test_search_raises_its_fitness_and_keeps_the_target_private(fitness, synthetic_corpus):
    result = bk.studies.search(synthetic_corpus, fitness=fitness, population=40, generations=8, cooing=1, limit=32)
    mean_fitness = result.tables["generations"]["mean"]
    assert mean_fitness.iloc[-1] > mean_fitness.iloc[0]
    assert not result.files
    assert "<audio" not in result.html()


@pytest.mark.slow
def test_search_loads_the_cached_autoencoder_and_scores_the_same(synthetic_corpus, tmp_path, monkeypatch):
    import torch

    monkeypatch.setenv("BABBLEKIT_CACHE", str(tmp_path))
    losses = []
    backward = torch.Tensor.backward

    def record_backward(loss, *arguments, **keywords):
        losses.append(loss.item())
        return backward(loss, *arguments, **keywords)

    monkeypatch.setattr(torch.Tensor, "backward", record_backward)
    expected = bk.studies.search(synthetic_corpus, fitness="embedding", population=4, limit=33)
    assert losses
    losses.clear()
    actual = bk.studies.search(synthetic_corpus, fitness="embedding", population=4, limit=33)
    assert not losses
    assert actual.headline == expected.headline


def test_search_passes_the_tract_config_to_the_voice(synthetic_corpus, monkeypatch):
    voices = []

    def create_voice(*arguments, **keywords):
        voices.append(bk.Voice(*arguments, **keywords))
        return voices[-1]

    monkeypatch.setattr(_search, "Voice", create_voice)
    bk.studies.search(synthetic_corpus, tract=ModifiedTractConfig(), **TINY_SEARCH)
    assert [voice.config for voice in voices] == [ModifiedTractConfig()]


def test_search_refuses_a_tract_config_with_the_praat_voice(synthetic_corpus):
    with pytest.raises(bk.BabblekitError, match="tract configures only voice='tube'"):
        bk.studies.search(synthetic_corpus, voice="praat", tract=ModifiedTractConfig(), **TINY_SEARCH)
