"""A resumed optimiser or schedule goes on as the unbroken run does, here and in PyTorch."""

import copy
import itertools

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.optim import lr_scheduler

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
STEPS = 10
SCHEDULES = {
    "step": lambda lib, opt, **at: [lib.StepLR(opt, 3, 0.5, **at)],
    "multi-step": lambda lib, opt, **at: [lib.MultiStepLR(opt, [2, 5, 5], 0.5, **at)],
    "exponential": lambda lib, opt, **at: [lib.ExponentialLR(opt, 0.9, **at)],
    "linear": lambda lib, opt, **at: [lib.LinearLR(opt, 0.1, 0.8, 5, **at)],
    "constant": lambda lib, opt, **at: [lib.ConstantLR(opt, 0.5, 4, **at)],
    "cosine": lambda lib, opt, **at: [lib.CosineAnnealingLR(opt, 4, 0.01, **at)],
    "lambda": lambda lib, opt, **at: [lib.LambdaLR(opt, lambda step: 1 / (2 + step), **at)],
    "two": lambda lib, opt, **at: [lib.LinearLR(opt, **at), lib.ExponentialLR(opt, 0.9, **at)],
}
WITHOUT_LAST_EPOCH = {
    "plateau": lambda lib, opt: [lib.ReduceLROnPlateau(opt, factor=0.5, patience=1, cooldown=1)],
    "sequence": lambda lib, opt: [
        lib.SequentialLR(opt, [lib.ConstantLR(opt), lib.ExponentialLR(opt, 0.5), lib.StepLR(opt, 2)], [2, 5])
    ],
}
OPTIMISERS = {
    "SGD": {"momentum": 0.9, "dampening": 0.2},
    "Adam": {"amsgrad": True},
    "AdamW": {"amsgrad": True},
    "RMSprop": {"momentum": 0.5, "centered": True},
    "Adagrad": {"initial_accumulator_value": 0.5},
    "Adadelta": {},
}


@pytest.fixture(params=["ours", "PyTorch"])
def source(request):
    """The library whose run is resumed here: its `optim`, and how it makes a parameter of an array."""
    if request.param == "ours":
        return optim, nn.Parameter
    torch = pytest.importorskip("torch")
    return torch.optim, lambda values: torch.tensor(values, requires_grad=True)


@pytest.fixture(params=["directly", "through a file"])
def carried(request, tmp_path):
    def through_a_file(state):
        tn.save(state, tmp_path / "state")
        return tn.load(tmp_path / "state")

    return copy.deepcopy if request.param == "directly" else through_a_file


def two_groups(lib=optim, parameter=nn.Parameter):
    return lib.SGD([{"params": [parameter(1.0)], "lr": 0.1}, {"params": [parameter(1.0)]}], lr=1.0)


def rates(opt, schedules, steps):
    seen = []
    for _ in range(steps):
        seen.append([group["lr"] for group in opt.param_groups])
        for schedule in schedules:
            schedule.step(*[1.0] * (type(schedule).__name__ == "ReduceLROnPlateau"))
    return seen


@pytest.mark.parametrize("name", SCHEDULES)
def test_by_last_epoch(name, source, carried):
    for done in range(1, STEPS):
        first, second = two_groups(*source), two_groups()
        schedules = SCHEDULES[name](source[0].lr_scheduler, first)
        rates(first, schedules, done)
        second.load_state_dict(carried(first.state_dict()))
        resumed = SCHEDULES[name](lr_scheduler, second, last_epoch=done - 1)
        np.testing.assert_allclose(rates(second, resumed, STEPS), rates(first, schedules, STEPS), rtol=1e-9)


@pytest.mark.parametrize("start", ["initial_lr", "lr"])
def test_a_users_schedule_by_last_epoch(start):
    class Halving(lr_scheduler.LRScheduler):
        def get_lr(self):
            halvings = self.last_epoch if start == "initial_lr" else min(self.last_epoch, 1)
            return [group[start] / 2**halvings for group in self.optimizer.param_groups]

    opt = two_groups()
    rates(opt, [Halving(opt)], 2)
    assert rates(opt, [Halving(opt, last_epoch=1)], 2) == [[0.025, 0.25], [0.0125, 0.125]]


def test_a_schedule_that_works_from_the_first_rate_needs_only_that():
    opt = optim.SGD([{"params": [nn.Parameter(1.0)], "initial_lr": 1.0}])
    assert lr_scheduler.LambdaLR(opt, lambda step: 1 / step, last_epoch=3).get_last_lr() == [0.25]


@pytest.mark.parametrize("name", SCHEDULES | WITHOUT_LAST_EPOCH)
def test_by_state_dict_in_any_order(name, source, carried):
    make = (SCHEDULES | WITHOUT_LAST_EPOCH)[name]
    for done, when in itertools.product(range(7), ["before making", "before loading", "last"]):
        first, second = two_groups(*source), two_groups()
        schedules = make(source[0].lr_scheduler, first)
        rates(first, schedules, done)
        saved = carried({"opt": first.state_dict(), "schedules": [s.state_dict() for s in schedules]})
        if when == "before making":
            second.load_state_dict(saved["opt"])
        resumed = make(lr_scheduler, second)
        if when == "before loading":
            second.load_state_dict(saved["opt"])
        for schedule, state in zip(resumed, saved["schedules"], strict=True):
            schedule.load_state_dict(state)
        if when == "last":
            second.load_state_dict(saved["opt"])
        np.testing.assert_allclose(rates(second, resumed, STEPS), rates(first, schedules, STEPS), rtol=1e-9)


def test_a_loaded_rate_replaces_the_first_rate_of_an_earlier_schedule():
    opt = optim.SGD([w := nn.Parameter(1.0)], lr=1.0)
    lr_scheduler.StepLR(opt, 1)
    opt.load_state_dict(optim.SGD([w], lr=0.5).state_dict())
    assert lr_scheduler.LambdaLR(opt, lambda step: 1).get_last_lr() == [0.5]


def descend(opt, steps):
    (w,) = opt.param_groups[0]["params"]
    for _ in range(steps):
        opt.zero_grad()
        (w**4).sum().backward()
        opt.step()
    return np.array(w.detach().numpy())


@pytest.mark.parametrize(
    "saved_by, loaded_by", [*zip(OPTIMISERS, OPTIMISERS, strict=True), ("Adam", "AdamW"), ("AdamW", "Adam")]
)
def test_optimisers(saved_by, loaded_by, source, carried):
    torch = pytest.importorskip("torch")

    def stepped(lib, parameter):
        opt = getattr(lib, saved_by)([parameter(start)], 0.05, weight_decay=0.3, **OPTIMISERS[saved_by])
        return descend(opt, 3), opt.state_dict()

    start = np.array([1.0, -0.5])
    values, state = stepped(*source)
    ours = getattr(optim, loaded_by)([nn.Parameter(values)])
    ours.load_state_dict(carried(state))
    values, state = stepped(torch.optim, lambda x: torch.tensor(x, requires_grad=True))
    theirs = getattr(torch.optim, loaded_by)([torch.tensor(values, requires_grad=True)])
    theirs.load_state_dict(state)
    np.testing.assert_allclose(descend(ours, 3), descend(theirs, 3), rtol=1e-9)


def test_adamw_keeps_its_kind_of_decay_when_it_loads_adams_state():
    opt = optim.AdamW([w := nn.Parameter([1.0])])
    opt.load_state_dict(optim.Adam([w], lr=0.5, weight_decay=0.5).state_dict())
    w.grad = 0
    opt.step()
    assert w.item() == 0.75
