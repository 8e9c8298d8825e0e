"""`tn.explain`: the forward and backward pass of a cost function, as formulas.

| stage | modules |
| --- | --- |
| record the cost and its backward pass | inputs, tracing, idioms |
| replace the sizes with symbols | resizing, sizes, fitting, shrinking, watching, conditions |
| gather the results as one program | analysis |
| turn each op into a formula | atoms, algebra, indexing, assumptions, tidying, known |
| divide the formulas into named lines | derivation |
| write the lines | printing, ordering, text, latex, numpy_code |
| put them together for the user | explanation, source, embedding |
"""

from typing import TYPE_CHECKING

__all__ = ["Explanation", "Formula", "explain", "formula_for"]

if TYPE_CHECKING:
    from .explanation import Explanation, Formula, explain, formula_for
else:

    def __getattr__(name: str) -> object:
        """Loads SymPy on first use, because drawings import parts of this package that do not need it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import explanation

        return getattr(explanation, name)
