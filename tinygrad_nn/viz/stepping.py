"""The page that steps through a computation. This file gathers its data, and page/ shows them."""

import os
from collections.abc import Iterator

import numpy as np

from ..capture import Recorder, text_of
from ..engine import Array, Tensor, interpreting, is_float, wrap
from ..ir import Program, Value
from ..ir.expressions import Names, formula, operand
from ..ir.gradients import gradients_in, own_work
from .computation import Computation, Group, operands_of, parents
from .folding import Folding, Unit, values_of

Data = dict[str, object]  # as JSON holds them
MOST_VALUES = 5000
WINDOW = 5  # the rows and the columns of an array that are shown
SIGNATURE = '<meta name="generator" content="tinygrad-nn page">'


def numbers(array: Array, around: int = 0) -> Data | None:
    """Returns the part of the array, as a matrix, that holds the entry with this flat index."""
    if array is None or not np.size(array):
        return None
    matrix = np.reshape(array, (-1, *(np.shape(array)[-1:] or [1])))
    row, column = (int(i) // WINDOW * WINDOW for i in divmod(around, matrix.shape[1]))
    cells = matrix[row : row + WINDOW, column : column + WINDOW].astype(float).tolist()
    return {"shape": np.shape(array), "start": [row, column], "cells": cells}


def rules(
    computation: Computation, members: list[Value], gradient: Array, names: Names
) -> Iterator[tuple[Value, str, Array]]:
    """Yields each operand of these ops that has a gradient, with the rule and the numbers of its share.

    The engine's own rules are recorded, so none is written twice. If the numbers have been freed, the rules
    run on ones, and only their text is given.
    """
    out = members[-1]
    arrays = {x: computation.array(x) for x in operands_of(members)}
    is_known = all(array is not None for array in [gradient, *arrays.values()])
    inputs = {
        x: Tensor(np.ones(x.shape, x.dtype) if a is None else a, x in computation.varying and is_float(x))
        for x, a in arrays.items()
    }
    seed = wrap(np.ones(out.shape, out.dtype) if gradient is None else np.array(gradient))
    recorder = Recorder()
    with own_work(), interpreting(recorder):
        tensors = Program([member.step for member in members if member.step]).run(inputs)
        recorded = {recorder.value_of(tensors[x]): names[x] for x in [*inputs, out] if x in names}
        recorded[recorder.value_of(seed)] = f"∇{names[out]}"
        shares = gradients_in(inputs, tensors[out], seed)
    for x, tensor in shares.items():
        share = recorder.value_of(tensor)
        yield x, operand(share, recorded), share.example if is_known else None


def graph_of(folding: Folding, has_rules: bool = True) -> list[Data]:
    """Returns an entry for each value and then for each group. They refer to one another by position."""
    computation = folding.computation
    if len(computation.users) > MOST_VALUES:
        raise ValueError(
            f"This graph has {len(computation.users):,} nodes, and a page can step through {MOST_VALUES:,}. "
            "Run fewer steps or examples, or draw it as an .svg file."
        )
    groups = [unit for unit in folding.box_of if isinstance(unit, Group)]
    units: list[Unit] = [*computation.users, *groups]
    ids: dict[Unit | None, int] = {unit: i for i, unit in enumerate(units)}
    names = computation.names({value for value in computation.users if value.step})
    gradients = computation.gradients(computation.users)

    def entry(unit: Unit) -> Data:
        data: Data = {"box": ids.get(folding.box_of.get(unit))}
        members = values_of(unit)
        out = members[-1]
        if isinstance(unit, Group):
            data |= {"title": unit.title, "folded": unit.folded, "members": [ids[x] for x in members]}
            if unit.title:
                return data
        outer = {x: names[x] for x in operands_of(members) if x in names}
        stacks = (computation.stacks.get(member.step, ()) for member in members if member.step)
        lines = dict.fromkeys(line for stack in stacks for line in stack)
        has_a_rule = out.step and out.step.args and out in computation.varying
        shares = rules(computation, members, gradients.get(out), names) if has_a_rule else ()
        return data | {
            "name": operand(out, names),
            "shape": out.shape,
            "formula": out.step and formula(out, outer),
            "parents": [ids[x] for x in parents(out)],
            "isVarying": out in computation.varying,
            "lines": [[os.path.basename(line.file), line.number, text_of(line)] for line in lines],
            "value": numbers(computation.array(out)),
            "gradient": numbers(gradients.get(out)),
            "rules": [[ids[x], text if has_rules else "", numbers(share)] for x, text, share in shares],
        }

    return list(map(entry, units))


def render(title: str, sections: list[Data]) -> str:
    """Returns the page. page/steps.js describes what a section holds."""
    import jinja2

    loader = jinja2.PackageLoader("tinygrad_nn.viz", "page")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("page.html")
    return template.render(title=title, sections=sections, signature=SIGNATURE)
