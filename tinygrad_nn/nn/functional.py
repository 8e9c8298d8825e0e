"""The layers and losses as plain functions, with PyTorch's arguments. Usually imported as F."""

# ruff: noqa: F401
from .activations import (
    elu,
    gelu,
    hardtanh,
    leaky_relu,
    log_softmax,
    logsigmoid,
    mish,
    relu,
    relu6,
    selu,
    sigmoid,
    silu,
    softmax,
    softplus,
    softsign,
    tanh,
)
from .attention import scaled_dot_product_attention
from .batch_normalization import batch_norm
from .classification import cross_entropy, nll_loss
from .conv import conv1d, conv2d
from .dropout import dropout, dropout2d
from .embedding import embedding, one_hot
from .linear import linear
from .losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    huber_loss,
    kl_div,
    kl_sparsity,
    l1_loss,
    mse_loss,
    smooth_l1_loss,
)
from .normalization import cosine_similarity, group_norm, layer_norm, normalize
from .pooling import adaptive_avg_pool1d, adaptive_avg_pool2d, avg_pool1d, avg_pool2d, max_pool1d, max_pool2d
from .reshaping import pad
