"""What the tests of convolution and pooling share."""

import collections

import numpy as np
import pytest

from tinygrad_nn.ops.networks import windows


def in_memory_as(order):
    return lambda x: x.transpose(order).copy().transpose(np.argsort(order))


def every_other_entry(x):
    return x.repeat(2, 3)[..., ::2]


LAYOUTS = [*map(in_memory_as, [(0, 1, 2, 3), (0, 2, 3, 1), (2, 1, 3, 0)]), every_other_entry]


@pytest.fixture
def compiled_calls(monkeypatch):
    """Sends images of any size to the compiler, and lists the calls that it took."""
    pytest.importorskip("llvmlite")
    calls, whole = [], windows.whole

    def counted(*args):
        if results := whole(*args):
            calls.append(args)
        return results

    monkeypatch.setattr("tinygrad_nn.compiler.eager.kernels", collections.defaultdict(dict))
    monkeypatch.setattr(windows, "MANY", 0)
    monkeypatch.setattr(windows, "whole", counted)
    return calls
