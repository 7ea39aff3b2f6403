"""Real engines, each started once and bound to loopback."""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from multiprocessing import get_context

import pytest

RANKS = 3


def _join(rank, store):
    import torch.distributed as dist

    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    dist.init_process_group("gloo", store, timedelta(minutes=2), RANKS, rank)


def _as_rank(rank, function, *args):
    # What a launcher would set. The group exists already, so nothing listens on the port.
    launcher = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": RANKS, "LOCAL_WORLD_SIZE": RANKS}
    launcher |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 0, "OMP_NUM_THREADS": 1, "CUDA_VISIBLE_DEVICES": ""}
    os.environ.update({name: str(value) for name, value in launcher.items()})
    return function(rank, *args)


@pytest.fixture(scope="package")
def on_ranks(tmp_path_factory):
    """Calls `function(rank, *args)` in each of three processes of a gloo group, and lists the results."""
    pytest.importorskip("torch")
    store = (tmp_path_factory.mktemp("gloo") / "store").as_uri()
    pools = [ProcessPoolExecutor(1, get_context("spawn"), _join, (rank, store)) for rank in range(RANKS)]

    def run(function, *args):
        calls = [pool.submit(_as_rank, rank, function, *args) for rank, pool in enumerate(pools)]
        return [call.result(300) for call in calls]

    yield run
    for pool in pools:
        pool.shutdown()


@pytest.fixture(scope="package")
def dask_client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    # By default, a shuffle calls a dead worker for a minute before it starts over.
    settings = {"distributed.comm.timeouts.connect": "5s", "temporary-directory": str(tmp_path_factory.mktemp("dask"))}
    cluster = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with pytest.importorskip("dask").config.set(settings), distributed.Client(**cluster) as client:
        yield client


@pytest.fixture(scope="package")
def spark():
    sql = pytest.importorskip("pyspark.sql")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        builder = sql.SparkSession.builder.master("local[2,2]")  # two cores, and two attempts for a task
        settings = {
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.session.timeZone": "Asia/Kolkata",  # half an hour off the panes of UTC
            "spark.sql.execution.arrow.maxRecordsPerBatch": "200",
            # Otherwise tables this small come out of every shuffle as one partition.
            "spark.sql.adaptive.coalescePartitions.enabled": "false",
            "spark.sql.shuffle.partitions": "3",
        }
        with builder.config(map=settings).getOrCreate() as session:
            yield session
