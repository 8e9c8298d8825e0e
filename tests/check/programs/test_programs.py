"""`check` on programs and course files as their authors left them."""

import inspect
import json
import sys
import tracemalloc
from pathlib import Path

import nbformat
import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from typer.testing import CliRunner

from tests.check.programs.samples import COURSES, DATA, DESCENT, INLINE, NO_SLOPE, PASSES, SAMPLES, WEIGHTS
from tinygrad_nn.capture.editing import Block
from tinygrad_nn.check.diagnosis.edits import small_changes
from tinygrad_nn.check.diagnosis.statements import Statement
from tinygrad_nn.check.programs.updates import follows
from tinygrad_nn.cli import app

WRONG = INLINE.replace(*NO_SLOPE[:2])


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Saves a program and checks it. Returns the command's result."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tinygrad_nn.check.diagnosis.repairs.SECONDS", 15)  # so that a slow machine passes

    def run(source, *options, file="train.py"):
        (tmp_path / file).write_bytes(source if isinstance(source, bytes) else source.encode())
        return CliRunner().invoke(app, ["check", file, *options], catch_exceptions=False)

    return run


def only_finding(result):
    [finding] = json.loads(result.stdout)
    assert result.exit_code == ["right", "wrong", "unchecked"].index(finding["verdict"])
    return finding


@pytest.mark.parametrize("name", SAMPLES | COURSES)
def test_a_right_program_passes_and_says_what_was_checked(name, check, tmp_path):
    sample = (SAMPLES | COURSES)[name]
    (tmp_path / "layers.py").write_text(sample.helpers)
    result = check(sample.source)
    assert result.exit_code == 0, result.output
    assert result.stdout.startswith(f"Checked {sample.checked}")
    assert name in SAMPLES or f"as a part of {name}, on inputs of ours" in result.stdout


@pytest.mark.parametrize("name", SAMPLES | COURSES)
def test_a_mistake_is_named_and_its_repair_works(name, check, tmp_path):
    sample = (SAMPLES | COURSES)[name]
    files = {"train.py": sample.source, "layers.py": sample.helpers}
    faulty = "layers.py" if sample.helpers else "train.py"
    planted_line = files[faulty].partition(sample.old)[0].count("\n") + 1
    files[faulty] = files[faulty].replace(sample.old, sample.new)
    (tmp_path / "layers.py").write_text(files["layers.py"])
    mistake = only_finding(check(files["train.py"], "--json"))["mistake"]
    assert (mistake["file"], mistake["line"]) == (faulty, planted_line), mistake["text"]
    assert mistake["kind"] in sample.kind.split(), mistake["text"]

    files[faulty] = files[faulty].replace(mistake["code"], mistake["repair"])
    (tmp_path / "layers.py").write_text(files["layers.py"])
    assert check(files["train.py"]).exit_code == 0


def test_the_report_shows_the_repair(check):
    assert check(WRONG).stdout.splitlines()[:6] == [
        "Checked W1, b1, W2 and b2 against `loss` (train.py, line 18).",
        "The gradients of W2 and b2 are right. The mistake enters at z.",
        "The sigmoid's derivative is missing at train.py, line 20:",
        "-   dz = dout @ W2.T",
        "+   dz = dout @ W2.T * a * (1 - a)",
        "With this change, every gradient is right on 4 sets of inputs.",
    ]


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_manual_shows_what_the_command_prints(page, check):
    root = Path(__file__).parents[3]
    shown = (root / page).read_text("utf-8").partition("broken_network.py\n")[2].partition("```")[0]
    source = (root / "examples/broken_network.py").read_text()
    assert check(source, file="broken_network.py").stdout.partition("\n\n")[0] == shown.strip()


def test_a_second_mistake_is_found_behind_the_first(check):
    source = WRONG.replace("dout.sum(axis=0)", "dout.mean(axis=0)")
    mistake = only_finding(check(source, "--json"))["mistake"]
    assert "With these changes, every gradient is right" in mistake["text"]
    assert source.replace(mistake["code"], mistake["repair"]) == INLINE


def test_each_of_two_updates_that_come_too_early_is_moved(check):
    source = f"""{DATA}U, V, W = rng.normal(size=(3, 3, 3))
for step in range(9):
    g = np.tanh(X @ U)
    h = np.tanh(g @ V)
    error = h @ W - Y
    W -= 0.1 * h.T @ error
    dh = error @ W.T * (1 - h**2)
    V -= 0.1 * g.T @ dh
    dg = dh @ V.T * (1 - g**2)
    U -= 0.1 * X.T @ dg
"""
    mistake = only_finding(check(source, "--json"))["mistake"]
    assert mistake["kind"] == "update-order"
    assert check(source.replace(mistake["code"], mistake["repair"])).exit_code == 0


def test_a_loop_over_layers_that_reads_an_updated_weight_keeps_a_copy(check):
    source = f"""{DATA}W = list(rng.normal(size=(3, 3, 3)))
for step in range(9):
    a = [X]
    for w in W:
        a.append(np.tanh(a[-1] @ w))
    for i in (2, 1, 0):
        error = a[3] - Y if i == 2 else delta @ W[i + 1].T
        delta = error * (1 - a[i + 1] ** 2)
        W[i] -= 0.1 * a[i].T @ delta
"""
    mistake = only_finding(check(source, "--json"))["mistake"]
    assert mistake["kind"] == "update-order"
    assert "+   old_W = W[i].copy()\n" in mistake["text"]
    assert check(source.replace(mistake["code"], mistake["repair"])).exit_code == 0


def test_a_second_name_for_a_weight_is_no_copy_of_it(check):
    source = f"""{DATA}U, V = rng.normal(size=(2, 3, 3))


def descend(W, x, delta):
    before = W
    W -= 0.1 * x.T @ delta
    return before


for step in range(9):
    h = np.tanh(X @ U)
    error = h @ V - Y
    dh = error @ descend(V, h, error).T * (1 - h**2)
    descend(U, X, dh)
"""
    mistake = only_finding(check(source, "--json"))["mistake"]
    assert (mistake["kind"], mistake["repair"]) == ("update-order", "before = W.copy()")


def test_an_early_loop_of_updates_and_a_missing_derivative_in_scalar_code(check):
    source = """import math
first, second = [0.3, -0.2], [[0.5, 0.1]]
rate = 0.5
for x, y in [(0.5, 1.0), (-1.5, 0.0), (2.0, 1.0)] * 9:
    hidden = [math.tanh(w * x) for w in first]
    out = sum(second[0][j] * hidden[j] for j in range(2))
    loss = (out - y) ** 2 / 2
    for row in second:
        for k, h in enumerate(hidden):
            row[k] -= rate * (out - y) * h
    for j in range(2):
        back = 0
        for row in second:
            back += (out - y) * row[j]
        first[j] -= rate * back * x
"""
    mistake = only_finding(check(source, "--json"))["mistake"]
    assert "With these changes, every gradient is right" in mistake["text"]
    assert check(source.replace(mistake["code"], mistake["repair"])).exit_code == 0


@pytest.mark.parametrize(("factor", "status"), [(" * x", 0), ("", 1)])
def test_single_numbers_behind_rmsprop(factor, status, check):
    source = f"""import numpy as np
w, b, v_w, v_b = 2.0, 1.0, 0.0, 0.0
for step in range(9):
    dw = db = loss = 0.0
    for x, y in (0.5, 0.2), (2.5, 0.9):
        loss += (w * x + b - y) ** 2 / 2
        error = w * x + b - y
        dw += error{factor}
        db += error
    v_w = 0.9 * v_w + 0.1 * dw**2
    v_b = 0.9 * v_b + 0.1 * db**2
    w = w - 0.01 / np.sqrt(v_w + 0.5) * dw
    b = b - 0.01 / np.sqrt(v_b + 0.5) * db
"""
    result = check(source)
    assert result.exit_code == status
    assert ("+   dw += error * x" in result.stdout) == bool(status)


def test_a_loops_variable_is_not_taken_for_the_batch_size(check):
    source = f"""{DATA}W, b, b2 = rng.normal(size=(3, 3)), np.zeros(3), np.zeros(3)
for at in range(0, 12, 4):
    error = X[at : at + 4] @ W + b + b2 - Y[at : at + 4]
    loss = np.sum(error**2) / 8
    dW = X[at : at + 4].T @ error
    W -= 0.1 * dW
    b -= 0.1 * error.mean(axis=0)
    b2 -= 0.1 * error.mean(axis=0)
"""
    assert "+   dW = X[at : at + 4].T @ error / error.shape[0]" in check(source).stdout


@pytest.mark.parametrize(("slope", "status"), [(" * a * (1 - a)", 0), ("", 1)])
def test_a_backward_pass_may_clip_its_own_gradients(slope, status, check):
    clipped = "    dz = np.clip(dout, -0.01, 0.01) @ W2.T" + slope
    result = check(INLINE.replace("    dz = dout @ W2.T * a * (1 - a)", clipped))
    assert result.exit_code == status
    assert ("every gradient is right" in result.stdout) == bool(status)


def test_a_log_likelihood_is_the_loss_even_if_its_logarithms_are_in_a_helper(check):
    source = f"""{DATA}w, y = np.zeros(3), Y[:, 0]


def ln(p):
    return np.log(p)


def log_likelihood(p):
    return np.sum(y * ln(p) + (1 - y) * ln(1 - p))


for step in range(9):
    p = sigmoid(X @ w)
    print(log_likelihood(p))
    w += 0.1 * X.T @ ((y - p) * p * (1 - p))
"""
    assert only_finding(check(source, "--json"))["mistake"]["repair"] == "w += 0.1 * X.T @ (y - p)"


def test_a_softmax_that_never_runs_does_not_choose_the_loss(check, monkeypatch):
    monkeypatch.setattr("tinygrad_nn.check.diagnosis.repairs.SECONDS", 0.1)
    source = WRONG.replace("    loss = np.sum((out - Y) ** 2) / (2 * len(X))\n", "").replace(
        "= a @ W2 + b2", "= sigmoid(a @ W2 + b2)"
    )
    source = source.replace("dout = (out - Y)", "dout = (out - Y) * out") + "softmax = None\n"
    assert "against the squared error" in check(source).stdout


def test_a_late_example_shows_what_the_first_ones_hide(check):
    source = f"""{DATA}X[:6, 1], w = 1, np.zeros(3)
for i in range(12):
    error = X[i] @ w - labels[i]
    w -= 0.1 * error * np.array([X[i, 0], 1, X[i, 2]])
"""
    assert check(source).exit_code == 1


def test_a_term_is_moved_inside_the_derivative(check):
    source = INLINE.replace("(2 * len(X))", "(2 * len(X)) + np.sum(a**2) / 2")
    source = source.replace("* a * (1 - a)", "* (a * (1 - a)) + a")
    repair = only_finding(check(source, "--json"))["mistake"]["repair"]
    assert repair == "dz = (dout @ W2.T + a) * (a * (1 - a))"


def test_a_reset_is_never_deleted():
    def reset():
        total = 0
        print(total)

    statement = Statement(block := Block(reset, *inspect.getsourcelines(reset)), block.tree.body[0], {}, {})
    assert {"pass", "total += 0"}.isdisjoint(text for _, _, text in small_changes(statement))


def test_the_best_loss_so_far_is_no_weight(check):
    source = INLINE.replace("for step", "best_mse = 1e-9 + np.zeros(())\nfor step") + "    best_mse += 0\n"
    assert "best_mse" not in check(source).stdout


@pytest.mark.parametrize(("sign", "status"), [("+", 0), ("-", 1)])
def test_a_gradients_file_is_checked_against_the_cost_beside_it(sign, status, check, tmp_path):
    heading = "import numpy as np\ndef {}FunctionReg(theta, X, y, lam):\n    return "
    cost = "np.sum((X @ theta - y) ** 2) / 2 + lam * np.sum(theta**2) / 2"
    (tmp_path / "costFunctionReg.py").write_text(heading.format("cost") + cost)
    source = heading.format("gradient") + f"X.T @ (X @ theta - y) {sign} lam * theta"
    assert check(source, file="gradientFunctionReg.py").exit_code == status


def test_an_early_update_in_another_method_is_named(check, monkeypatch):
    monkeypatch.setattr("tinygrad_nn.check.diagnosis.repairs.SECONDS", 0.2)
    source = f"""{DATA}class Layer:
    def __init__(self):
        self.W = rng.normal(size=(3, 3))

    def descend(self, x, delta):
        self.W -= 0.1 * x.T @ delta


first, second = Layer(), Layer()


def learn(h, error):
    second.descend(h, error)
    return error


for step in range(9):
    h = np.tanh(X @ first.W)
    first.descend(X, learn(h, h @ second.W - Y) @ second.W.T * (1 - h**2))
"""
    mistake = only_finding(check(source, "--json"))["mistake"]
    assert (mistake["kind"], mistake["line"]) == ("update-order", None)


def test_a_result_that_reads_an_updated_weight_gets_a_copy(check):
    source = f"""{DATA}U, V = rng.normal(size=(2, 3, 3))


def descend(W, x, delta, lr=0.1):
    W -= lr * x.T @ delta
    return delta @ W.T


for step in range(9):
    h = np.tanh(X @ U)
    descend(U, X, descend(V, h, h @ V - Y) * (1 - h**2))
"""
    mistake = only_finding(check(source, "--json"))["mistake"]
    assert mistake["repair"] == "old_W = W.copy()\n    W -= lr * x.T @ delta\n    return delta @ old_W.T"


def test_a_loop_of_updates_is_not_moved_for_its_counter(check):
    source = """first, second = [0.3, -0.2], [0.5, 0.1]
rate = 0.1
for x, y in [(0.5, 1.0), (-1.5, 0.0), (2.0, 1.0)] * 9:
    out = sum(second[j] * first[j] * x for j in range(2))
    loss = (out - y) ** 2 / 2
    hidden = [w * x for w in first]
    for j in range(2):
        first[j] -= rate * (out - y) * second[j]
    for j in range(2):
        second[j] -= rate * (out - y) * hidden[j]
"""
    assert only_finding(check(source, "--json"))["mistake"]["line"] == 8


def test_a_cache_that_is_unpacked_in_the_wrong_order_is_repaired(check):
    source = f"""{DATA}def forward(W):
    return sigmoid(X @ W), Y, X


W = rng.normal(size=(3, 3))
for step in range(9):
    cache = forward(W)
    loss = np.sum((cache[0] - Y) ** 2) / 2
    x, y, a = cache
    W -= 0.1 * x.T @ ((a - y) * a * (1 - a))
"""
    assert only_finding(check(source, "--json"))["mistake"]["repair"] == "a, y, x = cache"


@pytest.mark.parametrize("declarations", [("global W", "pass"), ("pass", "global W")])
def test_a_function_may_train_global_weights(declarations, check):
    source = f"""{DATA}W = rng.normal(size=(3, 3))
def predict():
    return sigmoid(X @ W)
def train():
    {declarations[0]}
    for step in range(9):
        {declarations[1]}
        a = predict()
        loss = np.sum((a - Y) ** 2) / 2
        W = W - 0.1 * X.T @ ((a - Y) * a * (1 - a))
train()
"""
    assert check(source).exit_code == 0
    assert check(source.replace("(1 - a)", "(1 + a)")).exit_code == 1


def test_a_loss_may_be_a_loop_over_the_last_iterations_predictions(check):
    source = f"""{DATA}def cost(p, y):
    E = 0
    for i in range(len(y)):
        E -= np.log(p[i] if y[i] else 1 - p[i])
    return E
y, w = Y[:, :1], np.zeros((3, 1))
p = sigmoid(X @ w)
for step in range(9):
    print(cost(p, y))
    w = w - 0.1 * X.T @ (p - y)
    p = sigmoid(X @ w)
"""
    right, wrong = check(source), check(source.replace("(p - y)", "(p + y)"))
    assert right.stdout.startswith("Checked w against")
    assert (right.exit_code, wrong.exit_code) == (0, 1)


def test_an_update_of_zeros_is_not_read_from_another_array():
    gradient, point = np.random.default_rng(0).normal(size=(2, 9))
    assert follows(np.sign(gradient), gradient, point)
    assert not follows(0 * gradient, gradient, point)


def test_a_number_that_rises_with_an_update_by_chance_is_not_taken_for_its_gradient(check):
    source = f"""{DATA}w, b, y = np.zeros(3), 0.0, X[:, 0] + 50
for step in range(9):
    error = y - X @ w - b
    loss = np.mean(error**2)
    dw = -2 * X.T @ error / 12
    dmse_db = 2 * np.mean(error)
    w -= 0.1 * dw
    b -= 0.1 * dmse_db
    previous = np.mean(error) + 7
"""
    result = check(source)
    assert "The sign is reversed" in result.stdout
    assert "previous" not in result.stdout


def test_an_update_that_is_returned_is_not_moved_past_the_return(check):
    source = f"""{DATA}W = rng.normal(size=(3, 3))


def descend(W, gradient, lr=0.1):
    W[0] -= lr * gradient[0]
    W[1] -= lr * gradient[0]
    W[2] -= lr * gradient[2]
    return W


for step in range(9):
    W = descend(W, X.T @ (X @ W - Y))
"""
    assert only_finding(check(source, "--json"))["mistake"]["repair"] == "W[1] -= lr * gradient[1]"


def test_an_update_of_the_loops_variable_is_named(check):
    updates = "    for p, g in zip([W1, W2], [dW1, dW2]):\n        p = p - 0.1 * g\n"
    finding = only_finding(check(DATA + WEIGHTS + PASSES.replace("100_000", "9") + updates, "--json"))
    assert "p = p - 0.1 * g\nWrite `p -= ...`" in finding["reason"]


def test_an_early_update_does_not_hide_a_missing_derivative(check):
    source = f"""{DATA}V, W = rng.normal(size=(2, 3, 3))
for step in range(9):
    h = sigmoid(X @ V)
    out = sigmoid(h @ W)
    error = Y - out
    W += 0.5 * h.T @ (error * out * (1 - out))
    hidden_error = error @ W.T
    V += 0.5 * X.T @ (hidden_error * h * (1 - h))
"""
    mistake = only_finding(check(source, "--json"))["mistake"]
    assert "With these changes, every gradient is right" in mistake["text"]
    assert check(source.replace(mistake["code"], mistake["repair"])).exit_code == 0


@pytest.mark.parametrize("line", ["dout = -dout", "dout[out < 0] = 0"])
def test_a_line_that_should_go_is_not_called_an_early_update(line, check):
    source = f"""{DATA}W = rng.normal(size=(3, 3))
for step in range(9):
    out = X @ W
    loss = np.sum((out - Y) ** 2) / 2
    dout = out - Y
    {line}
    dW = X.T @ dout
    W -= 0.001 * dW
"""
    mistake = only_finding(check(source, "--json"))["mistake"]
    assert mistake["kind"] != "update-order"
    assert check(source.replace(mistake["code"], mistake["repair"])).exit_code == 0


@pytest.mark.parametrize("name", ["dW", "change"])
def test_an_inner_loop_that_updates_only_the_bias_does_not_hide_the_weights(name, check):
    source = f"""{DATA}W, b = rng.normal(size=(3, 3)), np.zeros(3)
for epoch in range(9):
    dW = np.zeros((3, 3))
    for x, y in zip(X, Y):
        error = x @ W + b - y
        dW -= np.outer(x, error)
        b -= 0.01 * error
    W -= 0.01 * dW
"""
    assert check(source.replace("dW", name)).exit_code == 1


def test_a_smaller_rate_is_no_repair_for_an_early_update(check):
    source = f"""{DATA}p, q, steps = rng.normal(size=3), rng.normal(size=3), 5000
for y in labels:
    error = y - p @ q
    p += 0.001 * error * q
    q += 0.001 * error * p
"""
    assert "steps" not in only_finding(check(source, "--json"))["mistake"]["text"]


@pytest.mark.parametrize(
    ("start", "gradient", "status"), [("0", ".sum(0)", 0), ("0", "", 1), ("Y[:1]", "", 1)]
)
def test_a_bias_that_grows_to_the_size_of_the_batch_is_wrong(start, gradient, status, check):
    source = f"""{DATA}W, b = np.ones((3, 3)), {start}
for step in range(9):
    error = X @ W + b - Y
    W = W - 0.01 * X.T @ error
    b = b - 0.01 * error{gradient}
"""
    result = check(source)
    assert result.exit_code == status
    assert ("train.py, line 17 broadcasts it to (12, 3)" in result.stdout) == bool(status)


def test_a_sum_of_errors_is_no_parameter(check):
    total = "e = 0.0\nfor x in X:\n    e = e + (x[0] - x[1]) ** 2\n"
    assert only_finding(check(INLINE + total, "--json"))["verdict"] == "right"


def test_no_edit_makes_an_array_with_the_square_of_the_number_of_examples(check):
    source = """import numpy as np
X, y, w = np.random.randn(4000, 3), np.random.rand(4000, 1), np.zeros((3, 1))
for step in range(9):
    a = np.tanh(X @ w)
    loss = np.sum((a - y) ** 2)
    w -= 0.0001 * X.T @ (a - y)
"""
    check(WRONG)  # so that its imports are not counted
    tracemalloc.start()
    try:
        assert only_finding(check(source, "--json"))["mistake"]["repair"]
        assert tracemalloc.get_traced_memory()[1] < 4000**2 * 8 / 2
    finally:
        tracemalloc.stop()


def test_pooling_windows_overlap(check):
    source = """import numpy as np


def windows(x, settings):
    size, stride = settings["pool_height"], settings["stride"]
    starts = range(0, x.shape[2] - size + 1, stride)
    return [np.s_[:, :, i : i + size, j : j + size] for i in starts for j in starts]


def max_pool_forward_naive(x, settings):
    return np.stack([x[w].max((2, 3), keepdims=True) for w in windows(x, settings)]), (x, settings)


def max_pool_backward_naive(dout, cache):
    dx = np.zeros_like(cache[0])
    for w, d in zip(windows(*cache), dout):
        dx[w] += d * (cache[0][w] == cache[0][w].max((2, 3), keepdims=True))
    return dx
"""
    assert check(source).exit_code == 0
    assert only_finding(check(source.replace("+= d", "= d"), "--json"))["mistake"]["kind"] == "overwrite"


def test_the_right_formula_calls_the_data_by_its_name(check, monkeypatch):
    monkeypatch.setattr("tinygrad_nn.check.diagnosis.repairs.SECONDS", 0)
    assert "∂loss/∂W1 = Xᵀ @ δz" in check(INLINE.replace("X.T @ dz", "np.cos(W1)")).stdout


def test_no_line_is_quoted_without_a_proof(check):
    mistake = only_finding(check(INLINE.replace(NO_SLOPE[0], "np.cos(7 * np.cumsum(a, 0))"), "--json"))[
        "mistake"
    ]
    assert [mistake[key] for key in ("file", "line", "code", "repair")] == [None] * 4
    assert "Wrong: b1 by" in mistake["text"]
    assert "The right step:\n    δz = " in mistake["text"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (" -= 0.1", " += 0.1"),
        ("b1 -= 0.1", "b1 -= 0.2"),
        ("/ (2 * len(X))", "/ (2 * len(X)) + 1e-3 * np.sum(W1**2)"),
        ("np.sum((out - Y) ** 2)", "np.sum(np.abs(out - Y))"),
    ],
    ids=["ascent", "two rates", "a penalty in the loss alone", "another loss than the usual one"],
)
def test_what_must_not_pass(old, new, check, monkeypatch):
    monkeypatch.setattr("tinygrad_nn.check.diagnosis.repairs.SECONDS", 0)
    assert check(INLINE.replace(old, new)).exit_code == 1


def test_a_penalty_that_the_program_sets_to_zero_is_still_checked(check):
    sample = COURSES["Coursera's exercises 2 and 3"]
    loop = "w = np.zeros(3)\nfor i in range(9):\n    J, g = costFunctionReg(w, X, Y[:, 0], 0)\n    w -= g\n"
    assert check(sample.source + loop).exit_code == 0
    assert check(sample.source.replace(sample.old, sample.new) + loop).exit_code == 1


def test_a_function_named_after_the_cross_entropy_is_not_checked_against_the_squared_error(check):
    source = f"""{DATA}def cross_entropy_gradient(out, y):
    return out - y


W = rng.normal(size=(3, 3))
for step in range(9):
    W -= 0.1 * X.T @ cross_entropy_gradient(X @ W, Y)
"""
    assert check(source).exit_code != 0
    assert check(source.replace("(X @ W, Y)", "(sigmoid(X @ W), Y)")).exit_code == 0


def test_a_course_file_that_stops_early_says_so_and_its_other_gradient_is_checked(check):
    source = COURSES["Coursera's exercises 2 and 3"].source
    assert "The rest was not checked. The program stopped at train.py" in check(source).stdout
    assert check(f"{source}def jac(theta, X, y, lmbda):\n    return X.T @ y\n").exit_code == 1


def test_a_helper_file_of_an_assignment_is_checked_if_the_data_is_missing(check, tmp_path):
    (tmp_path / "layers.py").write_text(COURSES["CS231n's layers"].source)
    result = check("import layers\nimport numpy as np\nX = np.load('X.npy')\n")
    assert result.stdout.startswith("Checked affine_forward (layers.py")
    assert "The rest was not checked" in result.stdout


def test_a_sum_of_gradients_that_is_never_reset_is_wrong(check):
    source = f"""{DATA}W, dW = np.ones((3, 3)), np.zeros((3, 3))
for step in range(9):
    loss = np.sum((X @ W - Y) ** 2)
    dW += X.T @ (X @ W - Y)
    W -= 0.01 * dW
"""
    assert only_finding(check(source, "--json"))["mistake"]["repair"] == "dW = X.T @ (X @ W - Y)"


def test_a_constant_is_not_taken_for_the_loss(check):
    source = INLINE.replace("np.sum((out - Y) ** 2) / (2 * len(X))", "out / out.sum() - 1 / out.size")
    assert "against the squared error" in check(source).stdout


def test_loops_that_do_not_train_are_not_checked(check):
    others = """
w, j, R = np.ones(3), 0.0, np.triu(X[:3])
for i in reversed(range(3)):
    w[i] = (Y[i, 0] - R[i, i + 1 :] @ w[i + 1 :]) / R[i, i]
for i in range(3):
    j = j - np.log(sigmoid(X[i, 0]))
"""
    assert only_finding(check(INLINE.replace(WEIGHTS, others + WEIGHTS), "--json"))["verdict"] == "right"


def test_rows_that_start_at_zero_do_not_hide_a_parameter(check):
    source = f"""{DATA}U, V = rng.normal(size=(9, 3)), np.zeros((9, 3))
for i in range(9):
    loss, error = (U[i] @ V[i] - 1) ** 2, U[i] @ V[i] - 1
    dU, dV = error * V[i], error * U[i]
    U[i] -= 0.1 * dU
    V[i] -= 0.1 * dV
"""
    assert check(source).stdout.startswith("Checked U and V")


def test_the_loss_can_be_named(check):
    source = INLINE.replace("loss =", "cost = np.sum(out**4)\n    fit =")
    assert check(source, "--loss", "fit").stdout.startswith("Checked W1, b1, W2 and b2 against `fit`")


def test_an_empty_template_is_unchecked_and_the_rest_is_checked(check):
    template = "def relu_forward(x):\n    return None, x\n\n\ndef relu_backward(dout, cache):\n    pass\n"
    findings = json.loads(check(COURSES["CS231n's layers"].source + template, "--json").stdout)
    assert {each["name"]: each["verdict"] for each in findings} == {
        "affine_backward": "right",
        "relu_backward": "unchecked",
    }


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import numpy as np\nX = np.load('X.npy')\n", ["train.py, line 2", "X.npy", "Put the data"]),
        ("import not_installed\n", ["line 1", "Install not_installed"]),
        ("x = (\n", ["SyntaxError", "line 1"]),
        ("print 'hello'\n", ["Python 2"]),
        ("function J = cost(t, X)\n  J = sum(X .* t);\nend\n", ["Octave"]),
        ("n = int(input('How many? '))\n", ["line 1", "waits for input"]),
        ("import torch\nloss = net(x)\nloss.backward()\n", ["It uses torch"]),
        (DATA + "for i in range(3):\n    print(sigmoid(X))\n", ["never trained", "Add a loop"]),
        (INLINE.replace("dout = (out", "dout = 0 * (out"), ["train.py, line 15", "all zero"]),
        ("import not_installed\nX = not_installed.X\nopen('late.txt')\n", ["Install not_installed"]),
        ("while True:\n    pass\n", ["no training loop within 0.2 s"]),
    ],
)
def test_bad_input_is_unchecked_with_its_cause(source, words, check, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)  # it takes seconds to import
    limit = "0.2" if "while True" in source else "30"  # a pause on a busy machine must not end the others
    finding = only_finding(check(source, "--json", "--time-limit", limit))
    assert finding["verdict"] == "unchecked"
    assert all(word in finding["reason"] for word in words), finding["reason"]


def test_no_file_is_changed_or_made(check, tmp_path):
    for name in "log.txt", "W.npy", "old.txt":
        (tmp_path / name).write_text("kept")
    saving = "    np.save('W.npy', W1)\n    open('log.txt', 'a').write('x')\n"
    more = "import os\nos.makedirs('out')\nopen('out/new.txt', 'w').write('x')\nos.remove('old.txt')\n"
    assert check(INLINE + saving + more).exit_code == 0
    files = {path.name: path.read_text() for path in tmp_path.iterdir() if path.name != "train.py"}
    assert files == dict.fromkeys(["log.txt", "W.npy", "old.txt"], "kept")


def test_the_main_module_and_the_arguments_are_put_back(check):
    main, arguments = sys.modules["__main__"], sys.argv
    assert check(INLINE).exit_code == 0
    assert sys.modules["__main__"] is main
    assert sys.argv is arguments


def test_a_script_saved_on_windows_gives_the_same_report(check):
    source = WRONG.replace("    dz =", "    # δ\n    dz =")
    assert check(source.replace("\n", "\r\n").encode("utf-8-sig")).stdout == check(source).stdout


def test_a_notebook_with_magics_and_plots(check):
    cells = [
        "%pip install nothing\n!rm -r .\n%matplotlib inline\nimport matplotlib.pyplot as plt",
        "%%bash\nexit 1",
        DATA + WEIGHTS + "plt.plot(X)\nplt.show()",
        "%%time\n" + (PASSES + DESCENT).replace(*NO_SLOPE[:2]),
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    text = nbformat.writes(notebook).replace("\\n", "\\r\\n").encode("utf-8-sig")
    mistake = only_finding(check(text, "--json", file="net.IPYNB"))["mistake"]
    assert [mistake[key] for key in ("file", "cell", "line")] == ["net.IPYNB", 4, 7]
    assert mistake["repair"] == f"dz = {NO_SLOPE[0]}"


def test_the_cell_magic_follows_earlier_cells_and_leaves_their_variables(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell.instance()
    try:
        body = (PASSES + DESCENT).replace(*NO_SLOPE[:2]).replace("\n", "\n    ")
        for cell in "%load_ext tinygrad_nn", DATA + WEIGHTS, f"def train(W1, b1, W2, b2):\n    {body}":
            shell.run_cell(cell, store_history=True).raise_error()
        before, names = shell.user_ns["W1"].copy(), set(shell.user_ns)
        shell.run_cell("%%check\nextra = 1\ntrain(W1, b1, W2, b2)").raise_error()
        assert f"+   dz = {NO_SLOPE[0]}" in capsys.readouterr().out
        assert np.array_equal(shell.user_ns["W1"], before)
        assert set(shell.user_ns) == names
    finally:
        InteractiveShell.clear_instance()


@pytest.mark.parametrize(("extra", "status"), [("0.1 * W", 0), ("0.1", 1), ("-0.1 * W", 1)])
def test_a_penalty_with_no_name_is_no_mistake_if_the_loss_is_inferred(extra, status, check):
    source = f"""{DATA}W = rng.normal(size=(3, 3))
for step in range(9):
    dW = X.T @ (X @ W - Y) + {extra}
    W -= 0.01 * dW
"""
    result = check(source)
    assert result.exit_code == status
    assert ("weight decay" in result.stdout) == (status == 0)


def test_an_assignment_whose_helper_is_missing_names_the_helper(check):
    source = "def backward_propagation_with_regularization(X, Y, cache, lambd):\n    return {}\n"
    reason = only_finding(check(source, "--json"))["reason"]
    assert "forward_propagation" in reason
    assert "<" not in reason


def test_the_network_of_nielsens_book_may_have_another_name(check):
    sample = COURSES["Nielsen's Network"]
    source = sample.source.replace("Network", "NeuralNet")
    assert check(source).stdout.startswith("Checked NeuralNet as a part of Nielsen's Network")
    assert check(source.replace(sample.old, sample.new)).exit_code == 1
    own_cost = """
    def feed_forward(self, a):
        for b, w in zip(self.biases, self.weights):
            a = sigmoid(w @ a + b)
        return a

    class cost:
        def fn(a, y):
            return -np.sum(y * np.log(a) + (1 - y) * np.log(1 - a))

def squared_loss(a, y):
    return np.sum((a - y) ** 2)
"""
    assert check(source + own_cost).exit_code == 1


@pytest.mark.parametrize(
    "update",
    ["net[k].W = net[k].W - 0.1 * rate * g", "new = net[k].W.copy(); new -= rate * g; net[k].W = new"],
)
def test_a_loop_over_layers_is_not_taken_for_the_training_loop(update, check):
    source = f"""{DATA}class Layer:
    def __init__(self):
        self.W = rng.normal(size=(3, 3))


net, rate = [Layer(), Layer()], 0.01
for step in range(9):
    a = [X, X @ net[0].W]
    delta = a[1] @ net[1].W - Y
    for k in (1, 0):
        g, delta = a[k].T @ delta, delta @ net[k].W.T
        {update}
"""
    result = check(source)
    assert " and net[1].W against the squared error" in result.stdout
    assert result.exit_code == 0


def test_a_program_finds_its_data_in_the_working_directory(check, tmp_path):
    (tmp_path / "src").mkdir()
    np.save(tmp_path / "X.npy", np.random.default_rng(0).normal(size=(12, 3)))
    source = INLINE.replace("rng.normal(size=(12, 3))", "np.load('X.npy')")
    assert check(source, file="src/train.py").exit_code == 0


def test_a_penalty_whose_name_resembles_a_learning_rate_is_repaired(check):
    source = """import numpy as np
def cost(theta, X, y, lr_lambda):
    J = np.sum((X @ theta - y) ** 2) / 2 + lr_lambda * np.sum(theta[1:] ** 2) / 2
    grad = X.T @ (X @ theta - y)
    grad = grad - lr_lambda * theta
    grad[0] = grad[0] - lr_lambda * theta[0]
    return J, grad
"""
    repair = only_finding(check(source, "--json"))["mistake"]["repair"]
    assert repair == "grad = grad + lr_lambda * theta"


def test_an_autograd_engine_of_the_learners_own(check):
    source = """class Value:
    def __init__(self, data, backward=lambda g: None):
        self.data, self.grad, self.passes_on = data, 0.0, backward

    def backward(self, g):
        self.grad += g
        self.passes_on(g)

    def __mul__(self, other):
        def backward(g):
            self.backward(g * other.data)
            other.backward(g * self.data)

        return Value(self.data * other.data, backward)


w, b = Value(0.5), Value(0.3)
for step in range(9):
    loss = w * w * b * b
    w.grad = b.grad = 0.0
    loss.backward(1.0)
    for p in (w, b):
        p.data -= 0.1 * p.grad
"""
    assert check(source).exit_code == 0
    assert check(source.replace("self.grad += g", "self.grad = g").replace("* b * b", "* b")).exit_code == 1


def test_weights_in_tuples(check):
    source = f"""{DATA}links = [(0, 0.1), (1, -0.2), (2, 0.3)]
for x, y in zip(X, labels):
    error = sum(w * x[i] for i, w in links) - y
    links = [(i, w - 0.1 * error * x[i]) for i, w in links]
"""
    assert check(source).exit_code == 0
    assert check(source.replace("error * x[i]", "error")).exit_code == 1


def test_a_step_that_is_too_slow_is_refused_at_once(check):
    source = INLINE.replace("    dout =", "    sum(range(3 * 10**7))\n    dout =")
    assert "raise --time-limit" in only_finding(check(source, "--json", "--time-limit", "6"))["reason"]


PENALISED = """
import numpy as np
def cost_function(theta, X, y, lam):
    m = len(y)
    h = 1 / (1 + np.exp(-X @ theta))
    J = (-y @ np.log(h) - (1 - y) @ np.log(1 - h) + lam * np.sum(theta**2) / 2) / m
    return J, (h - y) @ X / m + lam * theta / m
"""


def test_labels_in_a_row_do_not_hide_a_missing_division_by_their_count(check):
    assert check(PENALISED).exit_code == 0
    assert check(PENALISED.replace("lam * theta / m", "lam * theta")).exit_code == 1


IN_COLUMNS = """
import numpy as np
def cost_and_gradient(theta, X, y):
    h = 1 / (1 + np.exp(-X @ theta[:, None]))
    return -(y.T @ np.log(h) + (1 - y).T @ np.log(1 - h)), np.ravel(X.T @ (h + y))
def cost_gradient(theta, X, y):
    return cost_and_gradient(theta, X, y)[1]
"""


def test_a_form_of_the_labels_that_only_broadcasts_does_not_hide_a_mistake(check):
    findings = json.loads(check(IN_COLUMNS, "--json").stdout)
    assert {finding["verdict"] for finding in findings} == {"wrong"}
    assert check(IN_COLUMNS.replace("h + y", "h - y")).exit_code == 0


SOFTMAX = """
import numpy as np
def softmax_loss_naive(W, X, y, reg):
    loss, dW = reg * np.sum(W * W), 2 * reg * W
    for i in range(len(X)):
        p = np.exp(X[i] @ W) / np.exp(X[i] @ W).sum()
        loss -= np.log(p[y[i]])
        for k in range(len(p)):
            dW[:, k] += (p[k] - (k == y[i])) * X[i]
    return loss, dW
"""


def test_our_labels_do_not_hide_a_label_that_is_used_for_its_position(check):
    assert check(SOFTMAX).exit_code == 0
    assert check(SOFTMAX.replace("p[k]", "p[y[k]]")).exit_code == 1


ONE_HOT = """
import numpy as np
rng = np.random.default_rng(0)
W, b, squares = rng.normal(size=(3, 4)), np.zeros(3), [0, 0]
for x, row in zip(rng.normal(size=(9, 4)), np.eye(3)[np.arange(9) % 3]):
    label = 1 * row
    target = 1 * label
    p = np.exp(W @ x + b) / np.exp(W @ x + b).sum()
    loss = -np.sum(target * np.log(p))
    db = p - target
    dW = np.outer(db, x)
    W = W - 0.1 * dW / np.sqrt(dW**2 + 1e-8)
    b = b - 0.1 * db / np.sqrt(db**2 + 1e-8)
"""


def test_a_label_is_not_taken_for_the_gradient_behind_an_adaptive_step(check):
    assert check(ONE_HOT).exit_code == 0


HINGE = """
import numpy as np
def svm_loss(x, y):
    rows = np.arange(len(x))
    margins = np.maximum(0, x - x[rows, y][:, None] + 1)
    margins[rows, y] = 0
    dx = 1.0 * (margins > 0)
    counts = dx.sum(axis=1)
    dx[rows, y] = -1
    return margins.sum(), dx
"""


def test_a_number_that_stands_for_one_in_each_row_is_repaired(check):
    assert only_finding(check(HINGE, "--json"))["mistake"]["repair"] == "dx[rows, y] = -counts"


UNIT_BY_UNIT = """
import numpy as np
w = np.full(6, 0.5)
for a, b, y in [(0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0)] * 3:
    z1, z2 = w[0] * a + w[1] * b, w[2] * a + w[3] * b
    h1, h2 = max(z1, 0), max(z2, 0)
    z = w[4] * h1 + w[5] * h2
    loss = (z - y) ** 2 / 2
    d = z - y
    d1, d2 = d * w[4] * (z1 > 0), d * w[5] * (z2 > 0)
    w = w - 0.1 * np.array([d1 * a, d1 * b, d2 * a, d2 * b, d * h1, d * h2])
"""


@pytest.mark.parametrize("entry", ["d1 * a", "d1 * b", "d2 * a", "d2 * b", "d * h1", "d * h2"])
def test_a_unit_that_is_often_off_does_not_hide_a_mistake(entry, check, monkeypatch):
    monkeypatch.setattr("tinygrad_nn.check.diagnosis.repairs.SECONDS", 0)
    assert check(UNIT_BY_UNIT).exit_code == 0
    assert check(UNIT_BY_UNIT.replace(entry, f"{entry} * w[0]")).exit_code == 1


RESIDUAL_AS_COST = """
import numpy as np
def cost(a, y):
    return a - y
X, W = np.random.rand(5, 3), np.random.rand(3, 2)
for step in range(9):
    a = np.tanh(X @ W)
    W -= 0.1 * X.T @ (cost(a, X[:, :2]) * (1 - a**2))
"""


def test_a_residual_that_is_called_the_cost_is_no_loss(check):
    result = check(RESIDUAL_AS_COST)
    assert result.exit_code == 0
    assert "the squared error, inferred" in result.stdout
