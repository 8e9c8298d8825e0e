"""Finite differences, their estimate of their own error, and the verdict that is drawn from them."""

import math

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.check.helpers import refusal
from tinygrad_nn import check
from tinygrad_nn.check.differences import EPSILON, KINK, Section, plain, uneven_weights
from tinygrad_nn.check.judging import Judge, Surface, largest


def visited(x, **keywords):
    points = []
    check.numeric_grad(lambda x: points.append(float(x)) or 0.0, x, **keywords)
    return np.array(points) - x


@pytest.mark.parametrize(
    ("x", "keywords", "offsets"),
    [
        (0.5, {}, [-1e-5, 1e-5]),
        (-30.0, {}, [-3e-4, 3e-4]),
        (0.5, {"method": "forward"}, [0, 1e-8]),
        (0.5, {"method": "five-point"}, [-2e-3, -1e-3, 1e-3, 2e-3]),
        (30.0, {"eps": 2}, [-2, 2]),
    ],
)
def test_the_step_suits_the_method_and_the_entry(x, keywords, offsets):
    np.testing.assert_allclose(visited(x, **keywords), offsets, rtol=1e-6)


def test_numeric_grad_gives_the_function_the_kind_that_it_was_given():
    assert check.numeric_grad(lambda t: t.exp().sum(), tn.Tensor([0.0])) == pytest.approx([1])
    assert check.numeric_grad(lambda v: v @ v, [1, 2]).tolist() == pytest.approx([2, 4])
    found = check.numeric_grad(lambda p: p[0].sum() * p[1], [np.ones(2), 3.0])
    assert (found[0].tolist(), found[1]) == (pytest.approx([3, 3]), pytest.approx(2))


def test_numeric_grad_takes_the_cost_from_a_function_that_returns_its_gradient_too():
    assert check.numeric_grad(lambda v: (v @ v, 0 * v), np.ones(2)) == pytest.approx([2, 2])


def test_numeric_grad_says_what_it_refuses():
    with pytest.raises(
        ValueError, match=r"^method must be one of 'forward', 'central', 'five-point', not 'x'"
    ):
        check.numeric_grad(np.sum, 1.0, method="x")
    with pytest.raises(ValueError, match="positive number, not inf"):
        check.numeric_grad(np.sum, 1.0, math.inf)
    assert (
        refusal(check.numeric_grad, np.exp, np.ones(2))
        == "exp must return a scalar, but its result has shape (2,). Sum it."
    )


def test_plain_copies_are_float64_in_c_order():
    copy = plain(np.ones((2, 3), np.float32, order="F"))
    assert (copy.dtype, copy.flags.c_contiguous) == (np.float64, True)


def test_no_two_upstream_weights_coincide():
    weights = uneven_weights((20, 10))
    assert len(np.unique(np.abs(weights).round(6))) == 200
    assert 0.5 <= np.abs(weights).min() < 0.55 < 1.45 < np.abs(weights).max() <= 1.5
    np.testing.assert_allclose(weights[0, :3], [0.91421356, 1.15685425, -0.77207794])


def section(f, x, rounding=None):
    def at(distance):
        with np.errstate(all="ignore"):
            return float(f(np.float64(x + distance)))

    return Section(at, at(0), rounding or EPSILON * max(abs(at(0)), 1), abs(x))


@pytest.mark.parametrize(("x", "step"), [(0.5, 1e-5), (-20.0, 2e-4)])
def test_a_quick_slope_knows_its_rounding_error_and_its_bend(x, step):
    found = section(lambda x: x**2, x, rounding=1e-12).quick()
    assert found == pytest.approx((2 * x, 4e-12 / step, 2 * step), rel=1e-4, abs=0)
    assert section(abs, 0).quick().bend == 2


@pytest.mark.parametrize(
    ("f", "x", "true", "error"),
    [
        (np.exp, 1, math.e, 1e-9),
        (np.sin, 100, math.cos(100), 1e-8),
        (np.log, 1e-8, 1e8, 2e3),
        (np.log, 2e-3, 500, 1e-4),
        (np.sqrt, 1e-12, 5e5, 1e3),
        (abs, 1e-6, 1, 1e-6),
        (lambda x: np.sin(1e4 * x), 0, 1e4, 1e-2),
        (lambda x: x + 1e-6 * np.tanh(1e6 * x), 0, 2, 1e-3),  # large steps pass over the feature
        (lambda x: 1e8 + x**2, 1, 2, 1e-3),
        (lambda x: (1e8 + x**2) - 1e8, 1, 2, 1e-2),
        (lambda x: np.float32(x) ** 2, 0.7, 1.4, 1e-2),
        (lambda x: 3.0, 1, 0, 1e-10),
    ],
)
def test_a_careful_slope_is_within_its_own_small_error(f, x, true, error):
    found = section(f, x).careful()
    assert abs(found.value - true) <= found.error < error
    assert found.bend == 0


def test_a_careful_slope_extrapolates_and_adds_up_its_errors():
    found = section(lambda x: 1e4 * x**3, 0, rounding=1e-10).careful()
    assert abs(found.value) < 1e-15
    assert found.error == pytest.approx(4 * 4 * 1e-10 / 1e-3, rel=1e-6)


@pytest.mark.parametrize(
    ("position", "first", "last"),
    [(0, -2, -9), (0.5, -2, -9), (1e-4, -2, -9), (100, 0, -7), (3e-6, -2, -11), (1e-30, -2, -20)],
)
def test_the_ladder_of_steps_goes_below_a_tiny_entry(position, first, last):
    steps = []
    Section(lambda step: steps.append(step) or 0.0, 0.0, EPSILON, position).careful()
    np.testing.assert_allclose(steps[::2], 10.0 ** np.arange(first, last - 1, -1))


@pytest.mark.parametrize(
    "f",
    [
        abs,
        lambda x: max(x, 0) + 50 * x**2,
        lambda x: 1e-6 * abs(x) + 1,
        lambda x: abs(x) if abs(x) < 2e-7 else 1.0,
        np.sign,
        lambda x: x + 1e-4 * np.sign(x),
        np.sqrt,
        lambda x: x if abs(x) < 2e-8 else math.nan,
    ],
)
def test_corners_jumps_and_the_edges_of_a_domain_are_kinks(f):
    assert section(f, 0).careful() is KINK


def test_three_steps_inside_the_domain_are_enough():
    assert section(lambda x: x if abs(x) < 2e-7 else math.nan, 0).careful().value == pytest.approx(1)


def test_the_largest_entry_is_finite():
    assert (largest(np.array([-3, np.inf, np.nan, 2])), largest(np.array([]))) == (3, 0)


def judge(f, x, hand=None, engine=None, allowed=1e-7, overall=1.0, rounding=1e-15):
    calls, x = [], np.array(x, float)
    row = check.Row("x", x.shape)
    surface = Surface(lambda x: calls.append(x) or float(f(x)), x, float(f(x)), rounding)
    arrays = [None if g is None else np.array(g, float) for g in (hand, engine)]
    with np.errstate(all="ignore"):
        Judge(row, surface, overall).judge(*arrays, allowed)
    return row, len(calls)


def half_square(x):
    return np.sum(x**2) / 2


def test_a_right_gradient_costs_two_calls_an_entry_or_a_direction():
    for size, calls, directions in [(3, 6, 0), (64, 128, 0), (65, 18, 8)]:
        x = np.linspace(1, 2, size)
        row, made = judge(np.sum, x, np.ones(size), np.ones(size), rounding=1e-13)
        assert (row.ok, row.checked, row.skipped, row.directions, made) == (True, True, 0, directions, calls)


def test_directions_have_unit_length_and_either_sign():
    probes = Judge(check.Row("x", ()), Surface(np.sum, np.zeros((9, 9)), 0.0, 1e-15), 1.0).probes
    assert [np.linalg.norm(probe) for probe in probes] == pytest.approx([1] * 8)
    assert abs(np.mean(np.sign(probes))) < 0.1


def test_the_row_shows_the_worst_entry():
    row, _ = judge(half_square, [1, 4, 2], hand=[1.1, 4, 3], engine=[1, 4, 2])
    assert (row.ok, row.engine_ok, row.hand, row.engine, row.hand_error) == (False, True, 3, 2, 0.25)
    assert row.numeric == pytest.approx(2)
    row, _ = judge(half_square, [1, 4, 2], hand=[1, 4, 2.004], engine=[1, 4, 2], allowed=0.01)
    assert (row.ok, row.hand, row.hand_error) == (True, 2.004, pytest.approx(1e-3))
    row, _ = judge(half_square, [1, 4, 2], engine=[1, 1, 2.5])
    assert (row.ok, row.engine_ok, row.hand, row.engine) == (False, False, None, 1)
    assert (row.numeric, row.engine_error) == pytest.approx((4, 0.75))


def test_the_worst_entry_of_a_large_gradient_is_shown_too():
    x = np.linspace(1, 2, 100)
    row, _ = judge(half_square, x, hand=x + np.linspace(0, 1, 100), engine=x)
    assert (row.ok, row.hand, row.engine, row.hand_error) == (False, 3, 2, 0.5)
    assert row.numeric == pytest.approx(2)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize(("who", "limit"), [("engine", 1e-6), ("hand", 1e-7)])
def test_the_tolerances_are_relative(scale, who, limit):
    def passes(error):
        given = {who: scale * np.array([1, 2 * (1 + error)])}
        return judge(
            lambda x: scale * half_square(x), [1, 2], **given, overall=scale, rounding=scale * 1e-15
        )[0].ok

    assert passes(0.8 * limit)
    assert not passes(1.2 * limit)


def test_the_differences_decide_where_the_engine_is_wrong_or_not_finite():
    for engine in ([1, 3], [1, np.nan]):
        row, _ = judge(half_square, [1, 2], hand=[1, 2], engine=engine)
        assert (row.ok, row.engine_ok) == (True, False)
        assert not judge(half_square, [1, 2], hand=engine, engine=engine)[0].ok
    row, _ = judge(lambda x: np.abs(x).sum(), [0, 2], hand=[5, 1], engine=[np.nan, 1])
    assert (row.ok, row.engine_ok, row.skipped, row.hand) == (True, True, 1, 1)


def test_a_zero_gradient_is_measured_against_the_others():
    row, _ = judge(lambda x: 0.0, [1, 2], hand=[0, 0.5], engine=[0, 0], overall=4.0)
    assert (row.ok, row.hand_error, row.engine_error) == (False, 0.125, 0)
    row, _ = judge(lambda x: 0.0, [1, 2], hand=[0, 1e-9], engine=[0, 0], allowed=1e-6, overall=4.0)
    assert (row.ok, row.hand_error) == (True, pytest.approx(1e-10, abs=0))
    row, _ = judge(lambda x: 0.0, [1, 2], hand=[0, 3], engine=[0, 0], allowed=0, overall=0.0)
    assert (row.ok, row.hand_error) == (False, 3)
    row, _ = judge(lambda x: 0.0, [1.0], engine=[1e-11], overall=4.0)
    assert (row.ok, row.engine_error) == (True, pytest.approx(2.5e-12, abs=0))
    assert judge(lambda x: 0.0, [1.0], engine=[3e-12], overall=4.0, rounding=0)[0].ok
    assert not judge(lambda x: 0.0, [1.0], engine=[5e-12], overall=4.0, rounding=0)[0].ok


def test_a_wrong_slope_that_lies_midway_across_a_kink_is_no_agreement():
    row, _ = judge(lambda x: np.abs(x).sum(), [0.0], hand=[0.0])
    assert (row.ok, row.checked, row.skipped, row.hand, row.numeric) == (True, False, 1, None, None)


def test_a_blurred_slope_decides_nothing_without_the_engine():
    for rounding, checked in [(1e-7, True), (1e-6, False)]:
        row, _ = judge(half_square, [1.0], hand=[1.0], rounding=rounding)
        assert (row.ok, row.checked) == (True, checked)
    assert judge(half_square, [1.0], hand=[1.0], engine=[1.0], rounding=1e-3)[0].checked
    row, _ = judge(half_square, [1.0], hand=[9.0], rounding=1e-6)
    assert (row.ok, row.checked) == (False, True)


def test_a_step_out_of_the_domain_is_no_error():
    assert judge(lambda x: math.log(x[0]), [1e-6], hand=[1e6], overall=1e6)[0].ok


@pytest.mark.parametrize("kinks", [1, 70])
def test_kinks_in_a_large_array_excuse_no_smooth_entry(kinks):
    x = np.r_[np.zeros(kinks), np.linspace(1, 2, 70)]
    engine, hand = np.sign(x), np.ones(len(x))
    row, _ = judge(lambda x: np.abs(x).sum(), x, hand, engine)
    assert (row.ok, row.checked, row.skipped, row.hand_error) == (True, True, kinks, 0)
    hand[-1] = 1.001
    row, _ = judge(lambda x: np.abs(x).sum(), x, hand, engine)
    assert (row.ok, row.hand) == (False, 1.001)
    assert not judge(lambda x: np.abs(x).sum(), x, hand)[0].ok


def test_a_steep_ramp_is_no_jump():
    assert section(lambda x: np.tanh(7e8 * x), 0).careful() is not KINK


def test_an_entry_just_beside_a_kink_is_looked_at_closely():
    row, _ = judge(lambda x: np.abs(x).sum(), [5e-6], hand=[0.5])
    assert (row.ok, row.numeric) == (False, pytest.approx(1))


def test_a_large_array_with_a_kink_is_tried_entry_by_entry_and_a_smooth_one_is_not():
    x = np.r_[0, np.ones(99)]
    row, _ = judge(lambda x: np.abs(x).sum(), x, hand=np.sign(x))
    assert (row.checked, row.skipped, row.error) == (True, 1, pytest.approx(0, abs=1e-6))
    assert judge(half_square, x, hand=x, rounding=1e-14)[1] < 64
