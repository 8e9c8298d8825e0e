"""A fixture for the tests of compiled convolution and pooling."""

import collections

import pytest

from tinygrad_nn.fast import kernels, windows


@pytest.fixture
def compiled_calls(monkeypatch):
    """Sends images of any size to the compiler, and lists the calls that it took."""
    pytest.importorskip("llvmlite")
    calls, whole = [], kernels.whole

    def counted(*args):
        if results := whole(*args):
            calls.append(args)
        return results

    monkeypatch.setattr("tinygrad_nn.compiler.eager.kernels", collections.defaultdict(dict))
    monkeypatch.setattr(windows, "WINDOW_ENTRIES", 0)
    monkeypatch.setattr(kernels, "whole", counted)
    return calls
