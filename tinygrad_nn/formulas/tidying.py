"""Simplifies a formula: tries it factored, multiplied out and regrouped, and keeps the shortest."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import filterfalse

import sympy

from .atoms import Expr, complexity, shape_of

MOST_OPS = 30  # factoring becomes very slow on longer formulas
factor_terms = functools.lru_cache(4096)(sympy.factor_terms)


def regrouped(x: Expr) -> Expr:
    """Returns a sum with its most common factor taken out of the terms that have it."""
    counts = Counter(f for term in x.args for f in sympy.Mul.make_args(term) if not f.is_number)
    factor = max(counts, key=lambda f: (counts[f] - 1) * complexity(f))
    if counts[factor] < 2:
        return x
    sharing, rest = sympy.sift(x.args, lambda term: factor in sympy.Mul.make_args(term), binary=True)
    return factor * tidy(sympy.Add(*[term / factor for term in sharing])) + tidy(sympy.Add(*rest))


def rewritings(x: Expr) -> Iterator[Expr]:
    """Yields x and other formulas that are equal to it, each only where it may help and is quick to find."""
    yield x
    if x.is_Add:
        yield regrouped(x)
    may_cancel = x.has(sympy.Add) and x.count(sympy.Symbol) > len(x.free_symbols)
    if may_cancel and sympy.count_ops(x) <= MOST_OPS:
        exponents = [power.exp for power in x.atoms(sympy.Pow)]
        if any(exponent.is_negative for exponent in exponents):
            yield sympy.expand_mul(x, deep=False)
        if all(exponent.is_Integer and abs(exponent) <= 4 for exponent in exponents):
            yield sympy.factor(x)


@functools.lru_cache(4096)
def tidy(x: Expr) -> Expr:
    """Returns the shortest formula found that is equal to x."""
    return x if x.is_Atom else min(rewritings(x.func(*map(tidy, x.args))), key=complexity)


def split(x: Expr, is_inner: Callable[[Expr], object] = shape_of) -> tuple[Expr, Expr]:
    """Returns an outer and an inner factor whose product is x: by default, a scalar and an array."""
    parts = sympy.Mul.make_args(factor_terms(x))
    return sympy.Mul(*filterfalse(is_inner, parts)), sympy.Mul(*filter(is_inner, parts))
