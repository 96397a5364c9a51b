import numpy as np
import pytest
import soundfile
from scipy.special import logsumexp

from babblekit.alignment import front_end
from babblekit.alignment.acoustic_model import load_model
from babblekit.alignment.aligner import align_utterances
from babblekit.alignment.fit import create_decoys
from babblekit.alignment.graph import Word, build_graph
from babblekit.alignment.phone_mapping import map_phone
from babblekit.alignment.refinement import refine_boundaries
from babblekit.alignment.utterances import Span, list_spans
from babblekit.alignment.viterbi import find_best_path, score_phone_loop
from babblekit.corpus.transcripts import TranscriptUtterance


def create_words(*pronunciations):
    return [Word(text, tuple(tuple(variant.split()) for variant in text.split("|"))) for text in pronunciations]


@pytest.fixture(scope="module")
def waveform(demo_corpus):
    samples, rate = soundfile.read(demo_corpus / "man/sentence_01.flac", dtype="float32")
    assert rate == front_end.SAMPLE_RATE
    return front_end.prepare_waveform(samples)


def test_compute_cepstra_matches_pocketsphinx(waveform, tmp_path):
    from pocketsphinx import Decoder

    pcm = np.rint(waveform[120:]).astype("<i2")  # PocketSphinx's first window starts at the first sample
    decoder = Decoder(lm=None, dict=None, alpha=0.0, mfclogdir=str(tmp_path), loglevel="FATAL")
    decoder.add_word("a", "AH")
    decoder.set_align_text("a")
    decoder.start_utt()
    decoder.process_raw(pcm[35:].tobytes(), full_utt=True)
    decoder.end_utt()
    (path,) = tmp_path.glob("*.mfc")
    expected = np.fromfile(path, ">f4")[1:].reshape(-1, 13)

    actual = front_end.compute_cepstra(np.rint(waveform[120:]))[1:]

    frame_count = min(len(actual), len(expected))
    assert np.median(np.abs(actual[:frame_count] - expected[:frame_count])) < 0.02 * expected.std()


def test_score_senones_matches_exact_mixture_likelihoods(waveform):
    model = load_model()
    (features,) = front_end.compute_features([front_end.compute_cepstra(waveform)])
    features = features[::2]
    senones = np.random.default_rng(0).choice(len(model.senone_phones), 40, replace=False)
    expected = np.zeros((len(senones), len(features)))
    for stream, gaussians in enumerate(model.gaussians):
        values = features[:, stream].astype(float)
        densities = gaussians[:, :13] @ values.T**2 + gaussians[:, 13:26] @ values.T + gaussians[:, 26:]
        codebooks = (densities - densities.max(axis=0)).reshape(42, 128, -1)[model.senone_phones[senones]]
        expected += logsumexp(codebooks, b=model.weights[stream, senones, :, None], axis=1)

    actual = model.score_senones(features, senones)

    np.testing.assert_allclose(actual[expected > -50], expected[expected > -50], atol=0.2)


@pytest.mark.parametrize("seed", range(5))
def test_find_best_path_recovers_a_planted_path(seed):
    rng = np.random.default_rng(seed)
    graph = build_graph(create_words("AA|B IY", "S|T"))
    units = [["", "AA", "", "T"], ["B", "IY", "S", ""]][seed % 2]
    unit_indices = [[0, 1, 4, 6], [2, 3, 5, 7]][seed % 2]
    states = np.flatnonzero(np.isin(graph.state_units, unit_indices))
    expected = np.repeat(states, rng.integers(1, 5, len(states)))
    scores = rng.uniform(-60, -50, (len(expected), len(graph.state_units))).astype(np.float32)
    scores[np.arange(len(expected)), expected] = -1

    path = find_best_path(graph, np.arange(len(graph.state_units)), scores)

    assert [graph.units[index].label for index in unit_indices] == units
    assert path.states.tolist() == expected.tolist()
    assert path.log_likelihood == -len(expected)


def test_score_phone_loop_matches_a_dense_viterbi_search():
    scores = np.random.default_rng(0).normal(size=(30, 12)).astype(np.float32)
    sources, targets = np.indices((12, 12))
    is_allowed = (sources == targets) | np.where(sources % 3 == 2, targets % 3 == 0, targets == sources + 1)
    totals = np.where(np.arange(12) % 3 == 0, scores[0], -np.inf)
    for frame_scores in scores[1:]:
        totals = np.where(is_allowed, totals[:, None], -np.inf).max(axis=0) + frame_scores
    assert score_phone_loop(scores, 4) == pytest.approx(totals.max())


@pytest.mark.parametrize(
    ("label", "expected"),
    [("SH", "SH"), ("DX", "D"), ("t͡ʃʰ", "CH"), ("ʦ", "T S"), ("ç", "HH"), ("ãː", "AA"), ("tt", "T"), ("uo", "UW OW")],
)
def test_map_phone_gives_the_nearest_english_phones(label, expected):
    assert " ".join(candidates[0] for candidates in map_phone(label)) == expected


@pytest.mark.parametrize("boundary", [29, 30, 31])
def test_refine_boundaries_moves_a_boundary_to_the_spectral_change(boundary):
    times = np.arange(9600) / front_end.SAMPLE_RATE
    samples = np.sin(2 * np.pi * np.where(times < 0.305, 500, 3000) * times).astype(np.float32)
    refined = refine_boundaries(front_end.prepare_waveform(samples), np.array([0, boundary, 60]))
    np.testing.assert_allclose(refined, [0, 30.5, 60], atol=0.5)


def test_create_decoys_permutes_vowels_and_consonants_separately():
    words = create_words("p a t e", "k i m o", "s u l")
    for decoy in create_decoys(words):
        phones = [phone for word in decoy for phone in word.variants[0]]
        assert "".join(phones) != "patekimosul"
        assert sorted(phones[1::2]) == sorted("aeiou")
        assert sorted(phones[::2]) == sorted("ptkmsl")


@pytest.mark.parametrize("sample_count", [0, 100, 900])
def test_align_utterances_returns_none_for_audio_shorter_than_its_phones(sample_count):
    assert align_utterances([np.zeros(sample_count, np.float32)], [create_words("m a")]) == [None]


@pytest.mark.parametrize("amplitude", [0, 0.1])
def test_align_utterances_rejects_a_sentence_on_silence_or_noise(amplitude):
    samples = amplitude * np.random.default_rng(0).standard_normal(32_000, np.float32)
    (alignment,) = align_utterances([samples], [create_words("L UH K", "AE T", "DH AH", "B IH G", "D AO G")])
    assert alignment.fit.is_rejected


def test_list_spans_removes_overlaps_within_a_speaker_only():
    transcript = [
        TranscriptUtterance("a", 0, 2),
        TranscriptUtterance("b", 0.5, 1.5, "child"),
        TranscriptUtterance("c", 1.9, 4),
        TranscriptUtterance("d", 3, 3.5),
        TranscriptUtterance("e", 4.5, 9),
    ]
    expected = [("mother", 0, 2, "a"), ("child", 0.5, 1.5, "b"), ("mother", 2, 4, "c d"), ("mother", 4.5, 5, "e")]
    assert list_spans(transcript, 5, "mother") == [Span(*fields) for fields in expected]
