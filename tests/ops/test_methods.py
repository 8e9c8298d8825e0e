"""A Tensor's operators, methods and conversions, and the keywords of NumPy's ufuncs."""

import collections
import copy
import operator
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_nn as tn
from tests.cuda import stand_in
from tinygrad_nn import nn
from tinygrad_nn.engine.interpreters import Interpreter, interpreting
from tinygrad_nn.ops.creation import uniform_like
from tinygrad_nn.ops.devices import device_of, require_in_range
from tinygrad_nn.ops.indexing import as_index
from tinygrad_nn.ops.views import editable


def leaf(values):
    return tn.Tensor(values, requires_grad=True)


@pytest.mark.parametrize(
    "code",
    [
        "r = divmod(t, 0.5)",
        "r = divmod(7, t + 3)",
        "r = 7 // (t + 3), 7 % (t + 3), 2**t, 1 - t, round(t.sum(), 1), abs(t), +t",
        "r = t == 0.25, t != [0, 0.25, 1], t == range(3), t == deque([0, 0.25, 1]), t == np.float32(0)",
        "r = 0.25 in t, 9 in t, len(t), t.nbytes, t.itemsize, t.real, t.imag",
        "t.sort(); r = t",
        "r = np.tile(t, 4); r[:, :2].T.T.reshape(-1)[1] = 8",
        "r = t[0].copy(); np.sum(t, axis=0, dtype=None, out=r)",
        "t[0].sort(); t[1].partition(0); r = t[0], t[1, 0]",
        "r = t.reshape((3, 2)), t.reshape(np.int64(3), 2), np.round(t, out=None)",
        "r = np.clip(t, a_max=0, a_min=-1), np.cumsum(t, dtype=np.float32), np.std(t, axis=0, ddof=1)",
        "r = np.tile(t, 4)[:, :4]; r[:1].T[::2].ravel()[0] = 9; r[:, 1:3].reshape(-1)[1] = 8",
        "t.sort(0, kind='stable'); r = t",
        "t.partition(0); r = t[:, 0]",
        "t.partition(0, 0); r = t[0]",
        "r = t.argpartition(0)[:, 0], *t.nonzero()",
        "t.fill(3); r = t",
        "r = t.compress([0, 1, 1]), t.compress([0, 1], axis=0)",
        "r = t.reshape(3, 2, order='F'), t.reshape(6), t.reshape([6]), t.transpose(), t.transpose((1, 0))",
        "r = t.item(1), t.item(1, 2), t.tolist(), int(t[0, 0]), float(t[0, 0]), bool(t[1, 0])",
        "t = t.astype(np.float32); t += np.ones(3); r = t",
        "r = np.size(t), np.size(t, -1), np.size(t[0, 0]), np.ndim(t), np.array(t, np.float32)",
        "r = np.greater(t, 0.5, dtype=bool), np.isinf(t - np.inf, dtype=bool)",
        "r = np.multiply(t, 0.1, dtype=np.float32), np.add(t, [1, 2, 3], dtype=np.float32)",
        "r = np.add(t > 0, True, dtype=int), np.divide(t.astype(int), 2, dtype=np.float32)",
        "r = np.divide(1, t, out=np.full_like(t, 9), where=t != 0)",
        "r = np.log(t, out=np.zeros((2, 3)), where=t > 0), np.negative(t, where=True)",
        "r = np.power(t.astype(np.float32), 2.0, out=np.ones_like(t, np.float32), where=[True, False, True])",
        "r = np.modf(t, dtype=np.float32)",
        "r = t.copy(), t.copy(); np.divmod(t, 0.5, out=r)",
        "r = t[0].copy(); np.add.reduce(t, axis=0, out=r)",
        "r = t.copy(); np.cumsum(np.ones((2, 3)), 1, out=r)",
        "r = np.zeros((4, 3), np.float32); np.concatenate([t, t], out=r)",
        "r = np.dot(b=t.T, a=t), np.sum(t, out=None), np.eye(2, like=t), np.arange(2, dtype=float, like=t)",
        "r = np.unique(t), np.unique(ar=t), np.nextafter(t, 9), np.isin(t, test_elements=t[0])",
    ],
)
def test_as_on_an_array(code):
    def run(t):
        scope = {"t": t, "np": np, "deque": collections.deque}
        exec(code, scope)
        return scope["r"] if isinstance(scope["r"], tuple) else [scope["r"]]

    start = np.array([[1.75, 0.25, -2.0], [0.0, 0.75, -0.5]])
    for ours, expected in zip(run(tn.Tensor(start)), run(start), strict=True):
        assert_array_equal(np.asarray(ours), expected, strict=True)


def test_the_entries_that_where_leaves_out_add_nothing_to_the_gradient():
    def inverses(x):
        return np.divide(1, x, out=3 * x, where=x != 0).sum()

    assert_array_equal(tn.grad(inverses)(np.array([2.0, 0.0])), [-0.25, 3])


def test_divmod_has_the_remainders_gradient():
    assert tn.grad(lambda x, y: sum(divmod(x, y)), (0, 1))(7.0, 2.0) == (1, -3)


def test_a_tensor_differs_from_what_holds_no_numbers():
    t = tn.Tensor([1.0, 2.0])
    for stranger in (None, "text", b"text", {}, nn.ReLU()):
        assert (t == stranger, t != stranger) == (False, True)
    assert t == pytest.approx([1, 2])


STEPWISE = """
    allclose(t, t); argwhere(t); array2string(t); array_equal(t, t); array_equiv(t, t); array_repr(t)
    array_str(t); can_cast(t, int); count_nonzero(t); digitize(t, [-1]); flatnonzero(t); isclose(t, 0)
    iscomplex(t); iscomplexobj(t); isin(t, [0]); isneginf(t); isposinf(t); isreal(t); isrealobj(t); lexsort(t)
    linalg.matrix_rank(t); may_share_memory(t, t + 1); nanargmax(t); nanargmin(t); nonzero(t)
    shares_memory(t, t + 1); signbit(t)
"""


@pytest.mark.parametrize("call", [call.strip() for call in STEPWISE.strip().replace("\n", ";").split(";")])
def test_a_function_that_moves_in_steps_takes_a_tracked_tensor(call):
    x = np.array([[0.0, -2.0], [1.0, 3.0]])
    assert_array_equal(eval(f"np.{call}", {"np": np, "t": leaf(x)}), eval(f"np.{call}", {"np": np, "t": x}))


def test_whole_numbers_and_truth_come_from_a_tracked_tensor():
    t = leaf([0.0, -2.0])
    assert (int(t[1]), bool(t[1]), "ab"[t.argmin()]) == (-2, True, "b")


def test_a_ufuncs_dtype_keeps_the_gradient():
    assert tn.grad(lambda x: np.multiply(x, 3, dtype=np.float32))(1.0) == 3


def test_a_ufunc_loads_its_family():
    code = "import numpy as np, tinygrad_nn as tn; assert tn.grad(np.sinh)(0.0) == 1"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("leave", "route"),
    [
        (tn.Tensor.item, "item"),
        (tn.Tensor.numpy, "numpy"),
        (int, "int()"),
        (bool, "a branch"),
        (operator.index, "an index"),
        (pickle.dumps, "pickle"),
    ],
)
def test_an_observer_is_told_of_each_way_out(leave, route):
    class Listener(Interpreter):
        def reveal(self, tensor, route):
            routes.append(route)

    routes = []
    with interpreting(Listener()):
        leave(tn.Tensor(1))
    assert routes == [route]


def test_a_frozen_scalar_parameter_is_updated_in_place():
    holders = [w := nn.Parameter(1.0, requires_grad=False)]
    w += 1
    assert holders[0].item() == 2


@pytest.mark.parametrize("writes", [1, 2, 3])
def test_a_slice_sees_writes_by_every_route_together(writes):
    t = tn.zeros(4)
    first = t[:1]
    t.data[0] = 10
    for _ in range(writes):
        t += 1
    assert first.item() == 10 + writes


def test_an_optimiser_gets_the_buffer_unless_a_slice_or_an_observer_must_follow():
    t = tn.zeros(4)
    assert type(editable(t)) is np.ndarray
    editable(t[:1])[...] = 5
    assert t.tolist() == [5, 0, 0, 0]
    with interpreting(Interpreter()):
        assert editable(t) is t


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_uniform_numbers_have_the_tensors_precision(dtype):
    assert uniform_like(tn.zeros(3, dtype)).dtype == dtype


def test_uniform_numbers_are_drawn_afresh_in_a_compiled_function():
    differences = tn.jit(lambda x: uniform_like(x) - uniform_like(x))
    assert differences(tn.zeros(3)).all()
    assert differences.compilations == 1


def test_a_function_keeps_its_name_and_docstring():
    assert tn.zeros.__name__ == "zeros"
    assert "zeros" in tn.zeros.__doc__


def test_the_range_check_leaves_too_many_indices_to_the_array():
    assert require_in_range((2,), as_index(([0], [9]))) is None


def test_what_has_no_device_is_on_the_host():
    assert device_of(1.0) == "cpu"


@pytest.mark.parametrize(
    "index",
    [
        "[1], [2], [3], [4]",
        "[1], [2], [4]",
        ":, :, [0, -5]",
        ":, :, [-4, 3]",
        "..., [4]",
        "..., [5]",
        "0, ..., [4], 0",
        "None, True, [2]",
        "mask, [3]",
        "mask, [4]",
    ],
)
def test_the_range_check_for_a_gpu_says_what_numpy_says(index):
    x = np.ones((2, 3, 4, 5))
    parts = as_index(eval(f"np.s_[{index}]", {"np": np, "mask": np.ones((2, 3), bool)}))
    try:
        x[parts]
    except IndexError as error:
        with pytest.raises(IndexError, match=str(error)):
            require_in_range(x.shape, parts)
    else:
        assert require_in_range(x.shape, parts) is None


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("np.add(t, 1.5, dtype=int)", TypeError, "Cannot cast"),
        ("np.add(t, 1, out=np.zeros(2, int))", TypeError, "Cannot cast"),
        ("np.sqrt(t, where=t > 0)", TypeError, "sqrt with where= needs out="),
        ("np.sqrt(t, subok=False)", TypeError, "subok"),
        ("np.modf(t, subok=False)", TypeError, "subok"),
        ("np.putmask(t, t > 0, 1)", ValueError, r"np\.putmask cannot write to a Tensor"),
        ("np.add(t, 1, out=tn.Tensor(t, True))", tn.GraphError, "no_grad"),
        ("t += np.ones((3, 2))", ValueError, r"\(3, 2\) does not fit.*\(2,\)"),
        ("whole = t.astype(int); whole += t", TypeError, "float64 result.*int64"),
        ("np.broadcast_to(t, (3, 2))[0] = 1", ValueError, "read-only. Change a .copy"),
        ("np.full_like(t, tn.ones((3, 2)))", ValueError, r"\(3, 2\) cannot fill the shape \(2,\)"),
        ("np.asarray(t, copy=False)", ValueError, r"t\.data"),
        ("float(t)", TypeError, r"one value.*\(2,\)"),
        ("list(t[0])", TypeError, "0-d"),
        ("t.to('gpu')", ValueError, '"cpu" or "cuda", not \'gpu\''),
        ("t.to(np.float32, np.float64)", ValueError, "The device"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(code, error, message):
    t = tn.Tensor([1.0, 2.0])
    with pytest.raises(error, match=message):
        exec(code, {"t": t, "np": np, "tn": tn})
    assert t.tolist() == [1, 2]


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_of_a_model_has_parameters_of_its_own(frozen, duplicate):
    model = nn.Linear(2, 1).requires_grad_(not frozen)
    twin = duplicate(model)
    assert list(twin.state_dict()) == ["weight", "bias"]
    assert twin.weight.requires_grad is not frozen
    twin.weight.data += 1
    assert_array_equal(twin.weight.numpy(), model.weight.numpy() + 1)


def test_a_copy_keeps_the_name_and_a_leafs_gradient():
    x = leaf([1.0, 2.0])
    z = (x * 3).named("z")
    twin = copy.copy(z)
    assert twin.name == "z"
    twin.sum().backward()
    assert_array_equal(copy.copy(x).grad, [3, 3])


def test_a_computed_tensor_is_pickled_only_once_its_graph_is_done():
    loss = leaf([1.0, 2.0]).sum()
    with pytest.raises(TypeError, match=r"^Pickling would"):
        pickle.dumps(loss)
    loss.backward()
    assert repr(pickle.loads(pickle.dumps(loss))) == "Tensor(3.)"


def test_a_copy_in_a_compiled_function_follows_its_original():
    doubled = tn.jit(lambda x: copy.deepcopy(x) * 2)
    assert [doubled(tn.Tensor(x)).item() for x in (1.0, 5.0)] == [2, 10]


@pytest.mark.parametrize(
    ("tensor", "spec", "text"),
    [
        (tn.Tensor([[1, 2], [3, 4]]), "", "Tensor([[1, 2],\n        [3, 4]])"),
        (tn.Tensor([True]), "", "Tensor([ True])"),
        (tn.Tensor(1, True, np.float32, "w"), "", "Tensor(1., dtype=float32, requires_grad=True, name='w')"),
        (tn.Tensor([0.5]), ".2f", "0.50"),
        (tn.Tensor([0.5, 1]), ".0%", "[50%, 100%]"),
    ],
)
def test_printing(tensor, spec, text):
    assert format(tensor, spec) == text


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("tn.zeros(2)", "Tensor([0., 0.])"),
        ("tn.zeros(1, np.float32, True)", "Tensor([0.], dtype=float32, requires_grad=True)"),
        ("np.empty_like(w), np.ones_like(w), np.size(w)", "(Tensor(0.), Tensor(1.), 1)"),
        ("tn.ones(2, int)", "Tensor([1, 1])"),
        ("tn.ones(1, requires_grad=True)", "Tensor([1.], requires_grad=True)"),
        ("tn.full(2, 7)", "Tensor([7, 7])"),
        ("tn.full(2, w, np.float32)", "Tensor([3., 3.], dtype=float32, requires_grad=True)"),
        ("tn.full(1, w.detach(), requires_grad=True)", "Tensor([3.], requires_grad=True)"),
        ("np.full_like(w, 2, int, shape=2)", "Tensor([2, 2])"),
        ("np.zeros_like(w, bool)", "Tensor(False)"),
        ("w.to(np.float32)", "Tensor(3., dtype=float32, requires_grad=True)"),
        ("w.to('cpu', float) is w", "True"),
        ("tn.to([1, 2], dtype=float)", "array([1., 2.])"),
        ("tn.shape([[1, 2]]), tn.result_type(w, np.float32)", "((1, 2), dtype('float64'))"),
    ],
)
def test_new_tensors(code, text):
    assert repr(eval(code, {"np": np, "tn": tn, "w": leaf(3.0)})) == text


@pytest.mark.parametrize(
    ("index", "shape"),
    [(0, (1, 1, 3)), (np.s_[:, 0], (1, 2)), ([1, 1], (1, 2, 3)), ([1, 1], (3,)), ([True, False], (1, 1, 3))],
)
def test_a_value_written_on_a_gpu_may_have_spare_axes(index, shape, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", stand_in)
    monkeypatch.setitem(sys.modules, "cupyx", stand_in.cupyx)
    x, value = np.zeros((2, 3)), np.arange(1.0, np.prod(shape) + 1).reshape(shape)
    t = tn.Tensor(x).to("cuda")
    t[index] = tn.Tensor(value).to("cuda")
    x[index] = value
    assert type(np.eye(2, like=t)) is type(t.data)
    assert repr(t) == repr(tn.Tensor(x))[:-1] + ", device='cuda')"
