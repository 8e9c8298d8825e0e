"""For `gradcheck`: finds the op whose rule is wrong, by checking each of the user's ops alone."""

from collections.abc import Callable

import numpy as np

from ...capture import Recorder
from ...capture.names import replaced
from ...engine import Array, Tensor, interpreting
from ...ir import Step
from ...ops.conversions import on_host
from ...transforms import vjp
from ..differences import numeric_grad
from ..judging import largest, largest_gap
from ..known_ops import TRANSFER
from ..replay import stops_gradient
from ..report import Diagnosis, Report, listed
from ..user_code import described, located
from .backward import edges_of
from .evidence import MOST_NUMERIC
from .factors import exact_factor, in_words

NOT_DIFFERENTIABLE = (
    "The lower derivatives are right. "
    "Write each rule with operators and NumPy's functions on its arguments, and no .data or .numpy()."
)


def diagnose_rules(
    function: Callable[[list[Array]], Array], points: list[Array], report: Report, order: int
) -> Diagnosis:
    """Names the wrong rule nearest the result, trying the user's ops before the built-in ones."""
    kind, text = ("unknown", NOT_DIFFERENTIABLE) if order > 1 else wrong_rule(function, points)
    opening = f"The engine's gradient of {listed(report.wrong)} disagrees with finite differences."
    return Diagnosis(kind, f"{opening}\n{text}", report.wrong[0])


def wrong_rule(function: Callable[[list[Array]], Array], points: list[Array]) -> tuple[str, str]:
    """The kind of the fault in a first derivative, and a sentence that locates it."""
    recorder = Recorder()
    with interpreting(recorder):
        function([Tensor(point, requires_grad=True) for point in points])
    steps = recorder.program.steps[::-1]
    for step in sorted(steps, key=lambda step: step.op.is_builtin):
        if step.op is not TRANSFER:
            for edge in edges_of(step):
                if edge.operand.size <= MOST_NUMERIC and (fault := fault_in(*edge)):
                    rule = f"The rule for {edge.parameter} of {described(step.op.forward)}"
                    return fault[0], f"{rule} is wrong: {fault[1]}"
    cut = next((step.line for step in steps if stops_gradient(step)), None)
    cause = f",{located(cut)}" if cut else ": look for .data, .numpy(), .item() or no_grad."
    return "unknown", f"Each rule is right, so a value leaves the graph{cause}"


def fault_in(step: Step, position: int) -> tuple[str, str] | None:
    """The kind and the description of the fault in the step's rule for one argument, if it has a fault."""
    args = step.args_with(lambda value: on_host(value.example))

    def alone(x: Array) -> Array:
        return step.op(*replaced(args, (position,), x))

    upstream = np.random.default_rng(0).uniform(0.5, 1.5, step.out.shape)
    point = np.asarray(args[position], float)
    given = vjp(alone, point)[1](upstream)[0]
    true = numeric_grad(lambda x: np.sum(alone(x) * upstream), point)
    tolerance = 1e-6 * largest(true) + 1e-9
    if largest_gap(given, true) <= tolerance:
        return None
    if point.size > 1 and (factor := exact_factor(given, true)):
        if np.isclose(factor, -1):
            return "sign", "its sign is reversed."
        return "scale", f"it gives {in_words(factor, {'2': 2})} times the right gradient."
    is_like_g = given.shape == upstream.shape
    if is_like_g and np.allclose(given, upstream):
        return "missing-derivative", "it passes g on without multiplying it by the derivative."
    if largest_gap(given.T, true) <= tolerance:
        return "transpose", "it gives the right gradient, transposed."
    if is_like_g and np.allclose(given * upstream, true):
        return "unknown", "it gives the derivative without multiplying it by g."
    kind = "wrong-derivative" if step.op.elementwise or is_like_g else "unknown"
    return kind, "it is not the op's derivative."
