"""Connects to a cluster, and waits for its results. The wait ends if the cluster has no workers."""

import concurrent.futures
import contextlib
import os
import time
from collections.abc import Iterator

import dask
from dask.distributed import Client, Future, LocalCluster, Scheduler
from distributed.comm import resolve_address

PATIENCE = 30  # seconds for which a cluster may have no worker, as while its only one restarts
WORKERS_ENVIRONMENT = "distributed.nanny.pre-spawn-environ"
LOCAL_SETTINGS = {
    # With it, malloc returns freed memory at once, and a step spends a fifth of its time on page faults.
    f"{WORKERS_ENVIRONMENT}.MALLOC_TRIM_THRESHOLD_": None,
    # These feed the dashboard, and interrupt a worker a hundred times a second.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
}


def connect(address: str, timeout: float = 5) -> Client:
    """A Dask client for the scheduler at `address`. Close it, or use it in a `with` block.

    >>> tn.distributed.connect("")
    Traceback (most recent call last):
    ConnectionError: '' is not a scheduler's address. ...
    """
    repair = "`dask scheduler` starts one and prints its address, such as tcp://127.0.0.1:8786."
    try:
        # Without an address, a Client starts a cluster of its own. With a malformed one it stays half open,
        # and can block a later Client for ever when it is collected.
        resolve_address(address or "")
        return Client(address, timeout=timeout, set_as_default=False)
    except (ValueError, OverflowError) as error:
        raise ConnectionError(f"{address!r} is not a scheduler's address. {repair}") from error
    except OSError as error:
        raise ConnectionError(
            f"No Dask scheduler answered at {address} within {timeout:g} s. {repair}"
        ) from error


@contextlib.contextmanager
def local_cluster(workers: int = 2) -> Iterator[Client]:
    """A client for one-thread worker processes on this machine, on loopback and with no dashboard.

    Each worker imports the running script, so there it belongs under `if __name__ == "__main__":`.

    >>> with tn.distributed.local_cluster(workers=1) as client:
    ...     len(client.nthreads())
    1
    """
    # Even with no dashboard a scheduler serves its health over HTTP, by default on a fixed port.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with dask.config.set(LOCAL_SETTINGS):
        unset = dask.config.get(WORKERS_ENVIRONMENT).keys() - os.environ.keys()
        cluster = LocalCluster(
            n_workers=workers, threads_per_worker=1, host="127.0.0.1", scheduler_kwargs=scheduler
        )
    for name in unset:  # Dask leaves the workers' settings, such as one thread, in this process too
        os.environ.pop(name, None)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


def require_running(client: Client) -> None:
    if client.status != "running":
        raise ConnectionError(
            "The Dask client is closed, or has lost its scheduler. Reconnect, and scatter the rows again."
        )


def resume_tasks(dask_scheduler: Scheduler) -> dict[str, int]:
    """Runs on the scheduler. Starts the tasks that it has overlooked, and lists the workers that can work.

    A part prefers one worker's address. If it is lost while no worker runs, Dask sets it aside, and offers
    it only to a new worker at that address, in spite of `allow_other_workers`. No new worker has it.
    """
    dask_scheduler.transitions(
        {task.key: "processing" for task in dask_scheduler.unrunnable if task.loose_restrictions}, "resume"
    )
    workers = dask_scheduler.workers.values()
    return {w.address: w.nthreads for w in workers if w in dask_scheduler.running or w.executing}


def workers_of(client: Client) -> dict[str, int]:
    """The number of threads at each worker's address, as soon as there is a worker."""
    deadline = time.monotonic() + PATIENCE
    while True:
        require_running(client)
        if threads := client.run_on_scheduler(resume_tasks):
            return threads
        if time.monotonic() > deadline:
            raise ConnectionError(
                f"The cluster has had no worker for {PATIENCE} s, or only workers that are paused for lack "
                f"of memory. Start one with: dask worker {client.scheduler.address}"
            )
        time.sleep(0.1)


def wait_for(client: Client, futures: list[Future]) -> None:
    """Returns when all are done. A worker's exception is raised here, with its traceback."""
    for future in futures:
        while not has_finished(future):
            workers_of(client)
        if future.status == "cancelled":
            raise ConnectionError(
                "The cluster has lost these rows. It was restarted or closed, or cannot be reached. "
                "Reconnect, and scatter the rows again."
            )
        if future.status == "error":
            future.result()


def has_finished(future: Future) -> bool:
    try:
        future.exception(timeout=2)
    except TimeoutError:
        return False
    except concurrent.futures.CancelledError:
        pass
    return True
