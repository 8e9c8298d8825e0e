"""Checks on the ops that users declare. The library's own ops obey the same conditions without checks."""

import inspect
from collections.abc import Callable
from typing import Any

from . import interpreters
from .buffers import read_only, real_array
from .graph import Array
from .tensor import Tensor


def guard_forward(forward: Callable[..., Any]) -> Callable[..., Any]:
    """A user's function may neither change its arguments nor keep a way to change its result."""

    def guarded(*args: Any, **kwargs: Any) -> Array:
        return real_array(forward(*read_only(args), **{name: read_only(x) for name, x in kwargs.items()}))

    return guarded


def versions_of(args: tuple[object, ...]) -> list[int]:
    """How many times each of the Tensors has been changed."""
    return [x._version for x in args if isinstance(x, Tensor)]


def guard_rule(title: str, rule: Callable[..., Any], saves: tuple[str, ...]) -> Callable[..., Any]:
    names = "g", *saves
    takes_g = "g" in inspect.signature(rule).parameters

    def guarded(*args: Any) -> Array:
        before = versions_of(args)
        try:
            result = rule(**dict([*zip(names, read_only(args), strict=True)][not takes_g :]))
            wrote = versions_of(args) != before
        except ValueError as error:
            if not (wrote := "read-only" in str(error)):
                raise
        if wrote:
            raise ValueError(
                f"{title} writes to one of its arguments, which are read-only "
                "because other rules need them. Write g = g * ... for g *= ..., or copy first."
            )
        if result is None:
            raise TypeError(f"{title} returned None. Return the gradient.")
        return result if isinstance(result, Tensor) else real_array(result)

    def interpreted(*args: Array) -> Array:
        # It is read through the module, because a cluster pickles this function and its globals.
        interpreter = interpreters.current_mode().interpreter
        return interpreter.apply_rule(guarded, args) if interpreter else guarded(*args)

    return interpreted
