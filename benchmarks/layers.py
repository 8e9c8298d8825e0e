"""Time the layers beside PyTorch's own, forward plus backward. A ratio above 1× means that we are ahead."""

import argparse
import multiprocessing
from dataclasses import dataclass
from typing import Any

import numpy as np

from .compare import times
from .harness import assert_agree, format_bytes, peak_memory, print_table, race


@dataclass
class Case:
    build: Any  # given either library's `nn`, the layer
    shape: tuple[int, ...]  # of its input
    repeatable: bool = True
    symbols: int = 0  # if given, the input holds whole numbers below it


def recurrent(name, steps, batch, inputs, hidden, **options):
    return Case(lambda nn: getattr(nn, name)(inputs, hidden, **options), (steps, batch, inputs))


def transformer(batch, length, width, heads, dropout=0.0, **options):
    def build(nn):
        layer = nn.TransformerEncoderLayer(width, heads, 4 * width, dropout, batch_first=True, **options)
        return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    return Case(build, (batch, length, width), repeatable=not dropout)


def convolution(batch, inputs, outputs, size, kernel, **options):
    return Case(lambda nn: nn.Conv2d(inputs, outputs, kernel, **options), (batch, inputs, size, size))


def convolution_blocks(nn):
    def block(inputs, outputs):
        convolve = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return convolve, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)

    return nn.Sequential(*block(3, 16), *block(16, 32), *block(32, 64), nn.AdaptiveAvgPool2d(1))


GROUPS = {
    "recurrent": {
        f"{name} {inputs}→{hidden}, {steps} steps, batch {batch}": recurrent(
            name, steps, batch, inputs, hidden
        )
        for name in ("RNN", "GRU", "LSTM")
        for steps, batch, inputs, hidden in [(20, 1, 8, 16), (50, 16, 16, 32), (32, 32, 32, 128)]
    },
    "transformer": {
        "width 32, length 12, batch 8": transformer(8, 12, 32, 4),
        "width 64, length 32, batch 16": transformer(16, 32, 64, 4),
        "the same with dropout 0.1": transformer(16, 32, 64, 4, dropout=0.1),
        "the same with GELU, no dropout": transformer(16, 32, 64, 4, activation="gelu"),
        "width 128, length 64, batch 16": transformer(16, 64, 128, 4),
    },
    "sequences": {
        "width 64, length 1,500": transformer(1, 1500, 64, 2),
        "Embedding of 50,000 × 128, 3,200 tokens": Case(
            lambda nn: nn.Embedding(50_000, 128), (32, 100), symbols=50_000
        ),
        "Dropout on (1000, 1000)": Case(lambda nn: nn.Dropout(0.3), (1000, 1000), repeatable=False),
    },
    "convolution": {
        "1→6, 5×5 on 28×28, batch 64": convolution(64, 1, 6, 28, 5, padding=2),
        "32→64, 3×3 on 16×16, batch 32": convolution(32, 32, 64, 16, 3, padding=1),
        "depthwise 32, 3×3 on 16×16, batch 32": convolution(32, 32, 32, 16, 3, padding=1, groups=32),
        "3→16, 7×7 stride 2 on 128×128, batch 1": convolution(1, 3, 16, 128, 7, stride=2, padding=3),
        "Conv1d 16→32, 5 on 200, batch 32": Case(lambda nn: nn.Conv1d(16, 32, 5), (32, 16, 200)),
        "3 blocks with BatchNorm on 32×32, batch 32": Case(convolution_blocks, (32, 3, 32, 32)),
    },
    "others": {
        f"{name}({setting}) on {shape}": Case(
            lambda nn, name=name, setting=setting: getattr(nn, name)(setting), shape
        )
        for name, setting, shapes in [
            ("MaxPool2d", 2, [(1, 1, 2, 5), (64, 16, 32, 32)]),
            ("AvgPool2d", 2, [(1, 1, 2, 5), (64, 16, 32, 32)]),
            ("BatchNorm1d", 2, [(5, 2)]),
            ("BatchNorm2d", 16, [(64, 16, 32, 32)]),
            ("LayerNorm", 5, [(2, 5)]),
            ("LayerNorm", 256, [(4096, 256)]),
        ]
        for shape in shapes
    },
}
MEMORY = {
    "1→6, 5×5 on 28×28": convolution(1024, 1, 6, 28, 5, padding=2),
    "6→16, 5×5 on 14×14": convolution(1024, 6, 16, 14, 5),
    "16→16, 3×3 on 32×32": convolution(1024, 16, 16, 32, 3, padding=1),
    "64→64, 3×3 on 8×8": convolution(1024, 64, 64, 8, 3, padding=1),
}


def forward_and_backward(library, layer, shape, symbols=0, inference=False):
    """A function that returns the layer's result, and the gradients of its input and parameters."""
    rng = np.random.default_rng(0)
    make = getattr(library, "tensor", library.Tensor)
    values = rng.integers(symbols, size=shape) if symbols else rng.standard_normal(shape, np.float32)
    x = make(values, requires_grad=not symbols)
    leaves = [leaf for leaf in (x, *layer.parameters()) if leaf.requires_grad]

    def forward():
        out = layer(x)
        return out[0] if isinstance(out, tuple) else out

    if inference:
        layer.eval()
        return library.no_grad()(lambda: [forward()])
    upstream = make(rng.standard_normal(forward().shape, np.float32))

    def call():
        for leaf in leaves:
            leaf.grad = None
        out = forward()
        out.backward(upstream)
        return [out.detach(), *(leaf.grad for leaf in leaves)]

    return call


def time_case(case, rounds, inference):
    import torch

    import tinygrad_nn as tn

    torch.manual_seed(0)
    ours, theirs = case.build(tn.nn), case.build(torch.nn)
    ours.load_state_dict(theirs.state_dict())
    calls = {
        "tinygrad-nn": forward_and_backward(tn, ours, case.shape, case.symbols, inference),
        "pytorch": forward_and_backward(torch, theirs, case.shape, case.symbols, inference),
    }
    if case.repeatable:
        assert_agree({name: call() for name, call in calls.items()}, tolerance=1e-2)
    return race(calls, rounds)


def memory_in_this_process(name, module):
    library, case = __import__(module), MEMORY[name]
    forward_and_backward(library, case.build(library.nn), (2, *case.shape[1:]))()  # loads code and threads
    library.exp(library.ones(100_000))
    return peak_memory(forward_and_backward(library, case.build(library.nn), case.shape), calls=1)


def memory(name):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "tinygrad_nn.nn"])
    figures = {}
    for library, module in ("tinygrad-nn", "tinygrad_nn"), ("pytorch", "torch"):
        with context.Pool(1) as fresh_process:
            figures[library] = fresh_process.apply(memory_in_this_process, (name, module))
    return figures


def main():
    everything = [*GROUPS, "lenet", "memory"]
    parser = argparse.ArgumentParser("python -m benchmarks.layers", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=everything, default=everything)
    parser.add_argument("--rounds", type=int, default=9, help="turns that each library gets (default 9)")
    parser.add_argument(
        "--inference", action="store_true", help="time the layers' forward pass, under no_grad"
    )
    args = parser.parse_args()
    for group in args.only:
        if group == "memory":
            print_table("Peak memory of Conv2d at batch 1,024", {n: memory(n) for n in MEMORY}, format_bytes)
        elif group == "lenet":
            print_table(
                "LeNet-5", {"batch 64": times("lenet", "gradient", ["tinygrad-nn", "pytorch"], args.rounds)}
            )
        else:
            rows = {
                name: time_case(case, args.rounds, args.inference) for name, case in GROUPS[group].items()
            }
            print_table(group.title(), rows)


if __name__ == "__main__":
    main()
