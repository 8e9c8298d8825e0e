"""Transposed convolutions and interpolation, beside PyTorch's."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.nn.twins import assert_same, seeds, sizes, twins
from tinygrad_nn import nn

steps = st.integers(1, 3)


@pytest.mark.parametrize("axes", [1, 2])
@given(seeds, st.data(), st.sampled_from([1, 2]), st.booleans(), st.sampled_from([(), (2,)]))
def test_a_transposed_convolution(axes, rng, data, groups, bias, batch):
    kernel, stride, dilation, size = (data.draw(st.tuples(*[steps] * axes)) for _ in range(4))
    extra = tuple(data.draw(st.integers(0, max(each) - 1)) for each in zip(stride, dilation, strict=True))
    padding = tuple(data.draw(st.integers(0, k // 2)) for k in kernel)
    assume(
        np.all(
            (np.array(size) - 1) * stride + (np.array(kernel) - 1) * dilation + extra
            >= np.multiply(2, padding)
        )
    )
    layers = twins(f"ConvTranspose{axes}d", rng, 2, 4, kernel, stride, padding, extra, groups, bias, dilation)
    assert_same(*layers, rng, rng.normal(size=(*batch, 2, *size)))


@pytest.mark.parametrize(("axes", "linear"), [(1, "linear"), (2, "bilinear"), (3, "trilinear")])
@given(seeds, st.data(), st.sampled_from([None, False, True, "nearest"]))
def test_interpolation(axes, linear, rng, data, corners):
    old = data.draw(st.tuples(*[st.integers(2, 5)] * axes))
    factors = st.sampled_from([0.5, 1, 1.5, 2, 2.7])
    options = data.draw(
        st.fixed_dictionaries({"size": sizes | st.tuples(*[st.integers(1, 11)] * axes)})
        | st.fixed_dictionaries({"scale_factor": factors | st.tuples(*[factors] * axes)})
    )
    options |= {} if corners == "nearest" else {"mode": linear, "align_corners": corners}
    assert_same(*twins("Upsample", rng, **options), rng, rng.normal(size=(2, 1, *old)))


def test_single_precision_stays_single():
    x = np.ones((1, 2, 3, 3), np.float32)
    for layer in nn.Upsample(5, mode="bilinear"), nn.ConvTranspose2d(2, 2, 2), nn.RMSNorm(3):
        assert layer(x).dtype == np.float32


@pytest.mark.parametrize(
    ("layer", "shape", "words"),
    [
        (nn.ConvTranspose2d(2, 4, 3), (1, 4, 5, 5), r"ConvTranspose2d.*\(1, 4, 5, 5\)"),
        (nn.ConvTranspose1d(2, 4, 3, 2, output_padding=2), (1, 2, 5), "output_padding below"),
        (nn.ConvTranspose1d(2, 4, 3, padding=9), (1, 2, 5), "a padding that leaves a result"),
        (nn.Upsample(3), (5, 5), r"batch, channels.*\(5, 5\)"),
        (nn.Upsample(), (1, 1, 5), "either size or scale_factor"),
        (nn.Upsample(0), (1, 1, 5), "size must be a whole number of 1 or more, not 0"),
        (nn.Upsample(3, mode="bicubic"), (1, 1, 5, 5), "bilinear"),
    ],
)
def test_bad_input_is_named(layer, shape, words):
    with pytest.raises(ValueError, match=words):
        layer(np.ones(shape))


def test_linear_interpolation_of_integers_gives_the_values_between_them():
    x = np.array([[[0, 3]]])
    assert nn.Upsample(4, mode="linear")(x).tolist() == [[[0, 0.75, 2.25, 3]]]
    assert nn.Upsample(4)(x).dtype == x.dtype


def test_a_transposed_convolution_draws_its_weight_once():
    tn.manual_seed(0)
    weight = nn.ConvTranspose2d(2, 4, 3).weight
    tn.manual_seed(0)
    np.testing.assert_array_equal(weight.numpy(), nn.Conv2d(4, 2, 3).weight.numpy())


def test_a_transposed_convolution_names_its_own_channels():
    with pytest.raises(ValueError, match="in_channels=3 and out_channels=4"):
        nn.ConvTranspose2d(3, 4, 3, groups=2)
