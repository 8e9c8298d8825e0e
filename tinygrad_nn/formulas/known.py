"""The ops that formulas and drawings look for one by one, as constants that a `case` can match."""

from .. import ops
from ..engine import op_of
from ..ops.elementwise import cast, where_op
from ..ops.indexing import getitem, scatter, setitem
from ..ops.linalg.norms import norm_op
from ..ops.reductions import mean_op, sum_op
from ..ops.shapes import broadcast_to_op, concatenate_op, reshape_op, transpose_op

ABSOLUTE = op_of(ops.absolute)
ADD = op_of(ops.add)
BROADCAST_TO = op_of(broadcast_to_op)
CAST = op_of(cast)
CONCATENATE = op_of(concatenate_op)
GETITEM = op_of(getitem)
LOG_SOFTMAX = op_of(ops.log_softmax)
LOGICAL_NOT = op_of(ops.logical_not)
LOGSUMEXP = op_of(ops.logsumexp)
MATMUL = op_of(ops.matmul)
MAX = op_of(ops.max)
MEAN = op_of(mean_op)
NEGATIVE = op_of(ops.negative)
NORM = op_of(norm_op)
POWER = op_of(ops.power)
RESHAPE = op_of(reshape_op)
SCATTER = op_of(scatter)
SETITEM = op_of(setitem)
SIGMOID = op_of(ops.sigmoid)
SOFTMAX = op_of(ops.softmax)
SOFTPLUS = op_of(ops.softplus)
SUBTRACT = op_of(ops.subtract)
SUM = op_of(sum_op)
TRANSPOSE = op_of(transpose_op)
WHERE = op_of(where_op)
