"""Faster forms of the ops, registered for each op. Without this package everything works, more slowly.

| a fast form may | for example |
| --- | --- |
| fuse the reference definition into one loop, with our own compiler | `exp`, `softmax`, Adam's update |
| hand the work to a library | column sums, to BLAS |
| use a special algorithm | adding at flat positions; im2col |

| file | job |
| --- | --- |
| registry | `forward_of` and `vjp_of`, which register a fast form |
| fusion, kernels | `fuse`, and the calls to the compiler behind it |
| thresholds | every size at which the route changes |
| each other file | the fast forms for the file of the same name in `ops/`. It loads at their first call |
"""

import importlib
import os
from importlib.util import find_spec

import numpy as np

from ..engine import LOADERS, Op, Replaceable

# glibc hands freed memory back to the system, and each step then pays a page fault per page to get it
# again, unless it has once seen a block this large come and go. The block is never touched.
np.empty(30 << 20, np.uint8)


def load(declared: Op | Replaceable) -> None:
    """Registers the fast forms of an op or a replaceable function, just before its first call."""
    module = str(declared.forward.__module__)
    if not module.startswith("tinygrad_nn."):
        return
    family = module.rpartition(".")[2]
    if isinstance(declared, Op) and declared.elementwise:
        from .fusion import fuse_rules

        fuse_rules(declared)
    if find_spec(f"{__name__}.{family}"):
        importlib.import_module(f"{__name__}.{family}")


if os.environ.get("TINYGRAD_NN_FAST") != "0":
    LOADERS.append(load)
