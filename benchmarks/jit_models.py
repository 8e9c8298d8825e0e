"""Time `tn.jit` beside `jax.jit` on the library's own layers, on Hessians, and on single ops.

A ratio above 1× means that we are ahead. JAX is given the same weights, and `scan` for the recurrence.
"""

import argparse
import gc
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn

from .harness import assert_agree, print_table, race

rng = np.random.default_rng(0)


def for_layer(layer, forward, twin, shape):
    """Value plus gradient of a squared error. `twin(weights, x)` is `forward(x)` in JAX."""
    x, y = rng.standard_normal(shape, np.float32), rng.standard_normal(shape, np.float32)
    parameters = dict(sorted(layer.named_parameters()))

    def plain(x, y):
        layer.zero_grad()
        J = nn.functional.mse_loss(forward(x), y)
        J.backward()
        return J.detach(), [p.grad for p in parameters.values()]

    theirs = jax.jit(jax.value_and_grad(lambda weights, x, y: jnp.mean((twin(weights, x) - y) ** 2)))
    given = jax.device_put(({name: p.numpy() for name, p in parameters.items()}, x, y))
    return contenders(plain, [tn.Tensor(x), tn.Tensor(y)], theirs, given)


def contenders(plain, args, theirs, given):
    return {
        "tn.jit": partial(tn.jit(plain), *args),
        "jax.jit": lambda: jax.block_until_ready(theirs(*given)),
        "tinygrad-nn": partial(plain, *args),
    }


def lstm(steps, batch, hidden):
    def twin(w, xs):
        def cell(state, from_x):
            h, c = state
            admit, forget, candidate, emit = jnp.split(from_x + h @ w["weight_hh_l0"].T, 4, axis=1)
            c = jax.nn.sigmoid(forget) * c + jax.nn.sigmoid(admit) * jnp.tanh(candidate)
            h = jax.nn.sigmoid(emit) * jnp.tanh(c)
            return (h, c), h

        start = jnp.zeros_like(xs[0])
        return jax.lax.scan(
            cell, (start, start), xs @ w["weight_ih_l0"].T + w["bias_ih_l0"] + w["bias_hh_l0"]
        )[1]

    layer = nn.LSTM(hidden, hidden)
    return for_layer(layer, lambda x: layer(x)[0], twin, (steps, batch, hidden))


def transformer(batch, length, width, heads=4):
    def twin(w, x):
        def linear(prefix, x):
            return x @ w[prefix + "weight"].T + w[prefix + "bias"]

        def norm(prefix, x):
            return jax.nn.standardize(x, epsilon=1e-5) * w[prefix + "weight"] + w[prefix + "bias"]

        packed = linear("self_attn.in_proj_", x).reshape(batch, length, 3, heads, -1)
        query, key, value = packed.transpose(2, 0, 3, 1, 4)
        attended = jax.nn.softmax(query @ key.mT * (width // heads) ** -0.5) @ value
        x = norm("norm1.", x + linear("self_attn.out_proj.", attended.swapaxes(1, 2).reshape(x.shape)))
        return norm("norm2.", x + linear("linear2.", jax.nn.gelu(linear("linear1.", x), approximate=False)))

    layer = nn.TransformerEncoderLayer(width, heads, 4 * width, 0.0, "gelu", batch_first=True)
    return for_layer(layer, layer, twin, (batch, length, width))


def for_function(function, *args):
    """`function(library, xp)` gives what is compiled."""
    return contenders(function(tn, np), args, jax.jit(function(jax, jnp)), jax.device_put(args))


def hessian(rows, size):
    def logistic(xp, w, X):
        return xp.sum(xp.log1p(xp.exp(X @ w))) + xp.sum(w**4)

    w, X = rng.normal(size=size) / size**0.5, rng.normal(size=(rows, size))
    return for_function(lambda library, xp: library.hessian(partial(logistic, xp)), w, X)


def product(size):
    return for_function(lambda _, xp: lambda a, b: a @ b, *rng.standard_normal((2, size, size), np.float32))


CASES = {
    "lstm 30×16×32": partial(lstm, 30, 16, 32),
    "lstm 300×16×32": partial(lstm, 300, 16, 32),
    "lstm 50×64×128": partial(lstm, 50, 64, 128),
    "transformer 8×16×32": partial(transformer, 8, 16, 32),
    "transformer 16×64×128": partial(transformer, 16, 64, 128),
    "transformer 4×512×64": partial(transformer, 4, 512, 64),
    "hessian 200×20": partial(hessian, 200, 20),
    "hessian 200×200": partial(hessian, 200, 200),
    "hessian 5000×50": partial(hessian, 5000, 50),
    "tanh 10": lambda: for_function(lambda _, xp: lambda x: xp.tanh(x), rng.normal(size=10)),
    **{f"product {size}": partial(product, size) for size in (16, 100, 300, 1000)},
}


def first_call(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.jit_models", description=__doc__)
    parser.add_argument("cases", nargs="*", default=[""], metavar="CASE", help="the start of a case's name")
    parser.add_argument("--rounds", type=int, default=9, help="turns that each library gets (default 9)")
    args = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    for call in hessian(3, 3).values():  # loads each library
        call()
    first, steady = {}, {}
    for name in filter(lambda name: name.startswith(tuple(args.cases)), CASES):
        gc.collect()  # or a program that is no longer used would lend its kernels
        calls = CASES[name]()
        first[name] = {library: first_call(calls[library]) for library in ("tn.jit", "jax.jit")}
        assert_agree({library: jax.tree.leaves(call()) for library, call in calls.items()})
        steady[name] = race(calls, args.rounds)
    print_table("The first call", first)
    print_table("Each later call", steady)


if __name__ == "__main__":
    main()
