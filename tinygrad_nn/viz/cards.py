"""What a node of the computation graph shows: a title, its value and its gradient."""

import math
from typing import NamedTuple

import numpy as np
import scipy.linalg

from ..engine import Array, Shape
from ..ir.wording import number
from .picture import BLUE, GREEN, INK, LINE, ORANGE, PALE_GREY, RED, VIOLET, note, styled, table

VANISHED = 1e-7  # float32 can no longer add a gradient below this to a weight near 1
LONGEST_SIDE = 5  # of a matrix that is shown in full


class Look(NamedTuple):
    """The colours and the outline of one kind of card, as Graphviz attributes."""

    color: str
    fillcolor: str
    style: str = "rounded,filled"
    penwidth: str = "1"


LOOKS = {
    "input": Look(GREEN, "#e9f6ef"),
    "parameter": Look(BLUE, "#e6effb"),
    "constant": Look(LINE, PALE_GREY, "filled"),
    "computed": Look(LINE, "#ffffff"),
    "folded": Look(VIOLET, "#f4f0fc"),
    "result": Look(INK, "#fff4cc", penwidth="1.6"),
    "vanished gradient": Look(ORANGE, "#ffffff", "rounded,filled,dashed", "1.4"),
    "NaN or inf": Look(RED, "#fde3e3", penwidth="2"),
}


def shape_text(shape: Shape) -> str:
    return "×".join(map(str, shape)) if len(shape) != 1 else f"({shape[0]},)"


def has_nan_or_inf(values: Array) -> bool:
    return values is not None and not np.isfinite(values).all()


def has_vanished(gradient: Array) -> bool:
    return gradient is not None and gradient.size > 0 and bool(np.abs(gradient).max() < VANISHED)


def summary(values: Array, is_gradient: bool) -> str:
    """Returns one line about an array: its range, or a gradient's root mean square."""
    if not values.size:
        return "empty"
    if values.size == 1:
        return number(float(values.item()), 4)
    if has_nan_or_inf(values):
        counts = {"NaN": np.isnan(values).sum(), "inf": np.isinf(values).sum()}
        return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    if is_gradient:
        # SciPy's norm of a vector is safe for tiny entries, whose squares would be 0.
        return f"rms {number(scipy.linalg.norm(values.astype(float).ravel()) / values.size**0.5, 2)}"
    low = float(values.min())
    high = float(values.max())
    return f"all {number(low)}" if low == high else f"{number(low, 2)} … {number(high, 2)}"


def entries(values: Array, colour: str) -> list[list[str]]:
    """Returns the cells of a small matrix, all with as many decimals as the largest needs."""
    finite = values[np.isfinite(values)].astype(float)
    peak = np.abs(finite).max(initial=0)
    decimals = (
        0 if np.all(finite == np.rint(finite)) else max(2 - int(peak >= 10), 1 - int(np.log10(peak) // 1))
    )

    def cell(x: float) -> str:
        is_plain = np.isfinite(x) and x != 0 and decimals <= 4 and peak < 1e4
        text = f"{x:.{decimals}f}".replace("-", "−") if is_plain else number(x, 2)
        return note(f"{text} ", colour if np.isfinite(x) else RED)

    return [[cell(float(x)) for x in row] for row in values]


def show(values: Array, is_gradient: bool, is_brief: bool) -> str:
    """Returns the markup for all the entries if they are few, and otherwise for a summary, which is brief."""
    colour, mark = (ORANGE, "∇ ") if is_gradient else (INK, "")
    shape = (1, 1, *values.shape)[-2:]
    if 1 < values.size == math.prod(shape) and max(shape) <= LONGEST_SIDE and not is_brief:
        cells = entries(values.reshape(shape), colour)
        rows = [[note(" " if i else mark, colour), *row] for i, row in enumerate(cells)]
        return table([[" ", table(rows, align="right"), " "]], padding=0)
    text = summary(values, is_gradient)
    return styled(mark + text, RED if has_nan_or_inf(values) else colour, 12 if values.size == 1 else 11)


def legend(kinds: set[str], gradient_of: str | None, arrows_left_out: int) -> str:
    """Returns the markup that explains these kinds of card, and the arrows."""
    keys = []
    for kind, look in LOOKS.items():
        if kind in kinds and kind != "computed":
            swatch = table(
                [[styled("   ", size=7)]],
                border=1,
                color=look.color,
                bgcolor=look.fillcolor,
                style="dashed" if "dashed" in look.style else "solid",
            )
            keys += [swatch, note(f"{kind}    ")]
    if gradient_of is not None:
        keys.append(note(f"← ∇ the gradient of {gradient_of}, flowing back", ORANGE))
    if arrows_left_out:
        keys.append(note(f"    The {arrows_left_out:,} longest arrows are left out."))
    return table([keys], padding=2, cellspacing=2)
