import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as hs

from tinygrad_nn import check
from tinygrad_nn.check.search import SHRINKING, cases, shrink

st = check.strategies
inputs = st.inputs(W="k n+1", b="k", X="m n", Y=st.one_hot("m k"), y=st.labels("m", "k"), lam=st.positive())


@given(inputs)
def test_draws_fit_together_and_hide_nothing(case):
    (m, n), k = case["X"].shape, len(case["b"])
    assert m >= 3
    assert (case["W"].shape, case["Y"].shape) == ((k, n + 1), (m, k))
    assert (case["Y"].sum(axis=1) == 1).all()
    assert 0 <= case["y"].min() < case["y"].max() < k
    assert 0.09 < np.abs(case["b"]).min() <= np.abs(case["b"]).max() < 1.2
    assert 0.5 <= case["lam"] <= 2


@pytest.mark.parametrize("seed", range(5))
def test_a_default_run_has_unequal_sizes_first_and_a_square_case(seed):
    kinds = [len(set(case.sizes.values())) for case in cases(inputs, 20, seed)]
    assert (kinds[0], min(kinds)) == (3, 1)


@given(st.networks((1, 5)), st.networks(2, bias_column=True, lam=None, rho=hs.floats(0.1, 0.2)))
def test_networks(net, folded):
    a = net["X"]
    for W, b in zip(net["W"], net["b"], strict=True):
        a = a @ W.T + b
    assert a.shape == net["Y"].shape
    assert list(folded) == ["Theta", "X", "Y", "rho"]
    assert folded["Theta"][1].shape[1] == len(folded["Theta"][0]) + 1


@given(st.inputs(x=st.array("m 2", elements=hs.sampled_from([1.0, 2.0]))), st.inputs(w="n"))
def test_compare_runs_under_a_users_own_given(case, other):
    assert set(case["x"].flat) <= {1, 2}
    assert check.compare(lambda x: np.sum(x**3), lambda x: 3 * x**2, inputs=case).ok
    assert check.verify(lambda w: w @ w, lambda w: 2 * w, inputs=other, max_examples=2).ok


vectors = st.inputs(w="n")


def verify_scaled_square(scale, factor):
    return check.verify(lambda w: scale * w @ w, lambda w: factor * scale * w, inputs=vectors, max_examples=3)


@settings(max_examples=3)
@given(hs.floats(1, 2), hs.data())
def test_verify_draws_and_shrinks_inside_a_users_own_given(scale, data):
    assert verify_scaled_square(scale, 2).examples == 3
    with pytest.raises(check.GradientError, match="multiplied by 2") as caught:
        verify_scaled_square(scale, 4)
    assert caught.value.report.sizes == "n=1"  # only shrinking draws a size of 1
    assert len(st.example(vectors)["w"]) > 1
    assert 0 <= data.draw(hs.integers(0, 9)) <= 9  # the user's test can still draw


def test_a_wrong_derivation_fails_a_users_own_given_with_its_report():
    @given(hs.sampled_from([2, 4]))
    def users_test(factor):
        verify_scaled_square(1.5, factor)

    with pytest.raises(check.GradientError, match="multiplied by 2") as caught:
        users_test()
    assert "factor=4" in "".join(caught.value.__notes__)


def test_sizes_of_one_are_not_drawn_after_shrinking_is_interrupted():
    def interrupt(inputs):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        shrink(vectors, interrupt, {}, 0)
    assert all(len(case["w"]) > 1 for case in cases(vectors, 20, 0))


@pytest.mark.parametrize("shape", ["m n+", "m.n", "open(m)", "m 1.5"])
def test_a_bad_shape_is_refused(shape):
    with pytest.raises(ValueError, match="is not a shape"):
        st.inputs(X=shape)


def test_a_failure_is_shrunk_repeatably_and_leaves_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def failure():
        with pytest.raises(check.GradientError) as caught:
            check.verify(lambda W, X: np.sum(X @ W), lambda W, X: W, inputs=st.inputs(W="n k", X="m n"))
        return caught.value

    error = failure()
    assert "Smallest failing case: m=3, n=1, k=1" in str(error)
    assert error.report.smallest["X"].shape == (3, 1)
    assert str(failure()) == str(error)
    assert not list(tmp_path.iterdir())


def test_a_derivation_that_needs_equal_sizes_is_wrong():
    with pytest.raises(check.GradientError, match="happen to be equal"):
        check.verify(
            lambda X: np.sum(X), lambda X: np.ones((len(X), len(X))) + 0 * X, inputs=st.inputs(X="m n")
        )


def made(spec, *sizes):
    return spec.make(sizes, np.random.default_rng(0), None)


@pytest.mark.parametrize(
    ("spec", "sizes", "low", "high"),
    [
        (st.array("a b c"), (9, 9, 9), 0.1, 1.1),
        (st.array("a b"), (2, 900), 0.01, 0.11),
        (st.array("a", 2, 3), (900,), 2, 3),
        (st.positive("a"), (900,), 0.5, 2),
    ],
)
def test_entries_fill_their_range(spec, sizes, low, high):
    x = made(spec, *sizes)
    assert (np.abs(x).min(), np.abs(x).max()) == pytest.approx((low, high), abs=(high - low) / 50)
    assert x.mean() > low or 0.4 < (x > 0).mean() < 0.6


def test_numbers_are_pythons_own_and_an_array_may_be_empty():
    assert [type(x) for x in (made(st.array("")), made(st.positive()), made(st.labels("", 3), 3))] == [
        float,
        float,
        int,
    ]
    assert (st.positive().shape, repr(st.array("m n"))) == ("", "<input of shape 'm n'>")
    assert made(st.array("0"), 0).shape == (0,)
    assert (made(st.size("h"), 4), made(st.size("h n"), 4, 2)) == (4, (4, 2))
    assert len({st.array("m"), st.array("m")}) == 2


def test_labels_are_never_all_the_same():
    for seed in range(20):
        assert sorted(st.mixed_classes((2, 2), np.random.default_rng(seed))) == [0, 1]
        assert st.mixed_classes((1, 5), np.random.default_rng(seed)) == np.random.default_rng(seed).integers(
            5
        )


@pytest.mark.parametrize(
    ("shape", "keywords", "axis"),
    [
        ("4 3", {}, 1),
        ("4 3", {"axis": 0}, 0),
        ("4 3", {"axis": -2}, 0),
        ("k m", {}, 0),
        ("k m", {"axis": 1}, 1),
        ("5 k m", {}, 2),
    ],
)
def test_one_hot_rows_or_columns(shape, keywords, axis):
    Y = st.example(st.one_hot(shape, **keywords)) if "m" in shape else drawn(st.one_hot(shape, **keywords))
    assert (Y.sum(axis) == 1).all()
    assert Y.shape == (4, 3) or "m" in shape


def drawn(strategy):
    return cases(strategy, 1, 0)[0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: st.array("n", 1), "Give both bounds or neither, with low < high, not 1 and None."),
        (lambda: st.array("n", high=1), "Give both bounds or neither, with low < high, not None and 1."),
        (lambda: st.array("n", 1, 1), "Give both bounds or neither, with low < high, not 1 and 1."),
        (lambda: st.one_hot("m k", 2), "one_hot('m k') has no axis 2."),
        (lambda: st.one_hot("m k", -3), "one_hot('m k') has no axis -3."),
        (lambda: st.networks(0), "depth must be at least 1, or a pair (fewest, most), not 0."),
        (lambda: st.networks((3, 2)), "depth must be at least 1, or a pair (fewest, most), not (3, 2)."),
        (
            lambda: st.array("n/2"),
            "'n/2' is not a shape. Write a letter, a number or a sum for each axis: \"h n+1\".",
        ),
    ],
)
def test_what_is_said_of_a_bad_spec(make, message):
    with pytest.raises(ValueError, match=f"^{re.escape(message)}$"):
        make()


def test_a_shape_may_hold_arithmetic():
    axes = st.axes_of("h * (n + 1), n - 1  h // 2,3")
    assert [st.length(axis, {"h": 5, "n": 2}) for axis in axes] == [15, 1, 2, 3]


def sizes(style, extras, *specs):
    answers = iter([style, extras])
    return list(st.draw_sizes(lambda _: next(answers), list(specs)).items())


@pytest.mark.parametrize(
    ("style", "extras", "found"),
    [
        ("any", (0, 0, 3), (3, 2, 5)),
        ("square", (0, 1, 1), (3, 3, 3)),
        ("square", (3, 0, 0), (4, 4, 4)),
        ("different", (0, 0, 0), (3, 2, 4)),
        ("different", (3, 3, 3), (6, 5, 7)),
    ],
)
def test_sizes_in_each_style(style, extras, found):
    assert sizes(style, extras, st.array("h n+1"), st.array("m n")) == list(zip("mhn", found, strict=True))


def test_shrinking_keeps_three_examples_and_two_classes():
    token = SHRINKING.set(True)
    try:
        specs = st.array("n m N B batch T"), st.one_hot("r k"), st.labels("a b", "c")
        found = dict(sizes("any", (0,) * 11, *specs))
    finally:
        SHRINKING.reset(token)
    assert found == dict.fromkeys(["m", "N", "B", "batch", "T", "r"], 3) | {
        "n": 1,
        "k": 2,
        "a": 1,
        "b": 1,
        "c": 2,
    }


def test_sizes_reach_from_the_least_to_three_more_and_entries_vary():
    draws = cases(st.inputs(x="n", given=7, chosen=hs.just(8)), 40, 0)
    assert {len(case["x"]) for case in draws} == {2, 3, 4, 5}
    assert len({case["x"][0] for case in draws}) > 10
    assert (draws[0]["given"], draws[0]["chosen"]) == (7, 8)


def test_networks_have_each_depth_and_their_own_letters():
    assert {len(net["W"]) for net in cases(st.networks(), 20, 0)} == {1, 2, 3, 4}
    net = drawn(st.networks(3))
    assert (list(net), set(net.sizes)) == (["W", "b", "X", "Y", "lam"], {"m", "n", "h1", "h2", "k"})
    assert (net["Y"].sum(axis=1) == 1).all()
    assert [len(b) for b in net["b"]] == [net.sizes[letter] for letter in ("h1", "h2", "k")]


def test_an_example_is_fixed_by_its_seed():
    numbers = hs.integers(1, 10**6).map(lambda n: np.arange(3.0) + n / n**2).filter(lambda x: x[0] < 1)
    assert st.example(numbers)[0] == st.example(numbers, seed=0)[0] == cases(numbers, 10, 0)[0][0]
    assert st.example(numbers, seed=1)[0] == cases(numbers, 10, 1)[0][0]


def test_a_short_vector_has_entries_of_either_sign_up_to_1_1():
    draws = np.array([st.array("2").make((2,), np.random.default_rng(seed), None) for seed in range(200)])
    assert (draws.min(), draws.max()) == pytest.approx((-1.1, 1.1), abs=0.02)


def test_one_hot_sequences():
    Y = made(st.one_hot("a b c"), 2, 3, 4)
    assert (Y.shape, Y.sum(axis=2).tolist()) == ((2, 3, 4), [[1] * 3] * 2)


def test_lambda_is_between_a_half_and_two():
    x = made(st.positive("a"), 900)
    assert (x.min(), x.max()) == pytest.approx((0.5, 2), abs=0.02)


def test_a_network_with_bias_columns():
    assert list(drawn(st.networks(1, bias_column=True))) == ["Theta", "X", "Y", "lam"]
