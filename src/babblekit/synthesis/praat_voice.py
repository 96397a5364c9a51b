"""Praat's articulatory synthesiser (Boersma 1998), with the 28 muscles that Strange (2019) used."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from parselmouth import praat

from babblekit.errors import BabblekitError
from babblekit.runtime import parallel
from babblekit.synthesis.anatomy import validate_age_and_sex
from babblekit.synthesis.controls import Control, SomatosensoryState, compute_effort, validate_controls


def _define_muscle(name: str, group: str, search: tuple[float, float]) -> Control:
    return Control(name, low=-1, high=1, rest=0, group=group, search=search)


# From Strange (2019): the order of Table 5.1, the groups of Table 5.3 and the search ranges of Table 5.2.
_MUSCLES = (
    _define_muscle("Lungs", "lungs", search=(0, 0)),
    _define_muscle("Interarytenoid", "larynx", search=(0.5, 0.5)),
    _define_muscle("Cricothyroid", "larynx", search=(-1, 1)),
    _define_muscle("Vocalis", "larynx", search=(-1, 1)),
    _define_muscle("Thyroarytenoid", "larynx", search=(-1, 1)),
    _define_muscle("PosteriorCricoarytenoid", "larynx", search=(0, 0)),
    _define_muscle("LateralCricoarytenoid", "larynx", search=(0, 0)),
    _define_muscle("Stylohyoid", "larynx", search=(0, 0)),
    _define_muscle("Thyropharyngeus", "larynx", search=(0, 0)),
    _define_muscle("LowerConstrictor", "larynx", search=(0, 0)),
    _define_muscle("MiddleConstrictor", "larynx", search=(0, 0)),
    _define_muscle("UpperConstrictor", "larynx", search=(0, 0)),
    _define_muscle("Sphincter", "larynx", search=(0, 0)),
    _define_muscle("Hyoglossus", "tongue support", search=(0, 0)),
    _define_muscle("Styloglossus", "tongue support", search=(0, 0.5)),
    _define_muscle("Genioglossus", "tongue support", search=(0, 0)),
    _define_muscle("UpperTongue", "tongue", search=(-1, 0)),
    _define_muscle("LowerTongue", "tongue", search=(-1, 0)),
    _define_muscle("TransverseTongue", "tongue", search=(0, 0)),
    _define_muscle("VerticalTongue", "tongue", search=(0, 0)),
    _define_muscle("Risorius", "lips", search=(0, 0)),
    _define_muscle("OrbicularisOris", "lips", search=(0.5, 1)),
    _define_muscle("LevatorPalatini", "velum", search=(-1, 1)),
    _define_muscle("TensorPalatini", "velum", search=(-1, 1)),
    _define_muscle("Masseter", "jaw", search=(-0.5, 0)),
    _define_muscle("Mylohyoid", "tongue support", search=(-1, 1)),
    _define_muscle("LateralPterygoid", "jaw", search=(0, 0)),
    _define_muscle("Buccinator", "lips", search=(0, 0)),
)
_MAX_CHILD_AGE_MONTHS = 156

# Praat's numbers for the tubes whose widths are recorded: the glottis, the tongue tip and the lips.
_RECORDED_TUBES = (36, 61, 64)
_UNRECORDED_TUBES = (0,) * 6  # "To Sound" can also record three pressures and three velocities
# The channels of a simulation's output.
_WAVEFORM = 0
_GLOTTIS_WIDTH = 1
_TONGUE_TIP_WIDTH = 2
_LIP_WIDTH = 3
_CHANNEL_COUNT = 4

_CONTACT_WIDTH_METRES = 0.004
_FULL_PHONATION_STD_METRES = 0.0003  # of the glottal width within a frame
_MIN_TARGET_CURVATURE = 1e-6

# The simulation diverges if its time step is too long for the tubes, so each factor is tried in turn.
_ADULT_OVERSAMPLING_FACTORS = (25, 50, 100, 200)
_CHILD_OVERSAMPLING_FACTORS = (50, 100, 200)
_DIVERGENCE_THRESHOLD = 100

_RNG_LOCK = threading.Lock()  # Praat has one random number generator for the whole process
# Praat draws Gaussian numbers in pairs and caches the second, even across reseeding. This script empties that cache:
# if a Gaussian draw advanced the generator, it made a new pair, whose second number is then consumed.
_SEED_SCRIPT = """
random_initializeWithSeedUnsafelyButPredictably ({seed})
first = randomUniform (0, 1)
random_initializeWithSeedUnsafelyButPredictably ({seed})
unused = randomGauss (0, 1)
if randomUniform (0, 1) <> first
    unused = randomGauss (0, 1)
endif
random_initializeWithSeedUnsafelyButPredictably ({seed})
"""


class PraatVoice:
    """Praat's articulatory synthesiser (Boersma 1998), with a two-mass model of the vocal folds.

    The controls are the activities of 28 muscles, each from -1 to 1. `Lungs` sets lung volume, so air flows while it
    falls and shortly afterwards. Synthesis takes over one CPU second for each second of audio.

    Args:
        age_months: The speaker's age. Under 13 years selects Praat's one "Child" speaker. The default is an adult.
        sex: "female" or "male", for an adult. The default is Praat's "Female" speaker, as in Strange (2019).
        jobs: The number of processes over which a batch is distributed, or None for one on each core.

    Attributes:
        controls: The name, range, rest value and articulator group of each muscle.
        frame_rate: Control frames per second (100).
        sample_rate: The sampling rate of the output in Hz (22,050).
        speaker: Praat's name for the speaker: "Female", "Male" or "Child".

    Raises:
        BabblekitError: If `age_months` or `sex` is invalid.

    Examples:
        >>> voice = PraatVoice()
        >>> names = [control.name for control in voice.controls]
        >>> controls = np.zeros((1, 15, len(names)))
        >>> controls[0, :10, names.index("Lungs")] = np.linspace(0.2, 0, 10)
        >>> controls[0, :, names.index("Interarytenoid")] = 0.3
        >>> voice.synthesize(controls).shape
        (1, 3308)
    """

    controls: tuple[Control, ...] = _MUSCLES
    frame_rate = 100
    sample_rate = 22_050

    def __init__(self, age_months: float | None = None, *, sex: str | None = None, jobs: int | None = 1) -> None:
        validate_age_and_sex(age_months, sex)
        self.age_months = age_months
        self.sex = sex
        self.jobs = jobs
        is_child = age_months is not None and age_months < _MAX_CHILD_AGE_MONTHS
        self.speaker = "Child" if is_child else (sex or "female").capitalize()

    def __repr__(self) -> str:
        return f"PraatVoice(age_months={self.age_months}, sex={self.sex!r})"

    def synthesize(self, controls: ArrayLike, seed: int = 0) -> np.ndarray:
        """Synthesise a batch of utterances.

        Args:
            controls: Shape (n, n_frames, 28), in the order of `PraatVoice.controls`.
            seed: Seed of the turbulence noise. Every utterance of the batch gets the same seed.

        Returns:
            Float32 waveforms at 22,050 Hz, shape (n, n_samples).

        Raises:
            BabblekitError: If `controls` has the wrong shape or an invalid value, or if the simulation diverges.
        """
        return self._simulate_batch(validate_controls(controls, self.controls), seed)[:, _WAVEFORM]

    def feel(self, controls: ArrayLike) -> SomatosensoryState:
        """Compute somatosensory feedback from the widths of the glottis, the tongue tip and the lips.

        This runs the whole simulation, so it takes as long as `synthesize`.

        Args:
            controls: Shape (n, n_frames, 28).

        Returns:
            The named tuple `(contact, phonation, effort)`. Each has shape (n, n_frames) and values from 0 to 1.
        """
        controls = validate_controls(controls, self.controls)
        signals = self._simulate_batch(controls, seed=0)
        frame_starts = np.arange(controls.shape[1]) * self.sample_rate // self.frame_rate
        frames = signals[:, :, frame_starts[:, None] + np.arange(self.sample_rate // self.frame_rate)]
        min_oral_width = frames[:, _TONGUE_TIP_WIDTH : _LIP_WIDTH + 1].mean(axis=3).min(axis=1)
        glottal_width_std = frames[:, _GLOTTIS_WIDTH].std(axis=2)
        return SomatosensoryState(
            contact=np.clip(1 - min_oral_width / _CONTACT_WIDTH_METRES, 0, 1),
            phonation=np.clip(glottal_width_std / _FULL_PHONATION_STD_METRES, 0, 1),
            effort=compute_effort(controls, self.controls),
        )

    def build_lung_track(self, n_frames: int) -> np.ndarray:
        """Return the values of `Lungs` for one exhalation, shape (n_frames,).

        They fall from 0.2 to 0 in the first 0.1 s, as in Strange (2019, Table 5.1).
        """
        return np.interp(np.arange(n_frames) / self.frame_rate, [0, 0.1], [0.2, 0])

    def _simulate_batch(self, controls: np.ndarray, seed: int) -> np.ndarray:
        """Convert controls (n, n_frames, 28) to the waveform and three widths, shape (n, 4, n_samples)."""
        sample_count = round(controls.shape[1] * self.sample_rate / self.frame_rate)
        signals = np.zeros((len(controls), _CHANNEL_COUNT, sample_count), np.float32)
        if sample_count == 0:
            return signals
        simulate = functools.partial(self._simulate_utterance, seed=seed)
        outputs = parallel.map_items(simulate, list(controls), jobs=self.jobs, processes=True, distributable=True)
        for index, output in enumerate(outputs):
            # Praat may round the number of samples the other way.
            signals[index, :, : output.shape[1]] = output[:, :sample_count]
        return signals

    def _simulate_utterance(self, controls: np.ndarray, seed: int) -> np.ndarray:
        """Convert controls (n_frames, 28) to the waveform and three widths, shape (4, n_samples)."""
        objects = [self._create_artword(controls), praat.call("Create Speaker", "speaker", self.speaker, "2")]
        factors = _CHILD_OVERSAMPLING_FACTORS if self.speaker == "Child" else _ADULT_OVERSAMPLING_FACTORS
        for factor in factors:
            with _seed_praat_rng(seed):
                channels = praat.call(
                    objects, "To Sound", self.sample_rate, factor, *_RECORDED_TUBES, *_UNRECORDED_TUBES
                )
            signals = np.concatenate([channel.values for channel in channels])
            if (np.abs(signals) < _DIVERGENCE_THRESHOLD).all():
                return signals
        raise BabblekitError(
            f"Praat's synthesiser is unstable under these controls, even with an oversampling factor of {factors[-1]}. "
            "Use less extreme values."
        )

    def _create_artword(self, controls: np.ndarray) -> Any:
        """Convert controls (n_frames, 28) to a Praat Artword."""
        frame_count = len(controls)
        last_frame = frame_count - 1
        artword = praat.call("Create Artword", "word", frame_count / self.frame_rate)
        for muscle, values in zip(self.controls, controls.T, strict=True):
            # Praat interpolates linearly between targets, so only the ends and the changes of slope need one.
            breakpoints = np.flatnonzero(np.abs(np.diff(values, 2)) > _MIN_TARGET_CURVATURE) + 1
            for frame in (0, *breakpoints.tolist(), last_frame, frame_count):
                value = float(values[min(frame, last_frame)])
                praat.call(artword, "Set target", frame / self.frame_rate, value, muscle.name)
        return artword


@contextlib.contextmanager
def _seed_praat_rng(seed: int) -> Iterator[None]:
    """Seed Praat's generator, and randomise it again on exit because the caller may use Praat too."""
    with _RNG_LOCK:
        praat.run(_SEED_SCRIPT.format(seed=int(seed) % 2**32))
        try:
            yield
        finally:
            praat.run("random_initializeSafelyAndUnpredictably ()")
