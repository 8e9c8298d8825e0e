"""Faster implementations, registered for each op. Without this package everything works, more slowly.

`fast/conv.py` holds those for `ops/networks/conv.py`, and so on. It loads at their first call.
"""

import importlib
from importlib.util import find_spec

from ..engine import Op
from ..engine.implementations import LOADERS, Replaceable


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


LOADERS.append(load)
