"""Whole training runs, compiled and plain, whose settings change midway."""

import copy
import threading

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.compiler.comparing import assert_same
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F

OPTIMISERS = {
    "SGD": lambda params: optim.SGD(params, 0.1),
    "momentum": lambda params: optim.SGD(params, 0.1, momentum=0.9, weight_decay=0.01, nesterov=True),
    "Adam": lambda params: optim.Adam(params, 0.01, eps=1e-4),
    "AdamW": lambda params: optim.AdamW(params, 0.01, eps=1e-4, amsgrad=True),
    "Adagrad": lambda params: optim.Adagrad(params, 0.01, 0.1, initial_accumulator_value=0.1),
    "Adadelta": lambda params: optim.Adadelta(params),
    "RMSprop": lambda params: optim.RMSprop(params, 0.01, eps=1e-4),
}


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(5, 9), nn.BatchNorm1d(9), nn.Tanh(), nn.Dropout(0.2))
        self.head, self.temperature = nn.Linear(9, 3), nn.Parameter(1.0)

    def forward(self, x):
        return self.head(self.body(x)) * self.temperature


class Run:
    def __init__(self, wrap, optimiser="Adam"):
        tn.manual_seed(0)
        self.model, self.rows, self.limit = Net().to(np.float64), 24, 1.0
        self.opt = OPTIMISERS[optimiser](self.model.parameters())
        self.schedule = optim.lr_scheduler.ExponentialLR(self.opt, 0.7)
        self.rng, self.step = np.random.default_rng(0), wrap(self.plain_step)
        self.save()

    def plain_step(self, X, y):
        self.opt.zero_grad()
        logits = self.model(X)
        loss = F.cross_entropy(logits, y)
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), self.limit)
        self.opt.step()
        return loss, logits

    def train(self, steps=2):
        batches = [
            (self.rng.normal(size=(self.rows, 5)), self.rng.integers(3, size=self.rows)) for _ in range(steps)
        ]
        return [self.step(X, y) for X, y in batches]

    def save(self):
        self.saved = self.model.state_dict(), self.opt.state_dict()

    def load(self):
        self.model.load_state_dict(self.saved[0])
        self.opt.load_state_dict(self.saved[1])

    def state(self):
        moved = {i: each for i, each in self.opt.state_dict()["state"].items() if each["step"]}
        return self.model.state_dict(), moved, [p.grad for p in self.model.parameters()]


CHANGES = {
    "schedule": lambda run: run.schedule.step(),
    "rate": lambda run: run.opt.param_groups[0].update(lr=0.003),
    "decay": lambda run: run.opt.param_groups[0].update(weight_decay=0.1),
    "mode": lambda run: run.model.train(not run.model.training),
    "freeze": lambda run: run.model.head.requires_grad_(not run.model.head.bias.requires_grad),
    "dropout": lambda run: setattr(run.model.body[3], "p", 0.5),
    "rows": lambda run: setattr(run, "rows", 41 - run.rows),
    "limit": lambda run: setattr(run, "limit", run.limit / 2),
    "nudge": lambda run: run.model.head.weight.data.fill(0.1),
    "a plain step": lambda run: run.plain_step(np.eye(5), np.arange(5) % 3),
    "save": Run.save,
    "load": Run.load,
}


@pytest.mark.parametrize("way", ["native", "numpy_only", "small_tiles"])
@settings(max_examples=settings().max_examples // 5, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(list(OPTIMISERS)), st.lists(st.sampled_from(list(CHANGES)), min_size=2, max_size=4))
def test_settings_that_change_midway(request, never_plain, way, optimiser, changes):
    def history(wrap):
        run = Run(wrap, optimiser)
        results = [run.train()]
        for change in changes:
            CHANGES[change](run)
            results.append(run.train())
        return results, run.state()

    request.getfixturevalue(way)
    assert_same(history(tn.jit), history(lambda step: step), slack=1e4)


@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_a_changing_learning_rate_never_recompiles(backend, never_plain, optimiser):
    compiled, plain = Run(tn.jit, optimiser), Run(lambda step: step, optimiser)
    for run in (compiled, plain):
        tn.manual_seed(1)
        for _ in range(5):
            run.train()
            run.schedule.step()
    assert_same(compiled.state(), plain.state(), slack=1e4)
    assert compiled.step.compilations == 1


def test_a_rate_set_inside_the_step_and_two_steps_in_one_call(backend, never_plain):
    def history(wrap):
        w = nn.Parameter([1.0, 2.0])
        opt = optim.Adam([w])

        @wrap
        def step(rate):
            for _ in range(2):
                opt.param_groups[0]["lr"] = rate
                opt.zero_grad()
                (w**2).sum().backward()
                opt.step()
                rate = rate / 2

        for i in range(1, 6):
            step(0.1 / i)
        assert getattr(step, "compilations", 2) == 2
        return w, opt.param_groups[0]["lr"], opt.state[w]["step"]

    assert_same(history(tn.jit), history(lambda step: step))


@pytest.mark.parametrize("calls_before", [0, 2])
def test_a_bad_label_is_named_and_moves_nothing(backend, calls_before):
    run = Run(tn.jit)
    run.model.eval()
    run.train(calls_before)
    before = copy.deepcopy(run.state()[:2])
    with pytest.raises(ValueError, match="3 is out of range"):
        run.step(np.ones((24, 5)), np.arange(24) % 4)
    np.testing.assert_equal(run.state()[:2], before)
    run.train()
    assert run.step.compilations == 1


def test_a_run_goes_on_from_a_checkpoint_bit_for_bit(backend):
    first, second = Run(tn.jit), Run(tn.jit)
    first.train()
    first.save()
    second.saved, second.rng = first.saved, copy.deepcopy(first.rng)
    second.load()
    for run in (first, second):
        tn.manual_seed(2)
        run.train()
    np.testing.assert_equal(first.state(), second.state())


@pytest.mark.filterwarnings("ignore::tinygrad_nn.JitWarning")
def test_threads_that_share_a_compiled_function(small_tiles):
    W = tn.Tensor(np.random.default_rng(0).normal(size=(40, 40)))
    f = tn.jit(lambda X: np.tanh(X @ W).sum(axis=0))
    inputs = np.random.default_rng(1).normal(size=(4, 900, 40))
    expected, results = [f(X).numpy() for X in inputs], [[] for _ in inputs]

    def call_often(i):
        results[i] += [f(inputs[i]).numpy() for _ in range(20)]

    threads = [threading.Thread(target=call_often, args=(i,)) for i in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same(results, [[each] * 20 for each in expected])
