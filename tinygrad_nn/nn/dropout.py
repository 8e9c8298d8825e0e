"""Dropout: of single entries, or of whole channels."""

from numpy.typing import ArrayLike

from ..engine import Array, Tensor
from ..ops.conversions import holds
from ..ops.creation import uniform_like
from ..ops.elementwise import floating
from .activations import maybe_in_place
from .layer import Layer
from .validation import check_probability, check_shape


def dropout_mask(like: Array, p: float) -> Array:
    """Factors that are 0 with probability p, and 1 on average."""
    return (uniform_like(like) >= p) * like.dtype.type(1 / (1 - p) if holds(p != 1) else 0)


def dropout(input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zeroes each entry with probability p, and scales up the rest so that the mean is unchanged.

    >>> F.dropout(np.ones(3), p=1)
    array([0., 0., 0.])
    """
    check_probability("Dropout's p", p)
    if not (training and holds(p != 0)):
        return input  # type: ignore[return-value]
    x = floating(input)
    return maybe_in_place(x * dropout_mask(x, p), input, inplace)


def dropout2d(input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """As `dropout`, but each channel of each image is kept or zeroed whole.

    >>> np.unique(F.dropout2d(np.ones((1, 1, 8, 8)))).size
    1
    """
    check_probability("Dropout's p", p)
    x = floating(input)
    check_shape("Dropout2d", x, ("batch", "channels", "height", "width"))
    if not (training and p):
        return input  # type: ignore[return-value]
    return maybe_in_place(x * dropout_mask(x[:, :, :1, :1], p), input, inplace)


class Dropout(Layer):
    """`F.dropout` as a layer. After `eval()` it does nothing.

    >>> nn.Dropout(0.5).eval()(np.ones(3))
    array([1., 1., 1.])
    """

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        check_probability("Dropout's p", p)
        self.p = p
        self.inplace = inplace

    def forward(self, input: ArrayLike) -> Tensor:
        return dropout(input, self.p, self.training, self.inplace)


class Dropout2d(Dropout):
    """`F.dropout2d` as a layer.

    >>> nn.Dropout2d(0.5)(np.ones((10, 3, 8, 8))).shape
    (10, 3, 8, 8)
    """

    def forward(self, input: ArrayLike) -> Tensor:
        return dropout2d(input, self.p, self.training, self.inplace)
