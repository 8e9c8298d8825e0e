"""Finds the op that first makes a NaN or an infinity, forward or backward."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from .capture import user_line
from .capture.source import as_in_traceback
from .engine import Array, Interpreter, Node, Op, Tensor, by_op, interpreting, is_array
from .ir import Line
from .ops import divide, exp, log, sqrt
from .ops.conversions import host_values

REPAIRS = by_op(
    {
        log: "Keep its input above 0. For log(softmax(z)) write tn.log_softmax(z), and for log(σ(z)) "
        "tn.log_sigmoid(z).",
        exp: "Subtract the largest entry first, or use tn.softmax, tn.logsumexp or tn.sigmoid.",
        sqrt: "Keep its input above 0, as in np.sqrt(x + 1e-12).",
        divide: "Keep the denominator away from 0.",
    }
)


class AnomalyError(FloatingPointError):
    """A NaN or an infinity appeared. `op` is the op's name, and `line` the user's file and line number.

    >>> with tn.detect_anomaly():
    ...     np.sqrt(tn.Tensor(-1.0))
    Traceback (most recent call last):
    tinygrad_nn.anomaly.AnomalyError: sqrt made NaN in the forward pass, from -1...
    """

    def __init__(self, what: str, op: str = "", line: Line | None = None, repair: str | None = None) -> None:
        self.op = op
        self.line = line
        super().__init__(f"{what}{as_in_traceback(line)}\n{repair or ''}".rstrip())


def describe(values: Array, bad: Array) -> tuple[str, tuple[int, ...]]:
    """Such as "NaN at [0, 2] (3 of 12 entries)", and the place of the first."""
    place = tuple(np.argwhere(bad)[0].tolist())
    what = "NaN" if np.isnan(values[place]) else str(values[place])
    return what + (f" at {list(place)} ({bad.sum()} of {bad.size} entries)" if bad.size > 1 else ""), place


class Detector(Interpreter):
    """Checks each result and each gradient, and passes everything on to the interpreter outside it."""

    watches_gradients = True

    def call(self, op: Op, args: tuple[Any, ...]) -> Any:
        result = super().call(op, args)
        if isinstance(result, Tensor):
            line = user_line()
            if result._node:
                result._node.line = line
            out = host_values(result)
            if not np.isfinite(out).all():
                self.blame(op, args, out, line)
        return result

    def blame(self, op: Op, args: tuple[Any, ...], out: Array, line: Line | None) -> None:
        """Raises the error for a result that is not finite, unless it only passes on an infinity."""
        arguments = (x for name, x in op.bind(args).items() if name in op.rules) if op.elementwise else args
        given = [
            host_values(x)
            for x in arguments
            if is_array(x) or isinstance(x, Tensor | int | float | np.generic)
        ]
        bad = np.isinf(out)
        for values in given:  # an infinity that the user passed in, such as a mask, is no error
            bad &= ~(np.isinf(values) if op.elementwise else np.isinf(values).any())
        bad |= np.isnan(out)
        if not bad.any():
            return
        what, place = describe(out, bad)
        if any(np.isnan(values).any() for values in given):
            raise AnomalyError(
                f"{op.name} was given a NaN, and returned {what}. No op inside detect_anomaly created this "
                "NaN. Check the input data and the parameters.",
                line=line,
            )
        source = ""
        if op.elementwise:
            source = ", from " + " and ".join(f"{np.broadcast_to(x, out.shape)[place]:g}" for x in given)
        raise AnomalyError(
            f"{op.name} made {what} in the forward pass{source}.", op.name, line, REPAIRS.get(op)
        )

    def on_gradient(self, node: Node, parent: Node, gradient: Array) -> None:
        super().on_gradient(node, parent, gradient)
        values = host_values(gradient)
        if node.op is None or np.isfinite(values).all():
            return
        what, _ = describe(values, ~np.isfinite(values))
        line = getattr(node, "line", None)
        origin = "It was called at" if line else "To see its line, run the forward pass inside the block."
        raise AnomalyError(
            f"{node.op.name} made {what} in the backward pass, in the gradient of "
            f"{parent.name or 'its input'}. {origin}",
            node.op.name,
            line,
            REPAIRS.get(node.op),
        )


@contextlib.contextmanager
def detect_anomaly() -> Iterator[None]:
    """Raises `AnomalyError` at the op that first makes a NaN or inf, in place of NumPy's warnings.

    >>> x = tn.Tensor([4.0, 0.0], requires_grad=True, name="x")
    >>> with tn.detect_anomaly():
    ...     np.sqrt(x).sum().backward()
    Traceback (most recent call last):
    tinygrad_nn.anomaly.AnomalyError: sqrt made inf at [1] (1 of 2 entries) in the backward pass, ...
    """
    with interpreting(Detector()), np.errstate(all="ignore"):
        yield
