"""Batching: code that is written for one example runs on many examples at once.

The code is given a tracer: a Tensor that has the shape of one example. The interpreter `Batching` runs each
op that meets a tracer on all the examples, which lie along a new first axis. It does so with ordinary ops,
so outer interpreters and outer gradients need no rules of their own.

The op also runs on the first example alone. That checks its arguments as a loop would, and builds the graph
that a `grad` inside the code follows. The rules of that backward pass meet tracers, and so are batched too.
"""

import gc
import weakref
from functools import partial

import numpy as np

from ..capture.instructions import unmonitored
from ..engine import (
    Array,
    Edge,
    Function,
    GraphError,
    Interpreter,
    Mode,
    Node,
    Op,
    Rule,
    Tensor,
    as_tensor,
    countdown,
    current_mode,
    differentiated,
    plain,
    wrap,
)
from ..ops.conversions import holds, revealed
from ..ops.indexing import getitem
from ..ops.shapes import reshape_op
from ..trees import map_leaves
from .batching_rules import Batch, example, gives_the_shape, in_a_loop, rule_for, with_batch_axis

BRANCH_REPAIR = "Write np.where(condition, a, b), or pass the value with in_axes=None."
OTHER_REPAIR = "Keep to functions that work on Tensors (for array[i], write tn.Tensor(array)[i])."


class Batching(Interpreter):
    """Carries `size` examples through every op that is applied to one of its tracers."""

    wants_tensors = True
    size: int

    def __init__(self) -> None:
        # The key is the id of a tracer's buffer. The weak reference removes the entry when that is freed.
        self.batches: dict[int, tuple[Batch, weakref.ref[Array]]] = {}
        self.start = next(countdown)
        self.outer_gradients = differentiated.get()
        self.from_outside: set[Node] = set()  # the new nodes that depend on older ones
        self.decomposing: set[Op] = set()
        self.written: dict[int, tuple[weakref.ref[Tensor], Array, Node | None]] = {}  # with what they held

    def tracer(self, examples: Tensor, node: Node | None = None) -> Tensor:
        """Returns a Tensor that represents all the examples, at this node of the first example's graph."""
        buffer = examples._array[0, ...]
        key = id(buffer)
        self.batches[key] = Batch(examples), weakref.ref(buffer, partial(self.batches.pop, key))
        return wrap_result(buffer, node)

    def enter(self, examples: Tensor) -> Tensor:
        """Returns a tracer for the examples."""
        with Mode(current_mode().tracking, None):
            return self.tracer(examples, examples._node and getitem(examples, 0)._node)

    def is_outside(self, node: Node) -> bool:
        return node.order > self.start or node in self.from_outside

    def operand(self, x: Array) -> Batch | Array:
        """Returns the Batch that a tracer represents. Only an outer gradient is tracked from here on."""
        if not isinstance(x, Tensor):
            return x
        if entry := self.batches.get(id(x._array if x._settled else x._read())):
            batch = entry[0]
            return Batch(wrap(batch.examples._array)) if batch.examples._node and not x._node else batch
        return wrap(x._array) if x._node and not self.is_outside(x._node) else x

    def call(self, op: Op, args: tuple[Array, ...]) -> Array:
        operands = tuple(map(self.operand, args))
        is_tracking = current_mode().tracking
        with Mode(is_tracking, self.outer):
            if op.random:  # each example gets a draw of its own
                return self.tracer(as_tensor(op(with_batch_axis(operands[0], self.size))))
            if Batch not in map(type, operands[op.reads_only_shape :]):
                return self.unbatched(op(*(example(operands, 0) if op.reads_only_shape else args)))
            rule = rule_for(op, operands)
            # With no graph to build, the first example is needed only to check arguments and to give a shape.
            builds_graph = is_tracking and any(getattr(x, "_node", None) for x in args)
            if rule and not builds_graph and gives_the_shape(op, operands):
                try:
                    return self.tracer(rule(op, self.size, *operands))
                except (ValueError, IndexError):
                    pass  # the first example raises it again, with the shapes that the user knows
            with Mode(is_tracking, None):
                first = op(*args)
            examples = None if rule else self.decompose(op, args)
            if examples is None:
                examples = (rule or in_a_loop)(op, self.size, *operands)
            if examples.shape != (shape := (self.size, *first.shape)):
                examples = reshape_op(examples, shape)
        return self.tracer(examples, first._node)

    def unbatched(self, result: Array) -> Array:
        """Returns a result that all the examples share, and notes whether an outer gradient depends on it."""
        node = getattr(result, "_node", None)
        if node and any(self.is_outside(parent) for parent, _, _ in node.edges):
            self.from_outside.add(node)
        return result

    def decompose(self, op: Op, args: tuple[Array, ...]) -> Tensor | None:
        """Batches the ops that a forward pass is made of. It returns None if the pass needs real arrays."""
        if not op.is_builtin or op in self.decomposing:  # a user's rule may differ from that pass's gradient
            return None
        self.decomposing.add(op)
        try:
            with Mode(current_mode().tracking, self):
                result = op.invoke(op.forward, args)
            return self.operand(result[0] if op.residuals else result).examples
        except Exception:
            return None
        finally:
            self.decomposing.remove(op)

    def apply_rule(self, rule: Function, args: tuple[Array, ...]) -> Array:
        """A user's rule may need real arrays, so it runs in a loop, unless an inner `grad` follows it."""
        if differentiated.get() != self.outer_gradients:
            return rule(*args)

        def for_one_example(*args: Array) -> Tensor:
            if interpreter := current_mode().interpreter:
                return as_tensor(interpreter.apply_rule(rule, args))
            return as_tensor(rule(*(args if current_mode().tracking else map_leaves(plain, args))))

        operands = map_leaves(self.operand, args)
        with self.below():
            return self.enter(in_a_loop(for_one_example, self.size, *operands))

    def reveal(self, tensor: Tensor, route: str) -> Array:
        batch = self.operand(tensor)
        if type(batch) is not Batch:
            return super().reveal(tensor, route)
        if route in ("numpy", "result", "data") or (route == "Tensor()" and not tensor.requires_grad):
            return wrap(tensor._array)
        with self.below():
            if route == "a check":
                return np.bool_(holds(batch.examples.any()))
            if route == "text":
                return revealed(batch.examples, route)
        raise GraphError(
            f"Under vmap this value differs from example to example, and {route} needs a single one. "
            + (BRANCH_REPAIR if route == "a branch" else OTHER_REPAIR)
        )

    def write(self, tensor: Tensor) -> None:
        super().write(tensor)
        key = id(tensor)
        reference = weakref.ref(tensor, partial(self.written.pop, key))
        self.written.setdefault(key, (reference, tensor._array, tensor._node))

    def use_grad(self, tensor: Tensor, replacing: bool) -> None:
        raise GraphError("Under vmap, .grad cannot hold each example's gradient. Write tn.vmap(tn.grad(f)).")

    def has_left_traces(self) -> bool:
        """Whether a tracer, or a tensor that was written to, is still alive."""
        if self.batches or self.written:  # perhaps only in a cycle of references
            unmonitored(gc.collect)
        return bool(self.batches or self.written)

    def undo_writes(self) -> None:
        for reference, array, node in list(self.written.values()):
            if (tensor := reference()) is not None:
                tensor._array = array
                tensor._point_at(node)


def wrap_result(buffer: Array, node: Node | None) -> Tensor:
    """Returns a Tensor at the node. Its rules then find this buffer where they have saved the result."""
    if node and node.edges:
        node.edges = [with_result(buffer, *edge) if "out" in edge[1].saves else edge for edge in node.edges]
    return wrap(buffer, node)


def with_result(result: Array, parent: Node, rule: Rule, saved: tuple[Array, ...]) -> Edge:
    place = rule.saves.index("out")
    return parent, rule, (*saved[:place], result, *saved[place + 1 :])
