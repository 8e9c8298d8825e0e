"""Which gradients count as wrong, how they are cut into blocks, and what a candidate must match."""

import numpy as np
import pytest

from tests.check.diagnosis.helpers import c, cubes, d, evidence, named, v
from tests.check.helpers import W, X, gradients
from tinygrad_nn.check.diagnosis.evidence import shifts
from tinygrad_nn.check.diagnosis.search import explanation_of
from tinygrad_nn.check.diagnosis.target import is_mixing


def names(blocks):
    return [block.name for block in blocks]


@pytest.mark.parametrize("size", [1e-9, 1e9])
@pytest.mark.parametrize(
    ("errors", "wrong"),
    [((1, 1e-6), ["a"]), ((1, 1e-3), ["a", "b"]), ((1e-5, 1e-6), ["a", "b"]), ((1e-5, 1e-9), ["a"])],
)
def test_a_slight_error_counts_unless_a_gross_one_is_beside_it(errors, wrong, size):
    def by_hand(a, b):
        return size * c * (1 + errors[0]), size * d * (1 + errors[1])

    found = evidence(lambda a, b: size * (a @ c + b @ d), by_hand, a=v, b=v)
    assert names(found.samples[0].wrong) == wrong


@pytest.mark.parametrize(("factor", "noise"), [(2, 1e-4), (1, 1e-6)])
def test_a_candidate_must_match_far_more_closely_than_the_right_gradient_does(factor, noise):
    given = factor * c + noise * d
    assert named(lambda w: w @ c, lambda w: given).endswith("No known mistake gives your numbers.")


def test_a_guard_that_the_derivation_follows_is_kept():
    found = named(
        lambda w: np.sum(np.log(w**2 + 1e-5)), lambda w: -2 * w / (w**2 + 1e-5), w=np.array([0.01, 1, -1])
    )
    assert found.startswith("sign at w: The sign is reversed.")


def test_a_candidate_must_hold_on_the_users_own_inputs_too():
    assert named(lambda s: s * s, lambda s: np.exp(s) if s == 3 else 4 * s, s=3.0).startswith("unknown at s")


def test_the_users_inputs_are_set_aside_if_they_lie_on_a_kink():
    found = named(lambda w: np.abs(w) @ c, lambda w: np.where(w < 0, c, -c), w=np.array([0.0, 1, -1]))
    assert found.startswith("sign at w: The sign is reversed.")


def test_fresh_inputs_close_in_on_a_narrow_branch():
    def cost(w):
        return cubes(w) if np.abs(w - v).max() < 0.02 else w.sum()

    assert named(cost, lambda w: -w * w if np.abs(w - v).max() < 0.02 else 1 + 0 * w).startswith("sign at w")


def unrolled(theta):
    whole = theta.reshape(-1, 1)
    head = theta[:5]
    U = theta[:4].reshape(2, 2)
    rest = theta[4:]
    last = theta[5:]
    return whole.sum() + head.sum() + U.sum() + rest.sum() + last.sum()


def test_an_unrolled_vector_is_cut_into_its_matrices_first_and_then_its_longest_parts():
    found = evidence(unrolled, lambda theta: theta, theta=W.ravel())
    assert sorted(names(found.blocks)) == ["U", "rest"]


def test_an_unrolled_gradient_of_another_length_is_not_cut():
    assert names(evidence(unrolled, lambda theta: theta[1:], theta=W.ravel()).blocks) == ["theta"]


def test_an_unrolled_gradient_that_is_not_a_number_is_still_cut():
    found = evidence(unrolled, lambda theta: theta * np.nan, theta=W.ravel())
    assert sorted(names(found.blocks)) == ["U", "rest"]


@pytest.mark.parametrize(("uses", "order"), [(2, ["a", "b"]), (3, ["b", "a"])])
def test_of_two_blocks_equally_near_the_cost_the_much_used_one_comes_last(uses, order):
    def cost(a, b):
        return np.stack([*(a * x for x in X[:uses]), b * c]).sum()

    assert names(evidence(cost, lambda a, b: (a, b), a=v, b=v).blocks) == order


def softmax(z):
    return (e := np.exp(z)) / e.sum()


@pytest.mark.parametrize(
    ("cost", "count"),
    [
        (lambda w: softmax(w - w.max()) @ c, 1),
        (lambda w: softmax(w + (-w).max()) @ c, 1),
        (lambda w: softmax(w - w.mean()) @ c, 0),
        (lambda w: (w - w.max()) @ c, 0),
        (lambda w: 1e-9 * ((w - w.max()) @ c), 0),
        (lambda w: w @ c + 0 * w.max(), 0),
    ],
)
def test_only_a_maximum_that_cancels_is_a_shift(cost, count):
    found = gradients(cost, lambda w: cost(w) * w, w=v)
    assert len(shifts(found.case.replay, found)) == count


@pytest.mark.parametrize(
    ("by_hand", "kind", "unexplained"),
    [
        (lambda a, b: (c / np.cosh(a) ** 2, -d * np.cos(b)), "sign", 0),
        (lambda a, b: (-c / np.cosh(a) ** 2, -d * np.cos(b)), "sign", 0),
        (lambda a, b: (c, d), "missing-derivative", 1),
        (lambda a, b: (c, d + c), "missing-derivative", 1),
    ],
)
def test_an_explanation_counts_the_wrong_gradients_that_it_does_not_reproduce(by_hand, kind, unexplained):
    found = explanation_of(evidence(lambda a, b: np.tanh(a) @ c + np.sin(b) @ d, by_hand, a=v, b=v / 2))
    assert (found.mistake.kind, found.unexplained) == (kind, unexplained)


@pytest.mark.parametrize(
    ("term", "ops"),
    [
        (lambda w, u, x: w * x, ["multiply"]),
        (lambda w, u, x: w * np.sin(u), ["multiply"]),
        (lambda w, u, x: w * np.array([0.0, 1]), []),
        (lambda w, u, x: w @ X[:2], ["matmul"]),
        (lambda w, u, x: np.concatenate([w, u]), []),
    ],
)
def test_a_mask_or_a_join_of_weights_may_be_part_of_a_penalty(term, ops):
    found = evidence(
        lambda w, u, x: term(w, u, x).sum(), lambda w, u: {"w": w, "u": u}, w=v[:2], u=c[:2], x=d[:2]
    )
    assert [step.op.name for step in found.replay.steps if is_mixing(found.graph, step)] == ops


def test_a_mistake_may_be_in_one_layer_in_all_or_in_the_hidden_ones():
    def cost(Ws, x):
        for weights in Ws:
            x = np.tanh(weights @ x)
        return x.sum()

    graph = evidence(cost, lambda Ws: {"Ws": Ws}, Ws=[X[:3], X[1:4], X[2:]], x=v).graph
    steps = [step for step in graph.replay.steps[::-1] if step.op.name == "tanh"]
    groups = graph.groups([0, 1, 2], steps.__getitem__, lambda _: None)
    assert groups == [[0], [1], [2], [0, 1, 2], [1, 2]]


def test_the_matrices_of_an_unrolled_vector_are_layers_of_their_own():
    def cost(theta):
        U, V = theta[:4].reshape(2, 2), theta[4:].reshape(2, 2)
        return np.tanh(V @ np.tanh(U @ c[:2])).sum()

    graph = evidence(cost, lambda theta: theta, theta=X.ravel()[:8]).graph
    steps = [step for step in graph.replay.steps[::-1] if step.op.name == "tanh"]
    assert graph.groups([0, 1], steps.__getitem__, lambda _: None) == [[0], [1]]


def test_slices_with_no_names_are_not_blocks():
    found = evidence(lambda theta: theta[:1].sum() + cubes(theta[1:]), lambda theta: theta, theta=v)
    assert names(found.blocks) == ["theta"]


def test_a_guard_that_the_derivation_ignores_is_left_out():
    found = named(lambda w: np.sum(np.log(w**2 + 1e-5)), lambda w: -2 / w, w=np.array([0.01, 1, -1]))
    assert found.startswith("sign at w: The sign is reversed.")


def test_a_cost_that_is_a_whole_number_is_diagnosed_too():
    assert named(lambda w: np.sum(w > 0), lambda w: w / 3).startswith("extra-term at w: A penalty ")
