"""Holds the stand-in's tables to the real CuPy. That takes the package, and no GPU."""

import functools
import inspect

import numpy as np
import pytest
import scipy.special

from tests.cuda import stand_in, surface
from tinygrad_nn.ops import find


@pytest.fixture(scope="module")
def real():
    return pytest.importorskip("cupy", reason="it needs the extra `cuda`")


def member(library, name):
    return functools.reduce(lambda home, part: getattr(home, part, None), name.split("."), library)


def test_what_is_listed_as_missing_is(real):
    assert [name for name in surface.MISSING if member(real, name)] == []
    for name, keywords in surface.MISSING_KEYWORDS.items():
        assert not set(keywords) & set(inspect.signature(member(real, name)).parameters), name


def test_the_stand_in_offers_nothing_that_cupy_lacks(real):
    assert [
        name for name in dir(stand_in.ndarray) if name[0] != "_" and not hasattr(real.ndarray, name)
    ] == []
    names = [*np.__all__, *(f"linalg.{name}" for name in np.linalg.__all__)]
    dispatched = [name for name in names if type(member(np, name)) in (np.ufunc, type(np.sum))]
    assert {name for name in dispatched if not member(real, name)} <= set(surface.MISSING)


def test_the_special_functions_that_cupy_lacks_are_listed(real):
    from cupyx.scipy import special

    ufuncs = {
        f.__name__ for f in vars(scipy.special).values() if isinstance(f, np.ufunc) and find(f.__name__)
    }
    reached = {name for name in ufuncs if isinstance(member(real, name) or member(special, name), real.ufunc)}
    assert ufuncs - reached - {"round"} == set(surface.MISSING_SPECIAL)


def test_the_stand_in_refuses_what_cupy_does():
    x = stand_in.ones((2, 2))
    for refused in (
        lambda: np.asarray(x),
        lambda: x + np.ones(2),
        lambda: x * [1, 2],
        lambda: np.concatenate([x, np.ones((1, 2))]),
        lambda: np.add.at(x, ([0], [1]), 1),
        lambda: np.maximum.reduce(x),
        lambda: np.exp(x, where=x > 0),
        lambda: x.max(initial=0),
        lambda: np.insert(x, 0, 1),
        lambda: np.full(2, 1.0, like=x),
        lambda: np.eye(2, like=x),
        lambda: scipy.special.jv(1, x),
    ):
        with pytest.raises((TypeError, NotImplementedError)):
            refused()
