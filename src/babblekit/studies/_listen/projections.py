"""Two-dimensional projections of an ear's embeddings. Phone labels, if any, only select and name the points."""

import bisect
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from babblekit.corpus.phonetics import SILENCE
from babblekit.ear.ear import Ear
from babblekit.ear.frontend import Chain
from babblekit.ear.selection import SelectedUtterance
from babblekit.features.dsp import SAMPLE_RATE
from babblekit.features.normalization import SpeakerNormalisation
from babblekit.runtime import parallel, seeds
from babblekit.runtime.context import RunContext
from babblekit.runtime.sampling import take_until_total

_SAMPLE_SECONDS = 100
_MAX_POINT_COUNT = 900
_MIN_POINT_COUNT = 5
_UNLABELLED_STEP_SECONDS = 0.08
_MAX_PHONE_SECONDS = 2.0
_RECONSTRUCTION_SECONDS = 2.4
_TSNE_PERPLEXITY = 30
_TSNE_ITERATION_COUNT = 500


class EmbeddingProjections(NamedTuple):
    """What the report draws of the most used module.

    Attributes:
        points: The table `map`, with the PCA and t-SNE coordinates of each point at each scale.
        spectrograms: For each scale in turn, the input features of one excerpt and then their reconstruction.
    """

    points: pd.DataFrame
    spectrograms: list[np.ndarray]


class _Point(NamedTuple):
    """A time in a recording, in seconds, with its phone if it is labelled."""

    time: float
    phone: str
    speaker: str


def compute_embedding_projections(
    ear: Ear, chain: Chain, utterances: Sequence[SelectedUtterance], seed: int, context: RunContext
) -> EmbeddingProjections:
    """Project the embeddings of a seeded sample of `utterances`, and reconstruct the start of the longest one."""
    rng = seeds.create_rng(seed, "map")
    sample = _sample_utterances(utterances, rng)
    waveforms = context.map_items(lambda item: chain.read_utterance(item.recording, item.utterance), sample)
    points = _sample_points(sample, rng)
    with parallel.limit_to_one_thread():
        states = _adapt_to_voices(ear, sample, waveforms)

        def project_scale(scale: int) -> pd.DataFrame:
            embeddings = []
            for index, times in points.groupby("utterance_index")["time"]:
                frames = ear.embed(waveforms[index], SAMPLE_RATE, states[index], scale=scale)
                embeddings.append(frames.at(times - sample[index].utterance.start))
            coordinates = _project_to_plane(np.concatenate(embeddings), seed)
            return points.drop(columns="utterance_index").assign(scale=scale, **coordinates)

        scales = range(len(ear.scales))
        tables = context.map_items(project_scale, scales, "Projecting embeddings")
        longest_index = max(range(len(sample)), key=lambda index: len(waveforms[index]))
        excerpt = waveforms[longest_index][: int(_RECONSTRUCTION_SECONDS * SAMPLE_RATE)]
        spectrograms: list[np.ndarray] = []
        for scale in scales:
            spectrograms += ear.reconstruct(excerpt, SAMPLE_RATE, states[longest_index], scale=scale)
    return EmbeddingProjections(pd.concat(tables, ignore_index=True), spectrograms)


def _sample_utterances(utterances: Sequence[SelectedUtterance], rng: np.random.Generator) -> list[SelectedUtterance]:
    """Draw `_SAMPLE_SECONDS` of utterances, from only the labelled ones if there are any."""
    shuffled = [utterances[index] for index in rng.permutation(len(utterances))]
    labelled = [item for item in shuffled if _list_phone_centres(item)]
    return take_until_total(_SAMPLE_SECONDS, labelled or shuffled, lambda item: item.utterance.seconds)


def _sample_points(utterances: Sequence[SelectedUtterance], rng: np.random.Generator) -> pd.DataFrame:
    """Draw the times to embed, in order: phone centres, or evenly spaced times in an unlabelled utterance."""
    rows = []
    for index, item in enumerate(utterances):
        times = np.arange(item.utterance.start, item.utterance.end, _UNLABELLED_STEP_SECONDS)
        points = _list_phone_centres(item) or [_Point(time, "", item.voice) for time in times]
        rows += [(index, item.recording.name, *point) for point in points]
    table = pd.DataFrame(rows, columns=["utterance_index", "recording", *_Point._fields])
    return table.iloc[np.sort(rng.permutation(len(table))[:_MAX_POINT_COUNT])]


def _list_phone_centres(item: SelectedUtterance) -> list[_Point]:
    """Return the centre of each phone, other than silence, that is centred within the utterance."""
    segments = item.recording.segments
    utterance = item.utterance
    start_index = bisect.bisect_left(segments, utterance.start - _MAX_PHONE_SECONDS, key=lambda segment: segment.start)
    end_index = bisect.bisect_left(segments, utterance.end, key=lambda segment: segment.start)
    points = []
    for segment in segments[start_index:end_index]:
        centre = (segment.start + segment.end) / 2
        if segment.phone != SILENCE and utterance.start <= centre < utterance.end:
            points.append(_Point(centre, segment.phone, segment.speaker))
    return points


def _adapt_to_voices(
    ear: Ear, utterances: Sequence[SelectedUtterance], waveforms: Sequence[np.ndarray]
) -> list[SpeakerNormalisation]:
    """Return the normalisation of each utterance's voice, estimated from all of that voice's `waveforms`."""
    waveforms_by_voice: dict[str, list[np.ndarray]] = defaultdict(list)
    for item, waveform in zip(utterances, waveforms, strict=True):
        waveforms_by_voice[item.voice].append(waveform)
    state_by_voice = {voice: ear.adapt(group, SAMPLE_RATE) for voice, group in waveforms_by_voice.items()}
    return [state_by_voice[item.voice] for item in utterances]


def _project_to_plane(embeddings: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """Return the PCA and t-SNE coordinates as columns. They are 0 if the points are too few or all equal."""
    embeddings = np.pad(embeddings.astype(float), ((0, 0), (0, 1)))  # both methods need two dimensions
    pca = np.zeros((len(embeddings), 2))
    tsne = np.zeros((len(embeddings), 2))
    if len(embeddings) >= _MIN_POINT_COUNT and np.ptp(embeddings, axis=0).any():
        pca = PCA(2, svd_solver="full").fit_transform(embeddings)
        tsne = TSNE(
            perplexity=min(_TSNE_PERPLEXITY, (len(embeddings) - 1) / 3),  # t-SNE uses 3 * perplexity neighbours
            max_iter=_TSNE_ITERATION_COUNT,
            random_state=seeds.derive_seed(seed, "tsne"),
        ).fit_transform(embeddings)
    return {"pca_1": pca[:, 0], "pca_2": pca[:, 1], "tsne_1": tsne[:, 0], "tsne_2": tsne[:, 1]}
