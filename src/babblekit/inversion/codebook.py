"""An articulatory codebook: random poses with their spectra, from which inversion takes its initial trajectory."""

import functools
from typing import NamedTuple

import numpy as np

from babblekit.config.tract import TractConfig
from babblekit.synthesis.anatomy import VocalAnatomy
from babblekit.synthesis.articulation import CONTROL_HIGH, CONTROL_INDEX, CONTROL_LOW, CONTROL_REST, Tract
from babblekit.synthesis.transfer_function import compute_static_spectra
from babblekit.synthesis.tube import Tube

ENTRY_COUNT = 16_384
LUNG_VALUE = 0.7
"""The value of `lungs` in every entry."""

_POSE_STD_RANGE = (0.15, 0.45)
_VOICED_PROBABILITY = 0.65
_VOICED_CLOSURE_RANGE = (0.42, 0.8)
_VOICELESS_CLOSURE_RANGE = (0, 0.3)
_NASAL_PROBABILITY = 0.2

_CONSONANT_ARTICULATORS = ("lip_closure", "tongue_tip", "tongue_blade", "tongue_dorsum")
_CONSONANT_WIDTH_RANGE = (0.03, 0.35)
_BISECTION_STEP_COUNT = 6


class Codebook(NamedTuple):
    """Poses and the spectra that the tube produces for them. No recording contributes to it.

    Attributes:
        poses: Shape (ENTRY_COUNT, n_controls).
        spectra: From `compute_static_spectra`, shape (2, ENTRY_COUNT, n_frequencies).
    """

    poses: np.ndarray
    spectra: np.ndarray


@functools.lru_cache(maxsize=4)
def build_codebook(anatomy: VocalAnatomy, config: TractConfig) -> Codebook:
    """Build the codebook of one vocal tract, from a fixed seed."""
    tube = Tube(anatomy, config)
    rng = np.random.default_rng(0)
    poses = _sample_poses(rng)
    # Random poses seldom have the narrow constriction of a consonant, so half of them are given one.
    _add_constrictions(poses[: ENTRY_COUNT // 2], tube.tract, rng)
    poses = np.clip(poses, CONTROL_LOW, CONTROL_HIGH).astype(np.float32)
    return Codebook(poses, compute_static_spectra(tube, poses))


def decode_viterbi_path(costs: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Choose one candidate for each frame with the Viterbi algorithm.

    Args:
        costs: The cost of each candidate, shape (n_frames, n_candidates).
        coordinates: Shape (n_frames, n_candidates, n_dimensions). A transition costs the squared distance that it
            covers in these coordinates.

    Returns:
        The candidate indices that minimise the total cost, shape (n_frames,).
    """
    squared_norms = (coordinates**2).sum(axis=2)
    cross_terms = 2 * coordinates[:-1] @ coordinates[1:].transpose(0, 2, 1)
    transition_costs = squared_norms[:-1, :, None] + squared_norms[1:, None, :] - cross_terms

    path_costs = costs[0]
    backpointers = []
    for transition_cost, frame_cost in zip(transition_costs, costs[1:], strict=True):
        extended_costs = path_costs[:, None] + transition_cost
        backpointers.append(extended_costs.argmin(axis=0))
        path_costs = extended_costs.min(axis=0) + frame_cost

    reversed_path = [path_costs.argmin()]
    for predecessors in reversed(backpointers):
        reversed_path.append(predecessors[reversed_path[-1]])
    return np.array(reversed_path[::-1])


def _sample_poses(rng: np.random.Generator) -> np.ndarray:
    """Draw poses (ENTRY_COUNT, n_controls) around rest, at one lung pressure and one f0. They may be out of range."""
    deviations = rng.normal(size=(ENTRY_COUNT, len(CONTROL_REST)))
    poses = CONTROL_REST + deviations * rng.uniform(*_POSE_STD_RANGE, (ENTRY_COUNT, 1))
    poses[:, CONTROL_INDEX["lungs"]] = LUNG_VALUE
    poses[:, CONTROL_INDEX["fold_tension"]] = 0
    poses[:, CONTROL_INDEX["fold_closure"]] = np.where(
        rng.random(ENTRY_COUNT) < _VOICED_PROBABILITY,
        rng.uniform(*_VOICED_CLOSURE_RANGE, ENTRY_COUNT),
        rng.uniform(*_VOICELESS_CLOSURE_RANGE, ENTRY_COUNT),
    )
    velum_openings = rng.random(ENTRY_COUNT)
    is_nasal = rng.random(ENTRY_COUNT) < _NASAL_PROBABILITY
    poses[:, CONTROL_INDEX["velum"]] = np.where(is_nasal, velum_openings, 0)
    for name in ("tip_advance", "tongue_groove"):
        poses[:, CONTROL_INDEX[name]] = rng.uniform(-1, 1, ENTRY_COUNT)
    return poses


def _add_constrictions(poses: np.ndarray, tract: Tract, rng: np.random.Generator) -> None:
    """Move one articulator in each of `poses` (n_poses, n_controls), in place, to give a random narrow constriction.

    Its value is found by bisection between 0 and 1.
    """
    rows = np.arange(len(poses))
    columns = np.resize([CONTROL_INDEX[name] for name in _CONSONANT_ARTICULATORS], len(poses))
    target_widths = rng.uniform(*_CONSONANT_WIDTH_RANGE, len(poses))
    poses[rows, columns] = 0.5
    step = 0.25
    for _ in range(_BISECTION_STEP_COUNT):
        min_oral_widths = tract.compute_widths(poses.T.astype(np.float32))[tract.velum_section :].min(axis=0)
        poses[rows, columns] += np.where(min_oral_widths > target_widths, step, -step)
        step /= 2
