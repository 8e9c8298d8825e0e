"""The base of the layers that only hold a function's settings."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, dataclass_transform

from numpy.typing import ArrayLike

from ..engine import Tensor
from .layer import Layer


@dataclass_transform(eq_default=False)
class FunctionLayer(Layer):
    """`class ELU(FunctionLayer, function=elu)` takes elu's settings when made, and its inputs when called.

    The settings are declared as in a dataclass, so that editors show them. Class weights are buffers.
    """

    _function: ClassVar[Callable[..., Tensor]]
    _set_settings: ClassVar[Callable[..., None]]  # the `__init__` that `dataclass` wrote
    _names: ClassVar[tuple[str, ...]]
    __signature__: ClassVar[inspect.Signature]

    def __init_subclass__(cls, function: Callable[..., Tensor] | None = None) -> None:
        if function is not None:
            cls.__signature__ = inspect.signature(dataclass(cls, repr=False, eq=False))
            cls._function = staticmethod(function)
            cls._names = tuple(cls.__signature__.parameters)
            cls._set_settings = cls.__init__
            del cls.__init__

    def __init__(self, *args: object, **kwargs: object) -> None:
        try:
            self._set_settings(*args, **kwargs)
            for name in self._names:
                value = getattr(self, name)
                if name.endswith("weight"):
                    self.register_buffer(name, value)
                elif getattr(value, "ndim", 0):
                    raise TypeError(f"got an array for {name}")
        except TypeError as error:
            names = ", ".join(self._names)
            raise TypeError(
                f"{type(self).__name__}({names}): {error}. Make the layer with its settings, then call it."
            ) from None

    def forward(self, *inputs: ArrayLike, **named_inputs: ArrayLike) -> Tensor:
        for name in self._names:
            named_inputs[name] = getattr(self, name)
        return self._function(*inputs, **named_inputs)
