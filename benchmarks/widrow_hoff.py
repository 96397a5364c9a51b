"""Time one pass of Widrow-Hoff over a speaker's frames against a NumPy loop and pyndl."""

import copyreg
import gzip
import resource
import tempfile
from pathlib import Path

import numpy as np
import xarray
from pyndl import wh
from timing import ARCTIC_DIRECTORY, measure_cpu_seconds, print_comparison, time_call

import babblekit as bk

LEARNING_RATE = 1e-4


def extract_labelled_frames(recordings):
    """Return the MFCCs of `recordings`, and each frame's phone as an index."""
    features = []
    phones = []
    for recording in recordings:
        frames = bk.extract(recording)
        frame_phones = np.full(len(frames), "sil", object)
        for segment in recording.segments:
            frame_phones[frames.index(segment.start) : frames.index(segment.end)] = segment.phone
        features.append(frames.values)
        phones.append(frame_phones)
    _, labels = np.unique(np.concatenate(phones), return_inverse=True)
    return np.concatenate(features), labels


def fit_with_numpy(features, labels):
    class_count = labels.max() + 1
    targets = np.eye(class_count)
    weights = np.zeros((class_count, features.shape[1]))
    for frame, label in zip(features, labels, strict=True):
        weights += np.outer(LEARNING_RATE * (targets[label] - weights @ frame), frame)
    return weights


def build_pyndl_vectors(values, kind):
    """Label a matrix as pyndl expects. `kind` is its term "cue" (rows c0, c1, ...) or "outcome" (o0, o1, ...)."""
    coordinates = {
        f"{kind}s": [f"{kind[0]}{row}" for row in range(len(values))],
        f"{kind}_vector_dimensions": [f"d{column}" for column in range(values.shape[1])],
    }
    return xarray.DataArray(values, dims=tuple(coordinates), coords=coordinates)


def get_child_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_pyndl(features, labels, expected_weights):
    """Return pyndl's CPU seconds, including its child processes but not the writing of its events file."""
    input_vectors = build_pyndl_vectors(features, "cue")
    target_vectors = build_pyndl_vectors(np.eye(labels.max() + 1), "outcome")
    with tempfile.TemporaryDirectory() as directory:
        events_path = Path(directory, "events.tab.gz")
        with gzip.open(events_path, "wt") as file:
            file.write("cues\toutcomes\n" + "".join(f"c{row}\to{label}\n" for row, label in enumerate(labels)))
        # xarray imports Dask, whose pickling of StopIteration drops the event count that pyndl's pool waits for.
        copyreg.dispatch_table.pop(StopIteration, None)
        initial_child_seconds = get_child_cpu_seconds()
        parent_seconds, weights = time_call(
            lambda: wh.wh(
                str(events_path), LEARNING_RATE, cue_vectors=input_vectors, outcome_vectors=target_vectors, n_jobs=1
            )
        )
    np.testing.assert_allclose(weights, expected_weights, atol=1e-9)
    return parent_seconds + get_child_cpu_seconds() - initial_child_seconds


def main():
    recordings = [recording for recording in bk.Corpus(ARCTIC_DIRECTORY) if recording.speaker == "bdl"]
    features, labels = extract_labelled_frames(recordings)
    float64_features = features.astype(float)
    seconds = measure_cpu_seconds(lambda: bk.WidrowHoff(LEARNING_RATE).fit(features, labels), repeats=9)
    weights = bk.WidrowHoff(LEARNING_RATE).fit(features, labels).coef_
    peer_seconds = {
        "NumPy loop": measure_cpu_seconds(lambda: fit_with_numpy(float64_features, labels)),
        "pyndl": time_pyndl(float64_features, labels, weights),
    }
    print_comparison(f"{len(features):,} frames", seconds, peer_seconds)


if __name__ == "__main__":
    main()
