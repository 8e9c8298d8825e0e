"""The reference definition of every op, with its derivative rules, under NumPy's names.

| where | what |
| --- | --- |
| elementwise, comparisons, probability | arithmetic, `exp`, `where`; comparisons; `softmax` |
| reductions, products | `sum`, `mean`, `max`; matrix products |
| shapes, indexing, creation, memory_order, devices | `reshape`; `t[i]`; `zeros`; `copy`; `to` |
| networks/ | convolution, pooling, normalisation, attention, recurrence and losses |
| arrays/, functions/, linalg/, statistics/ | the rest of NumPy and `scipy.special`. They load on first use |
| views, conversions, dispatch | how slices share values, how values leave, and how `np.*` reaches an op |
| updating | how an optimiser changes a parameter |
| table, samples | the public functions by name, and the arguments on which ops are tested |

A name in a file's `__all__` is public, as `tn.name` and as `np.name(t)`. Faster forms are in `fast/`.
"""

# ruff: noqa: F401, F403
from typing import TYPE_CHECKING

from . import conversions, dispatch, indexing, shapes, table, views
from .comparisons import *
from .creation import *
from .devices import *
from .elementwise import *
from .memory_order import *
from .probability import *
from .products import *
from .reductions import *
from .shapes import *
from .table import FUNCTIONS, find, load_all

table.collect()

if TYPE_CHECKING:
    from .arrays.arranging import *
    from .arrays.contractions import *
    from .arrays.diagonals import *
    from .arrays.joining import *
    from .arrays.other_products import *
    from .arrays.padding import *
    from .arrays.selecting import *
    from .arrays.writing import *
    from .functions.bessel import *
    from .functions.elementary import *
    from .functions.gamma import *
    from .functions.special import *
    from .functions.trigonometry import *
    from .statistics.moments import *
    from .statistics.scans import *
    from .statistics.signals import *
    from .statistics.sorting import *
else:

    def __getattr__(name: str) -> object:
        if name.startswith("_") or name in table.FOLDERS or find(name) is None:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = FUNCTIONS[name]
        return FUNCTIONS[name]
