"""The ear as practice uses it: embeddings of a month's speech, and of batches of short vocalisations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from babblekit.config.infant import FeedbackConfig, InfantConfig
from babblekit.ear.contrastive import ContrastiveEncoder
from babblekit.ear.ear import Ear
from babblekit.ear.encoder import TrainingUtterance
from babblekit.features.filterbank import compute_log_bands
from babblekit.features.normalization import SpeakerNormalisation
from babblekit.infant.schedule import FRAMES_PER_STEP, SCALE_COUNT
from babblekit.synthesis.voice import Voice


class EncodedSpeech(NamedTuple):
    """The concatenated utterances of one module, with a row for each 10 ms frame.

    Attributes:
        embeddings: For each scale, shape (n_frames, n_features).
        levels: The mean z-score of each frame's bands.
        edge_distances: The number of frames to the nearer end of the frame's utterance.
    """

    embeddings: list[np.ndarray]
    levels: np.ndarray
    edge_distances: np.ndarray


class TrialEmbeddings(NamedTuple):
    """The embeddings of a batch of waveforms.

    Attributes:
        steps: At the shortest scale, in the middle of each step, shape (n, n_steps, n_features).
        segments: At the requested scale, in the middle of each waveform, shape (n, n_features).
    """

    steps: np.ndarray
    segments: np.ndarray


def apply_hearing_loss(waveform: np.ndarray, config: InfantConfig) -> np.ndarray:
    """Return `waveform`, or silence of the same shape if the infant is deaf."""
    return np.zeros_like(waveform) if config.deaf else waveform


def compute_vtln_warp(voice: Voice) -> float:
    """Return the factor of vocal tract length normalisation (VTLN) that maps `voice` to an adult's tract length."""
    return round(Voice(config=voice.config).tract_cm / voice.tract_cm, 2)


def encode_speech(ear: Ear, module: int, utterances: Sequence[TrainingUtterance]) -> EncodedSpeech:
    """Embed every frame of `utterances` at every scale of one of the ear's modules."""
    encoder = _get_encoder(ear, module)
    utterance_bands = [encoder.compute_features(utterance.samples, utterance.state) for utterance in utterances]
    bands = np.concatenate(utterance_bands)
    embeddings = []
    activations = torch.as_tensor(bands)
    for scale in range(SCALE_COUNT):
        activations = encoder.encode(scale, activations)
        embeddings.append(activations.numpy())
    frame_indices = [np.arange(len(frames)) for frames in utterance_bands]
    edge_distances = np.concatenate([np.minimum(indices, indices[::-1]) for indices in frame_indices])
    return EncodedSpeech(embeddings, bands.mean(axis=1), edge_distances)


def compute_self_normalisation(
    waveforms: np.ndarray, ear: Ear, warp: float, config: FeedbackConfig
) -> SpeakerNormalisation:
    """Estimate the normalisation of a voice from vowel-like `waveforms` (n, n_samples), under the VTLN factor `warp`.

    Such waveforms vary too little to give a variance. The reference speaker's is used, and the reference mean is
    corrected by a polynomial fit to the spectral tilt.
    """
    reference = ear.reference_state
    band_count = len(reference.mean)
    bands = compute_log_bands(waveforms, ear.config.cochlea, warp).reshape(-1, band_count)
    levels = bands.mean(axis=1)
    vowel_spectrum = bands[levels >= np.quantile(levels, config.calibration_level_quantile)].mean(axis=0)
    vowel_levels = np.interp(np.arange(band_count), config.vowel_band_indices, config.vowel_levels).astype(np.float32)
    offsets = vowel_spectrum - reference.mean - vowel_levels * reference.std
    positions = np.linspace(-1, 1, band_count)
    tilt = np.polynomial.Polynomial.fit(positions, offsets, config.tilt_polynomial_degree)(positions)
    return SpeakerNormalisation(warp, (reference.mean + tilt).astype(np.float32), reference.std)


@torch.no_grad()
def encode_trials(
    ear: Ear, module: int, waveforms: np.ndarray, state: SpeakerNormalisation, scale: int, config: FeedbackConfig
) -> TrialEmbeddings:
    """Embed `waveforms` (n, n_samples) at 16 kHz, computing only the frames that practice compares with a goal."""
    encoder = _get_encoder(ear, module)
    bands = (compute_log_bands(waveforms, encoder.filters, state.warp) - state.mean) / state.std
    # Synthesised silence is far quieter than any that the ear was trained on.
    features = torch.as_tensor(np.maximum(bands, config.level_floor))
    frame_count = bands.shape[1]
    step_count = round(frame_count / FRAMES_PER_STEP)
    step_centres = np.minimum(FRAMES_PER_STEP * np.arange(step_count) + FRAMES_PER_STEP // 2, frame_count - 1)
    return TrialEmbeddings(
        steps=encoder.encode_at(0, features, step_centres).numpy(),
        segments=encoder.encode_at(scale, features, step_centres[[step_count // 2]]).numpy()[:, 0],
    )


def _get_encoder(ear: Ear, module: int) -> ContrastiveEncoder:
    encoder = ear.modules[module]
    assert isinstance(encoder, ContrastiveEncoder)  # `Infant` accepts no other
    return encoder
