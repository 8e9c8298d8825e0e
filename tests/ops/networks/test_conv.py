"""Convolution's three ops against the definition."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.ops.networks.images import LAYOUTS
from tinygrad_nn.engine import op_of
from tinygrad_nn.ops.networks.conv import conv, conv_input_gradient, conv_weight_gradient

# The images' shape, outputs, kernel, then stride, padding, dilation and groups.
CASES = [
    ((2, 2, 5, 6), 3, (2, 3), (1, 1), ((0, 0), (0, 0)), (1, 1), 1),
    ((3, 4, 9, 7), 6, (3, 2), (2, 3), ((1, 2), (3, 0)), (1, 2), 2),
    ((9, 3, 12, 5), 3, (4, 3), (3, 2), ((2, 0), (1, 1)), (2, 1), 3),
    ((1, 2, 14, 4), 2, (3, 1), (4, 1), ((5, 5), (0, 0)), (2, 1), 1),
    ((2, 1, 11, 9), 2, (3, 3), (2, 2), ((0, 1), (0, 0)), (4, 3), 1),
    ((2, 2, 7, 3), 2, (1, 1), (5, 1), ((0, 0), (4, 4)), (1, 1), 1),
    ((260, 1, 13, 5), 2, (2, 2), (1, 1), ((1, 0), (1, 1)), (1, 1), 1),
    ((130, 2, 17, 11), 2, (2, 3), (2, 2), ((1, 1), (2, 1)), (1, 1), 2),
]


def by_definition(x, weight, delta, stride, padding, dilation, groups):
    """The result, and the gradients of x and the weight, one place in the kernel at a time."""
    padded = np.pad(x, ((0, 0), (0, 0), *padding))
    grouped = padded.reshape(len(x), groups, -1, *padded.shape[2:])
    kernels = weight.reshape(groups, -1, *weight.shape[1:])
    deltas = delta.reshape(len(x), groups, -1, *delta.shape[2:])
    out, for_x, for_weight = map(np.zeros_like, (deltas, grouped, kernels))
    for place in np.ndindex(weight.shape[2:]):
        axes = zip(place, dilation, stride, delta.shape[2:], strict=True)
        read = (..., *[slice(i * gap, i * gap + count * step, step) for i, gap, step, count in axes])
        out += np.einsum("bgcyx,goc->bgoyx", grouped[read], kernels[..., *place])
        for_x[read] += np.einsum("bgoyx,goc->bgcyx", deltas, kernels[..., *place])
        for_weight[..., *place] = np.einsum("bgoyx,bgcyx->goc", deltas, grouped[read])
    (top, _), (left, _) = padding
    for_x = for_x.reshape(padded.shape)[..., top : top + x.shape[2], left : left + x.shape[3]]
    return out.reshape(delta.shape), for_x, for_weight.reshape(weight.shape)


def assert_right(case, layout=LAYOUTS[0], form=lambda function: function):
    (shape, outputs, kernel, *geometry), rng = case, np.random.default_rng(0)
    stride, padding, dilation, groups = geometry = tuple(geometry)
    axes = zip(shape[2:], padding, dilation, kernel, stride, strict=True)
    size = [len(range(gap * (k - 1), n + sum(sides), step)) for n, sides, gap, k, step in axes]
    x, delta = layout(rng.normal(size=shape)), layout(rng.normal(size=(shape[0], outputs, *size)))
    weight, bias = rng.normal(size=(outputs, shape[1] // groups, *kernel)), rng.normal(size=outputs)
    out, for_x, for_weight = by_definition(x, weight, delta, *geometry)
    for ours, wanted in [
        (form(conv)(x, weight, bias, geometry), out + bias[:, None, None]),
        (form(conv_input_gradient)(delta, weight, shape[2:], geometry), for_x),
        (form(conv_weight_gradient)(x, delta, kernel, geometry), for_weight),
    ]:
        np.testing.assert_allclose(ours, wanted, atol=1e-10, strict=True)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_reference_gives_the_definition(case, layout):
    assert_right(case, layout, lambda function: op_of(function).forward)


@pytest.mark.parametrize("double", range(3))
def test_one_double_input_makes_every_result_that_it_enters_double(double):
    shapes, geometry = [(2, 1, 3, 3), (1, 1, 1, 1), (1,)], CASES[0][3:]
    x, weight, bias = (np.ones(shape, np.float32) for shape in shapes)
    given = [x, weight, bias]
    given[double] = given[double] + np.float64(1e-12)
    x, weight, bias = given
    for ours, wanted in [
        (conv(x, weight, bias, geometry), x * weight + bias),
        (conv(x, weight, None, geometry), x * weight),
        (conv_input_gradient(x, weight, (3, 3), geometry), x * weight),
        (conv_weight_gradient(x[:1, :, :1, :1], weight, (1, 1), geometry), x[:1, :, :1, :1] * weight),
        (conv_weight_gradient(weight, x[:1, :, :1, :1], (1, 1), geometry), x[:1, :, :1, :1] * weight),
    ]:
        np.testing.assert_array_equal(ours, wanted, strict=True)


def test_an_empty_batch_gives_the_weight_no_gradient():
    weight = tn.Tensor(np.ones((3, 2, 2, 3)), requires_grad=True)
    x = tn.Tensor(np.ones((0, 2, 5, 6)), requires_grad=True)
    out = conv(x, weight, None, CASES[0][3:])
    out.sum().backward()
    assert (out.shape, x.grad.shape, weight.grad.any()) == ((0, 3, 4, 4), x.shape, False)
