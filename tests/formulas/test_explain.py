import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from latex2mathml.converter import convert

import tinygrad_nn as tn
from tests.formulas.costs import COSTS, draw_inputs, gradients_of
from tinygrad_nn import check, nn
from tinygrad_nn.capture.names import entries, replaced
from tinygrad_nn.formulas import formula_for
from tinygrad_nn.nn import functional as F

rng = np.random.default_rng(0)
W, X = rng.normal(size=(3, 2)), rng.normal(size=(4, 3))


def explained(name):
    cost, shapes = COSTS[name]
    return tn.explain(cost, **draw_inputs(shapes, 0, m=4, n=3, h=4, k=3))


def assert_right(gradients, cost, inputs):
    """Against a finite difference in one random direction for each input."""
    found = dict(entries(gradients(**inputs)))
    for path, x in entries(inputs):
        if np.asarray(x).dtype.kind == "f":
            v = np.random.default_rng(1).normal(size=np.shape(x))
            moved = [replaced(inputs, path, x + e * v) for e in (1e-6, -1e-6)]
            slope = np.sum(cost(**moved[0]) - cost(**moved[1])) / 2e-6
            assert np.shape(found[path]) == np.shape(x)
            assert np.sum(found[path] * v) == pytest.approx(slope, rel=1e-4, abs=1e-6), path


@pytest.mark.parametrize("name", COSTS)
def test_source_is_right_at_other_sizes(name):
    explanation, (cost, shapes) = explained(name), COSTS[name]
    for seed in (1, 2, 3):
        assert_right(gradients_of(explanation), cost, draw_inputs(shapes, seed))
    for formula in explanation.forward + explanation.backward:
        assert "\\" not in "".join(ElementTree.fromstring(convert(formula.latex)).itertext())


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("bias_columns", "δ2 = (δ3 @ Theta2[:, 1:]) ⊙ h2 ⊙ (1 − h2)"),
        ("softmax_units", "δ3 = a3 − Y"),
        ("examples_as_columns", "δ2 = A2 − Y"),
        ("relu_with_labels", "δ_scores = probs − onehot(y)"),
        ("relu_with_labels", "δ1 = (δ_scores @ W2ᵀ) ⊙ (z1 > 0)"),
        ("shifted_logits", "δ_shifted = softmax(shifted) − onehot(y)"),
        ("fused_layers", "δ2 = softmax(z2) − onehot(y)"),
        ("huber", "δr = where(u1, r, delta · sign(r))"),
        ("one_example", "∂J/∂W1 = δ2 ⊗ x"),
        ("unrolled", "∂J/∂theta = [ravel(δ1ᵀ @ u1) / m, ravel(δ2ᵀ @ u2) / m]"),
        ("scalars", "∂J/∂x2 = x1 − cos(x2)"),
    ],
)
def test_it_is_written_as_a_person_would(name, line):
    assert line in str(explained(name)).splitlines()


def test_source_runs_without_the_library(tmp_path):
    blocked = "import sys; sys.modules['tinygrad_nn'] = None\n"
    call = "\nprint(gradients(K=np.ones((3, 2, 3, 3)), X=np.ones((5, 2, 5, 5)))['K'].shape)"
    (tmp_path / "derived.py").write_text(blocked + explained("convolution").source + call, encoding="utf-8")
    done = subprocess.run([sys.executable, "derived.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == "(3, 2, 3, 3)", done.stderr


def test_the_text_says_what_it_assumes_and_the_source_assumes_nothing():
    explanation, (cost, shapes) = explained("softmax_regression"), COSTS["softmax_regression"]
    assert "each row of Y sums to 1" in explanation.notes
    assert_right(gradients_of(explanation), cost, draw_inputs(shapes | {"Y": "m k"}, 1))


@pytest.mark.parametrize(
    "squash",
    [
        lambda z: 1 / (1 + np.exp(-z) + 1e-9),
        lambda z: 1 / (1 + np.exp(-np.clip(z, -50, 50))),
        lambda z: np.exp(z) / (np.exp(z).sum(1, keepdims=True) + 1e-8),
        lambda z: np.exp(z - z.max(1, keepdims=True)),
    ],
)
def test_a_near_miss_is_not_taken_for_a_known_function(squash):
    def cost(W, X):
        return np.sum(np.log(squash(X @ W) + 1e-40))

    inputs = {"W": 20 * W, "X": X}
    derived = gradients_of(tn.explain(cost, W=W, X=X))(**inputs)["W"]
    np.testing.assert_allclose(derived, tn.grad(cost)(*inputs.values()), rtol=1e-7)


@pytest.mark.parametrize(
    ("cost", "other"),
    [
        (lambda W, X: sum(np.sum(x @ W) ** 2 for x in X), {"W": W, "X": X[:3]}),
        (lambda W, X: np.sum((X @ W)[: len(X) // 2]), {"W": W, "X": np.r_[X, X]}),
        (lambda W, X: np.sum(X @ W) * np.log(len(X)), {"W": W, "X": X[:3]}),
        (lambda W, X: np.sum(W**2) if W[0, 0] > 0 else np.sum(X @ W), {"W": -W, "X": X}),
        (lambda W, X: np.sum(W) * int(X[0, 0]), {"W": W, "X": X + 2}),
    ],
)
def test_source_refuses_a_case_that_it_was_not_derived_for(cost, other):
    gradients = gradients_of(tn.explain(cost, W=W, X=X))
    np.testing.assert_allclose(gradients(W=W, X=X)["W"], tn.grad(cost)(W, X))
    with pytest.raises(ValueError, match="hold only where"):
        gradients(**other)


def test_sizes_of_one_and_settings_are_checked_too():
    def cost(W, X, how):
        return getattr(np, how)(X @ W)

    gradients = gradients_of(tn.explain(cost, W=W, X=X[:1], how="mean"))
    for changed in ({"X": X, "how": "mean"}, {"X": X[:1], "how": "sum"}):
        with pytest.raises(ValueError, match="hold only where"):
            gradients(W=W, **changed)


ODD_NAMES = [
    "a<b>{c}|\"d'\\e\n权重",
    "x); raise SystemExit #",
    "np",
    "lambda",
    "ﬁ",
    "len",
    "sigmoid",
    "$%&_^~",
    "2",
]


@pytest.mark.parametrize("name", ODD_NAMES)
def test_a_name_stays_text(name):
    def cost(**given):
        weights, nested = given[name], given["nest"][name]
        z = weights * nested
        z = z.named(name + "!") if isinstance(z, tn.Tensor) else z
        return np.mean(tn.sigmoid(z @ z)) if given["mode"] == name else None

    inputs = {name: X[0], "nest": {name: X[1]}, "mode": name}
    explanation = tn.explain(cost, **inputs)
    assert f"{name}! = " in str(explanation)
    assert_right(gradients_of(explanation), cost, inputs)
    page = ElementTree.fromstring(convert(explanation.forward[0].latex))
    shown = "".join(page.itertext()).translate(str.maketrans("\\∖↩∧∼∣\xa0", "\\\\\n^~| "))
    assert shown.startswith(name + "!")


def test_a_model_is_explained_by_its_state_dict_and_left_as_it_was():
    model = nn.Sequential(nn.Linear(3, 5, dtype=float), nn.Tanh(), nn.Linear(5, 2, dtype=float))
    y = np.array([0, 1, 1, 0])
    explanation = tn.explain(lambda X, y: F.cross_entropy(model(X), y), X=X, y=y)
    assert all(parameter.grad is None for parameter in model.parameters())
    assert {"0.weight", "2.bias"} <= {formula.name for formula in explanation.backward}
    state = {key: np.array(value) for key, value in model.state_dict().items()}
    derived = gradients_of(explanation)(X=X[:3], y=y[:3], **state)
    F.cross_entropy(model(X[:3]), y[:3]).backward()
    for key, parameter in model.named_parameters():
        np.testing.assert_allclose(derived[key], parameter.grad)


def test_arrays_from_outside_keep_their_names():
    assert tn.explain(lambda W: np.sum((X @ W) ** 2), W=W).backward[-1].text == "∂J/∂W = 2 · Xᵀ @ u1"


def test_whose_gradients_are_shown():
    def cost(W, X, lam):
        a = np.tanh(X @ W)
        return np.sum(a) + lam * np.sum(W**2)

    def shown(explanation):
        return [formula.name for formula in explanation.backward if formula.text.startswith("∂")]

    explanation = tn.explain(cost, W=W, X=X, lam=1.0)
    assert shown(explanation) == ["W"]
    assert shown(explanation.wrt("lam")) == ["lam"]
    assert shown(tn.explain(cost, W=W, X=tn.Tensor(X, requires_grad=True), lam=1)) == ["X"]
    with pytest.raises(ValueError, match=r"no gradient for 'V'\. Choose from .*W"):
        explanation.wrt("V")


@pytest.mark.parametrize(
    ("cost", "error", "message"),
    [
        (lambda W: W * 2, ValueError, r"one number.*shape \(3, 2\)"),
        (lambda W: (W, np.sum(W)), ValueError, r"Return J or \(J, gradient\)"),
        (
            lambda W: np.sum(W.numpy() * W),
            TypeError,
            r"cannot follow the cost at .*test_explain\.py, line \d+",
        ),
        (tn.Tensor(1.0), TypeError, "takes the function"),
    ],
)
def test_bad_input(cost, error, message):
    with pytest.raises(error, match=message):
        tn.explain(cost, W=W)


def test_a_cost_prints_once_and_works_under_no_grad(capsys):
    def cost(W):
        print("hello")
        return np.sum(W**2)

    with tn.no_grad():
        assert tn.explain(cost, W=W).backward[0].text == "∂J/∂W = 2 · W"
    assert capsys.readouterr().out == "hello\n"


def test_the_formula_for_one_step():
    cost, shapes = COSTS["squared_error"]
    inputs = draw_inputs(shapes, 0)
    assert formula_for(cost, inputs, "z2").startswith("δ2 = (δ3 @ W2) ⊙ a2 ⊙ (1 − a2), where m = len(X)")
    assert formula_for(cost, inputs, "a2").startswith("δ_a2 = δ3 @ W2")
    assert formula_for(cost, inputs, "nothing") is None


def test_a_report_without_a_repair_shows_the_right_formula():
    def cost(W, X):
        z = X @ W
        a = np.tanh(z)
        return np.sum(a**2) / 2

    report = check.compare(cost, lambda W, X: {"z": np.cumsum(np.cos(X @ W), 0)}, inputs={"W": W, "X": X})
    assert "δz = a ⊙ (1 − a²)" in str(report)


def test_length_grows_only_linearly_with_the_steps():
    def length(steps):
        def cost(w):
            for _ in range(steps):
                w = np.concatenate([np.stack([w, w])[0], w])[:2]
            return np.sum(w**2)

        explanation = tn.explain(cost, w=np.ones(2))
        return len(str(explanation) + explanation.source)

    assert length(12) < 3 * length(6)


def test_inputs_may_be_given_in_order():
    def cost(W, X, lam=1.0):
        return lam * np.sum(np.tanh(X @ W))

    assert str(tn.explain(cost, W, X=X)) == str(tn.explain(cost, W=W, X=X))
    with pytest.raises(TypeError, match="multiple values"):
        tn.explain(cost, W, W=W, X=X)
    with pytest.raises(TypeError, match="needs a name for each input"):
        tn.explain(nn.Linear(3, 2), X)


def test_a_matrix_cut_from_a_parameter_has_a_gradient_and_no_delta():
    cost, shapes = COSTS["unrolled"]
    step = formula_for(cost, draw_inputs(shapes, 0), "Theta1").partition(", where")[0]
    assert step.startswith("∂J/∂Theta1 = ") and step.endswith(" / m")


def test_the_rows_of_the_data_are_m_though_a_parameter_has_as_many():
    explanation = tn.explain(lambda z, Y: np.sum((z - Y) ** 2) / (2 * len(z)), z=X, Y=X + 1)
    assert explanation.backward[-1].text == "∂J/∂z = (z − Y) / m"


@pytest.mark.parametrize("name", ["bias_columns", "softmax_units", "relu_with_labels", "unrolled"])
def test_a_large_example_gives_the_same_formulas_in_a_few_large_runs(name):
    (cost, shapes), rows = COSTS[name], []

    def counted(**inputs):
        rows.append(len(inputs["X"]))
        return cost(**inputs)

    large = tn.explain(counted, **draw_inputs(shapes, 0, m=6000, n=40, h=30, k=3))
    assert sum(count >= 6000 for count in rows) <= 6
    assert str(large) == str(tn.explain(counted, **draw_inputs(shapes, 0, m=6, n=5, h=4, k=3)))
    assert_right(gradients_of(large), cost, draw_inputs(shapes, 1))


def test_an_offset_in_a_factor_is_found_among_very_many_rows():
    inputs = {"w": np.ones(3), "X": np.ones((200_000, 3))}
    assert "/ (m − 1)" in str(tn.explain(lambda w, X: np.sum((X @ w) ** 2) * (1 / (len(X) - 1)), **inputs))


@pytest.mark.parametrize(
    "cost",
    [
        lambda w, X: np.mean((X @ w) ** 2) * (2 if len(X) > 1000 else 1),
        lambda w, X: np.mean((X @ w)[:1000] ** 2),
        lambda w, X: np.mean((X.reshape(-1, 5, 10) @ w.reshape(10, 5)) ** 2),
    ],
)
def test_a_large_example_keeps_what_a_small_copy_would_lose(cost):
    inputs = {"w": rng.normal(size=50), "X": rng.normal(size=(2000, 50))}
    gradients = gradients_of(tn.explain(cost, **inputs))
    for rows in 2000, 1500:
        assert_right(gradients, cost, inputs | {"X": inputs["X"][:rows]})
