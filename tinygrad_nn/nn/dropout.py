"""Dropout: of single entries, or of whole channels."""

from ..engine import Array
from ..ops.creation import uniform_like
from ..ops.elementwise import floating
from .activations import delivered
from .module import Module
from .sizes import wrong_shape


def check_share(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"Dropout's p is the share of entries to drop, from 0 to 1, not {p}.")


def kept(like: Array, p: float) -> Array:
    """Factors that are 0 with probability p, and 1 on average."""
    return (uniform_like(like) >= p) * like.dtype.type(0 if p == 1 else 1 / (1 - p))


def dropout(input: Array, p: float = 0.5, training: bool = True, inplace: bool = False) -> Array:
    """Zeroes each entry with probability p, and scales up the rest so that the mean stays.

    >>> F.dropout(np.ones(3), p=1)
    array([0., 0., 0.])
    """
    check_share(p)
    if not training or p == 0:
        return input
    x = floating(input)
    return delivered(x * kept(x, p), input, inplace)


def dropout2d(input: Array, p: float = 0.5, training: bool = True, inplace: bool = False) -> Array:
    """As `dropout`, but each channel of each image is kept or zeroed whole.

    >>> np.unique(F.dropout2d(np.ones((1, 1, 8, 8)))).size
    1
    """
    check_share(p)
    x = floating(input)
    if x.ndim != 4:
        raise wrong_shape("Dropout2d", "(batch, channels, height, width)", x)
    return delivered(x * kept(x[:, :, :1, :1], p), input, inplace) if training and p else input


class Dropout(Module):
    """`F.dropout` as a layer. After `eval()` it does nothing.

    >>> nn.Dropout(0.5).eval()(np.ones(3))
    array([1., 1., 1.])
    """

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        check_share(p)
        self.p, self.inplace = p, inplace

    def forward(self, input: Array) -> Array:
        return dropout(input, self.p, self.training, self.inplace)

    def extra_repr(self) -> str:
        return f"p={self.p}"


class Dropout2d(Dropout):
    """`F.dropout2d` as a layer.

    >>> nn.Dropout2d(0.5)(np.ones((10, 3, 8, 8))).shape
    (10, 3, 8, 8)
    """

    def forward(self, input: Array) -> Array:
        return dropout2d(input, self.p, self.training, self.inplace)
