"""A compiled function as an object: copied, pickled, held by a model, and shared between threads."""

import copy
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.nn import functional as F
from tinygrad_nn.randomness import generator

X = np.ones((1, 2), np.float32)
RATE, DATA = 1.0, np.ones(20_000)


@tn.jit
def doubled(x):
    return x * 2


def halved(x):
    return x / 2


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


def cloudpickled(thing):
    return pickle.loads(pytest.importorskip("cloudpickle").dumps(thing))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickled, cloudpickled])
def test_a_copy_computes_with_its_own_weights(duplicate, never_plain):
    by_method, by_layer = nn.Linear(2, 1), nn.Sequential(tn.jit(nn.Linear(2, 1)))
    by_method.forward = tn.jit(by_method.forward)
    for model in by_method, by_layer:
        with tn.no_grad():
            before, twin = model(X), duplicate(model)
            next(model.parameters()).data += 100
            assert_allclose([twin(X), model(X)], [before, before + 200], 1e-6)


@pytest.mark.parametrize("duplicate", [pickled, cloudpickled])
def test_a_function_that_has_been_called_can_be_pickled(duplicate):
    for function in doubled, tn.jit(halved):
        expected, twin = function(X), duplicate(function)
        assert (twin(X).tolist(), twin.compilations) == (expected.tolist(), 1)


def test_a_compiled_layer_is_trained_saved_and_switched():
    model = nn.Module()
    model.body = tn.jit(nn.Sequential(nn.Linear(2, 2), nn.Dropout(0.5)).double())
    with pytest.warns(tn.JitWarning, match="tracked tensor"):
        model.body(X).sum().backward()
    assert list(model.state_dict()) == ["body.0.weight", "body.0.bias"]
    assert [p.grad is not None for p in model.parameters()] == [True, True]
    with tn.no_grad():
        assert_allclose(model.eval().body(X), model.body[0](X), 1e-6)
    assert model.body.compilations == 1


class Pause:
    """Stops a recording halfway, from inside an op, for as long as another thread runs `look`."""

    def __init__(self, monkeypatch, look):
        self.turn, self.done, self.seen = threading.Semaphore(0), threading.Semaphore(0), []
        self.look, self.is_over, compute = look, False, tn.sqrt.op.compute
        self.thread = threading.Thread(target=self.watch)

        def paused(x):
            self.turn.release()
            self.done.acquire()
            return compute(x)

        tn.sqrt(1.0)
        monkeypatch.setattr(tn.sqrt.op, "compute", paused)

    def watch(self):
        while self.turn.acquire() and not self.is_over:
            self.seen.append(self.look())
            self.done.release()

    def __enter__(self):
        self.thread.start()
        return self.seen

    def __exit__(self, *exception):
        self.is_over = True
        self.turn.release()
        self.thread.join()


def test_another_thread_sees_no_tracer(monkeypatch):
    f = tn.jit(lambda x: np.sqrt(x * RATE * DATA.sum()))
    with Pause(monkeypatch, lambda: (type(RATE), type(DATA))) as seen:
        for rate in 1.0, 2.0, 3.0:
            monkeypatch.setitem(globals(), "RATE", rate)
            assert_allclose(f(X), np.sqrt(X * rate * 20_000), 1e-6)
    assert set(seen) == {(float, np.ndarray)}


def test_a_step_runs_plain_while_another_thread_can_see_its_weights(monkeypatch):
    w = nn.Parameter(X)

    @tn.jit
    def step():
        (w * w).sum().backward()
        return np.sqrt(w.detach())

    with (
        Pause(monkeypatch, lambda: type(w.grad)) as seen,
        pytest.warns(tn.JitWarning, match="another running"),
    ):
        step()
    monkeypatch.undo()
    step()
    assert (seen, step.compilations, w.grad.tolist()) == ([np.ndarray], 1, [[4, 4]])


def test_recording_takes_back_no_draw_of_another_thread(monkeypatch):
    f = tn.jit(lambda x: np.sqrt(F.dropout(x)))
    with Pause(monkeypatch, lambda: generator().random()) as seen:
        f.program(X), f.program(X)
    assert len(set(seen)) == len(seen) > 1


def test_a_step_compiles_in_a_worker_that_is_waited_for(never_plain):
    w = nn.Parameter(X)
    step = tn.jit(lambda: (w * w).sum().backward())
    worker = threading.Timer(0.2, step)
    worker.start()
    worker.join()
    assert step.compilations == 1
