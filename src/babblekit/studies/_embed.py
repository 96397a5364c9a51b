"""`babblekit embed`: train a spectrogram autoencoder of Strange (2019), and probe its embedding for phone clusters."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.manifold import TSNE
from sklearn.metrics import adjusted_mutual_info_score, silhouette_score

from babblekit.corpus import phonetics
from babblekit.corpus.corpus import Corpus
from babblekit.ear import clips
from babblekit.ear.autoencoder import Autoencoder
from babblekit.ear.autoencoder_training import (
    draw_training_clips,
    encode_spectrograms,
    reconstruct_spectrograms,
    train_autoencoder,
)
from babblekit.ear.clips import ClipSampler
from babblekit.errors import BabblekitError
from babblekit.features.filterbank import SpectrogramConfig
from babblekit.learners.kmeans import fit_kmeans
from babblekit.metrics.probes import compute_neighbour_purity, score_pca
from babblekit.report.pages.embed import PhoneProbes, Reconstruction, build_report
from babblekit.report.result import Result
from babblekit.report.text import format_duration, format_list
from babblekit.runtime import parallel, seeds, torch_training
from babblekit.runtime.context import RunContext
from babblekit.settings import EmbedSettings
from babblekit.studies import inputs

_MAX_PCA_COMPONENTS = 64
_MAX_PCA_CLIPS = 10_000
_MAX_LISTED_PHONES = 80
_TSNE_PERPLEXITIES = (5, 15, 30, 50)
_TSNE_ITERATIONS = 400
_MIN_BACKGROUND_TOKENS = 2 * max(_TSNE_PERPLEXITIES)
_MAX_BACKGROUND_TOKENS = 2000
_TARGET_PROBE_TOKENS = 16
_MIN_PROBE_TOKENS = 3
_DURATION_STRATUM_COUNT = 10
_VOWEL_PROBE_NAME = "one of each vowel"
_DEFAULT_PROBE_SPELLINGS = (("AA", "aa", "ɑ", "ɑː", "a", "aː", "A", "a:"), ("F", "f"))
_CLIP_START_COLUMNS = ["excerpt_index", "sample_index"]


def run_embed(settings: EmbedSettings, context: RunContext) -> Result:
    """Train an autoencoder on clips of the corpus, and evaluate it on held-out clips. Only the probes use labels."""
    torch_training.check_device(settings.device)
    spectrogram_config = _create_spectrogram_config(settings)
    corpus = inputs.open_corpus(settings, context)
    if unknown_labels := [label for label in settings.probe if label not in corpus.phones]:
        valid_labels = format_list(corpus.phones, _MAX_LISTED_PHONES) or "none"
        raise BabblekitError(f"probe must be a phone of the corpus; got {unknown_labels[0]!r}. It has {valid_labels}.")

    training_excerpts, test_excerpts = clips.split_train_test(corpus, settings.seed)
    training_clips = ClipSampler(training_excerpts, spectrogram_config, context.jobs)
    test_clips = ClipSampler(test_excerpts, spectrogram_config, context.jobs)
    test_clip_count = min(settings.test_clips, len(test_clips.starts))
    test_starts = test_clips.draw_starts(test_clip_count, seeds.create_rng(settings.seed, "test"))
    test_spectrograms = test_clips.compute_spectrograms(test_starts)

    penalty = settings.penalty if settings.embedding == "vae" else "none"
    with torch_training.seed_weight_init(seeds.derive_seed(settings.seed, "autoencoder")):
        network = Autoencoder(spectrogram_config, settings.dimensions, penalty)
    with parallel.limit_to_one_thread(), parallel.set_torch_threads(parallel.count_workers(context.jobs)):
        learning_rows = train_autoencoder(
            network.to(settings.device),
            training_clips,
            test_spectrograms,
            settings.clips,
            settings.passes,
            seed=settings.seed,
            weight=settings.penalty_weight,
            progress=context.progress,
            checkpoints=context.checkpoints.with_namespace(settings, corpus.hash_content()),
        )
        context.progress("Evaluating", 0, 1)
        reconstruction = _evaluate_reconstruction(network, test_spectrograms)
        pca = _score_pca_baseline(settings, training_clips, test_spectrograms)
        probes, probe_notes = _probe_phones(settings, corpus, network, test_clips, context)

    tables = {"learning": pd.DataFrame(learning_rows), "pca": pca}
    notes = _describe_training_data(settings, training_clips) + probe_notes
    return inputs.add_corpus_record(build_report(settings, tables, reconstruction, probes, notes), corpus)


def _create_spectrogram_config(settings: EmbedSettings) -> SpectrogramConfig:
    """Return the config of `settings.spectrogram`, with its clips lengthened to `settings.seconds`."""
    config = clips.SPECTROGRAM_CONFIGS[settings.spectrogram]
    seconds = settings.seconds or config.seconds
    if seconds < config.seconds:
        raise BabblekitError(
            f"seconds must be at least {config.seconds} for the {settings.spectrogram} spectrogram; got {seconds}. "
            "Use --spectrogram short."
        )
    return config._replace(seconds=seconds)


def _describe_training_data(settings: EmbedSettings, training_clips: ClipSampler) -> list[str]:
    """Return a note for each way in which training had less data than `clips` and `epochs` ask for."""
    notes = []
    if settings.passes < settings.clips * settings.epochs:
        notes.append(f"Scaled down: training stopped after {settings.passes:,} clips (--limit), short of --epochs.")
    if settings.clips * training_clips.spectrogram_config.seconds > training_clips.seconds:
        duration = format_duration(training_clips.seconds)
        notes.append(f"The training clips overlap, since they were drawn from {duration} of audio.")
    return notes


def _evaluate_reconstruction(network: Autoencoder, spectrograms: np.ndarray) -> Reconstruction:
    outputs = reconstruct_spectrograms(network, spectrograms)
    mean_squared_error = np.mean((outputs - spectrograms) ** 2)
    variance = _flatten_clips(spectrograms).var(axis=0).mean()
    return Reconstruction(spectrograms, outputs, variance_explained=float(1 - mean_squared_error / variance))


def _score_pca_baseline(
    settings: EmbedSettings, training_clips: ClipSampler, test_spectrograms: np.ndarray
) -> pd.DataFrame:
    """Return the table `pca`: the held-out variance that principal components of the training clips explain."""
    starts = draw_training_clips(training_clips, settings.clips, settings.seed)[:_MAX_PCA_CLIPS]
    training_spectrograms = training_clips.compute_spectrograms(starts)
    totals = score_pca(_flatten_clips(training_spectrograms), _flatten_clips(test_spectrograms), _MAX_PCA_COMPONENTS)
    return pd.DataFrame({"component": np.arange(len(totals)) + 1, "share": np.diff(totals, prepend=0), "total": totals})


def _flatten_clips(spectrograms: np.ndarray) -> np.ndarray:
    return spectrograms.reshape(len(spectrograms), -1)


def _probe_phones(
    settings: EmbedSettings, corpus: Corpus, network: Autoencoder, test_clips: ClipSampler, context: RunContext
) -> tuple[PhoneProbes | None, list[str]]:
    """Measure whether held-out tokens of the same phone are neighbours in the embedding.

    A probe is a set of tokens, which is embedded together with a random background sample of all tokens.

    Returns:
        The measurements, or None if too few tokens are labelled; and notes on what was skipped.
    """
    tokens = _list_tokens(test_clips)
    if not 1 < tokens["phone"].nunique() < len(tokens) - _TARGET_PROBE_TOKENS:
        return None, ["Not run: the phone probes, because the held-out speech has too few phone labels."]
    rng = seeds.create_rng(settings.seed, "probes")
    shuffled_tokens = tokens.iloc[rng.permutation(len(tokens))]
    background = shuffled_tokens.index[: np.clip(settings.test_clips, _MIN_BACKGROUND_TOKENS, _MAX_BACKGROUND_TOKENS)]
    probe_indices, notes = _select_probe_tokens(settings, corpus, shuffled_tokens, background)
    tokens = tokens.loc[sorted(set(background).union(*probe_indices.values()))]

    spectrograms = test_clips.compute_spectrograms(tokens[_CLIP_START_COLUMNS].to_numpy())
    embeddings = encode_spectrograms(network, spectrograms).astype(float)
    masks = {name: tokens.index.isin(indices) for name, indices in probe_indices.items()}
    duration_strata = pd.qcut(tokens["seconds"].rank(method="first"), _DURATION_STRATUM_COUNT, labels=False).to_numpy()
    score_rows = [
        {"probe": name, "tokens": mask.sum(), **compute_neighbour_purity(embeddings, mask, rng, duration_strata)}
        for name, mask in masks.items()
    ]
    cluster_ids = fit_kmeans(embeddings, tokens["phone"].nunique(), 0, n_init=3).labels_

    dimension_names = [f"dimension_{index + 1}" for index in range(embeddings.shape[1])]
    coordinates = pd.DataFrame(embeddings, index=tokens.index, columns=dimension_names)
    probes = PhoneProbes(
        tokens=pd.concat([tokens.drop(columns=_CLIP_START_COLUMNS), coordinates], axis=1),
        scores=pd.DataFrame(score_rows, columns=["probe", "tokens", "share", "chance", "p"]),
        masks=masks,
        adjusted_mutual_information=float(adjusted_mutual_info_score(tokens["phone"], cluster_ids)),
        silhouette=float(silhouette_score(embeddings, tokens["phone"])),
        compute_projections=partial(_compute_tsne_projections, embeddings, context.jobs),
    )
    return probes, notes


def _list_tokens(test_clips: ClipSampler) -> pd.DataFrame:
    """Return a row for each phone token in the sampler's excerpts. A token's clip starts at the phone's onset."""
    rows = []
    for excerpt_index, (recording, excerpt_start, excerpt_end) in enumerate(test_clips.excerpts):
        for segment in recording.segments:
            if excerpt_start <= segment.start < excerpt_end and segment.phone != phonetics.SILENCE:
                sample_index = round((segment.start - excerpt_start) * test_clips.spectrogram_config.rate)
                duration = segment.end - segment.start
                rows.append((excerpt_index, sample_index, recording.name, segment.start, duration, segment.phone))
    return pd.DataFrame(rows, columns=[*_CLIP_START_COLUMNS, "recording", "start", "seconds", "phone"])


def _select_probe_tokens(
    settings: EmbedSettings, corpus: Corpus, shuffled_tokens: pd.DataFrame, background: pd.Index
) -> tuple[dict[str, pd.Index], list[str]]:
    """Return the token indices of each probe by name, and a note if any probe has too few tokens.

    A phone's probe has all of its tokens in `background`, and further ones up to `_TARGET_PROBE_TOKENS`.
    """
    labels = settings.probe or _find_default_probe_labels(corpus)
    candidates = {}
    for label in labels:
        indices = shuffled_tokens.index[shuffled_tokens["phone"] == label]
        candidates[label] = indices[: max(_TARGET_PROBE_TOKENS, indices.isin(background).sum())]
    vowels = [phone.label for phone in phonetics.describe_phones(corpus.phones) if phone.kind == "vowel"]
    vowel_tokens = shuffled_tokens[shuffled_tokens["phone"].isin(vowels)]
    candidates[_VOWEL_PROBE_NAME] = vowel_tokens.drop_duplicates("phone").index

    probe_indices = {name: indices for name, indices in candidates.items() if len(indices) >= _MIN_PROBE_TOKENS}
    skipped_names = [name for name in candidates if name not in probe_indices]
    if not settings.probe and len(labels) < len(_DEFAULT_PROBE_SPELLINGS):
        skipped_names.append("a default phone that the corpus lacks")
    if not skipped_names:
        return probe_indices, []
    note = f"Not probed, because of too few held-out tokens: {format_list(skipped_names)}. Choose phones with --probe."
    return probe_indices, [note]


def _find_default_probe_labels(corpus: Corpus) -> list[str]:
    """Return the corpus's label for each default probe phone that it has."""
    labels = []
    for spellings in _DEFAULT_PROBE_SPELLINGS:
        if matches := [spelling for spelling in spellings if spelling in corpus.phones]:
            labels.append(matches[0])
    return labels


def _compute_tsne_projections(embeddings: np.ndarray, jobs: int | None) -> dict[int, np.ndarray]:
    """Return the t-SNE coordinates of `embeddings`, shape (n_tokens, 2), by perplexity."""
    padded = np.pad(embeddings, ((0, 0), (0, 1)))  # t-SNE needs two input dimensions, and an embedding may have one
    perplexities = [perplexity for perplexity in _TSNE_PERPLEXITIES if perplexity < len(padded)]

    def fit_tsne(perplexity: int) -> np.ndarray:
        tsne = TSNE(perplexity=perplexity, max_iter=_TSNE_ITERATIONS, init="random", random_state=0)
        return tsne.fit_transform(padded)

    return dict(zip(perplexities, parallel.map_items(fit_tsne, perplexities, jobs=jobs), strict=True))
