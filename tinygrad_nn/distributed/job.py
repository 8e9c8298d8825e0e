"""What is sent for one sum: the user's function and arguments, pickled with their tensors taken out.

So a tracked tensor gets its gradient wherever it sits: among the arguments, in a module, or in a closure.
"""

import contextlib
import dataclasses
import inspect
import io
import marshal
import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cloudpickle
import numpy as np

from ..capture import is_local
from ..engine import Array, Op, Shape, Tensor, current_mode
from ..ops.shapes import unpacked
from ..randomness import generator
from ..trees import leaves, map_leaves, rebuild


@dataclasses.dataclass
class Form:
    """What it takes to cut an array out of a vector again."""

    shape: Shape
    dtype: np.dtype[Any]


def forms_of(arrays: Any) -> Any:
    """Returns their forms, nested as they are."""
    return map_leaves(lambda x: Form(x.shape, x.dtype), arrays)


def join(arrays: Sequence[Array]) -> Array:
    """All their entries in one vector."""
    return np.concatenate([x.reshape(-1) for x in arrays]) if arrays else np.zeros(0)


def split(vector: Array, nested_forms: Any) -> Any:
    """Undoes `join`. The arrays are nested as their forms are."""
    forms = leaves(nested_forms)
    arrays = unpacked(vector, [form.shape for form in forms])
    return rebuild(nested_forms, [x.astype(form.dtype) for x, form in zip(arrays, forms, strict=True)])


@dataclasses.dataclass(eq=False)
class Job:
    """A function from the tracked tensors, joined into one vector, to its results, joined into another.

    Each entry of `cuts` asks for the VJP of what comes before it: its vector is cut there into a
    point and an upstream gradient, and it gives the gradient followed by the value at that point.
    """

    name: uuid.UUID
    pickled: bytes
    kinds: list[type]  # of the tensors that were taken out
    constants: list[Array]  # their values, or None for those that are tracked
    forms: list[Form]  # of the tracked ones
    tracking: bool
    seed: int
    cuts: tuple[int, ...] = ()
    result_forms: Any = None  # known once it has run

    def unpack(self, vector: Tensor) -> tuple[Callable[..., Any], tuple[Any, ...], list[Tensor]]:
        """The function, its arguments, and the tensors inside them."""
        tracked = iter(split(vector, self.forms))
        tensors = [next(tracked) if values is None else Tensor(values) for values in self.constants]
        for tensor, kind in zip(tensors, self.kinds, strict=True):
            tensor.__class__ = kind  # so that a module still finds its parameters
        unpickler = Unpickler(io.BytesIO(self.pickled))
        unpickler.tensors = tensors
        f, params = unpickler.load()
        return f, params, tensors


def pack(f: Callable[..., Any], params: tuple[Any, ...]) -> tuple[Job, list[Tensor]]:
    """The job, and the tracked tensors that it depends on."""
    file = io.BytesIO()
    pickler = Pickler(file)
    try:
        with sent_by_value(inspect.getmodule(getattr(f, "func", f))):
            pickler.dump((f, params))
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"shards.sum cannot send its function and arguments to the workers: {error}. The function must "
            "not refer to anything that cannot be pickled, such as the client, the shards or an open file."
        ) from error
    tensors = list(pickler.places)
    tracked = [tensor for tensor in tensors if tensor.requires_grad]
    if any(tensor.device != "cpu" for tensor in tensors):
        raise TypeError('The workers compute on "cpu". Move the parameters there with .to("cpu").')
    job = Job(
        name=uuid.uuid4(),
        pickled=file.getvalue(),
        kinds=[type(tensor) for tensor in tensors],
        constants=[None if tensor.requires_grad else tensor.numpy() for tensor in tensors],
        forms=forms_of(tracked),
        tracking=current_mode().tracking,
        seed=int(generator().integers(1 << 62)),
    )
    return job, tracked


@contextlib.contextmanager
def sent_by_value(module: Any) -> Iterator[None]:
    """A worker may lack the user's own file, and importing it would miss what has changed since."""
    file = getattr(module, "__file__", None)
    if file is None or not is_local(file) or module.__name__ in cloudpickle.list_registry_pickle_by_value():
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)


class Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.places: dict[Tensor, int] = {}

    def persistent_id(self, obj: Any) -> int | None:
        return self.places.setdefault(obj, len(self.places)) if isinstance(obj, Tensor) else None

    def reducer_override(self, obj: Any) -> Any:
        if inspect.iscode(obj):  # cloudpickle drops the file's name, which a traceback needs
            return marshal.loads, (marshal.dumps(obj),)
        # An op's function is generated code. A worker imports the library's, and declares the user's again.
        op = getattr(obj, "op", None) if inspect.isfunction(obj) else None
        if not isinstance(op, Op) or op.function is not obj or op.is_builtin:
            return super().reducer_override(obj)
        traits = {field.name: getattr(op, field.name) for field in dataclasses.fields(op) if field.init}
        return users_op, (op.forward,), traits, None, None, set_traits  # later, as a rule may call its op


class Unpickler(pickle.Unpickler):
    tensors: list[Tensor]

    def persistent_load(self, place: int) -> Tensor:
        return self.tensors[place]


def users_op(forward: Callable[..., Any]) -> Callable[..., Any]:
    return Op(forward).function


def set_traits(function: Any, traits: dict[str, Any]) -> None:
    function.op.rules.update(traits.pop("rules"))
    for name, value in traits.items():
        setattr(function.op, name, value)
