"""Decides which values get a line of their own, and what each is called."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import sympy

from ..capture.names import Path, label
from .algebra import Term, same
from .atoms import ONE, Atom, Expr, atoms_in, is_size, op_of, shape_of, weight
from .conditions import as_formulas
from .indexing import IndexAlgebra
from .shorthand import Shorthand
from .tidying import split, tidy
from .tracing import Listing, Ref
from .wording import layer_of

LONG, TOO_LONG = 14, 40  # the weight at which a formula is named if it is used twice, and in any case
CHEAP = {"transpose", "getitem", "reshape", "number", "indicator", "arange", "onehot", "ones", "zeros"}
ACTIVATIONS = {"sigmoid", "tanh", "relu", "softmax", "softplus", "gelu", "maximum"}


class Line(NamedTuple):
    atom: Atom  # its op is "variable", "delta" or "gradient"
    expr: Expr


class Derivation:
    """The lines that lead to the gradients of `targets`.

    They are cut where those for `shown` would be, so that text and source agree. `exact` forbids shorthand.
    """

    def __init__(
        self,
        listing: Listing,
        sizes: dict[Atom, int],
        shown: Collection[int],
        targets: Collection[int],
        exact: bool,
        needless: Collection[int] = (),
    ) -> None:
        self.needless = needless
        self.listing, self.entries = listing, listing.entries
        self.inputs = {
            path: Atom("variable", (), self.entries[i].shape, self.entries[i].kind, label(path))
            for path, i in listing.inputs.items()
        }
        self.atoms = {listing.inputs[path]: atom for path, atom in self.inputs.items()}
        examples = {atom: listing.examples[i] for i, atom in self.atoms.items()}
        self.algebra = IndexAlgebra(sizes) if exact else Shorthand(sizes, examples)
        self.terms: dict[int, Term] = {}
        self.lines: list[Line] = []
        self.forward: set[Atom] = set()  # the variables of the forward pass
        self.constants: list[Atom] = []
        self.scale: Expr | None = None  # each δ is this times the gradient

        needed = self.needed_for(shown)
        self.uses = Counter(ref for i in needed for ref in self.refs(i))
        self.owners = self.find_owners(needed, shown)
        for index in sorted(self.needed_for(targets) | needed):
            self.add(index)
        self.result = self.terms[listing.result].expr
        self.gradients = {index: self.add_gradient(index) for index in targets}
        self.decisions = [(self.algebra.solid(self.terms[i]), seen) for i, seen in listing.decisions.items()]
        self.conditions = as_formulas(listing.conditions)
        self.name_variables()

    def refs(self, index: int) -> list[int]:
        return [arg.index for arg in self.entries[index].args if isinstance(arg, Ref)]

    def needed_for(self, targets: Iterable[int]) -> set[int]:
        listing = self.listing
        needed = {listing.result, *listing.decisions, *listing.inputs.values()}
        needed |= {listing.gradients[i] for i in targets if i in listing.gradients}
        for index in range(len(self.entries))[::-1]:
            if index in needed:
                needed.update(self.refs(index))
        return needed

    def op_name(self, index: int) -> str:
        return getattr(self.entries[index].op, "name", "")

    def find_owners(self, needed: set[int], shown: Collection[int]) -> dict[int, tuple[int, int]]:
        """For each gradient: whose δ it would be, and the least weight at which it deserves a line.

        δ is written down where the gradient enters a product or parts ways, as at z = a @ W.T + b.
        Elsewhere it is carried on, so that an activation's derivative can cancel the loss's.
        """
        gradients, names = self.listing.gradients, self.listing.names
        sharers = defaultdict(list)  # an addition hands one gradient to several values
        for value, gradient in gradients.items():
            if gradient in needed and self.entries[value].op != "input":
                sharers[gradient].append(value)

        def threshold(value: int) -> int:
            op: Any = self.entries[value].op
            ways = len({ref for ref in self.refs(value) if gradients.get(ref) in needed})
            if value in shown:
                return 0
            if not self.entries[value].shape:
                return LONG // 2 if ways > 1 else TOO_LONG
            if len(op.rules) > 1 and not (op.elementwise or op.linear):
                return 2
            ends_a_product = any(self.op_name(r) == "matmul" and r not in names for r in self.refs(value))
            if ends_a_product and value in names and op.name in ("add", "subtract", "multiply", "divide"):
                return 2  # in s = q @ k.T / 8, the name that the user knows is on s
            if ways > 1:
                return 2 if value in names else LONG // 2
            return LONG if self.uses[gradients[value]] > 1 else TOO_LONG

        return {
            gradient: (max(values, key=lambda v: (v in shown, v in names, v)), min(map(threshold, values)))
            for gradient, values in sharers.items()
        }

    def add(self, index: int) -> None:
        op, args, shape, kind = self.entries[index]
        name = self.listing.names.get(index)
        if op == "literal":
            self.atoms[index] = Atom("constant", args, shape, kind, name)
            self.constants.append(self.atoms[index])
        if index in self.atoms:
            self.terms[index] = Term(self.atoms[index], shape, kind)
            return
        is_forward = index < self.listing.forward_length
        self.algebra.shortening = not is_forward
        operands = tuple(self.terms[arg.index] if isinstance(arg, Ref) else arg for arg in args)
        term = self.terms[index] = self.algebra.apply(op, operands, shape, kind)
        if index in self.owners and self.add_delta(index):
            return
        is_long = weight(term.expr) >= (LONG if self.uses[index] > 1 else TOO_LONG)
        if not is_forward:
            term = self.terms[index] = term._replace(expr=tidy(term.expr)) if is_long else term
            is_long = weight(term.expr) >= (LONG if self.uses[index] > 1 else TOO_LONG)
        if index == self.listing.result:
            if getattr(term.expr, "definition", None) is None:
                self.define(index)
        elif is_long or (is_forward and index not in self.needless and self.deserves_a_name(index)):
            self.define(index)

    def deserves_a_name(self, index: int) -> bool:
        expr = self.terms[index].expr
        calls = [atom for atom in atoms_in(expr) if atom.operands and atom.op not in CHEAP | {"constant"}]
        if getattr(self.entries[index].op, "random", False):
            return True
        if is_size(expr) or op_of(expr) in ("variable", "constant"):
            return False
        owner, threshold = self.owners.get(self.listing.gradients.get(index, -1), (None, 0))
        has_delta = owner == index and threshold <= 2
        return index in self.listing.names or has_delta or (self.uses[index] > 1 and bool(calls))

    def define(self, index: int) -> None:
        term = self.terms[index]
        scalar, expr = (ONE, term.expr) if index < self.listing.forward_length else split(term.expr)
        if not shape_of(term.expr):
            scalar, expr = ONE, term.expr
        atom = self.atoms[index] = Atom("variable", (), shape_of(expr), term.kind)
        atom.definition = expr
        self.forward |= {atom} if index < self.listing.forward_length else set()
        self.lines.append(Line(atom, expr))
        self.terms[index] = term._replace(expr=scalar * atom)

    def add_delta(self, index: int) -> bool:
        owner, threshold = self.owners[index]
        term = self.terms[index]
        if weight(term.expr) < threshold:
            return False
        expr = tidy(term.expr)
        scalar, rest = split(expr)
        is_bare = op_of(rest) in ("variable", "delta") or not same(shape_of(expr), term.shape)
        if threshold and (
            owner not in self.atoms or is_bare or weight(rest if term.shape else expr) < threshold
        ):
            return False
        is_delta = bool(term.shape) and not self.is_cut_from_an_input(owner)
        if self.scale is None and is_delta:  # the notes' δ is that of one example's cost
            self.scale = 1 / sympy.Mul(
                *[f for f in sympy.Mul.make_args(scalar) if f.is_Pow and op_of(f.base) == "size"]
            )
        scale = self.scale if is_delta else ONE
        expr = self.algebra.solid(Term(expr * scale, term.shape))
        delta = Atom("delta" if is_delta else "gradient", (), term.shape)
        delta.of = self.atoms.get(owner, self.terms[owner].expr)
        self.lines.append(Line(delta, expr))
        self.terms[index] = term._replace(expr=delta / scale)
        return True

    def is_cut_from_an_input(self, index: int) -> bool:
        """As Θ1 is from an unrolled θ. It then has a gradient, as an input does, and no δ."""
        while self.op_name(index) in ("getitem", "reshape", "transpose", "identity"):
            index = self.refs(index)[0]
        return self.entries[index].op == "input"

    def add_gradient(self, index: int) -> Atom:
        """The last line for an input, or the δ line that a computed value has already."""
        of = self.atoms[index]
        for atom, _ in self.lines:
            if atom.op != "variable" and atom.of is of:
                return atom
        gradient = self.listing.gradients.get(index)
        term = Term(sympy.S.Zero, of.shape) if gradient is None else self.terms[gradient]
        self.algebra.shortening = True
        atom = Atom("gradient", (), of.shape)
        atom.of = of
        self.lines.append(Line(atom, self.algebra.solid(term)))
        return atom

    def name_variables(self) -> None:
        """The user's own names, numbered where they repeat. The rest are z1, a1, u1 and so on."""
        names = self.listing.names
        with_delta = {atom.of for atom, _ in self.lines if atom.op == "delta"}
        stems = {}
        for index, atom in sorted(self.atoms.items()):
            made_up = "z" if atom in with_delta else "a" if op_of(atom.definition) in ACTIVATIONS else "u"
            made_up = "J" if atom is self.result else "C" if atom.op == "constant" else made_up
            stems[atom] = names.get(index, made_up), index in names
        counts, taken = Counter(stem for stem, _ in stems.values()), set[str]()

        def is_plain(atom: Atom) -> bool:
            stem, is_chosen = stems[atom]
            return atom in self.inputs.values() or atom is self.result or (is_chosen and counts[stem] == 1)

        for atom in sorted(stems, key=lambda atom: not is_plain(atom)):
            stem = stems[atom][0]
            numbered = (f"{stem}{'_' * (not stem[-1:].isalpha())}{i}" for i in itertools.count(1))
            wishes = [stem] * is_plain(atom)
            if stem == "a" and not stems[atom][1]:  # the activation of z2 is a2, or h2
                layer = layer_of(str(getattr(atom.definition.operands[0], "label", "")))
                wishes = [letter + layer for letter in "ah" if layer.isdigit()]
            options = itertools.chain(wishes, numbered)
            atom.label = next(option for option in options if option not in taken)
            taken.add(atom.label)

    def lines_for(self, roots: Iterable[Any]) -> list[Line]:
        """The lines that these formulas need, in order."""
        needed, kept = set(atoms_in(tuple(roots))), []
        for line in reversed(self.lines):
            if line.atom in needed:
                needed.update(atoms_in(line.expr))
                kept.append(line)
        return kept[::-1]

    def needless_names(self) -> set[int]:
        """The values that were given a name of ours, and turned out to be written only once."""
        lines = self.lines_for([self.result, *self.gradients.values()])
        mentions = Counter(atom for line in lines for atom in atoms_in((line.expr, line.atom.of)))
        ours = self.atoms.keys() - self.listing.names.keys() - {self.listing.result}
        return {i for i in ours if mentions[self.atoms[i]] == 1 and i < self.listing.forward_length}

    def input_of(self, index: int) -> Path | None:
        return next((path for path, i in self.listing.inputs.items() if i == index), None)
