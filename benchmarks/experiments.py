"""Time a sweep on one and two workers, the overhead of a cell, and the largest search of Strange (2019)."""

import shutil
import tempfile
import time
from pathlib import Path

from distributed import LocalCluster
from timing import ARCTIC_DIRECTORY

import babblekit as bk

SWEEP_SETTINGS = 'spectrogram = "long"\ngenerations = 20'
SWEEP_CELL_COUNT = 24
WARM_UP_CELL_COUNT = 4
TINY_OPTIONS = {"population": 2, "generations": 1, "cooing": 1}
TINY_CELL_COUNT = 1000


def time_experiment(corpus, settings, cell_count, **options):
    text = f"study = 'search'\ncorpus = '{corpus}'\n{settings}\n[grid]\nseed = {list(range(cell_count))}"
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "e.toml").write_text(text, encoding="utf-8")
        start = time.perf_counter()
        bk.runs.run_experiment(Path(directory, "e.toml"), Path(directory, "out"), **options)
        return time.perf_counter() - start


def time_sweep(**options):
    time_experiment(ARCTIC_DIRECTORY / "slt", SWEEP_SETTINGS, WARM_UP_CELL_COUNT, **options)
    return time_experiment(ARCTIC_DIRECTORY / "slt", SWEEP_SETTINGS, SWEEP_CELL_COUNT, **options)


def create_cluster(worker_count):
    return LocalCluster(n_workers=worker_count, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")


def benchmark_scaling():
    timings = {"local": [], "Dask": []}
    for worker_count in (1, 2):
        timings["local"].append(time_sweep(jobs=worker_count))
        with create_cluster(worker_count) as cluster:
            timings["Dask"].append(time_sweep(scheduler=cluster))
    for backend, (serial_seconds, parallel_seconds) in timings.items():
        print(
            f"{backend}: {SWEEP_CELL_COUNT} cells take {serial_seconds:.1f} s on one worker and "
            f"{parallel_seconds:.1f} s on two ({serial_seconds / parallel_seconds:.2f}x)"
        )


def benchmark_cell_overhead():
    settings = "\n".join(f"{name} = {value}" for name, value in TINY_OPTIONS.items())
    with tempfile.TemporaryDirectory() as corpus:
        for path in sorted((ARCTIC_DIRECTORY / "slt").rglob("*.flac"))[:2]:
            shutil.copy(path, corpus)
        timings = {"local": time_experiment(corpus, settings, TINY_CELL_COUNT, jobs=1)}
        with create_cluster(1) as cluster:
            time_experiment(corpus, settings, WARM_UP_CELL_COUNT, scheduler=cluster)
            timings["Dask"] = time_experiment(corpus, settings, TINY_CELL_COUNT, scheduler=cluster)
        bk.studies.search(corpus, jobs=1, **TINY_OPTIONS)
        start = time.perf_counter()
        for seed in range(TINY_CELL_COUNT):
            bk.studies.search(corpus, seed=seed, jobs=1, **TINY_OPTIONS)
        study_seconds = time.perf_counter() - start
    for backend, seconds in timings.items():
        overhead_ms = 1000 * (seconds - study_seconds) / TINY_CELL_COUNT
        print(
            f"{backend}: {TINY_CELL_COUNT:,} cells take {seconds:.1f} s, and their studies {study_seconds:.1f} s: "
            f"{overhead_ms:.1f} ms a cell"
        )


def benchmark_largest_search():
    for fitness in ("cross_correlation", "embedding"):
        options = {"fitness": fitness, "spectrogram": "long", "limit": 640}
        bk.studies.search(ARCTIC_DIRECTORY, jobs=1, **options, **TINY_OPTIONS)  # trains and caches the autoencoder
        start = time.perf_counter()
        bk.studies.search(ARCTIC_DIRECTORY, population=300, generations=100, **options)
        print(f"300 x 100 by {fitness}: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    benchmark_scaling()
    benchmark_cell_overhead()
    benchmark_largest_search()
