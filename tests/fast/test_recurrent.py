"""Compiled steps of a recurrent layer against the published equations."""

import collections

import numpy as np
import pytest

from tests.ops.networks.test_recurrent import ROWS, draw_inputs, equations, gradient_of, looped
from tinygrad_nn.fast import recurrent
from tinygrad_nn.ops.networks.recurrent import recurrence


@pytest.mark.parametrize(
    ("kind", "compiled"),
    [*[(kind, ["one_step", "one_step_back"]) for kind in ROWS], ("lstm", ["one_step"]), ("gru", [])],
)
def test_compiled_steps_follow_the_equations_as_do_those_left_to_numpy(kind, compiled, monkeypatch):
    pytest.importorskip("llvmlite")
    kernels, prepared = {}, recurrent.prepared

    def only_some(function, *args):
        if function.__name__ in compiled:
            kernels[function.__name__] = prepared(function, *args)
        return kernels.get(function.__name__)

    monkeypatch.setattr("tinygrad_nn.compiler.eager.kernels", collections.defaultdict(dict))
    monkeypatch.setattr(recurrent, "prepared", only_some)
    monkeypatch.setattr(recurrent, "MANY_OUTPUTS", 0)
    inputs = draw_inputs(kind, recurrent.MANY_STEPS)
    for single in 0, -1:
        inputs[single] = inputs[single].astype(np.float32)
    ours, theirs = (
        [sequence(*inputs, kind=kind), *gradient_of(sequence, kind)(inputs)]
        for sequence in (recurrence, looped(equations))
    )
    for found, wanted in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, wanted, atol=100 * np.finfo(wanted.dtype).resolution, strict=True)
    assert [name for name, kernel in kernels.items() if kernel] == compiled


@pytest.mark.parametrize(("steps", "batch"), [(20, 1), (5, 200)])
def test_a_small_or_short_sequence_waits_for_no_compiler(steps, batch, monkeypatch):
    monkeypatch.setattr("tinygrad_nn.fast.kernels.find_compiler", pytest.fail)
    weights = draw_inputs("tanh")[1:5]
    assert recurrence(np.ones((steps, batch, 5)), *weights, np.ones((batch, 3)), kind="tanh").any()


@pytest.mark.parametrize("kind", ROWS)
def test_compiled_steps_take_inputs_in_any_order_in_memory(kind):
    inputs = draw_inputs(kind, steps=50)
    wanted = gradient_of(looped(equations), kind)(inputs)
    found = gradient_of(recurrence, kind)([np.asfortranarray(part) for part in inputs])
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-9, 1e-11, strict=True)
