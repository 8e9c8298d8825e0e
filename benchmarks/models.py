"""Time value plus gradient of real architectures beside the peers. Above 1× we are ahead.

`torch.compile` needs a C++ compiler, and minutes for its first run; it then keeps its code on disk.
"""

import argparse
import multiprocessing
import statistics

from .architectures import ARCHITECTURES, build
from .harness import format_bytes, peak_memory, print_table, race
from .libraries import LIBRARIES, checked_calls

COMPILERS = ["jax.jit", "torch.compile"]


def memory_in_this_process(name, seed, library):
    # These two load the library's code. For ours that includes LLVM, which a small model would not need.
    LIBRARIES[library](build(name, seed, scale=0.3), "gradient").call()
    LIBRARIES[library](build("logistic_regression", seed, scale=3), "gradient").call()
    return peak_memory(LIBRARIES[library](build(name, seed), "gradient").call)


def memory(name, seed, library):
    with multiprocessing.get_context("spawn").Pool(1) as fresh_process:
        return fresh_process.apply(memory_in_this_process, (name, seed, library))


def report(title, times, ours, peers):
    print_table(title, {name: {each: row[each] for each in [ours, *peers]} for name, row in times.items()})
    leads = {name: min(row[peer] for peer in peers) / row[ours] for name, row in times.items()}
    mean, worst = statistics.geometric_mean(leads.values()), min(leads, key=leads.get)
    print(
        f"Against the best peer: geometric mean {mean:.2f}×, and at worst {leads[worst]:.2f}×, on {worst}\n"
    )


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.models", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"any of {', '.join(ARCHITECTURES)}")
    parser.add_argument("--seed", type=int, default=0, help="for the sizes. Seeds below 10 are for tuning")
    parser.add_argument("--compilers", nargs="*", choices=COMPILERS, default=COMPILERS)
    parser.add_argument("--rounds", type=int, default=7, help="turns that each library gets (default 7)")
    parser.add_argument("--memory", action="store_true", help="measure peak memory, and not time")
    args = parser.parse_args()
    names = args.models or ARCHITECTURES
    if args.memory:
        libraries = ["tinygrad-nn", "tn.jit", "pytorch"]
        rows = {name: {each: memory(name, args.seed, each) for each in libraries} for name in names}
        print_table("Peak memory, beyond parameters and data", rows, format_bytes)
        return
    libraries = ["tinygrad-nn", "pytorch", "tn.jit", *args.compilers]
    times = {}
    for name in names:
        # torch.compile cannot differentiate a compiled backward pass.
        able = [each for each in libraries if (name, each) != ("physics_informed", "torch.compile")]
        times[name] = dict.fromkeys(libraries, float("inf"))
        times[name] |= race(checked_calls(build(name, args.seed), "gradient", able), args.rounds)
    report("Plain calls", times, "tinygrad-nn", ["pytorch"])
    report("Compiled", times, "tn.jit", ["pytorch", *args.compilers])


if __name__ == "__main__":
    main()
