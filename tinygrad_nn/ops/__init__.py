"""The reference definition of every op, with its derivative rules, under NumPy's names.

| where | what |
| --- | --- |
| elementwise, comparisons, probability | arithmetic, `exp`, `where`; comparisons; `softmax` |
| reductions, products | `sum`, `mean`, `max`; matrix products |
| shapes, indexing, creation, memory_order, devices | `reshape`; `t[i]`; `zeros`; `copy`; `to` |
| networks/ | convolution, pooling, normalisation, attention, recurrence and losses |
| arrays/, functions/, linalg/, statistics/ | the rest of NumPy and `scipy.special`, listed in long_tail |
| views, conversions, dispatch | how slices share values, how values leave, and how `np.*` reaches an op |
| updating | how an optimiser changes a parameter |
| table | the public functions by name |

A name in a file's `__all__` is public, as `tn.name`, and as `np.name(t)` if NumPy has that name.
Faster forms are in `fast/`.
"""

# ruff: noqa: F401, F403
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
