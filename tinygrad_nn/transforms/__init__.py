"""Functions of functions: `grad`, `vjp`, `jvp`, `jacobian`, `vmap` and `scan`. None changes a `.grad`.

| file | job |
| --- | --- |
| trace | one call of a function, and vector-Jacobian products through it |
| modules | a module as a function of its parameters |
| jacobians | whole Jacobians, by rows or by columns |
| vectorizing, scanning, axes | `vmap` and `scan`, and the axes that they go along |
| batching, batching_rules | an interpreter that runs code on many examples at once, and how each op does so |
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..engine import Array, Function, Tensor, seed_for
from ..trees import leaves_like, map_leaves, rebuild
from .modules import functional_call as functional_call
from .trace import Trace

Argnums = int | Sequence[int]


def trace_in(
    f: Function, argnums: Argnums, has_aux: bool, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Trace:
    """Calls f, and returns its trace as a function of the arguments that `argnums` chooses."""
    positions = [argnums] if isinstance(argnums, int) else list(argnums)
    if not all(-len(args) <= i < len(args) for i in positions):
        raise TypeError(
            f"argnums={argnums}, but the call has {len(args)} positional arguments. "
            "Pass the arguments to be differentiated by position, and not by name."
        )
    if len({i % len(args) for i in positions}) < len(positions):
        raise ValueError(f"argnums={argnums} names an argument twice.")

    def of_chosen(*chosen: Any) -> Any:
        merged = list(args)
        for i, value in zip(positions, chosen, strict=True):
            merged[i] = value
        return f(*merged, **kwargs)

    return Trace(of_chosen, tuple(args[i] for i in positions), has_aux)


def by_argument(trace: Trace, argnums: Argnums, parts: Iterable[Array]) -> Any:
    """Returns one part for each input, nested as the chosen arguments are."""
    tree = rebuild(trace.args, parts)
    return tree[0] if isinstance(argnums, int) else tree


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that returns f's scalar value and its gradient in the chosen arguments.

    With `has_aux`, f returns a pair, of which only the first is differentiated.

    >>> tn.value_and_grad(lambda x: x**3)(2.0)
    (array(8.), array(12.))
    """

    @functools.wraps(f)
    def both(*args: Any, **kwargs: Any) -> tuple[Array, Any]:
        trace = trace_in(f, argnums, has_aux, args, kwargs)
        value = trace.result
        if not isinstance(value, Tensor) or value.size != 1:
            got = f"shape {value.shape}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
            raise ValueError(f"A gradient needs a scalar result, not {got}. Sum it, or use tn.jacobian.")
        parts = trace.vjp(value, seed_for(value, None), retain_graph=False)
        return trace.with_aux(trace.release(value)), by_argument(trace, argnums, map(trace.release, parts))

    return both


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that returns the gradient of f. It nests to any order.

    >>> tn.grad(tn.grad(lambda x: x**3))(2.0)
    array(12.)
    """
    both = value_and_grad(f, argnums, has_aux)

    @functools.wraps(f)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, found = both(*args, **kwargs)
        return (found, value[1]) if has_aux else found

    return gradient


def jacobian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that returns every derivative of f, with the result's axes first.

    One backward pass finds many rows. If the result is far longer than the arguments, it finds columns.

    >>> tn.jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """

    @functools.wraps(f)
    def matrix(*args: Any, **kwargs: Any) -> Any:
        from .jacobians import Jacobians  # here, to keep it out of the package's import time

        trace = trace_in(f, argnums, has_aux, args, kwargs)
        jacobians = Jacobians(trace)
        return trace.with_aux(
            map_leaves(lambda y: by_argument(trace, argnums, jacobians.of(y)), trace.result)
        )

    return matrix


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns the second derivatives of f.

    >>> tn.hessian(lambda x: x[0] ** 2 + 3 * x[0] * x[1])(np.array([4.0, 10.0]))
    array([[2., 3.],
           [3., 0.]])
    """
    return jacobian(grad(f, argnums), argnums)


def vjp(f: Function, *args: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """f's value, and a function from the value's gradient to a tuple of the arguments' gradients.

    >>> value, pullback = tn.vjp(np.square, np.array([1.0, 2.0]))
    >>> pullback(np.array([1.0, 10.0]))
    (array([ 2., 40.]),)
    """
    trace = Trace(f, args, has_aux)

    def pullback(upstream: Any) -> tuple[Any, ...]:
        seeds = map(seed_for, trace.outputs, leaves_like(trace.result, upstream))
        gradients = trace.vjp_of_all(list(zip(trace.outputs, seeds, strict=True)))
        return rebuild(trace.args, [trace.release(x, tracked_seed=True) for x in gradients])

    return map_leaves(trace.release, trace.result), pullback, *trace.aux


def jvp(f: Function, args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """f's value, and its derivative in the direction of `tangents`.

    >>> tn.jvp(lambda x, y: x * y, (2.0, 3.0), (1.0, 0.0))
    (array(6.), array(3.))
    """
    if not isinstance(args, list | tuple) or not isinstance(tangents, list | tuple):
        raise TypeError("jvp takes a tuple of arguments and a tuple of tangents: jvp(f, (x,), (v,)).")
    value, pullback = vjp(f, *args)
    # The pullback is linear in its argument, so its own VJP gives forward mode for any op.
    _, pushforward = vjp(pullback, map_leaves(np.ones_like, value))
    return value, pushforward(tangents)[0]


def hvp(f: Function, x: Any, v: Any, *args: Any) -> Any:
    """The Hessian of f at x times v, at the cost of two backward passes. Further arguments go to f.

    >>> tn.hvp(lambda x: np.sum(x**3), np.array([1.0, 2.0]), np.array([1.0, 1.0]))
    array([ 6., 12.])
    """
    return vjp(lambda x: grad(f)(x, *args), x)[1](v)[0]
