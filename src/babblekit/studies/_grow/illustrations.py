"""Synthesis of the audio examples and reference values that the report shows beside the tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from babblekit.infant.infant import Infant
from babblekit.infant.motor import IS_LARYNGEAL
from babblekit.infant.schedule import FRAMES_PER_STEP
from babblekit.infant.somatosensory import apply_breath_envelope, interpolate_poses
from babblekit.metrics import production
from babblekit.report.charts import audio
from babblekit.report.pages.grow import Illustrations, PrimitiveExample
from babblekit.synthesis.articulation import CONTROL_REST
from babblekit.synthesis.voice import Voice

_VOCALISATIONS_PER_MONTH = 4
_PRIMITIVE_COUNT = 8
_EXAMPLE_STEP_COUNTS = (4, 4, 6)  # of a neutral vowel, the primitive, and the vowel again
_RESTING_VOWEL_SECONDS = 0.1
_RESTING_LUNG_PRESSURE = 0.7


def build_illustrations(infant: Infant, units: pd.DataFrame, monthly_waveforms: Sequence[np.ndarray]) -> Illustrations:
    """Return what the report needs beside the tables.

    Args:
        infant: The infant of the last month.
        units: The table `units`, the most used primitive first.
        monthly_waveforms: All vocalisations of each month, shape (n, n_samples).
    """
    trial_steps = infant.config.schedule.trial_steps
    return Illustrations(
        unlock_weeks=infant.motor.schedule.unlock_weeks,
        goal_seconds=[step_count * FRAMES_PER_STEP / Voice.frame_rate for step_count in trial_steps],
        monthly_waveforms=[waveforms[:_VOCALISATIONS_PER_MONTH] for waveforms in monthly_waveforms],
        resting_voice=_measure_resting_voice(infant),
        primitives=_synthesize_primitives(infant, units.head(_PRIMITIVE_COUNT)),
        tract_positions=infant.voice.tube.tract.positions,
    )


def _measure_resting_voice(infant: Infant) -> pd.DataFrame:
    """Return the pitch and the first two formants of the voice at rest, in each month up to the infant's age."""
    rows = []
    for month in range(1, infant.months + 1):
        voice = Voice(month, config=infant.config.tract)
        controls = voice.hold(_RESTING_VOWEL_SECONDS, lungs=_RESTING_LUNG_PRESSURE)
        f1_hz, f2_hz = production.measure_formants(voice, controls)[0]
        rows.append({"month": month, "pitch_hz": voice.pitch_hz, "f1_hz": f1_hz, "f2_hz": f2_hz})
    return pd.DataFrame(rows)


def _synthesize_primitives(infant: Infant, units: pd.DataFrame) -> list[PrimitiveExample]:
    """Return an example of each primitive in `units`, between two neutral vowels with its laryngeal setting."""
    voice = infant.voice
    poses = infant.motor.primitives[units["unit"] - 1]
    neutral_poses = np.where(IS_LARYNGEAL, poses, CONTROL_REST)
    gestures = np.repeat(np.stack([neutral_poses, poses, neutral_poses], axis=1), _EXAMPLE_STEP_COUNTS, axis=1)
    controls = apply_breath_envelope(interpolate_poses(voice, gestures), infant.config.schedule)
    waveforms = voice.synthesize(controls)
    widths = voice.widths(interpolate_poses(voice, poses[:, None]))[:, 0]
    return [
        PrimitiveExample(
            number=row.unit,
            usage_fraction=row.share,
            widths=widths[index],
            waveform=waveforms[index],
            animation=audio.build_tract_animation(voice, controls[index]),
        )
        for index, row in enumerate(units.itertuples())
    ]
