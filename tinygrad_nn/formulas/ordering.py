"""Sort keys for the order in which a textbook writes the terms of a sum and the factors of a product."""

from . import known
from .atoms import Expr, Kind, atoms_in, complexity, head, is_negative, is_size, resolved, shape_of

Key = tuple[int | str, ...]


def newest(x: Expr) -> str:
    """Returns SymPy's name for the latest array in x. It is empty if x has none."""
    return max((atom.name for atom in x.free_symbols if atom.op not in (Kind.SIZE, Kind.NUMBER)), default="")


def is_given(x: Expr) -> bool:
    """Whether x is made of inputs and numbers alone, as a bias or the gradient of a penalty is."""
    return all(resolved(a) is a and a.op not in (known.MATMUL, known.SUM) for a in atoms_in(x))


def has_several_factors(term: Expr) -> bool:
    """Whether a term is a product of more than a coefficient and one factor."""
    return term.as_coeff_Mul()[1].is_Mul


def has_delta(x: Expr) -> bool:
    return any(atom.op is Kind.DELTA for atom in atoms_in(x))


def term_order(term: Expr) -> Key:
    """Terms with a δ come first, then computed values, then inputs, then numbers."""
    return not has_delta(term), not newest(term), is_given(term), term.is_number, newest(term), str(term)


def factor_order(factor: Expr) -> Key:
    """Scalars come first, then factors with a δ, then matrix products, then the rest from the oldest."""
    base = factor.as_base_exp()[0]
    if not shape_of(factor):
        return 0, complexity(base) > 1, not is_size(factor), newest(factor), str(factor)
    leads = base.is_Add and len(base.free_symbols) > 1  # as in (a − y) ⊙ a ⊙ (1 − a)
    return (
        1,
        not has_delta(factor),
        head(base) is not known.MATMUL,
        not leads,
        base.is_Atom and complexity(base) > 1,
        newest(factor),
        base.is_Add,  # a ⊙ (1 − a) stay together
        str(factor),
    )


def sign_order(total: Expr) -> Key:
    """Of a sum and its negative, the one with the smaller key is written: 1 − a, and a − y."""
    signs = list(map(is_negative, total.args))
    latest = max(total.args, key=lambda term: (sum(n != 1 for n in shape_of(term)), newest(term)))
    return all(signs), bool(total.as_coeff_Add()[0] < 0), sum(signs), is_negative(latest)
