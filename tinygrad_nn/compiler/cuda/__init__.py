"""The back end for a GPU: the same loops as on a CPU, as CUDA kernels that are replayed as a graph.

| file | job |
| --- | --- |
| products | which matrix products go to cuBLAS, and how it is called |
| waves | fused loops in order, each wave of independent ones a single launch |
| kernels | their CUDA source |
| executable | memory, graphs, and the copies in and out |
"""

from ..loops.lower import PRIMITIVES
from ..plan import Backend
from .executable import build

# `linear` is decomposed into a product and a sum, which is then fused like any other.
BACKEND = Backend(build, PRIMITIVES - {"linear"} | {"transfer"})
