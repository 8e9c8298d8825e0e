"""How the user's functions are called, and how what they return is matched to names."""

import collections
import functools
import random

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.check.helpers import INPUTS, W, X, case, refusal, slope, squares, table, unplaced, w
from tinygrad_nn import check
from tinygrad_nn.capture.names import replaced
from tinygrad_nn.check import problem, user_code
from tinygrad_nn.check.case import could_be_weights
from tinygrad_nn.check.differences import EPSILON, uneven_weights
from tinygrad_nn.ir import Line

Pair = collections.namedtuple("Pair", "first second")


def test_a_nest_keeps_its_kinds_when_a_part_is_replaced():
    nest = {"a": [1, Pair(2, (3, 4))], "b": 5}
    new = replaced(nest, ("a", 1, 1, 0), 9)
    assert new == {"a": [1, (2, (9, 4))], "b": 5}
    assert (new["a"][1].second, nest["a"][1].second) == ((9, 4), (3, 4))


@pytest.mark.parametrize(
    ("result", "parts"), [(1, (1, None)), ([1], ([1], None)), ([1, 2], (1, 2)), ([1, 2, 3], (1, (2, 3)))]
)
def test_a_result_is_split_into_the_value_and_the_rest(result, parts):
    assert problem.split(result) == parts


def test_inputs_become_float64_and_each_call_has_its_own_generator():
    seen = []

    def cost(w, s, n, rng):
        seen.append((type(w), type(s), n.dtype))
        return np.sum(w) * s * rng.random()

    rng = np.random.default_rng(0)
    made = case(cost, w=w.astype(np.float32), s=np.float32(2), n=np.arange(2, dtype=np.int8), rng=rng)
    assert (made.inputs["w"].dtype, seen[0]) == (np.float64, (np.ndarray, np.float64, np.int8))
    assert made.centre == pytest.approx(2.5 * rng.random())


def test_a_float_stays_a_float_while_it_is_moved():
    kinds = set()
    table(lambda s: kinds.add(type(s)) or s * s, s=2.0)
    assert kinds == {float, tn.Tensor}


@pytest.mark.parametrize(
    ("x", "answer"),
    [(w, True), (W, True), (np.array(0.5), False), (np.eye(2) * 3, False), (np.full((4, 2), 0.5), False)],
)
def test_labels_and_numbers_are_not_taken_for_weights(x, answer):
    assert could_be_weights(x) is answer


def test_the_parameters_are_those_with_gradients_or_else_those_that_look_like_weights():
    def cost(W, X, n):
        z = X @ W
        return np.sum(z) * n

    inputs = {"W": W, "X": X.round(), "n": 2}
    assert case(cost, lambda W, X, n: {"X": X}, **inputs).parameters == [("X",)]
    assert case(cost, lambda W, X, n: {"z": X @ W}, **inputs).parameters == [("W",)]
    assert case(cost, **inputs).parameters == [("W",), ("X",)]
    assert case(lambda n: n * n, n=3).inputs == {"n": 3.0}
    assert [claim.name for claim in case(lambda n: n * n, n=3).claims] == ["n"]


def given_to(signature, cost, **inputs):
    """What a derivation with this signature is called with."""
    scope = {"calls": []}
    exec(f"def by_hand({signature}):\n calls.append(dict(locals()))\n return {{'a': 1.0}}", scope)
    case(cost, scope["by_hand"], **inputs)
    return scope["calls"][0]


def product(a, b):
    return a * b


def with_cache(a, b):
    return a * b, "saved"


def layer(a, b):
    return a * b * np.ones(2)


def layer_with_cache(a, b):
    return a * b * np.ones(2), "saved"


ONE, TWO = uneven_weights(()), uneven_weights((2,))


@pytest.mark.parametrize(
    ("cost", "signature", "given"),
    [
        (product, "b, a", {"a": 2, "b": 3}),
        (product, "b", {"b": 3}),
        (product, "x, y", {"x": 2, "y": 3}),
        (product, "y, a", {"y": 3, "a": 2}),
        (product, "a, b, c=7", {"a": 2, "b": 3, "c": 7}),
        (product, "**k", {"k": {"a": 2, "b": 3}}),
        (product, "a, b, dout", {"a": 2, "b": 3, "dout": ONE}),
        (product, "g, a, b", {"a": 2, "b": 3, "g": ONE}),
        (with_cache, "cache", {"cache": "saved"}),
        (with_cache, "kept", {"kept": "saved"}),
        (with_cache, "a, b, kept", {"a": 2, "b": 3, "kept": "saved"}),
        (with_cache, "**k", {"k": {"a": 2, "b": 3}}),
        (layer, "x, y, g", {"x": 2, "y": 3, "g": TWO}),
        (layer, "**k", {"k": {"a": 2, "b": 3, "dout": TWO}}),
        (layer_with_cache, "cache, dout", {"dout": TWO, "cache": "saved"}),
        (layer_with_cache, "g, cache", {"g": TWO, "cache": "saved"}),
        (layer_with_cache, "g, kept", {"g": TWO, "kept": "saved"}),
    ],
)
def test_the_derivation_gets_its_arguments_by_name_and_else_by_position(cost, signature, given):
    np.testing.assert_equal(given_to(signature, cost, a=2.0, b=3.0), given)


def test_inputs_may_be_for_the_derivation_alone_or_for_any_keyword():
    assert given_to("a, c", lambda a: a, a=2.0, c=4) == {"a": 2, "c": 4}
    assert given_to("**k", lambda a: a, a=2.0, c=4) == {"k": {"a": 2, "c": 4}}
    assert case(lambda a, b=1, **k: a * k["c"], c=4.0, a=2.0).order == ["a", "c"]
    assert given_to("dout", layer, a=2.0, b=3.0, dout=np.array([5, 6]))["dout"].tolist() == [5, 6]


def nan_inside(w):
    root = np.sqrt(w)
    return np.sum(root)


def an_array(w):
    v = w * 2
    return v + 1


DOMAIN = "Keep the arguments of log and sqrt above 0, or give inputs inside the function's domain."
SCALAR = "Sum or average it. To check a layer, let by_hand take `dout`, the upstream gradient."
WANTED = "It must return the cost, or (cost, gradient)."


@pytest.mark.parametrize(
    ("cost", "by_hand", "inputs", "message"),
    [
        (squares, slope, {}, "inputs must be a dict with an entry for each of W, X."),
        (squares, slope, {"a": 1, "b": 2}, "squares (HERE) needs W, X, but inputs has a, b."),
        (squares, slope, INPUTS | {"a": 1, "b": 2}, "inputs has a, b, but squares (HERE) takes W, X."),
        (squares, lambda W, X, a, b: W, INPUTS, "lambda (HERE) needs a, b, but inputs has W, X."),
        (3, None, INPUTS, "Expected a function of named arguments, but got 3."),
        (lambda w: None, None, {"w": w}, f"lambda (HERE) returned nothing. {WANTED}"),
        (lambda w: {}, None, {"w": w}, f"lambda (HERE) returned a dict. {WANTED}"),
        (lambda w: "text", None, {"w": w}, f"lambda (HERE) returned a str. {WANTED}"),
        (squares, lambda W: None, INPUTS, "lambda (HERE) returned nothing. Is a `return` missing?"),
        (
            an_array,
            lambda dout: dout,
            {"w": w, "dout": W},
            "dout has shape (3, 2), but the result has shape (3,).",
        ),
        (lambda w: np.inf, None, {"w": w}, f"The result of lambda (HERE) is infinite. {DOMAIN}"),
        (
            nan_inside,
            None,
            {"w": w},
            f"The result of nan_inside (HERE) is NaN. It arises at HERE:\n    root = np.sqrt(w)\n{DOMAIN}",
        ),
        (
            an_array,
            lambda w: w,
            {"w": w},
            "The result of an_array (HERE) has shape (3,), and a cost must be a scalar. "
            f"It arises at HERE:\n    return v + 1\n{SCALAR}",
        ),
    ],
)
def test_what_is_said_of_functions_and_inputs_that_do_not_fit(cost, by_hand, inputs, message):
    assert refusal(check.compare, cost, by_hand, inputs=inputs) == message


def divides(w):
    return 1 // 0


def test_an_error_names_the_function_and_quotes_the_innermost_line():
    with pytest.raises(ZeroDivisionError) as pythons:
        divides(w)
    text = f"raised ZeroDivisionError at HERE: {pythons.value}\n    return 1 // 0"
    assert refusal(case, lambda w: divides(w), w=w) == f"<lambda> {text}"
    assert refusal(case, functools.partial(divides), w=w) == f"The function {text}"
    for functions, kind in [
        ((divides, None), check.CheckError),
        ((lambda w: w[0], divides), user_code.HandError),
    ]:
        with pytest.raises(check.CheckError) as caught:
            case(*functions, w=w)
        assert type(caught.value) is kind
    assert user_code.raised("f", KeyError(1)) == "f raised KeyError: 1"


def test_functions_are_described_by_name_and_place():
    line = f"test_calling.py, line {divides.__code__.co_firstlineno}"
    assert user_code.described(functools.cache(divides)) == f"divides ({line})"
    assert user_code.described(functools.partial(divides)) == f"partial ({line})"
    assert user_code.described(np.exp) == "exp"
    assert (user_code.quoted(None), user_code.quoted(Line("absent.py", 1))) == ("", "")
    assert user_code.parameters_of(lambda a, *b, c=1, **d: 0) == (["a", "c"], ["a"], True)
    assert user_code.parameters_of(max, or_none=True) == ([], [], False)
    assert "Expected a function" in refusal(user_code.parameters_of, 3, or_none=True)
    assert "Expected a function" in refusal(user_code.parameters_of, max)


def test_an_error_in_an_installed_package_is_placed_there_if_none_is_the_users():
    assert "at HERE" in refusal(case, random.choice, seq=[])


OWN = [np.random.default_rng(0), np.random.RandomState(0), random.Random(0)]
first_own, second_own, third_own = OWN


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.rand(),
        lambda: random.random(),
        lambda: tn.randomness.generator().random(),
        lambda: first_own.random(),
        lambda: second_own.rand(),
        lambda: third_own.random(),
    ],
)
def test_every_generator_in_reach_is_pinned_and_put_back(draw):
    randomness = user_code.Randomness(None, draw)
    with randomness:
        number = draw()
        assert randomness.has_moved()
    assert not randomness.has_moved()
    pinned, first = randomness.pin(lambda k: k * draw(), "f", 2)
    assert first == pinned(2) == pinned(2) == 2 * number
    randomness.release_if_unused()
    with randomness:
        assert draw() == number


def test_seeds_repeat_and_a_function_that_draws_nothing_is_left_alone():
    def draws(seed):
        randomness.seed(seed)
        with randomness:
            return np.array([np.random.rand(), random.random(), tn.randomness.generator().random()])

    with user_code.Randomness():
        randomness = user_code.Randomness(lambda: first_own)
        assert (draws(1) == draws(1)).all()
        assert (draws(1) != draws(2)).all()
        assert randomness.pin(abs, "abs", -2) == (abs, 2)
        randomness.release_if_unused()
        assert randomness.sources == []
    results = iter([1, 1, 2])
    assert refusal(randomness.pin, next, "f", results) == (
        "f is not repeatable: the same inputs gave different results. Seed its random "
        "generator inside it, or pass its dropout mask or other state as an input."
    )


def test_writes_to_inputs_are_noted_with_who_made_them():
    def cost(p, x):
        total = np.sum(p["a"]) + np.sum(x[:1])
        p["a"] += 1
        return total

    def by_hand(p, x):
        del p["b"]
        p["a"] += 1
        return {"x": x}

    made = case(cost, by_hand, p={"a": w, "b": w}, x=np.array([1, np.nan]))
    assert made.changed == {("p", "a"): False, ("p", "b"): True}


@pytest.mark.parametrize(
    ("inputs", "result", "has_cost"),
    [
        ({"a": w, "b": 2.0}, (9.0, w), True),  # even where the derivation has the cost wrong
        ({"a": w, "b": w}, (9.0, w), False),
        ({"a": w, "b": w}, (2.5, w), True),
        ({"a": w, "b": w}, (9.0, {"a": w}), True),
        ({"a": w, "b": w}, (w, w), False),
        ({"a": w, "b": 2.0}, (None, 1.0), False),
        ({"a": [2.0], "b": 1.0}, ([3.0], 1.0), False),
        ({"a": 2.0, "b": 3.0}, (1.0, 1.0), False),
        ({"a": 2.0, "b": 3.0}, (5.0, (1.0, 1.0)), True),
        ({"a": 2.0, "b": 3.0}, [5.0, 1.0], False),
    ],
)
def test_the_cost_is_told_from_the_first_of_two_gradients(inputs, result, has_cost):
    made = case(lambda a, b: np.sum(a) + np.sum(b), lambda a, b: result, **inputs)
    assert bool(made.has_cost_first) is has_cost


def network(p, layers, X, name):
    unused = X + 1  # noqa: F841
    acts = [X]
    for layer in layers:
        acts.append(np.tanh(acts[-1] * layer["W"]))
    d = squash(acts[-1] * p["b"])
    z = d * 2
    return np.sum(z * p["c"][0] * p["c"][1])


def squash(z):
    inner = np.tanh(z)
    return inner * 1


NETWORK = {"p": {"b": w, "c": [w, w]}, "layers": [{"W": w}, {"W": w}], "X": w, "name": "text"}
NAMES = "The known names are p, b, c, layers, W, X, d, z, layer, acts, inner."


def claims(result, cost=network, inputs=NETWORK):
    return case(cost, lambda **inputs: result, **inputs).claims


@pytest.mark.parametrize(
    ("result", "found"),
    [
        ({"b": w}, [("b", ("b",))]),
        (
            {"db": w, "d_X": w, "d": w, "dinner": w},
            [("b", ("db",)), ("X", ("d_X",)), ("d", ("d",)), ("inner", ("dinner",))],
        ),
        ({"p.b": w, "c[1]": w}, [("b", ("p.b",)), ("c[1]", ("c[1]",))]),
        ({"p": {"db": w, "c": [None, w]}}, [("b", ("p", "db")), ("c[1]", ("p", "c", 1))]),
        ({"layers": {1: {"W": w}}}, [("layers[1].W", ("layers", 1, "W"))]),
        ({"c": np.array([w, w])}, [("c[0]", ("c", 0)), ("c[1]", ("c", 1))]),
        ((None, None, w), [("X", (2,))]),
        ([w, [w, None]], [("b", (0,)), ("c[0]", (1, 0))]),
        ({"acts": [w, w]}, [("acts[1]", ("acts", 0)), ("acts[2]", ("acts", 1))]),
        ({"acts": [None, w, None]}, [("acts[1]", ("acts", 1))]),
    ],
)
def test_each_gradient_finds_its_name(result, found):
    assert [(claim.name, claim.source) for claim in claims(result)] == found


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (
            {"W": w},
            "'W', which layers[0] and layers[1] both hold. Nest the gradients in the same way as the inputs.",
        ),
        ({"v": w}, f"a gradient for 'v', which is not the name of an input or a variable. {NAMES}"),
        ({"unused": w}, f"a gradient for 'unused', a variable from which the cost is not computed. {NAMES}"),
        (
            {"dunused": w},
            f"a gradient for 'dunused', a variable from which the cost is not computed. {NAMES}",
        ),
        ((None, None, None, w), "a gradient for name, which holds no numbers."),
        ((w,) * 5, "5 gradients for p, layers, X, name. Return them in that order, or as a dict by name."),
        ({"p": {"a": w}}, "a gradient for 'a' in p, which has only ['b', 'c']."),
        (
            {"c": [w]},
            "1 gradients for c, which has 2 entries. Give one for each, or None for those to leave out.",
        ),
        (
            {"c": 1.0},
            "1 gradients for c, which has 2 entries. Give one for each, or None for those to leave out.",
        ),
        ({}, 'no gradients, so there is nothing to check. Return a dict such as {"p": ...}.'),
        ({"b": w * 1j}, "a ndarray for b, not an array of real numbers."),
        ({"b": {}}, "a dict for b, not an array of real numbers."),
    ],
)
def test_a_gradient_that_finds_no_name(result, message):
    assert refusal(claims, result) == f"lambda (HERE) returned {message}"


def test_the_costs_own_variable_hides_that_of_a_function_that_it_calls():
    (claim,) = claims({"z": w})
    assert [[value.step.op.name for value in choice] for choice in claim.choices] == [["multiply"]]


def test_lists_for_a_first_argument_that_is_a_list_or_an_array():
    def names(result, a):
        found = claims(result, lambda a, b: np.sum(a[0] * a[1] * b), {"a": a, "b": w})
        return [claim.name for claim in found]

    assert names([w, w], [w, w]) == names({0: w, 1: w}, [w, w]) == ["a[0]", "a[1]"]
    assert names([[w, w], w], [w, w]) == ["a[0]", "a[1]", "b"]
    assert names([1.0, 2.0, 3.0], w) == ["a"]
    assert names([w, w], w) == ["a", "b"]


def test_equal_short_names_are_written_out():
    found = claims(
        ({"W": w}, {"W": w, "b": w}), lambda p, q: p["W"] @ q["W"], {"p": {"W": w}, "q": {"W": w, "b": w}}
    )
    assert [claim.name for claim in found] == ["p.W", "q.W", "b"]


def test_an_argument_comes_before_an_entry_of_the_same_name():
    (claim,) = claims({"W": w}, lambda p, W: p["W"] @ W, {"p": {"W": w}, "W": w})
    assert claim.path == ("W",)


def test_a_list_of_deltas_goes_with_the_turns_of_a_loop_or_with_each_assignment():
    def cost(w):
        a = w * 2
        a = a + 1
        for _ in range(3):
            w = z = w * a
        return np.sum(z)

    found = claims({"z": [w, None, w], "a": [w, w]}, cost, {"w": w})
    assert [(claim.name, claim.source) for claim in found[:2]] == [("z[0]", ("z", 0)), ("z[2]", ("z", 2))]
    examples = [claim.choices[0][0].example for claim in found]
    np.testing.assert_allclose(examples, [w * (2 * w + 1), w * (2 * w + 1) ** 3, 2 * w, 2 * w + 1])
    assert [claim.name for claim in claims({"z": [1.0, 2.0, 3.0]}, cost, {"w": w})] == ["z"]


def test_the_rounding_error_follows_the_largest_total_and_the_coarsest_float():
    assert case(lambda w: -np.sum(w), w=w).rounding == EPSILON * 1.25
    assert case(lambda w: (np.sum(w) - 100) + 100, w=w).rounding == EPSILON * 98.75
    assert case(lambda w: np.sum(w.astype(np.float32)), w=w).rounding == np.finfo(np.float32).eps * 1.25
    assert case(lambda w: w, lambda dout: dout, w=w, dout=[2, 2, -2]).rounding == EPSILON * 8.5


def test_data_in_globals_is_followed_through_its_own_methods():
    def cost(W):
        z = X.dot(W)
        return np.sum(z)

    report = table(cost, lambda W: {"z": np.ones((5, 2))}, W=W)
    assert (report.ok, report.rows[0].engine) == (True, 1)
    assert unplaced(report.notes) == "['δ is the derivative of the whole cost: ∂J/∂z itself.']"


def test_one_hot_rows_with_smoothing_are_labels():
    assert not could_be_weights(np.array([[0.9, 0.1]] * 3))


def test_a_parameter_with_a_default_may_be_an_input_of_the_derivation_alone():
    assert given_to("a, c=0", lambda a: a, a=2.0, c=4) == {"a": 2, "c": 4}


def test_a_key_that_begins_with_d_is_first_taken_as_it_is():
    inputs = {"p": {"dW": w, "W": w}, "q": {"W": w}}
    (claim,) = claims({"p": {"dW": w}}, lambda p, q: p["dW"] @ p["W"], inputs)
    assert claim.path == ("p", "dW")
    assert "which p and q both hold" in refusal(
        claims, {"W": w}, lambda p, q, r: 0.0, inputs | {"r": {"W": w}}
    )


def test_a_flat_list_of_the_wrong_length_is_still_for_the_first_argument():
    message = refusal(claims, [w, w], lambda a, b: a[0] @ b, {"a": [w, w, w], "b": w})
    assert "returned 2 gradients for a, which has 3 entries" in message


def test_the_derivation_may_return_the_cost_first():
    (claim,) = case(squares, lambda W, X: (squares(W, X), slope(W, X)), **INPUTS).claims
    assert np.array_equal(claim.hand, slope(W, X))


def test_the_cost_is_recorded_once_unless_that_fails_or_leaks():
    kinds = []

    def cost(w, n):
        kinds.append((type(w), type(n)))
        return np.sum(w * n)

    case(cost, w=w, n=np.arange(3))
    assert [n for w, n in kinds if w is tn.Tensor] == [np.ndarray]

    def needs_tensors(w, n):
        return np.sum(w * n) if type(w) is type(n) else {}[0]

    assert case(needs_tensors, w=w, n=np.arange(3)).replay is not None


def test_of_two_recordings_the_one_that_follows_more_is_kept():
    def cost(W):
        z = X.dot(W)
        return np.sum(z) + np.sum(W)

    def by_hand(W):
        return X.T.dot(X.dot(W)) + W

    made = case(cost, by_hand, W=W)
    assert made.replay.recording.leaks == []


def test_the_users_own_line_comes_before_one_in_an_installed_package():
    assert "lambda w: random" in refusal(case, lambda w: random.choice([]), w=w)
    assert "raise IndexError" in refusal(case, random.choice, seq=[])
