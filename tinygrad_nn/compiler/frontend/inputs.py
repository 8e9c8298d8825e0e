"""What a recorded call took, and what it changed."""

from dataclasses import dataclass
from typing import Any

from ...engine import Tensor
from ...ir import Value
from .guards import Site


@dataclass(eq=False)
class Input:
    """Something that each call hands to the program, and what the function did with it."""

    site: Site  # the first place that holds it
    sites: list[Site]  # all of them
    variable: str  # its name in the generated code
    value: Value
    given: Tensor  # what the function got: the tensor itself, or a tracer
    was_tracked: bool
    is_shared: bool  # another thread can reach it
    written: bool = False
    grad_read: bool = False  # before it was replaced
    grad_replaced: bool = False
    grad: Value | None = None  # the program's input for the gradient that it had
    value_at: int | None = None  # the position of its new values among the program's outputs
    grad_at: int | None = None  # the position of its new gradient
    new_number: Any = None  # a Python number, or a Number that is a formula in others

    @property
    def is_tensor(self) -> bool:
        return self.given is self.site.value

    @property
    def uses_grad(self) -> bool:
        return self.grad_read or self.grad_replaced

    @property
    def is_affected(self) -> bool:
        return self.written or self.uses_grad

    @property
    def is_pinned(self) -> bool:
        """A tensor that the function changes, and reaches by name, must stay the same object."""
        return self.is_affected and not all(site.is_argument for site in self.sites)
