"""Walks the registry, and compares each fast form with the reference definition that it replaces."""

import copy
import functools
import inspect
import sys
from collections import defaultdict

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.ops.samples import Sampler, drawn_by
from tinygrad_nn import fast, nn, optim
from tinygrad_nn.engine import REGISTRY
from tinygrad_nn.engine.implementations import Replaceable
from tinygrad_nn.engine.sums import unbroadcast
from tinygrad_nn.fast import kernels
from tinygrad_nn.fast.registry import ADD_TO, ON_LARGE, OVERWRITE

MODULES = [
    module
    for name, module in sys.modules.items()
    if name.startswith(("tinygrad_nn.ops", "tinygrad_nn.engine"))
]
DECLARED = {getattr(x, "op", None) for module in MODULES for x in vars(module).values() if callable(x)}
REPLACEABLE = {x.forward.__name__: x for x in DECLARED if isinstance(x, Replaceable)}
for op in REGISTRY.values():
    fast.load(op)

RULES = {f"{name}-{x}": (op, rule) for name, op in REGISTRY.items() for x, rule in op.rules.items() if rule}
LARGE = {"b": 3, "m": 71, "n": 37, "k": 33}


@pytest.fixture(params=["machine code", "NumPy"], autouse=True)
def has_kernels(request, monkeypatch, small_is_large):
    if request.param == "NumPy":
        request.getfixturevalue("numpy_only")
        return False
    pytest.importorskip("llvmlite")
    monkeypatch.setattr(kernels.find_compiler(), "kernels", defaultdict(dict))
    return True


def is_for_networks(declared):
    """Their sizes depend on each other, so their own test files choose inputs for each route."""
    return ".networks." in declared.forward.__module__


def is_float(x):
    return isinstance(x, np.ndarray | np.generic) and x.dtype.kind == "f"


def samples(op, count=20):
    """Yields the op's own test arguments, in float64 and float32 by turns. Most are enlarged."""
    for seed in range(count):
        sampler = Sampler(seed, op.domain)
        sampler.sizes.update({} if is_for_networks(op) or seed % 5 == 4 else LARGE)
        if seed < 2:  # nothing is broadcast
            sampler.broadcastable = functools.partial(sampler.array, "m n")
        args = drawn_by(sampler, op)
        yield [np.asarray(x, "df"[seed % 2]) if is_float(x) else x for x in args]


def rule_samples(op, rule, count=12):
    """Yields an upstream gradient and the values saved for the rule, with the node of the rule's input."""
    for args in samples(op, count):
        places = op.bind(tuple(range(len(args))))[rule.input]
        for place in np.atleast_1d(places):
            args[place] = tn.Tensor(args[place], True) if is_float(args[place]) else args[place]
        if getattr(out := op(*args), "requires_grad", False):
            g = np.asarray(np.random.default_rng(0).normal(size=out.shape), out.dtype)
            yield from (((g, *saved), parent) for parent, _, saved in out._node.edges)


def assert_same(ours, wanted):
    if isinstance(wanted, tuple | list):
        for x, y in zip(ours, wanted, strict=True):
            assert_same(x, y)
    elif is_float(wanted):
        tolerance = 100 * np.finfo(wanted.dtype).eps
        size = np.max(abs(wanted), initial=0, where=np.isfinite(wanted))
        np.testing.assert_allclose(ours, wanted, tolerance, tolerance * size, strict=True)
    elif isinstance(wanted, np.ndarray):
        np.testing.assert_array_equal(ours, wanted, strict=True)


def avoids(reference, call):
    """Whether the call does without the reference definition, which shows that it took a fast route."""
    entered = set()
    sys.setprofile(lambda frame, event, arg: entered.add(frame.f_code))
    try:
        call()
    finally:
        sys.setprofile(None)
    return inspect.unwrap(reference).__code__ not in entered


@pytest.mark.parametrize("name", [name for name, op in REGISTRY.items() if op.compute is not op.forward])
def test_a_forward_pass(name, has_kernels):
    op, was_fast = REGISTRY[name], False
    for args in map(tuple, samples(op)):
        ours, wanted = op.invoke(op.compute, args), op.invoke(op.forward, args)
        assert_same(*[x[0] if op.residuals else x for x in (ours, wanted)])
        was_fast |= avoids(op.forward, lambda args=args: op.invoke(op.compute, args))
    # Substitution needs a triangular matrix, which test_systems.py gives it.
    assert was_fast or not has_kernels or is_for_networks(op) or name == "solve"


@pytest.mark.parametrize("name", [name for name, (_, rule) in RULES.items() if rule.vjp is not rule.function])
def test_a_rule(name, has_kernels):
    (op, rule), was_fast = RULES[name], False
    for args, parent in rule_samples(op, rule):
        assert_same(*[unbroadcast(vjp(*args), parent.shape) for vjp in (rule.vjp, rule.function)])
        was_fast |= avoids(rule.function, lambda args=args: rule.vjp(*args))
    assert was_fast or not has_kernels or is_for_networks(op)


@pytest.mark.parametrize("name", [name for name, (_, rule) in RULES.items() if rule in ON_LARGE | OVERWRITE])
def test_a_rule_for_large_gradients(name):
    (op, rule), overwrote = RULES[name], False
    for (g, *saved), parent in rule_samples(op, rule, 8):
        wanted = rule.function(g, *saved)
        if rule in ON_LARGE:
            assert_same(ON_LARGE[rule](g, *saved), wanted)
        if g.shape == parent.shape:
            is_done = OVERWRITE[rule](buffer := g.copy(), *saved) is not False
            assert_same(buffer, wanted.astype(g.dtype) if is_done else g)
            overwrote |= is_done
    assert overwrote or not (kernels.find_compiler() and op.name in ("exp", "tanh", "sigmoid", "multiply"))


@pytest.mark.parametrize("name", [name for name, (_, rule) in RULES.items() if rule in ADD_TO])
def test_a_rule_that_adds_to_a_total(name):
    op, rule = RULES[name]
    for args, parent in rule_samples(op, rule, 30):
        ADD_TO[rule](total := np.ones(parent.shape, parent.dtype), *args)
        assert_same(total, 1 + rule.function(*args))


def indexed_sum(s):
    index = s.pick((s.labels("k", "m"),), (s.labels("k m", "m") - 9, s.labels("m", "n")), (s.array("m") > 0,))
    return (total := s.array("m n")), s.rng.normal(size=total[index].shape[s.pick(0, 1) :] or 1), index


def adam_step(s):
    opt = optim.Adam([nn.Parameter([0.0])])
    p, g, *averages = (s.array("m n", (0, 1)) for _ in range(4))
    return opt.update, opt.coefficients(opt.param_groups[0], 3), p, g, averages


ARGUMENTS = {
    "add_up": lambda s: s.reduction(),
    "log_total": lambda s: (s.array("m n"), s.pick(-1, 0)),
    "add_at": indexed_sum,
    "update_entries": adam_step,
}


@pytest.mark.parametrize("name", sorted(name for name, x in REPLACEABLE.items() if not is_for_networks(x)))
def test_a_replaceable_function(name, has_kernels):
    """Some change their arguments, so those are compared too."""
    function, was_fast = REPLACEABLE[name], False
    for seed in range(16):
        sampler = Sampler(seed)
        sampler.sizes.update(LARGE)
        ours = ARGUMENTS[name](sampler)
        wanted = copy.deepcopy(ours)
        assert_same([function.compute(*ours), ours], [function.forward(*wanted), wanted])
        was_fast |= avoids(function.forward, lambda args=ours: function.compute(*args))
    assert was_fast or not has_kernels
