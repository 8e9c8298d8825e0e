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

from .arguments import constant, edges_to_many, no_rule, operand, recover, untracked, unwrap_many
from .buffers import IMMUTABLE, real_array, snapshot
from .graph import Array, Node
from .implementations import LOADERS
from .interpreters import current_mode
from .tensor import Tensor, wrap

if TYPE_CHECKING:
    from .declare import Op

CALL = """
def call{signature}:
    _mode = _current_mode()
    if _mode.interpreter is not None:
        return _mode.interpreter.call(_op, ({arguments}))
    {unwrap}
    _compute = _op.compute
    try:
        {results} = _compute({values})
    except (ValueError, TypeError) as _error:
        return _op(*_recover(_error, _op, ({arguments})))
    _edges = ()
    {add_edges}
    if not _edges:
        return _untracked(_out, ({arguments}))
    _node = _new(_Node)  # Node(...), in two steps that Python runs more quickly
    _init_node(_node, _op, _out, ({inputs}), _edges)
    if _node.dtype.kind != "f":  # integers have no gradient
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
        _edges += ((_{x}_node, _{x}_rule, ({saved})),)"""
EDGE_MANY = """
    if any(_{x}_node) and _mode.tracking:
        _edges += _edges_to_many(_{x}_node, _{x}_rule, ({saved}))"""
NO_RULE = """
    if {tracked} and _mode.tracking:
        _no_rule(_op, "{x}")"""
# A Tensor's buffer never changes under a graph, but a caller's array may.
SAVE = "_{x}_value if _{x}_value is not {x} or type({x}) in _IMMUTABLE else _snapshot({x})"
SAVE_MANY = "tuple([_snapshot(_v) if _v is _x else _v for _v, _x in zip(_{x}_value, {x})])"
INPUT = "_{x}_node or ({x} if type({x}) in _IMMUTABLE else _constant({x}))"
INPUT_MANY = "*[_n or _constant(_x) for _n, _x in zip(_{x}_node, {x})]"


def saved_value(op: Op, name: str) -> str:
    """The source for one of the values that a rule asks for."""
    if name in op.parameters:
        return (SAVE_MANY if name == op.variadic else SAVE).format(x=name)
    if (x := name.removesuffix("_shape")) in op.parameters:
        return f"tuple(map(_shape, _{x}_value))" if x == op.variadic else f"getattr(_{x}_value, 'shape', ())"
    return "None" if name == "position" else f"_{name}"  # out, or a residual


def edge_source(op: Op, x: str) -> str:
    """The source that adds the edge for one parameter, or refuses a tracked value for it."""
    if rule := op.rules.get(x):
        saved = "".join(f"{saved_value(op, name)}, " for name in rule.saves)
        return (EDGE_MANY if x == op.variadic else EDGE).format(x=x, saved=saved)
    tracked = f"any(_{x}_node)" if x == op.variadic else f"_{x}_node"
    return "" if x in op.rules else NO_RULE.format(x=x, tracked=tracked)


def call_source(op: Op) -> str:
    """The source of the function that users call."""
    unwrap = add_edges = arguments = values = inputs = ""
    for x in op.parameters:
        many = x == op.variadic
        unwrap += (UNWRAP_MANY if many else UNWRAP).format(x=x, is_input=x in op.rules)
        add_edges = edge_source(op, x) + add_edges  # the first input's rule runs last, and may overwrite g
        arguments += f"{'*' * many}{x}, "
        values += f"{x}=_{x}_value, " if x in op.keywords else f"{'*' * many}_{x}_value, "
        inputs += (INPUT_MANY if many else INPUT).format(x=x) + ", "
    declared = inspect.signature(op.forward).parameters.values()
    signature = inspect.Signature([p.replace(annotation=p.empty, default=p.empty) for p in declared])
    return CALL.format(results=", _".join(["_out", *op.residuals]), **locals())


FIRST_CALL = compile("lambda *args, **kwargs: _write()(*args, **kwargs)", "<op>", "eval")


def specialise(op: Op) -> Callable[..., Array]:
    """The function that users call. Its code is written on its first call, which keeps imports quick."""

    def write() -> Callable[..., Array]:
        for load in LOADERS:
            load(op)
        scope.update({f"_{x}_rule": rule for x, rule in op.rules.items()})
        scope.update(
            _IMMUTABLE=IMMUTABLE, _Node=Node, _Tensor=Tensor, _constant=constant, _current_mode=current_mode,
            _edges_to_many=edges_to_many, _init_node=Node.__init__, _new=object.__new__, _no_rule=no_rule,
            _operand=operand, _real_array=real_array, _recover=recover, _shape=np.shape, _snapshot=snapshot,
            _untracked=untracked, _unwrap_many=unwrap_many, _wrap=wrap,
        )  # fmt: skip
        exec(compile(call_source(op), f"<op {op.name}>", "exec"), scope)
        function.__defaults__ = op.forward.__defaults__
        function.__kwdefaults__ = op.forward.__kwdefaults__
        function.__code__ = scope["call"].__code__
        return function

    scope: dict[str, Any] = {"_op": op, "_write": write}
    function: Any = functools.update_wrapper(eval(FIRST_CALL, scope), op.forward)
    function.op = op
    return function
