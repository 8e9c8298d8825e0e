"""A Tensor's operators, methods and conversions, and the keywords of NumPy's ufuncs."""

import collections
import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_nn as tn
from tinygrad_nn import nn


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


def test_stepwise_functions_take_tracked_tensors():
    t = leaf([0.0, -2.0])
    assert np.count_nonzero(t) == 1
    assert_array_equal(np.signbit(t), [False, True])
    assert (int(t[1]), bool(t[1]), "ab"[t.argmin()]) == (-2, True, "b")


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
