"""The tube voice: an articulatory synthesiser whose anatomy grows from newborn to adult."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from babblekit.config.tract import TractConfig
from babblekit.features.dsp import SAMPLE_RATE
from babblekit.synthesis.anatomy import interpolate_anatomy
from babblekit.synthesis.articulation import CONTROL_INDEX, CONTROLS, FRAME_RATE, SECTION_COUNT, apply_articulator_lag
from babblekit.synthesis.controls import SomatosensoryState, compute_effort, validate_control_name, validate_controls
from babblekit.synthesis.tube import Tube, compute_phonation
from babblekit.synthesis.waveguide import synthesize_poses

_FULL_CONTACT_WIDTH = 0.05  # in resting widths; contact begins at twice this width
_PHARYNGEAL_CONTACT_SECTION_COUNT = 2  # contact is sensed in the oral cavity and this many sections behind it


class Voice:
    """An articulatory synthesiser: a Kelly-Lochbaum waveguide with a nasal branch, driven by 18 controls.

    Controls are motor commands, which the articulators follow with a lag. At rest the tract is a uniform tube and the
    vocal folds are adducted, so lung pressure alone produces a schwa.

    Args:
        age_months: The speaker's age, from 0 to 1,500. The default is an adult.
        sex: "female" or "male". The default is midway between the two, which differ only from puberty on.
        tract_cm: A vocal tract length from 5 to 22 cm, in place of the length for that age and sex.
        config: The tract's geometry, articulator time constants, losses and source gains: a `TractConfig`, or a
            mapping of the fields that differ from their defaults.

    Attributes:
        controls: The name, range, rest value and articulator group of each control.
        frame_rate: Control frames per second (100).
        sample_rate: The sampling rate of the output in Hz (16,000).
        tract_cm: The acoustic length of the vocal tract.
        pitch_hz: The habitual f0, which the voice has when `fold_tension` is 0.
        config: The validated `TractConfig`.
        tube: The acoustic model.

    Raises:
        BabblekitError: If an argument is out of range, or `config` has an unknown field.

    Examples:
        >>> voice = Voice(age_months=6)
        >>> voice.synthesize(voice.hold(0.5, lungs=0.7, jaw=1)).shape
        (1, 8000)
        >>> Voice(config={"jaw_time_constant_ms": 40})
        Voice(age_months=None, sex=None, tract_cm=15.9, config={'jaw_time_constant_ms': 40.0})
    """

    controls = CONTROLS
    frame_rate = FRAME_RATE
    sample_rate = SAMPLE_RATE

    def __init__(
        self,
        age_months: float | None = None,
        *,
        sex: str | None = None,
        tract_cm: float | None = None,
        config: TractConfig | Mapping[str, Any] | None = None,
    ) -> None:
        anatomy = interpolate_anatomy(age_months, sex, tract_cm)
        self.age_months = age_months
        self.sex = sex
        self.tract_cm = anatomy.tract_cm
        self.pitch_hz = anatomy.pitch_hz
        self.config = config if isinstance(config, TractConfig) else TractConfig.from_user_values(config or {})
        self.tube = Tube(anatomy, self.config)

    def __repr__(self) -> str:
        arguments = f"age_months={self.age_months}, sex={self.sex!r}, tract_cm={self.tract_cm:.4g}"
        if changed_fields := self.config.model_dump(exclude_defaults=True):
            arguments += f", config={changed_fields}"
        return f"Voice({arguments})"

    def synthesize(self, controls: ArrayLike, seed: int = 0) -> np.ndarray:
        """Synthesise a batch of utterances. Batches of 16 or more are the fastest per utterance.

        Args:
            controls: Shape (n, n_frames, n_controls), in the order of `Voice.controls`.
            seed: Seed of the aspiration and frication noise. Every utterance of the batch gets the same noise.

        Returns:
            Float32 waveforms at 16 kHz, shape (n, 160 * n_frames).

        Raises:
            BabblekitError: If `controls` has the wrong shape, or a value that is not finite or is out of range.
        """
        return synthesize_poses(self.tube, self.compute_poses(controls), int(seed))

    def compute_poses(self, controls: ArrayLike) -> np.ndarray:
        """Compute the positions of the articulators, which follow the controls with this voice's time constants.

        Args:
            controls: Shape (n, n_frames, n_controls).

        Returns:
            Poses in the units of the controls, with the axes reversed: shape (n_controls, n_frames, n).
        """
        return apply_articulator_lag(validate_controls(controls, self.controls), self.tube.tract.lag_coefficients)

    def feel(self, controls: ArrayLike) -> SomatosensoryState:
        """Compute somatosensory feedback, without synthesising any audio.

        Args:
            controls: Shape (n, n_frames, n_controls).

        Returns:
            The named tuple `(contact, phonation, effort)`. Each has shape (n, n_frames) and values from 0 to 1.
        """
        controls = validate_controls(controls, self.controls)
        utterance_count, frame_count, control_count = controls.shape
        tract = self.tube.tract
        flat_poses = apply_articulator_lag(controls, tract.lag_coefficients).reshape(control_count, -1)
        widths = tract.compute_widths(flat_poses)

        min_width = widths[tract.velum_section - _PHARYNGEAL_CONTACT_SECTION_COUNT :].min(axis=0)
        contact = np.clip(2 - min_width / _FULL_CONTACT_WIDTH, 0, 1)
        oral_pressure = self.tube.compute_oral_pressure(flat_poses, widths)
        phonation = flat_poses[CONTROL_INDEX["lungs"]] * compute_phonation(flat_poses, oral_pressure)
        return SomatosensoryState(
            contact=contact.reshape(frame_count, utterance_count).T,
            phonation=phonation.reshape(frame_count, utterance_count).T,
            effort=compute_effort(controls, self.controls),
        )

    def widths(self, controls: ArrayLike) -> np.ndarray:
        """Compute the width of each section of the vocal tract. The area function is the square of these widths.

        Args:
            controls: Shape (n, n_frames, n_controls).

        Returns:
            Shape (n, n_frames, 24), from the glottis to the lips. The resting tract has a width of 1 throughout.
        """
        poses = self.compute_poses(controls)
        control_count, frame_count, utterance_count = poses.shape
        widths = self.tube.tract.compute_widths(poses.reshape(control_count, -1))
        return widths.reshape(SECTION_COUNT, frame_count, utterance_count).T

    def hold(self, seconds: float, **values: float) -> np.ndarray:
        """Build controls that sustain one articulatory configuration.

        Args:
            seconds: The duration.
            **values: Values of controls, by name. All other controls are at rest.

        Returns:
            Controls of shape (1, n_frames, n_controls).

        Raises:
            BabblekitError: If a keyword is not the name of a control.
        """
        for name in sorted(values):
            validate_control_name(name, self.controls)
        frame = np.array([values.get(control.name, control.rest) for control in self.controls], np.float32)
        return np.tile(frame, (1, round(seconds * self.frame_rate), 1))

    def build_lung_track(self, n_frames: int) -> np.ndarray:
        """Return the values of `lungs` for one exhalation at constant pressure, shape (n_frames,)."""
        default_value, _ = self.controls[CONTROL_INDEX["lungs"]].search
        return np.full(n_frames, default_value)
