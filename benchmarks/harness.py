"""How every benchmark here measures: check that all agree, then time them in turns.

assert_agree({"ours": [ours()], "theirs": [theirs()]})
seconds = race({"ours": ours, "theirs": theirs})
print_table("A title", {"a case": seconds})
"""

import ctypes
import statistics
import time
from pathlib import Path

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table


def assert_agree(results, tolerance=None):
    """Raise unless each contender's list of arrays matches the first one's, in dtype and in norm."""
    (first, expected), *others = results.items()
    for name, arrays in others:
        for position, (a, b) in enumerate(zip(expected, arrays, strict=True)):
            a, b = np.asarray(a), np.asarray(b)
            where = f"{name} and {first} disagree on result {position}"
            if (a.shape, a.dtype) != (b.shape, b.dtype):
                raise AssertionError(f"{where}: {b.dtype}{b.shape} against {a.dtype}{a.shape}")
            rounding = np.finfo(a.dtype).eps ** 0.5 if a.dtype.kind == "f" else 0
            allowed = (tolerance or rounding) * np.linalg.norm(a)
            distance = np.linalg.norm(a - b)
            if not distance <= allowed:
                raise AssertionError(f"{where}: they are {distance:.3g} apart, and may be {allowed:.3g}")


def race(contenders, rounds=9, round_seconds=0.02, wait=lambda: None):
    """Median seconds per call of each function in `contenders`, over short interleaved rounds.

    `wait` blocks until work that the calls only queued, as on a GPU, is done.
    """

    def time_calls(function, calls):
        start = time.perf_counter()
        for _ in range(calls):
            function()
        wait()
        return (time.perf_counter() - start) / calls

    def calls_per_round(function):
        time_calls(function, 1)  # the first call may compile
        calls = 1
        while (seconds := time_calls(function, calls)) * calls < round_seconds / 4:
            calls *= 4
        return max(1, round(round_seconds / seconds))

    calls = {name: calls_per_round(function) for name, function in contenders.items()}
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, function in contenders.items():
            let_threads_rest()
            if calls[name] > 1:
                time_calls(function, 1 + calls[name] // 8)  # wakes its own threads and refills the caches
            times[name].append(time_calls(function, calls[name]))
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def let_threads_rest(window=0.01, patience=50):
    """Sleep until this process is idle.

    Thread pools spin after their work is done (OpenBLAS's for 0.1 s), which would take a core from
    the next contender.
    """
    for _ in range(patience):
        before = time.process_time()
        time.sleep(window)
        if time.process_time() - before < window / 5:
            return


def peak_memory(function, calls=3):
    """Bytes by which the resident set grows while `function` runs, whoever allocates them.

    It needs Linux and glibc, and is exact only in a process that has done little else.
    """
    ctypes.CDLL(None).malloc_trim(0)  # or memory freed earlier would be reused unseen
    Path("/proc/self/clear_refs").write_text("5", encoding="utf-8")  # resets the mark
    before = high_water_mark()
    for _ in range(calls):
        function()
    return high_water_mark() - before


def high_water_mark():
    """The most bytes that this process has had resident."""
    return 1024 * int(Path("/proc/self/status").read_text(encoding="utf-8").partition("VmHWM:")[2].split()[0])


def format_seconds(seconds):
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} µs"
    return f"{seconds * 1e3:.2f} ms" if seconds < 1 else f"{seconds:.2f} s"


def format_bytes(count):
    return f"{count / 1e6:.1f} MB"


def print_table(title, rows, show=format_seconds):
    """Print {case: {contender: figure}} as Markdown, each figure with its ratio to the first column's."""
    ours, *peers = dict.fromkeys(name for figures in rows.values() for name in figures)

    def cell(figures, name):
        if name not in figures:
            return "–"
        if name == ours or not figures.get(ours):
            return show(figures[name])
        return f"{show(figures[name])} ({figures[name] / figures[ours]:.2f}×)"

    table = Table("", ours, *peers, box=box.MARKDOWN)
    for case, figures in rows.items():
        table.add_row(case, *(cell(figures, name) for name in [ours, *peers]))
    print(title, end="")
    Console(width=200, markup=False).print(table)
