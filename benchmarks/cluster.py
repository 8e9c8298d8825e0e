"""mnist-ae on one worker and on more, each with one thread, and an estimate of where more stop paying."""

import argparse
import contextlib
import math
import os

import dask.array as da
import numpy as np
import psutil
from threadpoolctl import threadpool_limits

import tinygrad_nn as tn
from tinygrad_nn.nn import functional as F

from .harness import assert_agree, format_bytes, format_seconds, high_water_mark, print_table, race
from .libraries import pytorch_style
from .workloads import WORKLOADS, autoencoder_cost, autoencoder_sums

LINKS = {"1 Gbit/s": 1e9 / 8, "10 Gbit/s": 1e10 / 8}


def sums(params, X):
    return autoencoder_sums(pytorch_style(tn, F), params, X)


def stepper(params, rows, summed):
    """Value plus gradient, where `summed(sums, params)` adds up over all the rows."""
    lib = pytorch_style(tn, F)
    step = tn.value_and_grad(lambda params: autoencoder_cost(lib, params, rows, *summed(sums, params)))
    return lambda: tn.trees.leaves(step(params))


def memory_of_workers(client):
    return client.run(high_water_mark)


def traffic_of(step):
    """Bytes that cross loopback in a step. Everything passes the scheduler, so each byte crosses twice."""
    before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
    step()
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--rows", type=int, default=60_000)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--dask-array", action="store_true", help="let the workers make their own rows")
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"  # as on a worker: or this process's elementwise work has every core
    workload = WORKLOADS["mnist-ae"](rows=args.rows)
    params, (X,) = workload.params, workload.data
    if args.dask_array:
        X = da.random.default_rng(0).random(X.shape, X.dtype, chunks=(2500, -1))
    whole = tn.Tensor(np.asarray(X))
    steps = {"one process": stepper(params, args.rows, lambda f, params: f(params, whole))}
    tiny, memory = {}, {}

    with contextlib.ExitStack() as stack, threadpool_limits(1):
        for count in args.workers:
            name = f"{count} worker{'s' * (count > 1)}"
            client = stack.enter_context(tn.distributed.local_cluster(count))
            # With one row each, a step is nothing but its messages.
            tiny[name] = stepper(params, count, tn.distributed.scatter(client, X[:count]).sum)
            tiny[name]()
            idle = memory_of_workers(client)
            steps[name] = stepper(params, args.rows, tn.distributed.scatter(client, X).sum)
            steps[name]()
            memory[name] = max(peak - idle[worker] for worker, peak in memory_of_workers(client).items())
        assert_agree({name: step() for name, step in steps.items()})
        times, overheads = race(steps, args.rounds), race(tiny, 3 * args.rounds)
        traffic = {name: min(traffic_of(step) for _ in range(3)) for name, step in tiny.items()}

    alone = times.pop("one process")
    print(f"In one process, with one thread: {format_seconds(alone)}\n")
    print_table(
        f"Value plus gradient on {args.rows:,} rows", {"step": times, "its messages alone": overheads}
    )
    print_table("Bytes", {"a worker's peak memory, above idle": memory, "traffic": traffic}, format_bytes)
    estimate(times, overheads, traffic, args.workers)


def estimate(times, overheads, traffic, workers):
    """With n workers a step takes compute/n + each·n, which is least at n = √(compute/each)."""
    first, last = (list(times)[i] for i in (0, -1))
    compute = (times[first] - overheads[first]) * workers[0]
    # All of the overhead is put down to the workers, which errs on the side of too few.
    each, sent = overheads[last] / workers[-1], traffic[last] / workers[-1] / 2
    print(
        f"Compute: {format_seconds(compute)}. For each worker: {format_seconds(each)}, {format_bytes(sent)}."
    )
    for link, rate in {"loopback": math.inf, **LINKS}.items():
        best = math.sqrt(compute / (each + sent / rate))
        print(f"Estimate, on {link}: adding workers stops paying at {best:.0f}, which give {best / 2:.1f}×.")


if __name__ == "__main__":
    main()
