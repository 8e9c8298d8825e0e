"""Finds the input or the variable that each of the user's gradients belongs to."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..capture.names import Path, entries, label
from ..engine import Array
from ..ir import Value
from .differences import plain
from .replay import Replay, groups_by
from .user_code import CheckError, NoGradientsError

Choice = tuple[Value, ...]  # one value, or those that a variable held in a loop
Table = dict[Path, list[Choice]]


@dataclass(eq=False)
class Claim:
    """One gradient to check. An input has a `path`; what the engine could follow has `values`."""

    name: str
    hand: Array  # None if no derivation was given
    path: Path | None
    choices: list[Choice]  # a variable that was assigned again may mean any of several values
    source: Path = ()  # where it stands in what the user returned
    epsilon: float = 0.0  # of the floats in which the user gave it
    values: Choice = ()
    per_example: bool = False  # whether it may be the δ of one example's cost
    columns: bool = False  # a loop's values were laid side by side

    def arranged(self, hand: Array) -> Array:
        """A loop's gradients, one to a row or a column, in the shape in which we stack them."""
        shape = (len(self.values), *self.values[0].shape) if len(self.values) > 1 else hand.shape
        if hand.size != np.prod(shape):
            return hand
        return (np.moveaxis(hand, -1, 0) if self.columns else hand).reshape(shape)

    def gather(self, arrays: Any) -> Array:
        """Its part of a mapping from Values to arrays."""
        parts = [
            np.asarray(arrays[value]) if value in arrays else np.zeros(value.shape) for value in self.values
        ]
        return parts[0] if len(parts) == 1 else np.stack(parts)


class Matcher:
    """Turns what the derivation returned into Claims, or explains why a name or a length does not fit.

    `inputs` and `variables` map paths to choices. `unused` are locals that the cost does not depend on.
    `settings` has the shape of each argument that holds no floats.
    """

    def __init__(
        self, who: str, inputs: Table, variables: Table, unused: set[Any], settings: dict[str, Any]
    ) -> None:
        self.who = who
        self.inputs = inputs
        self.unused = unused
        self.settings = settings
        self.names = input_names(inputs)
        self.left_out: list[str] = []  # each δ that is None
        self.table = inputs | {path: choices for path, choices in variables.items() if path not in inputs}
        self.known = list(dict.fromkeys(path[:n] for path in self.table for n in range(1, len(path) + 1)))

    def claims(self, gradients: Any, arguments: list[str]) -> list[Claim]:
        """A dict is matched by its keys, a tuple to the arguments in order, and all else to the first."""
        first = (arguments[0],)
        if isinstance(gradients, dict):
            paths = {key: self.resolve(key, first) for key in gradients}
            found = [self.match(path, gradients[key], (key,)) for key, path in paths.items() if path]
        elif isinstance(gradients, tuple | list) and not self.fits(first, gradients):
            if len(gradients) > len(arguments):
                raise CheckError(
                    f"{self.who} returned {len(gradients)} gradients for {', '.join(arguments)}. "
                    "Return them in that order, or as a dict by name."
                )
            owners = self.owners(gradients, arguments)
            found = [self.match((owners[i],), hand, (i,)) for i, hand in enumerate(gradients)]
        else:
            found = [self.match((self.owners([gradients], arguments)[0],), gradients, ())]
        claims = [claim for part in found for claim in part]
        if not claims:
            raise NoGradientsError(
                f"{self.who} returned no gradients, so there is nothing to check. "
                f'Return a dict such as {{"{arguments[0]}": ...}}.'
            )
        return claims

    def owners(self, gradients: Any, arguments: list[str]) -> list[str]:
        """The arguments that the gradients belong to. An index or a setting before them is passed over."""
        owners = list(arguments)
        for i, hand in enumerate(gradients):
            while (
                len(owners) > len(gradients)
                and isinstance(hand, np.ndarray)
                and self.settings.get(owners[i], hand.shape) != hand.shape
            ):
                del owners[i]
        return owners

    def fits(self, path: Path, gradients: Any) -> bool:
        """Whether a list is the gradient of the first argument alone."""
        if isinstance(gradients, tuple):
            return False
        if path in self.table:
            return all(np.isscalar(part) for part in gradients)
        is_flat = not any(isinstance(part, list | tuple | dict) for part in gradients)
        return is_flat or (len(gradients) == len(self.children(path)) and not isinstance(gradients[0], list))

    def is_input(self, path: Path) -> bool:
        return any(given[: len(path)] == path for given in self.inputs)

    def children(self, path: Path) -> list[Any]:
        return [known[-1] for known in self.known if known[:-1] == path]

    def resolve(self, key: Any, first: Path) -> Path:
        """The path that a key such as "W1", "dW1" or "d_W1" names. An input comes before a variable."""
        if not isinstance(key, str):
            return (*first, key)
        for name in dict.fromkeys([key, key.removeprefix("d"), key.removeprefix("d_")]):
            found = [path for path in self.known if name in (path[-1], label(path), label(path, short=False))]
            inputs = sorted(filter(self.is_input, found), key=len)
            if len(inputs) > 1 and len(inputs[0]) > 1:
                owners = " and ".join(label(path[:-1]) for path in inputs[:2])
                raise CheckError(
                    f"{self.who} returned {key!r}, which {owners} both hold. "
                    "Nest the gradients in the same way as the inputs."
                )
            if found:
                return min(inputs or found, key=len)
        variables = self.unused - {path[-1] for path in self.inputs}
        if key[-1:].isdigit() and key[1:].rstrip("0123456789") in variables:
            self.left_out.append(key)  # dA1 belongs to one of the values that A holds in a loop
            return ()
        if {key, key.removeprefix("d")} & self.unused:
            problem = "a variable from which the cost is not computed"
        else:
            problem = "which is not the name of an input or a variable"
        names = dict.fromkeys(path[-1] for path in self.known if isinstance(path[-1], str))
        raise CheckError(
            f"{self.who} returned a gradient for {key!r}, {problem}. The known names are {', '.join(names)}."
        )

    def match(self, path: Path, hand: Any, source: Path) -> Iterator[Claim]:
        """The claims in `hand`, which is the gradient of what is at the path, and may be nested."""
        if hand is None:
            if any(choice[0].step for choice in self.table.get(path, [])):  # X, in a list, has no δ
                self.left_out.append(label(path))
            return
        if path in self.table:
            yield from self.match_leaf(path, hand, source)
            return
        keys = self.children(path)
        if not keys:
            raise CheckError(f"{self.who} returned a gradient for {label(path)}, which holds no numbers.")
        if isinstance(hand, dict):
            for key, part in hand.items():
                bare = key if key in keys or not isinstance(key, str) else key.removeprefix("d")
                if bare not in keys:
                    raise CheckError(
                        f"{self.who} returned a gradient for {key!r} in {label(path)}, which has only {keys}."
                    )
                yield from self.match((*path, bare), part, (*source, key))
            return
        count = len(hand) if isinstance(hand, list | tuple) or np.ndim(hand) else 1
        whole = list(range(max(keys) + 1)) if all(isinstance(key, int) for key in keys) else keys
        # A list of activations begins with X, which has no δ, so a shorter list is matched from the end.
        counts = [len(whole)] if self.is_input(path) else [len(whole), len(keys), len(whole) - 1]
        if count not in counts:
            raise CheckError(
                f"{self.who} returned {count} gradients for {label(path)}, which has {len(whole)} entries. "
                "Give one for each, or None for those to leave out."
            )
        for i, key in enumerate(keys if count == len(keys) else whole[-count:]):
            if key in keys:
                yield from self.match((*path, key), hand[i], (*source, i))

    def match_leaf(self, path: Path, hand: Any, source: Path) -> Iterator[Claim]:
        """The claim for one array, or one claim for each iteration if a loop's variable is given a list."""
        choices = self.table[path]
        if isinstance(hand, list | tuple) and path not in self.inputs:
            singles = [choice for choice in choices if len(choice) == 1]
            for loop in [*choices, tuple(choice[0] for choice in reversed(singles))]:
                if len(loop) == len(hand) and not np.isscalar(hand[0]):  # one for each iteration
                    for i, part in enumerate(hand):
                        if part is None:
                            self.left_out.append(label((*path, i)))
                        else:
                            yield self.claim((*path, i), part, [loop[i : i + 1]], (*source, i))
                    return
        yield self.claim(path, hand, choices, source)

    def claim(self, path: Path, hand: Any, choices: list[Choice], source: Path) -> Claim:
        name = self.names.get(path) or label(path)
        epsilon = float(np.finfo(np.float32).eps) if getattr(hand, "dtype", None) == np.float32 else 0.0
        return Claim(
            name, self.numbers(name, hand), path if path in self.inputs else None, choices, source, epsilon
        )

    def numbers(self, name: str, hand: Any) -> Array:
        try:
            if not np.iscomplexobj(hand):
                return plain(hand)
        except (TypeError, ValueError):
            pass
        raise CheckError(
            f"{self.who} returned a {type(hand).__name__} for {name}, not an array of real numbers."
        )


def variables_of(replay: Replay) -> Table:
    """What each variable's name may stand for: a loop's values together, or any one, the latest first."""
    table: Table = {}
    depths: dict[str, int] = {}
    for variable in sorted(replay.recording.variables, key=lambda variable: variable.depth):
        values = [value for value in variable.values if value in replay.users and value.dtype.kind == "f"]
        if not values or depths.setdefault(variable.path[0], variable.depth) < variable.depth:
            continue  # the cost's own z hides that of sigmoid(z)
        loops = groups_by(values, lambda value: replay.sites[value.step] if value.step else value)
        together = [tuple(loop) for loop in reversed(loops) if len(loop) > 1]
        table.setdefault(variable.path, []).extend(together + [(value,) for value in reversed(values)])
    return table


def input_names(paths: Collection[Path]) -> dict[Path, str]:
    """`W` for `params["W"]`, unless another input would have that name too."""
    counts = Counter(map(label, paths))
    return {path: label(path, short=counts[label(path)] == 1) for path in paths}


def numeric_paths(inputs: dict[str, Any]) -> list[Path]:
    """The paths of the numbers and numeric arrays among the inputs."""
    return [
        path
        for path, x in entries(inputs)
        if isinstance(x, int | float | np.ndarray | np.number) and np.asarray(x).dtype.kind in "fiu"
    ]
