"""Large arrays go through machine code, which must give what NumPy gives."""

import operator
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.ops.samples import sample_arguments
from tinygrad_nn import nn, optim
from tinygrad_nn.engine import REGISTRY
from tinygrad_nn.fast import kernels
from tinygrad_nn.nn import functional as F

pytest.importorskip("llvmlite")
eager = pytest.importorskip("tinygrad_nn.compiler.eager")
tn.ops.load_all()

SHAPE = (701, 143)  # large in either precision, and no whole number of tiles
with_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])


@pytest.fixture(autouse=True)
def made(monkeypatch):
    """The kernels that this test has made, by function."""
    monkeypatch.setattr(eager, "kernels", defaultdict(dict))
    return eager.kernels


def names_of(made):
    return {function.__name__ for function, known in made.items() if any(known.values())}


def in_numpy(function, *args):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "find_compiler", lambda: None)
        return function(*args)


def assert_close(ours, numpys, uncancelled=None):
    """A sum's rounding goes by the size of its terms, which `uncancelled` gives where they may cancel."""
    for x, wanted, terms in zip(ours, numpys, uncancelled or numpys, strict=True):
        tolerance = 100 * np.finfo(wanted.dtype).eps
        size = np.max(abs(terms), initial=0, where=np.isfinite(terms))
        np.testing.assert_allclose(x, wanted, tolerance, tolerance * size, strict=True)


def value_and_gradients(function, arrays, owns_upstream=False):
    tensors = [tn.Tensor(x, requires_grad=True) for x in arrays]
    out = function(*tensors)
    upstream = np.random.default_rng(1).normal(size=out.shape).astype(out.dtype)
    if owns_upstream:  # then the rules work in place
        (out * upstream).sum().backward()
    else:
        out.backward(upstream)
    return out.numpy(), *[tensor.grad for tensor in tensors]


def normal(*shapes, dtype=np.float64):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(dtype) for shape in shapes]


IN_NUMPY_ALONE = [
    name
    for name, op in REGISTRY.items()
    if op.elementwise and any(op.rules.values()) and "special" not in op.forward.__module__
]


@pytest.mark.parametrize("name", IN_NUMPY_ALONE)
def test_an_elementwise_op_and_its_rules(name):
    op, rng = REGISTRY[name], np.random.default_rng(0)
    args = [rng.random(SHAPE) > 0.5 if isinstance(x, np.ndarray) else x for x in sample_arguments(op, 0)]
    places = [i for i, x in enumerate(op.parameters) if op.rules.get(x)]

    def function(*xs):
        return op(*[xs[places.index(i)] if i in places else x for i, x in enumerate(args)])

    for dtype, owns_upstream in (np.float64, True), (np.float32, False):
        arrays = [rng.uniform(*op.domain, SHAPE).astype(dtype) for _ in places]
        case = function, arrays, owns_upstream
        assert_close(value_and_gradients(*case), in_numpy(value_and_gradients, *case))


LABELS = np.random.default_rng(2).integers(SHAPE[1], size=SHAPE[0])
LAYERS = {
    "softmax softmax_rule": (tn.softmax, [SHAPE]),
    "log_softmax log_softmax_rule": (tn.log_softmax, [(7, 101, 143)]),
    "log_total": (lambda x: tn.logsumexp(x, 1), [SHAPE]),
    "softmax_rule": (lambda x: tn.softmax(x).sum(1) + x[:, 0], [SHAPE]),
    "log_softmax_rule": (lambda x: tn.log_softmax(x).sum(), [SHAPE]),
    "softmax": (tn.softmax, [(100_003,)]),
    "softmax_rule softmax": (lambda x: tn.softmax(x, 0), [SHAPE]),
    "matmul": (lambda x, w: x @ w.T, [(3001, 37), (11, 37)]),
    "maximum": (tn.relu, [(1401, 301)]),
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("names", LAYERS)
def test_a_layer_and_its_rules(made, names, dtype):
    function, shapes = LAYERS[names]
    case = function, normal(*shapes, dtype=dtype)
    assert_close(value_and_gradients(*case), in_numpy(value_and_gradients, *case))
    assert names_of(made) >= set(names.split())


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_choice_that_masks_an_infinite_slope(dtype):
    case = (lambda x: np.where(x > 0, np.sqrt(abs(x) * (x > 0)), 0.25)), normal(SHAPE, dtype=dtype)
    assert_close(value_and_gradients(*case), in_numpy(value_and_gradients, *case))


# Each is a function, the shapes of its arguments, and how many functions at least become kernels.
NETWORK_LAYERS = {
    "layer_norm": (lambda x, w, b: F.layer_norm(x, 143, w, b), [SHAPE, 143, 143], 3),
    "plain layer_norm": (lambda x: F.layer_norm(x, 143), [SHAPE], 1),
    "batch_norm": (lambda x, w, b: F.batch_norm(x, None, None, w, b, True), [(13, 7, 37, 31), 7, 7], 2),
    "cross_entropy": (lambda z: F.cross_entropy(z, LABELS), [SHAPE], 1),
    "ignored labels": (lambda z: F.cross_entropy(z, LABELS, ignore_index=5, reduction="sum"), [SHAPE], 1),
    "binary_cross_entropy": (F.binary_cross_entropy_with_logits, [SHAPE, SHAPE], 2),
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", NETWORK_LAYERS)
def test_a_network_layer_and_its_rules(made, name, dtype):
    function, shapes, count = NETWORK_LAYERS[name]
    case = function, normal(*shapes, dtype=dtype)
    assert_close(value_and_gradients(*case), in_numpy(value_and_gradients, *case))
    assert len(names_of(made)) >= count


@st.composite
def laid_out(draw, shape, may_shrink):
    """An array that broadcasts to the shape, with its axes in any order, and with gaps or broadcast."""
    sizes = [draw(st.sampled_from([size, size, 1])) for size in shape]
    order = draw(st.sampled_from([range(len(shape)), draw(st.permutations(range(len(shape))))]))
    step = draw(st.sampled_from([1, 1, 2, -1]))
    stored = [sizes[axis] for axis in order]
    rng = np.random.default_rng(draw(st.integers(0, 9)))
    x = rng.normal(size=[*stored[:-1], stored[-1] * abs(step)])[..., ::step].transpose(np.argsort(order))
    return x if may_shrink and draw(st.booleans()) else np.broadcast_to(x, shape) if 1 in sizes else x


def mixed(x, y, z):
    return np.tanh(x) * y + z, y - z


def along_rows(x, y, z):
    return x * y.sum(-1, keepdims=True) + z, x.max(-1, keepdims=True)


def over_everything(x, y, z):
    return (x * y + z).sum(0), np.tanh(x)


@with_fixtures
@given(st.data(), st.sampled_from([(50_021,), (257, 199), (2, 25_013), (5, 101, 103), (3, 17, 2, 499)]))
def test_any_layout(made, data, shape):
    made.clear()
    args = [data.draw(laid_out(shape, may_shrink=i > 0)) for i in range(3)]
    assert_close(kernels.by_tiles(mixed, *args), np.broadcast_arrays(*mixed(*args)))
    results = kernels.by_tiles(along_rows, *args, by_rows=True)
    assert_close(results, along_rows(*args), along_rows(*map(abs, args)))
    results = kernels.whole(over_everything, *args)
    assert_close(results, over_everything(*args), over_everything(*map(abs, args)))


def test_a_result_that_is_a_slice_of_what_was_written_to_is_not_built_in():
    def written(x, y):
        first, second = np.stack([x, y])
        second += 2 * first
        return second

    a, b, c, d = normal(2, 2, 2, 2)
    assert_close(kernels.prepared(written, a, b)([c, d]), [2 * c + d])


def test_a_kernel_that_would_keep_a_large_temporary_is_not_used(monkeypatch):
    monkeypatch.setattr(eager, "MOST_SCRATCH", 8 << 20)

    def needs_all_rows_twice(x):
        y = np.tanh(x)
        return y / y.sum() + y.T

    assert kernels.whole(needs_all_rows_twice, np.ones((300, 300)))
    assert kernels.whole(needs_all_rows_twice, np.ones((1100, 1100))) is None


def test_a_long_row_adds_up_as_exactly_as_in_numpy():
    x = np.full((3, 50_021), 0.1)
    x[1, 7], x[2, 7] = np.inf, np.nan
    np.testing.assert_allclose(kernels.whole(np.sum, x, 1)[0], [5002.1, np.inf, np.nan], rtol=1e-15)


def test_a_column_that_is_broadcast_over_some_rows_stays_a_column():
    args = normal((3, 17, 2, 499), (3, 1, 2, 1), 499)
    assert_close(kernels.by_tiles(along_rows, *args, by_rows=True), along_rows(*args))


def test_an_array_inside_a_setting_is_never_built_in():
    (x,) = normal(SHAPE)
    assert kernels.whole(operator.getitem, x, (np.arange(2000) % 7,)) is None
    np.testing.assert_array_equal(kernels.whole(operator.getitem, x, (..., slice(3)))[0], x[:, :3])


def test_whole_numbers_come_out_exact():
    x = np.random.default_rng(0).integers(2**62, size=SHAPE)
    np.testing.assert_array_equal(kernels.whole(np.max, x, 1)[0], x.max(1), strict=True)


def test_a_result_lies_as_its_operands_do():
    x = normal((37, 41, 43))[0].transpose(2, 0, 1)
    assert kernels.by_tiles(mixed, x, x, np.float64(2))[0].strides == x.strides
    assert_close(kernels.by_tiles(mixed, x, x.copy(), 2.0), mixed(x, x, 2.0))


def test_one_kernel_serves_every_factor(made):
    for factor in range(64):
        x = tn.Tensor(np.zeros((50_000, 1)), requires_grad=True)
        (np.exp(x) * float(factor)).backward(np.ones(x.shape))
        assert (x.grad == factor).all()
    assert [len(known) for known in made.values()] == [1, 1, 1]


def test_ever_new_shapes_stop_compiling_and_each_keeps_its_route(made, monkeypatch):
    monkeypatch.setattr(eager, "FIRST_CREDIT", 2 * eager.PRICE)
    arrays = normal(*[(500, columns) for columns in range(100, 104)])
    first = list(map(tn.softmax, arrays))
    [known] = (known for function, known in made.items() if function.__name__ == "softmax")
    assert [kernel is not None for kernel in known.values()] == [True, True, False, False]
    for _ in range(eager.PRICE // 2):
        for x, before in zip(arrays, first, strict=True):
            np.testing.assert_array_equal(tn.softmax(x), before)
    tn.softmax(normal((500, 99))[0])  # the reuse of the first two has earned one more
    assert [kernel is not None for kernel in known.values()] == [True, True, False, False, True]


@pytest.mark.parametrize("place", [0, 60_000, -1])
def test_a_nan_or_inf_is_left_to_numpy_with_its_warning(place):
    x = np.random.default_rng(0).random(100_003)
    x[place] = 0
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        np.testing.assert_array_equal(tn.log(x), np.log(x))
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        tn.log(x)


def test_a_rule_that_works_in_place_raises_if_asked():
    x = tn.Tensor(np.zeros(100_003), requires_grad=True)
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        (np.sqrt(x) * np.ones(x.shape)).sum().backward()


@pytest.mark.parametrize("has_kernel", [False, True])
def test_a_bad_label_is_named(has_kernel):
    (z,) = normal(SHAPE)
    if has_kernel:
        F.cross_entropy(z, LABELS)
    with pytest.raises(ValueError, match="143 is out of range"):
        F.cross_entropy(z, np.append(LABELS[1:], 143))


def test_a_compiler_that_fails_leaves_the_work_to_numpy(monkeypatch):
    monkeypatch.setattr("tinygrad_nn.compiler.cpu.table.compile_forms", None)
    (x,) = normal(SHAPE)
    np.testing.assert_array_equal(tn.tanh(x), np.tanh(x))


def test_shapes_that_do_not_fit_are_named():
    with pytest.raises(ValueError, match="broadcast"):
        kernels.fused(mixed, *normal(SHAPE, 5, 5))
    x, y = normal(SHAPE, (2, *SHAPE))
    assert kernels.fused(mixed, x, y, y)[0].shape == y.shape


@pytest.mark.parametrize("dtype", [np.float16, np.longdouble, ">f8", np.int64])
def test_other_dtypes_go_to_numpy(made, dtype):
    x = np.ones(200_000, dtype)
    np.testing.assert_array_equal(tn.exp(x), np.exp(x))
    assert not names_of(made)


@pytest.mark.parametrize(
    "make",
    [
        lambda params: optim.SGD(params, 0.1, momentum=0.9, nesterov=True, weight_decay=0.01),
        lambda params: optim.SGD(params, 0.1, momentum=0.9, dampening=0.5, maximize=True),
        lambda params: optim.Adam(params, amsgrad=True, weight_decay=0.1),
        optim.AdamW,
        lambda params: optim.RMSprop(params, momentum=0.5, centered=True),
    ],
)
def test_an_update_is_numpys_to_the_last_bit(made, make):
    def trained():
        start, *gradients = normal(*[SHAPE] * 4, dtype=np.float32)
        opt = make([p := nn.Parameter(start)])
        for p.grad in gradients:
            opt.step()
            opt.param_groups[0]["lr"] *= 0.9
        return p.numpy()

    np.testing.assert_array_equal(trained(), in_numpy(trained))
    assert [list(map(bool, known.values())) for known in made.values()] == [[True]]


@pytest.mark.parametrize("order", ["CCC", "FFF", "CFC", "FCF"])
def test_arrays_are_overwritten_in_any_layout(order):
    def exchanged(x, y, z):
        return y + z, x * z

    args = [x.copy(letter) for x, letter in zip(normal(*[(300, 300)] * 3), order, strict=True)]
    wanted = exchanged(*args)
    assert kernels.by_tiles(exchanged, *args, in_place=2)
    assert_close(args[:2], wanted)


def test_a_users_update_is_never_built_in():
    class Counting(optim.SGD):
        size = 0.0

        def update(self, p, g, averages, coefficients):
            p -= self.size * g

    opt = Counting([p := nn.Parameter(np.zeros(SHAPE))])
    p.grad = np.ones(SHAPE)
    for opt.size in 1.0, 2.0:
        opt.step()
    assert (p.data == -3).all()


def test_code_that_disagrees_with_numpy_is_not_used(made):
    def two_faced(x):
        return x + isinstance(x, tn.Tensor)

    (x,) = normal(SHAPE)
    for route in kernels.fused, kernels.at_once:
        np.testing.assert_array_equal(route(two_faced, x), x)


def test_threads_get_the_same_bits():
    arrays = normal(*[SHAPE] * 8)

    def job(x):
        return value_and_gradients(lambda z: F.cross_entropy(np.tanh(z), LABELS), [x])[1]

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(job, arrays * 3))
    for x, result in zip(arrays * 3, together, strict=True):
        np.testing.assert_array_equal(result, job(x))


@pytest.mark.parametrize(("setting", "size", "loads"), [("0", 10**5, 0), ("", 10**4, 0), ("", 10**5, 1)])
def test_the_compiler_loads_only_for_large_arrays_and_can_be_turned_off(monkeypatch, setting, size, loads):
    monkeypatch.setenv("TINYGRAD_NN_KERNELS", setting)
    script = f"import sys, tinygrad_nn as tn; tn.exp(tn.ones({size})); sys.exit('llvmlite' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == loads
