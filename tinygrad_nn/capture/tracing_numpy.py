"""While a function is recorded, it sees a NumPy whose new arrays are Tensors.

`np.zeros(n)[i] = t`, `np.c_[ones, t]` and `float(t)` cannot be intercepted from the Tensor's side, so the
names are replaced in the user's namespaces for the length of the call. Other threads still get arrays.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ..engine import Interpreter, Tensor
from ..ops import find
from ..ops.shapes import with_ndim
from ..trees import leaves, map_leaves
from .places import Place, replacing
from .recorder import interpreters
from .walk import Variables

CONSTRUCTORS = (
    np.zeros,
    np.ones,
    np.empty,
    np.full,
    np.eye,
    np.identity,
    np.zeros_like,
    np.ones_like,
    np.empty_like,
    np.full_like,
)
MATH = ("exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tan", "tanh", "pow", "fabs", "erf")


def holds_tensor(*things: Any) -> bool:
    return any(isinstance(leaf, Tensor) for leaf in leaves(things))


def stack_nested(x: Any) -> Any:
    """Nested lists as one Tensor, or as an array if they hold no Tensor."""
    if isinstance(x, list | tuple):
        return np.stack([stack_nested(part) for part in x]) if holds_tensor(x) else np.array(x)
    return x


def as_array(
    x: Any, dtype: Any = None, *, ndmin: int = 0, copy: bool | None = None, order: Any = None
) -> Any:
    """`np.array` and `np.asarray`, for Tensors."""
    x = stack_nested(x)
    x = with_ndim(x, ndmin) if ndmin > x.ndim else x
    return x.astype(dtype or x.dtype, copy=bool(copy))


class Joiner:
    """`np.c_` or `np.r_`."""

    def __init__(self, original: Any, join: Callable[[list[Any]], Any]) -> None:
        self.original = original
        self.join = join

    def __getitem__(self, parts: Any) -> Any:
        listed = parts if isinstance(parts, tuple) else (parts,)
        if not holds_tensor(listed) or any(isinstance(part, str | slice) for part in listed):
            return self.original[parts]
        return self.join([np.atleast_1d(stack_nested(part)) for part in listed])


class ModuleProxy:
    """A module whose members are `replace(name, member)`."""

    def __init__(self, module: object, replace: Callable[[str, Any], Any]) -> None:
        self._module = module
        self._replace = replace

    def __getattr__(self, name: str) -> Any:
        return self._replace(name, getattr(self._module, name))


def type_proxy(original: type, call: Callable[..., Any]) -> type:
    """A type such as `float` whose calls go to `call`. It still serves as a dtype, and in `isinstance`."""

    class Kind(type):
        dtype = property(lambda _: np.dtype(original))
        __call__ = staticmethod(call)

        def __instancecheck__(cls, x: Any) -> bool:
            return isinstance(x, original)

    return Kind(original.__name__, (), {})


def on_tensors(original: Any, ours: Callable[..., Any]) -> Callable[..., Any]:
    """Ours if it is given a Tensor, and otherwise the original."""
    return lambda *args, **kwargs: (ours if holds_tensor(args[:2]) else original)(*args, **kwargs)


def as_float(x: Tensor) -> Tensor:
    return (x.reshape(()) if x.size == 1 else x) * 1.0


def reducing_lists(original: Callable[..., Any]) -> Callable[..., Any]:
    """A function such as `np.sum` that also takes a list of Tensors."""
    return lambda x, *args, **kwargs: original(stack_nested(x) if holds_tensor(x) else x, *args, **kwargs)


def sum_of_rows(items: Any, /, start: Any = 0) -> Any:
    """Python's `sum`, which takes one step for a Tensor, and not one for each of its rows."""
    return start + items.sum(0) if isinstance(items, Tensor) and items.ndim else sum(items, start)


@functools.cache
def replacements() -> dict[int, Any]:
    """The replacements that any recording can use, by the identity of what each one replaces."""
    ours: dict[Any, Any] = {getattr(math, name): find(name) for name in MATH}
    ours |= dict.fromkeys((np.asarray, np.asanyarray, np.ascontiguousarray), as_array)
    ours[np.array] = functools.partial(as_array, copy=True)
    return {
        **{id(original): on_tensors(original, ours[original]) for original in ours},
        **{id(kind): type_proxy(kind, on_tensors(kind, as_float)) for kind in (float, np.float64)},
        **{
            id(reduce): reducing_lists(reduce)
            for reduce in (np.sum, np.mean, np.max, np.min, np.prod, np.squeeze, np.transpose)
        },
        id(sum): sum_of_rows,
        id(np.c_): Joiner(np.c_, np.column_stack),
        id(np.r_): Joiner(np.r_, np.concatenate),
    }


def constructing(original: Callable[..., Any], interpreter: Interpreter) -> Callable[..., Any]:
    """`np.zeros` or a related function. Its floats are a Tensor wherever the interpreter takes part."""

    def construct(*args: Any, **kwargs: Any) -> Any:
        made = original(*args, **kwargs)
        is_plain = isinstance(made, np.ndarray) and made.dtype.kind == "f"
        return Tensor(made) if is_plain and interpreter in interpreters() else made

    return construct


def replacement(thing: Any, interpreter: Interpreter) -> Any:
    """What the recorded function is given in place of `thing`."""
    if isinstance(thing, ModuleType) and thing.__name__ in ("numpy", "math", "scipy", "scipy.special"):
        return ModuleProxy(thing, lambda _, member: replacement(member, interpreter))
    if any(thing is constructor for constructor in CONSTRUCTORS):
        return constructing(thing, interpreter)
    is_special = isinstance(thing, FunctionType) and str(thing.__module__).startswith("scipy.special")
    if is_special and thing.__name__ in ("softmax", "log_softmax", "logsumexp"):
        ours: Any = find(thing.__name__)  # SciPy's convert their argument at once, and default to every axis
        return on_tensors(thing, lambda x, axis=None, **more: ours(stack_nested(x), axis, **more))
    return replacements().get(id(thing), thing)


def as_tensors(inputs: Any, eager: bool, tracked: bool = False) -> Any:
    """The inputs with a new Tensor for each float and float array and, if `eager`, each integer array."""

    def convert(x: Any) -> Any:
        x = x.numpy() if isinstance(x, Tensor) else x
        if isinstance(x, float | np.floating) or (isinstance(x, np.ndarray) and x.dtype.kind == "f"):
            return Tensor(x, requires_grad=tracked)
        return Tensor(x) if eager and isinstance(x, np.ndarray) and x.dtype.kind in "iub" else x

    return map_leaves(convert, inputs)


def tracing_numpy(
    function: Callable[..., Any], interpreter: Interpreter, arrays: bool
) -> contextlib.AbstractContextManager[None]:
    """A block in which the function's names for NumPy are replaced and, with `arrays`, its arrays too."""

    def hashed(x: Tensor) -> int:
        """A label is a key by its value, as in `set(y)`, and any other Tensor by its identity."""
        is_label = not x.shape and x.dtype.kind in "iub" and interpreter in interpreters()
        return hash(int(x)) if is_label else object.__hash__(x)

    def changes() -> Iterator[tuple[Place, Any]]:
        if arrays:
            yield Place(Tensor, "__hash__", True), hashed
        for place, thing in Variables(function).found:
            is_numbers = arrays and type(thing) is np.ndarray and thing.dtype.kind in "fiub"
            new = Tensor(thing) if is_numbers else replacement(thing, interpreter)
            # Arrays and containers are put back too, since the function may store Tensors in their places.
            if new is not thing or isinstance(thing, np.ndarray | list | dict):
                yield place, new

    return replacing(changes())
