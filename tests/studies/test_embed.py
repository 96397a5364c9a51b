import pytest
from sklearn.manifold import TSNE
from synthetic_data import PHONES, list_checkpoints, run_with_checkpoints

import babblekit as bk


@pytest.mark.slow
def test_embed_lowers_the_error_and_resumes_from_a_checkpoint(synthetic_corpus, tmp_path):
    values = {"corpus": synthetic_corpus, "probe": list(PHONES), "jobs": 1}
    values |= {"clips": 8, "epochs": 40, "test_clips": 40, "dimensions": 2}
    expected = run_with_checkpoints("embed", tmp_path, **values)
    errors = expected.tables["learning"].query("clips == 'training'")["error"]
    assert errors.iloc[-1] < errors.iloc[0]
    assert (expected.tables["probes"]["tokens"] >= 3).all()
    assert len(expected.tables["probes"]) > 4

    first_checkpoint, last_checkpoint = list_checkpoints(tmp_path)
    modification_time = first_checkpoint.stat().st_mtime_ns
    last_checkpoint.unlink()
    assert run_with_checkpoints("embed", tmp_path, **values).headline == expected.headline
    assert first_checkpoint.stat().st_mtime_ns == modification_time


@pytest.mark.slow
def test_embed_fits_tsne_only_when_the_figures_are_drawn(synthetic_corpus, monkeypatch):
    perplexities = []

    def fit_transform(tsne, points):
        perplexities.append(tsne.perplexity)
        return points[:, :2]

    monkeypatch.setattr(TSNE, "fit_transform", fit_transform)
    result = bk.studies.embed(synthetic_corpus, clips=4, test_clips=10, jobs=1)
    assert not perplexities
    assert "probes" in result.render_images()
    assert perplexities == [5, 15, 30, 50]
