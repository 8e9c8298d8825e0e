"""A verdict claims only what was compared."""

import math

import numpy as np
import pytest
from hypothesis import strategies as hs

import tinygrad_nn as tn
from tests.check.helpers import refusal, table, verdict, w
from tinygrad_nn import check

AGREE = "Right: your derivation, the engine and finite differences agree."
NESTED = {"a": 2.0, "W": [[1.0, 2.0], [3.0]], "p": {"c": 1.0}, "count": 3}


def total(a, W, p, count):
    return a + W[0][0] + W[0][1] + W[1][0] + p["c"] + count


@pytest.mark.parametrize(
    ("gradients", "compared", "others"),
    [
        ({"a": 1.0}, "a", "W[0][0], W[0][1], W[1][0] and c"),
        ({"a": 1.0, "W": None, "c": None}, "a", "W[0][0], W[0][1], W[1][0] and c"),
        ((None, None, {"c": 1.0}), "c", "a, W[0][0], W[0][1] and W[1][0]"),
        ([None, [[None, 1.0], None], {"c": None}], "W[0][1]", "a, W[0][0], W[1][0] and c"),
    ],
)
def test_the_verdict_lists_the_float_inputs_that_were_left_out(gradients, compared, others):
    report = table(total, lambda **_: gradients, **NESTED)
    assert report.ok
    assert report.verdict() == f"{AGREE} Compared: {compared}. Not compared: {others}."


def test_a_complete_derivation_needs_no_list():
    assert table(total, lambda **_: (1.0, [[1.0, 1.0], [1.0]], {"c": 1.0}), **NESTED).verdict() == AGREE


@pytest.mark.parametrize("run", [check.compare, check.verify])
@pytest.mark.parametrize(
    "functions",
    [
        (lambda w: (w @ w, None),),
        (lambda w: [w @ w, None],),
        (lambda w: (w @ w, {"w": None}),),
        (lambda w: w @ w, lambda w: (w @ w, None)),
        (lambda w: w @ w, lambda w: (None,)),
    ],
)
def test_there_is_no_verdict_if_every_gradient_is_none(run, functions):
    assert "returned no gradients" in refusal(run, *functions, inputs={"w": w})


def test_a_gradient_that_is_none_in_only_some_cases_is_listed():
    inputs = hs.sampled_from([{"W": [1.0], "x": w}, {"W": [1.0, 2.0], "x": np.zeros(3)}])
    report = verdict(lambda W, x: sum(W) + x @ x, lambda W, x: ([1.0, None][: len(W)], 2 * x), inputs)
    assert report.left_out == ["W[1]"]


@pytest.mark.parametrize("x", [np.zeros(0), np.zeros(3), np.zeros(200)])
def test_a_check_that_compared_nothing_is_not_ok(x):
    report = check.compare(lambda x: np.abs(x).sum(), lambda x: x + 5, inputs={"x": x})
    assert (report.ok, bool(report), report.wrong, report.diagnosis) == (False, False, [], None)
    assert report.verdict() == "Nothing could be compared at this point."
    assert "solid #d9a400" in report._repr_html_()
    assert refusal(check.gradcheck, np.abs, x).startswith("Nothing was compared: absolute is not smooth")


def test_a_gradient_that_was_skipped_is_listed_as_not_compared():
    report = table(lambda a, b: a * a + abs(b), lambda a, b: (2 * a, 5.0), a=1.0, b=0.0)
    assert report.verdict() == f"{AGREE} Compared: a. Not compared: b."


def among_kinks():
    x = np.zeros(300)
    x[[0, 7]] = 1
    return x


@pytest.mark.parametrize("cost", [lambda x: np.abs(x).sum(), lambda x: math.fsum(np.abs(x).tolist())])
@pytest.mark.parametrize("error", [0, 0.01])
def test_one_wrong_entry_is_found_among_many_kinks(cost, error):
    hand = np.linspace(-1, 1, 300)  # each is a subgradient at 0
    hand[[0, 7]] = 1, 1 + error
    report = table(cost, lambda x: hand, x=among_kinks())
    assert (report.ok, report.wrong) == (error == 0, ["x"] * (error != 0))


def test_gradcheck_finds_one_wrong_entry_among_many_kinks():
    @tn.op(x=lambda g, x: g * np.sign(x) * (np.arange(300) != 7))
    def magnitude(x):
        return np.abs(x)

    with pytest.raises(check.GradientError):
        check.gradcheck(magnitude, among_kinks())
