"""`tn.random` draws from the right distributions, and the same numbers whether or not it is compiled."""

import numpy as np
import pytest
from scipy import stats

import tinygrad_nn as tn
from tests.compiler.conftest import backend, native, never_plain, numpy_only  # noqa: F401
from tinygrad_nn import random

COUNT, P = 20_000, np.array([0.2, 0, 0.5, 0.3])
DRAWS = {
    "normal": lambda p: random.normal(p, 2 + p, (3, 4)),
    "uniform": lambda p: random.uniform(-p, 3, dtype=np.float32),
    "integers": lambda p: random.integers(-5, 900, 4),
    "permutation": lambda p: random.permutation(p + np.arange(40)[:, None]),
    "choice": lambda p: random.choice(4, 30, p=p),
    "choice without replacement": lambda p: random.choice(50, (2, 3), replace=False),
    "bernoulli": lambda p: random.bernoulli(p, (20, 4)),
    "categorical": lambda p: random.categorical(np.tile(p, (30, 1))),
}


@pytest.fixture(autouse=True)
def seeded():
    tn.manual_seed(0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_continuous_draws_follow_their_distributions(dtype):
    for draw, law in (random.normal, stats.norm(1, 3)), (random.uniform, stats.uniform(1, 2)):
        drawn = draw(1, 3, COUNT, dtype)
        assert drawn.dtype == dtype and stats.kstest(drawn.numpy(), law.cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("draw", "shares"),
    [
        (lambda: random.integers(4, size=COUNT), [0.25] * 4),
        (lambda: random.bernoulli(0.3, COUNT, int), [0.7, 0.3]),
        (lambda: random.choice(4, COUNT, p=P), P),
        (lambda: random.categorical(np.tile([0, -np.inf, np.log(3)], (COUNT, 1))), [0.25, 0, 0.75]),
        (lambda: tn.vmap(lambda _: random.permutation(4)[0])(np.zeros(COUNT)), [0.25] * 4),
        (lambda: tn.vmap(lambda _: random.choice(4, 2, False, P)[0])(np.zeros(COUNT)), P),
    ],
)
def test_discrete_draws_follow_their_distributions(draw, shares):
    found = np.bincount(np.asarray(draw())) / COUNT
    np.testing.assert_allclose(found, shares, rtol=0.05)


@pytest.mark.parametrize("name", DRAWS)
def test_a_compiled_draw_is_the_plain_one_and_a_saved_run_resumes(name, backend, never_plain):  # noqa: F811
    state, compiled = tn.get_rng_state(), tn.jit(DRAWS[name])
    plain = [DRAWS[name](P) for _ in range(3)]
    tn.set_rng_state(state)
    for wanted in plain:
        found = compiled(P)
        assert type(found) is type(wanted) is tn.Tensor
        np.testing.assert_allclose(found.numpy(), wanted.numpy(), rtol=1e-6, strict=True)
    assert not np.array_equal(plain[0], plain[1])


def test_draws_are_differentiable_in_their_location_and_scale():
    for draw, slopes in (
        (random.normal, lambda x: (1, (x - 1) / 3)),
        (random.uniform, lambda x: ((3 - x) / 2, (x - 1) / 2)),
    ):
        x, gradients = tn.value_and_grad(draw, (0, 1))(1.0, 3.0)
        np.testing.assert_allclose(gradients, slopes(x))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: random.normal(0, -1), "scale must be 0 or more"),
        (lambda: random.normal(np.zeros(3), size=1), "size=1 does not fit"),
        (lambda: random.uniform(dtype=int), "a floating-point type"),
        (lambda: random.integers(3, 3), "high must be above low"),
        (lambda: random.integers(300, dtype=np.uint8), "uint8"),
        (lambda: random.bernoulli(1.5), "between 0 and 1"),
        (lambda: random.categorical(np.array([0, np.nan])), "no NaN"),
        (lambda: random.choice(4, p=P * 2), "4 probabilities whose sum is 1"),
        (lambda: random.choice(4, 4, False, P), "too few items"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call()
