"""Finds the dense layers of a model by running one example through it, and its δs by backpropagation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..capture import Recorder
from ..capture.places import Place, replacing
from ..engine import Array, Op, Tensor, interpreting, op_of, ops_of, seed_for, tracking
from ..formulas import known
from ..formulas.idioms import with_idioms
from ..ir import Program, Step, Value
from ..ir.gradients import gradients_in, own_work
from ..nn import Module
from ..ops.conversions import host_values
from ..ops.elementwise import cast, identity, sigmoid
from ..ops.indexing import getitem
from ..ops.networks.conv import conv
from ..ops.probability import log_softmax, softplus
from ..ops.products import linear
from ..ops.shapes import reshape_op, transpose_op

LINEAR = op_of(linear)
NOT_ACTIVATIONS = ops_of(reshape_op, transpose_op, cast, identity, getitem)
NOT_DENSE = "draw_network draws a chain of dense layers, and {}. For any model, write tn.draw(model(x))."


@dataclass
class Layer:
    """The input, or a dense layer with z = Wx + b and a = g(z). The last two fields are one example's."""

    z: Value
    a: Value
    weights: Array = None  # one row for each unit
    bias: Array = None
    after: tuple[Op, ...] = ()  # the ops that lead from z to a
    activations: Array = None
    deltas: Array = None

    @property
    def activation(self) -> str:
        """The name to show. An activation that is made of several ops is called g."""
        return "g" if len(self.after) > 1 else self.after[0].name if self.after else "linear"


def as_floats(x: Any) -> Array:
    return np.array(host_values(x), dtype=float)


def from_thetas(thetas: list[Array]) -> Callable[[Tensor], Tensor]:
    """Returns the network of sigmoid units that has each layer's biases in column 0 of its Θ."""
    for i, theta in enumerate(thetas):
        if theta.ndim != 2 or (i and theta.shape[1] != len(thetas[i - 1]) + 1):
            raise ValueError(
                f"Matrix {i + 1} has shape {theta.shape}. Each Θ needs a row for each unit. It needs one "
                "column for the bias, and then one for each unit of the previous layer."
            )

    def network(a: Tensor) -> Tensor:
        for theta in thetas:
            a = sigmoid(linear(a, theta[:, 1:], theta[:, 0]))
        return a

    return network


def example_for(x: Any, weights: Array) -> Tensor:
    """Returns x as a batch of one, or zeros if it is None. The first layer's weights may be None too."""
    inputs: Any = None if weights is None else weights.shape[1]
    if x is None and inputs is None:
        raise ValueError("The number of inputs cannot be inferred from this model. Pass an example as x.")
    example = np.zeros(inputs) if x is None else as_floats(x)
    if example.ndim >= 3:  # an image with channels
        return Tensor(example.reshape(-1, *example.shape[-3:]))
    if inputs not in (None, example.size):
        raise ValueError(
            f"x must be one example of {inputs} numbers, but it has shape {example.shape}. If you have a "
            "batch X, pass X[0]."
        )
    return Tensor(example.reshape(1, -1))


def record_example(model: Any, x: Any) -> tuple[Program, Value]:
    """Returns the model's program for one example, and its input."""
    weights: Array = None
    modes = []  # A module runs in eval mode, so that dropout is off and batch statistics are kept.
    if isinstance(model, Module):
        weights = next((p for p in model.parameters() if p.ndim == 2), None)
        modes = [(Place(module, "training", is_attribute=True), False) for module in model.modules()]
    elif isinstance(model, list | tuple) and model:
        thetas = list(map(as_floats, model))
        model = from_thetas(thetas)
        weights = thetas[0][:, 1:]
    elif not callable(model):
        raise TypeError(
            f"draw_network takes a module, a function or a list of Θ matrices, not {model!r:.40}."
        )
    given = example_for(x, weights)
    if isinstance(weights, Tensor):
        given = given.to(weights.device, weights.dtype)
    recorder = Recorder()
    with replacing(modes), tracking(True), interpreting(recorder):
        start = recorder.value_of(given)
        out = model(given)
    if not isinstance(out, Tensor):
        raise TypeError(NOT_DENSE.format(f"this model returns a {type(out).__name__}"))
    return with_idioms(recorder.program, recorder.value_of(out), []), start


def as_dense(step: Step, activations: list[Value]) -> tuple[Array, Array] | None:
    """Returns the weights and the bias if the step multiplies activations by a matrix, or else None."""
    if step.op not in (LINEAR, known.MATMUL) or len(activations) != 1:
        return None
    left, right, *bias = step.args_with(lambda value: host_values(value.example))
    if step.op is LINEAR:
        return right, bias[0]
    return np.atleast_2d(right.T if step.args[0] is activations[0] else left), None


def find_layers(program: Program, start: Value) -> list[Layer]:
    """Returns the input and the layers, or raises ValueError if they are not a chain of dense layers."""
    last = Layer(start, start)
    layers = [last]
    layer_of = {start: last}  # for each value that is computed from the example
    for step in program.steps:
        activations = [value for value in step.operands if value in layer_of]
        if not activations:
            continue
        if any(layer_of[value] is not last for value in activations):
            raise ValueError(NOT_DENSE.format("this model has a connection that skips a layer"))
        others = [value for value in step.operands if value not in layer_of]
        if dense := as_dense(step, activations):
            if dense[0].shape[1] != last.z.size:
                raise ValueError(
                    NOT_DENSE.format("this model changes the number of units between two layers")
                )
            last = Layer(step.out, step.out, *dense)
            layers.append(last)
        elif step.op is op_of(conv):
            raise ValueError(NOT_DENSE.format("this model has a convolution"))
        elif last.weights is not None:
            if step.op is known.ADD and others and not last.after and last.bias is None:
                last.bias = np.resize(host_values(others[0].example), last.z.size)
                last.z = step.out
            elif step.op not in NOT_ACTIVATIONS:
                last.after += (step.op,)
            last.a = step.out
        layer_of[step.out] = last
    if last.weights is None or last.a.size != len(last.weights):
        raise ValueError(NOT_DENSE.format("this model does not end in a dense layer"))
    return layers


def usual_cost(last: Layer, z: Tensor, h: Tensor, y: Any) -> tuple[Tensor, str]:
    """Returns the cost that suits the output layer, and a caption that says what δ then means."""
    if y is None:
        top = host_values(h).argmax()
        return h[top], "δ = ∂h/∂z" + (f", for the largest output, number {top + 1}" if h.size > 1 else "")
    target = as_floats(y).ravel()
    is_label = target.size == 1 < h.size and target[0] in range(h.size)
    target = np.eye(1, h.size, int(target[0]))[0] if is_label else target
    if target.size != h.size:
        raise ValueError(f"y must be {h.size} numbers, or a class from 0 to {h.size - 1}, not {y!r:.60}.")
    wanted = Tensor(target).to(h.device)
    if last.after == (known.SIGMOID,):
        return np.sum(softplus(z) - wanted * z), "δ = ∂J/∂z, where J is the cross-entropy"
    is_softmax = last.after in ((known.SOFTMAX,), (known.LOG_SOFTMAX,))
    if is_label or is_softmax:
        logits = z if is_softmax else h
        return -np.sum(wanted * log_softmax(logits)), "δ = ∂J/∂z, where J is the cross-entropy of the softmax"
    return np.sum((h - wanted) ** 2) / 2, "δ = ∂J/∂z, where J is half the squared error"


def survey_network(model: Any, x: Any, y: Any) -> tuple[list[Layer], str]:
    """Returns the input and the layers, and the caption for δ. No `.grad` of the model changes."""
    if x is None and y is not None:
        raise ValueError("y is the target for an example, but none was given. Pass the example as x.")
    program, start = record_example(model, x)
    layers = find_layers(program, start)
    if x is None:
        return layers, ""
    with own_work():
        tensors = program.run({start: Tensor(start.example, requires_grad=True)})
        last = layers[-1]
        cost, meaning = usual_cost(last, tensors[last.z].ravel(), tensors[last.a].ravel(), y)
        gradients = gradients_in(tensors, cost, seed_for(cost, None))
    for layer in layers:
        layer.activations = host_values(layer.a.example).ravel()
        layer.deltas = host_values(gradients[layer.z]).ravel()
    return layers, meaning
