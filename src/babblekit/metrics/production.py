"""Articulatory measures of synthesised vocalisations: consonants by place and manner, and vowel formants.

`controls` has shape (n_vocalisations, n_frames, n_controls). Tract widths are relative, with 1 at rest.
"""

from collections import Counter

import numpy as np
from scipy import ndimage

from babblekit.synthesis.articulation import CONTROL_INDEX
from babblekit.synthesis.voice import Voice

# The front limit of each place of articulation, as a fraction of the distance from the glottis to the lips.
_PLACE_FRONT_LIMITS = {"pharyngeal": 0.42, "velar": 0.67, "palatal": 0.8, "alveolar": 0.94, "labial": 1.0}
_MAX_STOP_WIDTH = 0.07
_MAX_CONSTRICTION_WIDTH = 0.2
_MIN_NASAL_VELUM_OPENING = 0.2
_MIN_VOICED_PHONATION = 0.35
_MIN_CONSTRICTION_FRAMES = 3
_RELEASE_FRAMES = 5  # voicing must be present within this many frames after a constriction


def count_consonants(voice: Voice, controls: np.ndarray) -> Counter[tuple[str, str]]:
    """Count the constrictions that are released into a vowel, by (place, manner) of articulation."""
    all_widths = voice.widths(controls)
    velum_openings = voice.compute_poses(controls)[CONTROL_INDEX["velum"]].T
    phonations = voice.feel(controls).phonation
    counts: Counter[tuple[str, str]] = Counter()
    for widths, velum_opening, phonation in zip(all_widths, velum_openings, phonations, strict=True):
        min_widths = widths.min(axis=1)
        constriction_labels, _ = ndimage.label(min_widths < _MAX_CONSTRICTION_WIDTH)
        for (span,) in ndimage.find_objects(constriction_labels):
            is_released = phonation[span.stop : span.stop + _RELEASE_FRAMES].max(initial=0) > _MIN_VOICED_PHONATION
            if span.stop - span.start >= _MIN_CONSTRICTION_FRAMES and is_released:
                frame_index = span.start + min_widths[span].argmin()
                counts[_classify_constriction(voice, widths[frame_index], velum_opening[frame_index])] += 1
    return counts


def _classify_constriction(voice: Voice, widths: np.ndarray, velum_opening: float) -> tuple[str, str]:
    """Return the place and manner of articulation at the narrowest of `widths`, shape (n_sections,)."""
    tract = voice.tube.tract
    section_index = widths.argmin()
    place_index = np.searchsorted(list(_PLACE_FRONT_LIMITS.values()), tract.positions[section_index])
    place = list(_PLACE_FRONT_LIMITS)[place_index]
    # A constriction below the velopharyngeal port also blocks the nasal airflow.
    if velum_opening > _MIN_NASAL_VELUM_OPENING and section_index >= tract.velum_section:
        return place, "nasal"
    return place, "stop" if widths[section_index] < _MAX_STOP_WIDTH else "fricative"


def measure_formants(voice: Voice, controls: np.ndarray) -> np.ndarray:
    """Compute F1 and F2 at the most open voiced frame of each vocalisation, with the velum closed.

    They are the resonances of the tract, because the harmonics of an infant's f0 are too sparse for acoustic
    formant tracking.

    Returns:
        Frequencies in Hz, shape (n_vocalisations, 2). They are NaN if no voiced frame is open enough for a vowel.
    """
    widths = voice.widths(controls)
    openness = np.where(voice.feel(controls).phonation > _MIN_VOICED_PHONATION, widths.min(axis=2), 0)
    vowel_widths = widths[np.arange(len(controls)), openness.argmax(axis=1)]
    formants_hz = voice.tube.compute_resonances(vowel_widths.T, 2)
    return np.where(openness.max(axis=1, keepdims=True) > _MAX_CONSTRICTION_WIDTH, formants_hz, np.nan)
