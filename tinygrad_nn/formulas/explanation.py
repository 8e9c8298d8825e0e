"""`explain`: a cost's forward and backward pass, as text, LaTeX and NumPy source."""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..capture.names import Path, entries, label
from ..engine import Tensor
from .atoms import Atom, atoms_in
from .derivation import Derivation, Line
from .inputs import by_name, is_list_of_floats, likely_parameters, with_reals
from .latex import Latex
from .printing import SUM, Text
from .resizing import Axis, lengths, map_entries
from .shrinking import with_symbols
from .source import Module
from .tracing import Listing, trace
from .watching import Watcher


class Formula(NamedTuple):
    """One equation. `name` is the variable that it defines, or whose gradient it gives."""

    name: str
    text: str
    latex: str


class Explanation:
    """What `explain` returns. `str()` of it is text, and a notebook shows it typeset.

    `forward` and `backward` are lists of formulas, and `notes` say what they take for granted.

    >>> e = tn.explain(lambda w, x: np.sum(np.tanh(w * x)), w=np.ones(3), x=np.ones(3))
    >>> e.wrt("x").backward[-1].text
    '∂J/∂x = w ⊙ (1 − a1²)'
    """

    def __init__(self, cost: Callable[..., Any], inputs: dict[str, Any]) -> None:
        marked = [path for path, x in entries(inputs) if isinstance(x, Tensor) and x.requires_grad]
        inputs = map_entries(lambda _, x: x.numpy() if isinstance(x, Tensor) else x, inputs)
        self._lists = [name for name, x in inputs.items() if is_list_of_floats(x)]
        inputs |= {name: np.array(inputs[name]) for name in self._lists}
        floats = {
            path: x for path, x in entries(inputs) if np.asarray(x).dtype.kind == "f" and not callable(x)
        }
        self._inputs, wholes = with_reals(cost, inputs)
        floats = floats or {path: x for path, x in entries(self._inputs) if path in wholes}
        parameters = marked or likely_parameters(floats)
        untracked = [path for path in wholes if path not in floats]
        watcher = Watcher(cost)

        def listing_of(example: dict[str, Any]) -> Listing:
            conditions, listing = watcher.conditions(example), trace(cost, example, untracked)
            return replace(listing, conditions=[*listing.conditions, *conditions])

        try:
            base = listing_of(self._inputs)
        except TypeError:  # an op may have no rule for its targets
            untracked += [path for path in floats if path not in parameters]
            base = listing_of(self._inputs)
        given = {path for path, _ in entries(inputs)}
        if captured := [path for path in base.inputs if path not in given]:
            parameters = captured + marked
        data = [path for path in base.inputs if path not in parameters]
        self._listing, self._sizes = with_symbols(cost, self._inputs, base, data, listing_of)
        self._shown = [base.inputs[path] for path in parameters]
        self._all = [i for p, i in base.inputs.items() if base.entries[i].kind == "f" and p not in untracked]
        self._name_sizes(parameters)

    def _name_sizes(self, parameters: Collection[Path]) -> None:
        """The user's own names, or else m for the number of examples, and n, k and so on."""
        listing, sizes = self._listing, self._sizes
        data = listing.inputs.keys() - parameters
        rows = {Axis(path, 0) for path in data if len(listing.entries[listing.inputs[path]].shape) > 1}
        of_data = [s for s in sizes.values() if not any(axis.path in parameters for axis in s.growth)]
        of_data = of_data or [size for size in sizes.values() if size.axis in rows]
        taken = {*listing.names.values(), *(size.name for size in sizes.values())}
        for symbol, size in sorted(sizes.items(), key=lambda item: listing.inputs.get(item[1].axis.path, 0)):
            is_hidden = data and all(axis.path in parameters for axis in size.growth)
            usual = "mtb" if size in of_data else "hdq" if is_hidden else "nk"
            letters = itertools.chain(usual, "nkdqrs", (f"n{i}" for i in itertools.count(1)))
            is_own = size.name is not None and size.name not in listing.names.values()
            symbol.label = size.name if is_own else next(name for name in letters if name not in taken)
            taken.add(symbol.label)

    def _derive(self, targets: list[int], exact: bool, needless: Collection[int] = ()) -> Derivation:
        values = {symbol: size.value for symbol, size in self._sizes.items()}
        return Derivation(self._listing, values, self._shown, targets, exact, needless)

    @functools.cached_property
    def _for_reading(self) -> Derivation:
        draft = self._derive(self._shown, exact=False)
        needless = draft.needless_names()
        return self._derive(self._shown, False, needless) if needless else draft

    def wrt(self, *names: str) -> Explanation:
        """The same derivation, for the gradients of these inputs or variables."""
        listing = self._listing
        known = {name: i for i, name in sorted(listing.names.items()) if i in listing.gradients}
        known |= {label(path): i for path, i in listing.inputs.items() if i in self._all}
        shown = []
        for name in names:
            nested = [i for path, i in listing.inputs.items() if path[0] == name and i in self._all]
            if name not in known and not nested:
                raise ValueError(f"The cost has no gradient for {name!r}. Choose from {', '.join(known)}.")
            shown += nested or [known[name]]
        other = copy.copy(self)
        other._shown = shown
        for cached in ("_for_reading", "_written", "source"):
            vars(other).pop(cached, None)
        return other

    @functools.cached_property
    def _written(self) -> tuple[list[Formula], list[Formula], list[str], list[str]]:
        derivation = self._for_reading
        text, latex = (kind(derivation.result.label, derivation.algebra.sizes) for kind in (Text, Latex))

        def write(line: Line) -> Formula:
            atom, expr = line
            return Formula(str((atom.of or atom).label), *(f"{p(atom)} = {p(expr)}" for p in (text, latex)))

        lines = derivation.lines_for([derivation.result, *derivation.gradients.values()])
        forward = [write(line) for line in lines if line.atom in derivation.forward]
        backward = list(map(write, in_reading_order([x for x in lines if x.atom not in derivation.forward])))
        return forward, backward, self._find_notes(derivation, text), self._find_notes(derivation, latex)

    def _meanings(self, derivation: Derivation, write: Text) -> list[str]:
        """Of the sizes and the δ in the formulas that have been written so far."""
        has_delta = any(atom.op == "delta" for atom in write.used)
        gradient = Atom("gradient")
        gradient.of = Atom("variable", label="z")
        delta = [f"{write.word('δ')} = {write((derivation.scale or 1) * gradient)}"] if has_delta else []
        sizes = []
        for symbol, size in self._sizes.items():
            name, number = label(size.axis.path), size.axis.number
            if symbol in write.used and number is not None:
                length = f"{name}.shape[{number}]" if number else f"len({name})"
                sizes.append(f"{write(symbol)} = {write.prose(length)}")
        return sizes + delta

    def _find_notes(self, derivation: Derivation, write: Text) -> list[str]:
        notes = list(map(write.prose, derivation.algebra.assumptions))
        notes += map(write, derivation.conditions[:3])
        notes += [write(x, SUM) + write.prose(f" is {seen}") for x, seen in derivation.decisions[:3]]
        free = {axis for size in self._sizes.values() for axis in size.growth}
        fixed = [axis for axis, n in lengths(self._inputs).items() if n > 1 and axis not in free]
        if names := list(dict.fromkeys(label(axis.path) for axis in fixed if axis.number is not None)):
            notes.append(write.prose(f"some sizes of {', '.join(names)} are fixed as given"))
        return self._meanings(derivation, write) + notes

    @property
    def forward(self) -> list[Formula]:
        return self._written[0]

    @property
    def backward(self) -> list[Formula]:
        return self._written[1]

    @property
    def notes(self) -> list[str]:
        return self._written[2]

    @property
    def latex(self) -> str:
        """Every formula, in one `aligned` environment."""
        parts = [
            r" \\".join("\n" + f.latex.replace(" = ", " &= ", 1) for f in part) for part in self._written[:2]
        ]
        parts += ["\n&" + r"\text{where } " + r",\quad ".join(self._written[3])] * bool(self.notes)
        return r"\begin{aligned}" + r" \\[1em]".join(parts) + "\n" + r"\end{aligned}"

    @functools.cached_property
    def source(self) -> str:
        """A module that needs only NumPy. Its `gradients(**inputs)` gives those of all the float inputs."""
        shown = [index for index in self._shown if index in self._all]
        derivation = self._derive(list(dict.fromkeys(shown + self._all)), True, self._for_reading.needless)
        return Module(derivation, self._inputs, self._sizes).text(shown, self._lists)

    def __str__(self) -> str:
        parts = ["\n".join(formula.text for formula in part) for part in self._written[:2]]
        return "\n\n".join(parts + [f"where {', '.join(self.notes)}"] * bool(self.notes))

    __repr__ = __str__

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"


def in_reading_order(lines: list[Line]) -> list[Line]:
    """All the δs, and then the gradients, those nearest the cost first."""
    place = {line.atom: i for i, line in enumerate(lines)}
    last = [line for line in lines if line.atom.op == "gradient" and line.atom.of.definition is None]
    latest_used = {
        line.atom: max((place.get(a, -1) for a in atoms_in(line.expr)), default=-1) for line in last
    }
    return [line for line in lines if line.atom not in latest_used] + sorted(
        last, key=lambda x: latest_used[x.atom]
    )


def explain(cost: Callable[..., Any], /, *args: Any, **inputs: Any) -> Explanation:
    """Derives the backward pass of `cost(*args, **inputs)` from the engine's rules, in the cost's own names.

    `str()` of the result is text, `.latex` is LaTeX, and `.source` is a NumPy module. The inputs are
    examples: give them sizes above 1, and the formulas hold at any size.

    >>> def cost(w, X, y):
    ...     a = tn.sigmoid(z := X @ w)
    ...     return -np.mean(y * np.log(a) + (1 - y) * np.log(1 - a))
    >>> for formula in tn.explain(cost, w=np.zeros(2), X=np.ones((3, 2)), y=np.ones(3)).backward:
    ...     print(formula.text)
    δz = a − y
    ∂J/∂w = Xᵀ @ δz / m
    """
    if not callable(cost):
        raise TypeError(
            f"explain takes the function that computes the cost, not a {type(cost).__name__}, and then "
            "its inputs: explain(cost, W=W, X=X)."
        )
    return Explanation(cost, by_name(cost, args, inputs) if args else inputs)


def formula_for(cost: Callable[..., Any], inputs: dict[str, Any], name: str) -> str | None:
    """The one step that gives a variable's gradient, for a failing report; None if there is no such."""
    with contextlib.suppress(ValueError, TypeError):
        whole = Explanation(cost, inputs)
        shown = whole.wrt(name)
        (index,) = shown._shown
        shown._shown = list(dict.fromkeys([*whole._shown, index]))
        derivation = shown._for_reading
        text = Text(derivation.result.label, derivation.algebra.sizes)
        lines = dict(derivation.lines)
        steps = [derivation.gradients[index]]
        theirs = {derivation.atoms[i]: n for i, n in shown._listing.names.items() if i in derivation.atoms}
        for atom in steps:  # the reader has not met the names that are ours
            new = (a for a in atoms_in(lines[atom]) if a in lines and (a.of or a) not in theirs)
            steps += [a for a in dict.fromkeys(new) if a not in steps]
        mentioned = {a.of or a for atom in steps[:4] for a in atoms_in((atom, lines[atom]))} & theirs.keys()
        for atom in mentioned:  # a name that is used again elsewhere needs no number here
            if [theirs[other] for other in mentioned].count(theirs[atom]) == 1:
                atom.label = theirs[atom]
        step, *more = [f"{text(atom)} = {text(lines[atom])}" for atom in steps[:4]]
        notes = more + shown._meanings(derivation, text)
        return f"{step}, where {', '.join(notes)}" if notes else step
    return None
