"""Other libraries' spellings, and routes out of the graph, get an error that says what to write."""

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.sparse
import scipy.special
import scipy.stats
from matplotlib.figure import Figure

import tinygrad_nn as tn
from tinygrad_nn.engine import pytorch_hints as habits
from tinygrad_nn.ops import find


def run(code):
    t = tn.Tensor([[2.0, 0.0], [1.0, 3.0]], requires_grad=True)
    exec(code, {"t": t, "np": np, "tn": tn, "scipy": scipy, "Figure": Figure})


@pytest.mark.parametrize(
    ("code", "repair"),
    [
        ("t.view(t.size(0), -1)", r"no 'view'\. Write t\.reshape.*t\.shape\[0\] for t\.size\(0\)"),
        ("t.unsqueeze(0)", "expand_dims"),
        ("t.float()", r"astype\(np\.float32\)"),
        ("t.clone()", r"t\.copy\(\)"),
        ("t.detach().cpu().numpy()", r"t\.numpy\(\)"),
        ("tn.nn.Linear(1, 1).weight.numel()", r"t\.size"),
    ],
)
def test_a_method_of_pytorchs(code, repair):
    with pytest.raises(AttributeError, match=repair) as raised:
        run(code)
    assert raised.value.name is None  # or Python would add "Did you mean: 'numpy'?"


@pytest.mark.parametrize("name", habits.by_single_name(habits.ATTRIBUTES))
def test_a_missing_method_is_absent_until_a_user_sets_it(name):
    t = tn.ones(2)
    assert not hasattr(t, name)
    assert name not in dir(t)
    assert "Write" in getattr(tn.Tensor, name).__doc__
    setattr(t, name, 5)
    assert getattr(t, name) == 5
    assert {name, "reshape"} <= set(dir(t))


def test_no_repair_is_offered_for_a_function_that_exists():
    assert [name for name in habits.by_single_name(habits.FUNCTIONS) if find(name)] == []


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("cat", ". Write np.concatenate(tensors, axis)."),
        ("clone", ". Write t.copy()."),
        ("arange", ". Write np.arange."),
        ("float32", ". Write np.float32."),
        ("nonsense", ""),
        ("__array_namespace_info__", ""),
    ],
)
def test_a_function_that_is_missing(name, ending):
    with pytest.raises(AttributeError) as raised:
        getattr(tn, name)
    assert str(raised.value) == f"module 'tinygrad_nn' has no attribute {name!r}{ending}"


@pytest.mark.parametrize(
    ("code", "repair"),
    [
        ("t.sum(dim=0, keepdim=True)", "sum has NumPy's keywords: write axis= for dim="),
        ("t.max(keepdim=True)", "write keepdims= for keepdim="),
        ("tn.transpose(t, dims=(1, 0))", "write axes= for dims="),
        ("t.std(unbiased=False)", "write ddof=1 or ddof=0 for"),
        ("t.flatten(start_dim=1)", r"reshape\(len\(t\), -1\)"),
        ("t.argsort(descending=True)", r"write np\.flip of the result for"),
        ("tn.zeros(2, 3)", r"tuple, such as \(2, 3\)"),
        ("t.tolist()", r"^tolist\(\) would.*t\.numpy\(\)\.tolist\(\)"),
        ("np.c_[np.ones(2), t]", "^Conversion to an array.*column_stack"),
        ("np.r_[t, t]", "concatenate"),
        ("np.mean([t, t])", r"np\.sum\(np\.stack"),
        ("np.testing.assert_allclose(t, 1)", r"t\.numpy\(\) to compare"),
        ("Figure().subplots().imshow(t)", r"t\.numpy\(\) to plot"),
        ("scipy.special.logsumexp(t)", r"tn\.logsumexp, tn\.softmax"),
        ("scipy.linalg.solve_triangular(t, np.ones(2))", r"np\.linalg"),
        ("scipy.stats.norm.logpdf(1.0, t)", "formula"),
        ("scipy.sparse.eye(2).tocsr() @ t", "toarray"),
        ("scipy.optimize.rosen(t[0])", "NumPy's functions"),
        (
            "scipy.optimize.minimize(lambda x: np.array([t, t]), [1.0])",
            r"np\.stack\(\[t, u\]\) for np\.array",
        ),
        ("array = np.ones((2, 2)); array += t", r"^Writing into an array.*array = array \+ t"),
        ("np.unique(t)", r"^np\.unique has no gradient rule"),
        ("scipy.special.airy(t)", "^airy has no gradient rule"),
    ],
)
def test_the_error_names_the_repair(code, repair):
    with pytest.raises(TypeError, match=repair):
        run(code)
