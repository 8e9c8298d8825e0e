"""`explain`: a cost's forward and backward pass, as text, LaTeX and NumPy source."""

from __future__ import annotations

import contextlib
import functools
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from ..capture.names import label
from ..ir import Value
from .analysis import Analysis
from .assumptions import AssumingAlgebra
from .atoms import Atom, Kind, atoms_in
from .derivation import Derivation
from .indexing import IndexAlgebra
from .inputs import by_name
from .latex import Latex
from .printing import SUM
from .resizing import lengths
from .source import Module
from .text import Text
from .wording import length_text

MOST_CONDITIONS = 3  # of each sort, in the notes
MOST_STEPS = 4  # in the formula for a failing report


class Formula(NamedTuple):
    """One equation. `name` is the variable that it defines, or whose gradient it gives."""

    name: str
    text: str
    latex: str


class Written(NamedTuple):
    """The equations and the notes, in one notation."""

    forward: dict[Atom, str]
    backward: dict[Atom, str]
    notes: list[str]


class Explanation:
    """What `explain` returns. `str()` of it is text, and a notebook shows it typeset.

    `forward` and `backward` are lists of formulas, and `notes` say what they assume.

    >>> e = tn.explain(lambda w, x: np.sum(np.tanh(w * x)), w=np.ones(3), x=np.ones(3))
    >>> e.wrt("x").backward[-1].text
    '∂J/∂x = w ⊙ (1 − a1²)'
    """

    def __init__(self, analysis: Analysis, shown: list[Value]) -> None:
        self._analysis = analysis
        self._shown = shown

    def wrt(self, *names: str) -> Explanation:
        """Returns the same derivation, for the gradients of these inputs or variables."""
        return Explanation(self._analysis, [v for name in names for v in self._analysis.values_called(name)])

    @property
    def forward(self) -> list[Formula]:
        """The equations of the forward pass."""
        return paired(self._text.forward, self._latex.forward)

    @property
    def backward(self) -> list[Formula]:
        """The equations of the backward pass."""
        return paired(self._text.backward, self._latex.backward)

    @property
    def notes(self) -> list[str]:
        """The meanings of the symbols, and the assumptions and conditions under which the formulas hold."""
        return self._text.notes

    @property
    def latex(self) -> str:
        """Every formula, in one `aligned` environment."""
        *passes, notes = self._latex
        parts = [
            r" \\".join("\n" + line.replace(" = ", " &= ", 1) for line in part.values()) for part in passes
        ]
        parts += ["\n&" + r"\text{where } " + r",\quad ".join(notes)] * bool(notes)
        return r"\begin{aligned}" + r" \\[1em]".join(parts) + "\n" + r"\end{aligned}"

    @functools.cached_property
    def source(self) -> str:
        """A module that needs only NumPy. Its `gradients(**inputs)` gives those of all the float inputs."""
        analysis = self._analysis
        algebra = IndexAlgebra(analysis.size_values)
        inlined = self._derivation.inlined
        derivation = Derivation(analysis.program, algebra, self._shown, analysis.differentiable, inlined)
        return Module(analysis, derivation).text([v for v in self._shown if v in analysis.differentiable])

    def __repr__(self) -> str:
        *passes, notes = self._text
        parts = ["\n".join(part.values()) for part in passes]
        return "\n\n".join(parts + [f"where {', '.join(notes)}"] * bool(notes))

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"

    @functools.cached_property
    def _derivation(self) -> Derivation:
        return for_reading(self._analysis, self._shown)

    @functools.cached_property
    def _text(self) -> Written:
        return write_out(self._analysis, self._derivation, Text)

    @functools.cached_property
    def _latex(self) -> Written:
        return write_out(self._analysis, self._derivation, Latex)


def paired(text: dict[Atom, str], latex: dict[Atom, str]) -> list[Formula]:
    return [Formula(str((atom.of or atom).label), text[atom], latex[atom]) for atom in text]


def for_reading(analysis: Analysis, shown: list[Value]) -> Derivation:
    """Returns the derivation for the text. A first attempt shows which variables are not worth a line."""
    draft = Derivation(analysis.program, AssumingAlgebra(analysis.size_values), shown)
    return Derivation(
        analysis.program, AssumingAlgebra(analysis.size_values), shown, inlined=draft.used_once()
    )


def write_out(analysis: Analysis, derivation: Derivation, notation: type[Text]) -> Written:
    write = notation(derivation.result.label, analysis.size_values)
    first, second = derivation.by_pass(derivation.needed)
    forward, backward = (
        {atom: write.equation(atom) for atom in part} for part in (first, in_reading_order(second))
    )
    notes = list(map(write.prose, derivation.algebra.assumptions))
    notes += map(write, analysis.conditions[:MOST_CONDITIONS])
    notes += [
        write(x, SUM) + write.prose(f" is {seen}") for x, seen in derivation.decisions[:MOST_CONDITIONS]
    ]
    free = {axis for size in analysis.sizes.values() for axis in size.growth}
    fixed = [axis for axis, n in lengths(analysis.inputs).items() if n > 1 and axis not in free]
    if names := dict.fromkeys(label(axis.path) for axis in fixed if axis.number is not None):
        notes.append(write.prose(f"some sizes of {', '.join(names)} are fixed as given"))
    return Written(forward, backward, meanings(analysis, derivation, write) + notes)


def meanings(analysis: Analysis, derivation: Derivation, write: Text) -> list[str]:
    """Returns the definitions of the sizes and of δ, for those that the printer has written so far."""
    delta = []
    if any(atom.op is Kind.DELTA for atom in write.used):
        gradient = Atom(Kind.GRADIENT)
        gradient.of = Atom(Kind.VARIABLE, label="z")
        delta = [f"{write.word('δ')} = {write(derivation.scale * gradient)}"]
    sizes = [
        f"{write(symbol)} = {write.prose(length_text(label(size.axis.path), size.axis.number))}"
        for symbol, size in analysis.sizes.items()
        if symbol in write.used and size.axis.number is not None
    ]
    return sizes + delta


def in_reading_order(lines: list[Atom]) -> list[Atom]:
    """Returns the lines with the inputs' gradients at the end, those nearest to the cost first."""
    position = {line: i for i, line in enumerate(lines)}

    def order(line: Atom) -> int:
        if line.op is Kind.GRADIENT and line.of.definition is None:
            return max((position.get(atom, -1) for atom in atoms_in(line.definition)), default=-1)
        return -2

    return sorted(lines, key=order)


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
    analysis = Analysis(cost, by_name(cost, args, inputs) if args else inputs)
    return Explanation(analysis, analysis.parameters)


def formula_for(cost: Callable[..., Any], inputs: dict[str, Any], name: str) -> str | None:
    """Returns the step that gives one variable's gradient, for a failing report, or None if there is none."""
    with contextlib.suppress(ValueError, TypeError):
        analysis = Analysis(cost, inputs)
        (value,) = analysis.values_called(name)
        derivation = for_reading(analysis, [*analysis.parameters, value])
        steps = [derivation.gradients[value]]
        own_names = {atom: v.name for v, atom in derivation.atoms.items() if v.name}
        for atom in steps:  # a variable that the user did not name must be defined too
            new = (
                a for a in atoms_in(atom.definition) if a in derivation.lines and (a.of or a) not in own_names
            )
            steps += [a for a in dict.fromkeys(new) if a not in steps]
        del steps[MOST_STEPS:]
        mentioned = {a.of or a for atom in steps for a in atoms_in(atom, atom.definition)} & own_names.keys()
        counts = Counter(map(own_names.get, mentioned))
        for atom in mentioned:  # a name needs its number only if it repeats within these steps
            if counts[own_names[atom]] == 1:
                atom.label = own_names[atom]
        write = Text(derivation.result.label, analysis.size_values)
        step, *notes = map(write.equation, steps)
        notes += meanings(analysis, derivation, write)
        return f"{step}, where {', '.join(notes)}" if notes else step
    return None
