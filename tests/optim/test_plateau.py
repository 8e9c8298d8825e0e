"""The schedule that watches a metric."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.optim.lr_scheduler import ReduceLROnPlateau, SequentialLR

OPTIONS = {
    "mode": st.sampled_from(["min", "max"]),
    "factor": st.sampled_from([0.5, 0.01]),
    "threshold": st.sampled_from([0, 0.3]),
    "threshold_mode": st.sampled_from(["rel", "abs"]),
    "cooldown": st.integers(0, 2),
    "min_lr": st.sampled_from([0.01, [0.2, 0.02]]),
    "eps": st.just(0.01),
}


def two_groups(lib=optim, make=nn.Parameter):
    return lib.SGD([{"params": [make(1.0)], "lr": 0.1}, {"params": [make(1.0)]}], lr=1.0)


def rates(schedule, metrics):
    return [schedule.step(metric) or list(schedule.get_last_lr()) for metric in metrics]


@given(st.fixed_dictionaries({"patience": st.integers(0, 3)}, optional=OPTIONS), st.integers(0, 999))
def test_rates_are_pytorchs(options, seed):
    torch = pytest.importorskip("torch")
    metrics = np.random.default_rng(seed).uniform(0.1, 4, 25)
    metrics[seed % 25] = np.nan
    theirs = torch.optim.lr_scheduler.ReduceLROnPlateau(two_groups(torch.optim, torch.tensor), **options)
    assert rates(ReduceLROnPlateau(two_groups(), **options), metrics) == rates(theirs, metrics)


@pytest.mark.parametrize("mode", ["min", "max"])
def test_a_flat_negative_loss_is_a_plateau_too(mode):
    loss = -nn.Parameter(2.0)
    assert rates(ReduceLROnPlateau(two_groups(), mode, 0.5, patience=0), [loss, loss])[-1] == [0.05, 0.5]


@pytest.mark.parametrize("before", [0, 3])
def test_save_load_and_go_on(before, tmp_path):
    first, second = (ReduceLROnPlateau(two_groups(), patience=patience) for patience in (2, 9))
    rates(first, [1.0] * before)
    tn.save(first.state_dict(), tmp_path / "schedule")
    second.load_state_dict(tn.load(tmp_path / "schedule"))
    assert rates(second, [1.0] * 5) == rates(first, [1.0] * 5)


@pytest.mark.parametrize("bad", [{"mode": "least"}, {"threshold_mode": "%"}, {"factor": 1}, {"min_lr": [0]}])
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        ReduceLROnPlateau(two_groups(), **bad)


def test_it_cannot_be_a_stage_of_a_sequence():
    opt = two_groups()
    with pytest.raises(ValueError, match="ReduceLROnPlateau separately"):
        SequentialLR(opt, [ReduceLROnPlateau(opt)], [])


def test_a_later_schedule_starts_from_the_lowered_rate():
    opt = two_groups()
    rates(ReduceLROnPlateau(opt, factor=0.5, patience=0), [1.0, 1.0])
    assert optim.lr_scheduler.LambdaLR(opt, lambda step: 1).get_last_lr() == [0.05, 0.5]
