"""Drives Hypothesis: draws cases, and shrinks a failing one."""

from __future__ import annotations

import contextlib
import math
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np

from ..capture.names import entries, label
from .problem import Inputs

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

SHRINKING = ContextVar("shrinking", default=False)  # only then may a size be 1, which breaks much right code
MOST_SHRINKS = 150


class Example(dict[str, Any]):
    """Inputs that remember the sizes that their letters stood for."""

    def __init__(self, inputs: dict[str, Any], sizes: dict[str, int]) -> None:
        super().__init__(inputs)
        self.sizes = sizes


class Enough(BaseException):
    """Stops Hypothesis, which lets only a BaseException through."""


def shapes_in(inputs: Any) -> dict[str, tuple[int, ...]]:
    return {label(path or ("x",)): x.shape for path, x in entries(inputs) if getattr(x, "shape", ())}


def sizes_of(inputs: Any) -> str:
    """Such as "m=3, n=2", or the shapes of the arrays if the sizes have no letters."""
    if sizes := getattr(inputs, "sizes", None):
        return ", ".join(f"{letter}={size}" for letter, size in sizes.items())
    return ", ".join(f"{name} {'×'.join(map(str, shape))}" for name, shape in shapes_in(inputs).items())


def total_size(inputs: Any) -> int:
    return sum(map(math.prod, shapes_in(inputs).values()))


def variety(inputs: Any) -> tuple[int, bool, int]:
    """Larger for inputs in which fewer things coincide."""
    sizes = list(getattr(inputs, "sizes", {}).values())
    sizes = sizes or list({size for shape in shapes_in(inputs).values() for size in shape})
    values = [np.ravel(x) for _, x in entries(inputs) if isinstance(x, float | np.ndarray)]
    distinct = len([x for x in values if x.any() and (x.size == 1 or np.ptp(x) > 0)])
    return len(set(sizes)) + distinct, 2 not in sizes, -total_size(inputs)


def explore(
    strategy: SearchStrategy[Inputs], test: Callable[[Inputs], None], count: int, seed: int, shrink: bool
) -> None:
    """Runs the test on up to `count` draws, with settings that do not depend on the user's profile."""
    import hypothesis
    from hypothesis.configuration import set_hypothesis_home_dir, storage_directory

    # Hypothesis refuses `given` inside the user's own @given test, and only that test's settings could allow
    # it. But the check is made once, when the decorator is created, and it looks only at the current thread.
    with ThreadPoolExecutor() as pool:
        given = pool.submit(hypothesis.given, strategy).result()
    phases = [hypothesis.Phase.generate, hypothesis.Phase.shrink]

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=count,
        database=None,
        deadline=None,
        derandomize=False,
        phases=phases if shrink else phases[:1],
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
        report_multiple_bugs=False,
    )
    @given
    def run(inputs: Any) -> None:
        test(inputs)

    with contextlib.ExitStack() as stack:
        storage: Any = storage_directory(intent_to_write=False)
        home = getattr(storage, "path", storage)  # older versions give the path itself
        if not home.exists():  # Hypothesis would leave its caches in the user's folder
            set_hypothesis_home_dir(stack.enter_context(tempfile.TemporaryDirectory()))
            stack.callback(set_hypothesis_home_dir, home)
        run()


def cases(strategy: Any, count: int, seed: int) -> list[Any]:
    """Draws from the strategy. Those on which a mistake is easiest to identify come first."""
    drawn: list[Any] = []
    explore(strategy, drawn.append, count, seed, shrink=False)
    return sorted(drawn, key=variety, reverse=True)


def shrink(strategy: Any, fails: Callable[[Any], bool], known: Any, seed: int) -> Any:
    """The smallest inputs that still fail, of a limited number of tries."""
    smallest = known
    tries = 0

    def test(inputs: Any) -> None:
        nonlocal smallest, tries
        if (tries := tries + 1) > MOST_SHRINKS:
            raise Enough
        if fails(inputs):
            smallest = min(inputs, smallest, key=total_size)
            raise AssertionError

    token = SHRINKING.set(True)
    try:
        with contextlib.suppress(Enough, Exception):  # Hypothesis raises the failure again when it is done
            explore(strategy, test, MOST_SHRINKS, seed, shrink=True)
    finally:
        SHRINKING.reset(token)
    return smallest
