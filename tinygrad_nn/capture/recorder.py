"""The one recorder. It runs the user's code as usual, and notes each op that touches a Tensor."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..engine import Array, Interpreter, Node, Op, Tensor, current_mode, is_array, snapshot, wrap
from ..ir import Program, Step, Value
from .frames import user_line


class Recorder(Interpreter):
    """Builds `program` inside `with interpreting(recorder)`. Backward passes are recorded as ops too.

    A value is known by the identity of its buffer. The recorder holds every buffer, so each write
    makes a new one, and a Value never changes.
    """

    wants_tensors = True

    def __init__(self) -> None:
        self.program = Program()
        self.values: dict[int, tuple[Array, Value]] = {}

    def value_of(self, x: Array) -> Value:
        """The Value that a Tensor or an array holds now. One not seen before has no step."""
        buffer = x._read() if isinstance(x, Tensor) else snapshot(x)
        if id(buffer) not in self.values:
            self.values[id(buffer)] = buffer, self.first_seen(x, buffer)
        value = self.values[id(buffer)][1]
        if isinstance(x, Tensor) and x.name is not None:
            value.name = x.name
        return value

    def first_seen(self, x: Array, buffer: Array) -> Value:
        """Makes the Value for an input or a constant."""
        return Value(buffer)

    def call(self, op: Op, args: tuple[Any, ...]) -> Any:
        if not any(isinstance(arg, Tensor) for arg in args):
            return super().call(op, args)
        recorded = []
        passed = []
        for arg in args:
            if isinstance(arg, Tensor) or is_array(arg):
                value = self.value_of(arg)
                # The op is handed the Value's own buffer, so what its rules save is known again later.
                if getattr(arg, "_array", None) is not value.example:
                    arg = wrap(value.example, getattr(arg, "_node", None))
                recorded.append(value)
            else:
                recorded.append(snapshot(arg))
            passed.append(arg)
        result = super().call(op, tuple(passed))
        saved = result._array
        # An op may return its input, or NumPy's one True, and the result needs an identity of its own. One
        # that an outer interpreter has just given it must stay, since that is how the outer one knows it.
        if self.outer is None or not is_array(saved) or id(saved) in self.values:
            result._array = saved.view() if is_array(saved) else np.array(saved)
        elif result._node is not None:
            saved = saved_result(result._node, saved)
        out = Value(result._array)
        self.values[id(out.example)] = out.example, out
        if not isinstance(saved, np.bool_) and id(saved) not in self.values:
            self.values[id(saved)] = saved, out
        out.step = Step(op, tuple(recorded), out, current_mode().tracking, user_line())
        self.program.steps.append(out.step)
        return result


def saved_result(node: Node, default: Array) -> Array:
    """The buffer under which the node's rules have saved its value, if they have."""
    for _, rule, saved in node.edges or ():
        if "out" in rule.saves:
            return saved[rule.saves.index("out")]
    return default


def interpreters() -> Iterator[Interpreter]:
    """The stack of interpreters, innermost first."""
    interpreter = current_mode().interpreter
    while interpreter is not None:
        yield interpreter
        interpreter = interpreter.outer
