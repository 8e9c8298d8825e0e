"""Shortens a formula: tries it factored, multiplied out and regrouped, and keeps the shortest."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator

import sympy

from .atoms import ONE, Expr, shape_of, weight

MOST_OPS = 30  # factoring takes time that grows fast with length


def regrouped(x: Expr) -> Expr:
    """A sum with its commonest factor taken out of the terms that have it."""
    counts = Counter(f for term in x.args for f in sympy.Mul.make_args(term) if not f.is_number)
    factor = max(counts, key=lambda f: (counts[f] - 1) * weight(f))
    if counts[factor] < 2:
        return x
    sharing = [term for term in x.args if factor in sympy.Mul.make_args(term)]
    rest = sympy.Add(*[term for term in x.args if term not in sharing])
    return factor * tidy(sympy.Add(*[term / factor for term in sharing])) + tidy(rest)


@functools.cache
def blank(place: int, is_positive: bool | None) -> Expr:
    """Stands for an atom, so that what is worked out for one layer serves for the next."""
    return sympy.Dummy(f"t{place:09}", positive=is_positive)


@functools.lru_cache(maxsize=4096)
def opened_and_factored(x: Expr) -> list[Expr]:
    if sympy.count_ops(x) > MOST_OPS:
        return []
    exponents, found = [power.exp for power in x.atoms(sympy.Pow)], []
    if any(exponent.is_negative for exponent in exponents):  # something may cancel
        found.append(sympy.expand_mul(x, deep=False))
    if all(exponent.is_Integer and abs(exponent) <= 4 for exponent in exponents):
        found.append(sympy.factor(x))
    return found


def rewritings(x: Expr) -> Iterator[Expr]:
    yield x
    if x.is_Add:
        yield regrouped(x)
    mentions = [part for part in sympy.preorder_traversal(x) if part.is_Symbol]
    if x.has(sympy.Add) and len(set(mentions)) < len(mentions) <= MOST_OPS:  # else nothing can cancel
        atoms = sorted(set(mentions), key=lambda atom: atom.serial)
        blanks = {atom: blank(i, atom.is_positive) for i, atom in enumerate(atoms)}
        for other in opened_and_factored(x.xreplace(blanks)):
            yield other.xreplace(dict(zip(blanks.values(), blanks, strict=True)))


def spelt_out(x: Expr) -> Expr:
    """With variables replaced by their definitions, where those are plain arithmetic."""
    defined = [atom for atom in x.free_symbols if atom.op == "variable" and atom.definition is not None]
    plain = [a for a in defined if all(not b.operands or b.op == "number" for b in a.definition.free_symbols)]
    return x.xreplace({atom: atom.definition for atom in plain})


@functools.lru_cache(maxsize=4096)
def tidy(x: Expr) -> Expr:
    if x.is_Atom:
        return x
    x = x.func(*map(tidy, x.args))
    best = min(rewritings(x), key=weight)
    if (other := spelt_out(x)) != x:
        best = min(best, min(rewritings(other), key=weight), key=lambda y: weight(y) + (y is not best))
    return best


def factors(x: Expr) -> list[Expr]:
    """Those of a product, and those that all the terms of a sum share."""
    found = []
    for factor in sympy.Mul.make_args(x):
        shared = ONE
        if factor.is_Add:
            terms = [dict(term.as_powers_dict()) for term in map(abs_term, factor.args)]
            for base, power in terms[0].items():
                if base != 1 and all(term.get(base) == power for term in terms) and not shape_of(base):
                    shared *= base**power
            shared *= -1 if all(term.could_extract_minus_sign() for term in factor.args) else 1
            factor = sympy.Add(*[term / shared for term in factor.args])
        found += [*sympy.Mul.make_args(shared), factor]
    return found


def abs_term(term: Expr) -> Expr:
    return -term if term.as_coeff_Mul()[0] < 0 else term


def split(x: Expr) -> tuple[Expr, Expr]:
    """A scalar and an array whose product is x."""
    parts = factors(x)
    return sympy.Mul(*[f for f in parts if not shape_of(f)]), sympy.Mul(*[f for f in parts if shape_of(f)])
