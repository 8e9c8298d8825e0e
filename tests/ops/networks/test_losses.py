"""The losses and normalisations that are ops of their own."""

import numpy as np
import pytest
import scipy.special

import tinygrad_nn as tn
from tinygrad_nn.nn import functional as F
from tinygrad_nn.ops.networks import losses


@pytest.mark.parametrize(
    ("loss", "target", "expected"),
    [
        (F.mse_loss, np.zeros((100_000, 3)), 4),
        (F.binary_cross_entropy_with_logits, np.zeros((100_000, 3), int), np.logaddexp(0, 2)),
        (F.cross_entropy, np.zeros(100_000, int), np.log(3)),
    ],
)
def test_a_half_precision_mean_does_not_overflow(loss, target, expected):
    target = target.astype(np.float16) if target.ndim == 2 else target
    value, slope = tn.value_and_grad(loss)(np.full((100_000, 3), 2, np.float16), target)
    assert (value.dtype, slope.dtype) == (np.float16, np.float16)
    assert value == pytest.approx(expected, rel=1e-3)
    assert slope.all()


@pytest.mark.parametrize("shape", [(1, 3), (4, 3), (3, 40), (40_000, 3), (100_000, 1)])
@pytest.mark.parametrize("ignored", [-100, 0, 2])
def test_cross_entropy_by_every_route(shape, ignored, numpy_only):
    rng = np.random.default_rng(0)
    z, labels = rng.normal(size=shape) + 800, np.arange(1, 1 + shape[0]) % shape[1]
    counts, is_label = labels != ignored, np.eye(shape[1])[labels]
    total = -np.sum(scipy.special.log_softmax(z, 1) * is_label * counts[:, None])
    slope = (scipy.special.softmax(z, 1) - is_label) * counts[:, None]
    for mean, share in (False, 1), (True, 1 / max(1, counts.sum())):
        found = tn.value_and_grad(losses.cross_entropy_op)(z, labels, ignored, mean)
        assert found[0] == pytest.approx(total * share)
        np.testing.assert_allclose(found[1], slope * share, atol=1e-12)


@pytest.mark.parametrize(
    ("classes", "label", "repair"),
    [(3, 3, "subtract 1"), (3, 4, "Renumber"), (3, -1, "Renumber"), (1, 1, "with_logits")],
)
def test_a_bad_label_gets_its_repair(classes, label, repair):
    with pytest.raises(ValueError, match=f"^cross_entropy takes labels .*{repair}"):
        F.cross_entropy(np.zeros((2, classes)), [0, label])
    with pytest.raises(ValueError, match="subtract 1"):
        losses.checked_labels(np.array([classes]), classes, None, "Embedding")


def test_a_label_mask_gets_a_last_axis():
    labels = np.array([[0, 2], [1, 7]])
    np.testing.assert_array_equal(losses.label_mask(labels, 3), np.eye(8, 3)[labels])


def test_log_loss_takes_all_of_zero_to_one_and_no_more():
    h, y = np.array([0, 1, 0, 1, 1e-300]), np.array([0.0, 1, 1, 0, 1])
    assert losses.log_loss(h, y).tolist() == [0, 0, 100, 100, 100]
    for outside in np.array([-0.1]), np.array([1.1]):
        with pytest.raises(ValueError, match="takes probabilities"):
            losses.log_loss(outside, y[:1])
        with pytest.raises(ValueError, match="takes targets"):
            losses.log_loss(h[:1], outside)


def test_a_recorded_sum_of_squares_has_its_scale():
    x = np.array([1.0, 2.0])
    assert (
        losses.sum_of_squares.op.forward(tn.Tensor(x), 0.25).item() == losses.sum_of_squares(x, 0.25) == 1.25
    )
