"""The back end that makes machine code for this CPU, through llvmlite (the `jit` extra).

| file | job |
| --- | --- |
| writer | LLVM IR as text, from Python arithmetic on vector registers |
| functions, elementary | the code of each instruction; exp, log and others as polynomials |
| form, nest, loop_kernel, product_kernel | a kernel without its addresses, its loops, and their bodies |
| machine | what the CPU has, and compiling for it |
| runtime.ll, runtime | the fixed code that walks a table of calls, on every core |
| table, executable | a program as that table, and calling it |
"""

from ..loops.lower import PRIMITIVES
from ..plan import Backend
from .executable import build

BACKEND = Backend(build, PRIMITIVES)
