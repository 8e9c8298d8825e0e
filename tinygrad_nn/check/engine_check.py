"""Checks the engine itself, or a custom op's rules, against finite differences."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..capture.names import entries, label, replaced
from ..engine import Array, Tensor, as_tensor, backpropagate, is_array, tracking
from ..ops.devices import device_of, to
from ..transforms import grad
from ..trees import leaves, rebuild
from .diagnosis.rules import diagnose_rules
from .differences import EPSILON, plain, uneven_weights
from .judging import Judge, Surface, largest
from .report import GradientError, Report, Row
from .user_code import CheckError, Function, Randomness, described, parameters_of, raised

Scalar = Callable[[list[Array]], Array]  # of the checked arrays


def gradcheck(f: Function, *args: Any, order: int = 1, **settings: Any) -> Report:
    """Checks the engine's gradient of any function, module or custom op, in float64.

    Every float among the arguments is checked, and a module's parameters too. `order=2` also checks second
    derivatives. Other keywords go to `f`, unchecked. Returns the Report, or raises `GradientError`.
    It raises `CheckError` if no entry could be compared.

    >>> check.gradcheck(lambda x, w: np.tanh(x @ w), np.ones((2, 3)), np.eye(3), order=2).ok
    True
    """
    __tracebackhide__ = True
    if not isinstance(order, int) or order < 1:
        raise ValueError(f"order must be 1, 2 or more, not {order!r}.")
    with tracking(True), np.errstate(all="ignore"):
        subject = Subject(f, args, settings)
        scalar: Scalar = subject.weighted
        report = Report([], dict(zip(subject.names, subject.points, strict=True)))
        for level in range(1, order + 1):
            report.rows += subject.rows(scalar, level)
            subject.randomness.rewind()
            if report.wrong:
                with subject.randomness:
                    report.diagnosis = diagnose_rules(subject.weighted, subject.points, report, level)
                raise GradientError(report)
            scalar = along_a_direction(scalar, subject.points, level)
    if not report.ok:
        raise CheckError(
            f"Nothing was compared: {subject.name} is not smooth at these inputs, or they are empty. "
            "Give other inputs."
        )
    if report.skipped:
        report.notes.append(f"Skipped entries: {report.skipped}. The function is not smooth there.")
    return report


def along_a_direction(scalar: Scalar, points: list[Array], seed: int) -> Scalar:
    """A random directional derivative, whose gradient holds the function's second derivatives."""
    rng = np.random.default_rng(seed)
    directions = [rng.uniform(0.5, 1.5, point.shape) for point in points]
    return lambda xs: sum((g * v).sum() for g, v in zip(grad(scalar)(xs), directions, strict=True))


def is_float(x: Any) -> bool:
    has_dtype = is_array(x) or isinstance(x, np.generic | Tensor)
    return x.dtype.kind == "f" if has_dtype else isinstance(x, float)


class Subject:
    """The function, as one number that depends on a flat list of float64 arrays."""

    def __init__(self, f: Function, args: tuple[Any, ...], settings: dict[str, Any]) -> None:
        self.name = described(f)
        self.settings = settings
        is_module = hasattr(f, "named_parameters")
        names = parameters_of(getattr(f, "forward", f), or_none=True)[0]
        names += [f"argument {i + 1}" for i in range(len(names), len(args))]
        self.f = copy.deepcopy(f) if is_module else f
        self.args = args
        self.leaves = leaves(args)
        paths = [path for path, x in entries(dict(zip(names, args))) if x is not None]
        self.devices = {i: device_of(x) for i, x in enumerate(self.leaves) if is_float(x)}
        named = self.f.named_parameters() if is_module else ()  # type: ignore[attr-defined]
        self.parameters = {name: parameter for name, parameter in named if parameter.requires_grad}
        self.names = [*(label(paths[i]) for i in self.devices), *self.parameters]
        self.points = list(map(plain, [*filter(is_float, self.leaves), *self.parameters.values()]))
        if not self.points:
            raise CheckError(
                f"{self.name} was given no floats, so there is nothing to check. Write 2.0 instead of 2."
            )
        self.randomness = Randomness(self.f)
        self.weights: list[Array] = []
        self.magnitude = 0.0
        self.epsilon = EPSILON

    def weighted(self, xs: list[Array]) -> Array:
        """The results times fixed random weights, summed. One backward pass then tests the whole Jacobian."""
        given = list(self.leaves)
        for (i, device), x in zip(self.devices.items(), xs):
            given[i] = x.copy() if device == "cpu" else to(x, device)
        for parameter, x in zip(self.parameters.values(), xs[len(self.devices) :], strict=True):
            x = to(x, parameter.device)
            # The module is our own copy, so its parameter can stand for x, in x's place in the graph.
            parameter._array, parameter._node = (x._read(), x._node) if isinstance(x, Tensor) else (x, None)
            parameter._constant = None
            parameter._settled = True
        result = self.f(*rebuild(self.args, given), **self.settings)
        if self.weights and type(result) in (np.ndarray, np.float64):  # as in most of the calls
            return np.vdot(result, self.weights[0])
        results = [to(y, "cpu") for y in leaves(result) if is_float(y)]
        if not self.weights:
            self.first_results(results)
        return sum((y * w).sum() for y, w in zip(results, self.weights, strict=True))

    def first_results(self, results: list[Array]) -> None:
        """Draws the weights, and notes the results' size and precision."""
        if not results:
            raise CheckError(f"{self.name} returned no floats to differentiate. Is a `return` missing?")
        self.weights = [uneven_weights(np.shape(y)) for y in results]
        self.magnitude = sum(float(np.abs(plain(y)).sum()) for y in results)
        self.epsilon = max(float(np.finfo(getattr(y, "dtype", float)).eps) for y in results)
        if not np.isfinite(self.magnitude):
            raise CheckError(f"The result of {self.name} is NaN or infinite. Give inputs inside its domain.")

    def engine(self, scalar: Scalar) -> tuple[float, list[Array]]:
        """The function's value at the points, and the engine's gradient for each of them."""
        tracked = [Tensor(point, requires_grad=True) for point in self.points]
        try:
            total = as_tensor(scalar(tracked))
            found: dict[Any, Array] = backpropagate(total._node, np.float64(1), True) if total._node else {}
        except CheckError:
            raise
        except Exception as error:
            is_packed = [type(arg) for arg in self.args] == [tuple]  # as PyTorch's gradcheck wants them
            hint = "\nIf the tuple holds its arguments, pass them one by one." if is_packed else ""
            raise CheckError(raised(self.name, error) + hint) from error
        self.randomness.release_if_unused()
        return plain(total).item(), [np.asarray(found.get(x._node, np.zeros(x.shape))) for x in tracked]

    def on_arrays(self, scalar: Scalar, expected: float) -> Callable[[list[Array]], float]:
        """The function for finite differences: on plain arrays, or on Tensors if it needs their methods."""
        try:
            with self.randomness:
                if math.isclose(scalar(self.points).item(), expected, rel_tol=1e-9, abs_tol=1e-12):
                    return lambda xs: scalar(xs).item()
        except (AttributeError, TypeError, ValueError):
            pass
        return lambda xs: scalar([Tensor(x) for x in xs]).item()

    def rows(self, scalar: Scalar, level: int) -> list[Row]:
        """The verdict on each array's gradient, for the derivatives of this order."""
        value, gradients = self.engine(scalar)
        cost, centre = self.randomness.pin(self.on_arrays(scalar, value), self.name, self.points)
        rounding = self.epsilon * (self.magnitude + abs(centre))
        overall = max(map(largest, gradients))
        rows = []
        for i, (name, point) in enumerate(zip(self.names, self.points, strict=True)):

            def moved(x: Array, i: int = i) -> float:
                return cost(replaced(self.points, (i,), x))

            rows.append(Row(name if level == 1 else f"{name} (order {level})", point.shape))
            Judge(rows[-1], Surface(moved, point, centre, rounding), overall).judge(None, gradients[i])
        return rows
