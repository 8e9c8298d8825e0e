"""The losses' edge cases and errors."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.nn import functional as F

PAIRED = [
    F.mse_loss,
    F.l1_loss,
    F.huber_loss,
    F.smooth_l1_loss,
    F.binary_cross_entropy,
    F.binary_cross_entropy_with_logits,
    F.kl_div,
]
CLASS_OPTIONS = [{}, {"reduction": "none"}, {"label_smoothing": 0.1}, {"weight": [1.0, 2.0, 3.0]}]


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_logistic_loss_at_zero_and_at_huge_logits(reduction):
    def loss(z, y):
        return F.binary_cross_entropy_with_logits(z, y, reduction=reduction).sum()

    assert tn.grad(loss)(0.0, 1.0) == -0.5
    assert tn.hessian(loss)(0.0, 1.0) == 0.25
    assert tn.value_and_grad(loss)(-1000.0, 1.0) == (1000, -1)
    assert tn.value_and_grad(loss)(1000.0, 1.0) == (0, 0)


@pytest.mark.parametrize("target", [[1], [[0.0, 1.0, 0.0]], [[0, 1, 0]]])
def test_cross_entropy_with_huge_and_masked_logits(target):
    value, slope = tn.value_and_grad(F.cross_entropy)(np.array([[1000, -1000, -np.inf]]), target)
    assert value == 2000
    assert slope.tolist() == [[1, -1, 0]]


def test_an_ignored_row_may_be_wholly_masked():
    z = np.array([[0, 0], [-np.inf, -np.inf]])
    value, slope = tn.value_and_grad(F.cross_entropy)(z, [0, -100])
    assert value == pytest.approx(np.log(2))
    assert slope.tolist() == [[-0.5, 0.5], [0, 0]]


@pytest.mark.parametrize("options", [{}, {"weight": [1.0, 2.0]}])
def test_a_batch_that_is_all_ignored_costs_nothing(options):
    value, slope = tn.value_and_grad(F.cross_entropy)(np.ones((1, 2)), [-100], **options)
    assert value == 0
    assert not slope.any()


@pytest.mark.parametrize("rows, classes", [(30_000, 10), (40, 5000)])
def test_large_batches_give_what_the_general_path_gives(rows, classes):
    rng = np.random.default_rng(0)
    z, labels = rng.normal(size=(rows, classes)), rng.integers(classes, size=rows)
    for loss, y in [
        (F.cross_entropy, labels),
        (F.binary_cross_entropy_with_logits, z > 1),
        (F.mse_loss, z > 1),
    ]:
        value, slope = tn.value_and_grad(loss)(z, y)
        wanted = tn.value_and_grad(lambda z, loss=loss, y=y: loss(z, y, reduction="none").mean())(z)
        assert value == pytest.approx(wanted[0], rel=1e-12)
        np.testing.assert_allclose(slope, wanted[1], rtol=1e-9, atol=1e-18)
    labels[-1] = classes
    with pytest.raises(ValueError, match=f"{classes} is out of range"):
        F.cross_entropy(z, labels)


@pytest.mark.parametrize("size", [10, 5000])
def test_tiny_logistic_losses_keep_their_digits(size):
    for logit in np.linspace(3, 40, 9, dtype=np.float32):
        loss = F.binary_cross_entropy_with_logits(np.full(size, logit), np.ones(size, int))
        assert loss == pytest.approx(np.log1p(np.exp(-float(logit))), rel=1e-5, abs=0)


def test_a_float32_sum_of_millions_stays_accurate():
    x = np.full(4_000_001, 0.1, np.float32)
    assert F.mse_loss(x, np.zeros_like(x)) == pytest.approx(0.01, rel=2e-6)
    assert tn.Tensor(x * x).mean().item() == pytest.approx(0.01, rel=2e-6)


@pytest.mark.parametrize("loss", PAIRED)
def test_a_column_against_a_vector_is_refused(loss):
    with pytest.raises(ValueError, match=r"\(4, 1\) and \(4,\).*reshape"):
        loss(tn.ones((4, 1)), np.ones(4))


@pytest.mark.parametrize("loss", PAIRED)
@pytest.mark.parametrize("target", [[0, 1], [False, True], np.array([0, 1], np.uint8), tn.Tensor([0, 1])])
def test_whole_number_targets_keep_a_loss_in_float32(loss, target):
    prediction = tn.Tensor([0.25, 0.5], dtype=np.float32)
    assert loss(prediction, target).dtype == np.float32
    assert loss(prediction, target).item() == pytest.approx(loss([0.25, 0.5], [0.0, 1.0]))


@pytest.mark.parametrize("options", CLASS_OPTIONS)
@pytest.mark.parametrize("label", [3, -1, 77])
def test_a_label_out_of_range_is_named(label, options):
    with pytest.raises(ValueError, match=f"0 to 2.* {label} is out of range"):
        F.cross_entropy(tn.zeros((2, 3)), [0, label], **options)


@pytest.mark.parametrize("options", CLASS_OPTIONS)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint64, np.int32, bool])
def test_labels_of_any_integer_type(dtype, options):
    z = np.arange(6, dtype=np.float32).reshape(2, 3) ** 2
    loss = F.cross_entropy(z, np.array([1, 0], dtype), **options)
    assert loss.dtype == np.float32
    np.testing.assert_array_equal(loss, F.cross_entropy(z, [1, 0], **options))


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: F.cross_entropy(np.ones((4, 3)), np.ones((4, 1), int)), ValueError, r"\(4, 3\).*\(4, 1\)"),
        (lambda: F.cross_entropy(np.ones((4, 3)), np.ones(5, int)), ValueError, r"\(4, 3\).*\(5,\)"),
        (lambda: F.cross_entropy(np.ones((4, 3)), np.ones(4)), TypeError, "astype"),
        (lambda: F.cross_entropy(np.ones((4, 1)), np.ones((4, 1))), ValueError, "with_logits"),
        (lambda: F.cross_entropy(np.ones((4, 1)), np.ones(4, int)), ValueError, "with_logits"),
        (lambda: F.cross_entropy(np.ones(4), [0, 1, 1, 0]), ValueError, "with_logits"),
        (lambda: F.cross_entropy(np.ones((1, 3)), [0], [1.0, 2.0]), ValueError, "3 classes"),
        (lambda: F.cross_entropy(np.ones((1, 3)), [0], reduction="avg"), ValueError, "'avg'"),
        (lambda: F.cross_entropy(np.ones((1, 3)), [0], label_smoothing=2), ValueError, "label_smoothing"),
        (lambda: F.nll_loss(np.ones((1, 3)), [3]), IndexError, "3 is out of range"),
        (lambda: F.mse_loss([1.0], [1.0], reduction=None), ValueError, "reduction"),
        (lambda: F.binary_cross_entropy([2.0], [1.0]), ValueError, "with_logits"),
        (lambda: F.binary_cross_entropy([0.5], [-1.0]), ValueError, "targets"),
        (lambda: F.binary_cross_entropy([0.5], [1.0], np.ones((3, 1))), ValueError, r"\(3, 1\).*\(1,\)"),
        (lambda: F.kl_sparsity([0.5], 0), ValueError, "rho"),
        (lambda: nn.MSELoss(np.ones(2), np.ones(2)), TypeError, "then call it"),
        (lambda: nn.MSELoss(size_average=False), TypeError, "size_average"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("decoder", ["sigmoid", "linear"])
def test_the_sparse_autoencoder_has_the_tutorials_cost(decoder):
    model = nn.SparseAutoencoder(4, 3, rho=0.2, beta=2, weight_decay=0.1, decoder=decoder, dtype=float)
    X = np.random.default_rng(0).random((5, 4))
    W1, b1, W2, b2 = model.state_dict().values()
    assert 0 < abs(W1).max() < (6 / 8) ** 0.5
    assert not b1.any() and not b2.any()
    a2 = 1 / (1 + np.exp(-X @ W1.T))
    a3 = 1 / (1 + np.exp(-a2 @ W2.T)) if decoder == "sigmoid" else a2 @ W2.T
    kl = np.sum(0.2 * np.log(0.2 / a2.mean(0)) + 0.8 * np.log(0.8 / (1 - a2.mean(0))))
    wanted = np.sum((a3 - X) ** 2) / 10 + 0.05 * (np.sum(W1**2) + np.sum(W2**2)) + 2 * kl
    assert model.cost(X).item() == pytest.approx(wanted, rel=1e-12)
    np.testing.assert_allclose(model(X).numpy(), a3)


@pytest.mark.parametrize("options", CLASS_OPTIONS)
def test_a_compiled_loss_still_checks_its_labels(options):
    def loss(z, labels):
        return F.cross_entropy(F.softplus(F.elu(F.relu6(z) - F.gelu(z))), labels, **options).sum()

    z, compiled = np.linspace(-7, 7, 6).reshape(2, 3), tn.jit(tn.grad(loss))
    for labels in np.array([[0, 2], [1, -100]]):
        np.testing.assert_allclose(compiled(z, labels), tn.grad(loss)(z, labels), atol=1e-12)
    with pytest.raises(ValueError, match="-1 is out of range"):
        compiled(z, np.array([0, -1]))


def test_classes_on_the_last_axis_get_their_own_repair():
    with pytest.raises(ValueError, match=r"input.reshape\(-1, 10\), target.ravel\(\)"):
        F.cross_entropy(np.ones((2, 5, 10)), np.ones((2, 5), int))


def test_a_float16_mean_does_not_overflow_on_its_way():
    x, labels = np.full((70_000, 1), 2, np.float16), np.zeros(70_000, int)
    for mean in F.l1_loss(x, 0 * x), F.nll_loss(-x, labels), F.avg_pool1d(x.T, 70_000)[0, 0]:
        assert mean == 2 and mean.dtype == np.float16
