"""Pictures: of the computation graph, of a network's neurons, and (in `viz.plots`) of training."""

from .drawing import draw
from .network import draw_network
from .picture import Picture

__all__ = ["Picture", "draw", "draw_network"]
