"""What the tests of convolution and pooling share."""

import numpy as np


def in_memory_as(order):
    return lambda x: x.transpose(order).copy().transpose(np.argsort(order))


def every_other_entry(x):
    return x.repeat(2, 3)[..., ::2]


LAYOUTS = [*map(in_memory_as, [(0, 1, 2, 3), (0, 2, 3, 1), (2, 1, 3, 0)]), every_other_entry]
