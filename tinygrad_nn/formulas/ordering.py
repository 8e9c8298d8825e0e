"""The order in which a person writes the terms of a sum and the factors of a product."""

from __future__ import annotations

from typing import Any

import sympy

from .atoms import Expr, atoms_in, is_size, op_of, shape_of


def is_negative(term: Expr) -> bool:
    return bool(term.as_coeff_Mul()[0] < 0)


def newest(x: Expr) -> int:
    return max((atom.serial for atom in x.free_symbols if atom.op not in ("size", "number")), default=-1)


def is_given(x: Expr) -> bool:
    """Whether it is made of inputs and numbers alone, as a bias or a penalty's gradient is."""
    return all(a.definition is None and a.op not in ("delta", "matmul", "sum") for a in atoms_in(x))


def has_scalars(term: Expr) -> bool:
    factors = sympy.Mul.make_args(term.as_coeff_Mul()[1])
    return len(factors) > 1 and not all(map(shape_of, factors))


def carries_delta(x: Expr) -> bool:
    return any(atom.op == "delta" for atom in atoms_in(x))


def term_order(term: Expr) -> Any:
    return not carries_delta(term), newest(term) < 0, is_given(term), term.is_number, newest(term), str(term)


def factor_order(factor: Expr) -> Any:
    """Scalars, then what carries δ, then single arrays, then sums."""
    base = factor.as_base_exp()[0]
    is_scalar, is_call = (
        not shape_of(factor),
        bool(getattr(base, "operands", None)) and op_of(base) != "number",
    )
    if is_scalar:
        return 0, is_call or base.is_Add, not is_size(factor), newest(factor), str(factor)
    leads = base.is_Add and len(base.free_symbols) > 1  # (a − y) ⊙ a ⊙ (1 − a)
    return (
        1,
        not carries_delta(factor),
        op_of(base) != "matmul",
        op_of(base) == "indicator",
        not leads,
        is_call,
        base.is_Add,
        newest(factor),
        str(factor),
    )


def ugliness(total: Expr) -> Any:
    """Of a sum and its negative, the less ugly is written: 1 − a, a − y."""
    terms = total.args
    constant = next((term for term in terms if term.is_number), 0)
    latest = max(terms, key=lambda term: (sum(n != 1 for n in shape_of(term)), newest(term)))
    return all(map(is_negative, terms)), bool(constant < 0), sum(map(is_negative, terms)), is_negative(latest)
