"""Fast forms of the special functions that our compiler has loops for."""

from ..ops.functions.special import erf, ndtr
from .fusion import fuse

fuse(erf, ndtr)
