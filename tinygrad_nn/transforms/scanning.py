"""`scan`: a loop with a fixed number of steps, which a compiler need not unroll."""

import operator
from typing import Literal

import numpy as np

from ..capture.recorder import interpreters
from ..engine import Array, Function, Tensor, arguments
from ..ops.shapes import operand
from ..trees import Tree, leaves, leaves_like, map_leaves, rebuild
from .axes import common_length, length_of, map_axes


def scan(
    f: Function,
    init: Tree,
    xs: Tree = None,
    length: int | None = None,
    reverse: bool = False,
    *,
    unroll: bool = False,
) -> tuple[Tree, Tree]:
    """Runs `carry, y = f(carry, x)` for each x along the first axis of xs, from `carry = init`.

    Returns the last carry and the stacked ys. Each of these may be a nest of lists, tuples and dicts. With
    `reverse=True` it starts from the last x, and each y keeps the place of its x. `jit` compiles a
    single step, or with `unroll=True` every step.

    >>> tn.scan(lambda total, x: (total + x, total), 0.0, np.array([1.0, 2.0, 3.0]))
    (np.float64(6.0), array([0., 1., 3.]))
    """
    lengths = {} if length is None else {"length": length}
    map_axes(lambda name, x, axis: lengths.setdefault(name, length_of(name, x, axis)), xs, 0, "xs")
    length = common_length(lengths)
    # A pandas Series would be indexed by its labels.
    xs = map_leaves(lambda x: x if isinstance(x, Tensor) else arguments.operand(x, True), xs)
    if reverse:
        carry, ys = scan(f, init, flipped(xs), length, unroll=unroll)
        return carry, flipped(ys)

    def step(carry: Tree, x: Tree, is_first: bool) -> tuple[Tree, Tree]:
        result = f(carry, map_leaves(own, x))
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError("scan's function must return a pair: (carry, y). If there is no y, write None.")
        new, y = map_leaves(own, result)
        return with_checked_carry(carry, new, is_first), y

    compilers = (each.loop_compiler(step) for each in interpreters() if each.loop_compiler and not unroll)
    compiler = next(compilers, None)
    carry = init = map_leaves(lambda x: own(x) if np.ndim(x) else x, init)
    ys = []
    for t in range(length):
        carry, y = (compiler or step)(carry, map_leaves(operator.itemgetter(t), xs), t == 0)
        if compiler and (whole := compiler.whole_loop(init, xs, length)):
            return rebuild(carry, whole[0]), rebuild(y, whole[1])
        ys.append(leaves(y))
    return carry, rebuild(y, map(np.stack, zip(*ys, strict=True)))


def flipped(tree: Tree) -> Tree:
    return map_leaves(lambda x: x[::-1], tree)


def own(x: Array) -> Array:
    """Returns a copy, so that a step may change its arguments in place."""
    return arguments.handle(x) if type(x) is Tensor else operand(x).copy()


def with_checked_carry(old: Tree, new: Tree, is_first: bool) -> Tree:
    """Returns the new carry, nested as the old one is. Only the first step may widen a dtype."""
    parts = leaves_like(old, new, "The carry that scan's function takes and the one that it returns")
    for i, (x, y) in enumerate(zip(map(operand, leaves(old)), parts, strict=True)):
        casting: Literal["same_kind", "no"] = "same_kind" if is_first else "no"
        if x.shape != getattr(y, "shape", None) or not np.can_cast(x.dtype, y.dtype, casting):
            raise ValueError(
                f"scan's carry must keep its shape and dtype, but part {i} of it goes from {described(x)} to "
                f"{described(y)}. Give init the shape and dtype that the function returns."
            )
    return rebuild(old, parts)


def described(x: Array) -> str:
    return f"{x.dtype} of shape {x.shape}" if hasattr(x, "shape") else f"a {type(x).__name__}"
