"""Fast forms of NumPy's less common elementwise functions."""

from ..ops.functions.elementary import exp2
from .fusion import fuse

fuse(exp2)
