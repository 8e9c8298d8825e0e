"""Places that hold a value, such as globals, and the one way in which they are changed for a while."""

import contextlib
import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

ABSENT = object()  # the value of an empty slot or cell, and of a global that Python looks up in its builtins


class Place(NamedTuple):
    """`holder[key]`, or an attribute that is kept in no dict. A global is an item of its module's dict."""

    holder: Any
    key: Any
    is_attribute: bool = False

    @property
    def is_writable(self) -> bool:
        return self.is_attribute or hasattr(self.holder, "__setitem__")

    def get(self) -> Any:
        try:
            return getattr(self.holder, self.key) if self.is_attribute else self.holder[self.key]
        except (KeyError, AttributeError, ValueError):
            return ABSENT

    def put(self, value: Any) -> None:
        if value is not ABSENT:
            (setattr if self.is_attribute else operator.setitem)(self.holder, self.key, value)
        elif self.is_attribute:
            delattr(self.holder, self.key)
        else:
            self.holder.pop(self.key, None)


@contextlib.contextmanager
def replacing(replacements: Iterable[tuple[Place, Any]]) -> Iterator[None]:
    """Puts each value in its place. After the block, each place holds what it held before."""
    with contextlib.ExitStack() as undo:
        for place, value in replacements:
            old = place.get()
            place.put(value)
            undo.callback(place.put, old)
        yield
