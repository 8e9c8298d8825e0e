"""Tensors, ops and the backward pass. To learn how it works, read graph, declare and backward."""

from .backward import latest_pass
from .declare import REGISTRY, Op, Rule, op
from .graph import Array, GraphError, Node, Shape
from .mode import Mode, Observer, current_mode, no_grad, observing
from .tensor import Tensor

__all__ = [
    "REGISTRY",
    "Array",
    "GraphError",
    "Mode",
    "Node",
    "Observer",
    "Op",
    "Rule",
    "Shape",
    "Tensor",
    "current_mode",
    "latest_pass",
    "no_grad",
    "observing",
    "op",
]
