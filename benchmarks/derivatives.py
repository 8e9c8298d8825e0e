"""Functions to differentiate, and each library's `grad` and its kin in their best ordinary form.

A problem is `problem(xp, convert, *sizes)`, which returns a function and the point at which to take it.
A library returns its `xp`, its `convert`, and {transform: what turns (f, x, v) into a call to time}.
"""

from functools import partial

import numpy as np


def drawn(convert, *shapes):
    rng = np.random.default_rng(0)
    return [convert(rng.normal(size=shape) / shape[-1] ** 0.5) for shape in shapes]


def valley(xp, convert, n):
    """Rosenbrock's function."""
    return lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum(), *drawn(convert, (n,))


def regression(xp, convert, rows, n):
    """The cost of logistic regression."""
    X, y, w = drawn(convert, (rows, n), (rows,), (n,))
    return lambda w: xp.log1p(xp.exp(-y * (X @ w))).mean() + 0.01 * (w * w).sum(), w


def network(xp, convert, inputs, hidden, outputs):
    """Three dense layers, as a function of their input."""
    W1, W2, W3, x = drawn(convert, (hidden, inputs), (hidden, hidden), (outputs, hidden), (inputs,))
    return lambda x: W3 @ xp.tanh(W2 @ xp.tanh(W1 @ x)), x


def curve(xp, convert, points, terms):
    """The residuals of a sum of damped waves, as a function of three parameters for each."""
    t, p = convert(np.linspace(0, 3, points)[:, None]), *drawn(convert, (3, terms))
    return lambda p: (p[0] * xp.exp(p[1] * t) * xp.cos(p[2] * t)).sum(1) - t[:, 0], p


SCALAR = [(valley, 7), (regression, 30, 4), (valley, 300_000), (regression, 20_000, 150)]
VECTOR = [(network, 6, 9, 4), (curve, 40, 2), (network, 900, 700, 300), (curve, 30_000, 5)]
CASES = {
    "grad": SCALAR,
    "value_and_grad": SCALAR[1::2],
    "jacobian": [(network, 30, 20, 3), (network, 900, 300, 120), (curve, 40, 2), (curve, 3000, 5)],
    "hessian": [(valley, 7), (regression, 30, 12), (valley, 600), (regression, 3000, 150)],
    "hvp": SCALAR,
    "jvp": VECTOR,
    "vjp": VECTOR,
}


def is_tall(f, x):
    return np.prod(f(x).shape) > np.prod(x.shape)


def jax_style(lib, value_and_grad, jacobian, hvp):
    return {
        "grad": lambda f, x, v: lambda: [lib.grad(f)(x)],
        "value_and_grad": lambda f, x, v: lambda: value_and_grad(f)(x),
        "jacobian": lambda f, x, v: partial(lambda take: [take(x)], jacobian(f, x)),
        "hessian": lambda f, x, v: lambda: [lib.hessian(f)(x)],
        "hvp": lambda f, x, v: lambda: [hvp(f, x, v)],
        "jvp": lambda f, x, v: lambda: lib.jvp(f, (x,), (v,)),
        "vjp": lambda f, x, v: lambda: lib.vjp(f, x)[1](v),
    }


def with_both_modes(lib, value_and_grad):
    def jacobian(f, x):
        return lib.jacfwd(f) if is_tall(f, x) else lib.jacrev(f)

    return jax_style(lib, value_and_grad, jacobian, lambda f, x, v: lib.jvp(lib.grad(f), (x,), (v,))[1])


def tinygrad_nn():
    import tinygrad_nn as tn

    return np, tn.Tensor, jax_style(tn, tn.value_and_grad, lambda f, x: tn.jacobian(f), tn.hvp)


def torch_func():
    import torch

    def value_and_grad(f):
        return lambda x: torch.func.grad_and_value(f)(x)[::-1]

    return torch, torch.tensor, with_both_modes(torch.func, value_and_grad)


def torch_autograd():
    import torch
    from torch.autograd import functional

    def value_and_grad(f, x):
        value = f(leaf := x.detach().requires_grad_())
        return value.detach(), *torch.autograd.grad(value, leaf)

    def jacobian(f, x, v):
        strategy = "forward-mode" if is_tall(f, x) else "reverse-mode"
        return lambda: [functional.jacobian(f, x, vectorize=True, strategy=strategy)]

    transforms = {
        "grad": lambda f, x, v: lambda: value_and_grad(f, x)[1:],
        "value_and_grad": lambda f, x, v: lambda: value_and_grad(f, x),
        "jacobian": jacobian,
        "hessian": lambda f, x, v: lambda: [functional.hessian(f, x, vectorize=True)],
        "hvp": lambda f, x, v: lambda: functional.vhp(f, x, v)[1:],  # the same, and quicker than its hvp
        "jvp": lambda f, x, v: lambda: functional.jvp(f, x, v),
        "vjp": lambda f, x, v: lambda: functional.vjp(f, x, v)[1:],
    }
    return torch, torch.tensor, transforms


def hips_autograd():
    import autograd
    import autograd.numpy as anp

    def jacobian(f, x, v):
        if not is_tall(f, x):
            return lambda: [autograd.jacobian(f)(x)]
        units, shape = np.eye(x.size).reshape(-1, *x.shape), f(x).shape + x.shape
        return lambda: [np.stack([autograd.make_jvp(f)(x)(unit)[1] for unit in units], -1).reshape(shape)]

    transforms = jax_style(autograd, autograd.value_and_grad, None, None) | {
        "jacobian": jacobian,
        "hvp": lambda f, x, v: lambda: [autograd.make_hvp(f)(x)[0](v)],
        "jvp": lambda f, x, v: lambda: autograd.make_jvp(f)(x)(v),
        "vjp": lambda f, x, v: lambda: [autograd.make_vjp(f)(x)[0](v)],
    }
    return anp, np.array, transforms


def uncompiled_jax():
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # so a call returns when it is done
    return jax.numpy, jax.numpy.array, with_both_modes(jax, jax.value_and_grad)


LIBRARIES = {
    "tinygrad-nn": tinygrad_nn,
    "torch.func": torch_func,
    "torch.autograd": torch_autograd,
    "autograd": hips_autograd,
    "jax": uncompiled_jax,
}


def call_to_time(library, transform, problem, *sizes):
    xp, convert, transforms = LIBRARIES[library]()
    f, x = problem(xp, convert, *sizes)
    (v,) = drawn(convert, tuple(f(x).shape if transform == "vjp" else x.shape))
    return transforms[transform](f, x, v)
