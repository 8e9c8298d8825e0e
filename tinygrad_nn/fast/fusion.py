"""Fuses a reference definition into one loop of machine code, with our own compiler."""

from functools import partial
from typing import Any

from ..engine import Array, Function, Op, op_of
from ..ops.elementwise import power
from .kernels import by_tiles, fused
from .registry import ON_LARGE, OVERWRITE, reuse_buffers, rule_of


def fuse(*functions: Function, how: Function = fused) -> None:
    """Makes the forward pass of each op, or replaceable function, run fused on large arrays."""
    for op in map(op_of, functions):
        op.compute = partial(how, op.forward)


def fuse_rule(function: Function, input: str, how: Function = fused) -> None:
    """The same for an op's rule for one input."""
    rule = rule_of(function, input)
    rule.vjp = partial(how, rule.function)


def fuse_rules(op: Op) -> None:
    """On large arrays, an elementwise op's rules run fused, within g's buffer if nothing else holds that.

    A number that is given for an input may differ on each call, so it is not built into the machine code.
    An exponent is built in, since x² is far quicker than a general power.
    """
    for rule in filter(None, op.rules.values()):
        if rule.saves and {"out", *op.parameters, *op.residuals}.issuperset(rule.saves):
            varying = [name in op.rules and (op, name) != (op_of(power), "y") for name in rule.saves]
            ON_LARGE[rule] = partial(apply_rule, fused, rule.function, varying)
            OVERWRITE[rule] = partial(apply_rule, overwrite_with, rule.function, varying)
            reuse_buffers(op.function)


def apply_rule(how: Function, rule: Function, varying: list[bool], g: Array, *saved: Array) -> Array:
    pairs = zip(saved, varying, strict=True)
    return how(
        rule, g, *[g.dtype.type(x) if varies and type(x) in (int, float) else x for x, varies in pairs]
    )


def overwrite_with(rule: Function, *args: Any) -> bool:
    """Replaces a large first argument by the result of an elementwise rule, and returns whether it did."""
    return by_tiles(rule, *args, in_place=1) is not None
