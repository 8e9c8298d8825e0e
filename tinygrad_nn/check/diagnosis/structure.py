"""Backward passes in which the rule for one product, sum, reshape or slice is wrong."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from ...engine import Array
from ...engine.sums import count
from ...ir import Value
from ...ops.reductions import sum_rule
from ..known_ops import (
    ADDITIVE,
    CHOICES,
    CONCATENATE,
    MAX,
    MIN,
    MULTIPLICATIVE,
    MULTIPLY,
    NEGATIVE,
    PRODUCTS,
    RESHAPE,
    ROOTS,
)
from ..replay import is_array
from .backward import Backward, Edge, Send
from .evidence import Mistake, Words
from .expressions import root_of
from .operands import alternatives
from .target import Target

WrongRule = tuple[Send, str, str, str]  # with its kind, its description and its repair
MISSING = "missing-derivative"
unchanged = Backward.upstream  # the rule that passes the gradient on as it is


def from_the_other_end(backward: Backward, edge: Edge) -> Array:
    """The slice of the gradient that the operand would get if the parts were joined in reverse order."""
    return np.flip(backward.vjp(edge, np.flip(backward.upstream(edge))))  # the other axes are flipped twice


def reordered(read: str, written: str, backward: Backward, edge: Edge) -> Array:
    return backward.upstream(edge).ravel(read).reshape(edge.operand.shape, order=written)


def to_every_entry(as_a_mean: bool, backward: Backward, edge: Edge) -> Array:
    shape, axis = edge.operand.shape, edge.step.args[1]
    return sum_rule(backward.upstream(edge), shape, axis) / (count(shape, axis) if as_a_mean else 1)


def with_other(others: dict[Edge, Value], backward: Backward, edge: Edge) -> Array:
    return backward.vjp(edge, other=backward.values[others[edge]])


def with_transposed(value: Value | None, backward: Backward, edge: Edge) -> Array:
    """A product's rule, given the transpose of the value, or else of its own other factor."""
    return backward.vjp(edge, other=backward.values[value or edge.other].T)


def times_result(exponent: int, backward: Backward, edge: Edge) -> Array:
    return backward.vjp(edge, backward.upstream(edge) * backward.values[edge.step.out] ** exponent)


def is_square(x: object) -> bool:
    return isinstance(x, Value) and len(x.shape) == 2 and x.shape[0] == x.shape[1] > 1


def of_a_product(target: Target, edge: Edge) -> Iterator[WrongRule]:
    """The wrong rules that give a result of the right shape, as a transpose does only on a square matrix."""
    other, repair = target.name(edge.other), "Add or remove a .T."
    if is_square(edge.other):
        yield partial(with_transposed, None), "transpose", f"The factor {other} is transposed here", repair
    if is_square(edge.operand):
        yield (lambda b, edge: b.vjp(edge).T), "transpose", "The product is transposed", repair
    if is_square(edge.step.out):
        description = "The upstream gradient is transposed"
        yield (lambda b, edge: b.vjp(edge, b.upstream(edge).T)), "transpose", description, repair
    if edge.step.out.shape == edge.operand.shape:
        yield unchanged, MISSING, f"The product with {other} is missing", "Multiply by its transpose."


def wrong_rules(target: Target, edge: Edge) -> Iterator[WrongRule]:
    """The rules that people write in place of that of the edge's op."""
    step, op, name = edge.step, edge.step.op, edge.step.op.name
    if op in PRODUCTS:
        yield from of_a_product(target, edge)
    elif op is CONCATENATE:
        repair = "Drop the end at which the cost put the ones, or the other part."
        yield from_the_other_end, "layout", "The wrong end of the gradient is dropped", repair
    elif op is RESHAPE:
        words = "The gradient is reshaped in the other order", "Undo the reshape in its own order."
        for read, written in [("F", "F"), ("F", "C"), ("C", "F")]:
            yield partial(reordered, read, written), "layout", *words
    elif op in (MAX, MIN):
        repair = f"Send it only to the entry that is the {name}."
        yield partial(to_every_entry, False), MISSING, f"Every entry of a {name} gets δ", repair
        yield partial(to_every_entry, True), "wrong-derivative", f"A {name} is treated as a mean", repair
    elif op in MULTIPLICATIVE:
        if is_array(edge.other) or (isinstance(edge.other, Value) and edge.other in target.graph.varying):
            yield unchanged, *missing_factor(target.name(edge.other), name.capitalize())
    elif op in CHOICES:
        repair = f"Send δ only to the entries that {name} takes from {target.name(edge.operand)}."
        yield unchanged, MISSING, f"The mask of {name} is missing", repair
    elif op.elementwise and op not in (*ADDITIVE, NEGATIVE) and step not in target.inside_activations:
        yield unchanged, MISSING, f"The derivative of {name} is missing here", "Multiply by it."
    if is_square(step.out) and step.out.shape[0] == edge.operand.example.size:
        words = "The gradient is summed over the wrong axis", "Sum over the examples' axis."
        yield (lambda b, edge: b.unsummed(edge).T), "shape", *words


def missing_factor(name: str, verb: str = "Multiply") -> Words:
    return MISSING, f"The factor {name} is missing", f"{verb} the gradient by it too."


def structure(target: Target) -> Iterator[Mistake]:
    for group in target.groups:
        for rule in wrong_rules(target, group[0]):
            yield target.on_edges(group, *rule)


def operands(target: Target) -> Iterator[Mistake]:
    """A product's rule is given another array of the same shape."""
    for group in target.groups:
        if group[0].step.op not in (*PRODUCTS, MULTIPLY):
            continue
        used = [edge.other for edge in group]
        if not all(map(is_array, used)):
            continue
        for value in target.graph.parameters if len(set(used)) == 1 else ():
            if value.shape == used[0].shape[::-1] and value is not root_of(used[0]):  # as W1 fits for W2.T
                words = exchanged(target.name(used[0]), f"the transpose of {target.name(value)}")
                yield target.on_edges(group, partial(with_transposed, value), *words)
        for others in alternatives(target.replay, used):
            right, wrong = next(pair for pair in zip(used, others, strict=True) if pair[0] is not pair[1])
            if root_of(wrong).name:
                words = exchanged(target.name(right), target.name(wrong))
                if right.step and right.step.op is MULTIPLY and not right.name:
                    factors = [factor for factor in right.step.operands if factor is not wrong]
                    if len(factors) == 1 < len(right.step.operands):  # Y in place of weight * Y
                        words = missing_factor(target.name(factors[0]))
                yield target.on_edges(
                    group, partial(with_other, dict(zip(group, others, strict=True))), *words
                )


def exchanged(right: str, wrong: str) -> Words:
    wrong = f"another step's {wrong}" if wrong == right else wrong
    return "wrong-operand", f"This uses {wrong} instead of {right}", f"Use {right}, as the forward pass does."


def powers(target: Target) -> Iterator[Mistake]:
    """The derivative of a norm or a square root has one power of the result too many or too few."""
    for group in target.groups:
        if (step := group[0].step).op in ROOTS:
            for exponent, verb, undo in [(1, "multiplied", "Divide"), (-1, "divided", "Multiply")]:
                description = f"The derivative of {ROOTS[step.op]} is {verb} by {target.name(step.out)}"
                send = partial(times_result, exponent)
                yield target.on_edges(group, send, "wrong-derivative", description, f"{undo} it by that.")
