import numpy as np
import pytest

import tinygrad_nn as tn
from tests.check.helpers import refusal, unplaced
from tinygrad_nn import check, nn
from tinygrad_nn.check.differences import uneven_weights

x = np.random.default_rng(0).normal(size=(3, 4))


@pytest.mark.parametrize(("method", "order"), [("forward", 1), ("central", 2), ("five-point", 4)])
def test_numeric_grad_has_the_order_of_its_method(method, order):
    errors = [abs(check.numeric_grad(np.exp, 1.0, eps, method) - np.e) for eps in (0.1, 0.01)]
    assert np.log10(errors[0] / errors[1]) == pytest.approx(order, abs=0.05)
    assert check.numeric_grad(np.exp, 1.0, method=method) == pytest.approx(np.e, rel=1e-7)


def test_numeric_grad_takes_nests_and_whole_numbers_and_changes_nothing():
    given = {"a": np.array([4, 10]), "b": [x.T.astype(np.float32)]}
    found = check.numeric_grad(lambda p: p["a"][0] ** 2 + 3 * p["a"].prod() + np.sum(p["b"][0] ** 2), given)
    np.testing.assert_allclose(found["a"], [38, 12])
    np.testing.assert_allclose(found["b"][0], 2 * x.T, rtol=1e-5)
    assert given["a"].tolist() == [4, 10]


@pytest.mark.parametrize(
    ("f", "keywords", "words"),
    [(np.sum, {"method": "back"}, "five-point"), (np.sum, {"eps": 0}, "positive"), (np.exp, {}, "scalar")],
)
def test_numeric_grad_refuses(f, keywords, words):
    with pytest.raises(ValueError, match=words):
        check.numeric_grad(f, x, **keywords)


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (np.tanh, [x.astype(np.float32)]),
        (lambda t: t.sigmoid().sum() + 1e9, [tn.Tensor(x, requires_grad=True)]),
        (lambda p, rows: (p["x"][rows] ** 3, p["s"] * 2), [{"x": x, "s": 1.5}, np.array([0, 0])]),
        (tn.relu, [np.array([0.0, 1e-7, -1.0])]),
        (np.log, [np.array([1e-8, 1e8])]),
        (lambda a: tn.softmax(a) * tn.ops.creation.uniform_like(a), [x]),
        (lambda a: np.tanh(a @ a.T), [np.tile(x, (5, 5)) / 5]),
    ],
)
def test_right_rules_pass_at_two_orders(f, args):
    assert check.gradcheck(f, *args, order=2).ok


def test_a_module_is_checked_in_its_parameters_and_left_alone():
    model = nn.Sequential(nn.Linear(4, 2), nn.Tanh())
    report = check.gradcheck(model, x, order=2)
    assert {"0.weight", "0.bias (order 2)"} < {row.name for row in report.rows}
    assert all(row.engine for row in report.rows)
    assert all(p.grad is None and p.dtype == np.float32 for p in model.parameters())


@pytest.mark.parametrize(
    ("rule", "kind"),
    [
        (lambda g, x: g * x**2, "scale"),
        (lambda g, x: -3 * g * x**2, "sign"),
        (lambda g: g, "missing-derivative"),
        (lambda g, out: 3 * g * out**2, "wrong-derivative"),
        (lambda x: 3 * x**2, "unknown"),
    ],
)
@pytest.mark.parametrize("copies", [1, 10])
def test_a_wrong_rule_is_found_inside_a_larger_function(rule, kind, copies):
    @tn.op(x=rule)
    def cube(x):
        return x**3

    with pytest.raises(check.GradientError, match="rule for x of cube") as caught:
        check.gradcheck(lambda a: np.sin(cube(a / 2)), np.tile(x, copies))
    assert caught.value.report.diagnosis.kind == kind


def test_a_rule_that_is_right_only_at_first_order():
    @tn.op(x=lambda g, x: g * 2 * tn.detach(x))
    def square(x):
        return x * x

    assert check.gradcheck(square, x).ok
    with pytest.raises(check.GradientError, match="order 2"):
        check.gradcheck(square, x, order=2)


def test_a_value_that_slips_out_is_named():
    with pytest.raises(check.GradientError, match=r"leaves the graph, at test_engine_check\.py"):
        check.gradcheck(lambda a: a * a.detach(), x)


@pytest.mark.parametrize(
    ("f", "arg", "words"),
    [
        (np.exp, 2, "no floats"),
        (np.log, -1.0, "NaN"),
        (lambda a: None, x, "return"),
        (lambda a: a @ a, x, "line"),
    ],
)
def test_gradcheck_refuses(f, arg, words):
    with pytest.raises(check.CheckError, match=words):
        check.gradcheck(f, arg)


def test_the_report_names_each_float_among_the_arguments():
    def f(p, n, *more):
        return p["a"][0] * p["s"] * n * more[1]

    report = check.gradcheck(f, {"a": [x[0]], "skip": None, "s": np.float32(2)}, 3, None, 1.5, x[:0])
    assert [(row.name, row.shape) for row in report.rows] == [
        ("a[0]", (4,)), ("s", ()), ("argument 4", ()), ("argument 5", (0, 4)),
    ]  # fmt: skip
    assert (report.inputs["s"], report.notes) == (2, [])
    assert check.gradcheck(np.tanh, x).rows[0].name in ("x", "argument 1")
    assert check.gradcheck(lambda none, a: a * a, None, 2.0).ok


def test_keywords_go_to_the_function_and_a_tuple_is_one_argument():
    assert check.gradcheck(lambda a, beta: a * beta, 2.0, beta=3.0).rows[0].engine == 3 * uneven_weights(())
    assert refusal(check.gradcheck, lambda a, b: a * b, (x, x)).endswith("pass them one by one.")
    assert "one by one" not in refusal(check.gradcheck, lambda a, b: a * b, [x, x])


def test_a_frozen_parameter_is_left_out():
    model = nn.Linear(4, 2)
    model.bias.requires_grad = False
    assert [row.name for row in check.gradcheck(model, x).rows] == ["input", "weight"]


def test_each_order_has_its_rows_and_kinks_are_noted():
    with tn.no_grad():
        report = check.gradcheck(lambda a: a**4, 2.0, order=3)
    assert [row.name for row in report.rows] == ["a", "a (order 2)", "a (order 3)"]
    first, second, third = (row.engine / true for row, true in zip(report.rows, (32, 48, 48), strict=True))
    assert 0.5 <= second / first <= 1.5
    assert 0.5 <= third / second <= 1.5
    assert str(check.gradcheck(lambda a: a**4, 2.0, order=3)) == str(report)
    assert check.gradcheck(np.abs, np.arange(2.0)).notes == [
        "Skipped entries: 1. The function is not smooth there."
    ]


def test_results_may_be_constant_nested_or_float32_and_the_function_may_write_to_its_input():
    def doubles(a):
        a *= 2
        return a

    assert check.gradcheck(lambda a: 1.0, x).rows[0].engine == 0
    assert check.gradcheck(lambda a, b: {"y": a * 2, "n": 3, "z": a[0]}, x, x).rows[1].engine == 0
    assert check.gradcheck(lambda a: (a.astype(np.float32) + 100) * 3, x).ok
    assert check.gradcheck(lambda a: doubles(a * 1) if isinstance(a, tn.Tensor) else doubles(a), x).ok


def test_a_function_that_differs_on_plain_arrays_is_checked_on_tensors():
    assert check.gradcheck(lambda a: a * (1 if isinstance(a, tn.Tensor) else 1.0001), x).ok


@pytest.mark.parametrize("order", [0, 1.0])
def test_an_order_must_be_a_positive_whole_number(order):
    with pytest.raises(ValueError, match=rf"^order must be 1, 2 or more, not {order}\.$"):
        check.gradcheck(np.exp, 1.0, order=order)


def test_what_gradcheck_says_when_it_refuses():
    assert (
        refusal(check.gradcheck, np.exp, 2)
        == "exp was given no floats, so there is nothing to check. Write 2.0 instead of 2."
    )
    assert (
        refusal(check.gradcheck, np.log, -1.0)
        == "The result of log is NaN or infinite. Give inputs inside its domain."
    )
    assert (
        refusal(check.gradcheck, np.isnan, 1.0)
        == "isnan returned no floats to differentiate. Is a `return` missing?"
    )
    assert refusal(check.gradcheck, lambda a: {}[0], 1.0).startswith(
        "lambda (HERE) raised KeyError at HERE: 0"
    )
    noise = refusal(check.gradcheck, lambda a: a * np.random.default_rng().random(), 1.0)
    assert noise.startswith("lambda (HERE) is not repeatable")


def told(f, *args, order=1):
    with pytest.raises(check.GradientError) as caught:
        check.gradcheck(f, *args, order=order)
    found = caught.value.report.diagnosis
    opening, text = unplaced(found.text).split("\n", 1)
    assert opening == f"The engine's gradient of {found.where} disagrees with finite differences."
    return found.kind, text


@pytest.mark.parametrize(
    ("rule", "kind", "fault"),
    [
        (lambda g, a: a.T @ g * 2, "scale", "it gives 2 times the right gradient."),
        (lambda g, a: a.T @ g / 4, "scale", "it gives 0.25 times the right gradient."),
        (lambda g, a: a.T @ g * 1.001, "scale", "it gives 1.001 times the right gradient."),
        (lambda g, a: -a.T @ g, "sign", "its sign is reversed."),
        (lambda g: g, "missing-derivative", "it passes g on without multiplying it by the derivative."),
        (lambda g, a: g.T @ a, "transpose", "it gives the right gradient, transposed."),
        (lambda g, a: a @ g, "wrong-derivative", "it is not the op's derivative."),
    ],
)
def test_what_is_said_of_a_wrong_rule(rule, kind, fault):
    @tn.op(a=lambda g, b: g @ b.T, b=rule)
    def times(a, b):
        return a @ b

    found = told(lambda b: np.tanh(times(x[:, 1:], b)), x[:, :3] / 3)
    assert found == (kind, f"The rule for b of times (HERE) is wrong: {fault}")


def test_what_is_said_of_other_faults():
    @tn.op(a=lambda a: np.cos(a))
    def sine(a):
        return np.sin(a)

    @tn.op(a=lambda g, a: g * a)
    def total(a):
        return np.sum(a**3)

    @tn.op(a=lambda g, a: g * 2 * tn.detach(a))
    def square(a):
        return a * a

    def cut(a):
        return a * a.detach()

    assert told(sine, x) == (
        "unknown",
        "The rule for a of sine (HERE) is wrong: it gives the derivative without multiplying it by g.",
    )
    assert told(total, x) == (
        "unknown",
        "The rule for a of total (HERE) is wrong: it is not the op's derivative.",
    )
    assert told(total, 2.0)[0] == "wrong-derivative"
    assert told(square, x, order=2) == (
        "unknown",
        "The lower derivatives are right. Write each rule with operators and NumPy's functions on its "
        "arguments, and no .data or .numpy().",
    )
    slips = "Each rule is right, so a value leaves the graph"
    assert told(cut, x) == ("unknown", f"{slips}, at HERE:\n    return a * a.detach()")
    assert told(lambda a: a * a.item(), 2.0) == (
        "unknown",
        f"{slips}: look for .data, .numpy(), .item() or no_grad.",
    )


def test_arguments_with_defaults_are_named_and_a_builtin_needs_no_signature():
    assert [row.name for row in check.gradcheck(lambda a, b=1.0: a * b, 1.0, 2.0).rows] == ["a", "b"]
    assert check.gradcheck(max, 1.0, 2.0).rows[1].name == "argument 2"


def test_a_graph_that_the_function_holds_survives_the_check():
    leaf = tn.Tensor(x, requires_grad=True)
    held = leaf.exp()
    check.gradcheck(lambda a: a * held, x)
    held.sum().backward()
    np.testing.assert_allclose(leaf.grad, np.exp(x))


def test_a_float32_result_is_allowed_its_rounding():
    report = check.gradcheck(lambda a: (a * a).astype(np.float32), np.array([3.0]))
    assert report.rows[0].checked
