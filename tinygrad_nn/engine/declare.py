"""Declaring an op: its value in plain NumPy, and one rule per input for the backward pass."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .calls import specialise
from .guards import guard_forward, guard_rule

Function = Callable[..., Any]
REGISTRY: dict[str, Op] = {}  # the library's own ops, which the tests and the reference walk


@dataclass(slots=True, eq=False)
class Rule:
    """`function(g, *needs)` turns the gradient of an op's result into that of one input."""

    input: str
    function: Function
    needs: tuple[str, ...]
    selects: bool  # as its op does
    # For large arrays, quicker ways to do the same. Their arguments end with the needs.
    on_large: Function | None = None  # (g, ...) stands in for `function`
    add_to: Function | None = None  # (total, g, ...) adds the result to total
    overwrite: Function | None = None  # (g, ...) turns g into the result, or returns False


@dataclass(slots=True, eq=False)
class Op:
    """All that is known of an op. Everywhere, its arguments are one flat tuple in declared order."""

    forward: Function
    elementwise: bool = False  # each entry of the result depends on the matching entries alone
    linear: bool = False  # it only moves, adds up or averages entries
    selects: bool = False  # the entries that it passes over are dead: see masks.py
    random: bool = False  # each call gives another value
    symbol: str | None = None  # how it prints
    domain: tuple[float, float] = (-2, 2)  # the range of its test inputs
    sample: Function | None = None  # draws its test arguments: see ops/samples.py
    # By-products that `forward` returns after its value, for the rules. Each has a differentiable
    # definition, whose parameters the rule must name too.
    residuals: dict[str, Function] = field(default_factory=dict)
    rules: dict[str, Rule | None] = field(default_factory=dict)  # None: an array with no gradient
    function: Function = field(init=False)  # what users call
    name: str = field(init=False)
    parameters: tuple[str, ...] = field(init=False)
    variadic: str | None = field(init=False)
    keywords: tuple[str, ...] = field(init=False)

    def __post_init__(self) -> None:
        self.name = self.forward.__name__
        declared = inspect.signature(self.forward).parameters.values()
        if any(p.kind is p.VAR_KEYWORD for p in declared):
            raise TypeError(f"The op {self.name} takes **keywords. Give each parameter a name.")
        self.parameters = tuple(p.name for p in declared)
        self.variadic = next((p.name for p in declared if p.kind is p.VAR_POSITIONAL), None)
        self.keywords = tuple(p.name for p in declared if p.kind is p.KEYWORD_ONLY)

    def __call__(self, *args: Any) -> Any:
        return self.invoke(self.function, args)

    def invoke(self, function: Function, args: tuple[Any, ...]) -> Any:
        cut = len(args) - len(self.keywords)
        return function(*args[:cut], **dict(zip(self.keywords, args[cut:], strict=True)))

    def bind(self, args: tuple[Any, ...]) -> dict[str, Any]:
        """The arguments by name, with a tuple for a `*xs` parameter."""
        if self.variadic is not None:
            start, end = self.parameters.index(self.variadic), len(args) - len(self.keywords)
            args = (*args[:start], args[start:end], *args[end:])
        return dict(zip(self.parameters, args, strict=True))

    def read_rule(self, input: str, function: Function, trusted: bool) -> Rule:
        if input not in self.parameters:
            raise TypeError(f"{self.name}{self.parameters} has no parameter {input!r} to give a rule to.")
        known = ["g", "out", *self.parameters, *(f"{p}_shape" for p in self.parameters), *self.residuals]
        known += ["position"] * (input == self.variadic)
        declared = inspect.signature(function).parameters
        names = [n for n, p in declared.items() if n in known or p.default is p.empty]
        if unknown := set(names) - set(known):
            raise TypeError(
                f"{self.name}'s rule for {input} asks for {unknown.pop()!r}. Choose from {known}."
            )
        needs = tuple(name for name in names if name != "g")
        if not trusted:
            function = guard_rule(f"{self.name}'s rule for {input}", function, needs)
        return Rule(input, function, needs, self.selects)


def op(*unnamed: Any, **declared: Any) -> Callable[[Function], Function]:
    """Makes a NumPy function differentiable, given a rule for each input.

    A rule's parameters name what it needs, and only that is kept: `g` (the upstream gradient), `out`,
    one of the op's parameters, or its shape (`x_shape`). The rule for `*xs` may ask for `position`.
    The engine undoes broadcasting. Other keywords set the fields of `Op`, such as `elementwise=True`.

    >>> @tn.op(x=lambda g, out: g * (1 - np.exp(-out)))
    ... def softplus(x):
    ...     return np.logaddexp(0, x)
    >>> tn.grad(softplus)(0.0)
    array(0.5)
    """
    if unnamed:
        raise TypeError("op takes each rule by its input's name. Write @tn.op(x=lambda g, x: ...).")

    def declare(forward: Function) -> Function:
        parameters = inspect.signature(forward).parameters
        traits = {k: v for k, v in declared.items() if k in Op.__slots__ and k not in parameters}
        new = Op(forward, **traits)
        trusted = str(forward.__module__).startswith("tinygrad_nn.ops.")
        for input, rule in declared.items():
            if input not in traits:
                new.rules[input] = rule and new.read_rule(input, rule, trusted)
        new.function = specialise(new, forward if trusted else guard_forward(forward))
        if trusted:
            REGISTRY[new.name] = new
        return new.function

    return declare
