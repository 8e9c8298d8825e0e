import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.nn.twins import assert_same, seeds, sizes, torch, twins
from tinygrad_nn import nn
from tinygrad_nn.nn import functional as F

thorough = settings(max_examples=4 * settings().max_examples)


@pytest.fixture(autouse=True)
def without_compiling_each_drawn_shape(numpy_only):
    """test_pooling.py has a network whose images are large enough for the compiled loops."""


@pytest.mark.parametrize("axes", [1, 2])
@thorough
@given(data=st.data(), rng=seeds, groups=st.integers(1, 3), bias=st.booleans())
def test_matches_pytorch(axes, data, rng, groups, bias):
    def each_axis(least, most):
        return data.draw(st.tuples(*[st.integers(least, most)] * axes))

    kernel, dilation = each_axis(1, 4), each_axis(1, 3)
    padding = data.draw(st.sampled_from([each_axis(0, 4), each_axis(0, 1), "same", "valid"]))
    stride = 1 if padding == "same" else each_axis(1, 3)
    mode = data.draw(st.sampled_from(["zeros", "zeros", "zeros", "reflect", "replicate", "circular"]))
    size = np.multiply(dilation, np.subtract(kernel, 1)) + each_axis(1, 9)
    if mode != "zeros":
        size += 4  # PyTorch pads by less than the image
    elif not isinstance(padding, str):
        size = np.maximum(size - np.multiply(2, padding), 1)
    channels = groups * data.draw(sizes), groups * data.draw(sizes)
    batch = data.draw(st.sampled_from([(2,), (1,), (), (70,)]))
    layers = twins(f"Conv{axes}d", rng, *channels, kernel, stride, padding, dilation, groups, bias, mode)
    assert_same(*layers, rng, rng.normal(size=(*batch, channels[0], *size)))


@given(rng=seeds, stride=st.integers(1, 4), dilation=st.integers(1, 2), padding=st.integers(0, 5))
def test_a_large_batch(rng, stride, dilation, padding):
    layers = twins("Conv2d", rng, 2, 4, (2, 3), stride, padding, dilation, groups=2)
    assert_same(*layers, rng, rng.normal(size=(260, 2, 17, 11)))


@pytest.mark.parametrize("name", ["conv1d", "conv2d"])
def test_functions_take_pytorchs_arguments(name):
    rng, axes = np.random.default_rng(0), int(name[4])
    arrays = [rng.normal(size=shape) for shape in [(2, 4, *[9] * axes), (6, 2, *[3] * axes), 6]]
    assert_same(getattr(F, name), getattr(torch.nn.functional, name), rng, *arrays, 2, 1, 3, 2)


def test_an_empty_batch():
    rng = np.random.default_rng(0)
    assert_same(*twins("Conv2d", rng, 2, 3, 3), rng, np.zeros((0, 2, 5, 5)))


def test_float32_stays_and_bytes_do_not_overflow():
    layer = nn.Conv2d(1, 2, 3)
    pixels = np.full((1, 1, 3, 3), 255, np.uint8)
    assert layer(pixels).dtype == np.float32
    np.testing.assert_allclose(layer(pixels).numpy(), layer(pixels.astype(float)).numpy(), 1e-4)


def test_memory_is_a_few_times_the_images_whatever_the_kernel():
    x = tn.Tensor(np.ones((256, 4, 32, 32), np.float32), requires_grad=True)
    layer = nn.Conv2d(4, 4, 7, padding=3)
    tracemalloc.start()
    layer(x).sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 7 * x.size * 4  # a column for every window would be 49 times


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (
            lambda: nn.Conv2d(3, 6, 5)(np.ones((8, 28, 28, 3))),
            r"Conv2d.*\(6, 3, 5, 5\).*\(batch, 3, .*\(8, 28, 28, 3\)",
        ),
        (lambda: nn.Conv2d(1, 6, 5)(np.ones((8, 784))), r"Conv2d.*\(8, 784\)"),
        (lambda: nn.Conv1d(1, 6, 5)(np.ones((8, 1, 4))), r"Conv1d.*\(5,\).*\(8, 1, 4\)"),
        (lambda: nn.Conv2d(3, 6, 5, groups=2), "groups=2 must divide in_channels=3"),
        (lambda: nn.Conv2d(3, 6, 5, stride=0), "stride must be a whole number"),
        (lambda: nn.Conv2d(3, 6, 2.5), "kernel_size must be a whole number"),
        (lambda: nn.Conv2d(3, 6, (3, 3, 3)), "or 2 of them"),
        (lambda: nn.Conv2d(3, 6, 5, padding=-1), "padding must be a whole number of 0 or more"),
        (lambda: nn.Conv2d(3, 6, 5, stride=2, padding="same"), "with stride 1"),
        (lambda: nn.Conv2d(3, 6, 5, padding_mode="mirror"), "mirror"),
        (lambda: F.conv2d(np.ones((1, 4, 4)), np.ones((3, 3))), r"a weight of shape .* \(3, 3\)"),
        (
            lambda: F.conv2d(np.ones((1, 4, 4)), np.ones((2, 1, 3, 3)), np.ones(1)),
            r"bias of shape \(2,\).*\(1,\)",
        ),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
