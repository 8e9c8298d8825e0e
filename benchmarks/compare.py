"""Time tinygrad-nn beside its peers, in one run. A ratio above 1× means that we are ahead."""

import argparse
import multiprocessing
import subprocess
import sys
from functools import partial

import numpy as np

from .harness import format_bytes, peak_memory, print_table, race
from .libraries import LIBRARIES, checked_calls
from .workloads import WORKLOADS

TASKS = {"gradient": "value plus gradient", "adam": "a whole Adam step"}
MEASURES = ["time", "memory", "import"]
# What each library's process imports before its memory is measured.
MODULES = {"tinygrad-nn": "tinygrad_nn.optim", "pytorch": "torch._dynamo", "jax.jit": "jax"}


def able_to_run(workload, libraries):
    """HIPS autograd has no pooling, and its convolution takes seconds."""
    return [name for name in libraries if (workload, name) != ("lenet", "autograd")]


def times(workload, task, libraries, rounds):
    return race(checked_calls(WORKLOADS[workload](), task, able_to_run(workload, libraries)), rounds)


def memory_in_this_process(workload, task, library):
    # A small run first, so that the library's code and its thread pools are not counted.
    small = {"ops": 10} if workload == "scalar" else {"rows": 2}
    LIBRARIES[library](WORKLOADS[workload](**small), task).call()
    if library == "tinygrad-nn":
        sys.modules["tinygrad_nn"].exp(np.zeros(100_000))  # its kernels' code is LLVM
    return peak_memory(LIBRARIES[library](WORKLOADS[workload](), task).call)


def memory(workload, task, libraries):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([MODULES[name] for name in libraries if name in MODULES])
    figures = {}
    for library in able_to_run(workload, libraries):
        with context.Pool(1) as fresh_process:
            figures[library] = fresh_process.apply(memory_in_this_process, (workload, task, library))
    return figures


def import_times(rounds):
    def start_python(module):
        subprocess.run([sys.executable, "-c", f"import {module}"], check=True)

    return race({module: partial(start_python, module) for module in ("numpy", "tinygrad_nn")}, rounds)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--peers", nargs="*", choices=LIBRARIES, default=["pytorch", "jax.jit", "autograd"])
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--measure", nargs="+", choices=MEASURES, default=MEASURES)
    parser.add_argument("--rounds", type=int, default=9, help="turns that each library gets (default 9)")
    args = parser.parse_args()
    for workload in set(args.workloads) - set(WORKLOADS):
        parser.error(f"no workload is called {workload!r}; choose from {', '.join(WORKLOADS)}")
    workloads, libraries = args.workloads or list(WORKLOADS), ["tinygrad-nn", *args.peers]

    for task in args.tasks:
        if "time" in args.measure:
            rows = {workload: times(workload, task, libraries, args.rounds) for workload in workloads}
            print_table(f"Time for {TASKS[task]}", rows)
        if "memory" in args.measure:
            rows = {workload: memory(workload, task, libraries) for workload in workloads}
            print_table(f"Peak memory, beyond parameters and data, for {TASKS[task]}", rows, format_bytes)
    if "import" in args.measure:
        print_table("Starting Python and importing", {"import": import_times(args.rounds)})
