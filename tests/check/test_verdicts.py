"""Which value a gradient means, which convention δ follows, how far it may be off, and what is said."""

import math

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.check.helpers import INPUTS, W, X, case, gradients, refusal, slope, squares, table, unplaced, w
from tinygrad_nn import check
from tinygrad_nn.check import comparison
from tinygrad_nn.check.case import Case
from tinygrad_nn.check.differences import EPSILON
from tinygrad_nn.check.gradients import GUARDS, Gradients, distance, divisors
from tinygrad_nn.check.problem import Problem
from tinygrad_nn.check.replay import number
from tinygrad_nn.check.verdict import PER_EXAMPLE, judged

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")


def test_distance_is_relative_to_the_largest_true_entry():
    assert distance(np.array([1.0, -3]), np.array([2.0, -4])) == 0.25
    assert distance(w, w[:2]) == math.inf
    assert distance(w * np.nan, w) > 1e300
    assert distance(w[:0], w[:0]) == distance(0 * w, 0 * w) == 0
    assert distance(1e-200 * w, 0 * w) > 1e99


@pytest.mark.parametrize(
    ("x", "found"), [(2, 2), (np.float32(2), 2), (np.full((1, 1), 2), 2), (w, None), ("2", None)]
)
def test_a_number_among_a_steps_arguments(x, found):
    assert number(x) == found


@pytest.mark.parametrize(
    ("cost", "found"),
    [
        (lambda X: np.mean(X), {5, 3, 15}),
        (lambda X: np.sum(X.mean(axis=0)), {5}),
        (lambda X: np.sum(X) / -14, {14, 7}),
        (lambda X: np.sum(X) / 2, {2, 1}),
        (lambda X: -1 / 49 * np.sum(X * 0), {49}),
        (lambda X: np.sum(X / X) / 2.5 * 3 / 1 / 1e12, set()),
    ],
)
def test_the_whole_numbers_by_which_a_cost_divides(cost, found):
    assert divisors(case(cost, X=X).replay) == found


def dividing_by(*counts):
    def cost(W, X, more=None):
        z = X @ W
        return np.sum([np.sum(z) / count for count in counts])

    return cost


@pytest.mark.parametrize(
    ("counts", "more", "delta", "factors"),
    [
        ([5], None, (5, 2), [1, 5]),
        ([7], None, (5, 2), [1]),
        ([5, 3], None, (10,), [1, 5]),  # 3 is a layer's width
        ([3], None, (10,), [1, 3]),
        ([2], None, (10,), [1, 2]),
        ([5, 7], np.ones(7), (5, 2), [1, 5]),  # δ has no axis of 7
        ([5, 7], np.ones(7), (10,), [1, 5, 7]),
        ([5, 7, 35], [0] * 7, (10,), [1, 5, 7, 35]),
    ],
)
def test_m_is_a_size_of_the_data_by_which_the_cost_divides(counts, more, delta, factors):
    found = gradients(dividing_by(*counts), lambda W: {"z": np.ones(delta), "W": W}, **INPUTS, more=more)
    assert found.factors == factors


def test_a_list_of_weights_is_no_count_of_examples():
    def cost(Ws, X):
        z = X * Ws[0] * Ws[1] * Ws[2] * Ws[3] * Ws[4] * Ws[5] * Ws[6]
        return np.sum(z) / 7

    assert gradients(cost, lambda Ws: {"z": w, "Ws": Ws}, Ws=[w] * 7, X=w).factors == [1]


def test_the_table_shows_delta_in_the_users_convention():
    report = table(squares, lambda W, X: {"W": slope(W, X), "z": X @ W}, **INPUTS)
    z, weights = report.rows
    assert (z.name, z.shape, z.is_delta, weights.shape, weights.is_delta) == (
        "z",
        (5, 2),
        True,
        (3, 2),
        False,
    )
    assert (z.engine, z.numeric) == pytest.approx((z.hand, z.hand))
    assert np.isclose(z.hand, X @ W).any()
    assert np.isclose(weights.hand, slope(W, X)).any()
    assert (report.delta_factor, report.notes) == (
        5,
        ["δ is the derivative of one example's cost: m times ∂J/∂z."],
    )
    assert report.inputs.keys() == INPUTS.keys()


@pytest.mark.parametrize(("times", "factor"), [(0.3, 1), (0.8, 5), (0, 1)])
def test_a_wrong_delta_is_shown_in_the_nearer_convention(times, factor):
    assert gradients(squares, lambda W, X: {"z": times * X @ W}, **INPUTS).factor == factor


def test_rows_come_nearest_the_cost_first_and_a_delta_before_a_weight():
    def cost(a, b, unused):
        z = a * 2
        return np.sum(z * b.T.T)

    names = ["unused", "a", "b", "z"]
    report = table(cost, lambda a: dict.fromkeys(names, w), a=w, b=w, unused=w)
    assert [row.name for row in report.rows] == names[::-1]


def test_a_variable_that_is_assigned_again_means_whichever_value_fits():
    def cost(W, X):
        z = X * 2
        z = z @ W
        z = z * 3
        return np.sum(z)

    def meant(delta):
        found = gradients(cost, lambda W: {"z": delta}, **INPUTS)
        return found.engine(found.claims[0])[0, 0], found.differs(found.claims[0])

    assert meant(np.full((5, 2), 3.0)) == (3, False)
    assert meant(np.full((5, 2), 1.0)) == (1, False)
    assert meant(np.full((5, 2), 3.001)) == (1, True)
    assert meant(np.ones((5, 3))) == (pytest.approx(3 * W[0].sum()), True)


def looped(W, X):
    total = 0
    for x in X:
        z = x @ W
        total += z @ z / 2
    return total


@pytest.mark.parametrize("rows", [2, 5])
@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_a_loops_deltas_may_be_rows_or_columns(rows, turn):
    report = table(looped, lambda W, X: {"z": turn(X @ W)}, W=W, X=X[:rows])
    assert (report.ok, report.rows[0].shape, report.rows[0].engine_ok) == (True, (rows, 2), True)


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_a_loops_wrong_deltas_are_read_the_way_their_shape_says(turn):
    found = gradients(looped, lambda W, X: {"z": turn(-X @ W)}, **INPUTS)
    np.testing.assert_allclose(found.hand(found.claims[0]), -X @ W)


def test_a_wrong_shape_fails_but_one_number_is_one_number():
    (row,) = table(squares, lambda W, X: slope(W, X).T, **INPUTS).rows
    assert (row.ok, row.hand_error, row.shape) == (False, math.inf, (3, 2))
    assert table(lambda s: s * s, lambda s: np.full((1, 1), 2 * s), s=3.0).ok
    assert not table(lambda s: s * s, lambda s: np.full(2, 2 * s), s=3.0).ok
    assert not table(lambda w: np.sum(w), lambda w: 1.0, w=w).ok
    assert (
        table(lambda w: np.sum(w), lambda w: w, w=w[:0]).verdict()
        == "Nothing could be compared at this point."
    )


def test_a_changed_input_fails_only_if_its_gradient_is_given():
    def cost(w):
        w *= 2
        return np.sum(w)

    assert table(cost, w=w).ok
    assert not table(cost, lambda w: np.full(3, 2.0), w=w).ok


@pytest.mark.parametrize("size", [1e-9, 1, 1e9])
@pytest.mark.parametrize(("error", "ok"), [(0.9e-7, True), (1.1e-7, False), (1e-3, False), (np.nan, False)])
def test_a_derivation_may_be_off_by_one_part_in_ten_million(size, error, ok):
    def by_hand(w):
        return size * w * [1, 1, 1 + error]

    assert table(lambda w: size * np.sum(w**2) / 2, by_hand, w=w).ok is ok
    found = gradients(lambda w: size * np.sum(w**2) / 2, by_hand, w=w)
    assert bool(found.differs(found.claims[0])) is not ok


@pytest.mark.parametrize(
    ("point", "difference", "ok"),
    [
        (w, 1e-10 * w, False),
        (w, 1e-10 * w * [0, 1, 1], True),  # two entries are a multiple of too much else
        (np.r_[w, 9], 1e-10 * np.r_[w, 0], False),
        (w, 1e-10 * w * [1, 1, 1.01], True),
        (w, 1e-13 * w, True),
    ],
)
def test_a_multiple_of_the_weights_is_no_rounding_error(point, difference, ok):
    assert table(lambda w: np.sum(w), lambda w: 1 + difference, w=point).ok is ok


@pytest.mark.parametrize(("error", "ok"), [(1e-6, True), (4e-6, False)])
def test_float32_results_are_allowed_their_own_rounding(error, ok):
    assert table(lambda w: 9 * np.sum(w), lambda w: np.float32([9, 9, 9 + 9 * error]), w=w).ok is ok


def test_a_gradient_that_cancels_is_allowed_the_rounding_of_what_cancelled():
    found = gradients(lambda w: np.sum((w - w) * 1e6), lambda w: 0 * w + 1e-13, w=w)
    assert found.largest_anywhere == 1e6
    assert 20 * EPSILON * 1e6 <= found.rounding_error(found.claims[0]) < 200 * EPSILON * 1e6
    assert not found.differs(found.claims[0])


def test_rounding_is_measured_where_a_unit_saturates():
    def cost(z):
        return -np.sum(np.log(1 - 1 / (1 + np.exp(-z))))

    found = gradients(cost, lambda z: 1 / (1 + np.exp(-z)), z=np.array([25.0, 1]))
    assert 1e-5 < found.rounding_error(found.claims[0]) <= 1e-3 + 1e-9 * found.largest_anywhere
    assert not table(cost, lambda z: 1.02 / (1 + np.exp(-z)), z=np.array([25.0, 1])).ok


def test_a_perturbation_that_breaks_a_tie_excuses_little():
    found = gradients(lambda w: np.sum(np.maximum(2 * w, 2 * w[::-1])), lambda w: w, w=np.ones(2))
    assert found.rounding_error(found.claims[0]) == pytest.approx(2e-3, rel=1e-4)


@pytest.mark.parametrize(
    ("cost", "by_hand", "ok"),
    [
        (lambda p: np.log(p + 1e-5).sum(), lambda p: 1 / p, True),
        (lambda p: np.log(1e-5 + p).sum(), lambda p: 1 / p, True),
        (lambda p: np.log(p + 2e-5).sum(), lambda p: 1 / p, False),
        (lambda p: np.log(p + -1e-5).sum(), lambda p: 1 / p, False),
        (lambda p: np.log(p - 1e-5).sum(), lambda p: 1 / p, False),
        (lambda p: np.log(p + 1e-5).sum(), lambda p: 1.00001 / p, False),
        (lambda p: (1 / (p + 1e-5)).sum(), lambda p: -1 / p**2, True),
        (lambda p: ((p + 1e-5) / p).sum(), lambda p: 0 * p, False),
        (lambda p: np.sqrt(p + 1e-5).sum(), lambda p: 0.5 / np.sqrt(p), False),
        (lambda p: np.log(p + 1e-6 * p[1]).sum(), lambda p: 1 / p, False),
        (lambda p: np.log(p).sum(), lambda p: 1 / (p + 1e-5), True),
        (lambda p: np.log(p + 1e-6).sum(), lambda p: 1 / (p + 1e-5), True),
    ],
)
def test_only_a_tiny_constant_under_a_log_or_in_a_divisor_is_a_guard(cost, by_hand, ok):
    report = table(cost, by_hand, p=np.array([1e-3, 0.5]))
    assert (report.ok, report.notes) == (ok, [GUARDS] * ok)


def test_guards_are_excused_for_deltas_too_and_noted_once():
    def cost(W, X):
        z = X * W
        return np.sum(np.log(z + 1e-5)) / len(X)

    X = np.full((5, 2), 0.01)
    report = table(cost, lambda W, X: {"z": 1 / (X * W), "W": 1 / W}, W=np.array([0.5, 2]), X=X)
    assert (report.ok, report.notes[1:]) == (True, [GUARDS])


def test_the_note_on_the_learning_rate_is_kept_beside_that_on_guards():
    problem = Problem(
        lambda p, q: np.sum(np.log(p + 1e-5)) + q @ q, lambda p, q: {"p": 0.1 / p, "q": 0.2 * q}
    )
    problem.has_factor = True
    report = judged(Gradients(Case(problem, {"p": np.array([1e-3, 0.5]), "q": np.array([1.0, 2, 3])})))
    assert report.ok
    assert report.notes[0].startswith("The gradients are multiplied by 0.1,")
    assert report.notes[1:] == [GUARDS]


def test_skipped_entries_are_explained():
    assert table(lambda x: np.abs(x).sum(), lambda x: np.sign(x), x=np.array([0.0, 0, 1])).notes == [
        "Skipped entries: 2. The cost is not smooth there (a kink, such as ReLU's at 0), "
        "or too coarse for finite differences."
    ]


def as_matrix(w):
    z = np.asmatrix(w)
    return (z * z.T).item()


def as_list(w):
    z = w * w
    return math.fsum(z.tolist()) + 0 * w[0]


def as_bytes(w):
    z = np.frombuffer(w.data.tobytes())
    return z @ z if type(w) is np.ndarray else {}[0]


ALONE = "Only finite differences were used"


@pytest.mark.parametrize(
    ("cost", "note"),
    [
        (
            as_matrix,
            "z = np.asmatrix(w)\nProducts of np.matrix cannot be recorded. "
            "Use plain arrays, with @ for the product.",
        ),
        (
            as_list,
            "return math.fsum(z.tolist()) + 0 * w[0]\nA value leaves the graph. "
            "Use NumPy's functions and operators on the arrays.",
        ),
        (as_bytes, "return z @ z if type(w) is np.ndarray else {}[0]\n0"),
    ],
)
def test_where_the_engine_cannot_follow_the_line_and_the_reason_are_given(cost, note):
    report = table(cost, lambda w: 2 * w, w=w)
    assert report.ok
    assert list(map(unplaced, report.notes)) == [
        f"The engine cannot follow the cost at HERE:\n    {note} {ALONE}."
    ]
    assert not table(cost, lambda w: w, w=w).ok
    report = table(cost, lambda w: {"dw": 2 * w, "z": w}, w=w)
    assert report.notes[0].endswith(f"{ALONE}, so δ for z is not checked.")
    assert [(row.name, row.shape, row.checked) for row in report.rows] == [
        ("w", (3,), True),
        ("z", (3,), False),
    ]
    assert refusal(table, cost, lambda w: {"z": w}, w=w).endswith(
        "is not checked.\nReturn the gradient of an input too, which needs no engine."
    )


def test_a_cost_that_ignores_its_inputs():
    assert table(lambda w: 1.0, lambda w: 0 * w, w=w).notes == [
        "The engine cannot follow the cost. A value leaves the graph. "
        f"Use NumPy's functions and operators on the arrays. {ALONE}."
    ]


def test_data_may_leave_the_graph():
    def cost(w, x):
        return np.sum(w) * math.fsum(x.tolist())

    report = table(cost, lambda w, x: np.full(3, x.sum()), w=w * [0, 1, 1], x=w)
    assert (report.ok, report.notes, report.rows[0].engine) == (True, [], 1.25)


def test_a_leak_is_found_at_zero_too():
    assert case(lambda w: np.sum(w) + math.fsum(w.tolist()), w=np.zeros(3)).replay is None


@tn.op(x=lambda g: g)
def twice(x):
    return 2 * x


def detached(w):
    v = tn.detach(w)
    return np.sum(twice(w) * v) / 2


def untracked(w):
    with tn.no_grad():
        v = w * w
    return np.sum(v + 0 * w)


def with_own_op(w):
    return np.sum(twice(w * w)) / 2


@pytest.mark.parametrize(
    ("cost", "cause"),
    [
        (detached, "a value is cut out of the graph, at HERE:\n    v = tn.detach(w)"),
        (untracked, "a value is cut out of the graph, at HERE:\n    v = w * w"),
        (
            with_own_op,
            "the op twice may have a wrong rule (try check.gradcheck on it), "
            "at HERE:\n    return np.sum(twice(w * w)) / 2",
        ),
    ],
)
def test_a_wrong_engine_is_explained(cost, cause):
    report = table(cost, lambda w: 2 * w, w=w)
    opening = "The engine disagrees with the finite differences, which gave the verdict"
    assert (report.ok, list(map(unplaced, report.notes))) == (True, [f"{opening}: {cause}"])


def test_kinks_that_cancel_mislead_only_the_engine():
    report = table(lambda x: x * (x > 0) + x * (x < 0), lambda x: 1.0, x=0.0)
    assert report.ok
    assert report.notes[0].endswith("verdict: a step inside the cost is not smooth at this point.")


def test_a_rule_that_raises_leaves_the_verdict_to_the_differences():
    @tn.op(x=lambda g: [][0])
    def same(x):
        return x + 0

    report = table(lambda w: np.sum(same(w)), lambda w: np.ones(3), w=w)
    assert (report.ok, report.rows[0].engine) == (True, None)
    assert unplaced(report.notes[0]).startswith("The engine cannot follow the cost at HERE:\n    @tn.op")
    assert "list index out of range" in report.notes[0]


def test_the_verdict_stands_if_the_diagnosis_fails(monkeypatch):
    monkeypatch.setattr(comparison, "diagnose", lambda *_: {}["k"])
    found = check.compare(lambda a, b: a * b, lambda a, b: (a, b), inputs={"a": 2.0, "b": 3.0}).diagnosis
    assert found == check.Diagnosis(
        "unknown", "The mistake enters at a.\nThe search for its name failed: KeyError('k')", "a"
    )


def test_numpys_warnings_are_silenced():
    def cost(w):
        return np.sum(np.where(w > 0, np.sqrt(w), 0))

    assert check.compare(cost, inputs={"w": w}).ok
    assert check.verify(cost, inputs={"w": w}, max_examples=1).ok
    assert check.gradcheck(cost, w).ok


def test_an_input_that_is_a_matrix():
    def cost(W, X):
        z = X * np.asarray(W)
        return z.sum()

    report = table(cost, lambda W, X: np.asarray(X.T * np.ones((5, 2))), W=W, X=np.asmatrix(X))
    assert report.ok
    assert "Products of np.matrix cannot be recorded" in report.notes[0]


def test_a_matrix_made_inside_the_cost_is_pointed_at():
    def cost(w):
        z = w * np.asmatrix([2.0, 2, 2]).T
        return z.sum()

    assert "z = w * np.asmatrix" in table(cost, lambda w: 2 + 0 * w, w=w).notes[0]


def test_a_leak_at_the_edge_of_the_domain_is_taken_for_a_real_one():
    assert case(lambda w: np.sum(w) + math.sqrt(2.25 - max(w.tolist())), w=w).replay is None


def test_a_local_named_as_the_gradient_does_not_hide_the_input_where_the_engine_cannot_follow():
    def cost(w):
        dw = 2 * w
        return math.fsum((w * w).tolist()), {"dw": dw}

    assert [(row.name, row.checked) for row in table(cost, w=w).rows] == [("w", True)]


def test_two_examples_are_enough_for_the_convention():
    report = table(squares, lambda W, X: {"z": X @ W}, W=W[:, :1], X=X[:2])
    assert (report.ok, report.notes) == (True, [PER_EXAMPLE])


def test_a_slice_of_the_parameters_has_no_delta_but_a_function_of_the_data_has():
    def cost(theta, X):
        part, scaled = theta[:3], X * 2
        return np.sum(scaled @ part) / len(X)

    found = gradients(cost, lambda X: {"part": w, "scaled": X, "theta": w}, theta=w, X=X)
    assert {claim.name for claim in found.claims if claim.per_example} == {"scaled"}


def test_the_convention_is_the_one_in_which_the_first_deltas_are_right():
    def cost(W, X):
        z = X @ W
        u = z * 2
        return np.sum(u) / len(X)

    ones = np.ones((5, 2))
    assert gradients(cost, lambda W: {"u": 0.9 * ones, "z": 0.4 * ones}, **INPUTS).factor == 1
    assert gradients(cost, lambda W: {"W": W}, **INPUTS).factor == 1


def test_of_two_values_the_one_that_fits_in_either_convention_is_meant():
    def cost(W, X):
        z = X @ W
        z = z * 3
        return np.sum(z) / len(X)

    assert table(cost, lambda W: {"z": np.full((5, 2), 3.0)}, **INPUTS).ok


def test_the_deltas_of_a_loop_of_two_turns_may_be_matrices_along_the_last_axis():
    def cost(W, X):
        total = 0
        for k in (1, 2):
            z = X @ W * k
            total += np.sum(z**2) / 2
        return total

    assert table(cost, lambda W, X: {"z": np.stack([X @ W, 2 * X @ W], axis=-1)}, **INPUTS).ok


def test_the_scale_of_a_check_is_the_engines_largest_entry_or_else_the_derivations():
    assert gradients(lambda w: w @ w, lambda w: 9 * w, w=w).overall == 4.5
    assert gradients(as_list, lambda w: 4 * w, w=w).overall == 9
    assert gradients(as_list, w=w).overall == 0


def test_every_divisor_counts_whatever_follows_it():
    assert divisors(case(lambda X: np.mean(X / 7) * (1 / 11), X=X).replay) == {7, 5, 3, 15, 11}


def test_a_gross_error_is_excused_by_no_rounding_and_a_cancelled_one_is():
    found = gradients(lambda w: np.sum((w - w) * 1e18), lambda w: 0 * w + 1, w=w)
    assert found.differs(found.claims[0])
    found = gradients(lambda w: np.sum((w - w) * 1e9) + 1e3, lambda w: 0 * w + 1e-6, w=w)
    assert not found.differs(found.claims[0])


def test_the_table_shows_a_guarded_gradient_with_the_sign_of_its_own_error():
    (row,) = table(lambda p: np.log(p + 1e-5), lambda p: (1 + 5e-8) / p, p=1e-3).rows
    assert row.hand - row.engine == pytest.approx(5e-5, rel=1e-3)


def test_tensors_among_the_inputs_are_passed_as_tensors():
    inputs = {"x": tn.Tensor(w)}
    made = case(lambda x: x.exp().sum(), lambda x: x.exp(), **inputs)
    assert (made.given, made.centre) == (inputs, pytest.approx(np.exp(w).sum()))


def test_a_recording_that_gives_another_value_is_not_used():
    assert case(lambda w: np.sum(w) * (2 if type(w) is tn.Tensor else 1), w=w).replay is None


def test_a_recording_that_leaks_only_data_is_kept_if_the_other_way_gives_none():
    def cost(w, x, n):
        return np.sum(w) * x.tolist()[0] * (1 if type(n) is np.ndarray else 2)

    assert case(cost, lambda w: w, w=w, x=w, n=np.arange(2)).replay is not None


@pytest.mark.parametrize(
    "view", [lambda b: b[::-1], lambda b: b.reshape(1, 3), lambda b: b.astype(np.float32)]
)
def test_a_view_takes_a_value_no_further_from_the_cost(view):
    report = table(lambda a, b: np.sum(a * view(b)), lambda a: {"b": w, "a": w}, a=w, b=w)
    assert [row.name for row in report.rows] == ["b", "a"]


def test_a_delta_is_never_held_to_a_penaltys_tolerance():
    assert table(squares, lambda W, X: {"z": X @ W / 5 * (1 + 5e-8)}, **INPUTS).ok


def test_the_note_quotes_the_innermost_line():
    (note,) = table(lambda w: detached(w) * 1, lambda w: 2 * w, w=w).notes
    assert note.endswith("v = tn.detach(w)")


def test_the_cache_may_come_before_an_upstream_gradient_of_any_name_or_alone():
    assert case(lambda w: (w * w, w), lambda cache, g: g * cache, w=w).dout is not None
    assert "must be a scalar" in refusal(case, lambda w: (w * w, w), lambda cache: cache, w=w)


def test_a_small_cost_has_a_small_rounding_error():
    assert case(lambda w: np.sum(w / 1024), w=w).rounding == EPSILON * 1.25 / 1024


def test_a_loop_of_two_turns_may_give_its_deltas_as_columns_even_if_they_are_wrong():
    found = gradients(looped, lambda W, X: {"z": -(X @ W).T}, W=X[:3], X=X[:2])
    np.testing.assert_allclose(found.hand(found.claims[0]), -X[:2] @ X[:3])
