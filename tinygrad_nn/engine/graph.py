"""The graph that a forward pass leaves behind.

Nodes hold plain arrays and point to Tensors only weakly. So there are no cycles, a graph of any
depth frees itself, and assignment just points a Tensor at a new node.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from .declare import Op
    from .tensor import Tensor

Array: TypeAlias = Any  # a NumPy or CuPy array, a number, or a Tensor: rules work on them all
Shape: TypeAlias = tuple[int, ...]
Axis: TypeAlias = int | tuple[int, ...] | None
Edge: TypeAlias = tuple["Node", "Rule", tuple[Any, ...]]  # an input, its rule, and the saved values

SMALL = 64  # values and gradients of up to this many entries are remembered, for drawing
countdown = itertools.count(0, -1)  # so that a heap hands out the newest node first


class GraphError(RuntimeError):
    """The graph cannot give a right gradient for what was asked of it.

    >>> tn.Tensor(1.0).backward()
    Traceback (most recent call last):
    tinygrad_nn.engine.graph.GraphError: backward() needs a tracked tensor, ...
    """


@dataclass(slots=True, eq=False)
class Rule:
    """A vector-Jacobian product: `function(g, *saved)` turns a result's gradient into one input's."""

    input: str
    function: Callable[..., Array]
    saves: tuple[str, ...] = ()  # the names of the values that the forward pass saves for it
    vjp: Callable[..., Array] = field(init=False)  # what runs on arrays: `function`, or a faster form

    def __post_init__(self) -> None:
        self.vjp = self.function


class Node:
    """One value in a computation: an op's result, a leaf (no op), or a constant (no op, no edges).

    `inputs` are the op's arguments, with Nodes for the arrays among them, and `edges` lead to the
    tracked ones. The backward pass sets both to None as it goes.
    """

    __slots__ = "calls dtype edges finished inputs line name op order owner shape size value".split()  # noqa: SIM905
    line: Any  # the user's, set only under detect_anomaly

    def __init__(self, op: Op | None, value: Array, inputs: Any, edges: Sequence[Edge] | None) -> None:
        self.op, self.inputs, self.edges = op, inputs, edges
        self.order = next(countdown)
        self.shape = value.shape
        self.dtype = value.dtype
        self.size = size = value.size
        self.value = value if size <= SMALL else weakref.ref(value)
        self.owner: weakref.ref[Tensor] | None = None  # the Tensor whose .grad this node fills
        self.name: str | None = None
        self.finished = False  # backward() was called on it
        # For drawings: each module that returned it, and `countdown` as that call began.
        self.calls: tuple[tuple[Any, int], ...] = ()
