"""Recurrent layers over whole sequences: stacked, and in one direction or both."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..engine import Array, Tensor, is_recording
from ..ops.indexing import getitem
from ..ops.networks.cells import KINDS, State
from ..ops.networks.recurrent import recurrence
from ..ops.products import linear
from ..ops.shapes import operand
from ..transforms.scanning import scan
from .cells import Recurrent, StateT
from .dropout import dropout
from .parameter import new_parameter
from .validation import check_counts, check_probability, check_shape, sequence_layouts, title

UNROLLED = 64  # up to this many steps, `jit` unrolls the loop, which runs faster and still compiles quickly
FEW_STEPS = 3  # up to here, joining the weights costs more than the single op saves


class RecurrentLayers(Recurrent[StateT]):
    """The base of `RNN`, `GRU` and `LSTM`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_counts(self, input_size=input_size, hidden_size=hidden_size, num_layers=num_layers)
        check_probability(f"{type(self).__name__}'s dropout", dropout)
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.dropout = bias, batch_first, dropout
        self.bidirectional = bidirectional
        inputs = input_size
        outputs = self.proj_size or hidden_size
        for layer in range(num_layers):
            for suffix in self._suffixes(layer):
                self._add_weights(suffix, inputs, outputs, device, dtype)
                if self.proj_size:
                    setattr(self, f"weight_hr{suffix}", new_parameter((outputs, hidden_size), dtype, device))
            inputs = 2 * outputs if bidirectional else outputs
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"] if self.bidirectional else [f"_l{layer}"]

    def _run(self, suffix: str, x: Array, state: State) -> tuple[Array, State]:
        """One layer in one direction: h at every step, and the last state with a leading axis of 1."""
        weight_ih, weight_hh, bias_ih, bias_hh = self._weights(suffix)
        steps = len(x)
        if steps > FEW_STEPS and not self.proj_size and not is_recording():
            if bias_ih is None:
                bias_ih = bias_hh = np.zeros_like(weight_hh, shape=len(weight_hh))
            out = recurrence(x, weight_ih, weight_hh, bias_ih, bias_hh, *state, kind=self.kind)
            last = [getitem(out, slice(i, i + 1)) for i in range(steps, steps + len(state))]
            return getitem(out, slice(steps)), tuple(last)

        def step(state: State, from_x: Array) -> tuple[State, Array]:
            state = KINDS[self.kind].advance(from_x, linear(state[0], weight_hh, bias_hh), state)
            if self.proj_size:
                state = linear(state[0], getattr(self, f"weight_hr{suffix}")), state[1]
            return state, state[0]

        state, outputs = scan(step, state, linear(x, weight_ih, bias_ih), unroll=steps <= UNROLLED)
        return outputs, tuple(part[None] for part in state)

    def forward(self, input: ArrayLike, hx: ArrayLike | None = None) -> tuple[Tensor, StateT]:
        input = operand(input)
        check_shape(self, input, *sequence_layouts("steps", self.input_size, self.batch_first))
        is_swapped = self.batch_first and input.ndim == 3
        x = input.swapaxes(0, 1) if is_swapped else input
        if not len(x):
            raise ValueError(f"{title(self)} needs at least one step, but got shape {input.shape}.")
        directions = 2 if self.bidirectional else 1
        leading = self.num_layers * directions, *x.shape[1:-1]
        first = self._initial_state(hx, input, leading, self._weights("_l0")[0])
        ends: list[State] = []
        for layer in range(self.num_layers):
            if layer:
                x = dropout(x, self.dropout, self.training)
            outputs = []
            for reverse, suffix in enumerate(self._suffixes(layer)):
                start = tuple(part[len(ends)] for part in first)
                output, end = self._run(suffix, x[::-1] if reverse else x, start)
                outputs.append(output[::-1] if reverse else output)
                ends.append(end)
            x = np.concatenate(outputs, -1) if self.bidirectional else outputs[0]
        last = ends[0] if len(ends) == 1 else tuple(map(np.concatenate, zip(*ends, strict=True)))
        return x.swapaxes(0, 1) if is_swapped else x, self._public(last)

    def flatten_parameters(self) -> None:
        """Does nothing. Code written for PyTorch calls it to lay the weights out for cuDNN.

        >>> nn.LSTM(3, 4).flatten_parameters()
        """


class RNN(RecurrentLayers[Tensor]):
    """`RNNCell` over (steps, batch, input_size). Returns the top layer's h at each step, and each last h.

    >>> output, h = nn.RNN(3, 4, num_layers=2)(np.ones((20, 10, 3)))
    >>> output.shape, h.shape
    ((20, 10, 4), (2, 10, 4))
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._set_nonlinearity(nonlinearity)
        super().__init__(
            input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional, device, dtype
        )


class GRU(RecurrentLayers[Tensor]):
    """As `RNN`, with `GRUCell`.

    >>> output, h = nn.GRU(3, 4, bidirectional=True)(np.ones((20, 10, 3)))
    >>> output.shape, h.shape
    ((20, 10, 8), (2, 10, 4))
    """

    kind = "gru"


class LSTM(RecurrentLayers[tuple[Tensor, Tensor]]):
    """As `RNN`, with `LSTMCell`, so the state is a pair (h, c). `proj_size` projects h to that many entries.

    >>> output, (h, c) = nn.LSTM(3, 4, batch_first=True)(np.ones((10, 20, 3)))
    >>> output.shape, h.shape, c.shape
    ((10, 20, 4), (1, 10, 4), (1, 10, 4))
    """

    kind = "lstm"

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if proj_size and not 0 < proj_size < hidden_size:
            raise ValueError(
                f"LSTM's proj_size must be at least 0 and below hidden_size={hidden_size}, not {proj_size}."
            )
        self.proj_size = proj_size
        super().__init__(
            input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional, device, dtype
        )
