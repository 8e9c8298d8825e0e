"""The textbook picture of a network: neurons, bias units and weights."""

from collections.abc import Sized
from functools import partial
from typing import Any

import numpy as np

from ..engine import Array
from ..ir.wording import SUPERSCRIPTS, number
from .layers import Layer, survey_network
from .picture import (
    BLUE,
    FONT,
    GREEN,
    GREY,
    INK,
    LINE,
    ORANGE,
    PALE_GREY,
    Destination,
    Picture,
    note,
    stacked,
    styled,
)

MOST_UNITS, FIRST, LAST = 10, 3, 2  # a wider layer shows only its first and its last few
MOST_LABELS = 12  # weights between two layers that can each have their number
ROW, COLUMN, RADIUS = 76, 200, 23  # in points
POSITIVE = BLUE
NEGATIVE = "#c0394b"
COLOURS = {"input": GREEN, "hidden": BLUE, "output": "#d9a400"}
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
CIRCLE = {"shape": "circle", "fixedsize": "shape", "width": f"{2 * RADIUS / 72:.3f}", "style": "filled"}
BIAS = -1  # in place of the number of a unit
GAP = -2  # the same, for the units that are not shown
Places = dict[int, tuple[float, float]]  # the position of each unit that a layer shows


def draw_network(model: Any, x: Any = None, path: Destination = None, *, y: Any = None) -> Picture:
    """The neurons and weights of a chain of dense layers, as a `graphviz.Digraph`.

    `model` is a module, a function of x, or a list of Θ matrices for sigmoid units, each with the
    biases in column 0. Given one example `x`, each neuron shows its activation and its δ: of the cost
    if the target `y` is given, and else of the output. `path` may end in .svg, .png, .pdf or .dot.

    >>> xnor = [[[-30, 20, 20], [10, -20, -20]], [[-10, 20, 20]]]
    >>> picture = tn.draw_network(xnor, [1, 1], "xnor.svg")
    """
    layers, meaning = survey_network(model, x, y)
    picture = Picture(
        "network",
        engine="neato",
        graph_attr={"layout": "neato", "inputscale": "72", "outputorder": "edgesfirst", "pad": "0.2"},
        node_attr={"fontname": FONT, "shape": "plain"},
        edge_attr={"arrowsize": "0.6"},
    )
    roles = ["input", *["hidden"] * (len(layers) - 2), "output"]
    units = list(map(shown_units, layers, [*layers[1:], None]))
    stride = max(COLUMN, 0.6 * ROW * (max(map(len, units[:-1])) + 1))
    columns = [lay_out(units[i], i * stride, role) for i, role in enumerate(roles)]
    top = max(y for places in columns for _, y in places.values()) + RADIUS  # each column is centred on 0
    for i, (layer, places, role) in enumerate(zip(layers, columns, roles, strict=True)):
        add_units(picture, i, layer, places, role)
        details = [f"{layer.z.size:,} units"] if GAP in places else []
        if i:
            details.append(layer.activation)
            add_weights(picture, i, layer, columns[i - 1], places)
        heading = styled(f"Layer {i + 1}: {role}", INK, 12, bold=True)
        add_text(picture, i * stride, top + 30, heading, styled(", ".join(details), GREY))
    key = note("positive weight    ", POSITIVE) + note("negative weight", NEGATIVE)
    key += note(f"    {meaning}", ORANGE) if meaning else ""
    add_text(picture, (len(layers) - 1) * stride / 2 + 20, -top - 42, key)
    return picture.write(path)


def shown_units(layer: Layer, following: Layer | None) -> list[int]:
    """Returns the numbers of the units to draw, from the top. The bias unit feeds the following layer."""
    units = list(range(layer.z.size))
    if len(units) > MOST_UNITS:
        units[FIRST:-LAST] = [GAP]
    return [BIAS, *units] if following and following.bias is not None else units


def is_crowded(units: Sized, role: str) -> bool:
    """Whether these are many outputs, which stand closer together and have their δs beside them."""
    return role == "output" and len(units) > 6


def lay_out(units: list[int], x: float, role: str) -> Places:
    row = 2 * RADIUS + 6 if is_crowded(units, role) else ROW
    return {unit: (x, ((len(units) - 1) / 2 - i) * row) for i, unit in enumerate(units)}


def neuron(index: int, unit: int) -> str:
    """Returns the name of a unit's node."""
    return f"u{index}_{unit + 1}"


def add_text(picture: Picture, x: float, y: float, *rows: str, **attributes: str) -> None:
    picture.node(f"text{len(picture.body)}", stacked(*rows, **attributes), pos=f"{x},{y}!")


def tint(colour: str, strength: float) -> str:
    """Returns the colour mixed with white."""
    return "#" + bytes(round(255 + (channel - 255) * strength) for channel in bytes.fromhex(colour[1:])).hex()


def relative_sizes(values: Array, floor: float) -> Array:
    """Returns each magnitude as a fraction of the largest, or of `floor`. A NaN or inf gives 1."""
    finite = np.isfinite(values)
    return np.where(finite, abs(values) / abs(values[finite]).max(initial=floor), 1)


def add_units(picture: Picture, index: int, layer: Layer, places: Places, role: str) -> None:
    """Adds one column's neurons, with their activations and δs if there is an example."""
    values = layer.activations
    strengths = np.zeros(layer.z.size) if values is None else relative_sizes(values, 1)
    outline = INK if role == "output" else COLOURS[role]

    for unit, (x, y) in places.items():
        if unit == GAP:
            add_text(picture, x, y, styled("⋮", GREY, 24))
            continue
        circle = partial(picture.node, neuron(index, unit), pos=f"{x},{y}!", penwidth="1.3", **CIRCLE)
        if unit == BIAS:
            circle(stacked(styled("+1", GREY, 13), padding=0), color=LINE, fillcolor=PALE_GREY)
            continue
        subscript = str(unit + 1).translate(SUBSCRIPTS)
        name = f"a{subscript}⁽{str(index + 1).translate(SUPERSCRIPTS)}⁾" if index else f"x{subscript}"
        rows = [styled(name, INK, 14 if unit < 9 else 12)]
        if values is not None:  # 0.99995 and 0.00005 are a gate's 1 and 0
            rows = [note(name, INK), styled(number(round(float(values[unit]), 2)), INK, 12, True)]
        circle(
            stacked(*rows, padding=0),
            color=outline,
            fillcolor=tint(COLOURS[role], 0.08 + 0.3 * strengths[unit]),
        )
        if index and values is not None:
            beside = (x + RADIUS + 30, y - 15) if is_crowded(places, role) else (x, y - RADIUS - 11)
            add_text(
                picture, *beside, styled(f"δ = {number(layer.deltas[unit], 2)}", ORANGE), bgcolor="white"
            )
        if role == "output":
            name = " h(x)" if len(places) == 1 else f" h(x){subscript}"
            picture.node(f"h{unit}", f"<{styled(name, INK, 13)}>", pos=f"{x + 84},{y}!")
            picture.edge(neuron(index, unit), f"h{unit}", color=GREY)


def add_weights(picture: Picture, index: int, layer: Layer, before: Places, after: Places) -> None:
    """Adds a layer's edges: thicker and darker for larger weights, and labelled if they are few."""
    pairs = [(j, i) for j in before for i in after if j != GAP and i >= 0]
    weights = np.array([layer.bias[i] if j == BIAS else layer.weights[i, j] for j, i in pairs], float)
    is_sparse = len(pairs) <= MOST_LABELS
    palest, widest, arrowhead = (0.4, 1.5, "normal") if is_sparse else (0.1, 1.1, "none")
    # At this fraction of their length, the edges lie at even heights, so no label covers another.
    along = 1 / (layer.z.size + 1) if layer.z.size <= len(before) else 1 - 1 / (len(before) + 1)
    for strength, (j, i), weight in sorted(zip(relative_sizes(weights, 1e-300), pairs, weights, strict=True)):
        colour = NEGATIVE if weight < 0 else POSITIVE
        picture.edge(
            neuron(index - 1, j),
            neuron(index, i),
            color=tint(colour, palest + (0.8 - palest) * strength),
            penwidth=f"{0.5 + widest * strength:.2f}",
            arrowhead=arrowhead,
        )
        if is_sparse:
            x, y = np.average([before[j], after[i]], 0, [1 - along, along])
            add_text(
                picture, x, y, styled(number(weight, 3 if abs(weight) >= 1 else 2), colour), bgcolor="white"
            )
