"""Whether ops are tracked, and the stack of interpreters that they go through. Both are local to a thread."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, cast

from .implementations import F

if TYPE_CHECKING:
    from .declare import Op
    from .graph import Array, Node
    from .tensor import Tensor


class Interpreter:
    """Sees what the engine does inside `with interpreting(it)`, and may give ops another meaning.

    Interpreters form a stack, with the innermost block on top. Each method here passes its event on to the
    next interpreter down, so an override that calls `super()` hides nothing from the outer ones.
    """

    outer: Interpreter | None = None
    wants_tensors = False  # the rules run on Tensors, so that it sees the backward pass as ops too
    watches_gradients = False  # it, or an outer one, wants `on_gradient` to be called
    loop_compiler: Callable[..., Array] | None = None  # makes what `scan` calls in place of its steps

    def below(self) -> Mode:
        """A block in which only the interpreters outside this one take part."""
        return Mode(current_mode().tracking, self.outer)

    def call(self, op: Op, args: tuple[Array, ...]) -> Array:
        """Runs in place of every op."""
        with self.below():
            return op(*args)

    def apply_rule(self, rule: Callable[..., Array], args: tuple[Array, ...]) -> Array:
        """Runs in place of every rule that a user wrote. Only the innermost interpreter is asked."""
        return rule(*args)

    def reveal(self, tensor: Tensor, route: str) -> Array:
        """Values are about to leave by `route`, such as "item". Returns None, or a tracer to give instead."""
        with self.below():
            return tensor._reveal(route)

    def write(self, tensor: Tensor) -> None:
        """The tensor's values are about to change."""
        if self.outer:
            self.outer.write(tensor)

    def use_grad(self, tensor: Tensor, replacing: bool) -> None:
        """The tensor's .grad is about to be read, or replaced."""
        if self.outer:
            self.outer.use_grad(tensor, replacing)

    def use_unit_axes(self, tensor: Tensor) -> None:
        """The next result's shape depends on which of the tensor's axes have size 1, as for `squeeze()`."""
        if self.outer:
            self.outer.use_unit_axes(tensor)

    def on_gradient(self, node: Node, parent: Node, gradient: Array) -> None:
        """One of the node's rules has made this gradient for `parent`."""
        if self.outer:
            self.outer.on_gradient(node, parent, gradient)


class Mode:
    """How ops run inside a `with` block. `Mode(True, None)` starts an empty stack, for work of our own."""

    __slots__ = ("_token", "interpreter", "tracking")

    def __init__(self, tracking: bool, interpreter: Interpreter | None) -> None:
        self.tracking = tracking
        self.interpreter = interpreter

    def __enter__(self) -> None:
        self._token = _mode.set(self)

    def __exit__(self, *exception: object) -> None:
        _mode.reset(self._token)


_mode = ContextVar("mode", default=Mode(True, None))  # noqa: B039 (never changed)
current_mode = _mode.get
# The arguments of the calls of `grad` and related functions that are running now.
differentiated: ContextVar[frozenset[Node]] = ContextVar("differentiated", default=frozenset())


def tracking(on: bool) -> Mode:
    return Mode(on, current_mode().interpreter)


def interpreting(interpreter: Interpreter) -> Mode:
    """A block in which the interpreter is on top of the stack."""
    interpreter.outer = outer = current_mode().interpreter
    if outer:
        interpreter.wants_tensors |= outer.wants_tensors
        interpreter.watches_gradients |= outer.watches_gradients
    return Mode(current_mode().tracking, interpreter)


def is_recording() -> bool:
    """Whether an interpreter wants to see the backward pass as ops, as those of `jit` and `explain` do."""
    interpreter = current_mode().interpreter
    return interpreter is not None and interpreter.wants_tensors


class no_grad:
    """Builds no graph inside a `with` block or a decorated function, in this thread alone.

    >>> w = tn.Tensor(1.0, requires_grad=True)
    >>> with tn.no_grad():
    ...     (w * 2).requires_grad
    False
    """

    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        self = super().__new__(cls)
        return self if function is None else self(function)

    def __enter__(self) -> None:
        self._entered: list[Mode] = [*getattr(self, "_entered", ()), tracking(False)]
        self._entered[-1].__enter__()

    def __exit__(self, *exception: object) -> None:
        self._entered.pop().__exit__()

    def __call__(self, function: F) -> F:
        @functools.wraps(function)
        def untracked(*args: Any, **kwargs: Any) -> Any:
            with tracking(False):
                return function(*args, **kwargs)

        return cast(F, untracked)
