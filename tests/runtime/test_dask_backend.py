"""Tests against a real Dask scheduler with two worker processes, all on loopback."""

import os
import runpy
import socket
import threading
import time
from pathlib import Path

import psutil
import pytest
from command_line import list_messages, start_command
from run_files import read_files, write_experiment
from synthetic_data import write_corpus

import babblekit as bk
from babblekit.runtime import dask_backend, parallel

pytestmark = pytest.mark.cluster

LOOPBACK_OPTIONS = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
SEARCH = 'study = "search"\npopulation = 100\ngenerations = 12\ncooing = 1\n'
CELL_COUNT = 6


def create_cluster(worker_count):
    from distributed import LocalCluster

    return LocalCluster(n_workers=worker_count, threads_per_worker=1, silence_logs=50, **LOOPBACK_OPTIONS)


@pytest.fixture(scope="module")
def client():
    from distributed import Client

    with create_cluster(2) as cluster, Client(cluster, set_as_default=False) as connected_client:
        yield connected_client


@pytest.fixture(scope="module")
def experiment_path(synthetic_corpus, tmp_path_factory):
    grid = f"[grid]\nseed = {list(range(CELL_COUNT))}"
    return write_experiment(tmp_path_factory.mktemp("sweep"), synthetic_corpus / "anna", grid, SEARCH)


@pytest.fixture(scope="module")
def local_tables(experiment_path):
    _, output_directory = bk.runs.run_experiment(experiment_path, experiment_path.parent / "local")
    return read_tables(output_directory)


def read_tables(directory):
    return read_files(directory, "*.csv")


def start_run(experiment_path, output_directory, address):
    return start_command("run", experiment_path, "--out", output_directory, "--scheduler", address)


def wait_for_first_cells(output_directory, process):
    while not (cells := list(Path(f"{output_directory}.partial").glob("cells/*"))):
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    assert len(cells) < CELL_COUNT
    return cells


def test_run_experiment_survives_a_killed_worker_and_gives_the_local_tables(
    client, experiment_path, local_tables, tmp_path
):
    worker = psutil.Process(next(iter(client.run(os.getpid).values())))
    process = start_run(experiment_path, tmp_path / "out", client.scheduler.address)
    wait_for_first_cells(tmp_path / "out", process)
    connection_states = [connection.status for connection in psutil.Process(process.pid).net_connections()]
    worker.kill()
    _, stderr = process.communicate(timeout=200)
    assert (list_messages(stderr), process.returncode) == ([], 0)
    assert psutil.CONN_LISTEN not in connection_states
    assert read_tables(tmp_path / "out") == local_tables
    assert len(local_tables) > CELL_COUNT


def test_run_experiment_repeats_no_finished_cell_after_a_kill(client, experiment_path, local_tables, tmp_path):
    client.wait_for_workers(2)
    process = start_run(experiment_path, tmp_path / "out", client.scheduler.address)
    finished_names = {cell.name for cell in wait_for_first_cells(tmp_path / "out", process)}
    process.kill()
    process.communicate()
    for name in finished_names:  # a cell that ran again would lose its marker
        (tmp_path / "out.partial/cells" / name / "marker").touch()
    bk.runs.run_experiment(experiment_path, tmp_path / "out", scheduler=client.scheduler.address)
    assert {path.parent.name for path in tmp_path.glob("out/cells/*/marker")} == finished_names
    assert read_tables(tmp_path / "out") == local_tables


def test_connect_cluster_distributes_one_study_and_gives_the_local_tables(client, fast_settings, tmp_path):
    def count_executed_tasks():
        return client.run(lambda dask_worker: dask_worker.state.executed_count)

    corpus = write_corpus(tmp_path, {"anna": 1.0, "ben": 0.87}, sentences=12)
    settings = fast_settings | {"train_speaker": "anna", "features": "warped"}
    client.wait_for_workers(2)
    initial_counts = count_executed_tasks()

    with dask_backend.connect_cluster(client.scheduler.address, [corpus]):
        tables = bk.studies.phones(corpus, **settings).tables

    assert all(count > initial_counts[worker] + 5 for worker, count in count_executed_tasks().items())
    for name, expected in bk.studies.phones(corpus, **settings).tables.items():
        assert tables[name].to_csv() == expected.to_csv(), name


def test_map_items_reports_a_worker_without_the_shared_disk(client, tmp_path):
    with (
        dask_backend.connect_cluster(client.scheduler.address, [tmp_path / "absent"]),
        pytest.raises(bk.BabblekitError, match="shared disk"),
    ):
        parallel.map_items(abs, [1, 2], distributable=True)


def test_connect_cluster_names_an_unreachable_scheduler(experiment_path, tmp_path):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        process = start_run(experiment_path, tmp_path / "out", address)
        _, stderr = process.communicate(timeout=60)
    (message,) = list_messages(stderr)
    assert process.returncode == 2
    assert message.startswith(f"Error: No Dask scheduler answers at '{address}'")
    assert not list(tmp_path.iterdir())


def test_slurm_example_requests_workers_of_one_thread(tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/run_on_slurm.py"))
    local_options = {"interface": None, "shared_temp_directory": str(tmp_path), "scheduler_options": LOOPBACK_OPTIONS}
    with example["SLURMCluster"](**example["CLUSTER_OPTIONS"] | local_options) as cluster:
        assert "#SBATCH" in cluster.job_script()
        assert "--nthreads 1" in cluster.job_script()


def test_run_experiment_reports_a_lost_scheduler_and_resumes_locally(experiment_path, local_tables, tmp_path):
    with create_cluster(1) as cluster:
        process = start_run(experiment_path, tmp_path / "out", cluster.scheduler_address)
        wait_for_first_cells(tmp_path / "out", process)
    (message,) = list_messages(process.communicate(timeout=120)[1])
    assert process.returncode == 2
    assert message.startswith("Error: The connection to the scheduler was lost")
    bk.runs.run_experiment(experiment_path, tmp_path / "out")
    assert read_tables(tmp_path / "out") == local_tables


def test_map_items_logs_once_while_it_waits_for_a_worker(caplog):
    with create_cluster(0) as cluster, dask_backend.connect_cluster(cluster):
        threading.Timer(1, cluster.scale, [1]).start()
        assert parallel.map_items(abs, [-1, -2], distributable=True) == [1, 2]
    assert caplog.text.count("has no workers") == 1
