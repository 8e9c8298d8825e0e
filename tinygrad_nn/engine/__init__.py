"""Reverse-mode automatic differentiation. docs/engine.md is a guide to this package.

| to learn how it works, read | job |
| --- | --- |
| tensor | an array that remembers how it was computed |
| graph | the nodes and edges that a forward pass leaves behind |
| declare | `@op`: a function, with one derivative rule for each input |
| calls | what a call of an op does |
| backward | the chain rule |

| these make it safe and quick | job |
| --- | --- |
| storage, buffers | copy-on-write, so that a saved value never changes |
| traversal, masks | which edges a backward pass follows, and what its rules are given |
| accumulation | how `Tensor.backward` fills in `.grad` |
| arguments, user_ops, pytorch_hints | checks on what users pass in, and errors that name the repair |
| sums | accurate sums, and the gradient of broadcasting |
| interpreters, implementations | the two ways by which higher layers take part |
"""

from .accumulation import latest_pass
from .declare import REGISTRY, Op, by_op, op, op_of, ops_of
from .graph import Array, GraphError, Node, Rule, Shape
from .interpreters import Interpreter, Mode, current_mode, interpreting, no_grad
from .tensor import Tensor

__all__ = [
    "REGISTRY",
    "Array",
    "GraphError",
    "Interpreter",
    "Mode",
    "Node",
    "Op",
    "Rule",
    "Shape",
    "Tensor",
    "by_op",
    "current_mode",
    "interpreting",
    "latest_pass",
    "no_grad",
    "op",
    "op_of",
    "ops_of",
]
