"""Simplifies a formula: tries it factored, multiplied out and regrouped, and keeps the shortest."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator

import sympy

from .atoms import ONE, Expr, complexity, is_negative, shape_of

MOST_OPS = 30  # factoring becomes very slow on longer formulas


def regrouped(x: Expr) -> Expr:
    """Returns a sum with its most common factor taken out of the terms that have it."""
    counts = Counter(f for term in x.args for f in sympy.Mul.make_args(term) if not f.is_number)
    factor = max(counts, key=lambda f: (counts[f] - 1) * complexity(f))
    if counts[factor] < 2:
        return x
    sharing, rest = sympy.sift(x.args, lambda term: factor in sympy.Mul.make_args(term), binary=True)
    return factor * tidy(sympy.Add(*[term / factor for term in sharing])) + tidy(sympy.Add(*rest))


def opened_and_factored(x: Expr) -> Iterator[Expr]:
    """Yields x multiplied out and x factored, each only where it may help and is quick to find."""
    if sympy.count_ops(x) > MOST_OPS:
        return
    exponents = [power.exp for power in x.atoms(sympy.Pow)]
    if any(exponent.is_negative for exponent in exponents):  # something may cancel
        yield sympy.expand_mul(x, deep=False)
    if all(exponent.is_Integer and abs(exponent) <= 4 for exponent in exponents):
        yield sympy.factor(x)


def rewritings(x: Expr) -> Iterator[Expr]:
    """Yields x and other formulas that are equal to it."""
    yield x
    if x.is_Add:
        yield regrouped(x)
    mentions = [part for part in sympy.preorder_traversal(x) if part.is_Symbol]
    if x.has(sympy.Add) and len(set(mentions)) < len(mentions) <= MOST_OPS:  # otherwise nothing can cancel
        yield from opened_and_factored(x)


@functools.lru_cache(maxsize=4096)
def tidy(x: Expr) -> Expr:
    """Returns the shortest formula found that is equal to x."""
    return x if x.is_Atom else min(rewritings(x.func(*map(tidy, x.args))), key=complexity)


def factors(x: Expr) -> list[Expr]:
    """Returns the factors of a product, including the scalars that all the terms of a sum share."""
    found = []
    for factor in sympy.Mul.make_args(x):
        shared = ONE
        if factor.is_Add:
            terms = [(-term if is_negative(term) else term).as_powers_dict() for term in factor.args]
            for base, power in terms[0].items():
                if base != 1 and all(term.get(base) == power for term in terms) and not shape_of(base):
                    shared *= base**power
            shared *= -1 if all(term.could_extract_minus_sign() for term in factor.args) else 1
            factor = sympy.Add(*[term / shared for term in factor.args])
        found += [*sympy.Mul.make_args(shared), factor]
    return found


def split(x: Expr, is_inner: Callable[[Expr], object] = shape_of) -> tuple[Expr, Expr]:
    """Returns an outer and an inner factor whose product is x: by default, a scalar and an array."""
    parts = factors(x)
    return sympy.Mul(*[f for f in parts if not is_inner(f)]), sympy.Mul(*filter(is_inner, parts))
