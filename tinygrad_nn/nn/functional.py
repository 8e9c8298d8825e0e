"""The layers and losses as plain functions, with PyTorch's arguments. Usually imported as F."""

# `name as name` tells type checkers that the name is exported.
# ruff: noqa: I001
from .activations import (
    elu as elu,
    gelu as gelu,
    hardtanh as hardtanh,
    leaky_relu as leaky_relu,
    log_softmax as log_softmax,
    logsigmoid as logsigmoid,
    mish as mish,
    relu as relu,
    relu6 as relu6,
    selu as selu,
    sigmoid as sigmoid,
    silu as silu,
    softmax as softmax,
    softplus as softplus,
    softsign as softsign,
    tanh as tanh,
)
from .attention import scaled_dot_product_attention as scaled_dot_product_attention
from .batch_normalization import batch_norm as batch_norm
from .classification import cross_entropy as cross_entropy, nll_loss as nll_loss
from .conv import conv1d as conv1d, conv2d as conv2d
from .dropout import dropout as dropout, dropout2d as dropout2d
from .embedding import embedding as embedding, one_hot as one_hot
from .linear import linear as linear
from .losses import (
    binary_cross_entropy as binary_cross_entropy,
    binary_cross_entropy_with_logits as binary_cross_entropy_with_logits,
    huber_loss as huber_loss,
    kl_div as kl_div,
    kl_sparsity as kl_sparsity,
    l1_loss as l1_loss,
    mse_loss as mse_loss,
    smooth_l1_loss as smooth_l1_loss,
)
from .normalization import (
    cosine_similarity as cosine_similarity,
    group_norm as group_norm,
    layer_norm as layer_norm,
    normalize as normalize,
    rms_norm as rms_norm,
)
from .pooling import (
    adaptive_avg_pool1d as adaptive_avg_pool1d,
    adaptive_avg_pool2d as adaptive_avg_pool2d,
    avg_pool1d as avg_pool1d,
    avg_pool2d as avg_pool2d,
    max_pool1d as max_pool1d,
    max_pool2d as max_pool2d,
)
from .reshaping import pad as pad
from .upsampling import (
    conv_transpose1d as conv_transpose1d,
    conv_transpose2d as conv_transpose2d,
    interpolate as interpolate,
)
