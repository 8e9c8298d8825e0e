"""What mypy, Pyright and Jedi see of the package, from a user's files outside the checkout."""

import importlib.util
import inspect
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import tinygrad_nn as tn
from tinygrad_nn import data, nn, optim
from tinygrad_nn.nn import functional as F

ROOT = Path(__file__).parents[1]
COMMANDS = {
    "mypy": ["--check-untyped-defs", "--no-implicit-reexport", "--config-file="],
    "pyright": ["--pythonpath", sys.executable],
}
START = """\
from typing import assert_type

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import Tensor, data, nn, optim
from tinygrad_nn.nn import functional as F

t = tn.Tensor([[1.0, 2.0]], requires_grad=True)
"""
TYPES = """
class Net(nn.Module):
    def forward(self, x: Tensor, steps: int = 1) -> list[Tensor]:
        return [x] * steps

assert_type(t + 1, Tensor)
assert_type(tn.exp(t), Tensor)
assert_type(tn.sigmoid(t), Tensor)
assert_type(tn.linalg.norm(t), Tensor)
assert_type(F.relu(t), Tensor)
assert_type(F.cross_entropy(t, [0]), Tensor)
assert_type(nn.Linear(2, 3)(t), Tensor)
assert_type(nn.Linear(2, 3)(np.ones(2)), Tensor)
assert_type(nn.Linear(2, 3).weight, nn.Parameter)
assert_type(nn.Sequential(nn.Linear(2, 3), nn.LeakyReLU(0.1)).eval()(t), Tensor)
assert_type(nn.CrossEntropyLoss(reduction="sum")(t, [0]), Tensor)
assert_type(nn.GRU(2, 3)(t), tuple[Tensor, Tensor])
assert_type(nn.LSTMCell(2, 3)(t, (t, t)), tuple[Tensor, Tensor])
assert_type(Net()(t, steps=2), list[Tensor])
np.sum(nn.Parameter([1.0])).backward()
print(nn.Linear(2, 3).bias.grad)
optim.minimize(lambda: np.mean(t**2), Net())
optim.SGD([{"params": [t], "lr": 0.1}])
optim.Adam(Net().named_parameters())
"""
MISTAKES = [
    "t.bakward()",
    "t.sum(axsi=0)",
    "tn.epx",
    "nn.Linaer",
    "F.rleu",
    "F.relu(t).bakward()",
    "nn.Linear(2, 3)(t).bakward()",
    "nn.Linear(2, 3)(t, t)",
    "nn.LeakyReLU(slope=0.1)",
    "nn.MaxPool2d()",
    "nn.RNN(2, 3, batch_frist=True)",
    "optim.SGD(0.1)",
]


def exported_names():
    """Every public name, as a user writes it."""
    names = [f"tn.{name}" for name in dir(tn)] + [f"tn.linalg.{name}" for name in vars(tn.linalg)]
    modules = {"nn": nn, "F": F, "nn.init": nn.init, "nn.utils": nn.utils, "data": data}
    for path, module in (modules | {"optim": optim, "optim.lr_scheduler": optim.lr_scheduler}).items():
        for name, member in vars(module).items():
            is_defined_here = getattr(member, "__module__", None) == module.__name__
            if callable(member) and name[0] != "_" and (is_defined_here or module in (nn, F, optim, data)):
                names.append(f"{path}.{name}")
    return names


@pytest.fixture(scope="module", params=COMMANDS)
def errors(request, tmp_path_factory):
    """A checker's errors in all the files, from one run: for each file, a dict from line to message."""
    tool = request.param
    if not importlib.util.find_spec(tool):
        pytest.skip(f"needs {tool}")
    folder = tmp_path_factory.mktemp(tool)
    for example in ROOT.glob("examples/*.py"):
        shutil.copy(example, folder / f"example_{example.name}")
    uses = [f"print({name})" for name in exported_names()]
    for name, text in {"typed": TYPES, "mistakes": "\n".join(MISTAKES), "names": "\n".join(uses)}.items():
        (folder / f"{name}.py").write_text(START + text, encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "-m", tool, *COMMANDS[tool], "."],
        cwd=folder,
        # On this path, both tools treat the package as an installed library.
        env=os.environ | {"PYTHONPATH": str(ROOT), "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    assert done.returncode == 1 and "mistakes.py" in done.stdout, done.stdout + done.stderr
    found = defaultdict(dict)
    for name, line, message in re.findall(r"(\w+)\.py:(\d+)\S*(?: -)? error: (.*)", done.stdout):
        # The examples import some optional packages, which need not be installed.
        if "tinygrad_nn" in message or not re.search(
            "import-(not-found|untyped)|could not be resolved", message
        ):
            found[name][int(line)] = message
    return found


def test_results_have_their_types(errors):
    assert errors["typed"] == {}


def test_mistakes_are_caught(errors):
    lines = enumerate(MISTAKES, START.count("\n") + 1)
    assert [mistake for line, mistake in lines if line not in errors["mistakes"]] == []


def test_every_public_name_is_exported(errors):
    assert errors["names"] == {}


def test_the_examples_have_no_errors(errors):
    assert {name: found for name, found in errors.items() if name.startswith("example_")} == {}


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    """Jedi's view of a user's file that ends with the given text."""
    jedi = pytest.importorskip("jedi")
    project = jedi.Project(tmp_path_factory.mktemp("jedi"), sys_path=[str(ROOT), *sys.path])
    return lambda text: jedi.Script(START + text, project=project, environment=jedi.InterpreterEnvironment())


@pytest.mark.parametrize(
    "owner, name, parameter",
    [
        ("t", "backward", "retain_graph"),
        ("t", "sum", "keepdims"),
        ("tn", "exp", "x"),
        ("tn", "sum", "axis"),
        ("tn", "cumsum", "axis"),
        ("tn", "grad", "argnums"),
        ("F", "relu", "inplace"),
        ("F", "batch_norm", "momentum"),
        ("F", "cross_entropy", "label_smoothing"),
        ("nn", "Linear", "out_features"),
        ("nn", "LeakyReLU", "negative_slope"),
    ],
)
def test_jedi_completes_with_a_signature_and_a_docstring(script, owner, name, parameter):
    [completion] = [found for found in script(f"{owner}.").complete() if found.name == name]
    thing = getattr({"t": tn.Tensor, "tn": tn, "F": F, "nn": nn}[owner], name)
    assert completion.docstring(raw=True).splitlines()[0] == thing.__doc__.splitlines()[0]
    assert parameter in [p.name for p in completion.get_signatures()[0].params]


@pytest.mark.parametrize("name", [name for name in dir(nn) if hasattr(getattr(nn, name), "_function")])
def test_the_settings_that_editors_show_for_a_layer_are_its_functions(name):
    layer = getattr(nn, name)
    settings = inspect.signature(layer).parameters.values()
    parameters = inspect.signature(layer._function).parameters.values()
    inputs = ("input", "target")
    assert {(p.name, p.kind, p.default) for p in settings} == {
        (p.name, p.kind, p.default) for p in parameters if p.name not in inputs
    }
