"""Whether ops are tracked, and who is watching them. Both are local to a thread."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .declare import Op
    from .graph import Array, Node
    from .tensor import Tensor


class Observer:
    """Sees what the engine does inside `with observing(it)`. The layers above come in by this door."""

    wants_tensors = False  # run the rules on Tensors, so that the backward pass is seen as ops too

    def call(self, op: Op, args: tuple[Any, ...]) -> Any:
        """Stands in for every op."""
        with Mode(current_mode().tracking, None):
            return op(*args)

    def reveal(self, tensor: Tensor, route: str) -> Any:
        """Values are about to leave by `route`, such as "item". Returns None, or a stand-in for them."""

    def write(self, tensor: Tensor) -> None:
        """The tensor's values are about to change."""

    def use_grad(self, tensor: Tensor, replacing: bool) -> None:
        """The tensor's .grad is about to be read, or replaced."""

    def pulled(self, node: Node, parent: Node, gradient: Array) -> None:
        """One of the node's rules has made this gradient for `parent`."""


class Mode:
    """How ops run inside a `with` block."""

    __slots__ = ("_token", "observer", "tracking")

    def __init__(self, tracking: bool, observer: Observer | None) -> None:
        self.tracking, self.observer = tracking, observer

    def __enter__(self) -> None:
        self._token = _mode.set(self)

    def __exit__(self, *exception: object) -> None:
        _mode.reset(self._token)


_mode = ContextVar("mode", default=Mode(True, None))  # noqa: B039 (never changed)
current_mode = _mode.get
# The arguments of the calls of `grad` and related functions that are running now.
differentiated: ContextVar[frozenset[Node]] = ContextVar("differentiated", default=frozenset())


def tracking(on: bool) -> Mode:
    return Mode(on, current_mode().observer)


def observing(observer: Observer | None) -> Mode:
    return Mode(current_mode().tracking, observer)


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

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def untracked(*args: Any, **kwargs: Any) -> Any:
            with tracking(False):
                return function(*args, **kwargs)

        return untracked
