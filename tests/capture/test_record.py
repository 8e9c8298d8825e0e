import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tn
from tinygrad_nn.capture import Recorder
from tinygrad_nn.engine import interpreting


def cost(W, X):
    z = (X @ W.T).named("z")
    z[0] *= 2
    with tn.no_grad():
        scale = z.max()
    return np.sum(np.where(z > 0, np.tanh(z), z.detach() * z)) * scale


def record():
    rng = np.random.default_rng(0)
    W, X = tn.Tensor(rng.normal(size=(3, 2)), requires_grad=True), tn.Tensor(rng.normal(size=(4, 2)))
    recorder = Recorder()
    with interpreting(recorder):
        inputs = recorder.value_of(W), recorder.value_of(X)
        J = cost(W, X)
        J.backward()
        outputs = recorder.value_of(J), recorder.value_of(W.grad)
    return recorder.program, inputs, outputs, (rng.normal(size=(3, 2)), rng.normal(size=(4, 2)))


def test_a_program_replays_both_passes_on_new_inputs():
    program, inputs, outputs, fresh = record()
    values = program.run(dict(zip(inputs, fresh, strict=True)))
    for output, expected in zip(outputs, tn.value_and_grad(cost)(*fresh), strict=True):
        assert_allclose(values[output], expected)


def test_a_replay_on_tensors_can_be_differentiated():
    program, (W, X), (J, _), fresh = record()
    forward = program.needed_for([J])
    assert len(forward.steps) < len(program.steps)
    gradient = tn.grad(lambda w: forward.run({W: w, X: fresh[1]})[J])(fresh[0])
    assert_allclose(gradient, tn.grad(cost)(*fresh))


def test_a_value_or_a_step_can_be_replaced():
    program, _, (J, _), _ = record()
    z = next(step.out for step in program.steps if step.out.name == "z")
    assert_array_equal(program.run({z: np.zeros(z.shape)})[J], 0)
    assert program.run({}, {J.step: lambda total, scale: 7})[J] == 7


def test_a_step_knows_the_users_line():
    first = record()[0].steps[0]
    assert first.line == (__file__, cost.__code__.co_firstlineno + 1)
