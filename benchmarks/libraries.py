"""Each library in its best ordinary form: fused losses, and data already in its own type.

`LIBRARIES[name](workload, task)` returns a `Runner`. The task is "gradient" (value plus gradient) or
"adam" (a whole step). A library is imported only when it is asked for.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from .harness import assert_agree

# Small, so that thousands of timed steps leave the model much as it began.
LEARNING_RATE = 1e-4


@dataclass
class Runner:
    call: Callable  # what is timed
    results: Callable  # after a call: the cost and the gradients, or the parameters, as NumPy arrays


def checked_calls(workload, task, names, **options):
    """{name: function to time} for the named libraries, once all have given the same numbers."""
    runners = {name: LIBRARIES[name](workload, task, **options) for name in names}
    results = {}
    for name, runner in runners.items():
        for _ in range(2):  # a compiler's first call may be a plain one
            runner.call()
        results[name] = runner.results()
        if task == "adam":
            results[name] = list(map(np.subtract, results[name], workload.params))
    # Adam divides by a gradient's size, which magnifies the rounding in those near zero.
    assert_agree(results, tolerance=0.03 if task == "adam" else None)
    return {name: runner.call for name, runner in runners.items()}


def repeat(function, x, times):
    for _ in range(times):
        x = function(x)
    return x


def fold(cell, start, xs):
    return functools.reduce(cell, xs, start)


def pytorch_style(top, nn, functional_call, **others):
    """The `lib` of a library with PyTorch's names."""
    layers = {}  # one for each size. Its own weights are never used

    def lstm(x, *weights):
        size = x.shape[-1]
        if size not in layers:
            layers[size] = nn.LSTM(size, size)
        names = "weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"
        return functional_call(layers[size], dict(zip(names, weights, strict=True)), (x,))[0]

    names = "log", "log1p", "exp", "sigmoid", "tanh", "relu", "concatenate", "linalg"
    shared = {name: getattr(top, name) for name in names} | {"fold": fold, "repeat": repeat, "lstm": lstm}
    return SimpleNamespace(**(vars(nn.functional) | shared | others))


@functools.cache
def our_functions():
    import tinygrad_nn as tn

    def segment_sum(x, segments, count):
        total = np.zeros_like(x, shape=(count, x.shape[1]))
        np.add.at(total, segments, x)
        return total

    return pytorch_style(tn, tn.nn, tn.functional_call, grad=tn.grad, segment_sum=segment_sum)


@functools.cache
def pytorchs_functions():
    import torch

    def grad(f):
        return lambda x: torch.autograd.grad(f(x.requires_grad_()), x, create_graph=True)[0]

    def segment_sum(x, segments, count):
        return x.new_zeros(count, x.shape[1]).index_add_(0, segments, x)

    return pytorch_style(torch, torch.nn, torch.func.functional_call, grad=grad, segment_sum=segment_sum)


def define_by_run(cost, params, data, optimiser, to_numpy, wrap=lambda step: step):
    """A runner for a library with `.backward()` and `.grad`. Without an optimiser it takes no step."""
    latest = [None]

    def gradient(*data):
        for p in params:
            p.grad = None
        J = cost(params, *data)
        J.backward()
        return J

    def adam_step(*data):
        optimiser.zero_grad()
        J = cost(params, *data)
        J.backward()
        optimiser.step()
        return J

    step = wrap(adam_step if optimiser else gradient)

    def call():
        latest[0] = step(*data)

    def results():
        return [to_numpy(x) for x in (params if optimiser else [latest[0], *(p.grad for p in params)])]

    return Runner(call, results)


def tinygrad_nn(workload, task, device="cpu", jit=False):
    import tinygrad_nn as tn
    from tinygrad_nn import nn, optim

    def tensor(array):
        return tn.Tensor(array).to(device)

    def to_numpy(x):
        return x.numpy() if isinstance(x, tn.Tensor) else np.array(tn.to(x, "cpu"))

    params = [nn.Parameter(tensor(p)) for p in workload.params]
    optimiser = optim.Adam(params, LEARNING_RATE) if task == "adam" else None
    cost = functools.partial(workload.cost, our_functions())
    data = [tensor(array) for array in workload.data]
    return define_by_run(cost, params, data, optimiser, to_numpy, tn.jit if jit else lambda step: step)


def pytorch(workload, task, device="cpu", compiled=False, cuda_graph=False):
    import torch

    def captured(step):
        side = torch.cuda.Stream()
        graph, J = torch.cuda.CUDAGraph(), None

        def replay(*data):
            nonlocal J
            if J is None:  # a capture must follow a plain call on a stream other than the default
                side.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(side):
                    step(*data)
                torch.cuda.current_stream().wait_stream(side)
                with torch.cuda.graph(graph):
                    J = step(*data)
            else:
                graph.replay()
            return J

        return replay

    params = [torch.tensor(p, device=device, requires_grad=True) for p in workload.params]
    optimiser = None
    if task == "adam":
        optimiser = torch.optim.Adam(params, LEARNING_RATE, fused=True, capturable=cuda_graph)
    cost = functools.partial(workload.cost, pytorchs_functions())
    if compiled:
        torch.compiler.reset()  # or workloads that share a cost's code would be compiled for any shape
        cost = torch.compile(cost)
    data = [torch.tensor(array, device=device) for array in workload.data]
    wrap = captured if cuda_graph else lambda step: step
    return define_by_run(cost, params, data, optimiser, lambda x: x.numpy(force=True).copy(), wrap)


def numpy_style(xp, log_softmax, **others):
    """The `lib` of a library that has NumPy's functions and no layers."""

    def cross_entropy(z, y):
        return -xp.mean(log_softmax(z)[xp.arange(len(y)), y])

    return SimpleNamespace(
        **{name: getattr(xp, name) for name in ("log", "log1p", "exp", "tanh", "concatenate", "linalg")},
        log_softmax=log_softmax,
        linear=lambda x, W, b=None: x @ W.T if b is None else x @ W.T + b,
        cross_entropy=cross_entropy,
        binary_cross_entropy_with_logits=lambda z, y: xp.mean(xp.logaddexp(0, z) - z * y),
        mse_loss=lambda a, y: xp.mean((a - y) ** 2),
        **others,
    )


def pure_functions(value_and_grad, params, data, task, xp, compile_step=None, wait=lambda x: x):
    """A runner for a library of pure functions, whose users write Adam out."""

    def adam_step(state, *data):
        params, means, squares, t = state
        J, grads = value_and_grad(params, *data)
        t = t + 1
        means = [0.9 * m + 0.1 * g for m, g in zip(means, grads, strict=True)]
        squares = [0.999 * v + 0.001 * g * g for v, g in zip(squares, grads, strict=True)]
        rate, scale = LEARNING_RATE / (1 - 0.9**t), 1 / (1 - 0.999**t)
        moments = zip(params, means, squares, strict=True)
        return J, ([p - rate * m / (xp.sqrt(scale * v) + 1e-8) for p, m, v in moments], means, squares, t)

    step = compile_step(adam_step) if compile_step else adam_step
    state = params, [xp.zeros_like(p) for p in params], [xp.zeros_like(p) for p in params], 0.0
    J = grads = None

    def gradient():
        nonlocal J, grads
        J, grads = value_and_grad(params, *data)
        wait(J)

    def adam():
        nonlocal J, state
        J, state = step(state, *data)
        wait(J)

    if task == "adam":
        return Runner(adam, lambda: [np.array(p) for p in state[0]])
    return Runner(gradient, lambda: [np.array(x) for x in (J, *grads)])


def jax_jit(workload, task, device="cpu"):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")  # on a GPU the default is TF32
    if device == "cpu":
        jax.config.update("jax_cpu_enable_async_dispatch", False)  # quicker when each result is awaited

    def conv2d(x, W, b, stride=1, padding=0):
        out = jax.lax.conv(x, W, (stride, stride), [(padding, padding)] * 2)
        return out if b is None else out + b[:, None, None]

    def conv_transpose2d(x, W, _, stride):
        axes = "NCHW", "OIHW", "NCHW"
        return jax.lax.conv_transpose(x, W, (stride, stride), "VALID", None, axes, transpose_kernel=True)

    def batch_norm(x, _mean, _variance, weight, bias, _training):
        return jax.nn.standardize(x, (0, 2, 3)) * weight[:, None, None] + bias[:, None, None]

    def lstm(x, weight_ih, weight_hh, bias_ih, bias_hh):
        def cell(state, from_x):
            i, f, g, o = jnp.split(from_x + state[0] @ weight_hh.T, 4, axis=1)
            c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        return jax.lax.scan(cell, (jnp.zeros_like(x[0]),) * 2, x @ weight_ih.T + bias_ih + bias_hh)[1]

    def max_pool2d(x, size):
        window = (1, 1, size, size)
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, window, "VALID")

    lib = numpy_style(
        jnp,
        jax.nn.log_softmax,
        sigmoid=jax.nn.sigmoid,
        relu=jax.nn.relu,
        softmax=jax.nn.softmax,
        logsigmoid=jax.nn.log_sigmoid,
        embedding=lambda indices, weight: weight[indices],
        layer_norm=lambda x, _, weight, bias: jax.nn.standardize(x) * weight + bias,
        batch_norm=batch_norm,
        lstm=lstm,
        grad=jax.grad,
        segment_sum=jax.ops.segment_sum,
        conv2d=conv2d,
        conv_transpose2d=conv_transpose2d,
        max_pool2d=max_pool2d,
        fold=lambda cell, start, xs: jax.lax.scan(lambda h, x: (cell(h, x), None), start, xs)[0],
        repeat=lambda function, x, times: jax.lax.fori_loop(0, times, lambda _, x: function(x), x),
    )
    params, data = jax.device_put((workload.params, workload.data), jax.devices(device)[0])
    value_and_grad = jax.jit(jax.value_and_grad(functools.partial(workload.cost, lib)))
    compile_step = functools.partial(jax.jit, donate_argnums=0)
    # On a GPU every library queues its calls, and the harness waits at the end of a round.
    wait = (lambda J: J.block_until_ready()) if device == "cpu" else lambda J: None
    return pure_functions(value_and_grad, params, data, task, jnp, compile_step, wait)


def hips_autograd(workload, task):
    import autograd
    import autograd.numpy as anp
    from autograd.scipy.special import expit, logsumexp

    lib = numpy_style(
        anp,
        lambda z: z - logsumexp(z, axis=1, keepdims=True),
        sigmoid=expit,
        relu=lambda x: anp.maximum(x, 0),
        fold=fold,
        repeat=repeat,
    )
    lib.linear = lambda x, W, b=None: anp.dot(x, W.T) if b is None else anp.dot(x, W.T) + b
    value_and_grad = autograd.value_and_grad(functools.partial(workload.cost, lib))

    def in_own_dtype(params, *data):
        J, grads = value_and_grad(params, *data)
        return J, [np.asarray(g, p.dtype) for g, p in zip(grads, params, strict=True)]

    return pure_functions(in_own_dtype, workload.params, workload.data, task, np)


LIBRARIES = {
    "tinygrad-nn": tinygrad_nn,
    "pytorch": pytorch,
    "jax.jit": jax_jit,
    "autograd": hips_autograd,
    "tn.jit": functools.partial(tinygrad_nn, jit=True),
    "torch.compile": functools.partial(pytorch, compiled=True),
    "torch-cuda-graph": functools.partial(pytorch, cuda_graph=True),
}
