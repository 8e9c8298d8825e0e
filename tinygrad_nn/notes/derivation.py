"""A hand-derived formula, and its numerical check."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hypothesis.strategies import SearchStrategy

import tinygrad_nn as tn
from tinygrad_nn import check
from tinygrad_nn.check.comparison import undiagnosed
from tinygrad_nn.formulas import Explanation


@dataclass(frozen=True, eq=False)
class Derivation:
    """A cost and its gradients in plain NumPy. `mistake` names a wrong `by_hand`, which is the control."""

    title: str
    cost: Callable
    by_hand: Callable
    inputs: SearchStrategy
    mistake: tuple[str, Callable]
    helpers: tuple[Callable, ...] = ()  # functions that they call, which the report shows with them


@dataclass(frozen=True)
class Proof:
    """The gradient checks of a derivation and of its control, and the formulas from `tn.explain`."""

    derivation: Derivation
    report: check.Report
    control: check.Report
    explanation: Explanation


@functools.cache  # Several lessons use the same derivation.
def prove(derivation: Derivation, seed: int) -> Proof:
    try:
        report = check.verify(derivation.cost, derivation.by_hand, inputs=derivation.inputs, seed=seed)
    except check.GradientError as error:
        report = error.report
    example = check.strategies.example(derivation.inputs)
    control = undiagnosed(derivation.cost, derivation.mistake[1], example)
    return Proof(derivation, report, control, tn.explain(derivation.cost, **example))


def with_inputs(by_hand: Callable, **fixed: Any) -> Callable:
    """`by_hand`, with some of its inputs fixed: with `lam=0.0`, it leaves out the penalty."""

    @functools.wraps(by_hand)
    def mistaken(**inputs: Any) -> Any:
        return by_hand(**inputs | fixed)

    return mistaken
