"""Times each way of calling the package, beside its peers. A ratio above 1× means that we are ahead."""

import argparse
import contextlib
import gzip
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import data, nn

from . import derivatives
from .harness import assert_agree, print_table, race

OURS = "tinygrad-nn"


def spellings(options):
    """One layer and its gradient, written in each of five ways."""
    import torch

    def ways(lib, functional, X, layer):
        W, b = layer.weight, layer.bias
        return {
            "operators": lambda: (1 / (1 + lib.exp(-(X @ W.T + b)))).sum(),
            "tn.*": lambda: lib.sum(lib.sigmoid(lib.add(lib.matmul(X, W.T), b))),
            "np.*": lambda xp=np if lib is tn else lib: xp.sum(xp.tanh(xp.add(xp.matmul(X, W.T), b))),
            "methods": lambda: (X @ W.swapaxes(0, 1) + b).sigmoid().sum(),
            "nn": lambda: functional.sigmoid(layer(X)).sum(),
        }

    def gradient(cost, layer):
        layer.weight.grad = layer.bias.grad = None
        cost().backward()
        return [layer.weight.grad, layer.bias.grad]

    for rows, inputs, outputs in (5, 7, 3), (3000, 300, 200):
        X = np.random.default_rng(0).normal(size=(rows, inputs)).astype(np.float32)
        layer, twin = twins(lambda lib, sizes=(inputs, outputs): lib.Linear(*sizes))
        theirs = ways(torch, torch.nn.functional, torch.tensor(X), twin)
        for way, cost in ways(tn, nn.functional, tn.Tensor(X), layer).items():
            calls = {OURS: partial(gradient, cost, layer), "pytorch": partial(gradient, theirs[way], twin)}
            yield f"{way}, {rows}×{inputs}×{outputs}", calls


def twins(build):
    """One model in both libraries, with the same weights."""
    import torch

    ours, theirs = build(nn), build(torch.nn)
    theirs.load_state_dict({name: torch.tensor(x) for name, x in ours.state_dict().items()})
    return ours, theirs


def mlp(lib, width, depth):
    return lib.Sequential(*[part for _ in range(depth) for part in (lib.Linear(width, width), lib.ReLU())])


def tensors(options):
    """Values into and out of a Tensor, and inference. Both libraries copy."""
    import torch

    def both(ours, theirs):
        return {OURS: lambda: [ours()], "pytorch": lambda: [theirs()]}

    def infer(no_grad, model, X):
        with no_grad():
            return model(X)

    for size in 6, 3_000_000:
        x = np.random.default_rng(0).random(size, np.float32)
        ours, theirs = tn.Tensor(x), torch.tensor(x)
        yield f"Tensor(array), {size:,}", both(partial(tn.Tensor, x), partial(torch.tensor, x))
        yield f"numpy(), {size:,}", both(ours.numpy, lambda theirs=theirs: theirs.numpy().copy())
    for size in 6, 100_000:
        x = np.random.default_rng(0).random(size).tolist()
        yield f"Tensor(list), {size:,}", both(partial(tn.Tensor, x), partial(torch.tensor, x, dtype=float))
    yield "item()", both(tn.Tensor(1.5).item, torch.tensor(1.5).item)
    for rows, width in (1, 24), (700, 600):
        X = np.random.default_rng(0).random((rows, width), np.float32)
        ours, theirs = twins(partial(mlp, width=width, depth=3))
        calls = both(
            partial(infer, tn.no_grad, ours, tn.Tensor(X)),
            partial(infer, torch.inference_mode, theirs, torch.tensor(X)),
        )
        yield f"no_grad, 3 layers, {rows}×{width}", calls


def transform(name, options):
    for problem, *sizes in derivatives.CASES[name]:
        libraries = [OURS, *options.peers]
        calls = {library: derivatives.call_to_time(library, name, problem, *sizes) for library in libraries}
        yield f"{problem.__name__} {', '.join(map(str, sizes))}", calls


def checkpoints(options):
    """A model's state. `tn.save` alone waits until the disk has the file, so one peer does that too."""
    import safetensors.torch
    import torch

    def save(write, state, path):
        write(state, path)
        return []

    def write_and_wait(state, path):
        safetensors.torch.save_file(state, path)
        with open(path, "rb+") as file:
            os.fsync(file.fileno())

    def load(read, path):
        return list(map(read(path).get, names))

    def read_into_memory(path):
        """`load_file` only maps the file, and reads it when the values are used."""
        return {name: x.clone() for name, x in safetensors.torch.load_file(path).items()}

    for width, depth in (20, 2), (30, 400), (1100, 10):
        ours, theirs = (model.state_dict() for model in twins(partial(mlp, width=width, depth=depth)))
        names, size = list(ours), sum(x.nbytes for x in ours.values())
        case = f"{len(names)} arrays, {size / 1e6:.3g} MB"
        yield f"save, {case}", {
            OURS: partial(save, tn.save, ours, "ours"),
            "safetensors.torch": partial(save, safetensors.torch.save_file, theirs, "theirs"),
            "the same, with fsync": partial(save, write_and_wait, theirs, "flushed"),
            "torch.save, torch.load": partial(save, torch.save, theirs, "pickled"),
        }  # fmt: skip
        yield f"load, {case}", {
            OURS: partial(load, tn.load, "ours"),
            "safetensors.torch": partial(load, read_into_memory, "theirs"),
            "torch.save, torch.load": partial(load, torch.load, "pickled"),
        }  # fmt: skip


def readers(options):
    """Digits from files, and one shuffled pass over them."""
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    def by_hand(folder, suffix):
        arrays = []
        for name in data.digits.NAMES:
            content = (folder / (name + suffix)).read_bytes()
            values = np.frombuffer(gzip.decompress(content) if suffix else content, np.uint8)
            is_images = "images" in name
            arrays.append(
                values[16:].reshape(-1, 784) / np.float32(255) if is_images else values[8:].astype(int)
            )
        return arrays

    def reading(read, folder, suffix):
        return {
            OURS: lambda: [x for split in read() for x in split],
            "NumPy": partial(by_hand, folder, suffix),
        }

    def sliced(X, y, size):
        order = np.random.default_rng().permutation(len(X))
        return ((X[rows], y[rows]) for rows in (order[i : i + size] for i in range(0, len(X), size)))

    def rows_seen(batches):
        return [float(sum(len(y) for _, y in batches()))]

    yield "mnist_sample", reading(data.mnist_sample, data.digits.BUNDLED, ".gz")
    plain, packed = Path("plain"), Path("packed")
    plain.mkdir()
    packed.mkdir()
    for name in data.digits.NAMES:  # as many images as MNIST has, and they pack as well
        sample = data.read_idx(data.digits.BUNDLED / f"{name}.gz")
        data.write_idx(np.concatenate([sample] * (12 if "train" in name else 2)), plain / name)
        (packed / f"{name}.gz").write_bytes(gzip.compress((plain / name).read_bytes(), 2))
    yield "mnist, unpacked", reading(partial(data.mnist, plain), plain, "")
    yield "mnist, gzipped", reading(partial(data.mnist, packed), packed, ".gz")
    for rows, width, size in (300, 10, 8), (20_000, 784, 128):
        X, y = np.random.default_rng(0).random((rows, width), np.float32), np.arange(rows)
        loader = DataLoader(TensorDataset(torch.tensor(X), torch.tensor(y)), size, shuffle=True)
        yield f"batches of {size}, {rows:,}×{width}", {
            OURS: partial(rows_seen, partial(data.batches, X, y, size=size)),
            "NumPy": partial(rows_seen, partial(sliced, X, y, size)),
            "DataLoader": partial(rows_seen, loader.__iter__),
        }  # fmt: skip


def commands(options):
    """Each command from the shell. There is no peer, and no command can beat importing NumPy."""

    def run(*command):
        Path("new.py").unlink(missing_ok=True)
        subprocess.run(command, check=True, capture_output=True)
        return []

    program = shutil.which("tinygrad-nn", path=Path(sys.executable).parent)
    run(program, "new", "mine.py")
    for line in "--help", "new new.py", "notes --list", "check mine.py", "check mine.py --against mine.py":
        numpy = partial(run, sys.executable, "-c", "import numpy")
        yield line, {OURS: partial(run, program, *line.split()), "import numpy": numpy}


SECTIONS = {
    "spellings": spellings,
    "tensors": tensors,
    **{name: partial(transform, name) for name in derivatives.CASES},
    "checkpoints": checkpoints,
    "data": readers,
    "commands": commands,
}


def checked(section, options):
    """Each case of a section and its calls, once they have given the same arrays."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for case, calls in SECTIONS[section](options):
            assert_agree({name: call() for name, call in calls.items()})
            yield case, calls


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}")
    peers = list(derivatives.LIBRARIES)[1:]
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers, help="for grad and its kin")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each library gets (default 3)")
    options = parser.parse_args()
    for section in set(options.sections) - set(SECTIONS):
        parser.error(f"no section is called {section!r}; choose from {', '.join(SECTIONS)}")
    for section in options.sections or SECTIONS:
        print_table(section, {case: race(calls, options.rounds) for case, calls in checked(section, options)})


if __name__ == "__main__":
    main()
