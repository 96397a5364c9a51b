"""Time the exact search for 7 nearest neighbours, including the index build, against faiss's IndexFlatL2.

There are a ninth as many queries as stored frames, and they come from other sentences. faiss's time is proportional to
the number of queries once there are enough for it to use matrix products. Unless --full is given, it searches for about
10,000 of them and its time is extrapolated.
"""

import sys
from typing import NamedTuple

import faiss
import numpy as np
from russian import load_recordings, read_at_speed
from timing import print_comparison, time_call

import babblekit as bk
from babblekit.features.dsp import SAMPLE_RATE

NEIGHBOUR_COUNT = 7
SPEEDS = (1, 0.94, 1.06, 0.88)
HELD_OUT_SENTENCE_COUNT = 62
FAISS_QUERY_COUNT = 10_000


class FaissResult(NamedTuple):
    """faiss's CPU seconds for all queries, the queries that it actually searched for, and their distances."""

    seconds: float
    query_rows: slice
    distances: np.ndarray


def extract_frames(recordings, frame_count):
    """Return `frame_count` MFCC frames, from as many speed-perturbed copies of `recordings` as that takes."""
    features = []
    for speed in SPEEDS:
        if sum(map(len, features)) < frame_count:
            features += [bk.mfcc(read_at_speed(recording, speed), SAMPLE_RATE).values for recording in recordings]
    return np.concatenate(features)[:frame_count]


def time_faiss(points, queries):
    faiss.omp_set_num_threads(1)
    index = faiss.IndexFlatL2(points.shape[1])
    stride = 1 if "--full" in sys.argv else len(queries) // FAISS_QUERY_COUNT
    query_rows = slice(None, None, stride)
    sampled_queries = np.ascontiguousarray(queries[query_rows])
    assert sampled_queries.size > faiss.cvar.distance_compute_blas_threshold  # below it, faiss is far slower
    build_seconds, _ = time_call(lambda: index.add(points))
    search_seconds, (squared_distances, _) = time_call(lambda: index.search(sampled_queries, NEIGHBOUR_COUNT))
    seconds = build_seconds + search_seconds * len(queries) / len(sampled_queries)
    return FaissResult(seconds, query_rows, np.sqrt(squared_distances))


def find_neighbour_distances(points, queries):
    labels = np.arange(len(points)) % 2
    distances, _ = bk.MemoryBased(NEIGHBOUR_COUNT).fit(points, labels).kneighbors(queries)
    return distances


def run_benchmark(task, points, queries):
    seconds, distances = time_call(lambda: find_neighbour_distances(points, queries))
    faiss_result = time_faiss(points, queries)
    np.testing.assert_allclose(distances[faiss_result.query_rows], faiss_result.distances, rtol=1e-3)
    print_comparison(
        f"{task}, {len(points):,} stored, {len(queries):,} queries", seconds, {"faiss": faiss_result.seconds}
    )


def main():
    recordings = load_recordings()
    points = extract_frames(recordings[:-HELD_OUT_SENTENCE_COUNT], 1_866_599)
    queries = extract_frames(recordings[-HELD_OUT_SENTENCE_COUNT:], 207_399)
    find_neighbour_distances(points[:999], queries[:9])  # compiles the kernels
    mean = points.mean(axis=0, dtype=float).astype(np.float32)
    std = points.std(axis=0, dtype=float).astype(np.float32)
    point_subset = points[:500_000]
    query_subset = queries[:55_555]
    run_benchmark("MFCC", point_subset, query_subset)
    run_benchmark("normalised", (point_subset - mean) / std, (query_subset - mean) / std)
    run_benchmark("MFCC", points, queries)


if __name__ == "__main__":
    main()
