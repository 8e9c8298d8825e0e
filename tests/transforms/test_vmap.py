"""`vmap(f)` equals a loop over the examples, for every op and in every order with other transforms."""

import gc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tinygrad_nn as tn
from tests.ops.test_registry import Call, is_float
from tinygrad_nn import nn
from tinygrad_nn.engine import REGISTRY, plain
from tinygrad_nn.nn import functional as F
from tinygrad_nn.transforms import batching
from tinygrad_nn.trees import leaves, map_leaves

rng = np.random.default_rng(0)
X, W = rng.normal(size=(4, 3)), rng.normal(size=(3, 3))


def looped(f, in_axes=0):
    def mapped(*args):
        axes = in_axes if isinstance(in_axes, tuple) else [in_axes] * len(args)
        size = next(x.shape[axis] for x, axis in zip(args, axes, strict=True) if axis is not None)
        rows = [
            [x if a is None else np.take(x, i, a) for x, a in zip(args, axes, strict=True)]
            for i in range(size)
        ]
        results = [f(*row) for row in rows]
        return (
            tuple(map(np.stack, zip(*results, strict=True)))
            if type(results[0]) is tuple
            else np.stack(results)
        )

    return mapped


def assert_same(ours, wanted, tolerance=1e-9):
    for x, y in zip(leaves(map_leaves(plain, ours)), leaves(map_leaves(plain, wanted)), strict=True):
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance)


def variations(x, rng):
    """Three examples that are as valid an argument as x."""
    if is_float(x):
        return np.stack([x * rng.uniform(0.99, 1, x.shape) for _ in range(3)])
    return np.stack([rng.permutation(x.ravel()).reshape(x.shape) for _ in range(3)])


@pytest.mark.parametrize("name", sorted(name for name, op in REGISTRY.items() if not op.random))
@given(seed=st.integers(0, 2**32))
def test_an_op_under_vmap_equals_a_loop(name, seed):
    call = Call(REGISTRY[name], seed)
    places = [i for i, x in enumerate(call.args) if isinstance(x, np.ndarray | np.generic)]
    chosen = call.rng.choice(places)
    axes = tuple(0 if i == chosen or call.rng.random() < 0.5 else None for i in places)
    xs = [np.asarray(call.args[i]) for i in places]
    xs = [x if axis is None else variations(x, call.rng) for x, axis in zip(xs, axes, strict=True)]

    def f(*given):
        by_place = dict(zip(places, given, strict=True))
        return call.op(*[by_place.get(i, x) for i, x in enumerate(call.args)])

    wanted = looped(f, axes)(*xs)
    assert_same(tn.vmap(f, axes)(*xs), wanted)
    if call.places and is_float(wanted):
        argnums = tuple(map(places.index, call.places))

        def cost(function):
            return lambda *given: np.sum(np.sin(function(*given)))

        assert_same(*[tn.grad(cost(each(f, axes)), argnums)(*xs) for each in (tn.vmap, looped)])
        assert_same(*[each(tn.grad(cost(f), argnums), axes)(*xs) for each in (tn.vmap, looped)])


@st.composite
def indices(draw):
    """An index into shape (3, 3, 3), and which of its parts differ between two examples."""
    kinds = draw(st.lists(st.sampled_from(["int", "slice", "array", "mapped", "mask"]), max_size=3))
    shapes = st.sampled_from([(), (2,), (1, 2), (2, 1)])
    parts = []
    for kind in kinds:
        shape = (2,) * (kind == "mapped") + draw(shapes)
        numbers = draw(arrays.arrays(int, shape, elements=st.integers(-3, 2)))
        fixed = {"int": 1, "slice": slice(1, None), "mask": np.array([True, False, True])}
        parts.append((fixed.get(kind, numbers), 0 if kind == "mapped" else None))
    for extra in draw(st.sampled_from([[], [None], [...], [None, ...]])):
        parts.insert(draw(st.integers(0, len(parts))), (extra, None))
    return parts


@given(indices(), st.sampled_from([0, None]))
@pytest.mark.parametrize("repeat", range(10))
def test_any_index_reads_and_writes_as_in_a_loop(repeat, parts, axis):
    def f(scale, x, *index):
        written = x * scale
        written[index] = scale + np.arange(x[index].size).reshape(x[index].shape)
        return np.sum(np.sin(x[index] + np.arange(x[index].size).reshape(x[index].shape))) + np.sum(
            written**2
        )

    args = np.array([2.0, 3.0]), rng.normal(size=(2, 3, 3, 3)[axis is None :]), *[part for part, _ in parts]
    axes = 0, axis, *[each for _, each in parts]
    for function in (lambda scale, x, *index: tn.Tensor(x)[index]), tn.value_and_grad(f, 1):
        assert_same(tn.vmap(function, axes)(*args), looped(function, axes)(*args))


def layer(x):
    return np.tanh(x @ W) * np.sum(x, -1, keepdims=True)


def as_grad(f):
    return tn.grad(lambda x: np.sum(np.sin(f(x))))


def as_jvp(f):
    return lambda x: tn.jvp(f, (x,), (np.cos(x),))[1]


def on_two(mapper):
    return lambda f: lambda x: np.sum(mapper(f)(np.stack([x, x * x])), 0)


@given(st.lists(st.sampled_from(["grad", "jvp", "vmap", "jit"]), min_size=2, max_size=4))
@pytest.mark.parametrize("first", ["grad", "jvp", "vmap", "jit"])
@pytest.mark.filterwarnings("ignore::tinygrad_nn.JitWarning")
def test_the_transforms_compose_in_every_order(first, others):
    ours = {"grad": as_grad, "jvp": as_jvp, "vmap": on_two(tn.vmap), "jit": tn.jit}
    reference = ours | {"vmap": on_two(looped), "jit": lambda f: f}
    f = g = layer
    for name in [first, *others[:3]]:
        f, g = ours[name](f), reference[name](g)
    assert_same(f(X[0] / 3), g(X[0] / 3), 1e-7)


def test_axes_may_differ_between_the_parts_of_arguments_and_results():
    def f(parts, shift, *, scale):
        return {"sum": parts["a"] * scale + parts["b"] + shift, "shift": shift}

    mapped = tn.vmap(f, in_axes=({"a": 0, "b": -1}, None), out_axes={"sum": 1, "shift": None})
    result = mapped({"a": X, "b": X.T}, 2.0, scale=np.arange(4.0))
    assert_same(result["sum"], (X * np.arange(4.0)[:, None] + X + 2).T)
    assert result["shift"] == 2.0
    assert_same(tn.vmap(lambda x: W)(X), np.stack([W] * 4))


MODELS = {
    "convolutions": (
        lambda: nn.Sequential(
            nn.Conv2d(2, 4, 3, groups=2), nn.GroupNorm(2, 4), nn.MaxPool2d(2), nn.Flatten()
        ),
        rng.normal(size=(3, 1, 2, 6, 6)),
    ),
    "transformer": (
        lambda: nn.Sequential(
            nn.Embedding(5, 4), nn.TransformerEncoderLayer(4, 2, 8, dropout=0), nn.Flatten()
        ),
        rng.integers(5, size=(3, 2, 1)),
    ),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("compiler", [lambda f: f, tn.jit])
def test_per_example_gradients_of_a_model_need_no_loop(name, compiler, monkeypatch):
    make, inputs = MODELS[name]
    model, labels = make().to(dtype=np.float64), rng.integers(4, size=inputs.shape[:2])
    gradient = tn.grad(lambda model, x, y: F.cross_entropy(model(x), y))
    monkeypatch.setattr(batching, "in_a_loop", None)
    with tn.no_grad():
        found = compiler(tn.vmap(gradient, (None, 0, 0)))(model, inputs, labels)
        for i in range(3):
            assert_same(
                {key: value[i] for key, value in found.items()}, gradient(model, inputs[i], labels[i])
            )
    assert all(p.grad is None for p in model.parameters())


def test_an_ensemble_trains_through_backward():
    models = [nn.Linear(3, 2, dtype=np.float64) for _ in range(4)]
    stacked = {name: np.stack([getattr(model, name) for model in models]) for name in ("weight", "bias")}
    outputs = tn.vmap(lambda params: tn.functional_call(models[0], params, (X,)))(stacked)
    np.sum(outputs**2).backward()
    for model in models:
        assert_same(model.bias.grad, 2 * model(X).sum(0))


@tn.op(x=lambda g, x: np.asarray(g) * np.array([float(v) for v in np.cos(x)]))
def sine_by_entries(x):
    return np.array([np.sin(float(v)) for v in x])


@tn.op(x=lambda g: 7 * g)
def straight_through(x):
    return np.round(x)


@pytest.mark.parametrize("op", [sine_by_entries, straight_through])
def test_a_users_op_keeps_its_own_rule(op):
    assert_same(tn.vmap(op)(X), looped(op)(X))
    assert_same(tn.vmap(as_grad(op))(X), looped(as_grad(op))(X))
    assert_same(tn.vmap(tn.vmap(as_grad(op)))(X[None]), looped(as_grad(op))(X)[None])
    assert_same(as_grad(tn.vmap(op))(X), looped(as_grad(op))(X))


@pytest.mark.parametrize("stop", [tn.detach, tn.Tensor.numpy, lambda x: x.data, tn.no_grad(lambda x: x * 1)])
def test_a_gradient_that_is_stopped_inside_stays_stopped(stop):
    assert_same(tn.grad(lambda x: tn.vmap(lambda row: row * stop(row))(x).sum())(X), X)


@pytest.mark.parametrize("is_tracked", [False, True])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: x + [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]],  # noqa: RUF005
        lambda x: np.where([[True], [False]], x, 0),
        lambda x: x[0] * range(2),
        lambda x: x @ [[1.0], [2.0], [3.0]],
        lambda x: [[1.0, 2.0, 3.0]] @ x,
    ],
)
def test_a_list_with_as_many_rows_as_there_are_examples_is_shared_by_them(f, is_tracked):
    X = tn.Tensor(np.arange(6.0).reshape(2, 3), requires_grad=is_tracked)
    assert tn.vmap(f)(X).shape == (2, *f(X[0]).shape)
    assert (tn.vmap(f)(X) == np.stack([f(x) for x in X])).all()


def test_each_example_draws_its_own_numbers():
    rows = tn.vmap(lambda x: F.dropout(np.ones(50)) + 0 * x)(np.zeros(3))
    assert len(np.unique(rows, axis=0)) == 3


def test_the_function_may_fill_a_tensor_of_its_own_and_leaves_its_argument_alone():
    def f(x):
        out = tn.zeros(2)
        x[x < 0] = 0
        out[1] = x.sum()
        return out

    given = tn.Tensor(X)
    assert_same(tn.vmap(f)(given)[:, 1], X.clip(0).sum(1))
    assert_same(given, X)


def test_a_usual_call_leaves_no_cycle_to_collect(monkeypatch):
    monkeypatch.setattr(gc, "collect", lambda: pytest.fail("The collector ran."))
    model = nn.Linear(3, 2)
    tn.vmap(tn.grad(lambda model, x: model(x).sum()), (None, 0))(model, X)
    tn.vmap(tn.hessian(lambda x: np.sum(layer(x))))(X)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: tn.vmap(np.add)(X, W), r"args\[0\] has 4, args\[1\] has 3"),
        (lambda: tn.vmap(np.add)(X, 2.0), r"args\[1\] has shape \(\).*None in in_axes"),
        (lambda: tn.vmap(np.add, (0,))(X, X), "do not nest as args does"),
        (lambda: tn.vmap(np.sin, None)(X), "there is no such axis"),
        (lambda: tn.vmap(np.sin)(X[:0]), "of 1 or more"),
        (lambda: tn.vmap(np.sin, out_axes=None)(X), "an axis in out_axes"),
        (lambda: tn.vmap(lambda x: x if x[0] > 0 else -x)(X), "a branch needs a single one. Write np.where"),
        (lambda: tn.vmap(lambda x: x[0].item())(X), "item needs a single one"),
        (lambda: tn.vmap(np.asarray)(X), "Conversion to an array"),
        (lambda: tn.vmap(lambda x: x[x > 0])(X), "a mask cannot pick entries"),
        (lambda: tn.vmap([].append)(X), "stores a value"),
        (lambda: tn.vmap(lambda x: np.sum(x, axis=1))(X), "axis 1 is out of bounds"),
        (lambda: tn.vmap(lambda x: nn.Linear(3, 1)(x).backward())(X), r"tn.vmap\(tn.grad\(f\)\)"),
        (lambda: tn.vmap(F.cross_entropy)(X[:, None], np.array([[0], [1], [5], [0]])), "5 is out of range"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises((ValueError, tn.GraphError), match=words):
        call()


def test_batch_norms_statistics_are_neither_written_nor_spoilt():
    norm = nn.BatchNorm1d(3)
    before = norm.state_dict()
    with pytest.raises(tn.GraphError, match=r"batch norm's statistics.*model\.eval\(\)"):
        tn.vmap(norm)(np.stack([X, 2 * X]))
    np.testing.assert_equal(norm.state_dict(), before)
    assert_same(tn.vmap(norm.eval())(X[None]), norm(X)[None])
