"""The base of the library's own layers."""

import inspect

import numpy as np

from ..engine import Tensor
from .module import Module


class Layer(Module):
    """A module that keeps each of its settings as an attribute, under the name of that argument."""

    def extra_repr(self) -> str:
        """The required arguments, and then each setting that is not at its default."""
        # A user's subclass may take other arguments than those that are kept.
        ours = next(cls for cls in type(self).__mro__ if cls.__module__.startswith("tinygrad_nn.nn."))
        shown = []
        for name, argument in inspect.signature(ours).parameters.items():
            value = getattr(self, name, argument.default)
            if argument.default is argument.empty:
                shown.append(repr(value))
            elif not isinstance(value, Tensor) and set(np.ravel(value)) != {argument.default}:
                shown.append(f"{name}={value!r}")
        return ", ".join(shown)
