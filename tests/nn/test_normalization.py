import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.nn.twins import assert_same, seeds, sizes, torch, twins
from tinygrad_nn import nn
from tinygrad_nn.nn import functional as F


@given(
    seeds, st.lists(sizes, max_size=2), st.lists(sizes, min_size=1, max_size=2), st.booleans(), st.booleans()
)
def test_layer_norm_matches_pytorch(rng, leading, shape, affine, bias):
    layers = twins("LayerNorm", rng, shape, 1e-3, affine, bias)
    assert_same(*layers, rng, rng.normal(3, size=leading + shape))


@pytest.mark.parametrize(("name", "axes"), [("BatchNorm1d", 0), ("BatchNorm1d", 1), ("BatchNorm2d", 2)])
@given(
    rng=seeds,
    channels=sizes,
    momentum=st.sampled_from([0.1, 0.7, None]),
    affine=st.booleans(),
    track=st.booleans(),
    bias=st.booleans(),
)
def test_batch_norm_matches_pytorch_in_and_out_of_training(
    name, axes, rng, channels, momentum, affine, track, bias
):
    ours, theirs = twins(name, rng, channels, 1e-3, momentum, affine, track, bias=bias)
    for training in True, True, False, True:
        shape = rng.integers(2, 10), channels, *rng.integers(1, 4, axes)
        assert_same(ours.train(training), theirs.train(training), rng, rng.normal(1, 2, shape))


@pytest.mark.parametrize("layer", [nn.LayerNorm(64), nn.BatchNorm1d(64), nn.BatchNorm1d(64, momentum=None)])
def test_a_large_mean_does_not_swamp_the_variance_in_float32(layer):
    out = layer(np.random.default_rng(0).normal(10_000, 1, (64, 64)).astype(np.float32)).numpy()
    assert out.std() == pytest.approx(1, abs=1e-3)
    assert {array.dtype.name for array in [out, *layer.state_dict().values()]} <= {"float32", "int64"}


def test_running_statistics_may_be_plain_arrays():
    mean, variance = np.zeros(1), np.ones(1)
    F.batch_norm(tn.Tensor([[1.0], [3.0]], requires_grad=True), mean, variance, training=True, momentum=0.5)
    assert (mean, variance) == (1, 1.5)


def test_a_refused_batch_leaves_the_statistics_alone():
    layer = nn.BatchNorm1d(3)
    before = layer.state_dict()
    with pytest.raises(ValueError, match=r"\(1, 3\).*model.eval\(\)"):
        layer(np.ones((1, 3)))
    np.testing.assert_equal(layer.state_dict(), before)


@pytest.mark.parametrize(
    ("layer", "shape", "message"),
    [
        (nn.LayerNorm(4), (4, 1), r"LayerNorm.*\(\.\.\., 4\).*\(4, 1\)"),
        (nn.BatchNorm1d(3), (8, 1), r"BatchNorm1d\(3\).*\(batch, 3\).*\(8, 1\)"),
        (nn.BatchNorm2d(3), (8, 3, 5), r"BatchNorm2d\(3\).*\(batch, 3, height, width\).*\(8, 3, 5\)"),
        (lambda x: F.layer_norm(x, 4, np.ones(1)), (2, 4), r"weight of shape \(4,\).*\(1,\)"),
        (lambda x: F.batch_norm(x, None, None), (2, 4), "unless training=True"),
    ],
)
def test_mistakes_are_named(layer, shape, message):
    with pytest.raises(ValueError, match=message):
        layer(np.ones(shape))


@given(seeds, sizes, sizes, st.lists(st.integers(2, 4), max_size=2), st.booleans(), st.booleans())
def test_group_norm_matches_pytorch(rng, groups, each, size, affine, bias):
    layers = twins("GroupNorm", rng, groups, groups * each, 1e-3, affine, bias=bias)
    assert_same(*layers, rng, rng.normal(3, size=(3, groups * each, *size)))


def test_group_norm_names_channels_that_do_not_fit():
    with pytest.raises(ValueError, match="num_groups=2 must divide num_channels=3"):
        nn.GroupNorm(2, 3)
    with pytest.raises(ValueError, match=r"GroupNorm.*multiple of 2.*\(5, 3\)"):
        nn.GroupNorm(2, 4)(np.ones((5, 3)))
    with pytest.raises(ValueError, match=r"GroupNorm.*\(5, 6\).*weight.*\(4,\)"):
        nn.GroupNorm(2, 4)(np.ones((5, 6)))


@given(seeds, st.sampled_from([1, 2, 3.0, np.inf]), st.integers(-1, 1), st.sampled_from([1e-12, 1.5]))
def test_normalize_matches_pytorch(rng, p, dim, eps):
    assert_same(F.normalize, torch.nn.functional.normalize, rng, rng.normal(size=(3, 4, 2)), p, dim, eps)


@pytest.mark.parametrize(
    ("shape", "dim"), [((3, 4), 1), ((4,), 1), ((3, 1), 1), ((2, 1, 4), -1), ((3, 4), 0)]
)
def test_cosine_similarity_matches_pytorch(shape, dim):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(3, 4)), rng.normal(size=shape)
    assert_same(F.cosine_similarity, torch.nn.functional.cosine_similarity, rng, *inputs, dim)


def test_a_zero_vector_is_normalised_without_nan():
    np.testing.assert_array_equal(
        tn.grad(lambda x: F.normalize(x, eps=0.5).sum())(np.zeros((1, 2))), [[2, 2]]
    )


@given(seeds, st.sampled_from([3, (2, 3)]), st.sampled_from([None, 0.1]), st.booleans())
def test_rms_norm_matches_pytorch(rng, shape, eps, is_affine):
    assert_same(*twins("RMSNorm", rng, shape, eps, is_affine), rng, rng.normal(size=(4, 2, 3)))
