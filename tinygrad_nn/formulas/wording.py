"""How ops and indices are written, in formulas and in drawings alike."""

import re
from collections.abc import Callable, Iterable
from typing import Any

OP_NAMES = {
    "sum": "sum", "mean": "mean", "prod": "prod", "reshape": "reshape", "absolute": "abs",
    "transpose": "transpose", "broadcast_to": "broadcast_to", "concatenate": "concatenate",
    "stack": "stack", "clip": "clip", "solve": "solve", "cumsum": "cumsum",
    "cumprod": "cumprod", "norm": "norm", "sign_and_log": "slogdet",
    "cholesky": "cholesky", "diagonal": "diagonal", "repeat": "repeat",
    "cross_entropy": "cross_entropy",
}  # fmt: skip


def index_text(index: Iterable[Any], write: Callable[[Any], str]) -> str:
    """What stands between the brackets of x[:, 1:]."""

    def part(item: Any) -> str:
        if not isinstance(item, slice):
            return "..." if item is ... else write(item)
        bounds = [item.start, item.stop] + [item.step] * (item.step is not None)
        return ":".join("" if bound is None else write(bound) for bound in bounds)

    return ", ".join(map(part, index)) or "()"


def layer_of(label: str) -> str:
    """The δ of z2 is δ2."""
    return label[1:] if re.fullmatch(r"[zZ][0-9]+", label) else label
