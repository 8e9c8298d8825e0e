"""Backward passes in which the rule for one product, sum, reshape or slice is wrong."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ...engine import Array, count
from ...ir import Value
from ...ops.reductions import sum_rule
from ..known_ops import (
    ADDITIVE,
    CHOICES,
    CONCATENATE,
    MAX,
    MIN,
    MULTIPLICATIVE,
    NEGATIVE,
    PRODUCTS,
    RESHAPE,
    TOTALS,
)
from .backward import Backward, Edge, Send, rule_of
from .evidence import Mistake
from .target import Target

WrongRule = tuple[Send, str, str]  # with its kind and its description
MISSING = "missing-derivative"
unchanged = Backward.upstream  # the rule that passes the gradient on as it is


def from_the_other_end(backward: Backward, edge: Edge) -> Array:
    """The slice of the gradient that the operand would get if the parts were joined in reverse order."""
    return np.flip(backward.vjp(edge, np.flip(backward.upstream(edge))))  # the other axes are flipped twice


def reordered(read: str, written: str, backward: Backward, edge: Edge) -> Array:
    return backward.upstream(edge).ravel(read).reshape(edge.operand.shape, order=written)


def to_every_entry(as_a_mean: bool, backward: Backward, edge: Edge) -> Array:
    shape = edge.operand.shape
    axis = edge.step.args[1]
    return sum_rule(backward.upstream(edge), shape, axis) / (count(shape, axis) if as_a_mean else 1)


def transposed(backward: Backward, edge: Edge) -> Array:
    return backward.vjp(edge).T


def with_g_transposed(backward: Backward, edge: Edge) -> Array:
    return backward.vjp(edge, backward.upstream(edge).T)


def with_a_transposed_factor(backward: Backward, edge: Edge) -> Array:
    rule, saved = rule_of(edge, backward.values | {edge.other: backward.values[edge.other].T})
    return rule.vjp(backward.upstream(edge), *saved)


def wrong_rules(target: Target, edge: Edge) -> Iterator[WrongRule]:
    """The rules that people write in place of that of the edge's op. The search skips any that do not fit."""
    step = edge.step
    op = step.op
    if step.out.shape == (edge.operand.size,) * 2:
        yield transposed, "shape", "The gradient is summed over the wrong axis"
    if op in PRODUCTS:
        other = target.name(edge.other)
        yield with_a_transposed_factor, "transpose", f"The factor {other} is transposed"
        yield transposed, "transpose", "The product is transposed"
        yield with_g_transposed, "transpose", "The upstream gradient is transposed"
        yield unchanged, MISSING, f"The product with {other} is missing"
    elif op is CONCATENATE:
        yield from_the_other_end, "layout", "The wrong end of the gradient is dropped"
    elif op is RESHAPE:
        for read, written in "FF", "FC", "CF":
            yield partial(reordered, read, written), "layout", "The gradient is reshaped in the other order"
    elif op in (MAX, MIN):
        yield partial(to_every_entry, False), MISSING, f"Every entry of a {op.name} gets δ"
        yield partial(to_every_entry, True), "wrong-derivative", f"A {op.name} is treated as a mean"
    elif op in MULTIPLICATIVE:
        if isinstance(edge.other, Value):
            yield unchanged, MISSING, f"The factor {target.name(edge.other)} is missing"
    elif op in CHOICES:
        yield unchanged, MISSING, f"The mask of {op.name} is missing"
    elif op.elementwise and op not in (*ADDITIVE, NEGATIVE) and step not in target.inside_activations:
        yield unchanged, MISSING, f"The derivative of {op.name} is missing"


def some_examples(axis: int, end: int, only: bool, backward: Backward, edge: Edge) -> Array:
    """The gradient from only the example at one end of the axis, or from all but that one."""
    g = backward.upstream(edge)
    is_at_end = np.zeros(g.shape, bool)
    np.moveaxis(is_at_end, axis, 0)[end] = True
    return backward.vjp(edge, np.where(is_at_end == only, g, 0))


def missed_examples(target: Target, edge: Edge) -> Iterator[WrongRule]:
    """A sum over the examples has only the last of them, or lacks the first or the last."""
    op = edge.step.op
    result = edge.step.out
    if op in PRODUCTS | TOTALS or (op.elementwise and edge.operand.shape != result.shape):
        for axis in range(result.ndim):
            yield partial(some_examples, axis, -1, True), "overwrite", "Only the last example is used"
            yield partial(some_examples, axis, -1, False), "missing-term", "The last example is missing"
            yield partial(some_examples, axis, 0, False), "missing-term", "The first example is missing"


def with_rules(target: Target, rules: Callable[[Target, Edge], Iterator[WrongRule]]) -> Iterator[Mistake]:
    """The mistakes in which all the edges of one group follow one of these rules."""
    for group in target.groups:
        for send, kind, description in rules(target, group[0]):
            yield Mistake(kind, description, group[0].operand, dict.fromkeys(group, send))
