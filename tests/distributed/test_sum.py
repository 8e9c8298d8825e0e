"""A sum over shards is the sum over all the rows, in value and in every derivative."""

import os
import traceback

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F

rng = np.random.default_rng(0)
X, y = rng.random((23, 5)), rng.integers(3, size=23)
WEIGHTS = [rng.normal(size=shape) for shape in [(4, 5), (4,), (5, 4), (5,)]]
scale = 1.0
global_weight = None


class OneProcess:
    """What `Shards` must be equal to."""

    def sum(self, f, *params):
        return f(*params, tn.Tensor(X), y)


@pytest.fixture(scope="module")
def shards(client):
    return tn.distributed.scatter(client, X, y, parts=[1, 15, 7])


def sums(W1, b1, W2, b2, X, y):
    a2 = tn.sigmoid(F.linear(X, W1, b1))
    return {"error": np.sum((tn.sigmoid(F.linear(a2, W2, b2)) - X) ** 2), "activity": a2.sum(axis=0)}


def sparse_cost(params, rows):
    totals = rows.sum(sums, *params)
    rho_hat = totals["activity"] / len(X)
    kl = np.sum(0.1 * np.log(0.1 / rho_hat) + 0.9 * np.log(0.9 / (1 - rho_hat)))
    return totals["error"] / (2 * len(X)) + 3 * kl


def assert_same(function, shards, rtol=1e-11):
    ours, expected = (tn.trees.leaves(function(rows)) for rows in (shards, OneProcess()))
    for a, b in zip(ours, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=rtol, atol=rtol / 10, strict=True)


def gradients(J, tensors):
    J.backward()
    return [J.numpy(), *(tensor.grad for tensor in tensors)]


def test_a_statistic_of_the_whole_set_is_exact_on_uneven_parts(shards):
    assert_same(lambda rows: tn.value_and_grad(sparse_cost)(WEIGHTS, rows), shards)


def test_runs_agree_to_the_last_bit(client):
    runs = [
        tn.value_and_grad(sparse_cost)(WEIGHTS, tn.distributed.scatter(client, X, y, parts=7))
        for _ in range(3)
    ]
    np.testing.assert_equal(runs[1:], runs[:-1])


def test_higher_derivatives_and_forward_mode(shards):
    def quartic(w, rows):
        return rows.sum(lambda w, X, y: np.sum((w * X) ** 4), w) ** 2

    assert_same(lambda rows: tn.hvp(lambda p: sparse_cost(p, rows), WEIGHTS, WEIGHTS), shards)
    assert_same(lambda rows: tn.jvp(lambda p: sparse_cost(p, rows), (WEIGHTS,), (WEIGHTS,)), shards)
    assert_same(lambda rows: tn.grad(tn.grad(tn.grad(quartic)))(0.7, rows), shards)


def test_two_sums_in_one_cost_and_a_second_backward_pass(shards):
    def variance(rows):
        w = tn.Tensor(WEIGHTS[3], requires_grad=True)
        mean = rows.sum(lambda w, X, y: np.sum(np.tanh(X @ w)), w) / len(X)
        J = rows.sum(lambda w, mean, X, y: np.sum((np.tanh(X @ w) - mean) ** 2), w, mean) * mean
        J.backward(retain_graph=True)
        return gradients(J, [w])

    assert_same(variance, shards)


def test_tensors_in_modules_closures_and_globals_get_their_gradients(shards, monkeypatch):
    def run(rows):
        tn.manual_seed(0)
        model = nn.Sequential(nn.Linear(5, 4), nn.LayerNorm(4), nn.Linear(4, 3)).to(np.float64)
        model[0].bias.requires_grad = False
        captured = tn.Tensor(0.5, requires_grad=True)
        monkeypatch.setitem(globals(), "global_weight", tn.Tensor([1.0, 2.0, 3.0], requires_grad=True))
        monkeypatch.setitem(globals(), "scale", 3.0)

        def loss(net, X, y):
            decay = sum(np.sum(p**2) for p in net.parameters()) * len(X)
            return scale * F.cross_entropy(net(X) * captured * global_weight, y, reduction="sum") + decay

        trained = [p for p in model.parameters() if p.requires_grad]
        return gradients(rows.sum(loss, model), [*trained, captured, global_weight])

    assert_same(run, shards)


def test_each_tensor_keeps_its_dtype_and_counts_stay_whole(shards):
    def run(rows):
        single, double = tn.Tensor(np.float32([1, 2]), True), tn.Tensor(3.0, True)
        J, hits, count = rows.sum(
            lambda a, b, X, y: (np.sum(a * len(X)), np.sum(np.eye(3)[y][:, 0] * b > 0), len(y)),
            single,
            double,
        )
        return [*gradients(J, [single]), np.asarray(hits), np.asarray(count)]

    assert_same(run, shards, rtol=1e-6)


def test_a_users_op_and_ops_loaded_late_travel(shards):
    @tn.op(x=lambda g, x: g * twice_exp(x))
    def twice_exp(x):
        return 2 * np.exp(x)

    cumsum, erf = tn.cumsum, tn.erf

    def cost(w, rows):
        return rows.sum(lambda w, X, y: np.sum(erf(twice_exp(cumsum(X * w, axis=1)) / 50)), w)

    assert_same(lambda rows: tn.value_and_grad(cost)(0.3, rows), shards)


def test_under_no_grad_and_without_parameters(shards):
    w = tn.Tensor(2.0, requires_grad=True)
    with tn.no_grad():
        total = shards.sum(lambda w, X, y: np.sum(w * X), w)
    assert not total.requires_grad and total.item() == pytest.approx(2 * X.sum())
    assert_same(lambda rows: rows.sum(lambda X, y: X.sum(axis=0)).numpy(), shards)


def test_the_gradient_is_at_the_values_that_the_forward_pass_saw(shards):
    w, factor = tn.Tensor(2.0, requires_grad=True), np.ones(5)
    J = shards.sum(lambda w, X, y: np.sum(w**2 * X * factor), w)
    w.data, factor[:] = 100.0, 7
    shards.sum(lambda w, X, y: w * 1, w)  # takes the place of the workers' graphs
    J.backward()
    assert w.grad == pytest.approx(4 * X.sum())


def test_dropout_is_seeded_fresh_in_each_part_and_the_same_when_recomputed(client):
    ones = tn.distributed.scatter(client, np.ones((2, 200)), parts=2)

    def run():
        w = tn.Tensor(np.ones(200), requires_grad=True)
        first, second = (ones.sum(lambda w, X: F.dropout(w * X[0], 0.5), w) for _ in range(2))
        first.sum().backward()
        np.testing.assert_array_equal(w.grad, first.numpy())
        assert set(first.numpy()) == {0, 2, 4} and not np.array_equal(first.numpy(), second.numpy())
        return first.numpy()

    runs = [(tn.manual_seed(0), run())[1] for _ in range(2)]
    np.testing.assert_array_equal(*runs)


def test_minimize_and_adam_work_unchanged(shards):
    def train(rows):
        params = [nn.Parameter(w) for w in WEIGHTS]
        optim.minimize(lambda: sparse_cost(params, rows), params, max_iter=4)
        adam = optim.Adam(params, lr=0.01)
        for _ in range(2):
            adam.zero_grad()
            sparse_cost(params, rows).backward()
            adam.step()
        return [p.numpy() for p in params]

    assert_same(train, shards, rtol=1e-7)


@pytest.mark.filterwarnings("ignore::tinygrad_nn.JitWarning")
def test_under_jit_the_step_runs_plain(shards):
    def train(rows):
        params = [nn.Parameter(w) for w in WEIGHTS]
        sgd = optim.SGD(params, lr=0.1)

        @tn.jit
        def step():
            sgd.zero_grad()
            sparse_cost(params, rows).backward()
            sgd.step()

        for _ in range(3):
            step()
        return [p.numpy() for p in params]

    assert_same(train, shards)


def test_the_rows_cannot_be_changed_from_either_side(client):
    mine = X.copy()
    shards = tn.distributed.scatter(client, mine)
    mine[:] = 0

    def doubled(X):
        X *= 2
        return X.sum()

    assert [shards.sum(doubled).item() for _ in range(2)] == pytest.approx([2 * X.sum()] * 2)


def test_a_dask_array_is_loaded_by_the_workers(client):
    import dask.array as da

    def load(block, here=os.getpid()):  # noqa: B008 (the client's)
        assert os.getpid() != here or not block.size
        return block

    lazy = da.from_array(X, chunks=((3, 11, 9), 2)).map_blocks(load, meta=np.empty((0, 0)))
    shards = tn.distributed.scatter(client, lazy, y)
    assert shards.sizes == [12, 11]
    assert_same(lambda rows: tn.value_and_grad(sparse_cost)(WEIGHTS, rows), shards)


def test_each_part_stays_on_a_worker_of_its_own(client):
    shards = tn.distributed.scatter(client, np.ones((4000, 100)))
    homes = client.who_has(shards.parts)
    assert sorted(homes.values()) == sorted((worker,) for worker in client.nthreads())
    w = tn.Tensor(np.ones(100), requires_grad=True)
    for _ in range(5):
        shards.sum(lambda w, X: np.sum(X @ w), w).backward()
    assert client.who_has(shards.parts) == homes


def test_a_workers_exception_comes_with_the_users_line(shards):
    def broken(w, X, y):
        return np.sum(X @ w)  # the shapes do not fit

    with pytest.raises(ValueError, match=r"\(4,\)") as caught:
        shards.sum(broken, tn.Tensor(np.ones(4), requires_grad=True))
    assert "# the shapes do not fit" in "".join(traceback.format_exception(caught.value))
    assert [note.split(",")[0] for note in caught.value.__notes__] == ["In matmul"]


def test_rows_are_aligned_wherever_they_lay_in_a_message(client):
    shards = tn.distributed.scatter(client, np.ones((20_000, 3)), np.ones(20_000, np.uint8), parts=4)
    assert all(client.gather(client.map(lambda part: part.arrays[0].flags.aligned, shards.parts)))


def test_what_would_give_a_wrong_result_is_refused(shards):
    w = tn.Tensor(1.0, requires_grad=True)
    with pytest.raises(ValueError, match="same shapes for every part"):
        shards.sum(lambda w, X, y: w * X, w)
    with pytest.raises(RuntimeError, match="change would stay on the worker"):
        shards.sum(lambda net, X, y: net(np.tile(X, (2, 1))).sum(), nn.BatchNorm1d(5))
    with pytest.raises(TypeError, match="whose gradient would be lost"):
        shards.sum(lambda X, y: nn.Linear(5, 1)(X).sum())
    with pytest.raises(TypeError, match="returned nothing"):
        shards.sum(lambda X, y: None)
    with pytest.raises(TypeError, match="cannot send"):
        shards.sum(lambda X, y: shards.rows)
    noisy = [shards.sum(lambda w, X, y: w * np.random.default_rng().normal(), w) for _ in range(2)]
    with pytest.raises(RuntimeError, match="got another value"):
        noisy[0].backward()


@pytest.mark.parametrize(
    ("arrays", "parts", "message"),
    [
        ((X, y[:-1]), None, r"same number of rows.*\(23, 5\) and \(22,\)"),
        ((X[:0],), None, "at least one"),
        ((1.0,), None, "at least one"),
        ((X,), 0, "parts must be a positive integer"),
        ((X,), 1.5, "parts must be a positive integer"),
        ((X,), [20, 4], "add up to the 23 rows"),
        ((X,), [24, -1], "positive sizes"),
    ],
)
def test_bad_rows_are_refused(client, arrays, parts, message):
    with pytest.raises(ValueError, match=message):
        tn.distributed.scatter(client, *arrays, parts=parts)


def test_a_dask_array_of_unknown_length_is_refused(client):
    import dask.array as da

    lazy = da.from_array(X)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        tn.distributed.scatter(client, lazy[lazy[:, 0] > 0.5])
