"""The acoustic model of the tube voice: airflow, sources and scattering coefficients for each pose.

`Tube.build_coefficient_table` puts them in one table, whose rows `layout` names. `waveguide` converts the table to a
waveform, and `transfer_function` converts it to the spectrum of each pose held still.

Quantities are in units of the tube's own section length and sampling period, so one model serves every tract length.
Waves are power-normalised, which keeps the tube passive while it moves.
"""

import numpy as np

from babblekit.config.tract import TractConfig
from babblekit.runtime import simd
from babblekit.synthesis import layout
from babblekit.synthesis.anatomy import PITCH_RANGE_OCTAVES, SPEED_OF_SOUND_CM_PER_SECOND, VocalAnatomy
from babblekit.synthesis.articulation import CONTROL_INDEX, FRAME_RATE, SECTION_COUNT, Tract

ASPIRATION_POLE = 0.85
"""The pole of the low-pass filter that shapes glottal noise."""
FRICATION_POLE = 0.6
"""The pole of the low-pass filter that shapes constriction noise."""
LOUDNESS_EXPONENT = 3
"""Amplitude is the lung control to this power: pressure is its square, and each source is pressure to the 1.5."""
EXTRA_NASAL_SECTION_COUNT = 2
"""The nasal tract has this many more sections than the oral cavity, so its output is one sample later."""

_SOURCE_PRESSURE_EXPONENT = 1.5

# Radiation from a piston in a baffle.
_END_CORRECTION_SECTIONS = 1.314  # at rest: 8 / (3 pi) times the radius of a 3 cm² opening, in a 16 cm tract
_RADIATION_RESISTANCE = 128 / (9 * np.pi**2)

# Offsets that keep the radiating mass positive and the viscous loss finite in a closure, in resting widths.
_RADIATION_WIDTH_OFFSET = 0.03
_VISCOUS_WIDTH_OFFSET = 0.02

# The glottis, as a function of `fold_closure` and `fold_firmness`.
_OPEN_GLOTTAL_AREA = 0.1  # relative to the resting tract
_GLOTTAL_AREA_DECAY = 3.8  # leaves a fifth of the open area in modal voice
_ADDUCTED_CLOSURE = 0.45  # the folds vibrate between these two values of `fold_closure`
_PRESSED_CLOSURE = 0.9
_ADDUCTED_SIGMOID_SCALE = 0.05
_PRESSED_SIGMOID_SCALE = 0.02
_BASE_OPEN_QUOTIENT = 0.95
_OPEN_QUOTIENT_PER_CLOSURE = 0.5
_OPEN_QUOTIENT_PER_FIRMNESS = 0.15

_FRICATION_OFFSET_SECTIONS = 2  # a jet becomes turbulent this far downstream of its constriction
_GROOVE_LOG_GAIN = 1.5  # of frication at the teeth, when `tongue_groove` is 1

_MAX_RESONANCE_HZ = 8000
_RESONANCE_GRID_SIZE = 400


class Tube:
    """The acoustics of one speaker's vocal and nasal tracts.

    The methods take flattened poses, shape (n_controls, n_poses), and their widths, shape (SECTION_COUNT, n_poses).
    `oral_pressure`, shape (n_poses,), is the fraction of lung pressure that drops across the tract's constriction.

    Attributes:
        anatomy: The speaker's dimensions.
        config: The tract's hyperparameters.
        tract: The mapping from poses to widths.
        steps_per_frame: The number of internal samples in a control frame.
        internal_rate: The internal sampling rate in Hz, at which a wave crosses a section and returns in one sample.
        total_section_count: The number of sections in the vocal and nasal tracts together.
    """

    def __init__(self, anatomy: VocalAnatomy, config: TractConfig) -> None:
        self.anatomy = anatomy
        self.config = config
        self.tract = Tract(anatomy.pharynx_fraction, config)
        length_in_sections = SECTION_COUNT + _END_CORRECTION_SECTIONS
        exact_rate = SPEED_OF_SOUND_CM_PER_SECOND * length_in_sections / (2 * anatomy.tract_cm)
        self.steps_per_frame = round(exact_rate / FRAME_RATE)
        self.internal_rate = self.steps_per_frame * FRAME_RATE

        nasal_section_count = SECTION_COUNT - self.tract.velum_section + EXTRA_NASAL_SECTION_COUNT
        nasal_widths = np.interp(np.linspace(0, 1, nasal_section_count), config.nasal_positions, config.nasal_widths)
        self._nasal_widths = nasal_widths.astype(np.float32)[:, None]
        self.total_section_count = SECTION_COUNT + nasal_section_count

        noise_sections = np.minimum(np.arange(SECTION_COUNT) + _FRICATION_OFFSET_SECTIONS, SECTION_COUNT - 1)
        noise_sections[noise_sections == self.tract.velum_section] += 1  # the three-way junction has no noise input
        self._downstream_shift = np.eye(SECTION_COUNT, dtype=np.float32)[noise_sections].T.copy()
        teeth_distance = (self.tract.positions - config.teeth_position) / config.teeth_width
        self._teeth_proximity = np.exp(-0.5 * teeth_distance**2)[:, None]

    def compute_resonances(self, widths: np.ndarray, count: int) -> np.ndarray:
        """Return the first `count` resonances in Hz, shape (n_poses, count), for `widths` (SECTION_COUNT, n_poses).

        The tube is taken as lossless, closed at the glottis and the velum. The phase of its standing wave at the lips
        rises monotonically with frequency, so no resonance is missed, however close to another or however damped.
        """
        frequencies = np.linspace(0, _MAX_RESONANCE_HZ, _RESONANCE_GRID_SIZE)
        section_phase = np.pi * frequencies / self.internal_rate
        phase = np.zeros((widths.shape[1], 1))
        for area_ratio in (widths / np.vstack([widths[1:], widths[-1:]])) ** 2:
            phase = phase + section_phase
            branch_offset = np.pi * np.round(phase / np.pi)
            phase = branch_offset + np.arctan(area_ratio[:, None] * np.tan(phase - branch_offset))
        phase += np.arctan(section_phase * _END_CORRECTION_SECTIONS * widths[-1, :, None])
        resonant_phases = np.pi * (np.arange(count) + 0.5)
        return np.array([np.interp(resonant_phases, row, frequencies, right=np.nan) for row in phase])

    def compute_oral_pressure(self, poses: np.ndarray, widths: np.ndarray) -> np.ndarray:
        """Compute the steady-state oral pressure. The rest of the lung pressure drops across the glottis."""
        squared_glottal_area = _compute_glottal_area(poses) ** 2
        constriction_area, _ = _find_constriction(widths)
        outlet_area = constriction_area + self._compute_port_width(poses) ** 2
        return squared_glottal_area / (squared_glottal_area + outlet_area**2)

    def smooth_oral_pressure(self, oral_pressure: np.ndarray, previous_pressure: np.ndarray) -> np.ndarray:
        """Mix in the previous frame's steady-state pressure, so that pressure outlasts a closure and gives a burst."""
        return oral_pressure + self.config.pressure_retention * (previous_pressure - oral_pressure)

    def build_coefficient_table(self, poses: np.ndarray, widths: np.ndarray, oral_pressure: np.ndarray) -> np.ndarray:
        """Build the table that `layout` describes.

        Returns:
            Shape (n_rows, n_poses + LANES). The padding repeats the last pose, so that a kernel can load a whole
            vector starting at any pose.
        """
        pose_count = poses.shape[1]
        row_count = layout.HEADER_ROW_COUNT + layout.ROWS_PER_SECTION * self.total_section_count
        padded_table = np.empty((row_count, pose_count + simd.LANES), np.float32)
        table = padded_table[:, :pose_count]
        header = table[: layout.HEADER_ROW_COUNT]
        sections = table[layout.HEADER_ROW_COUNT :].reshape(
            self.total_section_count, layout.ROWS_PER_SECTION, pose_count
        )

        lung_amplitude = poses[CONTROL_INDEX["lungs"]] ** LOUDNESS_EXPONENT
        self._fill_scattering_rows(header, sections, poses, widths)
        self._fill_glottal_rows(header, poses, widths, oral_pressure, lung_amplitude)
        self._fill_frication_rows(sections, poses, widths, oral_pressure, lung_amplitude)
        padded_table[:, pose_count:] = table[:, -1:]
        return padded_table

    def _compute_port_width(self, poses: np.ndarray) -> np.ndarray:
        return self.config.port_width * poses[CONTROL_INDEX["velum"]] + self.config.port_leak

    def _fill_scattering_rows(
        self, header: np.ndarray, sections: np.ndarray, poses: np.ndarray, widths: np.ndarray
    ) -> None:
        """Write the losses, the junction coefficients and the radiation filters."""
        config = self.config
        all_widths = np.empty((self.total_section_count, poses.shape[1]), np.float32)
        all_widths[:SECTION_COUNT] = widths
        all_widths[SECTION_COUNT:] = self._nasal_widths
        all_widths[SECTION_COUNT] = self._compute_port_width(poses)

        viscous_loss = config.viscous_loss / (all_widths + _VISCOUS_WIDTH_OFFSET)
        sections[:, layout.ROUND_TRIP_GAIN] = (1 - config.wall_loss) - viscous_loss
        sections[SECTION_COUNT:, layout.ROUND_TRIP_GAIN] -= config.nasal_loss

        areas = all_widths**2
        inverse_area_sums = 1 / (areas[:-1] + areas[1:])
        sections[0, layout.TRANSMISSION :] = 0  # the first section starts at the glottis, not at a junction
        sections[1:, layout.TRANSMISSION] = 2 * all_widths[:-1] * all_widths[1:] * inverse_area_sums
        sections[1:, layout.REFLECTION] = (areas[:-1] - areas[1:]) * inverse_area_sums

        branch_widths = all_widths[[self.tract.velum_section - 1, self.tract.velum_section, SECTION_COUNT]]
        branch_weights = branch_widths * np.sqrt(2 / (branch_widths**2).sum(axis=0))
        header[layout.PHARYNGEAL_WEIGHT : layout.NASAL_WEIGHT + 1] = branch_weights

        header[layout.LIPS : layout.LIPS + layout.ROWS_PER_END] = _compute_open_end_rows(widths[-1])
        header[layout.NOSTRILS : layout.NOSTRILS + layout.ROWS_PER_END] = _compute_open_end_rows(all_widths[-1])

    def _fill_glottal_rows(
        self,
        header: np.ndarray,
        poses: np.ndarray,
        widths: np.ndarray,
        oral_pressure: np.ndarray,
        lung_amplitude: np.ndarray,
    ) -> None:
        """Write the glottal reflection and the parameters of the voicing and aspiration sources."""
        config = self.config
        closure = poses[CONTROL_INDEX["fold_closure"]]
        firmness = poses[CONTROL_INDEX["fold_firmness"]]
        glottal_area = _compute_glottal_area(poses)
        damping = config.glottal_loss * glottal_area / widths[0] ** 2
        header[layout.GLOTTAL_REFLECTION] = (1 - damping) / (1 + damping)

        pitch_hz = self.anatomy.pitch_hz * np.exp2(PITCH_RANGE_OCTAVES * poses[CONTROL_INDEX["fold_tension"]])
        open_quotient = (
            _BASE_OPEN_QUOTIENT - _OPEN_QUOTIENT_PER_CLOSURE * closure - _OPEN_QUOTIENT_PER_FIRMNESS * firmness
        )
        header[layout.PHASE_INCREMENT] = pitch_hz / self.internal_rate
        header[layout.INVERSE_OPEN_QUOTIENT] = 1 / open_quotient
        header[layout.TILT_POLE] = np.exp(-np.exp(2 * firmness))
        header[layout.PHONATION] = compute_phonation(poses, oral_pressure)

        source_amplitude = lung_amplitude / ((1 + damping) * widths[0])
        transglottal_factor = (1 - oral_pressure) ** _SOURCE_PRESSURE_EXPONENT
        header[layout.VOICING_AMPLITUDE] = config.voicing_gain * source_amplitude * header[layout.PHONATION]
        header[layout.ASPIRATION_AMPLITUDE] = (
            config.aspiration_gain * source_amplitude * np.sqrt(glottal_area) * transglottal_factor
        )

    def _fill_frication_rows(
        self,
        sections: np.ndarray,
        poses: np.ndarray,
        widths: np.ndarray,
        oral_pressure: np.ndarray,
        lung_amplitude: np.ndarray,
    ) -> None:
        """Write the noise amplitude at each junction. The transmission rows must be filled already.

        A section's noise is proportional to its fraction of the pressure drop, and is louder near the teeth.
        """
        _, constriction_weights = _find_constriction(widths)
        obstacle_gain = np.exp(self._teeth_proximity * (1 + _GROOVE_LOG_GAIN * poses[CONTROL_INDEX["tongue_groove"]]))
        total_amplitude = self.config.frication_gain * lung_amplitude * oral_pressure**_SOURCE_PRESSURE_EXPONENT
        amplitudes = self._downstream_shift @ (constriction_weights * widths * obstacle_gain) * total_amplitude

        junctions = sections[1:SECTION_COUNT]
        junction_amplitudes = amplitudes[1:] * junctions[:, layout.TRANSMISSION]
        junctions[:, layout.FORWARD_FRICATION] = junction_amplitudes * widths[:-1]
        junctions[:, layout.BACKWARD_FRICATION] = junction_amplitudes * widths[1:]
        sections[SECTION_COUNT:, layout.FORWARD_FRICATION :] = 0


def compute_phonation(poses: np.ndarray, oral_pressure: np.ndarray) -> np.ndarray:
    """Compute the strength of vocal fold vibration at full lung pressure, from 0 to 1.

    The folds vibrate when they are adducted but not pressed together, and pressure drops across them.

    Args:
        poses: Shape (n_controls, n_poses).
        oral_pressure: Shape (n_poses,), from `Tube.compute_oral_pressure`.
    """
    closure = poses[CONTROL_INDEX["fold_closure"]]
    adduction = 1 / (1 + np.exp((_ADDUCTED_CLOSURE - closure) / _ADDUCTED_SIGMOID_SCALE))
    compression = 1 / (1 + np.exp((_PRESSED_CLOSURE - closure) / _PRESSED_SIGMOID_SCALE))
    return adduction * (1 - compression) * (1 - oral_pressure) ** _SOURCE_PRESSURE_EXPONENT


def _compute_glottal_area(poses: np.ndarray) -> np.ndarray:
    """Compute the mean glottal area, relative to the resting tract, for poses (n_controls, n_poses)."""
    return _OPEN_GLOTTAL_AREA * np.exp(-_GLOTTAL_AREA_DECAY * poses[CONTROL_INDEX["fold_closure"]] ** 2)


def _find_constriction(widths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take a smooth minimum of the areas: the p-norm with p = -4.

    Returns:
        The minimum area, shape (n_poses,), and each section's weight in it, shape (SECTION_COUNT, n_poses).
    """
    inverse_powers = 1 / np.square(np.square(np.square(widths)))
    total = inverse_powers.sum(axis=0)
    return 1 / np.sqrt(np.sqrt(total)), inverse_powers / total + 1e-9


def _compute_open_end_rows(width: np.ndarray) -> np.ndarray:
    """Compute the rows (ROWS_PER_END, n_poses) of an open end, by the bilinear transform of its radiation impedance."""
    mass = _END_CORRECTION_SECTIONS * (width + _RADIATION_WIDTH_OFFSET)
    resistance = _RADIATION_RESISTANCE
    scale = 1 / (mass * (resistance + 1) + resistance)
    b0 = (mass * (resistance - 1) - resistance) * scale
    b1 = (mass * (1 - resistance) - resistance) * scale
    feedback = (mass * (resistance + 1) - resistance) * scale
    return np.array([b0, b1, feedback, width])
