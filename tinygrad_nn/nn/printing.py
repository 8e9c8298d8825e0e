"""A model as text: its layers, and how many parameters each has."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .module import Module


def describe(model: Module) -> str:
    """One line for each module, with the parameter counts in a column of comments."""
    rows = list(outline(model, "", ()))
    width = max((len(text) for text, note in rows if note), default=0)
    return "\n".join(f"{text:<{width}}  # {note}" if note else text for text, note in rows)


def outline(module: Module, label: str, ancestors: tuple[int, ...]) -> Iterator[tuple[str, str]]:
    """The lines for a module and all inside it, each with its parameter count."""
    indent = "  " * len(ancestors)
    ancestors = *ancestors, id(module)
    children = module._children(ancestors)
    settings = module.extra_repr()
    if not children:
        settings += ")"
    elif settings:
        settings += ","
    yield f"{indent}{label}{type(module).__name__}({settings}", parameter_count(module)
    for name, child in children:
        yield from outline(child, f"({name}): ", ancestors)
    if children:
        yield indent + ")", ""


def parameter_count(module: Module) -> str:
    total = sum(p.size for p in module.parameters())
    if not total:
        return ""
    frozen = sum(p.size for p in module.parameters() if not p.requires_grad)
    text = "1 parameter" if total == 1 else f"{total:,} parameters"
    return f"{text}, {frozen:,} frozen" if frozen else text
