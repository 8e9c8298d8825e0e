"""Fast forms of the matrix products."""

import math
from typing import Any

import numpy as np
from numpy import ndarray  # np.ndarray is a slow look-up, since NumPy has a __getattr__

from ..engine import Array, Function, Shape, is_float
from ..ops.products import left_rule, linear, matmul, right_rule, rows
from .kernels import whole
from .registry import forward_of, reference, vjp_of
from .thresholds import FEW, LARGE_BATCH, MANY, ONE_THREAD, SMALL_LAYER, SMALL_PRODUCT


def compiled(function: Function, x: Array, *others: Array) -> Any:
    """`whole(function, x, *others)`, if they are all floats of one dtype."""
    return is_float(x) and all(y.dtype == x.dtype for y in others) and whole(function, x, *others)


def is_thin(x: Array, columns: int) -> bool:
    """Whether a large batch meets a small layer, whose result has so many columns.

    BLAS would start its threads, which then spin and leave no core for the elementwise work that is most
    of such a step.
    """
    batch = max(math.prod(x.shape[:-1]), x.shape[-1])
    return batch >= LARGE_BATCH and ONE_THREAD < x.size * columns <= batch * SMALL_LAYER


@forward_of(matmul)
def product(x: Array, y: Array) -> Array:
    """x @ y."""
    if getattr(x, "ndim", 0) > 2 == getattr(y, "ndim", 0) and x.shape[-1] == len(y):
        return product(rows(x), y).reshape(*x.shape[:-1], y.shape[1])  # NumPy would take one matrix at a time
    if type(x) is type(y) is ndarray and x.ndim > 1 < y.ndim and x.shape[-1] == y.shape[-2]:
        if y.ndim > 2:  # NumPy would give a stack of small products only one core
            is_compiled = x.shape[-2] * math.prod(y.shape[-2:]) <= ONE_THREAD < x.shape[-2] * y.size
        elif len(y) > 1 and x.size + y.size < SMALL_PRODUCT:
            return x.dot(y)
        else:
            is_compiled = is_thin(x, y.shape[1])
        if is_compiled and (results := compiled(np.matmul, x, y)):
            return results[0]
        if x.shape[-1] == 1:  # an outer product, in which broadcasting pays for each row
            return x * y if x.size * y.size <= FEW else np.einsum("...ik,...kj", x, y, order="C")
    return reference(matmul)(x, y)


@vjp_of(matmul, "x")
def left_gradient(g: Array, y: Array, x_shape: Shape) -> Array:
    return product(g, y.T) if y.ndim == 2 else left_rule(g, y, x_shape)


@vjp_of(matmul, "y")
def right_gradient(g: Array, x: Array, y: Array) -> Array:
    if y.ndim != 2:
        return right_rule(g, x, y)
    if type(y) is ndarray and not y.flags.c_contiguous:  # y is some W.T, so lay the result out for W
        return weight_gradient(g, x).T
    return product(rows(x).T, rows(g))


@forward_of(linear)
def affine(x: Array, weight: Array, bias: Array = None) -> Array:
    """Adds the bias within the product's own buffer, or in the same pass if the layer is thin."""
    if weight.ndim == 2 and x.ndim and x.shape[-1] == weight.shape[1]:
        if bias is None:
            return product(x, weight.T)
        if getattr(bias, "shape", None) == (len(weight),):
            if (
                x.nbytes >= MANY
                and is_thin(x, len(weight))
                and (results := compiled(linear, x, weight, bias))
            ):
                return results[0]
            out = product(x, weight.T)
            return np.add(out, bias, out if bias.dtype is out.dtype else None)
    return reference(linear)(x, weight, bias)


vjp_of(linear, "x")(product)


@vjp_of(linear, "weight")
def weight_gradient(g: Array, x: Array) -> Array:
    return product(rows(g).T, rows(x))
