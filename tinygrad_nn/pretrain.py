"""Greedy layer-wise training: build a deep network one layer at a time, put softmax on top, and fine-tune.

Each layer learns from the outputs of those beneath it, which are frozen by then, and so computed just once.

>>> (X, y), _ = data.mnist_sample()
>>> X, y = X[:100], y[:100]
>>> stack = tn.pretrain.with_autoencoders(X, [20, 10], max_iter=5)
>>> net = tn.pretrain.add_softmax(stack, X, y, max_iter=5)
>>> costs = tn.pretrain.fine_tune(net, X, y, max_iter=5)
>>> bool(costs[-1] < costs[0])
True
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tinygrad_nn import nn, optim
from tinygrad_nn.engine import Tensor, is_float, no_grad
from tinygrad_nn.nn import functional as F

Fit = Callable[..., list[float]]


def lbfgs(
    stage: str,
    model: nn.Module,
    cost: Callable[..., Tensor],
    *arrays: ArrayLike,
    max_iter: int,
    jit: bool = False,
    **settings: Any,
) -> list[float]:
    """Minimises `cost(model, *arrays, **settings)`, and returns its history. `jit` is as in `optim.minimize`.

    Every stage below trains through this, or through one like it that you pass as `fit`, which might
    show progress under the name `stage`, save the result, or use another optimiser.

    >>> autoencoder = nn.SparseAutoencoder(4, 2)
    >>> len(tn.pretrain.lbfgs("any name", autoencoder, nn.SparseAutoencoder.cost, np.eye(4), max_iter=3))
    4
    """
    tensors = [_as_tensor(array) for array in arrays]
    return optim.minimize(
        lambda: cost(model, *tensors, **settings), model, max_iter=max_iter, jit=jit
    ).history


compiled_lbfgs = partial(lbfgs, jit=True)  # for the long stages whose model and cost are both our own


def layerwise(
    X: ArrayLike, widths: Iterable[int], train_layer: Callable[[Tensor, int], nn.Module]
) -> nn.Sequential:
    """A stack of sigmoid layers. `train_layer(features, width)` returns each one's trained linear part.

    >>> untrained = tn.pretrain.layerwise(np.ones((5, 4)), [3, 2], tn.pretrain.random_layer)
    >>> untrained(np.ones((5, 4))).shape
    (5, 2)
    """
    features = _as_rows(X)
    layers = []
    for width in widths:
        layers += [train_layer(features, width), nn.Sigmoid()]
        features = _frozen_output(nn.Sequential(*layers[-2:]), features)
    return nn.Sequential(*layers)


def random_layer(features: Tensor, width: int) -> nn.Linear:
    """An untrained layer, initialised as in the UFLDL tutorial.

    >>> tn.pretrain.random_layer(tn.Tensor(np.ones((5, 4))), 3).weight.shape
    (3, 4)
    """
    layer = nn.Linear(features.shape[1], width, device=features.device, dtype=features.dtype)
    nn.init.ufldl_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def with_autoencoders(
    X: ArrayLike, widths: Iterable[int], *, max_iter: int = 400, fit: Fit = compiled_lbfgs, **settings: Any
) -> nn.Sequential:
    """A stack whose layers are each the encoder of an `nn.SparseAutoencoder(…, **settings)` of its inputs.

    >>> tn.pretrain.with_autoencoders(np.eye(4), [3, 2], rho=0.2, max_iter=5)(np.eye(4)).shape
    (4, 2)
    """

    def train_layer(features: Tensor, width: int) -> nn.Module:
        inputs = features.shape[1]
        autoencoder = nn.SparseAutoencoder(
            inputs, width, device=features.device, dtype=features.dtype, **settings
        )
        stage = f"autoencoder {inputs}-{width}"
        fit(stage, autoencoder, nn.SparseAutoencoder.cost, features, max_iter=max_iter)
        return autoencoder.encoder

    return layerwise(X, widths, train_layer)


def with_labels(
    X: ArrayLike,
    y: ArrayLike,
    widths: Iterable[int],
    *,
    weight_decay: float = 1e-4,
    max_iter: int = 400,
    fit: Fit = compiled_lbfgs,
) -> nn.Sequential:
    """A stack whose layers each learnt to classify their inputs, under a softmax layer that was then dropped.

    >>> tn.pretrain.with_labels(np.eye(4), [0, 1, 0, 1], [3, 2], max_iter=5)(np.eye(4)).shape
    (4, 2)
    """

    def train_layer(features: Tensor, width: int) -> nn.Module:
        layer = random_layer(features, width)
        net = nn.Sequential(layer, nn.Sigmoid(), _softmax_like(features, width, y))
        stage = f"supervised layer {features.shape[1]}-{width}"
        fit(stage, net, softmax_cost, features, y, max_iter=max_iter, weight_decay=weight_decay)
        return layer

    return layerwise(X, widths, train_layer)


def add_softmax(
    stack: nn.Sequential,
    X: ArrayLike,
    y: ArrayLike,
    *,
    weight_decay: float = 1e-4,
    max_iter: int = 100,
    fit: Fit = lbfgs,
) -> nn.Sequential:
    """The stack's own layers, unchanged, under a softmax layer trained on their outputs. It gives logits.

    >>> net = tn.pretrain.add_softmax(nn.Sequential(), np.eye(3), [2, 0, 1])
    >>> net(np.eye(3)).numpy().argmax(axis=1)
    array([2, 0, 1])
    """
    features = _frozen_output(stack, _as_rows(X))
    top = nn.Sequential(_softmax_like(features, features.shape[1], y))
    fit("softmax", top, softmax_cost, features, y, max_iter=max_iter, weight_decay=weight_decay)
    return nn.Sequential(*stack, *top)


def fine_tune(
    net: nn.Sequential,
    X: ArrayLike,
    y: ArrayLike,
    *,
    weight_decay: float = 1e-4,
    max_iter: int = 400,
    fit: Fit = lbfgs,
) -> list[float]:
    """Trains every layer that is not frozen on `softmax_cost`, in place, and returns the cost's history.

    >>> net = nn.Sequential(nn.Linear(3, 4), nn.Sigmoid(), nn.Linear(4, 3))
    >>> len(tn.pretrain.fine_tune(net, np.eye(3), [2, 0, 1], max_iter=5))
    6
    """
    return fit("fine-tuning", net, softmax_cost, X, y, max_iter=max_iter, weight_decay=weight_decay)


def softmax_layer(inputs: int, classes: int, dtype: DTypeLike = np.float32) -> nn.Linear:
    """UFLDL's softmax layer, which gives logits: no bias, and weights that start at 0.005·N(0, 1).

    >>> tn.pretrain.softmax_layer(784, 10).weight.shape
    (10, 784)
    """
    layer = nn.Linear(inputs, classes, bias=False, dtype=dtype)
    nn.init.normal_(layer.weight, std=0.005)
    return layer


def softmax_cost(net: nn.Sequential, X: ArrayLike, y: ArrayLike, weight_decay: float) -> Tensor:
    """Cross-entropy, plus (λ/2)ΣW² over the last layer's weights alone.

    >>> net = nn.Sequential(tn.pretrain.softmax_layer(3, 2))
    >>> f"{tn.pretrain.softmax_cost(net, np.zeros((1, 3)), [0], weight_decay=0):.3f}"
    '0.693'
    """
    return F.cross_entropy(net(X), y) + weight_decay / 2 * np.sum(net[-1].weight ** 2)


def _as_tensor(array: ArrayLike) -> Tensor:
    return array.detach() if isinstance(array, Tensor) else Tensor(array)


def _as_rows(X: ArrayLike) -> Tensor:
    rows = _as_tensor(X)
    if rows.ndim != 2:
        raise ValueError(
            f"X needs one example in each row, not shape {rows.shape}. Write X.reshape(len(X), -1)."
        )
    return rows if is_float(rows) else rows.astype(np.float32)


def _frozen_output(layers: nn.Module, X: Tensor) -> Tensor:
    with no_grad():
        return layers(X)


def _softmax_like(features: Tensor, inputs: int, y: ArrayLike) -> nn.Linear:
    """A softmax layer for the labels y, with the dtype and the device of the features."""
    return softmax_layer(inputs, int(np.max(y)) + 1).to(features.device, features.dtype)
