"""Run an experiment on a SLURM cluster. Start this on a login node, or as a small job."""

from dask_jobqueue import SLURMCluster

import babblekit as bk

CLUSTER_OPTIONS = {
    "cores": 8,
    "processes": 8,  # one thread each
    "memory": "32GB",
    "walltime": "04:00:00",
    "interface": "ib0",  # the cluster's private network: ask its staff for the name
    "security": True,  # temporary TLS keys, so that other users can't connect
    "shared_temp_directory": ".",
    "scheduler_options": {"dashboard_address": "127.0.0.1:0"},
}

if __name__ == "__main__":
    with SLURMCluster(**CLUSTER_OPTIONS) as cluster:
        cluster.scale(jobs=10)
        bk.runs.run_experiment("rates.toml", "rates-run", scheduler=cluster)
