"""Registers a reference definition as its own fast form, to be run as machine code on large arrays."""

from functools import partial

from ..engine import op_of
from .kernels import Function, fused
from .registry import rule_of


def fuse(*functions: Function, how: Function = fused) -> None:
    """Makes each op or replaceable function run as `how(its reference definition, *arguments)`."""
    for declared in map(op_of, functions):
        declared.compute = partial(how, declared.forward)


def fuse_rule(function: Function, input: str, how: Function = fused) -> None:
    """The same for an op's rule for one input."""
    rule = rule_of(function, input)
    rule.vjp = partial(how, rule.function)
