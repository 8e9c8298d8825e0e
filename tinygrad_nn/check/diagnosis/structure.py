"""Backward passes in which one product, sum, reshape or slice is undone in the wrong way."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from ...engine import Array
from ...engine.sums import count
from ...ir import Step, Value
from ...ops.reductions import spread
from ..replay import is_array
from .evidence import SUMS, Mistake
from .graph import Edge, Pass
from .operands import alternatives
from .paths import PRODUCTS, Paths, Send, root_of

Guess = tuple[Send, str, str, str]  # with its kind, its story and its repair
MISSING = "missing-derivative"
ROOTS = {"sqrt": "the square root", "norm": "the norm"}
CHOICES = ("where", "maximum", "minimum", "clip")


def unchanged(backward: Pass, edge: Edge) -> Array:
    return backward.upstream(edge)


def from_the_other_end(backward: Pass, edge: Edge) -> Array:
    return np.flip(backward.pull(edge, np.flip(backward.upstream(edge))))  # other axes flip and flip back


def reordered(read: str, written: str, backward: Pass, edge: Edge) -> Array:
    return backward.upstream(edge).ravel(read).reshape(edge.operand.shape, order=written)


def to_every_entry(is_shared: bool, backward: Pass, edge: Edge) -> Array:
    shape, axis = edge.operand.shape, edge.step.args[1]
    return spread(backward.upstream(edge), shape, axis) / (count(shape, axis) if is_shared else 1)


def with_other(others: dict[Edge, Value], backward: Pass, edge: Edge) -> Array:
    return backward.pull(edge, other=backward.values[others[edge]])


def with_transpose_of(value: Value, backward: Pass, edge: Edge) -> Array:
    return backward.pull(edge, other=backward.values[value].T)


def with_other_transposed(backward: Pass, edge: Edge) -> Array:
    return with_transpose_of(edge.other, backward, edge)


def is_square(x: object) -> bool:
    return isinstance(x, Value) and len(x.shape) == 2 and x.shape[0] == x.shape[1] > 1


def transposes(paths: Paths, edge: Edge) -> Iterator[Guess]:
    other, repair = edge.other, "Add or remove a .T."
    if is_square(other):
        yield with_other_transposed, "transpose", f"{paths.name(other)} is transposed in the product", repair
    if is_square(edge.operand):
        yield (lambda b, edge: b.pull(edge).T), "transpose", "the product is transposed", repair
    if is_square(edge.step.out):
        yield (lambda b, edge: b.pull(edge, b.upstream(edge).T)), "transpose", "δ is transposed", repair


def of_one_op(paths: Paths, edge: Edge, inside_activations: set[Step]) -> Iterator[Guess]:
    step, name = edge.step, edge.step.op.name
    if name in PRODUCTS:
        yield from transposes(paths, edge)
        if step.out.shape == edge.operand.shape:
            other = paths.name(edge.other)
            yield unchanged, MISSING, f"the product with {other} is left out", "Multiply by its transpose."
    elif name == "concatenate":
        story = "the wrong end is dropped in taking the gradient apart"
        yield from_the_other_end, "layout", story, "Drop the end at which the cost put the ones, or the rest."
    elif name == "reshape":
        words = "the gradient is reshaped in the other order", "Undo the reshape in its own order."
        for read, written in [("F", "F"), ("F", "C"), ("C", "F")]:
            yield partial(reordered, read, written), "layout", *words
    elif name in ("max", "min"):
        repair = f"Send it only to the entry that is the {name}."
        yield partial(to_every_entry, False), MISSING, f"every entry of a {name} gets δ", repair
        yield partial(to_every_entry, True), "wrong-derivative", f"a {name} is treated as a mean", repair
    elif name in ("multiply", "divide"):
        other = edge.other
        if isinstance(other, Value) and (is_array(other) or other in paths.graph.varying):
            repair = f"{name.capitalize()} the gradient by it too."
            yield unchanged, MISSING, f"the factor {paths.name(other)} is left out", repair
    elif name in CHOICES:
        repair = f"Send δ only to the entries that {name} takes from {paths.name(edge.operand)}."
        yield unchanged, MISSING, f"the mask of {name} is left out", repair
    elif step.op.elementwise and name not in (*SUMS, "negative") and step not in inside_activations:
        yield unchanged, MISSING, f"the derivative of {name} is left out", "Multiply by it."
    if is_square(step.out) and step.out.shape[0] == edge.operand.example.size:
        story = "the gradient is summed over the wrong axis"
        yield (lambda b, edge: b.raw(edge).T), "shape", story, "Sum over the examples' axis."


def structure(paths: Paths, inside_activations: set[Step]) -> Iterator[Mistake]:
    for group in paths.groups:
        for guess in of_one_op(paths, group[0], inside_activations):
            yield paths.guess(group, *guess)


def operands(paths: Paths) -> Iterator[Mistake]:
    """A product's rule, given another array of the same shape."""
    for group in paths.groups:
        if group[0].step.op.name not in (*PRODUCTS, "multiply"):
            continue
        used = [edge.other for edge in group]
        if not all(map(is_array, used)):
            continue
        for value in paths.graph.parameters if len(set(used)) == 1 else ():
            if value.shape == used[0].shape[::-1] and value is not root_of(used[0]):  # as W1 fits for W2.T
                right_name = paths.name(used[0])
                story = f"{paths.name(value)}, transposed, is used in place of {right_name}"
                yield paths.guess(
                    group, partial(with_transpose_of, value), "wrong-operand", story, f"Use {right_name}."
                )
        for others in alternatives(paths.graph.replay, used):
            right, wrong = next(pair for pair in zip(used, others, strict=True) if pair[0] is not pair[1])
            if root_of(wrong).name:
                send = partial(with_other, dict(zip(group, others, strict=True)))
                yield paths.guess(group, send, *exchanged(paths, right, wrong))


def exchanged(paths: Paths, right: Value, wrong: Value) -> tuple[str, str, str]:
    if right.step is not None and right.step.op.name == "multiply" and not right.name:
        factors = [paths.name(factor) for factor in right.step.operands if factor is not wrong]
        if len(factors) == 1 < len(right.step.operands):  # Y for weight * Y
            return (
                MISSING,
                f"the factor {factors[0]} is left out",
                "Multiply the gradient by it too.",
            )
    right_name, wrong_name = paths.name(right), paths.name(wrong)
    wrong_name = f"another step's {wrong_name}" if wrong_name == right_name else wrong_name
    story = f"{wrong_name} is used in place of {right_name}"
    return "wrong-operand", story, f"Use {right_name}, as the forward pass does."


def times_result(exponent: int, backward: Pass, edge: Edge) -> Array:
    return backward.pull(edge, backward.upstream(edge) * backward.values[edge.step.out] ** exponent)


def powers(paths: Paths) -> Iterator[Mistake]:
    """A norm or a root whose derivative has one power of it too many or too few."""
    for group in paths.groups:
        if (name := group[0].step.op.name) in ROOTS:
            for exponent, verb, undo in [(1, "multiplied", "Divide"), (-1, "divided", "Multiply")]:
                result = paths.name(group[0].step.out)
                words = f"the derivative of {ROOTS[name]} is {verb} by {result}", f"{undo} it by that."
                yield paths.guess(group, partial(times_result, exponent), "wrong-derivative", *words)
