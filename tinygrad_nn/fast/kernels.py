"""Runs a function of large arrays as machine code, if the `jit` extra is installed.

The function is the one that NumPy would run, so nothing is written twice. It must be a lasting one, not a
fresh lambda, and run on Tensors too. Its Python numbers and other settings are built into the code.
Each new set of shapes takes some 20 ms to compile.
"""

import functools
import importlib
import os
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np
from numpy import ndarray

from ..engine import Array, Function, Shape
from ..ops.shapes import inverse_permutation, order_of
from ..trees import leaves
from .thresholds import MANY

SETTINGS = (float, int, str, slice, type(None), type(...), FunctionType)


@functools.cache
def find_compiler() -> Any:
    if os.environ.get("TINYGRAD_NN_KERNELS") == "0":
        return None
    try:
        return importlib.import_module("tinygrad_nn.compiler.eager")
    except (ImportError, OSError):
        return None


def is_large(x: Array) -> bool:
    """Whether it is a NumPy array on which a kernel saves more time than calling it costs."""
    return type(x) is ndarray and x.nbytes >= MANY


def is_setting(arg: Any) -> bool:
    """Whether its text says all about it, as that of a tuple with an array inside would not."""
    return all(map(is_setting, arg)) if isinstance(arg, tuple) else isinstance(arg, SETTINGS)


def compiler_for(args: tuple[Any, ...]) -> Any:
    """The compiler's module if it is installed and can take these arguments, or else None."""
    for arg in args:
        if type(arg) is ndarray or isinstance(arg, np.generic):
            if arg.dtype.char in "eg" or not arg.dtype.isnative or not arg.size:
                return None
        elif not is_setting(arg):
            return None
    return find_compiler()


def as_returned(results: Sequence[Array]) -> Any:
    """A kernel's results as its function returns them: one array, or a tuple of several."""
    return results[0] if len(results) == 1 else tuple(results)


def by_tiles(function: Function, *args: Any, by_rows: bool = False, in_place: int = 0) -> Any:
    """A list of the results of `function(*args)`, or None, and then NumPy has to do it.

    The function is elementwise or, `by_rows`, treats each row of a matrix alone. The other arrays must
    broadcast to the first. The first `in_place` arguments are overwritten by as many results. Otherwise
    a NaN or inf in a result gives None, so that NumPy computes it again and gives its warning.
    """
    x = args[0]
    if not (is_large(x) and x.dtype.kind == "f" and (compiler := compiler_for(args))):
        return None
    shapes = [arg.shape for arg in args if type(arg) is ndarray and arg.shape != x.shape]
    if shapes and np.broadcast_shapes(x.shape, *shapes) != x.shape:
        return None
    if in_place and "raise" in np.geterr().values():
        return None
    results = compiler.by_rows(function, args) if by_rows else compiler.elementwise(function, args, in_place)
    for target, result in zip(args[:in_place], results or ()):
        target[...] = result  # NumPy copies nothing if the kernel has written it there already
    return results


def fused(function: Function, x: Array, *others: Any, by_rows: bool = False) -> Any:
    """`function(x, *others)`, in one pass over memory if it can be. See `by_tiles`."""
    if is_large(x) and (results := by_tiles(function, x, *others, by_rows=by_rows)):
        return as_returned(results)
    return function(x, *others)


def whole(function: Function, *args: Any) -> Any:
    """The results of any function that `jit` has loops for, in C's order, or None.

    The caller decides what is large enough.
    """
    compiler = compiler_for(args)
    return compiler and compiler.whole(function, args)


def prepared(function: Function, *args: Any) -> Any:
    """For a loop that cannot afford to look it up each time: the kernel that `whole` would run, or None.

    It takes a list of arrays like those among `args`.
    """
    compiler = compiler_for(args)
    return compiler and compiler.kernel_for(function, list(args))


@functools.cache
def transposing(function: Function, order: Shape) -> Function:
    return functools.wraps(function)(lambda *args: transposed(leaves(function(*args)), order))


def transposed(results: Sequence[Array], order: Sequence[int]) -> list[Array]:
    return [y.transpose(order) if y.ndim == len(order) else y for y in results]


def in_order(order: Shape, function: Function, *args: Any) -> Any:
    """As `whole`, but each result with so many axes has them in memory in this order."""
    results = whole(transposing(function, order), *args)
    return results and transposed(results, inverse_permutation(order))


def at_once(function: Function, x: Array, *others: Any) -> Any:
    """`function(x, *others)`, compiled whole if x is large. As in NumPy, the results lie as x does."""
    if is_large(x) and (results := in_order(order_of(x.strides), function, x, *others)):
        return as_returned(results)
    return function(x, *others)


def along_axes(function: Function, x: Array, *others: Any) -> Any:
    """`function(x, *others)`, whose last argument gives its axes. Along the last axis it goes row by row."""
    if is_large(x) and others[-1] in (-1, x.ndim - 1):
        return fused(function, x, *others[:-1], -1, by_rows=True)
    return at_once(function, x, *others)
