"""The plain layers, the activations and the losses, beside PyTorch's on generated shapes and options."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.nn.twins import assert_close, assert_same, seeds, sizes, torch, twins
from tinygrad_nn import nn
from tinygrad_nn.nn import functional as F

shapes = st.lists(sizes, max_size=3).map(tuple)
reductions = st.sampled_from(["mean", "sum", "none"])
positive = st.floats(0.1, 3)
ACTIVATIONS = {
    "ReLU": {},
    "ReLU6": {},
    "Sigmoid": {},
    "Tanh": {},
    "LeakyReLU": {"negative_slope": st.floats(-2, 2)},
    "Hardtanh": {"min_val": st.sampled_from([-1.0, 0.0]), "max_val": positive},
    "ELU": {"alpha": positive},
    "SELU": {},
    "GELU": {"approximate": st.sampled_from(["none", "tanh"])},
    "SiLU": {},
    "Softplus": {"beta": positive, "threshold": st.sampled_from([2.0, 20.0])},
    "Mish": {},
    "Softsign": {},
    "LogSigmoid": {},
    "Identity": {},
}


def values(rng, shape):
    """Some are huge, and some sit on a kink."""
    return np.where(
        rng.random(shape) < 0.7, rng.normal(0, 3, shape), rng.choice([0, 1, -1, 6, 800, -800], shape)
    )


@pytest.mark.parametrize("name", ACTIVATIONS)
@given(st.data(), shapes, seeds)
def test_activation(name, data, shape, rng):
    options = data.draw(st.fixed_dictionaries({}, optional=ACTIVATIONS[name]))
    assert_same(*twins(name, rng, **options), rng, values(rng, shape))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation_in_float32(name):
    x = np.linspace(-12, 12, 300_001, dtype=np.float32)  # large enough to be done in blocks
    ours = nn.Parameter(x)
    result = getattr(nn, name)()(ours)
    theirs = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    wanted = getattr(torch.nn, name)()(theirs)
    result.sum().backward()
    wanted.sum().backward()
    assert result.dtype == np.float32
    np.testing.assert_allclose(result.numpy(), wanted.detach(), rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(ours.grad, theirs.grad, rtol=1e-6, atol=2e-6)


@given(st.sampled_from(["Softmax", "LogSoftmax"]), shapes, st.integers(-2, 1), seeds)
def test_softmax(name, shape, dim, rng):
    assert_same(*twins(name, rng, dim), rng, values(rng, (2, 3, *shape)))


@given(sizes, sizes, st.booleans(), shapes, seeds)
def test_linear(inputs, outputs, bias, batch, rng):
    assert_same(*twins("Linear", rng, inputs, outputs, bias), rng, rng.normal(size=(*batch, inputs)))


@given(st.integers(2, 5), sizes, st.sampled_from([None, 0, 1, -1]), shapes, seeds)
def test_embedding(rows, width, padding, shape, rng):
    indices = np.asarray(rng.integers(rows, size=shape))
    assert_same(*twins("Embedding", rng, rows, width, padding), rng, indices)
    assert_close(F.one_hot(indices, rows), torch.nn.functional.one_hot(torch.tensor(indices), rows))


@given(shapes, st.integers(0, 1), st.sampled_from([1, -1]), seeds)
def test_flatten_and_unflatten(shape, start, end, rng):
    x = rng.normal(size=(2, 6, *shape))
    assert_same(*twins("Flatten", rng, start, end), rng, x)
    assert_same(*twins("Unflatten", rng, 1, (-1, 3)), rng, x)


@pytest.mark.parametrize(
    "name, setting", [("MSELoss", None), ("L1Loss", None), ("HuberLoss", "delta"), ("SmoothL1Loss", "beta")]
)
@given(shapes, reductions, positive, seeds)
def test_regression_loss(name, setting, shape, reduction, value, rng):
    options = {setting: value} if setting else {}
    assert_same(
        *twins(name, rng, reduction=reduction, **options), rng, values(rng, shape), values(rng, shape)
    )


def loss_twins(name, **options):
    theirs = {key: torch.tensor(x) if isinstance(x, np.ndarray) else x for key, x in options.items()}
    return getattr(nn, name)(**options), getattr(torch.nn, name)(**theirs)


def maybe_weights(rng, size):
    return rng.uniform(0.5, 2, size) if rng.random() < 0.5 else None


@given(shapes, reductions, seeds)
def test_binary_cross_entropy(shape, reduction, rng):
    options = {"weight": maybe_weights(rng, shape[-1:]), "reduction": reduction}
    assert_same(*loss_twins("BCELoss", **options), rng, rng.random(shape), rng.random(shape))
    options["pos_weight"] = maybe_weights(rng, shape[-1:])
    assert_same(*loss_twins("BCEWithLogitsLoss", **options), rng, values(rng, shape), rng.random(shape))


def test_binary_cross_entropy_of_certainties():
    ours, theirs = loss_twins("BCELoss", reduction="none")
    y = np.array([0.0, 1, 0, 1])
    h, rng = np.array([0.0, 0, 1, 1]), np.random.default_rng(0)
    assert_same(lambda h: ours(h, y), lambda h: theirs(h, torch.tensor(y)), rng, h)


@given(shapes, st.sampled_from(["mean", "sum", "none", "batchmean"]), st.booleans(), seeds)
def test_kl_divergence(shape, reduction, log_target, rng):
    losses = twins("KLDivLoss", rng, reduction=reduction, log_target=log_target)
    assert_same(*losses, rng, rng.normal(size=shape), rng.random(shape))


@given(
    st.sampled_from(["CrossEntropyLoss", "NLLLoss"]),
    shapes,
    st.sampled_from([2, 3, 40]),
    reductions,
    st.sampled_from([-100, -1, 0]),
    st.sampled_from([0.0, 0.0, 0.2]),
    seeds,
)
@settings(max_examples=8 * settings().max_examples)
def test_class_labels(name, shape, classes, reduction, ignored, smoothing, rng):
    labels = np.where(rng.random(shape) < 0.2, ignored, rng.integers(classes, size=shape))
    labels.flat[0] = 1  # where nothing counts, PyTorch gives NaN
    options = {"weight": maybe_weights(rng, classes), "reduction": reduction, "ignore_index": ignored}
    options |= {"label_smoothing": smoothing} if name == "CrossEntropyLoss" else {}
    assert_same(*loss_twins(name, **options), rng, values(rng, (*shape[:1], classes, *shape[1:])), labels)


@given(shapes, st.integers(2, 4), reductions, st.sampled_from([0.0, 0.2]), seeds)
def test_class_probabilities(shape, classes, reduction, smoothing, rng):
    shape = (*shape[:1], classes, *shape[1:])
    options = {"weight": maybe_weights(rng, classes), "reduction": reduction, "label_smoothing": smoothing}
    assert_same(*loss_twins("CrossEntropyLoss", **options), rng, values(rng, shape), rng.random(shape))


@given(st.lists(shapes, min_size=1, max_size=3), st.floats(0, 9), st.sampled_from([1, 2, 3, np.inf]), seeds)
def test_clipping(shapes, limit, order, rng):
    ours, theirs = [], []
    for shape in shapes:
        ours.append(nn.Parameter(np.zeros(shape)))
        theirs.append(torch.zeros(shape, dtype=torch.float64, requires_grad=True))
        ours[-1].grad = rng.normal(size=shape)
        theirs[-1].grad = torch.tensor(ours[-1].grad)
    norms = [
        lib.utils.clip_grad_norm_(params, limit, order) for lib, params in [(nn, ours), (torch.nn, theirs)]
    ]
    assert_close(*norms)
    nn.utils.clip_grad_value_(ours, 1.0)
    torch.nn.utils.clip_grad_value_(theirs, 1.0)
    for mine, other in zip(ours, theirs, strict=True):
        assert_close(mine.grad, other.grad)


@pytest.mark.parametrize(
    "name, options",
    [
        ("uniform_", {"a": -1, "b": 3}),
        ("normal_", {"mean": 1, "std": 2}),
        ("trunc_normal_", {"std": 2, "a": -1}),
        ("xavier_uniform_", {"gain": 2}),
        ("xavier_normal_", {}),
        ("kaiming_uniform_", {"a": 5**0.5}),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "tanh"}),
        ("orthogonal_", {"gain": 2}),
    ],
)
def test_initialisers_draw_from_the_same_distribution(name, options):
    torch.manual_seed(0)
    ours = getattr(nn.init, name)(nn.Parameter(np.zeros((60, 150, 3, 3))), **options).numpy()
    theirs = getattr(torch.nn.init, name)(torch.zeros(60, 150, 3, 3), **options).numpy()
    shares = [0.02, 0.2, 0.5, 0.8, 0.98]
    np.testing.assert_allclose(
        np.quantile(ours, shares), np.quantile(theirs, shares), atol=0.06 * theirs.std()
    )


def test_nested_containers_have_the_same_keys():
    def build(lib):
        model, shared = lib.Module(), lib.Linear(2, 2)
        model.blocks = lib.ModuleList([lib.Sequential(shared, lib.ReLU(), lib.Linear(2, 1, bias=False))])
        model.heads = lib.ModuleDict({"tied": shared, "words": lib.Embedding(3, 2)})
        model.extra = lib.ParameterList([lib.Linear(1, 1).weight])
        model.scale = lib.Linear(1, 1).bias
        model.register_buffer("seen", model.scale.detach())
        model.register_buffer("cache", model.scale.detach(), persistent=False)
        return model

    ours, theirs = build(nn), build(torch.nn)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    for walk in ("named_parameters", "named_buffers", "named_modules", "named_children"):
        assert list(dict(getattr(ours, walk)())) == list(dict(getattr(theirs, walk)()))


@pytest.mark.parametrize(
    "settings",
    [
        [(1, 2)],
        [(1, 0, 0, 2), "constant", 7.0],
        [(-1, 2, 1, -2, 0, 1)],
        [(2, 1, 1, 0), "reflect"],
        [(2, 1, 1, 0), "replicate"],
        [(2, 1, 1, 0), "circular"],
    ],
)
def test_pad(settings):
    rng = np.random.default_rng(0)
    assert_same(F.pad, torch.nn.functional.pad, rng, rng.normal(size=(2, 3, 4)), *settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([(1,)], "two counts"),
        ([(1,) * 6], "two counts"),
        ([(1, 1), "mirror"], "mirror"),
        ([(1, 1), "reflect", 2.0], "value=2.0"),
        ([(1, -1), "reflect"], "negative count"),
        ([(-2, -2)], "an axis is too short"),
    ],
)
def test_pad_names_a_mistake(settings, message):
    with pytest.raises(ValueError, match=message):
        F.pad(np.ones((2, 3)), *settings)


def test_dropout2d_drops_whole_channels():
    tn.manual_seed(0)
    layer, x = nn.Dropout2d(0.75), tn.Tensor(np.ones((40, 50, 2, 3), np.float32), requires_grad=True)
    out = layer(x)
    out.sum().backward()
    assert (out.numpy() == x.grad).all() and out.dtype == np.float32
    assert (x.grad == x.grad[..., :1, :1]).all()
    assert set(x.grad[0].ravel()) == set(x.grad[:, 0].ravel()) == {0, 4}
    assert x.grad.mean() == pytest.approx(1, abs=0.15)
    assert layer.eval()(x) is x
    with pytest.raises(ValueError, match=r"Dropout2d.*\(3, 4\)"):
        layer(np.ones((3, 4)))
