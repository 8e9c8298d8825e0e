"""Tracers for Python numbers that change from call to call, such as a learning rate.

Arithmetic on one is recorded, and done on the real number too. Any other use gives a real answer, and a guard
requires that answer of later calls. So `if step % 4 == 0` needs two programs, and not one for each step.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import ops
from ...capture.frames import is_called_by_user
from ...engine import Op, Tensor, ops_of, wrap
from ...ops.devices import transfer
from ...ops.elementwise import cast
from .tracers import ScalarTracer, new_tracer

ARITHMETIC = "add sub mul truediv floordiv mod pow neg pos abs"
OTHER_OPERATORS = "and or xor lshift rshift invert index eq ne lt le gt ge"
CONVERSIONS = (bool, int, float, hash, repr, str, format, round, divmod, math.floor, math.ceil, math.trunc)
EXACT = 2**53  # up to which float64 holds every integer
GIVE_FLOATS = ops_of(ops.sqrt, ops.exp, ops.log, ops.sin, ops.cos, ops.tanh, transfer)  # of a Python int too
serial = itertools.count()


@dataclass(eq=False)
class Number:
    """`function(*operands)`, or an input if there is no function. `value` is what it is in this call."""

    value: Any
    variable: str  # its name in the generated code
    checks: list[Number]  # all those of this recording that each later call must compute again
    function: Callable[..., Any] | None = None
    operands: tuple[Any, ...] = ()
    is_fixed: bool = False  # later calls must get the same value, and not only the same type


class NumberTracer(ScalarTracer):
    """In a program it is a float64, which takes on the dtype of any float array that it meets."""

    _number: Number

    def _example(self) -> Any:
        return self._number.value


def number_tracer(buffer: Any, number: Number) -> NumberTracer:
    tracer = new_tracer(buffer, NumberTracer)
    tracer._number = number
    return tracer


def is_number(x: object) -> bool:
    """Whether it is a Python number, or a tracer for one."""
    return type(x) in (int, float, bool, NumberTracer)


def is_integer_tracer(x: object) -> bool:
    return type(x) is NumberTracer and type(x._number.value) is int


def fits_a_program(x: object) -> bool:
    return type(x) is float or (type(x) is int and abs(x) < EXACT)


def guarded(number: Number) -> Any:
    """The real value, which each later call must then get too."""
    number.is_fixed = True
    number.checks.append(number)
    return number.value


def real(x: Any) -> Any:
    return guarded(x._number) if type(x) is NumberTracer else x


def with_numbers_cast(op: Op, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """A Python number takes on a float array's dtype, so its tracer must too. Other uses fix its value."""
    dtypes = [arg.dtype for arg in args if hasattr(arg, "dtype") and not is_number(arg)]
    if not dtypes:
        # NumPy would make its own scalars of them.
        if any(map(is_integer_tracer, args)) and op not in GIVE_FLOATS:
            return tuple(np.array(real(x))[()] if type(x) is NumberTracer else x for x in args)
        return args
    dtype = np.result_type(*dtypes)
    if dtype.kind != "f" or not (op.elementwise and op.is_builtin):
        return tuple(map(real, args))
    return tuple(cast(new_tracer(x._array), dtype) if type(x) is NumberTracer else x for x in args)


def method(function: Callable[..., Any], name: str, order: int, is_arithmetic: bool) -> Callable[..., Any]:
    """The special method of this name. `order` is −1 for a reflected operator."""

    def apply(*given: Any) -> Any:
        operands = given[::order]
        if isinstance(given[-1], Tensor | np.ndarray | np.generic) and not is_number(given[-1]):
            return getattr(Tensor, name)(*given)
        if not all(map(is_number, operands)):
            return function(*map(real, operands))
        parts = tuple(x._number if type(x) is NumberTracer else x for x in operands)
        value = function(*[x.value if type(x) is Number else x for x in parts])
        number = Number(value, f"n{next(serial)}", given[0]._number.checks, function, parts)
        if not (is_arithmetic and fits_a_program(value)):
            return guarded(number)
        # Python may raise, turn complex or pass 2⁵³, where float64 would not. An optimiser's formulas cannot.
        if is_called_by_user():
            number.checks.append(number)
        result = function(*[wrap(x._array) if type(x) is NumberTracer else x for x in operands])
        return number_tracer(result._array, number)

    return apply


for short in (*ARITHMETIC.split(), *OTHER_OPERATORS.split()):
    function = getattr(operator, f"__{short}__")
    for name, order in (f"__{short}__", 1), (f"__r{short}__", -1):
        if hasattr(int, name):
            setattr(NumberTracer, name, method(function, name, order, short in ARITHMETIC.split()))
for function in CONVERSIONS:
    name = f"__{function.__name__}__"
    setattr(NumberTracer, name, method(function, name, 1, False))
