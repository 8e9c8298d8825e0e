"""The backward pass of reverse-mode automatic differentiation."""

from collections.abc import Container
from heapq import heappop, heappush

from .graph import Array, Node
from .sums import fit_gradient
from .traversal import Trail, Traversal


def backpropagate(
    root: Node,
    seed: Array,
    retain_graph: bool = False,
    within: Container[Node] | None = None,
    trail: Trail | None = None,
) -> dict[Node, Array]:
    """Applies the chain rule from the root, whose gradient is `seed`, back to the leaves.

    Returns the gradients of the nodes that a Tensor owns. If the seed is a Tensor, the rules run on Tensors
    too, so that this pass can itself be differentiated. `Traversal` explains the other arguments.
    """
    gradients = {root: seed}
    traversal = Traversal(gradients, retain_graph, within, trail)
    waiting = [(root.order, root)]
    while waiting:
        # Every node that used this one is newer, and is done already. So its gradient is complete.
        _, node = heappop(waiting)
        g = gradients[node]
        for parent, rule, saved in traversal.edges_of(node):
            # The chain rule: the gradient of the result, times the op's Jacobian in this input.
            gradient = rule.vjp(g, *saved)
            if gradient.shape != parent.shape or gradient.dtype is not parent.dtype:
                gradient = fit_gradient(gradient, parent, node)
            # A value that was used several times gets the sum over all its uses.
            if parent in gradients:
                gradients[parent] = gradients.pop(parent) + gradient
            else:
                gradients[parent] = gradient
                heappush(waiting, (parent.order, parent))
            del gradient, saved  # so that large arrays are freed at once
        if node.owner is None:
            del gradients[node]
    return gradients
