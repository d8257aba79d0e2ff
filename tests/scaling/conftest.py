import pytest


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two worker processes on loopback."""
    dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
    settings = {
        "distributed.comm.timeouts.connect": "5s",  # how long a call to a dead worker waits
        "temporary-directory": str(tmp_path_factory.mktemp("workers")),
    }
    with (
        dask.config.set(settings),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            # With no dashboard the scheduler still opens an HTTP port: let it be a free one.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as started,
    ):
        yield started


@pytest.fixture
def client(cluster):
    with cluster.get_client() as connected:
        yield connected


@pytest.fixture
def shards(monkeypatch):
    """With no client there would be one shard. Have five, which are summed as a tree."""
    monkeypatch.setattr("notatrandom._cluster.workers.Workers._count", lambda _: 5)
