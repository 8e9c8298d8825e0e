"""Graphs of any depth, and memory that does not grow."""

import gc
import subprocess
import sys
import threading
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tn
from tinygrad_nn.engine.implementations import LOADERS


@pytest.fixture
def traced():
    gc.disable()
    tracemalloc.start()
    yield tracemalloc.get_traced_memory
    tracemalloc.stop()
    gc.enable()


def test_a_million_ops_are_built_differentiated_and_dropped():
    x = tn.Tensor(0.0, requires_grad=True)
    y = x
    for _ in range(1_000_000):
        y = y + 1.0
    y.backward(retain_graph=True)
    assert (y.item(), x.grad) == (1_000_000, 1)
    del y


def growth_over_10_000_steps():
    gc.disable()
    tracemalloc.start()
    W, X = tn.Tensor(np.ones((2, 2)), requires_grad=True), np.ones((4, 2))
    for step in range(-2500, 10_000):  # first CPython's stock of 2,000 spare tuples must fill
        if step == 0:
            early = tracemalloc.get_traced_memory()[0]
        W.grad = None
        np.tanh(X @ W.T).named("a")[0].sum().backward()
        W.data -= 0.01 * W.grad
    return tracemalloc.get_traced_memory()[0] - early


def test_memory_is_flat_without_the_cyclic_collector():
    # In a process of its own, since tracemalloc would count the threads that other tests leave running.
    code = f"import runpy; print(runpy.run_path({__file__!r})['growth_over_10_000_steps']())"
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 20_000


def test_a_history_of_losses_keeps_no_activations():
    W, history, activations = tn.Tensor(np.ones(1000), requires_grad=True), [], []
    for _ in range(3):
        hidden = np.tanh(W)
        activations.append(weakref.ref(hidden._array))
        history.append((hidden * hidden).sum())
        del hidden
        history[-1].backward()
    assert [activation() for activation in activations] == [None] * 3
    assert [loss._trail is None for loss in history] == [True, True, False]


@pytest.mark.skipif(not LOADERS, reason="it is a fast form of indexing that avoids the copies")
@pytest.mark.parametrize("axis", [0, 1])
def test_a_loop_over_rows_never_copies_the_whole(axis, traced):
    steps, width = 50, 4000
    x = tn.Tensor(np.ones((steps, width) if axis == 0 else (width, steps)), requires_grad=True)
    h, buffers = tn.zeros(x.shape), set()
    for t in range(1, steps):
        now, before = ((i,) if axis == 0 else (slice(None), i) for i in (t, t - 1))
        h[now] = h[before] * x[now]
        h[now] += x[now]
        buffers.add(h._array.ctypes.data)
    h.sum().backward()
    assert len(buffers) == 1
    assert traced()[1] < 8 * x.size * 8
    assert_array_equal(np.moveaxis(x.grad, axis, 0)[1:, 0], [t * (steps - t) for t in range(1, steps)])


@pytest.mark.parametrize("shape", [(3000,), (300_001,), (40_000, 7), (3, 100_000)])
def test_reused_buffers_give_the_same_gradient(shape):
    rng = np.random.default_rng(0)
    values, other, row = rng.normal(size=shape), rng.normal(size=shape), rng.normal(size=shape[-1])
    x, b = tn.Tensor(values, requires_grad=True), tn.Tensor(row, requires_grad=True)
    z = (x * other + b).named("z")
    a = tn.sigmoid(z)
    (np.sum((a - other) ** 2) + np.sum(np.tanh(a) * b)).backward()
    s = 1 / (1 + np.exp(-(values * other + row)))
    delta = (2 * (s - other) + (1 - np.tanh(s) ** 2) * row) * s * (1 - s)
    assert_allclose(z.grad, delta, atol=1e-13)
    assert_allclose(x.grad, delta * other, atol=1e-13)
    assert_allclose(b.grad, (delta + np.tanh(s)).reshape(-1, shape[-1]).sum(0), atol=1e-9)


@pytest.mark.parametrize(
    "program",
    [
        lambda a, b: np.sin(a * b),  # both of a product's rules need the same upstream gradient
        lambda a, b: np.sin(np.sin(a) + (a + b)),  # a sum hands one buffer to both its inputs
        lambda a, b: np.sin(a[:, :1] + (a + b)),  # and a slice's gradient is added into it
        lambda a, b: np.sin(np.sin(a) * np.cos(a * b)),  # a rule works in place, and joins another path
    ],
)
def test_many_equal_rows_get_the_gradient_of_one(program):
    def gradients(rows):
        x, y = np.tile([0.3, -1.2], (rows, 1)), np.tile([0.7, 0.4], (rows, 1))
        return tn.grad(lambda x, y: program(x * 2, y * 3).sum(), (0, 1))(x, y)

    for many, one in zip(gradients(100_000), gradients(1), strict=True):
        assert_allclose(many, np.broadcast_to(one, many.shape), rtol=1e-13)


def test_a_write_does_not_reach_a_tensor_that_shares_the_memory():
    x = tn.Tensor(np.zeros((100, 100)))
    flat = x.reshape(-1).detach()
    flat[0] = 1
    assert x[0, 0] == 0


def test_no_grad_is_local_to_its_thread():
    x, inside, leave, seen = tn.Tensor(1.0, requires_grad=True), threading.Event(), threading.Event(), []

    @tn.no_grad()
    def untracked():
        inside.set()
        leave.wait(60)
        seen.append((x * 2).requires_grad)

    thread = threading.Thread(target=untracked)
    thread.start()
    inside.wait(60)
    seen.append((x * 2).requires_grad)
    leave.set()
    thread.join()
    assert seen == [True, False]


def test_importing_loads_nothing_heavy():
    code = (
        "import sys, numpy; before = set(sys.modules); import tinygrad_nn; print(*set(sys.modules) - before)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {name.partition(".")[0] for name in loaded.split()} - sys.stdlib_module_names <= {
        "_missing_stdlib_info",  # Python 3.15's own
        "tinygrad_nn",
        "numpy",
    }
