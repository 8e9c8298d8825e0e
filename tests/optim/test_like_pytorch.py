"""Optimisers and schedules, step by step beside PyTorch's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.nn.twins import assert_close, seeds, torch
from tinygrad_nn import nn, optim

shares, flags, counts = st.sampled_from([0, 0.3, 0.9]), st.booleans(), st.integers(1, 6)
factors = st.floats(0.1, 1)
COMMON = {"lr": st.floats(0, 0.5), "weight_decay": shares, "maximize": flags}
ADAM = {"betas": st.tuples(shares.map(float), shares.map(float)), "eps": factors, "amsgrad": flags}
OPTIONS = {
    "SGD": {"momentum": shares, "dampening": shares, "nesterov": flags},
    "Adam": ADAM | {"decoupled_weight_decay": flags},
    "AdamW": ADAM,
    "RMSprop": {"alpha": st.floats(0.1, 0.99), "eps": factors, "momentum": shares, "centered": flags},
    "Adagrad": {"lr_decay": shares, "initial_accumulator_value": shares, "eps": factors},
    "Adadelta": {"rho": shares, "eps": factors},
}


def step_both(ours, theirs, rng):
    """Some parameters miss a step, and so count their own."""
    pairs = zip(*([p for g in opt.param_groups for p in g["params"]] for opt in (ours, theirs)), strict=True)
    pairs = list(pairs)
    for mine, other in pairs:
        mine.grad = rng.normal(size=mine.shape) if rng.random() < 0.8 else None
        other.grad = None if mine.grad is None else torch.tensor(mine.grad)
    ours.step()
    theirs.step()
    for mine, other in pairs:
        assert_close(mine, other)
        if mine.grad is not None:
            assert_close(mine.grad, other.grad)


def optimiser_twins(name, arrays, **options):
    def build(lib, params):
        return getattr(lib, name)([{"params": params[:1], "lr": 0.05}, {"params": params[1:]}], **options)

    theirs = build(torch.optim, [torch.tensor(a, requires_grad=True) for a in arrays])
    return build(optim, [nn.Parameter(a) for a in arrays]), theirs


@pytest.mark.parametrize("name", OPTIONS)
@settings(max_examples=2 * settings().max_examples)
@given(st.data(), seeds)
def test_updates(name, data, rng):
    options = data.draw(st.fixed_dictionaries({}, optional=COMMON | OPTIONS[name]))
    if options.get("nesterov"):
        options |= {"momentum": 0.5, "dampening": 0}
    ours, theirs = optimiser_twins(name, [rng.normal(size=shape) for shape in [3, (), (2, 2)]], **options)
    for _ in range(5):
        step_both(ours, theirs, rng)


@pytest.mark.parametrize("name", OPTIONS)
def test_large_parameters_and_state_that_goes_both_ways(name):
    rng = np.random.default_rng(0)
    options = {"momentum": 0.9} if name in ("SGD", "RMSprop") else {}
    ours, theirs = optimiser_twins(name, [rng.normal(size=(rows, 500)) for rows in (600, 100, 1)], **options)
    step_both(ours, theirs, rng)
    ours.state.clear()
    ours.load_state_dict(theirs.state_dict())
    step_both(ours, theirs, rng)
    state = ours.state_dict()
    state["state"] = {i: {k: torch.tensor(x) for k, x in s.items()} for i, s in state["state"].items()}
    theirs.state.clear()
    theirs.load_state_dict(state)
    step_both(ours, theirs, rng)


def named(name, *arguments):
    return st.tuples(st.just(name), st.tuples(*arguments))


schedules = st.one_of(
    named("StepLR", counts, factors),
    named("MultiStepLR", st.lists(counts, max_size=3), factors),
    named("ExponentialLR", factors),
    named("LinearLR", factors, shares, counts),
    named("ConstantLR", factors, counts),
    named("CosineAnnealingLR", counts, st.sampled_from([0, 0.0001])),
    named("LambdaLR", st.just(lambda step: 1 / (1 + step))),
)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=5 * settings().max_examples)
@given(st.lists(schedules, min_size=1, max_size=3), st.booleans(), counts)
def test_schedules_alone_together_and_in_sequence(chosen, in_sequence, gap):
    def rates(lib, opt):
        made = [getattr(lib, name)(opt, *arguments) for name, arguments in chosen]
        if in_sequence:
            made = [lib.SequentialLR(opt, made, [gap, 2 * gap][: len(made) - 1])]
        for _ in range(16):
            yield [group["lr"] for group in opt.param_groups]
            for schedule in made:
                schedule.step()

    ours, theirs = optimiser_twins("SGD", np.ones((2, 1)), lr=1.0)
    wanted = list(rates(torch.optim.lr_scheduler, theirs))
    np.testing.assert_allclose(list(rates(optim.lr_scheduler, ours)), wanted, rtol=1e-9, atol=1e-14)
