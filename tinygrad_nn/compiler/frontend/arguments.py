"""A call's arguments. Lists, tuples and dicts may be new on each call, so only their form is required."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from ...capture.places import Place
from ...trees import sequence_like
from .guards import Guards, Site


def guard_arguments(
    guards: Guards, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Callable[[], tuple[Any, Any]]:
    """Adds the guards and sites of `args` and `kwargs`.

    It returns a function that gives copies of both, with whatever has been put in their sites.
    """
    contents: dict[str, Any] = {}

    def visit(expression: str, value: Any, label: str, labels: list[str] | None = None) -> Callable[[], Any]:
        kind = type(value)
        if kind in (list, tuple, dict) or (isinstance(value, tuple) and hasattr(value, "_fields")):
            keys = list(value) if kind is dict else range(len(value))
            form = f"len({expression}) == {len(keys)}"
            if kind is dict and keys:
                form = f"list({expression}) == {guards.name(keys)}"
            if labels is None:
                form = f"type({expression}) is {guards.name(kind)} and {form}"
                labels = [f"{label}[{key!r}]" for key in keys]
            guards.require(form, label)
            parts = [
                visit(guards.item(expression, key), value[key], part_label)
                for key, part_label in zip(keys, labels, strict=True)
            ]
            return lambda: rebuilt(value, [part() for part in parts])
        contents[expression] = value
        guards.add(Site(expression, label, value, Place(contents, expression), is_argument=True))
        guards.reach(value, label)
        return lambda: contents[expression]

    positional = visit("args", args, "the arguments", parameter_names(function, len(args)))
    keywords = visit("kwargs", kwargs, "the arguments", list(kwargs))
    return lambda: (positional(), keywords())


def rebuilt(container: Any, items: list[Any]) -> Any:
    """A container like this one, with other items."""
    if isinstance(container, dict):
        return dict(zip(container, items, strict=True))
    return sequence_like(container, items)


def parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    """A label for each of the first `count` positional arguments."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # NumPy's functions in C have no signature
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [names[i] if i < len(names) else f"args[{i}]" for i in range(count)]
