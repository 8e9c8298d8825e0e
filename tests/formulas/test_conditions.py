"""Whatever a cost decides by its sizes, the source gives the right gradient or refuses."""

import json
import math
import threading
from math import sqrt

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.formulas.costs import gradients_of
from tinygrad_nn.nn import functional as F

rng = np.random.default_rng(0)
W, X = rng.normal(size=(3, 2)), rng.normal(size=(5, 3))
ROWS = (2, 3, 5, 8, 30, 77, 99, 100, 101, 250, 1000)
LIMIT = 100


def outcomes(cost):
    """The numbers of rows that the source accepts. At each it must agree with the engine."""
    gradients, accepted = gradients_of(tn.explain(cost, W=W, X=X)), []
    for rows in ROWS:
        other = np.resize(X, (rows, 3))
        try:
            derived = gradients(W=W, X=other)["W"]
        except ValueError as error:
            assert "hold only where" in str(error)
        else:
            np.testing.assert_allclose(derived, tn.grad(cost)(W, other), err_msg=f"{rows} rows")
            accepted.append(rows)
    return accepted


def scaled_by(factor):
    return lambda W, X: np.sum(np.sin(X @ W)) * factor(X)


def is_large(X):
    return len(X) > LIMIT


def in_batches(W, X):
    return sum(np.mean(X[i : i + 100] @ W) for i in range(0, len(X), 100))


def by_a_local_import(X):
    import math

    return 2 if math.log(len(X)) > 5 else 1


UP_TO_100 = {
    "len": scaled_by(lambda X: 2 if len(X) > 100 else 1),
    "shape": scaled_by(lambda X: 1 if X.shape[0] <= 100 else 2),
    "size": scaled_by(lambda X: 1 + (X.size > 300)),
    "nbytes": scaled_by(lambda X: 1 + (X.nbytes > 2400)),
    "np.shape": scaled_by(lambda X: 1 + (np.shape(X)[0] > 100)),
    "np.prod": scaled_by(lambda X: 1 + (np.prod(X.shape) > 300)),
    "a result's": scaled_by(lambda X: 1 + ((2 * X).T.shape[1] > 100)),
    "a helper": scaled_by(lambda X: 1 + is_large(X)),
    "float": scaled_by(lambda X: 1 + (float(len(X)) > 100)),
    "int": scaled_by(lambda X: 1 + (int(X.shape[0]) > 100)),
    "min": scaled_by(lambda X: 1 / min(len(X), 100)),
    "max": scaled_by(lambda X: 1 / max(100, len(X))),
    "np.minimum": scaled_by(lambda X: 1 / np.minimum(len(X), 100)),
    "//": scaled_by(lambda X: 1 + len(X) // 101),
    "a sum of ones": scaled_by(lambda X: 2 if np.ones(len(X)).sum() > 100 else 1),
    "arange": lambda W, X: np.sum((X @ W).T * np.where(np.arange(len(X)) < 100, 1.0, 2.0)),
    "a slice of arange": lambda W, X: np.mean(X[np.arange(len(X))[:100]] @ W),
    "the first rows": lambda W, X: np.mean((X @ W)[:100] ** 2),
    "the last rows": lambda W, X: np.mean((X @ W).T[..., -100:] ** 2),
    "a step": lambda W, X: np.mean((X @ W)[::100] ** 2),
    "the other rows": lambda W, X: np.sum(X @ W) + np.sum((X @ W)[100:]),
    "np.split": lambda W, X: np.mean(np.split(X @ W, [100])[0]),
    "batches": in_batches,
}


@pytest.mark.parametrize("name", UP_TO_100)
def test_source_holds_up_to_a_far_limit_and_refuses_beyond(name):
    assert outcomes(UP_TO_100[name]) == [rows for rows in ROWS if rows <= 100]


@pytest.mark.parametrize(
    ("cost", "refused"),
    [
        (scaled_by(lambda X: 1 + (len(X) < 3)), {2}),
        (scaled_by(lambda X: 1 + (len(X) == 77)), {77}),
        (scaled_by(lambda X: 1 + (len(X) in (77, 250))), {77, 250}),
        (scaled_by(lambda X: 1 + (X.shape == (77, 3))), {77}),
        (scaled_by(lambda X: 1 if len(X) - 77 else 2), {77}),
        (lambda W, X: np.mean(np.sort(X @ W[:, 0])[-3:]), {2}),
    ],
)
def test_source_refuses_single_and_smaller_sizes_too(cost, refused):
    assert set(ROWS) - set(outcomes(cost)) == refused


@pytest.mark.parametrize(
    "cost",
    [
        scaled_by(lambda X: {77: 2}.get(len(X), 1)),
        scaled_by(lambda X: 1 + round(len(X) / 100)),
        scaled_by(lambda X: np.clip(len(X), 0, 100)),
        scaled_by(lambda X: 1 + (1.005 < 0.01 * len(X))),  # noqa: SIM300
        scaled_by(lambda X: 1 + (np.sqrt(len(X)) > 10)),
        scaled_by(lambda X: 1 + (math.sqrt(len(X)) > 10)),
        scaled_by(lambda X: 1 + (sqrt(len(X)) > 10)),
        scaled_by(lambda X: math.ceil(len(X) / 100)),
        scaled_by(lambda X: 1 + int(len(X) / 101)),
        scaled_by(by_a_local_import),
        scaled_by(lambda X: 1 + (json.loads(json.dumps(len(X))) > 100)),
        lambda W, X: np.sum(np.triu(X @ X.T, -100) @ X @ W),
        lambda W, X: np.mean(F.avg_pool1d((X @ W).T[None], 2, 100)),
    ],
)
def test_a_size_that_cannot_be_followed_stays_as_given(cost):
    assert outcomes(cost) == [5]


def with_the_usual_checks(W, X):
    m, n = X.shape
    assert isinstance(m, int) and m > 0 and W.shape == (n, W.shape[1]), f"{m:d} rows"
    ones = np.ones((m, 1), dtype=float) * np.array([1] * 2, dtype=int)
    z = (X @ W * ones).reshape(m, -1)[np.arange(m), : int(W.shape[1])]
    return np.sum(z[1:] * z[:-1]) / float(max(m, 1)) / math.sqrt(n) / sqrt(m) / np.float64(X.size // n)


def test_harmless_uses_leave_every_size_free():
    assert outcomes(with_the_usual_checks) == list(ROWS)


def test_a_whole_number_among_the_inputs_is_watched_too():
    def cost(w, count):
        return np.sum(w.reshape(count) ** 2) * (2 if count > 100 else 1)

    gradients = gradients_of(tn.explain(cost, w=np.ones(3), count=3))
    np.testing.assert_allclose(gradients(w=np.ones(100), count=100)["w"], 2)
    with pytest.raises(ValueError, match="<= 100"):
        gradients(w=np.ones(101), count=101)


def test_the_text_states_the_condition():
    assert {"m = len(X)", "m ≤ 100"} <= set(tn.explain(UP_TO_100["len"], W=W, X=X).notes)


def test_a_mask_must_pick_as_many_as_it_did():
    def cost(W, X):
        return np.mean((X @ W)[X[:, 0] > 0] ** 2)

    gradients = gradients_of(tn.explain(cost, W=W, X=X))
    np.testing.assert_allclose(gradients(W=W, X=X[::-1])["W"], tn.grad(cost)(W, X))
    with pytest.raises(ValueError, match="hold only where"):
        gradients(W=W, X=np.abs(X))


@pytest.mark.parametrize("changed", [{"b": np.ones(1)}, {"b": np.ones((5, 2))}, {"scale": np.ones(2)}])
def test_source_refuses_inputs_that_would_broadcast_another_way(changed):
    inputs = {"W": W, "X": X, "b": np.ones(2), "scale": 0.5}
    gradients = gradients_of(tn.explain(lambda W, X, b, scale: np.mean(scale * (X @ W + b) ** 2), **inputs))
    with pytest.raises(ValueError, match="the inputs have shapes"):
        gradients(**inputs | changed)


def test_nothing_stays_watched_and_other_threads_never_are():
    seen, names = [], dict(globals())

    def cost(W):
        other = threading.Thread(target=lambda: seen.append({type(len(W)), type(W.shape[0])}))
        other.start()
        other.join()
        cost.rows = len(W)
        return np.sum(W) / len(W)

    tn.explain(cost, W=W)
    assert all(kinds == {int} for kinds in seen) and type(cost.rows) is int
    assert globals().keys() == names.keys() and all(globals()[name] is names[name] for name in names)


def test_an_axis_that_squeeze_would_drop_may_not_shrink_to_one():
    def cost(W, X):
        return np.sum(np.squeeze(np.sin(X @ W))[0])

    assert outcomes(cost) == list(ROWS)
    with pytest.raises(ValueError, match="hold only where"):
        gradients_of(tn.explain(cost, W=W, X=X))(W=W, X=X[:1])
