"""A loop over the rows of a large tensor costs only those rows, in the backward pass too."""

import operator

from ..ops.indexing import add_at, getitem, setitem
from .registry import ADD_TO, OVERWRITE, reuse_buffers, rule_of

ADD_TO[rule_of(getitem, "x")] = lambda total, g, x_shape, index: add_at(total, g, index)
OVERWRITE[rule_of(setitem, "x")] = lambda g, index: operator.setitem(g, index, 0)
reuse_buffers(getitem, above=-1)  # it is the input that is large
reuse_buffers(setitem)
