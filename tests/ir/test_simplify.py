import numpy as np
from numpy.testing import assert_array_equal

import tinygrad_nn as tn
from tinygrad_nn.capture import Recorder
from tinygrad_nn.engine import interpreting
from tinygrad_nn.ir.simplify import simplify
from tinygrad_nn.ops.creation import uniform_like

X = np.array([[1.0, -0.0], [np.inf, np.nan]])


def simplified(function):
    """The names of the ops that are left, once they are seen to give the function's result on new input."""
    x, recorder = tn.Tensor(np.ones((2, 2))), Recorder()
    with interpreting(recorder):
        input, output = recorder.value_of(x), recorder.value_of(function(x))
    program, (output,) = simplify(recorder.program, [input], [output])
    with np.errstate(all="ignore"):
        tn.manual_seed(0)
        result = program.run({input: X})[output]
        tn.manual_seed(0)
        expected = function(tn.Tensor(X)).numpy()
    assert_array_equal(result, expected, strict=True)
    assert_array_equal(np.signbit(result[0]), np.signbit(expected[0]))
    return [step.op.name for step in program.steps]


def test_dead_steps_go_and_equal_ones_merge():
    assert simplified(lambda x: (np.sin(x), np.exp(x) * np.exp(x))[1]) == ["exp", "multiply"]


def test_constants_are_worked_out_once():
    assert simplified(lambda x: x * np.exp(tn.Tensor([1.0, 2.0]) + 1).sum()) == ["multiply"]
    assert simplified(lambda x: x + np.ones_like(x) / 4 * 2) == ["broadcast_to", "divide", "multiply", "add"]


def test_steps_that_change_nothing_go():
    assert simplified(lambda x: (np.ones_like(x) * x / 1 - 0).copy() ** 1) == []


def test_steps_that_only_look_idle_stay():
    assert simplified(lambda x: x + 0) == ["add"]
    assert simplified(lambda x: x - -0.0) == ["subtract"]
    assert simplified(lambda x: x * 0) == ["multiply"]
    assert simplified(lambda x: x.astype(np.float32) * np.float64(1)) == ["cast", "multiply"]
    assert simplified(lambda x: (x * 0.0) * (x * -0.0)).count("multiply") == 3


def test_random_steps_all_stay():
    assert (
        simplified(lambda x: (uniform_like(x), uniform_like(x) - uniform_like(x))[1]).count("uniform_like")
        == 3
    )
