"""Losses, as layers: made with the settings of their function, and called with (input, target)."""

from dataclasses import KW_ONLY

from numpy.typing import ArrayLike

from . import classification, losses
from .function_layer import FunctionLayer


class MSELoss(FunctionLayer, function=losses.mse_loss):
    """`F.mse_loss` as a layer.

    >>> print(nn.MSELoss(reduction="sum")([1.0, 2.0], [1.0, 4.0]))
    4.0
    """

    _: KW_ONLY
    reduction: str = "mean"


class L1Loss(FunctionLayer, function=losses.l1_loss):
    """`F.l1_loss` as a layer.

    >>> print(nn.L1Loss()([1.0, 2.0], [1.0, 4.0]))
    1.0
    """

    _: KW_ONLY
    reduction: str = "mean"


class HuberLoss(FunctionLayer, function=losses.huber_loss):
    """`F.huber_loss` as a layer.

    >>> print(nn.HuberLoss()([3.0], [0.0]))
    2.5
    """

    reduction: str = "mean"
    delta: float = 1.0


class SmoothL1Loss(FunctionLayer, function=losses.smooth_l1_loss):
    """`F.smooth_l1_loss` as a layer.

    >>> print(nn.SmoothL1Loss(beta=2)([3.0], [0.0]))
    2.0
    """

    _: KW_ONLY
    reduction: str = "mean"
    beta: float = 1.0


class BCELoss(FunctionLayer, function=losses.binary_cross_entropy):
    """`F.binary_cross_entropy` as a layer.

    >>> print(nn.BCELoss()([0.5], [1]))
    0.693...
    """

    weight: ArrayLike | None = None
    _: KW_ONLY
    reduction: str = "mean"


class BCEWithLogitsLoss(FunctionLayer, function=losses.binary_cross_entropy_with_logits):
    """`F.binary_cross_entropy_with_logits` as a layer.

    >>> print(nn.BCEWithLogitsLoss()([0.0], [1]))
    0.693...
    """

    weight: ArrayLike | None = None
    _: KW_ONLY
    reduction: str = "mean"
    pos_weight: ArrayLike | None = None


class KLDivLoss(FunctionLayer, function=losses.kl_div):
    """`F.kl_div` as a layer.

    >>> print(nn.KLDivLoss(reduction="batchmean")(np.log([[0.5, 0.5]]), [[1, 0]]))
    0.693...
    """

    _: KW_ONLY
    reduction: str = "mean"
    log_target: bool = False


class CrossEntropyLoss(FunctionLayer, function=classification.cross_entropy):
    """`F.cross_entropy` as a layer.

    >>> print(nn.CrossEntropyLoss()([[0.0, 0.0]], [1]))
    0.693...
    """

    weight: ArrayLike | None = None
    _: KW_ONLY
    ignore_index: int = -100
    reduction: str = "mean"
    label_smoothing: float = 0.0


class NLLLoss(FunctionLayer, function=classification.nll_loss):
    """`F.nll_loss` as a layer.

    >>> print(nn.NLLLoss()([[-1.0, -2.0]], [1]))
    2.0
    """

    weight: ArrayLike | None = None
    _: KW_ONLY
    ignore_index: int = -100
    reduction: str = "mean"
