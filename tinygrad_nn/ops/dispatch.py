"""How NumPy's and SciPy's functions reach the ops when one of their arguments is a Tensor."""

import functools
import inspect
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..engine import Array, Tensor, as_tensor
from .conversions import outside_the_graph
from .devices import load_cupy
from .elementwise import astype, where_op
from .table import FUNCTIONS, Function, find
from .views import check_writable, store

# Their results change only in steps, so no gradient is lost when they run on the plain values.
WITHOUT_GRADIENT = {
    "allclose", "argwhere", "array2string", "array_equal", "array_equiv",
    "array_repr", "array_str", "can_cast", "count_nonzero", "digitize", "flatnonzero", "isclose", "iscomplex",
    "iscomplexobj", "isin", "isneginf", "isposinf", "isreal", "isrealobj", "lexsort", "linalg.matrix_rank",
    "may_share_memory", "nanargmax", "nanargmin", "nonzero", "shares_memory", "signbit",
}  # fmt: skip
TAKE_LIKE = {"arange", "array", "asarray", "empty", "eye", "full", "identity", "ones", "tri", "zeros"}


@functools.cache
def required(function: Function) -> list[str]:
    """The names of its leading parameters, which have no default."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # older NumPy gives its C functions no signature
        return []
    return [p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]


def array_function(tensor: Tensor, function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
    if name in TAKE_LIKE:  # a plain array, where the tensor lives
        kwargs.pop("device", None)  # NumPy adds it to some calls, and CuPy takes no such keyword
        return getattr(np if tensor.device == "cpu" else load_cupy(), name)(*args, **kwargs)
    ours = find(name)
    if ours is None:
        return outside_the_graph(function, f"np.{name}", args, kwargs, name not in WITHOUT_GRADIENT)
    while kwargs and len(args) < len(names := required(function)) and names[len(args)] in kwargs:
        args += (kwargs.pop(names[len(args)]),)  # NumPy's names for the arrays differ from ours
    if "out" in kwargs:
        return deliver(kwargs.pop("out"), ours(*args, **kwargs))
    return ours(*args, **kwargs)


def array_ufunc(ufunc: np.ufunc, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    ours = FUNCTIONS.get(name) or find(name)
    if ours is None:
        return outside_the_graph(getattr(ufunc, method), name, args, kwargs, name not in WITHOUT_GRADIENT)
    if not kwargs:
        return ours(*args)
    outs = kwargs.pop("out", (None,) * ufunc.nout)
    if method != "__call__":
        return deliver(outs[0], ours(*args, **kwargs))
    results = call_ufunc(ufunc, ours, args, outs, **kwargs)
    return results[0] if ufunc.nout == 1 else tuple(results)


def call_ufunc(
    ufunc: np.ufunc,
    ours: Function,
    args: Any,
    outs: Any,
    dtype: DTypeLike | None = None,
    where: Array = True,
    **keywords: Any,
) -> list[Array]:
    """A call with the keywords that all ufuncs share: `out`, `dtype` and `where`."""
    if dtype is not None:
        args = cast_for_result(ufunc, args, dtype)
    if where is not True:
        if any(out is None for out in outs):
            raise TypeError(f"{ufunc.__name__} with where= needs out=, to give the other entries.")
        # The entries that are left out are replaced by ones, so that those raise no warning in either pass.
        args = [where_op(where, x, True) if np.ndim(x) else x for x in args]
    results = ours(*args, **keywords) if ufunc.nout > 1 else [ours(*args, **keywords)]
    if where is not True:
        results = [where_op(where, result, out) for result, out in zip(results, outs, strict=True)]
    return list(map(deliver, outs, results))


def cast_for_result(ufunc: np.ufunc, args: Any, dtype: DTypeLike | None) -> list[Array]:
    """Casts the inputs as NumPy does for a result of this dtype. Those of a comparison are not changed."""
    args = [x if hasattr(x, "dtype") or type(x) in (int, float) else np.asarray(x) for x in args]
    given = [getattr(x, "dtype", type(x)) for x in args] + [None] * ufunc.nout
    wanted = [None] * ufunc.nin + [np.dtype(dtype)] * ufunc.nout
    needed = ufunc.resolve_dtypes(tuple(given), signature=tuple(wanted))
    return list(map(astype, args, needed))


def deliver(out: Any, result: Array) -> Array:
    if out is None:
        return result
    if isinstance(out, Tensor):
        check_writable(out)
        return store(out, as_tensor(result))
    if isinstance(result, Tensor):
        repair = (
            "Write array = array + t instead of array += t, or start from a Tensor such as tn.zeros(...)."
        )
        result = result._leave("Writing into an array", repair)
    np.copyto(out, result, casting="same_kind")
    return out
