"""Workers that die, schedulers that are not there, and an installation without Dask."""

import collections
import os
import socket
import sys
import threading
import time

import numpy as np
import psutil
import pytest

import tinygrad_nn as tn


@pytest.fixture
def dask():
    return pytest.importorskip("distributed", reason="a cluster needs the extra `dask`")


def test_a_worker_killed_in_the_middle_of_training_loses_nothing(dask, monkeypatch):
    import dask.array as da

    X = np.random.default_rng(0).normal(size=(30, 3))

    def train(shards, between=lambda step: None):
        w = tn.Tensor(np.ones(3), requires_grad=True)
        for step in range(3):
            J = shards.sum(lambda w, X, Z: np.sum(np.tanh(X @ w) ** 2 * Z[:, 0]), w)
            between(step)
            J.backward()
            w.data, w.grad = w.data - 0.1 * w.grad, None
        return w.numpy()

    def kill_one(step):
        if step == 1:
            (holder,) = client.who_has(shards.parts)[shards.parts[0].key]
            psutil.Process(client.run(os.getpid)[holder]).kill()

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with tn.distributed.local_cluster(workers=2) as client:
        assert set(client.run(os.getenv, "OMP_NUM_THREADS").values()) == {"1"}
        assert "OMP_NUM_THREADS" not in os.environ  # the workers' limit is not ours
        shards = tn.distributed.scatter(client, X, da.from_array(X, chunks=7) + 1)
        undisturbed = train(shards)
        X[:] = 0  # what is restored must be what was scattered
        np.testing.assert_array_equal(train(shards, kill_one), undisturbed)
        client.wait_for_workers(2)  # so that the cluster does not close while the worker restarts


def total(w, X):
    return np.sum(X @ w)


def kill_all_workers(client):
    """Returns when as many new ones have joined."""
    old = client.run(os.getpid)
    for pid in old.values():
        psutil.Process(pid).kill()
    while len(client.nthreads().keys() - old.keys()) < len(old):
        time.sleep(0.05)


@pytest.fixture
def limited_waiting(dask, monkeypatch):
    """Makes a wait that would never end a failure."""
    has_finished, polls = tn.distributed.cluster.has_finished, collections.Counter()

    def counted(future):
        polls[future.key] += 1
        assert polls[future.key] < 60, "the task is never run"
        return has_finished(future)

    monkeypatch.setattr(tn.distributed.cluster, "has_finished", counted)


@pytest.mark.parametrize("workers", [1, 2])
def test_both_passes_recover_after_every_worker_is_restarted(limited_waiting, workers):
    import dask.array as da

    w = tn.Tensor(np.ones(3), requires_grad=True)
    with tn.distributed.local_cluster(workers) as client:
        shards = tn.distributed.scatter(client, np.ones((10, 3)), da.ones((10, 3), chunks=3) + 1)
        kill_all_workers(client)
        J = shards.sum(lambda w, X, Z: np.sum(X * Z @ w), w)
        kill_all_workers(client)
        J.backward()
    assert J.item() == 60 and w.grad.tolist() == [20, 20, 20]


def test_scatter_recovers_when_its_only_worker_dies(limited_waiting, tmp_path):
    import dask.array as da

    def die_once(block):
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            psutil.Process().kill()
        return block

    X = da.ones((10, 3), chunks=5).map_blocks(die_once, meta=np.ones((0, 0)))
    with tn.distributed.local_cluster(workers=1) as client:
        assert tn.distributed.scatter(client, X).sum(total, np.ones(3)).item() == 30
    assert (tmp_path / "died").exists()


def test_a_function_that_kills_every_worker_is_an_error_and_the_rows_survive(dask, limited_waiting):
    with tn.distributed.local_cluster(workers=1) as client:
        client.cluster.scheduler.allowed_failures = 1  # the default of 3 takes longer
        shards = tn.distributed.scatter(client, np.ones((10, 3)))
        with pytest.raises(dask.KilledWorker, match="died while running it"):
            shards.sum(lambda X: psutil.Process().kill())
        assert shards.sum(total, np.ones(3)).item() == 30


def test_after_client_restart_the_error_says_to_scatter_again(limited_waiting):
    w = tn.Tensor(np.ones(3), requires_grad=True)
    with tn.distributed.local_cluster(workers=1) as client:
        shards = tn.distributed.scatter(client, np.ones((10, 3)))
        J = shards.sum(total, w)
        client.restart()
        for step in (J.backward, lambda: shards.sum(total, w)):
            with pytest.raises(ConnectionError, match=r"restarted.*scatter the rows again"):
                step()
        assert tn.distributed.scatter(client, np.ones((10, 3))).sum(total, w).item() == 30


def test_workers_that_stay_paused_are_an_error(limited_waiting, monkeypatch):
    def set_pause_threshold(fraction, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = fraction

    with tn.distributed.local_cluster(workers=1) as client:
        shards = tn.distributed.scatter(client, np.ones((10, 3)))
        client.run(set_pause_threshold, 1e-9)
        while client.cluster.scheduler.running:
            time.sleep(0.05)
        with monkeypatch.context() as patch, pytest.raises(ConnectionError, match="memory"):
            patch.setattr(tn.distributed.cluster, "PATIENCE", 0.2)
            shards.sum(total, np.ones(3))
        client.run(set_pause_threshold, 0.8)
        assert shards.sum(total, np.ones(3)).item() == 30


def test_a_cluster_without_workers_and_a_closed_client_say_so(dask, monkeypatch):
    monkeypatch.setattr(tn.distributed.cluster, "PATIENCE", 0.2)
    with tn.distributed.local_cluster(workers=0) as owner:
        client = tn.distributed.connect(owner.scheduler.address)
        with client, pytest.raises(ConnectionError, match=r"no worker.*dask worker tcp://127\.0\.0\.1"):
            tn.distributed.scatter(client, np.ones(3))
        with pytest.raises(ConnectionError, match="closed"):
            tn.distributed.scatter(client, np.ones(3))


def test_an_unreachable_scheduler_is_a_prompt_error(dask):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
    start = time.monotonic()
    with pytest.raises(ConnectionError, match=f"No Dask scheduler answered at {address}.*dask scheduler"):
        tn.distributed.connect(address, timeout=0.3)
    assert time.monotonic() - start < 10


@pytest.mark.parametrize("address", ["", "tcp://127.0.0.1", "tcp://127.0.0.1:port", "smoke://127.0.0.1:1"])
def test_a_malformed_address_is_named_and_leaves_no_thread(dask, address):
    before = set(threading.enumerate())
    with pytest.raises(ConnectionError, match="is not a scheduler's address"):
        tn.distributed.connect(address)
    assert not [thread for thread in set(threading.enumerate()) - before if thread.name == "IO loop"]


def test_scatter_wants_a_client(dask):
    with pytest.raises(TypeError, match="Dask client first, not a ndarray"):
        tn.distributed.scatter(np.ones(3), np.ones(3))


def test_without_dask_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask.distributed", None)
    monkeypatch.delitem(sys.modules, "tinygrad_nn.distributed", raising=False)
    monkeypatch.delitem(vars(tn), "distributed", raising=False)
    with pytest.raises(ImportError, match='pip install "dask'):
        tn.distributed.scatter(None, np.ones(3))
