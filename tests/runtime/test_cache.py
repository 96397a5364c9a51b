import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from synthetic_data import generate_noise, write_audio

import babblekit as bk
from babblekit.runtime import cache, versions

BLOCK = np.arange(3000, dtype="f4").reshape(-1, 3)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("BABBLEKIT_CACHE", str(tmp_path_factory.mktemp("cache")))


def fail_if_called():
    raise AssertionError("computed again")


def test_load_or_compute_reuses_an_entry_until_it_is_cleared():
    cache.load_or_compute("key", lambda: [BLOCK[:10], BLOCK[10:]])
    np.testing.assert_array_equal(cache.load_or_compute("key", fail_if_called), BLOCK)
    assert cache.clear_entries() == (1, BLOCK.nbytes + 8)
    assert len(cache.load_or_compute("key", lambda: [BLOCK[:2]])) == 2


def test_extract_detects_new_content_with_the_same_name_size_and_date(tmp_path):
    path = write_audio(tmp_path / "a.wav")
    recording = bk.Corpus(tmp_path)[0]
    stat = path.stat()
    old_features = bk.extract(recording).values
    soundfile.write(path, generate_noise(seed=1), 16_000)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert not np.allclose(bk.extract(recording).values, old_features)


@pytest.mark.parametrize("byte_count", [0, 3, 4, 6000])
def test_load_or_compute_recomputes_a_truncated_entry(byte_count):
    cache.load_or_compute("key", lambda: [BLOCK])
    (path,) = cache.get_directory().iterdir()
    path.write_bytes(path.read_bytes()[:byte_count])
    np.testing.assert_array_equal(cache.load_or_compute("key", lambda: [BLOCK]), BLOCK)


def test_load_or_compute_evicts_the_least_recently_used_entries(monkeypatch):
    monkeypatch.setenv("BABBLEKIT_CACHE_GB", str(5.5 * BLOCK.nbytes / 1e9))
    for index in range(20):
        cache.load_or_compute(str(index), lambda: [BLOCK])
        for path in cache.get_directory().iterdir():
            os.utime(path, (0, path.stat().st_mtime - 1))
        cache.load_or_compute("0", fail_if_called)
        assert sum(path.stat().st_size for path in cache.get_directory().iterdir()) <= cache.get_limit_bytes()


@pytest.mark.parametrize("successful_writes", [None, 0, 1, 3])
def test_load_or_compute_computes_once_when_the_disk_is_unwritable_or_full(successful_writes, tmp_path, monkeypatch):
    if successful_writes is None:
        (tmp_path / "file").touch()
        monkeypatch.setenv("BABBLEKIT_CACHE", str(tmp_path / "file"))
    else:
        write_results = iter([True] * successful_writes)
        try_write = cache._try_write
        monkeypatch.setattr(
            cache, "_try_write", lambda *arguments: try_write(*arguments) and next(write_results, False)
        )
    calls = []
    np.testing.assert_array_equal(
        cache.load_or_compute("key", lambda: calls.append(1) or np.array_split(BLOCK, 3)), BLOCK
    )
    assert len(calls) == 1 and cache.clear_entries() == (0, 0)


@pytest.mark.parametrize("row_count", [1000, 2_000_000])
def test_load_or_compute_recomputes_an_entry_with_zeroed_values(row_count):
    expected = np.ones((row_count, 3), "f4")
    cache.load_or_compute("key", lambda: [expected])
    np.testing.assert_array_equal(cache.load_or_compute("key", fail_if_called), expected)
    with open(next(cache.get_directory().iterdir()), "r+b") as file:
        file.write(bytes(4096))
    np.testing.assert_array_equal(cache.load_or_compute("key", lambda: [expected]), expected)


def test_hash_versions_changes_with_a_hyperparameter_in_the_source(tmp_path):
    package = shutil.copytree(Path(bk.__file__).parent, tmp_path / "babblekit", ignore=shutil.ignore_patterns("data"))
    command = [sys.executable, "-c", "from babblekit.runtime import versions; print(versions.hash_versions())"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == versions.hash_versions()
    with open(package / "frames.py", "a") as file:
        file.write("LEARNING_RATE = 1\n")
    assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() != versions.hash_versions()


def test_load_or_compute_misses_entries_of_other_software(monkeypatch):
    cache.load_or_compute("key", lambda: [BLOCK])
    monkeypatch.setattr(versions, "hash_versions", lambda: "other")
    assert len(cache.load_or_compute("key", lambda: [BLOCK[:2]])) == 2


def test_load_or_compute_is_unaffected_by_a_concurrent_writer_that_is_killed():
    script = (
        "import numpy as np, time\nfrom babblekit.runtime import cache\n"
        "def generate_blocks():\n    yield np.ones((9999, 3))\n    print(flush=True)\n    time.sleep(60)\n"
        "cache.load_or_compute('key', generate_blocks)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        np.testing.assert_array_equal(cache.load_or_compute("key", lambda: [BLOCK]), BLOCK)
        writer.kill()
    np.testing.assert_array_equal(cache.load_or_compute("key", fail_if_called), BLOCK)
    assert cache.clear_entries()[0] == 2
