"""A call's arguments. Lists, tuples and dicts may be new on each call, so only their form is required."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from ...capture.places import Place
from ...trees import children, with_children
from .guards import Guards, Site


def guard_arguments(
    guards: Guards, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """Adds the guards and sites of `args` and `kwargs`. Returns copies of both, which may hold tracers."""

    def visit(expression: str, value: Any, label: str) -> Any:
        kind = type(value)
        if kind in (list, tuple, dict) or (isinstance(value, tuple) and hasattr(value, "_fields")):
            guards.require(f"type({expression}) is {guards.name(kind)}", label)
            return visit_items(expression, value, label, [f"{label}[{key!r}]" for key, _ in children(value)])
        place = Place([value], 0)
        guards.add(Site(expression, label, value, place, is_argument=True))
        guards.reach(value, label)
        return place.get()

    def visit_items(expression: str, container: Any, label: str, labels: Iterable[str]) -> Any:
        if type(container) is dict and container:
            guards.require(f"list({expression}) == {guards.name(list(container))}", label)
        else:
            guards.require(f"len({expression}) == {len(container)}", label)
        parts = zip(children(container), labels, strict=True)
        return with_children(
            container, [visit(guards.item(expression, key), x, name) for (key, x), name in parts]
        )

    return {
        "args": visit_items("args", args, "the arguments", parameter_names(function, len(args))),
        "kwargs": visit_items("kwargs", kwargs, "the arguments", kwargs),
    }


def parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    """A label for each of the first `count` positional arguments."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # NumPy's functions in C have no signature
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [names[i] if i < len(names) else f"args[{i}]" for i in range(count)]
