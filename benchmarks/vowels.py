"""How many of the 12 vowel means of Hillenbrand et al. (1995) each voice reaches, with F1 and F2 within 10%."""

import numpy as np
import pandas as pd
import parselmouth
from timing import SHARED_DIRECTORY

import babblekit as bk

# The children were 10 to 12 years old.
VOICE_BY_GROUP = {"man": bk.Voice(sex="male"), "woman": bk.Voice(sex="female"), "child": bk.Voice(age_months=132)}
# Five formants lie below each ceiling.
FORMANT_CEILING_HZ_BY_GROUP = {"man": 5000, "woman": 5500, "child": 6500}
MODAL_ORAL_RANGES = {"fold_closure": (0.65, 0.65), "fold_tension": (0, 0), "fold_firmness": (0, 0), "velum": (0, 0)}
MAX_RELATIVE_ERROR = 0.1
UNMEASURABLE_ERROR = 9
MIN_RMS = 0.005
EVALUATION_FRAME_COUNT = 30


def measure_formants(waveform, ceiling_hz):
    """Return the median F1 and F2 in Hz, by Praat's Burg method."""
    formants = parselmouth.Sound(waveform.astype(float), 16_000).to_formant_burg(0.01, 5, ceiling_hz)
    values = [[formants.get_value_at_time(formant, time) for formant in (1, 2)] for time in formants.ts()]
    return np.median(values, axis=0)


def compute_formant_error(waveform, target_hz, ceiling_hz):
    """Return the larger relative error of F1 and F2, plus 1 if the waveform is nearly silent."""
    relative_errors = np.abs(measure_formants(waveform, ceiling_hz) / target_hz - 1)
    error = np.nan_to_num(relative_errors.max(), nan=UNMEASURABLE_ERROR)
    return error + 1 if waveform.std() < MIN_RMS else error


def fit_vowel(search, voice, target_hz, ceiling_hz):
    """Search for a vowel, and return the error of the best pose when it is held longer and with different noise."""

    def score_waveforms(waveforms, rate):
        return [-compute_formant_error(waveform, target_hz, ceiling_hz) for waveform in waveforms]

    space = bk.MotorSpace(voice, 0.08, ranges=MODAL_ORAL_RANGES)
    result = search(space, score_waveforms, population=32, generations=20)
    controls = np.tile(result.controls[0], (1, EVALUATION_FRAME_COUNT, 1))
    return compute_formant_error(voice.synthesize(controls, seed=1)[0], target_hz, ceiling_hz)


def main():
    table = pd.read_csv(SHARED_DIRECTORY / "speech/vowel_formants/hillenbrand_1995.csv")
    mean_formants = table.groupby(["group", "arpabet"])[["f1_hz", "f2_hz"]].mean()
    for search in (bk.cma_search, bk.genetic_search):
        for group, voice in VOICE_BY_GROUP.items():
            targets = mean_formants.loc[group]
            ceiling_hz = FORMANT_CEILING_HZ_BY_GROUP[group]
            errors = pd.Series(
                [fit_vowel(search, voice, target_hz, ceiling_hz) for target_hz in targets.to_numpy()], targets.index
            )
            print(
                f"{search.__name__}, {group}: {(errors <= MAX_RELATIVE_ERROR).sum()} of {len(errors)}; "
                f"worst {errors.idxmax()}, {errors.max():.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
