"""Fuses a reference definition into one loop of machine code, with our own compiler."""

import functools

from ..engine import Array, Op, op_of
from ..engine.declare import Function
from ..ops.blocks import overwrite_with
from ..ops.elementwise import power
from .kernels import fused
from .registry import ON_LARGE, OVERWRITE, reuse_buffers


def fuse_rules(op: Op) -> None:
    """On large arrays, an elementwise op's rules run fused, within g's buffer if nothing else holds that.

    A number that is given for an input may differ on each call, so it is not built into the machine code.
    An exponent is built in, since x² is far quicker than a general power.
    """
    for rule in filter(None, op.rules.values()):
        if rule.saves and {"out", *op.parameters, *op.residuals}.issuperset(rule.saves):
            varying = [name in op.rules and (op, name) != (op_of(power), "y") for name in rule.saves]
            ON_LARGE[rule] = functools.partial(apply_rule, fused, rule.function, varying)
            OVERWRITE[rule] = functools.partial(apply_rule, overwrite_with, rule.function, varying)
            reuse_buffers(op.function)


def apply_rule(how: Function, rule: Function, varying: list[bool], g: Array, *saved: Array) -> Array:
    pairs = zip(saved, varying, strict=True)
    return how(
        rule, g, *[g.dtype.type(x) if varies and type(x) in (int, float) else x for x, varies in pairs]
    )
