"""What cannot be recorded raises JitError, with the user's line, and leaves the tensors as they were."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.compiler import numpy_backend as interpreter
from tinygrad_nn.compiler.frontend import choices
from tinygrad_nn.nn import functional as F

pytestmark = pytest.mark.usefixtures("backend")
X = np.array([1.0, -2.0, 3.0])
COUNT = 0


def stepping(then):
    """A parameter, and a compiled step that changes it before it calls `then(loss, x)`."""
    w = tn.Tensor(X, requires_grad=True)

    @tn.jit
    def step(x):
        loss = (w * x).sum()
        loss.backward()
        with tn.no_grad():
            w[...] = w - w.grad
        return then(loss, x)

    return w, step


def assert_refused(then, message):
    w, step = stepping(then)
    for _ in range(2):
        with pytest.raises(tn.JitError, match=message) as caught:
            step(X)
        assert np.array_equal(w.numpy(), X)
        assert w.grad is None
    return str(caught.value)


def swallow(loss, x):
    try:
        return loss.item()
    except RuntimeError:
        return 0.0


def scale_in_place(loss, x):
    x *= 2


@pytest.mark.parametrize(
    ("then", "message"),
    [
        (lambda loss, x: x if loss > 0 else -x, "np.where"),
        (lambda loss, x: loss.item(), "Return the tensor"),
        (lambda loss, x: float(loss), "float"),
        (lambda loss, x: x[x > 0], "mask"),
        (lambda loss, x: x[: x.argmax()], "slice"),
        (lambda loss, x: np.nonzero(x), "nonzero"),
        (lambda loss, x: np.eye(3)[x.argmax(keepdims=True)], r"tn.Tensor\(array\)"),
        (lambda loss, x: x * [x[0], x[1], x[2]], "np.stack"),
        (lambda loss, x: 3.0 in x, "branch"),
        (lambda loss, x: x * len(set(x)), "A set or a dict"),
        (swallow, "item"),
        (scale_in_place, "writes to the array x"),
    ],
)
def test_values_that_leave_the_recording(then, message):
    assert f'File "{__file__}", line' in assert_refused(then, message)


def count(loss, x):
    global COUNT
    COUNT += 1


def test_changes_to_python_state():
    history, holder, table = [], SimpleNamespace(), np.zeros(3)
    assert_refused(lambda loss, x: history.append(loss), "changes history")
    assert_refused(lambda loss, x: setattr(holder, "last", loss), "holder")
    assert_refused(lambda loss, x: np.add(table, 1, out=table).sum(), "changes table")
    assert_refused(count, "changes COUNT")
    assert (history, vars(holder), COUNT, table.any()) == ([], {}, 0, False)


def test_a_change_is_undone_beside_the_history_thread_of_ipython_7():
    scope, started, finished = {}, threading.Event(), threading.Event()
    exec(compile("def run(a, b): a.set(); b.wait()", "<decorator-gen-17>", "exec"), scope)
    thread = threading.Thread(target=scope["run"], args=(started, finished))
    thread.start()
    started.wait()
    history = []
    try:
        assert_refused(lambda loss, x: history.append(loss), "changes history")
    finally:
        finished.set()
        thread.join()
    assert history == []


def test_a_change_to_an_argument_list():
    history = []
    with pytest.raises(tn.JitError, match="changes log"):
        tn.jit(lambda x, log: log.append(x.sum()))(X, history)
    assert history == []


def test_a_tensor_kept_where_it_cannot_be_watched():
    w = tn.Tensor(X)
    with pytest.raises(tn.JitError, match=r"changes np\._velocity"):
        tn.jit(lambda x: setattr_on_numpy(w * x))(X)
    assert not hasattr(np, "_velocity")


def setattr_on_numpy(value):
    np._velocity = value


def test_the_plain_calls_own_error_is_raised_and_spoils_nothing():
    table = tn.Tensor(X)
    f = tn.jit(lambda i: table[i] * 2)
    for _ in range(2):
        with pytest.raises(IndexError, match="out of bounds"):
            f(np.array([0, 3]))
        assert f(np.array([0, -1])).tolist() == [2, 6]
    assert f.compilations == 1


@pytest.mark.filterwarnings("ignore::tinygrad_nn.JitWarning")
def test_a_users_op_whose_shape_depends_on_values_runs_plain():
    @tn.op(x=None)
    def positives(x):
        return x[x > 0]

    f = tn.jit(lambda x: x * len(positives(x)))
    assert np.array_equal(f(X), 2 * X)
    assert np.array_equal(f(-X), -X)


@pytest.mark.filterwarnings("ignore::tinygrad_nn.JitWarning")
def test_text_made_from_values_is_never_stale():
    f = tn.jit(lambda x: f"{x.sum():.0f}")
    assert [f(X), f(2 * X)] == ["2", "4"]


def test_jit_of_a_result_in_place_of_a_function():
    with pytest.raises(TypeError, match=r"tn.jit\(f\)\(x\)"):
        tn.jit(X)


@pytest.mark.filterwarnings("ignore::tinygrad_nn.JitWarning")
def test_without_the_extra_a_loop_over_rows_is_left_to_the_plain_call(monkeypatch):
    monkeypatch.setattr(choices, "choose_backend", lambda _: interpreter.BACKEND)
    f, x = tn.jit(tn.grad(lambda x: sum(row.sum() for row in x))), np.zeros((20, 2))
    assert np.array_equal(f(x), x + 1)
    with pytest.raises(tn.JitError, match="jit extra"):
        f.program(x)


@pytest.mark.parametrize(
    ("check", "good", "bad", "error"),
    [
        (lambda y: F.cross_entropy(tn.Tensor(np.eye(2)), y), [0, 1], [0, -1], ValueError),
        (lambda p: F.binary_cross_entropy(p, np.ones(2)), [0.5, 1.0], [0.5, 2.0], ValueError),
        (lambda i: tn.Tensor(X)[i], [0, 1], [0, 3], IndexError),
        (lambda A: np.linalg.inv(A), [[1.0]], [[0.0]], np.linalg.LinAlgError),
        (lambda n: 2**n, [0, 1], [0, -1], ValueError),
    ],
)
def test_bad_data_raises_even_in_a_step_whose_result_is_not_used(check, good, bad, error):
    f = tn.jit(lambda x: (check(x), x + 1)[1])
    f(np.array(good))
    with pytest.raises(error):
        f(np.array(bad))
    assert f.compilations == 1
