"""The back end for a GPU: the same loops as on a CPU, as CUDA kernels that are replayed as a graph.

| file | job |
| --- | --- |
| products | which matrix products go to cuBLAS, and how it is called |
| scheduling | puts fused loops in order, and shares each one out over threads |
| kernels | their CUDA source |
| executable | memory, graphs, and the copies in and out |
"""

from ...engine import ops_of
from ...ops.devices import transfer
from ..loops.lower import PRIMITIVES
from ..plan import Backend
from .executable import build

BACKEND = Backend(build, PRIMITIVES | ops_of(transfer))
