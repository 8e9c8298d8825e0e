"""Finite differences that share no code with the package, for testing its derivatives."""

import numpy as np

import tinygrad_nn as tn

STEP = 1e-6


def parts(result):
    """The arrays in a function's result, which may be a tuple or a list of them."""
    if isinstance(result, tuple | list):
        return [array for item in result for array in parts(item)]
    return [result]


def projected(f, xs, rng):
    """f as a scalar function, by weighting each entry of its result at random."""
    weights = [rng.normal(size=np.shape(part)) for part in parts(f(*xs))]
    return lambda *xs: sum(np.sum(part * w) for part, w in zip(parts(f(*xs)), weights, strict=True))


def assert_derivatives(f, xs, rng, order=2):
    """Checks f's derivatives in each of `xs`, along random directions, up to `order`."""
    everything = tuple(range(len(xs)))
    for reached in range(1, order + 1):
        scalar = projected(f, xs, rng)
        f = tn.grad(scalar, everything)
        noise = 1e-8 * (1 + abs(scalar(*xs)))
        for i, gradient in enumerate(f(*xs)):
            assert (gradient.shape, gradient.dtype) == (xs[i].shape, xs[i].dtype)
            direction = rng.normal(size=xs[i].shape)
            # Many functions have a kink at 0, so no step crosses it.
            size = np.clip(np.min(abs(xs[i]), initial=1, where=abs(xs[i]) > 0) / 10, STEP / 100, STEP)
            ahead, behind = (
                scalar(*xs[:i], np.asarray(xs[i] + step * direction), *xs[i + 1 :]) for step in (size, -size)
            )
            np.testing.assert_allclose(
                np.sum(gradient * direction),
                (ahead - behind) / (2 * size),
                rtol=1e-5,
                atol=noise * STEP / size + 1e-7 * np.linalg.norm(gradient),
                equal_nan=False,
                err_msg=f"derivative of order {reached} in argument {i}",
            )
