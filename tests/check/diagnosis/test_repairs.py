"""Each kind of edit, on about the smallest derivation that needs it, and what must never be offered."""

import linecache
import textwrap

import numpy as np
import pytest

from tests.check.helpers import X
from tinygrad_nn import check
from tinygrad_nn.capture.editing import Block
from tinygrad_nn.check.diagnosis import messages, repairs

INPUTS = {"W": X[:3] / 2, "b": X[3], "A": X[1:4], "B": X[2:], "lam": 0.7}
SOURCE = """\
import numpy as np


def slope(z):
    return 1 - np.tanh(z) ** 2


def cost(W, b, A, B, lam):
    return np.sum(np.tanh(A @ W + b) * B) / len(A) + lam / 2 * np.sum(W**2)


def by_hand(W, b, A, B, lam):
    m, z = len(A), A @ W + b
    delta = B * slope(z) / m
    dW, db = lam * W, np.zeros(3)
    for i in range(m):
        dW += np.outer(A[i], delta[i])
        db += delta[i]
    return {"W": dW, "b": db}
"""


def diagnosis_of(source, inputs=INPUTS):
    file, scope = f"/learner/{hash(source)}.py", {}
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), scope)
    return check.compare(scope["cost"], scope["by_hand"], inputs=inputs).diagnosis


@pytest.mark.parametrize(
    ("right", "wrong", "kind"),
    [
        ("db += delta", "db = delta", "overwrite"),
        ("dW += np", "dW -= np", "sign"),
        ("slope(z) / m", "slope(z) * m", "scale"),
        ("slope(z) / m", "slope(z)", "scale"),
        ("B * slope(z)", "B", "missing-derivative"),
        ("B * slope(z)", "A * slope(z)", "wrong-operand"),
        ("slope(z) / m", "slope(np.tanh(z)) / m", "wrong-derivative"),
        ("np.tanh(z) ** 2", "np.tanh(z) ** 3", "wrong-derivative"),
        ("outer(A[i], delta[i])", "outer(delta[i], A[i])", "transpose"),
        ("A[i], delta", "A[0], delta", "wrong-operand"),
        ("db += delta[i]", "db += delta[i - 1] * 2", None),
        ("range(m)", "range(1, m)", "missing-term"),
        ("lam * W, np", "lam * W / m, np", "scaled-term"),
    ],
)
def test_a_mistake_is_repaired_on_its_line(right, wrong, kind):
    source = SOURCE.replace(right, wrong)
    found = diagnosis_of(source)
    assert found.line == SOURCE.partition(right)[0].count("\n") + 1
    assert source.splitlines()[found.line - 1].strip() == found.code
    assert found.kind == (kind or found.kind)
    assert diagnosis_of(source.replace(found.code, found.repair)) is None


def test_an_index_that_repeats_needs_add_at():
    source = """
        import numpy as np
        rows = [0, 0, 1]
        def cost(W, A):
            return np.sum(W[rows] * A)
        def by_hand(W, A):
            dW = np.zeros_like(W)
            dW[rows] += A
            return dW
    """
    found = diagnosis_of(textwrap.dedent(source), {"W": X[:2], "A": X[2:]})
    assert (found.kind, found.repair) == ("overwrite", "np.add.at(dW, rows, A)")


def test_an_edit_that_changes_the_loss_is_no_repair():
    source = """
        import numpy as np
        def cost(w):
            return np.sum(f(w))
        def f(w):
            return np.sin(w)
        def by_hand(w):
            return 1 + 0 * f(w)
    """
    found = diagnosis_of(textwrap.dedent(source), {"w": X[0]})
    assert (found.kind, found.line, found.code, found.repair) == ("missing-derivative", None, None, None)
    assert "np.sin" not in found.text


def test_a_gradient_of_zeros_is_no_repair():
    source = "def cost(w):\n    return (w @ w).round(3)\ndef by_hand(w):\n    return w + w\n"
    assert diagnosis_of(source, {"w": X[0]}).repair is None


def test_an_overwritten_sum_is_not_named_if_the_repair_shows_another_mistake():
    source = """
        import numpy as np
        def cost(z):
            return np.sum(np.log(np.exp(z) / np.exp(z).sum())[:, 0])
        def by_hand(z):
            first = np.eye(z.shape[1])[0]
            return first - np.exp(z) / np.exp(z).sum()
    """
    found = diagnosis_of(textwrap.dedent(source), {"z": X})
    assert found.repair is not None
    assert found.kind != "overwrite"


def test_an_edit_that_works_only_on_the_given_inputs_is_no_repair():
    source = "def cost(x):\n    return x**3\ndef by_hand(x):\n    return 6 * x\n"
    assert diagnosis_of(source, {"x": 1.0}).repair not in ("return 3 * x", "return 6 * x / 2")


def test_an_edit_that_makes_a_loop_endless_is_stopped(monkeypatch):
    monkeypatch.setattr(messages, "LONGEST_SEARCH", 0.5)
    source = """
        def cost(w):
            return w**3
        def by_hand(w):
            n = 2
            while n != 0:
                n -= 1
            return n + w**9
    """
    assert diagnosis_of(textwrap.dedent(source), {"w": 0.7}).text.count("No small edit") == 1


def test_no_edit_makes_a_function_call_itself(monkeypatch):
    """Its argument could double at each call, until no memory is left."""
    tried, original = [], Block.compile
    monkeypatch.setattr(Block, "compile", lambda self, edits: tried.extend(edits) or original(self, edits))
    source = """
        def cost(w):
            return (w**5).sum()
        def slope(w):
            return 7**w
        def by_hand(w):
            return slope(w)
    """
    diagnosis_of(textwrap.dedent(source), {"w": X[0]})
    texts = " ".join(edit.text for edit in tried if edit.block.function.__name__ == "slope")
    assert "cost(w)" in texts
    assert "slope(" not in texts
    assert "by_hand(" not in texts


def test_the_functions_are_left_as_they_were():
    def by_hand(w):
        return -2 * w

    code = by_hand.__code__
    assert check.compare(lambda w: w @ w, by_hand, inputs={"w": X[0]}).diagnosis.repair == "return 2 * w"
    assert by_hand.__code__ is code


def test_a_function_with_no_source_still_gets_its_name():
    found = check.compare(np.sum, eval("lambda a: -np.ones(3)"), inputs={"a": X[0]}).diagnosis
    assert (found.kind, found.repair) == ("sign", None)


def test_a_failure_in_the_search_does_not_lose_the_verdict(monkeypatch):
    monkeypatch.setattr(repairs.Repairs, "find", lambda self: 1 / 0)
    assert check.compare(lambda w: w @ w, lambda w: w, inputs={"w": X[0]}).wrong == ["w"]
