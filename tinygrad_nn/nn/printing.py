"""A model as text: its layers, and how many parameters each has."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..engine import Tensor
from .module import Module


def describe(model: Module) -> str:
    rows = list(outline(model, "", ()))
    width = max(len(text) for text, note in rows if note) if any(note for _, note in rows) else 0
    return "\n".join(f"{text:<{width}}  # {note}" if note else text for text, note in rows)


def outline(module: Module, label: str, above: tuple[int, ...]) -> Iterator[tuple[str, str]]:
    indent, above = "  " * len(above), (*above, id(module))
    children = [(name, child) for name, child in module._members(Module) if id(child) not in above]
    heading = f"{indent}{label}{type(module).__name__}({module.extra_repr()}"
    yield heading + ("," * bool(module.extra_repr()) if children else ")"), count(module)
    for name, child in children:
        yield from outline(child, f"({name}): ", above)
    if children:
        yield indent + ")", ""


def count(module: Module) -> str:
    parameters = list(module.parameters())
    total, frozen = sum(p.size for p in parameters), sum(p.size for p in parameters if not p.requires_grad)
    if not total:
        return ""
    return f"{total:,} parameter{'s' * (total != 1)}" + (f", {frozen:,} frozen" if frozen else "")


def unusual_settings(layer: Module, defaults: Mapping[str, Any]) -> list[str]:
    """Each setting that is not at its default, as `name=value`. Tensors are left out."""
    values = {name: getattr(layer, name, default) for name, default in defaults.items()}
    shown = [
        name for name in values if not isinstance(values[name], Tensor) and values[name] != defaults[name]
    ]
    return [f"{name}={values[name]!r}" for name in shown]
