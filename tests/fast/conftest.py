import importlib
import pkgutil
import sys

import pytest

import tinygrad_nn as tn
from tinygrad_nn import fast

tn.ops.load_all()
MODULES = [importlib.import_module(x.name) for x in pkgutil.iter_modules(fast.__path__, "tinygrad_nn.fast.")]
LOWERED = {"MANY": 64, "WINDOW_ENTRIES": 16, "FEW": 4, "SMALL_PRODUCT": 8, "LARGE_BATCH": 2, "ONE_THREAD": 0}


@pytest.fixture
def small_is_large(monkeypatch):
    """Lowers the thresholds wherever they are imported, so that small arrays take the fast routes."""
    for module in MODULES:
        for name in LOWERED.keys() & vars(module).keys():
            if getattr(module, name) == getattr(fast.thresholds, name) and module is not fast.thresholds:
                monkeypatch.setattr(module, name, LOWERED[name])


@pytest.fixture(autouse=True)
def fresh_credit():
    """Whether a test gets its kernels must not depend on how many the tests before it have made."""
    if eager := sys.modules.get("tinygrad_nn.compiler.eager"):
        eager.credit.clear()
