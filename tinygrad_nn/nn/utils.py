"""Gradient clipping: call it between `backward()` and `step()`."""

import functools
import math
from collections.abc import Iterable

import numpy as np

from ..engine import Array, Tensor, no_grad, wrap
from ..ops.conversions import holds
from ..ops.networks.losses import sum_of_squares

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


def with_gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    given = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    if not given:
        raise ValueError("There are no parameters to clip. Call model.parameters() again for each use.")
    return [p for p in dict.fromkeys(given) if p.grad is not None]


def total_norm(gradients: list[Array], order: float) -> Array:
    """Summed in float64, because clipping is for gradients so large that float32 cannot square them."""
    if order == math.inf:
        return functools.reduce(np.maximum, [np.abs(g).max().astype(np.float64) for g in gradients])
    if order == 2 and all(type(g) is np.ndarray and g.dtype != np.float16 for g in gradients):
        with np.errstate(over="ignore"):
            squares = sum(np.float64(sum_of_squares(g, 1.0)) for g in gradients)
        if 1e-20 < squares < math.inf:
            return squares**0.5
    return sum((np.abs(g.astype(np.float64)) ** order).sum() for g in gradients) ** (1 / order)


@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scales the gradients down together until their norm is at most `max_norm`. Returns the old norm.

    >>> w = nn.Parameter([3.0, 4.0])
    >>> (w**2 / 2).sum().backward()
    >>> nn.utils.clip_grad_norm_([w], 1.0), w.grad.round(3)
    (Tensor(5.), array([0.6, 0.8]))
    """
    if not (max_norm >= 0 and float(norm_type) > 0):
        raise ValueError(f"max_norm must be 0 or more and norm_type above 0, not {max_norm} and {norm_type}.")
    clipped = [p for p in with_gradients(parameters) if p.size]
    if not clipped:
        return Tensor(0.0)
    norm = total_norm([p.grad for p in clipped], float(norm_type))
    if error_if_nonfinite and holds(~np.isfinite(norm)):
        raise RuntimeError("The gradients' norm is NaN or inf. `with tn.detect_anomaly():` finds the cause.")
    factor = np.minimum(max_norm / (norm + 1e-6), 1.0)
    if not (isinstance(factor, float) and factor == 1):  # on a GPU or in a recording, never look at it
        for p in clipped:
            p.grad *= factor.astype(np.promote_types(p.dtype, np.float32))  # float16 could round it to 0
    return norm if isinstance(norm, Tensor) else wrap(norm)


@no_grad()
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Clips each entry of the gradients to ±clip_value.

    >>> w = nn.Parameter([0.5, -4.0])
    >>> (w**2 / 2).sum().backward()
    >>> nn.utils.clip_grad_value_([w], 1.0)
    >>> w.grad
    array([ 0.5, -1. ])
    """
    if not clip_value >= 0:
        raise ValueError(f"clip_value must be 0 or more, not {clip_value}.")
    for p in with_gradients(parameters):
        np.clip(p.grad, -clip_value, clip_value, out=p.grad)
