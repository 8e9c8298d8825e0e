"""One step of a recurrent network as a layer. The equations are in ops/networks/cells.py."""

from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..engine import Array, Shape, Tensor
from ..ops.networks.cells import KINDS, State
from ..ops.products import linear
from ..ops.shapes import operand
from . import init
from .layer import Layer
from .parameter import OptionalParameter, Parameter, new_parameter, optional_parameter
from .validation import check_choice, check_counts, check_shape, title, wrong_shape

StateT = TypeVar("StateT")  # the state that users see: h, or for an LSTM the pair (h, c)


class Recurrent(Layer, Generic[StateT]):
    """What cells and whole layers have in common."""

    kind: str
    input_size: int
    hidden_size: int
    bias: bool
    proj_size = 0

    def _set_nonlinearity(self, nonlinearity: str) -> None:
        check_choice(f"{type(self).__name__}'s nonlinearity", nonlinearity, ("tanh", "relu"))
        self.kind = self.nonlinearity = nonlinearity

    def _add_weights(
        self, suffix: str, inputs: int, outputs: int, device: str | None, dtype: DTypeLike | None
    ) -> None:
        rows = len(KINDS[self.kind].gates) * self.hidden_size
        setattr(self, f"weight_ih{suffix}", new_parameter((rows, inputs), dtype, device))
        setattr(self, f"weight_hh{suffix}", new_parameter((rows, outputs), dtype, device))
        for name in "bias_ih", "bias_hh":
            setattr(self, name + suffix, optional_parameter(self.bias, rows, dtype, device))

    def _weights(self, suffix: str) -> list[Array]:
        return [getattr(self, name + suffix) for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]

    def reset_parameters(self) -> None:
        """Draws the initial values again, uniform in ±1/√hidden_size.

        >>> nn.GRUCell(3, 4).reset_parameters()
        """
        for parameter in self.parameters():
            init.epsilon_uniform_(parameter, self.hidden_size**-0.5)

    def _initial_state(self, hx: Array, x: Array, leading: Shape, weight: Array) -> State:
        """The caller's state, checked, or zeros. `leading` is the shape of h without its last axis."""
        is_pair = self.kind == "lstm"
        shapes = [(*leading, self.proj_size or self.hidden_size)]
        if is_pair:
            shapes.append((*leading, self.hidden_size))
        if hx is None:
            return tuple(np.zeros(shape, weight.dtype, like=weight._array) for shape in shapes)
        if is_pair and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise TypeError(
                f"{title(self)} takes its state as a pair (h, c), of shapes {shapes[0]} and {shapes[1]}."
            )
        state = tuple(map(operand, hx if is_pair else [hx]))
        for part, shape in zip(state, shapes, strict=True):
            if part.shape != shape:
                raise wrong_shape(f"{title(self)}, on an input of shape {x.shape},", shape, part, "a state")
        return state

    def _public(self, state: Any) -> StateT:
        return state if self.kind == "lstm" else state[0]


class Cell(Recurrent[StateT]):
    """The base of the cells."""

    weight_ih: Parameter
    weight_hh: Parameter
    bias_ih: OptionalParameter
    bias_hh: OptionalParameter

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_counts(self, input_size=input_size, hidden_size=hidden_size)
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        self._add_weights("", input_size, hidden_size, device, dtype)
        self.reset_parameters()

    def forward(self, input: ArrayLike, hx: ArrayLike | None = None) -> StateT:
        x = operand(input)
        weight_ih, weight_hh, bias_ih, bias_hh = self._weights("")
        check_shape(self, x, ("batch", self.input_size), (self.input_size,))
        state = self._initial_state(hx, x, x.shape[:-1], weight_hh)
        from_x = linear(x, weight_ih, bias_ih)
        from_h = linear(state[0], weight_hh, bias_hh)
        return self._public(KINDS[self.kind].advance(from_x, from_h, state))


class RNNCell(Cell[Tensor]):
    """h′ = tanh(W_ih x + b_ih + W_hh h + b_hh), or the same with "relu". With no h given, it is zeros.

    >>> nn.RNNCell(3, 4)(np.ones((10, 3))).shape
    (10, 4)
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._set_nonlinearity(nonlinearity)
        super().__init__(input_size, hidden_size, bias, device, dtype)


class GRUCell(Cell[Tensor]):
    """One step of a gated recurrent unit. The weights' rows are the reset gate, update gate and candidate.

    >>> cell = nn.GRUCell(3, 4)
    >>> h = cell(np.ones((10, 3)))
    >>> cell(np.ones((10, 3)), h).shape
    (10, 4)
    """

    kind = "gru"


class LSTMCell(Cell[tuple[Tensor, Tensor]]):
    """One step of an LSTM. The weights' rows are the input gate, forget gate, candidate and output gate.

    >>> h, c = nn.LSTMCell(3, 4)(np.ones((10, 3)))
    >>> h.shape, c.shape
    ((10, 4), (10, 4))
    """

    kind = "lstm"
