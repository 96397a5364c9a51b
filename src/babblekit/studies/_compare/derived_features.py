"""The built-in representations that only `compare` offers: an autoencoder, motor features and their controls.

They are derived from other features or from models fitted during the study. `studies.representations` gives each its
public name.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch

from babblekit.corpus.frame_labels import LabelledCut
from babblekit.ear import autoencoder_training, clips
from babblekit.features.dsp import SAMPLE_RATE
from babblekit.features.filterbank import SHORT_SPECTROGRAM, Cochlea
from babblekit.features.normalization import truncate_to_seconds
from babblekit.frames import Frames
from babblekit.infant.bottleneck import Bottleneck
from babblekit.infant.infant import Infant
from babblekit.inversion.imitation import imitate
from babblekit.learners import hebbian
from babblekit.runtime import parallel, seeds, torch_training
from babblekit.runtime.context import RunContext
from babblekit.runtime.sampling import take_until_total
from babblekit.settings import CompareSettings
from babblekit.studies._compare.features import FIRST_FRAME_SECONDS, MAX_ADAPTATION_SECONDS, FeatureExtractor
from babblekit.synthesis.articulation import CONTROL_INDEX, FRAME_RATE

_AUTOENCODER_DIMENSIONS = 64
_AUTOENCODER_STEP_SECONDS = 0.02
_CONTROL_STEP_SECONDS = 1 / FRAME_RATE
_BOTTLENECK_TRAINING_SECONDS = 480
_BOTTLENECK_STEP_COUNT = 2000
_PROJECTION_CONTEXT_FRAMES = (-2, 0, 2)
_PROJECTION_DIMENSIONS = 48


class _EarBottleneck(NamedTuple):
    """A bottleneck of the infant's architecture, and the ear embeddings on which it was trained."""

    network: Bottleneck
    training_embeddings: np.ndarray


class DerivedFeatures:
    """Computes features of shape (n_frames, n_features), with a row for each frame of the extractor's dataset."""

    def __init__(
        self, extractor: FeatureExtractor, settings: CompareSettings, infant: Infant | None, context: RunContext
    ) -> None:
        self.extractor = extractor
        self._settings = settings
        self._infant = infant
        self._context = context

    @property
    def infant(self) -> Infant:
        """The trained infant. Representations that require one are skipped if there is none."""
        assert self._infant is not None
        return self._infant

    @cached_property
    def motor_controls(self) -> np.ndarray:
        """The articulatory controls with which the infant imitates the speech."""

        def compute_controls(cut: LabelledCut, waveform: np.ndarray) -> Frames:
            controls = self.infant.compute_imitation_controls(
                waveform, SAMPLE_RATE, self.extractor.ear_states[cut.speaker]
            )
            controls[:, CONTROL_INDEX["lungs"]] = 0  # lung pressure is set by a fixed rule, and is not learned
            return Frames(controls, FIRST_FRAME_SECONDS, _CONTROL_STEP_SECONDS)  # the times of the ear's frames

        return self.extractor.embed_cuts(compute_controls, jobs=1)

    def compute_motor_latents(self) -> np.ndarray:
        """Encode `motor_controls` with the infant's bottleneck."""
        return self.infant.motor.encode_poses(self.motor_controls)

    def compute_motor_activations(self) -> np.ndarray:
        """Map the ear's embeddings to activations of motor primitives, through the infant's Hebbian weights."""
        weights = self.infant.motor.links[self.infant.module]
        return hebbian.compute_unit_activations(weights, self.extractor.ear_embeddings)

    def compute_fitted_controls(self) -> np.ndarray:
        """Estimate the controls of an adult vocal tract by acoustic-to-articulatory inversion, without an ear."""
        seed = self._settings.seed
        return self.extractor.embed_cuts_cached(
            f"fitted controls {seed}",
            partial(_fit_controls, seed),
            start=_CONTROL_STEP_SECONDS,
            step=_CONTROL_STEP_SECONDS,
            processes=True,
        )

    def compute_autoencoder_embeddings(self) -> np.ndarray:
        """Train the short-spectrogram autoencoder of Strange (2019) for one epoch, and embed the speech with it."""
        seed = self._settings.seed
        clip_count = self._settings.clips
        training_excerpts, test_excerpts = clips.split_train_test(self.extractor.select_fitting_recordings(), seed)
        with parallel.set_torch_threads(parallel.count_workers(self._context.jobs)):
            network = autoencoder_training.load_or_train_autoencoder(
                training_excerpts + test_excerpts,
                SHORT_SPECTROGRAM,
                _AUTOENCODER_DIMENSIONS,
                clip_count,
                clip_count,
                seed,
                self._context.checkpoints,
            )
        self.extractor.notes.append(
            f"The autoencoder was trained on {clip_count:,} clips (--clips); Strange (2019) used 500,000."
        )
        return self.extractor.embed_cuts_cached(
            torch_training.hash_weights(network),
            partial(network.embed_waveform, step=_AUTOENCODER_STEP_SECONDS),
            start=0,
            step=_AUTOENCODER_STEP_SECONDS,
        )

    def compute_ear_latents(self) -> np.ndarray:
        """Encode the ear's embeddings with a bottleneck. This is the control for `compute_motor_latents`."""
        return self._ear_bottleneck.network.encode(self.extractor.ear_embeddings)

    def compute_ear_cluster_activations(self) -> np.ndarray:
        """Map the ear's embeddings to clusters of its bottleneck: the control for `compute_motor_activations`."""
        network, embeddings = self._ear_bottleneck
        cluster_ids = torch.cdist(torch.as_tensor(network.encode(embeddings)), network.units).argmin(dim=1).numpy()
        weights = hebbian.fit_hebbian_weights(embeddings, cluster_ids, np.ones(len(embeddings)), len(network.units))
        return hebbian.compute_unit_activations(weights, self.extractor.ear_embeddings)

    def compute_untrained_activations(self) -> np.ndarray:
        """Map the untrained ear's embeddings through random weights of the shape of one module's Hebbian weights."""
        rng = seeds.create_rng(self._settings.seed, "links")
        weights = hebbian.draw_random_weights(self.infant.motor.links.shape[1:], rng)
        embeddings = self.extractor.extract_built_in(self.extractor.ear.copy_untrained())
        return hebbian.compute_unit_activations(weights, embeddings)

    def compute_random_projection(self) -> np.ndarray:
        """Multiply the cochleagram, stacked with its context, by a random Gaussian matrix."""
        cochleagram = self.extractor.extract_built_in(Cochlea())
        stacked = self.extractor.dataset.stack_context(cochleagram, _PROJECTION_CONTEXT_FRAMES)
        rng = seeds.create_rng(self._settings.seed, "projection")
        return stacked @ rng.standard_normal((stacked.shape[1], _PROJECTION_DIMENSIONS), np.float32)

    @cached_property
    def _ear_bottleneck(self) -> _EarBottleneck:
        """A bottleneck whose inputs are the ear's embeddings, and whose targets are those embeddings, centred."""
        embeddings = self._embed_fitting_recordings()
        dimension_count = embeddings.shape[1]
        cluster_count = self._infant.config.units if self._infant else self._settings.clusters
        with torch_training.seed_weight_init(seeds.derive_seed(self._settings.seed, "bottleneck")):
            network = Bottleneck(dimension_count, dimension_count, cluster_count)
        rng = seeds.create_rng(self._settings.seed, "bottleneck")
        network.fit(embeddings, embeddings - embeddings.mean(axis=0), _BOTTLENECK_STEP_COUNT, rng)
        return _EarBottleneck(network, embeddings)

    def _embed_fitting_recordings(self) -> np.ndarray:
        """Return the ear's embeddings of `_BOTTLENECK_TRAINING_SECONDS` of the recordings that serve for fitting."""
        recordings = take_until_total(
            _BOTTLENECK_TRAINING_SECONDS,
            self.extractor.select_fitting_recordings(),
            lambda recording: min(recording.duration, MAX_ADAPTATION_SECONDS),
        )
        waveforms_by_speaker: dict[str, list[np.ndarray]] = {}
        for recording in recordings:
            waveform = recording.read(SAMPLE_RATE, 0, MAX_ADAPTATION_SECONDS)
            waveforms_by_speaker.setdefault(recording.speaker, []).append(waveform)
        ear = self.extractor.ear
        embeddings = []
        for waveforms in waveforms_by_speaker.values():
            state = ear.adapt(truncate_to_seconds(waveforms, MAX_ADAPTATION_SECONDS), SAMPLE_RATE)
            embeddings += [ear.embed(waveform, SAMPLE_RATE, state).values for waveform in waveforms]
        return np.concatenate(embeddings)


def _fit_controls(seed: int, waveform: np.ndarray) -> Frames:
    controls = imitate(waveform, SAMPLE_RATE, seed=seed).controls.astype(np.float32)
    return Frames(controls, _CONTROL_STEP_SECONDS, _CONTROL_STEP_SECONDS)
