"""The config of the vocal tract.

Units:
    A *position* runs along the tract, from 0 at the glottis through 0.5 at the velum to 1 at the lips.
    A *resting width* is the width of the neutral tract, which is a uniform tube. Area is width squared.

Each articulator subtracts a Gaussian constriction from the widths. `NAME_position` is its centre, `NAME_width` its
standard deviation along the tract, and `NAME_amount` its height when the control is 1. A negative amount widens.
"""

from itertools import pairwise
from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from babblekit.config.base import HyperparameterGroup
from babblekit.errors import BabblekitError

_Position = Annotated[
    float, Field(ge=0, le=1, description="Centre of the constriction, as a position: glottis 0, velum 0.5, lips 1.")
]
_Width = Annotated[
    float, Field(ge=0.01, le=0.5, description="Standard deviation of the constriction, in units of position.")
]
_Amount = Annotated[
    float, Field(ge=-3, le=3, description="Narrowing when the control is 1, in resting widths. Negative widens.")
]
_TimeConstant = Annotated[
    float, Field(ge=1, le=100, description="Time constant of each of the articulator's two lags, in ms.")
]


class Constriction(NamedTuple):
    """The three fields of a `TractConfig` that describe one Gaussian constriction."""

    position: float
    width: float
    amount: float


class TractConfig(HyperparameterGroup):
    """The geometry of the vocal tract, the dynamics of its articulators, its losses and its source gains."""

    epilarynx_position: _Position = 0.02
    epilarynx_width: _Width = 0.07
    epilarynx_amount: _Amount = 0.75

    pharynx_position: _Position = 0.19
    pharynx_width: _Width = 0.07
    pharynx_amount: _Amount = 0.75

    jaw_position: _Position = 1.0
    jaw_width: _Width = 0.22
    jaw_amount: _Amount = -0.5
    # Opening the jaw also retracts the tongue into the pharynx.
    jaw_pharyngeal_position: _Position = 0.25
    jaw_pharyngeal_width: _Width = 0.15
    jaw_pharyngeal_amount: _Amount = 0.2

    tongue_root_position: _Position = 0.33
    tongue_root_width: _Width = 0.07
    tongue_root_amount: _Amount = 0.8

    tongue_front_position: _Position = 0.68
    tongue_front_width: _Width = 0.12
    tongue_front_amount: _Amount = 0.6
    # The tongue's volume is constant, so fronting it also widens the pharynx.
    tongue_front_pharyngeal_position: _Position = 0.3
    tongue_front_pharyngeal_width: _Width = 0.14
    tongue_front_pharyngeal_amount: _Amount = -0.6

    tongue_back_position: _Position = 0.47
    tongue_back_width: _Width = 0.07
    tongue_back_amount: _Amount = 0.9

    tongue_dorsum_position: _Position = 0.6
    tongue_dorsum_width: _Width = 0.06
    tongue_dorsum_amount: _Amount = 1.3

    tongue_blade_position: _Position = 0.74
    tongue_blade_width: _Width = 0.055
    tongue_blade_amount: _Amount = 1.2

    tongue_tip_position: _Position = 0.86
    tongue_tip_width: _Width = 0.04
    tongue_tip_amount: _Amount = 1.6
    tip_advance_distance: float = Field(
        default=0.06, ge=0, le=0.3, description="Shift of the tongue tip when `tip_advance` is 1, in units of position."
    )

    lip_closure_position: _Position = 0.99
    lip_closure_width: _Width = 0.035
    lip_closure_amount: _Amount = 1.6

    lip_rounding_position: _Position = 0.95
    lip_rounding_width: _Width = 0.06
    lip_rounding_amount: _Amount = 0.6

    closure_softness: float = Field(
        default=0.08, ge=0.01, le=0.5, description="Scale of tissue compression in a closure, in resting widths."
    )
    closure_leak: float = Field(
        default=0.002, ge=1e-4, le=0.1, description="Gap that remains in a complete closure, in resting widths."
    )

    lungs_time_constant_ms: _TimeConstant = 10.0
    fold_closure_time_constant_ms: _TimeConstant = 10.0
    fold_tension_time_constant_ms: _TimeConstant = 12.0
    fold_firmness_time_constant_ms: _TimeConstant = 15.0
    epilarynx_time_constant_ms: _TimeConstant = 20.0
    pharynx_time_constant_ms: _TimeConstant = 20.0
    jaw_time_constant_ms: _TimeConstant = 25.0
    velum_time_constant_ms: _TimeConstant = 15.0
    tongue_root_time_constant_ms: _TimeConstant = 20.0
    tongue_front_time_constant_ms: _TimeConstant = 20.0
    tongue_back_time_constant_ms: _TimeConstant = 20.0
    tongue_dorsum_time_constant_ms: _TimeConstant = 15.0
    tongue_blade_time_constant_ms: _TimeConstant = 15.0
    tongue_tip_time_constant_ms: _TimeConstant = 12.0
    tip_advance_time_constant_ms: _TimeConstant = 15.0
    tongue_groove_time_constant_ms: _TimeConstant = 15.0
    lip_closure_time_constant_ms: _TimeConstant = 12.0
    lip_rounding_time_constant_ms: _TimeConstant = 20.0

    nasal_positions: tuple[Annotated[float, Field(ge=0, le=1)], ...] = Field(
        default=(0.0, 0.2, 0.5, 0.8, 1.0),
        min_length=1,
        description="Increasing points along the nasal tract, from 0 at the port to 1 at the nostrils.",
    )
    nasal_widths: tuple[Annotated[float, Field(ge=0.05, le=4)], ...] = Field(
        default=(0.7, 0.9, 1.3, 1.0, 0.55),
        description="Width of the nasal tract at `nasal_positions`, in resting widths.",
    )
    port_width: float = Field(
        default=0.7, ge=0, le=2, description="Opening of the velopharyngeal port when `velum` is 1, in resting widths."
    )
    port_leak: float = Field(
        default=0.002, ge=1e-4, le=0.5, description="Width of the closed velopharyngeal port, in resting widths."
    )

    wall_loss: float = Field(
        default=0.001,
        ge=0,
        le=0.1,
        description="Fraction of a wave's amplitude lost per round trip through any section.",
    )
    viscous_loss: float = Field(
        default=0.003,
        ge=0,
        le=0.01,
        description="Further fraction lost in a section of resting width; it scales as 1 / width.",
    )
    nasal_loss: float = Field(default=0.015, ge=0, le=0.2, description="Further fraction lost in each nasal section.")
    glottal_loss: float = Field(
        default=4.0,
        ge=0,
        le=50,
        description="Damping at the glottis, per unit ratio of its area to the first section's.",
    )

    voicing_gain: float = Field(
        default=3.0, ge=0, le=30, description="Amplitude of the glottal pulse, as a linear factor."
    )
    aspiration_gain: float = Field(
        default=0.065, ge=0, le=1, description="Amplitude of glottal noise, as a linear factor."
    )
    frication_gain: float = Field(
        default=2.0, ge=0, le=20, description="Amplitude of constriction noise, as a linear factor."
    )
    teeth_position: float = Field(
        default=0.82,
        ge=0,
        le=1,
        description="Position at which a constriction aims its jet at the teeth and is loudest.",
    )
    teeth_width: float = Field(
        default=0.12, ge=0.01, le=0.5, description="Standard deviation of that gain's peak, in units of position."
    )
    pressure_retention: float = Field(
        default=0.35,
        ge=0,
        le=1,
        description="Weight of the previous frame in the intraoral pressure; it causes stop bursts.",
    )

    def get_constriction(self, name: str) -> Constriction:
        """Return the fields `NAME_position`, `NAME_width` and `NAME_amount`."""
        return Constriction(*(getattr(self, f"{name}_{field}") for field in Constriction._fields))

    def get_time_constant_ms(self, control_name: str) -> float:
        """Return the time constant of the articulator that a control moves."""
        return getattr(self, f"{control_name}_time_constant_ms")

    @model_validator(mode="after")
    def _validate_nasal_tract(self) -> Self:
        if len(self.nasal_widths) != len(self.nasal_positions):
            raise BabblekitError(
                f"nasal_widths must have one value for each of the {len(self.nasal_positions)} nasal_positions; "
                f"got {list(self.nasal_widths)}."
            )
        if any(later <= earlier for earlier, later in pairwise(self.nasal_positions)):
            raise BabblekitError(f"nasal_positions must be increasing; got {list(self.nasal_positions)}.")
        return self
