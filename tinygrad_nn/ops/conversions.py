"""Conversions of a Tensor to arrays, numbers and text. A tracked Tensor must be converted explicitly."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import Array, Tensor, is_on_gpu, is_recording, plain, read_only
from ..trees import map_leaves

# By the module whose function asked for a plain array. The first that fits is used.
REPAIRS = {
    "numpy.lib._index_tricks": "Write np.concatenate([t, u]) for np.r_[t, u], and np.column_stack for np.c_.",
    "numpy._core.fromnumeric": "Join the list into one tensor first. Write np.sum(np.stack([t, u])).",
    "numpy.testing": "Write t.numpy() to compare its values.",
    "pandas": "Write table.to_numpy() @ t instead of table @ t, or pass t.numpy().",
    "matplotlib": "Write t.numpy() to plot its values, and keep a loss as loss.item().",
    "scipy.special": "Write tn.logsumexp, tn.softmax and so on: only SciPy's ufuncs take Tensors.",
    "scipy.stats": "Write the formula with the functions of NumPy and scipy.special.",
    "scipy.sparse": "Write S.toarray() @ t, or declare S @ t with @tn.op(t=lambda g, S: S.T @ g).",
    "scipy": "Write it with NumPy's functions (np.linalg for scipy.linalg), or declare it with @tn.op.",
}
# Which module of the given packages has called us. Only capture/ may read the stack, so it sets this.
calling_module: Callable[[tuple[str, ...]], str] | None = None


def on_host(array: Array) -> Array:
    return array.get() if is_on_gpu(array) else array


def host_values(x: Array) -> Array:
    """The numbers in a Tensor or an array, as a NumPy array for reading only. None stays None."""
    return None if x is None else np.asarray(on_host(plain(x)))


def revealed(tensor: Tensor, route: str) -> Array:
    """The values, or an interpreter's tracer for them, for a route that loses no gradient."""
    tracer = tensor._reveal(route)
    return tensor._read() if tracer is None else tracer


def holds(condition: Array) -> bool:
    """`bool(condition)`, for a check by the library itself. `jit` repeats the check on each call.

    Under `vmap` it is true if the condition is for any example, so the condition must describe the exception.
    """
    return bool(revealed(condition, "a check") if isinstance(condition, Tensor) else condition)


def repair_for_caller() -> str | None:
    """What to write for the library's function that the user called, if it is one of those in REPAIRS."""
    called = calling_module(("numpy.", "scipy.", "matplotlib.", "pandas.")) if calling_module else ""
    return next((repair for home, repair in REPAIRS.items() if called.startswith(home)), None)


def numpy(tensor: Tensor) -> Array:
    tracer = tensor._reveal("numpy")
    return np.array(on_host(tensor._read())) if tracer is None else tracer


def item(tensor: Tensor, *position: Any) -> Any:
    if tensor._array.size != 1 and not position:
        raise ValueError(f"item() needs one value, and this tensor has shape {tensor.shape}. Write .numpy().")
    if (tracer := tensor._reveal("item")) is not None:
        return tracer
    values = tensor._array if tensor._settled else tensor._read()
    return on_host(values).item(*position) if position else values.item()


def tolist(tensor: Tensor) -> Any:
    return tensor._leave("tolist()", "Write t.numpy().tolist() if no gradient is needed.").tolist()


def to_array(tensor: Tensor, dtype: Any = None, copy: bool | None = None) -> Array:
    if copy is False:
        raise ValueError("A Tensor gives NumPy only copies. To share its memory, write t.data.")
    repair = repair_for_caller() if tensor.requires_grad else None
    return np.array(on_host(tensor._leave("Conversion to an array", repair)), dtype)


def to_float(tensor: Tensor) -> float:
    if tensor.size != 1:
        raise TypeError(f"float() needs one value, and this tensor has shape {tensor.shape}.")
    return float(tensor._leave("Conversion to a float").item())


def to_index(tensor: Tensor) -> int:
    return operator.index(on_host(revealed(tensor, "an index")))


def to_text(tensor: Tensor) -> str:
    text = np.array2string(host_values(revealed(tensor, "text")), separator=", ", prefix="Tensor(")
    if tensor.dtype.name not in ("float64", "int64", "bool"):
        text += f", dtype={tensor.dtype}"
    if tensor.device != "cpu":
        text += f", device={tensor.device!r}"
    if tensor.requires_grad:
        text += ", requires_grad=True"
    if tensor.name is not None:
        text += f", name={tensor.name!r}"
    return f"Tensor({text})"


def to_format(tensor: Tensor, spec: str) -> str:
    if not spec:
        return to_text(tensor)
    values = host_values(revealed(tensor, "text"))
    if values.size == 1:
        return format(values.item(), spec)
    return np.array2string(values, separator=", ", formatter={"all": lambda value: format(value, spec)})


def restore(kind: type[Tensor], values: Array, requires_grad: bool, name: str | None, grad: Array) -> Tensor:
    tensor = object.__new__(kind)
    Tensor.__init__(tensor, values, requires_grad, name=name)
    tensor.grad = grad
    return tensor


def to_pickle(tensor: Tensor) -> tuple[Any, ...]:
    computed = tensor._is_computed()
    values = tensor._leave("Pickling") if computed else revealed(tensor, "pickle")
    return restore, (type(tensor), values, tensor.requires_grad and not computed, tensor.name, tensor.grad)


def duplicate(tensor: Tensor) -> Tensor:
    """A leaf is copied to a new leaf of its class, so that models can be copied, frozen ones too.

    A computed tensor's copy stays in the graph, and an untracked one's in a recording.
    """
    is_recorded = is_recording() and not tensor.requires_grad
    if not (tensor._is_computed() or is_recorded):
        return restore(*to_pickle(tensor)[1])
    copied = tensor.copy()
    copied.name = tensor.name
    return copied


def outside_the_graph(function: Any, name: str, args: Any, kwargs: Any, has_gradient: bool = True) -> Any:
    """Runs a NumPy function that has no rule on the plain values, on the host."""

    def unwrapped(x: Any) -> Any:
        if isinstance(x, Tensor):
            try:
                x = x._leave(name) if has_gradient else revealed(x, name)
            except TypeError:
                raise TypeError(
                    f"{name} has no gradient rule, so it would take a tracked tensor out of the graph. Write "
                    "it with other ops, declare it with @tn.op, or pass t.detach() if it needs no gradient."
                ) from None
        elif not is_on_gpu(x):
            return x
        return x if name.endswith("_memory") else read_only(on_host(x))  # a copy would share no memory

    try:
        return function(*map_leaves(unwrapped, args), **map_leaves(unwrapped, kwargs))
    except ValueError as error:
        if "read-only" in str(error):
            error.add_note(f"{name} cannot write to a Tensor. Write t[index] = values.")
        raise
