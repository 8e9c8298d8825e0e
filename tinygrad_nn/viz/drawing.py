"""`tn.draw`, for a Tensor or for a plain function."""

from collections.abc import Callable, Mapping
from pathlib import Path

from ..engine import Array, Tensor, is_float
from ..formulas.inputs import likely_parameters
from ..formulas.tracing import record_cost
from . import stepping
from .computation import Call
from .folding import Folding
from .graph import Drawing
from .picture import Destination, Picture
from .survey import Survey


def draw(
    tensor: Tensor | Callable[..., Array],
    path: Destination = None,
    *,
    inputs: Mapping[str, Array] | None = None,
    depth: int | None = None,
    fold_repeats: bool = True,
) -> Picture:
    """The computation that made a tensor, with values and gradients, as a `graphviz.Digraph`.

    It works before `backward()` and after the latest one, and changes no `.grad`. In place of the tensor, it
    takes a cost in plain NumPy and its `inputs`. `path` may end in .svg, .png, .jpg, .pdf or .dot, or in
    .html for a page that steps through both passes. Modules are boxes, open to `depth` levels (by default, as
    many as fit a screen). Steps that repeat are folded unless `fold_repeats` is False.

    >>> w = tn.Tensor(3.0, requires_grad=True)
    >>> loss = (2 * w - 1) ** 2
    >>> picture = tn.draw(loss, "loss.svg")
    >>> picture = tn.draw(lambda w: np.sum(w**2), "cost.html", inputs={"w": np.ones(2)})
    """
    if depth is not None and not (isinstance(depth, int) and depth >= 0):
        raise ValueError(
            f"depth is the number of levels of modules to open. It must be 0 or more, not {depth!r}."
        )
    computation = call_of(tensor, dict(inputs)) if callable(tensor) and inputs is not None else Survey(tensor)
    folding = Folding(computation, depth, fold_repeats)
    picture = Drawing(folding).picture()
    if path is None or Path(path).suffix.lower() != ".html":
        return picture.write(path)
    picture.page = page_of(folding)
    Path(path).write_text(picture.page, encoding="utf-8")
    return picture


def page_of(folding: Folding) -> str:
    return stepping.render("The computation, step by step", [{"graph": stepping.graph_of(folding)}])


def call_of(cost: Callable[..., Array], inputs: dict[str, Array]) -> Call:
    """Records the cost. Its parameters are the inputs that `explain` would take for them."""
    recording = record_cost(cost, inputs)
    floats = {path: value.example for path, value in recording.inputs.items() if is_float(value)}
    return Call(recording, recording.result, [recording.inputs[path] for path in likely_parameters(floats)])
