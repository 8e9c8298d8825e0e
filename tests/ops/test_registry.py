"""Walks the op registry, so that an op cannot exist untested."""

import copy
import itertools
import sys

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.ops.derivatives import assert_derivatives
from tests.ops.samples import sample_arguments
from tinygrad_nn.engine import REGISTRY, Op

tn.ops.load_all()
SHAPES = [(), (1,), (3,), (2, 1), (2, 3), (0, 1, 3), (4, 1, 1, 1)]  # any of them broadcast together


def is_float(x):
    return isinstance(x, np.ndarray | np.generic) and x.dtype.kind == "f"


class Call:
    """An op with drawn arguments, as a function of those that have a gradient."""

    def __init__(self, op, seed):
        self.op, self.seed, self.rng = op, seed, np.random.default_rng(seed)
        self.args = list(sample_arguments(op, seed))
        self.places = []
        for name, place in op.bind(tuple(range(len(self.args)))).items():
            if op.rules.get(name):
                self.places += [i for i in np.atleast_1d(place).tolist() if is_float(self.args[i])]
        self.xs = [np.asarray(self.args[i]) for i in self.places]

    def __call__(self, *xs):
        args = list(self.args)
        for place, x in zip(self.places, xs, strict=True):
            args[place] = x
        if self.op.random:
            tn.manual_seed(self.seed)
        return self.op(*args)

    def backward(self, xs, tracked):
        """The result, the upstream gradient and the input Tensors after a backward pass."""
        tensors = [tn.Tensor(x, requires_grad=flag) for x, flag in zip(xs, tracked, strict=True)]
        out = self(*tensors)
        upstream = np.random.default_rng(self.seed).normal(size=out.shape).astype(out.dtype)
        out.backward(upstream)
        return out, upstream, tensors


class KeptSigns(Call):
    """An eigenvector's sign is arbitrary, and NumPy's may flip between two points however near."""

    def __call__(self, *xs):
        out = super().__call__(*xs)
        first = self.op(*sample_arguments(self.op, self.seed)).astype(out.dtype)
        return out * np.sign(np.sum(tn.detach(out) * first, -2, keepdims=True))


def check_values(call):
    """Arrays give arrays, Tensors give Tensors, and both give what the forward pass does.

    tests/fast/test_registry.py compares a fast forward pass with its reference definition.
    """
    op, plain = call.op, call(*call.xs)
    tn.manual_seed(call.seed)
    expected = op.invoke(op.compute, copy.deepcopy(tuple(call.args)))
    expected = expected[0] if op.residuals else expected
    assert isinstance(plain, np.ndarray | np.generic)
    np.testing.assert_array_equal(plain, expected, strict=True)
    tn.manual_seed(call.seed)
    wrapped = op(*[tn.Tensor(x) if isinstance(x, np.ndarray | np.generic) else x for x in call.args])
    assert isinstance(wrapped, tn.Tensor) and not wrapped.requires_grad
    np.testing.assert_array_equal(wrapped.numpy(), expected, strict=True)


def check_buffers(call):
    """No input is changed, and no gradient shares its memory with anything."""
    out, upstream, tensors = call.backward(call.xs, [True] * len(call.xs))
    np.testing.assert_array_equal(out.numpy(), call(*call.xs))
    for tensor, x in zip(tensors, call.xs, strict=True):
        np.testing.assert_array_equal(tensor.numpy(), x)
        assert type(tensor.grad) is np.ndarray and tensor.grad.flags.writeable
        assert (tensor.grad.shape, tensor.grad.dtype) == (x.shape, x.dtype)
        for other in [upstream, out.data, *[t.data for t in tensors]]:
            assert not np.shares_memory(tensor.grad, other)
    for a, b in itertools.combinations(tensors, 2):
        assert not np.shares_memory(a.grad, b.grad)


def check_routes(call):
    """The gradient is the same with one input tracked or all, and with rules run on arrays or Tensors."""
    everything = tuple(range(len(call.xs)))
    _, upstream, together = call.backward(call.xs, [True] * len(call.xs))
    tracked = [tn.Tensor(x, requires_grad=True) for x in call.xs]
    on_tensors = tn.grad(lambda *xs: np.sum(call(*xs) * upstream), everything)(*tracked)
    for i in everything:
        alone = call.backward(call.xs, [j == i for j in everything])[2]
        assert [t.grad is not None for t in alone] == [j == i for j in everything]
        np.testing.assert_allclose(alone[i].grad, together[i].grad, rtol=1e-9, atol=1e-12)
        nested = on_tensors[i].numpy() if isinstance(on_tensors[i], tn.Tensor) else on_tensors[i]
        np.testing.assert_allclose(nested, together[i].grad, rtol=1e-9, atol=1e-12)


def check_float32(call):
    """Single precision stays single, and close to double."""
    tracked = [True] * len(call.xs)
    double, _, doubles = call.backward(call.xs, tracked)
    call.args = [x.astype(np.float32) if is_float(x) else x for x in call.args]
    single, _, singles = call.backward([x.astype(np.float32) for x in call.xs], tracked)
    assert single.dtype == np.float32 or any(arg is np.float64 for arg in call.args)
    assert all(tensor.grad.dtype == np.float32 for tensor in singles)
    if not call.op.random:
        pairs = [(a.grad, b.grad) for a, b in zip(singles, doubles, strict=True)]
        for low, high in [(single.numpy(), double.numpy()), *pairs]:
            assert np.linalg.norm(low - high) <= 1e-3 * (1 + np.linalg.norm(high))


def check_linear(call):
    """An op that is marked linear is, and has no negative weight: masks travel through it on that."""
    others = [call.rng.uniform(size=x.shape) for x in call.xs]
    both = call(*[2 * x + other for x, other in zip(call.xs, others, strict=True)])
    np.testing.assert_allclose(both, 2 * call(*call.xs) + call(*others), atol=1e-12)
    assert np.all(call(*others) >= 0)


@pytest.mark.parametrize("name", sorted(REGISTRY))
@given(seed=st.integers(0, 2**32))
@example(seed=198)  # flips two eigenvectors
@example(seed=24454)  # draws 6e-7
def test_op(name, seed):
    call = (KeptSigns if name == "eigenvectors" else Call)(REGISTRY[name], seed)
    args, before = call.args, copy.deepcopy(call.args)
    check_values(call)
    if call.xs and is_float(call(*call.xs)):
        assert_derivatives(call, call.xs, call.rng, order=2)
        check_buffers(call)
        check_routes(call)
        if call.op.linear:
            check_linear(call)
        check_float32(call)
    np.testing.assert_equal(args, before)


@pytest.mark.parametrize("name", sorted(name for name, op in REGISTRY.items() if op.elementwise))
def test_an_elementwise_op_broadcasts(name):
    """Broadcasting gives what repeating the inputs by hand would, down to 0-d and empty arrays."""
    for seed in range(12):
        call = Call(REGISTRY[name], seed)
        arrays = []
        for i, arg in enumerate(call.args):
            if isinstance(arg, np.ndarray | np.generic):
                shape = SHAPES[call.rng.integers(len(SHAPES))]
                call.args[i] = np.asarray(call.rng.choice(np.ravel(arg), shape))
                arrays.append(i)
        shape = np.broadcast_shapes(*[call.args[i].shape for i in arrays])
        call.xs = [call.args[i] for i in call.places]
        by_hand = [np.broadcast_to(x, shape) if i in arrays else x for i, x in enumerate(call.args)]
        if not call.op.random:
            np.testing.assert_allclose(call(*call.xs), call.op(*by_hand), rtol=1e-12, strict=True)
        if call.xs and is_float(call(*call.xs)):
            assert_derivatives(call, call.xs, call.rng, order=1)


@pytest.mark.parametrize("name", sorted(name for name, op in REGISTRY.items() if op.elementwise))
def test_an_elementwise_op_is_the_same_on_a_large_array(name):
    """Large arrays go block by block, within the gradient's own buffer. Here they repeat a small one."""
    call, copies = Call(REGISTRY[name], seed=0), 20_000
    if not call.xs or call.op.random or not is_float(call(*call.xs)):
        return
    arrays = [i for i, arg in enumerate(call.args) if isinstance(arg, np.ndarray | np.generic)]
    for i in arrays:
        call.args[i] = call.rng.choice(np.ravel(call.args[i]), (1, 5))
    upstream, results = call.rng.normal(size=(1, 5)), []
    for rows in (1, copies):
        call.args[arrays[0]] = np.tile(call.args[arrays[0]], (rows, 1))  # the others broadcast
        tensors = [tn.Tensor(call.args[i], requires_grad=True) for i in call.places]
        out = call(*tensors)
        np.sum(out * upstream).backward()
        results.append([out.numpy()[-1], *[tensor.grad.sum(0) / rows for tensor in tensors]])
    np.testing.assert_allclose(*results, rtol=1e-9, atol=1e-12)


def test_every_op_is_described():
    assert [name for name, op in REGISTRY.items() if not op.forward.__doc__] == []


def test_no_op_hides_another_of_its_name():
    modules = [module for name, module in sys.modules.items() if name.startswith("tinygrad_nn.ops.")]
    declared = [getattr(member, "op", None) for module in modules for member in vars(module).values()]
    assert [op.name for op in declared if isinstance(op, Op) and REGISTRY[op.name] is not op] == []
