"""The registry of the built-in representations that `abx`, `compare` and `phones` evaluate.

To add one, add a row to `REPRESENTATIONS`, and its name to the `features` setting of each command that is to offer it.
Importing this module does not import PyTorch.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin

from babblekit.errors import BabblekitError
from babblekit.features.filterbank import Cochlea
from babblekit.features.mfcc import Mfcc
from babblekit.features.normalization import AdaptedMfcc
from babblekit.runtime import seeds

if TYPE_CHECKING:
    import numpy as np

    from babblekit.ear.ear import Ear
    from babblekit.frames import Representation
    from babblekit.settings import Settings
    from babblekit.studies._compare.derived_features import DerivedFeatures

Family = Literal["sound", "ear", "motor", "control"]
Requirement = Literal["nothing", "ear", "infant"]


@dataclass(frozen=True)
class RepresentationSpec:
    """One built-in representation. Exactly one of the factories `create` and `derive` is set.

    Attributes:
        description: One sentence for reports and for the table `representations`.
        family: The group under which `compare` reports it.
        requirement: The trained model that the user must supply.
        create: Returns an object of the `Representation` protocol, from the run's seed and the ear or None.
        derive: Computes features that don't follow that protocol at the frames of `compare`, which alone offers them.
    """

    description: str
    family: Family
    requirement: Requirement = "nothing"
    create: Callable[[int, Any], Representation] | None = None
    derive: Callable[[DerivedFeatures], np.ndarray] | None = None


def _create_vtln_mfcc(seed: int, *, context: bool) -> AdaptedMfcc:
    return AdaptedMfcc(context=context, seed=seeds.derive_seed(seed, "mixture"))


# These two have one name in `abx` and `phones`, and another in `compare`.
_VTLN_MFCC = RepresentationSpec(
    "MFCCs with vocal tract length normalisation (VTLN) and mean and variance normalisation (CMVN) for each speaker.",
    family="sound",
    create=lambda seed, ear: _create_vtln_mfcc(seed, context=False),
)
_EAR_PHONE_SCALE = RepresentationSpec(
    "The trained ear's embedding at its shortest, phone-sized time scale.",
    family="ear",
    requirement="ear",
    create=lambda seed, ear: ear,
)

REPRESENTATIONS: dict[str, RepresentationSpec] = {
    "mfcc": RepresentationSpec(
        "The 39 MFCC features of Milin et al. (2020), without speaker normalisation.",
        family="sound",
        create=lambda seed, ear: Mfcc(),
    ),
    "normalised": RepresentationSpec(
        "MFCCs with mean and variance normalisation (CMVN) for each speaker.",
        family="sound",
        create=lambda seed, ear: AdaptedMfcc(warp=False, context=False),
    ),
    "warped": _VTLN_MFCC,
    "adapted_mfcc": _VTLN_MFCC,
    "context": RepresentationSpec(
        "MFCCs with VTLN and CMVN, stacked with 60 ms of context on each side.",
        family="sound",
        create=lambda seed, ear: _create_vtln_mfcc(seed, context=True),
    ),
    "cochleagram": RepresentationSpec(
        "Log power in 40 mel-frequency bands.",
        family="sound",
        create=lambda seed, ear: Cochlea(),
    ),
    "autoencoder": RepresentationSpec(
        "The 64-dimensional embedding of the autoencoder of Strange (2019) for 0.3 s spectrograms.",
        family="ear",
        derive=lambda features: features.compute_autoencoder_embeddings(),
    ),
    "ear": _EAR_PHONE_SCALE,
    "ear_phone": _EAR_PHONE_SCALE,
    "ear_syllable": RepresentationSpec(
        "The trained ear's embedding at its middle, syllable-sized time scale.",
        family="ear",
        requirement="ear",
        derive=lambda features: features.extractor.extract_ear_scale(scale=1),
    ),
    "ear_word": RepresentationSpec(
        "The trained ear's embedding at its longest, word-sized time scale.",
        family="ear",
        requirement="ear",
        derive=lambda features: features.extractor.extract_ear_scale(scale=2),
    ),
    "motor_controls": RepresentationSpec(
        "The articulatory controls with which the infant imitates the speech.",
        family="motor",
        requirement="infant",
        derive=lambda features: features.motor_controls,
    ),
    "motor_bottleneck": RepresentationSpec(
        "The infant's articulatory controls, compressed by its motor bottleneck.",
        family="motor",
        requirement="infant",
        derive=lambda features: features.compute_motor_latents(),
    ),
    "motor_links": RepresentationSpec(
        "Activations of the infant's motor primitives, from the ear's embedding through Hebbian weights.",
        family="motor",
        requirement="infant",
        derive=lambda features: features.compute_motor_activations(),
    ),
    "fitted_controls": RepresentationSpec(
        "Articulatory controls of an adult vocal tract, fitted to the spectrum as by `babblekit imitate`.",
        family="motor",
        derive=lambda features: features.compute_fitted_controls(),
    ),
    "untrained": RepresentationSpec(
        "The ear with its initial, untrained weights.",
        family="control",
        requirement="ear",
        create=lambda seed, ear: ear.copy_untrained(),
    ),
    "ear_bottleneck": RepresentationSpec(
        "The control for motor_bottleneck: the ear's shortest time scale, compressed by a similar bottleneck.",
        family="control",
        requirement="ear",
        derive=lambda features: features.compute_ear_latents(),
    ),
    "ear_links": RepresentationSpec(
        "The control for motor_links: Hebbian weights from the ear's embedding to clusters of ear_bottleneck.",
        family="control",
        requirement="ear",
        derive=lambda features: features.compute_ear_cluster_activations(),
    ),
    "untrained_infant": RepresentationSpec(
        "Activations of motor primitives, from an untrained ear's embedding through random weights.",
        family="control",
        requirement="infant",
        derive=lambda features: features.compute_untrained_activations(),
    ),
    "random_projection": RepresentationSpec(
        "A random linear projection of the cochleagram, stacked with 20 ms of context on each side.",
        family="control",
        derive=lambda features: features.compute_random_projection(),
    ),
}


def create_representation(name: str, *, seed: int, ear: Ear | None = None) -> Representation:
    """Create the built-in representation `name`.

    It is ready to use, except that an `AdaptedMfcc` with VTLN must first be fitted to a reference speaker.

    Args:
        name: The key of a row of `REPRESENTATIONS` that has the factory `create`.
        seed: The run's seed, from which the representation's seed is derived.
        ear: The trained ear, for a representation that requires one.
    """
    spec = REPRESENTATIONS.get(name)
    if spec is None or spec.create is None:
        valid_names = [valid_name for valid_name, row in REPRESENTATIONS.items() if row.create]
        raise BabblekitError(f"name must be one of {', '.join(valid_names)}; got {name!r}.")
    if spec.requirement == "ear" and ear is None:
        raise BabblekitError(f"The representation {name!r} needs an ear. Add --ear RUN, from `babblekit listen`.")
    return spec.create(seed, ear)


def list_representation_names(settings_class: type[Settings]) -> list[str]:
    """Return the built-in names that a command's `features` setting accepts, in the order of their declaration."""
    return _list_literal_values(settings_class.model_fields["features"].annotation)


def _list_literal_values(annotation: Any) -> list[str]:
    """Return the values of every `Literal` in a type annotation, at any depth."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [value for argument in get_args(annotation) for value in _list_literal_values(argument)]
