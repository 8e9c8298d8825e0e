import functools
import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.special

import tinygrad_nn as tn
from tinygrad_nn.capture import Origin, origin_of
from tinygrad_nn.capture.names import record
from tinygrad_nn.capture.places import Place, replacing
from tinygrad_nn.capture.walk import Variables
from tinygrad_nn.ops.conversions import holds

X = np.array([1.0, 2.0, 3.0])


@pytest.mark.parametrize(
    ("file", "origin"),
    [
        (tn.__file__, Origin.LIBRARY),
        (json.__file__, Origin.PLATFORM),
        (scipy.special.__file__, Origin.PLATFORM),
        (pytest.__file__, Origin.INSTALLED),
        (__file__, Origin.LOCAL),
        ("<stdin>", Origin.LOCAL),
    ],
)
def test_each_file_has_one_origin(file, origin):
    assert origin_of(file) is origin


def test_places_are_put_back_after_an_error():
    names, holder = {"a": 1}, SimpleNamespace(b=2)
    changes = [(Place(names, "a"), 3), (Place(names, "len"), 4), (Place(holder, "b", is_attribute=True), 5)]
    with pytest.raises(KeyError), replacing(changes):
        assert (names, holder.b) == ({"a": 3, "len": 4}, 5)
        raise KeyError
    assert (names, holder.b) == ({"a": 1}, 2)


def test_generators_are_found_through_wrappers_containers_and_attributes():
    first, second = np.random.default_rng(0), np.random.default_rng(1)
    settings = SimpleNamespace(sources=[first], unused=np.random.default_rng(2))
    draw = functools.partial(lambda rng: settings.sources[0].random() + rng.random(), second)
    assert {source for _, source in Variables(tn.grad(draw)).generators} == {first, second}


def test_a_class_with_no_source_file_is_the_users():
    scope = {"np": np}
    exec("class Net:\n    def cost(self, w):\n        return self.data.dot(w) * self.scale()", scope)
    net, scope["Net"].scale = scope["Net"](), lambda self: 2
    net.data = X
    recording = record(net.cost, {"w": X}, eager=True)
    assert not recording.leaks and net.data is X


def test_printing_a_value_is_no_leak():
    assert not record(lambda w: (f"{w} {w[0]:.1f}", w.sum())[1], {"w": X}).leaks


def test_a_check_is_repeated_by_each_compiled_call():
    def checked(x):
        if holds((x < 0).any()):
            raise ValueError("negative")
        return x * 2

    f = tn.jit(checked)
    assert f(X).tolist() == [2, 4, 6]
    with pytest.raises(ValueError, match="negative"):
        f(-X)
    assert f.compilations == 1


def test_a_cluster_needs_no_compiler():
    pytest.importorskip("distributed")
    code = "import sys; sys.modules['tinygrad_nn.compiler'] = None; import tinygrad_nn.distributed"
    subprocess.run([sys.executable, "-c", code], check=True)
