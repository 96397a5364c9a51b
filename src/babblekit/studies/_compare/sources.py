"""The representations that one run compares, resolved from its settings and the user's objects."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from babblekit.ear.ear import Ear
from babblekit.errors import BabblekitError, FileError, find_closest_name
from babblekit.features.pretrained import Pretrained
from babblekit.frames import Representation
from babblekit.infant.infant import Infant
from babblekit.report.text import format_list
from babblekit.runtime.paths import get_short_names, resolve_path
from babblekit.settings import CompareSettings, parse_model_name
from babblekit.studies._compare.derived_features import DerivedFeatures
from babblekit.studies.representations import REPRESENTATIONS, create_representation, list_representation_names

BUILT_IN_NAMES = list_representation_names(CompareSettings)
_CUSTOM_FAMILY = "own"
_REQUIREMENT_PHRASES = {"ear": "an ear with three time scales (--ear or --infant)", "infant": "an infant (--infant)"}


class FeatureSource(NamedTuple):
    """One representation to compare. `extract` returns its features at the frames of the dataset."""

    name: str
    family: str
    description: str
    extract: Callable[[DerivedFeatures], np.ndarray]

    @property
    def is_built_in(self) -> bool:
        """Whether it is a row of the registry, as opposed to a directory, a model or an object of the user's."""
        return self.family != _CUSTOM_FAMILY


def resolve_sources(
    settings: CompareSettings, ear: Ear | None, infant: Infant | None, custom: Mapping[str, Representation]
) -> tuple[list[FeatureSource], list[str]]:
    """Return the sources to compare, and notes for the report.

    The built-in ones come first, then the directories and pretrained models of `settings.features`, then `custom`.
    """
    built_in_names, notes = _select_built_in_names(settings, ear, infant)
    custom_sources = []
    for entry in dict.fromkeys(settings.features):
        if isinstance(entry, Path):
            custom_sources.append(_create_directory_source(entry))
        elif entry.startswith("hf:"):
            source, note = _load_pretrained_source(entry, settings)
            custom_sources.append(source)
            notes.append(note)
    custom_sources += [_create_object_source(name, representation) for name, representation in custom.items()]

    used_names = set(BUILT_IN_NAMES)
    for source in custom_sources:
        if source.name in used_names:
            raise BabblekitError(f"Two representations are called {source.name!r}. Rename yours.")
        used_names.add(source.name)
    sources = [_create_built_in_source(name, settings.seed, ear) for name in built_in_names] + custom_sources
    if not sources:
        raise BabblekitError(f"There is nothing to compare. {' '.join(notes)}")
    return sources, notes


def _select_built_in_names(
    settings: CompareSettings, ear: Ear | None, infant: Infant | None
) -> tuple[list[str], list[str]]:
    """Return the requested built-in names whose requirement is met, and notes on the others.

    If `settings.features` has no built-in name, all are requested.
    """
    explicit_names = [name for name in settings.features if isinstance(name, str) and name in BUILT_IN_NAMES]
    requirements = {name: REPRESENTATIONS[name].requirement for name in explicit_names or BUILT_IN_NAMES}
    is_met = {"nothing": True, "ear": ear is not None and ear.config.embedding == "echo", "infant": infant is not None}
    notes = []
    for requirement, phrase in _REQUIREMENT_PHRASES.items():
        dependent_names = [name for name in requirements if requirements[name] == requirement]
        if dependent_names and not is_met[requirement]:
            notes.append(f"Skipped without {phrase}: {format_list(dependent_names)}.")
    return [name for name in requirements if is_met[requirements[name]]], notes


def _create_built_in_source(name: str, seed: int, ear: Ear | None) -> FeatureSource:
    def create_and_extract(features: DerivedFeatures) -> np.ndarray:
        return features.extractor.extract_built_in(create_representation(name, seed=seed, ear=ear))

    spec = REPRESENTATIONS[name]
    return FeatureSource(name, spec.family, spec.description, spec.derive or create_and_extract)


def _create_directory_source(directory: Path) -> FeatureSource:
    if not directory.is_dir():
        closest_name = find_closest_name(directory.name, BUILT_IN_NAMES)
        raise FileError(
            directory,
            "there is no such representation, and no such directory of .npy files",
            f"The nearest built-in one is {closest_name!r}; a pretrained model is hf:NAME:LAYER",
        )
    return FeatureSource(
        name=f"{directory.name} (folder)" if directory.name in BUILT_IN_NAMES else directory.name,
        family=_CUSTOM_FAMILY,
        description="Features read from a directory of .npy files.",
        extract=lambda features: features.extractor.read_npy_directory(directory),
    )


def _load_pretrained_source(entry: str, settings: CompareSettings) -> tuple[FeatureSource, str]:
    """Load the model of an `hf:MODEL:LAYER` entry, and return its source and a note on its training."""
    model_name, layer = parse_model_name(entry)
    model = Pretrained(model_name, layer)
    if os.path.isdir(model_name):  # a report names no absolute path
        model_name = get_short_names(settings.inputs)[resolve_path(model_name)]
    training = "trained with labels" if model.used_labels else "trained elsewhere, perhaps with labels"
    source = FeatureSource(
        name=f"{model_name}:{model.layer}",
        family=_CUSTOM_FAMILY,
        description=f"Layer {model.layer} of a model that was {training}.",
        extract=lambda features: features.extractor.extract_pretrained(model),
    )
    return source, f"{model_name} was {training}, on far more speech. It is not a model of an infant."


def _create_object_source(name: str, representation: Representation) -> FeatureSource:
    return FeatureSource(
        name=name,
        family=_CUSTOM_FAMILY,
        description=f"A Python object of the class {type(representation).__name__}.",
        extract=lambda features: features.extractor.extract_custom(representation),
    )
