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

# `name as name` tells type checkers that the name is exported.
# ruff: noqa: I001
from .accumulation import latest_pass as latest_pass, seed_for as seed_for
from .arguments import as_tensor as as_tensor, buffer_of as buffer_of, handle as handle
from .backward import backpropagate as backpropagate
from .buffers import (
    are_alike as are_alike,
    beside as beside,
    is_array as is_array,
    is_float as is_float,
    is_numpy as is_numpy,
    is_on_gpu as is_on_gpu,
    is_private as is_private,
    new_array as new_array,
    owns_gpu_memory as owns_gpu_memory,
    read_only as read_only,
    real_array as real_array,
    snapshot as snapshot,
)
from .declare import (
    Function as Function,
    Op as Op,
    REGISTRY as REGISTRY,
    by_op as by_op,
    op as op,
    op_of as op_of,
    ops_of as ops_of,
)
from .graph import (
    Array as Array,
    Axis as Axis,
    Edge as Edge,
    GraphError as GraphError,
    Node as Node,
    Rule as Rule,
    SMALL as SMALL,
    Shape as Shape,
    countdown as countdown,
)
from .implementations import (
    F as F,
    LOADERS as LOADERS,
    Replaceable as Replaceable,
    replaceable as replaceable,
)
from .interpreters import (
    Interpreter as Interpreter,
    Mode as Mode,
    current_mode as current_mode,
    differentiated as differentiated,
    interpreting as interpreting,
    is_recording as is_recording,
    no_grad as no_grad,
    tracking as tracking,
)
from .storage import (
    WEIGHTS_REPAIR as WEIGHTS_REPAIR,
    ancestors as ancestors,
    owner_of as owner_of,
    plain as plain,
    require_constant as require_constant,
)
from .sums import (
    HALF as HALF,
    add_up as add_up,
    axes_of as axes_of,
    count as count,
    in_float32 as in_float32,
    shape_with_ones as shape_with_ones,
    squeezed as squeezed,
    unbroadcast as unbroadcast,
)
from .tensor import Tensor as Tensor, wrap as wrap
