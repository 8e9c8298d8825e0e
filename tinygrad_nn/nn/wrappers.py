"""Layers that only remember a function's settings, so that each argument is declared once."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

from ..engine import Array
from .module import Module
from .printing import unusual_settings


class FunctionLayer(Module):
    """`class ELU(FunctionLayer, function=elu)` takes elu's settings when made, and its inputs when called.

    The settings are attributes. Those that are arrays, such as class weights, are buffers.
    """

    _function: ClassVar[Callable[..., Any]]
    _settings: ClassVar[inspect.Signature]
    _names: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls, function: Callable[..., Any] | None = None, inputs: int = 1) -> None:
        if function is not None:
            cls._function = staticmethod(function)
            cls._settings = inspect.Signature(list(inspect.signature(function).parameters.values())[inputs:])
            cls._names = tuple(cls._settings.parameters)
            cls.__signature__ = cls._settings  # type: ignore[attr-defined]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        try:
            given = self._settings.bind(*args, **kwargs)
            for name, value in given.arguments.items():
                if getattr(value, "ndim", 0) and not name.endswith("weight"):
                    raise TypeError(f"got an array for {name}")
        except TypeError as error:
            names = ", ".join(self._settings.parameters)
            raise TypeError(
                f"{type(self).__name__}({names}): {error}. Make the layer with its settings, then call it."
            ) from None
        given.apply_defaults()
        for name, value in given.arguments.items():
            if name.endswith("weight"):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def forward(self, *inputs: Array, **named_inputs: Array) -> Array:
        for name in self._names:
            named_inputs[name] = getattr(self, name)
        return self._function(*inputs, **named_inputs)

    def extra_repr(self) -> str:
        defaults = {name: setting.default for name, setting in self._settings.parameters.items()}
        return ", ".join(unusual_settings(self, defaults))
