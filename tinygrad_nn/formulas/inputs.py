"""Interprets the example inputs: their names, which are numbers, and which are the parameters."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ..capture.names import Path, entries, label, replaced
from .resizing import FINISHED, Trial, is_whole

DATA = re.compile(
    r"(x|y|t|xs|ys|ts|inputs?|targets?|labels?|data|images?|masks?|eps|noise)(_\w+|\[\d+\]|\d*)",
    re.IGNORECASE,
)
WEIGHTS = re.compile(r"([wb]|theta|weight|bias)(_\w+|\[\d+\]|\d*)", re.IGNORECASE)


def by_name(cost: Callable[..., Any], args: tuple[Any, ...], inputs: dict[str, Any]) -> dict[str, Any]:
    """Returns all the inputs by name, including those that were given by position."""
    signature = inspect.signature(cost)
    signature.bind(*args, **inputs)  # raises as the call would
    names = [name for name, p in signature.parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
    if len(names) < len(args):
        raise TypeError(
            "explain needs a name for each input, but this function has no named parameters for them. For "
            "a model, write explain(lambda X, y: F.cross_entropy(model(X), y), X, y)."
        )
    return dict(zip(names, args)) | inputs


def is_list_of_floats(x: Any) -> bool:
    """Whether a list stands for an array. A list of integers does not: it may hold the layers' sizes."""
    kinds = {type(leaf) for _, leaf in entries(x)}
    return isinstance(x, list) and float in kinds and kinds <= {float, int}


def likely_parameters(floats: dict[Path, Any]) -> list[Path]:
    """Returns the inputs other than data, known by the usual names, and scalars such as λ.

    If none are left, it returns all the arrays, or else all the inputs.
    """
    data = [path for path in floats if DATA.fullmatch(label(path))]
    if data == [("x",)] and not any(WEIGHTS.fullmatch(name := label(p)) and name != "b" for p in floats):
        data = []  # f(x), with no network around it
    arrays = [path for path in floats if np.ndim(floats[path])]
    chosen = [p for p in floats if p not in data and (p in arrays or WEIGHTS.fullmatch(label(p)))]
    return chosen or arrays or list(floats)


def with_reals(cost: Callable[..., Any], inputs: dict[str, Any]) -> tuple[dict[str, Any], list[Path]]:
    """Returns the inputs with integers such as lam=1 made floats, and the paths of those.

    A float becomes a symbol in the formulas. An integer stays if the cost fails with a float in its place.
    """
    changed = []
    for path, x in entries(inputs):
        if is_whole(x) and Trial(cost, attempt := replaced(inputs, path, float(x))).progress == FINISHED:
            inputs = attempt
            changed.append(path)
    return inputs, changed
