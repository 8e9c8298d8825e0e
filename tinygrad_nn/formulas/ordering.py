"""Sort keys for the order in which a textbook writes the terms of a sum and the factors of a product."""

import sympy

from . import known
from .atoms import Expr, Kind, atoms_in, head, is_negative, is_size, resolved, shape_of

Key = tuple[int | str, ...]


def newest(x: Expr) -> int:
    """Returns the serial number of the latest array in x, or −1 if it has none."""
    return max(
        (atom.serial for atom in x.free_symbols if atom.op not in (Kind.SIZE, Kind.NUMBER)), default=-1
    )


def is_given(x: Expr) -> bool:
    """Whether x is made of inputs and numbers alone, as a bias or the gradient of a penalty is."""
    return all(resolved(a) is a and a.op not in (Kind.DELTA, known.MATMUL, known.SUM) for a in atoms_in(x))


def has_scalars(term: Expr) -> bool:
    """Whether a term is a product with a scalar factor other than its coefficient."""
    factors = sympy.Mul.make_args(term.as_coeff_Mul()[1])
    return len(factors) > 1 and not all(map(shape_of, factors))


def has_delta(x: Expr) -> bool:
    return any(atom.op is Kind.DELTA for atom in atoms_in(x))


def term_order(term: Expr) -> Key:
    """Terms with a δ come first, then computed values, then inputs, then numbers."""
    return not has_delta(term), newest(term) < 0, is_given(term), term.is_number, newest(term), str(term)


def factor_order(factor: Expr) -> Key:
    """Scalars come first, then factors with a δ, then single arrays, then sums."""
    base = factor.as_base_exp()[0]
    is_call = bool(getattr(base, "operands", None)) and base.op is not Kind.NUMBER
    if not shape_of(factor):
        return 0, is_call or base.is_Add, not is_size(factor), newest(factor), str(factor)
    leads = base.is_Add and len(base.free_symbols) > 1  # as in (a − y) ⊙ a ⊙ (1 − a)
    return (
        1,
        not has_delta(factor),
        head(base) is not known.MATMUL,
        head(base) is Kind.INDICATOR,
        not leads,
        is_call,
        base.is_Add,
        newest(factor),
        str(factor),
    )


def sign_order(total: Expr) -> Key:
    """Of a sum and its negative, the one with the smaller key is written: 1 − a, and a − y."""
    signs = list(map(is_negative, total.args))
    latest = max(total.args, key=lambda term: (sum(n != 1 for n in shape_of(term)), newest(term)))
    return all(signs), bool(total.as_coeff_Add()[0] < 0), sum(signs), is_negative(latest)
