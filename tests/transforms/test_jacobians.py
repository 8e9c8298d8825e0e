"""However a Jacobian is found, it is what one backward pass for each row gives."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tn
from tests.transforms.drawn import as_function, is_float
from tinygrad_nn import nn
from tinygrad_nn.capture import Recorder
from tinygrad_nn.engine import REGISTRY, interpreting
from tinygrad_nn.transforms import Trace, jacobians

tn.ops.load_all()
X = np.random.default_rng(0).uniform(0.5, 2, 12)


def row_by_row(f, *xs):
    value, pullback = tn.vjp(f, *xs)
    rows = [pullback(unit.reshape(value.shape)) for unit in np.eye(value.size)]
    return [np.reshape([row[i] for row in rows], value.shape + x.shape) for i, x in enumerate(xs)]


def assert_every_way_agrees(f, xs, rows_in_a_pass):
    expected = row_by_row(f, *xs)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jacobians, "FEWEST_ROWS", 1)
        patch.setattr(jacobians, "rows_that_fit", lambda trace: rows_in_a_pass)
        for way in jacobians.Jacobians.by_rows, jacobians.Jacobians.by_columns:
            trace = Trace(f, tuple(xs))
            for block, right in zip(way(jacobians.Jacobians(trace), trace.result), expected, strict=True):
                assert (type(block), block.shape) == (np.ndarray, right.shape)
                assert_allclose(block, right, rtol=1e-8, atol=1e-10 * (1 + np.linalg.norm(right)))


@pytest.mark.parametrize("name", sorted(name for name, op in REGISTRY.items() if any(op.rules.values())))
@settings(max_examples=settings.default.max_examples // 5)
@given(seed=st.integers(0, 2**32), rows_in_a_pass=st.integers(2, 5))
def test_an_ops_first_and_second_derivatives(name, seed, rows_in_a_pass):
    f, xs = as_function(REGISTRY[name], seed)
    if xs and is_float(value := f(*xs)) and value.size:
        assert_every_way_agrees(f, xs, rows_in_a_pass * max(1, value.size // 8))
        assert_every_way_agrees(tn.grad(lambda *xs: np.sum(np.sin(f(*xs))), seed % len(xs)), xs, 1000)


def assert_batched(op, args, batched):
    """The op, given three rows for each argument that is `batched`, gives each row's own result."""
    rows = {i: np.random.default_rng(i).normal(size=(3, *np.shape(args[i]))) for i in batched}
    expected = [op(*[rows[i][k] if i in rows else x for i, x in enumerate(args)]) for k in range(3)]
    axes = [0 if i in rows else None for i in range(len(args))]
    result = tn.vmap(op, axes)(*[rows.get(i, x) for i, x in enumerate(args)])
    assert_allclose(result, np.stack(expected), rtol=1e-7, atol=1e-12, strict=True)


COLUMN, MASK = np.array([[2], [0]]), np.array([True, False, True])
ODD_INDICES = [
    (COLUMN, slice(None), [0, 1]), (0, ..., [1, 1]), ([0, 2], None, 1), (MASK, slice(1), 2), (..., MASK),
    (np.outer(MASK, MASK), None), (slice(None), COLUMN, [0, 1, 1]), (True,), (1, np.array(2)), (1, 2, 0), (),
]  # fmt: skip


def assert_indexing_is_batched(index):
    x = np.zeros((3, 3, 3))
    index = tuple(np.array(part) if type(part) is list else part for part in index)
    assert_batched(REGISTRY["getitem"], (x, *index), [0])
    for part in x[index], np.zeros(x[index].shape[-1:]), np.zeros(()):
        assert_batched(REGISTRY["scatter"], (part, x.shape, *index), [0])
        for batched in [0], [1], [0, 1]:
            assert_batched(REGISTRY["setitem"], (x, part, *index, False), batched)


@pytest.mark.parametrize("index", ODD_INDICES)
def test_index_arrays_leave_the_rows_in_front(index):
    assert_indexing_is_batched(index)


@given(arrays.basic_indices((3, 3, 3), allow_newaxis=True))
def test_slices_leave_the_rows_in_front(index):
    assert_indexing_is_batched(index if type(index) is tuple else (index,))


@pytest.mark.parametrize("name", ["sum", "full_like", "reshape"])
def test_a_users_op_is_not_batched_as_the_librarys_op_of_that_name(name):
    def forward(x, axis):
        return np.cumsum(x) ** 2

    forward.__name__ = name
    assert_batched(tn.op(x=None)(forward), (X, 0), [0])


@pytest.fixture
def passes(monkeypatch):
    """Grows by one with each backward pass."""
    seen, vjp = [], Trace.vjp
    monkeypatch.setattr(Trace, "vjp", lambda *args, **kwargs: seen.append(1) or vjp(*args, **kwargs))
    return seen


def test_a_tall_jacobian_takes_passes_for_its_columns(passes):
    t = np.linspace(0, 1, 100_000).reshape(-1, 2)
    slopes = tn.jacobian(lambda a, b: a[0] * np.exp(b * t) + a[1], (0, 1))(np.array([2.0, 1.0]), 3.0)
    assert_allclose(slopes[0], np.stack([np.exp(3 * t), np.ones_like(t)], -1), strict=True)
    assert_allclose(slopes[1], 2 * t * np.exp(3 * t), strict=True)
    assert len(passes) == 4 and slopes[0].flags.c_contiguous


def test_a_hessian_takes_one_pass_for_many_rows(passes):
    assert_allclose(tn.hessian(lambda x: np.sum(x**3))(X), np.diag(6 * X))
    assert len(passes) == 2


@pytest.mark.parametrize("copies", [1, 50], ids=["by rows", "by columns"])
def test_the_branch_not_taken_adds_nothing_and_other_nans_stay_in_their_column(copies):
    x = np.array([-1.0, 0, 4] * 4)

    def guarded(x):
        return np.tile(np.where(x > 0, np.sqrt(x), 0), copies)

    def steep(x):
        return np.tile(np.sqrt(abs(x)).sum() * np.ones(12), copies)

    with np.errstate(all="ignore"):
        assert_array_equal(tn.jacobian(guarded)(x), np.tile(np.diag([0, 0, 0.25] * 4), (copies, 1)))
        assert_array_equal(tn.hessian(lambda x: guarded(x).sum())(x), np.diag([0, 0, -copies / 32] * 4))
        assert_array_equal(tn.jacobian(steep)(x), np.tile([-0.5, np.nan, 0.25], (12 * copies, 4)))


@pytest.mark.parametrize("copies", [1, 50], ids=["square", "tall"])
def test_a_users_rule_meets_one_plain_row_at_a_time(copies):
    seen = set()

    def clipped(g, x):
        seen.add((type(g), g.shape, type(x)))
        return g / max(1, float(np.linalg.norm(g)))

    clip_gradient = tn.op(x=clipped)(lambda x: x)

    def f(x):
        return np.tile(np.cumsum(clip_gradient(np.exp(x))), copies)

    assert_allclose(tn.jacobian(f)(X), row_by_row(f, X)[0])
    assert seen == {(np.ndarray, (12,), np.ndarray)}


def test_a_users_rule_may_use_grad_and_be_differentiated():
    @tn.op(x=lambda g, x: tn.grad(lambda x: np.sum(g * x**4))(x))
    def fourth(x):
        return x**4

    assert_allclose(tn.jacobian(fourth)(X), np.diag(4 * X**3))
    assert_allclose(tn.hessian(lambda x: fourth(x).sum())(X), np.diag(12 * X**2))
    assert_allclose(tn.grad(lambda x: tn.jacobian(fourth)(x).sum())(X), 12 * X**2)


@pytest.mark.parametrize("outputs", [10, 200], ids=["by rows", "by columns"])
def test_a_penalty_on_a_models_jacobian_trains(outputs):
    model = nn.Sequential(nn.Linear(12, 5, dtype=float), nn.Tanh(), nn.Linear(5, outputs, dtype=float))
    (W, b, V, _), gradients = model.parameters(), []
    for jacobian in tn.jacobian(model)(X), V * (1 - np.tanh(W @ X + b) ** 2) @ W:
        model.zero_grad()
        np.sum(jacobian**2).backward()
        gradients.append(np.concatenate([p.grad.ravel() for p in (W, b, V)]))
    assert_allclose(*gradients)


def test_third_derivatives_and_single_precision():
    third = tn.jacobian(tn.hessian(lambda x: np.sum(x**4)))(X.astype(np.float32))
    expected = np.einsum("i,ij,ik->ijk", 24 * X, np.eye(12), np.eye(12)).astype(np.float32)
    assert_allclose(third, expected, rtol=1e-5, strict=True)
    rounded = tn.jacobian(lambda x: np.tile(1e-10 * x, 200).astype(np.float16))(X[:1])
    assert_allclose(rounded, np.full((200, 1), 1e-10), strict=True)


def test_outputs_and_inputs_that_do_not_meet():
    found = tn.jacobian(lambda x, unused: (np.floor(x), np.tile(x, 30) > 1, x), (0, 1))(X, X[:2])
    expected = [(np.zeros((n, 12)), np.zeros((n, 2))) for n in (12, 360)] + [(np.eye(12), np.zeros((12, 2)))]
    np.testing.assert_equal(found, tuple(expected))
    assert all(block.flags.writeable for blocks in found for block in blocks)


def test_memory_is_little_more_than_the_result():
    x = np.linspace(0, 1, 2200)
    tracemalloc.start()
    hessian = tn.hessian(lambda x: np.sum(np.sin(x[1:] * x[:-1])))(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.7 * hessian.nbytes


def test_a_compiled_function_records_the_few_passes():
    hessian = tn.jit(tn.hessian(lambda x: np.sum(x**3)))
    for x in X, X + 1, X + 2:
        assert_allclose(hessian(x), np.diag(6 * x))
    assert str(hessian.program(X)).count(" = ") < 3 * len(X)


def test_a_compiled_tall_jacobian_keeps_nan_in_its_column():
    t = np.linspace(1, 2, 300)
    jacobian = tn.jit(tn.jacobian(lambda p: np.sqrt(p).sum() * t))
    for p in [1.0, 4], [4.0, 16], [16.0, 1]:
        assert_allclose(jacobian(np.array(p)), np.outer(t, 0.5 / np.sqrt(p)))
    assert str(jacobian.program(np.ones(2))).count(" = ") < len(t) / 3
    with np.errstate(all="ignore"), pytest.warns(tn.JitWarning):
        assert_allclose(jacobian(np.array([0.0, 4])), np.outer(t, [np.inf, 0.25]))


def test_an_anomaly_is_still_found_in_a_row():
    with tn.detect_anomaly(), pytest.raises(tn.AnomalyError, match=r"^sqrt made .* backward pass"):
        tn.jacobian(np.sqrt)(np.arange(12.0))


@pytest.mark.parametrize("name", sorted(name for name, op in REGISTRY.items() if not op.elementwise))
def test_a_recording_of_many_rows_holds_at_other_points(name):
    f, xs = as_function(REGISTRY[name], seed=1)
    if not xs or not is_float(f(*xs)):
        return
    hessian = tn.hessian(lambda x: np.sum(np.sin(f(x, *xs[1:]))))
    with interpreting(recorder := Recorder()):
        result = recorder.value_of(hessian(x := tn.Tensor(xs[0], requires_grad=True)))
    replayed = recorder.program.run({recorder.value_of(x): 1.01 * xs[0]})
    assert_allclose(replayed.get(result, result.example), hessian(1.01 * xs[0]), rtol=1e-7, atol=1e-9)
