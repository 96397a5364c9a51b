"""The articulators of the tube voice: their controls, their dynamics and the area function that they produce.

A width is relative to the resting tract, which is a uniform tube, and an area is a width squared.
"""

import numpy as np

from babblekit.config.tract import TractConfig
from babblekit.runtime.simd import kernel
from babblekit.synthesis.controls import Control, stack_control_ranges

FRAME_RATE = 100
"""Control frames per second."""
SECTION_COUNT = 24
"""The number of cylindrical sections from the glottis to the lips."""

CONTROLS: tuple[Control, ...] = (
    Control("lungs", low=0, high=1, rest=0, group="lungs", search=(0.7, 0.7)),
    Control("fold_closure", low=0, high=1, rest=0.65, group="larynx", search=(0, 1)),
    Control("fold_tension", low=-1, high=1, rest=0, group="larynx", search=(-0.5, 0.5)),
    Control("fold_firmness", low=-1, high=1, rest=0, group="larynx", search=(-1, 1)),
    Control("epilarynx", low=-1, high=1, rest=0, group="larynx", search=(-0.5, 0.5)),
    Control("pharynx", low=-1, high=1, rest=0, group="larynx", search=(-0.5, 0.5)),
    Control("jaw", low=-1, high=1, rest=0, group="jaw", search=(-1, 1)),
    Control("velum", low=0, high=1, rest=0, group="velum", search=(0, 1)),
    Control("tongue_root", low=-1, high=1, rest=0, group="tongue support", search=(-1, 1)),
    Control("tongue_front", low=-1, high=1, rest=0, group="tongue support", search=(-1, 1)),
    Control("tongue_back", low=-1, high=1, rest=0, group="tongue support", search=(-1, 1)),
    Control("tongue_dorsum", low=-1, high=1, rest=0, group="tongue", search=(-1, 1)),
    Control("tongue_blade", low=-1, high=1, rest=0, group="tongue", search=(-1, 1)),
    Control("tongue_tip", low=-1, high=1, rest=0, group="tongue", search=(-1, 1)),
    Control("tip_advance", low=-1, high=1, rest=0, group="tongue", search=(-1, 1)),
    Control("tongue_groove", low=-1, high=1, rest=0, group="tongue", search=(-1, 1)),
    Control("lip_closure", low=-1, high=1, rest=0, group="lips", search=(-1, 1)),
    Control("lip_rounding", low=-1, high=1, rest=0, group="lips", search=(-1, 1)),
)
CONTROL_INDEX = {control.name: index for index, control in enumerate(CONTROLS)}
CONTROL_LOW, CONTROL_HIGH, CONTROL_REST = stack_control_ranges(CONTROLS)

# The constrictions of `TractConfig` that stay at one position, and the control that scales each.
_CONTROL_BY_FIXED_CONSTRICTION = {
    "epilarynx": "epilarynx",
    "pharynx": "pharynx",
    "jaw": "jaw",
    "jaw_pharyngeal": "jaw",
    "tongue_root": "tongue_root",
    "tongue_front": "tongue_front",
    "tongue_front_pharyngeal": "tongue_front",
    "tongue_back": "tongue_back",
    "tongue_dorsum": "tongue_dorsum",
    "tongue_blade": "tongue_blade",
    "lip_closure": "lip_closure",
    "lip_rounding": "lip_rounding",
}
_VELUM_POSITION = 0.5
# Between these limits, exp() of a float32 neither overflows nor produces slow subnormal numbers.
_MIN_EXPONENT = -30
_MAX_EXPONENT = 60
# An inaudible offset that keeps a decay to zero out of the subnormal numbers.
_SUBNORMAL_GUARD = np.float32(1e-9)


class Tract:
    """The mapping from poses to area functions, for a vocal tract of given proportions.

    Args:
        pharynx_fraction: The fraction of the tract's length between the glottis and the velum.
        config: The geometry of the constrictions and the time constants of the articulators.

    Attributes:
        positions: The position of each section's centre, shape (SECTION_COUNT,). At any age the glottis is at 0, the
            velum at 0.5 and the lips at 1.
        velum_section: The index of the first oral section, where the nasal tract branches off.
        lag_coefficients: The result of `compute_lag_coefficients` for `config`.
    """

    def __init__(self, pharynx_fraction: float, config: TractConfig) -> None:
        self._config = config
        centres = (np.arange(SECTION_COUNT) + 0.5) / SECTION_COUNT
        self.positions = np.interp(centres, [0, pharynx_fraction, 1], [0, _VELUM_POSITION, 1]).astype(np.float32)
        self.velum_section = round(SECTION_COUNT * pharynx_fraction)
        self.lag_coefficients = compute_lag_coefficients(config)
        self._constriction_matrix = np.zeros((SECTION_COUNT, len(CONTROLS)), np.float32)
        for constriction_name, control_name in _CONTROL_BY_FIXED_CONSTRICTION.items():
            constriction = config.get_constriction(constriction_name)
            profile = np.exp(-0.5 * ((self.positions - constriction.position) / constriction.width) ** 2)
            self._constriction_matrix[:, CONTROL_INDEX[control_name]] += constriction.amount * profile

    def compute_widths(self, poses: np.ndarray) -> np.ndarray:
        """Convert poses (n_controls, n_poses) to widths (SECTION_COUNT, n_poses), from the glottis to the lips."""
        gap = 1 - self._constriction_matrix @ poses - self._compute_tip_constriction(poses)
        # Tissue compresses on contact, so the width is a softplus of the gap that rigid articulators would leave.
        softness = self._config.closure_softness
        exponent = gap / softness
        widths = softness * np.log(1 + np.exp(np.minimum(exponent, _MAX_EXPONENT)))
        np.copyto(widths, gap, where=exponent > _MAX_EXPONENT)
        widths += self._config.closure_leak
        return widths

    def _compute_tip_constriction(self, poses: np.ndarray) -> np.ndarray:
        """Compute the narrowing (SECTION_COUNT, n_poses) by the tongue tip, whose position depends on the pose."""
        config = self._config
        centre = config.tongue_tip_position + config.tip_advance_distance * poses[CONTROL_INDEX["tip_advance"]]
        distance = (self.positions[:, None] - centre) / config.tongue_tip_width
        profile = np.exp(np.maximum(-0.5 * distance**2, _MIN_EXPONENT))
        return profile * (config.tongue_tip_amount * poses[CONTROL_INDEX["tongue_tip"]])


def compute_lag_coefficients(config: TractConfig) -> np.ndarray:
    """Compute the pole of each articulator's first-order lag, shape (n_controls,).

    It is the fraction of the distance to the command that remains after one frame.
    """
    time_constants_ms = np.array([config.get_time_constant_ms(control.name) for control in CONTROLS])
    return np.exp(-1000 / FRAME_RATE / time_constants_ms).astype(np.float32)


def apply_articulator_lag(controls: np.ndarray, lag_coefficients: np.ndarray) -> np.ndarray:
    """Filter each control through two identical first-order lags, starting at its value in the first frame.

    Args:
        controls: Shape (n, n_frames, n_controls).
        lag_coefficients: Shape (n_controls,), from `compute_lag_coefficients`.

    Returns:
        Poses of shape (n_controls, n_frames, n).
    """
    poses = np.empty(controls.shape[::-1], np.float32)
    first_stage, second_stage = np.empty((2, len(lag_coefficients)), np.float32)
    _filter_controls(np.require(controls, np.float32, ["C", "W"]), lag_coefficients, first_stage, second_stage, poses)
    return poses


def invert_articulator_lag(trajectory: np.ndarray, lag_coefficients: np.ndarray) -> np.ndarray:
    """Compute the controls that follow the poses of one utterance as closely as their ranges allow.

    Args:
        trajectory: The poses, with frames first: shape (n_frames, n_controls).
        lag_coefficients: Shape (n_controls,), from `compute_lag_coefficients`.

    Returns:
        Controls of shape (n_frames, n_controls).
    """
    controls = np.empty_like(trajectory)
    step_fraction = 1 - lag_coefficients
    first_stage = second_stage = trajectory[0]
    for frame, pose in enumerate(trajectory):
        required_first_stage = (pose - lag_coefficients * second_stage) / step_fraction
        required_command = (required_first_stage - lag_coefficients * first_stage) / step_fraction
        command = np.minimum(np.maximum(required_command, CONTROL_LOW), CONTROL_HIGH)
        controls[frame] = command
        first_stage = command + lag_coefficients * (first_stage - command)
        second_stage = first_stage + lag_coefficients * (second_stage - first_stage)
    return controls


@kernel
def _filter_controls(
    controls: np.ndarray,
    lag_coefficients: np.ndarray,
    first_stage: np.ndarray,
    second_stage: np.ndarray,
    poses: np.ndarray,
) -> None:
    """Fill `poses` (n_controls, n_frames, n) from `controls` (n, n_frames, n_controls). The stages are buffers."""
    for utterance in range(len(controls)):
        for frame in range(controls.shape[1]):
            for index in range(len(lag_coefficients)):
                command = controls[utterance, frame, index] + _SUBNORMAL_GUARD
                pole = lag_coefficients[index]
                first_output = command + pole * (first_stage[index] - command) if frame else command
                second_output = first_output + pole * (second_stage[index] - first_output) if frame else command
                first_stage[index] = first_output
                second_stage[index] = second_output
                poses[index, frame, utterance] = second_output
