import numpy as np
import pytest

import tinygrad_nn as tn
from tests.formulas.own_ops import LIBRARY_NAMES, op_called
from tinygrad_nn.nn import functional as F

W = np.array([[0.5, -1.0], [2.0, 0.3]])


def drawings(own):
    w = tn.Tensor(W, requires_grad=True)
    graph = tn.draw(np.sum(own(w) @ w))
    network = tn.draw_network(lambda x: own(F.linear(own(F.linear(x, W)), W)), [1.0, 2.0], y=[1, 0])
    return graph.source + network.source


@pytest.mark.parametrize("name", LIBRARY_NAMES)
def test_the_name_of_a_users_op_changes_nothing(name):
    assert drawings(op_called(name)) == drawings(op_called("mine")).replace("mine", name)
