"""The accuracy of the vocalisation classifier, canonical against the rest, on the held-out split of each set."""

import sys
from collections import Counter
from pathlib import Path

from timing import SHARED_DIRECTORY

import babblekit as bk
from babblekit.features.dsp import SAMPLE_RATE

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from labelled_vocalisations import (
    HELD_OUT_SPLIT,
    LabelledSet,
    build_labelled_sets,
    synthesise_babble,
    synthesise_interrupted_vowels,
)


def main():
    labelled_sets = build_labelled_sets(SHARED_DIRECTORY / "speech", HELD_OUT_SPLIT)
    labelled_sets["tube voice, interrupted vowels"] = LabelledSet(False, synthesise_interrupted_vowels(HELD_OUT_SPLIT))
    for kind, waveforms in synthesise_babble(HELD_OUT_SPLIT).items():
        labelled_sets[f"tube voice, {kind}"] = LabelledSet(True, waveforms)

    for name, (is_canonical, waveforms) in labelled_sets.items():
        results = [bk.classify(waveform, SAMPLE_RATE) for waveform in waveforms]
        correct_count = sum((result.type == "canonical") == is_canonical for result in results)
        label_counts = Counter(result.kind or result.type for result in results)
        print(f"{name}: {correct_count} of {len(results)} ({correct_count / len(results):.1%})", dict(label_counts))


if __name__ == "__main__":
    main()
