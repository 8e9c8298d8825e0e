"""Decides which values get a line of their own, and what each is called."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

import sympy

from .. import ops
from ..engine import ops_of
from ..ir import Step, Value
from ..ir.wording import claim_name, layer_of
from ..ops.elementwise import identity
from ..ops.indexing import getitem
from ..ops.networks.activations import gelu
from ..ops.shapes import reshape_op, transpose_op
from . import known
from .algebra import Algebra, Term
from .atoms import ONE, ZERO, Atom, Expr, Kind, atoms_in, complexity, head, is_size, shape_of
from .tidying import split, tidy
from .tracing import Listing, Ref

# The complexities from which a formula gets a line: if it is a δ that a textbook would write down, if it
# feeds several gradients, if it is used twice, and in any case.
SHORT, MEDIUM, LONG, TOO_LONG = 2, 7, 14, 40
VIEWS = ops_of(getitem, reshape_op, transpose_op, identity)
# Nodes that are simple enough to write twice.
CHEAP = VIEWS | {known.ABSOLUTE, Kind.NUMBER, Kind.INDICATOR, Kind.ARANGE, Kind.ONEHOT, Kind.ONES, Kind.ZEROS}
ARITHMETIC = ops_of(ops.add, ops.subtract, ops.multiply, ops.divide)
ACTIVATIONS = ops_of(ops.sigmoid, ops.tanh, ops.relu, ops.softmax, ops.softplus, gelu, ops.maximum)


def is_view_of_a_source(value: Value, sources: Collection[Value]) -> bool:
    """Whether the value only rearranges part of a source, as Θ1 does for an unrolled θ."""
    while value.step and value.step.op in VIEWS:
        value = value.step.operands[0]
    return value in sources


class Derivation:
    """The lines that lead to the cost, to the gradients of `shown`, and to those of `others`.

    Only `shown` decides where the lines are divided, so that the text and the source agree.
    Values in `inlined` get no line unless they are long.
    """

    def __init__(
        self,
        program: Listing,
        algebra: Algebra,
        shown: list[Value],
        others: Collection[Value] = (),
        inlined: Collection[Value] = (),
    ) -> None:
        self.program, self.algebra, self.inlined = program, algebra, inlined
        self.terms: dict[Value, Term] = {}
        self.atoms: dict[Value, Atom] = {}  # of the values that are written as a name
        self.lines: list[Atom] = []  # the variables, δs and gradients that have a definition
        self.forward: set[Atom] = set()  # the variables of the forward pass
        self.scale: Expr | None = None  # each δ is this times the gradient

        outputs = program.outputs(shown)
        targets = [*shown, *others]
        self.reused = {
            value for value, users in program.needed_for(outputs).users().items() if len(users) > 1
        }
        self.deltas = self.possible_deltas(program.upstream(outputs), shown)
        needed = program.upstream(program.outputs(targets))
        for value in filter(needed.__contains__, program.values):
            self.add(value)
        self.result = self.terms[program.result].expr
        self.gradients = {value: self.add_gradient(value) for value in targets}
        decisions = [(algebra.expanded(self.terms[v]), seen) for v, seen in program.decisions.items()]
        # A branch on constants alone is the same for all inputs.
        self.decisions = [
            d for d in decisions if any(a.op in (Kind.VARIABLE, Kind.SIZE) for a in atoms_in(d))
        ]
        self.needed = self.lines_for(self.result, self.gradients)  # the lines that the text shows
        self.name_variables()

    def possible_deltas(self, needed: set[Value], shown: list[Value]) -> dict[Value, tuple[Value, int]]:
        """Returns, for each gradient, the value whose δ it would be and the least complexity for a line.

        A δ is written where the gradient enters a product or divides, as at z = a @ W.T + b. Elsewhere the
        formula is passed on, so that an activation's derivative can cancel that of the loss.
        """
        gradients = self.program.gradients

        def threshold(step: Step) -> int:
            op = step.op
            value = step.out
            divides = len({x for x in step.operands if gradients.get(x) in needed}) > 1
            if value in shown:
                return 0
            if not value.shape:
                return MEDIUM if divides else TOO_LONG
            if len(op.rules) > 1 and not (op.elementwise or op.linear):
                return SHORT
            follows_a_product = any(x.example.op is known.MATMUL and not x.name for x in step.operands)
            if value.name and (divides or (follows_a_product and op in ARITHMETIC)):
                return SHORT  # in s = q @ k.T / 8, the user's name is on s and not on the product
            return MEDIUM if divides else self.long_for(gradients[value])

        sharers = defaultdict(list)  # an addition passes one gradient to several values
        for step in reversed(self.program.steps):
            if gradients.get(step.out) in needed:
                sharers[gradients[step.out]].append(step)
        return {
            gradient: (
                max(steps, key=lambda s: (s.out in shown, bool(s.out.name))).out,
                min(map(threshold, steps)),
            )
            for gradient, steps in sharers.items()
        }

    def long_for(self, value: Value) -> int:
        """Returns the complexity from which a value's formula is too long to write where it is used."""
        return LONG if value in self.reused else TOO_LONG

    def add(self, value: Value) -> None:
        """Finds the formula for a value, and gives it a line if it needs one."""
        op, args, shape, kind = value.example
        if op in (Kind.VARIABLE, Kind.LITERAL):
            atom = self.atoms[value] = Atom(Kind(op), (), shape, kind, example=self.program.examples[value])
            self.terms[value] = Term(atom, shape, kind)
            return
        is_forward = value in self.program.forward
        self.algebra.simplifying = not is_forward
        args = tuple(self.terms[self.program.values[x.index]] if isinstance(x, Ref) else x for x in args)
        term = self.terms[value] = self.algebra.apply(op, args, shape, kind)
        if value in self.deltas and self.add_delta(value):
            return
        if value is self.program.result:
            if getattr(term.expr, "definition", None) is None:
                self.add_variable(value)
        elif complexity(term.expr) >= self.long_for(value) or (is_forward and self.deserves_a_name(value)):
            self.add_variable(value)

    def deserves_a_name(self, value: Value) -> bool:
        """Whether a value of the forward pass gets a line although its formula is short."""
        expr = self.terms[value].expr
        if value in self.inlined or is_size(expr) or head(expr) in (Kind.VARIABLE, Kind.LITERAL):
            return False
        is_random = value.step and value.step.op.random
        owner, threshold = self.deltas.get(self.program.gradients.get(value, value), (None, 0))
        if value.name or is_random or (owner is value and threshold <= SHORT):
            return True
        return value in self.reused and any(atom.operands and atom.op not in CHEAP for atom in atoms_in(expr))

    def add_variable(self, value: Value) -> None:
        """Adds a line for a value. In the backward pass, scalar factors stay outside the variable."""
        expr, shape, kind = self.terms[value]
        is_forward = value in self.program.forward
        scalar, expr = split(tidy(expr)) if shape_of(expr) and not is_forward else (ONE, expr)
        atom = self.atoms[value] = Atom(Kind.VARIABLE, (), shape_of(expr), kind, definition=expr)
        if is_forward:
            self.forward.add(atom)
            atom.example = self.program.examples.get(value)
        self.lines.append(atom)
        self.terms[value] = Term(scalar * atom, shape, kind)

    def add_delta(self, gradient: Value) -> bool:
        """Adds a line for a computed value's gradient if it is long enough, and returns whether it did."""
        owner, threshold = self.deltas[gradient]
        expr, shape, _ = self.terms[gradient]
        if complexity(expr) < threshold:
            return False
        expr = tidy(expr)
        scalar, rest = split(expr)
        is_short = complexity(rest if shape else expr) < threshold
        if threshold and (is_short or owner not in self.atoms or shape_of(expr) != shape):
            return False
        kind = Kind.GRADIENT
        scale = ONE
        if shape and not is_view_of_a_source(owner, self.program.inputs):
            # A textbook's δ is that of one example's cost, without the 1/m.
            sizes = [f for f in sympy.Mul.make_args(scalar) if f.is_Pow and head(f.base) is Kind.SIZE]
            self.scale = self.scale or 1 / sympy.Mul(*sizes)
            kind = Kind.DELTA
            scale = self.scale
        line = self.add_line(kind, self.atoms.get(owner, self.terms[owner].expr), Term(expr * scale, shape))
        self.terms[gradient] = Term(line / scale, shape)
        return True

    def add_gradient(self, value: Value) -> Atom:
        """Returns the atom for a value's gradient. It adds a line, unless the value has a δ already."""
        of = self.atoms[value]
        for atom in self.lines:
            if atom.of is of:
                return atom
        gradient = self.program.gradients.get(value)
        self.algebra.simplifying = True
        return self.add_line(Kind.GRADIENT, of, self.terms[gradient] if gradient else Term(ZERO, of.shape))

    def add_line(self, kind: Kind, of: Expr, term: Term) -> Atom:
        """Adds the line for the δ or the gradient of a variable, and returns its atom."""
        atom = Atom(kind, (), term.shape, of=of, definition=self.algebra.expanded(term))
        self.lines.append(atom)
        return atom

    def name_variables(self) -> None:
        """Labels variables with the user's names, numbered where they repeat, or as z1, a1, u1 and so on."""
        with_delta = {atom.of for atom in self.lines if atom.op is Kind.DELTA}

        def default_name(atom: Atom) -> str:
            if atom is self.result:
                return "J"
            if atom.op is Kind.LITERAL:
                return "C"
            return "z" if atom in with_delta else "a" if head(atom.definition) in ACTIVATIONS else "u"

        stems = {value: value.name or default_name(atom) for value, atom in self.atoms.items()}
        counts = Counter(stems.values())
        taken: set[str] = set()

        def needs_a_number(value: Value) -> bool:
            is_unique = value.name and counts[value.name] == 1
            return not (is_unique or value in self.program.inputs or self.atoms[value] is self.result)

        for value in sorted(stems, key=needs_a_number):
            atom = self.atoms[value]
            stem = stems[value]
            preferred = [] if needs_a_number(value) else [stem]
            match value.name, stem, atom.definition:
                case None, "a", Atom(_, (Atom(label=str(z)), *_)) if (layer := layer_of(z)).isdigit():
                    preferred = ["a" + layer, "h" + layer]  # the activation of z2 is a2, or h2
            atom.label = claim_name(preferred, stem if stem[-1].isalpha() else f"{stem}_", taken)

    def lines_for(self, *roots: Any) -> list[Atom]:
        """Returns the lines that these formulas need, in order."""
        needed = set(atoms_in(*roots))
        for atom in reversed(self.lines):
            if atom in needed:
                needed.update(atoms_in(atom.definition))
        return [atom for atom in self.lines if atom in needed]

    def by_pass(self, lines: list[Atom]) -> tuple[list[Atom], list[Atom]]:
        """Returns those of the lines that belong to the forward pass, and the others."""
        return sympy.sift(lines, lambda atom: atom in self.forward, binary=True)

    def used_once(self) -> set[Value]:
        """Returns the forward values that the user did not name, and whose variables are mentioned once."""
        mentions = Counter(atom for line in self.needed for atom in atoms_in(line.definition, line.of))
        return {
            v for v, atom in self.atoms.items() if mentions[atom] == 1 and atom in self.forward and not v.name
        }
