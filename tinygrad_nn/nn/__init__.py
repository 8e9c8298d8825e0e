"""Layers and losses, with PyTorch's names, arguments and weight layouts."""

# `name as name` tells type checkers that the name is exported.
# ruff: noqa: I001
from . import functional as functional, init as init, utils as utils
from .activation_layers import (
    ELU as ELU,
    GELU as GELU,
    SELU as SELU,
    Hardtanh as Hardtanh,
    LeakyReLU as LeakyReLU,
    LogSigmoid as LogSigmoid,
    LogSoftmax as LogSoftmax,
    Mish as Mish,
    ReLU as ReLU,
    ReLU6 as ReLU6,
    Sigmoid as Sigmoid,
    SiLU as SiLU,
    Softmax as Softmax,
    Softplus as Softplus,
    Softsign as Softsign,
    Tanh as Tanh,
)
from .autoencoder import SparseAutoencoder as SparseAutoencoder
from .batch_normalization import BatchNorm1d as BatchNorm1d, BatchNorm2d as BatchNorm2d
from .cells import GRUCell as GRUCell, LSTMCell as LSTMCell, RNNCell as RNNCell
from .containers import (
    ModuleDict as ModuleDict,
    ModuleList as ModuleList,
    ParameterList as ParameterList,
    Sequential as Sequential,
)
from .conv import Conv1d as Conv1d, Conv2d as Conv2d
from .dropout import Dropout as Dropout, Dropout2d as Dropout2d
from .embedding import Embedding as Embedding
from .linear import Linear as Linear
from .loss_layers import (
    BCELoss as BCELoss,
    BCEWithLogitsLoss as BCEWithLogitsLoss,
    CrossEntropyLoss as CrossEntropyLoss,
    HuberLoss as HuberLoss,
    KLDivLoss as KLDivLoss,
    L1Loss as L1Loss,
    MSELoss as MSELoss,
    NLLLoss as NLLLoss,
    SmoothL1Loss as SmoothL1Loss,
)
from .module import Module as Module
from .multihead import MultiheadAttention as MultiheadAttention
from .normalization import GroupNorm as GroupNorm, LayerNorm as LayerNorm, RMSNorm as RMSNorm
from .parameter import Parameter as Parameter
from .pooling import (
    AdaptiveAvgPool1d as AdaptiveAvgPool1d,
    AdaptiveAvgPool2d as AdaptiveAvgPool2d,
    AvgPool1d as AvgPool1d,
    AvgPool2d as AvgPool2d,
    MaxPool1d as MaxPool1d,
    MaxPool2d as MaxPool2d,
)
from .recurrent import GRU as GRU, LSTM as LSTM, RNN as RNN
from .reshaping import Flatten as Flatten, Identity as Identity, Unflatten as Unflatten
from .transformer import (
    TransformerDecoderLayer as TransformerDecoderLayer,
    TransformerEncoder as TransformerEncoder,
    TransformerEncoderLayer as TransformerEncoderLayer,
)
from .upsampling import (
    ConvTranspose1d as ConvTranspose1d,
    ConvTranspose2d as ConvTranspose2d,
    Upsample as Upsample,
)
