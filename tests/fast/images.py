"""A fixture for the tests of compiled convolution and pooling."""

import collections

import pytest

from tinygrad_nn.fast import windows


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
