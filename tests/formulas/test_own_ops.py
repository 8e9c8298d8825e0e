"""A user's op is never taken for one of the library's, and its definition is copied into the source."""

import re
import subprocess
import sys

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.formulas.costs import gradients_of
from tests.formulas.own_ops import LIBRARY_NAMES, op_called
from tinygrad_nn.engine.implementations import replaceable
from tinygrad_nn.engine.sums import in_float32
from tinygrad_nn.ops.memory_order import results_in_order

rng = np.random.default_rng(0)
W, X = rng.normal(size=(3, 2)), rng.normal(size=(4, 3))


def cost_with(own):
    def cost(W, X):
        z = own(X @ own(W))
        return np.mean(np.log(1 / (1 + np.exp(-own(np.exp(z)))))) + np.sum(
            own(z) * own(z) / (1 + own(-z) ** 2)
        )

    return cost


@pytest.fixture(scope="module")
def expected():
    return str(tn.explain(cost_with(op_called("mine")), W=W, X=X))


@pytest.mark.parametrize("name", LIBRARY_NAMES)
def test_the_name_of_a_users_op_changes_nothing(name, expected):
    cost = cost_with(op_called(name))
    explanation = tn.explain(cost, W=W, X=X)
    assert str(explanation) == re.sub(r"\bmine\b", name, expected)
    np.testing.assert_allclose(gradients_of(explanation)(W=W, X=X)["W"], tn.grad(cost)(W, X))


@replaceable
def doubled(x):
    return 2 * x


@in_float32
def squared(x):
    return x * x


@results_in_order("C")
def shifted(x):
    return x + 1


@tn.op(x=lambda g, x: 8 * g * x)
def decorated(x):
    return shifted(squared(doubled(x)))


def test_the_source_has_the_plain_functions_beneath_the_librarys_decorators(tmp_path):
    source = tn.explain(lambda w: np.sum(decorated(w) ** 2), w=np.ones(2)).source
    assert re.findall(r"^(?:def|import|from|@) ?(\w+)", source, re.MULTILINE) == [
        "numpy", "require_shapes", "require", "shifted", "squared", "doubled", "decorated", "gradients",
    ]  # fmt: skip
    program = f"import sys; sys.modules['tinygrad_nn'] = None\n{source}\nprint(gradients(np.ones(3))['w'])"
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == "[80. 80. 80.]", done.stderr
