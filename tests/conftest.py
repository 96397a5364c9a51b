import os
from importlib import resources
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from synthetic_data import write_corpus

import babblekit as bk

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

FAST_PHONES_SETTINGS = {"repeats": 3, "bootstraps": 20, "resamples": 5, "units": 64, "sessions": 3}
LONGEST_FILES = ("test_cli.py", "test_listen.py", "test_phones.py", "test_grow.py", "test_compare.py")


def pytest_collection_modifyitems(items):
    """Start the longest files first, so that both workers finish at about the same time."""
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["BABBLEKIT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared_directory():
    directory = Path(__file__).resolve().parents[2] / "shared"
    if not directory.is_dir():
        pytest.skip("needs the directory ../shared, with real speech and R's answers")
    return directory


@pytest.fixture(scope="session")
def fast_settings():
    """Settings that make the `phones` study fast."""
    return FAST_PHONES_SETTINGS


@pytest.fixture(scope="session")
def synthetic_corpus(tmp_path_factory):
    """Three synthetic speakers who say the same thirty sentences."""
    return write_corpus(tmp_path_factory.mktemp("voices"), {"anna": 1.0, "ben": 0.87, "cleo": 1.1})


@pytest.fixture(scope="session")
def phones_result(synthetic_corpus):
    return bk.studies.phones(synthetic_corpus, train_speaker="anna", **FAST_PHONES_SETTINGS)


@pytest.fixture(scope="session")
def phones_run_directory(phones_result, tmp_path_factory):
    return bk.runs.save(phones_result, tmp_path_factory.mktemp("saved") / "run").parent


@pytest.fixture(scope="session")
def demo_corpus():
    return Path(str(resources.files("babblekit"))) / "data/demo"


@pytest.fixture(scope="session")
def stored_directory():
    """A run, an ear and an infant of each format that has been released."""
    return Path(__file__).parent / "stored"
