"""`scan` equals a Python loop, plain and compiled, and in every order with other transforms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.compiler.conftest import backend, native, never_plain, numpy_only  # noqa: F401
from tests.ops.test_registry import Call, is_float
from tests.transforms.test_vmap import as_grad, as_jvp, assert_same, looped, on_two, variations
from tinygrad_nn import nn
from tinygrad_nn.compiler.scan import running
from tinygrad_nn.engine import REGISTRY
from tinygrad_nn.trees import leaves, map_leaves, rebuild

rng = np.random.default_rng(0)
XS, W, H = rng.normal(size=(9, 3)), rng.normal(size=(3, 3)) / 2, rng.normal(size=3)


def python_loop(f, init, xs=None, length=None, reverse=False):
    ys = {}
    for t in range(length or len(leaves(xs)[0]))[:: -1 if reverse else 1]:
        init, ys[t] = f(init, map_leaves(lambda x, t=t: x[t], xs))
    return init, rebuild(ys[0], map(np.stack, zip(*[leaves(ys[t]) for t in sorted(ys)], strict=True)))


def scans_in(function, *args):
    return str(function.program(*args)).count("scan(")


def recurrence(scan, reverse=False):
    """It has nested state, a counter, a constant with a gradient, and results of three dtypes."""

    def run(W, h, xs):
        def step(state, x):
            h = np.tanh(state["h"] @ W + x["input"]) + state["old"][0] * x["scale"]
            return {"h": h, "old": [state["h"]], "count": state["count"] + 1}, (h[state["count"] % 3], h > 0)

        init = {"h": h, "old": [np.zeros(3)], "count": 0}
        return scan(step, init, {"input": xs, "scale": np.linspace(0, 0.5, len(xs))}, reverse=reverse)

    return run


def cost_of(run):
    def cost(*args):
        state, (picked, _) = run(*args)
        return np.sum(state["h"] ** 2) + np.sum(np.sin(picked))

    return cost


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [1, 2, 9])
def test_a_scan_and_its_gradient_equal_a_loops(backend, never_plain, reverse, length):  # noqa: F811
    ours, loop = recurrence(tn.scan, reverse), recurrence(python_loop, reverse)
    args = W, H, XS[:length]
    for transform in (lambda f: f), lambda f: tn.grad(cost_of(f), (0, 1, 2)):
        wanted = map_leaves(lambda x: np.asarray(x) if type(x) is int else x, transform(loop)(*args))
        assert_same(transform(ours)(*args), wanted)
        assert_same(tn.jit(transform(ours))(*args), wanted)


def test_the_backward_step_does_not_compute_the_next_carry_again(native, monkeypatch):  # noqa: F811
    def cost(scan):
        def of(W):
            final, ys = scan(lambda h, x: (np.tanh(h @ W + x), h), H, XS)
            return np.sum(final) + np.sum(ys**2)

        return tn.grad(of)

    steps, compiled = [], running.compiled
    monkeypatch.setattr(running, "compiled", lambda *args: steps.append(compiled(*args)) or steps[-1])
    assert_same(tn.jit(cost(tn.scan))(W), cost(python_loop)(W))
    forward, backward = map(repr, steps)
    assert "tanh" in forward
    assert "tanh" not in backward


def test_the_program_does_not_grow_with_the_length(native):  # noqa: F811
    gradient = tn.jit(tn.grad(cost_of(recurrence(tn.scan))))
    short, long = (str(gradient.program(W, H, np.ones((length, 3)))) for length in (20, 300))
    assert short.count("scan(") == 2 and short.count("\n") == long.count("\n")


@settings(max_examples=6)
@given(st.lists(st.sampled_from(["grad", "jvp", "vmap", "scan"]), max_size=2), st.integers(0, 3))
@pytest.mark.parametrize("first", ["grad", "jvp", "vmap", "scan"])
@pytest.mark.filterwarnings("ignore::tinygrad_nn.JitWarning")
def test_the_transforms_compose_in_every_order(first, others, place):
    def repeated(scan):
        return lambda f: lambda x: scan(lambda h, a: (np.sin(f(h)) * x + a, h), x, XS[:3] / 9)[1].sum(0) / 3

    ours = {"grad": as_grad, "jvp": as_jvp, "vmap": on_two(tn.vmap), "scan": repeated(tn.scan), "jit": tn.jit}
    reference = ours | {"vmap": on_two(looped), "scan": repeated(python_loop), "jit": lambda f: f}
    names = [first, *others]
    names.insert(len(names) - place % 2, "jit")
    names.insert(0 if place < 2 else names.index("jit"), "scan")
    f = g = lambda x: np.tanh(x @ W)
    for name in names:
        f, g = ours[name](f), reference[name](g)
    assert_same(f(H / 3), g(H / 3), 1e-7)


@pytest.mark.parametrize("name", sorted(name for name, op in REGISTRY.items() if not op.random))
def test_an_op_in_a_compiled_scan_equals_a_loop(name, numpy_only):  # noqa: F811
    call = Call(REGISTRY[name], seed=1)
    xs = [variations(x, call.rng) for x in call.xs]
    if not (xs and is_float(call(*call.xs))):
        return

    def cost(scan):
        return lambda xs: scan(lambda total, x: (total / 2 + np.sum(np.sin(call(*x))), None), 0.0, xs)[0]

    assert_same(tn.jit(tn.value_and_grad(cost(tn.scan)))(xs), tn.value_and_grad(cost(python_loop))(xs))


def counts_in_python(xs):
    count = 0

    def step(h, x):
        nonlocal count
        count += 1
        return h * count + x, None

    return tn.scan(step, H, xs)[0]


def appends(xs):
    seen = []
    tn.scan(lambda h, x: (h + x, seen.append(h)), H, xs)
    return np.stack(seen)


def writes_outside(xs):
    total = tn.zeros(3)

    def step(h, x):
        total[...] += x
        return h, None

    tn.scan(step, H, xs)
    return total


def draws(xs):
    return tn.scan(lambda h, x: (h + tn.random.normal(x), h), H, xs)


def indexes_an_array(xs):
    table = np.arange(12.0)
    return tn.scan(lambda i, x: (i + 1, table[i] * x), 0, xs)


def changes_its_arguments(xs):
    def step(h, x):
        x *= 2
        h += x
        return h, h

    return tn.scan(step, H, xs)


def forgets_its_start(xs):
    return tn.grad(lambda h: tn.scan(lambda h, x: (x, h * x), h, xs)[1].sum())(H)


def stops_a_gradient(xs):
    def cost(W):
        frozen = W.numpy()
        return tn.scan(lambda h, x: (np.sin(h @ frozen + x @ W) * h.numpy(), None), tn.Tensor(H), xs)[0].sum()

    return tn.grad(cost)(W)


def descends_inside(xs):
    def cost(rate):
        slope = tn.grad(lambda w, x: np.sum(np.cos(w * x)))
        return tn.scan(lambda w, x: (w - rate * slope(w, x), None), H, xs)[0].sum()

    return tn.grad(cost)(0.1)


UNUSUAL = [counts_in_python, appends, writes_outside, draws, indexes_an_array, changes_its_arguments]
UNUSUAL += [forgets_its_start, stops_a_gradient, descends_inside]


@pytest.mark.parametrize("function", UNUSUAL)
def test_an_unusual_step_gives_the_same_compiled(function, native, never_plain):  # noqa: F811
    results = []
    for each in function, tn.jit(function):
        tn.manual_seed(0)
        results.append([each(XS), each(XS * 2)])
    assert_same(*results)
    assert [type(x) is tn.Tensor for x in leaves(results[0])] == [
        type(x) is tn.Tensor for x in leaves(results[1])
    ]


def test_a_number_that_changes_keeps_single_precision(native, never_plain):  # noqa: F811
    def integrate(h, dt):
        return tn.vmap(lambda h: tn.scan(lambda h, _: (h - dt / 2 * np.sin(h), h), h, length=20))(h)

    compiled, h = tn.jit(integrate), XS.astype(np.float32)
    for dt in 0.1, 0.2, 0.3, 0.4:
        assert_same(compiled(h, dt), integrate(h, dt), 1e-5)
    assert compiled.compilations == 2 and scans_in(compiled, h, 0.5) == 1


@pytest.mark.filterwarnings("ignore::tinygrad_nn.JitWarning")
def test_a_bad_index_or_a_long_integer_in_a_late_step_is_not_hidden(native):  # noqa: F811
    lookup = tn.jit(lambda table, rows: tn.scan(lambda total, i: (total + table[i], None), H, rows)[0])
    lookup(XS, np.arange(9))
    with pytest.raises(IndexError):
        lookup(XS, np.arange(1, 10))
    triple = tn.jit(lambda n: tn.scan(lambda n, _: (3 * n, n / 2), n, length=39)[0])
    assert triple(np.array(1)) == 3**39


@pytest.mark.parametrize("make", [nn.RNN, nn.GRU, nn.LSTM])
def test_a_recurrent_layer_scans_a_long_sequence(make, native, never_plain):  # noqa: F811
    layer, x = make(3, 2, dtype=np.float64), rng.normal(size=(200, 2, 3))

    def gradients(x):
        layer.zero_grad()
        np.sum(layer(x)[0] ** 2).backward()
        return [p.grad for p in layer.parameters()]

    assert_same(tn.jit(gradients)(x), gradients(x))
    assert scans_in(tn.jit(gradients), x) == 2


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            lambda: tn.scan(lambda h, x: (np.append(h, x), x), H, XS),
            r"part 0 .* shape \(3,\) to .* shape \(6,\)",
        ),
        (lambda: tn.scan(lambda h, x: ((h, h), x), H, XS), "to a tuple"),
        (lambda: tn.scan(lambda h, x: ({"b": x}, x), {"a": H}, XS), "carry .* must nest alike"),
        (lambda: tn.scan(lambda h, x: (h.astype(int), x), H, XS), "float64 .* to int64"),
        (lambda: tn.scan(lambda h, x: h + x, H, XS), r"return a pair: \(carry, y\)"),
        (lambda: tn.scan(lambda h, x: (h, x), H, (XS, W)), r"xs\[0\] has 9, xs\[1\] has 3"),
        (lambda: tn.scan(lambda h, x: (h, x), H, XS, 4), "length has 4, xs has 9"),
        (lambda: tn.scan(lambda h, x: (h, x), H), "there is no such axis"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call()
