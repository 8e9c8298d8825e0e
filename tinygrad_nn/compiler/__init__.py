"""`tn.jit`: record a function once, and from then on run the recording.

| file | job |
| --- | --- |
| function | the decorator, and its cache of programs |
| arguments, watch | what a call depends on, as facts to check and as places that hold arrays |
| recording, effects | one call, run and then undone; what it took, changed and returned |
| tracer, standins, lean, outside, by_products | the recorder, and what it keeps watch on meanwhile |
| replay | the Python that checks the facts, runs the program and hands out its results |
| plan | what a back end is given, and what it must do |
| loops/ | a plan as fused loops, in tiles and stages |
| eager, layouts | single ops on large arrays, outside `jit`, by the same machine code |
| interpreter, native/, cuda/ | the back ends: NumPy, machine code, and a GPU |
"""

from .errors import JitError
from .function import jit

__all__ = ["JitError", "jit"]
