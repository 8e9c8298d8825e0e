"""One call of a function, kept so that vector-Jacobian products (VJPs) can be taken through it."""

import weakref
from typing import Any

import numpy as np

from ..engine import (
    WEIGHTS_REPAIR,
    Array,
    Function,
    GraphError,
    Node,
    Rule,
    Tensor,
    ancestors,
    as_tensor,
    backpropagate,
    current_mode,
    differentiated,
    is_float,
    is_recording,
    new_array,
    op_of,
    owner_of,
    plain,
    tracking,
    wrap,
)
from ..ops import conversions
from ..ops.elementwise import identity
from ..trees import leaves, map_leaves
from .modules import without_modules


class Trace:
    """One call of `f` on tracers for its arguments, and the graph that the call built.

    A trace is *nested* if it depends on a tracked Tensor from outside, as in `grad(grad(f))`. Its backward
    passes then run on Tensors, so that they can be differentiated in turn.
    """

    def __init__(self, f: Function, args: Any, has_aux: bool = False) -> None:
        outer = current_mode()
        f, args = without_modules(f, args)
        self.args = args
        self.nested = False
        self.own_leaves: list[Tensor] = []
        with tracking(True):
            inputs = map_leaves(self.tracer_for, args)
            self.inputs = {x._node: x._array for x in leaves(inputs)}
            token = differentiated.set(differentiated.get().union(self.inputs))
            try:
                result = f(*inputs)
                if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
                    raise TypeError("With has_aux=True, the function must return a pair: (result, aux).")
                result, *aux = result if has_aux else [result]
                self.result = map_leaves(as_tensor, result)
                self.outputs = leaves(self.result)
                self.require_use_through_arguments()
            finally:
                differentiated.reset(token)
                for leaf in self.own_leaves:  # from now on they make no other call a nested one
                    leaf._point_at(None)
        if not self.outputs:
            raise TypeError("The function returned nothing to differentiate. Is a `return` missing?")
        self.within = self.nodes_between([y for y in leaves([self.outputs, aux]) if isinstance(y, Tensor)])
        self.nested = self.nested and outer.tracking and not is_called_by_an_optimiser()
        self.on_tensors = self.nested or is_recording()
        self.aux = map_leaves(lambda x: self.release(x) if isinstance(x, Tensor) else x, aux)

    def with_aux(self, result: Array) -> Array:
        return (result, *self.aux) if self.aux else result

    def tracer_for(self, x: Any) -> Tensor:
        """Returns a tracked Tensor with x's values and a node of its own, where backward passes stop."""
        if isinstance(x, Tensor) and x.requires_grad:
            self.nested = True
            return identity(x)
        if isinstance(x, Tensor):
            # A frozen parameter is tracked during the call, so that a use through its module can be seen.
            floats = x if is_float(x) else x.astype(np.float64)
            leaf = x if floats._is_parameter else wrap(floats._read())
            leaf._point_at(Node(None, leaf._array, (), []))
        else:
            leaf = Tensor(x, requires_grad=True)
        self.own_leaves.append(leaf)
        return identity(leaf)

    def nodes_between(self, outputs: list[Array]) -> set[Node]:
        """Returns the nodes between inputs and outputs. A leaf that a Tensor owns makes the trace nested."""
        within = set(self.inputs)
        start = max((node.order for node in within), default=0)
        reached = {y._node for y in outputs if y.requires_grad} - within
        stack = list(reached)
        only_ours = True
        while stack:
            node = stack.pop()
            if not node.edges:
                only_ours = False
                self.nested |= node.edges is None or owner_of(node) is not None
                # If it was freed inside f, the backward pass raises the error.
                if node.edges is None and node.order < start:
                    within.add(node)
            elif node.order < start or not self.nested:
                for parent, _, _ in node.edges:
                    if parent not in reached and parent not in within:
                        reached.add(parent)
                        stack.append(parent)
        self.has_others = self.nested or not only_ours  # the graph has parts that a pass must not enter
        if not self.has_others:
            return within | reached
        for node in sorted(reached, key=lambda node: -node.order):
            if any(parent in within for parent, _, _ in node.edges or ()):
                within.add(node)
        return within

    def require_use_through_arguments(self) -> None:
        """Refuses a function that reads one of its arguments from a module or a closure instead."""
        if not (self.nested or any(leaf._is_parameter for leaf in self.own_leaves)):
            return
        start = min((node.order for node in self.inputs), default=0)  # the newest argument's
        used = ancestors([y._node for y in self.outputs if y.requires_grad], start)
        for argument in self.inputs:
            leaf = argument
            # Go back through the enclosing calls and, from an unused argument, through slices too.
            while (
                leaf.op
                and leaf.edges
                and (leaf.op is op_of(identity) or (leaf.op.linear and argument not in used))
            ):
                leaf = leaf.edges[0][0]
            if leaf.op is None and leaf in used and (argument not in used or is_parameter(leaf)):
                raise GraphError(
                    "The function reads one of its arguments directly, from a module or a closure, and the "
                    f"gradient would miss that use. {WEIGHTS_REPAIR} If that use should count as a "
                    "constant, pass a copy of the values: p.numpy()."
                )

    def vjp(self, output: Tensor, seed: Array, retain_graph: bool = True) -> list[Array]:
        """Returns the gradient of each input, given that of one output."""
        return self.vjp_of_all([(output, seed)], retain_graph)

    def vjp_of_all(self, given: list[tuple[Tensor, Array]], retain_graph: bool = True) -> list[Array]:
        """Returns the gradient of each input, in one pass, given pairs of an output and its gradient."""
        found: dict[Node, Array] = {}
        starts: list[tuple[Any, Array]] = [(y._node, seed) for y, seed in given if y._node in self.within]
        if starts:
            is_tracked = self.nested or any(isinstance(g, Tensor) and g.requires_grad for _, g in starts)
            is_tracked &= current_mode().tracking
            convert = as_tensor if is_tracked or self.nested or is_recording() else plain
            root, seed = joined([(node, convert(seed)) for node, seed in starts])
            for node in self.inputs:
                node.owner = node.owner or NOBODY
            with tracking(is_tracked):
                found = backpropagate(
                    root, seed, retain_graph or self.nested, self.within if self.has_others else None
                )
        return [found[node] if node in found else np.zeros_like(x) for node, x in self.inputs.items()]

    def release(self, x: Array, tracked_seed: bool = False) -> Array:
        """Returns x for the caller: as a Tensor if an outer graph needs it, and otherwise as a new array."""
        if isinstance(x, Tensor):
            if x.requires_grad and (self.nested or tracked_seed):
                return x
            if (tracer := x._reveal("result")) is not None:
                return tracer
            x = x._read()
        return new_array(x)


NOBODY: Any = weakref.ref(wrap(None))  # an owner that is gone: the gradient is found, and fills no .grad

HAND_OVER = Rule("x", lambda g, seed: seed, ("seed",))


def joined(starts: list[tuple[Node, Array]]) -> tuple[Node, Array]:
    """Returns the root of a backward pass and its seed. Several roots are joined under a new node."""
    if len(starts) == 1:
        return starts[0]
    edges = [(node, HAND_OVER, (seed,)) for node, seed in starts]
    return Node(op_of(identity), np.zeros(()), (None,), edges), starts[0][1]


def is_called_by_an_optimiser() -> bool:
    """SciPy's optimisers want plain arrays, even if the function uses a model's tracked parameters."""
    caller = conversions.calling_module
    return not differentiated.get() and bool(caller and caller(("scipy.optimize",)))


def is_parameter(leaf: Node) -> bool:
    owner = owner_of(leaf)
    return owner is not None and owner._is_parameter
