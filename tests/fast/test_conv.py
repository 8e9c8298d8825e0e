"""Convolution by im2col and by compiled loops, against the definition."""

import tracemalloc

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.fast.images import compiled_calls  # noqa: F401
from tests.ops.networks.images import LAYOUTS
from tests.ops.networks.test_conv import CASES, assert_right
from tinygrad_nn.fast import conv as module


@pytest.mark.usefixtures("numpy_only")
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("entries", [1, 200, 4200, 12_500, module.COLUMN_ENTRIES])
def test_any_number_of_rows_at_a_time_gives_the_definition(case, entries, monkeypatch):
    monkeypatch.setattr(module, "COLUMN_ENTRIES", entries)
    assert_right(case)


@pytest.mark.usefixtures("numpy_only")
@pytest.mark.parametrize("case", CASES[1:3])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_images_may_lie_in_memory_in_any_order(case, layout):
    assert_right(case, layout)


@pytest.mark.parametrize(("case", "layout"), list(zip(CASES, LAYOUTS, strict=False)))
def test_compiled_loops_give_the_definition(case, layout, compiled_calls):  # noqa: F811
    assert_right(case, layout)
    assert len(compiled_calls) == 3


def test_small_images_wait_for_no_compiler(monkeypatch):
    monkeypatch.setattr("tinygrad_nn.fast.kernels.find_compiler", pytest.fail)
    assert_right(CASES[1])


@pytest.mark.usefixtures("numpy_only")
def test_im2col_holds_only_a_few_rows_of_windows():
    x = tn.Tensor(np.ones((128, 4, 64, 64), np.float32), requires_grad=True)
    layer = tn.nn.Conv2d(4, 4, 5, padding=2)
    tracemalloc.start()
    layer(x).sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 7 * x.nbytes  # a column for every window would be 25 times
