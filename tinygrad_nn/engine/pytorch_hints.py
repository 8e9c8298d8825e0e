"""What to write here for PyTorch's and JAX's spellings. They are errors, and each names its repair."""

import functools
import inspect
from typing import Any, TypeVar, cast

import numpy as np

from .implementations import F

T = TypeVar("T")
KEYWORDS = {
    "dim": "axis=",
    "dims": "axes=",
    "keepdim": "keepdims=",
    "unbiased": "ddof=1 or ddof=0",
    "descending": "np.flip of the result",
    "start_dim": "t.reshape(len(t), -1)",
}
IN_PLACE = "t[...] = value, t += v or t *= v, under tn.no_grad() if t is a parameter"
# Each key lists the names that share a repair.
ATTRIBUTES = {
    "view view_as reshape_as unflatten": "t.reshape(...), and t.shape[0] for t.size(0)",
    "numel nelement": "t.size",
    "dim ndimension": "t.ndim",
    "unsqueeze": "t[:, None] or np.expand_dims(t, axis)",
    "permute": "t.transpose(...) with all the axes, and t.swapaxes(i, j) for PyTorch's transpose",
    "t": "t.T",
    "expand expand_as": "np.broadcast_to(t, shape)",
    "chunk split": "np.split(t, count, axis), which takes the number of parts and not their size",
    "unbind": "np.unstack(t, axis=axis)",
    "flat": "t.ravel()",
    "clone": "t.copy()",
    "contiguous": "t alone: every op takes any layout",
    "float": "t.astype(np.float32)",
    "double": "t.astype(np.float64)",
    "half": "t.astype(np.float16)",
    "long int": "t.astype(int)",
    "bool": "t.astype(bool)",
    "type type_as": "t.astype(dtype)",
    "cpu": 't.to("cpu"), or t.numpy() for all of t.detach().cpu().numpy()',
    "cuda": 't.to("cuda")',
    "requires_grad_": "t.requires_grad = True",
    "detach_": "t = t.detach()",
    "grad_fn is_leaf": "tn.draw(t) to see the graph",
    "register_hook": "t.retain_grad() to read its gradient, or an op (@tn.op) to change it",
    "add sub mul div neg pow": "the operator: t + u, t - u, t * u, t / u, -t or t ** p",
    "eq ne lt le gt ge": "the operator: t == u, t != u, t < u and so on",
    "mm bmm mv matmul": "t @ u",
    "norm": "np.linalg.norm(t, axis=axis)",
    "clamp clamp_min clamp_max": "t.clip(low, high), with None for no bound",
    "masked_fill masked_fill_": "np.where(mask, value, t)",
    "gather": "np.take_along_axis(t, indices, axis)",
    "scatter scatter_": "np.put_along_axis(t, indices, values, axis)",
    "index_select": "t.take(indices, axis)",
    "repeat_interleave": "t.repeat(count, axis), and np.tile(t, counts) for PyTorch's repeat",
    "topk": "tn.topk(t, k, axis)",
    "new_zeros new_ones new_full": "np.full_like(t, value, shape=shape)",
    "at add_ sub_ mul_ div_ copy_ fill_ zero_ clamp_": IN_PLACE,
    "normal_ uniform_": "nn.init.normal_(t) or nn.init.uniform_(t)",
}
FUNCTIONS = {
    "tensor as_tensor from_numpy array asarray": "tn.Tensor(data). Ops, layers and losses take arrays too",
    "FloatTensor LongTensor": "tn.Tensor(data, dtype=...)",
    "randn randn_like normal": "tn.random.normal(size=shape)",
    "rand rand_like": "tn.random.uniform(size=shape)",
    "randint": "tn.random.integers(low, high, shape)",
    "randperm": "tn.random.permutation(n)",
    "multinomial": "tn.random.choice(len(p), p=p)",
    "cat": "np.concatenate(tensors, axis)",
    "float long": "np.float32 or np.int64",
    "device cuda": 'the device as text: t.to("cuda") or t.to("cpu")',
    "inference_mode set_grad_enabled": "tn.no_grad()",
    "autograd": "tn.grad(f) for autograd.grad, and @tn.op for autograd.Function",
    "utils": "tn.data.batches(X, y, size=...) for a DataLoader",
    "compile": "tn.jit(step), around the whole training step",
    "stop_gradient": "t.detach()",
    "jacfwd jacrev": "tn.jacobian(f)",
}


def by_single_name(table: dict[str, str]) -> dict[str, str]:
    return {name: repair for names, repair in table.items() for name in names.split()}


def missing_function(name: str) -> AttributeError:
    """The error for `tn.name`."""
    repair = by_single_name(ATTRIBUTES | FUNCTIONS).get(name)
    if repair is None and name in np.__all__ and not name.startswith("_"):
        repair = f"np.{name}"
    message = f"module 'tinygrad_nn' has no attribute {name!r}"
    if repair is None:
        return AttributeError(message)
    return AttributeError(f"{message}. Write {repair}.", name=None)  # with no name, Python adds no guess


def missing_attribute(name: str, repair: str) -> property:
    """Raises when read, unless users have set it. A `__getattr__` would slow every other attribute."""

    def read(tensor: Any) -> Any:
        if name not in vars(tensor):
            raise AttributeError(f"A Tensor has no {name!r}. Write {repair}.", name=None)
        return vars(tensor)[name]

    def write(tensor: Any, value: Any) -> None:
        vars(tensor)[name] = value

    return property(read, write, doc=f"Not here. Write {repair}.")


def with_keyword_hints(function: F, name: str) -> F:
    """Refuses PyTorch's keywords, and says what NumPy calls them."""

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if kwargs:  # this test is quicker than an empty loop
            for keyword in kwargs:
                if keyword in KEYWORDS:
                    raise TypeError(f"{name} has NumPy's keywords: write {KEYWORDS[keyword]} for {keyword}=.")
        return function(*args, **kwargs)

    return cast(F, checked)


def with_pytorch_hints(cls: type[T]) -> type[T]:
    """Makes PyTorch's attributes and keywords errors that name the repair. `dir` does not list them."""
    for name, member in list(vars(cls).items()):
        if inspect.isfunction(member) and ("axis" in member.__code__.co_varnames or name == "flatten"):
            setattr(cls, name, with_keyword_hints(member, name))
    missing = by_single_name(ATTRIBUTES)
    for name, repair in missing.items():
        setattr(cls, name, missing_attribute(name, repair))
    cls.__dir__ = lambda self: set(object.__dir__(self)) - (missing.keys() - vars(self).keys())  # type: ignore[method-assign]
    return cls
