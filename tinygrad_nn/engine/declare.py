"""Declaring an op: its value in plain NumPy, and one rule for each input for the backward pass."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar

import numpy as np

from .calls import specialise
from .graph import Array, Edge, Node, Rule
from .sums import in_float32
from .tensor import Tensor
from .user_ops import guard_forward, guard_rule

P = ParamSpec("P")
T = TypeVar("T")
Function = Callable[..., Array]
REGISTRY: dict[str, Op] = {}  # the library's own ops, which the tests and the reference walk


@dataclass(slots=True, eq=False)
class Op:
    """All that is known of an op. Everywhere, its arguments are one flat tuple in declared order."""

    forward: Function  # the reference definition
    elementwise: bool = False  # each entry of the result depends on the matching entries alone
    linear: bool = False  # it only moves, adds up or averages entries
    takes_stacks: bool = False  # its arrays may have further axes in front, and it treats each part alone
    selects: bool = False  # the entries that it passes over get no gradient at all: see masks.py
    random: bool = False  # each call gives another value
    reads_only_shape: bool = False  # the values of its first argument do not matter
    accumulates: bool = False  # it has a sum inside, so float16 is computed in float32
    is_builtin: bool = False  # it needs none of the checks in user_ops.py. Every op in ops/ is
    symbol: str | None = None  # how it prints
    domain: tuple[float, float] = (-2, 2)  # a range in which it is defined, and is tested
    # Values that `forward` returns after its result, for the rules. Each has a differentiable
    # definition, whose parameters the rule must name too.
    residuals: dict[str, Function] = field(default_factory=dict)
    rules: dict[str, Rule | None] = field(default_factory=dict)  # None: an array with no gradient

    name: str = field(init=False)
    parameters: tuple[str, ...] = field(init=False)
    variadic: str | None = field(init=False)
    keywords: tuple[str, ...] = field(init=False)
    function: Function = field(init=False)  # what users call
    # `fast/` may set these three.
    compute: Function = field(init=False)  # what runs on arrays: `forward`, or a faster form
    large: float = field(
        init=False, default=math.inf
    )  # entries of a result, above which `large_edges` is used
    large_edges: Callable[[Node, Iterable[Edge], dict[Node, Array]], Iterable[Edge]] = field(
        init=False, repr=False
    )

    def __post_init__(self) -> None:
        self.is_builtin |= str(self.forward.__module__).startswith("tinygrad_nn.ops.")
        # An op is called `sum_op` where the function `sum` adds NumPy's defaults and keywords to it.
        self.name = self.forward.__name__.removesuffix("_op" * self.is_builtin)
        declared = inspect.signature(self.forward).parameters.values()
        if any(p.kind is p.VAR_KEYWORD for p in declared):
            raise TypeError(f"The op {self.name} takes **keywords. Give each parameter a name.")
        self.parameters = tuple(p.name for p in declared)
        self.variadic = next((p.name for p in declared if p.kind is p.VAR_POSITIONAL), None)
        self.keywords = tuple(p.name for p in declared if p.kind is p.KEYWORD_ONLY)
        self.compute = self.forward if self.is_builtin else guard_forward(self.forward)
        self.function = in_float32(specialise(self)) if self.accumulates else specialise(self)

    def __call__(self, *args: Array) -> Array:
        return self.invoke(self.function, args) if self.keywords else self.function(*args)

    def invoke(self, function: Function, args: Sequence[Array]) -> Array:
        cut = len(args) - len(self.keywords)
        return function(*args[:cut], **dict(zip(self.keywords, args[cut:], strict=True)))

    def argument_text(self, words: list[str]) -> str:
        """The source for a call's arguments, given that for each one."""
        return self.invoke(as_arguments, words)

    def bind(self, args: tuple[Array, ...]) -> dict[str, Array]:
        """The arguments by name, with a tuple for a `*xs` parameter."""
        if self.variadic is not None:
            start = self.parameters.index(self.variadic)
            end = len(args) - len(self.keywords)
            args = (*args[:start], args[start:end], *args[end:])
        return dict(zip(self.parameters, args, strict=True))

    def input_positions(self, args: tuple[Array, ...]) -> Collection[int]:
        """Which arguments may be arrays, and are not just settings. For an elementwise op, all may."""
        every = tuple(range(len(args)))
        if self.elementwise:
            return every
        positions = self.bind(every)
        return {i for name in self.rules for i in np.atleast_1d(positions[name])}

    def read_rule(self, input: str, function: Function) -> Rule:
        """Learns from the names of a rule's parameters which values the forward pass must save."""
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
        saves = tuple(name for name in names if name != "g")
        if not self.is_builtin:
            function = guard_rule(f"{self.name}'s rule for {input}", function, saves)
        return Rule(input, function, saves)


def as_arguments(*args: str, **kwargs: str) -> str:
    """The source between the parentheses of a call that is given these texts."""
    return ", ".join([*args, *map("=".join, kwargs.items())])


def op(*unnamed: object, **declared: Any) -> Callable[[Callable[P, Array]], Callable[P, Tensor]]:
    """Makes a NumPy function differentiable, given a rule for each input.

    A rule's parameters name what it needs, and only that is saved: `g` (the upstream gradient), `out`,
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
        for input, rule in declared.items():
            if input not in traits:
                new.rules[input] = rule and new.read_rule(input, rule)
        if new.is_builtin and "is_builtin" not in traits:
            REGISTRY[new.name] = new
        return new.function

    return declare


def op_of(function: Function) -> Op:
    """The Op behind a function that `@op` made."""
    return function.op  # type: ignore[attr-defined]


def ops_of(*functions: Function) -> frozenset[Op]:
    return frozenset(map(op_of, functions))


def by_op(table: Mapping[Function, T]) -> dict[Op, T]:
    """The same table, keyed by the Op behind each function."""
    return {op_of(function): value for function, value in table.items()}
