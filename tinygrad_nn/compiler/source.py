"""Generates Python functions, for code in which a loop over a list would cost more than the work itself."""

from collections.abc import Callable, Iterable
from typing import Any


class Scope(dict[str, Any]):
    """The globals of generated code. Users' objects and text are referred to by name, never as source."""

    def __init__(self, **names: Any) -> None:
        super().__init__(names)
        self.names: dict[int, str] = {}

    def name(self, thing: Any) -> str:
        """Returns a name by which the generated code can use this object."""
        name = self.names.setdefault(id(thing), f"k{len(self.names)}")
        self[name] = thing
        return name

    def function(self, parameters: Iterable[str], lines: Iterable[str]) -> Callable[..., Any]:
        """Compiles these lines as the body of a function, and returns the function."""
        body = "\n    ".join(lines)
        globals_ = dict(self)  # CPython is quickest with an exact dict
        exec(compile(f"def compiled({', '.join(parameters)}):\n    {body}", "<op jit>", "exec"), globals_)
        return globals_.pop("compiled")
