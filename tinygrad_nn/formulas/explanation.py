"""`explain`: a cost's forward and backward pass, as text, LaTeX and NumPy source."""

from __future__ import annotations

import contextlib
import functools
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from ..capture.names import label
from ..ir import Value
from ..ir.wording import length_text
from .algebra import Note
from .analysis import Analysis
from .assumptions import AssumingAlgebra
from .atoms import Atom, Kind, atoms_in
from .derivation import Derivation
from .indexing import IndexAlgebra
from .inputs import by_name
from .latex import Latex
from .resizing import lengths
from .source import Module
from .text import Text

MOST_CONDITIONS = 3  # of each sort, in the notes
MOST_STEPS = 4  # in the formula for a failing report


class Formula(NamedTuple):
    """One equation. `name` is the variable that it defines, or whose gradient it gives."""

    name: str
    text: str
    latex: str


class Explanation:
    """What `explain` returns. `str()` of it is text, and a notebook shows it typeset.

    `forward` and `backward` are lists of formulas, and `notes` say what they assume.

    >>> e = tn.explain(lambda w, x: np.sum(np.tanh(w * x)), w=np.ones(3), x=np.ones(3))
    >>> e.wrt("x").backward[-1].text
    '∂J/∂x = w ⊙ (1 − a1²)'
    """

    forward: list[Formula]  # the equations of the forward pass
    backward: list[Formula]  # the equations of the backward pass
    notes: list[str]  # the meanings of the symbols, and the assumptions under which the formulas hold

    def __init__(self, analysis: Analysis, shown: list[Value]) -> None:
        self._analysis = analysis
        self._shown = shown
        self._derivation = derivation = for_reading(analysis, shown)
        text = Text(derivation.result.label)
        latex = Latex(derivation.result.label)
        forward, backward = derivation.by_pass(derivation.needed)
        self.forward, self.backward = (
            [Formula((atom.of or atom).label, text.equation(atom), latex.equation(atom)) for atom in part]
            for part in (forward, in_reading_order(backward))
        )
        conditions = conditions_of(analysis, derivation)
        notes = meanings(analysis, derivation, text.used.union(atoms_in(conditions))) + conditions
        self.notes = list(map(text.sentence, notes))
        self._latex_notes = list(map(latex.sentence, notes))

    def wrt(self, *names: str) -> Explanation:
        """Returns the same derivation, for the gradients of these inputs or variables."""
        return Explanation(self._analysis, [v for name in names for v in self._analysis.values_called(name)])

    @property
    def latex(self) -> str:
        """Every formula, in one `aligned` environment."""
        parts = [
            r" \\".join("\n" + formula.latex.replace(" = ", " &= ", 1) for formula in part)
            for part in (self.forward, self.backward)
        ]
        if self.notes:
            parts.append("\n&" + r"\text{where } " + r",\quad ".join(self._latex_notes))
        return r"\begin{aligned}" + r" \\[1em]".join(parts) + "\n" + r"\end{aligned}"

    @functools.cached_property
    def source(self) -> str:
        """A module that needs only NumPy. Its `gradients(**inputs)` gives those of all the float inputs."""
        analysis = self._analysis
        derivation = Derivation(
            analysis.program, IndexAlgebra(), self._shown, analysis.differentiable, self._derivation.inlined
        )
        return Module(analysis, derivation).text(self._shown)

    def __repr__(self) -> str:
        parts = ["\n".join(formula.text for formula in part) for part in (self.forward, self.backward)]
        if self.notes:
            parts.append("where " + ", ".join(self.notes))
        return "\n\n".join(parts)

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"


def for_reading(analysis: Analysis, shown: list[Value]) -> Derivation:
    """Returns the derivation for the text. A first attempt shows which variables are not worth a line."""
    draft = Derivation(analysis.program, AssumingAlgebra(), shown)
    return Derivation(analysis.program, AssumingAlgebra(), shown, inlined=draft.used_once())


def conditions_of(analysis: Analysis, derivation: Derivation) -> list[Note]:
    """Returns what the formulas assume about the data, the sizes and the branches."""
    notes = [*derivation.algebra.assumptions, *[(x,) for x in analysis.conditions[:MOST_CONDITIONS]]]
    for x, seen in derivation.decisions[:MOST_CONDITIONS]:
        notes.append((x, f" is {seen}" if seen.size == 1 else " is as in the example"))
    free = {axis for size in analysis.sizes for axis in size.growth}
    fixed = [axis for axis, n in lengths(analysis.inputs).items() if n > 1 and axis not in free]
    if names := dict.fromkeys(label(axis.path) for axis in fixed if axis.number is not None):
        notes.append((f"some sizes of {', '.join(names)} are fixed as given",))
    return notes


def meanings(analysis: Analysis, derivation: Derivation, used: set[Atom]) -> list[Note]:
    """Returns the definitions of the sizes and of δ, for those that are used."""
    delta: list[Note] = []
    if any(atom.op is Kind.DELTA for atom in used):
        gradient = Atom(Kind.GRADIENT, of=Atom(Kind.VARIABLE, label="z"))
        delta = [(Atom(Kind.VARIABLE, label="δ"), " = ", derivation.scale * gradient)]
    sizes: list[Note] = [
        (size, " = " + length_text(label(size.axis.path), size.axis.number))
        for size in analysis.sizes
        if size.axis.number is not None and size in used.union(atoms_in(*delta))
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

    The cost may return `(J, gradient)`, of which J is explained.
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
        for line in steps:  # a variable that the user did not name must be defined too
            for atom in atoms_in(line.definition):
                if atom in derivation.lines and atom not in steps and (atom.of or atom) not in own_names:
                    steps.append(atom)
        del steps[MOST_STEPS:]
        mentioned = {a.of or a for atom in steps for a in atoms_in(atom, atom.definition)} & own_names.keys()
        counts = Counter(map(own_names.get, mentioned))
        for atom in mentioned:  # a name needs its number only if it repeats within these steps
            if counts[own_names[atom]] == 1:
                atom.label = own_names[atom]
        write = Text(derivation.result.label)
        step, *notes = map(write.equation, steps)
        notes += map(write.sentence, meanings(analysis, derivation, write.used))
        return f"{step}, where {', '.join(notes)}" if notes else step
    return None
