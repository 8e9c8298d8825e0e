"""A cost and its derivation, and how to call them in each of the forms that courses teach."""

import copy
import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..capture.editing import Block
from ..capture.names import Recording, at, record, replaced
from ..engine import Array
from ..ops.shapes import unpacked
from ..trees import map_leaves
from .differences import on_cpu, plain
from .user_code import CheckError, Function, Randomness, described, parameters_of

Inputs = dict[str, Any]
ITERATION = "iteration of the loop"  # the input that chooses a training step's examples


def in_float64(x: Any) -> Any:
    x = on_cpu(x)
    if isinstance(x, np.ndarray | np.floating) and x.dtype.kind == "f":
        return x.astype(np.float64)
    return x


def fresh_copy(x: Any) -> Any:
    if isinstance(x, np.ndarray):
        return x.copy()
    return copy.deepcopy(x) if isinstance(x, np.random.Generator | np.random.RandomState) else x


def with_input(inputs: Inputs, path: tuple[Any, ...], x: Array) -> Inputs:
    """The inputs, with x at the path. It becomes a float or an np.matrix if the original was one."""
    original = at(inputs, path)
    return replaced(inputs, path, type(original)(x) if isinstance(original, float | np.matrix) else x)


def split(result: Any) -> tuple[Any, Any]:
    """`(J, gradient)` or `(out, cache)` as its two parts. The second is None if the value came alone."""
    if isinstance(result, tuple | list) and len(result) > 1:
        return result[0], result[1] if len(result) == 2 else tuple(result[1:])
    return result, None


def lacking(who: str, missing: list[str], inputs: Iterable[str]) -> CheckError:
    return CheckError(f"{who} needs {', '.join(missing)}, but inputs has {', '.join(inputs)}.")


def with_one_output(forward: Function, backward: Function, count: int) -> tuple[Function, Function]:
    """A layer that returns several arrays and then its cache, as one that returns them joined in a vector."""
    upstream = parameters_of(backward)[1][:-1]
    if len(upstream) > 1 and all(name.startswith(("d", "grad")) for name in upstream):
        are_inputs = not set(upstream).isdisjoint(parameters_of(forward)[0])
        count = 0 if are_inputs else len(upstream)
    if not count:
        return forward, backward

    @functools.wraps(forward)
    def joined(**inputs: Any) -> Any:
        *outputs, cache = forward(**inputs)
        del outputs[count:]
        return np.concatenate(list(map(np.ravel, outputs))), (list(map(np.shape, outputs)), cache)

    def from_joined(dout: Array, cache: Any) -> Any:
        return backward(*unpacked(dout, cache[0]), cache[1])

    from_joined.__name__ = backward.__name__
    return joined, from_joined


class Problem:
    """The user's two functions. If `by_hand` is None, the cost itself returns the gradients, or none do."""

    # These are set for code that `check` has found by itself.
    subject: str | None = None  # what the report says was checked
    first: str | None = None  # the argument that a lone gradient belongs to, if that is not the first
    keeps_scale = False  # new parameters are as small as the example's, since its data may be large
    is_lenient = False  # a gradient may have any shape with the right number of entries
    is_late = False  # the loss is measured after the update
    is_step = False  # the gradients are read off a training step's updates
    reads_an_update = False  # its backward pass uses a weight that it has updated already
    is_long = False  # it has too many operations to record
    has_factor = False  # they may all be multiplied by one positive number, such as a learning rate

    def __init__(self, cost: Function, by_hand: Function | None, outputs: int = 0) -> None:
        if by_hand is not None:
            cost, by_hand = with_one_output(cost, by_hand, outputs)
        self.cost = cost
        self.by_hand = by_hand
        self.derivation = by_hand or cost
        self.cost_name = described(cost)
        self.hand_name = described(self.derivation)
        self.parameters = parameters_of(cost)
        self.hand_parameters = parameters_of(self.derivation)
        self.randomness = Randomness(cost, by_hand)
        self.eager = False  # how the last recording that worked was made
        self.blocks: list[Block] = []  # source that runs as part of it, and belongs to no function
        self.notes: list[str] = []
        self.iterations: list[object] = []  # on which a training step is checked
        self.factors: dict[object, float] = {}  # by iteration. The first inputs decide each for all others

    def arguments(self, inputs: Any) -> list[str]:
        """The names of the inputs that the cost takes, in its order."""
        names, required, takes_any = self.parameters
        if not isinstance(inputs, Mapping) or not inputs:
            raise CheckError(f"inputs must be a dict with an entry for each of {', '.join(names)}.")
        if missing := [name for name in required if name not in inputs]:
            raise lacking(self.cost_name, missing, inputs)
        others = [name for name in inputs if name not in names]
        spare = [name for name in others if name not in self.hand_parameters[0]]
        if spare and not takes_any and not self.hand_parameters[2]:
            raise CheckError(f"inputs has {', '.join(spare)}, but {self.cost_name} takes {', '.join(names)}.")
        order = [name for name in names if name in inputs] + (others if takes_any else [])
        return sorted(order, key=lambda name: name != self.first)

    def value(self, value: Any) -> Array:
        """The value that the cost has returned, as a float64 array."""
        try:
            if value is not None:
                return plain(value)
        except (TypeError, ValueError):
            pass
        got = "nothing" if value is None else f"a {type(value).__name__}"
        raise CheckError(f"{self.cost_name} returned {got}. It must return the cost, or (cost, gradient).")

    def hand_arguments(self, inputs: Inputs, order: list[str], dout: Array | None, cache: Any) -> Inputs:
        """The derivation's arguments: by name, or else by position. Any others get `dout`, then `cache`."""
        names, required, takes_any = self.hand_parameters
        extras = {name: x for name, x in [("dout", dout), ("cache", cache)] if x is not None}
        known = {**extras, **inputs}
        given = {name: x for name, x in known.items() if name in names or (takes_any and name != "cache")}
        missing = [name for name in required if name not in given]
        left = [known[name] for name in [*order, *extras] if name not in given]
        if len(missing) < len(left):  # such as `def backward(dA, saved)`
            left = [x for name, x in extras.items() if name not in given]
        if len(missing) > len(left):
            raise lacking(self.hand_name, missing, inputs)
        return given | dict(zip(missing, left))

    def takes_upstream(self, inputs: Inputs, order: list[str], is_array: bool, has_cache: bool) -> bool:
        """Whether the derivation is a layer's backward pass, whatever it calls `dout`."""
        names, required, takes_any = self.hand_parameters
        if self.by_hand is None:
            return False
        if "dout" in names or takes_any:
            return True
        unknown = [name for name in required if name not in inputs and name != "cache"]
        are_renamed = len(unknown) == len([name for name in order if name not in names])
        return bool(unknown) and (is_array if has_cache else not are_renamed)

    def record(self, function: Function, arguments: Inputs, eager: bool) -> Recording:
        with self.randomness:
            return record(function, map_leaves(fresh_copy, arguments), eager=eager)
