import itertools

import numpy as np

from babblekit.config.tract import TractConfig
from babblekit.inversion.codebook import build_codebook, decode_viterbi_path
from babblekit.synthesis.anatomy import interpolate_anatomy


def test_decode_viterbi_path_matches_exhaustive_search():
    rng = np.random.default_rng(0)
    costs = rng.random((5, 3))
    coordinates = rng.random((5, 3, 2))
    frames = np.arange(5)

    def compute_path_cost(path):
        return costs[frames, path].sum() + (np.diff(coordinates[frames, path], axis=0) ** 2).sum()

    expected = min(itertools.product(range(3), repeat=5), key=compute_path_cost)
    assert tuple(decode_viterbi_path(costs, coordinates)) == expected


def test_build_codebook_is_cached_separately_for_each_config():
    anatomy = interpolate_anatomy()
    default_codebook = build_codebook(anatomy, TractConfig())
    louder_codebook = build_codebook(anatomy, TractConfig(voicing_gain=2 * TractConfig().voicing_gain))
    assert build_codebook(anatomy, TractConfig()) is default_codebook
    default_voicing, default_noise = default_codebook.spectra
    louder_voicing, louder_noise = louder_codebook.spectra
    np.testing.assert_allclose(louder_voicing, 4 * default_voicing, rtol=1e-5, atol=1e-30)
    np.testing.assert_array_equal(louder_noise, default_noise)
