"""Each tolerance and limit of a check, from both sides, and at zero."""

import math

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.check.helpers import W, X, case, gradients, table, w
from tinygrad_nn import check
from tinygrad_nn.check.differences import EPSILON, KINK, Section
from tinygrad_nn.check.gradients import GUARDS
from tinygrad_nn.check.judging import Judge, Surface
from tinygrad_nn.check.problem import Problem
from tinygrad_nn.check.search import cases
from tinygrad_nn.check.verification import Verification

st = check.strategies


@pytest.mark.parametrize(
    ("value", "gap", "is_used"),
    [(1.0, 0.5e-6, True), (1.0, 1.5e-6, False), (0.0, 0.5e-12, True), (0.0, 1.5e-12, False)],
)
def test_a_recording_must_give_the_costs_own_value(value, gap, is_used):
    def cost(s):
        return s + gap * isinstance(s, tn.Tensor)

    assert (case(cost, s=value).replay is not None) is is_used


@pytest.mark.parametrize("p", [0.0, 1e-6, 0.99])
def test_probing_a_leak_of_data_keeps_a_probability_in_its_domain(p):
    def cost(p, x):
        return np.sum(p**1.5 + np.log(1 - p)) * math.fsum(x.tolist())

    assert case(cost, lambda p: {"p": p}, p=np.full(100, p), x=w).replay is not None


def test_a_leak_of_data_is_harmless_where_the_cost_is_exactly_zero():
    def cost(w, x):
        return np.sum(w * math.fsum(x.tolist()))

    assert case(cost, lambda w: {"w": 0 * w}, w=w, x=np.zeros(2)).replay is not None


def slope_at_zero(f, rounding=EPSILON):
    return Section(f, f(0.0), rounding, 0.0).careful()


def test_a_cost_that_moves_in_steps_claims_no_finer_slope_than_they_allow():
    grain, widest_step = 5e-9, 1e-2
    found = slope_at_zero(lambda x: round(x / grain) * grain)
    assert found.value == pytest.approx(1)
    assert grain / widest_step < found.error < 1e-3


@pytest.mark.parametrize(("depth", "is_kink"), [(3e-6, True), (3e-8, False)])
def test_a_faint_corner_is_a_kink_unless_rounding_could_have_made_it(depth, is_kink):
    assert (slope_at_zero(lambda x: depth * abs(x), rounding=1e-10) is KINK) is is_kink


def test_a_small_jump_on_a_slope_is_a_kink():
    assert slope_at_zero(lambda x: x + 3e-5 * np.sign(x)) is KINK


def test_the_flat_side_of_a_nearby_corner_is_no_jump():
    found = slope_at_zero(lambda x: max(x - 2e-5, 0))
    assert abs(found.value) <= found.error < 1e-2


@pytest.mark.parametrize("offset", [0, 1e4])
@pytest.mark.parametrize("distance", [5e-3, 5e-4, 5e-5, 5e-6, 5e-7])
def test_a_rule_is_checked_on_the_flat_side_of_a_nearby_corner(distance, offset):
    @tn.op(x=lambda g: g)
    def unmasked_relu(x):
        return np.maximum(x, 0)

    x = np.array([-distance, 1.0])
    assert check.gradcheck(lambda x: tn.relu(x) + offset, x).skipped == 0
    with pytest.raises(check.GradientError):
        check.gradcheck(lambda x: unmasked_relu(x) + offset, x)


def test_a_cost_that_is_exactly_zero_has_a_zero_gradient_and_no_other():
    report = table(lambda w: np.sum(0 * w), lambda w: 0 * w, w=w)
    assert report.verdict() == "Right: your derivation, the engine and finite differences agree."
    assert not table(lambda w: np.sum(0 * w), lambda w: 1e-6 + 0 * w, w=w).ok


def row_of_a_constant(hand, engine, overall):
    row = check.Row("x", (1,))
    Judge(row, Surface(lambda x: 1.0, np.ones(1), 1.0, EPSILON), overall).judge(hand, engine)
    return row


def test_a_gradient_that_is_only_rounding_shows_a_small_error():
    row = row_of_a_constant(None, np.array([1e-17]), overall=1e-17)
    assert row.ok
    assert row.error < 1e-6


def test_an_error_in_a_zero_gradient_is_relative_to_the_largest_in_the_check():
    row = row_of_a_constant(np.array([2.0]), np.zeros(1), overall=8.0)
    assert (row.ok, row.error) == (False, 0.25)


def test_entries_on_kinks_add_nothing_to_the_error():
    assert check.gradcheck(lambda a, b: abs(a) + b, 0.0, 1.0).rows[0].error == 0


def test_gradcheck_takes_no_rounding_of_float32_for_a_kink():
    midway_between_floats = np.array([0.5 + 2.0**-18])
    assert check.gradcheck(lambda a: (a + 64).astype(np.float32), midway_between_floats).skipped == 0


def test_gradcheck_takes_no_rounding_of_a_large_result_for_a_kink():
    report = check.gradcheck(lambda a: np.sin(a).sum() + np.array([0, 1e6]), np.linspace(1, 2, 20))
    assert report.skipped == 0


@pytest.mark.parametrize(("lam", "ok"), [(0.6e-12, True), (1.6e-12, False)])
def test_a_penalty_is_missed_only_below_one_part_in_a_trillion(lam, ok):
    weights = np.array([1.0, -0.875, 0.75])
    lam = round(lam / (8 * EPSILON)) * 8 * EPSILON  # so that the sum below is exact
    assert table(lambda w: np.sum(w), lambda w: 1 + lam * w, w=weights).ok is ok


def test_a_delta_that_is_off_by_a_multiple_of_its_variable_keeps_the_usual_tolerance():
    def cost(w):
        z = 2 * w
        return np.sum(z)

    assert table(cost, lambda w: {"z": 1 + 1e-9 * w}, w=w).ok
    assert not table(cost, lambda w: {"w": 2 + 1e-9 * w}, w=w).ok


def test_cancellation_in_one_entry_excuses_no_gross_error_in_another():
    def cost(w):
        return np.sum((w[:2] - w[:2]) * 1e18) + w[2]

    found = gradients(cost, lambda w: np.array([0, 0, 1.5]), w=w)
    assert found.differs(found.claims[0])


def test_cancellation_is_allowed_for_in_an_array_of_two():
    found = gradients(lambda w: np.sum((w - w) * 1e6), lambda w: 0 * w + 1e-13, w=w[:2])
    assert not found.differs(found.claims[0])


@pytest.mark.parametrize("size", [1e-9, 1, 1e9])
def test_a_tie_excuses_no_error_of_half_a_percent_at_any_scale(size):
    def cost(w):
        return size * np.sum(np.maximum(2 * w, 2 * w[::-1]))

    found = gradients(cost, lambda w: size * np.array([2, 2.01]), w=np.ones(2))
    assert found.differs(found.claims[0])


def test_rounding_is_measured_with_moves_of_at_most_two_ulps_either_way():
    replay = case(lambda w: np.sum(-w), w=-np.ones(200)).replay
    shaken = replay.rounded_differently(0)[replay.steps[0]](-np.ones(200))
    assert (shaken.min(), shaken.max()) == (1 - 2 * EPSILON, 1 + 2 * EPSILON)


@pytest.mark.parametrize(("p", "ok"), [(1e-3, True), (1e-5, False)])
def test_a_guard_in_the_derivation_is_excused_unless_it_swamps_the_value(p, ok):
    assert table(lambda p: np.log(p), lambda p: 1 / (p + 1e-5), p=p).ok is ok


def test_a_guard_is_excused_where_the_gradient_is_zero_without_it():
    report = table(lambda p: p / (p + 1e-5), lambda p: 0.0, p=0.5)
    assert (report.ok, report.notes) == (True, [GUARDS])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("error", "ok"), [(0, True), (1e-4, False)])
def test_a_list_of_deltas_is_held_to_the_precision_of_its_floats(dtype, error, ok):
    def cost(W, X):
        total = 0
        for x in X:
            z = x @ W
            total += z @ z / 2
        return total

    def by_hand(W, X):
        return {"z": [x.astype(dtype) @ W.astype(dtype) * (1 + error) for x in X]}

    assert table(cost, by_hand, W=W, X=X).ok is ok


def test_verify_tries_twenty_cases_by_default():
    assert check.verify(lambda s: s * s, lambda s: 2 * s, inputs={"s": 3.0}).examples == 20


@pytest.mark.parametrize(("ops", "count"), [(2000, 5), (2001, 3)])
def test_a_cost_of_more_than_two_thousand_ops_is_redrawn_only_twice(ops, count):
    def cost(s):
        for _ in range(ops):
            s = -s
        return s

    assert len(list(Verification(Problem(cost, None), {"s": 1.0}, 5, 0).candidates())) == count


def test_inputs_of_a_fixed_shape_do_not_run_out_of_new_entries():
    assert len({case["s"] for case in cases(st.inputs(s=""), 60, seed=0)}) > 32
