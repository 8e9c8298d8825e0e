"""`tn.jit`: record a function once, and from then on run the recording.

| where | job |
| --- | --- |
| function, cache | the decorator, and each compiled function's programs |
| frontend/ | turns one call into a plan, and guards the later calls that use it |
| scan/ | `tn.scan` as one op, whose step is compiled once |
| plan | what a back end is given, and what it must do |
| backends | chooses the back end for a function |
| listing, source | a plan as text; generated Python |
| loops/ | a plan as fused loops, in tiles and stages |
| eager | single ops on large arrays, outside `jit`, by the same machine code |
| numpy_backend, cpu/, cuda/ | the back ends: NumPy, machine code, and a GPU |
"""

# `name as name` tells type checkers that the name is exported.
# ruff: noqa: I001
from .errors import JitError as JitError, JitWarning as JitWarning
from .frontend import recording  # noqa: F401
from .function import jit as jit
from .scan import recording as scan_recording  # noqa: F401 (it lets the recorder compile scans)
