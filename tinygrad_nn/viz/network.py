"""The textbook picture of a network: neurons, bias units and weights."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from ..engine import Array
from ..formulas.wording import SUPERSCRIPTS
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
    number,
    stacked,
    styled,
    table,
)

MOST_UNITS, FIRST, LAST = 10, 3, 2  # a wider layer shows only its first and its last few
MOST_LABELS = 12  # weights between two layers that can each have their number
ROW, COLUMN, RADIUS = 76, 200, 23  # in points
POSITIVE, NEGATIVE = BLUE, "#c0394b"
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
CIRCLE = {"shape": "circle", "fixedsize": "shape", "width": f"{2 * RADIUS / 72:.3f}", "style": "filled"}
BIAS, GAP = -1, -2  # in place of the number of a unit


class Column(NamedTuple):
    """One layer of the picture: its number of units, and the position of each that is shown."""

    size: int
    places: dict[int, tuple[float, float]]


def draw_network(model: Any, x: Any = None, path: Destination = None, *, y: Any = None) -> Picture:
    """The neurons and weights of a chain of dense layers, as a `graphviz.Digraph`.

    `model` is a module, a function of x, or a list of Θ matrices for sigmoid units, each with the
    biases in column 0. Given one example `x`, each neuron shows its activation and its δ: of the cost
    if the target `y` is given, and else of the output. `path` may end in .svg, .png, .pdf or .dot.

    >>> xnor = [[[-30, 20, 20], [10, -20, -20]], [[-10, 20, 20]]]
    >>> picture = tn.draw_network(xnor, [1, 1], "xnor.svg")
    """
    layers, example, meaning = survey_network(model, x, y)
    picture = Picture(
        "network",
        engine="neato",
        graph_attr={"layout": "neato", "inputscale": "72", "outputorder": "edgesfirst", "pad": "0.2"},
        node_attr={"fontname": FONT, "shape": "plain"},
        edge_attr={"arrowsize": "0.6"},
    )
    sizes = [layers[0].weights.shape[1], *(len(layer.weights) for layer in layers)]
    has_bias = [layer.bias is not None for layer in layers] + [False]
    units = list(map(shown_units, sizes, has_bias))
    stride = max(COLUMN, 0.6 * ROW * (max(map(len, units[:-1])) + 1))
    columns = [Column(size, lay_out(units[i], i * stride, i == len(layers))) for i, size in enumerate(sizes)]
    heights = [height for column in columns for _, height in column.places.values()]
    for i, column in enumerate(columns):
        layer = layers[i - 1] if i else None
        role = "input" if i == 0 else "output" if i == len(layers) else "hidden"
        add_units(picture, i, column, layer, example, is_last=role == "output")
        details = [f"{column.size:,} units"] * (GAP in column.places) + ([layer.activation] if layer else [])
        heading = [[styled(f"Layer {i + 1}: {role}", INK, 12, bold=True)], [styled(", ".join(details), GREY)]]
        add_text(picture, table(heading), i * stride, max(heights) + RADIUS + 30)
        if layer:
            add_weights(picture, i, columns[i - 1], column, layer)
    key = note("positive weight    ", POSITIVE) + note("negative weight", NEGATIVE)
    key += note(f"    {meaning}", ORANGE) if meaning else ""
    add_text(picture, key, len(layers) * stride / 2 + 20, min(heights) - RADIUS - 42)
    return picture.write(path)


def shown_units(size: int, has_bias: bool) -> list[int]:
    """Returns the numbers of the units to draw, from the top."""
    units = list(range(size)) if size <= MOST_UNITS else [*range(FIRST), GAP, *range(size - LAST, size)]
    return [BIAS] * has_bias + units


def lay_out(units: list[int], x: float, is_last: bool) -> dict[int, tuple[float, float]]:
    """Returns the position of each unit. Outputs have their δs beside them, so they can be closer."""
    row = 2 * RADIUS + 6 if is_last and len(units) > 6 else ROW
    return {unit: (x, ((len(units) - 1) / 2 - i) * row) for i, unit in enumerate(units)}


def neuron(index: int, unit: int) -> str:
    """Returns the name of a unit's node."""
    return f"u{index}_{unit + 1}"


def add_text(picture: Picture, markup: str, x: float, y: float, **attributes: str) -> None:
    picture.node(f"text{len(picture.body)}", stacked(markup, **attributes), pos=f"{x:.1f},{y:.1f}!")


def tint(colour: str, strength: float) -> str:
    """Returns the colour mixed with white."""
    return "#" + bytes(round(255 + (channel - 255) * strength) for channel in bytes.fromhex(colour[1:])).hex()


def relative_sizes(values: Array, floor: float) -> Array:
    """Returns each magnitude as a fraction of the largest, or of `floor`. A NaN or inf gives 1."""
    finite = np.isfinite(values)
    return np.where(finite, np.abs(values) / np.abs(values[finite]).max(initial=floor), 1)


def add_units(
    picture: Picture, index: int, column: Column, layer: Layer | None, example: Array, is_last: bool
) -> None:
    """Adds one column's neurons, with their activations and δs. The input column has no layer."""
    values = layer.activations if layer else example
    colour = GREEN if layer is None else "#d9a400" if is_last else BLUE
    strengths = relative_sizes(np.zeros(column.size) if values is None else values, 1)
    for unit, (x, y) in column.places.items():
        if unit == GAP:
            add_text(picture, styled("⋮", GREY, 24), x, y)
            continue
        subscript = str(unit + 1).translate(SUBSCRIPTS)
        if unit == BIAS:
            rows = [styled("+1", GREY, 13)]
            look = {"color": LINE, "fillcolor": PALE_GREY}
        else:
            name = ("a" if layer else "x") + subscript
            name += f"⁽{str(index + 1).translate(SUPERSCRIPTS)}⁾" if layer else ""
            rows = [styled(name, INK, 14 if unit < 9 else 12)]
            if values is not None:  # 0.99995 and 0.00005 are a gate's 1 and 0
                rows = [note(name, INK), styled(number(round(float(values[unit]), 2)), INK, 12, True)]
            look = {
                "color": INK if is_last else colour,
                "fillcolor": tint(colour, 0.08 + 0.3 * strengths[unit]),
            }
        label = stacked(*rows, padding=0)
        picture.node(neuron(index, unit), label, pos=f"{x},{y}!", penwidth="1.3", **CIRCLE, **look)
        if unit >= 0 and layer and layer.deltas is not None:
            beside = (x + RADIUS + 30, y - 15) if is_last and len(column.places) > 6 else (x, y - RADIUS - 11)
            add_text(
                picture, styled(f"δ = {number(layer.deltas[unit], 2)}", ORANGE), *beside, bgcolor="white"
            )
        if is_last:
            name = "h(x)" if column.size == 1 else f"h(x){subscript}"
            picture.node(f"h{unit}", f"<{styled(f' {name}', INK, 13)}>", pos=f"{x + 84},{y}!")
            picture.edge(neuron(index, unit), f"h{unit}", color=GREY)


def add_weights(picture: Picture, index: int, before: Column, after: Column, layer: Layer) -> None:
    """Adds a layer's edges: thicker and darker for larger weights, and labelled if they are few."""
    pairs = [(j, i) for j, i in itertools.product(before.places, after.places) if j != GAP and i >= 0]
    weights = np.array([layer.bias[i] if j == BIAS else layer.weights[i, j] for j, i in pairs], float)
    strengths = relative_sizes(weights, 1e-300)
    is_sparse = len(pairs) <= MOST_LABELS
    colours = [NEGATIVE if weight < 0 else POSITIVE for weight in weights]
    for k in np.argsort(strengths):
        j, i = pairs[k]
        least = 0.4 if is_sparse else 0.1
        picture.edge(
            neuron(index - 1, j),
            neuron(index, i),
            color=tint(colours[k], least + (0.8 - least) * strengths[k]),
            penwidth=f"{0.5 + (1.5 if is_sparse else 1.1) * strengths[k]:.2f}",
            arrowhead="normal" if is_sparse else "none",
        )
    # At this fraction of their length, the edges lie at even heights, so no label covers another.
    inputs = len(before.places)
    along = 1 / (after.size + 1) if after.size <= inputs else inputs / (inputs + 1)
    for (j, i), weight, colour in zip(pairs, weights, colours, strict=True) if is_sparse else ():
        spot = np.average([before.places[j], after.places[i]], 0, [1 - along, along])
        add_text(
            picture, styled(number(weight, 3 if abs(weight) >= 1 else 2), colour), *spot, bgcolor="white"
        )
