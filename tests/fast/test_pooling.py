"""Pooling by each of its routes, against the definition."""

import numpy as np
import pytest

from tests.fast.images import compiled_calls  # noqa: F401
from tests.ops.networks.images import LAYOUTS
from tests.ops.networks.test_pooling import CASES, assert_right
from tinygrad_nn.ops.networks.pooling import max_pool


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_place_by_place_gives_the_definition(case, dtype):
    for layout in LAYOUTS[: 1 if case is CASES[-1] else None]:
        assert_right(case, layout, dtype)


@pytest.mark.parametrize(("case", "layout"), list(zip(CASES[:3], LAYOUTS, strict=False)))
def test_compiled_loops_give_the_definition(case, layout, compiled_calls):  # noqa: F811
    assert_right(case, layout)
    assert len(compiled_calls) == 7


def test_small_images_wait_for_no_compiler(monkeypatch):
    monkeypatch.setattr("tinygrad_nn.fast.kernels.find_compiler", pytest.fail)
    assert_right(CASES[1], LAYOUTS[0])


def test_loops_are_compiled_once_for_a_shape(compiled_calls):  # noqa: F811
    for _ in range(2):
        max_pool(np.ones(CASES[0][0]), CASES[0][1:])
    first, second = (function for function, *_ in compiled_calls)
    assert first is second
