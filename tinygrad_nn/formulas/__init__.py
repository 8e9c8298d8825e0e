"""A cost's backward pass as formulas.

`tracing` records the engine's rules at work, `resizing` and `sizes` put symbols for the sizes, `watching`
finds the conditions on them, `algebra` makes formulas of the ops, `derivation` cuts them into lines, and
three printers write those.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .explanation import Explanation, Formula, explain, formula_for

__all__ = ["Explanation", "Formula", "explain", "formula_for"]


def __getattr__(name: str) -> Any:
    """SymPy loads on first use: drawings need only `wording`."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(".explanation", __name__), name)
