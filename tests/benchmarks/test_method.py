"""The benchmarks compare like with like. Nothing here is timed."""

import numpy as np
import pytest

from benchmarks import derivatives
from benchmarks.harness import assert_agree, race
from benchmarks.libraries import checked_calls
from benchmarks.workloads import WORKLOADS


@pytest.mark.parametrize("other", [np.array([1.0, 2.001]), np.float32([1, 2]), np.array([1.0, np.nan])])
def test_contenders_that_disagree_are_refused(other):
    with pytest.raises(AssertionError, match="theirs and ours disagree on result 0"):
        assert_agree({"ours": [np.array([1.0, 2.0])], "theirs": [other]})


def test_whole_numbers_must_be_equal():
    assert_agree({"ours": [np.array([10**9, 1])], "theirs": [np.array([10**9, 1])]})
    with pytest.raises(AssertionError, match="disagree"):
        assert_agree({"ours": [np.array([10**9, 1])], "theirs": [np.array([10**9, 2])]})


def test_contenders_take_turns():
    turns = []
    race({name: lambda name=name: turns.append(name) for name in "ab"}, rounds=3, round_seconds=1e-5)
    assert "".join(turns).count("ab") == 4  # one more to find the length of a round


@pytest.mark.parametrize("name", WORKLOADS)
def test_each_workload_gives_pytorchs_gradient(name):
    pytest.importorskip("torch", reason="it needs PyTorch")
    small = WORKLOADS[name](**({"ops": 20} if name == "scalar" else {"rows": 3}))
    assert list(checked_calls(small, "gradient", ["tinygrad-nn", "pytorch"])) == ["tinygrad-nn", "pytorch"]


@pytest.mark.parametrize("transform", derivatives.CASES)
def test_each_transform_gives_pytorchs_result(transform):
    pytest.importorskip("torch", reason="it needs PyTorch")
    libraries, case = ["tinygrad-nn", "torch.autograd"], derivatives.CASES[transform][0]
    assert_agree({name: derivatives.call_to_time(name, transform, *case)() for name in libraries})
