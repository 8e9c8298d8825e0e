"""How many cores the package may keep busy."""

import os

import pytest

from tinygrad_nn.cores import usable_cores


@pytest.mark.parametrize(
    ("limit", "expected"), [("", 8), ("3", 3), ("1", 1), ("0", 1), ("99", 8), ("4,2", 8)]
)
def test_omp_num_threads_lowers_the_cores(monkeypatch, limit, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(8 * (process == 0)), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert usable_cores() == expected


@pytest.mark.parametrize(("count", "expected"), [(6, 6), (None, 1)])
def test_the_cores_of_a_system_without_affinity(monkeypatch, count, expected):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: count)
    assert usable_cores() == expected
