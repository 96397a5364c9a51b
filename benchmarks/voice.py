"""Seconds of audio per CPU second for the tube voice and Praat's synthesiser, on half-second utterances."""

import numpy as np
from timing import measure_cpu_seconds

import babblekit as bk

UTTERANCE_SECONDS = 0.5
AGE_MONTHS_BY_LABEL = {"adult": None, "newborn": 0}


def measure_throughput(voice, batch_size):
    space = bk.MotorSpace(voice, UTTERANCE_SECONDS, times=(0, 0.2, 0.4))
    gestures = np.random.default_rng(0).uniform(space.low, space.high, (batch_size, *space.low.shape))
    controls = space.interpolate_controls(gestures)
    return batch_size * UTTERANCE_SECONDS / measure_cpu_seconds(lambda: voice.synthesize(controls), 3)


def main():
    praat_throughput = measure_throughput(bk.PraatVoice(), batch_size=3)
    print(f"Praat: {praat_throughput:.2f}")
    for label, age_months in AGE_MONTHS_BY_LABEL.items():
        for batch_size in (100, 300, 1):
            throughput = measure_throughput(bk.Voice(age_months), batch_size)
            print(f"{label}, batch of {batch_size}: {throughput:,.0f} ({throughput / praat_throughput:,.0f}x)")


if __name__ == "__main__":
    main()
