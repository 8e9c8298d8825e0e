import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.nn.twins import assert_same, seeds, sizes, torch, twins, with_same_weights
from tinygrad_nn import nn
from tinygrad_nn.nn import functional as F

thorough = settings(max_examples=4 * settings().max_examples)
batches = st.sampled_from([(2,), (9,), (1,), ()])


@st.composite
def windows(draw, axes, most_dilation=1):
    """The input's shape, then kernel_size, stride, padding and dilation."""
    kernel = draw(st.tuples(*[sizes] * axes))
    stride = draw(st.none() | st.tuples(*[sizes] * axes))
    padding = tuple(draw(st.integers(0, k // 2)) for k in kernel)
    dilation = draw(st.tuples(*[st.integers(1, most_dilation)] * axes))
    size = [gap * (k - 1) + draw(st.integers(1, 8)) for k, gap in zip(kernel, dilation, strict=True)]
    return (*draw(batches), draw(sizes), *size), kernel, stride, padding, dilation


@pytest.mark.parametrize("axes", [1, 2])
@thorough
@given(data=st.data(), rng=seeds, indices=st.booleans(), ceil=st.booleans())
def test_max_matches_pytorch_also_in_ties(axes, data, rng, indices, ceil):
    shape, *window = data.draw(windows(axes, most_dilation=3))
    x = rng.integers(-3, 1, shape).astype(float)
    assert_same(*twins(f"MaxPool{axes}d", rng, *window, indices, ceil), rng, x)
    functions = [getattr(library, f"max_pool{axes}d") for library in (F, torch.nn.functional)]
    assert_same(*functions, rng, x, *window, ceil, indices)


@pytest.mark.parametrize("axes", [1, 2])
@thorough
@given(data=st.data(), rng=seeds, ceil=st.booleans(), count_padding=st.booleans())
def test_average_matches_pytorch(axes, data, rng, ceil, count_padding):
    shape, *window, _ = data.draw(windows(axes))
    divisor = [data.draw(st.sampled_from([None, None, 3]))] if axes == 2 else []
    layers = twins(f"AvgPool{axes}d", rng, *window, ceil, count_padding, *divisor)
    assert_same(*layers, rng, rng.normal(size=shape))


@pytest.mark.parametrize("axes", [1, 2])
@thorough
@given(data=st.data(), rng=seeds, batch=batches)
def test_adaptive_matches_pytorch(axes, data, rng, batch):
    size = data.draw(st.tuples(*[st.integers(1, 12)] * axes))
    wanted = data.draw(sizes | st.tuples(sizes | st.none(), sizes) if axes == 2 else sizes)
    assert_same(*twins(f"AdaptiveAvgPool{axes}d", rng, wanted), rng, rng.normal(size=(*batch, 2, *size)))


@pytest.mark.parametrize("size", [17, 19])
@pytest.mark.parametrize(("name", "options"), [("MaxPool2d", {"return_indices": True}), ("AvgPool2d", {})])
def test_a_window_of_more_places_than_a_byte_counts(size, name, options):
    rng = np.random.default_rng(0)
    x = rng.integers(200, size=(9, 3, size, size)).astype(float)
    assert_same(*twins(name, rng, 17, **options), rng, x)


@pytest.mark.parametrize("batch", [0, 3, 9, 70])
def test_between_convolutions_whose_results_are_not_contiguous(batch):
    def build(nn):
        pools = nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(2), nn.MaxPool2d(5)
        return nn.Sequential(*[layer for pool in pools for layer in (nn.Conv2d(2, 2, 3, padding=1), pool)])

    rng = np.random.default_rng(0)
    assert_same(*with_same_weights(build(nn), build(torch.nn), rng), rng, rng.normal(size=(batch, 2, 20, 20)))


def test_nan_wins_and_padding_never_does():
    x = tn.Tensor([[-np.inf, 1.0, np.nan, 2.0, 3.0]], requires_grad=True)
    out = F.max_pool1d(x, 2, padding=1)
    out.backward(np.ones((1, 3)))
    np.testing.assert_array_equal(out.numpy(), [[-np.inf, np.nan, 3]])
    np.testing.assert_array_equal(x.grad, [[1, 0, 1, 0, 1]])


def test_whole_numbers():
    pixels = np.full((1, 2, 2), 200, np.uint8)
    assert F.avg_pool2d(pixels, 2) == F.max_pool2d(pixels, 2) == 200
    assert F.max_pool2d(np.full((1, 2, 2), -5), 2) == -5


def test_float32_stays():
    x = tn.Tensor(np.ones((1, 2, 5, 5), np.float32))
    for out in F.avg_pool2d(x, 2, ceil_mode=True), F.avg_pool2d(x, 2), F.adaptive_avg_pool2d(x, 3):
        assert out.dtype == np.float32


@pytest.mark.parametrize(
    ("layer", "shape", "message"),
    [
        (nn.MaxPool2d(2), (8, 784), r"MaxPool2d.*\(batch, channels, height, width\).*\(8, 784\)"),
        (nn.MaxPool2d(3), (8, 1, 2, 9), r"MaxPool2d.*\(3, 3\).*\(8, 1, 2, 9\)"),
        (nn.AvgPool1d(2), (8, 1, 4, 4), r"AvgPool1d.*\(8, 1, 4, 4\)"),
        (nn.AvgPool2d(2, padding=2), (1, 4, 4), "at most half"),
        (nn.AvgPool2d(2, divisor_override=0), (1, 4, 4), "divisor_override=0"),
        (nn.AdaptiveAvgPool2d(0), (1, 4, 4), "output_size must be a whole number"),
        (nn.AdaptiveAvgPool2d(1), (1, 0, 4), r"AdaptiveAvgPool2d.*\(1, 0, 4\)"),
    ],
)
def test_mistakes_are_named(layer, shape, message):
    with pytest.raises(ValueError, match=message):
        layer(np.ones(shape))
