"""A claim: a measured number, the range it should fall in, and a control that should fall outside it."""

import math
from dataclasses import dataclass

from tinygrad_nn.ir.wording import short_exponent


@dataclass(frozen=True)
class Expected:
    """A closed range of numbers. NaN is in none."""

    low: float
    high: float
    text: str
    digits: int = 4  # how many of a measured value's digits are worth showing

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high


def at_most(limit: float) -> Expected:
    return Expected(-math.inf, limit, f"≤ {show(limit)}")


def at_least(limit: float) -> Expected:
    return Expected(limit, math.inf, f"≥ {show(limit)}")


def near(value: float, tolerance: float) -> Expected:
    digits = max(4, math.ceil(math.log10(abs(value or 1) / tolerance)) + 1)
    return Expected(
        value - tolerance, value + tolerance, f"{show(value, digits)} ± {show(tolerance)}", digits
    )


def exactly(value: int) -> Expected:
    return Expected(value, value, show(value, 15), 15)


def show(value: float, digits: int = 4) -> str:
    """Returns a number in a short form, such as 3,126,250 or 1e-9."""
    if 10**digits <= abs(value) < 1e7:
        return f"{value:,.0f}"
    return short_exponent(f"{value:,.{digits}g}")


@dataclass(frozen=True)
class Claim:
    """It holds if the measured value is in the expected range and the control's value is not.

    A claim that was found on MNIST is measured on other data too, but there it is not `judged`.
    """

    text: str
    measured: float
    expected: Expected
    control: str
    control_value: float
    unit: str = ""
    judged: bool = True

    @property
    def control_fails(self) -> bool:
        return self.control_value not in self.expected and not math.isnan(self.control_value)

    @property
    def ok(self) -> bool:
        if not self.judged:
            return math.isfinite(self.measured)
        return self.measured in self.expected and self.control_fails

    @property
    def verdict(self) -> str:
        if not self.ok:
            return "fails"
        return "holds" if self.judged else "measured"

    @property
    def expected_text(self) -> str:
        return self.expected.text + self.unit if self.judged else "no figure for this data"

    @property
    def measured_text(self) -> str:
        return show(self.measured, self.expected.digits) + self.unit

    @property
    def control_text(self) -> str:
        warning = (
            " (this should be outside the expected range)" if self.judged and not self.control_fails else ""
        )
        return f"{self.control}: {show(self.control_value, self.expected.digits)}{self.unit}{warning}"
