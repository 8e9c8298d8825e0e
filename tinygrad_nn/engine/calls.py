"""What happens when an op is called: unwrap the Tensors, compute, and add a node to the graph.

A loop over `*args` would double the cost of a small op. So, as `dataclasses` writes `__init__`, each
op gets the template below written out for its own parameters, when it is first called.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .buffers import IMMUTABLE, TWO_DEVICES, is_array, real_array, snapshot
from .graph import Array, Edge, Node
from .mode import current_mode
from .tensor import Tensor, wrap

if TYPE_CHECKING:
    from .declare import Op, Rule

CALL = """
def call{signature}:
    _mode = _current_mode()
    if _mode.observer is not None:
        return _mode.observer.call(_op, ({arguments}))
    {unwrap}
    try:
        {results} = _forward({values})
    except (ValueError, TypeError) as _error:
        return _op(*_recover(_error, _op, ({arguments})))
    _edges = ()
    {add_edges}
    if not _edges:
        return _untracked(_out, ({arguments}))
    _node = _Node(_op, _out, ({inputs}), _edges)
    if _node.dtype.kind != "f":  # whole numbers have no slope
        return _wrap(_real_array(_out))
    _result = _new(_Tensor)  # wrap(), written out
    _result._array, _result._node, _result._settled = _out, _node, True
    return _result
"""
UNWRAP = """
    if type({x}) in _IMMUTABLE:
        _{x}_value, _{x}_node = {x}, None
    elif isinstance({x}, _Tensor):
        _{x}_value, _{x}_node = {x}._array if {x}._settled else {x}._read(), {x}._node
    else:
        _{x}_value, _{x}_node = _operand({x}, {is_input}), None"""
UNWRAP_MANY = """
    _{x}_value, _{x}_node = _unwrap_many({x}, {is_input})"""
EDGE = """
    if _{x}_node is not None and _mode.tracking:
        _edges += ((_{x}_node, _{x}_rule, ({kept})),)"""
EDGE_MANY = """
    if any(_{x}_node) and _mode.tracking:
        _edges += _edges_to_many(_{x}_node, _{x}_rule, ({kept}))"""
NO_RULE = """
    if {tracked} and _mode.tracking:
        _no_rule(_op, "{x}")"""
# A Tensor's buffer never changes under a graph, but a caller's array may.
KEEP = "_{x}_value if _{x}_value is not {x} or type({x}) in _IMMUTABLE else _snapshot({x})"
KEEP_MANY = "tuple([_snapshot(_v) if _v is _x else _v for _v, _x in zip(_{x}_value, {x})])"
INPUT = "_{x}_node or ({x} if type({x}) in _IMMUTABLE else _constant({x}))"
INPUT_MANY = "*[_n or _constant(_x) for _n, _x in zip(_{x}_node, {x})]"


def operand(x: Any, is_input: bool) -> Any:
    """Inputs become arrays. Settings, such as `axis`, stay as they are."""
    if not is_input or ((is_array(x) or isinstance(x, np.generic)) and x.dtype.kind in "fiub"):
        return x
    return real_array(x)


def untracked(out: Array, args: tuple[Any, ...]) -> Array:
    for x in args:
        if isinstance(x, Tensor):
            return wrap(out)
    return out


def constant(x: Any) -> Any:
    """How an argument that is not tracked appears among a node's inputs."""
    if not isinstance(x, Tensor):
        return Node(None, x, (), None) if is_array(x) else x
    if x._constant is None:
        x._constant = Node(None, x._array, (), None)
        x._constant.name = x._name
    return x._constant


def unwrap_many(xs: tuple[Any, ...], is_input: bool) -> tuple[list[Any], list[Node | None]]:
    values, nodes = [], []
    for x in xs:
        is_tensor = type(x) is not int and isinstance(x, Tensor)
        values.append(x._read() if is_tensor else operand(x, is_input))
        nodes.append(x._node if is_tensor else None)
    return values, nodes


def edges_to_many(nodes: list[Node | None], rule: Rule, kept: tuple[Any, ...]) -> tuple[Edge, ...]:
    def told(position: int) -> tuple[Any, ...]:
        return tuple(
            [position if need == "position" else k for need, k in zip(rule.needs, kept, strict=True)]
        )

    return tuple([(node, rule, told(i)) for i, node in enumerate(nodes) if node is not None])


def no_rule(op: Op, name: str) -> None:
    raise TypeError(
        f"{op.name} has no rule for {name}, which is tracked, so its gradient would be lost. Pass "
        f"{name}.detach(), or declare the op with a rule for it ({name}=None if it has no gradient)."
    )


def recover(error: Exception, op: Op, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Arguments to try again with, if plain arrays need only follow the rest to a GPU. Else it raises."""
    arrays = [x._array if isinstance(x, Tensor) else x for x in args if isinstance(x, Tensor) or is_array(x)]
    shapes = " and ".join(str(x.shape) for x in arrays)
    if on_gpu := [x for x in arrays if is_array(x) and not isinstance(x, np.ndarray)]:
        if any(isinstance(x, Tensor) and x.device == "cpu" for x in args):
            raise TypeError(f"{op.name} was given {TWO_DEVICES}") from error
        places = op.bind(tuple(range(len(args))))
        inputs = {i for name in op.rules for i in np.atleast_1d(places[name])}
        inputs = set(range(len(args))) if op.elementwise else inputs
        plain = {i for i in inputs if isinstance(args[i], np.ndarray | list | tuple)}
        if plain and any(isinstance(x, Tensor) for x in args):  # or it is some other op's forward pass
            return tuple(np.asarray(x, like=on_gpu[0]) if i in plain else x for i, x in enumerate(args))
    if op.elementwise and "broadcast" in str(error):
        raise ValueError(
            f"{op.name} cannot combine shapes {shapes}. Counting from the right, each pair of sizes must "
            "be equal, or one of them 1. Transpose, add an axis with [:, None], or reduce with keepdims=True."
        ) from None
    error.add_note(f"In {op.name}, given shapes {shapes}.")
    raise error


def write_call(op: Op) -> str:
    """The source of the function that users call."""

    def keep(need: str) -> str:
        if need in op.parameters:
            return (KEEP_MANY if need == op.variadic else KEEP).format(x=need)
        if (x := need.removesuffix("_shape")) in op.parameters:
            return (
                f"tuple(map(_shape, _{x}_value))" if x == op.variadic else f"getattr(_{x}_value, 'shape', ())"
            )
        return "None" if need == "position" else f"_{need}"  # out, or a residual

    unwrap, add_edges, arguments, values, inputs = "", "", "", "", ""
    for x in op.parameters:
        many, rule = x == op.variadic, op.rules.get(x)
        unwrap += (UNWRAP_MANY if many else UNWRAP).format(x=x, is_input=x in op.rules)
        if rule is not None:  # the first input's rule runs last, when it may overwrite g
            kept = "".join(f"{keep(need)}, " for need in rule.needs)
            add_edges = (EDGE_MANY if many else EDGE).format(x=x, kept=kept) + add_edges
        elif x not in op.rules:
            add_edges += NO_RULE.format(x=x, tracked=f"any(_{x}_node)" if many else f"_{x}_node")
        arguments += f"{'*' * many}{x}, "
        values += f"{x}=_{x}_value, " if x in op.keywords else f"{'*' * many}_{x}_value, "
        inputs += (INPUT_MANY if many else INPUT).format(x=x) + ", "
    declared = inspect.signature(op.forward).parameters.values()
    signature = inspect.Signature([p.replace(annotation=p.empty, default=p.empty) for p in declared])
    return CALL.format(results=", _".join(["_out", *op.residuals]), **locals())


HELPERS: tuple[Any, ...] = (operand, unwrap_many, edges_to_many, untracked, constant, no_rule, recover)
HELPERS += (snapshot, real_array, wrap, Tensor, Node, np.shape)
FIRST_CALL = compile("lambda *args, **kwargs: _write()(*args, **kwargs)", "<op>", "eval")


def specialise(op: Op, forward: Callable[..., Any]) -> Callable[..., Any]:
    def write() -> Callable[..., Any]:
        scope.update({f"_{helper.__name__}": helper for helper in HELPERS})
        scope.update({f"_{x}_rule": rule for x, rule in op.rules.items()})
        scope.update(_current_mode=current_mode, _IMMUTABLE=IMMUTABLE, _new=object.__new__)
        exec(compile(write_call(op), f"<op {op.name}>", "exec"), scope)
        function.__defaults__, function.__kwdefaults__ = op.forward.__defaults__, op.forward.__kwdefaults__
        function.__code__ = scope["call"].__code__
        return function

    scope: dict[str, Any] = {"_op": op, "_forward": forward, "_write": write}
    function: Any = functools.update_wrapper(eval(FIRST_CALL, scope), op.forward)
    function.op = op
    return function
