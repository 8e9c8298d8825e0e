"""Recognises the functions of well-known assignments, and supplies their inputs. See assignments.toml."""

import contextlib
import functools
import inspect
import itertools
import random
import re
import tomllib
from collections.abc import Iterator
from importlib import resources
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...capture.origins import file_of
from ..problem import Inputs, Problem
from ..user_code import Function, described, parameters_of

TABLE = tomllib.loads(resources.files(__package__).joinpath("assignments.toml").read_text(encoding="utf-8"))
ROWS: list[dict[str, Any]] = TABLE["rows"]


def vocabulary() -> dict[str, Any]:
    """The names that the rows' expressions use. The sizes all differ, so that a wrong axis shows."""
    rng = np.random.default_rng(0)
    labels = np.array([1, 2, 0, 1, 0, 2, 1])  # y[k] is never k, so that a mistake of one for the other shows

    def r(*shape: int) -> Any:
        return rng.uniform(-1, 1, shape)

    def layers(*sizes: int) -> dict[str, Any]:
        shapes = enumerate(itertools.pairwise(sizes), 1)
        return {
            f"{x}{i}": r(outputs, width) for i, (n, outputs) in shapes for x, width in [("W", n), ("b", 1)]
        }

    corpus = SimpleNamespace(
        sampleTokenIdx=lambda: random.randrange(5),
        getRandomContext=lambda size: (random.choice("abcde"), random.choices("abcde", k=2 * size)),
    )
    data = {
        "X": r(7, 4),
        "Y": labels[None] % 2,
        "labels": labels,
        "one_hot": np.eye(3)[labels],
        "corpus": corpus,
    }
    return data | {"m": 7, "n": 4, "h": 5, "k": 3, "r": r, "layers": layers, "np": np, "inspect": inspect}


def roles_of(function: Function, row: dict[str, Any]) -> dict[str, str] | None:
    """Which of the row's inputs each parameter takes, or None if the function does not fit the row."""
    names, required, _ = parameters_of(function)
    roles = row["inputs"]
    needed = [role for role in roles if role not in row.get("optional", ())]
    by_name = {
        name: role
        for role in roles
        for name in names
        if re.fullmatch(TABLE["names"].get(role, ""), name, re.IGNORECASE)
    }
    if (
        {*required} <= by_name.keys()
        and {*needed} <= {*by_name.values()}
        and len({*by_name.values()}) == len(by_name)
    ):
        return by_name
    is_specific = not row["forward"].startswith(r"\w*(cost")
    if is_specific or len(roles) > 6:
        for chosen in (roles, needed):
            if len(required) <= len(chosen) <= len(names):
                return dict(zip(names, chosen))
    return None


def backward_passes(name: str, row: dict[str, Any], functions: dict[str, Function]) -> list[Function | None]:
    """The functions that may give the gradients of this one. None stands for the function itself."""
    if "forward" in name and "backward" not in name:
        return [
            f
            for other, f in functions.items()
            if other.removesuffix("_alt") == name.replace("forward", "backward")
        ]
    roles = sorted((roles_of(functions[name], row) or {}).values())
    others = [
        f
        for other, f in functions.items()
        if re.fullmatch(row.get("backward", ""), other, re.IGNORECASE) and other != name
    ]
    return [None, *(f for f in others if sorted((roles_of(f, row) or {}).values()) == roles)]


def on_our_inputs(
    forward: Function, backward: Function | None, row: dict[str, Any], variables: dict[str, Any]
) -> Iterator[tuple[Problem, Inputs]]:
    """The function on each combination of the forms that its inputs may take."""
    roles = roles_of(forward, row) or {}
    if backward is not None and "backward" in row:  # it may have other names for the same arguments
        theirs = roles_of(backward, row) or {}
        original = backward
        ours = {role: name for name, role in roles.items()}
        backward = functools.wraps(original)(
            lambda **x: original(**{name: x[ours[role]] for name, role in theirs.items()})
        )
        backward.__signature__ = inspect.signature(forward)  # type: ignore[attr-defined]
    for forms in itertools.product(*(row["inputs"][role] for role in roles.values())):
        problem = Problem(forward, backward, outputs=row.get("outputs", 0))
        problem.subject = f"{described(forward)} as a part of {row['course']}, on inputs of ours"
        problem.first = next((name for name, role in roles.items() if role == "theta"), None)
        problem.is_lenient = problem.keeps_scale = True
        scope = variables | vocabulary()
        with contextlib.suppress(NameError):
            inputs = {name: eval(form, scope) for name, form in zip(roles, forms, strict=True)}
            # With labels in a row and examples in rows, len(y) would be 1, and would hide a missing 1/m.
            shapes = {roles[name]: getattr(x, "shape", ()) for name, x in inputs.items()}
            if shapes.get("y") != (1, *shapes.get("X", ())[:1]):
                yield problem, inputs


def recognised(variables: dict[str, Any], files: set[str]) -> dict[tuple[Any, Any], list[dict[str, Any]]]:
    """Each pair of a forward and a backward function that these files define, with the rows that it fits."""
    functions: dict[str, Function] = {
        name: f for name, f in variables.items() if inspect.isfunction(f) and file_of(f) in files
    }
    found: dict[tuple[Any, Any], list[dict[str, Any]]] = {}
    for (name, forward), row in itertools.product(functions.items(), ROWS):
        if re.fullmatch(row.get("forward", ""), name, re.IGNORECASE) and roles_of(forward, row):
            for backward in backward_passes(name, row, functions):
                found.setdefault((forward, backward), []).append(row)
    return found
