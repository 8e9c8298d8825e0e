"""Which cases `verify` tries, and what it makes of them."""

import numpy as np
import pytest
from hypothesis import configuration, settings
from hypothesis import strategies as hs

import tinygrad_nn as tn
from tests.check.helpers import INPUTS, W, X, case, refusal, slope, squares, unplaced, verdict, w
from tinygrad_nn import check
from tinygrad_nn.check import comparison, search, verification
from tinygrad_nn.check.redrawing import is_confined, redrawn

st = check.strategies


@pytest.fixture(autouse=True)
def no_diagnosis(monkeypatch):
    monkeypatch.setattr(comparison, "diagnose", lambda *_: check.Diagnosis("unknown", "Wrong."))


@pytest.fixture
def drawing(monkeypatch):
    """Gives `verify` a strategy that draws just these cases, in order, and shrinks to none."""

    def strategy(*cases):
        monkeypatch.setattr(verification, "cases", lambda *_: list(cases))
        monkeypatch.setattr(verification, "shrink", lambda strategy, fails, known, seed: known)
        return hs.nothing()

    return strategy


@pytest.mark.parametrize(
    ("x", "reach"),
    [
        (np.zeros(2), 0.5),
        (np.zeros((400, 1)), 0.05),
        (-1.5 * np.ones(2), 0.75),
        (np.full(2, -9.0), 1),
        (0.0, 0.5),
    ],
)
def test_weights_are_redrawn_within_a_reach_that_suits_their_size(x, reach):
    made = case(lambda x, y: np.sum(x) * y, lambda x: x, x=x, y=2.0)
    draws = [redrawn(made, seed) for seed in range(60)]
    moves = np.array([draw["x"] - x for draw in draws]) / reach
    assert -1 <= moves.min() < -0.9 < 0.9 < moves.max() <= 1
    assert (type(draws[0]["x"]), draws[0]["y"]) == (type(x), 2)
    assert np.array_equal(redrawn(made, 0)["x"], draws[0]["x"])


def test_confined_values_move_up_to_half_way_towards_their_mean():
    made = case(lambda p: np.sum(np.log(p)), p=np.tile([1e-9, 8], 2000))
    small, large = redrawn(made, 0)["p"].reshape(-1, 2).T
    assert (small.min(), small.max(), large.min(), large.max()) == pytest.approx((0, 2, 5, 8), abs=0.1)
    assert redrawn(case(lambda p: np.sum(np.log(p)), p=w[:0]), 0)["p"].size == 0


PARTIAL = [np.log, np.log1p, np.log2, np.log10, np.sqrt, np.reciprocal, np.arcsin, np.arccos, np.arctanh]


@pytest.mark.parametrize(
    ("f", "confined"),
    [
        *[(f, True) for f in PARTIAL],
        (lambda p: tn.xlogy(2.0, p), True),
        (lambda p: p**0.5, True),
        (lambda p: p**-1, True),
        (lambda p: 1 / p, True),
        (lambda p: np.log(np.minimum(np.maximum(-(0 - p * 2 / 3), 0), 1).clip(0, 1) + 1), True),
        (lambda p: np.array(p.tolist()), True),
        (lambda p: p**2 + p**0, False),
        (lambda p: p / 2, False),
        (lambda p: np.log(np.exp(p)), False),
    ],
)
def test_a_positive_input_stays_so_if_it_reaches_an_op_with_a_domain(f, confined):
    assert is_confined(case(lambda p: np.sum(f(p)), p=np.array([0.25, 0.5])), ("p",)) is confined


def test_an_input_with_a_zero_is_not_confined():
    assert not is_confined(case(lambda p: np.sum(np.log1p(p)), p=np.array([0.0, 0.5])), ("p",))


def points_tried(**keywords):
    seen = []
    check.verify(lambda s: s * s, lambda s: seen.append(s) or 2 * s, inputs={"s": 3.0}, **keywords)
    return seen


def test_an_example_is_tried_first_and_each_seed_has_its_own_cases():
    points = points_tried()
    assert (points[0], len(set(points))) == (3, 20)
    assert points_tried(max_examples=3, seed=0) == points[:3]
    runs = [points_tried(max_examples=3, seed=seed)[1:] for seed in range(3)]
    assert len(set(np.ravel(runs))) == 6
    assert points_tried(max_examples=1) == [3]
    with pytest.raises(ValueError, match=r"^max_examples must be at least 1, not 0\.$"):
        points_tried(max_examples=0)


def test_each_case_has_its_own_random_numbers_which_the_seed_fixes():
    def masks(seed):
        seen = []
        verdict(lambda s: s, lambda s: seen.append(np.random.rand()) or 1.0, {"s": 1.0}, seed=seed)
        return seen

    np.random.seed(7)
    assert len(set(masks(0))) == 5
    assert masks(1)[:4] == masks(0)[1:]
    assert np.random.rand() == np.random.RandomState(7).rand()


@pytest.mark.parametrize(("size", "long", "examples"), [(10_000, 1, 5), (10_001, 1, 3), (1, 0, 3)])
def test_a_large_example_or_a_long_cost_is_redrawn_twice(monkeypatch, size, long, examples):
    monkeypatch.setattr(verification, "LONG", long)
    assert verdict(lambda x: x.sum(), lambda x: 1 + 0 * x, {"x": np.zeros(size)}).examples == examples


def test_a_pass_reports_the_worst_error_and_the_notes_of_any_case(drawing):
    cases = drawing({"s": 1.0}, {"s": 1e-3}, {"s": 2.0})
    report = verdict(lambda s: np.log(s + 1e-9), lambda s: (1 + 5e-8 * (s == 2)) / s, cases)
    assert (report.examples, report.inputs, report.smallest) == (3, {"s": 1}, None)
    assert report.error == pytest.approx(5e-8, rel=0.1)
    assert 0 < report.rows[0].engine_error < 1e-6
    assert [note[:18] for note in report.notes] == ["The tiny constants"]


def test_a_failure_reports_the_case_that_failed(drawing):
    cases = drawing({"w": np.ones(2)}, {"w": w}, {"w": 2 * w})
    report = verdict(lambda w: w @ w, lambda w: 2 * w**2, cases)
    assert (report.examples, report.sizes, report.notes) == (2, "w 3", [])
    assert report.smallest["w"] is w
    report = verdict(squares, lambda W, X: -slope(W, X))
    assert (report.examples, report.sizes, report.smallest) == (1, None, INPUTS)


@pytest.mark.parametrize(("bad", "passes"), [(1, True), (3, True), (4, False)])
def test_a_cost_may_refuse_up_to_three_cases_in_four(drawing, bad, passes):
    def cost(s):
        return np.log(s)

    cases = drawing({"s": -1.0}, {"s": 1.0}, *[{"s": 0.0}] * (bad - 1))
    if passes:
        (note,) = verdict(cost, None, cases).notes
        assert unplaced(note).startswith(
            f"Cases that could not be checked: {bad}. The result of cost (HERE) is NaN."
        )
    else:
        assert refusal(verdict, cost, None, cases).startswith("The result of cost (HERE) is NaN.")


def test_an_example_passes_even_if_no_redraw_is_in_the_domain():
    report = verdict(lambda s: s + 0 * np.log(1e-3 - abs(s)), None, {"s": 0.0})
    assert (report.ok, report.examples) == (True, 1)


def test_nothing_but_kinks_is_no_pass(drawing):
    message = refusal(verdict, lambda s: abs(s), lambda s: 5.0, drawing({"s": 0.0}))
    assert message == "lambda (HERE) is not smooth at any of these inputs. Give other inputs."
    assert refusal(verdict, squares, slope, [W, X]) == (
        "inputs must be a dict, or a strategy such as st.inputs(W='k n'), not <class 'list'>."
    )


def needs_a_square(X):
    return np.ones(X.shape) * (X.T * 0 + 1)


def test_a_derivation_that_raises_on_unequal_sizes_is_wrong(drawing):
    oblongs = [{"X": X}] + [{"X": W}] * 4
    report = verdict(lambda X: X.sum(), needs_a_square, drawing(*oblongs, {"X": X[:3]}))
    assert (report.wrong, report.diagnosis.kind, report.smallest) == (["X"], "shape", {"X": X})
    assert unplaced(report.diagnosis.text).startswith(
        "Your derivation is right only where some sizes happen to be equal. "
        "With X 5×3, needs_a_square raised ValueError at HERE"
    )
    report = verdict(lambda X: 2 * X.sum(), needs_a_square, drawing(*oblongs, {"X": X[:3]}))
    assert report.notes[0].startswith("With X 5×3, needs_a_square raised")


def test_any_other_error_in_the_derivation_leaves_no_verdict(drawing):
    with pytest.raises(check.CheckError, match=r"^With other inputs, <lambda> raised KeyError") as caught:
        verdict(lambda s: s, lambda s: {1: 1.0}[s], drawing({"s": 1.0}, {"s": 2.0}))
    assert isinstance(caught.value.__cause__, KeyError)
    assert "IndexError" in refusal(verdict, lambda s: s, lambda s: [1.0][int(s != 1)], {"s": 1.0})


def changes_b(a, b):
    b *= 1 + (len(b) == 2)
    return b * 0 + 1, b * 0 + 1


@pytest.mark.parametrize(
    ("cost", "by_hand", "wrong", "engine_ok", "fails"),
    [
        (lambda a, b: a @ b, lambda a, b: (b, b), "b", True, True),
        (lambda a, b: a @ b, lambda a, b: (b, b), "a", True, False),
        (lambda a, b: a @ b, lambda a, b: (b, b), "c", True, True),
        (lambda a, b: a @ b, lambda a, b: [][0], "b", True, False),
        (lambda a, b: np.sum(a + b), changes_b, "b", True, True),
        (lambda a, b: np.sum((a * b).tolist()), lambda a, b: (b, b), "a", True, True),
        (lambda a, b: a @ tn.detach(b), lambda a, b: (b, a), "b", False, False),
    ],
)
def test_a_smaller_case_must_fail_in_the_same_place(cost, by_hand, wrong, engine_ok, fails):
    run = verification.Verification(verification.Problem(cost, by_hand), {}, 1, 0)
    original = check.Report([check.Row(wrong, (), ok=False, engine_ok=engine_ok)])
    assert run.fails({"a": w[:2], "b": w[1:]}, original) is fails


def test_sizes_are_told_by_letter_or_else_by_shape():
    assert search.sizes_of(search.Example({"X": X}, {"m": 5, "n": 3})) == "m=5, n=3"
    assert search.sizes_of(search.Example({"p": {"W": W}, "s": 1.0, "w": [w]}, {})) == "W 3×2, w[0] 3"
    assert search.sizes_of(w) == "x 3"
    assert search.total_size({"W": W, "X": X, "s": 1.0}) == 21


def test_the_cases_in_which_least_coincides_come_first():
    ordered = [
        {"a": w, "b": X},
        {"a": w, "b": np.arange(21.0).reshape(7, 3)},
        {"a": w, "b": W},
        {"a": w, "b": 0.0},
    ]
    assert [search.variety(inputs) for inputs in ordered] == [
        (4, True, -18),
        (4, True, -24),
        (4, False, -9),
        (2, True, -3),
    ]
    assert search.variety({"a": np.ones(3), "b": 2.0})[0] == 2
    assert search.variety(search.Example({"a": 0 * w}, {"m": 2, "n": 4})) == (2, False, -3)


def test_cases_are_counted_and_seeded():
    numbers = hs.integers(0, 10**9)
    assert len(search.cases(numbers, 4, 0)) == 4
    assert search.cases(numbers, 4, 0) == search.cases(numbers, 4, 0) != search.cases(numbers, 4, 1)


def test_shrinking_finds_the_smallest_and_gives_up_in_time(monkeypatch, capsys):
    arrays = hs.integers(1, 50).map(lambda n: {"x": np.ones(n)})
    known = {"x": np.ones(99)}
    assert search.shrink(arrays, lambda case: len(case["x"]) >= 7, known, 0)["x"].size == 7
    assert (search.SHRINKING.get(), capsys.readouterr().out) == (False, "")
    tries = []
    monkeypatch.setattr(search, "MOST_SHRINKS", 3)
    search.shrink(arrays, lambda case: tries.append(search.SHRINKING.get()) or len(case["x"]) > 1, known, 0)
    assert tries == [True] * 3
    assert search.shrink(arrays, lambda case: False, known, 0) is known


def test_any_spread_of_entries_counts_as_variety():
    assert [search.variety({"a": x})[0] for x in (np.ones(3), w / 100, np.ones(1))] == [1, 2, 2]


def test_hypothesis_has_no_deadline_and_writes_no_folder(tmp_path):
    seen, home = [], configuration.storage_directory(intent_to_write=False)
    configuration.set_hypothesis_home_dir(tmp_path / "home")
    try:
        search.explore(hs.just(0), lambda _: seen.append((settings.default, str(where()))), 1, 0, False)
    finally:
        configuration.set_hypothesis_home_dir(getattr(home, "path", home))
    assert (seen[0][0].deadline, seen[0][0].database) == (None, None)
    assert str(tmp_path) not in seen[0][1]
    assert not list(tmp_path.iterdir())


def where():
    storage = configuration.storage_directory(intent_to_write=False)
    return getattr(storage, "path", storage)


@pytest.mark.parametrize(
    "run", [lambda: check.verify(squares, lambda W: W, inputs=INPUTS), lambda: check.gradcheck(tn.detach, w)]
)
def test_pytest_shows_the_report_and_not_our_function(run):
    with pytest.raises(check.GradientError) as caught:
        run()
    assert caught.traceback[-1].ishidden(caught)


def test_a_nearer_redraw_goes_a_share_of_the_way():
    made = case(squares, slope, **INPUTS)
    np.testing.assert_allclose(redrawn(made, 0, 0.75)["W"] - W, (redrawn(made, 0)["W"] - W) / 4)
