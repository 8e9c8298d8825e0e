"""Activations, as layers."""

from . import activations
from .function_layer import FunctionLayer


class ReLU(FunctionLayer, function=activations.relu):
    """`F.relu` as a layer.

    >>> nn.ReLU()(np.array([-1.0, 2.0]))
    array([0., 2.])
    """

    inplace: bool = False


class Sigmoid(FunctionLayer, function=activations.sigmoid):
    """`F.sigmoid` as a layer.

    >>> nn.Sigmoid()(np.zeros(1))
    array([0.5])
    """


class Tanh(FunctionLayer, function=activations.tanh):
    """`F.tanh` as a layer.

    >>> nn.Tanh()(np.zeros(1))
    array([0.])
    """


class Softmax(FunctionLayer, function=activations.softmax):
    """`F.softmax` as a layer.

    >>> nn.Softmax(dim=1)(np.zeros((1, 2)))
    array([[0.5, 0.5]])
    """

    dim: int | None = None


class LogSoftmax(FunctionLayer, function=activations.log_softmax):
    """`F.log_softmax` as a layer.

    >>> nn.LogSoftmax(dim=0)(np.array([0.0, -1000.0]))
    array([    0., -1000.])
    """

    dim: int | None = None


class LeakyReLU(FunctionLayer, function=activations.leaky_relu):
    """`F.leaky_relu` as a layer.

    >>> nn.LeakyReLU(0.1)([-1.0, 2.0])
    array([-0.1,  2. ])
    """

    negative_slope: float = 0.01
    inplace: bool = False


class Hardtanh(FunctionLayer, function=activations.hardtanh):
    """`F.hardtanh` as a layer.

    >>> nn.Hardtanh()([-3.0, 0.5])
    array([-1. ,  0.5])
    """

    min_val: float = -1.0
    max_val: float = 1.0
    inplace: bool = False


class ReLU6(FunctionLayer, function=activations.relu6):
    """`F.relu6` as a layer.

    >>> nn.ReLU6()([-1.0, 7.0])
    array([0., 6.])
    """

    inplace: bool = False


class ELU(FunctionLayer, function=activations.elu):
    """`F.elu` as a layer.

    >>> nn.ELU()([-1000.0, 2.0])
    array([-1.,  2.])
    """

    alpha: float = 1.0
    inplace: bool = False


class SELU(FunctionLayer, function=activations.selu):
    """`F.selu` as a layer.

    >>> nn.SELU()([1.0])
    array([1.05070099])
    """

    inplace: bool = False


class GELU(FunctionLayer, function=activations.gelu):
    """`F.gelu` as a layer.

    >>> nn.GELU()([1.0])
    array([0.84134475])
    """

    approximate: str = "none"


class SiLU(FunctionLayer, function=activations.silu):
    """`F.silu` as a layer.

    >>> nn.SiLU()([1.0])
    array([0.73105858])
    """

    inplace: bool = False


class Softplus(FunctionLayer, function=activations.softplus):
    """`F.softplus` as a layer.

    >>> nn.Softplus()([0.0])
    array([0.69314718])
    """

    beta: float = 1.0
    threshold: float = 20.0


class Mish(FunctionLayer, function=activations.mish):
    """`F.mish` as a layer.

    >>> nn.Mish()([1.0])
    array([0.86509839])
    """

    inplace: bool = False


class Softsign(FunctionLayer, function=activations.softsign):
    """`F.softsign` as a layer.

    >>> nn.Softsign()([1.0])
    array([0.5])
    """


class LogSigmoid(FunctionLayer, function=activations.logsigmoid):
    """`F.logsigmoid` as a layer.

    >>> nn.LogSigmoid()([-1000.0])
    array([-1000.])
    """
